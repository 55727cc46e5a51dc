"""Start from a finished sixvotes model: keep its encoder, its pooling, and the heads that mean the same."""

import logging
from typing import Any

import torch

from ...modeling.modeling_sixvotes import SixvotesModel
from ...modeling.stock import StockModel

logger = logging.getLogger(__name__)


@torch.no_grad()
def carry_over(earlier: Any, model: Any) -> None:
    """Calibration and thresholds stay behind: they were fitted to the earlier weights."""
    old, new = earlier.config, model.config
    new.base_model = new.base_model or old.base_model
    new.has_trimmed_vocabulary = old.has_trimmed_vocabulary
    if old.context_columns and not new.context_columns:
        logger.warning("warning: the earlier model read context. Without --context_column, this one will not.")
    if isinstance(earlier, StockModel) and isinstance(model, StockModel) and old.heads == new.heads:
        model.load_state_dict(earlier.state_dict())
        logger.info("Continuing with the earlier encoder and classifier.")
        return
    if not (isinstance(earlier, SixvotesModel) and isinstance(model, SixvotesModel) and old.pooling == new.pooling):
        logger.warning("warning: the earlier model has another pooling or head, so only its encoder is kept.")
        return
    model.pooling.load_state_dict(earlier.pooling.state_dict())
    kept, used = [], []
    for name, head, rows in zip(model.named_heads, model.config.heads, _rows(model), strict=True):
        for old_head, old_rows in zip(earlier.config.heads, _rows(earlier), strict=True):
            if head["size"] and {**head, "resolution": 0} == {**old_head, "resolution": 0}:
                model.heads.weight[rows] = earlier.heads.weight[old_rows]
                model.heads.bias[rows] = earlier.heads.bias[old_rows]
                kept.append(name)
                used.append(old_head)
    logger.info("Continuing with the earlier encoder and pooling. Heads kept: %s.", ", ".join(kept) or "none")
    heads = zip(earlier.named_heads, old.heads, strict=True)
    if dropped := [name for name, head in heads if head["size"] and head not in used]:
        logger.warning(
            "warning: the earlier model's heads for %s are dropped, since this data has no such task. To continue "
            "one, give the data its name and labels, with --label_column TASK=COLUMN or --tasks_file.",
            ", ".join(dropped),
        )


def _rows(model: SixvotesModel) -> tuple[torch.Tensor, ...]:
    return tuple(torch.arange(model.heads.out_features).split([head["size"] for head in model.config.heads]))
