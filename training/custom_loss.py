"""A user's loss of logits and labels, in place of each task's built-in loss."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from ..errors import SixvotesError
from ..modeling.heads import GroupsHead, Head, SigmoidHead, VotesHead
from ..modeling.losses import head_loss

# It takes the logits and the annotators' shares, both as [post, label], and returns a loss as [post].
TaskLoss = Callable[[Tensor, Tensor], Tensor]


def check_task_loss(loss: object) -> None:
    """Refuse what cannot serve as a `TaskLoss`, such as a class in place of its instance."""
    if isinstance(loss, type) or not callable(loss):
        raise SixvotesError(f"loss takes a function or an instance of nn.Module, not {loss!r}.")
    if isinstance(loss, torch.nn.Module) and any(parameter.requires_grad for parameter in loss.parameters()):
        raise SixvotesError("A loss's own parameters would be neither trained nor saved. Make them buffers.")


def custom_head_loss(task_loss: TaskLoss, head: Head, logits: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    """Do what `modeling.losses.head_loss` does, with `task_loss` in place of the built-in loss.

    Returns:
        The weighted loss of each post, as [post].
    """
    values = targets["values"]
    weights = targets["weights"]
    if isinstance(head, GroupsHead):  # annotator groups are no task, so they keep the built-in loss
        return head_loss(head, logits, targets)
    if isinstance(head, VotesHead):
        # Its columns are numbers of votes, not labels. The logarithms of the labels' shares serve as logits.
        shares, _ = head.shares_and_votes({}, {head.name: logits})
        return _weighted_loss(task_loss, shares.clamp_min(1e-30).log(), targets["shares"], weights[:, 0])
    if not isinstance(head, SigmoidHead):  # a post's weight is the mean of its labels' weights, by their shares
        return _weighted_loss(task_loss, logits, values, (weights * values).sum(dim=-1))
    # Each label is a question of its own, whose two answers are lacking the label and having it.
    answers = torch.stack([torch.zeros_like(logits), logits], dim=-1)
    shares = torch.stack([1 - values, values], dim=-1)
    total = logits.new_zeros(len(logits))
    for label in range(logits.shape[1]):
        total = total + _weighted_loss(task_loss, answers[:, label], shares[:, label], weights[:, label])
    return total


def _weighted_loss(task_loss: TaskLoss, logits: Tensor, shares: Tensor, weights: Tensor) -> Tensor:
    """Call the loss on the posts that have a label.

    Args:
        task_loss: The user's loss.
        logits: [post, label].
        shares: [post, label].
        weights: [post]. It is zero for a post without a label.

    Returns:
        Each post's loss times its weight, as [post].
    """
    has_label = weights > 0
    count = int(has_label.sum())
    if not count:
        return logits.sum(dim=-1) * 0  # distributed training needs a gradient for every parameter
    losses = task_loss(logits[has_label], shares[has_label].to(logits))
    if not isinstance(losses, Tensor) or losses.shape != (count,):
        found = f"the shape {list(losses.shape)}" if isinstance(losses, Tensor) else f"a {type(losses).__name__}"
        raise SixvotesError(
            f"The loss must return a tensor with one number for each post, here of shape [{count}], but it returned "
            f'{found}. Sum over the labels and not over the posts; torch\'s own losses need reduction="none".'
        )
    return weights * torch.zeros_like(weights).masked_scatter(has_label, losses.to(weights))
