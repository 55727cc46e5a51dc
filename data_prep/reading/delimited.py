"""CSV and its relatives, and plain text with one post per line: which row is the header, and what separates cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Literal, NamedTuple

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

SEPARATORS = (",", "\t", ";", "|")
HEADER_SEARCH_ROWS = 50
_VALUE = re.compile(r"-?[\d.]+|yes|no|true|false", re.I)


def _filled(row: Sequence[Any]) -> list[str]:
    return [cell_text(cell).strip() for cell in row[:MAX_COLUMNS] if not is_blank(cell)]


def find_header(rows: Sequence[Sequence[Any]], is_known: KnownName) -> tuple[int, int, int]:
    """The likeliest header's known names, its width and its index. Titles above it have fewer of both."""
    best = (0, 0, 0)
    for index, names in enumerate(map(_filled, rows[:HEADER_SEARCH_ROWS])):
        known = len({name_key(name) for name in names if len(name) < 200 and is_known(name)})
        if known > best[0] or (len(names) > 1 >= best[1] and known == best[0]) or not best[1]:
            best = (known, len(names), index)
    return best


def header_of(top: Sequence[NumberedRow], is_known: KnownName, name: str, is_flagged: bool) -> NumberedRow:
    """Find the header among a file's first rows. A file without one gets titles, under the row number 0."""
    cells = [row for _, row in top]
    if '{"ImportId"' in str(cells[2:3]):  # Qualtrics
        return top[0]
    known, width, index = find_header(cells, is_known)
    filled = list(map(_filled, cells))
    above = sum(len(row) >= width for row in filled[:index])
    if known == width == 1 and above and filled[index - 1] and not is_flagged:
        raise SixvotesError(
            f"{name}: row {top[index][0]} could be a header under a title, or a post. Pass --text_column "
            f"{filled[index][0]} if it is the header, or --separator none if there is a post per line."
        )
    columns = list(zip(*(row for row in filled if len(row) == width), strict=True))
    if known > 1 or width < 2 or not (above or _is_data(columns, known)):
        return top[index]
    return 0, _made_up_titles(columns, is_known)


def _made_up_titles(columns: list[tuple[str, ...]], is_known: KnownName) -> list[str]:
    """A plain pair of a text, an id or a label gets those titles. Any other columns are numbered, for flags to name."""
    numbered = [f"column_{place + 1}" for place in range(len(columns))]
    roles = list(map(_role, columns, range(len(columns))))
    is_plain_pair = len(columns) == 2 == len(set(roles) - {""})
    return roles if is_plain_pair and not any(map(is_known, numbered)) else numbered


def _is_data(columns: list[tuple[str, ...]], known: int) -> bool:
    """Whether the first row is like those below it."""
    first = [cells[0] for cells in columns]
    if first == list(map(str, range(len(first)))):  # pandas' names for unnamed columns
        return False
    recurring = [cells[0] for cells in columns if cells[0] in cells[1:]]
    if any(map(_VALUE.fullmatch, recurring)) and (not known or len(first) == 2 or first[0].isdigit()):
        return True
    has_numbers = any(all(map(_VALUE.fullmatch, cells)) for cells in columns if cells[1:])
    return not known and (has_numbers or (bool(recurring) and bool(re.search(r"\d| .* ", "\n".join(first)))))


def _role(cells: tuple[str, ...], place: int) -> str:
    if 2 * len(set(cells)) > len(cells) and 2 * sum(" " in cell for cell in cells) >= len(cells):
        return "text"
    if len(set(cells)) == len(cells) and not place:
        return "id"
    return "label" if len(set(cells)) < len(cells) else ""


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    before = csv.field_size_limit(MAX_CELL_CHARACTERS)  # it holds for the whole process
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(before)


def _rows(
    lines: Iterator[str], name: str, separator: str, quoted: bool = True, padded: bool = False
) -> Iterator[NumberedRow]:
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    # The csv module takes a lone carriage return for a line's end. No text file holds a NUL, so that can stand in.
    masked = (line.replace("\r", "\0") for line in lines)
    reader = csv.reader(masked, delimiter=separator, quoting=quoting, skipinitialspace=padded, strict=True)
    start = 1
    try:
        while (row := _next_row(reader)) is not None:
            yield start, [cell.replace("\0", "\n") for cell in row]
            start = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters"
        elif "end of data" in str(error):
            cause = "a quote is never closed. The file may be truncated"
        else:
            cause = 'text follows a closing quote. Inside quotes, write a quote as ""'
        raise SixvotesError(f"{name}, line {start}: {cause}.") from None


class Dialect(NamedTuple):
    """How the top of a file reads with one separator. Of two, the greater is the likelier."""

    known: int  # the header's usual names
    is_regular: bool  # most rows are as wide as the header
    width: int
    fits_suffix: bool
    separator: str
    top: list[NumberedRow]


def sniff(lines: list[str], is_known: KnownName, separator: str | None, suffix: str) -> Dialect:
    if separator in ("tab", "\\t"):
        separator = "\t"
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise SixvotesError(f"--separator takes one character or `tab`, not {separator!r}.")
    dialects = []
    for candidate in [separator] if separator else SEPARATORS:
        top: list[NumberedRow] = []
        with suppress(SixvotesError):
            top.extend(islice(_rows(iter(lines), "", candidate, padded=True), HEADER_SEARCH_ROWS))
        known, width, index = find_header([row for _, row in top], is_known)
        widths = [len(row) for _, row in top[index:] if row]
        is_regular = 2 * sum(count >= width for count in widths[1:]) > len(widths[1:]) or (len(top) == 1)
        fits_suffix = candidate == "\t" and suffix in (".tsv", ".tab")
        dialects.append(Dialect(known, is_regular, width, fits_suffix, candidate, top or [(0, [])]))
    return max(dialects, key=lambda dialect: dialect[:4])


def looks_like_table(dialect: Dialect, is_known: KnownName) -> bool:
    """Without a telling suffix, one post that reads "sorry, text" must not pass for a header."""
    widths = [len(row) for _, row in dialect.top if row]
    if dialect.separator == "\t" and len(widths) > 2 and min(widths) == max(widths) > 1:
        return True  # posts would not all have the same number of tabs
    is_first_row = not find_header([row for _, row in dialect.top], is_known)[2]
    enough_names = 1 if dialect.separator == "\t" else 2
    return dialect.width > 1 and dialect.known >= enough_names and (dialect.separator != "," or is_first_row)


def _body(lines: Lines, name: str, separator: str, header: NumberedRow) -> Iterator[NumberedRow]:
    start = header[0]
    width = len(header[1])
    header_line = next(islice(lines(), max(start - 1, 0), None))

    def rows(quoted: bool) -> Iterator[NumberedRow]:
        every = _rows(lines(), name, separator, quoted, padded=f"{separator} " in header_line)
        return ((number, row) for number, row in every if number > start)

    # Many TSV files never quote, so a post that opens with a quote must not swallow the next rows.
    if separator == "\t" and '"' not in header_line and any('"' in line for line in lines()):
        widths = Counter(len(row) for _, row in rows(quoted=False))
        if widths and set(widths) <= {0, width}:
            try:
                return rows(quoted=sum(1 for _ in rows(quoted=True)) >= widths.total() or width <= 1)
            except SixvotesError:
                return rows(quoted=False)
    return rows(quoted=True)


def read_delimited(
    lines: Lines, name: str, separator: str, header: NumberedRow, is_known: KnownName, size: int | None
) -> Iterator[Table]:
    named = max((index + 1 for index, title in enumerate(header[1]) if title.strip()), default=0)
    for rows in in_pieces(without_trailing_blanks(_body(lines, name, separator, header)), size):
        # Some programs leave the last, empty cells off every row.
        widths = Counter(len(row) for _, row in rows if row)
        [(usual, count)] = widths.most_common(1) or [(0, 0)]
        if count > 1 and 1 < usual < named and not any(map(is_known, header[1][usual:])):
            named = usual
        for number, row in rows:
            if len(row) < named and any(cell.strip() for cell in row):
                raise SixvotesError(
                    f"{name}, line {number} has only {len(row)} of the header's {named} cells. The file is truncated, "
                    "the line is a note, or a post with a line break lacks quotes."
                )
        table = table_from_rows(name, rows, header, "line")
        table.read_as |= {"format": "delimited", "separator": separator}
        yield table


def read_lines(lines: Lines, name: str, size: int | None) -> Iterator[Table]:
    """A blank line before the last post is an empty post, so that a post's number is its line's."""
    for piece in in_pieces(without_trailing_blanks(enumerate(map(str.strip, lines()), 1)), size):
        numbers = [number for number, _ in piece]
        posts = [post for _, post in piece]
        yield Table(name, {"text": posts}, numbers, "line", {"format": BARE_LINES})
