"""The one place that builds a Trainer: its model, data sets, metrics and callbacks.

Each Trainer gets a copy of the run's arguments. The `_settle_*` functions and `give_enough_steps` adapt that copy to
the data in place, so one member of an ensemble does not change the settings of the next.
"""

import difflib
import logging
import sys
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers.trainer
from datasets import Dataset
from tqdm.auto import tqdm
from transformers import (
    EarlyStoppingCallback,
    EvalPrediction,
    IntervalStrategy,
    PrinterCallback,
    ProgressCallback,
    TrainerCallback,
)

from ..data_prep.corpus import Corpus
from ..errors import SixvotesError
from ..inference.answering import rules_from_config
from ..inference.backends.torch_backend import batcher_of, read_forecasts
from ..modeling.configuration_sixvotes import SixvotesConfig
from ..modeling.heads import heads_by_name
from .arguments import ModelArguments
from .augmentation import Disguiser
from .dataset import corpus_key, labelled_rows, training_set, validation_set
from .model import build_model, task_settings
from .network.cpu_kernels import use_cpu_attention, use_cpu_dropout
from .network.embedding_rows import train_used_rows
from .network.lora import add_adapters
from .resuming import check_same_data, check_same_settings, checkpoint_to_resume
from .run_data import RunData
from .small_runs import FEWEST_POSTS_TO_FIT, give_enough_steps, is_too_small_to_fit
from .targets import target_columns
from .trainer import SixvotesTrainer
from .training_arguments import Settings, SixvotesArguments
from .validation import flatten, validate

logger = logging.getLogger(__name__)


def create_trainer(settings: Settings, data: RunData) -> SixvotesTrainer:
    """Build the Trainer for data that is split already. What can be checked without the encoder is checked first."""
    arguments = copy(settings.trainer)
    config_fields = task_settings(settings.model, data)
    config = SixvotesConfig(**config_fields)  # of the tasks and heads alone; the model gets a complete one
    heads = heads_by_name(config.heads)
    targets = target_columns(data.training, heads, settings.model.heads, arguments.class_weight_power)
    labelled_posts = len(labelled_rows(targets))
    _settle_checkpoint(arguments, settings, config_fields)
    _check_enough_posts(arguments, labelled_posts)
    _log_annotator_models(config)
    _settle_evaluation(arguments, config, data.validation, settings.model.decode)

    transformers.set_seed(arguments.seed)  # before the model is built, since that draws its new weights
    model, tokenizer = build_model(settings.model, data, arguments)
    batcher = batcher_of(model, tokenizer)
    training_key, validation_key = map(corpus_key, config.fingerprints)
    train_dataset = training_set(data, targets, heads, batcher, training_key, arguments)
    give_enough_steps(arguments, len(train_dataset))
    eval_dataset = None
    if len(data.validation):
        eval_targets = target_columns(data.validation, heads, settings.model.heads)
        eval_dataset = validation_set(data.validation, eval_targets, batcher, validation_key)
    _log_plan(arguments, data, labelled_posts)

    def model_init() -> Any:
        """Build a new model for a trial of a hyperparameter search."""
        new_model, _ = build_model(settings.model, data, arguments)
        return _prepare_model(new_model, settings.model, arguments, train_dataset)

    extensions = settings.extensions
    callbacks = list(extensions.callbacks)
    if arguments.early_stopping_patience:
        callbacks.append(EarlyStoppingCallback(arguments.early_stopping_patience))
    trainer_class = extensions.trainer_class or SixvotesTrainer
    try:
        trainer = trainer_class(
            model=_prepare_model(model, settings.model, arguments, train_dataset),
            args=arguments,
            train_dataset=train_dataset,
            eval_dataset=eval_dataset,
            processing_class=tokenizer,
            compute_loss_func=extensions.compute_loss_func,
            compute_metrics=partial(_compute_metrics, arguments, config, data, settings.model.decode),
            callbacks=callbacks,
        )
    except (ValueError, RuntimeError) as error:  # such as a `report_to` that is not installed
        raise SixvotesError(str(error)) from error
    trainer.model_init = model_init  # the constructor takes only one of `model` and `model_init`
    trainer.task_loss = extensions.loss
    trainer.resolved = settings.resolved
    trainer.seen = data.seen
    if arguments.disguised_copies:
        trainer.disguiser = Disguiser(data.training, arguments.disguised_copies, batcher, arguments.seed)
    _shorten_progress(trainer)
    return trainer


def _settle_checkpoint(arguments: SixvotesArguments, settings: Settings, config_fields: dict[str, Any]) -> None:
    """Turn --resume_from_checkpoint into the path of a checkpoint of this very run, or into None."""
    checkpoint = checkpoint_to_resume(settings.folder, arguments.resume_from_checkpoint)
    arguments.resume_from_checkpoint = checkpoint
    if checkpoint:
        check_same_settings(Path(checkpoint), settings.resolved, is_finished=False)
        check_same_data(Path(checkpoint), config_fields)
        logger.info("Resuming from %s.", checkpoint)


def _check_enough_posts(arguments: SixvotesArguments, count: int) -> None:
    if not count:
        raise SixvotesError("No training item has a label that these heads can learn from.")
    if arguments.dataloader_drop_last and count < arguments.train_batch_size * arguments.world_size:
        raise SixvotesError(f"--dataloader_drop_last would drop all {count} training items. Use a smaller batch.")


def _log_annotator_models(config: SixvotesConfig) -> None:
    """Name the tasks that use the annotator model, and warn if their first label may not mean NO."""
    for name, rule in rules_from_config(config.to_dict()).items():
        if not rule.tables:
            continue
        logger.info("%s uses the annotator model, with tables for %d people.", name, len(rule.tables.by_annotator))
        if rule.task.harmless != rule.task.classes[0]:
            logger.warning(
                "warning: in the answers under `panel`, %s's first label, %r, is NO and every other is YES. "
                "To change their order, list the labels in a --tasks_file.",
                name,
                rule.task.classes[0],
            )


def _settle_evaluation(arguments: SixvotesArguments, config: SixvotesConfig, validation: Corpus, decode: str) -> None:
    """Adapt the choice of the best model to the validation posts.

    Without any, evaluation is turned off. With very few, the last model is kept, unless early stopping was asked for. A
    --metric_for_best_model that is never reported is refused, and one that these posts leave undefined gives way to the
    loss.
    """
    if not len(validation):
        arguments.eval_strategy = IntervalStrategy.NO
        arguments.eval_on_start = False
        arguments.load_best_model_at_end = False
        arguments.early_stopping_patience = 0
        arguments.metric_for_best_model = None
        return
    if is_too_small_to_fit(validation) and arguments.load_best_model_at_end and not arguments.early_stopping_patience:
        logger.warning("warning: The last epoch is kept, since choosing one takes %d posts.", FEWEST_POSTS_TO_FIT)
        arguments.load_best_model_at_end = False
    name = arguments.best_metric
    if name == "loss":
        return
    # Scoring logits of zero shows which metrics these posts have, before any training.
    reported = _flat_scores(np.zeros((len(validation), config.width)), validation, config, decode)
    if name not in reported:
        close = difflib.get_close_matches(name, [*reported, "loss"], n=5, cutoff=0)
        raise SixvotesError(f"--metric_for_best_model {name} is not reported. The nearest are: {', '.join(close)}.")
    if reported[name] is None:
        logger.warning("%s is undefined on these validation items, so the best model is chosen by loss.", name)
        arguments.metric_for_best_model = "loss"
        arguments.greater_is_better = False


def _prepare_model(model: Any, options: ModelArguments, arguments: SixvotesArguments, train_dataset: Dataset) -> Any:
    """Add what only training needs: trainable embedding rows, faster CPU kernels, or LoRA's adapters."""
    model.config.trained_in = arguments.precision
    if not options.lora_rank and not options.kind.is_baseline:
        train_used_rows(model.encoder, train_dataset["input_ids"], arguments.resume_from_checkpoint)
    if arguments.use_cpu and not arguments.torch_compile:
        use_cpu_dropout(model)
        use_cpu_attention(model.encoder)
    return add_adapters(model, options) if options.lora_rank else model


def _compute_metrics(
    arguments: SixvotesArguments, config: SixvotesConfig, data: RunData, decode: str, prediction: EvalPrediction
) -> dict[str, float]:
    """Score the Trainer's predictions, and return the scores that are defined.

    The predictions are the output layer's raw columns, as [post, column]. The labels are the data set's column `item`,
    as [post, 2]: the key of each post's corpus, and its row there.
    """
    keys, rows = np.asarray(prediction.label_ids).T
    corpora = dict(zip(map(corpus_key, config.fingerprints), (data.training, data.validation), strict=True))
    if len(set(keys)) > 1 or keys[0] not in corpora:
        raise SixvotesError(
            "A Trainer scores items of its own training or validation set. For others, use score_predictions."
        )
    scores = _flat_scores(np.asarray(prediction.predictions), corpora[keys[0]].take(rows), config, decode)
    defined = {name: value for name, value in scores.items() if value is not None}
    if arguments.best_metric == "loss":
        return defined
    # The Trainer needs its metric at every evaluation. Where that is undefined, the model ranks last.
    worst = -np.inf if arguments.greater_is_better else np.inf
    return {arguments.best_metric: worst} | defined


def _flat_scores(
    head_logits: np.ndarray, corpus: Corpus, config: SixvotesConfig, decode: str
) -> dict[str, float | None]:
    """Score raw logits of [post, column], without a calibration. An undefined score is None."""
    rules = rules_from_config(config.to_dict())
    forecasts = read_forecasts(torch.as_tensor(head_logits), config, corpus.posts)
    return flatten(validate(forecasts, rules, corpus, decode), rules)


def _log_plan(arguments: SixvotesArguments, data: RunData, labelled_posts: int) -> None:
    logger.info(
        "Learning %s from %d items, validating on %d. Device: %s. Processes: %d. CPU threads: %d.",
        ", ".join(task.name for task in data.tasks),
        labelled_posts,
        len(data.validation),
        arguments.device,
        arguments.world_size,
        torch.get_num_threads(),
    )
    logger.info(
        "Batch: %d posts, as %d x %d accumulated x %d processes, in %s.",
        arguments.effective_batch_size,
        arguments.train_batch_size,
        arguments.gradient_accumulation_steps,
        arguments.world_size,
        arguments.precision,
    )
    if arguments.device.type == "cuda" and arguments.world_size == 1 and (cards := torch.cuda.device_count()) > 1:
        logger.warning("warning: one of the %d GPUs is in use. For all, use `accelerate launch --multi_gpu`.", cards)


class ShortLog(TrainerCallback):
    """Writes the main figures to standard error. transformers would print all to standard output, amid the JSON."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        wanted = ["epoch", "loss", "eval_loss", f"eval_{args.best_metric}"]
        if args.contrastive_weight:
            wanted += ["task_loss", "contrastive_loss"]
        shown = [f"{name} {logs[name]:.4g}" for name in dict.fromkeys(wanted) if name in logs]
        if state.is_world_process_zero and len(shown) > 1:  # the epoch alone is not worth a line
            tqdm.write("  ".join(shown), file=sys.stderr)


class ShortLogWithBar(ShortLog, ProgressCallback):
    """transformers' own progress bar, with the short log."""


def _shorten_progress(trainer: SixvotesTrainer) -> None:
    """Replace transformers' own progress output with `ShortLog`."""
    # In a notebook, the default callback is a table, which would have a column for every metric.
    for callback in (PrinterCallback, ProgressCallback, transformers.trainer.DEFAULT_PROGRESS_CALLBACK):
        trainer.remove_callback(callback)
    trainer.add_callback(ShortLog if trainer.args.disable_tqdm else ShortLogWithBar)
