"""Give CPU training all the cores that `accelerate launch` takes away by default."""

import os

import psutil
import torch


def use_all_cores() -> None:
    """The launcher sets OMP_NUM_THREADS=1 when the user did not. Its own environment tells the two cases apart."""
    if os.environ.get("OMP_NUM_THREADS") != "1" or "ACCELERATE_MIXED_PRECISION" not in os.environ:
        return
    try:
        launcher = psutil.Process(os.getppid())
        command = " ".join(launcher.cmdline())
        if "launch" not in command or "OMP_NUM_THREADS" in launcher.environ() or "num_cpu_threads" in command:
            return
    except psutil.Error:
        return
    cores = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    torch.set_num_threads(max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))
