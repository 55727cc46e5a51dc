"""An encoder with fewer layers."""

import logging
from typing import Any

import numpy as np
from torch import nn

from ...errors import SixvotesError

logger = logging.getLogger(__name__)


def keep_layers(encoder: Any, count: int) -> None:
    """Keep `count` layers, evenly spread. Where a layer's kind follows from its place, keep the lowest ones."""
    config = encoder.config
    total, kinds = config.num_hidden_layers, getattr(config, "layer_types", None) or ()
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
