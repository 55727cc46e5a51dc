"""A corpus as the columns that the losses read. A head's are named HEAD:ARGUMENT, and may be ragged."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...data_prep.corpus import Corpus
from ...modeling.heads import Head
from .learners import LEARNERS, VOTE_CLASSES_PANEL

Columns = dict[str, list[Any]]


def contrast_classes(corpus: Corpus, task: str) -> np.ndarray:
    """Return each item's class: round(6 * YES share), or the hard label in a task with no YES. -1 means none."""
    gold, scheme = corpus.gold[task], corpus.tasks[task].scheme
    if scheme.binary or scheme.hierarchical:
        classes = np.round(VOTE_CLASSES_PANEL * gold.yes / np.maximum(gold.voters, 1))
        return np.where(gold.voters > 0, classes, -1).astype(int)
    return np.where(gold.has_hard, gold.hard.argmax(axis=1), -1)


def label_columns(corpus: Corpus, heads: dict[str, Head], mode: str, class_weight_power: float = 0) -> Columns:
    columns: Columns = {}
    for name, head in heads.items():
        targets = LEARNERS[head.kind](head).targets(corpus, mode, class_weight_power)
        for argument, rows in targets.items():
            columns[f"{name}:{argument}"] = [np.asarray(row, dtype=np.float32) for row in rows]
    first_task = next(iter(heads.values())).task
    return columns | {"contrast_class": contrast_classes(corpus, first_task).tolist()}


def rows_that_teach(columns: Columns) -> list[int]:
    weight_columns = [column for name, column in columns.items() if name.endswith(":weights")]
    return [row for row, weights in enumerate(zip(*weight_columns, strict=True)) if any(map(np.any, weights))]


def repeated_for_children(columns: Columns, heads: dict[str, Head], repeats: int) -> tuple[Columns, list[int]]:
    """Return the reweighted columns, and the rows to show again because they teach a child task.

    A row's showings share its weight in the other heads, so that the model does not take flagged posts for more
    common than they are.
    """
    if not repeats:
        return columns, []
    children = {f"{name}:weights" for name, head in heads.items() if head.parent}
    rows = rows_that_teach({name: columns[name] for name in children})
    showings = 1 + repeats * np.isin(np.arange(len(columns["contrast_class"])), rows)
    reweighted = dict(columns)
    for name, column in columns.items():
        if name.endswith(":weights") and name not in children:
            reweighted[name] = [weights / int(count) for weights, count in zip(column, showings, strict=True)]
    return reweighted, rows * repeats


def without_votes(columns: Columns, count: int) -> Columns:
    """Make rows that teach nothing. They borrow the first row's values, since a loss takes their logarithm."""
    blank = {name: column[0] * 0 if name.endswith(":weights") else column[0] for name, column in columns.items()}
    blank["contrast_class"] = -1
    return {name: [row] * count for name, row in blank.items()}


def padded(rows: list[Any]) -> list[list[float]]:
    """Pad the rows to one width with zeros, which as weights teach nothing."""
    width = max(map(len, rows))
    return [[*row, *[0.0] * (width - len(row))] for row in rows]


def collate(collate_tokens: Callable[[list[Any]], Any], examples: list[dict[str, Any]]) -> Any:
    """Pad the heads' ragged columns, and leave the rest of the batch to `collate_tokens`."""
    padded_examples = [dict(example) for example in examples]
    for name in examples[0]:
        if ":" in name:
            rows = padded([example[name] for example in examples])
            for example, row in zip(padded_examples, rows, strict=True):
                example[name] = row
    return collate_tokens(padded_examples)
