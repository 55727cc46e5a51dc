"""Blend finished models and other systems' probabilities, with weights and thresholds fitted on unseen items.

A **blend** averages its parts' forecasts, with a weight for each part in each task. A **part** is what the user named:
a model, an ensemble, or an **outside** file of probabilities. The saved blend knows no parts. It has a copy of each
model's checkpoints, its **members**, and a weight for each member and then for each file. So wherever parts are listed
here, the models must come first, in the order of their members, and the files last.
"""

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

# A Dirichlet prior on the weights. Each part starts with so many items in its favour, so a few cannot rule it out.
PRIOR_ITEMS = 1.0


@dataclass(frozen=True)
class Part:
    """One of the things that are blended: a model, an ensemble, or an outside file."""

    name: str
    rules: Rules
    forecasts: Forecasts  # for the posts that the blend is fitted on
    members: int  # how many checkpoints it has. An outside file has none.

    @property
    def is_file(self) -> bool:
        return self.members == 0


def model_part(model: SavedModel, corpus: Corpus, device: str | None, out_of_fold: bool) -> Part:
    """Forecast the corpus with a model. `out_of_fold` says that the corpus is the training data of its folds."""
    logger.info("Predicting with %s.", model.name)
    if out_of_fold:
        forecasts = out_of_fold_forecasts(model, corpus, device)
    else:
        # Other posts may still include a few that some folds have learnt. The remaining folds answer those.
        predictor = model.predictor(device, out_of_fold=True)
        predictor.check_annotators(corpus.posts)
        forecasts = predictor.forecast(corpus.posts)
    return Part(model.name, model.rules, forecasts, len(model.members))


def outside_part(path: Path, rules: Rules, corpus: Corpus) -> Part:
    """Read a file's probabilities for the corpus. `rules` are the models', and define the tasks that it may answer."""
    predictor = OutsidePredictor(Run(path), rules)
    return Part(path.name, predictor.rules, predictor.forecast(corpus.posts), members=0)


def _log_likelihood(shares: Floats, gold: Gold, multi_label: bool) -> float:
    """Return the log likelihood of the votes' shares under the predicted `shares`, which are [post, label]."""
    shares = shares[gold.has_soft].clip(1e-6, 1 - 1e-6)
    soft = gold.soft[gold.has_soft]
    by_label = soft * np.log(shares)
    if multi_label:  # each label is a question of its own, so the votes against it count too
        by_label += (1 - soft) * np.log1p(-shares)
    return float(by_label.sum())


def _fit_family(parts: Sequence[Forecasts], family: Rules, corpus: Corpus) -> Floats:
    """Return the likeliest weights [parts] for a `family`, which is a task and its children. They sum to one."""
    answered_by = {}  # by labelled task: [parts], whether each part answers it
    shares = {}  # by labelled task: [answering parts, post, label]
    for name in family:
        if name in corpus.gold:
            answered_by[name] = np.array([name in part for part in parts])
            shares[name] = np.stack([part[name].shares for part in parts if name in part])

    def loss(logits: Floats) -> float:
        """Return the negative log posterior of the weights `softmax(logits)`."""
        total = PRIOR_ITEMS * float(log_softmax(logits).sum())
        for name, has_task in answered_by.items():
            mixture = np.tensordot(softmax(logits[has_task]), shares[name], 1)
            total += _log_likelihood(mixture, corpus.gold[name], family[name].task.multi_label)
        return -total

    weights: Floats = softmax(minimize(loss, np.zeros(len(parts)), method="L-BFGS-B").x)
    return weights


def fit_weights(parts: Sequence[Forecasts], rules: Rules, corpus: Corpus) -> dict[str, list[float]]:
    """Return, by task, the likeliest weight of each part. They sum to one, and a part that lacks the task gets 0.

    A task's children share its weights, so that they agree with it on the chance of NO.
    """
    weights: dict[str, list[float]] = {}
    roots = dict.fromkeys(rule.task.parent or name for name, rule in rules.items())
    for root in roots:
        family = {name: rule for name, rule in rules.items() if root in (name, rule.task.parent)}
        shared = _fit_family(parts, family, corpus)
        for name in family:
            masked = shared * [name in part for part in parts]
            weights[name] = (masked / masked.sum()).tolist()
    return weights


def _weights_per_member(parts: Sequence[Part], weights: Sequence[float]) -> list[float]:
    """Turn the parts' weights into one for each member and file. An ensemble's weight is divided evenly."""
    sizes = [max(part.members, 1) for part in parts]  # a file gets one weight
    return list(map(float, np.repeat(np.divide(weights, sizes), sizes)))


def _blended_thresholds(parts: Sequence[Part], task: str, weights: Sequence[float]) -> Floats:
    """Mix the models' thresholds [label] as their scores are mixed. A file has no thresholds of its own."""
    models = [index for index, part in enumerate(parts) if not part.is_file and task in part.rules]
    thresholds = [parts[index].rules[task].thresholds for index in models]
    return np.asarray(np.average(thresholds, axis=0, weights=np.take(weights, models)))


def write_blend(
    folder: RunFolder,
    models: SavedModel,
    parts: Sequence[Part],
    corpus: Corpus,
    criteria: ThresholdCriteria,
    extra: dict[str, Any],
) -> dict[str, Any]:
    """Fit and save the blend, and return its validation report.

    Args:
        folder: The claimed --output_dir.
        models: All the models, as `SavedModel.together` joins them.
        parts: A part for each of those models in the same order, and then one for each outside file.
        corpus: The labelled posts that the parts have forecast.
        criteria: What to fit the thresholds for.
        extra: Further entries of the report.
    """
    rules = merge_rules([part.rules for part in parts])
    forecasts = [part.forecasts for part in parts]
    weights = fit_weights(forecasts, rules, corpus)
    for name, rule in rules.items():
        rules[name] = replace(rule, thresholds=_blended_thresholds(parts, name, weights[name]))
    part_reports = []
    for index, part in enumerate(parts):
        scores = validate(part.forecasts, part.rules, corpus, "probability")
        if not scores:
            logger.warning("warning: %s answers no task that the data labels, so it was not weighed.", part.name)
        part_reports.append({"weights": {task: weights[task][index] for task in part.rules}, "tasks": scores})
    listing: dict[str, Any] = {"weights": {task: _weights_per_member(parts, weights[task]) for task in weights}}
    outside_tasks = [list(part.rules) for part in parts if part.is_file]
    if outside_tasks:
        listing["outside"] = outside_tasks
    # The first task with a target is the main one. If its target cannot be met, the blend is refused. For the other
    # tasks, whose labels may be rare, a missed target only brings a warning.
    required = [next(iter(criteria.goals))] if criteria.goals else []
    with folder.saving() as scratch:
        # With weights, even one model beside a file is no single checkpoint, and so is copied to `member-1`.
        members = copy_members(replace(models, decisions=listing), scratch)
        record_fitting(members, corpus)
        decisions, report = fit_thresholds_and_report(
            scratch,
            average(forecasts, rules, weights),
            rules,
            corpus,
            criteria,
            required=required,
            fitted=["weights"],
            extra={"parts": part_reports, **extra},
        )
        write_listing(scratch, members, models.parts, listing | decisions)
    write_card(folder.path, made_from=[models])
    return report
