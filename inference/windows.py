"""The parts in which long posts are read, and one forecast from theirs. `spans` are those of `--long_posts windows`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ..data_prep.posts import Posts
from ..metrics.scheme import Floats, Ints
from ..modeling.pieces_sixvotes import LEAST_SHARE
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
    """Cut a long text into windows, each of which starts in the middle of the one before.

    Half-size windows and single sentences follow, because harmless padding dilutes them less.
    """
    room = max_length - tokenizer.num_special_tokens_to_add(False)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    offsets = tokenizer.encode(text[:MAX_CHARACTERS], add_special_tokens=False).offsets
    if len(offsets) <= min(LONG * max_length, room):
        return [text]
    full, half = max(room - SLACK, 2), max(room // 2 - SLACK, 2)
    fits = len(offsets) <= room
    windows = [text] if fits else []
    sizes = [half] if fits else [full, half]
    for size in sizes:
        starts = [*range(0, len(offsets) - size, size // 2), max(len(offsets) - size, 0)]
        windows += [text[offsets[start][0] : offsets[min(start + size, len(offsets)) - 1][1]] for start in starts]
    sentences = [sentence for sentence in _SENTENCE.findall(text[:MAX_CHARACTERS]) if sentence != text]
    encoded = zip(sentences, tokenizer.encode_batch(sentences, add_special_tokens=False), strict=True)
    return windows + [sentence for sentence, tokens in encoded if SHORTEST_SENTENCE <= len(tokens) <= full]


@dataclass(frozen=True)
class Windows:
    posts: Posts  # every window, as a post
    bounds: Ints  # where each post's windows start, and where the last one's end
    by_odds: bool = False  # for the pieces of a post that is read whole; or else the most alarming window answers

    @staticmethod
    def whole(posts: Posts) -> "Windows":
        return Windows(posts, np.arange(len(posts) + 1))

    @staticmethod
    def of(by_post: Sequence[Posts], by_odds: bool = False) -> "Windows":
        posts = [window for windows in by_post for window in windows]
        return Windows(posts, np.cumsum([0, *map(len, by_post)]), by_odds)

    @property
    def is_whole(self) -> bool:
        return len(self.posts) == len(self.bounds) - 1

    def weights(self, forecasts: Forecasts, rules: Rules, task: str) -> Floats:
        """Return each window's weight in its post's forecast. If no label is known to be harmless, all are equal."""
        definition, weights = rules[task].task, np.ones(len(self.posts))
        leader = definition.parent if definition.parent and definition.parent in rules else task
        if self.by_odds and definition.can_flag:
            # With these weights, the mean of the shares has the mean of the odds.
            weights = 1 / np.maximum(forecasts[task].shares[:, definition.harmless_column], LEAST_SHARE)
        elif not self.by_odds and (column := rules[leader].window_column) is not None:
            harmless, weights = forecasts[leader].shares[:, column], np.zeros(len(self.posts))
            weights[[start + harmless[start:end].argmin() for start, end in pairwise(self.bounds)]] = 1
        return weights / np.repeat(self.sums(weights), np.diff(self.bounds))

    def sums(self, values: Floats) -> Floats:
        """Add up a row for each window into a row for each post."""
        return np.add.reduceat(values, self.bounds[:-1])

    def combine(self, forecasts: Forecasts, rules: Rules) -> Forecasts:
        if self.is_whole:
            return forecasts
        combined = {}
        for name, forecast in forecasts.items():
            weights = self.weights(forecasts, rules, name)[:, None]
            parts = {key: part for key, part in vars(forecast).items() if part is not None and key != "panels"}
            means: dict[str, Any] = {key: self.sums(weights * part).clip(0, 1) for key, part in parts.items()}
            combined[name] = replace(forecast.take(self.bounds[:-1]), **means)
        return combined
