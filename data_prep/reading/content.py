"""A file's bytes, unzipped, and those bytes as lines of text."""

import gzip
import io
import json
import math
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...errors import SixvotesError
from .table import MAX_FILE_BYTES

STANDARD_INPUT = "-"
BLOCK_SIZE = 2**20
ENCODING_SAMPLE = 8 * 2**20  # bytes. A later one that does not fit is refused, with its line.
ENCODINGS = ("utf_8", "cp1252")
WIDE_ENCODINGS = ("utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be")
_NOT_TEXT = "the file is binary, truncated, or mixes encodings. Save it as UTF-8, or pass --encoding."


def lines_of(text: str, line_end: str) -> Iterator[str]:
    """Each ends in \\n. Unlike `str.splitlines`, this leaves a post's form feeds and Unicode separators alone."""
    lines = text.replace("\r\n", "\n").replace(line_end, "\n").removesuffix("\n").split("\n")
    return (line.rstrip("\r") + "\n" for line in lines)


def line_end_of(text: str) -> str:
    """Only old Macs end lines with a carriage return alone. In any other file, one belongs to its cell."""
    return "\r" if re.match(r"[^\r\n]*\r+[^\r\n]", text) else "\n"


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
        names = [name for match in matches for name in match.could_be_from_charset]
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
    path, is_input = Path(source), str(source) == STANDARD_INPUT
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
