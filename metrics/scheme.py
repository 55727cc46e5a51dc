"""What the metrics need to know about a task, and the array types that the whole package uses.

- A **panel** is the annotators who vote on one item, and a class's **share** is the part of their votes that it gets.
- The **gold** is what those votes say, and a **run** is a system's answers. Either is **soft** as shares, and **hard**
  as labels. Both are matrices of [items, classes], and a hard one is True for each label that is given.
- A **flat** task has only its classes. A **hierarchical** task has NO as its first class, and all other classes are
  kinds of YES. Those are its **family**, and YES itself has no column. Every multi-label task from a task file is
  hierarchical.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Columns = TypeVar("Columns")  # a dataclass whose fields are equally long arrays, or None

MAX_PANEL_SIZE = 100  # keeps factorials, and the decoder's tables, in range


def one_hot_max(values: Floats) -> Bools:
    """Mark the first maximum in each row of a matrix."""
    return np.asarray(np.arange(values.shape[1]) == values.argmax(axis=1)[:, None])


def take_rows(columns: Columns, rows: Ints | Bools) -> Columns:
    """Take some rows of a dataclass whose fields are arrays or None. `rows` are indices, or a mask."""
    indices = np.flatnonzero(rows) if rows.dtype == bool else rows
    fields = []
    for array in vars(columns).values():
        fields.append(None if array is None else array.take(indices, axis=0))
    return type(columns)(*fields)


def join_rows(parts: Sequence[Columns]) -> Columns:
    """Concatenate the rows of several dataclasses whose fields are arrays or None."""
    fields = []
    for name, first in vars(parts[0]).items():
        arrays = [getattr(part, name) for part in parts]
        fields.append(None if first is None else np.concatenate(arrays))
    return type(parts[0])(*fields)


@dataclass(frozen=True)
class Scheme:
    """A task's classes, in column order, and its rule for a hard label."""

    classes: tuple[str, ...]
    multi_label: bool = False
    hierarchical: bool = False
    panel_size: int = 6  # the usual number of annotators of a post
    min_votes: int | None = None  # the votes that make a label gold; with None, `votes_needed` has the usual rule

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2 and not self.hierarchical

    @property
    def family(self) -> Bools:
        """Return a mask [classes] of those under YES. In a flat task it is all False."""
        return (np.arange(len(self.classes)) > 0) & self.hierarchical

    def named(self, chosen: Sequence[bool]) -> str | list[str] | None:
        """Return a row of a hard matrix as users see it: a label, a list in a multi-label task, or None if empty."""
        labels = [label for label, given in zip(self.classes, chosen, strict=True) if given]
        if not labels:
            return None
        return labels if self.multi_label else labels[0]

    def votes_needed(self, voters: Floats | int) -> Floats:
        """Return how many votes make a label gold, for one number of voters or an array of them.

        The usual rule is EXIST's: over half of the voters in a flat task, half in a hierarchical one, and a third if
        that is multi-label. Of six voters, those are four, three and two.
        """
        voters = np.asarray(voters, dtype=float)
        needed: Floats
        if self.min_votes is not None:
            needed = np.minimum(self.min_votes, voters)
        elif self.hierarchical:
            needed = np.ceil(voters / (3 if self.multi_label else 2))
        else:
            needed = voters // 2 + 1
        return np.maximum(needed, 1)
