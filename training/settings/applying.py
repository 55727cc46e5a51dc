"""No setting is ignored: one that can never apply is refused, and one that is idle in this run is named."""

from collections.abc import Collection, Iterator, Mapping
from copy import copy
from dataclasses import fields
from typing import Any

import torch
from transformers import Trainer, TrainingArguments, get_scheduler
from transformers.integrations.integration_utils import get_reporting_integration_callbacks

from ...data_prep.options import ReadOptions
from ...errors import SixvotesError, first_line
from .arguments import Settings, SixvotesArguments
from .flags import RunArguments

_REFUSED = {
    "every process holds the whole model; for a large one, try --lora_rank 16": (
        "fsdp fsdp_config deepspeed parallelism_config"
    ),
    "sixvotes uploads once, when the model is finished": "hub_strategy hub_always_push",
    "sixvotes builds its trainer batches": "label_names remove_unused_columns length_column_name",
    "the metrics need all validation items at once": "batch_eval_metrics eval_do_concat_batches eval_use_gather_object",
    "it is for generating text": "use_cache use_liger_kernel liger_kernel_config average_tokens_across_devices",
    "sixvotes chooses the optimizer's parameters; try --freeze_layers or --lora_rank": "optim_target_modules",
    "training leaves the test split alone; use `sixvotes predict`": "do_predict",
    "soft targets come from the votes; try --heads soft": "label_smoothing_factor",
}
_AS_SIXVOTES_DOES = {"hub_strategy": "end", "remove_unused_columns": False}
_FOR_EVERY_MODEL = {
    *(field.name for group in (RunArguments, ReadOptions) for field in fields(group)),
    *("config", "output_dir", "resume_from_checkpoint", "seed", "data_seed", "architecture", "heads", "cleanup"),
    *("decode", "use_cpu", "disable_tqdm"),
}
_OPTIMIZER_OPTIONS = ("optim_args", "adam_beta1", "adam_beta2", "adam_epsilon")


def refuse_unsupported(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    for why, names in _REFUSED.items():
        for name in names.split():
            if values[name] not in (defaults[name], _AS_SIXVOTES_DOES.get(name, defaults[name])):
                raise SixvotesError(f"--{name} does not apply: {why}. Leave it out.")


def _optimizer_options(arguments: SixvotesArguments) -> Any:
    return Trainer.get_optimizer_cls_and_kwargs(arguments, torch.nn.Module())  # type: ignore[arg-type]


def try_optimizer_settings(arguments: SixvotesArguments) -> None:
    """Build a throwaway optimizer and schedule, so that a bad setting is refused before the model loads."""
    flags = "--optim, --optim_args or --adam_*"
    try:
        kind, options = _optimizer_options(arguments)
        optimizer = kind([torch.nn.Parameter(torch.zeros(2, 2))], **options)
        flags = "--lr_scheduler_type or --lr_scheduler_kwargs"
        get_scheduler(arguments.lr_scheduler_type, optimizer, 1, 10, dict(arguments.lr_scheduler_kwargs or {}))  # type: ignore[arg-type]
        flags = "--report_to"
        get_reporting_integration_callbacks(arguments.report_to)
    except Exception as error:  # each optimizer and scheduler has errors of its trainer
        raise SixvotesError(f"{flags} cannot be used as given: {first_line(error)}.") from None


def _missing_prerequisites(settings: Settings) -> dict[str, str]:
    """The settings that depend on another, with what they lack in this run."""
    run, model, trainer = settings.run, settings.model, settings.trainer
    evaluating = "eval_delay eval_accumulation_steps per_device_eval_batch_size early_stopping_patience"
    evaluating += " metric_for_best_model greater_is_better prediction_loss_only"
    needs = [
        ("lora_alpha lora_dropout lora_target_modules lora_learning_rate", model.lora_rank, "without --lora_rank"),
        ("fp16", not (trainer.fp16 and trainer.use_cpu), "on a CPU, which trains in fp32 or with --bf16"),
        (
            "freeze_layers freeze_word_embeddings",
            not model.lora_rank,
            "with --lora_rank, which freezes the whole encoder",
        ),
        ("learning_rate", not model.lora_rank, "with --lora_rank; use --lora_learning_rate"),
        ("contrastive_temperature", trainer.contrastive_weight, "without --contrastive_weight"),
        ("teacher_weight fragments", run.teacher, "without --teacher"),
        ("shuffle_length_groups", trainer.train_sampling_strategy == "group_by_length", "unless grouping by length"),
        ("num_train_epochs", trainer.max_steps <= 0, "with --max_steps"),
        ("warmup_steps lr_scheduler_kwargs", trainer.lr_scheduler_type != "constant", "with a constant learning rate"),
        (evaluating, trainer.eval_strategy != "no", "without evaluation"),
        ("calibration", run.validation != ["none"] or run.calibration == "none", "with --validation none"),
        ("eval_steps", trainer.eval_strategy == "steps", "without --eval_strategy steps"),
        ("save_steps", trainer.save_strategy == "steps", "without --save_strategy steps"),
        ("logging_steps", trainer.logging_strategy == "steps", "without --logging_strategy steps"),
        (
            "load_best_model_at_end",
            "no" not in (trainer.eval_strategy, trainer.save_strategy),
            "without evaluating and saving",
        ),
        ("hub_private_repo hub_revision", trainer.upload, "without --push_to_hub"),
        ("remove_unused_columns hub_strategy", False, "here, since sixvotes batches and uploads by itself"),
        ("bf16_full_eval fp16_full_eval include_for_metrics", False, "except in your own calls of a Trainer"),
        (
            "model_name_or_path revision freeze_layers freeze_word_embeddings add_emoji layers encoder_dropout",
            not model.kind.is_baseline,
            "in a baseline",
        ),
        ("add_emoji", "punctuation" not in model.cleanup, "with --cleanup punctuation, which removes them"),
        ("long_posts", model.kind.has_code or model.long_posts != "whole", "as `whole` here, so long posts are cut"),
        ("pooling head_dropout", not model.kind.has_one_head, "on transformers' trainer classifier"),
    ]
    unmet = {name: lack for names, is_met, lack in needs if not is_met for name in names.split()}
    if trainer.world_size == 1:
        unmet |= {field.name: "in one process" for field in fields(trainer) if field.name.startswith("ddp_")}
    for name in _OPTIMIZER_OPTIONS if model.kind.is_network else ():
        setattr(plain := copy(trainer), name, getattr(TrainingArguments, name))
        if getattr(plain, name) != getattr(trainer, name) and _optimizer_options(plain) == _optimizer_options(trainer):
            unmet[name] = "with this --optim"
    return unmet


def idle_settings(settings: Settings, given: Collection[str]) -> Iterator[str]:
    """Of those that were given as flags. They are not refused, since one line of flags may serve a whole sweep."""
    unmet = _missing_prerequisites(settings)
    if not settings.model.kind.is_network:
        unmet |= {name: "in a baseline that is not a neural network" for name in given if name not in _FOR_EVERY_MODEL}
    for lack in dict.fromkeys(unmet[name] for name in given if name in unmet):
        names = [f"--{name}" for name in given if unmet.get(name) == lack]
        yield f"{', '.join(names)} {'have' if names[1:] else 'has'} no effect {lack}."
