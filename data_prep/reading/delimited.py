"""CSV and its relatives, and plain text with one post per line."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal

from ...errors import SixvotesError
from .table import HEADER_SEARCH_ROWS, MAX_CELL_CHARACTERS, KnownName, NumberedRow, Table, find_header, table_from_rows

SEPARATORS = (",", "\t", ";", "|")


def lines_of(text: str) -> Iterator[str]:
    """Each ends in \\n. Unlike `str.splitlines`, this leaves a post's form feeds and Unicode separators alone."""
    return (match[1] + "\n" for match in re.finditer(r"(?!\Z)([^\r\n]*)(?:\r{0,2}\n|\r|\Z)", text))


def _rows(text: str, name: str, separator: str, quoted: bool = True, padded: bool = False) -> Iterator[NumberedRow]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines_of(text), delimiter=separator, quoting=quoting, skipinitialspace=padded, strict=True)
    start = 1
    try:
        for row in reader:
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


def sniff(text: str, is_known: KnownName, separator: str | None) -> tuple[int, int, str, NumberedRow]:
    """The header's known names and width, the separator, and the header itself."""
    if separator in ("tab", "\\t"):
        separator = "\t"
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise SixvotesError(f"--separator takes one character or `tab`, not {separator!r}.")
    guesses = []
    for candidate in [separator] if separator else SEPARATORS:
        top: list[NumberedRow] = []
        with suppress(SixvotesError):
            top.extend(islice(_rows(text[:MAX_CELL_CHARACTERS], "", candidate, padded=True), HEADER_SEARCH_ROWS))
        known, width, index = find_header([row for _, row in top], is_known)
        guesses.append((known, width, candidate, top[index] if top else (0, [])))
    return max(guesses, key=lambda guess: guess[:2])


def read_delimited(text: str, name: str, separator: str, header: NumberedRow) -> Table:
    start, width = header[0], len(header[1])
    header_line = next(islice(lines_of(text), max(start - 1, 0), None))
    named = max((index + 1 for index, title in enumerate(header[1]) if title.strip()), default=0)

    def body(quoted: bool) -> list[NumberedRow]:
        rows = _rows(text, name, separator, quoted, padded=f"{separator} " in header_line)
        return [(number, row) for number, row in rows if number > start]

    def complete(rows: list[NumberedRow]) -> bool:
        return all(len(row) == width or not row for _, row in rows)

    # Many TSV files never quote, so a post that opens with a quote must not swallow the next rows.
    raw = body(quoted=False) if separator == "\t" and '"' in text and '"' not in header_line else []
    try:
        rows = body(quoted=True)
        if len(raw) > len(rows) and width > 1 and complete(raw):
            rows = raw
    except SixvotesError:
        if not raw or not complete(raw):
            raise
        rows = raw
    for number, row in rows:
        if len(row) < named and any(cell.strip() for cell in row):
            raise SixvotesError(
                f"{name}, line {number} has only {len(row)} of the header's {named} cells. The file is truncated, "
                "the line is a note, or a post with a line break lacks quotes."
            )
    table = table_from_rows(name, rows, header, "line")
    table.read_as |= {"format": "delimited", "separator": separator}
    return table


def read_lines(text: str, name: str) -> Table:
    lines = [line.strip() for line in lines_of(text)]
    numbers = [number for number, line in enumerate(lines, 1) if line]
    read_as = {"format": "one post per line", "blank_rows": len(lines) - len(numbers)}
    return Table(name, {"text": [lines[number - 1] for number in numbers]}, numbers, "line", read_as)
