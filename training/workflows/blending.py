"""Finished models and outside probabilities as one model, with weights and thresholds fitted on unseen items."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ...data_prep.corpus import Corpus
from ...data_prep.runs import Run
from ...inference.answering import Forecasts, Rules
from ...inference.ensemble import OutsidePredictor, average, merge_rules
from ...inference.out_of_fold import out_of_fold_forecasts
from ...inference.saved_model import SavedModel
from ...metrics.gold import Gold
from ...metrics.scheme import Floats
from ...publishing.card import write_card
from ...storage.checkpoints import write_listing
from ...storage.run_folder import RunFolder
from ..reporting import fit_thresholds_and_report
from ..thresholds import ThresholdCriteria
from ..validation import validate
from .copies import copy_members, record_fitting

logger = logging.getLogger(__name__)

PRIOR_ITEMS = 1.0  # for each member, so that a few items cannot rule one out


@dataclass(frozen=True)
class Part:
    """One of the things that are blended: a model, an ensemble, or a file, which has no members."""

    name: str
    rules: Rules
    forecasts: Forecasts
    members: int = 0


def model_part(model: SavedModel, corpus: Corpus, device: str | None, out_of_fold: bool) -> Part:
    logger.info("Predicting with %s.", model.name)
    if out_of_fold:
        return Part(model.name, model.rules, out_of_fold_forecasts(model, corpus, device), len(model.members))
    # Other posts may still include a few that some folds have learnt. The remaining folds answer those.
    predictor = model.predictor(device, out_of_fold=True)
    predictor.check_annotators(corpus.posts)
    return Part(model.name, model.rules, predictor.forecast(corpus.posts), len(model.members))


def outside_part(path: Path, rules: Rules, corpus: Corpus) -> Part:
    predictor = OutsidePredictor(Run(path), rules)
    return Part(path.name, predictor.rules, predictor.forecast(corpus.posts))


def _log_likelihood(shares: Floats, gold: Gold, multi_label: bool) -> float:
    """Return the log likelihood of the votes' shares under the predicted `shares`, which are [post, label]."""
    shares = shares[gold.has_soft].clip(1e-6, 1 - 1e-6)
    soft = gold.soft[gold.has_soft]
    return float((soft * np.log(shares) + multi_label * (1 - soft) * np.log1p(-shares)).sum())


def _fit_family(members: Sequence[Forecasts], tasks: Rules, corpus: Corpus) -> list[float]:
    """Return the members' likeliest weights for a task and its children."""
    answered_by = {}
    shares = {}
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
    """Fit the likeliest weights for each task. A task's children share its weights, to agree on the chance of NO."""
    weights: dict[str, list[float]] = {}
    for root in dict.fromkeys(rule.task.parent or name for name, rule in rules.items()):
        family = {name: rule for name, rule in rules.items() if root in (name, rule.task.parent)}
        shared = np.array(_fit_family(members, family, corpus))
        for name in family:
            masked = shared * [name in member for member in members]
            weights[name] = (masked / masked.sum()).tolist()
    return weights


def _weights_per_member(parts: Sequence[Part], weights: Sequence[float]) -> list[float]:
    """Divide each ensemble's weight among its members."""
    sizes = [part.members or 1 for part in parts]
    return list(map(float, np.repeat(np.divide(weights, sizes), sizes)))


def _blended_thresholds(parts: Sequence[Part], task: str, weights: Sequence[float]) -> Floats:
    """Mix the models' thresholds as their scores are mixed. A file has no thresholds of its own."""
    places = [place for place, part in enumerate(parts) if part.members and task in part.rules]
    thresholds = [parts[place].rules[task].thresholds for place in places]
    return np.asarray(np.average(thresholds, axis=0, weights=np.take(weights, places)))


def write_blend(
    folder: RunFolder,
    models: SavedModel,
    parts: Sequence[Part],
    corpus: Corpus,
    criteria: ThresholdCriteria,
    extra: dict[str, Any],
) -> dict[str, Any]:
    """Fit and save the blend, and return its validation report. `parts` lists the models first, then the files."""
    rules = merge_rules([part.rules for part in parts])
    forecasts = [part.forecasts for part in parts]
    weights = fit_weights(forecasts, rules, corpus)
    for name, rule in rules.items():
        rules[name] = replace(rule, thresholds=_blended_thresholds(parts, name, weights[name]))
    part_reports = []
    for place, part in enumerate(parts):
        labelled = {task: forecast for task, forecast in part.forecasts.items() if task in corpus.gold}
        if not labelled:
            logger.warning("warning: %s answers no task that the data labels, so it was not weighed.", part.name)
        scores = validate(labelled, part.rules, corpus, "probability")
        part_reports.append({"weights": {task: weights[task][place] for task in part.rules}, "tasks": scores})
    listing: dict[str, Any] = {"weights": {task: _weights_per_member(parts, weights[task]) for task in weights}}
    outside_tasks = [list(part.rules) for part in parts if not part.members]
    if outside_tasks:
        listing["outside"] = outside_tasks
    with folder.saving() as scratch:
        # The weights take the place of the parts' own decisions, and the thresholds are then fitted on top of them.
        members = copy_members(replace(models, decisions=listing), scratch)
        record_fitting(members, corpus)
        decisions, report = fit_thresholds_and_report(
            scratch,
            average(forecasts, rules, weights),
            rules,
            corpus,
            criteria,
            required=list(criteria.goals)[:1],
            fitted=["weights"],
            extra={"parts": part_reports, **extra},
        )
        write_listing(scratch, members, models.parts, listing | decisions)
    write_card(folder.path, made_from=[models])
    return report
