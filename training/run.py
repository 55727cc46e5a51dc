"""One training run, from settings to a folder that the stock pipeline can load."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from ..baselines.classical import CLASSICAL, ClassicalConfig, ClassicalModel
from ..data_prep.corpus import Corpus
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..files import to_json
from ..inference.answering import Forecasts, Rules, records, rules_from_config
from ..inference.backends.classical_backend import ClassicalPredictor
from ..inference.backends.head_predictor import HeadPredictor, read_forecasts
from ..inference.backends.torch_backend import TorchPredictor
from ..inference.checkpoints import LOG_FILE, METRICS_FILE, RECIPE_FILE
from ..modeling.configuration_sixvotes import SixvotesConfig
from . import output_folder
from .loop.trainer import SixvotesTrainer
from .loop.trainer_setup import make_trainer
from .network.building import build_model, task_settings
from .network.embedding_rows import restore_whole_table
from .run_data import RunData
from .settings.arguments import Settings
from .settings.recipes import resolved_recipe
from .tuning.calibration import fit_calibration
from .tuning.thresholds import tune_thresholds
from .tuning.validation import validate

logger = logging.getLogger(__name__)

Fitted = tuple[HeadPredictor, list[dict[str, float]]]  # with the Trainer's log


def train(settings: Settings, data: RunData) -> dict[str, Any]:
    return fit(settings, data.tasks, *data.held_out(settings.trainer.seed_of_data))


def fit(settings: Settings, tasks: Sequence[Task], training: Corpus, validation: Corpus) -> dict[str, Any]:
    """Train, calibrate and save one model. Returns its validation report."""
    arguments, folder = settings.trainer, Path(str(settings.trainer.output_dir))
    report: dict[str, Any] = {"output_dir": str(folder)}
    learn = _fit_classical if settings.model.architecture in CLASSICAL else _fit_network
    predictor, history = learn(settings, tasks, training, validation)
    if arguments.should_save:
        files = {RECIPE_FILE: resolved_recipe(settings), LOG_FILE: to_json(_finite(history))}
        if len(validation):
            config = predictor.config
            forecasts, fitting = _calibrate(settings, config, predictor.head_logits(validation.texts), validation)
            rules = rules_from_config(config.to_dict())
            results, texts = validation_results(forecasts, rules, validation, settings.model.decode, fitting)
            report, files = report | results, files | texts
        else:
            predictor.forecast(training.texts[:8])  # refuses weights that the last step turned to NaN
            logger.info("Without validation items, the last model is kept and is not calibrated.")
        output_folder.publish(folder, predictor, files)
        logger.info("Saved the model in %s.", folder)
    if arguments.world_size > 1:
        torch.distributed.barrier()
    return report


def prepare_trainer(
    settings: Settings, tasks: Sequence[Task], training: Corpus, validation: Corpus, resume: str | None = None
) -> SixvotesTrainer:
    transformers.set_seed(settings.trainer.seed)
    transformers.logging.disable_progress_bar()
    model, tokenizer = build_model(settings.model, tasks, training)
    if resume:
        output_folder.check_same_run(resume, model.config.to_dict())
    if settings.run.annotator_groups and all(head["kind"] != "groups" for head in model.config.heads):
        raise SixvotesError("--annotator_groups learns the groups' YES votes, so --tasks must have the YES / NO task.")
    return make_trainer(settings, model, tokenizer, training, validation, resume)


def _fit_network(settings: Settings, tasks: Sequence[Task], training: Corpus, validation: Corpus) -> Fitted:
    arguments, folder = settings.trainer, Path(str(settings.trainer.output_dir))
    resume = output_folder.checkpoint_to_resume(folder, arguments.resume_from_checkpoint)
    if resume:
        logger.info("Resuming from %s.", resume)
    trainer: Any = prepare_trainer(settings, tasks, training, validation, resume)
    if arguments.should_save and resume is None:
        output_folder.remove_checkpoints(folder)
    trainer.train(resume_from_checkpoint=resume)
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False, keep_torch_compile=False)
    model = model.merge_and_unload() if settings.model.lora_rank else model
    restore_whole_table(model.encoder)
    return TorchPredictor(model, trainer.processing_class), trainer.state.log_history


def _fit_classical(settings: Settings, tasks: Sequence[Task], training: Corpus, validation: Corpus) -> Fitted:
    if settings.run.annotator_groups:
        raise SixvotesError(f"--architecture {settings.model.architecture} cannot learn --annotator_groups.")
    for task in tasks:
        gold = training.gold[task.name]
        if not gold.has_hard.any():
            raise SixvotesError(f"No training item has a hard label for {task.name}. Leave it out with --tasks.")
        logger.info(
            "Learning %s from the %d of %d items with a hard label.", task.name, gold.has_hard.sum(), len(training)
        )
    if settings.trainer.should_save:
        output_folder.remove_checkpoints(Path(str(settings.trainer.output_dir)))
    config = ClassicalConfig(estimator=settings.model.architecture, **task_settings(settings.model, tasks, training))
    return ClassicalPredictor(ClassicalModel.fit(config, training.texts, training.gold, settings.trainer.seed)), []


def _finite(history: list[dict[str, float]]) -> list[dict[str, float | None]]:
    """JSON has no infinity, which a gradient norm can reach under fp16."""
    return [{name: value if np.isfinite(value) else None for name, value in entry.items()} for entry in history]


def _calibrate(
    settings: Settings, config: SixvotesConfig, head_logits: torch.Tensor, validation: Corpus
) -> tuple[Forecasts, dict[str, Any]]:
    """Store the calibration and the thresholds in the config. Returns the forecasts and what was fitted."""
    run, rules = settings.run, rules_from_config(config.to_dict())
    before = validate(read_forecasts(head_logits, config), rules, validation, settings.model.decode)
    fitted = []
    if run.calibration != "none":
        config.calibration = fit_calibration(head_logits, config.heads, validation, run.calibration == "vector")
        fitted.append("calibration")
    forecasts = read_forecasts(head_logits, config)
    if run.tune_thresholds != "none" or run.target_precision:
        config.thresholds = tune_thresholds(forecasts, rules, validation, run.target_precision)
        fitted.append("thresholds")
        if settings.model.decode != "probability":
            logger.warning("The tuned thresholds hold only with --decode probability.")
    if not fitted:
        return forecasts, {}
    note = (
        f"Fitted on these same validation items: {' and '.join(fitted)}. The figures are therefore optimistic; "
        f"`before_fitting` in {METRICS_FILE} has those without."
    )
    return forecasts, {"note": note, "fitted_on_validation": fitted, "before_fitting": before}


def prediction_lines(forecasts: Forecasts, rules: Rules, ids: Sequence[str], decode: str) -> str:
    rows = zip(ids, records(forecasts, rules, decode), strict=True)
    return "".join(to_json({"id": key, **record}, indent=None) + "\n" for key, record in rows)


def validation_results(
    forecasts: Forecasts, rules: Rules, validation: Corpus, decode: str, extra: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The report, with the other decoding beside the chosen one, and the files that hold it."""
    others = [other for other in ("probability", "icm") if other != decode]
    report = {
        "decode": decode,
        "tasks": validate(forecasts, rules, validation, decode),
        "other_decodings": {other: validate(forecasts, rules, validation, other) for other in others},
        **extra,
    }
    return report, {
        METRICS_FILE: to_json(report) + "\n",
        output_folder.VALIDATION_FILE: prediction_lines(forecasts, rules, validation.ids, decode),
    }
