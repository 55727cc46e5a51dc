"""Intervals and a paired test, from resampling the items."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .gold import Gold
from .scheme import Floats, Scheme
from .scores import Answers, overall_scores

Samples = dict[str, Floats]


def resample(runs: Sequence[Answers], gold: Gold, scheme: Scheme, resamples: int, seed: int) -> list[Samples]:
    """Score every run on the same samples. Class statistics are computed anew for each sample."""
    generator = np.random.default_rng(seed)
    labelled = np.flatnonzero(gold.voters > 0)
    drawn: list[list[dict[str, Any]]] = [[] for _ in runs]
    for _ in range(resamples):
        rows = labelled[generator.integers(len(labelled), size=len(labelled))]
        sample = gold.take(rows)
        for scores, answers in zip(drawn, runs, strict=True):
            scores.append(overall_scores(answers.take(rows), sample, scheme))
    return [_by_metric(scores) for scores in drawn]


def _by_metric(samples: Sequence[dict[str, Any]]) -> Samples:
    """Gather each metric's values over the samples, with NaN where a sample leaves the metric undefined."""
    names = dict.fromkeys(name for scores in samples for name, value in scores.items() if type(value) is float)
    return {name: np.array([scores.get(name) for scores in samples], dtype=float) for name in names}


def interval(values: Floats) -> list[float] | None:
    """Return the central 95%, or None if a tenth of the samples leave the score undefined, which biases the rest."""
    if np.isnan(values).mean() > 0.1:
        return None
    return [float(bound) for bound in np.nanpercentile(values, [2.5, 97.5])]


def paired_test(first: Floats, second: Floats) -> dict[str, Any]:
    """Return the interval of first minus second, and a two-sided p-value for there being no difference."""
    differences = first - second
    bounds = interval(differences)
    differences = differences[~np.isnan(differences)]
    crossing = min(np.sum(differences <= 0), np.sum(differences >= 0))
    return {"interval": bounds, "p_value": bounds and min(1.0, float(2 * (crossing + 1) / (len(differences) + 1)))}
