"""All of `train`: the checks that cost no time, then one model or an ensemble, its card, and its upload."""

import logging
from contextlib import nullcontext
from typing import Any

from ..errors import SixvotesError
from ..hub_access import signed_in
from ..machine import require_connected
from ..publishing.card import write_card
from ..publishing.hub import Repository
from ..publishing.run_folder import RunFolder
from .ensembles import train_ensemble
from .run import train_one
from .run_data import RunData, input_files, load_data
from .settings.arguments import Settings

logger = logging.getLogger(__name__)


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
        data = checked_data(settings)  # first, so that faulty data leaves no empty repository
        repository = None
        if arguments.upload and is_main_process:
            private = arguments.hub_private_repo is not False
            repository = Repository(str(arguments.hub_model_id), private, arguments.hub_revision)
            repository.prepare()
        report = train_ensemble(settings, data) if run.is_ensemble else train_one(settings, data)
        if is_main_process:
            write_card(folder, arguments.hub_model_id)
        return report | ({"commit": repository.upload(folder)} if repository else {})


def checked_data(settings: Settings) -> RunData:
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
    if (members and not is_ensemble) or (checkpoints and (is_ensemble or not settings.model.kind.is_network)):
        kind = "ensemble, with --seeds or --folds" if members and not is_ensemble else "single network"
        raise SixvotesError(
            f"{path} holds an unfinished {kind}. Resume with the flags of that run. Or else: {other_way}"
        )
    # A run that was killed while it moved its model into place has left some of the files.
    if folder.results and not (resume and (members or folder.is_half_saved)):
        raise SixvotesError(f"Training would replace {folder.results[0]}. {other_way}")
