"""A long post as pieces of the length that the model was trained on. Every back end and the model split it here.

The post's odds of harm are the mean of its pieces' odds. One alarming piece still stands out among a few calm ones,
but more pieces are not simply more chances of a false alarm, as they would be if the worst one answered.
"""

from dataclasses import dataclass
from itertools import pairwise

from tokenizers import Tokenizer

MAX_PIECES = 32  # what lies beyond them goes unread
LEAST_SHARE = 1e-9  # of the harmless label, whose inverse is a piece's weight


@dataclass(frozen=True)
class Pieces:
    """These fields are the config's `pieces`."""

    length: int  # in tokens, with the special ones
    before: int  # special tokens, which every piece repeats
    after: int

    @staticmethod
    def of(tokenizer: Tokenizer, length: int) -> "Pieces":
        is_special = [sequence is None for sequence in tokenizer.encode("a").sequence_ids]
        return Pieces(length, is_special.index(False), is_special[::-1].index(False))

    @property
    def room(self) -> int:
        return self.length - self.before - self.after

    @property
    def max_tokens(self) -> int:
        return self.before + MAX_PIECES * self.room + self.after

    def positions(self, tokens: int) -> list[list[int]]:
        """Return where each piece's tokens stand in a post of so many tokens. The pieces are equally long."""
        words = tokens - self.before - self.after
        count = max(-(-words // self.room), 1)
        bounds = [self.before + words * number // count for number in range(count + 1)]
        first, last = range(self.before), range(tokens - self.after, tokens)
        return [[*first, *range(start, end), *last] for start, end in pairwise(bounds)]
