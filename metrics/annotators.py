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
    own: Mapping[str, Floats]

    @staticmethod
    def from_head(head: Mapping[str, Any]) -> "AnnotatorTables":
        return AnnotatorTables(np.array(head["shared"]), {name: np.array(own) for name, own in head["tables"].items()})

    @staticmethod
    def join(parts: Sequence["AnnotatorTables"]) -> "AnnotatorTables":
        """For an ensemble, whose levels are those of all its members."""
        names = dict.fromkeys(name for part in parts for name in part.own)
        own = {name: np.vstack([part.own.get(name, part.shared) for part in parts]) for name in names}
        return AnnotatorTables(np.vstack([part.shared for part in parts]), own)

    def panel(self, names: Names, usual_size: int) -> Floats:
        """[voter, level, label]. One unknown name is no panel: it may be a count of annotators, or a source."""
        names = names if len(names) > 1 or (names and names[0] in self.own) else ("",) * usual_size
        return np.stack([self.own.get(name, self.shared) for name in names])


def by_panel(panels: Panels | None, posts: int) -> Iterator[tuple[Names, Ints]]:
    """Each panel, with the rows of its posts."""
    rows: dict[Names, list[int]] = {}
    for row, names in enumerate([()] * posts if panels is None else panels):
        rows.setdefault(tuple(sorted(names)), []).append(row)
    return ((names, np.array(own)) for names, own in rows.items())


def yes_votes(panel: Floats) -> Floats:
    """[level, k]: the chance that k voters choose another label than the first."""
    votes = np.ones((panel.shape[1], 1))
    for no in panel[:, :, :1]:
        votes = np.pad(votes * no, [(0, 0), (0, 1)]) + np.pad(votes * (1 - no), [(0, 0), (1, 0)])
    return votes
