"""A student's speed, size and accuracy, beside its teacher's."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...data_prep.corpus import Corpus
from ...inference.checkpoints import read_config
from ...inference.predictor import Predictor
from ..teacher import Teacher
from .validation import validate

TIMED_POSTS = 256


def _figures(predictor: Predictor, folders: Sequence[Path], corpus: Corpus, scores: Mapping[str, Any]) -> Any:
    posts, start = corpus.posts[:TIMED_POSTS], time.perf_counter()
    predictor.predict(posts)
    return {
        "posts_a_second": len(posts) / (time.perf_counter() - start),
        "megabytes": sum(path.stat().st_size for own in folders for path in own.glob("*.safetensors")) / 1e6,
        "f1_macro": {task: own.get("f1_macro") for task, own in scores.items()},
    }


def beside_teacher(
    student: Predictor, folder: Path, report: Mapping[str, Any], teacher: Teacher, corpus: Corpus, device: str
) -> dict[str, Any]:
    """`report` is the student's on `corpus`. Both have answered it before they are timed, so both are warm."""
    predictor = teacher.load(device)
    forecasts = {task: own for task, own in predictor.forecast(corpus.posts).items() if task in report["tasks"]}
    scores = validate(forecasts, predictor.rules, corpus, report["decode"])
    return {
        "teacher": _figures(predictor, teacher.folders, corpus, scores),
        "student": _figures(student, [folder], corpus, report["tasks"]),
        "teacher_had_same_validation": all(
            read_config(own).get("fingerprints", [])[1:] == [corpus.fingerprint()] for own in teacher.folders
        ),
    }
