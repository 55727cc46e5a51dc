"""What the output layer's columns mean: a class per kind of head, from raw logits to calibrated shares and votes.

The output layer is one `nn.Linear` for all tasks. A head is a run of its columns, and has no weights of its own.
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
    """A head's fields are an entry of the config's `heads`. A head with a `parent` says what a YES voter chooses."""

    kind: str
    task: str
    classes: list[str]
    size: int  # in columns
    parent: str | None = None

    multi_label: ClassVar[bool] = False
    output: ClassVar[str] = "scores"  # what its shares are called; a task has one head with scores

    @property
    def name(self) -> str:
        return self.task if self.output == "scores" else f"{self.task}/{self.output}"

    def logits(self, columns: Logits) -> Tensor:
        """Return this head's logits, as [post, column], from every head's own columns."""
        return columns[self.name]

    def shares(self, logits: Tensor) -> Tensor:
        """Turn this head's logits into shares, both as [post, column], before any parent is applied."""
        return logits.softmax(dim=-1)

    def mixed(self, logits: Tensor, mean: Callable[[Tensor], Tensor]) -> Tensor:
        """Turn logits of [piece, column] into those of [post, column] whose shares are the pieces' `mean`."""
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
            sides, votes = heads[self.parent].shares_and_votes(heads, logits)
            return torch.cat([sides[:, :1], sides[:, 1:] * chances], dim=-1), votes
        if self.multi_label:  # NO means none of them
            chances = torch.cat([(1 - chances).prod(dim=-1, keepdim=True), chances], dim=-1)
        return chances, None


class SigmoidHead(Head):
    """This head gives a post any number of labels."""

    multi_label = True

    def shares(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def mixed(self, logits: Tensor, mean: Callable[[Tensor], Tensor]) -> Tensor:
        has_label = mean(logits.sigmoid()).clamp_min(1e-30)
        lacks_label = mean((-logits).sigmoid()).clamp_min(1e-30)
        return has_label.log() - lacks_label.log()


class GroupsHead(SigmoidHead):
    """This head gives each annotator group's chance of voting YES."""

    multi_label = False
    output = "groups"


@dataclass(kw_only=True)
class SumHead(Head):
    """This head has no columns: label i adds up the labels of `source` whose entry in `members` is i."""

    source: str
    members: list[int]

    def logits(self, columns: Logits) -> Tensor:
        sums = []
        for label in range(len(self.classes) - 1):
            part = [column for column, owner in enumerate(self.members) if owner == label]
            sums.append(columns[self.source][:, part].logsumexp(dim=-1))
        return torch.stack(sums, dim=-1)


@dataclass(kw_only=True)
class VotesHead(Head):
    """This head predicts how many of `size - 1` annotators vote YES, and reports on `resolution` drawn from them."""

    resolution: int  # the task's panel size, under the name that checkpoints store

    def yes_probability(self, column: int, yes: int) -> float:
        """Return the probability of so many YES votes among `resolution`, given the column. It is hypergeometric."""
        voters = self.size - 1
        return comb(column, yes) * comb(voters - column, self.resolution - yes) / comb(voters, self.resolution)

    def shares_and_votes(self, heads: dict[str, Head], logits: Logits) -> SharesAndVotes:
        columns = logits[self.name]
        reported = self.resolution
        table = []  # [column, YES votes]
        for column in range(self.size):
            table.append([self.yes_probability(column, yes) for yes in range(reported + 1)])
        votes = (columns.softmax(dim=-1)[:, :, None] * columns.new_tensor(table)).sum(dim=1)
        share = torch.arange(reported + 1, dtype=votes.dtype, device=votes.device) / reported
        return torch.stack([(votes * (1 - share)).sum(dim=-1), (votes * share).sum(dim=-1)], dim=-1), votes


@dataclass(kw_only=True)
class AnnotatorsHead(VotesHead):
    """This head's columns are a post's hidden levels. A table gives each level's chance of each label."""

    shared: list[list[float]]  # the typical annotator's, for whom the shares are given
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
    heads = [HEAD_KINDS[entry["kind"]](**entry) for entry in stored]
    return {head.name: head for head in heads}


def split_logits(head_logits: Tensor, heads: dict[str, Head], calibration: dict[str, Any]) -> Logits:
    """Split the output layer's [post, column] into each head's logits, and apply any `calibration` of that head."""
    columns = {}
    for name, part in zip(heads, head_logits.split([head.size for head in heads.values()], dim=-1), strict=True):
        fit = calibration.get(name)
        columns[name] = part * fit["scale"] + part.new_tensor(fit["bias"]) if fit else part
    return {name: head.logits(columns) for name, head in heads.items()}
