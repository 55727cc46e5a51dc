"""The token for the Hugging Face Hub, and what to say when the Hub refuses."""

import os
import re
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .errors import first_line
from .machine import environment


def signed_in(token: str | None) -> AbstractContextManager[None]:
    """Every library that downloads looks for this variable."""
    return environment(HF_TOKEN=token) if token else nullcontext()


def response_of(error: BaseException | None) -> Any:
    """Libraries wrap the server's answer in errors of their own, which often blame the connection."""
    while error and getattr(error, "response", None) is None:
        error = error.__cause__ or error.__context__
    return getattr(error, "response", None)


def hub_reason(error: BaseException) -> str:
    """In the server's own words, where it gave any."""
    if (response := response_of(error)) is None:
        reason = first_line(error)
    elif response.status_code == 429:
        wait = re.search(r"\bt=(\d+)", response.headers.get("RateLimit", ""))
        reason = f"the Hub's rate limit was reached. Wait {f'{wait[1]} seconds' if wait else 'five minutes'}"
        reason += "; the limit is higher with a token, from `hf auth login` or HF_TOKEN"
    else:
        said = response.headers.get("X-Error-Message") or _server_message(error)
        said = said or response.headers.get("X-Error-Code")
        reason = f"HTTP status {response.status_code}" + (
            f", {' '.join(said.split())[:300].rstrip('.')}" if said else ""
        )
    for token in filter(None, [os.environ.get("HF_TOKEN")]):
        reason = reason.replace(token, "...")
    return re.sub(r"\bhf_[A-Za-z0-9]{20,}", "...", reason)


def _server_message(error: BaseException | None) -> str | None:
    while error and not getattr(error, "server_message", None):
        error = error.__cause__ or error.__context__
    return getattr(error, "server_message", None)
