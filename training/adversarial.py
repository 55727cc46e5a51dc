"""Adversarial training, for --adversarial_distance."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..errors import SixvotesError


def adversarial_step(step: Callable[[], Tensor], embeddings: nn.Module, distance: float) -> Tensor:
    """Take a step's gradient twice: as it is, and with the word vectors moved the way that raises the loss most.

    This follows Miyato, Dai and Goodfellow (2017), with one distance for the whole batch.

    Args:
        step: Runs the forward and the backward pass on the batch, and returns the loss.
        embeddings: The layer that turns the batch's token ids into word vectors.
        distance: The L2 norm of the move.

    Returns:
        The sum of the two losses, whose gradient has been accumulated.
    """
    # The hook adds a shift to the word vectors. In the first pass it is zero, and only collects their gradient, even if
    # the table is frozen. A step may look up several groups of tokens, since long posts are encoded a few pieces at a
    # time, and again for the backward pass. So each group has its own shift, under its token ids as text.
    shifts: dict[str, Tensor] = {}

    def move(layer: nn.Module, inputs: tuple[Tensor], vectors: Tensor) -> Tensor:
        tokens = str(inputs[0].tolist())
        if tokens not in shifts:
            shifts[tokens] = torch.zeros_like(vectors, dtype=torch.float32, requires_grad=True)
        return vectors + shifts[tokens].to(vectors.dtype)

    with embeddings.register_forward_hook(move):
        clean = step()
        # fp16 overflows at times, and the Trainer then skips the step.
        uphill = {tokens: shift.grad.nan_to_num(0, 0, 0) for tokens, shift in shifts.items() if shift.grad is not None}
        if not uphill:
            raise SixvotesError("--adversarial_distance cannot reach this encoder's word vectors. Leave it out.")
        norm = nn.utils.get_total_norm(uphill.values()).clamp_min(1e-12)
        for tokens, gradient in uphill.items():
            shifts[tokens] = distance * gradient / norm
        return clean + step()
