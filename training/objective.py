"""A corpus as the columns that the losses read, and the loss of a batch: each head's own, mixed with any extra ones.

A head's columns are named HEAD:TARGET, and may be ragged. An extra loss has one column, NAME_target.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..data_prep.corpus import Corpus
from ..errors import SixvotesError
from ..modeling.heads import Head, Logits, split_logits
from .targets import LEARNERS, VOTE_CLASSES_PANEL, TaskLoss
from .teacher import PREFIX, teacher_loss

Columns = dict[str, list[Any]]
Batch = Mapping[str, Tensor]

NO_TARGET = -1


@dataclass(frozen=True)
class ExtraLoss:
    """A loss beside the heads' own. The setting NAME_weight is its share of the whole loss."""

    targets: Callable[[Corpus, str], np.ndarray]  # from a corpus and the first task: a number per item, or NO_TARGET
    loss: Callable[[Any, Tensor, Any], Tensor]  # from the model's outputs, the batch's targets and the settings


def contrast_classes(corpus: Corpus, task: str) -> np.ndarray:
    """Return each item's class: round(6 * YES share), or the hard label in a task with no YES."""
    gold, scheme = corpus.gold[task], corpus.tasks[task].scheme
    if scheme.binary or scheme.hierarchical:
        classes = np.round(VOTE_CLASSES_PANEL * gold.yes / np.maximum(gold.voters, 1))
        return np.where(gold.voters > 0, classes, NO_TARGET).astype(int)
    return np.where(gold.has_hard, gold.hard.argmax(axis=1), NO_TARGET)


def contrastive_loss(outputs: Any, classes: Tensor, settings: Any) -> Tensor:
    """Return Khosla et al.'s loss, as a mean over the items that have a positive."""
    unit = functional.normalize(outputs["features"][classes != NO_TARGET].float(), dim=-1)
    classes = classes[classes != NO_TARGET]
    others = ~torch.eye(len(classes), dtype=torch.bool, device=classes.device)
    positives = (classes[:, None] == classes) & others
    similarity: Tensor = (unit @ unit.T).float() / settings.contrastive_temperature
    log_chances = similarity.masked_fill(~others, -1e9).log_softmax(dim=-1)
    per_item = -(log_chances * positives).sum(dim=-1) / positives.sum(dim=-1).clamp_min(1)
    return per_item.sum() / positives.any(dim=-1).sum().clamp_min(1)


EXTRA_LOSSES = {
    "contrastive": ExtraLoss(contrast_classes, contrastive_loss),
}


def extra_weights(settings: Any) -> dict[str, float]:
    return {name: weight for name in EXTRA_LOSSES if (weight := getattr(settings, f"{name}_weight"))}


def target_columns(corpus: Corpus, heads: dict[str, Head], mode: str, class_weight_power: float = 0) -> Columns:
    columns: Columns = {}
    for name, head in heads.items():
        for target, rows in LEARNERS[type(head)](head).targets(corpus, mode, class_weight_power).items():
            columns[f"{name}:{target}"] = [np.asarray(row, dtype=np.float32) for row in rows]
    first_task = next(iter(heads.values())).task
    for name, extra in EXTRA_LOSSES.items():
        columns[f"{name}_target"] = extra.targets(corpus, first_task).tolist()
    return columns


def padded(rows: list[Any]) -> list[list[float]]:
    """Pad a head's column to one width with zeros, which as weights teach nothing."""
    width = max(map(len, rows))
    return [[*row, *[0.0] * (width - len(row))] for row in rows]


def head_losses(
    logits: Logits, heads: dict[str, Head], batch: Batch, task_loss: TaskLoss | None = None
) -> dict[str, Tensor]:
    """Return each head's loss as a mean over all items of the batch, so that an item weighs the same in any batch."""
    losses = {}
    for name, head in heads.items():
        targets = {key.partition(":")[2]: column for key, column in batch.items() if key.startswith(f"{name}:")}
        learner = LEARNERS[type(head)](head)
        if task_loss is None:
            losses[name] = learner.loss(logits[name], targets).mean()
        else:
            losses[name] = learner.user_loss(task_loss, logits[name], targets).mean()
    return losses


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
        parts[f"{name}_loss"] = EXTRA_LOSSES[name].loss(outputs, batch[f"{name}_target"], settings)
        loss = (1 - weight) * loss + weight * parts[f"{name}_loss"]
    return loss, parts


def adversarial_step(step: Callable[[], Tensor], embeddings: nn.Module, distance: float) -> Tensor:
    """Take a step's gradient twice: as it is, and with the word vectors moved the way that raises the loss most.

    This follows Miyato, Dai and Goodfellow (2017), with one distance for the whole batch.

    Args:
        step: Runs the forward and the backward pass on the batch, and returns the loss.
        embeddings: The layer that turns the batch's token ids into word vectors.
        distance: The L2 norm of the move.

    Returns:
        The sum of the two losses, whose gradient has been accumulated.
    """
    # By the tokens that were looked up: long posts are encoded a few pieces at a time, and again for the backward pass.
    shifts: dict[str, Tensor] = {}

    def move(layer: nn.Module, inputs: tuple[Tensor], vectors: Tensor) -> Tensor:
        tokens = str(inputs[0].tolist())
        if tokens not in shifts:  # its gradient is that of the vectors, even where the table is frozen
            shifts[tokens] = torch.zeros_like(vectors, dtype=torch.float32, requires_grad=True)
        return vectors + shifts[tokens].to(vectors.dtype)

    with embeddings.register_forward_hook(move):
        clean = step()
        # fp16 overflows at times, and the Trainer then skips the step.
        uphill = {tokens: shift.grad.nan_to_num(0, 0, 0) for tokens, shift in shifts.items() if shift.grad is not None}
        if not uphill:
            raise SixvotesError("--adversarial_distance cannot reach this encoder's word vectors. Leave it out.")
        norm = nn.utils.get_total_norm(uphill.values()).clamp_min(1e-12)
        for tokens, gradient in uphill.items():
            shifts[tokens] = distance * gradient / norm
        return clean + step()
