"""How far a score could move on other posts or with other seeds: its interval, and the test of a difference.

A score's interval comes from the bootstrap. A difference's comes from the jackknife, because the bootstrap finds too
many winners where a class has few posts or there are few groups. Both keep the class statistics of the whole gold:
ICM's weights for a rare class would swing so far from sample to sample that the samples measured another metric.

A **sample** is never a copy of the data. It is a row of weights, one for each labelled post, which the metrics in
`scores.py` take. A **group** is the posts that are not independent, such as one author's. The jackknife leaves out a
**block** at a time, which is one group, or several where there are very many.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # which loads its slow parts on first use

from .gold import Gold
from .scheme import Floats, Ints, Scheme
from .scores import Answers, overall_scores, statistics_of

RESAMPLES = 1000  # of the bootstrap, by default
RISK = 0.05  # that an interval misses the truth
_TRACE = 1e-9  # the weight of a post that was not drawn, so that its class stays in a macro average
_MOST_BLOCKS = 1000  # of the jackknife
_CHUNK_CELLS = 2_000_000  # weights are made some rows at a time

Samples = dict[str, Floats]  # by metric, its value in every sample
Scorable = tuple[Answers, Gold, Scheme]  # a run, with what it is scored against


@dataclass(frozen=True)
class Variance:
    """One source of an estimate's error, and the degrees of freedom with which it is known."""

    value: float
    degrees: int

    @staticmethod
    def of_jackknife(left_out: Floats) -> "Variance":
        """`left_out` has the estimate without each block of the data."""
        return Variance(float((len(left_out) - 1) * left_out.var()), len(left_out) - 1)

    @staticmethod
    def of_mean(values: Floats) -> "Variance":
        """`values` are independent, such as the scores of several seeds."""
        return Variance(float(values.var(ddof=1) / len(values)), len(values) - 1)


def mean_and_std(scores: Iterable[float | None]) -> tuple[float | None, float | None]:
    """Summarise the scores of seeds or folds that are not None. A mean needs one, and a standard deviation two."""
    defined = [score for score in scores if score is not None]
    mean = float(np.mean(defined)) if defined else None
    std = float(np.std(defined, ddof=1)) if len(defined) > 1 else None
    return mean, std


def t_test(estimate: float, sources: Sequence[Variance], risk: float = RISK) -> dict[str, Any]:
    """Return the estimate's `interval`, and a two-sided `p_value` for its being 0. Without enough data, both are None.

    The sources of error add up, and their degrees of freedom are pooled by Welch's and Satterthwaite's rule. `risk` is
    the chance that the interval misses the truth.
    """
    variance = sum(source.value for source in sources)
    if np.isnan(variance) or not all(source.degrees for source in sources):
        return {"interval": None, "p_value": None}
    if variance < 1e-24:  # only rounding
        estimate = round(estimate, 12)
        return {"interval": [estimate, estimate], "p_value": float(estimate == 0)}
    degrees = variance**2 / sum(source.value**2 / source.degrees for source in sources)
    margin = float(scipy.special.stdtrit(degrees, 1 - risk / 2) * np.sqrt(variance))
    p_value = float(2 * scipy.special.stdtr(degrees, -abs(estimate) / np.sqrt(variance)))
    return {"interval": [estimate - margin, estimate + margin], "p_value": p_value}


def _chunks(samples: int, posts: int) -> Iterator[Ints]:
    """Yield the samples' numbers, so few at a time that their weights fit in memory."""
    size = max(1, _CHUNK_CELLS // posts)
    return (np.arange(start, min(start + size, samples)) for start in range(0, samples, size))


def _bootstrap_weights(groups: Ints, resamples: int, seed: int) -> Iterator[Floats]:
    """Yield [samples, posts] weights: how often the post's group was drawn."""
    names, group_of = np.unique(groups, return_inverse=True)
    generator = np.random.default_rng(seed)
    count = len(names)
    for samples in _chunks(resamples, len(groups)):
        drawn = [np.bincount(generator.integers(count, size=count), minlength=count) for _ in samples]
        yield np.maximum(drawn, _TRACE).take(group_of, axis=1)


def jackknife_weights(groups: Ints, most_blocks: int, seed: int) -> Iterator[Floats]:
    """Yield [samples, posts] weights that leave out each group in turn, or each of `most_blocks` sets of groups."""
    names, group_of = np.unique(groups, return_inverse=True)
    block_of = np.random.default_rng(seed).permutation(len(names))[group_of] % most_blocks
    for blocks in _chunks(min(len(names), most_blocks), len(groups)):
        yield (block_of != blocks[:, None]).astype(float)


def _weighted_scores(run: Scorable, chunks: Iterable[Floats]) -> Samples:
    """Score a run under each row of the chunks, which are [samples, labelled posts] weights."""
    answers, gold, scheme = run
    is_labelled = gold.voters > 0
    # No sample draws the other posts, but the official F1 counts the answers to them, so every sample has them all.
    outside = 0.0 if answers.labels is None else answers.labels[~is_labelled].sum(axis=0)
    answers = answers.take(is_labelled)
    gold = gold.take(is_labelled)
    statistics = statistics_of(gold, scheme)
    samples: dict[str, list[float]] = defaultdict(list)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a sample without a metric's posts is NaN
        for weights in chunks:
            for metric, values in overall_scores(answers, gold, scheme, statistics, outside, weights).items():
                if isinstance(values, list):  # not a count of items, nor an undefined metric
                    samples[metric] += values
    return {metric: np.array(values) for metric, values in samples.items()}


def _labelled_groups(gold: Gold, groups: Ints | None) -> Ints:
    """Return the group of each labelled post. Without `groups`, each post is its own."""
    return np.flatnonzero(gold.voters > 0) if groups is None else groups[gold.voters > 0]


def resample(
    answers: Answers, gold: Gold, scheme: Scheme, resamples: int, seed: int, groups: Ints | None = None
) -> Samples:
    """Score a run on bootstrap samples. Posts with the same number in `groups` are drawn together."""
    weights = _bootstrap_weights(_labelled_groups(gold, groups), resamples, seed)
    return _weighted_scores((answers, gold, scheme), weights)


def interval(values: Floats) -> list[float]:
    """Return the bounds of the central 95% of a score's bootstrap samples."""
    return [float(bound) for bound in np.percentile(values, [50 * RISK, 100 - 50 * RISK])]


def paired_differences(
    first: Sequence[Scorable], second: Sequence[Scorable], groups: Ints | None = None, risk: float = RISK, seed: int = 0
) -> dict[str, dict[str, Any]]:
    """Test the difference between two models that answer the same posts.

    Args:
        first: One run, or several that differ in their seed. Their spread adds to the error of their mean.
        second: The same, for the model that is subtracted.
        groups: [posts] Posts with the same number are left out together.
        risk: The chance that an interval misses the truth.
        seed: For joining groups into blocks, where there are very many.

    Returns:
        By metric, the `difference`, its `interval` and its `p_value`.
    """
    _, gold, _ = first[0]
    groups = _labelled_groups(gold, groups)
    runs = [*first, *second]
    whole = [overall_scores(*run) for run in runs]
    left_out = [_weighted_scores(run, jackknife_weights(groups, _MOST_BLOCKS, seed)) for run in runs]
    tests = {}
    for metric in left_out[0]:
        if not all(metric in run_samples for run_samples in left_out):  # one run may have labels, and another shares
            continue
        scores = np.array([run_scores[metric] for run_scores in whole])  # [runs]
        samples = np.array([run_samples[metric] for run_samples in left_out])  # [runs, blocks]
        first_scores, second_scores = np.split(scores, [len(first)])
        first_samples, second_samples = np.split(samples, [len(first)])
        difference = float(first_scores.mean() - second_scores.mean())
        of_posts = Variance.of_jackknife(first_samples.mean(axis=0) - second_samples.mean(axis=0))
        of_seeds = [Variance.of_mean(side) for side in (first_scores, second_scores) if len(side) > 1]
        tests[metric] = {"difference": difference, **t_test(difference, [of_posts, *of_seeds], risk)}
    return tests
