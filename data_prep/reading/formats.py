"""Tell a file's format from its content, and read it: in pieces, or as one piece."""

import logging
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from ...errors import SixvotesError
from ..options import ReadOptions
from .binary_files import read_parquet, read_workbook
from .content import Content, content_of, line_end_of, lines_of
from .delimited import Dialect, read_delimited, read_lines, sniff
from .headers import find_header, header_of
from .json_files import is_json_lines, read_json, read_json_lines
from .table import MAX_CELL_CHARACTERS, KnownName, Table, checked, stacked

logger = logging.getLogger(__name__)

JSON_PIECE = 500  # items
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".parquet", ".xlsx", ".txt")
# A post may start with "[USER]", so a bracket alone does not make JSON.
_LOOKS_LIKE_JSON = re.compile(r'\s*(?:(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^"]*"\s*[,\]]|\[{5})')


def suffix_of(path: str | Path) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def read_table(path: str | Path, options: ReadOptions, is_known: KnownName) -> Table:
    """`is_known` tells a column's name from other text, and so a header from a title."""
    with content_of(path) as content:
        table, *_ = read_whole(content, options, is_known)
    if table.error_unless_related:
        raise table.error_unless_related
    return checked(table)


def read_whole(
    content: Content, options: ReadOptions, is_known: KnownName, compact: Callable[[Table], Table] | None = None
) -> list[Table]:
    """One table, or one for each sheet that could be meant. `compact` gets each piece before the next is read."""
    try:
        pieces = read_pieces(content, options, is_known, None)
        pieces = map(compact, pieces) if compact else pieces
        first = next(pieces)
        return [stacked(chain([first], pieces))] if "JSON" in first.read_as["format"] else [first, *pieces]
    except MemoryError:
        raise SixvotesError(f"{content.name} is too large for the memory available. Split it.") from None


def read_pieces(content: Content, options: ReadOptions, is_known: KnownName, size: int | None) -> Iterator[Table]:
    """Unchecked tables of `size` rows. Without a size, only JSON comes in pieces. A workbook comes by the sheet."""
    signature = content.read(4)
    if size is None or signature == b"PK\x03\x04":
        content.refuse_if_large()
    if signature == b"PAR1" or (signature and suffix_of(content.name) == ".parquet"):
        yield from read_parquet(content, size)
    elif signature == b"PK\x03\x04":
        yield from read_workbook(content.read(), content.name, is_known, options)
    else:
        encoding = options.encoding or content.encoding()
        if encoding == "windows-1252" and not options.encoding:
            logger.info("%s is not UTF-8, so it is read as Windows-1252. --encoding overrides that.", content.name)
        for table in _read_text(content, encoding, options, is_known, size):
            table.read_as["encoding"] = encoding
            yield table


def _read_text(
    content: Content, encoding: str, options: ReadOptions, is_known: KnownName, size: int | None
) -> Iterator[Table]:
    name, suffix = content.name, suffix_of(content.name)
    start = next(filter(str.strip, content.blocks(encoding)), "")[:MAX_CELL_CHARACTERS]
    line_end = line_end_of(start)

    def lines() -> Iterator[str]:
        return (line for block in content.blocks(encoding) for line in lines_of(block, line_end))

    if not start:
        raise SixvotesError(f"{name} is empty.")
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", start[:2000])) > max(2, len(start[:2000]) // 50):
        raise SixvotesError(f"{name} is a binary file. Save it as CSV, JSON, JSON Lines, Parquet or xlsx.")
    if options.separator == "none":
        return read_lines(lines, name, size)
    if suffix in JSON_SUFFIXES or _LOOKS_LIKE_JSON.match(start):
        if is_json_lines(lines()):
            return read_json_lines(lines(), name, size or JSON_PIECE)
        content.refuse_if_large()
        return read_json("".join(content.blocks(encoding)), name, is_known, size or JSON_PIECE)
    dialect = sniff(list(lines_of(start, line_end)), is_known, options.separator, suffix)
    if suffix in TABLE_SUFFIXES or options.separator or options.text_column or _is_table(dialect, is_known):
        header = header_of(dialect.top, is_known, name, bool(options.text_column))
        return read_delimited(lines, name, dialect.separator, header, is_known, size)
    return read_lines(lines, name, size)


def _is_table(dialect: Dialect, is_known: KnownName) -> bool:
    """Without a telling suffix, one post that reads "sorry, text" must not pass for a header."""
    widths = [len(row) for _, row in dialect.top if row]
    if dialect.separator == "\t" and len(widths) > 2 and min(widths) == max(widths) > 1:
        return True  # posts would not all have the same number of tabs
    is_first_row = not find_header([row for _, row in dialect.top], is_known)[2]
    enough_names = 1 if dialect.separator == "\t" else 2
    return dialect.width > 1 and dialect.known >= enough_names and (dialect.separator != "," or is_first_row)
