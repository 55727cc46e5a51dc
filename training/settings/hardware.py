"""Settings that follow from the hardware."""

import os
from typing import Any

import torch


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
