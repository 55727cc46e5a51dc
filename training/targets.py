"""How votes become a loss: which head a task gets, and for each kind of head, what it learns from an item."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from ..data_prep.corpus import Corpus
from ..data_prep.tasks import Task, ratings_of
from ..errors import SixvotesError
from ..metrics.panel import binomial, hypergeometric
from ..metrics.scheme import Floats
from ..modeling.heads import AnnotatorsHead, GroupsHead, Head, SigmoidHead, SumHead, VotesHead
from .annotator_tables import VoteMatrix, fit_tables, frequent_annotators

VOTE_HEADS = ("panel", "vote_class", "annotators")  # among the values of --heads, here `mode`
VOTE_CLASSES_PANEL = 6  # the vote head has seven classes, or more for a larger panel

Targets = Mapping[str, Any]  # arrays or tensors with a row per item. A row of zero `weights` teaches nothing.
# A user's loss takes the logits and the annotators' shares, both as [post, label], and returns a loss for each post.
TaskLoss = Callable[[Tensor, Tensor], Tensor]


def design_heads(tasks: Sequence[Task], mode: str, corpus: Corpus) -> list[dict[str, Any]]:
    """Return the config's `heads`: one for each task, and then one for each task that has annotator groups."""
    heads = []
    for task in tasks:
        heads.append({"task": task.name, "classes": list(task.classes), **_design_head(task, tasks, mode, corpus)})
    for name, groups in corpus.groups.items():
        if any(task.name == name for task in tasks):
            classes = list(groups)
            heads.append({"task": name, "classes": classes, "kind": "groups", "size": len(classes)})
    return heads


def _design_head(task: Task, tasks: Sequence[Task], mode: str, corpus: Corpus) -> dict[str, Any]:
    """Return the first kind of head that suits the task, with the head's size and the fields of its class."""
    panel_size = task.scheme.panel_size
    is_rated = ratings_of(task.classes) and panel_size > 1 and frequent_annotators(corpus, task.name)
    if not task.hierarchical and (mode == "annotators" or (mode == "panel" and is_rated)):
        fitted = fit_tables(corpus, task.name)
        shared = _rounded(fitted.shared)
        tables = {name: _rounded(table) for name, table in fitted.by_annotator.items()}
        return {"kind": "annotators", "size": len(shared), "resolution": panel_size, "shared": shared, "tables": tables}
    if mode in VOTE_HEADS and task.scheme.binary:
        voters = max(VOTE_CLASSES_PANEL, panel_size)
        return {"kind": "votes", "size": voters + 1, "resolution": panel_size if mode == "panel" else voters}
    finer = {other.refines: other for other in tasks}.get(task.name)
    if mode in VOTE_HEADS and finer:
        members = [task.classes[1:].index(finer.belongs_to[label]) for label in finer.classes[1:]]
        return {"kind": "sum", "size": 0, "parent": task.parent, "source": finer.name, "members": members}
    kind = "sigmoid" if task.multi_label else "softmax"
    if mode in VOTE_HEADS and task.parent:
        return {"kind": kind, "size": len(task.classes) - 1, "parent": task.parent}
    return {"kind": kind, "size": len(task.classes) - task.multi_label}


def _rounded(table: Floats) -> list[list[float]]:
    """Round a table to short numbers for the config, so that each row still sums to one."""
    return np.diff(table.cumsum(axis=1).round(6), axis=1, prepend=0).round(6).tolist()  # type: ignore[no-any-return]


def _class_factors(shares: Floats, weight: Any, power: float) -> Floats:
    """Return a factor per class, so that rare classes count more and the mean weight stays the same."""
    mass = (shares * weight[:, None]).sum(axis=0)
    factors = np.maximum(mass, 1.0) ** -power
    return np.asarray(factors * mass.sum() / max((factors * mass).sum(), 1e-12))


def _item_weights(shares: Floats, weight: Any, power: float) -> Floats:
    """Weigh each item as the classes of its votes weigh, for a loss that has no term for each class."""
    return np.asarray(weight * (shares @ _class_factors(shares, weight, power)) if power else weight, dtype=float)


def _weighted_task_loss(task_loss: TaskLoss, logits: Tensor, shares: Tensor, weights: Tensor) -> Tensor:
    """Return a user's loss for each item, times the item's weight. The loss sees only the items that have a label."""
    has_label = weights > 0
    if not has_label.any():
        return logits.sum(dim=-1) * 0  # distributed training needs a gradient for every parameter
    losses, count = task_loss(logits[has_label], shares[has_label].to(logits)), int(has_label.sum())
    if not isinstance(losses, Tensor) or losses.shape != (count,):
        found = f"the shape {list(losses.shape)}" if isinstance(losses, Tensor) else f"a {type(losses).__name__}"
        raise SixvotesError(
            f"The loss must return a tensor with one number for each post, here of shape [{count}], but it returned "
            f'{found}. Sum over the labels and not over the posts; torch\'s own losses need reduction="none".'
        )
    return weights * torch.zeros_like(weights).masked_scatter(has_label, losses.to(weights))


@dataclass
class Learner:
    """A head with a column for each label learns the labels' shares of the votes, which are its `values`."""

    head: Head

    def targets(self, corpus: Corpus, mode: str, class_weight_power: float) -> Targets:
        gold = corpus.gold[self.head.task]
        if self.head.parent:
            weight = np.maximum(gold.yes - gold.unknown, 0)  # each YES voter who chose is one observation
            values = np.minimum(gold.counts[:, 1:] / np.maximum(weight, 1e-9)[:, None], 1)
        else:
            values, weight = (gold.hard, gold.has_hard) if mode == "hard" else (gold.soft, gold.has_soft)
            values = values[:, int(self.head.multi_label) :]
        weights = np.repeat(weight[:, None], values.shape[1], axis=1).astype(float)
        if class_weight_power and self.head.multi_label:  # having a label and lacking it are its two classes
            for column, has_label in enumerate(values.T.astype(float)):
                shares = np.column_stack([1 - has_label, has_label])
                weights[:, column] = _item_weights(shares, weight, class_weight_power)
        elif class_weight_power:
            weights *= _class_factors(values, weight, class_weight_power)
        return {"values": values, "weights": weights}

    def loss(self, logits: Tensor, targets: Targets) -> Any:
        """Return the loss of each item."""
        return -(targets["weights"] * targets["values"] * logits.log_softmax(dim=-1)).sum(dim=-1)

    def user_loss(self, task_loss: TaskLoss, logits: Tensor, targets: Targets) -> Any:
        """Return the loss of each item, with `task_loss` in place of the built-in one."""
        weights = (targets["weights"] * targets["values"]).sum(dim=-1)
        return _weighted_task_loss(task_loss, logits, targets["values"], weights)


class SigmoidLearner(Learner):
    """Each label is a question of its own, whose two answers are lacking the label and having it."""

    def loss(self, logits: Tensor, targets: Targets) -> Any:
        per_label = functional.binary_cross_entropy_with_logits(logits, targets["values"].to(logits), reduction="none")
        return (targets["weights"] * per_label).sum(dim=-1)

    def user_loss(self, task_loss: TaskLoss, logits: Tensor, targets: Targets) -> Any:
        answers = torch.stack([torch.zeros_like(logits), logits], dim=-1)
        shares = torch.stack([1 - targets["values"], targets["values"]], dim=-1)
        questions = zip(answers.unbind(1), shares.unbind(1), targets["weights"].unbind(1), strict=True)
        return sum(_weighted_task_loss(task_loss, *question) for question in questions)


class VotesLearner(Learner):
    """`values[k]` is the chance of the observed votes given k, or of k given more voters than the head has."""

    def targets(self, corpus: Corpus, mode: str, class_weight_power: float) -> Targets:
        gold, panel = corpus.gold[self.head.task], self.head.size - 1
        voters, yes = gold.voters.round().astype(int), gold.yes.round().astype(int)
        values = np.eye(panel + 1)[np.round(panel * gold.soft[:, 1]).astype(int)]
        is_share = (voters == 1) & (gold.yes % 1 > 0)  # of annotators whose number is unknown, and so taken as large
        if mode != "vote_class":
            for count in set(voters.tolist()) - {0}:
                # Fewer voters are drawn from the head's panel. From more voters, that panel is drawn.
                table = hypergeometric(panel, count).T if count <= panel else hypergeometric(count, panel)
                values[voters == count] = table[yes[voters == count]]
            values[is_share] = binomial(gold.soft[is_share, 1].clip(0, 1), panel, panel + 1)
        exceeds_panel = (voters > panel) | is_share
        weights = _item_weights(gold.soft, voters > 0, class_weight_power)[:, None]
        return {"values": values, "weights": weights, "shares": gold.soft, "exceeds_panel": exceeds_panel[:, None]}

    def loss(self, logits: Tensor, targets: Targets) -> Any:
        log_votes = logits.log_softmax(dim=-1)
        likelihood = (log_votes + targets["values"].log()).logsumexp(dim=-1)
        of_drawn_panel = (targets["values"] * log_votes).sum(dim=-1)
        return -targets["weights"][:, 0] * torch.where(targets["exceeds_panel"][:, 0] > 0, of_drawn_panel, likelihood)

    def user_loss(self, task_loss: TaskLoss, logits: Tensor, targets: Targets) -> Any:
        """The head's columns are not labels, so the loss gets the labels' shares that follow from the columns."""
        shares, _ = self.head.shares_and_votes({}, {self.head.name: logits})
        return _weighted_task_loss(
            task_loss, shares.clamp_min(1e-30).log(), targets["shares"], targets["weights"][:, 0]
        )


class AnnotatorsLearner(VotesLearner):
    """`values[k]` is in proportion to the chance of the observed votes, each by its own annotator, at level k."""

    head: AnnotatorsHead

    def targets(self, corpus: Corpus, mode: str, class_weight_power: float) -> Targets:
        head, gold = self.head, corpus.gold[self.head.task]
        matrix = VoteMatrix.of(corpus, head.task, head.classes, list(head.tables))
        values = softmax(matrix.log_likelihood(np.array([*head.tables.values(), head.shared])), axis=1)
        weights = _item_weights(gold.soft, gold.voters > 0, class_weight_power)[:, None]
        return {"values": values, "weights": weights, "shares": gold.soft}

    def loss(self, logits: Tensor, targets: Targets) -> Any:
        return -targets["weights"][:, 0] * (logits.log_softmax(dim=-1) + targets["values"].log()).logsumexp(dim=-1)


class GroupsLearner(SigmoidLearner):
    """An item lists only the groups that voted on it, so memory follows the votes."""

    def targets(self, corpus: Corpus, mode: str, class_weight_power: float) -> Targets:
        groups = corpus.groups.get(self.head.task)
        if not groups:
            return dict.fromkeys(("values", "weights", "columns"), np.zeros((len(corpus), 0)))
        place = {name: column for column, name in enumerate(self.head.classes)}
        columns = np.array([place.get(name, -1) for name in groups])[groups.cast.indices]
        cast, ends = groups.cast.data * (columns >= 0), groups.cast.indptr[1:-1]
        return {
            "values": np.split(groups.yes.data / groups.cast.data, ends),
            "weights": [votes / max(votes.sum(), 1) for votes in np.split(cast, ends)],
            "columns": np.split(columns.clip(0), ends),
        }

    def loss(self, logits: Tensor, targets: Targets) -> Any:
        return super().loss(logits.gather(1, targets["columns"].long()), targets)

    def user_loss(self, task_loss: TaskLoss, logits: Tensor, targets: Targets) -> Any:
        return self.loss(logits, targets)  # the groups are no task


LEARNERS: dict[type[Head], type[Learner]] = {
    Head: Learner,
    SumHead: Learner,
    SigmoidHead: SigmoidLearner,
    GroupsHead: GroupsLearner,
    VotesHead: VotesLearner,
    AnnotatorsHead: AnnotatorsLearner,
}
