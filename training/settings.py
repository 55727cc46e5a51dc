"""From parsed values to a run's `Settings` and its saved recipe.

No setting is ignored: one that can never apply is refused, and one that is idle in this run is named.
"""

import logging
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import MISSING, fields
from typing import Any

import torch
import yaml
from transformers import HfArgumentParser, Trainer, TrainingArguments, get_scheduler
from transformers.integrations.integration_utils import get_reporting_integration_callbacks

from ..data_prep.options import ReadOptions
from ..errors import SixvotesError, first_line
from ..inference.backends.devices import require_kernels
from ..machine import without_hub_kernels
from .arguments import ModelArguments, RunArguments, ensure
from .recipes import DEFAULT_RECIPE, Values, build_section, check_choices, parse_values, read_flags, read_recipe
from .training_arguments import Settings, SixvotesArguments, settle_precision

logger = logging.getLogger(__name__)

_SECTIONS = (RunArguments, ReadOptions, ModelArguments, SixvotesArguments)
# What every recipe starts from, where transformers' own default does not suit fine-tuning with validation.
_TRAINER_DEFAULTS = {
    "eval_strategy": "epoch",
    "save_strategy": "epoch",
    "save_total_limit": 1,
    "load_best_model_at_end": True,
    "metric_for_best_model": "icm_norm",
    "restore_callback_states_from_checkpoint": True,
    "logging_steps": 50,
    "per_device_eval_batch_size": 32,
}
# Secrets, and what belongs to one launch rather than to the recipe.
_NOT_SAVED = (
    *("hub_token", "config", "output_dir", "overwrite_output_dir", "resume_from_checkpoint", "use_cpu", "local_rank"),
    *("push_to_hub", "hub_model_id", "hub_private_repo", "hub_revision"),
)
_REFUSED = {
    "every process holds the whole model; for a large one, try --lora_rank 16": (
        "fsdp fsdp_config deepspeed parallelism_config"
    ),
    "sixvotes uploads once, when the model is finished": "hub_strategy hub_always_push",
    "sixvotes builds its own batches": "label_names remove_unused_columns length_column_name",
    "the metrics need all validation items at once": "batch_eval_metrics eval_do_concat_batches eval_use_gather_object",
    "it is for generating text": "use_cache use_liger_kernel liger_kernel_config average_tokens_across_devices",
    "sixvotes chooses the optimizer's parameters; try --freeze_layers or --lora_rank": "optim_target_modules",
    "training leaves the test split alone; use `sixvotes predict`": "do_predict",
    "soft targets come from the votes; try --heads soft": "label_smoothing_factor",
}
_AS_SIXVOTES_DOES = {"hub_strategy": "end", "remove_unused_columns": False}
_FOR_EVERY_MODEL = {
    *(field.name for section in (RunArguments, ReadOptions) for field in fields(section)),
    *("config", "output_dir", "resume_from_checkpoint", "seed", "data_seed", "architecture", "heads", "cleanup"),
    *("decode", "use_cpu", "disable_tqdm"),
}
_OPTIMIZER_OPTIONS = ("optim_args", "adam_beta1", "adam_beta2", "adam_epsilon")


def parse_settings(flags: list[str]) -> Settings:
    given = read_flags(flags)
    return build_settings(parse_values(given), given)


def build_settings(parsed: Values, given: Collection[str], loss: Callable[..., Any] | None = None) -> Settings:
    """Build a run's settings. `given` names those that the user set beside the recipe."""
    defaults = _defaults()
    values = defaults | parsed
    if "loss" in values and loss is None:
        raise SixvotesError(
            f"These settings name a loss from Python, {values['loss']}, which only Python can supply: "
            "sixvotes.train_model(RECIPE, loss=...). To train with the built-in loss, leave `loss` out."
        )
    for why, names in _REFUSED.items():
        for name in names.split():
            if values[name] not in (defaults[name], _AS_SIXVOTES_DOES.get(name, defaults[name])):
                raise SixvotesError(f"--{name} does not apply: {why}. Leave it out.")
    check_choices(TrainingArguments, parsed)
    _settle_schedule(values)
    settle_precision(values)
    try:
        run, reading, model, trainer = (build_section(section, values) for section in _SECTIONS)
    except (ValueError, ImportError, TypeError) as error:
        raise SixvotesError(str(error)) from None
    settings = Settings(run, reading, model, trainer, _resolved(parsed), loss)
    if model.kind.is_network:
        require_kernels(trainer.device)
        _try_optimizer_settings(trainer)
    else:
        ensure(loss is None, f"--architecture {model.architecture} has no Trainer, so it cannot use a loss of yours.")
        ensure(not run.teacher, f"--architecture {model.architecture} cannot learn from a --teacher.")
        ensure(not run.annotator_groups, f"--architecture {model.architecture} cannot learn --annotator_groups.")
    _warn_of_idle_settings(settings, given)
    return settings


def resolve(flags: list[str]) -> Values:
    """Return the settings as they would be saved."""
    return _resolved(parse_values(read_flags(flags)))


def resolved_recipe(resolved: Values) -> str:
    """Return the settings as YAML that `--config` accepts."""
    return yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True)


def help_on_every_flag() -> str:
    description = "The defaults are the default recipe's. A list replaces the recipe's list, and `[]` empties it."
    parser = HfArgumentParser(_SECTIONS, prog="sixvotes train", description=description)  # type: ignore[arg-type]
    parser.add_argument("--help_all", action="help", help="Show this list.")
    parser.add_argument("--config", default=DEFAULT_RECIPE, help="A recipe's name, or a YAML file of these flags.")
    if not hasattr(TrainingArguments, "activation_checkpointing"):
        parser.add_argument("--activation_checkpointing", nargs="?", help="The same as --gradient_checkpointing.")
        parser.add_argument("--activation_checkpointing_kwargs", help="The same as --gradient_checkpointing_kwargs.")
    parser.set_defaults(**_TRAINER_DEFAULTS | read_recipe(DEFAULT_RECIPE))
    return str(parser.format_help())


def _defaults() -> Values:
    defaults = {}
    for section in _SECTIONS:
        for field in fields(section):
            if field.init:
                defaults[field.name] = field.default if field.default_factory is MISSING else field.default_factory()
    return defaults | _TRAINER_DEFAULTS | {"bf16": None, "fp16": None, "save_steps": None}  # None: not chosen yet


def _resolved(parsed: Values) -> Values:
    """Return all of sixvotes' own settings, and those of transformers that were changed or that matter most."""
    only_if_changed = {field.name for field in fields(TrainingArguments)} - {
        "seed",
        "learning_rate",
        *_TRAINER_DEFAULTS,
    }
    defaults, saved = _defaults(), {}
    for name, value in (defaults | parsed).items():
        is_left_out = name in _NOT_SAVED or value in (None, []) or (name in only_if_changed and value == defaults[name])
        if not is_left_out:
            saved[name] = copy(value)
    return saved


def _settle_schedule(values: Values) -> None:
    """An interval in steps means steps, and the best model can be kept only if models are evaluated and saved."""
    for kind in ("eval", "save"):
        if values[f"{kind}_strategy"] == "epoch" and values[f"{kind}_steps"] is not None:
            values[f"{kind}_strategy"] = "steps"
    if values["save_steps"] is None:
        del values["save_steps"]
    if values["validation"] == ["none"]:
        values["eval_strategy"] = "no"
    if "no" in (values["eval_strategy"], values["save_strategy"]):
        values["load_best_model_at_end"] = False
    if values["eval_strategy"] == "no":
        values.update(early_stopping_patience=0, metric_for_best_model=None)


@without_hub_kernels()  # the optimizers in eight bits import bitsandbytes
def _optimizer_options(arguments: SixvotesArguments) -> Any:
    return Trainer.get_optimizer_cls_and_kwargs(arguments, torch.nn.Module())  # type: ignore[arg-type]


def _try_optimizer_settings(arguments: SixvotesArguments) -> None:
    """Build a throwaway optimizer and schedule, so that a bad setting is refused before the model loads."""
    flags = "--optim, --optim_args or --adam_*"
    try:
        kind, options = _optimizer_options(arguments)
        optimizer = kind([torch.nn.Parameter(torch.zeros(2, 2))], **options)
        flags = "--lr_scheduler_type or --lr_scheduler_kwargs"
        get_scheduler(arguments.lr_scheduler_type, optimizer, 1, 10, dict(arguments.lr_scheduler_kwargs or {}))  # type: ignore[arg-type]
        flags = "--report_to"
        get_reporting_integration_callbacks(arguments.report_to)
    except Exception as error:  # each optimizer and scheduler has errors of its own
        raise SixvotesError(f"{flags} cannot be used as given: {first_line(error)}.") from None


def _missing_prerequisites(settings: Settings) -> dict[str, str]:
    """Return the settings that depend on another, with what they lack in this run."""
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
        ("keep_together", run.validation != ["none"] or run.folds, "with --validation none and no --folds"),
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
        ("pooling head_dropout", not model.kind.has_one_head, "on transformers' own classifier"),
    ]
    unmet = {name: lack for names, is_met, lack in needs if not is_met for name in names.split()}
    if trainer.world_size == 1:
        unmet |= {field.name: "in one process" for field in fields(trainer) if field.name.startswith("ddp_")}
    for name in _OPTIMIZER_OPTIONS if model.kind.is_network else ():
        setattr(plain := copy(trainer), name, getattr(TrainingArguments, name))
        if getattr(plain, name) != getattr(trainer, name) and _optimizer_options(plain) == _optimizer_options(trainer):
            unmet[name] = "with this --optim"
    return unmet


def _warn_of_idle_settings(settings: Settings, given: Collection[str]) -> None:
    """Name the given settings that have no effect. They are not refused, since one line may serve a whole sweep."""
    unmet = _missing_prerequisites(settings)
    if not settings.model.kind.is_network:
        unmet |= {name: "in a baseline that is not a neural network" for name in given if name not in _FOR_EVERY_MODEL}
    for lack in dict.fromkeys(unmet[name] for name in given if name in unmet):
        names = [f"--{name}" for name in given if unmet.get(name) == lack]
        logger.warning("warning: %s %s no effect %s.", ", ".join(names), "have" if names[1:] else "has", lack)
