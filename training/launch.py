"""All of `train`: the checks that cost no time, then one model or an ensemble, its card, and its upload."""

import logging
from contextlib import nullcontext
from typing import Any

from ..errors import SixvotesError
from ..files import sole_writer
from ..hub_access import signed_in
from ..machine import require_connected
from ..publishing.hub import Repository
from .ensembles import train_ensemble
from .output_folder import check_output_folder, write_card
from .run import train_one
from .run_data import load_data
from .settings.arguments import Settings

logger = logging.getLogger(__name__)


def launch(settings: Settings) -> dict[str, Any]:
    """Returns the validation report."""
    run, arguments, folder = settings.run, settings.trainer, settings.folder
    require_connected(arguments.world_size)
    is_first = arguments.process_index == 0
    if arguments.upload and settings.model.kind.is_baseline:
        raise SixvotesError("Baselines are not uploaded: their vocabulary is made of the training text.")
    if arguments.hub_model_id and not arguments.upload:
        logger.warning("warning: without --push_to_hub, --hub_model_id only names the model in its card.")
    with signed_in(arguments.hub_token), sole_writer(folder) if is_first else nullcontext():
        check_output_folder(settings)
        data = load_data(settings)  # first, so that faulty data leaves no empty repository
        repository = None
        if arguments.upload and is_first:
            private = arguments.hub_private_repo is not False
            repository = Repository(str(arguments.hub_model_id), private, arguments.hub_revision)
            repository.prepare()
        report = (train_ensemble if run.is_ensemble else train_one)(settings, data)
        if is_first:
            write_card(folder, arguments.hub_model_id)
        return report | ({"commit": repository.upload(folder)} if repository else {})
