"""A newcomer's usual mistakes, refused before torch has taken its seconds to load.

transformers cannot be imported without torch, so the names and types of its flags are read from its source.
"""

import ast
from collections.abc import Sequence
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path

from ...configs import RECIPES
from ...data_prep.options import ReadOptions
from ...data_prep.sources import require_source
from ...data_prep.splits import share_or_none
from ...errors import SixvotesError, did_you_mean
from .flags import LoopArguments, ModelArguments, RunArguments, check_range

_GROUPS = (RunArguments, ReadOptions, ModelArguments, LoopArguments)
_FURTHER_FLAGS = ("config", "help_all", "activation_checkpointing", "activation_checkpointing_kwargs")
_NUMBERS = {"int": int, "float": float, "list[int]": int, "int | None": int, "float | None": float}


def words_by_flag(words: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Return each flag's name with its words, the flag itself first. Words before any flag have an empty name."""
    groups: list[tuple[str, list[str]]] = [("", [])]
    for word in words:
        if word.startswith("--"):
            groups.append((word[2:].partition("=")[0].replace("-", "_"), []))
        groups[-1][1].append(word)
    return groups


def values_of(flag_words: Sequence[str]) -> list[str]:
    """Return the values among one flag's words, which may be written as --name=value."""
    return [*flag_words[0].split("=", 1)[1:], *flag_words[1:]] if flag_words else []


def _transformers_flags() -> dict[str, str]:
    """Return each field of `TrainingArguments` with its type. A package without its source gives none."""
    package = find_spec("transformers")
    source = Path(str(package and package.origin)).with_name("training_args.py")
    types = {}
    for node in ast.parse(source.read_bytes()).body if source.is_file() else ():
        if isinstance(node, ast.ClassDef) and node.name == "TrainingArguments":
            for field in node.body:
                if isinstance(field, ast.AnnAssign):
                    types[ast.unparse(field.target)] = ast.unparse(field.annotation)
    return types


def refuse_early(words: Sequence[str]) -> None:
    """Refuse an unknown flag, a value of the wrong kind, or a missing file. All else is left to the parser."""
    if not (types := _transformers_flags()):
        return
    settings = {field.name: field for group in _GROUPS for field in fields(group)}
    for name, field in settings.items():
        types[name] = field.type.__name__ if field.type in (int, float) else str(field.type)
    known = [*types, *_FURTHER_FLAGS]
    for name, flag_words in words_by_flag(words)[1:]:
        if name not in known and name.removeprefix("no_") not in known:
            hint = did_you_mean(f"--{name}", [f"--{flag}" for flag in known]) or " --help_all lists them."
            raise SixvotesError(f"There is no flag --{name}.{hint}")
        values = [value for value in values_of(flag_words) if value != "[]"]
        for value in values:
            _check_value(
                name, value, types.get(name, ""), settings[name].metadata.get("choices", ()) if name in settings else ()
            )
        _check_files(name, values)


def _check_value(name: str, value: str, kind: str, choices: Sequence[str]) -> None:
    if choices and value not in choices:
        raise SixvotesError(f"--{name} takes one of {', '.join(choices)}, not {value!r}.{did_you_mean(value, choices)}")
    if kind in _NUMBERS:
        try:
            number = _NUMBERS[kind](value)
        except ValueError:
            wanted = "a whole number" if _NUMBERS[kind] is int else "a number"
            raise SixvotesError(f"--{name} takes {wanted}, not {value!r}.") from None
        check_range(name, number)


def _check_files(name: str, values: list[str]) -> None:
    if name in ("data", "unlabelled", "context_file") or (name == "validation" and not share_or_none(values)):
        for value in values:
            require_source(value)
    if name == "config" and values:
        recipe_path(values[-1])


def recipe_path(name: str, beside: Path = Path()) -> Path:
    """Find a built-in recipe, or a file relative to `beside`."""
    for path in (RECIPES / f"{name}.yaml", beside / name):
        if path.is_file():
            return path
    built_in = sorted(recipe.stem for recipe in RECIPES.glob("*.yaml"))
    raise SixvotesError(
        f"{name} is neither a file nor one of the recipes: {', '.join(built_in)}.{did_you_mean(name, built_in)}"
    )
