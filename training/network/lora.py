"""LoRA: adapters on an encoder whose frozen matrices stay in 16 bits, or in 4. The pooling and heads train in full.

A run calls `quantise` first, if at all, then `add_adapters`, and saves through `AdaptedPredictor`. That merges the
adapters into the encoder, so a finished model loads without peft or bitsandbytes.
"""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import BitsAndBytesConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput
from transformers.pytorch_utils import Conv1D

from ...errors import SixvotesError, import_extra
from ...inference.backends.torch_backend import TorchPredictor, silencing_transformers
from ...machine import without_hub_kernels
from ..arguments import ModelArguments

LARGE_MODEL = 10**9  # from this many weights on, the finished model is saved in half precision too


@without_hub_kernels()  # peft imports bitsandbytes
def add_adapters(model: Any, arguments: ModelArguments) -> Any:
    """Return the model inside peft's wrapper, in which only the adapters, the pooling and the heads learn.

    `model` is a `SixvotesModel` or a `StockModel`.
    """
    from peft import LoraConfig, get_peft_model

    targets: list[str] | str = "all-linear"  # peft knows this word only by itself, and not in a list
    if arguments.lora_target_modules != [targets]:
        targets = arguments.lora_target_modules
        _check_target_modules(model, targets)
    # The modules beside the encoder train in full. A `StockModel` has them all inside its `classifier`.
    parent = getattr(model, "classifier", model)
    prefix = "" if parent is model else "classifier."
    fully_trained = []
    for name, part in parent.named_children():
        if part is not model.encoder and any(weights.numel() for weights in part.parameters()):
            fully_trained.append(prefix + name)
    config = LoraConfig(
        r=arguments.lora_rank,
        lora_alpha=arguments.lora_alpha or 2 * arguments.lora_rank,
        lora_dropout=arguments.lora_dropout,
        target_modules=targets,
        exclude_modules=rf"({'|'.join(fully_trained)})(\..*)?",
        modules_to_save=fully_trained,
    )
    # On Apple's GPU, attention refuses dropout where no input needs a gradient, as below the lowest adapter.
    model.encoder.enable_input_require_grads()
    if model.encoder.dtype != torch.float32:
        # The hook's handle is kept on the encoder, where `AdaptedPredictor` finds it and removes the hook.
        model.encoder.widening = model.encoder.register_forward_hook(_widen)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it for GPT-2's layers by itself
            return get_peft_model(model, config)
    except ValueError as error:
        raise SixvotesError(f"--lora_target_modules: {error}") from None


def _check_target_modules(model: Any, targets: list[str]) -> None:
    """Refuse a target that names no module. peft would pass over it, as long as another one matches."""
    layers = {name.rpartition(".")[2] for name, module in model.encoder.named_modules() if hasattr(module, "weight")}
    for target in targets:
        if not any(f".{name}".endswith(f".{target}") for name, _ in model.named_modules()):
            known = ", ".join(sorted(layers))
            raise SixvotesError(
                f"--lora_target_modules: the encoder has no {target}. Pass all-linear alone, or some of: {known}."
            )


def _widen(encoder: nn.Module, inputs: Any, outputs: BaseModelOutput) -> None:
    """Cast the encoder's output to fp32, as a forward hook. Outside autocast, the pooling and the heads need that."""
    outputs["last_hidden_state"] = outputs["last_hidden_state"].float()


@without_hub_kernels()
def quantise(encoder: PreTrainedModel, device: torch.device) -> PreTrainedModel:
    """Load the encoder again, onto the device, with its linear layers in QLoRA's four-bit NF4."""
    import_extra("bitsandbytes", "qlora")
    if any(isinstance(module, Conv1D) for module in encoder.modules()):  # they would come back as another layer
        raise SixvotesError(f"A {encoder.config.model_type} cannot be trained in four bits. Leave out --load_in_4bit.")
    config = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=encoder.dtype,
        llm_int8_skip_modules=[],  # an encoder has no output layer to spare
    )
    quantised = type(encoder).from_pretrained(
        None,  # from memory, since the encoder may have lost layers, gained tokens, or come out of a sixvotes model
        config=encoder.config,
        state_dict=encoder.state_dict(),
        dtype=encoder.dtype,
        quantization_config=config,
        device_map={"": device},
        use_kernels=False,
    )
    for module in quantised.modules():
        # With this switch on, bitsandbytes would repack a layer's weights for good at the first evaluation.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False  # type: ignore[assignment]
    return quantised


class AdaptedPredictor(TorchPredictor):
    """Answers on the device with the adapters apart, as in training. They are merged only for saving, on the CPU."""

    def save(self, folder: Path) -> None:
        if hasattr(self.model, "merge_and_unload"):  # or else an earlier call has merged them
            self._merge_adapters()
        super().save(folder)

    @without_hub_kernels()
    @silencing_transformers()
    def _merge_adapters(self) -> None:
        encoder = self.model.cpu().encoder
        if getattr(encoder, "is_quantized", False):
            encoder.dequantize()
        if hasattr(encoder, "widening"):
            encoder.widening.remove()
        dtype = encoder.dtype if encoder.num_parameters() >= LARGE_MODEL else torch.float32
        for weights in self.model.parameters():  # `model.to` would also round buffers, such as rotary frequencies
            weights.data = weights.data.to(dtype)
        self.model = self.model.merge_and_unload()
        self.config.encoder_config.dtype = dtype
