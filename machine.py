"""The state of this process: its launcher, cores, garbage collector, log and environment.

A **launcher**, such as `accelerate launch` or `torchrun`, starts several processes for one job, and tells them of each
other in environment variables such as WORLD_SIZE.

sixvotes is also a library, and must leave its caller's process as it found it. So `use_all_cores`,
`collect_garbage_rarely` and `show_log`, whose changes last, are only for commands and the processes that they start.
The context managers undo their changes, and may be used anywhere.
"""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import psutil

from .errors import SixvotesError
from .files import for_terminal


def launched_processes() -> int:
    """Return how many processes a launcher such as `accelerate launch` has started, or 1 without a launcher."""
    return int(os.environ.get("WORLD_SIZE", 1))


def require_launcher() -> None:
    """Refuse a WORLD_SIZE above 1 without the MASTER_ADDR at which the processes meet. Call this before connecting."""
    if "MASTER_ADDR" not in os.environ:
        require_connected(1)  # this process will stay alone


def require_connected(connected: int) -> None:
    """Refuse to go on if the launcher started more processes than are `connected` to each other."""
    if launched_processes() > connected:
        raise SixvotesError(
            f"WORLD_SIZE announces {launched_processes()} processes, but they are not connected and would write over "
            "each other. Start them with `accelerate launch --multi_gpu --num_processes N`, or unset WORLD_SIZE."
        )


def usable_cores() -> int:
    """Return OMP_NUM_THREADS if the user set it, or else this process's share of the physical cores."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    if wanted.isdigit() and int(wanted) and not _limited_by_launcher():
        return int(wanted)
    cores = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def _limited_by_launcher() -> bool:
    """Tell whether OMP_NUM_THREADS=1 came from `accelerate launch`, which sets it when the user has set nothing.

    accelerate always sets ACCELERATE_MIXED_PRECISION, which gives it away. The limit is the user's own if the launcher
    had OMP_NUM_THREADS in its environment, or was given --num_cpu_threads_per_process.
    """
    if os.environ.get("OMP_NUM_THREADS") != "1" or "ACCELERATE_MIXED_PRECISION" not in os.environ:
        return False
    try:
        launcher = psutil.Process(os.getppid())
        command = " ".join(launcher.cmdline())
        return "launch" in command and "OMP_NUM_THREADS" not in launcher.environ() and "num_cpu_threads" not in command
    except psutil.Error:
        return False


def use_all_cores() -> None:
    """Lift the launcher's limit of one thread for torch. Call this after torch is imported, or it does nothing."""
    if "torch" in sys.modules and _limited_by_launcher():
        sys.modules["torch"].set_num_threads(usable_cores())


def collect_garbage_rarely() -> None:
    """Make the garbage collector run far less often, for the rest of a short-lived process.

    Importing torch and transformers makes a million objects that stay, which the collector would keep walking.
    This saves 20% of the CPU time of `predict` on one post: 7.3 seconds against 9.1, with the default recipe's MiniLM.
    """
    gc.set_threshold(50_000, 50, 50)
    atexit.register(gc.freeze)  # it would walk them again at the exit


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Switch the garbage collector off for a block that builds millions of objects, all of which stay.

    This saves 21% of the CPU time of `inspect` on 100,000 posts with three votes each: 3.1 seconds against 3.9.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _PlainText(logging.Formatter):
    """Messages quote users' text, whose escape sequences must not act on the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        return for_terminal(super().format(record))


def show_log(rank: int = 0) -> None:
    """Send the log to standard error. Of a launcher's processes, all but the one with `rank` 0 report only errors."""
    logger = logging.getLogger("sixvotes")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_PlainText())
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.ERROR if rank else logging.INFO)


@contextmanager
def logged_messages() -> Iterator[list[str]]:
    """Yield a list that gets a copy of everything that is logged in the block."""
    messages: list[str] = []
    handler = logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())  # type: ignore[method-assign]
    logging.getLogger("sixvotes").addHandler(handler)
    try:
        yield messages
    finally:
        logging.getLogger("sixvotes").removeHandler(handler)


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set these environment variables for the block. Afterwards, every variable is as it was."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def signed_in(token: str | None) -> AbstractContextManager[None]:
    """Give the Hub's token, for the block, to every library that downloads."""
    return environment(HF_TOKEN=token) if token else nullcontext()


@contextmanager
def without_hub_kernels() -> Iterator[None]:
    """Hide the `kernels` package for the block, in which bitsandbytes is imported or first quantises.

    At those two moments, bitsandbytes would run unpinned code from the Hub, and it has no switch for that. Without the
    package it keeps its own kernels for good. Its advice to install the package is hidden too.
    """
    kernels = sys.modules.get("kernels")
    advice_log = logging.getLogger("bitsandbytes.backends.cpu.ops")
    was_disabled = advice_log.disabled
    sys.modules["kernels"] = None  # type: ignore[assignment]  # an import now raises ImportError
    advice_log.disabled = True
    try:
        yield
    finally:
        advice_log.disabled = was_disabled
        del sys.modules["kernels"]
        if kernels:
            sys.modules["kernels"] = kernels
