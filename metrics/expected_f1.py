"""The answers to a whole set of posts with the highest macro-F1 of the expected counts."""

import numpy as np

from .scheme import Floats, Ints


def _tallies(gold: Floats) -> Floats:
    """[post, answer, part, class]: what this answer adds to the numerator and to the denominator of a class's F1."""
    given = np.eye(gold.shape[1])
    return np.stack([2 * gold * given, gold + given], axis=2)


def _macro(totals: Floats) -> Floats:
    """As in scikit-learn, a class that is neither given nor gold is left out."""
    right, size = totals[..., 0, :], totals[..., 1, :]
    return np.asarray((right / np.maximum(size, 1e-9)).sum(axis=-1) / (size > 1e-9).sum(axis=-1))


def macro_f1(answers: Ints, gold: Floats) -> float:
    """`gold[post, answer, class]` is the chance that the gold is this class, if the post gets this answer."""
    return float(_macro(_tallies(gold)[np.arange(len(gold)), answers].sum(axis=0)))


def best_answers(gold: Floats) -> Ints:
    """A rare class is given at a lower chance than a common one: in a yes-or-no question, from about half its F1 on.

    This climbs from the likeliest answers, and from each constant one, and keeps the best that it reaches.
    """
    tallies = _tallies(gold)
    starts = [np.einsum("pcc->pc", gold).argmax(axis=1), *(np.full(len(gold), own) for own in range(gold.shape[1]))]
    return max((_climb(start, tallies) for start in starts), key=lambda answers: macro_f1(answers, gold))


def _climb(answers: Ints, tallies: Floats) -> Ints:
    posts = np.arange(len(answers))
    while True:
        own = tallies[posts, answers]
        totals, changes = own.sum(axis=0), tallies - own[:, None]
        gains = _macro(totals + changes) - _macro(totals)
        if gains.max() < 1e-12:
            return answers
        # Each post's best change, the most gainful first, for as many posts as gives the most.
        targets, order = gains.argmax(axis=1), np.argsort(-gains.max(axis=1), kind="stable")
        changed = order[: _macro(totals + changes[order, targets[order]].cumsum(axis=0)).argmax() + 1]
        answers[changed] = targets[changed]
