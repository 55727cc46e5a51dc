"""The folder of a run: nothing in it is replaced unasked, and the model appears only when it is whole."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..baselines.classical import WORDS_FILE
from ..errors import SixvotesError
from ..inference.checkpoints import CARD_FILE, ENSEMBLE_FILE, LOG_FILE, OUT_OF_FOLD_FILE, VALIDATION_FILE
from ..publishing.bundle import REPLACED
from ..publishing.card import is_users_card
from ..publishing.staging import STAGING, staged
from .loop.checkpoints import CHECKPOINTS

# By exact name, since these are deleted: a user may have added a run_sixvotes.py.
_RESULTS = (*REPLACED, WORDS_FILE, LOG_FILE, VALIDATION_FILE, OUT_OF_FOLD_FILE)
_MEMBERS = "member-[0-9]*"


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern)]


def is_finished(folder: Path) -> bool:
    return (folder / "config.json").is_file() or (folder / ENSEMBLE_FILE).is_file()


def check_output_folder(folder: Path, overwrite: bool, resume: str | None) -> None:
    if folder.exists() and not folder.is_dir():
        raise SixvotesError(f"--output_dir {folder} is a file. Give a folder.")
    # A run that was killed while it moved its model into place has left some of the files.
    if overwrite or (resume and not is_finished(folder) and _matching(folder, (STAGING, _MEMBERS))):
        return
    if is_finished(folder):
        raise SixvotesError(
            f"{folder} already holds a run. Choose another --output_dir, or pass --overwrite_output_dir."
        )
    if foreign := _matching(folder, _RESULTS):
        raise SixvotesError(
            f"Training would replace {foreign[0]}. Choose another --output_dir, or pass --overwrite_output_dir."
        )
    if _matching(folder, (CHECKPOINTS, _MEMBERS)) and not resume:
        raise SixvotesError(
            f"{folder} already holds an unfinished run. Continue it with --resume_from_checkpoint, "
            "choose another --output_dir, or pass --overwrite_output_dir."
        )


@contextmanager
def publishing(folder: Path, keep: Collection[Path] = ()) -> Iterator[Path]:
    """Yield the folder in which to write the results. An overwritten run's model goes only when they are ready."""
    card = () if is_users_card(folder / CARD_FILE) else (CARD_FILE,)
    earlier = _matching(folder, (*(_RESULTS if is_finished(folder) else ()), *card, _MEMBERS))
    with staged(folder, set(earlier) - set(keep)) as scratch:
        yield scratch
        for weights in scratch.glob("*.safetensors"):  # written for their owner alone, which a server may not be
            shutil.copymode(scratch / "config.json", weights)
