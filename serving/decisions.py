"""The record of what the server decided: counts for Prometheus, and with --decision_log a file in JSON Lines.

A **decision** is one post's label and score in one task. If `tune --review_budget` has given the task bands, it also
has an **action**: allow, review or remove. A decision names its post by id, and must never hold the post's text.
"""

import errno
import json
import logging
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram

from ..data_prep.posts import Post
from ..data_prep.tasks import Task
from ..inference.answering import ACTIONS
from .model import Rows, ServedModel

logger = logging.getLogger(__name__)

# Finer at the low end, where most scores of a tuned model lie.
SCORE_BUCKETS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def decision_score(scores: Mapping[str, float], task: Task) -> float:
    """Turn a post's `scores`, by label, into one: one minus the harmless label's, or if that is unknown, the highest.

    Under `--decode probability`, the former is the score by which the action is chosen, `answering.harm_scores`. The
    other decodings change `scores` but not the action, so their result cannot be compared with the bands.
    """
    if not task.can_flag:
        return max(scores.values())
    return 1 - scores[task.classes[task.harmless_column]]


class DecisionLog:
    """A file with a line for each decision. It is opened for each write, so it can be rotated or shared by replicas."""

    def __init__(self, path: Path, registry: CollectorRegistry) -> None:
        self._path = path
        self._is_failing = False
        self._lost = Counter("sixvotes_unlogged_decisions", "Decisions that the log could not take.", registry=registry)

    def write(self, decisions: Sequence[Mapping[str, Any]]) -> None:
        """Append the decisions. If that fails, count them as lost, and warn once until a write succeeds again."""
        lines = "".join(json.dumps(decision) + "\n" for decision in decisions)
        try:
            self._append(lines.encode())
            self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                logger.warning("warning: the answers go on, but %s gets no decisions: %s.", self._path, error.strerror)
            self._is_failing = True
            self._lost.inc(len(decisions))

    def _append(self, content: bytes) -> None:
        with self._path.open("ab", buffering=0) as file:
            written = file.write(content)
            if written < len(content):  # the disk is full. Half a line would spoil the next one, so it is removed.
                file.truncate(file.tell() - written)
                raise OSError(errno.ENOSPC, "No space left on device")


class DecisionRecorder:
    """Records a decision for each task that has actions. If no task has any, it records one for `model.task`.

    Without a `log_path`, decisions are only counted, and `log` is None.
    """

    def __init__(self, model: ServedModel, log_path: Path | None, registry: CollectorRegistry) -> None:
        self._digest = model.digest
        self._actions = Counter("sixvotes_actions", "Decisions, by action.", ("task", "action"), registry=registry)
        self._scores = Histogram(
            "sixvotes_score", "The scores of the decisions.", ("task",), buckets=SCORE_BUCKETS, registry=registry
        )
        self.log = DecisionLog(log_path, registry) if log_path else None
        rules = model.predictor.rules
        tasks_with_actions = [rule.task for rule in rules.values() if rule.bands]
        self._tasks = tasks_with_actions or [rules[model.task].task]
        for task in tasks_with_actions:
            for action in ACTIONS:  # each counter starts at 0, or Prometheus's rate() would miss its first count
                self._actions.labels(task.name, action)

    def record(self, posts: Sequence[Post], rows: Rows) -> None:
        """Count and log the answers in `rows`, one for each post. Of a post, only the id is used."""
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        decisions = []
        for post, row in zip(posts, rows, strict=True):
            for task in self._tasks:
                answer = row[task.name]
                score = decision_score(answer["scores"], task)
                action = answer.get("action")
                self._scores.labels(task.name).observe(score)
                self._actions.labels(task.name, action or "none").inc()
                decision = {
                    "id": post.id,
                    "time": time,
                    "task": task.name,
                    "label": answer["label"],
                    "score": score,
                    "action": action,
                    "model_digest": self._digest,
                }
                decisions.append(decision)
        if self.log:
            self.log.write(decisions)
