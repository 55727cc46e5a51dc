"""Faster training on a CPU: cheaper dropout and attention, and linear layers that skip the padding.

With MiniLM on ConvAbuse, the dropout and the attention save 15% of a step in bf16. Skipping the padding saves 42% of a
run with random batches in fp32.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_DROPOUT_LEVELS = 2**16  # the values of a random int16
ATTENTION = "sixvotes_cpu"  # the name under which transformers knows `_attend`
MAX_ATTENTION_TOKENS = 512  # beyond this, keeping the whole matrix for the backward pass costs too much memory
# In these values of `model_type`, no real token reads the padding, so its hidden states may be anything.
PADDING_IS_UNREAD = ("bert", "distilbert", "modernbert", "mpnet", "roberta", "xlm-roberta")
LEAST_PADDING = 0.2  # of a batch; with less, picking out the real tokens costs about what it saves


def cpu_dropout(values: Tensor, rate: float) -> Tensor:
    """Drop values using 16 random bits for each. torch spends 64, on one core: a tenth of a small encoder's step."""
    dropped = round(rate * _DROPOUT_LEVELS)  # how many of the levels mean that a value is dropped
    if not 0 < dropped < _DROPOUT_LEVELS or values.device.type != "cpu":
        return nn.functional.dropout(values, rate)
    # Each random int64, over its whole range, is read as four int16. The lowest `dropped` of their levels drop a value.
    bits = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: values.numel()].view(values.shape) >= dropped - _DROPOUT_LEVELS // 2
    return values * kept.to(values.dtype).mul_(_DROPOUT_LEVELS / (_DROPOUT_LEVELS - dropped))


class CpuDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return cpu_dropout(input, self.p) if self.training else input


def use_cpu_dropout(model: nn.Module) -> None:
    """Switch the model's plain dropout layers to `cpu_dropout`, in place."""
    for module in model.modules():
        if type(module) is nn.Dropout:
            module.__class__ = CpuDropout


def _attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """Attend as torch does, whose own kernel draws its dropout masks slowly, and widens bf16 again.

    Only plain attention in both directions, during training, is done here. Anything else goes to torch's kernel.
    `query`, `key` and `value` are [post, attention head, token, size]. `attention_mask` is either true where a token
    may be attended to, or a float to add to the scores.

    Returns:
        The output [post, token, attention head, size], and None where transformers expects the attention weights.
    """
    is_plain = key.shape == query.shape and not getattr(module, "is_causal", True) and "position_bias" not in options
    if not (module.training and is_plain and query.shape[2] <= MAX_ATTENTION_TOKENS):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    scores = query @ key.mT * (options.get("scaling") or query.shape[-1] ** -0.5)
    if attention_mask is not None:
        scores = scores + attention_mask if attention_mask.is_floating_point() else scores.where(attention_mask, -1e4)
    weights = cpu_dropout(scores.softmax(dim=-1), options.get("dropout", 0.0))
    return (weights @ value).transpose(1, 2).contiguous(), None


AttentionInterface.register(ATTENTION, _attend)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)


def use_cpu_attention(encoder: Any) -> None:
    """Switch the encoder to this attention, if its family allows that. The choice is not saved with the model."""
    if getattr(encoder, "_supports_attention_backend", False) and encoder.config._attn_implementation == "sdpa":
        encoder.set_attn_implementation(ATTENTION)


@contextmanager
def skipping_padding(encoder: Any, attention_mask: Tensor) -> Iterator[None]:
    """Leave the padding out of the linear layers, where most of the time goes. The loss and gradient stay the same.

    The block must hold one forward pass, on the batch whose `attention_mask` [post, token] this is. Each linear layer
    gets only the real tokens, as [token, feature], and its output is padded again with zeros. For an encoder or a batch
    where that is unsafe or saves too little, nothing changes.
    """
    real = attention_mask.flatten().nonzero().squeeze(1)  # the real tokens' indices in the flattened batch
    picked: set[nn.Module] = set()  # the layers whose input `pick` has shortened

    def pick(layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        # A pooler reads one vector for each post, and a batch whose long posts were split has more rows than its mask.
        if inputs[0].shape[:-1] != attention_mask.shape:
            return inputs[0]
        picked.add(layer)
        return inputs[0].flatten(0, 1).index_select(0, real)

    def put_back(layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        if layer not in picked:
            return output
        whole = output.new_zeros(attention_mask.numel(), output.shape[-1]).index_copy_(0, real, output)
        return whole.view(*attention_mask.shape, -1)

    is_known = isinstance(encoder, PreTrainedModel) and encoder.config.model_type in PADDING_IS_UNREAD
    is_worth_it = is_known and len(real) <= (1 - LEAST_PADDING) * attention_mask.numel()
    with ExitStack() as hooks:
        # Activation checkpointing would run the layers again after this block, without the hooks.
        if is_worth_it and not any(getattr(layer, "gradient_checkpointing", False) for layer in encoder.modules()):
            for layer in encoder.modules():
                if type(layer) is nn.Linear:
                    hooks.enter_context(layer.register_forward_pre_hook(pick))
                    hooks.enter_context(layer.register_forward_hook(put_back))
        yield
