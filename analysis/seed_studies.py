"""Which models differ only in their seed, and what to call them in the tables of `compare`.

Such models share one **row** of the table, which shows their mean and their spread. They are either separate runs, or
the members of one run with --seeds.
"""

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
    """Return a new dict of the run's settings.

    A blend, or a run without a recipe file, gets its path as its only setting, so that it shares a row with no other.
    """
    path = model.folders[0] / RECIPE_FILE
    return read_yaml(path) if path.is_file() else {"name": str(path)}


def seed_runs(model: SavedModel) -> list[SavedModel]:
    """Split a run with --seeds into a model for each seed, made of that seed's folds. Any other model stays whole.

    What was fitted for the whole ensemble, such as its thresholds, does not pass to the seeds.
    """
    count = len(_recipe(model).get("seeds", ()))
    if count < 2 or model.is_single:
        return [model]
    runs = []
    for first in range(count):
        members = model.members[first::count]  # they are numbered fold by fold, and within a fold seed by seed
        runs.append(replace(model, members=members, parts=(len(members),), decisions={}, folds=(None,) * len(members)))
    return runs


def row_keys(models: Sequence[SavedModel]) -> list[str]:
    """Return a key for each model, which models share if only their seeds differ. A key is not meant to be stored.

    Two runs with the same recipe and the same seed must differ in something unrecorded, such as a loss from Python. So
    a key also counts how often its recipe and seed have occurred: the second run of each seed goes into a second row.
    """
    keys = []
    occurrences = Counter[tuple[str, str]]()
    for model in models:
        settings = _recipe(model)
        seed = settings.pop("seed", None)
        seeds = settings.pop("seeds", None) or [seed]
        data_seed = settings.pop("data_seed", None)
        is_member = model.folders[0].name.startswith("member-")
        if is_member:  # A member's recipe lists the seeds of the whole run, so its folder's name stands for its seed.
            seeds = [model.folders[0].name]
        posts = hash(model.seen.learnt | model.seen.fitted)  # a recipe cannot tell two DataFrames apart
        recipe = repr([sorted(settings.items()), is_member, model.configs[0].get("tuned_on"), posts])
        seeded_recipes = [(recipe, f"{seed} {data_seed}") for seed in seeds]
        occurrences.update(seeded_recipes)
        keys.append(f"{recipe} {max(occurrences[seeded] for seeded in seeded_recipes)}")
    return keys


def row_titles(names: Sequence[str], keys: Sequence[str]) -> dict[str, str]:
    """Return a title for each of the `row_keys`. `names` and `keys` have an entry for each model.

    Several models in a row go by the common start of their names, as in `runs/seed-*`. If they have none, or an earlier
    row has that title, their names are listed.
    """
    titles: dict[str, str] = {}
    for key in dict.fromkeys(keys):
        in_row = [name for name, model_key in zip(names, keys, strict=True) if model_key == key]
        pattern = os.path.commonprefix(in_row) + "*"  # noqa: RUF071
        pattern_will_do = len(in_row) > 1 and pattern not in ("*", *titles.values())
        titles[key] = pattern if pattern_will_do else ", ".join(in_row)
    return titles


def short_names(paths: Sequence[str]) -> list[str]:
    """Cut paths down to their last parts, as few as tell them all apart. No two may be the same path."""
    depth = 1
    while True:
        names = ["/".join(Path(path).parts[-depth:]) or path for path in paths]
        if len(set(names)) == len(paths):
            return names
        depth += 1
