"""The weights under which a mixture of forecasts gives the votes the highest likelihood."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ...data_prep.corpus import Corpus
from ...inference.answering import Forecasts, Rules
from ...metrics.gold import Gold
from ...metrics.scheme import Floats

PRIOR_ITEMS = 1.0  # for each member, so that a few items cannot rule one out


def _log_likelihood(shares: Floats, gold: Gold, multi_label: bool) -> float:
    shares, soft = shares[gold.has_soft].clip(1e-6, 1 - 1e-6), gold.soft[gold.has_soft]
    return float((soft * np.log(shares) + multi_label * (1 - soft) * np.log1p(-shares)).sum())


def _fit_family(members: Sequence[Forecasts], tasks: Rules, corpus: Corpus) -> list[float]:
    answered_by, shares = {}, {}
    for name in tasks:
        if name in corpus.gold:
            answered_by[name] = np.array([name in member for member in members])
            shares[name] = np.stack([member[name].shares for member in members if name in member])

    def loss(logits: Floats) -> float:
        total = PRIOR_ITEMS * float(log_softmax(logits).sum())
        for name, has_task in answered_by.items():
            mixture = np.tensordot(softmax(logits[has_task]), shares[name], 1)
            total += _log_likelihood(mixture, corpus.gold[name], tasks[name].task.multi_label)
        return -total

    return list(map(float, softmax(minimize(loss, np.zeros(len(members)), method="L-BFGS-B").x)))


def fit_weights(members: Sequence[Forecasts], rules: Rules, corpus: Corpus) -> dict[str, list[float]]:
    """Fit each member's weight for each task. A task's children share its weights, to agree on the chance of NO."""
    weights: dict[str, list[float]] = {}
    for root in dict.fromkeys(rule.task.parent or name for name, rule in rules.items()):
        family = {name: rule for name, rule in rules.items() if root in (name, rule.task.parent)}
        shared = np.array(_fit_family(members, family, corpus))
        for name in family:
            masked = shared * [name in member for member in members]
            weights[name] = (masked / masked.sum()).tolist()
    return weights
