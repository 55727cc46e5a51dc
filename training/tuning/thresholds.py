"""Tune the thresholds that turn scores into labels, for F1 or for a wanted precision."""

import logging
from dataclasses import replace

import numpy as np

from ...data_prep.corpus import Corpus
from ...inference.answering import Forecasts, Rules, likeliest_labels
from ...metrics.classification import f1_per_class
from ...metrics.scheme import Bools, Floats

logger = logging.getLogger(__name__)

# Nearest to one half first, so that of equally good thresholds the mildest wins.
_CANDIDATES = sorted(np.arange(1, 100) / 100, key=lambda cut: abs(cut - 0.5))


def precision_threshold(scores: Floats, truth: Bools, precision: float) -> float | None:
    """The threshold with the most recall among those that reach the precision, if any does."""
    order = np.argsort(-scores, kind="stable")
    ranked, hits = np.append(scores[order], 0), np.cumsum(truth[order])
    reached = (hits >= precision * np.arange(1, len(hits) + 1) - 1e-9) & (ranked[:-1] > ranked[1:])
    if not reached.any():
        return None
    last = np.argmax(hits * reached)
    return float((ranked[last] + ranked[last + 1]) / 2)


def _with_cut(thresholds: Floats, column: int, cut: float, binary: bool) -> Floats:
    return np.array([1 - cut, cut]) if binary else np.where(np.arange(len(thresholds)) == column, cut, thresholds)


def tune_thresholds(
    forecasts: Forecasts, rules: Rules, corpus: Corpus, precision: float | None
) -> dict[str, list[float]]:
    """Parents first, then one label at a time. Without a wanted precision, the aim is macro-F1."""
    tuned = dict(rules)
    for name in sorted(rules, key=lambda name: (bool(rules[name].task.parent), bool(rules[name].task.refines))):
        gold, scheme = corpus.gold[name], rules[name].task.scheme
        kept = {task: forecast.take(gold.has_hard) for task, forecast in forecasts.items()}
        truth = gold.hard[gold.has_hard]
        if precision is not None and not (scheme.binary or scheme.multi_label):
            logger.info("%s picks one of several labels, so --target_precision does not apply to it.", name)
            continue
        for column in np.flatnonzero(truth.any(axis=0)).tolist():
            if column == 0 and (scheme.binary or scheme.multi_label):
                continue
            now = tuned[name].thresholds
            if precision is None:
                cuts = [now[column], *_CANDIDATES]
            elif cut := precision_threshold(kept[name].shares[:, column], truth[:, column], precision):
                cuts = [cut]
            else:
                label = scheme.classes[column]
                logger.warning("No threshold gives %s of %s that precision, so it keeps its default.", label, name)
                continue
            options = [replace(tuned[name], thresholds=_with_cut(now, column, cut, scheme.binary)) for cut in cuts]
            scores = [np.nanmean(f1_per_class(likeliest_labels(name, kept, tuned | {name: o}), truth)) for o in options]
            tuned[name] = options[int(np.argmax(scores))]
    return {name: rule.thresholds.tolist() for name, rule in tuned.items()}
