"""The ready-made sexism detector: a LoRA adapter that becomes an ordinary checkpoint on first use.

The package ships the adapter and its settings, which `tools/detector/packing.py` writes, but no encoder. On first use,
`merging.py` downloads the encoder and adds the adapter to it. The result is kept in the user's cache. An ONNX back end
gets a second folder there, with the same checkpoint and its **graph**, the `.onnx` file.

Several processes may start at once, and any may be killed. So a folder is built under a lock and under another name,
and is renamed when it is whole. Finding a finished folder must need neither torch nor the right to write to the cache.
"""

import hashlib
import logging
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from ..errors import SixvotesError
from ..files import cache_folder
from ..storage.formats import GRAPHS

logger = logging.getLogger(__name__)

SHIPPED = Path(__file__).parent
ADAPTER = SHIPPED / "adapter.safetensors"
SETTINGS = SHIPPED / "settings.json"  # the checkpoint's `config`, and the `encoder_revision` on the Hub
TYPICAL_POSTS = SHIPPED / "typical_posts.txt"  # model-written; they check a graph, and set the scales of int8
# Every use hashes the adapter, so only its end is read. That holds trained weights, which any training changes.
_HASHED_BYTES = 65_536
_NEEDED = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


def place_in_cache(backend: str = "torch") -> Path:
    """Return the path of the back end's folder, which need not exist yet.

    Its name has a hash of the adapter and the settings, so a release with another detector never finds an earlier one's
    folder. A change to anything else, such as the card or `merging.py`, does not reach a folder that exists.
    """
    with ADAPTER.open("rb") as adapter:
        adapter.seek(-_HASHED_BYTES, os.SEEK_END)
        digest = hashlib.sha256(adapter.read() + SETTINGS.read_bytes()).hexdigest()
    suffix = f"-{backend}" if backend in GRAPHS else ""
    return cache_folder() / f"detector-{digest[:12]}{suffix}"


def _is_whole(folder: Path, backend: str) -> bool:
    graphs = [GRAPHS[backend]] if backend in GRAPHS else []
    return all((folder / name).is_file() for name in [*_NEEDED, *graphs])


def detector_folder(backend: str = "torch") -> Path:
    """Return the folder of a checkpoint that `backend` can run, after making it if this is the first use.

    A back end with a graph has a folder of its own, so that what `export` and `tune` copy does not depend on which
    back ends were used before.
    """
    folder = place_in_cache(backend)
    if _is_whole(folder, backend):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_suffix(".lock"))
        try:  # only to tell the user why nothing happens
            lock.acquire(blocking=False)
            lock.release()
        except TimeoutError:
            logger.info("Waiting for another process, which is setting up the detector.")
        with lock:
            if not _is_whole(folder, backend):  # another process may have made it while this one waited
                _set_up(folder, backend)
    except OSError as error:
        raise SixvotesError(
            f"The detector could not be written to {folder.parent}: {error}. Set SIXVOTES_CACHE to another folder."
        ) from error
    return folder


def _set_up(folder: Path, backend: str) -> None:
    """Make the back end's folder under another name, and rename it when it is whole. The caller holds its lock."""
    if find_spec("torch") is None:
        raise SixvotesError(
            "Setting up the detector needs torch. Run this once where all of sixvotes is installed, and copy "
            f"{folder.name} from that cache to {folder.parent}."
        )
    # These import transformers and torch, which a server with a finished detector does without.
    from ..publishing.exporting import add_graph, require_onnx_extra
    from .merging import write_checkpoint

    if backend in GRAPHS:
        require_onnx_extra()
    logger.info("First use of the detector with %s: setting it up in %s.", backend, folder)
    scratch = folder.with_suffix(".partial")
    for remains in (scratch, folder):  # of a process that was killed, or of a copy that lost a file
        shutil.rmtree(remains, ignore_errors=True)
    try:
        if backend in GRAPHS:
            # Start from the torch folder, which is set up first if need be, without any graph that `export` put there.
            shutil.copytree(detector_folder(), scratch, ignore=shutil.ignore_patterns("onnx"), copy_function=_link)
            add_graph(scratch, backend, TYPICAL_POSTS.read_text(encoding="utf-8").splitlines())
        else:
            write_checkpoint(scratch)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _link(source: str, target: str) -> None:
    """Share a file between two folders, so that the cache holds the weights only once."""
    try:
        os.link(source, target)
    except OSError:  # some disks have no hard links, such as a mounted cloud drive
        shutil.copy(source, target)
