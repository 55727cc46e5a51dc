"""Where to cut a score: for a precision or a recall that will hold on new posts, or for a budget of reviews.

Without a `sample` that gives them weights, the posts are taken to be an even sample of the traffic. A post's `truth`
is the share of its votes that choose the label. A post that the reviewers skipped counts against the target.
"""

import numpy as np

from .sample import Sample
from .scheme import Bools, Floats, Ints

NEVER = 2.0  # a cut that no score reaches


def _all_cuts(scores: Floats) -> tuple[Floats, Ints, Ints]:
    """Return every cut between two scores, highest first; the posts by falling score; and each cut's last of them."""
    order = np.argsort(-scores, kind="stable")
    ranked = np.append(scores[order], 0)
    last = np.flatnonzero(ranked[:-1] > ranked[1:])
    return (ranked[last] + ranked[last + 1]) / 2, order, last


def _chance_to_repeat(
    hits: Floats, tries: Floats, squares: Floats | float, unseen_weight: Floats | float, rate: float
) -> Floats:
    """Return the chance that as many new tries reach the rate. A bound on the true rate would forget that they vary.

    `hits` and `tries` are sums of weights, and `squares` the sum of the tries' squared weights: uneven weights count as
    fewer tries. One more miss is assumed, of `unseen_weight` or else of a whole group.
    """
    from scipy.stats import betabinom  # late, because it takes a second

    unit = squares / tries
    count = np.floor(tries / unit + 1e-9)
    needed = np.ceil(rate * count - 1e-9)
    misses = tries - hits + np.maximum(unseen_weight, unit)
    return np.asarray(betabinom.sf(needed - 1, count, hits / unit, misses / unit))


def _running_squares(weights: Floats, units: Ints) -> Floats:
    """Return, after each post, the sum over the units of their squared weights so far."""
    totals = np.zeros(units.max(initial=0) + 1)
    gains = np.zeros(len(weights))
    for row, (unit, weight) in enumerate(zip(units.tolist(), weights.tolist(), strict=True)):
        gains[row] = weight**2 + 2 * weight * totals[unit]
        totals[unit] += weight
    return np.cumsum(gains)


def _spread(cuts: Ints) -> Ints:
    """Pick evenly spread cuts to try if there are very many, since each chance costs a sum over the tries."""
    return np.unique(cuts[np.linspace(0, len(cuts) - 1, min(len(cuts), 500)).round().astype(int)])


def cut_for_precision(
    scores: Floats, truth: Floats | Bools, precision: float, confidence: float, sample: Sample | None = None
) -> float | None:
    """Return the cut with the most recall among those that hold the precision, or None if no cut does."""
    sample = sample or Sample.even(len(scores))
    cuts, order, last = _all_cuts(scores)
    weights = sample.weights[order]
    least, _ = sample.harm_bounds(truth)
    hits = np.cumsum(weights * least[order])[last]
    flagged = np.cumsum(weights)[last]
    squares = _running_squares(weights, sample.units[order])[last]
    # Another model may flag posts in any stratum, even where the sample shows none.
    heaviest = np.maximum.accumulate(weights)[last] if sample.follows(scores) else np.full(len(cuts), weights.max())
    tried = _spread(np.flatnonzero(hits >= precision * flagged))
    chances = _chance_to_repeat(hits[tried], flagged[tried], squares[tried], heaviest[tried], precision)
    sure = tried[chances >= confidence]
    return float(cuts[sure[hits[sure].argmax()]]) if len(sure) else None


def cut_for_recall(
    scores: Floats, truth: Floats | Bools, recall: float, confidence: float, sample: Sample | None = None
) -> float | None:
    """Return the highest cut that holds the recall, or None if no cut does."""
    sample = sample or Sample.even(len(scores))
    cuts, order, last = _all_cuts(scores)
    least, most = (sample.weights * harm for harm in sample.harm_bounds(truth))
    hits = np.cumsum(least[order])[last]
    misses = most.sum() - np.cumsum(most[order])[last]
    harmful = hits + misses
    tried = _spread(np.flatnonzero((hits > 0) & (hits >= recall * harmful) & (np.diff(hits, prepend=0) > 0)))
    if not len(tried):
        return None
    squares = float(np.sum(np.bincount(sample.units, most) ** 2))
    chances = _chance_to_repeat(hits[tried], harmful[tried], squares, sample.weights.max(), recall)
    sure = tried[chances >= confidence]
    return float(cuts[sure[0]]) if len(sure) else None


def review_start(scores: Floats, budget: float, remove_from: float, sample: Sample | None = None) -> float:
    """Return the lowest cut that leaves at most the share `budget` of the posts between it and `remove_from`."""
    weights = (sample or Sample.even(len(scores))).weights
    cuts, order, last = _all_cuts(scores)
    reviewed = np.cumsum((weights * (scores < remove_from))[order])[last]
    fitting = (cuts < remove_from) & (reviewed <= budget * weights.sum())
    return float(cuts[fitting][-1]) if fitting.any() else remove_from
