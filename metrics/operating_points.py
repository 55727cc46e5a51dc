"""Where to cut a score: for a precision or a recall that will hold on new posts, or for a budget of reviews."""

import numpy as np
from scipy.stats import betabinom

from .scheme import Bools, Floats, Ints

NEVER = 2.0  # a cut that no score reaches


def _ranked(scores: Floats, truth: Bools) -> tuple[Floats, Ints, Ints]:
    """Every cut that parts two different scores, from the highest: the cut, the posts above it, and the true ones."""
    order = np.argsort(-scores, kind="stable")
    ranked = np.append(scores[order], 0)
    last = np.flatnonzero(ranked[:-1] > ranked[1:])
    return (ranked[last] + ranked[last + 1]) / 2, last + 1, np.cumsum(truth[order].astype(np.int64))[last]


def _chance_again(hits: Ints, tries: Ints, rate: float) -> Floats:
    """That as many new tries reach the rate. A bound on the true rate alone would forget that those vary too."""
    chances, hopeful = np.zeros(len(hits)), hits >= np.maximum(rate * tries, 1)
    hits, tries = hits[hopeful], tries[hopeful]
    chances[hopeful] = betabinom.sf(np.ceil(rate * tries - 1e-9) - 1, tries, hits, tries - hits + 1)
    return chances


def _some(count: int) -> Ints:
    """Each chance costs a sum over the tries, so of very many cuts only evenly spread ones are tried."""
    return np.unique(np.linspace(0, count - 1, min(count, 500)).round().astype(int))


def cut_for_precision(scores: Floats, truth: Bools, precision: float, confidence: float) -> float | None:
    """The one with the most recall, if any will do."""
    cuts, flagged, hits = _ranked(scores, truth)
    hopeful = np.flatnonzero(hits >= precision * flagged)
    tried = hopeful[_some(len(hopeful))]
    sure = tried[_chance_again(hits[tried], flagged[tried], precision) >= confidence]
    return float(cuts[sure[hits[sure].argmax()]]) if len(sure) else None


def cut_for_recall(scores: Floats, truth: Bools, recall: float, confidence: float) -> float | None:
    """The highest one, if any will do."""
    cuts, _, hits = _ranked(scores, truth)
    hopeful = np.flatnonzero((hits >= recall * truth.sum()) & (np.diff(hits, prepend=0) > 0))
    tried = hopeful[_some(len(hopeful))]
    sure = tried[_chance_again(hits[tried], np.full(len(tried), truth.sum()), recall) >= confidence]
    return float(cuts[sure[0]]) if len(sure) else None


def review_start(scores: Floats, budget: float, remove_from: float) -> float:
    """The lowest cut that leaves at most the share `budget` of the posts between it and `remove_from`."""
    cuts, above, _ = _ranked(scores, np.zeros(len(scores), dtype=bool))
    fitting = (cuts < remove_from) & (above - np.sum(scores >= remove_from) <= budget * len(scores))
    return float(cuts[fitting][-1]) if fitting.any() else remove_from
