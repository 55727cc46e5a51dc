"""The likelihood of the votes, and the supervised contrastive loss."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from ...modeling.heads import Head, head_name


def vote_loss(logits: Tensor, target: Tensor, panel_is_sample: Tensor) -> Tensor:
    """Per item. `target[k]` is the chance of the observed votes given k, or of k given more voters than a panel."""
    log_votes = logits.log_softmax(dim=-1)
    likelihood = (log_votes + target.log()).logsumexp(dim=-1)
    return -torch.where(panel_is_sample > 0, (target * log_votes).sum(dim=-1), likelihood)


def head_losses(logits: Mapping[str, Tensor], heads: list[Head], labels: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each head's loss as a mean over all items of the batch, so an item weighs the same in any company."""
    widths = [logits[head_name(head)].shape[1] for head in heads]
    parts = zip(heads, labels["targets"].split(widths, 1), labels["weights"].split(widths, 1), strict=True)
    losses = {}
    for index, (head, target, weight) in enumerate(parts):
        own = logits[head_name(head)]
        if head["kind"] == "votes":
            loss = weight[:, 0] * vote_loss(own, target, labels["panel_is_sample"][:, index])
        elif head["kind"] in ("softmax", "sum"):
            loss = -(weight * target * own.log_softmax(dim=-1)).sum(dim=-1)
        else:
            loss = (weight * functional.binary_cross_entropy_with_logits(own, target, reduction="none")).sum(dim=-1)
        losses[head_name(head)] = loss.mean()
    return losses


def contrastive_loss(features: Tensor, classes: Tensor, temperature: float) -> Tensor:
    """Khosla et al.'s loss, as a mean over the items that have a positive. Items of class -1 take no part."""
    unit = functional.normalize(features[classes >= 0].float(), dim=-1)
    classes = classes[classes >= 0]
    others = ~torch.eye(len(classes), dtype=torch.bool, device=classes.device)
    positives = (classes[:, None] == classes) & others
    similarity = (unit @ unit.T).float() / temperature
    log_chances = similarity.masked_fill(~others, -1e9).log_softmax(dim=-1)
    per_item = -(log_chances * positives).sum(dim=-1) / positives.sum(dim=-1).clamp_min(1)
    return per_item.sum() / positives.any(dim=-1).sum().clamp_min(1)
