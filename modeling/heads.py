"""What the output layer's columns mean: a class per kind of head, from raw logits to calibrated shares and votes.

The output layer is one `nn.Linear` for all tasks. A head is a run of its columns, and has no weights of its own. The
heads' columns stand in the order of the config's `heads`, which `design_heads` in `training/targets.py` writes.

A label's **share** is the expected share of the annotators' votes that choose it. A **panel** is the annotators of one
post. NO always means a task's first class, whatever its name. `shares_and_votes` is traced into the ONNX graph, so it
must not branch on a tensor's values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb
from typing import Any, ClassVar

import torch
from torch import Tensor

Logits = dict[str, Tensor]  # by head, each as [post, column]
SharesAndVotes = tuple[Tensor, Tensor | None]  # each class's share, and the distribution of YES votes if there is one


@dataclass(kw_only=True)
class Head:
    """A softmax over a task's labels, and the base of the other heads. The fields are an entry of the config's `heads`.

    A head with a `parent` says what a voter chooses who says YES in that task, so it has no column for NO.
    """

    kind: str  # a key of HEAD_KINDS
    task: str
    classes: list[str]  # the names of the shares that it gives, with any NO
    size: int  # in columns
    parent: str | None = None

    multi_label: ClassVar[bool] = False
    output: ClassVar[str] = "scores"  # what its shares are called. Each task has exactly one head with `scores`.

    @property
    def name(self) -> str:
        """Return the head's key among the logits and in the calibration. A task's main head has the task's name."""
        return self.task if self.output == "scores" else f"{self.task}/{self.output}"

    def logits(self, columns: Logits) -> Tensor:
        """Return this head's logits, as [post, column], from every head's own columns."""
        return columns[self.name]

    def shares(self, logits: Tensor) -> Tensor:
        """Turn this head's logits into shares, both as [post, column], before any parent is applied."""
        return logits.softmax(dim=-1)

    def mixed(self, logits: Tensor, mean: Callable[[Tensor], Tensor]) -> Tensor:
        """Join the logits [piece, column] of long posts' pieces into logits [post, column].

        `mean` averages values of [piece, column] into [post, column]. The result's shares are that mean of the pieces'.
        """
        return mean(logits.softmax(dim=-1)).clamp_min(1e-30).log()

    def shares_and_votes(self, heads: dict[str, "Head"], logits: Logits) -> SharesAndVotes:
        """Compute the task's forecast. In a child task, P(label) = P(YES) * P(label | YES).

        Args:
            heads: All heads, by name.
            logits: All heads' logits.

        Returns:
            Each label's share of the votes, as [post, label]. Then the probability of each number of YES votes, as
            [post, panel size + 1], or None if neither this head nor its parent models that.
        """
        chances = self.shares(logits[self.name])
        if self.parent:
            sides, votes = heads[self.parent].shares_and_votes(heads, logits)  # the sides are NO and YES
            return torch.cat([sides[:, :1], sides[:, 1:] * chances], dim=-1), votes
        if self.multi_label:  # NO means none of them
            chances = torch.cat([(1 - chances).prod(dim=-1, keepdim=True), chances], dim=-1)
        return chances, None


class SigmoidHead(Head):
    """This head gives a post any number of labels. It has a column for each label, and none for NO."""

    multi_label = True

    def shares(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def mixed(self, logits: Tensor, mean: Callable[[Tensor], Tensor]) -> Tensor:
        has_label = mean(logits.sigmoid()).clamp_min(1e-30)
        lacks_label = mean((-logits).sigmoid()).clamp_min(1e-30)
        return has_label.log() - lacks_label.log()


class GroupsHead(SigmoidHead):
    """This head gives each annotator group's chance of voting YES. Its `classes` are the groups, as `TRAIT=VALUE`."""

    multi_label = False
    output = "groups"


@dataclass(kw_only=True)
class SumHead(Head):
    """The head of a coarse task, which has no columns. Each of its labels adds up some labels of a finer task."""

    source: str  # the finer task
    members: list[int]  # for each of the finer task's columns, the number of its coarse label, not counting NO

    def logits(self, columns: Logits) -> Tensor:
        sums = []
        for label in range(len(self.classes) - 1):
            part = [column for column, owner in enumerate(self.members) if owner == label]
            sums.append(columns[self.source][:, part].logsumexp(dim=-1))
        return torch.stack(sums, dim=-1)


@dataclass(kw_only=True)
class VotesHead(Head):
    """The head of a YES / NO task. Column k stands for k YES votes in a hidden panel of `size - 1` annotators.

    The `votes` that it gives are those of `resolution` annotators, who are drawn from the hidden panel.
    """

    resolution: int  # the task's panel size, under the name that checkpoints store

    def yes_probability(self, column: int, yes: int) -> float:
        """Return the probability of so many YES votes among `resolution`, given the column. It is hypergeometric."""
        voters = self.size - 1
        return comb(column, yes) * comb(voters - column, self.resolution - yes) / comb(voters, self.resolution)

    def shares_and_votes(self, heads: dict[str, Head], logits: Logits) -> SharesAndVotes:
        columns = logits[self.name]
        table = []  # [column, YES votes]
        for column in range(self.size):
            table.append([self.yes_probability(column, yes) for yes in range(self.resolution + 1)])
        votes = (columns.softmax(dim=-1)[:, :, None] * columns.new_tensor(table)).sum(dim=1)
        share = torch.arange(self.resolution + 1, dtype=votes.dtype, device=votes.device) / self.resolution
        return torch.stack([(votes * (1 - share)).sum(dim=-1), (votes * share).sum(dim=-1)], dim=-1), votes


@dataclass(kw_only=True)
class AnnotatorsHead(VotesHead):
    """The annotator model. Each column is a hidden **level** that a post may have, such as a degree of severity.

    An annotator's table, as [level, label], is the chance that this annotator gives each label at each level. The
    shares and votes here are those of typical annotators. `inference/answering.py` redoes them for named ones.
    """

    shared: list[list[float]]  # the typical annotator's table
    tables: dict[str, list[list[float]]]  # by annotator

    def yes_probability(self, column: int, yes: int) -> float:
        """At a given level, typical annotators vote independently, so this is binomial."""
        no_rate, yes_rate = self.shared[column]
        return comb(self.resolution, yes) * yes_rate**yes * no_rate ** (self.resolution - yes)

    def shares_and_votes(self, heads: dict[str, Head], logits: Logits) -> SharesAndVotes:
        if len(self.classes) == 2:
            return super().shares_and_votes(heads, logits)
        columns = logits[self.name]
        return (columns.softmax(dim=-1)[:, :, None] * columns.new_tensor(self.shared)).sum(dim=1), None


HEAD_KINDS = {
    "softmax": Head,
    "sigmoid": SigmoidHead,
    "groups": GroupsHead,
    "sum": SumHead,
    "votes": VotesHead,
    "annotators": AnnotatorsHead,
}


def top_shares(shares: Tensor, votes: Tensor) -> Tensor:
    """Decode as Chen and Qi do: the share of YES is k / panel size, for the likeliest number k of YES votes.

    This serves transformers' pipeline. It must agree with `decode_top` in `metrics/decoding.py`, which serves sixvotes.

    Args:
        shares: The expected shares, as [post, label], with NO first.
        votes: The probability of each k, as [post, panel size + 1].

    Returns:
        The new shares, as [post, label].
    """
    size = votes.shape[1] - 1
    share = torch.arange(size + 1, dtype=votes.dtype, device=votes.device) / size
    yes = share[votes.argmax(dim=-1)]
    # On an even split, a nudge lets the pipeline name the side with more probability.
    yes = yes + (yes == 0.5) * (votes * (share - 0.5).sign()).sum(dim=-1).sign() * 1e-6
    choices = shares[:, 1:] / (votes * share).sum(dim=-1, keepdim=True).clamp_min(1e-30)
    return torch.cat([1 - yes[:, None], yes[:, None] * choices], dim=-1)


def heads_by_name(stored: list[dict[str, Any]]) -> dict[str, Head]:
    """Build the heads from the config's `heads`. They keep that order, by which `split_logits` finds their columns."""
    heads = [HEAD_KINDS[entry["kind"]](**entry) for entry in stored]
    return {head.name: head for head in heads}


def split_logits(head_logits: Tensor, heads: dict[str, Head], calibration: dict[str, Any]) -> Logits:
    """Split the output layer's [post, column] into each head's logits, and apply any `calibration` of that head."""
    columns = {}
    for name, part in zip(heads, head_logits.split([head.size for head in heads.values()], dim=-1), strict=True):
        fit = calibration.get(name)
        columns[name] = part * fit["scale"] + part.new_tensor(fit["bias"]) if fit else part
    return {name: head.logits(columns) for name, head in heads.items()}
