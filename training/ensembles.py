"""Train several seeds or folds into one folder, which `predict` and `submit` then average."""

import copy
import logging
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..data_prep.splits import fold_numbers
from ..errors import SixvotesError
from ..files import write_json, write_text
from ..inference.answering import Forecasts
from ..inference.backends.torch_backend import load
from ..inference.checkpoints import METRICS_FILE, OUT_OF_FOLD_FILE, RECIPE_FILE, write_listing
from ..inference.ensemble import average, merge_rules, with_decisions
from ..inference.saved_model import SavedModel
from ..metrics.scheme import join_rows
from ..publishing.run_folder import RunFolder
from .loop.resuming import check_same_data, check_same_settings
from .network.building import task_settings
from .run import train_one
from .run_data import RunData
from .settings.arguments import Settings
from .settings.recipes import resolved_recipe
from .tuning.aims import Aims
from .tuning.decisions import decide_and_report
from .tuning.validation import validate, write_predictions

logger = logging.getLogger(__name__)


def train_ensemble(settings: Settings, data: RunData) -> dict[str, Any]:
    """Train a member for each fold and seed. No member sees its own fold, not even to stop early or to calibrate."""
    run, resume, data_seed = settings.run, settings.trainer.resume_from_checkpoint, settings.trainer.seed_of_data
    if resume and resume.lower() not in ("latest", "true"):
        raise SixvotesError("For an ensemble, pass --resume_from_checkpoint without a path.")
    if run.folds:
        folds = fold_numbers(data.training, run.folds, data_seed)
    else:
        data = data.held_out(data_seed)
        folds = np.full(len(data.training), -1)
    plan = list(product(range(run.folds or 1), run.seeds or [settings.trainer.seed]))
    members = [settings.folder / f"member-{number}" for number in range(1, len(plan) + 1)]
    member_data = {
        member: data.without_fold(folds == fold).held_out(data_seed)
        for member, (fold, _) in zip(members, plan, strict=True)
    }
    # Decided before any training, so that a member of another run is refused at once.
    places = {member: _where_to_train(member, settings, member_data[member]) for member in members}

    trained_in = {}
    for member, (_, seed) in zip(members, plan, strict=True):
        place, is_done = places[member]
        trained_in[member] = place
        if is_done:
            continue
        logger.info("Training %s of %d.", member.name, len(members))
        arguments = copy.copy(settings.trainer)
        arguments.output_dir, arguments.seed = str(place), seed
        train_one(replace(settings, trainer=arguments), member_data[member])
        if arguments.should_save:
            RunFolder(place).remove_checkpoints()
    if not settings.trainer.should_save:
        return {}
    return _score_and_save(settings, trained_in, [fold for fold, _ in plan], data, folds)


def _where_to_train(member: Path, settings: Settings, data: RunData) -> tuple[Path, bool]:
    """Return the folder to train a member in, and whether that training is done already.

    A finished member stays in place until the whole ensemble is ready.
    """
    successor = member.with_name(f"{member.name}.new")
    place = successor if successor.exists() else member
    if not RunFolder(place).is_finished:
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


def _score_and_save(
    settings: Settings, members: dict[Path, Path], held_out_folds: list[int], data: RunData, folds: np.ndarray
) -> dict[str, Any]:
    """Score the members together and save the ensemble. `held_out_folds` has the fold that each did not see."""
    run, validation, decode = settings.run, data.validation, settings.model.decode
    # What a teacher or an earlier model has learnt is out of no fold.
    is_unseen = ~data.inherited.learnt.holds(data.training.posts) & (folds >= 0)
    training, folds = data.training.take(is_unseen), folds[is_unseen]
    if run.folds and not is_unseen.all():
        logger.info("Not scoring %d items that the teacher or the earlier model was trained on.", np.sum(~is_unseen))
    models = [SavedModel.at(member) for member in members.values()]
    rules = merge_rules([model.rules for model in models])
    on_validation: list[Forecasts] = []
    on_fold: dict[int, list[Forecasts]] = {}
    for model, fold in zip(models, held_out_folds, strict=True):
        predictor = load(model.members[0], device=str(settings.trainer.device))
        if len(validation):
            on_validation.append(predictor.forecast(validation.posts))
        if fold in folds:
            on_fold.setdefault(fold, []).append(predictor.forecast(training.take(folds == fold).posts))
    out_of_fold = {}
    if on_fold:
        parts = [average(on_fold[fold], rules) for fold in sorted(on_fold)]
        original_order = np.argsort(np.argsort(folds, kind="stable"))
        out_of_fold = {name: join_rows([part[name] for part in parts]).take(original_order) for name in rules}

    aims = Aims.from_flags([rule.task for rule in rules.values()], run.tune_thresholds, run.target_precision)
    decisions: dict[str, Any] = {}
    report: dict[str, Any] = {}
    with RunFolder(settings.folder).saving(members) as folder:
        if on_validation or out_of_fold:
            if on_validation:
                forecasts, items = average(on_validation, rules), validation
                extra = {"note": "Each member was chosen, and any calibration fitted, on these same validation items."}
            else:
                forecasts, items = out_of_fold, training
                extra = {"note": "These are out-of-fold figures."}
            decisions, report = decide_and_report(folder, forecasts, rules, items, aims, decode=decode, extra=extra)
        if out_of_fold:
            decided = with_decisions(rules, decisions)
            report["out_of_fold"] = validate(out_of_fold, decided, training, decode)
            write_json(folder / METRICS_FILE, report)
            write_predictions(folder / OUT_OF_FOLD_FILE, out_of_fold, decided, training, decode)
        write_text(folder / RECIPE_FILE, resolved_recipe(settings.resolved))
        write_listing(folder, list(members), [len(members)], decisions if aims else {})
    return {"output_dir": str(settings.folder), **report}
