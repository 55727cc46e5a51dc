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
SPLITS = {
    "train": ("train", "training", "trn"),
    "dev": ("dev", "devel", "development", "val", "valid", "validation", "eval", "evaluation"),
    "test": ("test", "testing", "tst", "holdout", "heldout"),
}

KnownName = Callable[[str], bool]
NumberedRow = tuple[int, Sequence[Any]]
Lines = Callable[[], Iterator[str]]  # each call starts again from the first line
Item = TypeVar("Item")


class Ballots(list[Any]):
    """A list in a cell that is known to have one entry for each annotator."""

    __slots__ = ()


@dataclass
class Table:
    """The cells of one file, sheet or DataFrame, by the title of their column."""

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
        """Say where the user finds a row, as in `posts.csv, line 7`."""
        return f"{self.name}, {self.unit} {self.numbers[row]}"

    def take(self, rows: Sequence[int]) -> "Table":
        """Return these rows, which may repeat, each with its place in the file."""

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


@lru_cache(maxsize=4096)
def split_named_by(name: str) -> str:
    """Return `train`, `dev` or `test` if just one is a word of the name, as in DEV_ES, TestData or testset."""
    words = {re.sub(r"(data|set|split)+$", "", word) for word in re.findall(r"[a-z]+", name_key(name))}
    found = [split for split, spellings in SPLITS.items() if words.intersection(spellings)]
    return found[0] if len(found) == 1 else ""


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
    """Make a table of the `rows` under a `header`. Each comes with its number, which counts lines or rows (`unit`).

    Blank rows are skipped, but in a single column they are empty cells, so that its rows keep their places.
    """
    names = [cell_text(cell).strip() for cell in header[1]]
    if len(names) > MAX_COLUMNS:
        raise SixvotesError(f"{name} has more than {MAX_COLUMNS:,} columns, the limit.")
    numbers = []
    kept = []
    blank_rows = 0
    for number, row in rows:
        if len(names) > 1 and all(map(is_blank, row)):
            blank_rows += 1
            continue
        if not all(map(is_blank, row[len(names) :])):
            raise SixvotesError(
                f"{name}, {unit} {number} has {len(row)} cells, but the header in {unit} {header[0]} has "
                f"{len(names)}. Put quotes around text that holds the separator, or pass --separator: "
                "`tab` if each line is one post."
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


def checked(table: Table) -> Table:
    """Return the table, or refuse it if it has no rows, a title twice, or a cell that is too long."""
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
