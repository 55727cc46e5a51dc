"""Data augmentation, for --disguised_copies. A disguised post replaces the plain one, so it costs no extra step.

In each epoch, a training post is shown in one of four forms:

- plain;
- misspelt, as people write to get past a filter;
- padded, which hides it among harmless posts;
- with an ordinary change, such as a link or upper case, which should mean nothing.

A post is **flagged** if most of its voters found it harmful. A post's draws depend only on the seed, the epoch and its
row, so that a resumed run repeats them. Any change in their order changes the model that a seed gives.
"""

import random
import re
from dataclasses import dataclass, replace
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.disguises import TRAINED
from ..data_prep.posts import Post
from ..inference.backends.batching import MOST_SPECIAL_TOKENS, Batcher
from ..metrics.scheme import Bools

# Both tables are [unflagged or flagged post, disguise], and the disguises are misspelt, padded and an ordinary change.
# An entry is multiplied by --disguised_copies, and then stands beside a 1 for the plain post.
#
# How much each disguise counts in the loss, over many epochs. At --disguised_copies 0.25, the misspelt forms of a
# flagged post count 3 * 0.25 times as much as its plain form. So misspelling is learnt as a sign of harm, and an
# ordinary change as no sign. Padding is learnt as a sign against harm, since every further sentence is another chance
# of a false alarm.
LOSS_SHARES = np.array([[0.3, 0.6, 0.12], [3, 0.3, 0.12]])
# How often each disguise is drawn. That does not change what it counts in all: a disguise that is drawn twice as often
# weighs half as much each time. Flagged posts are few, so they are padded more often, at a lower weight.
DRAW_RATES = np.array([[0.3, 0.16, 0.12], [3, 0.8, 0.12]])
# How often each misspelling of `disguises.TRAINED` is drawn, in proportion to the others.
MISSPELLINGS = {"leet": 10, "spacing": 6, "many_typos": 6, "typo": 2, "look_alikes": 1, "invisible": 1, "styled": 1}
TRIES = 10  # to draw a disguise that changes the tokens, and that is not too long
PADDING_MISSES = 5  # padding ends once so many drawn posts did not fit


def _misspelt(text: str, rng: random.Random) -> str:
    [name] = rng.choices(list(MISSPELLINGS), list(MISSPELLINGS.values()))
    changed = TRAINED[name](text)
    if name != "leet" or rng.random() < 0.7:
        return changed
    # In leetspeak, people also leave some letters as they are, and write signs in place of digits.
    signs = {"4": "@", "5": "$", "1": "!"}
    letters = []
    for old, new in zip(text, changed, strict=True):
        letters.append(old if old == new else rng.choice((old, new, signs.get(new, new))))
    return "".join(letters)


def _with_ordinary_change(text: str, rng: random.Random) -> str:
    """Add a random link, a mention or a code such as B52, or change the letter case."""

    def drawn(characters: str, least: int, most: int) -> str:
        return "".join(rng.choices(characters, k=rng.randint(least, most)))

    link = f"https://{drawn(ascii_lowercase, 1, 8)}.{rng.choice(('com', 'co', 'org'))}/"
    link += drawn(ascii_letters + digits, 4, 10)
    code = drawn(ascii_uppercase, 0, 2) + drawn(digits, 1, 3) + drawn(ascii_uppercase, 0, 2)
    word_start = rng.choice([0, *(gap.end() for gap in re.finditer(" ", text))])
    mention = f"@{drawn(ascii_letters, 4, 9)}"
    with_code = f"{text[:word_start]}{code} {text[word_start:]}"
    return rng.choice((f"{text} {link}", f"{mention} {text}", with_code, text.upper(), text.lower()))


def _flagged_and_harmless(corpus: Corpus) -> tuple[Bools, Bools]:
    """Return two masks of [post]: most voters flagged the post in some task, and nobody flagged it in any.

    Only harmless posts serve as padding. If some task has no label that is known to be harmless, as with topics, no
    post counts as harmless, and so none is padded.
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
    weight: float  # a factor on the weights of all the post's targets


class Disguiser:
    """Draws each post's form for an epoch, with a weight that keeps the classes' balance among plain posts.

    Flagged posts are disguised more often than others. So each form's weight is its share of the loss, divided by its
    chance of being drawn. `amount` is the value of --disguised_copies.

    Attributes:
        flagged: Whether each post is flagged, as [post].
        fillers: The texts of the harmless posts, to pad with.
        chances: The probability of each form, as [unflagged or flagged, form]. The plain form is the first.
        weights: The weight of a post in each form, in the same shape. Their expected mean over the corpus is 1, if no
            post is too long to disguise and every disguise succeeds.
        plain_weight: The weight of a post that is too long to disguise, and so is plain in every epoch.
    """

    def __init__(self, corpus: Corpus, amount: float, batcher: Batcher, seed: int) -> None:
        self.posts = corpus.posts
        self.batcher = batcher
        self.seed = seed
        self.flagged, harmless = _flagged_and_harmless(corpus)
        self.fillers = [corpus.texts[row] for row in np.flatnonzero(harmless) if corpus.texts[row].strip()]
        amounts = np.array([amount, amount if self.fillers else 0, amount])  # without fillers, nothing is padded
        shares = np.insert(LOSS_SHARES * amounts, 0, values=1, axis=1)  # with a first column for the plain form
        rates = np.insert(DRAW_RATES * amounts, 0, values=1, axis=1)
        self.chances = rates / rates.sum(axis=1, keepdims=True)
        self.plain_weight = float(1 / shares.sum(axis=1)[self.flagged.astype(int)].mean())
        self.weights = self.plain_weight * shares / np.maximum(self.chances, 1e-9)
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
        changes = (None, _misspelt, self._padded, _with_ordinary_change)  # by form
        [form] = rng.choices(range(len(changes)), self.chances[is_flagged])
        change = changes[form]
        weight = float(self.weights[is_flagged, form])
        if change is None:
            return Augmented(None, weight)
        plain = self._whole_tokens(post)
        for _ in range(TRIES):  # a disguise that the clean-up undoes would teach nothing
            tokens = self._whole_tokens(replace(post, text=change(post.text, rng)))
            if tokens not in (plain, None):
                return Augmented(tokens, weight)
        # The post sits this epoch out. With the disguise's weight, its plain form would count for more than others.
        return Augmented(None, 0.0)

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
        while misses < PADDING_MISSES:
            filler = rng.choice(self.fillers)
            length = max(self._length(filler) - special_tokens, 1)
            if length >= room:
                misses += 1
            else:
                text = f"{filler} {text}" if rng.random() < share_in_front else f"{text} {filler}"
                room -= length
        return text

    def _length(self, text: str) -> int:
        """Count a text's tokens, with the special ones, up to what the model reads at once."""
        [encoding], _ = self.batcher.encode([text])
        return len(encoding)
