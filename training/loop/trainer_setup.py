"""A Trainer for a model and its data: data sets, metrics and callbacks."""

import difflib
import logging
from typing import Any

import numpy as np
import torch
from transformers import EarlyStoppingCallback, EvalPrediction, PrinterCallback, ProgressCallback

from ...data_prep.corpus import Corpus
from ...errors import SixvotesError
from ...inference.answering import rules_from_config
from ...inference.backends.head_predictor import read_forecasts
from ...inference.backends.torch_backend import Network
from ...modeling.tokenization_sixvotes import SixvotesTokenizer
from ..network.dropout import speed_up
from ..network.embedding_rows import train_used_rows
from ..network.lora import add_adapters
from ..objective.targets import encode, label_columns
from ..settings.arguments import Settings, SixvotesArguments
from ..tuning.validation import flatten, validate
from .progress import Progress
from .trainer import SixvotesTrainer

logger = logging.getLogger(__name__)


def make_trainer(
    settings: Settings,
    model: Network,
    tokenizer: SixvotesTokenizer,
    training: Corpus,
    validation: Corpus,
    resume: str | None = None,
) -> SixvotesTrainer:
    arguments, config, mode = settings.trainer, model.config, settings.model.heads
    labels = label_columns(training, config.heads, mode, arguments.class_weight_power)
    teaches = np.asarray(labels["weights"].any(axis=1))
    if not teaches.any():
        raise SixvotesError("No training item has a label that these heads can learn from.")
    if not teaches.all():
        logger.info("Leaving out %d items that have no label for these heads, such as tied votes.", np.sum(~teaches))
    train_dataset = encode(training.take(teaches), tokenizer, {name: rows[teaches] for name, rows in labels.items()})
    rules = rules_from_config(config.to_dict())
    # Sorted, so that evaluation batches have little padding.
    lengths = [len(ids) for ids in tokenizer(validation.texts)["input_ids"]] if len(validation) else []
    by_length = validation.take(np.argsort(lengths, kind="stable"))
    if not settings.model.lora_rank and not settings.model.is_baseline:
        train_used_rows(model.encoder, train_dataset["input_ids"], resume)

    def figures(head_logits: Any) -> dict[str, float | None]:
        forecasts = read_forecasts(torch.as_tensor(head_logits), config)
        return flatten(validate(forecasts, rules, by_length, settings.model.decode), rules)

    def compute_metrics(prediction: EvalPrediction) -> dict[str, float]:
        defined = {name: value for name, value in figures(prediction.predictions).items() if value is not None}
        best = (arguments.metric_for_best_model or "loss").removeprefix("eval_")
        # The Trainer needs its metric at every evaluation. Where that is undefined, the model ranks last.
        return defined if best == "loss" else {best: -np.inf if arguments.greater_is_better else np.inf} | defined

    eval_dataset = None
    if len(validation):
        eval_dataset = encode(by_length, tokenizer, label_columns(by_length, config.heads, mode))
        _settle_best_metric(arguments, figures(np.zeros((len(validation), config.width))))
    logger.info(
        "Learning %s from %d items, validating on %d. Device: %s. Processes: %d. CPU threads: %d.",
        *(", ".join(rules), len(train_dataset), len(validation), arguments.device),
        *(arguments.world_size, torch.get_num_threads()),
    )
    if arguments.use_cpu and not arguments.torch_compile:
        speed_up(model)
    patience = arguments.early_stopping_patience
    try:
        trainer = SixvotesTrainer(
            model=add_adapters(model, settings.model) if settings.model.lora_rank else model,
            args=arguments,
            train_dataset=train_dataset,
            eval_dataset=eval_dataset,
            processing_class=tokenizer,
            compute_metrics=compute_metrics,
            callbacks=[EarlyStoppingCallback(patience)] if patience > 0 else [],
        )
    except (ValueError, RuntimeError) as error:  # such as a `report_to` that is unknown or not installed
        raise SixvotesError(str(error)) from None
    trainer.remove_callback(PrinterCallback)
    trainer.remove_callback(ProgressCallback)
    trainer.add_callback(Progress())
    return trainer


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
