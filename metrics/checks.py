"""From a run, which is a system's answers as a file gives them, to matrices of labels or shares.

Nothing here raises an error. Whatever is wrong is collected as **faults**, including much that EXIST's official scorer
would quietly score. A caller must look at `Faults.lines` before it trusts a matrix.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np

from .scheme import Bools, Floats, Scheme

LARGEST_SUM = 1.001  # the organisers' validator refuses more
SMALLEST_SUM = 0.98  # leaves room for shares rounded to two decimals

# From a label, as a run writes it, to its column, or to None if it is unknown. By default, spelling must be exact.
Speller = Callable[[str], int | None]
# Whether the checker of EXIST's organisers rejects a submission for a fault. `with values` holds only for the media
# whose labels it checks; see `data_prep/campaigns/exist_checks.py`. sixvotes itself scores no run with any fault.
Rejected = Literal["always", "with values", "never"]


class Faults:
    """Every fault of a run, by kind."""

    def __init__(self) -> None:
        self._examples: dict[tuple[str, Rejected], list[str]] = {}

    def add(self, kind: str, example: object = None, rejected: Rejected = "never") -> None:
        """Note a fault. `kind` is the text that the user reads. A fault of the run as a whole has no `example`."""
        examples = self._examples.setdefault((kind, rejected), [])
        if example is not None:
            examples.append(str(example)[:100])

    def lines(self, *only: Rejected) -> list[str]:
        """Describe each kind of fault in a line, with its count and some examples.

        With `only`, just the faults that were added with one of these values of `rejected` are described.
        """
        lines = []
        for (kind, rejected), examples in self._examples.items():
            if rejected in only or not only:
                lines.append(f"{kind}: {len(examples):,}, such as {'; '.join(examples[:3])}" if examples else kind)
        return lines


def _exact_speller(scheme: Scheme) -> Speller:
    return {label: index for index, label in enumerate(scheme.classes)}.get


def _unknown_labels(scheme: Scheme) -> str:
    return f"unknown labels (the task has {', '.join(scheme.classes[:12])})"


def hard_matrix(
    values: Sequence[Any], ids: Sequence[object], scheme: Scheme, faults: Faults, spell: Speller | None = None
) -> Bools:
    """Return [items, classes] from a label, or a list of labels, for each id. What is wrong goes into `faults`."""
    spell = spell or _exact_speller(scheme)
    matrix = np.zeros((len(values), len(scheme.classes)), dtype=bool)
    for row, (key, value) in enumerate(zip(ids, values, strict=True)):
        labels = value if isinstance(value, list) else [value]
        if not labels or not all(isinstance(label, str) for label in labels):
            faults.add("values that are empty or not labels", f"id {key}: {value!r}", rejected="always")
        elif len(labels) > 1 and not scheme.multi_label:
            faults.add("several labels in a single-label task", f"id {key}: {value!r}")
        else:
            for label in labels:
                if (column := spell(label)) is None:
                    faults.add(_unknown_labels(scheme), f"id {key}: {label!r}", rejected="with values")
                else:
                    matrix[row, column] = True
    return matrix


def soft_matrix(
    values: Sequence[Any], ids: Sequence[object], scheme: Scheme, faults: Faults, spell: Speller | None = None
) -> Floats:
    """Return [items, classes] from a mapping of labels to shares for each id. What is wrong goes into `faults`."""
    spell = spell or _exact_speller(scheme)
    matrix = np.zeros((len(values), len(scheme.classes)))
    for row, (key, value) in enumerate(zip(ids, values, strict=True)):
        if not isinstance(value, dict):
            faults.add("values that do not map labels to shares", f"id {key}: {value!r}")
            continue
        columns = [spell(label) for label in value]
        if None in columns:
            unknown = list(value)[columns.index(None)]
            faults.add(_unknown_labels(scheme), f"id {key}: {unknown!r}", rejected="with values")
        elif not len(columns) == len(set(columns)) == len(scheme.classes):
            kind = f"values that do not give each of {', '.join(scheme.classes[:12])} one share"
            faults.add(kind, f"id {key}", rejected="with values")
        if _check_shares(key, value, scheme, faults):
            for column, share in zip(columns, value.values(), strict=True):
                if column is not None:
                    matrix[row, column] = share
    return matrix


def _is_number(value: object) -> bool:
    # The first test only saves time, since the check for Real is slow.
    return type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))


def _check_shares(key: object, value: dict[str, Any], scheme: Scheme, faults: Faults) -> bool:
    """Return whether one item's shares can be scored. If not, add their first fault to `faults`."""
    shares = list(value.values())
    if not all(map(_is_number, shares)):
        faults.add("shares that are not numbers", f"id {key}: {value!r}", rejected="always")
    elif any(share != share for share in shares):  # only NaN differs from itself; math.isnan fails on a huge integer
        faults.add("shares that are NaN", f"id {key}")
    elif not all(0 <= share <= LARGEST_SUM for share in shares):
        faults.add("shares outside 0 to 1, as percentages or logits are", f"id {key}: {value!r}")
    elif not scheme.multi_label and not SMALLEST_SUM <= math.fsum(shares) <= LARGEST_SUM:
        faults.add("shares that do not sum to 1", f"id {key}: sum {math.fsum(shares):.4g}")
    else:
        return True
    return False
