"""What the cells of a layout contain: which labels, and in which syntax.

The planner sees labels through `Contents`. It must never record how often a label occurs, so that repeating a row
cannot change a plan. `tests/data_prep/test_laws.py` checks that.
"""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..reading.table import Ballots, Table, name_key
from ..tasks import label_key
from .cell_syntax import CellError, in_a_list, is_missing, label_text, looks_like_list, parse_labels
from .columns import VOTE_NAMES
from .plan import Layout


@dataclass
class Contents:
    """The labels in some cells, and the syntax in which they stand. Each `has_` is true if any cell is so.

    `YES|NO` gives `has_lists`, `{"ana": "YES"}` gives `has_panels`, and `A;B|C` gives `has_panels` and `has_sets`.
    These describe the syntax, so an abstention counts in them as any label does. `label_columns.py` also sets
    `has_sets` where a set lies across several rows or columns.
    """

    labels: dict[str, int] = field(default_factory=dict)  # each label's first row. A mapping's values count as labels.
    keys: dict[str, int] = field(default_factory=dict)  # the first row of each key of a mapping
    has_panels: bool = False  # the syntax gives each annotator an entry: `Ballots`, a mapping, or a list of lists
    has_lists: bool = False  # a flat list has several labels, which may be votes or one annotator's set
    has_sets: bool = False  # one annotator's entry has several different labels
    has_empty_lists: bool = False  # a cell, or an annotator's entry, is []
    has_blanks: bool = False  # a whole cell is missing
    longest_list: int = 0  # the most entries in one cell

    def add(self, cell: Any, row: int) -> None:
        """Note one cell, as `parse_labels` returns it."""
        if isinstance(cell, dict):
            for key in cell:
                self.keys.setdefault(key, row)
            cell = Ballots(cell.values())
        entries = in_a_list(cell)
        if isinstance(cell, Ballots) or list in map(type, entries):
            self.has_panels = True
        else:
            self.has_lists |= len(entries) - entries.count(None) > 1
            self.has_empty_lists |= not entries
        self.has_empty_lists |= [] in entries
        self.longest_list = max(self.longest_list, len(entries))
        self.has_blanks |= cell is None
        for entry in entries:
            labels = [label for label in in_a_list(entry) if isinstance(label, str)]
            self.has_sets |= len(set(labels)) > 1
            for label in labels:
                self.labels.setdefault(label, row)


def distinct(cells: list[Any]) -> Iterator[tuple[int, Any]]:
    """Yield the first row and the cell for each different cell. Few patterns of votes occur, which saves parsing."""
    seen = set()
    for row, cell in enumerate(cells):
        if (pattern := repr(cell)) not in seen:
            seen.add(pattern)
            yield row, cell


def contents_of(
    cells: list[Any], separator: str = "", known: Container[str] = (), abstain: Sequence[str] = ()
) -> Contents:
    """Parse some cells, and return what they contain.

    `separator` and `known` are as in `parse_labels`. The answers under `abstain` are left out of the labels.
    """
    contents = Contents()
    for row, cell in distinct(cells):
        with suppress(CellError):  # reading the votes reports it, with its place
            contents.add(parse_labels(cell, separator, known), row)
    no_votes = set(map(label_key, abstain))
    contents.labels = {label: row for label, row in contents.labels.items() if label_key(label) not in no_votes}
    return contents


def never_agree(table: Table, layout: Layout, fewest_rows: int = 1) -> bool:
    """Tell whether no row has the same value twice in a layout with a column for each annotator.

    Columns such as annotator_1 may then hold the annotators' names, and not their votes. At least `fewest_rows`
    different rows must have several values, or else there is too little to tell by.
    """
    telling_rows = 0
    for _, row in distinct(layout.cells(table)):
        answers = [label_text(cell).casefold() for cell in row if not is_missing(cell)]
        if len(set(answers)) < len(answers):
            return False
        telling_rows += len(answers) > 1
    return telling_rows >= fewest_rows


def has_vote_title(layout: Layout) -> bool:
    """Tell whether the first column's title says that a list in it has a label for each annotator.

    Such titles are `votes`, `annotations.label` and `toxic_votes`.
    """
    title = layout.columns[0]
    outer = name_key(title.partition(".")[0])
    return outer in (*VOTE_NAMES, "annotators") or name_key(title).endswith("_votes")


def holds_several(table: Table, layout: Layout) -> bool:
    """Tell whether a layout has room for several votes: in its columns, or in cells such as `[1, 0]` and `YES|NO`.

    It runs before the task is known, and so only looks for an opening bracket or a mark. A comma or a slash may be part
    of a label, and counts only under a title for votes.
    """
    if layout.labels or layout.is_per_annotator:
        return True
    vote_marks = ",/" if has_vote_title(layout) else ""
    for _, cell in distinct(table.columns[layout.columns[0]]):
        if looks_like_list(cell) or any(mark in str(cell) for mark in vote_marks):
            return True
    return False
