"""The Jensen-Shannon distance in base 2, and the shares with the lowest expected one."""

import numpy as np
import scipy  # which loads its slow parts on first use

from .scheme import Floats

_CANDIDATES = 256  # of the outcomes, the likeliest so many are tried as they are
_STEPS = 40


def js_distance(one: Floats, other: Floats) -> Floats:
    """Return the distance between shares along the last axis."""
    divergence = (
        scipy.special.entr((one + other) / 2).sum(axis=-1)
        - (scipy.special.entr(one).sum(axis=-1) + scipy.special.entr(other).sum(axis=-1)) / 2
    )
    return np.asarray(np.sqrt(np.maximum(divergence, 0) / np.log(2)))


def _descend(shares: Floats, golds: Floats, chances: Floats) -> Floats:
    """Run Weiszfeld's iteration for a median: each step goes towards a centroid in which near golds weigh more."""
    for _ in range(_STEPS):
        weights = chances / np.maximum(js_distance(shares[:, None], golds), 1e-9)
        middles = np.log(np.maximum(shares[:, None] + golds, 1e-300))
        shares = np.exp(np.einsum("pg,pgl->pl", weights / weights.sum(axis=1, keepdims=True), middles))
        shares /= shares.sum(axis=1, keepdims=True)
    return shares


def nearest_shares(counts: Floats, chances: Floats) -> Floats:
    """Find each post's best shares. `chances[post, outcome]` is the chance of the votes `counts[outcome]`.

    The distance has a sharp point at each outcome, which descent does not reach, so the outcomes are tried too.
    """
    golds, place = np.unique(counts / counts.sum(axis=1, keepdims=True), axis=0, return_inverse=True)
    merged = np.zeros((len(golds), len(chances)))
    np.add.at(merged, place.ravel(), chances.T)
    chances = merged.T
    likeliest = np.argsort(-chances, axis=1, kind="stable")[:, :_CANDIDATES]
    costs = np.zeros(chances.shape)
    for gold in np.unique(likeliest):
        costs[:, gold] = chances @ js_distance(golds[gold], golds)
    best = np.take_along_axis(likeliest, np.take_along_axis(costs, likeliest, 1).argmin(axis=1)[:, None], 1)[:, 0]
    mean = chances @ golds
    starts = mean, 0.9 * golds[best] + 0.1 * mean
    options = np.stack([golds[best], *(_descend(start, golds, chances) for start in starts)])
    expected = np.stack([(chances * js_distance(option[:, None], golds)).sum(axis=1) for option in options])
    return np.asarray(options[expected.argmin(axis=0), np.arange(len(chances))])
