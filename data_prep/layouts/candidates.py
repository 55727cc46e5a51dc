"""Choosing among the columns that could hold a task's votes, or saying why that cannot be done."""

import shlex
from collections.abc import Sequence
from itertools import chain

from ...errors import SixvotesError
from ..harm import NO_WORDS, YES_WORDS, label_key
from ..reading.json_files import KEY_COLUMN
from ..reading.table import Table, name_key
from ..tasks import Task, built_in
from .ballots import Ballots, Counts, VoteReader
from .cells import CellError, is_missing, is_share
from .columns import ROLES, ambiguous, named, nested_answers, stem
from .inferred_tasks import Found, identify, labels_of
from .leftovers import flags_for, looks_like_labels, unused_columns
from .vote_columns import Layout, are_ticks, summed_layouts, unnamed_layouts
from .withdrawn import verdict_column

SAMPLED_ROWS = 200


def probe(table: Table, task: Task, layout: Layout) -> tuple[float, float]:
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
    return bool(layout.labels) or probe(table, task, layout)[0] > 0.5


def richest(table: Table, task: Task, layouts: list[Layout]) -> Layout:
    """Votes win over a majority label derived from them."""
    return next((layout for layout in layouts if probe(table, task, layout)[1] > 1), layouts[0])


def from_unnamed(table: Table, defined: Sequence[Task], seen: Sequence[Task]) -> Found:
    tasks = defined or built_in("exist")
    counted = {task.name: layout for task in tasks for layout in unnamed_layouts(table, task)[-1:] if layout.labels}
    plain = [
        layout
        for layout in unnamed_layouts(table, None)
        if not all(is_missing(cell) for title in layout.columns for cell in table.columns[title])
    ]
    if not counted:
        plain = [*plain, *summed_layouts(table)] or _only_other_column(table)
    if not plain:
        return tasks, counted
    found, layouts = identify(table, _likeliest(table, plain, tasks, [*defined, *seen]), defined, seen)
    for task in found:
        if rivals := [by_name[task.name] for by_name in (layouts, counted) if task.name in by_name]:
            layouts[task.name] = richest(table, task, rivals)
    return found, layouts


def _only_other_column(table: Table) -> list[Layout]:
    """Beside the posts, one column of shares or of yes and no can only be the labels."""
    others = [title for title in table.columns if title not in _roles(table)]
    if len(others) != 1 or len(table.columns) == 1 or not looks_like_labels(table, others[0]):
        return []
    labels, _ = labels_of(table, layout := Layout((others[0],)))
    fit = (label_key(own) in (*NO_WORDS, *YES_WORDS) or is_share(own) for own in labels)
    return [layout] if all(fit) else []


def _has_votes(table: Table, layout: Layout) -> bool:
    """Whether it holds more than one answer per item."""
    cells = layout.cells(table, SAMPLED_ROWS)
    if any(isinstance(cell, dict | Counts) or (isinstance(cell, Ballots) and len(cell) > 1) for cell in cells):
        return True
    labels, several = labels_of(Table("", {"": cells}, range(len(cells))), Layout(("",)))
    return not several and labels.total() > len(cells)


def _likeliest(table: Table, layouts: list[Layout], usual: Sequence[Task], expected: Sequence[Task]) -> Layout:
    """Votes win over a label that was derived from them, unless only that label fits an `expected` task."""
    # Columns such as annotator_1 may hold the annotators' names, beside the real label column.
    readable = [own for own in layouts if not own.labels and any(fits(table, t, own) for t in (*usual, *expected))]
    chosen = (readable or layouts)[0]
    if not _has_votes(table, chosen):
        rivals = readable if any(fits(table, task, chosen) for task in expected) else layouts
        chosen = next((own for own in rivals if (own.labels or not own.columns[1:]) and _has_votes(table, own)), chosen)
    title, answers = chosen.columns[0], nested_answers(table)
    if (verdicts := verdict_column(table)) and "reject" in table.columns[verdicts]:
        if len(labels_of(table, chosen)[0]) == 1:
            return Layout((verdicts,))
        cause = f"{table.name}: some rows reject their {title}. Keep one {title} in a file, or only the accepted rows"
        raise SixvotesError(f"{cause}. To read the rejected ones too, pass {flags_for(table, [title])[0]}.")
    if title in answers and len(answers) > 1:
        raise ambiguous(f"{table.name} answers several questions", flags_for(table, answers))
    # In data on abuse, `target` is more often the group that is attacked than the label.
    if name_key(title) == "target" and not readable and len(alike := unused_columns(table, _roles(table))) > 1:
        raise ambiguous(f"{table.name} has several columns that could be the labels", flags_for(table, alike))
    if stem(title).isdigit() and _are_one_hot(table, chosen.columns):
        ways = [shlex.join(["--label_column", *chosen.columns]), flags_for(table, list(chosen.columns))[-1]]
        raise ambiguous(f"{table.name}: {title} and its like could be one per annotator, or one per label", ways)
    return chosen


def _are_one_hot(table: Table, titles: tuple[str, ...]) -> bool:
    rows = Layout(titles, titles, ticked=True).cells(table)
    return len(titles) > 1 and are_ticks(table, titles) and all(len(row) == 1 for row in rows if row is not None)


def _roles(table: Table) -> list[str]:
    return [KEY_COLUMN, *named(table, [*chain(*ROLES.values())])]
