"""The plan of a table: a plain record of which column holds what.

`planner.py` makes a `Plan`, and `../labelling.py` carries it out without looking at the flags again. Whatever changes
how the cells are read must therefore be recorded here. A column is always named by its title, exactly as
`Table.columns` spells it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

from ..options import as_typed
from ..reading.table import Ballots, Table
from ..tasks import Task
from .cell_syntax import is_missing, label_text

# A tick is a cell that says whether its column's label applies. These are its spellings, in lower case.
TICKS = {"0": False, "1": True, "false": False, "true": True}

# What the several rows of one post are.
RowsAre = Literal[
    "votes",  # each row is one annotator's
    "labels",  # together they list the labels of one answer
    "answers",  # each different answer among them is one vote
    "",  # nothing is declared, so they may only repeat each other
]
# The words that --annotator_column takes in place of a column, and what each declares.
ROWS_ARE: dict[str, RowsAre] = {"rows": "votes", "none": "labels", "distinct": "answers"}

# What the columns of a layout say of a post, in one row.
Holds = Literal[
    "answer",  # each column has one annotator's answer, which may be a set of labels
    "votes",  # a cell may have several annotators' answers
    "counts",  # each label's number of votes
    "shares",  # each label's share of the votes
    "ticks",  # one annotator's 1 or 0 for each label
]


@dataclass(frozen=True)
class Roles:
    """The titles of the columns that describe the posts. None means that no column has that role."""

    id: str | None
    text: str | None
    language: str | None
    split: str | None
    annotator: str | None
    context: dict[str, str]  # each column's title, by the name that --context_column gave for it
    rows_are: RowsAre = ""

    @property
    def own_titles(self) -> list[str]:
        """List the columns that have a role, except those of the context."""
        return list(filter(None, (self.id, self.text, self.language, self.split, self.annotator)))

    @property
    def titles(self) -> list[str]:
        return [*self.own_titles, *self.context.values()]


@dataclass(frozen=True)
class Layout:
    """Where a table keeps one task's votes: in one column, in a column for each annotator, or in one for each label.

    Attributes:
        columns: The columns' titles.
        labels: The label of each column, if there is a column for each label. Otherwise it is empty.
        holds: What the cells say.
        total: The number of annotators behind counts or shares: the title of a column, one number for all rows, or None
            if it is not given.
        separator: A further mark between the labels in a cell, as `parse_labels` takes it.
        blank_is_none: Whether a blank in a multi-label task says that no label applies. Otherwise it is no answer.
    """

    columns: tuple[str, ...]
    labels: tuple[str, ...] = ()
    holds: Holds = "answer"
    total: str | int | None = None
    separator: str = ""
    blank_is_none: bool = False

    @property
    def is_per_annotator(self) -> bool:
        return len(self.columns) > 1 and not self.labels

    def cells(self, table: Table) -> list[Any]:
        """Return one unparsed cell for each row of the table.

        A single column is returned as it is. Annotators' columns become `Ballots`. Labels' columns become a mapping
        from each label to its cell, or, if they hold ticks, what `_ticked_labels` makes of that mapping.
        """
        columns = [table.columns[title] for title in self.columns]
        if self.is_per_annotator:
            return list(map(Ballots, zip(*columns, strict=True)))
        if not self.labels:
            return columns[0]
        rows = [dict(zip(self.labels, row, strict=True)) for row in zip(*columns, strict=True)]
        return list(map(_ticked_labels, rows)) if self.holds == "ticks" else rows

    def label_cells_flag(self, task: Task) -> str:
        """Return the value of --label_cells that declares this layout, or "" if it needs none.

        A layout with a column for each label is declared by --count_column instead.
        """
        if self.holds != "answer":
            return "votes" if self.holds == "votes" else "counts"
        if self.blank_is_none:
            return "set_or_none"
        return "set" if task.multi_label else ""


def _ticked_labels(ticks: Mapping[str, Any]) -> list[str] | None:
    """Return the labels that have a 1, or None if all are blank."""
    if all(map(is_missing, ticks.values())):
        return None
    return [label for label, tick in ticks.items() if TICKS.get(label_text(tick).lower())]


@dataclass(frozen=True)
class Plan:
    """Which of a table's columns describe the posts, and where each task's votes are."""

    roles: Roles
    tasks: Sequence[Task]  # each parent before its children. A parent may have no layout.
    layouts: dict[str, Layout]  # by the task's name, in the order of `tasks`

    @property
    def label_titles(self) -> list[str]:
        """List the columns from which votes are read."""
        return list(chain.from_iterable(layout.columns for layout in self.layouts.values()))

    def as_flags(self) -> str:
        """Spell out the plan as the command-line flags that declare it, for `inspect` to print."""
        flags = {f"{role}_column": getattr(self.roles, role) for role in ("id", "text", "language", "split")}
        modes = {meaning: mode for mode, meaning in ROWS_ARE.items()}
        flags["annotator_column"] = self.roles.annotator or modes.get(self.roles.rows_are)
        for task in self.tasks:
            layout = self.layouts.get(task.name)
            if layout and layout.labels:
                counts = list(map("{}={}".format, layout.labels, layout.columns))
                total = [f"total={layout.total}"] if layout.total else []
                flags.setdefault("count_column", []).extend(counts + total)
            elif layout:
                flags.setdefault("label_column", []).extend(f"{task.name}={title}" for title in layout.columns)
                flags["label_separator"] = layout.separator
                if len(self.layouts) == 1:  # the flag would hold for all tasks, whose cells may differ
                    flags["label_cells"] = layout.label_cells_flag(task)
        return as_typed({name: given for name, given in flags.items() if given})
