"""Recipes, sweeps, campaigns and task definitions, and the one way in which YAML is read.

Each folder here holds the built-in YAML files of one kind. A recipe is a set of flags for `train`, a sweep is a grid of
such flags, a campaign describes a shared task such as EXIST, and a task file defines a data set's tasks and labels.
"""

from pathlib import Path
from typing import Any

import yaml

from ..errors import SixvotesError, did_you_mean

CAMPAIGNS = Path(__file__).parent / "campaigns"
RECIPES = Path(__file__).parent / "recipes"
SWEEPS = Path(__file__).parent / "sweeps"
TASKS = Path(__file__).parent / "tasks"
MAX_YAML_BYTES = 1_000_000
MAX_YAML_VALUES = 100_000  # counted after aliases are expanded


def find_yaml(name: str, built_in: Path, beside: Path = Path()) -> Path:
    """Return the file `NAME.yaml` in the folder `built_in`, or else the user's file `name`, relative to `beside`."""
    for path in (built_in / f"{name}.yaml", beside / name):
        if path.is_file():
            return path
    names = sorted(path.stem for path in built_in.glob("*.yaml"))
    raise SixvotesError(
        f"{name} is neither a file nor one of the {built_in.name}: {', '.join(names)}.{did_you_mean(name, names)}"
    )


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a file of `key: value` lines. Every scalar stays text, since YAML's own typing would read NO as false."""
    if not path.is_file():
        raise SixvotesError(f"{path}: no such file.")
    if path.stat().st_size > MAX_YAML_BYTES:
        raise SixvotesError(f"{path} is larger than the limit for YAML, {MAX_YAML_BYTES:,} bytes.")
    try:
        content = yaml.load(path.read_bytes(), Loader=yaml.BaseLoader)
    except RecursionError:
        raise SixvotesError(f"{path} is nested too deeply.") from None
    except yaml.YAMLError as error:
        raise SixvotesError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise SixvotesError(f"{path} must hold `key: value` lines.")
    # A few nested aliases can stand for billions of values. The list grows while it is walked, until it has them all.
    values: list[Any] = [content]
    for value in values:
        if isinstance(value, dict):
            values += value.values()
        elif isinstance(value, list):
            values += value
        if len(values) > MAX_YAML_VALUES:
            raise SixvotesError(f"{path} expands to more than {MAX_YAML_VALUES:,} values.")
    return content
