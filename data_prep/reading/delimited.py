"""Read CSV and its relatives, and plain text with one post per line.

`formats.py` calls `sniff` to find the separator, `header_of` to find the header, and then `read_delimited`. The first
two see only the `top` of the file, which is its first `HEADER_SEARCH_ROWS` rows. Their main evidence is the number of
*known* titles in a row: those that `is_known` accepts, such as `text` or a title that a flag names. Workbooks use the
same search for a header. `size` is as in `formats.read_pieces`.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from statistics import mode
from typing import Any, NamedTuple

from ...errors import SixvotesError
from .table import (
    BARE_LINES,
    MAX_CELL_CHARACTERS,
    MAX_COLUMNS,
    KnownName,
    Lines,
    NumberedRow,
    Table,
    cell_text,
    in_pieces,
    is_blank,
    name_key,
    table_from_rows,
    without_trailing_blanks,
)

HEADER_SEARCH_ROWS = 50
_VALUE = re.compile(r"-?[\d.]+|yes|no|true|false", re.I)  # a cell that is far likelier data than a title
# A quote that opens a cell of a TSV file, but does not enclose it.
_STRAY_QUOTE = re.compile(r"""(^|\t)"(?!([^"\t]|"")*+"[\t\n])""")


class Header(NamedTuple):
    """The row that is likeliest to be a header."""

    known: int  # the number of its different known titles
    width: int  # the number of its cells that are not blank; 0 if all rows are blank
    row: int  # its index among the rows that were searched


def _filled(row: Sequence[Any]) -> list[str]:
    return [cell_text(cell).strip() for cell in row[:MAX_COLUMNS] if not is_blank(cell)]


def find_header(rows: Sequence[Sequence[Any]], is_known: KnownName) -> Header:
    """Find the row with the most known titles. Among equals, the first wins, but a row of one cell loses to a wider.

    That skips a caption or a note above the header.
    """
    best = Header(0, 0, 0)
    for row, names in enumerate(map(_filled, rows[:HEADER_SEARCH_ROWS])):
        known = len({name_key(name) for name in names if len(name) < 200 and is_known(name)})
        if (known, min(len(names), 2)) > (best.known, min(best.width, 2)):
            best = Header(known, len(names), row)
    return best


def header_of(top: Sequence[NumberedRow], is_known: KnownName, name: str, has_text_flag: bool) -> NumberedRow:
    """Return the header among a file's first rows. A file without one gets made-up titles, under the row number 0.

    `has_text_flag` says that --text_column was given, which settles that a lone known title is a header and no post.
    """
    cells = [row for _, row in top]
    if '{"ImportId"' in str(cells[2:3]):  # Qualtrics has this in its third row, and its titles in the first
        return top[0]
    known, width, index = find_header(cells, is_known)
    filled = list(map(_filled, cells))
    has_data_above = any(len(row) >= width for row in filled[:index])  # a caption would be narrower
    if known == width == 1 and has_data_above and filled[index - 1] and not has_text_flag:
        raise SixvotesError(
            f"{name}: row {top[index][0]} could be a header under a title, or a post. Pass --text_column "
            f"{filled[index][0]} if it is the header, or --separator none if there is a post per line."
        )
    columns = list(zip(*(row for row in filled if len(row) == width), strict=True))
    # Two known titles prove a header. With fewer, it counts as one unless the rows around it speak against that.
    if known > 1 or width < 2 or not (has_data_above or _starts_with_data(columns, known)):
        return top[index]
    return 0, _made_up_titles(columns, is_known)


def _made_up_titles(columns: list[tuple[str, ...]], is_known: KnownName) -> list[str]:
    """Title the columns of a file without a header as `column_1` and so on, by which flags can name them.

    Just two columns that are plainly two of `id`, `text` and `label` get those titles, unless a flag uses a number.
    """
    numbered = [f"column_{place + 1}" for place in range(len(columns))]
    roles = list(map(_guessed_role, columns, range(len(columns))))
    is_plain_pair = len(columns) == 2 == len(set(roles) - {""})
    return roles if is_plain_pair and not any(map(is_known, numbered)) else numbered


def _starts_with_data(columns: list[tuple[str, ...]], known: int) -> bool:
    """Tell whether the first row is like those below it, and so no header. It has 0 or 1 `known` titles."""
    first = [cells[0] for cells in columns]
    if first == list(map(str, range(len(first)))):  # pandas' names for unnamed columns
        return False
    recurring = [cells[0] for cells in columns if cells[0] in cells[1:]]  # a title does not recur in its own column
    # A recurring 1 or yes even outweighs a known title, which may be a post that reads "text", in a row with a
    # numeric id or with just a post and its label.
    if any(map(_VALUE.fullmatch, recurring)) and (not known or len(first) == 2 or first[0].isdigit()):
        return True
    if known:
        return False
    if any(all(map(_VALUE.fullmatch, cells)) for cells in columns if len(cells) > 1):
        return True
    # Any other recurring cell counts only beside a digit or a sentence, which titles seldom have.
    return bool(recurring and re.search(r"\d| .* ", "\n".join(first)))


def _guessed_role(cells: tuple[str, ...], place: int) -> str:
    """Return `text` for mostly different phrases, `id` for a unique first column, `label` for repeats, or else ""."""
    different = len(set(cells))
    if 2 * different > len(cells) and 2 * sum(" " in cell for cell in cells) >= len(cells):
        return "text"
    if different < len(cells):
        return "label"
    return "id" if place == 0 else ""


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    """Return the reader's next row, or None at the end, under our own limit for the length of a cell."""
    before = csv.field_size_limit(MAX_CELL_CHARACTERS)  # this is global, so it is put back for other code
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(before)


def _rows(lines: Iterable[str], name: str, separator: str, **dialect: Any) -> Iterator[NumberedRow]:
    """Yield each row with the number of its first line. `dialect` has further arguments for `csv.reader`."""
    # The csv module takes a lone carriage return for a line's end. No text file holds a NUL, so that can stand in.
    masked = (line.replace("\r", "\0") for line in lines)
    reader = csv.reader(masked, delimiter=separator, strict=True, **dialect)
    start = 1
    try:
        while (row := _next_row(reader)) is not None:
            yield start, [cell.replace("\0", "\n") for cell in row]
            start = reader.line_num + 1
    except csv.Error as error:
        raise SixvotesError(
            f"{name}, line {start}: {error}. If a quote is never closed, the file may be truncated. Inside quotes, "
            'write a quote as "".'
        ) from None


class Dialect(NamedTuple):
    """How the top of a file reads with one separator."""

    separator: str
    top: list[NumberedRow]
    header: Header
    widths: list[int]  # the number of cells in the header, and in each row below it that is not empty

    def likelihood(self) -> tuple[int, bool, int]:
        """Rank separators by the known titles, then by whether most rows fill the header, then by its width."""
        is_regular = 2 * sum(width >= self.header.width for width in self.widths[1:]) >= len(self.widths)
        return self.header.known, is_regular or len(self.top) == 1, self.header.width

    def is_table(self) -> bool:
        """Tell whether a file whose suffix says nothing, such as .txt, has columns and not one post per line.

        Posts often hold commas, as in "sorry, text". So a comma needs two known titles in the very first row.
        """
        known, width, row = self.header
        if self.separator == "\t":  # posts would not all have the same number of tabs
            return width > 1 and (known > 0 or (len(self.widths) > 2 and len(set(self.widths)) == 1))
        return known > 1 and (self.separator != "," or row == 0)


def sniff(lines: list[str], is_known: KnownName, separator: str | None, suffix: str) -> Dialect:
    """Read a file's first `lines` with the `separator` that the flag gives, or else with the one that fits best."""
    if separator in ("tab", "\\t"):
        separator = "\t"
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise SixvotesError(f"--separator takes one character or `tab`, not {separator!r}.")
    dialects = []
    # Each character is a candidate, and of two that fit equally well the earlier wins.
    for candidate in separator or ("\t,;|" if suffix in (".tsv", ".tab") else ",\t;|"):
        top: list[NumberedRow] = []
        with suppress(SixvotesError):  # a wrong separator may break the quotes. The rows before the fault stay.
            top.extend(islice(_rows(lines, "", candidate, skipinitialspace=True), HEADER_SEARCH_ROWS))
        header = find_header([row for _, row in top], is_known)
        widths = [len(row) for _, row in top[header.row :] if row]
        dialects.append(Dialect(candidate, top or [(0, [])], header, widths))
    return max(dialects, key=Dialect.likelihood)


def _body(lines: Lines, name: str, separator: str, header: NumberedRow) -> Iterator[NumberedRow]:
    """Return the rows below the header. Whether quotes and spaces after a separator count is settled here."""
    start, titles = header
    header_line = next(islice(lines(), max(start - 1, 0), None))
    # Many TSV files never quote, so a post that opens with a quote must not swallow the next rows.
    quoting: int = csv.QUOTE_MINIMAL
    if separator == "\t" and len(titles) > 1 and '"' not in header_line and any(map(_STRAY_QUOTE.search, lines())):
        tabs = {line.count("\t") for line in islice(lines(), start, None) if line.strip()}
        if tabs == {len(titles) - 1}:  # each line is a whole row
            quoting = csv.QUOTE_NONE
    rows = _rows(lines(), name, separator, quoting=quoting, skipinitialspace=f"{separator} " in header_line)
    return ((number, row) for number, row in rows if number > start)


def read_delimited(
    lines: Lines, name: str, separator: str, header: NumberedRow, is_known: KnownName, size: int | None
) -> Iterator[Table]:
    """Read the rows under the `header`, in pieces of `size` rows or as one piece."""
    titles = header[1]
    expected = titles  # those under which every row must have a cell
    for rows in in_pieces(without_trailing_blanks(_body(lines, name, separator, header)), size):
        # A short row means a damaged file. But some programs leave the last, empty cells off every row, which is
        # accepted if the missing columns have no known titles. A piece that is too short to show it follows the last.
        usual = mode([len(row) for _, row in rows if row] or [0])
        if len(rows) > 2 and usual > 1 and not any(map(is_known, titles[usual:])):
            expected = titles[:usual]
        for number, row in rows:
            if _filled(expected[len(row) :]) and _filled(row):
                raise SixvotesError(
                    f"{name}, line {number} has only {len(row)} of the header's {len(titles)} cells. The file is "
                    "truncated, the line is a note, or a post with a line break lacks quotes."
                )
        table = table_from_rows(name, rows, header, "line")
        table.read_as |= {"format": "delimited", "separator": separator}
        yield table


def read_lines(lines: Lines, name: str, size: int | None) -> Iterator[Table]:
    """Read a post from each line. A blank line before the last is an empty post, so that posts keep their numbers."""
    for piece in in_pieces(without_trailing_blanks(enumerate(map(str.strip, lines()), 1)), size):
        numbers = [number for number, _ in piece]
        posts = [post for _, post in piece]
        yield Table(name, {"text": posts}, numbers, "line", {"format": BARE_LINES})
