"""What the output layer's columns mean: from raw logits to calibrated votes and shares.

A head is a dict in the config, with its `task`, `classes`, `size` in columns, and `kind`:

    votes    how many of `size - 1` annotators vote YES; reported for a panel of `resolution`
    softmax  one class; with a `parent`, the label that a YES voter chooses
    sigmoid  any labels, NO meaning none; with a `parent`, those that a YES voter chooses
    sum      no columns: label i adds up the labels of `source` whose entry in `members` is i
    groups   each annotator group's chance of voting YES
"""

from math import comb
from typing import Any

import torch
from torch import Tensor

Head = dict[str, Any]


def head_name(head: Head) -> str:
    return f"{head['task']}/groups" if head["kind"] == "groups" else str(head["task"])


def split_logits(head_logits: Tensor, heads: list[Head], calibration: dict[str, Any]) -> dict[str, Tensor]:
    """Each head's logits by name, calibrated, with the summed heads filled in."""
    logits = {}
    for head, part in zip(heads, head_logits.split([head["size"] for head in heads], dim=-1), strict=True):
        fitted = calibration.get(head_name(head))
        logits[head_name(head)] = part * fitted["scale"] + part.new_tensor(fitted["bias"]) if fitted else part
    for head in heads:
        if head["kind"] == "sum":
            source, members = logits[head["source"]], head["members"]
            sums = [
                source[:, [column for column, owner in enumerate(members) if owner == label]].logsumexp(dim=-1)
                for label in range(len(head["classes"]) - 1)
            ]
            logits[head["task"]] = torch.stack(sums, dim=-1)
    return logits


def vote_distribution(logits: Tensor, head: Head) -> Tensor:
    size, drawn = head["size"] - 1, head["resolution"]
    sampling = [
        [comb(k, j) * comb(size - k, drawn - j) / comb(size, drawn) for j in range(drawn + 1)] for k in range(size + 1)
    ]
    return (logits.softmax(dim=-1)[:, :, None] * logits.new_tensor(sampling)).sum(dim=1)


def _yes_and_no(votes: Tensor, top: bool) -> Tensor:
    size = votes.shape[1] - 1
    share = torch.arange(size + 1, dtype=votes.dtype, device=votes.device) / size
    if not top:
        return torch.stack([(votes * (1 - share)).sum(dim=-1), (votes * share).sum(dim=-1)], dim=-1)
    yes = share[votes.argmax(dim=-1)]
    # On an even split, a nudge lets the pipeline name the side with more probability.
    yes = yes + (yes == 0.5) * (votes * (share - 0.5).sign()).sum(dim=-1).sign() * 1e-6
    return torch.stack([1 - yes, yes], dim=-1)


def read_head(
    head: Head, heads: list[Head], logits: dict[str, Tensor], top: bool = False
) -> tuple[Tensor, Tensor | None]:
    """The share of each class, and the distribution of YES votes behind them if there is one."""
    own = logits[head_name(head)]
    if head["kind"] == "votes":
        votes = vote_distribution(own, head)
        return _yes_and_no(votes, top), votes
    chances = own.sigmoid() if head["kind"] in ("sigmoid", "groups") else own.softmax(dim=-1)
    if head.get("parent"):
        parent = next(other for other in heads if head_name(other) == head["parent"])
        sides, parent_votes = read_head(parent, heads, logits, top)
        return torch.cat([sides[:, :1], sides[:, 1:] * chances], dim=-1), parent_votes
    if head["kind"] == "sigmoid":
        chances = torch.cat([(1 - chances).prod(dim=-1, keepdim=True), chances], dim=-1)
    return chances, None
