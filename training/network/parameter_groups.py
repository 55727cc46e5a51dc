"""Optimizer groups with layer-wise learning-rate decay."""

import re
from typing import Any

from torch import nn

from ...errors import SixvotesError

_LAYER = re.compile(r"(?:^|\.)(?:layer|layers|h|blocks?)\.(\d+)\.")
_EMBEDDING = re.compile(r"embed|(?:^|\.)w[tp]e\.")


def layer_count(model: nn.Module) -> int:
    return 1 + max(
        (int(found[1]) for name, _ in model.named_parameters() if (found := _LAYER.search(name))), default=-1
    )


def depth_of(name: str, layers: int) -> int:
    """0 for the embeddings, l for layer l counted from 1, and the top layer's for a final norm."""
    if found := _LAYER.search(name):
        return int(found[1]) + 1
    return 0 if _EMBEDDING.search(name) else layers


def parameter_groups(
    model: Any, encoder_rate: float, head_rate: float, layer_decay: float, weight_decay: float
) -> list[dict[str, Any]]:
    """Top first, because the Trainer logs the first group's rate. Vectors, such as biases and norms, do not decay."""
    layers = layer_count(model)
    if layer_decay < 1 and not layers:
        raise SixvotesError("This encoder's layers could not be told apart by name. Pass --layer_decay 1.")
    in_encoder = set(model.encoder.parameters())
    members: dict[tuple[int, bool], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            depth = depth_of(name, layers) if parameter in in_encoder else -1
            members.setdefault((depth, parameter.ndim > 1), []).append(parameter)
    return [
        {
            "name": ("heads" if depth < 0 else f"depth_{depth}") + ("" if decays else "_no_decay"),
            "params": members[depth, decays],
            "lr": head_rate if depth < 0 else encoder_rate * layer_decay ** (layers - depth),
            "weight_decay": weight_decay if decays else 0.0,
        }
        for depth, decays in sorted(members, reverse=True)
    ]
