"""The processes that a launcher started for one job. One alone imports no torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from ...errors import SixvotesError, first_line
from ...machine import launched_processes, require_launcher

Value = TypeVar("Value")


@dataclass(frozen=True)
class Shard:
    rank: int = 0
    count: int = 1

    def from_first(self, value: Value) -> Value:
        """Waits for every process, and gives each the first one's value."""
        if self.count == 1:
            return value
        from torch import distributed

        values = [value] * self.count
        distributed.all_gather_object(values, value)
        return values[0]

    def device(self) -> str | None:
        """A GPU of its own for each process; None leaves the choice to the back end."""
        if self.count == 1:
            return None
        import torch

        if accelerator := torch.accelerator.current_accelerator(check_available=True):
            return f"{accelerator.type}:{int(os.environ.get('LOCAL_RANK', 0)) % torch.accelerator.device_count()}"
        return None


@contextmanager
def join_processes() -> Iterator[Shard]:
    if launched_processes() == 1:
        yield Shard()
        return
    require_launcher()

    from torch import distributed

    try:
        # The processes only wait for each other, and after a resume one may have far more left to do.
        distributed.init_process_group("gloo", timeout=timedelta(days=7))
    except ValueError as error:
        raise SixvotesError(f"The processes could not connect: {first_line(error)}.") from None
    try:
        yield Shard(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
