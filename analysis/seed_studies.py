"""Which runs differ only in their seed, and what to call them in a table."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..configs import read_yaml
from ..inference.saved_model import SavedModel
from ..storage.checkpoints import RECIPE_FILE


def _recipe(model: SavedModel) -> dict[str, Any]:
    """Return the run's settings. A blend, or a run without a recipe, gets some that no other run has."""
    path = model.folders[0] / RECIPE_FILE
    return read_yaml(path) if path.is_file() else {"name": str(path)}


def seed_runs(model: SavedModel) -> list[SavedModel]:
    """Split a run with --seeds into a model for each seed, which has that seed's folds. Any other model stays whole."""
    count = len(_recipe(model).get("seeds", ()))
    if count < 2 or model.is_single:
        return [model]
    runs = []
    for first in range(count):
        members = model.members[first::count]  # they are numbered fold by fold, and within a fold seed by seed
        runs.append(replace(model, members=members, parts=(len(members),), decisions={}, folds=(None,) * len(members)))
    return runs


def row_keys(models: Sequence[SavedModel]) -> list[str]:
    """Return a key for each model, which models share if only their seeds differ.

    A run that repeats another's seed too must differ in something unrecorded, such as a loss from Python.
    """
    keys = []
    uses = Counter[tuple[str, str]]()  # of each recipe with each seed
    for model in models:
        settings = _recipe(model)
        seed = settings.pop("seed", None)
        seeds = settings.pop("seeds", None) or [seed]
        data_seed = settings.pop("data_seed", None)
        is_member = model.folders[0].name.startswith("member-")
        if is_member:  # its recipe lists the seeds of the whole run
            seeds = [model.folders[0].name]
        posts = hash(model.seen.learnt | model.seen.fitted)  # a recipe cannot tell two DataFrames apart
        recipe = repr([sorted(settings.items()), is_member, model.configs[0].get("tuned_on"), posts])
        draws = [(recipe, f"{seed} {data_seed}") for seed in seeds]
        uses.update(draws)
        keys.append(f"{recipe} {max(uses[draw] for draw in draws)}")
    return keys


def row_titles(names: Sequence[str], keys: Sequence[str]) -> dict[str, str]:
    """Return a title for each key, such as `runs/seed-*`. `names` and `keys` have an entry for each model."""
    titles: dict[str, str] = {}
    for key in dict.fromkeys(keys):
        in_row = [name for name, model_key in zip(names, keys, strict=True) if model_key == key]
        pattern = os.path.commonprefix(in_row) + "*"  # noqa: RUF071
        is_telling = len(in_row) > 1 and pattern not in ("*", *titles.values())
        titles[key] = pattern if is_telling else ", ".join(in_row)
    return titles


def short_names(paths: Sequence[str]) -> list[str]:
    """Cut different paths down to their last parts, as few as tell them all apart."""
    depth = 1
    while True:
        names = ["/".join(Path(path).parts[-depth:]) or path for path in paths]
        if len(set(names)) == len(paths):
            return names
        depth += 1
