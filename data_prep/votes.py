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
    """A long table with a row for each label that was chosen. Each field is a column, of the shape [rows].

    The order of the rows matters: of two tied labels in a child task, the one that got a vote first wins.
    `Corpus.fingerprint` hashes the fields in their order, so they cannot be added to or moved. A row is one of these:

    - An annotator's label, with the `count` 1. It adds 1 to `voters`, or 0 if it is their second label of a set.
    - A label's count or share, without an annotator. One such row may carry all the `voters` of its item.
    - UNKNOWN, a YES that names no label. It is like the two above, but with the `label` None.
    - An abstention, with the `label` None, and 0 in `count` and `voters`.

    A *verdict* is no vote, but a hard label that stands whatever the votes say, as a gold file's does. An item with a
    verdict has a row with the label None, and a row for each of its hard labels, of which there may be none.
    """

    item: Ints  # the post's row in the corpus
    annotator: Objects  # a name, or None if it is unknown
    task: Objects  # a name
    label: Objects  # one of the task's `classes`, or None
    count: Floats  # what the row adds to its label's votes
    voters: Floats  # what the row adds to the number of its item's voters
    groups: Objects  # the annotator's groups, such as ("gender=F",). Without any, it is None or empty.
    is_verdict: Bools

    @staticmethod
    def of(item: Any = (), **columns: Any) -> "Votes":
        """Make a table from its columns, or an empty one. A single value fills a whole column, except `groups`.

        A column that is left out holds None, which becomes False in `is_verdict` and NaN in `count` and `voters`.
        """
        kinds = {"item": np.int64, "count": float, "voters": float, "is_verdict": bool}
        columns["item"] = item
        names = [field.name for field in fields(Votes)]
        return Votes(*(np.full(len(item), columns.get(name), kinds.get(name, object)) for name in names))

    @staticmethod
    def counted(task: str, labels: Sequence[str | None], counts: Floats | Bools, is_verdict: bool = False) -> "Votes":
        """Make a table from `counts` [items, labels], with a row for each count that is not 0.

        Each vote counts as a voter, so `counts` are those of a single choice, or verdicts.
        """
        item, column = counts.nonzero()
        count = counts[item, column]
        label = np.array(labels, dtype=object)[column]
        return Votes.of(item, task=task, label=label, count=count, voters=count, is_verdict=is_verdict)

    def where(self, rows: Ints | Bools) -> "Votes":
        """Return the rows that are numbered or marked."""
        return take_rows(self, rows)

    def plus(self, *others: "Votes") -> "Votes":
        """Return these rows, and then the others'."""
        return join_rows([self, *others])

    def on_items(self, items: Ints) -> "Votes":
        """Return the votes on these items, which may repeat. Each item's new number is its place in `items`."""
        # Once the rows are sorted, each item's votes are one slice, and they keep their order within it.
        order = np.argsort(self.item, kind="stable")
        start, end = (np.searchsorted(self.item[order], items, side) for side in ("left", "right"))
        sizes = end - start
        new_item = np.repeat(np.arange(len(items)), sizes)
        shift = end - sizes.cumsum()  # from where an item's slice lies in the result to where it lies in `order`
        taken = np.arange(len(new_item)) + shift[new_item]
        return replace(self.where(order[taken]), item=new_item)

    def with_verdicts(self, task: Task, hard: Bools, items: Bools) -> "Votes":
        """Give the marked `items` their rows of `hard` [items, classes] as verdicts, in place of any earlier ones."""
        earlier = self.is_verdict & (self.task == task.name) & items[self.item]
        settled = np.column_stack([hard & items[:, None], items])
        return self.where(~earlier).plus(Votes.counted(task.name, [*task.classes, None], settled, is_verdict=True))

    def gold(self, task: Task, items: int) -> Gold:
        """Count a task's votes into its gold, which has a row for each of `items` items."""
        rows = np.flatnonzero(self.task == task.name)
        item = self.item[rows]
        count = self.count[rows]
        is_vote = ~self.is_verdict[rows]

        # Each row falls into one cell of a matrix [items, classes + 1], whose last column is for the label None.
        columns = {label: column for column, label in enumerate([*task.classes, None])}
        shape = (items, len(columns))
        size = items * len(columns)
        cell = item * len(columns) + np.fromiter(map(columns.__getitem__, self.label[rows]), np.int64)
        counts = np.bincount(cell, count * is_vote, size).reshape(shape).astype(float)
        verdicts = np.bincount(cell, count * ~is_vote, size).reshape(shape) > 0
        first_vote = np.ones(shape)  # how late each cell's first row comes, from 0 to 1
        np.minimum.at(first_vote.ravel(), cell, np.linspace(0, 1, len(cell), endpoint=False))

        voters = np.bincount(item, self.voters[rows] * is_vote, items).astype(float)
        # An abstention does not lower the votes that `min_votes` asks for. Under the usual rule, only voters count.
        abstained = np.bincount(item, count == 0, items).astype(float) if task.min_votes else 0
        gold = gold_from_votes(task.scheme, counts[:, :-1], counts[:, -1], voters, first_vote[:, :-1], abstained)
        has_verdict = verdicts[:, -1:]
        return replace(gold, hard=np.where(has_verdict, verdicts[:, :-1], gold.hard))


class GroupVotes(Mapping[str, Floats]):
    """A binary task's votes by group of annotators, such as `gender=F`.

    A group's value is [items, 2]: its YES votes, and all its votes. A group may be a single annotator, so `yes` and
    `cast` hold these as sparse matrices [items, groups], and `columns` gives each group's column in them.
    """

    def __init__(self, votes: Votes, task: Task, items: int, known: Collection[str]) -> None:
        """Count the votes by group. The `known` groups stay, even without a vote."""
        from scipy.sparse import csr_array

        grouped = votes.where((votes.task == task.name) & votes.groups.astype(bool) & (votes.count > 0))
        members = list(chain.from_iterable(grouped.groups))
        self.columns = {name: column for column, name in enumerate(sorted({*known, *members}))}
        # A vote is repeated for each group of its annotator, which lines the rows up with `members`.
        grouped = grouped.where(np.repeat(np.arange(len(grouped.item)), list(map(len, grouped.groups))))
        places = grouped.item, np.array([self.columns[name] for name in members], dtype=np.int64)
        shape = (items, len(self))
        self.yes = csr_array((grouped.count * (grouped.label == task.classes[1]), places), shape)
        self.cast = csr_array((grouped.count, places), shape)

    def __getitem__(self, name: str) -> Floats:
        return np.hstack([part[:, [self.columns[name]]].toarray() for part in (self.yes, self.cast)])

    def __contains__(self, name: object) -> bool:
        return name in self.columns  # the inherited method would build the group's matrix

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)
