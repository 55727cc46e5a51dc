"""The loss of a batch: each head's own, mixed with any extra losses."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...modeling.heads import Head, Logits, split_logits
from .learners import LEARNERS, TaskLoss
from .teaching import PREFIX, teacher_loss

Batch = Mapping[str, Tensor]


def head_losses(
    logits: Logits, heads: dict[str, Head], batch: Batch, task_loss: TaskLoss | None = None
) -> dict[str, Tensor]:
    """Return each head's loss as a mean over all items of the batch, so that an item weighs the same in any batch."""
    losses = {}
    for name, head in heads.items():
        targets = {key.partition(":")[2]: column for key, column in batch.items() if key.startswith(f"{name}:")}
        learner = LEARNERS[head.kind](head)
        if task_loss is not None and head.output == "scores":
            losses[name] = learner.user_loss(task_loss, logits[name], **targets).mean()
        else:
            losses[name] = learner.loss(logits[name], **targets).mean()
    return losses


def contrastive_loss(features: Tensor, classes: Tensor, temperature: float) -> Tensor:
    """Return Khosla et al.'s loss, as a mean over the items that have a positive. Items of class -1 take no part."""
    unit = functional.normalize(features[classes >= 0].float(), dim=-1)
    classes = classes[classes >= 0]
    others = ~torch.eye(len(classes), dtype=torch.bool, device=classes.device)
    positives = (classes[:, None] == classes) & others
    similarity = (unit @ unit.T).float() / temperature
    log_chances = similarity.masked_fill(~others, -1e9).log_softmax(dim=-1)
    per_item = -(log_chances * positives).sum(dim=-1) / positives.sum(dim=-1).clamp_min(1)
    return per_item.sum() / positives.any(dim=-1).sum().clamp_min(1)


# Each takes the model's outputs, the batch and the settings. The setting NAME_weight is its share of the loss.
EXTRA_LOSSES: dict[str, Callable[[Any, Batch, Any], Tensor]] = {
    "contrastive": lambda outputs, batch, settings: contrastive_loss(
        outputs["features"], batch["contrast_class"], settings.contrastive_temperature
    ),
}


def extra_weights(settings: Any) -> dict[str, float]:
    return {name: weight for name in EXTRA_LOSSES if (weight := getattr(settings, f"{name}_weight"))}


def batch_loss(
    outputs: Any, heads: dict[str, Head], batch: Batch, settings: Any, task_loss: TaskLoss | None = None
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss, and its parts by the names under which they are logged."""
    logits = split_logits(outputs["head_logits"], heads, {})
    by_head = head_losses(logits, heads, batch, task_loss)
    weighted = [part * (settings.child_loss_weight if heads[name].parent else 1) for name, part in by_head.items()]
    loss = torch.stack(weighted).sum()
    parts = {"task_loss": loss, **{f"{name}_head_loss": part for name, part in by_head.items()}}
    if any(key.startswith(PREFIX) for key in batch):
        parts["teacher_loss"] = teacher_loss(logits, heads, batch, settings.child_loss_weight)
        loss = (1 - settings.teacher_weight) * loss + settings.teacher_weight * parts["teacher_loss"]
    for name, weight in extra_weights(settings).items():
        parts[f"{name}_loss"] = EXTRA_LOSSES[name](outputs, batch, settings)
        loss = (1 - weight) * loss + weight * parts[f"{name}_loss"]
    return loss, parts
