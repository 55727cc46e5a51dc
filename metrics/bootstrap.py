"""Intervals and a paired test, from resampling the items."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .gold import Gold
from .scheme import Floats, Scheme
from .scores import Answers, overall_scores

Samples = dict[str, Floats]


def resample(runs: Sequence[Answers], gold: Gold, scheme: Scheme, resamples: int, seed: int) -> list[Samples]:
    """Each run's scores on the same samples, each sample with its own class statistics."""
    generator = np.random.default_rng(seed)
    labelled = np.flatnonzero(gold.voters > 0)
    drawn: list[list[dict[str, Any]]] = [[] for _ in runs]
    for _ in range(resamples):
        rows = labelled[generator.integers(len(labelled), size=len(labelled))]
        sample = gold.take(rows)
        for scores, answers in zip(drawn, runs, strict=True):
            scores.append(overall_scores(answers.take(rows), sample, scheme))
    return [
        {
            name: np.array([one.get(name) for one in scores], dtype=float)
            for name in dict.fromkeys(name for one in scores for name, value in one.items() if type(value) is float)
        }
        for scores in drawn
    ]


def interval(values: Floats) -> list[float] | None:
    """The central 95%. None where a tenth of the samples leave the score undefined, as the rest would be biased."""
    if np.isnan(values).mean() > 0.1:
        return None
    return [float(bound) for bound in np.nanpercentile(values, [2.5, 97.5])]


def paired_test(first: Floats, second: Floats) -> dict[str, Any]:
    """The interval of first minus second, and a two-sided p-value for there being no difference."""
    differences = first - second
    bounds = interval(differences)
    differences = differences[~np.isnan(differences)]
    crossing = min(np.sum(differences <= 0), np.sum(differences >= 0))
    return {"interval": bounds, "p_value": bounds and min(1.0, float(2 * (crossing + 1) / (len(differences) + 1)))}
