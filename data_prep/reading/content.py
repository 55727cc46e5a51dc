"""A file's bytes, unzipped, and those bytes as text."""

import gzip
import io
import json
import re
import sys
import zlib
from pathlib import Path

from ...errors import SixvotesError
from .table import MAX_FILE_BYTES

STANDARD_INPUT = "-"


def read_bytes(path: str | Path, name: str) -> bytes:
    too_large = SixvotesError(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB. Split it.")
    try:
        if str(path) != STANDARD_INPUT and Path(path).stat().st_size > MAX_FILE_BYTES:
            raise too_large
        with sys.stdin.buffer if str(path) == STANDARD_INPUT else Path(path).open("rb") as file:
            buffered = io.BufferedReader(file)  # type: ignore[type-var]
            stream = gzip.GzipFile(fileobj=buffered) if buffered.peek(2).startswith(b"\x1f\x8b") else buffered
            content = io.BytesIO()
            while block := stream.read(2**22):
                if content.write(block) and content.tell() > MAX_FILE_BYTES:
                    raise too_large
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise SixvotesError(f"{name} is a truncated or damaged gzip file. Copy or download it again.") from None
    except IsADirectoryError:
        raise SixvotesError(f"{name} is a folder. Name a file in it.") from None
    except OSError as error:
        raise SixvotesError(f"{name}: {error.strerror}.") from None
    return content.getvalue()


def decode(content: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    """The text and its encoding."""
    chosen = encoding or json.detect_encoding(content)
    # Spreadsheets on Windows save as Windows-1252, which is almost never valid UTF-8 by chance.
    if not encoding and chosen == "utf-8" and content.decode(errors="ignore").isascii() and not content.isascii():
        chosen = "windows-1252"
    try:
        text = content.decode(chosen)
    except LookupError:
        raise SixvotesError(f"--encoding {encoding} is not a known text encoding.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SixvotesError(
            f"{name}, line {line} is not {chosen} text: the file is binary, truncated, or mixes encodings. "
            "Save it as UTF-8, or pass --encoding."
        ) from None
    if "\0" in text or len(re.findall(r"[\x01-\x08\x0e-\x19]", text[:2000])) > max(2, len(text[:2000]) // 50):
        raise SixvotesError(f"{name} is a binary file. Save it as CSV, JSON, JSON Lines, Parquet or xlsx.")
    return text.lstrip("\ufeff").rstrip("\x1a"), chosen
