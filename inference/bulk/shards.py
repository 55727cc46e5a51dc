"""The processes that a launcher started for one job. A single process imports no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ...machine import launched_processes, require_connected, require_launcher


@dataclass(frozen=True)
class Shard:
    rank: int = 0
    count: int = 1
    accelerator: str | None = None  # the device that this process uses

    def from_first(self, value: Any) -> Any:
        """Wait for every process, and return the first process's value to each."""
        if self.count == 1:
            return value
        from accelerate.utils import gather_object

        return gather_object([value])[0]


@contextmanager
def join_processes() -> Iterator[Shard]:
    if launched_processes() == 1:
        yield Shard()
        return
    require_launcher()

    import torch
    from accelerate import PartialState

    # The processes only wait for each other, and after a resume one may have far more left to do.
    state = PartialState(cpu=True, timeout=timedelta(days=7))
    require_connected(state.num_processes)
    kind = torch.accelerator.current_accelerator(check_available=True)
    accelerator = f"{kind.type}:{state.local_process_index % torch.accelerator.device_count()}" if kind else None
    try:
        yield Shard(state.process_index, state.num_processes, accelerator)
        state.wait_for_everyone()  # gloo can abort a process that exits straight after exchanging tensors
    finally:
        state.destroy_process_group()
