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
    scored = {name: np.array([name in own for own in members]) for name in tasks if name in corpus.gold}
    shares = {name: np.stack([own[name].shares for own in members if name in own]) for name in scored}

    def loss(logits: Floats) -> float:
        total = PRIOR_ITEMS * float(log_softmax(logits).sum())
        for name, has_it in scored.items():
            mixture = np.tensordot(softmax(logits[has_it]), shares[name], 1)
            total += _log_likelihood(mixture, corpus.gold[name], tasks[name].task.multi_label)
        return -total

    return list(map(float, softmax(minimize(loss, np.zeros(len(members)), method="L-BFGS-B").x)))


def fit_weights(members: Sequence[Forecasts], rules: Rules, corpus: Corpus) -> dict[str, list[float]]:
    """A task and its children share their weights, so that they still agree on the chance of NO."""
    weights: dict[str, list[float]] = {}
    for root in dict.fromkeys(rule.task.parent or name for name, rule in rules.items()):
        family = {name: rule for name, rule in rules.items() if root in (name, rule.task.parent)}
        shared = np.array(_fit_family(members, family, corpus))
        for name in family:
            own = shared * [name in forecasts for forecasts in members]
            weights[name] = (own / own.sum()).tolist()
    return weights
