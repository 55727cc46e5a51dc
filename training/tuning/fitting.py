"""Fit a trained model's calibration and thresholds, as the settings ask."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...data_prep.corpus import Corpus
from ...inference.answering import Forecasts, Rules, answer, rules_from_config
from ...inference.backends.head_predictor import HeadPredictor, read_forecasts
from ...inference.checkpoints import METRICS_FILE
from ...metrics.scores import Answers
from ...modeling.heads import heads_by_name
from ..settings.arguments import Settings
from .calibration import fit_calibration
from .thresholds import tune_thresholds
from .validation import validate, write_validation

logger = logging.getLogger(__name__)


def fit_to_validation(settings: Settings, predictor: HeadPredictor, validation: Corpus, folder: Path) -> dict[str, Any]:
    """Both go into the config. Writes the validation results that follow, and returns their report."""
    run, config, rules, decode = settings.run, predictor.config, predictor.rules, settings.model.decode
    windows = predictor.windows(validation.posts)
    head_logits = predictor.head_logits(windows.posts)

    def forecast() -> Forecasts:
        return windows.combine(read_forecasts(head_logits, config, windows.posts), rules)

    before = validate(forecast(), rules, validation, decode)
    fitted = []
    if run.calibration != "none":
        beginnings = head_logits[windows.bounds[:-1].tolist()]  # which is what training reads
        config.calibration = fit_calibration(
            beginnings, heads_by_name(config.heads), validation, run.calibration == "vector"
        )
        fitted.append("calibration")
    forecasts = forecast()
    if run.tune_thresholds != "none" or run.target_precision:
        config.thresholds = tune_thresholds(forecasts, rules, validation, run.target_precision)
        fitted.append("thresholds")
        if decode != "probability":
            logger.warning("The tuned thresholds hold only with --decode probability.")
    note = (
        f"Fitted on these same validation items: {' and '.join(fitted)}. The figures are therefore optimistic; "
        f"`before_fitting` in {METRICS_FILE} has those without."
    )
    extra = {"note": note, "fitted_on_validation": fitted, "before_fitting": before} if fitted else {}
    rules = rules_from_config(config.to_dict())
    _warn_of_constant_answers(answer(forecasts, rules, decode), rules, validation)
    return write_validation(folder, forecasts, rules, validation, decode, extra)


def _warn_of_constant_answers(answers: Mapping[str, Answers], rules: Rules, validation: Corpus) -> None:
    for name, own in answers.items():
        gold, labels = validation.gold[name], np.unique(np.asarray(own.labels), axis=0)
        if len(labels) == 1 and len(np.unique(gold.hard[gold.has_hard], axis=0)) > 1:
            logger.warning(
                "warning: the model answers %s to every validation post in %s. Train for longer, or try "
                "--class_weight_power 1 or --tune_thresholds f1.",
                *(rules[name].task.scheme.named(labels[0].tolist()), name),
            )
