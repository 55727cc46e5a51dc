"""Where to cut a score: for a precision or a recall that will hold on new posts, or for a budget of reviews.

A **cut** is a threshold: the posts that score at least as high are flagged. For a precision, the **tries** are the
flagged posts, and for a recall the harmful ones. The **hits** are the tries that are both. `sample.py` explains
weights, strata and skipped posts.

The functions share these arguments:
    scores: [posts] The model's score for the label.
    truth: [posts] The share of the votes that choose the label.
    confidence: How likely it must be that the target is reached again on a new sample of the same size.
    sample: The posts' weights. Without it, they are an even sample of the traffic. A post that the reviewers skipped
        counts against the target.
"""

import numpy as np
import scipy  # which loads its slow parts on first use

from .sample import Sample
from .scheme import Bools, Floats, Ints

NEVER = 2.0  # a cut that no score reaches
_MOST_CUTS = 500  # no more are tried


def _all_cuts(scores: Floats) -> tuple[Floats, Ints, Ints]:
    """List a cut halfway between each two different scores, and one between the lowest and 0. The highest is first.

    Returns:
        cuts: [cuts]
        order: [posts] The rows by falling score.
        last: [cuts] The place in `order` of the last post that each cut flags. So `np.cumsum(values[order])[last]` sums
            some values over each cut's flagged posts.
    """
    order = np.argsort(-scores, kind="stable")
    ranked = np.append(scores[order], 0)
    last = np.flatnonzero(ranked[:-1] > ranked[1:])
    return (ranked[last] + ranked[last + 1]) / 2, order, last


def _chance_to_repeat(
    hits: Floats, tries: Floats, squares: Floats | float, unseen_weight: Floats | float, rate: float
) -> Floats:
    """Return [cuts]: the chance that the same number of new tries has at least this `rate` of hits.

    That is a beta-binomial tail. A confidence bound on the true rate would ignore that the new tries vary too.

    Args:
        hits, tries: [cuts] Sums of weights.
        squares: The sum of the tries' squared weights. Uneven weights count as fewer tries (Kish's effective size).
        unseen_weight: To be cautious, one more miss is assumed. It weighs this much, or one effective try if more.
        rate: The share of the tries that must be hits.
    """
    unit = squares / tries  # the weight of one effective try
    # For a recall, `squares` includes skipped posts that `tries` lacks. With a count of 0, any rate would be certain.
    count = np.floor(tries / unit + 1e-9).clip(min=1)
    needed = np.ceil(rate * count - 1e-9)
    misses = tries - hits + np.maximum(unseen_weight, unit)
    return np.asarray(scipy.stats.betabinom.sf(needed - 1, count, hits / unit, misses / unit))


def _running_squares(weights: Floats, units: Ints) -> Floats:
    """Return [posts]: the sum of the units' squared weights, among the posts up to and including each one.

    `units` numbers each post's independent observation, such as its author. A unit weighs as much as its posts so far.
    """
    totals = np.zeros(units.max(initial=0) + 1)
    gains = np.zeros(len(weights))
    for row, (unit, weight) in enumerate(zip(units.tolist(), weights.tolist(), strict=True)):
        gains[row] = weight**2 + 2 * weight * totals[unit]
        totals[unit] += weight
    return np.cumsum(gains)


def _spread(is_candidate: Bools) -> Ints:
    """Return the places of the cuts to try. Of very many, some are picked evenly, since each costs a long sum."""
    candidates = np.flatnonzero(is_candidate)
    picks = np.linspace(0, len(candidates) - 1, min(len(candidates), _MOST_CUTS))
    return np.unique(candidates[picks.round().astype(int)])


def cut_for_precision(
    scores: Floats, truth: Floats | Bools, precision: float, confidence: float, sample: Sample | None = None
) -> float | None:
    """Return the cut with the most recall among those that hold the precision, or None if no cut does."""
    sample = sample or Sample.even(len(scores))
    cuts, order, last = _all_cuts(scores)
    weights = sample.weights[order]
    least_harm, _ = sample.harm_bounds(truth)
    hits = np.cumsum(weights * least_harm[order])[last]
    flagged = np.cumsum(weights)[last]
    squares = _running_squares(weights, sample.units[order])[last]
    # An unseen false alarm weighs as much as the heaviest flagged post. But if another model drew the sample, this one
    # may flag posts in any stratum, even where the sample shows none.
    heaviest = np.maximum.accumulate(weights)[last] if sample.follows(scores) else np.full(len(cuts), weights.max())
    tried = _spread(hits >= precision * flagged)
    chances = _chance_to_repeat(hits[tried], flagged[tried], squares[tried], heaviest[tried], precision)
    sure = tried[chances >= confidence]
    return float(cuts[sure[hits[sure].argmax()]]) if len(sure) else None


def cut_for_recall(
    scores: Floats, truth: Floats | Bools, recall: float, confidence: float, sample: Sample | None = None
) -> float | None:
    """Return the highest cut that holds the recall, or None if no cut does."""
    sample = sample or Sample.even(len(scores))
    cuts, order, last = _all_cuts(scores)
    # In the worst case, skipped posts are harmless above the cut, and harmful below it.
    least, most = (sample.weights * harm for harm in sample.harm_bounds(truth))
    hits = np.cumsum(least[order])[last]
    misses = most.sum() - np.cumsum(most[order])[last]
    harmful = hits + misses
    adds_hits = np.diff(hits, prepend=0) > 0
    tried = _spread(adds_hits & (hits >= recall * harmful))
    if not len(tried):
        return None
    squares = float(np.sum(np.bincount(sample.units, most) ** 2))
    chances = _chance_to_repeat(hits[tried], harmful[tried], squares, sample.weights.max(), recall)
    sure = tried[chances >= confidence]
    return float(cuts[sure[0]]) if len(sure) else None


def review_start(scores: Floats, budget: float, remove_from: float, sample: Sample | None = None) -> float:
    """Return the lowest cut that leaves at most the share `budget` of the posts between it and `remove_from`.

    Those are the posts that a person reviews. If no cut fits, the result is `remove_from`, so that none is reviewed.
    """
    weights = (sample or Sample.even(len(scores))).weights
    cuts, order, last = _all_cuts(scores)
    reviewed = np.cumsum((weights * (scores < remove_from))[order])[last]
    fitting = (cuts < remove_from) & (reviewed <= budget * weights.sum())
    return float(cuts[fitting][-1]) if fitting.any() else remove_from
