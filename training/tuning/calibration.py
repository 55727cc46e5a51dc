"""Fit each head's temperature, and optionally a bias per column, to the validation votes."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize

from ...data_prep.corpus import Corpus
from ...modeling.heads import Head, split_logits
from ..objective.examples import label_columns, padded
from ..objective.losses import head_losses

# Gaussian priors, so that a small validation set moves the model only a little.
LOG_SCALE_SPREAD = 1.0
BIAS_SPREAD = 0.5


def fit_calibration(
    head_logits: torch.Tensor, heads: dict[str, Head], corpus: Corpus, with_bias: bool
) -> dict[str, Any]:
    """Every head is fitted to the votes, whatever it was trained on, so that its scores estimate shares."""
    columns = label_columns(corpus, heads, "panel")
    labels = {name: torch.tensor(padded(rows)).double() for name, rows in columns.items() if ":" in name}
    sizes = [head.size for head in heads.values()]
    owner = torch.arange(len(heads)).repeat_interleave(torch.tensor(sizes))

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        free = torch.tensor(values, requires_grad=True)
        log_scale, bias = free[: len(heads)], free[len(heads) :] * with_bias
        logits = split_logits(head_logits.double() * log_scale.exp()[owner] + bias, heads, {})
        losses = [loss for name, loss in head_losses(logits, heads, labels).items() if heads[name].size]
        prior = (log_scale / LOG_SCALE_SPREAD).square().sum() + (bias / BIAS_SPREAD).square().sum()
        total = torch.stack(losses).sum() * len(corpus) + prior / 2
        return total.item(), torch.autograd.grad(total, free)[0].numpy()

    start = np.zeros(len(heads) + sum(sizes))
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * len(start)).x
    biases = np.split(best[len(heads) :], np.cumsum(sizes)[:-1])
    return {
        name: {"scale": float(np.exp(log_scale)), "bias": bias.tolist()}
        for name, log_scale, bias in zip(heads, best, biases, strict=False)
        if heads[name].size
    }
