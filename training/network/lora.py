"""LoRA: adapters on an encoder whose frozen matrices stay in 16 bits, or in 4. The pooling and heads train in full."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import SixvotesError, import_extra
from ...inference.backends.torch_backend import TorchPredictor
from ...machine import without_hub_kernels
from ..arguments import ModelArguments

LARGE_MODEL = 10**9  # from this many weights on, the finished model is saved in half precision too


@without_hub_kernels()  # peft imports bitsandbytes
def add_adapters(model: Any, arguments: ModelArguments) -> Any:
    from peft import LoraConfig, get_peft_model

    targets = arguments.lora_target_modules
    layers = [name for name, module in model.encoder.named_modules() if hasattr(module, "weight")]
    for target in set(targets) - {"all-linear"}:
        if not any(f".{name}".endswith(f".{target}") for name, _ in model.named_modules()):
            known = ", ".join(sorted({name.rpartition(".")[2] for name in layers}))
            raise SixvotesError(f"--lora_target_modules: the encoder has no {target}. Its layers are {known}.")
    parent = getattr(model, "classifier", model)
    prefix = "" if parent is model else "classifier."
    heads = []
    for name, part in parent.named_children():
        if part is not model.encoder and any(weights.numel() for weights in part.parameters()):
            heads.append(prefix + name)
    config = LoraConfig(
        r=arguments.lora_rank,
        lora_alpha=arguments.lora_alpha or 2 * arguments.lora_rank,
        lora_dropout=arguments.lora_dropout,
        target_modules="all-linear" if targets == ["all-linear"] else targets,
        exclude_modules=rf"({'|'.join(heads)})(\..*)?",
        modules_to_save=heads,
    )
    # On Apple's GPU, attention refuses dropout where no input needs a gradient, as below the lowest adapter.
    model.encoder.enable_input_require_grads()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it for GPT-2's layers by itself
            return get_peft_model(model, config)
    except ValueError as error:
        raise SixvotesError(f"--lora_target_modules: {error}") from None


class AdaptedPredictor(TorchPredictor):
    """Answers on the device with the adapters apart, as in training. They are merged only for saving, on the CPU."""

    def save(self, folder: Path) -> None:
        if hasattr(self.model, "merge_and_unload"):
            dtype = _restore_plain_layers(self.model)
            self.model = self.model.merge_and_unload()
            for weights in self.model.parameters():  # `to` would round the rotary frequencies too
                weights.data = weights.data.to(dtype)
            self.config.encoder_config.dtype = dtype
        super().save(folder)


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
    """Keep the linear layers and word embeddings in half precision. Widen the rest, since norms are safer so.

    peft's prepare_model_for_kbit_training widens all that is not in four bits, which doubles the memory of plain LoRA.
    """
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


@without_hub_kernels()
def quantise(encoder: Any, device: torch.device, compute: torch.dtype) -> None:
    """Quantise to QLoRA's NF4 a layer at a time, so that the device never holds the whole model in 16 bits.

    The layers are those that BitsAndBytesConfig gives, but these can be made from any encoder that is already loaded.
    """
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


def _restore_plain_layers(model: Any) -> torch.dtype:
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
