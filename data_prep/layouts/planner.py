"""Make the `Plan` of each table. Only declarations choose, and content can only object.

The declarations are, in this order: flags, the columns that a task's definition names, and the usual titles. A
definition is the list of tasks in one task file, built-in or the user's, or the tasks of one model.

Planning has three steps:

1. `_TablePlanner` finds each table's layouts, and their tasks where a name declares them.
2. `give_task` gives a task to the other layouts, from the labels of all tables together.
3. `settled_layout` completes each layout, since what a list or a blank means depends on the task.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from ...errors import SixvotesError
from ..options import ReadOptions
from ..reading.table import Table
from ..tasks import BUILT_IN, Task, built_in, label_key
from .columns import find, find_roles, flagged_columns, require_column, task_and_column, text_columns
from .contents import holds_several
from .items import refuse_rows_that_are_no_posts
from .label_columns import LabelColumn, label_column, settled_layout
from .objections import object_to_rivals, object_to_row_numbers, object_to_unread_split
from .plan import Layout, Plan, Roles
from .unnamed_tasks import give_task, with_positive_label
from .vote_columns import count_layouts, named_layouts, topic_of, total_column, usual_layouts

Definition = Sequence[Task]  # each parent before its children; empty where no definition applies
Layouts = dict[str, Layout]  # by the task's name
UNNAMED = ""  # the key of a layout whose task has no declared name, as after `--label_column COLUMN`


@dataclass(frozen=True)
class KnownTasks:
    """The tasks that a table may answer, besides the built-in ones."""

    defined: Definition = ()  # those of --tasks_file. If there are any, they are the only candidates.
    like: Definition = ()  # those that the caller of `read_corpus` prefers, usually a model's


class _Match(NamedTuple):
    """The layouts that one definition names in a table."""

    score: int  # 2 for each layout whose labels all belong to its task, and 1 for each other
    definition: Definition
    layouts: Layouts


def make_plans(tables: Sequence[Table], options: ReadOptions, known: KnownTasks) -> list[Plan]:
    """Plan the tables that are read together. Their labels are pooled, since one annotator may never use a label."""
    planners = [_TablePlanner(table, options, known) for table in tables]
    columns = [planner.label_columns(tables) for planner in planners]
    unnamed: dict[str, list[LabelColumn]] = {}  # the columns without a task, in groups that are to share one
    for column in chain(*columns):
        if not column.task:
            unnamed.setdefault(column.task_key, []).append(column)
    for group in unnamed.values():
        give_task(group, options, known.defined, known.like)
    return [_plan(planner.roles, own, options, known) for planner, own in zip(planners, columns, strict=True)]


def _plan(roles: Roles, columns: list[LabelColumn], options: ReadOptions, known: KnownTasks) -> Plan:
    """Make one table's plan from its columns of labels, each of which has its task by now."""
    tasks: dict[str, Task] = {}
    layouts: Layouts = {}
    for column in columns:
        assert column.task
        # `model_copy` validates nothing, and a model that stored such a task could not be loaded.
        if both := set(map(label_key, options.abstain)).intersection(map(label_key, column.task.classes)):
            raise SixvotesError(
                f"{both.pop()!r} cannot be a label of {column.task.name} and stand under --abstain too. "
                "Define the task without it, by --labels or --tasks_file."
            )
        task = column.task.model_copy(update={"abstain": (*column.task.abstain, *options.abstain)})
        for parent in column.definition:  # a child needs its parent, even if the table has no column for that
            if parent.name == task.parent:
                tasks.setdefault(parent.name, parent)
        tasks[task.name] = with_positive_label(task, options.positive_label, bool(known.defined))
        layouts[task.name] = settled_layout(column, options, layouts.get(task.parent or ""))
    return Plan(roles, list(tasks.values()), layouts)


class _TablePlanner:
    """Finds where one table's labels are declared to be, and for which tasks, if that is declared too."""

    def __init__(self, table: Table, options: ReadOptions, known: KnownTasks) -> None:
        self.roles = find_roles(table, options, has_text=bool(text_columns(table, options)))
        refuse_rows_that_are_no_posts(table, self.roles)
        # The labels of withdrawn rows, such as rejected assignments, must not shape a task.
        counted = [row for row in range(len(table)) if row not in table.withdrawn_rows]
        self.table = table.take(counted) if 0 < len(counted) < len(table) else table
        self.options = options
        self.known = known
        # By layout and candidate tasks. Several definitions name the same columns: this saves a sixth of EXIST's time.
        self._cache: dict[tuple[Layout, str], LabelColumn] = {}

    def label_columns(self, tables: Sequence[Table]) -> list[LabelColumn]:
        """Return a column for each task that the table answers. Its `task` is None where no definition names it.

        `tables` are all that are read together. One that has none of the columns that flags name is read by its titles.
        """
        table = self.table
        options = self.options
        if not any(find(table, name) for name in flagged_columns(options)):
            definition, layouts = self._by_titles()
            object_to_row_numbers(table, self.roles, layouts.values())
        elif options.count_column:
            if any(find(table, name) for _, name in map(task_and_column, options.label_column)):
                raise SixvotesError(f"{table.name}: pass --label_column or --count_column, not both.")
            definition = ()
            layouts = {UNNAMED: _flagged_counts(table, options.count_column)}
        else:
            definition, layouts = self._by_flags(_flagged_layouts(table, options.label_column, tables))
        if options.labels and len(layouts) > 1:
            raise SixvotesError(f"--labels is for one task, but {table.name} has several. Pass --tasks_file.")
        object_to_unread_split(table, self.roles, layouts.values(), options)
        tasks = {task.name: task for task in definition if not options.labels}  # --labels makes a new task
        return [self._column(name, layout, tasks.get(name), definition) for name, layout in layouts.items()]

    def _column(self, name: str, layout: Layout, task: Task | None, definition: Definition = ()) -> LabelColumn:
        """Look at a layout's cells, and return a new `LabelColumn`. `name` is its key in `Layouts`."""
        candidates = [task] if task else [*self.known.defined, *self.known.like]
        key = (layout, str(candidates))
        if key not in self._cache:
            self._cache[key] = label_column(self.table, self.roles, layout, self.options, candidates)
        # Each annotator's file may have a column under their own name. The topic then comes from all the flag's
        # columns, so that it is the same in every file.
        titles = self.options.label_column if layout.columns[0] in self.options.label_column else layout.columns
        topic = name or ("label" if layout.labels else topic_of(titles))
        return replace(self._cache[key], topic=topic, is_named=bool(name), task=task, definition=definition)

    def _by_titles(self) -> tuple[Definition, Layouts]:
        """Find the layouts without flags: those that a definition names, or else the one under a usual title."""
        if self.options.label_column == ["none"]:
            return (), {}
        usual = [layout for layout in usual_layouts(self.table) if layout.columns[0] not in self.roles.titles]
        _, definition, layouts = self._best_match(self.table)
        spare = [layout for layout in usual if layout not in layouts.values()]
        if not layouts and usual:
            object_to_rivals(self.table, self.roles, usual)
            return (), {UNNAMED: usual[0]}
        # The definition's first task may stand under a usual title, such as `votes`, if it has no column of its own
        # or only one with single labels. It must stay first, since it may be the parent of the others.
        if len(spare) == 1 and self._column("", spare[0], definition[0]).fits(definition[0]):
            own = layouts.pop(definition[0].name, spare[0])
            layouts = {definition[0].name: self._richest([own, spare[0]])} | layouts
        return definition, layouts

    def _richest(self, layouts: Sequence[Layout]) -> Layout:
        """Return the first layout that has votes or counts, from which a label can be derived, or else the first."""
        return max(layouts, key=partial(holds_several, self.table))

    def _best_match(self, table: Table) -> _Match:
        """Return the match of the first definition with the highest score. It has no layouts if none names a column."""
        known = self.known
        definitions = [known.defined] if known.defined else [*map(built_in, BUILT_IN), known.like]
        matches = [self._match(definition, table) for definition in definitions]
        return max(matches, key=attrgetter("score"))

    def _match(self, definition: Definition, table: Table) -> _Match:
        """Find the layouts that carry the names of a definition's tasks.

        A task file takes every column that it names, and a model only those whose labels it all knows. A built-in
        definition also takes a column with a few stray labels, which reading then reports, but none with other labels
        altogether, such as `kind` in most files.
        """
        known = self.known
        layouts: Layouts = {}
        score = 0
        for task in definition:
            found = named_layouts(table, task)
            # Columns such as yes_votes and no_votes name no task, so they need another reason to be this definition's.
            # EXIST's task1 serves as the general YES / NO task.
            if known.defined or layouts or definition is built_in("exist"):
                found += count_layouts(table, task)
            if not found:
                continue
            layout = self._richest(found)
            column = self._column(task.name, layout, task)
            fits = column.fits(task)
            if fits or known.defined or (column.overlaps(task) and definition is not known.like):
                layouts[task.name] = layout
                score += 2 if fits else 1
            elif not task.parent:  # a main task's column has other labels, so the later tasks are not looked for
                break
        return _Match(score, definition, layouts)

    def _by_flags(self, layouts: Layouts) -> tuple[Definition, Layouts]:
        """Find the definition for the layouts that --label_column gives, and return them in its order of tasks."""
        known = self.known
        if list(layouts) == [UNNAMED]:
            # The flag names no task, but a definition may name exactly these columns for one of its own.
            titles = layouts[UNNAMED].columns
            flagged = replace(self.table, columns={title: self.table.columns[title] for title in titles})
            _, definition, named = self._best_match(flagged)
            is_one_task = [set(layout.columns) for layout in named.values()] == [set(titles)]
            return (definition, dict.fromkeys(named, layouts[UNNAMED])) if is_one_task else ((), layouts)
        # Definitions may share their tasks' names, as EXIST's for tweets and for videos do. The one that the titles
        # alone would give comes first, if it reads the same columns.
        _, by_titles, named = self._best_match(self.table)
        candidates = [by_titles] if layouts.items() <= named.items() else []
        candidates += [known.like, *map(built_in, BUILT_IN)]
        for definition in [known.defined] if known.defined else candidates:
            ordered = {task.name: layouts[task.name] for task in definition if task.name in layouts}
            if len(ordered) == len(layouts):
                return definition, ordered
        if known.defined or UNNAMED in layouts:
            raise SixvotesError("Give each --label_column as TASK=COLUMN, with the name of a task that is defined.")
        return (), layouts


def _flagged_counts(table: Table, entries: Sequence[str]) -> Layout:
    """Make the layout that the entries of --count_column declare: LABEL=COLUMN, and total=COLUMN or total=N.

    One label's column needs a total, so without an entry for it, a column with a usual title for totals is taken.
    """
    titles = dict(entry.split("=", 1) for entry in entries if "=" in entry)
    if len(titles) < len(entries):
        raise SixvotesError(
            "--count_column takes LABEL=COLUMN, with each label once, as in --count_column YES=ayes NO=noes."
        )
    given_total = titles.pop("total", "")
    if not titles or "" in map(str.strip, titles):
        raise SixvotesError("--count_column needs a LABEL=COLUMN for at least one label.")
    columns = tuple(require_column(table, title, "--count_column") for title in titles.values())
    total: str | int | None = total_column(table, columns[0]) if len(columns) == 1 else None
    if given_total.isdecimal() and not find(table, given_total):
        total = int(given_total)
    elif given_total:
        total = require_column(table, given_total, "--count_column")
    return Layout(columns, tuple(titles), "counts", total)


def _flagged_layouts(table: Table, entries: Sequence[str], tables: Sequence[Table]) -> Layouts:
    """Make the layouts that the entries of --label_column declare. Several columns for a task are its annotators.

    A column that this table lacks is passed over if another of the `tables` has it, and refused if none has.
    """
    titles: dict[str, list[str]] = {}
    for name, title in map(task_and_column, entries):
        if find(table, title) or not any(find(other, title) for other in tables):
            titles.setdefault(name, []).append(require_column(table, title, "--label_column"))
    return {name: Layout(tuple(columns)) for name, columns in titles.items()}
