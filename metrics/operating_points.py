"""Where to cut a score: for a precision or a recall that will hold on new posts, or for a budget of reviews."""

import numpy as np
from scipy.stats import betabinom

from .scheme import Bools, Floats, Ints

NEVER = 2.0  # a cut that no score reaches


def _all_cuts(scores: Floats, truth: Bools) -> tuple[Floats, Ints, Ints]:
    """Return every cut between two different scores, highest first, with the posts and the true posts above it."""
    order = np.argsort(-scores, kind="stable")
    ranked = np.append(scores[order], 0)
    last = np.flatnonzero(ranked[:-1] > ranked[1:])
    return (ranked[last] + ranked[last + 1]) / 2, last + 1, np.cumsum(truth[order].astype(np.int64))[last]


def _chance_to_repeat(hits: Ints, tries: Ints, rate: float) -> Floats:
    """Return the chance that as many new tries reach the rate. A bound on the true rate would forget that they vary."""
    chances, hopeful = np.zeros(len(hits)), hits >= np.maximum(rate * tries, 1)
    hits, tries = hits[hopeful], tries[hopeful]
    chances[hopeful] = betabinom.sf(np.ceil(rate * tries - 1e-9) - 1, tries, hits, tries - hits + 1)
    return chances


def _spread_indices(count: int) -> Ints:
    """Pick evenly spread cuts to try if there are very many, since each chance costs a sum over the tries."""
    return np.unique(np.linspace(0, count - 1, min(count, 500)).round().astype(int))


def cut_for_precision(scores: Floats, truth: Bools, precision: float, confidence: float) -> float | None:
    """Return the cut with the most recall among those that hold the precision, or None if no cut does."""
    cuts, flagged, hits = _all_cuts(scores, truth)
    hopeful = np.flatnonzero(hits >= precision * flagged)
    tried = hopeful[_spread_indices(len(hopeful))]
    sure = tried[_chance_to_repeat(hits[tried], flagged[tried], precision) >= confidence]
    return float(cuts[sure[hits[sure].argmax()]]) if len(sure) else None


def cut_for_recall(scores: Floats, truth: Bools, recall: float, confidence: float) -> float | None:
    """Return the highest cut that holds the recall, or None if no cut does."""
    cuts, _, hits = _all_cuts(scores, truth)
    hopeful = np.flatnonzero((hits >= recall * truth.sum()) & (np.diff(hits, prepend=0) > 0))
    tried = hopeful[_spread_indices(len(hopeful))]
    sure = tried[_chance_to_repeat(hits[tried], np.full(len(tried), truth.sum()), recall) >= confidence]
    return float(cuts[sure[0]]) if len(sure) else None


def review_start(scores: Floats, budget: float, remove_from: float) -> float:
    """Return the lowest cut that leaves at most the share `budget` of the posts between it and `remove_from`."""
    cuts, above, _ = _all_cuts(scores, np.zeros(len(scores), dtype=bool))
    fitting = (cuts < remove_from) & (above - np.sum(scores >= remove_from) <= budget * len(scores))
    return float(cuts[fitting][-1]) if fitting.any() else remove_from
