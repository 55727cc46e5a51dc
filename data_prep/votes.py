"""Every vote of a corpus, in one long table. Gold labels and annotator groups are derived from it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..metrics.gold import Gold, gold_from_votes
from ..metrics.scheme import Bools, Floats, Ints, join_rows, take_rows
from .tasks import Task

Objects = NDArray[np.object_]


@dataclass(frozen=True)
class Votes:
    """A row per label that was chosen, in the order of voting. Counts are rows without an annotator."""

    item: Ints
    annotator: Objects  # None if unknown
    task: Objects
    label: Objects  # None for UNKNOWN
    count: Floats  # 0 for an abstention
    voters: Floats  # the people whom the row adds: none for an annotator's second label
    groups: Objects  # the annotator's, such as ("gender=F",), if any were asked for
    is_verdict: Bools  # no vote, but a hard label that stands whatever the votes say

    @staticmethod
    def of(item: Any = (), **columns: Any) -> "Votes":
        """Make a table from its columns. A single value fills a whole column."""
        kinds = {"item": np.int64, "count": float, "voters": float, "is_verdict": bool}
        columns["item"] = item
        names = [field.name for field in fields(Votes)]
        return Votes(*(np.full(len(item), columns.get(name), kinds.get(name, object)) for name in names))

    @staticmethod
    def counted(task: str, labels: Sequence[str | None], counts: Floats | Bools, **columns: Any) -> "Votes":
        """Make a table from `counts`, which have a row per item and a column per label."""
        item, column = counts.nonzero()
        count = counts[item, column]
        label = np.array(labels, dtype=object)[column]
        return Votes.of(item, task=task, label=label, count=count, voters=count, **columns)

    def where(self, rows: Ints | Bools) -> "Votes":
        """Return the rows that are numbered or marked."""
        return take_rows(self, rows)

    def plus(self, *others: "Votes") -> "Votes":
        """Return these rows, and then the others'."""
        return join_rows([self, *others])

    def on_items(self, items: Ints) -> "Votes":
        """Return the votes on these items. The items are numbered anew from 0."""
        order = np.argsort(self.item, kind="stable")
        start, end = (np.searchsorted(self.item[order], items, side) for side in ("left", "right"))
        sizes = end - start
        item = np.repeat(np.arange(len(items)), sizes)
        taken = np.arange(len(item)) + (end - sizes.cumsum())[item]
        return replace(self.where(order[taken]), item=item)

    def with_verdicts(self, task: Task, hard: Bools, items: Bools) -> "Votes":
        """Fix the hard labels of these items, whatever their votes say. An item may be fixed as having none."""
        earlier = self.is_verdict & (self.task == task.name) & items[self.item]
        settled = np.column_stack([hard & items[:, None], items])
        return self.where(~earlier).plus(Votes.counted(task.name, [*task.classes, None], settled, is_verdict=True))

    def gold(self, task: Task, items: int) -> Gold:
        """Count a task's votes into its gold, which has a row for each of `items` items."""
        rows = np.flatnonzero(self.task == task.name)
        columns = {label: column for column, label in enumerate([*task.classes, None])}
        cell = self.item[rows] * len(columns) + np.fromiter(map(columns.__getitem__, self.label[rows]), np.int64)
        is_vote = ~self.is_verdict[rows]
        size = items * len(columns)
        counts, verdicts = (
            np.bincount(cell, self.count[rows] * kind, size).reshape(items, len(columns)).astype(float)
            for kind in (is_vote, ~is_vote)
        )
        voters = np.bincount(self.item[rows], self.voters[rows] * is_vote, items).astype(float)
        first = np.ones(size)
        np.minimum.at(first, cell, np.linspace(0, 1, len(cell), endpoint=False))
        # Who abstains does not lower the votes that a task's own rule asks for.
        abstained = np.bincount(self.item[rows], self.count[rows] == 0, items).astype(float) * bool(task.min_votes)
        lateness = first.reshape(counts.shape)[:, :-1]
        gold = gold_from_votes(task.scheme, counts[:, :-1], counts[:, -1], voters, lateness, abstained)
        return replace(gold, hard=np.where(verdicts[:, -1:] > 0, verdicts[:, :-1] > 0, gold.hard))


class GroupVotes(Mapping[str, Floats]):
    """By group, its YES votes and all its votes on each item. Stored sparsely: a group may be one annotator."""

    def __init__(self, votes: Votes, task: Task, items: int, known: Collection[str]) -> None:
        """Count the votes by group. The `known` groups stay, even without a vote."""
        from scipy.sparse import csr_array

        grouped = votes.where((votes.task == task.name) & votes.groups.astype(bool) & (votes.count > 0))
        members = list(chain.from_iterable(grouped.groups))
        self.columns = {name: column for column, name in enumerate(sorted({*known, *members}))}
        grouped = grouped.where(np.repeat(np.arange(len(grouped.item)), list(map(len, grouped.groups))))
        places = grouped.item, np.array([self.columns[name] for name in members], dtype=np.int64)
        self.yes, self.cast = (
            csr_array((counts, places), shape=(items, len(self)))
            for counts in (grouped.count * (grouped.label == task.classes[1]), grouped.count)
        )

    def __getitem__(self, name: str) -> Floats:
        return np.hstack([part[:, [self.columns[name]]].toarray() for part in (self.yes, self.cast)])

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)
