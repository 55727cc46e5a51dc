"""The losses, as plain functions of tensors. `training/targets.py` makes their targets from the votes.

Only training needs this file, so it is not copied into checkpoints.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from .heads import GroupsHead, Head, Logits, SigmoidHead, VotesHead

NO_CLASS = -1  # a post with this class takes no part in the contrastive loss
_SMALLEST_PROBABILITY = 1e-7

HeadLoss = Callable[[Head, Tensor, Mapping[str, Tensor]], Tensor]


def cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """Compute the cross entropy against hard or soft labels: `-sum_c w_c y_c log softmax(logits)_c`.

    Args:
        logits: [post, class].
        targets: [post, class]. Each row is one-hot, or the shares of the votes.
        weights: [post, class], or one number.

    Returns:
        The loss of each post, as [post].
    """
    return -(weights * targets * logits.log_softmax(dim=-1)).sum(dim=-1)


def binary_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Compute the loss of a multi-label task: `-sum_c w_c (y_c log p_c + (1 - y_c) log(1 - p_c))`.

    Args:
        logits: [post, label]. Their sigmoid is p.
        targets: [post, label]. The share of the voters who chose each label.
        weights: [post, label].

    Returns:
        The loss of each post, as [post].
    """
    per_label = functional.binary_cross_entropy_with_logits(logits, targets.to(logits), reduction="none")
    return (weights * per_label).sum(dim=-1)


def vote_likelihood_loss(logits: Tensor, likelihoods: Tensor) -> Tensor:
    """Compute the negative log likelihood of the votes: `-log sum_k softmax(logits)_k P(votes | k)`.

    k is the number of YES votes in a hidden panel, or a post's hidden level in the annotator model. If the whole
    panel has voted, `likelihoods` is one-hot, and this is Chen and Qi's cross entropy over seven classes.

    Args:
        logits: [post, k].
        likelihoods: [post, k]. The probability of the observed votes, given k.

    Returns:
        The loss of each post, as [post].
    """
    return -(logits.log_softmax(dim=-1) + likelihoods.log()).logsumexp(dim=-1)


def supervised_contrastive_loss(features: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Compute the supervised contrastive loss (SCL) of Khosla et al. (2020), equation 2, as Chen and Qi use it.

        L_i = -mean_{p in P(i)} log( exp(z_i . z_p / temperature) / sum_{a != i} exp(z_i . z_a / temperature) )

    z are the L2-normalised features. The positives P(i) are the batch's other posts of the same class.

    Args:
        features: [post, hidden size].
        labels: [post]. Each post's class, or NO_CLASS.
        temperature: A lower one pushes harder against the nearest negatives.

    Returns:
        The mean of L_i over the posts that have a positive, as a scalar. It is zero if no post has one.
    """
    has_class = labels != NO_CLASS
    z = functional.normalize(features[has_class].float(), dim=-1)
    labels = labels[has_class]
    is_other = ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    is_positive = (labels[:, None] == labels) & is_other

    similarity = (z @ z.T).float() / temperature
    log_probabilities = similarity.masked_fill(~is_other, -1e9).log_softmax(dim=-1)
    per_post = -(log_probabilities * is_positive).sum(dim=-1) / is_positive.sum(dim=-1).clamp_min(1)
    return per_post.sum() / is_positive.any(dim=-1).sum().clamp_min(1)


def distillation_loss(student: Tensor, teacher: Tensor, multi_label: bool) -> Tensor:
    """Compute the cross entropy of a student's probabilities against a teacher's: `-sum_c t_c log s_c`.

    Args:
        student: Probabilities, as [post, class].
        teacher: Probabilities, as [post, class].
        multi_label: Whether each class is a question of its own, which adds `-(1 - t_c) log(1 - s_c)`.

    Returns:
        The loss of each post, as [post].
    """
    loss = -teacher * student.clamp_min(_SMALLEST_PROBABILITY).log()
    if multi_label:
        loss = loss - (1 - teacher) * (1 - student).clamp_min(_SMALLEST_PROBABILITY).log()
    return loss.sum(dim=-1)


def head_loss(head: Head, logits: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    """Compute the loss that suits the kind of head.

    Args:
        head: The head.
        logits: The head's logits, as [post, column].
        targets: What `training.targets.head_targets` gives for this head, with a row for each post.

    Returns:
        The weighted loss of each post, as [post].
    """
    values = targets["values"]
    weights = targets["weights"]
    if isinstance(head, GroupsHead):  # a post lists only the groups that voted on it
        logits = logits.gather(1, targets["columns"].long())
    if isinstance(head, SigmoidHead):
        return binary_cross_entropy(logits, values, weights)
    if not isinstance(head, VotesHead):
        return cross_entropy(logits, values, weights)
    loss = vote_likelihood_loss(logits, values)
    if "exceeds_panel" in targets:  # with more voters than the panel has, `values` is a distribution over k
        loss = torch.where(targets["exceeds_panel"][:, 0] > 0, cross_entropy(logits, values), loss)
    return weights[:, 0] * loss


def head_losses(
    logits: Logits, heads: dict[str, Head], batch: Mapping[str, Tensor], loss: HeadLoss = head_loss
) -> dict[str, Tensor]:
    """Compute each head's loss, as a mean over all posts, so that a post weighs the same in any batch.

    Args:
        logits: Each head's logits, as [post, column].
        heads: The heads, by name.
        batch: Holds each head's targets under the keys `HEAD:TARGET`, such as `task1:values`.
        loss: The function that gives a head's loss for each post.

    Returns:
        A scalar for each head.
    """
    losses = {}
    for name, head in heads.items():
        prefix = f"{name}:"
        targets = {key.removeprefix(prefix): column for key, column in batch.items() if key.startswith(prefix)}
        losses[name] = loss(head, logits[name], targets).mean()
    return losses
