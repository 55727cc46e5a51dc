"""The ready-made sexism detector: a LoRA adapter that becomes an ordinary checkpoint on first use.

That checkpoint is in the user's cache whole, or not at all.
"""

import hashlib
import logging
import os
import shutil
from pathlib import Path

from filelock import FileLock

from ..errors import SixvotesError
from ..files import cache_folder

logger = logging.getLogger(__name__)

SHIPPED = Path(__file__).parent
ADAPTER, SETTINGS = SHIPPED / "adapter.safetensors", SHIPPED / "settings.json"
_HASHED_BYTES = 65_536  # the adapter's last ones are trained weights, which any training changes
_NEEDED = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


def place_in_cache() -> Path:
    """Name the folder after the shipped files, so that a release with another detector never finds this one."""
    with ADAPTER.open("rb") as adapter:
        adapter.seek(-_HASHED_BYTES, os.SEEK_END)
        digest = hashlib.sha256(adapter.read() + SETTINGS.read_bytes()).hexdigest()
    return cache_folder() / f"detector-{digest[:12]}"


def _is_whole(folder: Path) -> bool:
    return all((folder / name).is_file() for name in _NEEDED)


def detector_folder() -> Path:
    """Return the checkpoint's folder, after making it if this is the first use."""
    folder = place_in_cache()
    if _is_whole(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
            lock.release()
        except TimeoutError:
            logger.info("Waiting for another process, which is setting up the detector.")
        with lock:
            if not _is_whole(folder):
                _set_up(folder)
    except OSError as error:
        raise SixvotesError(
            f"The detector could not be written to {folder.parent}: {error}. Set SIXVOTES_CACHE to another folder."
        ) from error
    return folder


def _set_up(folder: Path) -> None:
    logger.info("First use of the detector: setting it up in %s.", folder)
    from .merging import write_checkpoint  # it imports torch

    scratch = folder.with_suffix(".partial")
    for remains in (scratch, folder):  # of a process that was killed, or of a copy that lost a file
        shutil.rmtree(remains, ignore_errors=True)
    try:
        write_checkpoint(scratch)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
