"""Distillation: the texts that a teacher labels, its forecasts as targets, and a comparison with its student."""

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..data_prep.corpus import Corpus
from ..data_prep.posts import Post
from ..inference.answering import TaskRule
from ..inference.predictor import Predictor, in_chunks
from ..inference.saved_model import SavedModel
from ..metrics.forecast import Forecast
from ..metrics.scheme import Floats
from ..modeling.heads import AnnotatorsHead, GroupsHead, Head, Logits, SigmoidHead, VotesHead
from ..modeling.losses import distillation_loss
from .validation import validate

PREFIX = "teacher/"  # of a column, before PART/HEAD
TIMED_POSTS = 256


def fragments(posts: Sequence[Post], per_post: float, seed: int) -> list[Post]:
    """Cut runs of words from posts, to show the student which part of a post the teacher's answer hangs on."""
    rng = random.Random(seed)
    pieces = []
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


def has_teacher(batch: Mapping[str, Tensor]) -> bool:
    return any(key.startswith(PREFIX) for key in batch)


def teacher_loss(logits: Logits, heads: dict[str, Head], batch: Mapping[str, Tensor], child_weight: float) -> Tensor:
    """Sum the heads' distillation losses. As with real votes, a child task counts once for each voter.

    Args:
        logits: Each head's logits, as [post, column].
        heads: The student's heads, by name.
        batch: Holds the `teacher_columns`, each as [post, class].
        child_weight: The value of --child_loss_weight.

    Returns:
        A scalar.
    """
    losses = []
    for key in batch:
        if not key.startswith(PREFIX):
            continue
        _, part, name = key.split("/", 2)
        head = heads[name]
        shares, votes = head.shares_and_votes(heads, logits)
        predicted = votes if part == "votes" else shares
        if part == "levels":
            predicted = head.shares(logits[name])
        assert predicted is not None
        loss = distillation_loss(predicted, batch[key], multi_label=isinstance(head, SigmoidHead))
        parent = heads.get(head.parent or "")
        voters = parent.resolution if isinstance(parent, VotesHead) else 1
        losses.append((child_weight * voters if parent else 1) * loss.mean())
    return torch.stack(losses).sum()


def compare_with_teacher(
    student: Predictor, folder: Path, report: Mapping[str, Any], teacher: SavedModel, corpus: Corpus, device: str
) -> dict[str, Any]:
    """Measure both models on `corpus`, which `report` scored the student on. Both are warm, having answered it."""
    predictor = teacher.predictor(device)
    forecasts = predictor.forecast(corpus.posts)
    shared = {task: forecast for task, forecast in forecasts.items() if task in report["tasks"]}
    scores = validate(shared, predictor.rules, corpus, report["decode"])
    same_validation = all(config.get("fingerprints", [])[1:] == [corpus.fingerprint()] for config in teacher.configs)
    return {
        "teacher": _measure(predictor, teacher.members, corpus, scores),
        "student": _measure(student, [folder], corpus, report["tasks"]),
        "teacher_had_same_validation": same_validation,
    }


def _measure(
    predictor: Predictor, folders: Sequence[Path], corpus: Corpus, scores: Mapping[str, Any]
) -> dict[str, Any]:
    posts = corpus.posts[:TIMED_POSTS]
    start = time.perf_counter()
    predictor.predict(posts)
    seconds = time.perf_counter() - start
    size = 0
    for folder in folders:
        size += sum(path.stat().st_size for path in folder.glob("*.safetensors"))
    f1_macro = {task: scores[task].get("f1_macro") for task in scores}
    return {"posts_a_second": len(posts) / seconds, "megabytes": size / 1e6, "f1_macro": f1_macro}
