"""What thresholds and bands are fitted for. A model stores this, so that a later `tune` can meet it again."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ...data_prep.tasks import Task

logger = logging.getLogger(__name__)

CONFIDENCE = 0.9


@dataclass(frozen=True)
class Goal:
    """The target for one task. `confidence` is the chance that as many new posts meet the precision or the recall."""

    precision: float | None = None
    recall: float | None = None
    confidence: float = CONFIDENCE
    review_budget: float | None = None

    def merged_with(self, earlier: "Goal", task: str) -> "Goal":
        """Add whatever part of the earlier goal this goal neither replaces nor rules out."""
        kept = self if self.precision or self.recall else earlier
        goal = replace(kept, review_budget=self.review_budget or earlier.review_budget)
        if not (goal.recall and goal.review_budget):
            return goal
        dropped = "bands" if self.recall else "recall"
        logger.warning("warning: a budget cannot promise a recall, so %s loses its earlier %s.", task, dropped)
        return self


@dataclass(frozen=True)
class Aims:
    f1: bool = False  # every threshold that no goal sets is fitted for macro-F1
    goals: Mapping[str, Goal] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.f1 or bool(self.goals)

    @staticmethod
    def from_flags(tasks: Iterable[Task], tune_thresholds: str, precision: float | None) -> "Aims":
        """Build the aims of `train` and `blend`: one precision for every label that has a threshold of its own."""
        if not precision:
            return Aims(tune_thresholds == "f1")
        goals = {}
        for task in tasks:
            if task.scheme.binary:
                task.require_harm("--target_precision")
            if task.scheme.binary or task.multi_label:
                goals[task.name] = Goal(precision)
            else:
                logger.info("%s picks one of several labels, so --target_precision does not apply to it.", task.name)
        return Aims(tune_thresholds == "f1", goals)

    @staticmethod
    def from_stored(stored: Mapping[str, Any]) -> "Aims":
        return Aims(stored.get("f1", False), {task: Goal(**goal) for task, goal in stored.get("goals", {}).items()})

    def stored(self) -> dict[str, Any]:
        return asdict(self) if self else {}

    def merged_with(self, earlier: "Aims") -> "Aims":
        """Add the earlier aims that still stand. Thresholds for F1 replace earlier thresholds, but not bands."""
        goals = {task: goal for task, goal in earlier.goals.items() if goal.review_budget or not self.f1}
        for task, goal in self.goals.items():
            goals[task] = goal.merged_with(goals.get(task, Goal()), task)
        return Aims(self.f1 or earlier.f1, goals)
