"""Temperature scaling: fit each head's temperature, and optionally a bias per column, to the validation votes.

A **calibration** maps each head's name to its `scale`, which is one over the temperature, and its `bias`, a list with a
number for each column. The calibrated logits are `scale * logits + bias`. A head without an entry stays as it is.

A **correction** has the same form, but applies to logits that are calibrated already. `tune` fits one where several
models must stay on one scale, and `corrected` folds it into each model's calibration.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize

from ..data_prep.corpus import Corpus
from ..data_prep.posts import Posts
from ..inference.backends.segments import Segments
from ..inference.backends.torch_backend import HeadPredictor, read_forecasts
from ..metrics.scheme import Floats
from ..modeling.heads import GroupsHead, Head, Logits, SigmoidHead, heads_by_name, split_logits
from ..modeling.losses import head_losses
from .targets import padded, target_columns

# Gaussian priors, so that a small validation set moves the model only a little.
LOG_SCALE_SPREAD = 1.0
BIAS_SPREAD = 0.5
SEGMENT_ROUNDS = 3  # how often the fit is repeated if some posts are read in several segments


def calibrate(
    predictor: HeadPredictor,
    logits: torch.Tensor,
    segments: Segments,
    corpus: Corpus,
    kind: str,
    weights: Floats | None = None,
) -> None:
    """Fit the calibration of the tasks that the corpus labels, and store it in the predictor's config.

    Args:
        predictor: The model.
        logits: Its raw outputs for the corpus, as [segment, column]. A long post has several segments.
        segments: Which post each segment belongs to.
        corpus: The labelled posts.
        kind: `temperature` fits a scale for each head, and `vector` adds a bias for each column.
        weights: How many posts of the traffic each post stands for, as [post]. By default all count alike.
    """
    config = predictor.config
    # A new calibration may change how much each segment of a long post counts.
    for _ in range(1 if segments.none_split else SEGMENT_ROUNDS):
        fitted = _fit_labelled_heads(predictor, _logits_by_post(predictor, logits, segments), corpus, kind, weights)
        config.calibration = config.calibration | fitted


def _fit_labelled_heads(
    predictor: HeadPredictor, logits: torch.Tensor, corpus: Corpus, kind: str, weights: Floats | None
) -> dict[str, Any]:
    """Fit a calibration to logits of [post, column], and return it for the heads that the corpus has votes for."""
    heads = heads_by_name(predictor.config.heads)
    # All heads are fitted together, so a task that the corpus lacks gets a gold without votes.
    unlabelled_tasks = set(predictor.rules) - set(corpus.gold)
    corpus = corpus.with_votes(corpus.votes, unlabelled_tasks)
    fitted = fit_calibration(logits, heads, corpus, kind == "vector", weights)
    labelled = {}
    for name, calibration in fitted.items():
        head = heads[name]
        lacks_its_groups = isinstance(head, GroupsHead) and head.task not in corpus.groups
        if corpus.gold[head.task].voters.any() and not lacks_its_groups:
            labelled[name] = calibration
    return labelled


def calibrated_logits(predictor: HeadPredictor, posts: Posts) -> Logits:
    """Return the logits of each head that has columns, as [post, column], after the present calibration."""
    heads = heads_by_name(predictor.config.heads)
    by_post = _logits_by_post(predictor, *predictor.segment_logits(posts))
    logits = split_logits(by_post.double(), heads, predictor.config.calibration)
    return {name: logits[name] for name, head in heads.items() if head.size}


def fit_correction(
    predictor: HeadPredictor, logits: Logits, corpus: Corpus, kind: str, weights: Floats
) -> dict[str, Any]:
    """Fit a scale and a bias to logits that are calibrated already, and so may come from several models."""
    return _fit_labelled_heads(predictor, torch.cat(list(logits.values()), dim=-1), corpus, kind, weights)


def corrected(calibration: Mapping[str, Any], correction: Mapping[str, Any], heads: dict[str, Head]) -> dict[str, Any]:
    """Return the one calibration that does what a model's calibration and then the correction do."""
    combined = dict(calibration)
    for name, second in correction.items():
        if name in heads and heads[name].size == len(second["bias"]):  # a fold may lack a group of annotators
            first = calibration.get(name, {"scale": 1.0, "bias": 0.0})
            bias = np.array(first["bias"]) * second["scale"] + second["bias"]
            combined[name] = {"scale": first["scale"] * second["scale"], "bias": bias.tolist()}
    return combined


def _logits_by_post(predictor: HeadPredictor, logits: torch.Tensor, segments: Segments) -> torch.Tensor:
    """Turn raw logits of [segment, column] into [post, column], which give what a post's segments give together.

    Prediction averages the segments' calibrated shares. So this calibrates, averages, and undoes the calibration, since
    a new one is fitted to raw logits.
    """
    if segments.none_split:
        return logits
    config = predictor.config
    heads = heads_by_name(config.heads)
    forecasts = read_forecasts(logits, config, segments.posts)
    calibrated = split_logits(logits, heads, config.calibration)
    parts = []
    for name, head in heads.items():
        if not head.size:
            continue
        weights = segments.weights(forecasts, predictor.rules, head.task)[:, None]  # [segment, 1]
        if head.parent:  # it says what a YES voter chooses, so a segment also counts by its share of YES
            weights = weights * np.maximum(1 - forecasts[head.task].shares[:, :1], 1e-12)
        shares = head.shares(calibrated[name].double()).numpy()
        mean = torch.from_numpy(segments.sums(weights * shares) / segments.sums(weights))
        together = torch.logit(mean, eps=1e-15) if isinstance(head, SigmoidHead) else mean.clamp_min(1e-300).log()
        fitted = config.calibration.get(name, {"scale": 1.0, "bias": [0.0]})
        parts.append((together - together.new_tensor(fitted["bias"])) / fitted["scale"])
    return torch.cat(parts, dim=-1)


def fit_calibration(
    head_logits: torch.Tensor, heads: dict[str, Head], corpus: Corpus, with_bias: bool, weights: Floats | None = None
) -> dict[str, Any]:
    """Fit every head to the votes, whatever it was trained on, so that its scores estimate shares.

    Args:
        head_logits: [post, column].
        heads: The heads, by name.
        corpus: The labelled posts.
        with_bias: Whether to fit a bias for each column too.
        weights: As in `calibrate`.

    Returns:
        For each head, the `scale` and the `bias` of its calibrated logits, `scale * logits + bias`.
    """
    columns = target_columns(corpus, heads, "panel")
    # A head's targets are named HEAD:TARGET, and HEAD:weights says how much each post counts.
    labels = {name: torch.tensor(padded(rows)).double() for name, rows in columns.items() if ":" in name}
    if weights is not None:
        factors = torch.from_numpy(weights / weights.mean())[:, None]
        labels |= {name: column * factors for name, column in labels.items() if name.endswith(":weights")}
    sizes = [head.size for head in heads.values()]
    head_of_column = torch.arange(len(heads)).repeat_interleave(torch.tensor(sizes))

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the negative log posterior and its gradient. `values` are the heads' log scales, then the biases."""
        free = torch.tensor(values, requires_grad=True)
        log_scale = free[: len(heads)]
        bias = free[len(heads) :] * float(with_bias)  # times zero, it has no gradient, and stays at zero
        logits = split_logits(head_logits.double() * log_scale.exp()[head_of_column] + bias, heads, {})
        losses = [loss for name, loss in head_losses(logits, heads, labels).items() if heads[name].size]
        prior = (log_scale / LOG_SCALE_SPREAD).square().sum() + (bias / BIAS_SPREAD).square().sum()
        total = torch.stack(losses).sum() * len(corpus) + prior / 2
        return total.item(), torch.autograd.grad(total, free)[0].numpy()

    start = np.zeros(len(heads) + sum(sizes))
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * len(start)).x
    biases = np.split(best[len(heads) :], np.cumsum(sizes)[:-1])
    return {
        name: {"scale": float(np.exp(log_scale)), "bias": bias.tolist()}
        for name, log_scale, bias in zip(heads, best[: len(heads)], biases, strict=True)
        if heads[name].size  # a head that only adds up another's columns has nothing to fit
    }
