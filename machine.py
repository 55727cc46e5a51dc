"""This process among others: its rank under a launcher, and its share of the cores."""

import os
import sys

import psutil

from .errors import SixvotesError


def launched_processes() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def require_launcher() -> None:
    """Before connecting: without a launcher's address, the processes could not find each other."""
    if "MASTER_ADDR" not in os.environ:
        require_connected(1)


def require_connected(connected: int) -> None:
    if launched_processes() > connected:
        raise SixvotesError(
            f"WORLD_SIZE announces {launched_processes()} processes, but they are not connected and would write over "
            "each other. Start them with `accelerate launch --multi_gpu --num_processes N`, or unset WORLD_SIZE."
        )


def usable_cores() -> int:
    """OMP_NUM_THREADS if the user set it, or else this process's share of the physical cores."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    if wanted.isdigit() and int(wanted) and not _limited_by_launcher():
        return int(wanted)
    cores = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def _limited_by_launcher() -> bool:
    """`accelerate launch` sets OMP_NUM_THREADS=1 when the user did not. Its own environment tells the cases apart."""
    if os.environ.get("OMP_NUM_THREADS") != "1" or "ACCELERATE_MIXED_PRECISION" not in os.environ:
        return False
    try:
        launcher = psutil.Process(os.getppid())
        command = " ".join(launcher.cmdline())
        return "launch" in command and "OMP_NUM_THREADS" not in launcher.environ() and "num_cpu_threads" not in command
    except psutil.Error:
        return False


def use_all_cores() -> None:
    """Give torch, if it is in use, the cores that the launcher took away."""
    if "torch" in sys.modules and _limited_by_launcher():
        sys.modules["torch"].set_num_threads(usable_cores())
