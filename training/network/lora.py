"""LoRA adapters on the encoder. The pooling and the heads train in full."""

import warnings
from pathlib import Path
from typing import Any

from ...errors import SixvotesError
from ...inference.backends.torch_backend import TorchPredictor
from ..settings.flags import ModelArguments
from .frozen_weights import restore_plain_layers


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
            dtype = restore_plain_layers(self.model)
            self.model = self.model.merge_and_unload()
            for weights in self.model.parameters():  # `to` would round the rotary frequencies too
                weights.data = weights.data.to(dtype)
            self.config.encoder_config.dtype = dtype
        super().save(folder)
