"""A student's speed, size and accuracy, beside its teacher's."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...data_prep.corpus import Corpus
from ...inference.predictor import Predictor
from ...inference.saved_model import SavedModel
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
    student: Predictor, folder: Path, report: Mapping[str, Any], teacher: SavedModel, corpus: Corpus, device: str
) -> dict[str, Any]:
    """`report` is the student's on `corpus`. Both have answered it before they are timed, so both are warm."""
    predictor = teacher.predictor(device)
    forecasts = {task: own for task, own in predictor.forecast(corpus.posts).items() if task in report["tasks"]}
    scores = validate(forecasts, predictor.rules, corpus, report["decode"])
    return {
        "teacher": _figures(predictor, teacher.members, corpus, scores),
        "student": _figures(student, [folder], corpus, report["tasks"]),
        "teacher_had_same_validation": all(
            config.get("fingerprints", [])[1:] == [corpus.fingerprint()] for config in teacher.configs
        ),
    }
