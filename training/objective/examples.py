"""A corpus as the columns that the losses read. A head's are named HEAD:ARGUMENT, and may be ragged."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...data_prep.corpus import Corpus
from ...modeling.heads import Head
from .learners import LEARNERS, VOTE_CLASSES_PANEL

Columns = dict[str, list[Any]]


def contrast_classes(corpus: Corpus, task: str) -> np.ndarray:
    """round(6 * YES share), or the hard label of a task with no YES; -1 where there is none."""
    gold, scheme = corpus.gold[task], corpus.tasks[task].scheme
    if scheme.binary or scheme.hierarchical:
        classes = np.round(VOTE_CLASSES_PANEL * gold.yes / np.maximum(gold.voters, 1))
        return np.where(gold.voters > 0, classes, -1).astype(int)
    return np.where(gold.has_hard, gold.hard.argmax(axis=1), -1)


def label_columns(corpus: Corpus, heads: dict[str, Head], mode: str, class_weight_power: float = 0) -> Columns:
    columns = {
        f"{name}:{argument}": [np.asarray(row, dtype=np.float32) for row in rows]
        for name, head in heads.items()
        for argument, rows in LEARNERS[head.kind](head).targets(corpus, mode, class_weight_power).items()
    }
    return columns | {"contrast_class": contrast_classes(corpus, next(iter(heads.values())).task).tolist()}


def rows_that_teach(columns: Columns) -> list[int]:
    weights = zip(*(rows for name, rows in columns.items() if name.endswith(":weights")), strict=True)
    return [row for row, own in enumerate(weights) if any(map(np.any, own))]


def repeated_for_children(columns: Columns, heads: dict[str, Head], repeats: int) -> tuple[Columns, list[int]]:
    """The columns, and the rows to add. A row's showings share its weight in the other heads, so that the model does
    not take flagged posts for more common than they are."""
    if not repeats:
        return columns, []
    children = {f"{name}:weights" for name, head in heads.items() if head.parent}
    rows = rows_that_teach({name: columns[name] for name in children})
    showings = 1 + repeats * np.isin(np.arange(len(columns["contrast_class"])), rows)
    shared = {
        name: [weights / int(count) for weights, count in zip(own, showings, strict=True)]
        for name, own in columns.items()
        if name.endswith(":weights") and name not in children
    }
    return columns | shared, rows * repeats


def without_votes(columns: Columns, count: int) -> Columns:
    """Rows that teach nothing. They borrow the first row's values, since a loss takes their logarithm."""
    blank = {name: own[0] * (not name.endswith(":weights")) for name, own in columns.items()} | {"contrast_class": -1}
    return {name: [row] * count for name, row in blank.items()}


def padded(rows: list[Any]) -> list[list[float]]:
    """With zeros, which as weights teach nothing."""
    width = max(map(len, rows))
    return [[*row, *[0.0] * (width - len(row))] for row in rows]


def collate(then: Callable[[list[Any]], Any], examples: list[dict[str, Any]]) -> Any:
    columns = {name: padded([own[name] for own in examples]) for name in examples[0] if ":" in name}
    return then(
        [{**own, **{name: rows[place] for name, rows in columns.items()}} for place, own in enumerate(examples)]
    )
