"""Make the `Plan` of each table. Only declarations choose, and content can only object.

The declarations are, in this order: flags, the columns that a task's definition names, and the usual titles.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import itemgetter

from ...errors import SixvotesError
from ..options import ReadOptions
from ..reading.table import Table
from ..tasks import BUILT_IN, Task, built_in
from .columns import find, find_roles, flagged_columns, require_column, text_columns
from .contents import holds_several
from .items import refuse_rows_that_are_no_posts
from .label_columns import LabelColumn, label_column, settled_layout
from .objections import object_to_rivals, object_to_unread_split
from .plan import Layout, Plan, Roles
from .unnamed_tasks import give_task, with_positive_label
from .vote_columns import count_layouts, named_layouts, topic_of, total_column, usual_layouts

Definition = Sequence[Task]
Layouts = dict[str, Layout]  # by task, or under "" where no name is declared


@dataclass(frozen=True)
class KnownTasks:
    """The tasks that a table may answer, besides the built-in ones."""

    defined: Definition = ()  # by a task file. They are the only candidates.
    like: Definition = ()  # a model's

    def definitions(self) -> list[Definition]:
        return [self.defined] if self.defined else [*map(built_in, BUILT_IN), self.like]


def make_plans(tables: Sequence[Table], options: ReadOptions, known: KnownTasks) -> list[Plan]:
    """Plan the tables that are read together. Their labels are pooled, since one annotator may never use a label."""
    planners = [_TablePlanner(table, options, known) for table in tables]
    columns = [planner.label_columns(tables) for planner in planners]
    unnamed: dict[str, list[LabelColumn]] = {}
    for column in chain(*columns):
        if not column.task:
            unnamed.setdefault(column.question, []).append(column)
    for group in unnamed.values():
        give_task(group, options, known.defined, known.like)
    return [_plan(planner.roles, own, options, known) for planner, own in zip(planners, columns, strict=True)]


def _plan(roles: Roles, columns: list[LabelColumn], options: ReadOptions, known: KnownTasks) -> Plan:
    tasks: dict[str, Task] = {}
    layouts: Layouts = {}
    for column in columns:
        assert column.task
        task = column.task.model_copy(update={"abstain": (*column.task.abstain, *options.abstain)})
        for parent in column.definition:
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
        counted = [row for row in range(len(table)) if row not in table.withdrawn_rows]
        self.table = table.take(counted) if 0 < len(counted) < len(table) else table
        self.options = options
        self.known = known
        self._looked_at: dict[tuple[Layout, str], LabelColumn] = {}  # which saves a sixth of the time on EXIST

    def label_columns(self, tables: Sequence[Table]) -> list[LabelColumn]:
        """`tables` are all that are read together. Only some of them need have the columns that flags name."""
        table = self.table
        options = self.options
        if not any(find(table, name) for name in flagged_columns(options)):
            definition, layouts = self._by_titles()
        elif options.count_column:
            if any(find(table, entry.rpartition("=")[2]) for entry in options.label_column):
                raise SixvotesError(f"{table.name}: pass --label_column or --count_column for a table, not both.")
            definition = ()
            layouts = {"": _flagged_counts(table, options.count_column)}
        else:
            definition, layouts = self._by_flags(_flagged_layouts(table, options.label_column, tables))
        if options.labels and len(layouts) > 1:
            raise SixvotesError(f"--labels is for one task, but {table.name} has several. Pass --tasks_file.")
        object_to_unread_split(table, self.roles, layouts.values(), options)
        tasks = {task.name: task for task in definition if not options.labels}
        return [self._column(name, layout, tasks.get(name), definition) for name, layout in layouts.items()]

    def _column(self, name: str, layout: Layout, task: Task | None, definition: Definition = ()) -> LabelColumn:
        candidates = [task] if task else [*self.known.defined, *self.known.like]
        key = (layout, str(candidates))
        if key not in self._looked_at:
            self._looked_at[key] = label_column(self.table, self.roles, layout, self.options, candidates)
        # Each annotator's file may have a column under their own name.
        titles = self.options.label_column if layout.columns[0] in self.options.label_column else layout.columns
        topic = name or ("label" if layout.labels else topic_of(titles))
        return replace(self._looked_at[key], topic=topic, is_named=bool(name), task=task, definition=definition)

    def _by_titles(self) -> tuple[Definition, Layouts]:
        if self.options.label_column == ["none"]:
            return (), {}
        usual = [layout for layout in usual_layouts(self.table) if layout.columns[0] not in self.roles.titles]
        definition, layouts = self._by_task_names(self.table)
        spare = [layout for layout in usual if layout not in layouts.values()]
        if not layouts and usual:
            object_to_rivals(self.table, self.roles, usual)
            return (), {"": usual[0]}
        # The first task may stand under a usual title, if it has no column of its own or only one with fewer votes.
        if len(spare) == 1 and self._column("", spare[0], definition[0]).fits(definition[0]):
            own = layouts.pop(definition[0].name, spare[0])
            layouts = {definition[0].name: self._richest([own, spare[0]])} | layouts
        return definition, layouts

    def _richest(self, layouts: Sequence[Layout]) -> Layout:
        """Return the first layout that has votes or counts, since a single label can be derived from those."""
        return max(layouts, key=partial(holds_several, self.table))

    def _by_task_names(self, table: Table) -> tuple[Definition, Layouts]:
        """Take the first definition that names the most of this table's columns, and knows their labels."""
        named = [(*self._named_by(definition, table), definition) for definition in self.known.definitions()]
        _, layouts, definition = max(named, key=itemgetter(0))
        return definition, layouts

    def _named_by(self, definition: Definition, table: Table) -> tuple[int, Layouts]:
        """Return how many columns fit the definition, and the layouts that it names.

        A column with other labels altogether, such as `kind` in most files, is no sign of a built-in definition. One
        with a few strays is, and reading it reports them.
        """
        layouts: Layouts = {}
        fitting = 0
        for task in definition:
            found = named_layouts(table, task)
            if self.known.defined or layouts or definition is built_in("exist"):
                found += count_layouts(table, task)
            if not found:
                continue
            layout = self._richest(found)
            column = self._column(task.name, layout, task)
            if column.fits(task) or self.known.defined or (column.overlaps(task) and definition is not self.known.like):
                layouts[task.name] = layout
                fitting += 1 + column.fits(task)
            elif not task.parent:
                break
        return fitting, layouts

    def _by_flags(self, layouts: Layouts) -> tuple[Definition, Layouts]:
        known = self.known
        if list(layouts) == [""]:
            titles = layouts[""].columns
            flagged = replace(self.table, columns={title: self.table.columns[title] for title in titles})
            definition, named = self._by_task_names(flagged)
            is_one_task = [set(layout.columns) for layout in named.values()] == [set(titles)]
            return (definition, dict.fromkeys(named, layouts[""])) if is_one_task else ((), layouts)
        by_titles, named = self._by_task_names(self.table)  # which tells EXIST's videos from its tweets
        candidates = [by_titles] if layouts.items() <= named.items() else []
        for definition in [known.defined] if known.defined else [*candidates, known.like, *map(built_in, BUILT_IN)]:
            ordered = {task.name: layouts[task.name] for task in definition if task.name in layouts}
            if len(ordered) == len(layouts):
                return definition, ordered
        if known.defined or "" in layouts:
            raise SixvotesError("Give each --label_column as TASK=COLUMN, with the name of a task that is defined.")
        return (), layouts


def _flagged_counts(table: Table, entries: Sequence[str]) -> Layout:
    if not all("=" in entry for entry in entries):
        raise SixvotesError("--count_column takes LABEL=COLUMN, as in --count_column YES=ayes NO=noes.")
    titles = dict(entry.split("=", 1) for entry in entries)
    given = titles.pop("total", "")
    if not titles or "" in map(str.strip, titles):
        raise SixvotesError("--count_column needs a LABEL=COLUMN for at least one label.")
    columns = tuple(require_column(table, title, "--count_column") for title in titles.values())
    total: str | int | None = total_column(table, columns[0]) if len(columns) == 1 else None
    if given.isdecimal() and not find(table, given):
        total = int(given)
    elif given:
        total = require_column(table, given, "--count_column")
    return Layout(columns, tuple(titles), "counts", total)


def _flagged_layouts(table: Table, entries: Sequence[str], tables: Sequence[Table]) -> Layouts:
    titles: dict[str, list[str]] = {}
    for entry in entries:
        name, _, title = entry.rpartition("=")
        if find(table, title) or not any(find(other, title) for other in tables):
            titles.setdefault(name, []).append(require_column(table, title, "--label_column"))
    return {name: Layout(tuple(columns)) for name, columns in titles.items()}
