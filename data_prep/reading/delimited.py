"""CSV and its relatives, and plain text with one post per line."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal

from ...errors import SixvotesError
from .content import lines_of
from .headers import HEADER_SEARCH_ROWS, find_header
from .table import MAX_CELL_CHARACTERS, KnownName, Lines, NumberedRow, Table, in_pieces, table_from_rows

SEPARATORS = (",", "\t", ";", "|")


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
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=padded, strict=True)
    start = 1
    try:
        while (row := _next_row(reader)) is not None:
            yield start, row
            start = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters"
        elif "end of data" in str(error):
            cause = "a quote is never closed. The file may be truncated"
        else:
            cause = 'text follows a closing quote. Inside quotes, write a quote as ""'
        raise SixvotesError(f"{name}, line {start}: {cause}.") from None


def sniff(text: str, is_known: KnownName, separator: str | None) -> tuple[int, int, str, list[NumberedRow]]:
    """The likeliest header's known names and width, the separator, and the first rows."""
    if separator in ("tab", "\\t"):
        separator = "\t"
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise SixvotesError(f"--separator takes one character or `tab`, not {separator!r}.")
    guesses = []
    for candidate in [separator] if separator else SEPARATORS:
        top: list[NumberedRow] = []
        with suppress(SixvotesError):
            top.extend(
                islice(_rows(lines_of(text[:MAX_CELL_CHARACTERS]), "", candidate, padded=True), HEADER_SEARCH_ROWS)
            )
        known, width, _ = find_header([row for _, row in top], is_known)
        guesses.append((known, width, candidate, top or [(0, [])]))
    return max(guesses, key=lambda guess: guess[:2])


def _body(lines: Lines, name: str, separator: str, header: NumberedRow) -> Iterator[NumberedRow]:
    start, width = header[0], len(header[1])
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
    for rows in in_pieces(_body(lines, name, separator, header), size):
        # Mechanical Turk leaves its last, empty cells off every row.
        usual, count = (
            Counter(len(row) for _, row in rows if row).most_common(1)[0] if any(row for _, row in rows) else (0, 0)
        )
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
    for piece in in_pieces(enumerate(lines(), 1), size):
        posts = {number: line.strip() for number, line in piece if line.strip()}
        blanks = {number: False for number, _ in piece if number not in posts}
        read_as = {"format": "one post per line", "blank_rows": len(blanks)}
        yield Table(name, {"text": list(posts.values())}, list(posts), "line", read_as, blanks)
