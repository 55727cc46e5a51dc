"""What a model predicts for one task, before any answer is chosen, and for which annotators.

A **panel** is the annotators who vote on a post. A vote for the first class counts as NO, and any other as YES. A model
with a **vote head** predicts how many of the panel vote YES, and not only each class's expected share of the votes.
The **annotator model** predicts a post's hidden **level**, from which `AnnotatorTables` give each person's vote.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .panel import binomial, thin, widen
from .scheme import Bools, Floats, Ints, Scheme, take_rows

Names = tuple[str, ...]  # of one panel's annotators. The empty name is an anonymous one.
Panels = NDArray[np.object_]  # [posts] Each post's `Names`, which are empty where the input gives none.


@dataclass(frozen=True)
class Forecast:
    """What every back end predicts for a task. A field is None if the model does not predict it.

    Every field must have a row for each post, since `take_rows`, `join_rows` and `Segments.combine` go through all.
    A new field must also be filled in `forecasts_from`, and averaged in `_mixture` in `inference/ensemble.py`.
    """

    shares: Floats  # [posts, classes] The expected share of the votes.
    votes: Floats | None = None  # [posts, voters + 1] With a vote head, the chance of 0, 1, ... YES votes.
    groups: Floats | None = None  # [posts, groups] Each annotator group's chance of voting YES.
    levels: Floats | None = None  # [posts, levels] Under the annotator model, the chance of each level.
    panels: Panels | None = None  # [posts] Who judges each post. None means the same as no names for any post.

    def take(self, rows: Ints | Bools) -> "Forecast":
        return take_rows(self, rows)

    def choices(self, scheme: Scheme) -> Floats:
        """Return [posts, classes - 1]: the chance that a voter picks each label, once NO is ruled out."""
        labels = self.shares[:, 1:] + 1e-300  # so that a certain NO does not divide zero by zero
        if scheme.multi_label:
            return np.minimum(labels / np.maximum(1 - self.shares[:, :1], 1e-300), 1)
        return np.asarray(labels / labels.sum(axis=1, keepdims=True))

    def panel_votes(self, panel_size: int) -> Floats:
        """Return [posts, panel_size + 1]: the chance of each number of YES votes.

        Without a vote head, voters are taken to be independent. With one, its votes are converted to this size.
        """
        if self.votes is None:
            return binomial(1 - self.shares[:, 0], panel_size, panel_size + 1)
        return thin(self.votes, panel_size) if panel_size < self.votes.shape[1] else widen(self.votes, panel_size)


@dataclass(frozen=True)
class AnnotatorTables:
    """The annotator model: a post has a hidden level, and each annotator has a table from level to answer.

    A table has a row per level and a column per label. Given the level, votes are independent.
    """

    shared: Floats  # for a typical annotator, and so for any unknown one
    by_annotator: Mapping[str, Floats]

    @staticmethod
    def from_head(head: Mapping[str, Any]) -> "AnnotatorTables":
        """Read the tables from a head's entry in config.json."""
        by_name = {name: np.array(table) for name, table in head["tables"].items()}
        return AnnotatorTables(np.array(head["shared"]), by_name)

    @staticmethod
    def join(parts: Sequence["AnnotatorTables"]) -> "AnnotatorTables":
        """Stack the tables for an ensemble, whose levels are the levels of all its members."""
        names = chain.from_iterable(part.by_annotator for part in parts)
        by_name = {}
        for name in dict.fromkeys(names):
            by_name[name] = np.vstack([part.by_annotator.get(name, part.shared) for part in parts])
        return AnnotatorTables(np.vstack([part.shared for part in parts]), by_name)

    def panel(self, names: Names, usual_size: int) -> Floats:
        """Return [voters, levels, classes]: the tables of the named voters, or else of `usual_size` typical ones.

        One unknown name is no panel, since its column may hold a count of annotators, or a source. Among several
        names, an unknown one is a typical voter.
        """
        is_panel = len(names) > 1 or (len(names) == 1 and names[0] in self.by_annotator)
        if not is_panel:
            names = ("",) * usual_size  # anonymous voters, who have no tables of their own
        return np.stack([self.by_annotator.get(name, self.shared) for name in names])


def by_panel(panels: Panels | None, posts: int) -> Iterator[tuple[Names, Ints]]:
    """Yield each panel's sorted names, with the rows of its posts. Without `panels`, all `posts` rows have no names."""
    rows: dict[Names, list[int]] = {}
    for row, names in enumerate([()] * posts if panels is None else panels):
        rows.setdefault(tuple(sorted(names)), []).append(row)
    return ((names, np.array(panel_rows)) for names, panel_rows in rows.items())


def yes_votes(panel: Floats) -> Floats:
    """From [voters, levels, classes] tables, return [levels, voters + 1]: the chance of each number of YES votes."""
    votes = np.ones((panel.shape[1], 1))
    for no in panel[:, :, :1]:  # [levels, 1] One more voter's chance of saying NO.
        after_no = np.pad(votes * no, [(0, 0), (0, 1)])
        after_yes = np.pad(votes * (1 - no), [(0, 0), (1, 0)])
        votes = after_no + after_yes
    return votes
