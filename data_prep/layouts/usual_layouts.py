"""The ordered table of layouts, for columns whose names do not say which task they answer."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from ..options import AmbiguousError, Flags
from ..reading.table import KEY_COLUMN, Table, name_key
from ..tasks import NO_WORDS, YES_WORDS, Task, built_in, label_key
from .alternatives import looks_like_labels, readings_of, unused_columns
from .cells import Ballots, CellError, Counts, VoteReader, is_missing, is_number, is_share, label_text, unpack
from .columns import (
    ANSWER_COLUMNS,
    LABEL_NAMES,
    ROLES,
    SEXISM_COLUMNS,
    VAGUE_COLUMNS,
    VERDICT_COLUMNS,
    named,
    nested_answers,
)
from .inferred_tasks import TaskHints, TasksAndLayouts, labels_of, task_for_layout
from .vote_columns import Layout, annotator_layouts, count_layouts, summed_layouts

SAMPLED_ROWS = 200
Finder = Callable[[Table], list[Layout]]


def try_reading(table: Table, task: Task, layout: Layout) -> tuple[float, float]:
    """The share of the first filled cells that read as this task's votes, and the most voters in one."""
    reader, voters = VoteReader(task), []
    cells = [cell for cell in layout.cells(table, SAMPLED_ROWS) if not is_missing(cell)]
    for cell in cells:
        try:
            voters.append(sum(row.voters for row in reader.tally(cell)[0]))
        except CellError:
            continue
    return len(voters) / max(len(cells), 1), max(voters, default=0)


def fits(table: Table, task: Task, layout: Layout) -> bool:
    """A few faulty cells are reported later, with their place."""
    return bool(layout.labels) or try_reading(table, task, layout)[0] > 0.5


def _filled(table: Table, layouts: Iterable[Layout]) -> list[Layout]:
    return [
        one for one in layouts if not all(is_missing(cell) for title in one.columns for cell in table.columns[title])
    ]


def usual_columns(table: Table, names: Sequence[str]) -> list[Layout]:
    return _filled(table, (Layout((title,)) for title in named(table, names)))


def nested_columns(table: Table) -> list[Layout]:
    return _filled(table, (Layout((title,)) for title in nested_answers(table)))


def _role_columns(table: Table) -> list[str]:
    return [KEY_COLUMN, *named(table, [*chain(*ROLES.values())])]


def _sample(table: Table, layout: Layout) -> list[object]:
    filled = [cell for cell in layout.cells(table) if not is_missing(cell)]
    return filled[:: len(filled) // SAMPLED_ROWS + 1]


def _holds_totals(table: Table, layout: Layout) -> bool:
    """Whether its cells give each label a count or a share, and not each annotator a label."""
    try:
        cells = [unpack(cell) for cell in _sample(table, layout)]
    except CellError:
        return False
    mappings = [cell for cell in cells if isinstance(cell, dict)]
    are_numbers = all(is_missing(value) or is_number(value) for cell in mappings for value in cell.values())
    return (bool(mappings) and are_numbers) or name_key(layout.columns[0]) == "soft_label"


def holds_votes(table: Table, layout: Layout) -> bool:
    """Whether it has more than one annotator's answer for a post."""
    cells = _sample(table, layout)
    if any(isinstance(cell, dict | Counts) or (isinstance(cell, Ballots) and len(cell) > 1) for cell in cells):
        return True
    labels, several = labels_of(Table("", {"": cells}, range(len(cells))), Layout(("",)))
    return not several and labels.total() > len(cells)


def _ever_agree(table: Table, layout: Layout) -> bool:
    """Columns such as annotator_1 may hold the annotators' names, which never repeat within a row."""
    rows = ([label_text(cell) for cell in row if not is_missing(cell)] for row in layout.cells(table))
    panels = [row for row in rows if len(row) > 1]
    return len(panels) < 3 or any(len(set(panel)) < len(panel) for panel in panels)


def _tool_answers(table: Table) -> list[Layout]:
    """Beside its choices, a tool's form may have a field for comments."""
    filled = [title for title in table.answer_columns if not all(map(is_missing, table.columns[title]))]
    choices = [title for title in filled if looks_like_labels(table, title) or title.endswith(".choices")]
    return [Layout((title,)) for title in choices or filled]


def _each_vote(table: Table) -> list[Layout]:
    in_cells = [*usual_columns(table, LABEL_NAMES), *nested_columns(table)]
    in_cells = [layout for layout in in_cells if not _holds_totals(table, layout) and holds_votes(table, layout)]
    in_columns = [layout for layout in annotator_layouts(table) if _ever_agree(table, layout)]
    return _filled(table, in_columns) + in_cells


def _totals(table: Table) -> list[Layout]:
    in_cells = [layout for layout in usual_columns(table, LABEL_NAMES) if _holds_totals(table, layout)]
    return in_cells or summed_layouts(table)


def _annotators_answer(table: Table) -> list[Layout]:
    """With a row per annotator, a column such as `majority` only repeats the post's verdict."""
    return usual_columns(table, ANSWER_COLUMNS) if named(table, ROLES["annotator"]) else []


def _one_label(table: Table) -> list[Layout]:
    return [*usual_columns(table, [*ANSWER_COLUMNS, *VERDICT_COLUMNS]), *nested_columns(table)]


def _vague_column(table: Table) -> list[Layout]:
    """Such a name is enough for yes and no, and for shares. Otherwise any column that looks like labels is a rival."""
    found = usual_columns(table, SEXISM_COLUMNS) or usual_columns(table, VAGUE_COLUMNS)
    if not found or all(_says_yes_or_no(table, layout) for layout in found):
        return found
    taken = [*_role_columns(table), *(layout.columns[0] for layout in found)]
    return [*found, *(Layout((title,)) for title in unused_columns(table, taken))]


def _only_other_column(table: Table) -> list[Layout]:
    """Beside the posts, one column of shares or of yes and no can only be the labels."""
    roles = _role_columns(table)
    others = [title for title in table.columns if title not in roles]
    is_alone = len(others) == 1 < len(table.columns) and looks_like_labels(table, others[0])
    return [Layout((others[0],))] if is_alone and _says_yes_or_no(table, Layout((others[0],))) else []


def _says_yes_or_no(table: Table, layout: Layout) -> bool:
    return all(label_key(label) in (*NO_WORDS, *YES_WORDS) or is_share(label) for label in labels_of(table, layout)[0])


# The first kind that a table has is read, since the later ones can be derived from it. Two of one kind are rivals.
LAYOUTS: tuple[Finder, ...] = (
    _tool_answers,
    _each_vote,
    _totals,
    _annotators_answer,
    _one_label,
    _vague_column,
    _only_other_column,
)


def by_layouts(table: Table, known: TaskHints) -> TasksAndLayouts:
    tasks = known.defined or built_in("exist")
    counted = {task.name: layout for task in tasks for layout in count_layouts(table, task)}
    rivals = _different(table, _first_kind(table, LAYOUTS[:2] if counted else LAYOUTS, [*known.defined, *known.seen]))
    if not rivals:
        return tasks, counted
    if rivals[1:]:
        titles = dict.fromkeys(layout.columns[0] for layout in rivals if not layout.columns[1:])
        titles |= dict.fromkeys(unused_columns(table, _role_columns(table)))
        raise AmbiguousError(
            f"{table.name} has several columns that could be the labels", readings_of(table, [*titles])
        )
    if not known.defined:
        _refuse_possible_ticks(table, rivals[0])
    return task_for_layout(table, rivals[0], known)


def _first_kind(table: Table, kinds: Sequence[Finder], expected: Sequence[Task]) -> list[Layout]:
    """Where tasks are expected, a layout with their labels comes before any that has others."""
    first: list[Layout] = []
    for find_layouts in kinds:
        layouts = find_layouts(table)
        fitting = [layout for layout in layouts if any(fits(table, task, layout) for task in expected)]
        if fitting or (layouts and not expected):
            return fitting or layouts
        first = first or layouts
    return first


def _different(table: Table, layouts: list[Layout]) -> list[Layout]:
    """A column that only spells another's labels otherwise, as numbers or as words, is no rival to it."""
    if len(layouts) < 2:
        return layouts
    by_pattern: dict[tuple[int, ...], Layout] = {}
    for layout in layouts:
        numbers: dict[str, int] = {}
        pattern = tuple(numbers.setdefault(repr(cell), len(numbers)) for cell in layout.cells(table))
        by_pattern.setdefault(pattern if len(numbers) < len(table) else (id(layout),), layout)
    return list(by_pattern.values())


def _refuse_possible_ticks(table: Table, layout: Layout) -> None:
    """Under a title with `label`, 0s and 1s may be a place for each label. Only annotators are often all for 1."""
    title = layout.columns[0]
    if layout.labels or "label" not in name_key(title) or "annotator" in " ".join(table.columns).lower():
        return
    try:
        rows = [unpack(cell) for cell in layout.cells(table) if not is_missing(cell)]
    except CellError:
        return
    if not all(isinstance(row, list) and len(row) == len(rows[0]) > 1 for row in rows):
        return
    ticks = [set(map(label_text, row)) for row in rows]
    if set().union(*ticks) != {"0", "1"} or 100 * ticks.count({"1"}) >= len(rows):
        return
    cause = f"{table.name}: the 0s and 1s of {title} could be one for each annotator, or one for each label"
    readings: list[Flags] = [{"label_column": list(layout.columns)}]
    if layout.columns[1:]:
        readings.append({"count_column": [f"{column}={column}" for column in layout.columns]})
    else:
        cause += (
            f". For labels, pass a --tasks_file such as `tasks: [{{name: kinds, column: {title}, multi_label: true, "
            "labels: [first, second, ...]}]`"
        )
    raise AmbiguousError(cause, readings)
