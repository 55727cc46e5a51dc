"""The thresholds that give the highest macro-F1."""

from dataclasses import replace

import numpy as np

from ...data_prep.corpus import Corpus
from ...inference.answering import Forecasts, Rules, likeliest_labels
from ...metrics.classification import f1_per_class
from ...metrics.scheme import Floats

# Nearest to one half first, so that of equally good thresholds the mildest wins.
_CANDIDATES = sorted(np.arange(1, 100) / 100, key=lambda cut: abs(cut - 0.5))


def _with_cut(thresholds: Floats, column: int, cut: float, binary: bool) -> Floats:
    return np.array([1 - cut, cut]) if binary else np.where(np.arange(len(thresholds)) == column, cut, thresholds)


def thresholds_for_f1(forecasts: Forecasts, rules: Rules, corpus: Corpus) -> dict[str, Floats]:
    """Tune the thresholds one label at a time, with parent tasks before their children."""
    tuned = dict(rules)
    for name in sorted(forecasts, key=lambda name: (bool(rules[name].task.parent), bool(rules[name].task.refines))):
        gold, scheme = corpus.gold[name], rules[name].task.scheme
        kept = {task: forecast.take(gold.has_hard) for task, forecast in forecasts.items()}
        truth = gold.hard[gold.has_hard]
        for column in np.flatnonzero(truth.any(axis=0)).tolist():
            if column == 0 and (scheme.binary or scheme.multi_label):
                continue
            current = tuned[name].thresholds
            options, scores = [], []
            for cut in [current[column], *_CANDIDATES]:
                option = replace(tuned[name], thresholds=_with_cut(current, column, cut, scheme.binary))
                labels = likeliest_labels(name, kept, tuned | {name: option})
                options.append(option)
                scores.append(np.nanmean(f1_per_class(labels, truth)))
            tuned[name] = options[int(np.argmax(scores))]
    return {name: rule.thresholds for name, rule in tuned.items()}
