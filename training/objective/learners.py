"""A class per kind of head: which tasks get it, what it learns from each item, and its loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...data_prep.corpus import Corpus
from ...data_prep.tasks import Task
from ...metrics.panel import hypergeometric
from ...modeling.heads import Head

HEADS = ("panel", "vote_class", "hard", "soft")  # the values of --heads, which `mode` stands for here
VOTE_HEADS = HEADS[:2]
VOTE_CLASSES_PANEL = 6  # the vote head has seven classes, or more for a larger panel

Design = dict[str, Any] | None  # a head's `size` and its own fields, or None if it does not suit the task
Targets = dict[str, Any]  # the arguments of `loss`, a row per item. A row of zero `weights` teaches nothing.


@dataclass
class SoftmaxLearner:
    head: Head

    @staticmethod
    def design(task: Task, tasks: Sequence[Task], mode: str) -> Design:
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
        if class_weight_power and not self.head.multi_label:  # rare classes count more, and the mean weight stays
            mass = (values * weights).sum(axis=0)
            factors = np.maximum(mass, 1) ** -class_weight_power
            weights *= factors * mass.sum() / max((factors * mass).sum(), 1e-12)
        return {"values": values, "weights": weights}

    def loss(self, logits: Tensor, values: Tensor, weights: Tensor, **more: Tensor) -> Tensor:
        """Per item."""
        return -(weights * values * logits.log_softmax(dim=-1)).sum(dim=-1)


class SigmoidLearner(SoftmaxLearner):
    @staticmethod
    def design(task: Task, tasks: Sequence[Task], mode: str) -> Design:
        return SoftmaxLearner.design(task, tasks, mode) if task.multi_label else None

    def loss(self, logits: Tensor, values: Tensor, weights: Tensor, **more: Tensor) -> Tensor:
        return (weights * functional.binary_cross_entropy_with_logits(logits, values.to(logits), reduction="none")).sum(
            dim=-1
        )


class SumLearner(SoftmaxLearner):
    @staticmethod
    def design(task: Task, tasks: Sequence[Task], mode: str) -> Design:
        source = {own.refines: own for own in tasks}.get(task.name)
        if mode not in VOTE_HEADS or source is None:
            return None
        members = [task.classes[1:].index(source.belongs_to[label]) for label in source.classes[1:]]
        return {"size": 0, "parent": task.parent, "source": source.name, "members": members}


class VotesLearner(SoftmaxLearner):
    """`values[k]` is the chance of the observed votes given k, or of k given more voters than the head has."""

    @staticmethod
    def design(task: Task, tasks: Sequence[Task], mode: str) -> Design:
        if mode not in VOTE_HEADS or not task.scheme.binary:
            return None
        size = max(VOTE_CLASSES_PANEL, task.scheme.panel_size)
        return {"size": size + 1, "resolution": task.scheme.panel_size if mode == "panel" else size}

    def targets(self, corpus: Corpus, mode: str, class_weight_power: float) -> Targets:
        gold, size = corpus.gold[self.head.task], self.head.size - 1
        voters, yes = gold.voters.round().astype(int), gold.yes.round().astype(int)
        values = np.eye(size + 1)[np.round(size * gold.soft[:, 1]).astype(int)]
        for count in set(voters.tolist()) - {0} if mode != "vote_class" else ():
            # Fewer voters are a sample of the panel: their likelihood. Of more, the panel is a sample.
            table = hypergeometric(size, count).T if count <= size else hypergeometric(count, size)
            values[voters == count] = table[yes[voters == count]]
        return {"values": values, "weights": voters[:, None] > 0, "is_sample": voters[:, None] > size}

    def loss(self, logits: Tensor, values: Tensor, weights: Tensor, **more: Tensor) -> Tensor:
        log_votes = logits.log_softmax(dim=-1)
        likelihood = (log_votes + values.log()).logsumexp(dim=-1)
        return -weights[:, 0] * torch.where(more["is_sample"][:, 0] > 0, (values * log_votes).sum(dim=-1), likelihood)


class GroupsLearner(SigmoidLearner):
    """An item lists only the groups that voted on it, so memory follows the votes."""

    @staticmethod
    def design(task: Task, tasks: Sequence[Task], mode: str) -> Design:
        return None  # it is added beside a task's own head

    def targets(self, corpus: Corpus, mode: str, class_weight_power: float) -> Targets:
        if not (groups := corpus.groups.get(self.head.task)):
            return dict.fromkeys(("values", "weights", "columns"), np.zeros((len(corpus), 0)))
        place = {name: column for column, name in enumerate(self.head.classes)}
        columns = np.array([place.get(name, -1) for name in groups])[groups.cast.indices]
        cast, ends = groups.cast.data * (columns >= 0), groups.cast.indptr[1:-1]
        return {
            "values": np.split(groups.yes.data / groups.cast.data, ends),
            "weights": [own / max(own.sum(), 1) for own in np.split(cast, ends)],
            "columns": np.split(columns.clip(0), ends),
        }

    def loss(self, logits: Tensor, values: Tensor, weights: Tensor, **more: Tensor) -> Tensor:
        return super().loss(logits.gather(1, more["columns"].long()), values, weights)


# A task gets the first kind that suits it.
LEARNERS: dict[str, type[SoftmaxLearner]] = {
    "votes": VotesLearner,
    "sum": SumLearner,
    "sigmoid": SigmoidLearner,
    "softmax": SoftmaxLearner,
    "groups": GroupsLearner,
}


def design_heads(tasks: Sequence[Task], mode: str, groups: dict[str, list[str]]) -> list[dict[str, Any]]:
    """The config's `heads`."""
    heads = []
    for task in tasks:
        kind, own = next(
            (kind, own) for kind, learner in LEARNERS.items() if (own := learner.design(task, tasks, mode))
        )
        heads.append({"task": task.name, "classes": list(task.classes), "kind": kind, **own})
    return heads + [{"task": task, "classes": own, "kind": "groups", "size": len(own)} for task, own in groups.items()]
