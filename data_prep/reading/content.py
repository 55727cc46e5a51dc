"""A file's bytes, unzipped, and those bytes as lines of text."""

import gzip
import io
import json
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
_NOT_TEXT = "the file is binary, truncated, or mixes encodings. Save it as UTF-8, or pass --encoding."


def lines_of(text: str) -> Iterator[str]:
    """Each ends in \\n. Unlike `str.splitlines`, this leaves a post's form feeds and Unicode separators alone."""
    return (match[1] + "\n" for match in re.finditer(r"(?!\Z)([^\r\n]*)(?:\r{0,2}\n|\r|\Z)", text))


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
        """Told from the start and the first block that is not ASCII, so that no file is held in memory for it."""
        from bs4.dammit import UnicodeDammit  # slow to import, and --text needs no file

        with self.open() as file:
            sample = file.read(4) + next(
                (own for own in iter(lambda: file.read(BLOCK_SIZE), b"") if not own.isascii()), b""
            )
            while not sample[-2:].isascii() and (rest := file.read(2)):  # to the end of a character
                sample += rest
        found = UnicodeDammit(
            sample or b" ", user_encodings=[json.detect_encoding(sample), "windows-1252"]
        ).original_encoding
        if not str(found).startswith("utf") and not sample.decode(errors="ignore").isascii():
            raise SixvotesError(f"{self.name} is only partly UTF-8: {_NOT_TEXT}")
        return found or "utf-8"

    def blocks(self, encoding: str) -> Iterator[str]:
        """Whole lines, many at a time."""
        line = 1
        try:
            with self.open() as file:
                text = io.TextIOWrapper(file, encoding, "surrogateescape", newline="\n")
                while block := text.read(BLOCK_SIZE) + text.readline(MAX_FILE_BYTES):
                    if found := re.search("[\0\udc80-\udcff]", block):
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
