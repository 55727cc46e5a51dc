"""A long post as pieces of the length that the model was trained on. Training and prediction split and weigh it here.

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
LEAST_SHARE = 1e-9


def odds_weights(harmless_shares: Any) -> Any:
    """Return the pieces' weights under which the mean of their shares has the mean of their odds of harm.

    `harmless_shares` is an array or a tensor, with each piece's share of the harmless label.
    """
    return 1 / harmless_shares.clip(min=LEAST_SHARE)


@dataclass(frozen=True)
class Pieces:
    """These fields are the config's `pieces`. Every piece repeats the post's special tokens and its context."""

    length: int  # in tokens, with the special ones
    before: int  # special tokens
    after: int
    longest_tail: int = 0  # the most tokens that follow a long post with context: that context, and special tokens

    @staticmethod
    def of(tokenizer: Tokenizer, length: int, least_context: int = 0) -> "Pieces":
        is_special = [sequence is None for sequence in tokenizer.encode("a").sequence_ids]
        before = is_special.index(False)
        after = is_special[::-1].index(False)
        longest_tail = least_context + tokenizer.num_special_tokens_to_add(True) - before
        return Pieces(length, before, after, longest_tail if least_context else 0)

    @property
    def max_tokens(self) -> int:
        room = self.length - self.before - self.after
        return self.before + MAX_PIECES * room + self.after

    def positions(self, ids: Sequence[int]) -> list[list[int]]:
        """Return where each piece's tokens stand among a post's token ids. The pieces are equally long."""
        end = self._end_of_post(ids)
        first = range(self.before)
        last = range(end, len(ids))
        words = end - self.before
        room = self.length - len(first) - len(last)
        count = max(math.ceil(words / room), 1)
        bounds = [self.before + words * number // count for number in range(count + 1)]
        return [[*first, *range(start, stop), *last] for start, stop in pairwise(bounds)]

    def _end_of_post(self, ids: Sequence[int]) -> int:
        """Return the place of the separator that follows the post's own tokens. The same token ends the context."""
        last_separator = len(ids) - self.after
        if self.after:
            for place in range(max(len(ids) - self.longest_tail, self.before), last_separator):
                if ids[place] == ids[last_separator]:
                    return place
        return last_separator
