"""Tell a file's format from its content, and read it: in pieces, or as one piece."""

import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ...errors import SixvotesError
from ..options import ReadOptions
from .binary_files import read_parquet, read_workbook
from .content import Content, content_of, lines_of
from .delimited import read_delimited, read_lines, sniff
from .headers import find_header, header_of
from .json_files import is_json_lines, json_table, parse_json, read_json_lines
from .table import KnownName, Table, checked

logger = logging.getLogger(__name__)

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".parquet", ".xlsx", ".txt")
# A post may start with "[USER]", so a bracket alone does not make JSON.
_LOOKS_LIKE_JSON = re.compile(r'\s*(?:(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^"]*"\s*[,\]]|\[{5})')


def suffix_of(path: str | Path) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def read_table(
    path: str | Path, options: ReadOptions, is_known: KnownName, finish: Callable[[Table], Table] = checked
) -> Table:
    """`is_known` tells a column's name from other text, and so a header from a title."""
    with content_of(path) as content:
        try:
            [table] = read_pieces(content, options, is_known, None)
        except MemoryError:
            raise SixvotesError(f"{content.name} is too large for the memory available. Split it.") from None
    return finish(table)


def read_pieces(content: Content, options: ReadOptions, is_known: KnownName, size: int | None) -> Iterator[Table]:
    """Unchecked tables of `size` rows, or one of all rows. JSON and workbooks always give one."""
    signature = content.read(4)
    if size is None or signature == b"PK\x03\x04":
        content.refuse_if_large()
    if signature == b"PAR1" or (signature and suffix_of(content.name) == ".parquet"):
        yield from read_parquet(content, size)
    elif signature == b"PK\x03\x04":
        yield read_workbook(content.read(), content.name, is_known, options)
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
    def lines() -> Iterator[str]:
        return (line for block in content.blocks(encoding) for line in lines_of(block))

    name, start = content.name, next(filter(str.strip, content.blocks(encoding)), "")
    if not start:
        raise SixvotesError(f"{name} is empty.")
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", start[:2000])) > max(2, len(start[:2000]) // 50):
        raise SixvotesError(f"{name} is a binary file. Save it as CSV, JSON, JSON Lines, Parquet or xlsx.")
    if options.separator == "none":
        return read_lines(lines, name, size)
    if suffix_of(name) in JSON_SUFFIXES or _LOOKS_LIKE_JSON.match(start):
        if is_json_lines(lines()):
            return read_json_lines(lines(), name, size)
        content.refuse_if_large()
        return iter([json_table(parse_json("".join(content.blocks(encoding)), name), name, is_known)])
    known, width, separator, top = sniff(start, is_known, options.separator)
    # Without a telling suffix, one post that reads "sorry, text" must not pass for a header.
    is_header = (
        width > 1
        and known > (separator != "\t")
        and (separator != "," or not find_header([row for _, row in top], is_known)[2])
    )
    if suffix_of(name) in TABLE_SUFFIXES or is_header or options.separator or options.text_column:
        header = header_of(top, is_known, name, bool(options.text_column))
        return read_delimited(lines, name, separator, header, is_known, size)
    return read_lines(lines, name, size)
