"""Data augmentation, for --disguised_copies. A disguised post replaces the plain one, so it costs no extra step."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.disguises import TRAINED
from ..data_prep.posts import Post
from ..inference.backends.batching import MOST_SPECIAL_TOKENS, Batcher
from ..metrics.scheme import Bools

# Each has a row for harmless and for flagged posts, and a column for misspelling, padding and an ordinary change. They
# are in units of --disguised_copies, beside a plain post's 1. Only a misspelling weighs as a sign of harm. Padding
# weighs against it, since every further sentence is another chance of a false alarm. Flagged posts are few, so
# they are padded more often, and count for less each time.
WEIGHTS = np.array([[0.3, 0.6, 0.12], [3, 0.3, 0.12]])  # in the loss
RATES = np.array([[0.3, 0.16, 0.12], [3, 0.8, 0.12]])  # of being drawn
MISSPELLINGS = {"leet": 10, "spacing": 6, "many_typos": 6, "typo": 2, "look_alikes": 1, "invisible": 1, "styled": 1}
TRIES = 10

Change = Callable[[str, random.Random], str]


def _misspelt(text: str, rng: random.Random) -> str:
    [name] = rng.choices(list(MISSPELLINGS), list(MISSPELLINGS.values()))
    changed = TRAINED[name](text)
    if name != "leet" or rng.random() < 0.7:
        return changed
    # People also leave some letters as they are, and write @ and $.
    signs = {"4": "@", "5": "$", "1": "!"}
    letters = []
    for old, new in zip(text, changed, strict=True):
        letters.append(old if old == new else rng.choice((old, new, signs.get(new, new))))
    return "".join(letters)


def _with_ordinary_change(text: str, rng: random.Random) -> str:
    def drawn(characters: str, least: int, most: int) -> str:
        return "".join(rng.choices(characters, k=rng.randint(least, most)))

    link = f"https://{drawn(ascii_lowercase, 1, 8)}.{rng.choice(('com', 'co', 'org'))}/"
    link += drawn(ascii_letters + digits, 4, 10)
    code = drawn(ascii_uppercase, 0, 2) + drawn(digits, 1, 3) + drawn(ascii_uppercase, 0, 2)
    at = rng.choice([0, *(gap.end() for gap in re.finditer(" ", text))])
    mention = f"@{drawn(ascii_letters, 4, 9)}"
    return rng.choice(
        (f"{text} {link}", f"{mention} {text}", f"{text[:at]}{code} {text[at:]}", text.upper(), text.lower())
    )


def _flagged_and_harmless(corpus: Corpus) -> tuple[Bools, Bools]:
    """Mark the posts that most voters flagged, and that nobody flagged.

    Where a task has no label that is known to be harmless, as with topics, no post is harmless. All posts are then
    disguised alike, and none is padded.
    """
    flagged = np.zeros(len(corpus), dtype=bool)
    harmless = corpus.labelled
    for name, gold in corpus.gold.items():
        task = corpus.tasks[name]
        if not task.can_flag:
            harmless[:] = False
        elif not task.parent:
            flags = gold.voters - gold.counts[:, task.harmless_column]
            flagged |= 2 * flags > gold.voters
            harmless &= flags == 0
    return flagged, harmless


@dataclass(frozen=True)
class Augmented:
    """A training post as one epoch has it, with its weight in the loss."""

    tokens: list[int] | None  # None for the post as it is
    weight: float


class Disguiser:
    """Draws disguises. A weight makes up for how often each is drawn, so the share of flagged posts stays the same."""

    def __init__(self, corpus: Corpus, amount: float, batcher: Batcher, seed: int) -> None:
        self.posts = corpus.posts
        self.batcher = batcher
        self.seed = seed
        self.flagged, harmless = _flagged_and_harmless(corpus)
        self.fillers = [corpus.texts[row] for row in np.flatnonzero(harmless) if corpus.texts[row].strip()]
        amounts = amount * np.array([1, bool(self.fillers), 1])
        weights, rates = (np.insert(table * amounts, 0, 1, axis=1) for table in (WEIGHTS, RATES))
        self.chances = rates / rates.sum(axis=1, keepdims=True)
        self.plain_weight = float(1 / weights.sum(axis=1)[self.flagged.astype(int)].mean())
        self.weights = self.plain_weight * weights / np.maximum(self.chances, 1e-9)
        # Padding leaves the context its room, with the special tokens between the two.
        self.context_tokens = batcher.least_context + MOST_SPECIAL_TOKENS if batcher.least_context else 0
        self.is_too_long = [bool(encoding.overflowing) for encoding in batcher.encode(self.posts)[0]]

    def augment(self, row: int, epoch: int) -> Augmented:
        """Draw a post's disguise, if any. The draw depends only on the seed, the row and the epoch."""
        if self.is_too_long[row]:
            return Augmented(None, self.plain_weight)
        rng = random.Random(f"{self.seed} {epoch} {row}")
        post = self.posts[row]
        is_flagged = int(self.flagged[row])
        changes: list[Change | None] = [None, _misspelt, self._padded, _with_ordinary_change]
        [kind] = rng.choices(range(len(changes)), self.chances[is_flagged])
        change = changes[kind]
        weight = float(self.weights[is_flagged, kind])
        if change is None:
            return Augmented(None, weight)
        plain = self._whole_tokens(post)
        for _ in range(TRIES):  # a disguise that the clean-up undoes would teach nothing
            tokens = self._whole_tokens(replace(post, text=change(post.text, rng)))
            if tokens not in (plain, None):
                return Augmented(tokens, weight)
        return Augmented(None, 0.0)  # or else the plain post would count for more than others

    def _whole_tokens(self, post: Post) -> list[int] | None:
        """Encode a post, or give None if it is longer than the model reads at once."""
        [encoding], _ = self.batcher.encode([post])
        return None if encoding.overflowing else encoding.ids

    def _padded(self, text: str, rng: random.Random) -> str:
        """Hide the text among harmless posts. Half of the time, they fill all that the model reads at once."""
        limit = self.batcher.max_length - self.context_tokens
        room = rng.choice((limit, rng.randint(limit // 3, limit))) - self._length(text)
        share_in_front = rng.random()
        special_tokens = self._length("")
        misses = 0
        while misses < TRIES // 2:
            filler = rng.choice(self.fillers)
            length = max(self._length(filler) - special_tokens, 1)
            if length >= room:
                misses += 1
            else:
                text = f"{filler} {text}" if rng.random() < share_in_front else f"{text} {filler}"
                room -= length
        return text

    def _length(self, text: str) -> int:
        return len(self.batcher.encode([text])[0][0])
