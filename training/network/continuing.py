"""Start from a finished sixvotes model: keep its encoder, its pooling, and the heads that mean the same."""

import logging

import torch

from ...inference.backends.torch_backend import Network
from ...modeling.heads import head_name
from ...modeling.modeling_sixvotes import SixvotesModel
from ...modeling.stock import StockModel

logger = logging.getLogger(__name__)


@torch.no_grad()
def carry_over(earlier: Network, model: Network) -> None:
    """Calibration and thresholds stay behind: they were fitted to the earlier weights."""
    old, new = earlier.config, model.config
    new.trained_earlier_on = list(dict.fromkeys([*old.trained_earlier_on, *old.trained_on]))
    new.trained_on_sample |= old.trained_on_sample
    if isinstance(earlier, StockModel) and isinstance(model, StockModel) and old.heads == new.heads:
        model.load_state_dict(earlier.state_dict())
        logger.info("Continuing with the earlier encoder and classifier.")
        return
    if not (isinstance(earlier, SixvotesModel) and isinstance(model, SixvotesModel) and old.pooling == new.pooling):
        logger.info("The earlier model has another pooling or head, so only its encoder is kept.")
        return
    model.pooling.load_state_dict(earlier.pooling.state_dict())
    kept = []
    for head, rows in zip(model.config.heads, _rows(model), strict=True):
        for old_head, old_rows in zip(earlier.config.heads, _rows(earlier), strict=True):
            if head["size"] and {**head, "resolution": 0} == {**old_head, "resolution": 0}:
                model.heads.weight[rows] = earlier.heads.weight[old_rows]
                model.heads.bias[rows] = earlier.heads.bias[old_rows]
                kept.append(head_name(head))
    logger.info("Continuing with the earlier encoder and pooling. Heads kept: %s.", ", ".join(kept) or "none")


def _rows(model: SixvotesModel) -> tuple[torch.Tensor, ...]:
    return tuple(torch.arange(model.heads.out_features).split([head["size"] for head in model.config.heads]))
