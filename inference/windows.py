"""A long post as overlapping windows, of which the most alarming answers for it, so that padding hides nothing."""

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

    def combine(self, forecasts: Forecasts, rules: Rules) -> Forecasts:
        """A child task follows its parent's window. A task without a NO gets the mean of all."""
        if len(self.posts) == len(self.bounds) - 1:
            return forecasts
        combined = {}
        for name, forecast in forecasts.items():
            leader = parent if (parent := rules[name].task.parent or "") in rules else name
            harmless = forecasts[leader].shares[:, 0]
            chosen = forecast.take(np.array([a + harmless[a:b].argmin() for a, b in pairwise(self.bounds)]))
            combined[name] = chosen if rules[leader].task.can_flag else self._mean(forecast, chosen)
        return combined

    def _mean(self, forecast: Forecast, one_each: Forecast) -> Forecast:
        parts = {name: own for name, own in vars(forecast).items() if own is not None and name != "panels"}
        starts, counts = self.bounds[:-1], np.diff(self.bounds)[:, None]
        means: dict[str, Any] = {name: np.add.reduceat(own, starts) / counts for name, own in parts.items()}
        return replace(one_each, **means)
