"""Train several seeds or folds into one folder, which `predict` and `submit` then average."""

import copy
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data_prep.splits import fold_numbers
from ..errors import SixvotesError
from ..files import write_json, write_text
from ..inference.answering import Forecasts, Rules
from ..inference.checkpoints import ENSEMBLE_FILE, METRICS_FILE, OUT_OF_FOLD_FILE, RECIPE_FILE, ensemble_listing
from ..inference.ensemble import average, merge_rules, with_operating_point
from ..inference.loading import load_member
from ..metrics.scheme import join_rows
from .loop.checkpoints import remove_checkpoints
from .loop.resuming import check_same_data, check_same_settings
from .network.building import task_settings
from .output_folder import is_finished, publishing
from .run import train_one
from .run_data import RunData
from .settings.arguments import Settings
from .settings.recipes import resolved_recipe
from .tuning.thresholds import tune_thresholds
from .tuning.validation import validate, write_predictions, write_validation

logger = logging.getLogger(__name__)


def train_ensemble(settings: Settings, data: RunData) -> dict[str, Any]:
    """A member never sees its own fold, not even to stop early or to calibrate."""
    run, resume, seed = settings.run, settings.trainer.resume_from_checkpoint, settings.trainer.seed_of_data
    if resume and resume.lower() not in ("latest", "true"):
        raise SixvotesError("For an ensemble, pass --resume_from_checkpoint without a path.")
    data = data if run.folds else data.held_out(seed)
    folds = fold_numbers(data.training, run.folds, seed) if run.folds else np.full(len(data.training), -1)
    plan = [(fold, own) for fold in range(run.folds or 1) for own in run.seeds or [settings.trainer.seed]]
    members = [settings.folder / f"member-{number}" for number in range(1, len(plan) + 1)]
    parts = [replace(data, training=data.training.take(folds != fold)).held_out(seed) for fold, _ in plan]
    # Decided before any training, so that a member of another run is refused at once.
    places = [_place(member, settings, own) for member, own in zip(members, parts, strict=True)]

    for member, (place, is_kept), (_, own_seed), own_data in zip(members, places, plan, parts, strict=True):
        if is_kept:
            continue
        logger.info("Training %s of %d.", member.name, len(members))
        arguments = copy.copy(settings.trainer)
        arguments.output_dir, arguments.seed = str(place), own_seed
        train_one(replace(settings, trainer=arguments), own_data)
        if arguments.should_save:
            remove_checkpoints(place)
    trained = {member: place for member, (place, _) in zip(members, places, strict=True)}
    return _finish(settings, trained, [fold for fold, _ in plan], data, folds) if settings.trainer.should_save else {}


def _place(member: Path, settings: Settings, data: RunData) -> tuple[Path, bool]:
    """Where to train a member, and whether that is done. A finished one stays until the whole ensemble is ready."""
    successor = member.with_name(f"{member.name}.new")
    place = successor if successor.exists() else member
    if not is_finished(place):
        return place, False
    if not settings.trainer.resume_from_checkpoint:
        return successor, False
    try:
        check_same_settings(place, settings.resolved, is_finished=True)
        check_same_data(place, task_settings(settings.model, data))
    except SixvotesError:
        if not settings.run.overwrite_output_dir:
            raise
        return successor, False
    return place, True


def _finish(
    settings: Settings, members: dict[Path, Path], held: list[int], data: RunData, folds: np.ndarray
) -> dict[str, Any]:
    """`held` is the fold that each member did not see."""
    training, validation, decode = data.training, data.validation, settings.model.decode
    each_rules: list[Rules] = []
    on_validation: list[Forecasts] = []
    on_fold: dict[int, list[Forecasts]] = {}
    for member, fold in zip(members.values(), held, strict=True):
        predictor = load_member(member, "torch", str(settings.trainer.device))
        each_rules.append(predictor.rules)
        if len(validation):
            on_validation.append(predictor.forecast(validation.posts))
        if settings.run.folds:
            on_fold.setdefault(fold, []).append(predictor.forecast(training.take(folds == fold).posts))
    rules = merge_rules(each_rules)

    averaged, unseen = average(on_validation, rules) if on_validation else {}, {}
    if on_fold:
        parts = [average(on_fold[fold], rules) for fold in sorted(on_fold)]
        original_order = np.argsort(np.argsort(folds, kind="stable"))
        unseen = {name: join_rows([part[name] for part in parts]).take(original_order) for name in rules}
    fitted, run = {}, settings.run
    if (run.tune_thresholds != "none" or run.target_precision) and (averaged or unseen):
        items = validation if averaged else training
        fitted["thresholds"] = tune_thresholds(averaged or unseen, rules, items, run.target_precision)
        rules = with_operating_point(rules, fitted)

    report: dict[str, Any] = {}
    with publishing(settings.folder, members) as folder:
        if unseen:
            report["out_of_fold"] = validate(unseen, rules, training, decode)
            write_predictions(folder / OUT_OF_FOLD_FILE, unseen, rules, training, decode)
        if averaged:
            report["note"] = "Each member was chosen, and any calibration fitted, on these same validation items."
            report = write_validation(folder, averaged, rules, validation, decode, report)
        elif on_fold:
            note = "These are out-of-fold figures." + " The thresholds were fitted on them." * bool(fitted)
            report |= {"note": note, "decode": decode, "tasks": report["out_of_fold"]}
            write_json(folder / METRICS_FILE, report)
        write_text(folder / RECIPE_FILE, resolved_recipe(settings.resolved))
        write_json(folder / ENSEMBLE_FILE, ensemble_listing(list(members), fitted))
    return {"output_dir": str(settings.folder), **report}
