"""The model that a server runs, and what it tells its clients about it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ..inference.predictor import Predictor

# A row for each post, from `marked_answers`. Under each task's name it has that task's answer, with a `label`, `scores`
# by label, and perhaps an `action`. Beside the tasks it has `empty`, or `truncated` and `unread`, where those apply.
Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class ServedModel:
    predictor: Predictor
    decode: str  # the value of --decode, or else the model's own
    task: str  # the one that `POST /` answers
    digest: str  # a hash that changes with the weights, the calibration and the thresholds
    backend: str  # such as torch or onnx-int8
    languages: Collection[str] = ()  # those that its card names. Without any, no language is refused.

    def description(self) -> dict[str, Any]:
        """Return the model's part of `/health`. `bands` has the scores from which to review and to remove."""
        tasks = {}
        thresholds = {}
        bands = {}
        for name, rule in self.predictor.rules.items():
            tasks[name] = rule.task.classes
            thresholds[name] = dict(zip(rule.task.classes, rule.thresholds.tolist(), strict=True))
            if rule.bands:  # a band that starts above 1 is never reached
                bands[name] = {action: start for action, start in rule.bands.items() if start <= 1}
        return {
            "model_digest": self.digest,
            "backend": self.backend,
            "tasks": tasks,
            "thresholds": thresholds,
            "bands": bands,
            "languages": sorted(self.languages),
            "context": self.predictor.context_columns,
            "decode": self.decode,
        }
