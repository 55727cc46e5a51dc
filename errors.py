"""The error for a user's mistake, and the words for its message. Commands print it and exit 2, without a traceback."""

import difflib
import os
import re
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any


class SixvotesError(ValueError):
    """Bad data, settings or models. The message names the file, the row or id, the cause and the remedy.

    The server sends the message to its client too, so it must hold no secret.
    """


def first_line(error: BaseException) -> str:
    """Shorten a library's error, so that it can stand inside a message."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """Return a sentence that names the nearest candidate, to append to a message. It is empty if none is near."""
    nearest = difflib.get_close_matches(word, list(candidates), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or name the extra that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SixvotesError(
            f"This needs {error.name or module}, which could not be imported ({first_line(error)}). "
            f"Run: pip install 'sixvotes[{extra}]'"
        ) from None


def _from_causes(error: BaseException | None, attribute: str) -> Any:
    """Return the attribute from the error, or else from the first of its causes that has it; otherwise None.

    Libraries wrap the server's answer in errors of their own, which often blame the connection.
    """
    while error and getattr(error, attribute, None) in (None, ""):
        error = error.__cause__ or error.__context__
    return getattr(error, attribute, None)


def http_status(error: BaseException) -> int | None:
    """Return the status of the HTTP response behind an error, or None if no server answered."""
    return getattr(_from_causes(error, "response"), "status_code", None)


def hub_reason(error: BaseException) -> str:
    """Say why a request to the Hub failed, in the server's own words where it gave any, and without the token."""
    response = _from_causes(error, "response")
    if response is None:
        reason = first_line(error)
    elif response.status_code == 429:
        # The header reads like `"api";r=0;t=120`, where t is the seconds until the limit is lifted.
        seconds = re.search(r"\bt=(\d+)", response.headers.get("RateLimit", ""))
        wait = f"{seconds[1]} seconds" if seconds else "five minutes"
        reason = f"the Hub's rate limit was reached. Wait {wait}"
        reason += "; the limit is higher with a token, from `hf auth login` or HF_TOKEN"
    else:
        reason = f"HTTP status {response.status_code}"
        headers = response.headers
        # huggingface_hub puts the error in a response's body into `server_message`.
        message = headers.get("X-Error-Message") or _from_causes(error, "server_message") or headers.get("X-Error-Code")
        if message:
            reason += ", " + " ".join(message.split()).rstrip(".")
    if token := os.environ.get("HF_TOKEN"):
        reason = reason.replace(token, "...")
    return re.sub(r"\bhf_[A-Za-z0-9]{20,}", "...", reason)[:400]  # cut last, so that no half of a token stays
