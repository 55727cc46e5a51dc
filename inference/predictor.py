"""The interface that every back end shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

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

    def predict(self, texts: str | Iterable[str], decode: str | None = None) -> list[dict[str, Any]]:
        """One object per text, keyed by task. `decode` is `probability`, `icm` or `top`."""
        return list(self.stream([texts] if isinstance(texts, str) else texts, decode))

    def stream(self, texts: Iterable[str], decode: str | None = None) -> Iterator[dict[str, Any]]:
        remaining = iter(texts)
        while window := list(islice(remaining, WINDOW)):
            yield from records(self.forecast(window), self.rules, decode or self.decode)
