"""The task of a column whose name says nothing: a known task with these labels, or a new one."""

import difflib
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ...errors import SixvotesError
from ..reading.table import Table, cell_text, name_key
from ..tasks import MAX_LABELS, Task, built_in, label_key
from .ballots import Ballots, VoteReader
from .cells import CellError, is_missing, number, unpack
from .columns import stem
from .vote_columns import Layout, total_column

logger = logging.getLogger(__name__)

# A definition, with the layout of each of its tasks that the table has.
Found = tuple[Sequence[Task], dict[str, Layout]]
_NEGATIVE = r"(no|not|non|none|normal|neutral|negative|ok|fine|clean|safe|benign|ham|other)\b"


class InferredTask(Task):
    """Its labels are only those that one table happened to hold."""


def _labels_in(cell: Any, depth: int = 0) -> Iterator[tuple[str, int]]:
    """Each label in a cell, with how deep it lies."""
    try:
        cell = unpack(cell)
    except CellError:
        return  # reading the votes reports it, with its place
    if isinstance(cell, dict):
        numeric = all(re.fullmatch(r"[\d.eE+-]*", cell_text(value)) for value in cell.values())
        yield from ((label, 0) for label in cell) if numeric else _labels_in(list(cell.values()), depth)
        return
    if isinstance(cell, str) and (mark := re.search(r"\|", cell) or re.search(";", cell)):
        cell = cell.split(mark[0])
    if isinstance(cell, list):
        for part in cell if depth < 3 else ():
            yield from _labels_in(part, depth + 1)
    elif not is_missing(cell):
        yield cell_text(cell).strip(), depth


def _labels(table: Table, layout: Layout) -> tuple[Counter[str], bool]:
    """How often each label occurs, and whether an annotator may choose several."""
    if layout.labels:
        return Counter(layout.labels), False
    labels: Counter[str] = Counter()
    nested = listed = repeats = False
    for cell in layout.cells(table):
        found = list(_labels_in(cell))
        labels.update(label for label, _ in found)
        nested |= any(depth > 1 for _, depth in found)
        listed |= not isinstance(cell, Ballots | dict) and sum(depth > 0 for _, depth in found) > 1
        repeats |= len(set(found)) < len(found)
    # Annotators sometimes agree, so lists that never repeat a label are label sets and not votes.
    return labels, nested or (listed and not repeats)


def _as_yes_column(table: Table, layout: Layout, labels: Counter[str]) -> Layout | None:
    """A column of numbers that is the YES share, or the YES votes beside a number of annotators."""
    try:
        values = [number(label) for label in labels]
    except CellError:
        return None
    if len(layout.columns) > 1 or layout.labels or not values:
        return None
    total = total_column(table)
    shares = all(0 <= value <= 1 for value in values) and any(value % 1 for value in values)
    scalars = all(re.fullmatch(r"\s*[\d.]*\s*", cell_text(cell)) for cell in table.columns[layout.columns[0]])
    counts = total is not None and scalars and name_key(layout.columns[0]) == "votes"
    return Layout(layout.columns, ("YES",), total) if shares or counts else None


def _strays(task: Task, labels: Counter[str]) -> Counter[str]:
    reader, strays = VoteReader(task), Counter[str]()
    for label, count in labels.most_common(MAX_LABELS):
        try:
            reader.ballots(label)
        except CellError:
            strays[label] = count
    return strays


def identify(table: Table, layout: Layout, defined: Sequence[Task], seen: Sequence[Task]) -> Found:
    labels, _ = _labels(table, layout)
    if yes_column := _as_yes_column(table, layout, labels):
        layout, labels = yes_column, Counter(["YES"])
    definitions = [defined] if defined else [seen, *map(built_in, ("exist", "exist-memes", "edos", "convabuse"))]

    def misfit(pair: tuple[Sequence[Task], Task]) -> tuple[int, bool, int]:
        tasks, task = pair
        absent = set(map(label_key, set(task.classes) - set(task.optional_labels))) - set(map(label_key, labels))
        return _strays(task, labels).total(), tasks is not seen, 0 if task.scheme.binary else len(absent)

    tasks, task = min(((tasks, task) for tasks in definitions for task in tasks), key=misfit)
    strays = _strays(task, labels)
    # Typing errors make no new task. Reading the votes reports them, with their place.
    typos = 3 * strays.total() <= labels.total() and all(
        not label.isdigit() and (count == 1 or difflib.get_close_matches(label_key(label), task.spellings()))
        for label, count in strays.items()
    )
    if not defined and not typos:
        task = infer_task(table, layout, stem(layout.columns[0]) if len(layout.columns) == 1 else "label")
        tasks = [task]
    return tasks, {task.name: layout}


def infer_task(table: Table, layout: Layout, name: str) -> Task:
    counts, multi_label = _labels(table, layout)
    if len(layout.labels) == 1:  # one label's votes, and their total
        counts[f"not {layout.labels[0]}"] = 1
    spelt = {label_key(label): label for label, _ in reversed(counts.most_common())}
    if len(spelt) == 1:
        raise SixvotesError(
            f"{table.name}: {layout.columns[0]!r} holds only one value, so its task cannot be inferred. "
            "Define the labels with --tasks_file, or name another column with --label_column."
        )
    if not 2 <= len(spelt) <= min(MAX_LABELS, max(50, len(table) // 2)):
        raise SixvotesError(
            f"{table.name}: {layout.columns[0]!r} holds {len(spelt)} different values, so it does not look like "
            "labels. Name the column with --label_column, or define the labels with --tasks_file."
        )
    keys = sorted(spelt)
    if multi_label:
        keys = [key for key in keys if key not in ("-", "no", "none", "unknown")] or keys[:1]
    elif len(keys) == 2:
        keys.sort(key=lambda key: (not re.match(_NEGATIVE, key), -counts[spelt[key]]))
    name = name_key(name) if name_key(name) not in ("", "id", "text", "value") else "label"
    labels = tuple(spelt[key] for key in keys)
    task = InferredTask(name=name, labels=labels, multi_label=multi_label, column=layout.columns[:1])
    kind = "any of" if multi_label else "one of"
    positive = f", with {task.labels[1]!r} in the place of YES" if task.scheme.binary else ""
    logger.info(
        "Inferred the task %s: %s %s%s. --tasks_file overrides that.", name, kind, list(task.labels[:12]), positive
    )
    return task
