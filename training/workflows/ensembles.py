"""Train several seeds or folds into one folder, which then holds their ensemble, or a model refitted on all data."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ...data_prep.judging import posts_text
from ...data_prep.splits import fold_numbers
from ...errors import SixvotesError
from ...files import write_json, write_text
from ...inference.answering import Rules
from ...metrics.scheme import Ints
from ...storage.checkpoints import (
    METRICS_FILE,
    OUT_OF_FOLD_FILE,
    RECIPE_FILE,
    VALIDATION_FILE,
    read_config,
    write_listing,
)
from ...storage.migrations import is_older
from ...storage.run_folder import RunFolder
from ..model import task_settings
from ..reporting import fit_thresholds_and_report
from ..resuming import check_same_data, check_same_settings
from ..run import save_trained, train_one
from ..run_data import RunData
from ..settings import resolved_recipe
from ..thresholds import ThresholdCriteria
from ..tracking import tracked_apart
from ..training_arguments import Settings
from ..validation import validation_report, write_predictions
from .cross_validation import OutOfFold, mean_forecasts, merged_rules, refit

logger = logging.getLogger(__name__)

_ON_VALIDATION = "Each member was chosen, and any calibration fitted, on these same validation items."
_OUT_OF_FOLD = (
    "These are out-of-fold figures: no post had a part in the epoch, calibration or threshold that scored it."
)


@dataclass(frozen=True)
class Member:
    folder: Path  # where it ends up
    fold: int  # that it never sees
    seed: int
    data: RunData
    name: str  # in the trackers, such as fold2-seed42


def _plan(settings: Settings, data: RunData) -> tuple[list[Member], Ints]:
    """Return a member for each fold and seed, and each training item's fold, which is -1 without folds."""
    run = settings.run
    data_seed = settings.trainer.seed_of_data
    if run.folds:
        folds = fold_numbers(data.training, run.folds, data_seed)
    else:
        data = data.held_out(data_seed)
        folds = np.full(len(data.training), -1)
    members = []
    for number, (fold, seed) in enumerate(product(range(run.folds or 1), run.seeds or [settings.trainer.seed]), 1):
        member_data = data.without_fold(folds == fold).held_out(data_seed)
        name = f"fold{fold + 1}-seed{seed}" if run.folds else f"seed{seed}"
        members.append(Member(settings.folder / f"member-{number}", fold, seed, member_data, name))
    return members, folds


def check_trained_on(settings: Settings, data: RunData) -> None:
    """Refuse the finished run in the folder, be it one model or several, unless it was trained on this data."""
    if settings.run.is_ensemble:
        models = {member.folder: member.data for member in _plan(settings, data)[0]}
    else:
        models = {settings.folder: data.held_out(settings.trainer.seed_of_data)}
    for folder, model_data in models.items():
        if not is_older(read_config(folder)):  # those also learnt repeats of dev posts, so their data always differs
            check_same_data(folder, task_settings(settings.model, model_data))


def train_ensemble(settings: Settings, data: RunData) -> dict[str, Any]:
    """Train a member for each fold and seed. No member sees its own fold, not even to stop early or to calibrate."""
    resume = settings.trainer.resume_from_checkpoint
    if resume and resume.lower() not in ("latest", "true"):
        raise SixvotesError("For an ensemble, pass --resume_from_checkpoint without a path.")
    members, folds = _plan(settings, data)
    # The members are the same with and without --refit, so a finished cross-validation can be refitted later.
    for_members = replace(settings, resolved=settings.resolved | {"refit": False})
    # Decided before any training, so that a member of another run is refused at once.
    places = [_where_to_train(member, for_members) for member in members]
    if settings.run.refit and settings.trainer.should_save and not resume:
        RunFolder(settings.folder).remove_checkpoints()  # an earlier run's, from which a refit must never resume
    for member, (place, is_done) in zip(members, places, strict=True):
        if not is_done:
            logger.info("Training %s of %d.", member.folder.name, len(members))
            with tracked_apart(for_members, member.name) as member_settings:
                member_settings.trainer.output_dir = str(place)
                member_settings.trainer.seed = member.seed
                train_one(member_settings, member.data)
            if settings.trainer.should_save:
                RunFolder(place).remove_checkpoints()
    return _save(settings, data, members, [place for place, _ in places], folds)


def _where_to_train(member: Member, settings: Settings) -> tuple[Path, bool]:
    """Return the folder to train a member in, and whether that training is done already.

    A finished member stays in place until the whole ensemble is ready.
    """
    successor = member.folder.with_name(f"{member.folder.name}.new")
    place = successor if successor.exists() else member.folder
    if not RunFolder(place).is_finished:
        return place, False
    if not settings.trainer.resume_from_checkpoint:
        return successor, False
    try:
        check_same_settings(place, settings.resolved, is_finished=True)
        check_same_data(place, task_settings(settings.model, member.data))
    except SixvotesError:
        if not settings.run.overwrite_output_dir:
            raise
        return successor, False
    return place, True


def _save(settings: Settings, data: RunData, members: list[Member], places: list[Path], folds: Ints) -> dict[str, Any]:
    """Score the members that were trained in `places`, and save their ensemble or the refitted model."""
    run = settings.run
    refitted = refit(settings, data, places) if run.refit else None
    if not settings.trainer.should_save:
        return {}
    rules = merged_rules(places)
    by_fold: dict[int, list[Path]] = {}
    for member, place in zip(members, places, strict=True):
        by_fold.setdefault(member.fold, []).append(place)
    out_of_fold = OutOfFold.of(data, folds, by_fold, rules, str(settings.trainer.device)) if run.folds else None
    scored = data if run.folds else members[0].data
    trained_in = {member.folder: place for member, place in zip(members, places, strict=True)}
    with RunFolder(settings.folder).saving(trained_in) as folder:
        decisions, report = _fit_and_report(folder, settings, places, rules, scored, out_of_fold)
        if refitted:
            refitted.predictor.config.update(decisions)
            save_trained(settings, refitted, folder)
        else:
            write_text(folder / RECIPE_FILE, resolved_recipe(settings.resolved))
            write_listing(folder, list(trained_in), [len(members)], decisions if run.tunes_thresholds else {})
    return {"output_dir": str(settings.folder), **report}


def _fit_and_report(
    folder: Path, settings: Settings, members: Sequence[Path], rules: Rules, data: RunData, folds: OutOfFold | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fit the thresholds and write the report, on the validation items if they can serve, or else out of fold."""
    run = settings.run
    decode = settings.model.decode
    dev = data.validation
    criteria = ThresholdCriteria.from_flags(data.tasks, run.tune_thresholds, run.target_precision)
    if folds and (run.refit or not len(dev)):
        decisions, report = fit_thresholds_and_report(
            folder, folds.forecasts, rules, folds.corpus, criteria, decode=decode
        )
        # Those thresholds have seen every fold, so they serve new posts. The scores come from each fold's own.
        report |= validation_report(folds.forecasts, folds.rules, folds.corpus, decode)
        report["posts"] = posts_text(folds.corpus)
        report["note"] = " ".join([_OUT_OF_FOLD, *folds.notes])
        write_predictions(folder / VALIDATION_FILE, folds.forecasts, folds.rules, folds.corpus, decode, folds.folds)
    elif len(dev):
        forecasts = mean_forecasts(members, dev, rules, str(settings.trainer.device))
        extra = {"posts": posts_text(dev), "note": f"{_ON_VALIDATION} {data.validation_note}".strip()}
        decisions, report = fit_thresholds_and_report(
            folder, forecasts, rules, dev, criteria, decode=decode, extra=extra
        )
    else:
        return {}, {}
    if folds:
        report |= folds.report(decode)
        write_json(folder / METRICS_FILE, report)
        write_predictions(folder / OUT_OF_FOLD_FILE, folds.forecasts, folds.rules, folds.corpus, decode, folds.folds)
    return decisions, report
