"""What the metrics need to know about a task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Columns = TypeVar("Columns")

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
    """A task's classes, in column order, and its rule for a hard label.

    In a hierarchical task the first class is NO and the others, the family, lie under YES.
    """

    classes: tuple[str, ...]
    multi_label: bool = False
    hierarchical: bool = False
    panel_size: int = 6  # the usual number of annotators of a post
    min_votes: int | None = None  # that make a label gold, in place of the usual rule

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2 and not self.hierarchical

    @property
    def family(self) -> Bools:
        """[classes] Mark those under YES. A flat task has none."""
        return (np.arange(len(self.classes)) > 0) & self.hierarchical

    def named(self, chosen: Sequence[bool]) -> str | list[str] | None:
        """Return a row of a hard matrix as users see it: a label, or a list in a multi-label task."""
        labels = [label for label, given in zip(self.classes, chosen, strict=True) if given]
        if not labels:
            return None
        return labels if self.multi_label else labels[0]

    def votes_needed(self, voters: Floats | int) -> Floats:
        """Return how many votes make a label gold, for one number of voters or an array of them."""
        voters = np.asarray(voters, dtype=float)
        needed: Floats
        if self.min_votes is not None:
            needed = np.minimum(self.min_votes, voters)
        elif self.hierarchical:
            needed = np.ceil(voters / (3 if self.multi_label else 2))
        else:
            needed = voters // 2 + 1
        return np.maximum(needed, 1)
