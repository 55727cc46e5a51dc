"""The interface that every back end shares."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from ..data_prep.corpus import Corpus
from ..data_prep.loading import posts_by_row
from ..data_prep.posts import Post, Posts, encodable
from ..data_prep.reading.in_memory import is_table, plain
from ..data_prep.reading.table import cell_text, is_blank
from ..errors import SixvotesError
from .answering import Forecasts, Rules, records

logger = logging.getLogger(__name__)

WINDOW = 1024  # posts that are sorted by length together


class Predictor(ABC):
    """A back end supplies `forecast`; labels and scores are derived from it in one place."""

    def __init__(self, rules: Rules, decode: str, context_columns: Sequence[str] = ()) -> None:
        self.rules = rules
        self.decode = decode
        self.context_columns = tuple(context_columns)
        self._warned_of_context = False

    @abstractmethod
    def forecast(self, texts: Posts) -> Forecasts:
        """Each task's calibrated shares and votes, in the order of the posts."""

    def truncated(self, texts: Posts) -> list[bool]:
        """Whether each post, with its context, is longer than the model reads."""
        return [False] * len(texts)

    def predict(self, texts: Any, decode: str | None = None) -> list[dict[str, Any]]:
        """One object per post, keyed by task. `decode` is `probability`, `icm` or `top`.

        A post is a text, or a dict of `text` and its context. Give one or many, or a `Corpus`, DataFrame or Dataset.
        """
        return list(self.stream(texts, decode))

    def stream(self, texts: Any, decode: str | None = None) -> Iterator[dict[str, Any]]:
        if is_table(texts):
            texts = posts_by_row(texts, self.context_columns)
        texts = texts.posts if isinstance(texts, Corpus) else texts
        remaining = map(self._post, [texts] if isinstance(texts, str | Mapping | Post) else texts)
        while window := list(islice(remaining, WINDOW)):
            yield from records(self.forecast(window), self.rules, decode or self.decode)

    def _post(self, given: Any) -> Post | str:
        if isinstance(given, Mapping):
            context = ["text_pair"] if "text_pair" in given else [own for own in self.context_columns if own in given]
            [given] = posts_by_row([given], context)
        has_context = isinstance(given, Post) and bool(given.context)
        if has_context != bool(self.context_columns) and not self._warned_of_context:
            self._warned_of_context = True
            trained = (
                f"with the context {', '.join(self.context_columns)}" if self.context_columns else "without context"
            )
            logger.warning("warning: this model was trained %s, so it reads these posts without any.", trained)
        if isinstance(given, Post):
            return given
        if not isinstance(given, str) and not is_blank(given := plain(given)):  # None is an empty text, as in a file
            raise SixvotesError(f"Expected a text, not a {type(given).__name__}.")
        return encodable(cell_text(given))
