"""Train several seeds or folds into one folder, which `predict` and `submit` then average."""

import copy
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.splits import fold_numbers
from ..errors import SixvotesError
from ..files import to_json, write_json, write_text
from ..inference.answering import Forecasts, Rules
from ..inference.checkpoints import ENSEMBLE_FILE, ENSEMBLE_FORMAT, METRICS_FILE, RECIPE_FILE
from ..inference.ensemble import average, merge_rules
from ..inference.loading import load_member
from ..metrics.decoding import Forecast
from . import output_folder
from .run import fit, prediction_lines, validation_results
from .run_data import RunData
from .settings.arguments import Settings
from .settings.recipes import is_same_recipe, resolved_recipe
from .tuning.validation import validate

logger = logging.getLogger(__name__)


def train_ensemble(settings: Settings, data: RunData) -> dict[str, Any]:
    """A member never sees its own fold, not even to stop early or to calibrate."""
    run, folder = settings.run, Path(str(settings.trainer.output_dir))
    resume = settings.trainer.resume_from_checkpoint
    if resume and resume.lower() not in ("latest", "true"):
        raise SixvotesError("For an ensemble, pass --resume_from_checkpoint without a path.")
    seed = settings.trainer.seed_of_data
    training, validation = (data.training, data.validation) if run.folds else data.held_out(seed)
    folds = fold_numbers(training, run.folds, seed) if run.folds else np.full(len(training), -1)
    plan = [(fold, own) for fold in range(run.folds or 1) for own in run.seeds or [settings.trainer.seed]]
    members = [folder / f"member-{number + 1}" for number in range(len(plan))]

    for member, (fold, own_seed) in zip(members, plan, strict=True):
        if resume and output_folder.is_finished(member):
            if is_same_recipe(member / RECIPE_FILE, settings):
                continue
            if not run.overwrite_output_dir:
                raise SixvotesError(f"{member} was trained with other settings. Resume with the flags of that run.")
        logger.info("Training %s of %d.", member.name, len(members))
        arguments = copy.copy(settings.trainer)
        arguments.output_dir, arguments.seed = str(member), own_seed
        single = replace(settings, trainer=arguments)
        own_data = replace(data, training=training.take(folds != fold), validation=validation)
        fit(single, data.tasks, *own_data.held_out(seed))
        if arguments.should_save:
            output_folder.remove_checkpoints(member)
    if not settings.trainer.should_save:
        return {}
    return _finish(settings, dict(zip(members, (fold for fold, _ in plan), strict=True)), training, folds, validation)


def _finish(
    settings: Settings, members: dict[Path, int], training: Corpus, folds: np.ndarray, validation: Corpus
) -> dict[str, Any]:
    folder, decode = Path(str(settings.trainer.output_dir)), settings.model.decode
    each_rules: list[Rules] = []
    on_validation: list[Forecasts] = []
    on_fold: dict[int, list[Forecasts]] = {}
    for member, fold in members.items():
        predictor = load_member(member, "torch", str(settings.trainer.device))
        each_rules.append(predictor.rules)
        if len(validation):
            on_validation.append(predictor.forecast(validation.texts))
        if settings.run.folds:
            on_fold.setdefault(fold, []).append(predictor.forecast(training.take(folds == fold).texts))
    rules = merge_rules(each_rules)

    report: dict[str, Any] = {}
    files = {RECIPE_FILE: resolved_recipe(settings)}
    if on_fold:
        parts = [average(on_fold[fold], rules) for fold in sorted(on_fold)]
        original_order = np.argsort(np.argsort(folds, kind="stable"))
        unseen = {name: Forecast.join([part[name] for part in parts]).take(original_order) for name in rules}
        report["out_of_fold"] = validate(unseen, rules, training, decode)
        files[output_folder.OUT_OF_FOLD_FILE] = prediction_lines(unseen, rules, training.ids, decode)
    if on_validation:
        report["note"] = "Each member was chosen, and any calibration fitted, on these same validation items."
        report, texts = validation_results(average(on_validation, rules), rules, validation, decode, report)
        files |= texts
    elif on_fold:
        report |= {"note": "These are out-of-fold figures.", "decode": decode, "tasks": report["out_of_fold"]}
        files[METRICS_FILE] = to_json(report) + "\n"

    output_folder.remove_results(folder, keep=tuple(members))
    for name, text in files.items():
        write_text(folder / name, text)
    write_json(folder / ENSEMBLE_FILE, {"format_version": ENSEMBLE_FORMAT, "members": [m.name for m in members]})
    return {"output_dir": str(folder), **report}
