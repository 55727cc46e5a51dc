"""Finished models and outside probabilities as one model, with weights and thresholds fitted on unseen items."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.predictions.runs import Run
from ..files import write_json
from ..inference.answering import Forecasts, Rules
from ..inference.checkpoints import (
    ENSEMBLE_FILE,
    Members,
    ensemble_listing,
    read_config,
)
from ..inference.ensemble import average, merge_rules, with_operating_point
from ..inference.loading import load_folders, out_of_fold
from ..inference.outside import OutsidePredictor
from .output_folder import copy_members, publishing, write_card
from .tuning.thresholds import tune_thresholds
from .tuning.validation import validate, write_validation
from .tuning.weights import fit_weights

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """One of the things that are blended: a model, an ensemble, or a file, which has no folders."""

    name: str
    rules: Rules
    forecasts: Forecasts
    folders: Sequence[Path] = ()


def model_part(name: str, folders: Members, corpus: Corpus, device: str | None) -> Part:
    logger.info("Predicting with %s.", name)
    predictor = load_folders(folders, "torch", device)
    predictor.check_annotators(corpus.posts)
    return Part(name, predictor.rules, predictor.forecast(corpus.posts), folders)


def out_of_fold_part(name: str, folders: Members, corpus: Corpus) -> Part:
    stored = out_of_fold(name, folders, corpus)
    rules, forecasts = stored.rules, stored.of_ids(corpus.ids)
    # The file has only shares. What matters of a vote head here is that a parent is decided before its children.
    voting = {head["task"] for own in folders for head in read_config(own)["heads"] if "resolution" in head}
    for task, own in forecasts.items():
        if voting & {task, rules[task].task.parent}:
            forecasts[task] = replace(own, votes=own.panel_votes(rules[task].task.scheme.panel_size))
    return Part(name, stored.rules, forecasts, folders)


def outside_part(path: Path, rules: Rules, corpus: Corpus) -> Part:
    predictor = OutsidePredictor(Run(path), rules)
    return Part(path.name, predictor.rules, predictor.forecast(corpus.posts))


def _per_member(parts: Sequence[Part], weights: Sequence[float]) -> list[float]:
    """An ensemble's weight is divided among its members."""
    sizes = [len(part.folders) or 1 for part in parts]
    return list(map(float, np.repeat(np.divide(weights, sizes), sizes)))


def write_blend(
    folder: Path, parts: Sequence[Part], corpus: Corpus, tunes: bool, precision: float | None
) -> dict[str, Any]:
    """`parts` has the files last. Returns the validation report."""
    rules, each = merge_rules([part.rules for part in parts]), [part.forecasts for part in parts]
    for part in parts:
        if part.rules.keys().isdisjoint(corpus.gold):
            logger.warning("warning: %s answers no task that the data labels, so it was not weighed.", part.name)
    weights = fit_weights(each, rules, corpus)
    scored = {name: rule for name, rule in rules.items() if name in corpus.gold}
    blended = average(each, scored, weights)
    fitted: dict[str, Any] = {"weights": {task: _per_member(parts, own) for task, own in weights.items()}}
    if tunes:
        fitted["thresholds"] = tune_thresholds(blended, scored, corpus, precision)
    if files := [list(part.rules) for part in parts if not part.folders]:
        fitted["outside"] = files
    alone = [
        validate(
            {task: own for task, own in part.forecasts.items() if task in scored}, part.rules, corpus, "probability"
        )
        for part in parts
    ]
    extra = {
        "note": f"The weights{' and thresholds' * tunes} were fitted on these items, so the figures are optimistic.",
        "parts": [
            {"weights": {task: weights[task][place] for task in part.rules}, "tasks": scores}
            for place, (part, scores) in enumerate(zip(parts, alone, strict=True))
        ],
    }
    with publishing(folder) as scratch:
        members = copy_members([own for part in parts for own in part.folders], scratch)
        scored = with_operating_point(scored, fitted)
        report = write_validation(scratch, blended, scored, corpus, "probability", extra)
        write_json(scratch / ENSEMBLE_FILE, ensemble_listing(members, fitted))
    write_card(folder)
    return report
