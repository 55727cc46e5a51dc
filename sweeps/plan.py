"""From a sweep file to its cells: every combination of the grid's values, once per seed."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..configs import SWEEPS, read_yaml
from ..errors import SixvotesError
from ..training.settings.recipes import as_flags, check_settings, flag_names, resolve

MAX_RUNS = 10_000
_PER_SWEEP = ("output_dir", "resume_from_checkpoint", "overwrite_output_dir", "push_to_hub")

Axis = dict[str, dict[str, Any]]  # each value's name, and the settings that it stands for


@dataclass(frozen=True)
class Cell:
    values: dict[str, str]  # by axis
    seed: str | None
    flags: list[str]

    @property
    def name(self) -> str:
        """Return a name that is readable, safe for a folder, and the same whatever else the grid holds."""
        readable = re.sub(r"[^a-z0-9.]+", "-", "-".join(self.values.values()).lower()).strip("-.")[-60:]
        digest = hashlib.sha256(json.dumps(self.values, sort_keys=True).encode()).hexdigest()[:6]
        return "_".join(part for part in (readable, digest, self.seed and f"seed-{self.seed}") if part)


def _find_sweep(name: str) -> Path:
    path = SWEEPS / f"{name}.yaml" if (SWEEPS / f"{name}.yaml").is_file() else Path(name)
    if not path.is_file():
        built_in = ", ".join(sorted(sweep.stem for sweep in SWEEPS.glob("*.yaml")))
        raise SixvotesError(f"{name} is neither a file nor one of the sweeps: {built_in}.")
    return path


def _axis(name: str, values: Any, path: Path) -> Axis:
    if isinstance(values, dict) and values and all(isinstance(entry or {}, dict) for entry in values.values()):
        return {label: settings or {} for label, settings in values.items()}
    if isinstance(values, list) and values:
        axis = {}
        for value in values:
            label = " ".join(map(str, value)) if isinstance(value, list) else str(value)
            axis[label] = {name: value}
        if len(axis) == len(values):
            return axis
    raise SixvotesError(f"{path}: grid.{name} must list different values, or map names to settings.")


def _flags(settings: dict[str, Any], path: Path) -> list[str]:
    check_settings([key for key in settings if key != "config"], path)
    if taken := [key for key in _PER_SWEEP if key in settings]:
        raise SixvotesError(f"{path}: a sweep cannot set {taken[0]}.")
    beside = path.parent / str(settings.get("config"))
    return as_flags(settings | ({"config": str(beside)} if beside.is_file() else {}))


def plan_cells(name: str, train_flags: list[str], seeds: Sequence[int], only: Sequence[str]) -> list[Cell]:
    """List a sweep's cells. The grid beats `train_flags`, which beat `settings`. `only` holds AXIS=VALUE filters."""
    path = _find_sweep(name)
    content = read_yaml(path)
    if unknown := set(content) - {"settings", "grid", "seeds"}:
        raise SixvotesError(f"{path}: there is no key {unknown.pop()!r}. A sweep has `settings`, `grid` and `seeds`.")
    settings, grid = content.get("settings") or {}, content.get("grid") or {}
    run_seeds = [str(seed) for seed in seeds] or content.get("seeds") or []
    if not (isinstance(settings, dict) and isinstance(grid, dict) and (grid or run_seeds)):
        raise SixvotesError(f"{path} needs a `grid` that maps settings to lists of values, or `seeds`.")
    are_numbers = isinstance(run_seeds, list) and all(str(seed).isdigit() for seed in run_seeds)
    if not are_numbers or len(set(run_seeds)) < len(run_seeds):
        raise SixvotesError(f"{path}: the seeds must be a list of different whole numbers.")
    if taken := [flag for flag in train_flags if flag.lstrip("-").partition("=")[0] in _PER_SWEEP]:
        raise SixvotesError(f"A sweep does not take {taken[0]}. It resumes by itself; --overwrite trains again.")
    resolve(train_flags)  # a mistyped flag stops the sweep here, not in every cell
    axes = _filtered({axis: _axis(axis, values, path) for axis, values in grid.items()}, only)
    if run_seeds and any("seed" in entry for axis in axes.values() for entry in axis.values()):
        raise SixvotesError(f"{path}: the grid already sets `seed`, so leave out the seeds.")
    if math.prod(map(len, axes.values())) * max(len(run_seeds), 1) > MAX_RUNS:
        raise SixvotesError(f"{path} has more than {MAX_RUNS:,} runs, the limit.")
    _flags(settings, path)
    settings = {key: value for key, value in settings.items() if key not in flag_names(train_flags)}
    cells = []
    for seed in run_seeds or [None]:  # seed by seed, so that a full table exists early
        for labels in itertools.product(*axes.values()):
            values = dict(zip(axes, labels, strict=True))
            flags = [*_flags(settings, path), *train_flags, *_flags(_cell_settings(axes, values, seed), path)]
            cells.append(Cell(values, seed, flags))
    return cells


def _cell_settings(axes: dict[str, Axis], values: dict[str, str], seed: str | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for axis, label in values.items():
        settings |= axes[axis][label]
    if seed:
        settings["seed"] = seed
    return settings


def _filtered(axes: dict[str, Axis], only: Sequence[str]) -> dict[str, Axis]:
    wanted: dict[str, list[str]] = {}
    for entry in only:
        axis, _, label = entry.partition("=")
        if label not in axes.get(axis, {}):
            known = "; ".join(f"{name}={'|'.join(values)}" for name, values in axes.items())
            raise SixvotesError(f"--only {entry} matches nothing. The grid has {known}.")
        wanted.setdefault(axis, []).append(label)
    filtered = dict(axes)
    for name, labels in wanted.items():
        filtered[name] = {label: settings for label, settings in axes[name].items() if label in labels}
    return filtered
