"""LoRA adapters on the encoder. The pooling and the heads train in full."""

import warnings
from typing import Any

from ...errors import SixvotesError
from ..settings.flags import ModelArguments


def add_adapters(model: Any, arguments: ModelArguments) -> Any:
    from peft import LoraConfig, get_peft_model

    targets = arguments.lora_target_modules
    parent = getattr(model, "classifier", model)
    prefix = "" if parent is model else "classifier."
    heads = [
        prefix + name
        for name, part in parent.named_children()
        if part is not model.encoder and any(p.numel() for p in part.parameters())
    ]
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
