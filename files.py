"""Write output safely. The functions here keep three promises:

- Two processes never write the same output. `sole_writer` locks a folder, and `claimed_files` single files.
- A file is whole or absent, even after a crash. `replacing` writes it under another name, and then renames it.
- Text from users' data stays text. It is escaped so that no spreadsheet, terminal or Markdown viewer acts on it.
"""

import html
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from .errors import SixvotesError


def cache_folder() -> Path:
    """Return the folder in which downloaded data sets and the detector are kept."""
    from huggingface_hub import constants

    return Path(os.environ.get("SIXVOTES_CACHE") or Path(constants.HF_HOME) / "sixvotes").expanduser()


def files_in(folder: Path, *patterns: str) -> list[Path]:
    """Return the paths in the folder that match any of the glob patterns, in the order of the patterns."""
    return list(chain.from_iterable(map(folder.glob, patterns)))


def is_stream(path: Path) -> bool:
    """Tell whether the path is a device or a pipe, such as /dev/stdout, which must be written to and not replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


@contextmanager
def _locked(lock_file: Path, guarded: Path) -> Iterator[None]:
    """Hold the lock for the block, or refuse if another process does. `guarded` is the output that it protects.

    The operating system releases the lock if its process dies. Folders that were made to hold the lock file are removed
    again if they are still empty.
    """
    from filelock import FileLock, Timeout

    for parent in lock_file.parents:
        if parent.is_file():
            raise SixvotesError(f"{parent} is a file. Give a folder.")
    new_folders = [path for path in lock_file.parents if not path.exists()]
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise SixvotesError(
            f"Another process is writing to {guarded}. Wait for it, or write elsewhere. To share one job between "
            "processes, start them with `accelerate launch --multi_gpu --num_processes N`."
        ) from None
    try:
        yield
    finally:
        # The file is removed before the release, after which another process may hold it. Windows forbids removing it
        # now, but there the release does so.
        with suppress(OSError):
            lock_file.unlink()
        lock.release()
        with suppress(OSError):  # the innermost comes first, and the first that is not empty ends the loop
            for folder in new_folders:
                folder.rmdir()


def sole_writer(folder: Path) -> AbstractContextManager[None]:
    """Lock a folder for the block. Refuse it if another process is at work there."""
    return _locked(folder / ".sixvotes.lock", folder)


@contextmanager
def claimed_files(paths: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> Iterator[None]:
    """Lock the files at `paths`, which a command will write, for the block. Devices and pipes need no lock.

    A path is refused if it is one of the `inputs`. Without `overwrite`, so is a file that exists and is not empty.
    """
    inputs = [path for path in inputs if path.is_file()]
    with ExitStack() as locks:
        for path in paths:
            if is_stream(path):
                continue
            if path.is_dir():
                raise SixvotesError(f"{path} is a folder. Give the name of a file.")
            # A long name is cut, so that the lock's name stays within the usual limit of 255.
            locks.enter_context(_locked(path.with_name(f".sixvotes.{path.name[-200:]}.lock"), path))
            if path.is_file() and any(map(path.samefile, inputs)):
                raise SixvotesError(f"{path} is the input, or one of its files. Write the output elsewhere.")
            if path.is_file() and path.stat().st_size and not overwrite:
                raise SixvotesError(f"{path} exists. Choose another name, or pass --overwrite.")
        yield


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to. If the block succeeds, that file replaces `path`, and takes its permissions.

    A device or a pipe cannot be replaced, so it is yielded itself.
    """
    if is_stream(path):
        yield path
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        if path.is_file():
            # The old file may be private, so only the owner can read the new one until it has the old permissions.
            scratch.touch(0o600)
        yield scratch
        if path.is_file():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def share_weights(folder: Path) -> None:
    """Give a model's weights the permissions of its config. safetensors writes them for their owner alone."""
    for weights in folder.glob("*.safetensors"):
        shutil.copymode(folder / "config.json", weights)


def write_text(path: Path, text: str) -> None:
    """Write a file in UTF-8, whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def to_json(value: Any, indent: int | None = 2) -> str:
    """Return strict JSON, which has no NaN. Letters outside ASCII stay as they are."""
    return json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False)


def write_json(path: Path, value: Any) -> None:
    write_text(path, to_json(value) + "\n")


def spreadsheet_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula, so that it stays text.

    A cell that already has apostrophes before such a start gets one more, so that reading it back does not shorten it.
    """
    starts_like_formula = re.match(r"'*[=+\-@\t\r]", cell)
    is_number = re.fullmatch(r"[+-]?[\d.]*", cell)
    return f"'{cell}" if starts_like_formula and not is_number else cell


def from_spreadsheet_text(cell: str) -> str:
    """Undo `spreadsheet_text`: drop the first character only if it is an apostrophe which that function would add."""
    return cell[1:] if spreadsheet_text(cell[1:]) == cell else cell


def for_terminal(text: str) -> str:
    """Blank out control characters, so that users' escape sequences cannot act on a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)


def markdown_text(text: str) -> str:
    """Escape a text so that it shows as it is, on one line: no tags, links, emphasis or new table cells."""
    one_line = " ".join(for_terminal(text).split())
    # An underscore inside a word is no emphasis, so it needs no backslash.
    markup = r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(markup, r"\\\g<0>", html.escape(one_line, quote=False))
