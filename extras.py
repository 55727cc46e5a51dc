"""Optional libraries: a missing one says what to install."""

from importlib import import_module
from typing import Any

from .errors import SixvotesError


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise SixvotesError(
            f"This needs {error.name or module}, which is not installed. Run: pip install 'sixvotes[{extra}]'"
        ) from None
