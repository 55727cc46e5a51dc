"""Train several seeds or folds into one folder, which then holds their ensemble, or a model refitted on all data.

A **member** is the model of one fold and one seed, and ends up in the subfolder `member-N`. The members are numbered
fold by fold, and within a fold seed by seed; `analysis/seed_studies.py` relies on that order.

A finished ensemble stays usable until all of the new one is ready. So a member that replaces another is trained in
`member-N.new`, and `RunFolder.saving` moves it into place.

Every member's recipe has the settings of the whole run, with all its `seeds`. An interrupted ensemble has no other
record of them, and a resume with other seeds must be refused, since it would delete finished members. A comment at the
top of the recipe names the member's own seed.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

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
from ...storage.migrations import was_split_as_today
from ...storage.run_folder import RunFolder
from ..model import task_settings
from ..reporting import fit_thresholds_and_report
from ..resuming import LATEST, check_same_data, check_same_settings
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
    fold: int  # the fold that it never sees, counted from 0. Without --folds, it is 0 for every member.
    seed: int
    data: RunData  # without its fold, and with its validation posts held out
    name: str  # in the trackers, such as fold2-seed42


class Plan(NamedTuple):
    members: list[Member]
    folds: Ints  # [training items]: each item's fold. Without --folds it is -1, so that no member sets any aside.


def _plan(settings: Settings, data: RunData) -> Plan:
    """Plan a member for each fold and seed. The run's seed makes every split, so a fold's members share their data."""
    run = settings.run
    data_seed = settings.trainer.seed_of_data
    if run.folds:
        folds = fold_numbers(data.training, run.folds, data_seed)
    else:
        data = data.held_out(data_seed)
        folds = np.full(len(data.training), -1)
    seeds = run.seeds or [settings.trainer.seed]
    members = []
    for number, (fold, seed) in enumerate(product(range(run.folds or 1), seeds), 1):
        member_data = data.without_fold(folds == fold).held_out(data_seed)
        name = f"fold{fold + 1}-seed{seed}" if run.folds else f"seed{seed}"
        members.append(Member(settings.folder / f"member-{number}", fold, seed, member_data, name))
    return Plan(members, folds)


def check_trained_on(settings: Settings, data: RunData) -> None:
    """Refuse the finished run in the folder, be it one model or several, unless it was trained on this data."""
    if settings.run.is_ensemble:
        models = {member.folder: member.data for member in _plan(settings, data).members}
    else:
        models = {settings.folder: data.held_out(settings.trainer.seed_of_data)}
    for folder, model_data in models.items():
        if was_split_as_today(read_config(folder)):
            check_same_data(folder, task_settings(settings.model, model_data))


def train_ensemble(settings: Settings, data: RunData) -> dict[str, Any]:
    """Train a member for each fold and seed. No member sees its own fold, not even to stop early or to calibrate.

    Returns:
        The validation report, with `output_dir`. Of several processes, all but the one that saves get an empty dict.
    """
    resume = settings.trainer.resume_from_checkpoint
    if resume and resume.lower() not in LATEST:
        raise SixvotesError("For an ensemble, pass --resume_from_checkpoint without a path.")
    plan = _plan(settings, data)
    # The members are the same with and without --refit, so a finished cross-validation can be refitted later.
    for_members = replace(settings, resolved=settings.resolved | {"refit": False})
    # Decided before any training, so that a member of another run is refused at once.
    trained_in = {}
    untrained = []
    for member in plan.members:
        trained_in[member.folder], is_done = _where_to_train(member, for_members)
        if not is_done:
            untrained.append(member)
    if settings.run.refit and settings.trainer.should_save and not resume:
        RunFolder(settings.folder).remove_checkpoints()  # an earlier run's, from which a refit must never resume
    for member in untrained:
        logger.info("Training %s of %d.", member.folder.name, len(plan.members))
        _train_member(member, for_members, trained_in[member.folder])
    return _save(settings, data, plan, trained_in)


def _where_to_train(member: Member, settings: Settings) -> tuple[Path, bool]:
    """Return the folder to train a member in, and whether that training is done already.

    A resumed run keeps a finished member that has its settings and its data. It refuses any other, unless
    --overwrite_output_dir lets it train a successor.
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


def _train_member(member: Member, settings: Settings, folder: Path) -> None:
    """Train a member in `folder`, and note its own seed in its recipe."""
    with tracked_apart(settings, member.name) as member_settings:
        member_settings.trainer.output_dir = str(folder)
        member_settings.trainer.seed = member.seed
        train_one(member_settings, member.data)
    if settings.trainer.should_save:
        RunFolder(folder).remove_checkpoints()
        comment = f"# This member is {member.name}. To train only its seed again, add --seeds {member.seed}.\n"
        write_text(folder / RECIPE_FILE, comment + resolved_recipe(settings.resolved))


def _save(settings: Settings, data: RunData, plan: Plan, trained_in: dict[Path, Path]) -> dict[str, Any]:
    """Score the members, and save their ensemble or the refitted model. Return what `train_ensemble` does.

    `trained_in` maps each member's final folder to the folder that it is in until it is saved.
    """
    run = settings.run
    places = list(trained_in.values())
    refitted = refit(settings, data, places) if run.refit else None  # every process takes part in training it
    if not settings.trainer.should_save:
        return {}
    rules = merged_rules(places)
    if run.folds:
        by_fold: dict[int, list[Path]] = {}
        for member in plan.members:
            by_fold.setdefault(member.fold, []).append(trained_in[member.folder])
        out_of_fold = OutOfFold.of(data, plan.folds, by_fold, rules, str(settings.trainer.device))
    else:
        out_of_fold = None
        data = plan.members[0].data  # all members have held out the same posts, so those can score the ensemble
    with RunFolder(settings.folder).saving(trained_in) as folder:
        decisions, report = _fit_and_report(folder, settings, places, rules, data, out_of_fold)
        if refitted:
            refitted.predictor.config.update(decisions)
            save_trained(settings, refitted, folder)
        else:
            write_text(folder / RECIPE_FILE, resolved_recipe(settings.resolved))
            write_listing(folder, list(trained_in), [len(places)], decisions if run.tunes_thresholds else {})
    return {"output_dir": str(settings.folder), **report}


def _fit_and_report(
    folder: Path, settings: Settings, members: Sequence[Path], rules: Rules, data: RunData, folds: OutOfFold | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fit the thresholds, and write the report and the predictions into `folder`.

    That is done on the validation items of `data`. It is done out of fold if there are none, or with --refit, whose
    model may have learnt them.

    Args:
        folder: Where the files go.
        settings: The run's settings.
        members: The folders that the members are in.
        rules: The members' merged rules.
        data: The run's data, whose validation items no member has learnt.
        folds: The forecasts out of fold. None without --folds, or if no training item can be scored.

    Returns:
        The `thresholds`, `bands` and other entries for the model's config or listing, and the report. Both are empty
        if there are no posts to score.
    """
    run = settings.run
    decode = settings.model.decode
    dev = data.validation
    criteria = ThresholdCriteria.from_flags(data.tasks, run.tune_thresholds, run.target_precision)
    if folds and (run.refit or not len(dev)):
        decisions, report = fit_thresholds_and_report(
            folder, folds.forecasts, rules, folds.corpus, criteria, decode=decode
        )
        # Those thresholds are for new posts. They were fitted on every fold, and would flatter the scores. So the
        # scores and the predictions are replaced by those that each fold gets with its own members' thresholds.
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
