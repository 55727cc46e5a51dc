"""A Trainer for a model and its data: data sets, metrics, callbacks and progress."""

import difflib
import logging
import sys
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch
import transformers.trainer
from tqdm.auto import tqdm
from transformers import EarlyStoppingCallback, EvalPrediction, IntervalStrategy, PrinterCallback, ProgressCallback
from transformers.utils.import_utils import is_in_notebook

from ..data_prep.corpus import Corpus
from ..errors import SixvotesError
from ..inference.answering import rules_from_config
from ..inference.backends.torch_backend import batcher_of, read_forecasts
from ..modeling.configuration_sixvotes import SixvotesConfig
from ..modeling.heads import heads_by_name
from ..modeling.tokenization_sixvotes import SixvotesTokenizer
from .augmentation import Disguiser
from .dataset import corpus_key, rows_that_teach, training_set, validation_set
from .network.cpu_kernels import use_cpu_attention, use_cpu_dropout
from .network.embedding_rows import train_used_rows
from .network.lora import add_adapters
from .objective import extra_weights, target_columns
from .run_data import RunData
from .trainer import SixvotesTrainer
from .training_arguments import Settings, SixvotesArguments
from .validation import flatten, validate

logger = logging.getLogger(__name__)


def _flat_scores(head_logits: Any, corpus: Corpus, config: SixvotesConfig, decode: str) -> dict[str, float | None]:
    rules = rules_from_config(config.to_dict())
    forecasts = read_forecasts(torch.as_tensor(head_logits), config, corpus.posts)
    return flatten(validate(forecasts, rules, corpus, decode), rules)


def _compute_metrics(
    settings: Settings, config: SixvotesConfig, data: RunData, prediction: EvalPrediction
) -> dict[str, float]:
    keys, rows = np.asarray(prediction.label_ids).T
    corpus_keys = [corpus_key(fingerprint) for fingerprint in config.fingerprints]
    if len(set(keys)) > 1 or keys[0] not in corpus_keys:
        raise SixvotesError(
            "A Trainer scores items of its own training or validation set. For others, use score_predictions."
        )
    corpus = (data.training, data.validation)[corpus_keys.index(keys[0])].take(rows)
    scores = _flat_scores(prediction.predictions, corpus, config, settings.model.decode)
    defined = {name: value for name, value in scores.items() if value is not None}
    best = (settings.trainer.metric_for_best_model or "loss").removeprefix("eval_")
    # The Trainer needs its metric at every evaluation. Where that is undefined, the model ranks last.
    worst = -np.inf if settings.trainer.greater_is_better else np.inf
    return defined if best == "loss" else {best: worst} | defined


def check_plan(settings: Settings, config: SixvotesConfig, data: RunData) -> None:
    """Check what the heads and the data alone can show, before an encoder is loaded, and settle how to evaluate."""
    arguments, validation = settings.trainer, data.validation
    rows = rows_that_teach(target_columns(data.training, heads_by_name(config.heads), settings.model.heads))
    if not rows:
        raise SixvotesError("No training item has a label that these heads can learn from.")
    if arguments.dataloader_drop_last and len(rows) < arguments.train_batch_size * arguments.world_size:
        raise SixvotesError(f"--dataloader_drop_last would drop all {len(rows)} training items. Use a smaller batch.")
    for name, rule in rules_from_config(config.to_dict()).items():
        if rule.tables and rule.task.harmless != rule.task.classes[0]:
            logger.warning(
                "warning: in the answers under `panel`, %s's first label, %r, is NO and every other is YES. "
                "To change their order, list the labels in a --tasks_file.",
                name,
                rule.task.classes[0],
            )
    if len(validation):
        untrained = np.zeros((len(validation), config.width))
        _settle_best_metric(arguments, _flat_scores(untrained, validation, config, settings.model.decode))
    else:
        arguments.eval_strategy, arguments.load_best_model_at_end = IntervalStrategy.NO, False
        arguments.early_stopping_patience, arguments.metric_for_best_model, arguments.eval_on_start = 0, None, False


def make_trainer(
    settings: Settings, model: Any, tokenizer: SixvotesTokenizer, data: RunData, resume: str | None = None
) -> SixvotesTrainer:
    arguments, config, mode = settings.trainer, model.config, settings.model.heads
    heads, batcher = heads_by_name(config.heads), batcher_of(model, tokenizer)
    training, validation = data.training, data.validation
    training_key, validation_key = map(corpus_key, config.fingerprints)
    labels = target_columns(training, heads, mode, arguments.class_weight_power)
    train_dataset = training_set(data, labels, heads, batcher, training_key, arguments)
    if not settings.model.lora_rank and not settings.model.kind.is_baseline:
        train_used_rows(model.encoder, train_dataset["input_ids"], resume)

    eval_dataset = None
    if len(validation):
        eval_dataset = validation_set(validation, target_columns(validation, heads, mode), batcher, validation_key)
    logger.info(
        "Learning %s from %d items, validating on %d. Device: %s. Processes: %d. CPU threads: %d.",
        ", ".join(task.name for task in data.tasks),
        len(rows_that_teach(labels)),
        len(validation),
        arguments.device,
        arguments.world_size,
        torch.get_num_threads(),
    )
    config.trained_in = (
        "fp32" if arguments.fp16 and arguments.use_cpu else arguments.mixed_precision.replace("no", "fp32")
    )
    _log_batch(arguments, config.trained_in)
    if arguments.use_cpu and not arguments.torch_compile:
        use_cpu_dropout(model)
        use_cpu_attention(model.encoder)
    patience = arguments.early_stopping_patience
    try:
        trainer = SixvotesTrainer(
            model=add_adapters(model, settings.model) if settings.model.lora_rank else model,
            args=arguments,
            train_dataset=train_dataset,
            eval_dataset=eval_dataset,
            processing_class=tokenizer,
            compute_metrics=partial(_compute_metrics, settings, config, data),
            callbacks=[EarlyStoppingCallback(patience)] if patience > 0 else [],
        )
    except (ValueError, RuntimeError) as error:  # such as a `report_to` that is not installed
        raise SixvotesError(str(error)) from None
    trainer.resolved, trainer.seen = settings.resolved, data.seen
    if arguments.disguised_copies:
        trainer.disguiser = Disguiser(training, arguments.disguised_copies, batcher, arguments.seed)
    # The third, which a notebook gets, would draw a column for every metric.
    for callback in (PrinterCallback, ProgressCallback, transformers.trainer.DEFAULT_PROGRESS_CALLBACK):
        trainer.remove_callback(callback)
    trainer.add_callback(Progress())
    return trainer


def _log_batch(arguments: SixvotesArguments, precision: str) -> None:
    parts = (arguments.train_batch_size, arguments.gradient_accumulation_steps, arguments.world_size)
    logger.info("Batch: %d posts, as %d x %d accumulated x %d processes, in %s.", prod(parts), *parts, precision)
    if arguments.device.type == "cuda" and arguments.world_size == 1 and (cards := torch.cuda.device_count()) > 1:
        logger.warning("warning: one of the %d GPUs is in use. For all, use `accelerate launch --multi_gpu`.", cards)


def _settle_best_metric(arguments: SixvotesArguments, reported: dict[str, float | None]) -> None:
    name = (arguments.metric_for_best_model or "loss").removeprefix("eval_")
    if name == "loss":
        return
    if name not in reported:
        close = difflib.get_close_matches(name, [*reported, "loss"], n=5, cutoff=0)
        raise SixvotesError(f"--metric_for_best_model {name} is not reported. The nearest are: {', '.join(close)}.")
    if reported[name] is None:
        logger.warning("%s is undefined on these validation items, so the best model is chosen by loss.", name)
        arguments.metric_for_best_model, arguments.greater_is_better = "loss", False


class Progress(ProgressCallback):
    """The Trainer's bar, with short lines on standard error where it would print every metric on standard output."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if state.is_world_process_zero:
            # In a log file, a bar that redraws on every step would bury the other lines.
            pause = 0.1 if sys.stderr.isatty() or is_in_notebook() else 30
            self.training_bar = tqdm(
                desc="Training", total=state.max_steps, dynamic_ncols=True, disable=args.disable_tqdm, mininterval=pause
            )
        self.current_step = 0

    def on_prediction_step(self, args: Any, *others: Any, **kwargs: Any) -> None:
        if sys.stderr.isatty() and not args.disable_tqdm:
            super().on_prediction_step(args, *others, **kwargs)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        wanted = ["epoch", "loss", "eval_loss", f"eval_{str(args.metric_for_best_model).removeprefix('eval_')}"]
        for extra in extra_weights(args):
            wanted += ["task_loss", f"{extra}_loss"]
        shown = [f"{name} {logs[name]:.4g}" for name in dict.fromkeys(wanted) if name in logs]
        if state.is_world_process_zero and len(shown) > 1:
            tqdm.write("  ".join(shown), file=sys.stderr)
