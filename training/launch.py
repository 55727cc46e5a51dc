"""All of `train`, for the command and for Python: the quick checks, then the training, its card and its upload.

In Python, the keywords are the command's flags without the dashes. `data`, `validation` and `unlabelled` also take a
DataFrame, a Dataset, a DatasetDict or a list of dicts.
"""

import logging
import random
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data_prep.corpus import Corpus
from ..data_prep.sources import each_source, is_named
from ..errors import SixvotesError
from ..machine import environment, require_connected, signed_in
from ..publishing.card import write_card
from ..publishing.hub import Repository
from ..storage.run_folder import RunFolder
from .recipes import DEFAULT_RECIPE, known_settings, parse_values
from .run import prepare_trainer, train_one
from .run_data import RunData, input_files, load_data
from .settings import build_settings
from .trainer import SixvotesTrainer
from .training_arguments import Settings
from .workflows.ensembles import train_ensemble

logger = logging.getLogger(__name__)

_IN_MEMORY = "data that was in memory"  # in the saved recipe, so that repeating it asks for the data


def train_model(config: str | Path = DEFAULT_RECIPE, **settings: Any) -> dict[str, Any]:
    """Do all that `sixvotes train` does. Returns the validation report, with `output_dir` and `tasks`.

    `loss` takes a function that replaces each task's built-in loss, as `SixvotesTrainer.task_loss` describes.
    """
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        # Training seeds these generators, and transformers passes some settings on as environment variables.
        with environment(), torch.random.fork_rng(devices=[]):
            return launch(_parse_keywords(config, known_settings(settings, "train_model")))
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def build_trainer(config: str | Path = DEFAULT_RECIPE, **settings: Any) -> SixvotesTrainer:
    """Build the Trainer with its model and data, for callbacks or a loop of your own. It does not calibrate.

    As any Trainer does, it seeds the random generators; `train_model` restores them. The Trainer's `predict` returns
    the raw columns of every head. It scores only parts of its own data sets; for other posts, use `score_predictions`.
    """
    parsed = _parse_keywords(config, known_settings(settings, "build_trainer"))
    if not parsed.model.kind.is_network or parsed.run.is_ensemble or parsed.trainer.upload:
        raise SixvotesError("A Trainer trains one network and uploads nothing. For these settings, use train_model.")
    if parsed.folder.is_file():
        raise SixvotesError(f"{parsed.folder} is a file. Give a folder.")
    with signed_in(parsed.trainer.hub_token):
        return prepare_trainer(parsed, _checked_data(parsed).held_out(parsed.trainer.seed_of_data))


def _parse_keywords(config: str | Path, keywords: dict[str, Any]) -> Settings:
    """Parse keywords as flags. The saved recipe can hold neither a loss nor data in memory, so it only names them."""
    if not isinstance(config, str | Path):
        raise SixvotesError("The first argument is a recipe. Give the data as data=...")
    given: dict[str, Any] = {"config": config}
    if (loss := keywords.pop("loss", None)) is not None:
        if not callable(loss):
            raise SixvotesError(f"loss takes a function, not a {type(loss).__name__}.")
        given["loss"] = getattr(loss, "__name__", type(loss).__name__)
    sources = {}
    for name, value in keywords.items():
        if isinstance(value, np.generic | np.ndarray | range):
            value = np.asarray(value).tolist()
        if isinstance(value, Corpus):
            raise SixvotesError(f"{name} takes what read_corpus takes, not the Corpus that it returns.")
        is_empty = isinstance(value, list | tuple) and not value
        is_data = name == "data" or (name in ("validation", "unlabelled") and not is_empty)
        if is_data and not isinstance(value, int | float | None):
            sources[name] = each_source(value)
            value = [
                source if is_named(source) or isinstance(source, float) else _IN_MEMORY for source in sources[name]
            ]
        elif not isinstance(value, str | Path | int | float | list | tuple | dict | None):
            raise SixvotesError(f"{name} takes what its flag takes, not a {type(value).__name__}.")
        given[name] = value
    given = {name: value for name, value in given.items() if value not in (None, "")}
    settings = build_settings(parse_values(given), given, loss)
    vars(settings.run).update({name: data for name, data in sources.items() if _IN_MEMORY in given[name]})
    return settings


def launch(settings: Settings) -> dict[str, Any]:
    """Train, save and perhaps upload a model or an ensemble, and return its validation report."""
    run, arguments, folder = settings.run, settings.trainer, settings.folder
    require_connected(arguments.world_size)
    is_main_process = arguments.process_index == 0
    if arguments.upload and settings.model.kind.is_baseline:
        raise SixvotesError("Baselines are not uploaded: their vocabulary is made of the training text.")
    if arguments.hub_model_id and not arguments.upload:
        logger.warning("warning: without --push_to_hub, --hub_model_id only names the model in its card.")
    with signed_in(arguments.hub_token), RunFolder.claimed(folder, ()) if is_main_process else nullcontext():
        data = _checked_data(settings)  # first, so that faulty data leaves no empty repository
        repository = None
        if arguments.upload and is_main_process:
            private = arguments.hub_private_repo is not False
            repository = Repository(str(arguments.hub_model_id), private, arguments.hub_revision)
            repository.prepare()
        report = train_ensemble(settings, data) if run.is_ensemble else train_one(settings, data)
        if is_main_process:
            write_card(folder, arguments.hub_model_id, data.earlier_models)
        return report | ({"commit": repository.upload(folder)} if repository else {})


def _checked_data(settings: Settings) -> RunData:
    """Load the run's data, and refuse a run whose saving would replace an input or earlier work."""
    folder = RunFolder(settings.folder)
    folder.refuse_to_replace(input_files(settings))
    folder.refuse_foreign_files()
    if not settings.run.overwrite_output_dir:
        _refuse_earlier_work(folder, settings)
    data = load_data(settings)
    folder.refuse_to_replace(path for model in data.earlier_models for path in model.files)
    return data


def _refuse_earlier_work(folder: RunFolder, settings: Settings) -> None:
    path, members, checkpoints = folder.path, folder.members, folder.checkpoints
    resume, is_ensemble = settings.trainer.resume_from_checkpoint, settings.run.is_ensemble
    other_way = "Choose another --output_dir, or pass --overwrite_output_dir."
    if folder.is_finished:
        raise SixvotesError(f"{path} already holds a run. {other_way}")
    if (members or checkpoints) and not resume:
        raise SixvotesError(
            f"{path} already holds an unfinished run. Continue it with --resume_from_checkpoint. Or else: {other_way}"
        )
    # Beside members, the checkpoints are those of the model that is refitted.
    resumes_checkpoints = settings.model.kind.is_network and (not is_ensemble or (members and settings.run.refit))
    if (members and not is_ensemble) or (checkpoints and not resumes_checkpoints):
        kind = "ensemble, with --seeds or --folds" if members and not is_ensemble else "single network"
        raise SixvotesError(
            f"{path} holds an unfinished {kind}. Resume with the flags of that run. Or else: {other_way}"
        )
    # A run that was killed while it moved its model into place has left some of the files.
    if folder.results and not (resume and (members or folder.is_half_saved)):
        raise SixvotesError(f"Training would replace {folder.results[0]}. {other_way}")
