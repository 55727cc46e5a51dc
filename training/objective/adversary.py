"""Adversarial training, as in Miyato, Dai and Goodfellow (2017), with one distance for the whole batch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...errors import SixvotesError


def clean_and_moved(step: Callable[[], Tensor], embeddings: nn.Module, distance: float) -> Tensor:
    """Take a step's gradient twice: as it is, and with the word vectors moved the way that raises the loss most."""
    shift: Tensor | None = None

    def move(layer: nn.Module, ids: Any, vectors: Tensor) -> Tensor:
        nonlocal shift
        if shift is None:  # its gradient is that of the vectors, even where the table is frozen
            shift = torch.zeros_like(vectors, dtype=torch.float32, requires_grad=True)
        return vectors + shift.to(vectors.dtype)

    with embeddings.register_forward_hook(move):
        clean = step()
        if shift is None or shift.grad is None:
            raise SixvotesError("--adversarial_distance cannot reach this encoder's word vectors. Leave it out.")
        uphill = shift.grad.nan_to_num(0, 0, 0)  # fp16 overflows at times, and the Trainer then skips the step
        shift = distance * functional.normalize(uphill.flatten(), dim=0).view_as(uphill)
        return (clean + step()) / 2
