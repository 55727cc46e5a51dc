"""The answers to a whole set of posts with the highest macro-F1 of the expected counts."""

import numpy as np

from .scheme import Floats, Ints


def _tallies(gold: Floats) -> Floats:
    """Return [post, answer, part, class]: what the answer adds to the numerator and denominator of a class's F1."""
    given = np.eye(gold.shape[1])
    return np.stack([2 * gold * given, gold + given], axis=2)


def _macro_f1_of_totals(totals: Floats) -> Floats:
    """Average F1 over the classes. As in scikit-learn, a class that is neither given nor gold is left out."""
    right, size = totals[..., 0, :], totals[..., 1, :]
    return np.asarray((right / np.maximum(size, 1e-9)).sum(axis=-1) / (size > 1e-9).sum(axis=-1))


def macro_f1(answers: Ints, gold: Floats) -> float:
    """Score the answers. `gold[post, answer, class]` is the chance that the class is gold, given that answer."""
    return float(_macro_f1_of_totals(_tallies(gold)[np.arange(len(gold)), answers].sum(axis=0)))


def best_answers(gold: Floats) -> Ints:
    """Search for the answers with the highest macro-F1.

    A rare class is given at a lower chance than a common one: in a yes-or-no question, from about half its F1 on. The
    search climbs from the likeliest answers, and from each constant answer, and keeps the best that it reaches.
    """
    tallies = _tallies(gold)
    likeliest = np.einsum("pcc->pc", gold).argmax(axis=1)
    starts = [likeliest, *(np.full(len(gold), answer) for answer in range(gold.shape[1]))]
    return max((_climb(start, tallies) for start in starts), key=lambda answers: macro_f1(answers, gold))


def _climb(answers: Ints, tallies: Floats) -> Ints:
    posts = np.arange(len(answers))
    while True:
        current = tallies[posts, answers]
        totals, changes = current.sum(axis=0), tallies - current[:, None]
        gains = _macro_f1_of_totals(totals + changes) - _macro_f1_of_totals(totals)
        if gains.max() < 1e-12:
            return answers
        # Each post's best change, the most gainful first, for as many posts as gives the most.
        targets, order = gains.argmax(axis=1), np.argsort(-gains.max(axis=1), kind="stable")
        changed = order[: _macro_f1_of_totals(totals + changes[order, targets[order]].cumsum(axis=0)).argmax() + 1]
        answers[changed] = targets[changed]
