"""One training run, from settings to a folder that the stock pipeline can load."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from ..data_prep.corpus import Corpus
from ..data_prep.reading.sources import SAMPLE
from ..data_prep.splits import complete_validation, read_splits
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..files import to_json
from ..inference.answering import Forecasts, Rules, records, rules_from_config
from ..inference.loading import SAMPLE_NOTICE
from ..inference.torch_backend import TorchPredictor, read_forecasts
from ..modeling.configuration_sixvotes import SixvotesConfig
from . import output_folder
from .arguments import Settings
from .building import build_model
from .calibration import fit_calibration
from .head_design import tasks_to_learn
from .recipes import resolved_recipe
from .thresholds import tune_thresholds
from .trainer_setup import make_trainer
from .validation import validate

logger = logging.getLogger(__name__)


def load_data(settings: Settings) -> tuple[Corpus, Corpus, float]:
    """Checks the output folder first, so that a mistake there costs no time."""
    run, folder = settings.run, Path(str(settings.trainer.output_dir))
    output_folder.check_output_folder(folder, run.overwrite_output_dir, settings.trainer.resume_from_checkpoint)
    if run.validation == ["none"] and (run.tune_thresholds != "none" or run.target_precision):
        raise SixvotesError("Thresholds are tuned on validation items, so --validation cannot be none.")
    training, validation, share = read_splits(run.data, run.validation, settings.reading, run.annotator_groups)
    if _uses_sample(training):
        logger.warning("Training on %s. Pass --data for a real model.", SAMPLE_NOTICE)
    found = {group.partition("=")[0] for groups in training.groups.values() for group in groups}
    if missing := set(run.annotator_groups) - found:
        raise SixvotesError(f"{training.name} does not give each voter's {missing.pop()}. Check --annotator_groups.")
    return training, validation, share


def _uses_sample(corpus: Corpus) -> bool:
    return any(Path(file["file"]).resolve().parent == SAMPLE.resolve() for file in corpus.files)


def split_seed(settings: Settings) -> int:
    return settings.trainer.seed if settings.trainer.data_seed is None else settings.trainer.data_seed


def train(settings: Settings) -> dict[str, Any]:
    training, validation, share = load_data(settings)
    tasks = tasks_to_learn(training, settings.run.tasks, settings.model.heads)
    return fit(settings, tasks, *complete_validation(training, validation, share, split_seed(settings)))


def fit(settings: Settings, tasks: Sequence[Task], training: Corpus, validation: Corpus) -> dict[str, Any]:
    """Train, calibrate and save one model. Returns its validation report."""
    arguments, folder = settings.trainer, Path(str(settings.trainer.output_dir))
    resume = output_folder.checkpoint_to_resume(folder, arguments.resume_from_checkpoint)
    if resume:
        logger.info("Resuming from %s.", resume)
    transformers.set_seed(arguments.seed)
    transformers.logging.disable_progress_bar()
    model, tokenizer = build_model(settings.model, tasks, training)
    model.config.trained_on_sample = _uses_sample(training)
    if resume:
        output_folder.check_same_run(resume, model.config.to_dict())
    if settings.run.annotator_groups and all(head["kind"] != "groups" for head in model.config.heads):
        raise SixvotesError("--annotator_groups learns the groups' YES votes, so --tasks must have the YES / NO task.")
    trainer = make_trainer(settings, model, tokenizer, training, validation)
    if arguments.should_save and resume is None:
        output_folder.remove_checkpoints(folder)
    trainer.train(resume_from_checkpoint=resume)

    report: dict[str, Any] = {"output_dir": str(folder)}
    if arguments.should_save:
        trained = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
        model = trained.merge_and_unload() if settings.model.lora_rank else trained
        predictor = TorchPredictor(model, tokenizer)
        files = {output_folder.RECIPE_FILE: resolved_recipe(settings)}
        files[output_folder.LOG_FILE] = to_json(_finite(trainer.state.log_history))
        if len(validation):
            forecasts, fitting = _calibrate(settings, model.config, predictor.head_logits(validation.texts), validation)
            rules = rules_from_config(model.config.to_dict())
            results, texts = validation_results(forecasts, rules, validation, settings.model.decode, fitting)
            report, files = report | results, files | texts
        else:
            predictor.forecast(training.texts[:8])  # refuses weights that the last step turned to NaN
            logger.info("Without validation items, the last model is kept and is not calibrated.")
        output_folder.publish(folder, model, tokenizer, files)
        logger.info("Saved the model in %s.", folder)
    trainer.accelerator.wait_for_everyone()
    return report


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
        f"`before_fitting` in {output_folder.METRICS_FILE} has those without."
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
        output_folder.METRICS_FILE: to_json(report) + "\n",
        output_folder.VALIDATION_FILE: prediction_lines(forecasts, rules, validation.ids, decode),
    }
