"""A class per kind of head: which tasks get it, what it learns from each item, and its loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from ...data_prep.corpus import Corpus
from ...data_prep.harm import ratings_of
from ...data_prep.tasks import Task
from ...errors import SixvotesError
from ...metrics.panel import hypergeometric
from ...metrics.scheme import Floats
from ...modeling.heads import AnnotatorsHead, Head
from .annotator_tables import VoteMatrix, fit_tables, frequent_annotators

VOTE_HEADS = ("panel", "vote_class", "annotators")  # among the values of --heads, here `mode`
VOTE_CLASSES_PANEL = 6  # the vote head has seven classes, or more for a larger panel

Design = dict[str, Any] | None  # a head's `size` and its own fields, or None if it does not suit the task
Targets = dict[str, Any]  # the arguments of `loss`, a row per item. A row of zero `weights` teaches nothing.
# A user's loss takes the logits and the annotators' shares, both as [post, label], and returns a loss for each post.
TaskLoss = Callable[[Tensor, Tensor], Tensor]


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
class SoftmaxLearner:
    head: Head

    @staticmethod
    def design(task: Task, tasks: Sequence[Task], mode: str, corpus: Corpus) -> Design:
        if mode in VOTE_HEADS and task.parent:
            return {"size": len(task.classes) - 1, "parent": task.parent}
        return {"size": len(task.classes) - task.multi_label}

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

    def loss(self, logits: Tensor, values: Tensor, weights: Tensor, **more: Tensor) -> Tensor:
        """Return the loss of each item."""
        return -(weights * values * logits.log_softmax(dim=-1)).sum(dim=-1)

    def user_loss(self, task_loss: TaskLoss, logits: Tensor, values: Tensor, weights: Tensor, **more: Tensor) -> Tensor:
        """Return the loss of each item, with `task_loss` in place of the built-in one."""
        if "shares" in more:  # the columns are numbers of votes or levels, from which the labels' shares follow
            predicted, _ = self.head.read({}, {self.head.name: logits})
            return _weighted_task_loss(task_loss, predicted.clamp_min(1e-30).log(), more["shares"], weights[:, 0])
        return _weighted_task_loss(task_loss, logits, values, (weights * values).sum(dim=-1))


class SigmoidLearner(SoftmaxLearner):
    @staticmethod
    def design(task: Task, tasks: Sequence[Task], mode: str, corpus: Corpus) -> Design:
        return SoftmaxLearner.design(task, tasks, mode, corpus) if task.multi_label else None

    def loss(self, logits: Tensor, values: Tensor, weights: Tensor, **more: Tensor) -> Tensor:
        per_label = functional.binary_cross_entropy_with_logits(logits, values.to(logits), reduction="none")
        return (weights * per_label).sum(dim=-1)

    def user_loss(self, task_loss: TaskLoss, logits: Tensor, values: Tensor, weights: Tensor, **more: Tensor) -> Tensor:
        """Put each label as a question of its own, whose two answers are lacking the label and having it."""
        answers = torch.stack([torch.zeros_like(logits), logits], dim=-1)
        shares = torch.stack([1 - values, values], dim=-1)
        questions = zip(answers.unbind(1), shares.unbind(1), weights.unbind(1), strict=True)
        return torch.stack([_weighted_task_loss(task_loss, *question) for question in questions]).sum(dim=0)


class SumLearner(SoftmaxLearner):
    @staticmethod
    def design(task: Task, tasks: Sequence[Task], mode: str, corpus: Corpus) -> Design:
        source = {other.refines: other for other in tasks}.get(task.name)
        if mode not in VOTE_HEADS or source is None:
            return None
        members = [task.classes[1:].index(source.belongs_to[label]) for label in source.classes[1:]]
        return {"size": 0, "parent": task.parent, "source": source.name, "members": members}


class VotesLearner(SoftmaxLearner):
    """`values[k]` is the chance of the observed votes given k, or of k given more voters than the head has."""

    @staticmethod
    def design(task: Task, tasks: Sequence[Task], mode: str, corpus: Corpus) -> Design:
        if mode not in VOTE_HEADS or not task.scheme.binary:
            return None
        size = max(VOTE_CLASSES_PANEL, task.scheme.panel_size)
        return {"size": size + 1, "resolution": task.scheme.panel_size if mode == "panel" else size}

    def targets(self, corpus: Corpus, mode: str, class_weight_power: float) -> Targets:
        gold, size = corpus.gold[self.head.task], self.head.size - 1
        voters, yes = gold.voters.round().astype(int), gold.yes.round().astype(int)
        values = np.eye(size + 1)[np.round(size * gold.soft[:, 1]).astype(int)]
        if mode != "vote_class":
            for count in set(voters.tolist()) - {0}:
                # Fewer voters are a sample of the panel: their likelihood. Of more, the panel is a sample.
                table = hypergeometric(size, count).T if count <= size else hypergeometric(count, size)
                values[voters == count] = table[yes[voters == count]]
        weights = _item_weights(gold.soft, voters > 0, class_weight_power)
        return {"values": values, "weights": weights[:, None], "shares": gold.soft, "is_sample": voters[:, None] > size}

    def loss(self, logits: Tensor, values: Tensor, weights: Tensor, **more: Tensor) -> Tensor:
        log_votes = logits.log_softmax(dim=-1)
        likelihood = (log_votes + values.log()).logsumexp(dim=-1)
        return -weights[:, 0] * torch.where(more["is_sample"][:, 0] > 0, (values * log_votes).sum(dim=-1), likelihood)


def _rounded(table: Floats) -> list[list[float]]:
    """Round a table to short numbers for the config, so that each row still sums to one."""
    return np.diff(table.cumsum(axis=1).round(6), axis=1, prepend=0).round(6).tolist()  # type: ignore[no-any-return]


class AnnotatorsLearner(SoftmaxLearner):
    """`values[k]` is in proportion to the chance of the observed votes, each by its own annotator, at level k."""

    head: AnnotatorsHead

    @staticmethod
    def design(task: Task, tasks: Sequence[Task], mode: str, corpus: Corpus) -> Design:
        is_rated = ratings_of(task.classes) and task.scheme.panel_size > 1 and frequent_annotators(corpus, task.name)
        if task.hierarchical or not (mode == "annotators" or (mode == "panel" and is_rated)):
            return None
        fitted = fit_tables(corpus, task.name)
        shared = _rounded(fitted.shared)
        tables = {name: _rounded(table) for name, table in fitted.by_annotator.items()}
        return {"size": len(shared), "resolution": task.scheme.panel_size, "shared": shared, "tables": tables}

    def targets(self, corpus: Corpus, mode: str, class_weight_power: float) -> Targets:
        head = self.head
        matrix = VoteMatrix.of(corpus, head.task, head.classes, list(head.tables))
        values = softmax(matrix.log_likelihood(np.array([*head.tables.values(), head.shared])), axis=1)
        gold = corpus.gold[head.task]
        weights = _item_weights(gold.soft, gold.voters > 0, class_weight_power)
        return {"values": values, "weights": weights[:, None], "shares": gold.soft}

    def loss(self, logits: Tensor, values: Tensor, weights: Tensor, **more: Tensor) -> Tensor:
        return -weights[:, 0] * (logits.log_softmax(dim=-1) + values.log()).logsumexp(dim=-1)


class GroupsLearner(SigmoidLearner):
    """An item lists only the groups that voted on it, so memory follows the votes."""

    @staticmethod
    def design(task: Task, tasks: Sequence[Task], mode: str, corpus: Corpus) -> Design:
        return None  # it is added beside a task's own head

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

    def loss(self, logits: Tensor, values: Tensor, weights: Tensor, **more: Tensor) -> Tensor:
        return super().loss(logits.gather(1, more["columns"].long()), values, weights)


# A task gets the first kind that suits it.
LEARNERS: dict[str, type[SoftmaxLearner]] = {
    "annotators": AnnotatorsLearner,
    "votes": VotesLearner,
    "sum": SumLearner,
    "sigmoid": SigmoidLearner,
    "softmax": SoftmaxLearner,
    "groups": GroupsLearner,
}


def _design_head(task: Task, tasks: Sequence[Task], mode: str, corpus: Corpus) -> dict[str, Any]:
    for kind, learner in LEARNERS.items():
        if design := learner.design(task, tasks, mode, corpus):
            return {"task": task.name, "classes": list(task.classes), "kind": kind, **design}
    raise AssertionError("A softmax head suits every task.")


def design_heads(tasks: Sequence[Task], mode: str, corpus: Corpus) -> list[dict[str, Any]]:
    """Return the config's `heads`: one for each task, and then one for each task that has annotator groups."""
    heads = [_design_head(task, tasks, mode, corpus) for task in tasks]
    for name, groups in corpus.groups.items():
        if any(task.name == name for task in tasks):
            classes = list(groups)
            heads.append({"task": name, "classes": classes, "kind": "groups", "size": len(classes)})
    return heads
