"""Open a file, tell its format from its content and its suffix, and hand it to that format's reader.

Every reader takes a `size`. With None it yields the file as one table, and the file must be within `MAX_FILE_BYTES`.
With a number it yields *pieces*, which are tables of that many rows, so that `predict` can read a file of any length.
Workbooks and JSON documents must be held in memory whole, so the limit holds for them either way.
"""

import gzip
import io
import json
import logging
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from ...errors import SixvotesError
from ...files import is_stream
from ..options import ReadOptions
from .binary_files import read_parquet, read_workbook
from .delimited import header_of, read_delimited, read_lines, sniff
from .records import is_json_lines, read_json, read_json_lines
from .table import MAX_FILE_BYTES, KnownName, Table, checked

logger = logging.getLogger(__name__)

STANDARD_INPUT = "-"
BLOCK_SIZE = 2**20
ENCODING_SAMPLE = 8 * 2**20  # The encoding is guessed from this many bytes. A later line in another one is refused.
SNIFFED_LINES = 1000
_NOT_TEXT = "the file is binary, truncated, or mixes encodings. Save it as UTF-8, or pass --encoding."
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".parquet", ".xlsx", ".txt")
# A post may start with "[USER]", so a bracket alone does not make JSON.
_LOOKS_LIKE_JSON = re.compile(r'\s*(?:(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^"]*"\s*[,\]]|\[{5})')


@dataclass(frozen=True)
class Content:
    """A file that can be read any number of times. A gzip file is unpacked as it is read, whatever its suffix."""

    path: Path
    name: str  # as the user gave it, whereas `path` may be the copy of a pipe

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader | gzip.GzipFile]:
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
            return file.read(size)

    def refuse_if_large(self) -> None:
        if self.read(1, start=MAX_FILE_BYTES):
            raise SixvotesError(f"{self.name} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB. Split it.")

    def encoding(self) -> str:
        """Guess the encoding. It is Windows-1252 if there are bytes beyond ASCII, and none of them is valid UTF-8."""
        with self.open() as file:
            sample = file.read(ENCODING_SAMPLE) + file.readline(BLOCK_SIZE)  # so that no character is cut in two
        found = json.detect_encoding(sample)
        if found != "utf-8" or sample.isascii() or not sample.decode(errors="ignore").isascii():
            return found
        return "windows-1252"

    def lines(self, encoding: str, newline: str | None) -> Iterator[str]:
        """Yield the lines, each ending in \\n, or refuse the first that is no text. `newline` is as in `open`."""
        number = 1
        try:
            with self.open() as file:
                for line in io.TextIOWrapper(file, encoding, "surrogateescape", newline):
                    if b"\0" in line.encode():  # `encode` itself raises at a byte that could not be decoded
                        raise UnicodeError
                    # A byte-order mark may open the file, and DOS's Ctrl-Z may end it.
                    yield line.lstrip("\ufeff" if number == 1 else "").rstrip("\r\n\x1a") + "\n"
                    number += 1
        except UnicodeError:
            raise SixvotesError(f"{self.name}, line {number} is not {encoding} text: {_NOT_TEXT}") from None


@contextmanager
def content_of(source: str | Path, any_size: bool = False) -> Iterator[Content]:
    """Open a path, or `-` for standard input.

    A pipe can be read only once, so it is copied to a temporary file. Unless `any_size` is set, the copy stops one byte
    past the limit, which is enough for `read_pieces` to refuse it.
    """
    path = Path(source)
    is_input = str(source) == STANDARD_INPUT
    if is_input and sys.stdin.closed:
        raise SixvotesError("This command reads its data twice, and standard input can be read only once. Give a file.")
    if is_input or is_stream(path):
        with TemporaryDirectory() as scratch:
            copy = Path(scratch) / "pipe"
            with sys.stdin.buffer if is_input else path.open("rb") as pipe, copy.open("wb") as file:
                if any_size:
                    shutil.copyfileobj(pipe, file)
                else:
                    file.write(pipe.read(MAX_FILE_BYTES + 1))
            yield Content(copy, "standard input" if is_input else str(source))
    elif path.is_file():
        yield Content(path, str(source))
    else:
        raise SixvotesError(f"{source}: no such file. If it is a folder, name a file in it.")


def suffix_of(path: str | Path) -> str:
    """Return the suffix in lower case, before any `.gz`."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def read_table(path: str | Path, options: ReadOptions, is_known: KnownName) -> Table:
    """Read a file, or the one sheet that is meant, as a checked table. The arguments are as in `read_pieces`."""
    with content_of(path) as content:
        table, *_ = read_pieces(content, options, is_known)
    if table.sibling_error:
        raise table.sibling_error
    return checked(table)


def read_pieces(
    content: Content, options: ReadOptions, is_known: KnownName, size: int | None = None
) -> Iterator[Table]:
    """Yield a file's tables, which are not yet `checked`. A workbook gives one for each sheet that could be meant.

    Args:
        content: The file.
        options: The flags, of which the encoding, the separator and the sheet matter here.
        is_known: Tells a column's title from other text, and so a header from the rows above it.
        size: The rows in each table. By default, one table has them all.
    """
    signature = content.read(4)
    is_zip = signature == b"PK\x03\x04"  # as a workbook is
    if size is None or is_zip:
        content.refuse_if_large()
    try:
        if signature == b"PAR1" or (signature and suffix_of(content.name) == ".parquet"):
            with content.open() as file:
                yield from read_parquet(file, content.name, size)
        elif is_zip:
            yield from read_workbook(content.read(), content.name, is_known, options)
        else:
            encoding = options.encoding or content.encoding()
            if encoding == "windows-1252" and not options.encoding:
                logger.info("%s is not UTF-8, so it is read as Windows-1252. --encoding overrides that.", content.name)
            for table in _read_text(content, encoding, options, is_known, size):
                table.read_as["encoding"] = encoding
                yield table
    except MemoryError:
        raise SixvotesError(f"{content.name} is too large for the memory available. Split it.") from None
    except UnicodeError:
        raise SixvotesError(f"{content.name} is not {encoding} text: {_NOT_TEXT}") from None


def _read_text(
    content: Content, encoding: str, options: ReadOptions, is_known: KnownName, size: int | None
) -> Iterator[Table]:
    """Read a text file as JSON Lines, as JSON, as delimited cells, or else as one post per line."""
    name = content.name
    suffix = suffix_of(name)
    try:
        start = content.read(BLOCK_SIZE).decode(encoding, "replace").lstrip("\ufeff")
    except LookupError:
        raise SixvotesError(f"--encoding {encoding} is not a known text encoding.") from None
    if not start.strip():
        raise SixvotesError(f"{name} is empty.")
    # Only old Macs end lines with a carriage return alone. In any other file, one belongs to its cell.
    lines = partial(content.lines, encoding, None if re.match(r"[^\r\n]*\r+[^\r\n]", start) else "\n")
    if options.separator == "none":
        return read_lines(lines, name, size)
    if suffix in JSON_SUFFIXES or _LOOKS_LIKE_JSON.match(start):
        if is_json_lines(lines()):
            return read_json_lines(lines(), name, size)
        content.refuse_if_large()
        return read_json(content.read().decode(encoding).lstrip("\ufeff"), name, is_known, size)
    dialect = sniff(list(islice(lines(), SNIFFED_LINES)), is_known, options.separator, suffix)
    if suffix in TABLE_SUFFIXES or options.separator or options.text_column or dialect.is_table():
        header = header_of(dialect.top, is_known, name, bool(options.text_column))
        return read_delimited(lines, name, dialect.separator, header, is_known, size)
    return read_lines(lines, name, size)
