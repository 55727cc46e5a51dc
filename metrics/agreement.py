"""How far annotators agree."""

import numpy as np

from .gold import Gold
from .scheme import Floats, Scheme


def krippendorff_alpha(counts: Floats) -> float | None:
    """Return nominal alpha from votes per item and class. It is None without two votes on an item, or two classes."""
    counts = counts[counts.sum(axis=1) > 1.5]
    voters, totals = counts.sum(axis=1), counts.sum(axis=0)
    if np.count_nonzero(totals) < 2:
        return None
    observed = ((voters**2 - (counts**2).sum(axis=1)) / (voters - 1)).sum()
    expected = (totals.sum() ** 2 - (totals**2).sum()) / (totals.sum() - 1)
    return float(1 - observed / expected)


def agreement(gold: Gold, scheme: Scheme) -> float | None:
    """Return a task's alpha, without UNKNOWN votes. A multi-label task gets the mean of its labels' alphas."""
    if not scheme.multi_label:
        return krippendorff_alpha(gold.counts)
    answered = gold.voters - gold.unknown
    alphas = [krippendorff_alpha(np.column_stack([votes, answered - votes])) for votes in gold.counts.T[1:]]
    defined = [alpha for alpha in alphas if alpha is not None]
    return float(np.mean(defined)) if defined else None
