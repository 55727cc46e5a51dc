"""Training from Python. Keyword arguments are the flags of `sixvotes train`, without the dashes."""

from pathlib import Path
from typing import Any

from ..baselines.classical import CLASSICAL
from ..errors import SixvotesError
from .launch import launch
from .loop.trainer import SixvotesTrainer
from .output_folder import check_output_folder
from .run import prepare_trainer
from .run_data import load_data
from .settings.arguments import Settings
from .settings.recipes import DEFAULT_RECIPE, as_flags, parse_settings


def _settings(config: str | Path, settings: dict[str, Any]) -> Settings:
    for name, value in settings.items():
        if not isinstance(value, str | Path | int | float | list | tuple | dict | None):
            raise SixvotesError(f"{name} takes what its flag takes, not a {type(value).__name__}. Save data to a file.")
    return parse_settings(as_flags({"config": config, **settings}))


def train_model(config: str | Path = DEFAULT_RECIPE, **settings: Any) -> dict[str, Any]:
    """Do all that `sixvotes train` does. Returns the validation report, with `output_dir` and `tasks`."""
    return launch(_settings(config, settings))


def build_trainer(config: str | Path = DEFAULT_RECIPE, **settings: Any) -> SixvotesTrainer:
    """The Trainer alone, with its model and data, for callbacks or a loop of your own. It does not calibrate."""
    parsed = _settings(config, settings)
    if parsed.model.architecture in CLASSICAL or parsed.run.seeds or parsed.run.folds or parsed.trainer.upload:
        raise SixvotesError("A Trainer trains one network and uploads nothing. For these settings, use train_model.")
    arguments = parsed.trainer
    check_output_folder(
        Path(str(arguments.output_dir)), parsed.run.overwrite_output_dir, arguments.resume_from_checkpoint
    )
    data = load_data(parsed)
    return prepare_trainer(parsed, data.tasks, *data.held_out(arguments.seed_of_data))
