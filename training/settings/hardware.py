"""Settings that follow from the hardware."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ...errors import SixvotesError
from ...inference.backends.devices import cpu_has_bf16, nvidia_capability
from ...inference.kinds import ARCHITECTURES


def settle_precision(values: dict[str, Any]) -> None:
    """Choose what the user, by a flag or through the launcher, has not chosen. Before Ampere there is only fp16."""
    card = None if values["use_cpu"] else nvidia_capability()
    is_modern, launcher = bool(card and card[0] >= 8), os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    # torch would say that it has bf16, and then emulate it slowly.
    if card and not is_modern and (values["bf16"] or (launcher == "bf16" and not values["fp16"])):
        raise SixvotesError("This GPU does not compute in bf16. Leave out --bf16, and it trains in fp16.")
    is_free = launcher == "no" and not values["fp16"] and not values["bf16"]
    if values["bf16"] is None:
        on_cpu = values["use_cpu"] or not torch.accelerator.is_available()
        pays_on_cpu = on_cpu and cpu_has_bf16() and not ARCHITECTURES[values["architecture"]].is_baseline
        values["bf16"] = is_free and (is_modern or pays_on_cpu)
    if values["fp16"] is None:
        values["fp16"] = is_free and bool(card) and not is_modern
    if values["tf32"] is None and is_modern:
        values["tf32"] = True


@contextmanager
def fp32_as(tf32: bool | None) -> Iterator[None]:
    """torch has one such setting for the whole process, and some of its own functions fail while it is set."""
    backends: Any = torch.backends
    before = backends.fp32_precision
    if tf32 is not None and nvidia_capability():
        backends.fp32_precision = "tf32" if tf32 else "ieee"
    try:
        yield
    finally:
        if backends.fp32_precision != before:
            backends.fp32_precision = before
