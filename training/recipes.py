"""Flags, recipes and keywords become dicts, which are merged and then parsed once.

Nothing here imports torch, so that a mistake is refused at once.
"""

import ast
import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from ..configs import RECIPES, find_yaml, read_yaml
from ..data_prep.options import ReadOptions
from ..data_prep.sources import require_source
from ..data_prep.splits import share_or_none
from ..errors import SixvotesError, did_you_mean
from .arguments import TRANSFORMERS_RANGES, LoopArguments, ModelArguments, RunArguments

Values = dict[str, Any]  # by the name of the setting

DEFAULT_RECIPE = "panel"
MAX_EXTENSIONS = 20
_SECTIONS = (RunArguments, ReadOptions, ModelArguments, LoopArguments)
_EMPTY = "[]"  # among the values of a flag, it forgets those before it
_WHEN_BARE = {"resume_from_checkpoint": "latest", "fsdp": "true"}  # they are no switches, yet need no value
_TYPES = {"bool": bool, "str | bool": bool, "int": int, "float": float, "list[str]": list[str]}
_TYPES_IN_WORDS = {"bool": "true or false", "int": "a whole number", "float": "a number"}


def _transformers_types() -> dict[str, Any]:
    """Read the fields of `TrainingArguments` from its source, since importing it would load torch."""
    if not (package := find_spec("transformers")):
        raise ModuleNotFoundError(name="transformers")
    module = ast.parse(Path(str(package.origin)).with_name("training_args.py").read_bytes())
    [found] = [node for node in module.body if isinstance(node, ast.ClassDef) and node.name == "TrainingArguments"]
    types = {}
    for field in found.body:
        if isinstance(field, ast.AnnAssign):
            types[ast.unparse(field.target)] = _TYPES.get(ast.unparse(field.annotation).removesuffix(" | None"), str)
    return types


@cache
def _setting_types() -> dict[str, Any]:
    types = {"config": str, "loss": str, **_transformers_types(), **TRANSFORMERS_RANGES}
    for section in _SECTIONS:
        types |= get_type_hints(section, include_extras=True)
    return types


def _known_name(name: str) -> str | None:
    """Return the setting that a name means, if any. Earlier versions of transformers say `gradient_checkpointing`."""
    spellings = (name, name.replace("activation_checkpointing", "gradient_checkpointing"))
    return next((spelling for spelling in spellings if spelling in _setting_types()), None)


def _is_list(name: str) -> bool:
    return get_origin(_setting_types()[name]) is list


def read_flags(words: Sequence[str]) -> Values:
    """Read a command line. A repeated flag's list grows, and of any other flag the last value holds."""
    flags: list[list[str]] = []
    for word in words:
        if word.startswith("--"):
            flags.append(word[2:].split("=", 1))
        elif flags:
            flags[-1].append(word)
        else:
            raise SixvotesError(f"{word} follows no flag. For data, write --data {word}.")
    given: Values = {}
    for flag, *values in flags:
        name, values = _read_flag(flag.replace("-", "_"), values)
        if not _is_list(name):
            given[name] = values if values[1:] else values[0]
            continue
        for value in values:
            given[name] = [] if value == _EMPTY else [*given.get(name, []), value]
    return given


def _read_flag(flag: str, values: list[str]) -> tuple[str, list[str]]:
    """Return the setting that a flag names and its values, which a switch such as --bf16 or --no_bf16 implies."""
    types = _setting_types()
    if not (name := _known_name(flag.removeprefix("no_"))):
        hint = did_you_mean(f"--{flag}", [f"--{known}" for known in types]) or " --help_all lists them."
        raise SixvotesError(f"There is no flag --{flag}.{hint}")
    if flag.startswith("no_"):
        if types[name] is not bool or values:
            raise SixvotesError(f"There is no flag --{flag} with a value, or for what is no switch. Use --{name}.")
        return name, ["false"]
    if not values and types[name] is not bool and name not in _WHEN_BARE:
        raise SixvotesError(f"--{name} needs a value.")
    return name, values or [_WHEN_BARE.get(name, "true")]


def known_settings(settings: Mapping[str, Any], source: str | Path) -> Values:
    """Refuse a key that is no setting. `source` is the file or function that was given the settings."""
    known = {}
    for key, value in settings.items():
        if not (name := _known_name(key)):
            raise SixvotesError(f"{source}: there is no setting {key!r}.{did_you_mean(key, _setting_types())}")
        known[name] = value
    return known


def without_nulls(settings: Values) -> Values:
    """Drop what YAML spells as null. `read_yaml` leaves that as text."""
    return {name: value for name, value in settings.items() if value not in ("", "null", "~")}


def read_recipe(name: str, beside: Path = Path(), depth: int = 0) -> Values:
    """Read a built-in recipe, or a file relative to `beside`, on top of the recipe that it extends."""
    path = find_yaml(name, RECIPES, beside)
    if depth > MAX_EXTENSIONS:
        raise SixvotesError(f"{path}: recipes extend each other in a circle.")
    recipe = read_yaml(path)
    if "config" in recipe:
        raise SixvotesError(f"{path}: there is no setting 'config' in a recipe. To build on another, write `extends`.")
    extends = recipe.pop("extends", None)
    base = read_recipe(str(extends), path.parent, depth + 1) if extends else {}
    return without_nulls(base | known_settings(recipe, path))


def _parse_value(name: str, value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [value]
    words = [json.dumps(value) if isinstance(value, dict) else str(value) for value in values]
    if len(words) != 1 and not _is_list(name):
        raise SixvotesError(f"--{name} takes one value, not {len(words)}.")
    try:
        return TypeAdapter(_setting_types()[name]).validate_python(words if _is_list(name) else words[0])
    except ValidationError as error:
        fault = error.errors()[0]
    if wanted := _TYPES_IN_WORDS.get(fault["type"].partition("_")[0]):
        raise SixvotesError(f"--{name} takes {wanted}, not {fault['input']!r}.")
    raise SixvotesError(f"--{name} {fault['msg'].removeprefix('Input ')}.")


def parse_values(given: Values) -> Values:
    """Lay what was given over its recipe, and give each value its type. What neither sets is left out."""
    config = _parse_value("config", given.get("config", DEFAULT_RECIPE))
    values: Values = {"output_dir": f"runs/{Path(config).stem}"}
    for name, value in (read_recipe(config) | given).items():
        try:
            if value is not None and (value != [] or _is_list(name)):  # None and `report_to: []` undo the recipe
                values[name] = _parse_value(name, value)
        except SixvotesError as error:
            raise error if name in given else SixvotesError(f"--config {config}: {error}") from None
    for section in _SECTIONS:
        check_choices(section, values)
    if values.get("resume_from_checkpoint", "").lower() == "false":
        del values["resume_from_checkpoint"]
    for kind in ("eval", "save"):
        if given.get(f"{kind}_strategy") == "epoch":  # it beats a recipe's interval in steps
            values.pop(f"{kind}_steps", None)
    return values


def check_choices(section: Any, values: Values) -> None:
    for field in fields(section):
        if field.name in values and (choices := field.metadata.get("choices")):
            for value in values[field.name] if _is_list(field.name) else [values[field.name]]:
                if value not in choices:
                    hint = did_you_mean(value, choices)
                    raise SixvotesError(f"--{field.name} takes one of {', '.join(choices)}, not {value!r}.{hint}")


def build_section(section: Any, values: Values) -> Any:
    return section(**{field.name: values[field.name] for field in fields(section) if field.name in values})


def check_files(values: Values) -> None:
    for name in ("data", "validation", "unlabelled", "context_file"):
        if name != "validation" or not share_or_none(values.get(name, [])):
            for source in values.get(name, []):
                require_source(source)


def check_clashes(values: Values) -> None:
    """Refuse sixvotes' own settings where they contradict each other, as each group does when it is built."""
    for section in _SECTIONS:
        build_section(section, values)
