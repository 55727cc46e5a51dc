"""From a sweep file to its cells: every combination of the grid's values, once per seed."""

import hashlib
import itertools
import json
import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
_PER_SWEEP = ("output_dir", "resume_from_checkpoint", "overwrite_output_dir", "push_to_hub")

Axis = dict[str, Values]  # each value's name, and the settings that it stands for


@dataclass(frozen=True)
class Cell:
    values: dict[str, str]  # by axis
    seed: str | None
    settings: Values  # for `train`

    @property
    def name(self) -> str:
        """Return a name that is readable, safe for a folder, and the same whatever else the grid holds."""
        readable = re.sub(r"[^a-z0-9.]+", "-", "-".join(self.values.values()).lower()).strip("-.")[-60:]
        digest = hashlib.sha256(json.dumps(self.values, sort_keys=True).encode()).hexdigest()[:6]
        return "_".join(part for part in (readable, digest, self.seed and f"seed-{self.seed}") if part)


def plan_cells(name: str, train_flags: list[str], seeds: Sequence[int], only: Sequence[str]) -> list[Cell]:
    """List a sweep's cells. The grid beats `train_flags`, which beat `settings`. `only` holds AXIS=VALUE filters."""
    path = find_yaml(name, SWEEPS)
    settings, axes, run_seeds = _read_sweep(path, seeds)
    axes, given = _filtered(axes, only), read_flags(train_flags)
    if taken := [key for key in _PER_SWEEP if key in given]:
        raise SixvotesError(f"A sweep does not take --{taken[0]}. It resumes by itself; --overwrite trains again.")
    if unused := [key for key in given if _is_always_set(key, axes, run_seeds)]:
        logger.warning("warning: the sweep sets --%s in every run, so that flag has no effect.", unused[0])
    check_files(parse_values(given))  # a mistake stops the sweep here, not in every cell
    if math.prod(map(len, axes.values())) * max(len(run_seeds), 1) > MAX_RUNS:
        raise SixvotesError(f"{path} has more than {MAX_RUNS:,} runs, the limit.")
    cells = []
    for seed in run_seeds or [None]:  # seed by seed, so that a full table exists early
        for labels in itertools.product(*axes.values()):
            values, cell_settings = dict(zip(axes, labels, strict=True)), settings | given
            for axis, label in values.items():
                cell_settings |= axes[axis][label]
            cells.append(Cell(values, seed, cell_settings | ({"seed": seed} if seed else {})))
    return cells


def _is_always_set(key: str, axes: dict[str, Axis], seeds: Sequence[Any]) -> bool:
    by_grid = any(all(key in settings for settings in axis.values()) for axis in axes.values())
    return by_grid or (key == "seed" and bool(seeds))


def _read_sweep(path: Path, other_seeds: Sequence[int]) -> tuple[Values, dict[str, Axis], list[Any]]:
    """Return the settings of every run, the axes, and the seeds."""
    content = read_yaml(path)
    if unknown := set(content) - {"settings", "grid", "seeds"}:
        raise SixvotesError(f"{path}: there is no key {unknown.pop()!r}. A sweep has `settings`, `grid` and `seeds`.")
    settings, grid = content.get("settings") or {}, content.get("grid") or {}
    seeds = [str(seed) for seed in other_seeds] or content.get("seeds") or []
    if not (isinstance(settings, dict) and isinstance(grid, dict) and (grid or seeds)):
        raise SixvotesError(f"{path} needs a `grid` that maps settings to lists of values, or `seeds`.")
    if not isinstance(seeds, list) or not all(str(seed).isdigit() for seed in seeds) or len(set(seeds)) < len(seeds):
        raise SixvotesError(f"{path}: the seeds must be a list of different whole numbers.")
    axes = {name: _read_axis(name, values, path) for name, values in grid.items()}
    if seeds and any("seed" in entry for axis in axes.values() for entry in axis.values()):
        raise SixvotesError(f"{path}: the grid already sets `seed`, so leave out the seeds.")
    return _read_settings(settings, path), axes, seeds


def _read_axis(name: str, values: Any, path: Path) -> Axis:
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
    if taken := [key for key in _PER_SWEEP if key in settings]:
        raise SixvotesError(f"{path}: a sweep cannot set {taken[0]}.")
    beside = path.parent / str(settings.get("config"))
    known = known_settings(settings, path)
    return dict.fromkeys(known) | without_nulls(known) | ({"config": str(beside)} if beside.is_file() else {})


def _filtered(axes: dict[str, Axis], only: Sequence[str]) -> dict[str, Axis]:
    for entry in only:
        name, _, label = entry.partition("=")
        if label not in axes.get(name, {}):
            known = "; ".join(f"{name}={'|'.join(axis)}" for name, axis in axes.items())
            raise SixvotesError(f"--only {entry} matches nothing. The grid has {known}.")
    filtered = {}
    for name, axis in axes.items():
        filtered[name] = {label: settings for label, settings in axis.items() if f"{name}={label}" in only} or axis
    return filtered
