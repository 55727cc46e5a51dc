"""The folder of a run: nothing in it is replaced unasked, and the model appears only when it is whole."""

import json
import logging
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ..baselines.classical import WORDS_FILE
from ..errors import SixvotesError
from ..inference.backends.head_predictor import HeadPredictor
from ..inference.checkpoints import CARD_FILE, ENSEMBLE_FILE, LOG_FILE, METRICS_FILE, RECIPE_FILE
from ..publishing.bundle import CODE
from ..publishing.card import is_users_card

logger = logging.getLogger(__name__)

VALIDATION_FILE = "validation_predictions.jsonl"
OUT_OF_FOLD_FILE = "out_of_fold.jsonl"
_FINISHED = (
    "config.json",
    "model.safetensors",
    "model-*.safetensors",
    ENSEMBLE_FILE,
    METRICS_FILE,
    VALIDATION_FILE,
    OUT_OF_FOLD_FILE,
)
_GRAPHS = "onnx/model*.onnx*"
# By exact name, since these are deleted: a user may have added a run_sixvotes.py.
_BESIDE_THE_MODEL = (*CODE, "tokenizer.json", "tokenizer_config.json", WORDS_FILE, _GRAPHS, LOG_FILE, RECIPE_FILE)
_STAGING = ".saving-*"
_PARTS = ("checkpoint-[0-9]*", "member-[0-9]*")


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern)]


def is_finished(folder: Path) -> bool:
    return (folder / "config.json").is_file() or (folder / ENSEMBLE_FILE).is_file()


def check_output_folder(folder: Path, overwrite: bool, resume: str | None) -> None:
    if folder.exists() and not folder.is_dir():
        raise SixvotesError(f"--output_dir {folder} is a file. Give a folder.")
    # A run that was killed while it moved its model into place has left some of the files.
    if overwrite or (resume and not is_finished(folder) and _matching(folder, (_STAGING, _PARTS[1]))):
        return
    if _matching(folder, _FINISHED):
        raise SixvotesError(
            f"{folder} already holds a run. Choose another --output_dir, or pass --overwrite_output_dir."
        )
    if foreign := _matching(folder, _BESIDE_THE_MODEL):
        raise SixvotesError(f"Training would replace {foreign[0]}. Choose another --output_dir.")
    if _matching(folder, _PARTS) and not resume:
        raise SixvotesError(
            f"{folder} already holds an unfinished run. Continue it with --resume_from_checkpoint, "
            "choose another --output_dir, or pass --overwrite_output_dir."
        )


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
    whole = [path for path in folder.glob(_PARTS[0]) if is_whole(path)]
    if not whole:
        logger.info("%s has no checkpoint to resume from, so training starts from the beginning.", folder)
        return None
    return str(max(whole, key=lambda path: int(path.name.partition("-")[2])))


def check_same_run(checkpoint: str, config: dict[str, Any]) -> None:
    """The class statistics stand for the training data."""
    stored = json.loads((Path(checkpoint) / "config.json").read_text(encoding="utf-8"))
    for key, meaning in (("heads", "tasks"), ("statistics", "data"), ("pooling", "pooling"), ("cleanup", "clean-up")):
        if stored.get(key) != config[key]:
            raise SixvotesError(f"{checkpoint} was trained with other {meaning}. Resume with the flags of that run.")


def remove_checkpoints(folder: Path) -> None:
    for path in folder.glob(_PARTS[0]):
        shutil.rmtree(path)


def remove_results(folder: Path, keep: tuple[Path, ...] = ()) -> None:
    """An overwritten run's model goes only when its successor is ready."""
    beside = _BESIDE_THE_MODEL if is_finished(folder) else ()
    card = () if is_users_card(folder / CARD_FILE) else (CARD_FILE,)
    for path in _matching(folder, (*_FINISHED, *beside, *card, _PARTS[1])):
        if path not in keep:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def publish(folder: Path, predictor: HeadPredictor, texts: dict[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=_STAGING[:-1]) as name:
        staging = Path(name)
        predictor.save(staging)
        for file, text in texts.items():
            (staging / file).write_text(text, encoding="utf-8")
        for weights in staging.glob("*.safetensors"):  # written for their owner alone, which a server may not be
            shutil.copymode(staging / "config.json", weights)
        remove_results(folder)
        # config.json marks a finished run, so it comes last.
        for path in sorted(staging.iterdir(), key=lambda path: path.name == "config.json"):
            path.replace(folder / path.name)
    for abandoned in folder.glob(_STAGING):
        shutil.rmtree(abandoned)
