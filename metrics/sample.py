"""A weighted random sample of the traffic, and the precision, recall and prevalence that it supports.

Harmful posts may be one in fifty, and an even sample would hold almost none. So the traffic is divided into strata by
a model's scores, and the higher strata are sampled more densely. A post's weight is how many posts it stands for.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .scheme import Bools, Floats, Ints

STRATA = ("flagged", "near", "rest")
NEAR_SHARE = 0.1  # of the posts that are not flagged, those with the highest scores
CONFIDENCE = 0.9
SIMULATIONS = 4000
SAME_ORDER = 0.97  # below 1, since a new calibration or another back end swaps a few neighbours


def strata_of(scores: Floats, is_flagged: Bools) -> Ints:
    """Return each post's stratum, as an index into STRATA."""
    near_from = np.quantile(scores[~is_flagged], 1 - NEAR_SHARE) if not is_flagged.all() else 0
    return np.select([is_flagged, scores > near_from], [0, 1], 2)


def draw_rows(strata: Ints, size: int, random: np.random.Generator) -> Ints:
    """Draw half of the rows from the first stratum and a quarter from each other one, as far as each has posts."""
    shuffled = random.permutation(len(strata))
    drawn: list[int] = []
    for stratum in range(len(STRATA)):
        left = size - len(drawn)
        wanted = max(math.ceil(left / 2), left - int(np.sum(strata > stratum)))
        drawn += shuffled[strata[shuffled] == stratum][:wanted].tolist()
    return np.array(drawn, dtype=int)


@dataclass(frozen=True)
class Sample:
    """How each of some posts came to be drawn. Several draws, such as one for each week, may be pooled."""

    weights: Floats
    strata: Ints
    draws: Ints
    is_own: bool = False  # whether the model drew it before a new calibration, which may reorder some posts

    @staticmethod
    def even(count: int) -> "Sample":
        """Describe posts that all had the same chance to be drawn."""
        return Sample(np.ones(count), np.zeros(count, dtype=int), np.zeros(count, dtype=int))

    def take(self, rows: Ints | Bools) -> "Sample":
        return Sample(self.weights[rows], self.strata[rows], self.draws[rows], self.is_own)

    def follows(self, scores: Floats) -> bool:
        """Tell whether these scores put the posts in the order of their strata, as the model that drew them does."""
        by_stratum = np.lexsort([self.strata, self.draws])
        by_score = np.lexsort([-self.strata, -scores, self.draws])  # a tie across strata counts against them
        return self.is_own or bool(np.mean(self.strata[by_score] == self.strata[by_stratum]) >= SAME_ORDER)

    def even_part(self) -> Bools:
        """Thin out the densely sampled strata, so that the posts that remain need no weights."""
        return np.asarray(np.random.default_rng(0).random(len(self.weights)) < self.weights / self.weights.max())

    def in_proportion(self, count: int) -> Ints:
        """Return `count` rows, among which each post recurs in proportion to its weight."""
        ends = np.round(np.cumsum(self.weights) / self.weights.sum() * count).astype(int)
        return np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))


def _simulated_totals(weights: Floats, unseen_weight: float, random: np.random.Generator) -> Floats:
    """Simulate how many posts of one kind the traffic holds, given the weights of those that were drawn.

    Half a post is added for what the sample missed by chance. With equal weights, that gives Jeffreys' interval.
    """
    distinct, counts = np.unique(weights, return_counts=True)
    simulated_counts = random.gamma([*counts, 0.5], size=(SIMULATIONS, len(counts) + 1))
    return np.asarray(simulated_counts @ np.append(distinct, unseen_weight))


def _share(weights: Floats, part: Bools, others: Bools, unseen_weights: tuple[float, float]) -> dict[str, Any]:
    """Estimate `part / (part + others)`. `unseen_weights` say how many posts a missed one of each kind stands for."""
    if not (part | others).any():
        return {"estimate": None, "interval": None}
    estimate = float(weights[part].sum() / weights[part | others].sum())
    random = np.random.default_rng(0)
    inside = _simulated_totals(weights[part], unseen_weights[0], random)
    outside = _simulated_totals(weights[others], unseen_weights[1], random)
    low, high = np.quantile(inside / (inside + outside), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    return {"estimate": estimate, "interval": [min(low, estimate), max(high, estimate)]}


def traffic_estimates(sample: Sample, scores: Floats, is_flagged: Bools, is_harmful: Bools) -> dict[str, Any]:
    """Estimate precision, recall and prevalence, each with an interval for more traffic of the same kind."""
    weights, heaviest = sample.weights, float(sample.weights.max())
    is_own = sample.follows(scores) or np.array_equal(scores, sample.strata == 0)  # a run may have only labels
    # Another model may flag posts in any stratum, even where the sample shows none.
    heaviest_flag = float(weights[is_flagged].max(initial=0)) if is_own else heaviest
    caught = is_flagged & is_harmful
    return {
        "reviewed_posts": len(weights),
        "drawn_for_this_model": is_own,
        "confidence": CONFIDENCE,
        "precision": _share(weights, caught, is_flagged & ~is_harmful, (heaviest_flag, heaviest_flag)),
        "recall": _share(weights, caught, ~is_flagged & is_harmful, (heaviest_flag, heaviest)),
        "prevalence": _share(weights, is_harmful, ~is_harmful, (heaviest, heaviest)),
    }
