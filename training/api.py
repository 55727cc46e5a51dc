"""Training from Python. Keyword arguments are the flags of `sixvotes train`, without the dashes.

`data` and `validation` also take a DataFrame, a Dataset, a DatasetDict or a list of dicts.
"""

import random
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data_prep.corpus import Corpus
from ..data_prep.sources import each_source, is_named
from ..errors import SixvotesError
from ..hub_access import signed_in
from ..machine import environment
from .launch import checked_data, launch
from .loop.trainer import SixvotesTrainer
from .run import prepare_trainer
from .settings.arguments import Settings
from .settings.recipes import DEFAULT_RECIPE, as_flags, parse_settings

_IN_MEMORY = "data that was in memory"  # in the saved recipe, so that repeating it asks for the data


def _parse_keywords(config: str | Path, settings: dict[str, Any]) -> Settings:
    """Parse keyword arguments as flags. Data in memory cannot be a flag, so it is put back after parsing."""
    if not isinstance(config, str | Path):
        raise SixvotesError("The first argument is a recipe. Give the data as data=...")
    sources = {}
    for name, value in settings.items():
        if isinstance(value, np.generic | np.ndarray | range):
            value = settings[name] = np.asarray(value).tolist()
        if isinstance(value, Corpus):
            raise SixvotesError(f"{name} takes what read_corpus takes, not the Corpus that it returns.")
        is_empty = isinstance(value, list | tuple) and not value
        is_data = name == "data" or (name in ("validation", "unlabelled") and not is_empty)
        if is_data and not isinstance(value, int | float | None):
            sources[name] = each_source(value)
            settings[name] = [_source_as_flag(source) for source in sources[name]]
        elif not isinstance(value, str | Path | int | float | list | tuple | dict | None):
            raise SixvotesError(f"{name} takes what its flag takes, not a {type(value).__name__}.")
    parsed = parse_settings(as_flags({"config": config, **settings}))
    for name, given in sources.items():
        if _IN_MEMORY in settings[name]:
            setattr(parsed.run, name, given)
    return parsed


def _source_as_flag(source: Any) -> Any:
    return source if is_named(source) or isinstance(source, float) else _IN_MEMORY


def train_model(config: str | Path = DEFAULT_RECIPE, **settings: Any) -> dict[str, Any]:
    """Do all that `sixvotes train` does. Returns the validation report, with `output_dir` and `tasks`."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        # Training seeds these generators, and transformers passes some settings on as environment variables.
        with environment(), torch.random.fork_rng(devices=[]):
            return launch(_parse_keywords(config, settings))
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def build_trainer(config: str | Path = DEFAULT_RECIPE, **settings: Any) -> SixvotesTrainer:
    """Build the Trainer with its model and data, for callbacks or a loop of your own. It does not calibrate."""
    parsed = _parse_keywords(config, settings)
    if not parsed.model.kind.is_network or parsed.run.is_ensemble or parsed.trainer.upload:
        raise SixvotesError("A Trainer trains one network and uploads nothing. For these settings, use train_model.")
    if parsed.folder.is_file():
        raise SixvotesError(f"{parsed.folder} is a file. Give a folder.")
    with signed_in(parsed.trainer.hub_token):
        return prepare_trainer(parsed, checked_data(parsed).held_out(parsed.trainer.seed_of_data))
