"""`--long_posts windows`: a long post as overlapping windows, of which the most alarming answers for it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ..data_prep.posts import Posts
from ..metrics.forecast import Forecast
from ..metrics.scheme import Ints
from .answering import Forecasts, Rules

MAX_CHARACTERS = 100_000  # of one post; the rest is cut
LONG = 0.75  # of the length that the model reads; padding could hide a short post in what still fits
SLACK = 2  # tokens: a window that starts inside a word may tokenize differently
SHORTEST_SENTENCE = 5  # tokens: fewer say too little to be judged alone
# Up to a stop and any closing quote, unless it is inside a word or an address. Other scripts' stops need no space.
_SENTENCE = re.compile(
    r"\S.*?(?:[.!?\u2026][\"')\u201d\u2019\u00bb]?(?=\s)|[\u3002\uff01\uff1f\u061f\u06d4\u0964]|$)", re.MULTILINE
)


def spans(text: str, tokenizer: Tokenizer, max_length: int) -> list[str]:
    """Each starts in the middle of the one before. Half-size ones and single sentences follow: padding dilutes less."""
    room = max_length - tokenizer.num_special_tokens_to_add(False)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    offsets = tokenizer.encode(text[:MAX_CHARACTERS], add_special_tokens=False).offsets
    if len(offsets) <= min(LONG * max_length, room):
        return [text]
    full, half = max(room - SLACK, 2), max(room // 2 - SLACK, 2)
    windows, sizes = ([text], [half]) if len(offsets) <= room else ([], [full, half])
    for size in sizes:
        starts = [*range(0, len(offsets) - size, size // 2), max(len(offsets) - size, 0)]
        windows += [text[offsets[start][0] : offsets[min(start + size, len(offsets)) - 1][1]] for start in starts]
    sentences = [own for own in _SENTENCE.findall(text[:MAX_CHARACTERS]) if own != text]
    each = zip(sentences, tokenizer.encode_batch(sentences, add_special_tokens=False), strict=True)
    return windows + [sentence for sentence, tokens in each if SHORTEST_SENTENCE <= len(tokens) <= full]


@dataclass(frozen=True)
class Windows:
    posts: Posts  # every window, as a post
    bounds: Ints  # where each post's windows start, and where the last one's end

    @staticmethod
    def whole(posts: Posts) -> "Windows":
        return Windows(posts, np.arange(len(posts) + 1))

    @staticmethod
    def of(each: Sequence[Posts]) -> "Windows":
        return Windows([window for own in each for window in own], np.cumsum([0, *map(len, each)]))

    def answering(self, forecasts: Forecasts, rules: Rules, task: str) -> Ints | None:
        """Each post's most alarming window. A child task follows its parent, and a task without a NO has none."""
        leader = parent if (parent := rules[task].task.parent or "") in rules else task
        if (column := rules[leader].window_column) is None:
            return None
        harmless = forecasts[leader].shares[:, column]
        return np.array([start + harmless[start:end].argmin() for start, end in pairwise(self.bounds)])

    @property
    def is_whole(self) -> bool:
        return len(self.posts) == len(self.bounds) - 1

    def combine(self, forecasts: Forecasts, rules: Rules) -> Forecasts:
        """From a row for each window to one for each post. Where no window answers, their mean does."""
        if self.is_whole:
            return forecasts
        combined = {}
        for name, forecast in forecasts.items():
            rows = self.answering(forecasts, rules, name)
            combined[name] = self._mean(forecast) if rows is None else forecast.take(rows)
        return combined

    def _mean(self, forecast: Forecast) -> Forecast:
        parts = {name: own for name, own in vars(forecast).items() if own is not None and name != "panels"}
        starts, counts = self.bounds[:-1], np.diff(self.bounds)[:, None]
        means: dict[str, Any] = {name: np.add.reduceat(own, starts) / counts for name, own in parts.items()}
        return replace(forecast.take(starts), **means)
