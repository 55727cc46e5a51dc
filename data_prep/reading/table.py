"""The `Table` that every format is read into, and the limits that hold for every format.

A *title* is the name of a column, and the *header* is the row of titles. A cell is whatever JSON, Parquet or a
spreadsheet can hold, and None where it is missing. Rows keep their numbers, so that messages can point at them.
"""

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
BARE_LINES = "one post per line"  # the `format` of plain text, in `Table.read_as`
SPLITS = {  # the usual spellings of each split
    "train": ("train", "training", "trn"),
    "dev": ("dev", "devel", "development", "val", "valid", "validation", "eval", "evaluation"),
    "test": ("test", "testing", "tst", "holdout", "heldout"),
}

KnownName = Callable[[str], bool]  # whether a text is a title that sixvotes knows; see `layouts.columns.header_names`
NumberedRow = tuple[int, Sequence[Any]]  # the number of a row or of its first line, from 1, and its cells
Lines = Callable[[], Iterator[str]]  # each call starts again from the first line
Item = TypeVar("Item")


class Ballots(list[Any]):
    """A list in a cell that is known to have one entry for each annotator. A plain list may be one person's labels."""

    __slots__ = ()


@dataclass
class Table:
    """The cells of one file, sheet or DataFrame. A new field that goes by rows must also be handled in `take`.

    Attributes:
        name: What messages call the table, which is usually its path.
        columns: By title, a cell for each row.
        numbers: The number by which the user finds each row.
        unit: What `numbers` count: `row`, `line` or `item`.
        read_as: How the table was read, which `inspect --json` prints. It always has the `format`, and may have
            `encoding`, `separator`, `sheet`, `header_row`, `blank_rows`, `continued_rows`, `tool` and `labels_from`.
        doubled: The titles that stand over several different columns. `checked` refuses those.
        class_names: By title, a column's labels in their order, if a Dataset's ClassLabel or an adapter gives them.
        split: `train`, `dev` or `test` if the name of the file or sheet says so, and otherwise empty.
        sibling_error: Set if the table is one of several sheets, or files in a folder, that the user may not mean
            together. A command that needs one table raises it, and `file_roles.py` does unless each has a role.
        together: The title and the cells of the --keep_together column, if the table has it.
    """

    name: str
    columns: dict[str, list[Any]]
    numbers: Sequence[int]
    unit: str = "row"
    read_as: dict[str, Any] = field(default_factory=dict)
    doubled: list[str] = field(default_factory=list)
    class_names: dict[str, list[str]] = field(default_factory=dict)
    split: str = ""
    sibling_error: SixvotesError | None = None
    together: tuple[str, list[Any]] | None = None
    # What the flags or a tool's adapter declare:
    annotator: str = ""  # whose votes the table holds, if they are all one person's
    is_gold: bool = False  # it holds final labels, and nobody's votes
    answer_columns: list[str] = field(default_factory=list)  # the columns that hold the annotators' answers
    withdrawn_rows: set[int] = field(default_factory=set)  # the indices of rows that are no votes, such as drafts
    withdrawn_in_cells: int = 0  # the number of such answers that an adapter has already taken out of `Ballots`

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
    """Yield lists of up to `size` items, or with None one list of all. Without any items, yield one empty list."""
    remaining = iter(items)
    yield list(islice(remaining, size))
    while piece := list(islice(remaining, size)):
        yield piece


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Return the form in which titles are compared: `tweetText` and `Tweet text` both give `tweet_text`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", name).casefold()).strip("_")


@lru_cache(maxsize=4096)
def split_named_by(name: str) -> str:
    """Return the split that a name such as DEV_ES, TestData or testset mentions. With none or several, return ""."""
    words = {re.sub(r"(data|set|split)+$", "", word) for word in re.findall(r"[a-z]+", name_key(name))}
    found = [split for split, spellings in SPLITS.items() if words.intersection(spellings)]
    return found[0] if len(found) == 1 else ""


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def cell_text(cell: Any) -> str:
    """Return a cell as its user sees it: a spreadsheet's 12.0 is "12", and a missing value is ""."""
    if isinstance(cell, str):
        return cell
    if is_blank(cell):
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def without_trailing_blanks(rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
    """Yield the rows, except for the empty ones at the end."""
    waiting: list[NumberedRow] = []
    for number, cells in rows:
        waiting.append((number, cells))
        if cells:
            yield from waiting
            waiting = []


def _repeats_header(row: Sequence[Any], names: list[str]) -> bool:
    """Tell whether a row is the header again, as joined files leave it. Byte-order marks and case do not count."""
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
        if row == header[1] or (len(names) > 1 and _repeats_header(row, names)):
            raise SixvotesError(f"{name}, {unit} {number} repeats the header. Remove that {unit}.")
        numbers.append(number)
        kept.append(row)
    columns, doubled = _columns_under(names, kept)
    return Table(name, columns, numbers, unit, {"header_row": header[0], "blank_rows": blank_rows}, doubled)


def _columns_under(names: list[str], rows: list[Sequence[Any]]) -> tuple[dict[str, list[Any]], list[str]]:
    """Return the columns by title, and the titles that stand over different columns. Equal twins become one column."""
    columns: dict[str, list[Any]] = {}
    doubled = []
    transposed = islice(zip_longest(names, *rows), len(names))  # a short row is padded with None
    for number, (title, *cells) in enumerate(transposed, 1):
        if title in columns and columns[title] != cells:
            doubled.append(title)
            title = f"{title}, column {number}"
        if title or not all(map(is_blank, cells)):
            columns[title or f"unnamed {number}"] = cells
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
