"""The Trainer's checkpoints: which are whole, and which belong to this run."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

from ...errors import SixvotesError
from ...inference.checkpoints import read_config

logger = logging.getLogger(__name__)

CHECKPOINTS = "checkpoint-[0-9]*"


def is_whole(checkpoint: Path) -> bool:
    """The Trainer writes its state last, but deletes an old checkpoint's files in any order."""
    kept = [any(checkpoint.glob(pattern)) for pattern in ("optimizer*", "scheduler.pt", "rng_state*")]
    if not (any(checkpoint.glob("*.safetensors")) and (checkpoint / "config.json").is_file()) or len(set(kept)) > 1:
        return False
    try:
        return bool(json.loads((checkpoint / "trainer_state.json").read_text(encoding="utf-8")))
    except (OSError, ValueError):
        return False


def checkpoint_to_resume(folder: Path, resume: str | None) -> str | None:
    if resume is None:
        return None
    if resume.lower() not in ("latest", "true"):
        if not is_whole(Path(resume)):
            raise SixvotesError(f"{resume} is not a whole checkpoint. Without a path, the latest one is used.")
        return resume
    whole = [path for path in folder.glob(CHECKPOINTS) if is_whole(path)]
    if not whole:
        logger.info("%s has no checkpoint to resume from, so training starts from the beginning.", folder)
        return None
    return str(max(whole, key=lambda path: int(path.name.partition("-")[2])))


def check_same_run(checkpoint: Path, config: dict[str, Any]) -> None:
    """The first release stored no fingerprints, and then the class statistics stand for the data."""
    stored = {"context_columns": [], "fingerprints": config["fingerprints"]} | read_config(checkpoint)
    for key in ("heads", "context_columns", "statistics", "fingerprints", "pooling", "cleanup"):
        if key in config and stored.get(key) != config[key]:
            other = "data" if key in ("statistics", "fingerprints") else key
            raise SixvotesError(f"{checkpoint} was trained with other {other}. Resume with the flags of that run.")


def remove_checkpoints(folder: Path) -> None:
    for path in folder.glob(CHECKPOINTS):
        shutil.rmtree(path)
