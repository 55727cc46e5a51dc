"""Learning from a teacher: the texts that it labels, its forecasts as columns, and the loss against them."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..data_prep.posts import Post
from ..inference.answering import TaskRule
from ..inference.predictor import Predictor, in_chunks
from ..metrics.forecast import Forecast
from ..metrics.scheme import Floats
from ..modeling.heads import AnnotatorsHead, GroupsHead, Head, Logits, SigmoidHead, VotesHead

PREFIX = "teacher/"  # of a column, before PART/HEAD
_TINY = 1e-7


def fragments(posts: Sequence[Post], per_post: float, seed: int) -> list[Post]:
    """Cut runs of words from posts, to show the student which part of a post the teacher's answer hangs on."""
    rng, pieces = random.Random(seed), []
    long_enough = [post for post in posts if len(post.text.split()) > 2]
    for post in rng.choices(long_enough, k=round(per_post * len(long_enough))):
        words = post.text.split()
        length = rng.randint(2, len(words) - 1)
        start = rng.randint(0, len(words) - length)
        pieces.append(replace(post, text=" ".join(words[start : start + length])))
    return pieces


def _finest_part(head: Head, forecast: Forecast, rule: TaskRule) -> dict[str, Floats]:
    """Return the most detailed part of the teacher's forecast that the head can learn from, if there is one."""
    if isinstance(head, GroupsHead):
        return {"shares": forecast.groups} if forecast.groups is not None and rule.groups == tuple(head.classes) else {}
    if isinstance(head, AnnotatorsHead) and rule.tables and forecast.levels is not None:
        members, rest = divmod(len(rule.tables.shared), head.size)  # an ensemble has the levels of each
        if not rest and np.allclose(rule.tables.shared, np.tile(head.shared, (members, 1)), atol=1e-3):
            return {"levels": forecast.levels.reshape(-1, members, head.size).sum(axis=1)}
    if isinstance(head, VotesHead) and len(head.classes) == 2 and forecast.votes is not None:
        return {"votes": forecast.panel_votes(head.resolution)}
    return {"shares": forecast.shares}


def teacher_columns(
    teacher: Predictor, posts: Sequence[Post], heads: Mapping[str, Head], is_quiet: bool
) -> dict[str, list[Floats]]:
    """Return the teacher's forecasts as columns. They are for a typical panel, as a head's outputs are."""
    columns: dict[str, list[Floats]] = {}
    unnamed = (replace(post, annotators=()) for post in tqdm(posts, "Teacher", unit="post", disable=is_quiet))
    for forecasts in map(teacher.forecast, in_chunks(unnamed)):
        for name, head in heads.items():
            if head.task in forecasts:
                for part, rows in _finest_part(head, forecasts[head.task], teacher.rules[head.task]).items():
                    columns.setdefault(f"{PREFIX}{part}/{name}", []).extend(rows.astype(np.float32))
    return columns


def teacher_loss(logits: Logits, heads: dict[str, Head], batch: Mapping[str, Tensor], child_weight: float) -> Tensor:
    """Sum the cross entropies against the teacher. As with real votes, a child task counts once for each voter."""
    losses = []
    for key in batch:
        if not key.startswith(PREFIX):
            continue
        _, part, name = key.split("/", 2)
        head, wanted = heads[name], batch[key]
        shares, votes = head.shares_and_votes(heads, logits)
        predicted = votes if part == "votes" else shares
        if part == "levels":
            predicted = head.shares(logits[name])
        assert predicted is not None
        loss = -wanted * predicted.clamp_min(_TINY).log()
        if isinstance(head, SigmoidHead):
            loss = loss - (1 - wanted) * (1 - predicted).clamp_min(_TINY).log()
        parent = heads.get(head.parent or "")
        voters = parent.resolution if isinstance(parent, VotesHead) else 1
        losses.append((child_weight * voters if parent else 1) * loss.sum(dim=-1).mean())
    return torch.stack(losses).sum()
