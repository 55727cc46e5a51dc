"""Cheaper attention for training on a CPU, where torch's own draws its dropout masks slowly, and widens bf16 again."""

from typing import Any

from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from .dropout import cpu_dropout

NAME = "sixvotes_cpu"
MAX_TOKENS = 512  # beyond this, keeping the whole matrix for the backward pass costs too much memory


def _attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    is_plain = key.shape == query.shape and not getattr(module, "is_causal", True) and "position_bias" not in options
    if not (module.training and is_plain and query.shape[2] <= MAX_TOKENS):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    scores = query @ key.mT * (options.get("scaling") or query.shape[-1] ** -0.5)
    if attention_mask is not None:
        scores = scores + attention_mask if attention_mask.is_floating_point() else scores.where(attention_mask, -1e4)
    weights = cpu_dropout(scores.softmax(dim=-1), options.get("dropout", 0.0))
    return (weights @ value).transpose(1, 2).contiguous(), None


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, sdpa_mask)


def use_cpu_attention(encoder: Any) -> None:
    """Switch the encoder to this attention, if its family allows that. The choice is not saved with the model."""
    if getattr(encoder, "_supports_attention_backend", False) and encoder.config._attn_implementation == "sdpa":
        encoder.set_attn_implementation(NAME)
