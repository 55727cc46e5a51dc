"""The thresholds and bands that meet an operator's target, and what they did on the items."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data_prep.corpus import Corpus
from ...data_prep.tasks import Task
from ...errors import SixvotesError
from ...inference.answering import ACTIONS, Forecasts, Rules, actions
from ...metrics.operating_points import cut_for_precision, cut_for_recall, review_band
from ...metrics.scheme import Bools, Floats
from .thresholds import tune_thresholds


@dataclass(frozen=True)
class Target:
    task: Task
    precision: float | None = None
    recall: float | None = None
    confidence: float = 0.9
    review_budget: float | None = None
    f1: bool = False

    def __post_init__(self) -> None:
        task = self.task
        if self.review_budget is not None and not task.can_flag:
            raise SixvotesError(f"{task.name} has no NO, so no post can be allowed. Choose another --task.")
        if (self.precision or self.recall) and self.review_budget is None and not self.has_own_thresholds:
            raise SixvotesError(
                f"No threshold decides a label of {task.name} alone. Choose a YES / NO --task, or add --review_budget."
            )

    @property
    def aims(self) -> str:
        return " ".join(f"{name}={own}" for name, own in vars(self).items() if own and name != "task")

    @property
    def has_own_thresholds(self) -> bool:
        return self.task.scheme.binary or (self.task.multi_label and not self.task.parent)

    def cut(self, scores: Floats, truth: Bools, label: str) -> float:
        kind, find = ("precision", cut_for_precision) if self.precision else ("recall", cut_for_recall)
        wanted = self.precision or self.recall or 0
        if (cut := find(scores, truth, wanted, self.confidence)) is None:
            raise SixvotesError(
                f"No threshold gives {label} a {kind} of {wanted:g} with {self.confidence:.0%} confidence, on "
                f"{len(truth):,} items of which {truth.sum():,} have it. Label more posts, or lower the target or "
                "--confidence."
            )
        return cut


def meet(target: Target, forecasts: Forecasts, rules: Rules, corpus: Corpus) -> dict[str, Any]:
    """The `thresholds` and `bands` to store."""
    name, thresholds = target.task.name, {name: rule.thresholds.tolist() for name, rule in rules.items()}
    shares, gold = forecasts[name].shares, corpus.gold[name]
    known = gold.has_hard
    if target.f1:
        thresholds = tune_thresholds(forecasts, rules, corpus, None)
    elif (target.precision or target.recall) and target.has_own_thresholds:
        labels = list(enumerate(target.task.classes))[1:]
        cuts = [target.cut(shares[known, column], gold.hard[known, column], label) for column, label in labels]
        thresholds[name] = [1 - cuts[0] if target.task.scheme.binary else thresholds[name][0], *cuts]
    if target.review_budget is None:
        return {"thresholds": thresholds, "bands": {}}
    alarm, is_no = 1 - shares[:, 0], gold.hard[:, 0]
    fixed = target.cut(alarm[known], ~is_no[known], "removal") if target.precision else None
    band = review_band(alarm, known & ~is_no, is_no, target.review_budget, fixed)
    return {"thresholds": thresholds, "bands": {name: dict(zip(ACTIONS[1:], band, strict=True))}}


def band_figures(forecasts: Forecasts, rules: Rules, corpus: Corpus) -> dict[str, Any]:
    """For each action, its share of the posts, and the share of those that is not NO."""
    figures: dict[str, Any] = {}
    for name, rule in rules.items():
        for action in ACTIONS if rule.bands else ():
            rows, gold = np.array(actions(forecasts[name], rule)) == action, corpus.gold[name]
            judged = gold.hard[rows & gold.has_hard, 0]
            figures.setdefault(name, {})[action] = {
                "from_score": rule.bands.get(action, 0.0),
                "share_of_posts": float(rows.mean()),
                "share_flagged_by_people": float(1 - judged.mean()) if len(judged) else None,
            }
    return figures
