"""The error for a user's mistake. Commands print it and exit 2, without a traceback."""

import difflib
from collections.abc import Iterable
from importlib import import_module
from typing import Any


class SixvotesError(ValueError):
    """Its message names the file, the row or id, the cause and the remedy."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to stand inside a message."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """Return a sentence that names the nearest candidate, to append to a message. It is empty if none is near."""
    nearest = difflib.get_close_matches(word, list(candidates), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def import_extra(module: str, extra: str) -> Any:
    """An optional library."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SixvotesError(
            f"This needs {error.name or module}, which is not installed. Run: pip install 'sixvotes[{extra}]'"
        ) from None
