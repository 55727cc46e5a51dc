"""Which columns hold a table's votes, and for which tasks.

Flags decide first, then columns that carry the name of a known task, and then the table of usual layouts.
"""

from collections.abc import Mapping, Sequence

from ...errors import SixvotesError
from ..harm import NO_WORDS, YES_WORDS, label_key
from ..options import ReadOptions
from ..reading.table import Table
from ..tasks import BUILT_IN, InferredTask, Task, built_in
from .columns import find, has_flagged_column, require_column
from .inferred_tasks import TaskHints, TasksAndLayouts, infer_task, task_for_layout
from .task_names import by_task_names, tells_definition
from .usual_layouts import by_layouts, fits
from .vote_columns import (
    Layout,
    named_layouts,
    total_column,
    with_ticks,
)


def choose_layouts(table: Table, options: ReadOptions, known: TaskHints) -> TasksAndLayouts:
    if options.label_column == ["none"]:
        return [], {}
    definitions = [known.defined] if known.defined else [*map(built_in, BUILT_IN), known.seen]
    if not has_flagged_column(table, options):
        tasks, layouts = by_task_names(table, definitions, known) or by_layouts(table, known)
    elif options.count_column:
        tasks, layouts = task_for_layout(table, _flagged_counts(table, options.count_column), known)
    else:
        tasks, layouts = _by_flagged_columns(table, options.label_column, definitions, known)
    if options.positive_label:
        tasks = [_with_positive(task, options.positive_label, layouts, known.defined) for task in tasks]
    return tasks, layouts


def _flagged_counts(table: Table, entries: Sequence[str]) -> Layout:
    if not all("=" in entry for entry in entries):
        raise SixvotesError("--count_column takes LABEL=COLUMN, as in --count_column YES=ayes NO=noes.")
    titles = {label: title for label, _, title in (entry.partition("=") for entry in entries)}
    total: str | int | None = titles.pop("total", None)
    if isinstance(total, str):
        total = (
            int(total)
            if total.isdecimal() and not find(table, total)
            else require_column(table, total, "--count_column")
        )
    found = tuple(require_column(table, title, "--count_column") for title in titles.values())
    if len(found) < 2 and not (found and (total := total or total_column(table))):
        raise SixvotesError("--count_column needs a column for each label, or one label and total=COLUMN or total=N.")
    return with_ticks(table, Layout(found, tuple(titles), total or None))


def _by_flagged_columns(
    table: Table, entries: Sequence[str], definitions: list[Sequence[Task]], known: TaskHints
) -> TasksAndLayouts:
    by_task: dict[str, list[str]] = {}
    for name, _, title in (entry.rpartition("=") for entry in entries):
        # Each annotator's file may have a column under their own name.
        if find(table, title) or not any(find(other, title) for other in known.tables):
            by_task.setdefault(name, []).append(require_column(table, title, "--label_column"))
    layouts = {name: Layout(tuple(titles)) for name, titles in by_task.items()}
    if list(layouts) == [""]:
        for tasks in definitions:
            for task in tasks:
                is_named = layouts[""] in named_layouts(table, task) and fits(table, task, layouts[""])
                if is_named and tells_definition(tasks, {task.name: layouts[""]}, known):
                    return tasks, {task.name: layouts[""]}
        return task_for_layout(table, layouts[""], known, "label" if len(entries) > len(by_task[""]) else None)
    for tasks in definitions:
        if set(layouts) <= {task.name for task in tasks}:
            return tasks, layouts
    if known.defined or "" in layouts:
        raise SixvotesError("Give each --label_column as TASK=COLUMN, with the name of a task that is defined.")
    inferred = [infer_task(table, layout, name, known) for name, layout in layouts.items()]
    return inferred, {task.name: layout for task, layout in zip(inferred, layouts.values(), strict=True)}


def _with_positive(task: Task, label: str, layouts: Mapping[str, Layout], defined: Sequence[Task]) -> Task:
    """The task as --positive_label wants it, if that is one of its ends."""
    if task.name not in layouts or (harmless := task.opposite_of(label)) in (None, task.harmless):
        return task
    if isinstance(task, InferredTask) or (defined and task.harmless is None):
        return task.with_harmless_first(harmless)
    if task.harmless is None:  # a model's, whose labels must keep their order
        return task.model_copy(update={"harmless": harmless})
    if defined or len(layouts) > 1 or layouts[task.name].labels or label_key(label) not in ("0", "false"):
        raise SixvotesError(
            f"--positive_label {label} is this data's NO. To turn that round, define it in --tasks_file."
        )
    swapped = dict.fromkeys(NO_WORDS[-2:], task.labels[1]) | dict.fromkeys(YES_WORDS[-2:], task.labels[0])
    return task.model_copy(update={"aliases": swapped, "column": layouts[task.name].columns[:1]})
