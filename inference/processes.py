"""The processes that `accelerate launch` starts for one prediction job. Each answers a shard of the input."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from ..machine import launched_processes, require_connected, require_launcher

Value = TypeVar("Value")


@dataclass(frozen=True)
class Shard:
    """This process's place among those of a job. The default is a process that works alone."""

    rank: int = 0
    count: int = 1
    accelerator: str | None = None  # the device that this process uses, such as `cuda:1`

    def broadcast(self, value: Value) -> Value:
        """Wait until every process has called this, and return the first process's value to each."""
        if self.count == 1:
            return value
        from accelerate.utils import gather_object

        values: list[Value] = gather_object([value])
        return values[0]


@contextmanager
def join_processes() -> Iterator[Shard]:
    """Connect to the other processes for the block, and yield this one's shard. A single process imports no torch."""
    if launched_processes() == 1:
        yield Shard()
        return
    require_launcher()

    import torch
    from accelerate import PartialState

    # The processes only wait for each other, and after a resume one may have far more left to do.
    state = PartialState(cpu=True, timeout=timedelta(days=7))
    require_connected(state.num_processes)
    accelerator = None
    if device := torch.accelerator.current_accelerator(check_available=True):
        accelerator = f"{device.type}:{state.local_process_index % torch.accelerator.device_count()}"
    try:
        yield Shard(state.process_index, state.num_processes, accelerator)
        state.wait_for_everyone()  # gloo can abort a process that exits straight after exchanging tensors
    finally:
        state.destroy_process_group()
