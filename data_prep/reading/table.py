"""A file's cells, column by column, and the limits that hold for every format."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice, zip_longest
from typing import Any, TypeVar

from ...errors import SixvotesError

MAX_FILE_BYTES = 512 * 2**20  # after decompression
MAX_CELL_CHARACTERS = 1_000_000
MAX_COLUMNS = 10_000
KEY_COLUMN = "(key)"  # holds the keys of a JSON object of items
INDEX_COLUMN = "(index)"  # holds the index of a DataFrame that pandas saved as JSON
BARE_LINES = "one post per line"  # a format

KnownName = Callable[[str], bool]
NumberedRow = tuple[int, Sequence[Any]]
Lines = Callable[[], Iterator[str]]  # each call starts again from the first line
Item = TypeVar("Item")


@dataclass
class Table:
    name: str
    columns: dict[str, list[Any]]
    numbers: Sequence[int]  # where the user finds each row
    unit: str = "row"
    read_as: dict[str, Any] = field(default_factory=dict)
    doubled: list[str] = field(default_factory=list)  # titles that stand over different columns
    class_names: dict[str, list[str]] = field(default_factory=dict)  # of a Dataset's ClassLabel columns, in order
    split: str = ""  # as the name of its file or sheet gives it
    sibling_error: SixvotesError | None = None  # for one of several files or sheets, unless each has a declared role
    together: tuple[str, list[Any]] | None = None  # the title and the cells of the --keep_together column
    # What the flags or a tool's adapter declare:
    annotator: str = ""  # whose votes the table holds, if they are all one person's
    is_gold: bool = False  # it holds final labels, and nobody's votes
    answer_columns: list[str] = field(default_factory=list)  # the columns that hold the annotators' answers
    withdrawn_rows: set[int] = field(default_factory=set)  # the rows whose answers are no votes
    withdrawn_in_cells: int = 0  # such answers that were taken out of a cell's list

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.numbers[row]}"

    def take(self, rows: Sequence[int]) -> "Table":
        def taken(cells: Sequence[Any]) -> list[Any]:
            return [cells[row] for row in rows]

        withdrawn = {place for place, row in enumerate(rows) if row in self.withdrawn_rows}
        return replace(
            self,
            columns={title: taken(cells) for title, cells in self.columns.items()},
            numbers=taken(self.numbers),
            together=self.together and (self.together[0], taken(self.together[1])),
            withdrawn_rows=withdrawn,
        )

    def without_withdrawn(self) -> "Table":
        """Leave out the withdrawn rows, unless none would remain."""
        if not 0 < len(self.withdrawn_rows) < len(self):
            return self
        return self.take([row for row in range(len(self)) if row not in self.withdrawn_rows])


def stacked(pieces: Iterable[Table]) -> Table:
    """The rows of all pieces under each other. A piece that lacks a column has None there."""
    columns: dict[str, list[Any]] = {}
    titles: dict[str, str] = {}
    numbers: list[int] = []
    answers: list[str] = []
    discarded = 0
    for piece in pieces:
        for title, cells in piece.columns.items():
            spelt = titles.setdefault(_field_key(title), title)
            column = columns.setdefault(title if spelt in piece.columns else spelt, [])
            column += [None] * (len(numbers) - len(column)) + cells
        numbers += piece.numbers
        answers += [title for title in piece.answer_columns if title not in answers]
        discarded += piece.withdrawn_in_cells
        _refuse_if_sparse(piece.name, len(columns), len(numbers))
    for column in columns.values():
        column += [None] * (len(numbers) - len(column))
    answers = [title for title in answers if title in columns]
    return replace(piece, columns=columns, numbers=numbers, answer_columns=answers, withdrawn_in_cells=discarded)


def in_pieces(items: Iterable[Item], size: int | None) -> Iterator[list[Item]]:
    """Lists of `size` items, or one list of all. The first is there even if it is empty."""
    remaining = iter(items)
    yield list(islice(remaining, size))
    while piece := list(islice(remaining, size)):
        yield piece


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """A header in lower case, with `_` between its words."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", name).casefold()).strip("_")


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def cell_text(cell: Any) -> str:
    """A scalar as its user sees it: a spreadsheet's 12.0 is "12"."""
    if isinstance(cell, str):
        return cell
    if is_blank(cell):
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def without_trailing_blanks(rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
    """Empty lines are held back until a row follows them."""
    waiting: list[NumberedRow] = []
    for numbered in rows:
        waiting.append(numbered)
        if numbered[1]:
            yield from waiting
            waiting = []


def _repeats_header(row: Sequence[Any], names: list[str]) -> bool:
    """Files that were joined leave a second header, perhaps with a byte-order mark or in another letter case."""
    return all(
        cell_text(cell).strip('\ufeff" ').lower() == name.lower()
        for cell, name in zip_longest(row, names, fillvalue="")
    )


def table_from_rows(name: str, rows: Iterable[NumberedRow], header: NumberedRow, unit: str) -> Table:
    """Blank rows are skipped, but in a single column they are empty cells, so that its rows keep their places."""
    names = [cell_text(cell).strip() for cell in header[1]]
    if len(names) > MAX_COLUMNS:
        raise SixvotesError(f"{name} has more than {MAX_COLUMNS:,} columns, the limit.")
    numbers = list[int]()
    kept = list[Sequence[Any]]()
    blank_rows = 0
    for number, row in rows:
        if len(names) > 1 and all(map(is_blank, row)):
            blank_rows += 1
            continue
        if not all(map(is_blank, row[len(names) :])):
            advice = "--separator" if len(names) > 1 else "--separator tab if each line is one post"
            raise SixvotesError(
                f"{name}, {unit} {number} has {len(row)} cells, but the header in {unit} {header[0]} has "
                f"{len(names)}. Put quotes around text that holds the separator, or pass {advice}."
            )
        if row == header[1] or (names[1:] and _repeats_header(row, names)):
            raise SixvotesError(f"{name}, {unit} {number} repeats the header. Remove that {unit}.")
        numbers.append(number)
        kept.append(row)
    columns, doubled = _columns_under(names, kept)
    return Table(name, columns, numbers, unit, {"header_row": header[0], "blank_rows": blank_rows}, doubled)


def _columns_under(names: list[str], rows: list[Sequence[Any]]) -> tuple[dict[str, list[Any]], list[str]]:
    """Return the columns by title, and the titles that stand over different columns."""
    columns: dict[str, list[Any]] = {}
    doubled = []
    for index, title in enumerate(names):
        cells = [row[index] if index < len(row) else None for row in rows]
        if title in columns and columns[title] != cells:
            doubled.append(title)
            title = f"{title}, column {index + 1}"
        if title or not all(map(is_blank, cells)):
            columns[title or f"unnamed {index + 1}"] = cells
    return columns, doubled


@lru_cache(maxsize=4096)
def _field_key(name: str) -> str:
    """Fields that differ only in letter case or spacing are one column."""
    return re.sub(r"[\s_]+", "", name.casefold())


def _refuse_if_sparse(name: str, columns: int, rows: int) -> None:
    if columns > MAX_COLUMNS or (columns > 100 and columns * rows > MAX_FILE_BYTES // 8):
        raise SixvotesError(f"{name} has too many different field names to be a table.")


def table_from_records(name: str, records: Sequence[Any], numbers: Sequence[int], unit: str) -> Table:
    if records and all(isinstance(record, str) for record in records):
        return Table(name, {"text": list(records)}, numbers, unit)
    columns: dict[str, list[Any]] = {}
    titles: dict[str, str] = {}
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise SixvotesError(f"{name}, {unit} {numbers[row]}: expected an object with named fields.")
        for key, cell in record.items():
            title = titles.setdefault(_field_key(key), key.strip())
            if title not in columns:
                _refuse_if_sparse(name, len(columns) + 1, len(records))
                columns[title] = [None] * len(records)
            columns[title][row] = cell
    return Table(name, columns, numbers, unit)


def checked(table: Table) -> Table:
    if table.doubled:
        raise SixvotesError(f"{table.name} has two different columns named {table.doubled[0]!r}. Rename one.")
    if not len(table):
        raise SixvotesError(f"{table.name} has no rows of data.")
    for title, cells in table.columns.items():
        for row, cell in enumerate(cells):
            if isinstance(cell, str | list) and len(cell) > MAX_CELL_CHARACTERS:
                raise SixvotesError(
                    f"{table.place(row)}: {title[:50]!r} is longer than the limit of "
                    f"{MAX_CELL_CHARACTERS:,} characters in a cell."
                )
    return table
