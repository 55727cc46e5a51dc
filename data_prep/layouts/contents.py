"""What the cells of a layout contain: which labels, in which syntax. How often a label occurs is never recorded."""

import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..reading.table import Ballots, Table, name_key
from ..tasks import label_key
from .cell_syntax import CellError, in_a_list, is_missing, label_text, parse_labels
from .columns import VOTE_NAMES
from .plan import Layout


@dataclass
class Contents:
    """The labels in some cells, and the syntax in which they stand."""

    labels: dict[str, int] = field(default_factory=dict)  # each with its first row. Of mappings, the values.
    keys: dict[str, int] = field(default_factory=dict)  # the same for the keys of mappings
    has_panels: bool = False  # the syntax itself gives each annotator an entry
    has_lists: bool = False  # a flat list has several labels
    has_sets: bool = False  # an annotator's entry has several labels
    has_empty_lists: bool = False
    has_blanks: bool = False
    longest_list: int = 0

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
        self.has_empty_lists |= [] in entries or (not entries and not isinstance(cell, Ballots))
        self.longest_list = max(self.longest_list, len(entries))
        self.has_blanks |= cell is None
        for entry in entries:
            labels = [label for label in in_a_list(entry) if isinstance(label, str)]
            self.has_sets |= len(set(labels)) > 1
            for label in labels:
                self.labels.setdefault(label, row)


def distinct(cells: list[Any]) -> Iterator[tuple[int, Any]]:
    """Yield each different cell with its first row. Few patterns of votes occur, so that saves most of the parsing."""
    seen = set()
    for row, cell in enumerate(cells):
        if (pattern := repr(cell)) not in seen:
            seen.add(pattern)
            yield row, cell


def contents_of(
    cells: list[Any], separator: str = "", known: Container[str] = (), abstain: Sequence[str] = ()
) -> Contents:
    """Look through some cells. `separator` and `known` are as in `parse_labels`, and `abstain` are no labels."""
    contents = Contents()
    for row, cell in distinct(cells):
        with suppress(CellError):  # reading the votes reports it, with its place
            contents.add(parse_labels(cell, separator, known), row)
    no_votes = set(map(label_key, abstain))
    contents.labels = {label: row for label, row in contents.labels.items() if label_key(label) not in no_votes}
    return contents


def never_agree(table: Table, layout: Layout, fewest_panels: int = 1) -> bool:
    """Columns such as annotator_1 may hold the annotators' names, which never repeat within a row."""
    panels = 0
    for _, row in distinct(layout.cells(table)):
        answers = [label_text(cell).casefold() for cell in row if not is_missing(cell)]
        if len(set(answers)) < len(answers):
            return False
        panels += len(answers) > 1
    return panels >= fewest_panels


def has_vote_title(layout: Layout) -> bool:
    """Tell whether a column's title says that a list in it has a label for each annotator."""
    title = layout.columns[0]
    outer = name_key(title.partition(".")[0])
    return outer in (*VOTE_NAMES, "annotators") or name_key(title).endswith("_votes")


def holds_several(table: Table, layout: Layout) -> bool:
    """Tell whether a layout has room for several votes: in its columns, or in cells such as `[1, 0]` and `YES|NO`."""
    if layout.labels or layout.is_per_annotator:
        return True
    marks = re.compile(r"^\s*[\[{(]|[|;,/]" if has_vote_title(layout) else r"^\s*[\[{(]|[|;]")
    cells = table.columns[layout.columns[0]]
    return any(isinstance(cell, list | dict) or marks.search(str(cell)) for cell in cells)
