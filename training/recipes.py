"""Read the settings of `train` from flags, recipes and keywords. A **recipe** is a YAML file of settings.

Each source becomes a dict of unchecked values. `parse_values` merges them, and checks each value once, so that a
setting means the same wherever it comes from. `settings.py` then builds the run from the result.

`HfArgumentParser` makes the flags from the dataclasses in `SECTIONS`, and so supplies each setting's type and choices.
"""

import json
from argparse import SUPPRESS, Action, ArgumentError
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError
from transformers import HfArgumentParser, TrainingArguments
from transformers.hf_argparser import string_to_bool

from ..configs import RECIPES, find_yaml, read_yaml
from ..data_prep.options import ReadOptions
from ..data_prep.sources import require_source
from ..data_prep.splits import share_or_none
from ..errors import SixvotesError, did_you_mean
from ..storage.migrations import upgraded_recipe
from .arguments import TRANSFORMERS_RANGES, LoopArguments, ModelArguments, RunArguments
from .training_arguments import NAMED_EXTENSIONS, SixvotesArguments

Values = dict[str, Any]  # by the name of the setting

DEFAULT_RECIPE = "panel"
MAX_RECIPE_DEPTH = 20  # a longer chain of `extends` is taken for a circle
SECTIONS: Any = (RunArguments, ReadOptions, ModelArguments, SixvotesArguments)
_EMPTY = "[]"  # among the values of a flag, it forgets those before it
_TYPES: dict[Any, type] = {string_to_bool: bool, int: int, float: float}  # by a flag's converter; any other gives text
# By the first word of pydantic's name for an error, such as `int_parsing`.
_TYPES_IN_WORDS = {"bool": "true or false", "int": "a whole number", "float": "a number"}


class TrainParser(HfArgumentParser):
    """All flags of `train`."""

    def __init__(self) -> None:
        description = "The defaults are the default recipe's. A list replaces the recipe's list, and `[]` empties it."
        options: Any = {"allow_abbrev": False, "exit_on_error": False, "conflict_handler": "resolve"}
        super().__init__(SECTIONS, prog="sixvotes train", description=description, **options)
        self.add_argument("--config", default=DEFAULT_RECIPE, help="A recipe's name, or a YAML file of these flags.")
        for name in NAMED_EXTENSIONS:
            self.add_argument(f"--{name}", help=SUPPRESS)
        if not hasattr(TrainingArguments, "activation_checkpointing"):  # an earlier version of transformers
            kinds: Any = {"--activation_checkpointing": string_to_bool, "--activation_checkpointing_kwargs": str}
            for flag, kind in kinds.items():
                self.add_argument(flag, flag.replace("_", "-"), type=kind, help=flag.replace("activation", "gradient"))


class _GivenFlagsParser(TrainParser):
    """This parser returns only the flags that were given, as unchecked text. `parse_values` checks them later."""

    def add_argument(self, *names: str, **options: Any) -> Action:
        options["default"] = SUPPRESS
        options.pop("choices", None)
        if options.get("nargs") == "+":
            options["action"] = "extend"
        if options.pop("type", None) is string_to_bool:  # a recipe may have set any switch, so each has a --no_ form
            options |= {"nargs": "?", "const": True}
            name = names[0].removeprefix("--")
            super().add_argument(f"--no_{name}", dest=name, action="store_false", default=SUPPRESS)
        return super().add_argument(*names, **options)


@cache
def _actions() -> dict[str, Action]:
    """Return argparse's `Action` for each setting, by name. That leaves out --help and the --no_ forms."""
    return {action.dest: action for action in TrainParser()._actions if action.nargs != 0}


@cache
def _setting_types() -> dict[str, Any]:
    """Return the type, with any range, against which pydantic checks each setting."""
    types: dict[str, Any] = {}
    for name, action in _actions().items():
        types[name] = list[str] if action.nargs == "+" else _TYPES.get(action.type, str)
    for section in (RunArguments, ReadOptions, ModelArguments, LoopArguments):
        types |= get_type_hints(section, include_extras=True)  # with their ranges
    return types | TRANSFORMERS_RANGES


def _is_list(name: str) -> bool:
    return get_origin(_setting_types()[name]) is list


def read_flags(words: Sequence[str]) -> Values:
    """Read a command line. A repeated flag's list grows, and of any other flag the last value holds."""
    try:
        namespace, unknown = _GivenFlagsParser().parse_known_args(words)
    except ArgumentError as error:
        raise SixvotesError(f"{error}.") from None
    if unknown and unknown[0].startswith("--"):
        flag = unknown[0].partition("=")[0]
        hint = did_you_mean(flag, [f"--{name}" for name in _actions()]) or " --help_all lists them."
        raise SixvotesError(f"There is no flag {flag}.{hint}")
    if unknown:
        raise SixvotesError(
            f"{unknown[0]} follows no flag, or one that takes only one value. For data, write --data {unknown[0]}."
        )
    given = known_settings(vars(namespace), "train")
    for values in given.values():
        while isinstance(values, list) and _EMPTY in values:
            del values[: values.index(_EMPTY) + 1]
    return given


def known_settings(settings: Mapping[str, Any], source: str | Path) -> Values:
    """Return the settings under the names that this installation uses, and refuse a key that is no setting.

    `source` names them in the error. It is the name of a command or a function, or else the `Path` of a file, whose
    settings may be those of an earlier release and are upgraded first.
    """
    if isinstance(source, Path):
        settings = upgraded_recipe(settings)
    known = {}
    for name, value in settings.items():
        if name not in _actions():
            raise SixvotesError(f"{source}: there is no setting {name!r}.{did_you_mean(name, _actions())}")
        if not hasattr(TrainingArguments, "activation_checkpointing"):  # an earlier version of transformers
            name = name.replace("activation_checkpointing", "gradient_checkpointing")
        known[name] = value
    return known


def without_nulls(settings: Values) -> Values:
    """Drop what YAML spells as null. `read_yaml` leaves that as text."""
    return {name: value for name, value in settings.items() if value not in ("", "null", "~")}


def read_recipe(name: str, beside: Path = Path(), depth: int = 0) -> Values:
    """Read a built-in recipe, or a file relative to `beside`, on top of the recipe that it extends."""
    path = find_yaml(name, RECIPES, beside)
    if depth > MAX_RECIPE_DEPTH:
        raise SixvotesError(f"{path}: recipes extend each other in a circle.")
    recipe = read_yaml(path)
    if "config" in recipe:
        raise SixvotesError(f"{path}: there is no setting 'config' in a recipe. To build on another, write `extends`.")
    extends = recipe.pop("extends", None)
    base = read_recipe(str(extends), path.parent, depth + 1) if extends else {}
    return without_nulls(base | known_settings(recipe, path))


def _as_word(value: Any) -> str:
    """Spell a value as a command line would, so that values from YAML and from Python are checked as flags are."""
    return json.dumps(value) if isinstance(value, dict) else str(value)


def _parse_value(name: str, value: Any) -> Any:
    """Check a value against its setting's choices, type and range, and return it with that type."""
    words = list(map(_as_word, value if isinstance(value, list | tuple) else [value]))
    if len(words) != 1 and not _is_list(name):
        raise SixvotesError(f"--{name} takes one value, not {len(words)}.")
    choices = list(map(str, _actions()[name].choices or ()))
    for word in words:
        if choices and word not in choices:
            hint = did_you_mean(word, choices)
            raise SixvotesError(f"--{name} takes one of {', '.join(choices)}, not {word!r}.{hint}")
    try:
        return TypeAdapter(_setting_types()[name]).validate_python(words if _is_list(name) else words[0])
    except ValidationError as error:
        fault = error.errors()[0]
    if wanted := _TYPES_IN_WORDS.get(fault["type"].partition("_")[0]):
        raise SixvotesError(f"--{name} takes {wanted}, not {fault['input']!r}.")
    raise SixvotesError(f"--{name} {fault['msg'].removeprefix('Input ')}.")


def parse_values(given: Values) -> Values:
    """Merge the given settings with their recipe, and return each value checked and with its type.

    `given` has the flags or keywords, and names the recipe under `config`. Its values override the recipe's. A None, or
    an empty list for a setting that is no list, takes the recipe's value away. A setting that neither has is left out,
    except for `output_dir`, which is named after the recipe.
    """
    config = _parse_value("config", given.get("config", DEFAULT_RECIPE))
    values: Values = {"output_dir": f"runs/{Path(config).stem}"}
    for name, value in (read_recipe(config) | given).items():
        if value is None or (value == [] and not _is_list(name)):
            continue
        try:
            values[name] = _parse_value(name, value)
        except SixvotesError as error:
            raise error if name in given else SixvotesError(f"--config {config}: {error}") from None
    if values.get("resume_from_checkpoint", "").lower() == "false":
        del values["resume_from_checkpoint"]
    for kind in ("eval", "save"):
        if given.get(f"{kind}_strategy") == "epoch":  # or else the interval would turn it into `steps`
            values.pop(f"{kind}_steps", None)
    return values


def check_files(values: Values) -> None:
    """Refuse a name of data that leads nowhere. --validation may also be a share or `none`, which names no data."""
    for name in ("data", "validation", "unlabelled", "context_file"):
        if name != "validation" or not share_or_none(values.get(name, [])):
            for source in values.get(name, []):
                require_source(source)
