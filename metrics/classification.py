"""F1, accuracy and cross entropy, as the official scorer defines them."""

import numpy as np

from .scheme import Bools, Floats

SMOOTHING = 0.001


def f1_per_class(predicted: Bools, gold: Bools, extra: Floats | float = 0.0) -> Floats:
    """Return each class's F1, or NaN if the gold lacks the class. `extra` counts predictions outside the gold."""
    ones = np.ones(len(gold))
    support = ones @ gold
    scores = 2 * (ones @ (predicted & gold)) / np.maximum(support + ones @ predicted + extra, 1)
    return np.where(support > 0, scores, np.nan)


def accuracy(predicted: Bools, gold: Bools) -> float:
    """Return the share of right answers in a single-label task."""
    return int(np.count_nonzero(predicted & gold)) / len(gold)


def cross_entropy_per_item(predicted: Floats, gold: Floats) -> Floats:
    def smoothed(shares: Floats) -> Floats:
        shares = np.where(shares > 0, shares, SMOOTHING)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    return np.asarray(-(smoothed(gold) * np.log2(smoothed(predicted))).sum(axis=1))
