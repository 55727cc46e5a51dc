"""Tell a file's format from its content, and read it."""

import re
from pathlib import Path

from ...errors import SixvotesError
from ..options import ReadOptions
from .binary_files import read_parquet, read_workbook
from .content import STANDARD_INPUT, decode, read_bytes
from .delimited import read_delimited, read_lines, sniff
from .json_files import read_json
from .table import KnownName, Table, check_size

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".parquet", ".xlsx", ".txt")
# A post may start with "[USER]", so a bracket alone does not make JSON.
_LOOKS_LIKE_JSON = re.compile(r'\s*(?:(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^"]*"\s*[,\]]|\[{5})')


def suffix_of(path: str | Path) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def read_table(path: str | Path, options: ReadOptions, is_known: KnownName) -> Table:
    """`is_known` tells a column's name from other text, and so a header from a title."""
    name = "standard input" if str(path) == STANDARD_INPUT else str(path)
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
    suffix = suffix_of(name)
    if options.separator == "none":
        table = read_lines(text, name)
    elif suffix in JSON_SUFFIXES or _LOOKS_LIKE_JSON.match(text):
        table = read_json(text, name, is_known)
    else:
        known, width, separator, header = sniff(text, is_known, options.separator)
        # Without a telling suffix, one post that reads "sorry, text" must not pass for a header.
        is_header = width > 1 and known > (separator != "\t") and (header[0] == 1 or separator != ",")
        if suffix in TABLE_SUFFIXES or is_header or options.separator or options.text_column:
            table = read_delimited(text, name, separator, header)
        else:
            table = read_lines(text, name)
    table.read_as["encoding"] = encoding
    return table
