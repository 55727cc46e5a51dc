"""Trackers, for --report_to: each member of an ensemble is a run of its own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from transformers.integrations.integration_utils import default_logdir

from ..machine import environment
from .training_arguments import Settings

_TENSORBOARD_FOLDER = "TENSORBOARD_LOGGING_DIR"  # transformers has no argument for it


@contextmanager
def tracked_apart(settings: Settings, suffix: str) -> Iterator[Settings]:
    """Yield a copy of the settings whose run is named `RUN_NAME-suffix` in every tracker."""
    arguments = copy(settings.trainer)
    arguments.run_name = f"{arguments.run_name}-{suffix}"
    # Not in the member's folder, which is renamed when it replaces an earlier member.
    logs = Path(os.environ.get(_TENSORBOARD_FOLDER) or settings.folder / default_logdir())
    try:
        with environment(**{_TENSORBOARD_FOLDER: str(logs / arguments.run_name)}):
            yield replace(settings, trainer=arguments)
    finally:
        if "wandb" in arguments.report_to and arguments.should_save:
            import_module("wandb").finish()  # or the next member would log into the run that transformers leaves open
