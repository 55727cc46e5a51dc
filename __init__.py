"""Sexism detection when annotators disagree. The public names load on first use, so this imports no torch."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_PUBLIC = {
    "SixvotesError": ".errors",
    "ReadOptions": ".data_prep.options",
    "read_corpus": ".data_prep.loading",
    "Predictor": ".inference.predictor",
    "load_predictor": ".inference.loading",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name], __name__), name)
