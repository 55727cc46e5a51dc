"""From a sweep file to its cells. A **cell** is one training run: one value of each axis, with one seed.

An **axis** is an entry of the file's `grid`. Each of its values has a **label**, and stands for some settings. So
`pooling: [cls, mean]` has the label `cls` for `{pooling: cls}`, and `loss: {majority: {heads: hard}}` has the label
`majority` for `{heads: hard}`. Values stay text here, until `parse_values` gives them their types.
"""

import hashlib
import itertools
import json
import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..configs import SWEEPS, find_yaml, read_yaml
from ..errors import SixvotesError
from ..training.recipes import (
    Values,
    check_files,
    known_settings,
    parse_values,
    read_flags,
    without_nulls,
)

logger = logging.getLogger(__name__)

MAX_RUNS = 10_000
# A sweep chooses each cell's folder and resuming itself, and uploads nothing. So its file and its flags may not have
# these settings, and `running.py` takes them out of a cell's recipe.
REFUSED_SETTINGS = ("output_dir", "resume_from_checkpoint", "overwrite_output_dir", "push_to_hub")

Axis = dict[str, Values]  # by label, the settings that it stands for


@dataclass(frozen=True)
class Cell:
    """One training run of a sweep."""

    values: dict[str, str]  # its label on each axis, by the axis's name
    seed: str | None  # None if the sweep lists no seeds
    settings: Values  # for `train`

    @property
    def name(self) -> str:
        """Return a name that is readable, safe for a folder, and the same whatever other values the axes have.

        A repeated sweep finds its finished cells by this name, so the way that it is made must never change.
        """
        joined = "-".join(self.values.values()).lower()
        readable = re.sub(r"[^a-z0-9.]+", "-", joined).strip("-.")[-60:]
        digest = hashlib.sha256(json.dumps(self.values, sort_keys=True).encode()).hexdigest()[:6]
        seed = f"seed-{self.seed}" if self.seed else ""
        return "_".join(filter(None, [readable, digest, seed]))


def plan_cells(name: str, train_flags: list[str], seeds: Sequence[int], only: Sequence[str]) -> list[Cell]:
    """List a sweep's cells.

    Args:
        name: A shipped sweep's name, or a YAML file.
        train_flags: For every run. They override the file's `settings`, and its `grid` overrides them.
        seeds: If there are any, they replace the file's.
        only: Filters such as `pooling=mean`, which keep a part of the grid.
    """
    path = find_yaml(name, SWEEPS)
    settings, axes, run_seeds = _read_sweep(path, seeds)
    axes = _filtered(axes, only)
    given = read_flags(train_flags)
    _check_flags(given, axes, has_seeds=bool(run_seeds))
    if math.prod(map(len, axes.values())) * max(len(run_seeds), 1) > MAX_RUNS:
        raise SixvotesError(f"{path} has more than {MAX_RUNS:,} runs, the limit.")
    cells = []
    for seed in run_seeds or (None,):  # seed by seed, so that a full table exists early
        for labels in itertools.product(*axes.values()):
            values = dict(zip(axes, labels, strict=True))
            cell_settings = settings | given
            for axis, label in values.items():
                cell_settings |= axes[axis][label]
            if seed:
                cell_settings["seed"] = seed
            cells.append(Cell(values, seed, cell_settings))
    return cells


def _check_flags(given: Values, axes: dict[str, Axis], has_seeds: bool) -> None:
    """Let a mistake in the flags for `train` stop the sweep at once, and not in every cell."""
    for key in REFUSED_SETTINGS:
        if key in given:
            raise SixvotesError(f"A sweep does not take --{key}. It resumes by itself; --overwrite trains again.")
    always_set = {"seed"} if has_seeds else set()
    for axis in axes.values():  # a flag is overridden in every run if all values of one axis set it
        always_set |= set(given).intersection(*axis.values())
    for key in sorted(always_set & set(given)):
        logger.warning("warning: the sweep sets --%s in every run, so that flag has no effect.", key)
    check_files(parse_values(given))


def _read_sweep(path: Path, other_seeds: Sequence[int]) -> tuple[Values, dict[str, Axis], list[str]]:
    """Return the settings that all runs share, the axes by name, and the seeds. `other_seeds` replace the file's."""
    content = read_yaml(path)
    if unknown := set(content) - {"settings", "grid", "seeds"}:
        raise SixvotesError(f"{path}: there is no key {unknown.pop()!r}. A sweep has `settings`, `grid` and `seeds`.")
    settings = content.get("settings") or {}
    grid = content.get("grid") or {}
    seeds = list(map(str, other_seeds)) or content.get("seeds") or []
    if not (isinstance(settings, dict) and isinstance(grid, dict) and (grid or seeds)):
        raise SixvotesError(f"{path} needs a `grid` that maps settings to lists of values, or `seeds`.")
    axes = {name: _read_axis(name, values, path) for name, values in grid.items()}
    if seeds:
        _check_seeds(seeds, axes, path)
    return _read_settings(settings, path), axes, seeds


def _check_seeds(seeds: object, axes: dict[str, Axis], path: Path) -> None:
    if not isinstance(seeds, list) or not all(str(seed).isdigit() for seed in seeds) or len(set(seeds)) < len(seeds):
        raise SixvotesError(f"{path}: the seeds must be a list of different whole numbers.")
    for axis in axes.values():
        if any("seed" in settings for settings in axis.values()):
            raise SixvotesError(f"{path}: the grid already sets `seed`, so leave out the seeds.")


def _read_axis(name: str, values: object, path: Path) -> Axis:
    """Read one entry of the grid. It maps names to any settings, or it lists the values of the setting `name`."""
    if isinstance(values, dict) and values and all(isinstance(entry or {}, dict) for entry in values.values()):
        return {label: _read_settings(settings or {}, path) for label, settings in values.items()}
    if isinstance(values, list) and values:
        axis = {}
        for value in values:
            label = " ".join(map(str, value)) if isinstance(value, list) else str(value)
            axis[label] = _read_settings({name: value}, path)
        if len(axis) == len(values):
            return axis
    raise SixvotesError(f"{path}: grid.{name} must list different values, or map names to settings.")


def _read_settings(settings: Values, path: Path) -> Values:
    """Check some settings of the sweep at `path`. A null becomes None, which undoes the recipe's value."""
    for key in REFUSED_SETTINGS:
        if key in settings:
            raise SixvotesError(f"{path}: a sweep cannot set {key}.")
    known = known_settings(settings, path)
    checked = dict.fromkeys(known) | without_nulls(known)
    recipe_beside = path.parent / str(settings.get("config"))  # a recipe's path may be relative to the sweep's file
    if recipe_beside.is_file():
        checked["config"] = str(recipe_beside)
    return checked


def _filtered(axes: dict[str, Axis], only: Sequence[str]) -> dict[str, Axis]:
    """Keep the values that `only` names, each as `AXIS=LABEL`. An axis that it does not mention stays whole."""
    for entry in only:
        name, _, label = entry.partition("=")
        if label not in axes.get(name, {}):
            known = "; ".join(f"{name}={'|'.join(axis)}" for name, axis in axes.items())
            raise SixvotesError(f"--only {entry} matches nothing. The grid has {known}.")
    filtered = {}
    for name, axis in axes.items():
        chosen = {label: settings for label, settings in axis.items() if f"{name}={label}" in only}
        filtered[name] = chosen or axis
    return filtered
