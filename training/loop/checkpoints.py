"""The Trainer's checkpoints: which are whole, which to resume from, and which to delete."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from ...errors import SixvotesError
from ...publishing.run_folder import checkpoints_in

logger = logging.getLogger(__name__)


def is_whole(checkpoint: Path) -> bool:
    """Tell whether a checkpoint has all its files. The Trainer writes its state last, but deletes in any order."""
    has_model = any(checkpoint.glob("*.safetensors")) and (checkpoint / "config.json").is_file()
    has_state = [any(checkpoint.glob(pattern)) for pattern in ("optimizer*", "scheduler.pt", "rng_state*")]
    is_partly_deleted = any(has_state) and not all(has_state)
    if not has_model or is_partly_deleted:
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
    whole = [path for path in checkpoints_in(folder) if is_whole(path)]
    if not whole:
        logger.info("%s has no checkpoint to resume from, so training starts from the beginning.", folder)
        return None
    return str(whole[-1])


class CheckpointLimit(TrainerCallback):
    """Applies --save_total_limit. The Trainer itself would delete any folder whose name starts like a checkpoint's."""

    limit: int | None = None

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._delete_oldest(args, state, Path(args.output_dir) / f"checkpoint-{state.global_step}")

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._delete_oldest(args, state)

    def _delete_oldest(self, args: Any, state: Any, *needed: Path) -> None:
        if self.limit and self.limit > 0 and args.should_save:
            needed_names = {Path(path).name for path in (*needed, state.best_model_checkpoint or "")}
            found = checkpoints_in(Path(args.output_dir))
            spare = [path for path in found if path.name not in needed_names]
            for path in spare[: max(len(found) - self.limit, 0)]:
                shutil.rmtree(path, ignore_errors=True)
