"""Columns that carry the name of a known task, such as EXIST's `labels_task1`."""

from collections.abc import Mapping, Sequence

from ..harm import HARMFUL
from ..reading.table import Table, name_key
from ..tasks import Task
from . import columns
from .alternatives import looks_like_labels
from .columns import stem
from .inferred_tasks import TaskHints, TasksAndLayouts, task_for_layout
from .usual_layouts import fits, nested_columns, try_reading, usual_columns
from .vote_columns import (
    Layout,
    annotator_layouts,
    count_layouts,
    named_layouts,
)


def by_task_names(table: Table, definitions: list[Sequence[Task]], known: TaskHints) -> TasksAndLayouts | None:
    """The definition that can read the most of the columns which it names, as one of EXIST's editions can."""

    def readable_share(tasks: Sequence[Task]) -> float:
        pairs = [(task, layout) for task in tasks for layout in named_layouts(table, task)[:1]]
        return sum(0.01 + try_reading(table, task, layout)[0] for task, layout in pairs)

    tasks = max(definitions, key=readable_share)
    usual = [*annotator_layouts(table), *usual_columns(table, columns.LABEL_NAMES), *nested_columns(table)]
    # A column called "kind" that holds something else is no sign of ConvAbuse.
    if not (share := readable_share(tasks)) or (share < 0.1 and usual and not known.defined):
        return None
    for layout in named_layouts(table, tasks[0])[:1]:  # nor is a `task_1` with other labels one of EXIST
        is_foreign = not layout.labels and not try_reading(table, tasks[0], layout)[0]
        if is_foreign and not known.defined and looks_like_labels(table, layout.columns[0]):
            return None
    chosen: dict[str, Layout] = {}
    for task in tasks:
        spare = count_layouts(table, task) if task.parent else []
        if task is tasks[0]:
            spare = [*usual, *count_layouts(table, task)]
        taken = {title for layout in chosen.values() for title in layout.columns}
        layouts = [*named_layouts(table, task), *(layout for layout in spare if fits(table, task, layout))]
        if free := [layout for layout in layouts if taken.isdisjoint(layout.columns)]:
            # Votes win over a majority label that was derived from them.
            chosen[task.name] = next((layout for layout in free if try_reading(table, task, layout)[1] > 1), free[0])
    if not tells_definition(tasks, chosen, known):
        return task_for_layout(table, chosen[tasks[0].name], known)
    return tasks, chosen


def tells_definition(tasks: Sequence[Task], layouts: Mapping[str, Layout], known: TaskHints) -> bool:
    """A column called `sexist` is like EDOS's `label_sexist`, but says no more of the data set than `label` does."""
    task = tasks[0]
    if known.defined or tasks is known.seen or list(layouts) != [task.name]:
        return True
    title = layouts[task.name].columns[0]
    return stem(title) not in HARMFUL or stem(title) == task.name or name_key(title) in task.column
