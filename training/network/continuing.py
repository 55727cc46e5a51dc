"""Start from a finished sixvotes model: keep its encoder, its pooling, and the heads that mean the same.

The **earlier** model is the finished one that --model_name_or_path names. The new model is built around its encoder
before anything here runs. A head has no module of its own: it is some rows of the one output layer, `model.heads`.
The earlier tasks that the new data lacks get no head now. `kept_tasks.py` adds them after training.
"""

import logging
from collections.abc import Collection
from typing import Any

import torch

from ...modeling.heads import VotesHead
from ...modeling.modeling_sixvotes import SixvotesModel
from ...modeling.stock import StockModel

logger = logging.getLogger(__name__)


@torch.no_grad()
def carry_over(earlier: Any, model: Any) -> None:
    """Copy the earlier model's pooling and heads into the new model, as far as they fit, and log what was kept.

    Each of the two is a `SixvotesModel` or a `StockModel`. The calibration and the thresholds are not copied, since
    they fit only the earlier weights. A `StockModel` is the exception: its calibration is part of its classifier.
    """
    old = earlier.config
    new = model.config
    new.base_model = new.base_model or old.base_model
    new.has_trimmed_vocabulary = old.has_trimmed_vocabulary
    if old.context_columns and not new.context_columns:
        logger.warning("warning: the earlier model read context. Without --context_column, this one will not.")
    is_same_kind = type(earlier) is type(model)
    if is_same_kind and isinstance(model, StockModel) and old.heads == new.heads:
        model.load_state_dict(earlier.state_dict())
        logger.info("Continuing with the earlier encoder and classifier.")
        return
    has_our_heads = is_same_kind and isinstance(model, SixvotesModel)
    if has_our_heads and old.pooling == new.pooling:
        model.pooling.load_state_dict(earlier.pooling.state_dict())
        _copy_heads(earlier, model)
        return
    remedy = f" To keep its heads, pass --pooling {old.pooling}." if has_our_heads else ""
    logger.warning("warning: the earlier model has another pooling or head, so only its encoder is kept.%s", remedy)


def _copy_heads(earlier: SixvotesModel, model: SixvotesModel) -> None:
    sources = _matching_heads(earlier, model)
    kept = []
    for name, source in sources.items():
        old_rows = _rows(earlier)[source]
        new_rows = _rows(model)[name]
        has_reversed_labels = {_harmless_column(earlier, source), _harmless_column(model, name)} == {0, 1}
        is_same_task = name == source and _has_same_classes(earlier, model, name)
        # A vote head's columns count the votes for the second label. If that is the harmful label in one task and the
        # harmless label in the other, k votes in one are `size - 1 - k` votes in the other.
        if has_reversed_labels and not is_same_task:
            old_rows = old_rows.flip(0)
        # Under LoRA the earlier model is loaded in half precision, and the heads learn in full.
        model.heads.weight[new_rows] = earlier.heads.weight[old_rows].float()
        model.heads.bias[new_rows] = earlier.heads.bias[old_rows].float()
        kept.append(name if name == source else f"{source} as {name}")
    logger.info("Continuing with the earlier encoder and pooling. Heads kept: %s.", ", ".join(kept) or "none")
    _warn_of_dropped_heads(earlier, model, copied=sources.values())


def _has_same_classes(earlier: SixvotesModel, model: SixvotesModel, head: str) -> bool:
    return earlier.named_heads[head].classes == model.named_heads[head].classes


def _warn_of_dropped_heads(earlier: SixvotesModel, model: SixvotesModel, copied: Collection[str]) -> None:
    """Warn of the earlier heads that are neither `copied` now nor added after training."""
    dropped = [name for name, head in earlier.named_heads.items() if head.size and name not in copied]
    # `_tasks_to_keep` in kept_tasks.py keeps the other tasks if the models share some, and define those alike.
    shared = [name for name, head in model.named_heads.items() if name == head.task and name in earlier.named_heads]
    keeps_other_tasks = shared and all(_has_same_classes(earlier, model, name) for name in shared)
    if dropped and not keeps_other_tasks:
        logger.warning(
            "warning: the earlier model's heads for %s are dropped, since this data has no such task. To continue "
            "one, give the data its name and labels, with --label_column TASK=COLUMN or --tasks_file.",
            ", ".join(dropped),
        )


def _matching_heads(earlier: SixvotesModel, model: SixvotesModel) -> dict[str, str]:
    """Map each new head to the earlier head that it starts from, if there is one.

    That is the head of the same task. Besides, each model's first task that asks whether a post is harmful is taken
    for the same question, whatever it and its labels are called.
    """
    sources = {}
    # Two heads are the same if all their fields are, except `resolution`, the size of the panel that they report on.
    any_panel = {"resolution": 0}
    for name, head in model.named_heads.items():
        old = earlier.named_heads.get(name)
        if head.size and old and vars(head) | any_panel == vars(old) | any_panel:
            sources[name] = name
    source = _first_head_of_harm(earlier, taken=sources)
    target = _first_head_of_harm(model, taken=sources)
    if source and target and earlier.named_heads[source].size == model.named_heads[target].size:
        sources[target] = source
    return sources


def _first_head_of_harm(model: SixvotesModel, taken: Collection[str]) -> str | None:
    """Name the model's first vote head whose task has a harmless label. Return None if it is missing or `taken`."""
    for name, head in model.named_heads.items():
        if type(head) is VotesHead and _harmless_column(model, name) is not None:
            return None if name in taken else name
    return None


def _harmless_column(model: SixvotesModel, head: str) -> int | None:
    """Return the index of the harmless label of a head's task, or None if it is not known which label that is."""
    return model.config.harmless_column(model.named_heads[head].task)


def _rows(model: SixvotesModel) -> dict[str, torch.Tensor]:
    """Return each head's rows of the output layer."""
    sizes = [head.size for head in model.named_heads.values()]
    return dict(zip(model.named_heads, torch.arange(model.heads.out_features).split(sizes), strict=True))
