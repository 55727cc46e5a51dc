"""Optimizer groups with layer-wise learning-rate decay."""

import re
from typing import Any

from torch import nn

from ...errors import SixvotesError

_LAYER = re.compile(r"(?:^|\.)(?:layer|layers|h|blocks?)\.(\d+)\.")
_EMBEDDING = re.compile(r"embed|(?:^|\.)w[tp]e\.")


def layer_count(model: nn.Module) -> int:
    matches = [_LAYER.search(name) for name, _ in model.named_parameters()]
    return max((int(match[1]) + 1 for match in matches if match), default=0)


def depth_of(name: str, layers: int) -> int:
    """Return a parameter's layer, counted from 1. Embeddings are at 0, and a final norm is in the top layer."""
    if found := _LAYER.search(name):
        return int(found[1]) + 1
    return 0 if _EMBEDDING.search(name) else layers


def parameter_groups(
    model: Any, encoder_rate: float, head_rate: float, layer_decay: float, weight_decay: float
) -> list[dict[str, Any]]:
    """Group the parameters by depth, top layer first, because the Trainer logs the first group's rate.

    Vectors, such as biases and norms, get no weight decay.
    """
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
