"""Under LoRA the encoder's weights never change, so its large matrices stay in 16 bits, or in 4."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import import_extra

LARGE_MODEL = 10**9  # from this many weights on, the finished model is saved in half precision too


class _WidenedProduct(torch.autograd.Function):
    """Widens the matrix again for the backward pass. Autograd would keep the wide copy of every layer."""

    @staticmethod
    def forward(context: Any, vectors: Tensor, matrix: Tensor) -> Tensor:
        context.save_for_backward(matrix)
        return nn.functional.linear(vectors, matrix.to(vectors.dtype))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient @ context.saved_tensors[0].to(gradient.dtype), None


class HalfLinear(nn.Linear):
    """Computes in its input's precision, since many processors are slow in half."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_autocast_enabled(input.device.type):
            return super().forward(input)
        product: Tensor = _WidenedProduct.apply(input, self.weight)  # type: ignore[no-untyped-call]
        return product if self.bias is None else product + self.bias


def _replace_linears(module: nn.Module, change: Callable[[nn.Linear], nn.Module]) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, change(child))
        else:
            _replace_linears(child, change)


def _widen(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return output.float()


def keep_half(encoder: Any) -> None:
    """Keep the linear layers and word embeddings in half precision. Widen the rest, since norms are safer so."""
    if encoder.dtype == torch.float32:
        return
    table = encoder.get_input_embeddings()
    table.register_forward_hook(_widen)
    for module in encoder.modules():
        if type(module) is nn.Linear:
            module.__class__ = HalfLinear
        for name, weights in module.named_parameters(recurse=False):
            if weights is not table.weight and not (name == "weight" and isinstance(module, HalfLinear)):
                weights.data = weights.data.float()


def quantise(encoder: Any, device: torch.device, compute: torch.dtype) -> None:
    """Quantise to QLoRA's NF4 a layer at a time, so that the device never holds the whole model in 16 bits."""
    bnb = import_extra("bitsandbytes", "qlora")

    # T5 casts its activations to the type of these weights, which in four bits would be bytes.
    unquantised = {module for name, module in encoder.named_modules() if name.endswith(".wo")}

    def four_bits(linear: nn.Linear) -> nn.Module:
        if linear in unquantised:
            return linear
        layer: Any = bnb.nn.Linear4bit(linear.in_features, linear.out_features, False, compute, device="meta")
        layer.weight = bnb.nn.Params4bit(linear.weight.data, False, quant_type="nf4", module=layer)
        layer.bias = linear.bias
        layer.support_avx512bf16_for_cpu = False  # that would repack the weights for good at the first evaluation
        return layer.to(device)  # type: ignore[no-any-return]

    _replace_linears(encoder, four_bits)


def restore_plain_layers(model: Any) -> torch.dtype:
    """Put ordinary linear layers on the CPU, with the values that training saw. Return the precision to save in."""
    size = sum(weights.numel() * (2 if weights.dtype == torch.uint8 else 1) for weights in model.parameters())
    table = model.encoder.get_input_embeddings()
    table = getattr(table, "base_layer", table)
    dtype: torch.dtype = table.weight.dtype if size >= LARGE_MODEL else torch.float32

    def plain(linear: nn.Linear) -> nn.Module:
        weights = linear.weight.data
        if state := getattr(linear.weight, "quant_state", None):
            weights = import_extra("bitsandbytes.functional", "qlora").dequantize_4bit(weights, state)
        elif not isinstance(linear, HalfLinear):
            return linear
        layer = nn.Linear(linear.in_features, linear.out_features, bias=False, device="meta")
        layer.weight, layer.bias = nn.Parameter(weights.to("cpu", dtype), requires_grad=False), linear.bias
        return layer

    _replace_linears(model, plain)
    table.weight.data = table.weight.data.to("cpu", dtype)
    model.cpu()
    return dtype
