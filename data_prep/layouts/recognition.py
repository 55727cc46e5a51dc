"""Which tasks a table holds: a definition recognised from its columns, or what the flags say."""

from collections.abc import Mapping, Sequence

from ...errors import SixvotesError
from ..harm import HARMFUL
from ..options import ReadOptions
from ..reading.table import Table, name_key
from ..tasks import BUILT_IN, Task, built_in
from .candidates import fits, from_unnamed, probe, richest
from .columns import find, has_flagged_column, require, stem
from .inferred_tasks import Found, identify, infer_task
from .positive import with_positive
from .vote_columns import Layout, named_layouts, total_column, unnamed_layouts, with_ticks


def recognise(table: Table, options: ReadOptions, defined: Sequence[Task], seen: Sequence[Task]) -> Found:
    """`defined` tasks, from a task file, are the only candidates. Those `seen` in earlier files are preferred."""
    if options.label_column == ["none"]:
        return [], {}
    tasks, layouts = _recognise(table, options, defined, seen)
    if options.positive_label:
        tasks = [with_positive(task, options.positive_label, layouts, defined) for task in tasks]
    return tasks, layouts


def _recognise(table: Table, options: ReadOptions, defined: Sequence[Task], seen: Sequence[Task]) -> Found:
    definitions = [defined] if defined else [*(built_in(name) for name in BUILT_IN), seen]
    if has_flagged_column(table, options):
        return _from_flags(table, options, definitions, defined, seen)
    candidates = [
        (tasks, {task.name: own for task in tasks if (own := named_layouts(table, task))}) for tasks in definitions
    ]

    def fit(candidate: tuple[Sequence[Task], dict[str, list[Layout]]]) -> float:
        tasks, layouts = candidate
        return sum(0.01 + probe(table, task, layouts[task.name][0])[0] for task in tasks if task.name in layouts)

    tasks, layouts = max(candidates, key=fit)
    # A column called "kind" that holds something else is no sign of ConvAbuse.
    if fit((tasks, layouts)) < 0.1 and not defined and unnamed_layouts(table, None):
        layouts = {}
    if not layouts:
        return from_unnamed(table, defined, seen)
    chosen: dict[str, Layout] = {}
    for task in tasks:
        spare = unnamed_layouts(table, task)
        spare = [layout for layout in spare if (layout.labels or not task.parent) and fits(table, task, layout)]
        own = layouts.get(task.name, []) + (spare if task.parent or task is tasks[0] else [])
        taken = {title for layout in chosen.values() for title in layout.columns}
        if own := [layout for layout in own if taken.isdisjoint(layout.columns)]:
            chosen[task.name] = richest(table, task, own)
    if not defined and tasks is not seen and len(chosen) == 1 and _says_only_what_it_finds(tasks[0], chosen):
        return identify(table, chosen[tasks[0].name], defined, seen)
    return tasks, chosen


def _says_only_what_it_finds(task: Task, layouts: Mapping[str, Layout]) -> bool:
    """A column called `sexist` is like EDOS's `label_sexist`, but says no more of the data set than `label` does."""
    title = layouts[task.name].columns[0] if task.name in layouts else ""
    return stem(title) in HARMFUL and stem(title) != task.name and name_key(title) not in task.column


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
        titles = {label: title for label, _, title in (entry.partition("=") for entry in options.count_column)}
        given = titles.pop("total", "")
        total = (
            int(given)
            if given.isdecimal() and not find(table, given)
            else given and require(table, given, "--count_column")
        )
        columns = tuple(require(table, title, "--count_column") for title in titles.values())
        if len(columns) < 2 and not (columns and (total := total or total_column(table) or "")):
            raise SixvotesError(
                "--count_column needs a column for each label, or one label and total=COLUMN or total=N."
            )
        return identify(table, with_ticks(table, Layout(columns, tuple(titles), total or None)), defined, seen)
    by_task: dict[str, list[str]] = {}
    for entry in options.label_column:
        name, _, title = entry.rpartition("=")
        by_task.setdefault(name, []).append(require(table, title, "--label_column"))
    layouts = {name: Layout(tuple(own)) for name, own in by_task.items()}
    if list(layouts) == [""]:
        for tasks in definitions:
            for task in tasks:
                if layouts[""] in named_layouts(table, task) and fits(table, task, layouts[""]):
                    found = {task.name: layouts[""]}
                    if defined or tasks is seen or not _says_only_what_it_finds(task, found):
                        return tasks, found
        return identify(table, layouts[""], defined, seen)
    for tasks in definitions:
        if set(layouts) <= {task.name for task in tasks}:
            return tasks, layouts
    if defined or "" in layouts:
        raise SixvotesError("Give each --label_column as TASK=COLUMN, with the name of a task that is defined.")
    inferred = [infer_task(table, layout, name) for name, layout in layouts.items()]
    return inferred, {task.name: layout for task, layout in zip(inferred, layouts.values(), strict=True)}
