"""The plan of a table: a plain record of which column holds what. It is all that reading the table needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

from ..options import as_typed
from ..reading.table import Table
from ..tasks import Task
from .cell_syntax import Ballots, is_missing, label_text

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

    def as_flags(self, task: Task) -> dict[str, str | list[str]]:
        if self.labels:
            total = [f"total={self.total}"] if self.total else []
            return {"count_column": [*map("{}={}".format, self.labels, self.columns), *total]}
        flags: dict[str, str | list[str]] = {"label_column": [f"{task.name}={title}" for title in self.columns]}
        if self.separator:
            flags["label_separator"] = self.separator
        if self.holds != "answer":
            flags["label_cells"] = "votes" if self.holds == "votes" else "counts"
        elif task.multi_label:
            flags["label_cells"] = "set_or_none" if self.blank_is_none else "set"
        return flags


def ticked_labels(ticks: Mapping[str, Any]) -> list[str] | None:
    """Return the labels that have a 1, or None if all are blank."""
    if all(map(is_missing, ticks.values())):
        return None
    return [label for label, tick in ticks.items() if TICKS.get(label_text(tick).lower())]


@dataclass(frozen=True)
class Plan:
    roles: Roles
    tasks: Sequence[Task] = ()  # parents first. A parent may have no layout.
    layouts: dict[str, Layout] = field(default_factory=dict)  # by task

    @property
    def label_titles(self) -> list[str]:
        """List the columns from which votes are read."""
        return list(chain.from_iterable(layout.columns for layout in self.layouts.values()))

    def as_flags(self) -> str:
        """Spell out the plan as the flags that say the same."""
        flags: dict[str, str | list[str]] = {}
        for role in ("id", "text", "language", "split", "annotator"):
            if title := getattr(self.roles, role):
                flags[f"{role}_column"] = title
        if self.roles.rows_are and not self.roles.annotator:
            flags["annotator_column"] = next(mode for mode in ROWS_ARE if ROWS_ARE[mode] == self.roles.rows_are)
        for task in self.tasks:
            if task.name in self.layouts:
                own = self.layouts[task.name].as_flags(task)
                for name in own.keys() & flags.keys() & {"label_column", "count_column"}:
                    own[name] = [*flags[name], *own[name]]
                flags |= own
        if len(self.layouts) > 1:  # the tasks' definition says what their cells hold
            flags.pop("label_cells", None)
        return as_typed(flags)
