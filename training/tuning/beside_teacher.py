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


def _measure(predictor: Predictor, folders: Sequence[Path], corpus: Corpus, scores: Mapping[str, Any]) -> Any:
    posts, start = corpus.posts[:TIMED_POSTS], time.perf_counter()
    predictor.predict(posts)
    return {
        "posts_a_second": len(posts) / (time.perf_counter() - start),
        "megabytes": sum(path.stat().st_size for folder in folders for path in folder.glob("*.safetensors")) / 1e6,
        "f1_macro": {task: scores[task].get("f1_macro") for task in scores},
    }


def beside_teacher(
    student: Predictor, folder: Path, report: Mapping[str, Any], teacher: SavedModel, corpus: Corpus, device: str
) -> dict[str, Any]:
    """Measure both models on `corpus`, which `report` scored the student on. Both are warm, having answered it."""
    predictor = teacher.predictor(device)
    forecasts = predictor.forecast(corpus.posts)
    shared = {task: forecast for task, forecast in forecasts.items() if task in report["tasks"]}
    scores = validate(shared, predictor.rules, corpus, report["decode"])
    return {
        "teacher": _measure(predictor, teacher.members, corpus, scores),
        "student": _measure(student, [folder], corpus, report["tasks"]),
        "teacher_had_same_validation": all(
            config.get("fingerprints", [])[1:] == [corpus.fingerprint()] for config in teacher.configs
        ),
    }
