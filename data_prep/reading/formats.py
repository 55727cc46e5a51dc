"""Open a file, tell its format from its content, and read it: in pieces, or as one piece."""

import gzip
import io
import json
import logging
import math
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...errors import SixvotesError
from ..options import ReadOptions
from .binary_files import read_parquet, read_workbook
from .delimited import header_of, looks_like_table, read_delimited, read_lines, sniff
from .records import is_json_lines, read_json, read_json_lines
from .table import MAX_CELL_CHARACTERS, MAX_FILE_BYTES, KnownName, Table, checked, stacked

logger = logging.getLogger(__name__)

STANDARD_INPUT = "-"
BLOCK_SIZE = 2**20
ENCODING_SAMPLE = 8 * 2**20  # bytes. A later one that does not fit is refused, with its line.
ENCODINGS = ("utf_8", "cp1252")
WIDE_ENCODINGS = ("utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be")
_NOT_TEXT = "the file is binary, truncated, or mixes encodings. Save it as UTF-8, or pass --encoding."
JSON_PIECE = 500  # items
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".parquet", ".xlsx", ".txt")
# A post may start with "[USER]", so a bracket alone does not make JSON.
_LOOKS_LIKE_JSON = re.compile(r'\s*(?:(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^"]*"\s*[,\]]|\[{5})')


@dataclass(frozen=True)
class Content:
    """A file that can be read any number of times."""

    path: Path
    name: str

    @contextmanager
    def open(self) -> Iterator[Any]:
        try:
            with self.path.open("rb") as file:
                yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise SixvotesError(
                f"{self.name} is a truncated or damaged gzip file. Copy or download it again."
            ) from None

    def read(self, size: int = -1, start: int = 0) -> bytes:
        with self.open() as file:
            file.seek(start)
            return bytes(file.read(size))

    def refuse_if_large(self) -> None:
        if self.read(1, MAX_FILE_BYTES):
            raise SixvotesError(f"{self.name} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB. Split it.")

    def encoding(self) -> str:
        from charset_normalizer import from_bytes

        with self.open() as file:
            sample = file.read(ENCODING_SAMPLE) + file.readline(BLOCK_SIZE)
        if len(sample) > ENCODING_SAMPLE:  # so that it does not end in half a character of UTF-16
            sample = sample[: len(sample) // 2 * 2]
        # Posts are too untidy for any threshold, and a few bytes would pass for Chinese in UTF-16.
        candidates = ENCODINGS if json.detect_encoding(sample).startswith("utf-8") else WIDE_ENCODINGS
        matches = from_bytes(sample, cp_isolation=list(candidates), threshold=math.inf, preemptive_behaviour=False)
        names = list(chain.from_iterable(match.could_be_from_charset for match in matches))
        found = "utf_8" if "utf_8" in names else next(iter(names), "utf_8")
        if found == "cp1252" and not sample.decode(errors="ignore").isascii():
            raise SixvotesError(f"{self.name} is only partly UTF-8: {_NOT_TEXT}")
        return found.replace("_", "-").replace("cp", "windows-")

    def blocks(self, encoding: str) -> Iterator[str]:
        """Whole lines, many at a time."""
        line = 1
        try:
            with self.open() as file:
                text = io.TextIOWrapper(file, encoding, "surrogateescape", newline="\n")
                while block := text.read(BLOCK_SIZE) + text.readline(MAX_FILE_BYTES):
                    is_plain = block.isascii() and "\0" not in block  # which is much quicker to tell
                    if not is_plain and (found := re.search("[\0\udc80-\udcff]", block)):
                        line += block.count("\n", 0, found.start())
                        raise UnicodeError
                    yield block.lstrip("\ufeff" if line == 1 else "").rstrip("\x1a")
                    line += block.count("\n")
        except LookupError:
            raise SixvotesError(f"--encoding {encoding} is not a known text encoding.") from None
        except UnicodeError:
            raise SixvotesError(f"{self.name}, line {line} is not {encoding} text: {_NOT_TEXT}") from None


@contextmanager
def content_of(source: str | Path, any_size: bool = False) -> Iterator[Content]:
    """A pipe can be read only once, so it is copied."""
    path = Path(source)
    is_input = str(source) == STANDARD_INPUT
    if is_input or (path.exists() and not path.is_file() and not path.is_dir()):
        with TemporaryDirectory() as scratch:
            copy = Path(scratch) / "pipe"
            with sys.stdin.buffer if is_input else path.open("rb") as pipe, copy.open("wb") as file:
                shutil.copyfileobj(pipe, file) if any_size else file.write(pipe.read(MAX_FILE_BYTES + 1))
            yield Content(copy, "standard input" if is_input else str(source))
    elif path.is_file():
        yield Content(path, str(source))
    else:
        raise SixvotesError(
            f"{source} is a folder. Name a file in it." if path.exists() else f"{source}: no such file."
        )


def suffix_of(path: str | Path) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def read_table(path: str | Path, options: ReadOptions, is_known: KnownName) -> Table:
    """`is_known` tells a column's name from other text, and so a header from a title."""
    with content_of(path) as content:
        table, *_ = read_whole(content, options, is_known)
    if table.sibling_error:
        raise table.sibling_error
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
        with content.open() as file:
            yield from read_parquet(file, content.name, size)
    elif signature == b"PK\x03\x04":
        yield from read_workbook(content.read(), content.name, is_known, options)
    else:
        encoding = options.encoding or content.encoding()
        if encoding == "windows-1252" and not options.encoding:
            logger.info("%s is not UTF-8, so it is read as Windows-1252. --encoding overrides that.", content.name)
        for table in _read_text(content, encoding, options, is_known, size):
            table.read_as["encoding"] = encoding
            yield table


def _lines_of(text: str, line_end: str) -> Iterator[str]:
    """Each ends in \\n. Unlike `str.splitlines`, this leaves a post's form feeds and Unicode separators alone."""
    lines = text.replace("\r\n", "\n").replace(line_end, "\n").removesuffix("\n").split("\n")
    return (line.rstrip("\r") + "\n" for line in lines)


def _read_text(
    content: Content, encoding: str, options: ReadOptions, is_known: KnownName, size: int | None
) -> Iterator[Table]:
    name = content.name
    suffix = suffix_of(content.name)
    start = next(filter(str.strip, content.blocks(encoding)), "")[:MAX_CELL_CHARACTERS]
    # Only old Macs end lines with a carriage return alone. In any other file, one belongs to its cell.
    line_end = "\r" if re.match(r"[^\r\n]*\r+[^\r\n]", start) else "\n"

    def lines() -> Iterator[str]:
        return chain.from_iterable(_lines_of(block, line_end) for block in content.blocks(encoding))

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
    dialect = sniff(list(_lines_of(start, line_end)), is_known, options.separator, suffix)
    if suffix in TABLE_SUFFIXES or options.separator or options.text_column or looks_like_table(dialect, is_known):
        header = header_of(dialect.top, is_known, name, bool(options.text_column))
        return read_delimited(lines, name, dialect.separator, header, is_known, size)
    return read_lines(lines, name, size)
