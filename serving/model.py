"""The model that a server runs, and what it tells its clients about it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ..inference.predictor import Predictor

Rows = list[dict[str, Any]]  # for each post, its answers by task, as `predict` writes them


@dataclass(frozen=True)
class ServedModel:
    predictor: Predictor
    decode: str
    task: str  # the one that `/` answers
    digest: str  # it changes with the weights, the calibration and the thresholds
    backend: str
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
