"""Learning from a teacher: the texts that it labels, its forecasts as columns, and the loss against them."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ...data_prep.posts import Post
from ...inference.answering import TaskRule
from ...inference.predictor import Predictor, in_groups
from ...metrics.forecast import Forecast
from ...metrics.scheme import Floats
from ...modeling.heads import AnnotatorsHead, Head, Logits, VotesHead

PREFIX = "teacher/"  # of a column, before PART/HEAD
_TINY = 1e-7


def fragments(posts: Sequence[Post], per_post: float, seed: int) -> list[Post]:
    """Runs of words, which show the student which part of a post the teacher's answer hangs on."""
    chance, pieces = random.Random(seed), []
    long_enough = [post for post in posts if len(post.text.split()) > 2]
    for post in chance.choices(long_enough, k=round(per_post * len(long_enough))):
        words = post.text.split()
        length = chance.randint(2, len(words) - 1)
        start = chance.randint(0, len(words) - length)
        pieces.append(replace(post, text=" ".join(words[start : start + length])))
    return pieces


def _finest_part(head: Head, forecast: Forecast, rule: TaskRule) -> dict[str, Floats]:
    """The most that both models say of a task; empty if this head cannot learn from the teacher."""
    if head.output == "groups":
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
    """For a typical panel, which is what a head's own outputs describe."""
    columns: dict[str, list[Floats]] = {}
    unnamed = (replace(post, annotators=()) for post in tqdm(posts, "Teacher", unit="post", disable=is_quiet))
    for forecasts in map(teacher.forecast, in_groups(unnamed)):
        for name, head in heads.items():
            if head.task in forecasts:
                for part, rows in _finest_part(head, forecasts[head.task], teacher.rules[head.task]).items():
                    columns.setdefault(f"{PREFIX}{part}/{name}", []).extend(rows.astype(np.float32))
    return columns


def teacher_loss(logits: Logits, heads: dict[str, Head], batch: Mapping[str, Tensor], child_weight: float) -> Tensor:
    """Cross entropies. As with real votes, a child task counts once for each voter."""
    losses = []
    for key in filter(lambda key: key.startswith(PREFIX), batch):
        _, part, name = key.split("/", 2)
        head, wanted = heads[name], batch[key]
        shares, votes = head.read(heads, logits)
        found = head.shares(logits[name]) if part == "levels" else votes if part == "votes" else shares
        assert found is not None
        loss = -wanted * found.clamp_min(_TINY).log()
        if head.multi_label or head.output == "groups":
            loss = loss - (1 - wanted) * (1 - found).clamp_min(_TINY).log()
        weight = child_weight * getattr(heads[head.parent], "resolution", 1) if head.parent else 1
        losses.append(weight * loss.sum(dim=-1).mean())
    return torch.stack(losses).sum()
