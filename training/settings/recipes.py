"""Settings from a recipe and from flags. Flags beat the recipe, and both go through one parser."""

import argparse
import difflib
import json
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

import yaml
from transformers import HfArgumentParser, TrainingArguments

from ...configs import RECIPES, read_yaml
from ...data_prep.options import ReadOptions
from ...errors import SixvotesError
from .arguments import ModelArguments, RunArguments, Settings, SixvotesArguments
from .hardware import settle_precision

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
_GROUPS = (RunArguments, ReadOptions, ModelArguments, SixvotesArguments)
_NAMES = [field.name for group in _GROUPS for field in fields(group) if field.init]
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


def _suggest(name: str) -> str:
    close = difflib.get_close_matches(name.lstrip("-").partition("=")[0], _NAMES, n=1)
    return f"Did you mean {close[0]}?" if close else "`sixvotes train --help` lists them."


def check_settings(keys: Iterable[str], path: Path) -> None:
    for key in keys:
        if key not in _NAMES:
            raise SixvotesError(f"{path}: there is no setting {key!r}. {_suggest(key)}")


def read_recipe(name: str, beside: Path = Path(), depth: int = 0) -> dict[str, Any]:
    path = RECIPES / f"{name}.yaml"
    if not path.is_file():
        path = beside / name
    if not path.is_file():
        built_in = ", ".join(sorted(recipe.stem for recipe in RECIPES.glob("*.yaml")))
        raise SixvotesError(f"{name} is neither a file nor one of the recipes: {built_in}.")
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
            flags += [f"--{key}", *map(str, value)] if value else []
        elif value not in (None, "", "null", "~"):
            flags.append(f"--{key}={json.dumps(value) if isinstance(value, dict) else value}")
    return flags


def _parser() -> _Parser:
    parser = _Parser(_GROUPS, prog="sixvotes train", allow_abbrev=False)  # type: ignore[arg-type]
    parser.add_argument("--config", default=DEFAULT_RECIPE, help="A recipe's name, or a YAML file of these flags.")
    parser.set_defaults(**_TRAINER_DEFAULTS, bf16=None)  # None leaves it to the hardware
    for action in parser._actions:
        if action.dest == "resume_from_checkpoint":
            action.nargs, action.const = "?", "latest"
    return parser


def _values(flags: list[str], parser: _Parser) -> dict[str, Any]:
    given, unknown = parser.parse_known_args(flags)
    if unknown:
        raise SixvotesError(f"There is no flag {unknown[0].partition('=')[0]}. {_suggest(unknown[0])}")
    try:
        recipe = parser.parse_args(as_flags(read_recipe(given.config)))
    except SixvotesError as error:
        raise SixvotesError(f"--config {given.config}: {error}") from None
    values = vars(parser.parse_args(flags, argparse.Namespace(**vars(recipe))))
    values["output_dir"] = values["output_dir"] or f"runs/{Path(given.config).stem}"
    return values


def resolve(flags: list[str] | None) -> dict[str, Any]:
    """The settings as they would be saved; without flags, the defaults that lie under every recipe."""
    parser = _parser()
    return _resolved(vars(parser.parse_args([])) if flags is None else _values(flags, parser), parser)


def parse_settings(flags: list[str]) -> Settings:
    parser = _parser()
    values = _values(flags, parser)
    resolved = _resolved(values, parser)
    _settle_schedule(values, parser)
    settle_precision(values)

    def build(group: Any) -> Any:
        return group(**{field.name: values[field.name] for field in fields(group) if field.name in values})

    try:
        return Settings(
            build(RunArguments), build(ReadOptions), build(ModelArguments), build(SixvotesArguments), resolved
        )
    except (ValueError, ImportError) as error:
        raise SixvotesError(str(error)) from None


def _settle_schedule(values: dict[str, Any], parser: _Parser) -> None:
    """An interval in steps means steps, and the best model can be kept only if models are evaluated and saved."""
    for kind in ("eval", "save"):
        if values[f"{kind}_strategy"] == "epoch" and values[f"{kind}_steps"] != parser.get_default(f"{kind}_steps"):
            values[f"{kind}_strategy"] = "steps"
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


def resolved_recipe(settings: Settings) -> str:
    """The settings as YAML that `--config` accepts."""
    return yaml.safe_dump(settings.resolved, sort_keys=False, allow_unicode=True)
