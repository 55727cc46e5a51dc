"""The interface that every back end shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from ..data_prep.reading.table import cell_text, is_blank
from ..errors import SixvotesError
from .answering import Forecasts, Rules, records

WINDOW = 1024  # texts that are sorted by length together


class Predictor(ABC):
    """A back end supplies `forecast`; labels and scores are derived from it in one place."""

    def __init__(self, rules: Rules, decode: str) -> None:
        self.rules = rules
        self.decode = decode

    @abstractmethod
    def forecast(self, texts: Sequence[str]) -> Forecasts:
        """Each task's calibrated shares and votes, in the order of the texts."""

    def truncated(self, texts: Sequence[str]) -> list[bool]:
        """Whether each text is longer than the model reads."""
        return [False] * len(texts)

    def predict(self, texts: str | Iterable[str | None], decode: str | None = None) -> list[dict[str, Any]]:
        """One object per text, keyed by task. `decode` is `probability`, `icm` or `top`."""
        return list(self.stream(texts, decode))

    def stream(self, texts: str | Iterable[str | None], decode: str | None = None) -> Iterator[dict[str, Any]]:
        if hasattr(texts, "columns") or hasattr(texts, "column_names"):
            raise SixvotesError("Expected texts, not a table. Give its column of texts.")
        remaining = map(_as_text, [texts] if isinstance(texts, str) else texts)
        while window := list(islice(remaining, WINDOW)):
            yield from records(self.forecast(window), self.rules, decode or self.decode)


def _as_text(text: object) -> str:
    """None and NaN are empty texts, as in a file."""
    if not isinstance(text, str) and not is_blank(text):
        raise SixvotesError(f"Expected a text, not a {type(text).__name__}.")
    return cell_text(text)
