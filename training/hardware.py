"""Settings that follow from the hardware and from how the processes were started."""

import os
from typing import Any

import torch

from ..errors import SixvotesError
from ..machine import launched_processes


def _has_modern_gpu() -> bool:
    """From Ampere on, NVIDIA's GPUs compute in bf16 and TF32."""
    return torch.cuda.is_available() and torch.version.hip is None and torch.cuda.get_device_capability()[0] >= 8


def settle_precision(values: dict[str, Any]) -> None:
    """Choose what the user, by a flag or through the launcher, has not chosen."""
    fast = _has_modern_gpu() and not values["use_cpu"]
    if values["bf16"] is None:
        values["bf16"] = fast and not values["fp16"] and os.environ.get("ACCELERATE_MIXED_PRECISION", "no") == "no"
    if values["tf32"] is None and fast:
        values["tf32"] = True


def refuse_unconnected(world_size: int) -> None:
    if launched_processes() > world_size:
        raise SixvotesError(
            f"WORLD_SIZE announces {launched_processes()} processes, but they are not connected and would write over "
            "each other. Start them with `accelerate launch --multi_gpu --num_processes N`, or unset WORLD_SIZE."
        )
