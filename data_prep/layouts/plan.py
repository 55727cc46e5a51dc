"""The plan of a table: a plain record of which column holds what. It is all that reading the table needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

from ..options import as_typed
from ..reading.table import Ballots, Table
from ..tasks import Task
from .cell_syntax import is_missing, label_text

TICKS = {"0": False, "1": True, "false": False, "true": True}
ROWS_ARE = {"rows": "votes", "none": "labels", "distinct": "answers"}  # by what --annotator_column says

# What a row says of a post: one annotator's answer, which may be a set of labels; several annotators' answers;
# each label's number of votes; each label's share; or one annotator's 1 or 0 for each label.
Holds = Literal["answer", "votes", "counts", "shares", "ticks"]


@dataclass(frozen=True)
class Roles:
    """The titles of the columns that describe the posts."""

    id: str | None
    text: str | None
    language: str | None
    split: str | None
    annotator: str | None
    context: dict[str, str]  # each column's title, by the name that it was asked for
    # What a post's several rows hold: annotators' `votes`; all its `labels`; `answers`, of which each different one is
    # a vote; or else only repeats.
    rows_are: str = ""

    @property
    def own_titles(self) -> list[str]:
        """List the columns about the post itself, and so without its context."""
        return list(filter(None, (self.id, self.text, self.language, self.split, self.annotator)))

    @property
    def titles(self) -> list[str]:
        return [*self.own_titles, *self.context.values()]


@dataclass(frozen=True)
class Layout:
    """Where a table keeps one task's votes: in one column, in a column for each annotator, or in one for each label."""

    columns: tuple[str, ...]
    labels: tuple[str, ...] = ()  # of each column, if there is one for each label
    holds: Holds = "answer"
    total: str | int | None = None  # the number of annotators behind counts or shares: a column, or one number
    separator: str = ""  # a mark between labels, besides the usual ones
    blank_is_none: bool = False  # an empty set of labels says that none applies

    @property
    def is_per_annotator(self) -> bool:
        return len(self.columns) > 1 and not self.labels

    def cells(self, table: Table) -> list[Any]:
        """Return one cell for each row. Several columns become `Ballots`, a mapping by label, or the ticked labels."""
        columns = [table.columns[title] for title in self.columns]
        if self.is_per_annotator:
            return list(map(Ballots, zip(*columns, strict=True)))
        if not self.labels:
            return columns[0]
        rows = [dict(zip(self.labels, row, strict=True)) for row in zip(*columns, strict=True)]
        return list(map(ticked_labels, rows)) if self.holds == "ticks" else rows

    def label_cells(self, task: Task) -> str:
        """Return what --label_cells would say of one column or of annotators' columns, if it is needed."""
        if self.holds != "answer":
            return "votes" if self.holds == "votes" else "counts"
        if self.blank_is_none:
            return "set_or_none"
        return "set" if task.multi_label else ""


def ticked_labels(ticks: Mapping[str, Any]) -> list[str] | None:
    """Return the labels that have a 1, or None if all are blank."""
    if all(map(is_missing, ticks.values())):
        return None
    return [label for label, tick in ticks.items() if TICKS.get(label_text(tick).lower())]


@dataclass(frozen=True)
class Plan:
    """Which of a table's columns describe the posts, and where each task's votes are."""

    roles: Roles
    tasks: Sequence[Task] = ()  # parents first. A parent may have no layout.
    layouts: dict[str, Layout] = field(default_factory=dict)  # by task

    @property
    def label_titles(self) -> list[str]:
        """List the columns from which votes are read."""
        return list(chain.from_iterable(layout.columns for layout in self.layouts.values()))

    def as_flags(self) -> str:
        """Spell out the plan as the flags that say the same."""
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
                if len(self.layouts) == 1:  # of several tasks, their definition says what the cells hold
                    flags["label_cells"] = layout.label_cells(task)
        return as_typed({name: given for name, given in flags.items() if given})
