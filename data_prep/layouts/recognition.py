"""Which tasks a table holds: a definition recognised from its columns, or what the flags say."""

from collections.abc import Sequence

from ...errors import SixvotesError
from ..options import ReadOptions
from ..reading.table import Table
from ..tasks import BUILT_IN, Task, built_in
from .ballots import VoteReader
from .cells import CellError, is_missing
from .columns import has_flagged_column, require
from .inferred_tasks import Found, identify, infer_task
from .vote_columns import Layout, named_layouts, total_column, unnamed_layouts

SAMPLED_ROWS = 200


def recognise(table: Table, options: ReadOptions, defined: Sequence[Task], seen: Sequence[Task]) -> Found:
    """`defined` tasks, from a task file, are the only candidates. Those `seen` in earlier files are preferred."""
    definitions = [defined] if defined else [*(built_in(name) for name in BUILT_IN), seen]
    if has_flagged_column(table, options):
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
            voters.append(sum(row.voters for row in reader.tally(cell)[0]))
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
    found, layouts = identify(table, (readable or plain)[0], defined, seen)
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
        return identify(table, Layout(tuple(columns.values()), tuple(columns), total), defined, seen)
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
        return identify(table, layouts[""], defined, seen)
    for tasks in definitions:
        if set(layouts) <= {task.name for task in tasks}:
            return tasks, layouts
    if defined or "" in layouts:
        raise SixvotesError("Give each --label_column as TASK=COLUMN, with the name of a task that is defined.")
    inferred = [infer_task(table, layout, name) for name, layout in layouts.items()]
    return inferred, {task.name: layout for task, layout in zip(inferred, layouts.values(), strict=True)}
