"""A large file as a series of small tables, so that memory does not grow with the file."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path

from ...errors import SixvotesError
from ..options import ReadOptions
from .binary_files import parquet_pieces
from .delimited import lines_of
from .formats import is_json, read_rows
from .json_files import read_json_lines
from .table import KnownName, Table, check_size

PIECE_ROWS = 1000
MAX_LINE_CHARACTERS = 2**24
_BLOCK_CHARACTERS = 2**17


def read_pieces(path: Path, name: str, options: ReadOptions, is_known: KnownName) -> Iterator[Table]:
    """Parquet, JSON Lines, delimited and plain text. Anything else raises, and must be read whole."""
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"PAR1":
        tables = parquet_pieces(path, name, PIECE_ROWS)
    elif signature == b"PK\x03\x04":
        raise SixvotesError(f"{name} is a workbook or an archive, which cannot be read in pieces.")
    else:

        def lines() -> Iterator[str]:
            blocks = _blocks(path, name, options.encoding, zipped=signature.startswith(b"\x1f\x8b"))
            return (line for block in blocks for line in lines_of(block))

        start = next(_blocks(path, name, options.encoding, zipped=signature.startswith(b"\x1f\x8b")), "")
        if not start.strip() or (is_json(start, name, options) and "\n" not in start.strip()):
            raise SixvotesError(f"{name} does not have a post per line, so it cannot be read in pieces.")
        if is_json(start, name, options):
            tables = read_json_lines(lines(), name, PIECE_ROWS)
        else:
            tables = read_rows(start, lines, name, options, is_known, PIECE_ROWS)
    for table in tables:
        if len(table):
            check_size(table)
        yield table


def _blocks(path: Path, name: str, encoding: str | None, zipped: bool) -> Iterator[str]:
    """Whole lines, a few thousand at a time."""
    try:
        with gzip.GzipFile(path) if zipped else io.BufferedReader(io.FileIO(path)) as file:
            encoding = encoding or json.detect_encoding(file.peek(4)[:4])
            text, marks = io.TextIOWrapper(file, encoding, newline="\n"), "\ufeff"
            while block := text.read(_BLOCK_CHARACTERS):
                rest = text.readline(MAX_LINE_CHARACTERS)
                if len(rest) == MAX_LINE_CHARACTERS:
                    raise SixvotesError(f"{name} has a line of over {MAX_LINE_CHARACTERS:,} characters, the limit.")
                if "\0" in block or "\0" in rest:
                    raise SixvotesError(f"{name} is a binary file. Save it as CSV, JSON Lines or Parquet.")
                yield (block + rest).lstrip(marks).rstrip("\x1a")
                marks = ""
    except (UnicodeError, LookupError):
        raise SixvotesError(f"{name} is not {encoding} text. Save it as UTF-8, or pass --encoding.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise SixvotesError(f"{name} is a truncated or damaged gzip file. Copy or download it again.") from None
