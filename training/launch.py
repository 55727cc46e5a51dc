"""All of `train`: the checks that cost no time, then one model or an ensemble, its card, and its upload."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ..errors import SixvotesError
from ..files import sole_writer, write_text
from ..inference.checkpoints import CARD_FILE
from ..inference.export.card import may_write_card, model_card
from ..inference.export.hub import Repository
from .arguments import Settings
from .ensembles import train_ensemble
from .hardware import refuse_unconnected
from .output_folder import check_output_folder
from .run import train


def launch(settings: Settings) -> dict[str, Any]:
    """Returns the validation report."""
    run, arguments, folder = settings.run, settings.trainer, Path(str(settings.trainer.output_dir))
    refuse_unconnected(arguments.world_size)
    is_first = arguments.process_index == 0
    if arguments.upload and settings.model.is_baseline:
        raise SixvotesError("Baselines are not uploaded: their vocabulary is made of the training text.")
    with sole_writer(folder) if is_first else nullcontext():
        check_output_folder(folder, run.overwrite_output_dir, arguments.resume_from_checkpoint)
        repository = None
        if arguments.upload and is_first:
            private = arguments.hub_private_repo is not False
            repository = Repository(str(arguments.hub_model_id), private, arguments.hub_revision, arguments.hub_token)
            repository.prepare()
        report = train_ensemble(settings) if run.seeds or run.folds else train(settings)
        if is_first and not settings.model.is_baseline and may_write_card(folder):
            write_text(folder / CARD_FILE, model_card(folder, arguments.hub_model_id or folder.resolve().name))
        return report | ({"commit": repository.upload(folder)} if repository else {})
