"""Finished models and outside probabilities as one model, with weights and thresholds fitted on unseen items."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.predictions.matching import matched
from ..data_prep.predictions.runs import Run
from ..errors import SixvotesError
from ..files import write_json, write_text
from ..inference.answering import Forecasts, Rules
from ..inference.checkpoints import (
    CARD_FILE,
    ENSEMBLE_FILE,
    METRICS_FILE,
    OUT_OF_FOLD_FILE,
    Members,
    ensemble_listing,
    read_config,
    read_kind,
    read_object,
)
from ..inference.ensemble import average, merge_rules, with_thresholds
from ..inference.loading import load_folders, read_rules
from ..inference.outside import OutsidePredictor
from ..publishing.card import is_users_card, model_card
from .output_folder import model_files, publishing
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
    if any(read_config(own).get("fingerprints", [""])[0] == corpus.fingerprint() for own in folders):
        raise SixvotesError(f"{name} was trained on these very items. Give others, or pass --out_of_fold.")
    logger.info("Predicting with %s.", name)
    predictor = load_folders(folders, "torch", device)
    return Part(name, predictor.rules, predictor.forecast(corpus.posts), folders)


def out_of_fold_part(name: str, folders: Members, corpus: Corpus) -> Part:
    path, rules = folders[0].parent / OUT_OF_FOLD_FILE, read_rules(folders)
    if len(folders) == 1 or not path.is_file():
        raise SixvotesError(f"{name} has no {OUT_OF_FOLD_FILE}. For --out_of_fold, train it with --folds.")
    if read_object(path.with_name(METRICS_FILE)).get("decode") != "probability":
        raise SixvotesError(f"{path} holds no probabilities. Train {name} with --decode probability.")
    stored = OutsidePredictor(matched(Run(path), corpus, len(corpus)), rules, list(rules))
    forecasts = stored.of_ids(corpus.ids)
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
        sources = [own for part in parts for own in part.folders]
        members = [scratch / f"member-{number + 1}" for number in range(len(sources))]
        for source, member in zip(sources, members, strict=True):
            for path in model_files(source):
                (copy := member / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        scored = with_thresholds(scored, fitted.get("thresholds", {}))
        report = write_validation(scratch, blended, scored, corpus, "probability", extra)
        write_json(scratch / ENSEMBLE_FILE, ensemble_listing(members, fitted))
    if not any(read_kind(own).is_baseline for own in sources) and not is_users_card(folder / CARD_FILE):
        write_text(folder / CARD_FILE, model_card(folder, folder.resolve().name))
    return report
