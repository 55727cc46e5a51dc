"""Faster training on a CPU in fp32, with linear layers that skip the padding.

With batches in random order, as in the papers' recipes, a run takes 42 seconds of CPU time in place of 73 (ConvAbuse,
multilingual MiniLM, 30 steps).
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel

# In these families, no real token reads the padding.
PADDING_IS_UNREAD = ("bert", "distilbert", "modernbert", "mpnet", "roberta", "xlm-roberta")
LEAST_PADDING = 0.2  # of a batch; with less, picking out the real tokens costs about what it saves


@contextmanager
def skipping_padding(encoder: Any, attention_mask: Tensor) -> Iterator[None]:
    """Leave the padding out of the linear layers, where most of the time goes. The loss and gradient stay the same.

    `attention_mask`, as [post, token], is that of the one forward pass in the block.
    """
    real = attention_mask.flatten().nonzero().squeeze(1)
    picked: set[nn.Module] = set()

    def pick(layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        if inputs[0].shape[:-1] != attention_mask.shape:  # a pooler, which reads one vector for each post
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
        # Activation checkpointing would run the layers again after this block.
        if is_worth_it and not any(getattr(layer, "gradient_checkpointing", False) for layer in encoder.modules()):
            for layer in encoder.modules():
                if type(layer) is nn.Linear:
                    hooks.enter_context(layer.register_forward_pre_hook(pick))
                    hooks.enter_context(layer.register_forward_hook(put_back))
        yield
