"""Tell a file's format from its content, and read it."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from ...errors import SixvotesError
from ..options import ReadOptions
from .binary_files import read_parquet, read_workbook
from .content import STANDARD_INPUT, decode, read_bytes
from .delimited import lines_of, read_delimited, read_lines, sniff
from .json_files import read_json
from .table import KnownName, Lines, Table, check_size

logger = logging.getLogger(__name__)

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".parquet", ".xlsx", ".txt")
# A post may start with "[USER]", so a bracket alone does not make JSON.
_LOOKS_LIKE_JSON = re.compile(r'\s*(?:(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^"]*"\s*[,\]]|\[{5})')


def suffix_of(path: str | Path) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def name_of(path: str | Path) -> str:
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


def read_table(path: str | Path, options: ReadOptions, is_known: KnownName, name: str | None = None) -> Table:
    """`is_known` tells a column's name from other text, and so a header from a title."""
    name = name or name_of(path)
    try:
        table = _parse(read_bytes(path, name), name, options, is_known)
    except MemoryError:
        raise SixvotesError(f"{name} is too large for the memory available. Split it.") from None
    check_size(table)
    return table


def _parse(content: bytes, name: str, options: ReadOptions, is_known: KnownName) -> Table:
    if content.startswith(b"PAR1") or (content and suffix_of(name) == ".parquet"):
        return read_parquet(content, name)
    if content.startswith(b"PK\x03\x04"):
        return read_workbook(content, name, is_known, options.sheet)
    text, encoding = decode(content, name, options.encoding)
    del content
    if not text or text.isspace():
        raise SixvotesError(f"{name} is empty.")
    if is_json(text, name, options):
        table = read_json(text, name, is_known)
    else:
        table = next(read_rows(text, lambda: lines_of(text), name, options, is_known, None))
    table.read_as["encoding"] = encoding
    if encoding == "windows-1252" and not options.encoding:
        logger.info("%s is not UTF-8, so it is read as Windows-1252. --encoding overrides that.", name)
    return table


def is_json(start: str, name: str, options: ReadOptions) -> bool:
    return options.separator != "none" and (suffix_of(name) in JSON_SUFFIXES or bool(_LOOKS_LIKE_JSON.match(start)))


def read_rows(
    start: str, lines: Lines, name: str, options: ReadOptions, is_known: KnownName, size: int | None
) -> Iterator[Table]:
    """A table or a post per line, as the `start` of the text suggests, in pieces of `size` rows."""
    if options.separator != "none":
        known, width, separator, header = sniff(start, is_known, options.separator)
        # Without a telling suffix, one post that reads "sorry, text" must not pass for a header.
        is_header = width > 1 and known > (separator != "\t") and (header[0] == 1 or separator != ",")
        if suffix_of(name) in TABLE_SUFFIXES or is_header or options.separator or options.text_column:
            return read_delimited(lines, name, separator, header, size)
    return read_lines(lines, name, size)
