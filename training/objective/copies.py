"""Disguised copies of training posts, which keep their votes."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...data_prep.corpus import Corpus
from ...data_prep.disguises import TRAINED
from ...data_prep.posts import Post

PADDED_SHARE = 0.3  # of the copies
TRIES = 20
WEIGHTS = [4 if name == "many_typos" else 1 for name in TRAINED]  # which hide the most, and no clean-up undoes


def harmless_texts(corpus: Corpus) -> list[str]:
    """The posts to which every voter said NO, in every task that they have. Other tasks leave no padding safe."""
    roots = [task for task in corpus.tasks.values() if not task.parent]
    if not all(task.can_flag for task in roots):
        return []
    golds = [corpus.gold[task.name] for task in roots]
    voters, flags = sum(gold.voters for gold in golds), sum(gold.yes for gold in golds)
    return [text for text, keep in zip(corpus.texts, (voters > 0) & (flags == 0), strict=True) if keep]  # type: ignore[arg-type]


def _originals(corpus: Corpus, rows: Sequence[int], count: int, chance: random.Random) -> Iterator[int]:
    """Half of them are posts that most voters flagged. Those are few, and only they have something to hide."""
    is_flagged = np.zeros(len(corpus), dtype=bool)
    for task in corpus.tasks.values():
        if task.can_flag and not task.parent:
            is_flagged |= 2 * corpus.gold[task.name].yes > corpus.gold[task.name].voters
    groups = [group for wanted in (True, False) if (group := [row for row in rows if is_flagged[row] == wanted])]
    for place, group in enumerate(groups):
        rounds, rest = divmod((count + place) // len(groups), len(group))
        yield from group * rounds + chance.sample(group, rest)


def _padded(text: str, harmless: Sequence[str], fits: Callable[[str], bool], chance: random.Random) -> str:
    """The post is never cut, since its votes must stay true of what the model reads."""
    in_front = chance.choice((0, 0.5, 1, 1))
    for other in chance.choices(harmless, k=chance.randint(1, 12)):
        longer = f"{other} {text}" if chance.random() < in_front else f"{text} {other}"
        text = longer if fits(longer) else text
    return text


def disguised_copies(
    corpus: Corpus, rows: Sequence[int], per_post: float, tokens: Callable[[Post], list[int] | None], seed: int
) -> list[tuple[int, Post]]:
    """Each with the row of its original. `tokens` gives None for a post that is too long.

    A disguise that the clean-up undoes would teach nothing, so another is tried.
    """
    chance, count = random.Random(seed), round(per_post * len(rows))
    if not count:
        return []
    posts, harmless, copies = corpus.posts, harmless_texts(corpus), []
    for row in _originals(corpus, rows, count, chance):
        post, plain = posts[row], tokens(posts[row])
        is_padded = bool(harmless) and chance.random() < PADDED_SHARE
        for _ in range(TRIES if plain else 0):
            if is_padded:
                text = _padded(post.text, harmless, lambda text: bool(tokens(replace(post, text=text))), chance)  # noqa: B023
            else:
                text = chance.choices(list(TRAINED.values()), WEIGHTS)[0](post.text)
            if tokens(copy := replace(post, text=text)) not in (plain, None):
                copies.append((row, copy))
                break
    return copies
