"""One training run in six steps: read, split, build, train, calibrate and save.

Every process of a distributed run trains, and only one calibrates and saves. The calibration and the thresholds live in
the model's config, so they must be fitted before it is saved. The **report** is the content of `METRICS_FILE`.
"""

import json
import logging
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..data_prep.judging import posts_text
from ..data_prep.splits import share_or_none
from ..errors import SixvotesError
from ..files import write_json, write_text
from ..inference.answering import rules_from_config
from ..inference.backends.torch_backend import HeadPredictor
from ..storage.checkpoints import LOG_FILE, METRICS_FILE, RECIPE_FILE
from ..storage.run_folder import RunFolder
from .calibration import calibrate
from .model import task_settings
from .network.kept_tasks import keep_tasks
from .reporting import fit_thresholds_and_report
from .run_data import RunData
from .settings import resolved_recipe
from .small_runs import FEWEST_POSTS_TO_FIT, is_too_small_to_fit
from .teacher import compare_with_teacher
from .thresholds import ThresholdCriteria
from .trainer import SixvotesTrainer
from .trainer_setup import create_trainer
from .training_arguments import Settings
from .validation import validate, warn_of_constant_answers

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    """A model that has learnt, but is neither calibrated nor saved."""

    predictor: HeadPredictor
    data: RunData
    log: list[dict[str, float]]  # the Trainer's `log_history`; empty for a baseline without a Trainer
    share_of_steps: float = 1.0  # how far into the planned steps the kept model was; --refit trains that long


def train_one(settings: Settings, data: RunData) -> dict[str, Any]:
    """Train, calibrate and save one model, and return its report with its `output_dir`.

    The result has only `output_dir` if there are no validation posts, and in a process that does not save.
    """
    # 1. Read. `run_data.load_data` has turned the files into `data`, once for all members of an ensemble.

    # 2. Split. Without a dev split, some training posts are held out.
    data = data.held_out(settings.trainer.seed_of_data)
    _check_validation(settings, data)

    if settings.model.kind.is_network:
        # 3. Build the model, the data sets and the Trainer.
        trainer = create_trainer(settings, data)
        # 4. Train, and keep the best epoch.
        trained = train_network(trainer, data)
    else:
        trained = fit_baseline(settings, data)

    report: dict[str, Any] = {}
    if settings.trainer.should_save:  # only one of several processes does
        with RunFolder(settings.folder).saving() as folder:
            # 5. Calibrate on the validation posts, and fit any thresholds.
            report = _fit_to_validation(settings, trained, folder)
            # 6. Save.
            save_trained(settings, trained, folder)
            _add_teacher_comparison(settings, trained, folder, report)
    if settings.trainer.world_size > 1:
        torch.distributed.barrier()
    return {"output_dir": str(settings.folder), **report}


def _check_validation(settings: Settings, data: RunData) -> None:
    """Warn or refuse if no validation post is left, although --validation is not `none`."""
    if len(data.validation) or share_or_none(settings.run.validation) == "none":
        return
    cause = "The teacher or the earlier model was trained on too many of the posts that could validate this one"
    if settings.run.tunes_thresholds:
        raise SixvotesError(f"{cause}, so no threshold can be tuned. Give new posts as --validation.")
    logger.warning("warning: %s. For scores and a calibration, give new posts as --validation.", cause)


def train_network(trainer: SixvotesTrainer, data: RunData) -> Trained:
    """Run the Trainer, which cannot train again afterwards. Unless it resumes, earlier checkpoints are deleted."""
    arguments = trainer.args
    if arguments.should_save and not arguments.resume_from_checkpoint:
        RunFolder(Path(str(arguments.output_dir))).remove_checkpoints()
    trainer.train()
    predictor = trainer.as_predictor(in_place=True)
    if not len(data.validation):
        predictor.forecast(data.training.posts[:8])  # refuses weights that the last step turned to NaN
    state = trainer.state
    best_step = state.best_global_step if arguments.load_best_model_at_end else None
    return Trained(predictor, data, state.log_history, (best_step or state.global_step) / state.max_steps)


def fit_baseline(settings: Settings, data: RunData) -> Trained:
    """Fit a model that is no neural network, such as an SVM on TF-IDF."""
    for task in data.tasks:
        usable = data.training.gold[task.name].has_hard.sum()
        if not usable:
            raise SixvotesError(f"No training item has a hard label for {task.name}. Leave it out with --tasks.")
        logger.info("Learning %s from the %d of %d items with a hard label.", task.name, usable, len(data.training))
    if settings.trainer.should_save:
        RunFolder(settings.folder).remove_checkpoints()
    config = task_settings(settings.model, data)
    model = settings.model.kind.model.fit(settings.model.architecture, config, data.training, settings.trainer.seed)
    return Trained(HeadPredictor(model), data, [])


def _fit_to_validation(settings: Settings, trained: Trained, folder: Path) -> dict[str, Any]:
    """Fit the calibration and the thresholds, store both in the predictor's config, and return the report."""
    corpus = trained.data.validation
    if not len(corpus):
        logger.info("Without validation items, the last model is kept and is not calibrated.")
        return {}
    run = settings.run
    decode = settings.model.decode
    predictor = trained.predictor
    criteria = ThresholdCriteria.from_flags(trained.data.tasks, run.tune_thresholds, run.target_precision)
    logits, segments = predictor.segment_logits(corpus.posts)

    fitted = []
    extra: dict[str, Any] = {  # further entries of the report
        "share_of_steps": trained.share_of_steps,
        "posts": posts_text(corpus),
        "note": trained.data.validation_note,
    }
    calibrates = run.calibration != "none"
    # The margins of a baseline such as an SVM are no probabilities at all, so there a rough calibration beats none.
    if calibrates and settings.model.kind.is_network and is_too_small_to_fit(corpus):
        calibrates = False
        note = f"The model is not calibrated, since that takes {FEWEST_POSTS_TO_FIT} validation posts."
        logger.warning("warning: %s", note)
        extra["note"] = f"{extra['note']} {note}".strip()
    if criteria or calibrates:
        extra["before_fitting"] = validate(predictor.forecast_from(logits, segments), predictor.rules, corpus, decode)
    if calibrates:
        calibrate(predictor, logits, segments, corpus, run.calibration)
        fitted.append("calibration")
        extra["calibration"] = deepcopy(predictor.config.calibration)  # saving a `stock` model resets it

    forecasts = predictor.forecast_from(logits, segments)
    decisions, report = fit_thresholds_and_report(
        folder, forecasts, predictor.rules, corpus, criteria, fitted=fitted, decode=decode, extra=extra
    )
    predictor.config.update(decisions)
    predictor.rules = rules_from_config(predictor.config.to_dict())
    warn_of_constant_answers(forecasts, predictor.rules, corpus, decode)
    return report


def save_trained(settings: Settings, trained: Trained, folder: Path) -> None:
    """Save the model, with the posts that it has seen, its recipe and its log."""
    data = trained.data
    trained.predictor.save(folder)
    if data.continued and not settings.run.tasks:
        # The earlier model's tasks that this data lacks are added to the saved files, unless --tasks chose the tasks.
        keep_tasks(data.continued, folder, data.training.posts, str(settings.trainer.device))
    data.seen.write(folder)
    write_text(folder / RECIPE_FILE, resolved_recipe(settings.resolved))
    # Strict JSON has neither NaN nor the infinite gradient norms that fp16 can give, so those become null.
    log = json.loads(json.dumps(trained.log), parse_constant=lambda _: None)
    write_json(folder / LOG_FILE, log)


def _add_teacher_comparison(settings: Settings, trained: Trained, folder: Path, report: dict[str, Any]) -> None:
    """Add `distilled` to the report, in place and on disk. The model must be saved, since its size is measured."""
    data = trained.data
    if data.teacher and report:
        device = str(settings.trainer.device)
        report["distilled"] = compare_with_teacher(
            trained.predictor, folder, report, data.teacher, data.validation, device
        )
        write_json(folder / METRICS_FILE, report)
