"""What the cells of a column of labels hold: one answer, votes, sets of labels, counts or shares.

That is declared by a flag, by the task, by the column's title, by a tool's export, or by the cells' own syntax. The
planner first calls `label_column`, then finds the column's task, and last calls `settled_layout`.

`known` is always a set of `label_key`s: the labels of --labels, and every spelling in the tasks that the column may
answer. A mark is a character between the labels in a cell, and a tick is a 1 or a 0 for one label.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ...errors import SixvotesError
from ..options import AmbiguousError, Flags, ReadOptions
from ..reading.table import Table, name_key
from ..tasks import HARMLESS, NO_WORDS, YES_WORDS, Task, label_key
from .cell_syntax import is_fraction, is_missing, is_number, label_text, number
from .columns import named
from .contents import Contents, contents_of, has_vote_title
from .items import gather_items
from .plan import TICKS, Holds, Layout, Roles
from .vote_columns import VOTER, one_means_harm, total_column

_INTEGER = re.compile(r"0|-?[1-9]\d{0,8}")
NO_LABEL_WORDS = {"-", "no", "none"}  # in a multi-label task, these say that no label applies
YES_OR_NO = {*NO_WORDS, *YES_WORDS}


@dataclass
class LabelColumn:
    """One layout of a table, while it is being planned. In spite of the name, the layout may have several columns.

    Attributes:
        table: The table, without its withdrawn rows.
        roles: The table's other columns.
        layout: Where the labels are. `settled_layout` completes it.
        contents: The syntax of the cells. It is empty for counts and shares.
        labels: The first row of each label that was found. For counts, shares and ticks, these are the labels that the
            numbers are given for.
        topic: The task's declared name, or else what `topic_of` makes of the titles.
        is_named: Whether a flag or a definition declared that name.
        task: The task, or None until `give_task` has given it one.
        definition: The tasks among which the task and its parent are defined. It is empty if there are none.
    """

    table: Table
    roles: Roles
    layout: Layout
    contents: Contents
    labels: dict[str, int]
    topic: str = ""
    is_named: bool = False
    task: Task | None = None
    definition: Sequence[Task] = ()

    @property
    def task_key(self) -> str:
        """Return a key that is the same for the columns, in any files, that are to share a task.

        All titles under which 1 means harm have the key "", so that `label` in one file and `votes` in another agree.
        """
        if self.table.read_as.get("tool") == "EXIST gold":  # there is a file for each task
            return self.table.name
        return self.topic if self.is_named or not one_means_harm(self.topic) else ""

    @property
    def place(self) -> str:
        """Name the file and the first column, to start a message."""
        return f"{self.table.name}: {self.layout.columns[0]!r}"

    def fits(self, task: Task) -> bool:
        """Tell whether the task knows all the labels."""
        known = {*task.spellings(), *map(label_key, task.abstain)}
        if task.hierarchical or task.abstention:
            known.add("unknown")
        if task.multi_label and self.contents.has_lists and set(self.labels) == {"0", "1"}:
            return self.is_named  # lists of ticks would fit any multi-label task, so only its name can tell
        return known.issuperset(map(label_key, self.labels))

    def overlaps(self, task: Task) -> bool:
        """Tell whether the task knows any of the labels. A child task's NO does not count, as any column may say it."""
        classes = set(map(task.spellings().get, map(label_key, self.labels))) - {None}  # by number, with NO as 0
        return bool(classes - {0} if task.hierarchical else classes)


def label_column(
    table: Table, roles: Roles, layout: Layout, options: ReadOptions, tasks: Sequence[Task]
) -> LabelColumn:
    """Look at a layout's cells, and plan all that does not depend on its task. `tasks` are those that it may answer."""
    if layout.labels:
        return _with_column_per_label(table, roles, layout, options)
    known = set(map(label_key, options.labels)).union(*(task.spellings() for task in tasks))
    layout = replace(layout, separator=options.label_separator or "")
    contents = contents_of(layout.cells(table), layout.separator, known, options.abstain)
    if numbers := _as_numbers(table, roles, layout, contents, options, known):
        return numbers
    if not layout.separator and (mark := _declared_mark(layout, contents.labels, known)):
        layout = replace(layout, separator=mark)
        contents = contents_of(layout.cells(table), mark, known, options.abstain)
    # Where a post's rows list its labels, no single cell shows that there are several.
    contents.has_sets |= roles.rows_are == "labels" and _rows_differ(table, roles, layout)
    return LabelColumn(table, roles, layout, contents, contents.labels)


def _as_numbers(
    table: Table, roles: Roles, layout: Layout, contents: Contents, options: ReadOptions, known: set[str]
) -> LabelColumn | None:
    """Plan a column of counts or shares: one number for YES, or a number for each label. Return None for answers."""
    if options.label_cells not in (None, "counts") or not all(map(is_number, contents.labels)):
        return None
    if options.label_cells and layout.is_per_annotator:
        raise SixvotesError("--label_cells counts is for one column. For several, pass --count_column LABEL=COLUMN.")
    total = _total_beside(table, layout)
    holds: Holds = "shares" if any(map(is_fraction, contents.labels)) or _is_soft_label(layout) else "counts"
    # Numbers that a task knows as labels are labels, unless they are declared to be counts and have a total.
    are_labels = known.issuperset(contents.labels) and not (options.label_cells and total)
    if not are_labels and _is_yes_column(roles, layout, contents, options, total):
        # It becomes the column of the label 1, so that its title decides whether that means harm.
        return LabelColumn(table, roles, Layout(layout.columns, ("1",), holds, total), Contents(), {"1": 0})
    labels = _labels_of_numbers(layout, contents, options)
    if labels and (holds == "shares" or _gives_counts_by_label(table, layout, contents, options, known)):
        return LabelColumn(table, roles, replace(layout, holds=holds, total=total), Contents(), labels)
    return None


def _labels_of_numbers(layout: Layout, contents: Contents, options: ReadOptions) -> dict[str, int]:
    """Return the labels for which a cell may give numbers, each with its first row.

    They are a mapping's keys. In a list that is declared to hold counts or shares, they are the places 0, 1 and so on.
    """
    if contents.has_lists and (options.label_cells or _is_soft_label(layout)):
        return dict.fromkeys(map(str, range(contents.longest_list)), 0)
    return contents.keys


def _total_beside(table: Table, layout: Layout) -> str | None:
    """Return the column of totals, if any. `n` and `total` may count anything, so they need a title for votes."""
    total = total_column(table, layout.columns[0])
    return total if has_vote_title(layout) or name_key(total or "") not in ("n", "total") else None


def _is_soft_label(layout: Layout) -> bool:
    return name_key(layout.columns[0]) == "soft_label"


def _rows_differ(table: Table, roles: Roles, layout: Layout) -> bool:
    """Tell whether the rows of any post have different labels."""
    labels = list(map(label_text, layout.cells(table)))
    posts = gather_items(table, roles).rows or ()
    return any(len(set(map(labels.__getitem__, rows)) - {""}) > 1 for rows in posts)


def _with_column_per_label(table: Table, roles: Roles, layout: Layout, options: ReadOptions) -> LabelColumn:
    """Plan a layout with a column for each label, which comes as counts but may hold shares or ticks.

    Several columns of only 0s and 1s, without a total, are ticks if they stand in an annotator's row, or if
    --count_column names them for other labels than yes and no.
    """
    values = set()
    for title in layout.columns:
        values |= {label_text(cell).lower() for cell in table.columns[title] if not is_missing(cell)}
    are_flagged = options.count_column and not YES_OR_NO.issuperset(map(label_key, layout.labels))
    contents = Contents()
    if any(map(is_fraction, values)):
        layout = replace(layout, holds="shares")
    elif values <= set(TICKS) and len(layout.labels) > 1 and not layout.total and (are_flagged or roles.rows_are):
        layout = replace(layout, holds="ticks")
        # Unless each answered row has exactly one tick, the task is multi-label.
        contents.has_sets = any(ticked is not None and len(ticked) != 1 for ticked in layout.cells(table))
    return LabelColumn(table, roles, layout, contents, dict.fromkeys(layout.labels, 0))


def _is_yes_column(roles: Roles, layout: Layout, contents: Contents, options: ReadOptions, total: str | None) -> bool:
    """Tell whether a column of plain numbers is the share of YES, or the YES votes beside a number of annotators."""
    if contents.has_panels or contents.has_lists:
        return False
    if options.label_cells == "counts":
        return True
    if has_vote_title(layout) and "," in "".join(contents.labels):  # there, 0,1 is two votes and no decimal number
        return False
    if any(map(is_fraction, contents.labels)):  # in an annotator's own row, 0.5 is a rating
        return all(0 <= number(label) <= 1 for label in contents.labels) and (
            not roles.rows_are or _is_soft_label(layout)
        )
    return has_vote_title(layout) and total is not None


def _declared_mark(layout: Layout, labels: Collection[str], known: set[str]) -> str:
    """Return the mark that stands between labels without --label_separator, or "" if there is none.

    A mark is declared if it splits an unknown label into known ones, as in `rude,threat`. Under a title for votes, it
    may also split three or more whole numbers, as in `1/1/0`, or labels that repeat, as in `a,a,b`. A negation such
    as `no_sexist` is one label, although both of its words are known.
    """
    is_votes = has_vote_title(layout)
    spellings = known | YES_OR_NO if is_votes else known
    for mark in ",/ _+#":
        for label in labels:
            parts = [label_key(part) for part in label.split(mark)]
            if mark not in label or label_key(label) in spellings or label_key(label) in HARMLESS:
                continue
            are_ratings = len(parts) > 2 and all(map(_INTEGER.fullmatch, parts))
            has_repeats = mark in ",/" and len(set(parts)) < len(parts)
            if spellings.issuperset(parts) or (is_votes and (are_ratings or has_repeats)):
                return mark
    return ""


def _gives_counts_by_label(
    table: Table, layout: Layout, contents: Contents, options: ReadOptions, known: set[str]
) -> bool:
    """Tell whether mappings of numbers give each label's count, and not each annotator's vote.

    `{"YES": 2, "NO": 1}` gives counts, and `{"ann1": 2, "ann2": 1}` gives ratings. Other keys bring a question.
    """
    keys = set(map(label_key, contents.keys))
    if options.label_cells == "counts" or table.is_gold or keys <= known | YES_OR_NO | {"unknown"}:
        return True
    if all(re.fullmatch(rf"({VOTER}|user|[arw]) ?\d+", key) for key in keys):
        return False
    cause = f"{table.name}: the numbers in {layout.columns[0]!r} could be the labels' counts, or the annotators' votes"
    raise AmbiguousError(f"{cause}. --label_cells says which", [{"label_cells": "counts"}, {"label_cells": "votes"}])


def lists_are_votes(column: LabelColumn, options: ReadOptions, parent: Layout | None = None) -> bool:
    """Tell whether a list in a cell has an entry for each annotator, and is not one annotator's set of labels.

    It is false where there are no lists, and asks where nothing declares which they are. `parent` is the settled layout
    of the parent task, if the table has one.
    """
    contents = column.contents
    if contents.has_panels:
        return True
    if not contents.has_lists and not contents.has_empty_lists:
        return False
    if options.label_cells:
        return options.label_cells == "votes"
    if declared := _declared_lists(column, parent):
        return declared == "votes"
    readings: list[Flags] = [{"label_cells": "votes"}, {"label_cells": "set"}]
    if contents.has_blanks:
        readings.append({"label_cells": "set_or_none"})
    cause = f"{column.place} has lists, which could be annotators' votes or sets of labels. --label_cells says which"
    raise AmbiguousError(cause, readings, column.table)


def _declared_lists(column: LabelColumn, parent: Layout | None) -> Literal["votes", "set"] | None:
    """Return what the flat lists are, if a title, the task or a tool declares it. Otherwise return None."""
    table = column.table
    task = column.task
    if has_vote_title(column.layout) or (parent and parent.holds == "votes"):
        return "votes"
    # A task that was recognised only by the labels 0 and 1 declares nothing, since such a list may be ticks.
    if task and (column.is_named or set(column.labels) - {"0", "1"}):
        return "set" if task.multi_label else "votes"
    # An annotator's own row, a tool's plain list, and a Dataset's list of class labels are each one answer.
    if column.roles.rows_are or "tool" in table.read_as or column.layout.columns[0] in table.class_names:
        return "set"
    return "votes" if named(table, ["annotators"]) else None


def holds_sets(column: LabelColumn, options: ReadOptions) -> bool:
    """Tell whether an annotator may choose several labels."""
    if options.label_cells in ("set", "set_or_none") or column.contents.has_sets:
        return True
    return not lists_are_votes(column, options) and column.contents.has_lists


def settled_layout(column: LabelColumn, options: ReadOptions, parent: Layout | None) -> Layout:
    """Complete the layout of a column whose task is known: say whether lists are votes, and what a blank means.

    `parent` is the settled layout of the parent task, or None if the table has none.
    """
    layout = column.layout
    task = column.task
    assert task
    if layout.holds == "shares" and column.table.read_as.get("tool") == "EXIST gold":
        return replace(layout, total=task.panel_size)
    if layout.holds != "answer":
        return layout
    if lists_are_votes(column, options, parent):
        layout = replace(layout, holds="votes")
    if not task.multi_label or parent:
        return layout
    # In a multi-label task without a parent's votes, a blank is unlabelled or says that no label applies. It is
    # unlabelled if the column has another way to say the latter.
    says_none = not NO_LABEL_WORDS.isdisjoint(map(label_key, column.labels)) or column.contents.has_empty_lists
    if options.label_cells or says_none:
        return replace(layout, blank_is_none=options.label_cells == "set_or_none")
    if "tool" in column.table.read_as:  # Label Studio stores nothing for an annotation without any tick
        return replace(layout, blank_is_none=column.table.read_as["tool"] == "Label Studio")
    if column.contents.has_blanks and layout.holds == "answer":
        cause = f"{column.place} has blanks, which could be unlabelled or have no label. --label_cells says which"
        raise AmbiguousError(cause, [{"label_cells": "set"}, {"label_cells": "set_or_none"}], column.table)
    return layout
