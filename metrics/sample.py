"""A weighted random sample of the traffic, and the precision, recall and prevalence that it supports.

Harmful posts may be one in fifty, and an even sample would hold almost none. So the traffic is divided into strata by
a model's scores, and the higher strata are sampled more densely. A post's weight is how many posts it stands for.

The **traffic** is all the posts of a site. The **strata** are the posts that the model flags, those near to being
flagged, and the rest. A **draw** is one sampling of some traffic by one model. People then label the drawn posts, and
a post is **skipped** if they passed it over in a way that may depend on its label. `analysis/traffic.py` builds a
`Sample` from their answers.

Every array here has one entry for each post:
    scores: A model's chance that the post is harmful.
    is_flagged: Whether that model flags the post.
    harm: The share of the post's votes that find it harmful, so a contested post counts in part.

The intervals are Bayesian. Each figure has the form A / (A + B), where A and B count two kinds of post in the traffic.
Having seen k posts of a kind, its count is simulated as Gamma(k + 1/2), times the posts' weight. With equal weights,
A / (A + B) is then Beta(a + 1/2, b + 1/2), which is Jeffreys' interval. With unequal weights, each weight has a Gamma
of its own, and the half post needs one too: it gets the largest that such a post could have, which errs on the wide
side. `operating_points.py` weighs its unseen false alarm by the same rule. After any change here, run
`benchmarks/traffic.py`, which measures how often the intervals hold the truth.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .scheme import Bools, Floats, Ints

STRATA = ("flagged", "near", "rest")  # users' lists store these names
NEAR_SHARE = 0.1  # of the posts that are not flagged, those with the highest scores
CONFIDENCE = 0.9  # of the intervals
SIMULATIONS = 4000  # for each interval
RAKING_ROUNDS = 100
# The share of the posts that `Sample.follows` must find in the right stratum. It is below 1, since a new calibration or
# another back end swaps a few neighbours.
SAME_ORDER = 0.97


def strata_of(scores: Floats, is_flagged: Bools) -> Ints:
    """Return each post's stratum, as an index into STRATA."""
    near_from = np.quantile(scores[~is_flagged], 1 - NEAR_SHARE) if not is_flagged.all() else 0
    return np.select([is_flagged, scores > near_from], [0, 1], 2)


def draw_rows(strata: Ints, size: int, random: np.random.Generator) -> Ints:
    """Draw `size` rows: half from the first stratum and a quarter from each other one, as far as each has posts.

    Each stratum takes half of what is left to draw, or more if the later strata could not supply the rest.

    With the same seed, a smaller draw must be part of a larger one, because `analysis/traffic.py` pools their lists.
    So every size takes the first rows of one shuffle.
    """
    shuffled = random.permutation(len(strata))
    drawn: list[int] = []
    for stratum in range(len(STRATA)):
        left = size - len(drawn)
        in_later_strata = int(np.sum(strata > stratum))
        wanted = max(math.ceil(left / 2), left - in_later_strata)
        drawn += shuffled[strata[shuffled] == stratum][:wanted].tolist()
    return np.array(drawn, dtype=int)


def independence_p_value(is_chosen: Bools, values: Floats, blocks: Ints | None = None) -> float:
    """Test whether posts were chosen regardless of their values. A small result says that they were not.

    This is Mantel's test of a linear trend. Posts are compared only with those that have the same number in `blocks`.
    By default, all are compared.
    """
    blocks = np.zeros(len(values), dtype=int) if blocks is None else blocks
    covariance = variance = 0.0
    for block in np.unique(blocks):
        rows = blocks == block
        chosen = is_chosen[rows] - is_chosen[rows].mean()
        centred = values[rows] - values[rows].mean()
        covariance += chosen @ centred
        variance += (chosen @ chosen) * (centred @ centred) / max(rows.sum() - 1, 1)
    if variance < 1e-12:
        return 1.0
    return math.erfc(abs(covariance) / math.sqrt(2 * variance))


@dataclass(frozen=True)
class Sample:
    """How each of some posts came to be drawn. Several draws, such as one for each week, may be pooled."""

    weights: Floats  # how many posts of the traffic each stands for
    strata: Ints  # an index into STRATA
    draws: Ints  # a number that tells the draws apart. In an even sample it is 0.
    is_own: bool = False  # True if the scored model is known to have drawn it. Otherwise `follows` tells by the scores.
    skipped: Floats | None = None  # the share of each weight that stands for skipped posts; None is all zeros
    groups: Ints | None = None  # posts with the same number, such as an author's, count as a single observation

    @staticmethod
    def even(count: int) -> "Sample":
        """Describe posts that all had the same chance to be drawn."""
        return Sample(np.ones(count), np.zeros(count, dtype=int), np.zeros(count, dtype=int))

    def take(self, rows: Ints | Bools) -> "Sample":
        skipped = None if self.skipped is None else self.skipped[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Sample(self.weights[rows], self.strata[rows], self.draws[rows], self.is_own, skipped, groups)

    @property
    def is_even(self) -> bool:
        return not self.draws.any()

    @property
    def units(self) -> Ints:
        """Number the independent observations: the groups if there are any, and otherwise the posts."""
        return np.arange(len(self.weights)) if self.groups is None else self.groups

    def harm_bounds(self, harm: Floats | Bools) -> tuple[Floats, Floats]:
        """Return the harm that each post stands for if no skipped post is harmful, and if all of them are."""
        skipped = np.zeros(len(harm)) if self.skipped is None else self.skipped
        least = harm * (1 - skipped)
        return least, least + skipped

    def without(self, is_left_out: Bools, harm: Floats) -> "Sample":
        """Return the sample without some posts, and with the prevalence that it had.

        The weights are raked: those of the harmful posts are scaled to their earlier total, and so are those of the
        harmless ones. A contested post takes some of each factor, so with such posts it takes several rounds.
        """
        kept = self.take(~is_left_out)
        sides = np.stack([harm, 1 - harm])  # [2, posts] The harmful and the harmless part of each post.
        totals = sides @ self.weights
        kept_sides = sides[:, ~is_left_out]
        weights = kept.weights
        for _ in range(RAKING_ROUNDS):
            factors = totals / np.maximum(kept_sides @ weights, 1e-12)
            weights = weights * (factors @ kept_sides)
        return replace(kept, weights=weights)

    def follows(self, scores: Floats) -> bool:
        """Tell whether these scores put the posts in the order of their strata, as the model that drew them does."""
        by_stratum = np.lexsort([self.strata, self.draws])  # the last key sorts first, so each draw stays together
        by_score = np.lexsort([-self.strata, -scores, self.draws])  # a tie across strata counts against them
        return self.is_own or bool(np.mean(self.strata[by_score] == self.strata[by_stratum]) >= SAME_ORDER)

    def in_proportion(self, count: int) -> Ints:
        """Return `count` rows, among which each post recurs in proportion to its weight."""
        ends = np.round(np.cumsum(self.weights) / self.weights.sum() * count).astype(int)
        return np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))


def _simulated_totals(weights: Floats, shares: Floats, unseen_weight: float, random: np.random.Generator) -> Floats:
    """Return [SIMULATIONS] draws of how many posts of one kind the traffic holds.

    Each observation stands for `weights` posts, of which `shares` are of that kind. Half an observation of
    `unseen_weight` is added for what the sample missed by chance. With equal weights, that gives Jeffreys' interval.
    """
    distinct, places = np.unique(weights, return_inverse=True)
    counts = np.bincount(places, shares)
    simulated_counts = random.gamma([*counts, 0.5], size=(SIMULATIONS, len(counts) + 1))
    return np.asarray(simulated_counts @ np.append(distinct, unseen_weight))


def _interval(sample: Sample, part: Floats, others: Floats, unseen_weights: tuple[float, float]) -> list[float]:
    """Return the interval of the traffic's `part / (part + others)`.

    Args:
        sample: How the posts were drawn.
        part, others: How much of each post is of either kind.
        unseen_weights: How many posts a missed one of either kind stands for, unless a group is larger.
    """
    # Sum the posts into independent observations, and keep those that are of either kind.
    part_weights = np.bincount(sample.units, sample.weights * part)
    weights = part_weights + np.bincount(sample.units, sample.weights * others)
    is_counted = weights > 0
    shares = part_weights[is_counted] / weights[is_counted]
    sizes = weights[is_counted].astype(float).round(9)  # equal sizes are simulated together
    # Posts of one group are missed together, so the unseen observation is at least as large as a typical post's group.
    group_size = 0.0 if sample.groups is None else float(np.average(sizes, weights=sizes))

    random = np.random.default_rng(0)
    part_totals = _simulated_totals(sizes, shares, max(unseen_weights[0], group_size), random)
    other_totals = _simulated_totals(sizes, 1 - shares, max(unseen_weights[1], group_size), random)
    ends = np.quantile(part_totals / (part_totals + other_totals), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return list(map(float, ends))


def _fraction(figure: str, is_flagged: Bools, harm: Floats) -> tuple[Floats, Floats]:
    """Return how much of each post counts for the figure (`precision`, `recall` or `prevalence`), and against it."""
    if figure == "precision":
        return is_flagged * harm, is_flagged * (1 - harm)
    if figure == "recall":
        return is_flagged * harm, ~is_flagged * harm
    return harm, 1 - harm  # prevalence


def traffic_estimates(sample: Sample, scores: Floats, is_flagged: Bools, harm: Floats | Bools) -> dict[str, Any]:
    """Estimate precision, recall and prevalence, each with an interval for more traffic of the same kind.

    An interval holds whatever the labels of any skipped posts are.

    Returns:
        Under each of the three names an `estimate` and an `interval`, which are None where the figure is undefined.
        Also the number of `reviewed_posts`, whether they were `drawn_for_this_model`, and the intervals' `confidence`.
    """
    weights = sample.weights
    heaviest = float(weights.max())
    # A run that has only labels scores each post 0 or 1. It drew the sample if it flags exactly the first stratum.
    is_own = sample.follows(scores) or np.array_equal(scores, sample.strata == 0)
    # Another model may flag posts in any stratum, even where the sample shows none.
    heaviest_flag = float(weights[is_flagged].max(initial=0)) if is_own else heaviest
    least, most = sample.harm_bounds(harm)
    # For each figure: the posts' harm that would make it lowest, the harm that would make it highest, and the
    # `unseen_weights` of its two kinds of post. A kind that is flagged weighs at most `heaviest_flag`. Both kinds are
    # flagged in precision, only the found posts in recall, and neither need be in prevalence.
    cases = {
        "precision": (least, most, (heaviest_flag, heaviest_flag)),
        "recall": (np.where(is_flagged, least, most), np.where(is_flagged, most, least), (heaviest_flag, heaviest)),
        "prevalence": (least, most, (heaviest, heaviest)),
    }
    estimates: dict[str, Any] = {
        "reviewed_posts": len(weights),
        "drawn_for_this_model": is_own,
        "confidence": CONFIDENCE,
    }
    for figure, (worst, best, unseen_weights) in cases.items():
        part, others = _fraction(figure, is_flagged, harm.astype(float))
        if not (part + others).any():
            estimates[figure] = {"estimate": None, "interval": None}
            continue
        estimate = float(weights @ part / (weights @ (part + others)))
        low, _ = _interval(sample, *_fraction(figure, is_flagged, worst), unseen_weights)
        _, high = _interval(sample, *_fraction(figure, is_flagged, best), unseen_weights)
        estimates[figure] = {"estimate": estimate, "interval": [min(low, estimate), max(high, estimate)]}
    return estimates
