"""Which columns hold a table's votes, and for which tasks.

Flags decide first, then columns that carry the name of a known task, and then the table of usual layouts.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ...errors import SixvotesError
from ..options import ReadOptions
from ..reading.table import Table, name_key
from ..tasks import BUILT_IN, HARMFUL, NO_WORDS, YES_WORDS, InferredTask, Task, built_in, label_key
from .alternatives import looks_like_labels
from .columns import LABEL_NAMES, find, has_flagged_column, require_column, stem
from .inferred_tasks import TaskHints, TasksAndLayouts, infer_task, task_for_layout
from .items import Items
from .usual_layouts import by_layouts, fits, holds_votes, nested_columns, try_reading, usual_columns
from .vote_columns import Layout, annotator_layouts, count_layouts, named_layouts, total_column, with_ticks


def choose_layouts(each: list[Items], options: ReadOptions, known: TaskHints) -> list[TasksAndLayouts]:
    """Choose for each file. If a later file's labels make a new task, the earlier files' labels may belong to it."""
    tables = [items.table.without_withdrawn() for items in each]
    seen = {task.name: task for task in known.seen}
    for _ in range(2):
        found: list[TasksAndLayouts] = []
        tasks_so_far, is_settled = dict(seen), True
        for items, table in zip(each, tables, strict=True):
            hints = TaskHints(known.defined, list(tasks_so_far.values()), tables)
            tasks, layouts = _choose_for_file(items, table, options, hints)
            for task in (task for task in tasks_in_use(tasks, layouts) if task.name not in tasks_so_far):
                tasks_so_far[task.name] = task
                if isinstance(task, InferredTask) and found:
                    seen[task.name], is_settled = task, False
            found.append((tasks, layouts))
        if is_settled:
            break
    return found


def tasks_in_use(tasks: Sequence[Task], answered: Collection[str]) -> list[Task]:
    """Return the tasks that are answered, and their parents."""
    names = {name for task in tasks if task.name in answered for name in (task.name, task.parent)}
    return [task for task in tasks if task.name in names]


def _choose_for_file(items: Items, table: Table, options: ReadOptions, known: TaskHints) -> TasksAndLayouts:
    """`table` holds the rows of `items` that are not withdrawn."""
    if options.label_column == ["none"]:
        return [], {}
    definitions = [known.defined] if known.defined else [*map(built_in, BUILT_IN), known.seen]
    if not has_flagged_column(table, options):
        found = _by_task_names(table, definitions, known) or by_layouts(table, known)
    elif options.count_column:
        found = task_for_layout(table, _flagged_counts(table, options.count_column), known)
    else:
        found = _by_flagged_columns(table, options.label_column, definitions, known)
    tasks, layouts = _for_annotators_rows(items, *found, known) if items.by_annotator else found
    if options.positive_label:
        tasks = [_with_positive(task, options.positive_label, layouts, known.defined) for task in tasks]
    return tasks, layouts


def _for_annotators_rows(
    items: Items, tasks: Sequence[Task], layouts: dict[str, Layout], known: TaskHints
) -> TasksAndLayouts:
    """Some cells mean something else where each of a post's rows is another annotator's."""
    table, settled = items.table, {}
    for task in (task for task in tasks if task.name in layouts):
        layout = layouts[task.name]
        cells = table.columns[layout.columns[0]]
        are_shares = layout.labels == ("YES",) and not layout.total and not known.defined
        if are_shares and any(cells[row] != cells[rows[0]] for rows in items.rows or () for row in rows):
            # Numbers such as 0.5 that differ between the annotators of one post are their ratings.
            rating = infer_task(table, Layout(layout.columns), layout.columns[0], known)
            return _for_annotators_rows(items, [rating], {rating.name: Layout(layout.columns)}, known)
        is_pooled = not layout.labels and not task.multi_label and holds_votes(table, layout)
        settled[task.name] = replace(with_ticks(table, layout), pooled=is_pooled)
    return tasks, settled


def _flagged_counts(table: Table, entries: Sequence[str]) -> Layout:
    if not all("=" in entry for entry in entries):
        raise SixvotesError("--count_column takes LABEL=COLUMN, as in --count_column YES=ayes NO=noes.")
    titles = {label: title for label, _, title in (entry.partition("=") for entry in entries)}
    total: str | int | None = None
    if (given := titles.pop("total", None)) is not None:
        is_size = given.isdecimal() and not find(table, given)
        total = int(given) if is_size else require_column(table, given, "--count_column")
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
                if is_named and _tells_definition(tasks, {task.name: layouts[""]}, known):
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


def _by_task_names(table: Table, definitions: list[Sequence[Task]], known: TaskHints) -> TasksAndLayouts | None:
    """The definition that can read the most of the columns which it names, as one of EXIST's editions can."""

    def readable_share(tasks: Sequence[Task]) -> float:
        pairs = [(task, layout) for task in tasks for layout in named_layouts(table, task)[:1]]
        return sum(0.01 + try_reading(table, task, layout)[0] for task, layout in pairs)

    tasks = max(definitions, key=readable_share)
    usual = [*annotator_layouts(table), *usual_columns(table, LABEL_NAMES), *nested_columns(table)]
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
    if not _tells_definition(tasks, chosen, known):
        return task_for_layout(table, chosen[tasks[0].name], known)
    return tasks, chosen


def _tells_definition(tasks: Sequence[Task], layouts: Mapping[str, Layout], known: TaskHints) -> bool:
    """A column called `sexist` is like EDOS's `label_sexist`, but says no more of the data set than `label` does."""
    task = tasks[0]
    if known.defined or tasks is known.seen or list(layouts) != [task.name]:
        return True
    title = layouts[task.name].columns[0]
    return stem(title) not in HARMFUL or stem(title) == task.name or name_key(title) in task.column
