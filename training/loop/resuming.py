"""A run is resumed only with its own data and settings, so that the saved recipe gives the saved model."""

import logging
from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ...errors import SixvotesError
from ...inference.checkpoints import RECIPE_FILE, read_config
from ...migrations import is_older
from ..settings.recipes import resolve

logger = logging.getLogger(__name__)

# The data is compared by its fingerprint instead. The others leave the weights as they are.
_FREE_TO_CHANGE = (
    "data validation *_column *_file separator encoding sheet positive_label log* save_* report_to run_name project "
    "trackio_* disable_tqdm ddp_* dataloader_*workers dataloader_p* per_device_eval_batch_size *_checkpointing* "
    "skip_memory_metrics torch_empty_cache_steps do_train do_eval"
)
_AFTER_TRAINING = "calibration tune_thresholds target_precision"
_BATCH = "per_device_train_batch_size gradient_accumulation_steps"
_LENGTH_AND_PRECISION = "num_train_epochs max_steps early_stopping_patience bf16 fp16 tf32 torch_compile*"


def _is_among(name: str, patterns: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns.split())


def _posts_per_step(settings: Mapping[str, Any]) -> Any:
    return settings.get("per_device_train_batch_size", 8) * settings.get("gradient_accumulation_steps", 1)


def check_same_data(folder: Path, config: Mapping[str, Any]) -> None:
    """Refuse a checkpoint of other data. The first release stored no fingerprints, so class statistics stand in."""
    stored = {"context_columns": [], "fingerprints": config["fingerprints"]} | read_config(folder)
    for key in ("heads", "context_columns", "statistics", "fingerprints", "pooling", "cleanup"):
        if key in config and stored.get(key) != config[key]:
            other = "data" if key in ("statistics", "fingerprints") else key
            raise SixvotesError(f"{folder} was trained with other {other}. Resume with the flags of that run.")
    if not is_older(stored) and stored.get("sources_digest") != config.get("sources_digest"):
        raise SixvotesError(
            f"{folder} was trained with another teacher, starting model or --unlabelled posts than are there now. "
            "Put those back, or start again with --overwrite_output_dir and without --resume_from_checkpoint."
        )


def check_same_settings(folder: Path, resolved: Mapping[str, Any], is_finished: bool) -> None:
    """Refuse changed settings. An unfinished run may be made longer, or take smaller batches to save memory."""
    if not (folder / RECIPE_FILE).is_file():  # a checkpoint of the first release
        return
    # Parsed, not compared as text: a file from an earlier release lacks the newer settings.
    stored, now = resolve(["--config", str(folder / RECIPE_FILE)]), resolved
    changed = [name for name in {**stored, **now} if stored.get(name) != now.get(name)]
    changed = [name for name in changed if not _is_among(name, _FREE_TO_CHANGE)]
    allowed = ""
    if not is_finished:
        changed = [name for name in changed if not _is_among(name, _AFTER_TRAINING)]
        allowed = _LENGTH_AND_PRECISION
        if _posts_per_step(stored) == _posts_per_step(now):
            allowed += f" {_BATCH}"
    for name in changed:
        change = f"--{name} was {stored.get(name, 'not set')}, and is {now.get(name, 'not set')} now"
        if not _is_among(name, allowed):
            raise SixvotesError(
                f"{folder} was trained with other settings: {change}. Resume with the flags of that run, "
                f"or with --config {folder / RECIPE_FILE}."
            )
        logger.warning("warning: %s. The saved recipe will therefore not give this very model again.", change)
