"""Which tasks a table holds: a definition recognised from its columns, or a task inferred from its labels."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import SixvotesError
from .cells import CellError, is_missing, unpack
from .columns import flagged_columns, named, require, stem
from .layouts import Layout, named_layouts, total_column, unnamed_layouts
from .options import ReadOptions
from .reading.table import Table, cell_text, name_key
from .tasks import BUILT_IN, MAX_LABELS, Task, built_in, label_key
from .votes import VoteReader

SAMPLED_ROWS = 200
# A definition, with the layout of each of its tasks that the table has.
Found = tuple[Sequence[Task], dict[str, Layout]]


def recognise(table: Table, options: ReadOptions, defined: Sequence[Task], seen: Sequence[Task]) -> Found:
    """`defined` tasks, from a task file, are the only candidates. Those `seen` in earlier files are preferred."""
    definitions = [defined] if defined else [*(built_in(name) for name in BUILT_IN), seen]
    if flagged := flagged_columns(options):
        if not named(table, [name_key(title) for title in flagged]):
            return (), {}  # an unlabelled file beside the labelled one
        return _from_flags(table, options, definitions, defined, seen)
    candidates = [
        (tasks, {task.name: own for task in tasks if (own := named_layouts(table, task))}) for tasks in definitions
    ]

    def fit(candidate: tuple[Sequence[Task], dict[str, list[Layout]]]) -> float:
        tasks, layouts = candidate
        return sum(0.01 + _probe(table, task, layouts[task.name][0])[0] for task in tasks if task.name in layouts)

    tasks, layouts = max(candidates, key=fit)
    # A column called "kind" that holds something else is no sign of ConvAbuse.
    if fit((tasks, layouts)) < 0.1 and not defined and unnamed_layouts(table, None):
        layouts = {}
    if not layouts:
        return _from_unnamed(table, defined, seen)
    chosen: dict[str, Layout] = {}
    for task in tasks:
        spare = unnamed_layouts(table, task)
        spare = [layout for layout in spare if (layout.labels or not task.parent) and _fits(table, task, layout)]
        own = layouts.get(task.name, []) + (spare if task.parent or task is tasks[0] else [])
        taken = {title for layout in chosen.values() for title in layout.columns}
        if own := [layout for layout in own if taken.isdisjoint(layout.columns)]:
            chosen[task.name] = _richest(table, task, own)
    return tasks, chosen


def _probe(table: Table, task: Task, layout: Layout) -> tuple[float, float]:
    """The share of the first filled cells that read as this task's votes, and the most voters in one."""
    reader, voters = VoteReader(task), []
    cells = [cell for cell in layout.cells(table, SAMPLED_ROWS) if not is_missing(cell)]
    for cell in cells:
        try:
            voters.append(reader.tally(cell)[-1])
        except CellError:
            continue
    return len(voters) / max(len(cells), 1), max(voters, default=0)


def _fits(table: Table, task: Task, layout: Layout) -> bool:
    return bool(layout.labels) or _probe(table, task, layout)[0] > 0.5


def _richest(table: Table, task: Task, layouts: list[Layout]) -> Layout:
    """Votes win over a majority label derived from them."""
    return next((layout for layout in layouts if _probe(table, task, layout)[1] > 1), layouts[0])


def _from_unnamed(table: Table, defined: Sequence[Task], seen: Sequence[Task]) -> Found:
    tasks = defined or built_in("exist")
    counted = {task.name: layout for task in tasks for layout in unnamed_layouts(table, task)[-1:] if layout.labels}
    plain = [
        layout
        for layout in unnamed_layouts(table, None)
        if not all(is_missing(cell) for title in layout.columns for cell in table.columns[title])
    ]
    if not plain:
        return tasks, counted
    # Columns such as annotator_1 may hold the annotators' names, beside the real label column.
    readable = [layout for layout in plain if any(_fits(table, task, layout) for task in (*tasks, *seen))]
    found, layouts = _identify(table, (readable or plain)[0], defined, seen)
    for task in found:
        if rivals := [by_name[task.name] for by_name in (layouts, counted) if task.name in by_name]:
            layouts[task.name] = _richest(table, task, rivals)
    return found, layouts


def _from_flags(
    table: Table,
    options: ReadOptions,
    definitions: list[Sequence[Task]],
    defined: Sequence[Task],
    seen: Sequence[Task],
) -> Found:
    if options.count_column:
        if not all("=" in entry for entry in options.count_column):
            raise SixvotesError("--count_column takes LABEL=COLUMN, as in --count_column YES=ayes NO=noes.")
        pairs = (entry.partition("=") for entry in options.count_column)
        columns = {label: require(table, title, "--count_column") for label, _, title in pairs}
        total = columns.pop("total", None)
        if len(columns) < 2 and not (columns and (total := total or total_column(table))):
            raise SixvotesError("--count_column needs a column for each label, or one label and total=COLUMN.")
        return _identify(table, Layout(tuple(columns.values()), tuple(columns), total), defined, seen)
    by_task: dict[str, list[str]] = {}
    for entry in options.label_column:
        name, _, title = entry.rpartition("=")
        by_task.setdefault(name, []).append(require(table, title, "--label_column"))
    layouts = {name: Layout(tuple(titles)) for name, titles in by_task.items()}
    if list(layouts) == [""]:
        for tasks in definitions:
            for task in tasks:
                if layouts[""] in named_layouts(table, task) and _fits(table, task, layouts[""]):
                    return tasks, {task.name: layouts[""]}
        return _identify(table, layouts[""], defined, seen)
    for tasks in definitions:
        if set(layouts) <= {task.name for task in tasks}:
            return tasks, layouts
    if defined or "" in layouts:
        raise SixvotesError("Give each --label_column as TASK=COLUMN, with the name of a task that is defined.")
    inferred = [_infer(table, layout, name) for name, layout in layouts.items()]
    return inferred, {task.name: layout for task, layout in zip(inferred, layouts.values(), strict=True)}


def labels_in(cell: Any, depth: int = 0) -> Iterator[tuple[str, int]]:
    """Each label in a cell, with how deep it lies."""
    try:
        cell = unpack(cell)
    except CellError:
        return  # reading the votes reports it, with its place
    if isinstance(cell, dict):
        numeric = all(re.fullmatch(r"[\d.eE+-]*", cell_text(value)) for value in cell.values())
        cell = list(cell) if numeric else list(cell.values())
    if isinstance(cell, list):
        for part in cell if depth < 3 else ():
            yield from labels_in(part, depth + 1)
    elif not is_missing(cell):
        yield cell_text(cell).strip(), depth


def _labels(table: Table, layout: Layout) -> tuple[Counter[str], bool]:
    """How often each label occurs, and whether an annotator may choose several."""
    if layout.labels:
        return Counter(layout.labels), False
    found = Counter(leaf for cell in layout.cells(table) for leaf in labels_in(cell))
    labels: Counter[str] = Counter()
    for (label, _), count in found.items():
        labels[label] += count
    return labels, any(depth > 1 for _, depth in found)


def _identify(table: Table, layout: Layout, defined: Sequence[Task], seen: Sequence[Task]) -> Found:
    """The known task whose labels these are, or else a new one."""
    labels, _ = _labels(table, layout)
    if len(layout.columns) == 1 and not layout.labels and _are_shares(labels):
        layout, labels = Layout(layout.columns, ("YES",)), Counter(["YES"])
    definitions = (
        [defined] if defined else [seen, *(built_in(name) for name in ("exist", "exist-memes", "edos", "convabuse"))]
    )

    def strays(task: Task) -> int:
        reader, total = VoteReader(task), 0
        for label, count in labels.most_common(MAX_LABELS):
            try:
                reader.ballots(label)
            except CellError:
                total += count
        return total

    def misfit(pair: tuple[Sequence[Task], Task]) -> tuple[int, bool, int]:
        tasks, task = pair
        absent = set(map(label_key, set(task.classes) - set(task.optional_labels))) - set(map(label_key, labels))
        return strays(task), tasks is not seen, 0 if task.scheme.binary else len(absent)

    tasks, task = min(((tasks, task) for tasks in definitions for task in tasks), key=misfit)
    # A rare stray among known labels is a typing error, which reading the votes will report.
    if defined or strays(task) <= min(max(1, labels.total() // 50), labels.total() // 3):
        return tasks, {task.name: layout}
    task = _infer(table, layout, stem(layout.columns[0]) if len(layout.columns) == 1 else "label")
    return [task], {task.name: layout}


def _are_shares(labels: Counter[str]) -> bool:
    numeric = all(re.fullmatch(r"0([.,]\d+)?|1([.,]0+)?", label) for label in labels)
    return numeric and any(re.fullmatch(r"0[.,]0*[1-9]\d*", label) for label in labels)


def _infer(table: Table, layout: Layout, name: str) -> Task:
    counts, multi_label = _labels(table, layout)
    spelt = {label_key(label): label for label, _ in reversed(counts.most_common())}
    if not 2 <= len(spelt) <= min(MAX_LABELS, max(50, len(table) // 2)):
        raise SixvotesError(
            f"{table.name}: {layout.columns[0]!r} holds {len(spelt)} different values, so it does not look like "
            "labels. Name the column with --label_column, or define the labels with --tasks_file."
        )
    # Of two labels the second is the positive one, so "not abusive" goes before "abusive".
    keys = sorted(spelt, key=lambda key: (not re.match(r"(no|not|non|none)\b", key), key))
    if multi_label:
        keys = [key for key in keys if key not in ("-", "no", "none", "unknown")] or keys[:0]
    name = name_key(name) if name_key(name) not in ("", "id", "text", "value") else "label"
    labels = tuple(spelt[key] for key in keys)
    return Task(name=name, labels=labels or ("YES",), multi_label=multi_label, column=layout.columns[:1])
