"""All of `train`, for the command and for Python: the quick checks, then the training, its card and its upload.

`launch` does the work for both. `train_model` and `build_trainer` are public, and their keywords are the command's
flags without the dashes. `data`, `validation` and `unlabelled` also take a DataFrame, a Dataset, a DatasetDict or a
list of dicts.

A refusal that needs no model belongs in `_checked_data`, which runs before a Hub repository is made. The others come
when the Trainer is built, and so still before the first step.
"""

import logging
import random
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import TrainerCallback

from ..data_prep.corpus import Corpus
from ..data_prep.sources import each_source, is_named
from ..errors import SixvotesError
from ..machine import environment, require_connected, signed_in
from ..publishing.card import write_card
from ..publishing.hub import Repository
from ..storage.run_folder import RunFolder
from .custom_loss import TaskLoss, check_task_loss
from .recipes import DEFAULT_RECIPE, known_settings, parse_values
from .run import train_one
from .run_data import RunData, input_files, load_data
from .settings import build_settings
from .trainer import SixvotesTrainer
from .trainer_setup import create_trainer
from .training_arguments import NAMED_EXTENSIONS, Extensions, Settings
from .workflows.ensembles import train_ensemble

logger = logging.getLogger(__name__)

# The saved recipe has this in place of a DataFrame or the like. It names no file, so repeating the run asks for data.
_IN_MEMORY = "data that was in memory"


def train_model(
    config: str | Path = DEFAULT_RECIPE,
    *,
    callbacks: Sequence[TrainerCallback] | None = None,
    trainer_class: type[SixvotesTrainer] | None = None,
    loss: TaskLoss | None = None,
    compute_loss_func: Callable[..., torch.Tensor] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Do all that `sixvotes train` does: train, calibrate, save, and write the model card.

    Args:
        config: A built-in recipe's name, or the path of a YAML file.
        callbacks: transformers callbacks. With seeds or folds, every member's Trainer gets them.
        trainer_class: A subclass of `SixvotesTrainer` to train with.
        loss: Replaces each task's built-in loss. It takes the logits and the annotators' shares, both as
            [post, label], and returns a loss for each post.
        compute_loss_func: Replaces the whole loss. It takes the model's outputs, the whole batch and
            `num_items_in_batch`, and returns the batch's mean loss.
        **settings: The flags of `sixvotes train`, without the dashes.

    Returns:
        The validation report, with each task's metrics under `tasks`, and the model's folder under `output_dir`.
    """
    extensions = Extensions(loss, compute_loss_func, trainer_class, tuple(callbacks or ()))
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        # Training seeds these generators, and transformers passes some settings on as environment variables.
        with environment(), torch.random.fork_rng(devices=[]):
            return launch(_parse_keywords(config, known_settings(settings, "train_model"), extensions))
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def build_trainer(
    config: str | Path = DEFAULT_RECIPE,
    *,
    callbacks: Sequence[TrainerCallback] | None = None,
    trainer_class: type[SixvotesTrainer] | None = None,
    loss: TaskLoss | None = None,
    compute_loss_func: Callable[..., torch.Tensor] | None = None,
    **settings: Any,
) -> SixvotesTrainer:
    """Build the Trainer, for a hyperparameter search or a loop of your own. The arguments are `train_model`'s.

    As any Trainer does, it seeds the random generators. It neither calibrates nor writes a card.

    Returns:
        A Trainer with its model, its data sets and `model_init`. Its `predict` gives the raw columns of every head,
        as [post, column]. It scores only parts of its own data sets; for other posts, use `score_predictions`.
    """
    extensions = Extensions(loss, compute_loss_func, trainer_class, tuple(callbacks or ()))
    parsed = _parse_keywords(config, known_settings(settings, "build_trainer"), extensions)
    if not parsed.model.kind.is_network or parsed.run.is_ensemble or parsed.trainer.upload:
        raise SixvotesError("A Trainer trains one network and uploads nothing. For these settings, use train_model.")
    if parsed.folder.is_file():
        raise SixvotesError(f"{parsed.folder} is a file. Give a folder.")
    with signed_in(parsed.trainer.hub_token):
        return create_trainer(parsed, _checked_data(parsed).held_out(parsed.trainer.seed_of_data))


def _parse_keywords(config: str | Path, keywords: dict[str, Any], extensions: Extensions) -> Settings:
    """Parse keywords as flags. The saved recipe can hold neither code nor data in memory, so it only names them.

    For `data=frame`, the parser and the saved recipe get the word `_IN_MEMORY`, and the run then gets the frame itself.
    """
    if not isinstance(config, str | Path):
        raise SixvotesError("The first argument is a recipe. Give the data as data=...")
    given: dict[str, Any] = {"config": config, **_extension_names(extensions)}
    in_memory = {}
    for name, value in keywords.items():
        if isinstance(value, np.generic | np.ndarray | range):
            value = np.asarray(value).tolist()
        if isinstance(value, Corpus):
            raise SixvotesError(f"{name} takes what read_corpus takes, not the Corpus that it returns.")
        if _is_data(name, value):
            sources = each_source(value)
            value = list(map(_source_name, sources))
            if _IN_MEMORY in value:
                in_memory[name] = sources
        elif not isinstance(value, str | Path | int | float | list | tuple | dict | None):
            raise SixvotesError(f"{name} takes what its flag takes, not a {type(value).__name__}.")
        if value not in (None, ""):
            given[name] = value
    settings = build_settings(parse_values(given), given, extensions)
    vars(settings.run).update(in_memory)  # the run gets the data itself, and `settings.resolved` keeps `_IN_MEMORY`
    return settings


def _extension_names(extensions: Extensions) -> dict[str, str]:
    """Check what Python gave, and return the names under which the saved recipe records it."""
    if extensions.loss is not None:
        check_task_loss(extensions.loss)
    subclass = extensions.trainer_class or SixvotesTrainer
    if not (isinstance(subclass, type) and issubclass(subclass, SixvotesTrainer)):
        raise SixvotesError(f"trainer_class takes a subclass of sixvotes.SixvotesTrainer, not {subclass!r}.")
    names = {}
    for name in NAMED_EXTENSIONS:
        if (code := getattr(extensions, name)) is not None:
            names[name] = getattr(code, "__name__", type(code).__name__)
    return names


def _is_data(name: str, value: Any) -> bool:
    """Tell whether a keyword holds sources of posts. A share for `validation`, None or an empty list holds none."""
    if isinstance(value, int | float | None):
        return False
    is_empty = isinstance(value, list | tuple) and not value
    return name == "data" or (name in ("validation", "unlabelled") and not is_empty)


def _source_name(source: Any) -> Any:
    """Return what the saved recipe has for a source: its name, a share for `validation`, or `_IN_MEMORY`."""
    return source if is_named(source) or isinstance(source, float) else _IN_MEMORY


def launch(settings: Settings) -> dict[str, Any]:
    """Train, save and perhaps upload a model or an ensemble, and return its validation report."""
    arguments = settings.trainer
    folder = settings.folder
    require_connected(arguments.world_size)
    is_main_process = arguments.process_index == 0
    if arguments.upload and settings.model.kind.is_baseline:
        raise SixvotesError("Baselines are not uploaded: their vocabulary is made of the training text.")
    if arguments.hub_model_id and not arguments.upload:
        logger.warning("warning: without --push_to_hub, --hub_model_id only names the model in its card.")
    lock = RunFolder.claimed(folder, ()) if is_main_process else nullcontext()  # `_checked_data` checks the inputs
    with signed_in(arguments.hub_token), lock:
        data = _checked_data(settings)  # first, so that faulty data leaves no empty repository
        repository = None
        if arguments.upload and is_main_process:
            private = arguments.hub_private_repo is not False  # None, the default, is private too
            repository = Repository(str(arguments.hub_model_id), private, arguments.hub_revision)
            repository.prepare()
        report = train_ensemble(settings, data) if settings.run.is_ensemble else train_one(settings, data)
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
    for model in data.earlier_models:
        folder.refuse_to_replace(model.files)
    return data


def _refuse_earlier_work(folder: RunFolder, settings: Settings) -> None:
    """Refuse a folder with a finished run, with an unfinished one that is not resumed, or with files of a model."""
    path = folder.path
    members = folder.members
    checkpoints = folder.checkpoints
    resume = settings.trainer.resume_from_checkpoint
    other_way = "Choose another --output_dir, or pass --overwrite_output_dir."
    if folder.is_finished:
        raise SixvotesError(f"{path} already holds a run. {other_way}")
    if (members or checkpoints) and not resume:
        raise SixvotesError(
            f"{path} already holds an unfinished run. Continue it with --resume_from_checkpoint. Or else: {other_way}"
        )
    if kind := _other_kind_of_run(folder, settings):
        raise SixvotesError(
            f"{path} holds an unfinished {kind}. Resume with the flags of that run. Or else: {other_way}"
        )
    # A run that was killed while it moved its model into place has left some of the files.
    if folder.results and not (resume and (members or folder.is_half_saved)):
        raise SixvotesError(f"Training would replace {folder.results[0]}. {other_way}")


def _other_kind_of_run(folder: RunFolder, settings: Settings) -> str | None:
    """Name the kind of the unfinished run in the folder if these settings could not resume it, or else return None."""
    run = settings.run
    if folder.members and not run.is_ensemble:
        return "ensemble, with --seeds or --folds"
    # Members keep their checkpoints in their own folders. Any beside the members belong to the model of --refit.
    resumes_checkpoints = settings.model.kind.is_network and (not run.is_ensemble or (folder.members and run.refit))
    return "single network" if folder.checkpoints and not resumes_checkpoints else None
