"""Settings from a recipe and from flags. Flags beat the recipe, and both go through one parser."""

import argparse
import json
import logging
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

import yaml
from transformers import HfArgumentParser, TrainingArguments
from transformers.hf_argparser import string_to_bool

from ...configs import read_yaml
from ...data_prep.options import ReadOptions
from ...errors import SixvotesError, did_you_mean
from ...inference.backends.devices import require_kernels
from .applying import idle_settings, refuse_unsupported, try_optimizer_settings
from .arguments import Settings, SixvotesArguments
from .early_checks import recipe_path, values_of, words_by_flag
from .flags import ModelArguments, RunArguments, check_range
from .hardware import settle_precision

logger = logging.getLogger(__name__)

DEFAULT_RECIPE = "panel"
MAX_EXTENSIONS = 20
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
_EMPTY = "[]"  # as a value of a list, it forgets the values before it
_GROUPS = (RunArguments, ReadOptions, ModelArguments, SixvotesArguments)
_NAMES = [field.name for group in _GROUPS for field in fields(group) if field.init]
# Earlier versions of transformers know these settings only by their old names.
_RENAMED = {
    new: new.replace("activation", "gradient")
    for new in ("activation_checkpointing", "activation_checkpointing_kwargs")
    if new not in _NAMES
}
# Secrets, and what belongs to one launch rather than to the recipe.
_NOT_SAVED = (
    "hub_token",
    "output_dir",
    "overwrite_output_dir",
    "resume_from_checkpoint",
    "use_cpu",
    "local_rank",
    "push_to_hub",
    "hub_model_id",
    "hub_private_repo",
    "hub_revision",
)


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SixvotesError(f"{message}. See `sixvotes train --help`.")


def check_settings(keys: Iterable[str], path: Path) -> None:
    for key in keys:
        if key not in (*_NAMES, *_RENAMED):
            raise SixvotesError(f"{path}: there is no setting {key!r}.{did_you_mean(key, _NAMES)}")


def read_recipe(name: str, beside: Path = Path(), depth: int = 0) -> dict[str, Any]:
    path = recipe_path(name, beside)
    if depth > MAX_EXTENSIONS:
        raise SixvotesError(f"{path}: recipes extend each other in a circle.")
    recipe = read_yaml(path)
    base = recipe.pop("extends", None)
    check_settings(recipe, path)
    return {**(read_recipe(str(base), path.parent, depth + 1) if base else {}), **recipe}


def as_flags(recipe: dict[str, Any]) -> list[str]:
    flags = []
    for key, value in recipe.items():
        if isinstance(value, list | tuple):
            flags += [f"--{key}", _EMPTY, *map(str, value)]
        elif value not in (None, "", "null", "~"):
            flags.append(f"--{key}={json.dumps(value) if isinstance(value, dict) else value}")
    return flags


def _parser() -> _Parser:
    parser = _Parser(_GROUPS, prog="sixvotes train", allow_abbrev=False)  # type: ignore[arg-type]
    parser.add_argument("--help_all", action="help")
    parser.add_argument("--config", default=DEFAULT_RECIPE, help="A recipe's name, or a YAML file of these flags.")
    for new, old in _RENAMED.items():
        switch: dict[str, Any] = {"type": string_to_bool, "nargs": "?", "const": True, "default": False}
        parser.add_argument(f"--{new}", f"--{new.replace('_', '-')}", dest=old, **{} if "kwargs" in new else switch)
    parser.set_defaults(**_TRAINER_DEFAULTS, bf16=None, fp16=None, save_steps=None)  # None: they were not given
    for action in parser._actions:
        if action.dest == "resume_from_checkpoint":
            action.nargs, action.const = "?", "latest"
    return parser


def flag_names(flags: list[str]) -> list[str]:
    return list(dict.fromkeys(name for name, _ in words_by_flag(flags)[1:]))


def _parse(flags: list[str], parser: _Parser, under: dict[str, Any]) -> dict[str, Any]:
    """A list replaces the one `under` it. A repeated list grows, where argparse would keep the last."""
    is_list = {action.dest: action.nargs == "+" for action in parser._actions}
    lists: dict[str, list[str]] = {}
    others = []
    for name, words in words_by_flag(flags):
        values = values_of(words)
        if is_list.get(name) and values:
            for value in values:
                lists[name] = [] if value == _EMPTY else [*lists.get(name, []), value]
        elif _EMPTY in values:  # a recipe's list for a flag of one value, such as report_to
            others += [word for word in words if word != _EMPTY] if values[1:] else []
        else:
            others += words
    others += [word for name, values in lists.items() if values for word in (f"--{name}", *values)]
    parsed, unknown = parser.parse_known_args(others, argparse.Namespace(**under))
    if unknown:
        word = unknown[0].partition("=")[0]
        raise SixvotesError(f"There is no flag {word}.{did_you_mean(word, [f'--{name}' for name in _NAMES])}")
    return vars(parsed) | {name: [] for name, values in lists.items() if not values}


def _values(flags: list[str], parser: _Parser) -> dict[str, Any]:
    config = _parse(flags, parser, {})["config"]
    try:
        recipe = _parse(as_flags(read_recipe(config)), parser, {})
    except SixvotesError as error:
        raise SixvotesError(f"--config {config}: {error}") from None
    values = _parse(flags, parser, recipe)
    if str(values["resume_from_checkpoint"]).lower() == "false":
        values["resume_from_checkpoint"] = None
    for kind in ("eval", "save"):
        if f"{kind}_strategy" in flag_names(flags) and values[f"{kind}_strategy"] == "epoch":
            values[f"{kind}_steps"] = None
    return values | {"output_dir": values["output_dir"] or f"runs/{Path(config).stem}"}


def resolve(flags: list[str] | None) -> dict[str, Any]:
    """The settings as they would be saved; without flags, the defaults that lie under every recipe."""
    parser = _parser()
    return _resolved(vars(parser.parse_args([])) if flags is None else _values(flags, parser), parser)


def parse_settings(flags: list[str]) -> Settings:
    parser = _parser()
    values = _values(flags, parser)
    resolved = _resolved(values, parser)
    for name, value in values.items():
        check_range(name, value)
    refuse_unsupported(values, vars(parser.parse_args([])))
    _settle_schedule(values)
    settle_precision(values)

    def build(group: Any) -> Any:
        return group(**{field.name: values[field.name] for field in fields(group) if field.name in values})

    try:
        settings = Settings(
            build(RunArguments), build(ReadOptions), build(ModelArguments), build(SixvotesArguments), resolved
        )
    except (ValueError, ImportError, TypeError) as error:
        raise SixvotesError(str(error)) from None
    if settings.model.kind.is_network:
        require_kernels(settings.trainer.device)
        try_optimizer_settings(settings.trainer)
    for notice in idle_settings(settings, flag_names(flags)):
        logger.warning("warning: %s", notice)
    return settings


def _settle_schedule(values: dict[str, Any]) -> None:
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


def _resolved(values: dict[str, Any], parser: _Parser) -> dict[str, Any]:
    """All of sixvotes' own settings, and those of transformers that were changed or that matter most."""
    stock = {field.name for field in fields(TrainingArguments)} - {"seed", "learning_rate", *_TRAINER_DEFAULTS}
    defaults = vars(parser.parse_args([]))
    saved = {
        name: values[name]
        for name in _NAMES
        if name in values and name not in _NOT_SAVED and values[name] not in (None, [])
        if name not in stock or values[name] != defaults[name]
    }
    return dict(json.loads(json.dumps(saved)))


def resolved_recipe(resolved: dict[str, Any]) -> str:
    """The settings as YAML that `--config` accepts."""
    return yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True)
