"""On a CPU, leave a batch's padding out of the linear layers, where most of the time goes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel

# In these, no real token reads the padding.
ENCODERS = ("bert", "distilbert", "modernbert", "mpnet", "roberta", "xlm-roberta")
LEAST_SHARE = 0.2  # with less padding, picking out the real tokens costs about what it saves


@contextmanager
def skipping_padding(encoder: Any, attention_mask: Tensor) -> Iterator[None]:
    """Skip padding within the block. The real tokens' vectors, and so the loss and its gradient, stay the same."""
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

    is_known = isinstance(encoder, PreTrainedModel) and encoder.config.model_type in ENCODERS
    is_worth_it = is_known and len(real) <= (1 - LEAST_SHARE) * attention_mask.numel()
    with ExitStack() as hooks:
        # Activation checkpointing would run the layers again after this block.
        if is_worth_it and not any(getattr(layer, "gradient_checkpointing", False) for layer in encoder.modules()):
            for layer in encoder.modules():
                if type(layer) is nn.Linear:
                    hooks.enter_context(layer.register_forward_pre_hook(pick))
                    hooks.enter_context(layer.register_forward_hook(put_back))
        yield
