"""One training run, from settings to a folder that the stock pipeline can load."""

import logging
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from ..data_prep.judging import posts_text
from ..data_prep.splits import share_or_none
from ..errors import SixvotesError
from ..files import write_json, write_text
from ..inference.answering import rules_from_config
from ..inference.backends.torch_backend import HeadPredictor
from ..modeling.configuration_sixvotes import SixvotesConfig
from ..storage.checkpoints import LOG_FILE, METRICS_FILE, RECIPE_FILE
from ..storage.run_folder import RunFolder
from .calibration import calibrate
from .model import build_model, task_settings
from .network.kept_tasks import keep_tasks
from .resuming import check_same_data, check_same_settings, checkpoint_to_resume
from .run_data import RunData
from .settings import resolved_recipe
from .thresholds import Aims, decide_and_report
from .trainer import SixvotesTrainer
from .trainer_setup import check_plan, make_trainer
from .training_arguments import Settings
from .validation import beside_teacher, validate, warn_of_constant_answers

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    """A model that has learnt, but is neither calibrated nor saved."""

    predictor: HeadPredictor
    data: RunData
    log: list[dict[str, float]]
    share_of_steps: float = 1.0  # of the planned ones, up to the model that was kept

    def save(self, folder: Path, settings: Settings) -> None:
        self.predictor.save(folder)
        if self.data.continued and not settings.run.tasks:
            keep_tasks(self.data.continued, folder, self.data.training.posts, str(settings.trainer.device))
        self.data.seen.write(folder)
        write_text(folder / RECIPE_FILE, resolved_recipe(settings.resolved))
        # JSON cannot hold the infinite gradient norms that fp16 can give.
        finite = [{name: value if np.isfinite(value) else None for name, value in entry.items()} for entry in self.log]
        write_json(folder / LOG_FILE, finite)


def train_one(settings: Settings, data: RunData) -> dict[str, Any]:
    """Train, calibrate and save one model. Returns its validation report."""
    report: dict[str, Any] = {}
    data = data.held_out(settings.trainer.seed_of_data)
    if not len(data.validation) and share_or_none(settings.run.validation) != "none":
        cause = "The teacher or the earlier model was trained on too many of the posts that could validate this one"
        if settings.run.tunes_thresholds:
            raise SixvotesError(f"{cause}, so no threshold can be tuned. Give new posts as --validation.")
        logger.warning("warning: %s. For scores and a calibration, give new posts as --validation.", cause)
    trained = train(settings, data)
    if settings.trainer.should_save:
        with RunFolder(settings.folder).saving() as folder:
            if len(data.validation):
                report = _fit_to_validation(settings, trained, folder)
            else:
                logger.info("Without validation items, the last model is kept and is not calibrated.")
            trained.save(folder, settings)
            if data.teacher and report:
                device = str(settings.trainer.device)
                report["distilled"] = beside_teacher(
                    trained.predictor, folder, report, data.teacher, data.validation, device
                )
                write_json(folder / METRICS_FILE, report)
    if settings.trainer.world_size > 1:
        torch.distributed.barrier()
    return {"output_dir": str(settings.folder), **report}


def _fit_to_validation(settings: Settings, trained: Trained, folder: Path) -> dict[str, Any]:
    """Fit the calibration and the thresholds, store both in the predictor's config, and return the report."""
    run, decode, predictor = settings.run, settings.model.decode, trained.predictor
    config, corpus = predictor.config, trained.data.validation
    aims = Aims.from_flags([rule.task for rule in predictor.rules.values()], run.tune_thresholds, run.target_precision)
    logits, segments = predictor.segment_logits(corpus.posts)
    fitted = []
    extra: dict[str, Any] = {
        "share_of_steps": trained.share_of_steps,
        "posts": posts_text(corpus),
        "note": trained.data.validation_note,
    }
    if aims or run.calibration != "none":
        extra["before_fitting"] = validate(predictor.forecast_from(logits, segments), predictor.rules, corpus, decode)
    if run.calibration != "none":
        calibrate(predictor, logits, segments, corpus, run.calibration)
        fitted.append("calibration")
        extra["calibration"] = deepcopy(config.calibration)  # saving a `stock` model moves it into the weights
    forecasts = predictor.forecast_from(logits, segments)
    decisions, report = decide_and_report(
        folder, forecasts, predictor.rules, corpus, aims, fitted=fitted, decode=decode, extra=extra
    )
    config.update(decisions)
    predictor.rules = rules_from_config(config.to_dict())
    warn_of_constant_answers(forecasts, predictor.rules, corpus, decode)
    return report


def prepare_trainer(settings: Settings, data: RunData) -> SixvotesTrainer:
    arguments = copy(settings.trainer)
    planned_config = task_settings(settings.model, data)
    resume = arguments.resume_from_checkpoint = checkpoint_to_resume(settings.folder, arguments.resume_from_checkpoint)
    if resume:
        check_same_settings(Path(resume), settings.resolved, is_finished=False)
        check_same_data(Path(resume), planned_config)
        logger.info("Resuming from %s.", resume)
    settings = replace(settings, trainer=arguments)
    for head in planned_config["heads"]:
        if "tables" in head:
            logger.info("%s uses the annotator model, with tables for %d people.", head["task"], len(head["tables"]))
    check_plan(settings, SixvotesConfig(**planned_config), data)
    transformers.set_seed(arguments.seed)
    model, tokenizer = build_model(settings.model, data, arguments)
    trainer = make_trainer(settings, model, tokenizer, data, resume)
    trainer.task_loss = settings.loss
    return trainer


def train(settings: Settings, data: RunData) -> Trained:
    if not settings.model.kind.is_network:
        return _fit_classical(settings, data)
    trainer = prepare_trainer(settings, data)
    if settings.trainer.should_save and not trainer.args.resume_from_checkpoint:
        RunFolder(settings.folder).remove_checkpoints()
    trainer.train()
    predictor, state = trainer.as_predictor(in_place=True), trainer.state
    if not len(data.validation):
        predictor.forecast(data.training.posts[:8])  # refuses weights that the last step turned to NaN
    best_step = state.best_global_step if trainer.args.load_best_model_at_end else None
    return Trained(predictor, data, state.log_history, (best_step or state.global_step) / state.max_steps)


def _fit_classical(settings: Settings, data: RunData) -> Trained:
    arguments = settings.model
    for task in data.tasks:
        usable = data.training.gold[task.name].has_hard.sum()
        if not usable:
            raise SixvotesError(f"No training item has a hard label for {task.name}. Leave it out with --tasks.")
        logger.info("Learning %s from the %d of %d items with a hard label.", task.name, usable, len(data.training))
    if settings.trainer.should_save:
        RunFolder(settings.folder).remove_checkpoints()
    config = task_settings(arguments, data)
    model = arguments.kind.model.fit(arguments.architecture, config, data.training, settings.trainer.seed)
    return Trained(HeadPredictor(model), data, [])
