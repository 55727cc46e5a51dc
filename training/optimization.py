"""An encoder's layers: how fast each learns (layer-wise decay), which are frozen, and which are kept.

Layers are told apart by the names of their parameters. A parameter's **depth** is 0 in the embeddings, and counts the
layers from 1. Any other parameter of the encoder, such as a final norm or MPNet's table of relative positions, has the
depth of the top layer.
"""

import logging
import re
from typing import Any

import numpy as np
from torch import nn
from transformers import PreTrainedModel

from ..errors import SixvotesError
from .arguments import ModelArguments

logger = logging.getLogger(__name__)

# It finds a layer's number, from 0, in names such as `encoder.layer.3.output` and `h.3.mlp`.
_LAYER = re.compile(r"(?:^|\.)(?:layer|layers|h|blocks?)\.(\d+)\.")
_EMBEDDING = re.compile(r"embed|(?:^|\.)(?:wte|wpe|shared)\.")  # GPT-2 has `wte` and `wpe`, and T5 has `shared`
_HEADS = -1  # stands for the depth of what is no part of the encoder


def layerwise_parameter_groups(
    model: Any, encoder_rate: float, head_rate: float, layer_decay: float, weight_decay: float
) -> list[dict[str, Any]]:
    """Group the trainable parameters for layer-wise learning rate decay, as Chen and Qi do.

    Layer l of L learns at `encoder_rate * layer_decay ** (L - l)`. The embeddings count as layer 0.

    Args:
        model: The network, with its `encoder`.
        encoder_rate: The learning rate of the top layer.
        head_rate: The learning rate of the pooling and the heads.
        layer_decay: The factor from one layer to the next lower one.
        weight_decay: It applies to matrices, and not to biases and norms.

    Returns:
        The optimizer's parameter groups. The top layer is first, because the Trainer logs the first group's rate.
    """
    layers = _layer_count(model)
    if layer_decay < 1 and not layers:
        raise SixvotesError("This encoder's layers could not be told apart by name. Pass --layer_decay 1.")
    in_encoder = set(model.encoder.parameters())
    members: dict[tuple[int, bool], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            depth = _depth_of(name, layers) if parameter in in_encoder else _HEADS
            members.setdefault((depth, parameter.ndim > 1), []).append(parameter)

    groups = []
    for depth, is_matrix in sorted(members, reverse=True):
        name = "heads" if depth == _HEADS else f"depth_{depth}"
        rate = head_rate if depth == _HEADS else encoder_rate * layer_decay ** (layers - depth)
        group = {"name": name, "params": members[depth, is_matrix], "lr": rate, "weight_decay": weight_decay}
        if not is_matrix:
            group |= {"name": f"{name}_no_decay", "weight_decay": 0.0}
        groups.append(group)
    return groups


def keep_layers(encoder: PreTrainedModel, count: int) -> None:
    """Remove all but `count` of the encoder's layers, in place. The kept ones are evenly spread.

    Some encoders alternate between kinds of layer, such as local and global attention. A layer's kind follows from its
    place when the model is loaded again, so those keep their lowest layers.
    """
    config = encoder.config
    total = config.num_hidden_layers
    kinds = getattr(config, "layer_types", None) or ()
    stacks = [module for module in encoder.modules() if isinstance(module, nn.ModuleList) and len(module) == total]
    if count > total:
        raise SixvotesError(f"--layers is {count}, but the encoder has {total}. To keep them all, pass --layers 0.")
    if not stacks:
        raise SixvotesError(f"The layers of {config.model_type} cannot be taken apart. Pass --layers 0.")
    highest = count - 1 if len(set(kinds)) > 1 else total - 1
    kept = np.linspace(0, highest, count).astype(int).tolist()
    for place in sorted(set(range(total)) - set(kept), reverse=True):
        del stacks[0][place]
    config.num_hidden_layers = count
    if "layer_types" in vars(config) and kinds:
        config.layer_types = kinds[:count]
    logger.info("Keeping layers %s of %d.", ", ".join(str(place + 1) for place in kept), total)


def _layer_count(model: nn.Module) -> int:
    """Count the layers by their parameters' names. It is 0 if the names follow no known pattern, as in ALBERT."""
    matches = [_LAYER.search(name) for name, _ in model.named_parameters()]
    return max((int(match[1]) + 1 for match in matches if match), default=0)


def _depth_of(name: str, layers: int) -> int:
    """Return a parameter's layer, counted from 1. Embeddings are at 0, and a final norm is in the top layer."""
    if found := _LAYER.search(name):
        return int(found[1]) + 1
    return 0 if _EMBEDDING.search(name) else layers


def freeze_layers(model: Any, arguments: ModelArguments) -> None:
    """Apply --freeze_layers and --freeze_word_embeddings to the model's `encoder`.

    --freeze_layers is a count from 1 up, and a share below that, which is rounded down. Any frozen layer takes the
    embeddings of positions with it. A count freezes the word embeddings too, and a share leaves them to their own flag.

    A frozen layer's attention loses its dropout, which Apple's GPU refuses where no input needs a gradient.
    """
    layers = _layer_count(model)
    wanted = arguments.freeze_layers
    is_count = wanted >= 1
    frozen = int(wanted if is_count else wanted * layers)
    if frozen > layers:
        raise SixvotesError(f"--freeze_layers is {frozen}, but the encoder has {layers} layers.")
    if wanted and not frozen:
        logger.info("--freeze_layers %g of %d layers is less than one, so no layer is frozen.", wanted, layers)
    for name, parameter in model.encoder.named_parameters():
        if frozen and _depth_of(name, layers) <= frozen:
            parameter.requires_grad_(False)
    for name, module in model.encoder.named_modules():
        layer = _LAYER.search(f"{name}.")
        if layer and int(layer[1]) < frozen and "Attention" in type(module).__name__:
            remove_dropout(module, recurse=False)
    model.encoder.get_input_embeddings().requires_grad_(not (arguments.freeze_word_embeddings or is_count))


def remove_dropout(model: nn.Module, recurse: bool = True) -> None:
    """Set the rates of dropout to zero: everywhere in the model, or only in it and its children."""
    for module in model.modules() if recurse else (model, *model.children()):
        if isinstance(module, nn.Dropout):
            module.p = 0.0
        # Some families keep a rate, and call the function.
        for name, value in vars(module).items():
            if "dropout" in name and type(value) is float:
                vars(module)[name] = 0.0
