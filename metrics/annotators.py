"""The annotator model: a post has a hidden level, and each annotator has a table from level to answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .scheme import Floats, Ints

Names = tuple[str, ...]  # of one panel
Panels = NDArray[np.object_]  # a post's `Names`, which are empty where the input gives none


@dataclass(frozen=True)
class AnnotatorTables:
    """A table has a row per level and a column per label. Given the level, votes are independent."""

    shared: Floats  # for a typical annotator, and so for any unknown one
    by_annotator: Mapping[str, Floats]  # by annotator

    @staticmethod
    def from_head(head: Mapping[str, Any]) -> "AnnotatorTables":
        by_name = {name: np.array(table) for name, table in head["tables"].items()}
        return AnnotatorTables(np.array(head["shared"]), by_name)

    @staticmethod
    def join(parts: Sequence["AnnotatorTables"]) -> "AnnotatorTables":
        """Stack the tables for an ensemble, whose levels are the levels of all its members."""
        names = dict.fromkeys(name for part in parts for name in part.by_annotator)
        by_name = {name: np.vstack([part.by_annotator.get(name, part.shared) for part in parts]) for name in names}
        return AnnotatorTables(np.vstack([part.shared for part in parts]), by_name)

    def panel(self, names: Names, usual_size: int) -> Floats:
        """Return [voter, level, label]. One unknown name is no panel: it may be a count of annotators, or a source."""
        is_panel = len(names) > 1 or (len(names) == 1 and names[0] in self.by_annotator)
        if not is_panel:
            names = ("",) * usual_size
        return np.stack([self.by_annotator.get(name, self.shared) for name in names])


def by_panel(panels: Panels | None, posts: int) -> Iterator[tuple[Names, Ints]]:
    """Yield each panel, with the rows of its posts."""
    rows: dict[Names, list[int]] = {}
    for row, names in enumerate([()] * posts if panels is None else panels):
        rows.setdefault(tuple(sorted(names)), []).append(row)
    return ((names, np.array(panel_rows)) for names, panel_rows in rows.items())


def yes_votes(panel: Floats) -> Floats:
    """Return [level, k]: the chance that k voters choose another label than the first."""
    votes = np.ones((panel.shape[1], 1))
    for no in panel[:, :, :1]:
        votes = np.pad(votes * no, [(0, 0), (0, 1)]) + np.pad(votes * (1 - no), [(0, 0), (1, 0)])
    return votes
