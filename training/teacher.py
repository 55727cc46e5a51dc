"""Distillation: the texts that a teacher labels, its forecasts as targets, and a comparison with its student.

Each of the student's heads learns one **part** of the teacher's forecast, from a column `teacher/PART/HEAD`:

- `levels`: the probability of each hidden level, if both models have the same annotator model;
- `votes`: the probability of each number of YES votes, if both model the votes of a YES / NO task;
- `shares`: each label's share of the votes, or each annotator group's chance of voting YES.
"""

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

PREFIX = "teacher/"
TIMED_POSTS = 256


def fragments(posts: Sequence[Post], per_post: float, seed: int) -> list[Post]:
    """Cut random runs of words from the posts, to show the student on which words the teacher's answer depends.

    There are `per_post` fragments, on average, for each post of three words or more.
    """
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
    """Return the most detailed part that the head can learn, as `{part: [post, class]}`, or `{}` if there is none."""
    if isinstance(head, GroupsHead):
        if forecast.groups is None or rule.groups != tuple(head.classes):
            return {}
        return {"shares": forecast.groups}
    if isinstance(head, AnnotatorsHead) and rule.tables and forecast.levels is not None:
        # An ensemble lists its members' levels one after another. They can be added if all have the student's table.
        members, rest = divmod(len(rule.tables.shared), head.size)
        if not rest and np.allclose(rule.tables.shared, np.tile(head.shared, (members, 1)), atol=1e-3):
            return {"levels": forecast.levels.reshape(-1, members, head.size).sum(axis=1)}
    if isinstance(head, VotesHead) and len(head.classes) == 2 and forecast.votes is not None:
        return {"votes": forecast.panel_votes(head.resolution)}
    return {"shares": forecast.shares}


def teacher_columns(
    teacher: Predictor, posts: Sequence[Post], heads: Mapping[str, Head], is_quiet: bool
) -> dict[str, list[Floats]]:
    """Return the teacher's forecasts as columns with a row for each post. A head whose task it lacks gets none.

    The posts' annotators are hidden from the teacher, since a head's outputs are for typical annotators.
    """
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
        assert predicted is not None  # only a head that has votes gets the part `votes`
        loss = distillation_loss(predicted, batch[key], multi_label=isinstance(head, SigmoidHead))
        weight = 1.0
        if head.parent:
            parent = heads[head.parent]
            weight = child_weight * (parent.resolution if isinstance(parent, VotesHead) else 1)
        losses.append(weight * loss.mean())
    return torch.stack(losses).sum()


def compare_with_teacher(
    student: Predictor, folder: Path, report: Mapping[str, Any], teacher: SavedModel, corpus: Corpus, device: str
) -> dict[str, Any]:
    """Return the speed, size and macro-F1 of both models, for the report's entry `distilled`.

    The student is saved in `folder`, and `report` has its scores on `corpus`. Each model has answered the corpus once
    before it is timed, so neither time includes a warm-up.
    """
    predictor = teacher.predictor(device)
    forecasts = predictor.forecast(corpus.posts)
    shared = {task: forecast for task, forecast in forecasts.items() if task in report["tasks"]}
    scores = validate(shared, predictor.rules, corpus, report["decode"])
    # A config's fingerprints are those of its training and its validation posts. The first release stored none.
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
