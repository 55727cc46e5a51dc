"""A long post as pieces of the length that the model was trained on. Training and prediction split and weigh it here.

A **piece** is a run of the post's tokens, with the special tokens and any context around it. In `inference/`, a piece
is one kind of **segment**, which is the word there for anything that the network reads at once.

The post's odds of harm are the mean of its pieces' odds. One alarming piece still stands out among a few calm ones,
but more pieces are not simply more chances of a false alarm, as they would be if the worst one answered.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from tokenizers import Tokenizer

MAX_PIECES = 32  # a post is read up to the tokens that would fill so many pieces
LEAST_SHARE = 1e-9  # keeps a piece's weight finite


def odds_weights(harmless_shares: Any) -> Any:
    """Return a weight for each piece, from an array or a tensor with each piece's share h of the harmless label.

    A piece's odds of harm are (1 - h) / h. Under the weights 1 / h, the weighted mean of the pieces' shares has the
    plain mean of their odds. The weights do not sum to one.
    """
    return 1 / harmless_shares.clip(min=LEAST_SHARE)


@dataclass(frozen=True)
class Pieces:
    """How a model splits a post. These fields are stored, as the config's `pieces`.

    In `[CLS] post [SEP] context [SEP]`, `before` and `after` are 1, and the **tail** is all that follows the post.
    Every piece has the same first tokens and the same tail, around its own part of the post.
    """

    length: int  # the most tokens in a piece, all included
    before: int  # how many special tokens precede a text
    after: int  # how many follow it
    longest_tail: int = 0  # the most tokens in a long post's tail; 0 for a model that reads no context

    @staticmethod
    def of(tokenizer: Tokenizer, length: int, least_context: int = 0) -> "Pieces":
        """Measure a tokenizer's special tokens. `least_context` is how many tokens of context a long post keeps."""
        sequence_ids = tokenizer.encode("a").sequence_ids  # 0 for the text's own tokens, and None for special ones
        before = sequence_ids.index(0)
        after = sequence_ids[::-1].index(0)
        longest_tail = least_context + tokenizer.num_special_tokens_to_add(True) - before
        return Pieces(length, before, after, longest_tail if least_context else 0)

    @property
    def max_tokens(self) -> int:
        """Return how many tokens of a post are read in all, with the special ones."""
        room = self.length - self.before - self.after
        return self.before + MAX_PIECES * room + self.after

    def positions(self, ids: Sequence[int]) -> list[list[int]]:
        """Return for each piece where its tokens stand in `ids`, which are one post's token ids without padding.

        There are as few pieces as possible, and their lengths differ by at most one token.
        """
        end = self._end_of_post(ids)
        tail = range(end, len(ids))
        post_tokens = end - self.before
        room = self.length - self.before - len(tail)
        count = max(math.ceil(post_tokens / room), 1)
        bounds = [self.before + post_tokens * number // count for number in range(count + 1)]
        return [[*range(self.before), *range(start, stop), *tail] for start, stop in pairwise(bounds)]

    def _end_of_post(self, ids: Sequence[int]) -> int:
        """Return the place where the tail starts.

        The separator that ends the post is the same token that ends the context, so this looks for the first such token
        among the last `longest_tail`. If there is none before the final one, the post has no context.
        """
        last_separator = len(ids) - self.after
        if self.after:
            for place in range(max(len(ids) - self.longest_tail, self.before), last_separator):
                if ids[place] == ids[last_separator]:
                    return place
        return last_separator
