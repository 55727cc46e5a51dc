"""Warn of idle settings: those that the user gave, but that have no effect in this run.

They are not refused, since one command line may serve a sweep in which they matter to some runs.
"""

import logging
from collections.abc import Collection
from copy import copy
from dataclasses import fields
from typing import Any

import torch
from transformers import Trainer, TrainingArguments

from ..data_prep.options import ReadOptions
from ..machine import without_hub_kernels
from .arguments import ModelArguments, RunArguments
from .training_arguments import Settings, SixvotesArguments

logger = logging.getLogger(__name__)

# A condition has three parts:
# 1. the names of some settings, separated by spaces;
# 2. a value that is true if they have an effect in this run;
# 3. the end of the warning "--NAME has no effect ...", for when they have none.
Condition = tuple[str, object, str]

# The only settings that a baseline without a Trainer, such as an SVM, reads.
_FOR_EVERY_MODEL = {
    *(field.name for field in fields(RunArguments) + fields(ReadOptions)),
    *("config", "output_dir", "resume_from_checkpoint", "seed", "data_seed", "architecture", "heads", "cleanup"),
    *("decode", "use_cpu", "disable_tqdm", "hub_token"),
}
_FOR_AN_ENCODER = "model_name_or_path revision freeze_layers freeze_word_embeddings add_emoji layers encoder_dropout"
_FOR_EVALUATION = (
    "eval_delay eval_accumulation_steps per_device_eval_batch_size early_stopping_patience metric_for_best_model "
    "greater_is_better prediction_loss_only"
)


def warn_of_idle_settings(settings: Settings, given: Collection[str]) -> None:
    """Log one warning for each reason. If several conditions fail for a setting, the last gives its reason."""
    conditions = _training_conditions(settings) + _evaluation_conditions(settings) + _model_conditions(settings.model)
    if settings.model.kind.is_network:
        conditions += _optimizer_conditions(settings.trainer)
    else:
        for_networks = " ".join(set(given) - _FOR_EVERY_MODEL)
        conditions.append((for_networks, False, "in a baseline that is not a neural network"))
    reasons: dict[str, str] = {}
    for names, has_effect, reason in conditions:
        if not has_effect:
            reasons |= dict.fromkeys(names.split(), reason)
    flags_by_reason: dict[str, list[str]] = {}
    for name in given:
        if name in reasons:
            flags_by_reason.setdefault(reasons[name], []).append(f"--{name}")
    for reason, flags in flags_by_reason.items():
        logger.warning("warning: %s %s no effect %s.", ", ".join(flags), "have" if len(flags) > 1 else "has", reason)


def _training_conditions(settings: Settings) -> list[Condition]:
    trainer = settings.trainer
    distributed = " ".join(field.name for field in fields(trainer) if field.name.startswith("ddp_"))
    return [
        ("fp16", not (trainer.fp16 and trainer.use_cpu), "on a CPU, which trains in fp32 or with --bf16"),
        ("contrastive_temperature", trainer.contrastive_weight, "without --contrastive_weight"),
        ("teacher_weight fragments", settings.run.teacher, "without --teacher"),
        ("shuffle_length_groups", trainer.train_sampling_strategy == "group_by_length", "unless grouping by length"),
        ("num_train_epochs", trainer.max_steps <= 0, "with --max_steps"),
        ("warmup_steps lr_scheduler_kwargs", trainer.lr_scheduler_type != "constant", "with a constant learning rate"),
        ("hub_private_repo hub_revision", trainer.upload, "without --push_to_hub"),
        ("remove_unused_columns hub_strategy", False, "here, since sixvotes batches and uploads by itself"),
        ("bf16_full_eval fp16_full_eval include_for_metrics", False, "except in your own calls of a Trainer"),
        (distributed, trainer.world_size > 1, "in one process"),
    ]


def _evaluation_conditions(settings: Settings) -> list[Condition]:
    run = settings.run
    trainer = settings.trainer
    validates = run.validation != ["none"]
    keeps_best = "no" not in (trainer.eval_strategy, trainer.save_strategy)
    return [
        (_FOR_EVALUATION, trainer.eval_strategy != "no", "without evaluation"),
        ("eval_strategy", validates, "with --validation none"),
        ("calibration", validates or run.calibration == "none", "with --validation none"),
        ("keep_together", validates or run.folds, "with --validation none and no --folds"),
        ("eval_steps", trainer.eval_strategy == "steps", "without --eval_strategy steps"),
        ("save_steps", trainer.save_strategy == "steps", "without --save_strategy steps"),
        ("logging_steps", trainer.logging_strategy == "steps", "without --logging_strategy steps"),
        ("load_best_model_at_end", keeps_best, "without evaluating and saving"),
    ]


def _model_conditions(model: ModelArguments) -> list[Condition]:
    kind = model.kind
    has_lora = model.lora_rank > 0
    return [
        ("lora_alpha lora_dropout lora_target_modules lora_learning_rate", has_lora, "without --lora_rank"),
        ("freeze_layers freeze_word_embeddings", not has_lora, "with --lora_rank, which freezes the whole encoder"),
        ("learning_rate", not has_lora, "with --lora_rank; use --lora_learning_rate"),
        (_FOR_AN_ENCODER, not kind.is_baseline, "in a baseline"),
        ("add_emoji", "punctuation" not in model.cleanup, "with --cleanup punctuation, which removes them"),
        ("long_posts", kind.has_code or model.long_posts != "whole", "as `whole` here, so long posts are cut"),
        ("pooling head_dropout", not kind.has_one_head, "on transformers' own classifier"),
    ]


def _optimizer_conditions(arguments: SixvotesArguments) -> list[Condition]:
    """An option has an effect if the optimizer would be built otherwise with its default."""
    conditions: list[Condition] = []
    for name in ("optim_args", "adam_beta1", "adam_beta2", "adam_epsilon"):
        default = getattr(TrainingArguments, name)
        if getattr(arguments, name) != default:
            with_default = copy(arguments)
            setattr(with_default, name, default)
            has_effect = optimizer_options(with_default) != optimizer_options(arguments)
            conditions.append((name, has_effect, "with this --optim"))
    return conditions


@without_hub_kernels()  # the optimizers in eight bits import bitsandbytes
def optimizer_options(arguments: SixvotesArguments) -> tuple[Any, dict[str, Any]]:
    """Return the optimizer's class and its keyword arguments, as the Trainer would choose them."""
    return Trainer.get_optimizer_cls_and_kwargs(arguments, torch.nn.Module())  # type: ignore[arg-type]
