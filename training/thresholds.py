"""Fit decision thresholds for macro-F1, a precision or a recall, and the bands for review and removal.

A task has a threshold for each label. In a YES / NO task the two must add up to one. A **cut** is one such number: the
posts that score at least as high get the label. A task's **bands** are two cuts on its harm score: from `review` on, a
post goes to a person, and from `remove` on, it is removed. `metrics/operating_points.py` finds the cuts for a goal.

`reporting.py` calls `tuned_for_f1` first, and `meet_goals` then overrides the thresholds of the tasks with a goal.
"""

import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..inference.answering import Forecasts, Rules, TaskRule, harm_scores, likeliest_labels
from ..inference.ensemble import with_decisions
from ..metrics.forecast import Forecast
from ..metrics.gold import Gold
from ..metrics.operating_points import NEVER, cut_for_precision, cut_for_recall, review_start
from ..metrics.sample import Sample
from ..metrics.scheme import Floats
from ..metrics.scores import f1_per_class

logger = logging.getLogger(__name__)

CONFIDENCE = 0.9
# Nearest to one half first, so that of equally good thresholds the mildest wins.
F1_CUTS = sorted(np.arange(1, 100) / 100, key=lambda cut: abs(cut - 0.5))


@dataclass(frozen=True)
class Goal:
    """The target for one task. A field is None if nothing is asked of it. Models store the fields under these names.

    Attributes:
        precision: The precision that each harmful label must reach. With a budget, removal must reach it too.
        recall: The recall that each harmful label must reach. It goes with neither a precision nor a budget.
        confidence: The chance that as many new posts meet the precision or the recall.
        review_budget: The share of the posts that people can review. Only a goal with a budget gives bands.
    """

    precision: float | None = None
    recall: float | None = None
    confidence: float = CONFIDENCE
    review_budget: float | None = None

    def merged_with(self, earlier: "Goal", task: str) -> "Goal":
        """Add whatever part of the earlier goal this goal neither replaces nor rules out."""
        with_target = self if self.precision or self.recall else earlier
        goal = replace(with_target, review_budget=self.review_budget or earlier.review_budget)
        if not (goal.recall and goal.review_budget):
            return goal
        dropped = "bands" if self.recall else "recall"
        logger.warning("warning: a budget cannot promise a recall, so %s loses its earlier %s.", task, dropped)
        return self


@dataclass(frozen=True)
class ThresholdCriteria:
    """What thresholds and bands are fitted for. A model stores this as `aims`, for a later `tune`."""

    f1: bool = False  # every threshold that no goal sets is fitted for macro-F1
    goals: Mapping[str, Goal] = field(default_factory=dict)  # by task

    def __bool__(self) -> bool:
        return self.f1 or bool(self.goals)

    @staticmethod
    def from_flags(tasks: Iterable[Task], tune_thresholds: str, precision: float | None) -> "ThresholdCriteria":
        """Build the criteria of `train` and `blend`: one precision for every label that has a threshold of its own."""
        if not precision:
            return ThresholdCriteria(tune_thresholds == "f1")
        goals = {}
        for task in tasks:
            if task.scheme.binary:
                task.require_harm("--target_precision")
            if task.scheme.binary or task.multi_label:
                goals[task.name] = Goal(precision)
            else:
                logger.info("%s picks one of several labels, so --target_precision does not apply to it.", task.name)
        return ThresholdCriteria(tune_thresholds == "f1", goals)

    @staticmethod
    def from_stored(stored: Mapping[str, Any]) -> "ThresholdCriteria":
        """Read a model's `aims`, as `stored` gives them. They are empty if nothing was tuned."""
        goals = {task: Goal(**goal) for task, goal in stored.get("goals", {}).items()}
        return ThresholdCriteria(stored.get("f1", False), goals)

    def stored(self) -> dict[str, Any]:
        return asdict(self) if self else {}

    def merged_with(self, earlier: "ThresholdCriteria") -> "ThresholdCriteria":
        """Add the earlier criteria that still stand. Thresholds for F1 replace earlier thresholds, but not bands."""
        goals = {task: goal for task, goal in earlier.goals.items() if goal.review_budget or not self.f1}
        for task, goal in self.goals.items():
            goals[task] = goal.merged_with(goals.get(task, Goal()), task)
        return ThresholdCriteria(self.f1 or earlier.f1, goals)


def meet_goals(
    forecasts: Forecasts,
    rules: Rules,
    corpus: Corpus,
    sample: Sample,
    criteria: ThresholdCriteria,
    required: Collection[str],
) -> dict[str, Any]:
    """Meet each task's goal on the corpus.

    Args:
        forecasts: Each task's forecast for the corpus's posts.
        rules: Each task's rule. A task without a goal keeps its thresholds, and loses any bands.
        corpus: The labelled posts.
        sample: How the posts were drawn from the traffic.
        criteria: The goals.
        required: The tasks whose goal must be met, or else this raises an error. For others it only warns.

    Returns:
        The config's entries `thresholds` and `bands`, each by task, and `aims`, less any goal without labels.
    """
    thresholds = {name: rule.thresholds.tolist() for name, rule in rules.items()}
    bands = {}
    met = {}
    for name, goal in criteria.goals.items():
        if name not in corpus.labelled_tasks(forecasts):
            logger.warning("warning: these posts have no labels for %s, so it loses its target and any bands.", name)
            continue
        if criteria.f1 and (goal.precision or goal.recall):
            logger.warning("warning: the thresholds of %s follow its target, and not F1.", name)
        fit = _GoalFit(goal, forecasts[name], corpus.gold[name], sample, name in required)
        rule = fit.applied_to(rules[name])
        thresholds[name] = rule.thresholds.tolist()
        met[name] = goal
        if goal.review_budget:
            bands[name] = rule.bands
    return {"thresholds": thresholds, "bands": bands, "aims": ThresholdCriteria(criteria.f1, met).stored()}


def _with_cut(thresholds: Floats, column: int, cut: float, binary: bool) -> Floats:
    """Return a copy of the thresholds, as [label], with one replaced. In a YES / NO task, the other one follows."""
    changed = thresholds.astype(float)
    changed[column] = cut
    if binary:
        changed[1 - column] = 1 - cut
    return changed


def tuned_for_f1(forecasts: Forecasts, rules: Rules, corpus: Corpus) -> Rules:
    """Return the rules with thresholds for macro-F1, and without bands.

    The thresholds are tuned one label at a time, on the posts that have a hard label. A parent is tuned before its
    children, whose labels depend on its own.
    """
    tuned = with_decisions(rules, {})  # this drops the bands, which could overrule the thresholds
    for name in sorted(forecasts, key=lambda name: (bool(rules[name].task.parent), bool(rules[name].task.refines))):
        gold = corpus.gold[name]
        scheme = rules[name].task.scheme
        with_truth = {task: forecast.take(gold.has_hard) for task, forecast in forecasts.items()}
        truth = gold.hard[gold.has_hard]
        for column in np.flatnonzero(truth.any(axis=0)).tolist():
            if column == 0 and (scheme.binary or scheme.multi_label):  # NO follows from the other labels
                continue
            current = tuned[name].thresholds
            options = []
            scores = []
            for cut in [current[column], *F1_CUTS]:  # of equal scores the first wins, so a tie changes nothing
                option = replace(tuned[name], thresholds=_with_cut(current, column, cut, scheme.binary))
                labels = likeliest_labels(name, with_truth, tuned | {name: option})
                options.append(option)
                scores.append(np.nanmean(f1_per_class(labels, truth)))
            tuned[name] = options[int(np.argmax(scores))]
    return tuned


@dataclass(frozen=True)
class _GoalFit:
    """One task's goal, and the posts on which to meet it.

    In the methods, `scores` are one label's predicted shares, and `truth` is its share of the votes, both as [post]. So
    a post on which the voters split counts in part as a hit, and in part as a miss. Posts without votes do not count.
    """

    goal: Goal
    forecast: Forecast
    gold: Gold
    sample: Sample
    is_required: bool  # whether a goal that cannot be met is an error, or only a warning

    def applied_to(self, rule: TaskRule) -> TaskRule:
        """Return the rule with the thresholds and any bands that meet the goal."""
        goal = self.goal
        task = rule.task
        if (goal.precision or goal.recall) and (task.scheme.binary or task.multi_label):
            rule = replace(rule, thresholds=self._thresholds(rule))
        if not goal.review_budget:
            return rule
        scores = harm_scores(self.forecast, task)
        remove = NEVER
        if goal.precision:  # without one, even the highest scores go to a person
            remove = self._sure_cut(scores, self.gold.harm(task.harmless_column), "removal") or NEVER
        bands = {"review": review_start(scores, goal.review_budget, remove, self.sample), "remove": remove}
        return replace(rule, thresholds=_within_review(rule, bands), bands=bands)

    def _thresholds(self, rule: TaskRule) -> Floats:
        """Return the thresholds that meet the precision or the recall. A label without a cut keeps its threshold."""
        task = rule.task
        thresholds = rule.thresholds
        truth = self.gold.soft
        if task.multi_label:  # a few votes make such a label right, so the hard labels count wherever there are any
            truth = np.where(self.gold.has_hard[:, None], self.gold.hard, truth)
        for column, label in enumerate(task.classes):
            if column == task.harmless_column:
                continue
            scores = self.forecast.shares[:, column]
            has_label = truth[:, column]
            cut = self._sure_cut(scores, has_label, f"{label} in {task.name}")
            if cut is None and self.goal.precision:
                # A cut that reaches the precision on these posts alone is still nearer the goal than the default.
                cut = self._cut(scores, has_label, confidence=0)
            if cut is not None:
                thresholds = _with_cut(thresholds, column, cut, task.scheme.binary)
        return thresholds

    def _cut(self, scores: Floats, truth: Floats, confidence: float) -> float | None:
        """Return the cut that meets the goal's precision or recall with this confidence, or None if none does."""
        find = cut_for_precision if self.goal.precision else cut_for_recall
        rows = self.gold.voters > 0
        wanted = self.goal.precision or self.goal.recall or 0
        return find(scores[rows], truth[rows], wanted, confidence, self.sample.take(rows))

    def _reachable_precision(self, scores: Floats, truth: Floats) -> str:
        """Return a sentence with a lower precision that these posts support, in steps of 0.05, or an empty string."""
        for percent in range(round(100 * (self.goal.precision or 0)) - 5, 0, -5):
            lower = replace(self, goal=replace(self.goal, precision=percent / 100))
            if lower._cut(scores, truth, self.goal.confidence) is not None:
                return f" They support a precision of {percent / 100:g}."
        return ""

    def _sure_cut(self, scores: Floats, truth: Floats, label: str) -> float | None:
        """Return the cut that meets the goal with its confidence.

        If there is none, a required goal raises an error, and any other warns and gives None. Both name `label`.
        """
        goal = self.goal
        rows = self.gold.voters > 0
        if (cut := self._cut(scores, truth, goal.confidence)) is not None:
            return cut
        wanted = f"precision of {goal.precision:g}" if goal.precision else f"recall of {goal.recall:g}"
        cause = (
            f"No threshold gives {label} a {wanted} with {goal.confidence:.0%} confidence, on "
            f"{rows.sum():,} items of which {truth[rows].sum():,.0f} have it."
        )
        if self.sample.groups is not None:
            cause += f" They are of {len(set(self.sample.groups[rows])):,} groups, each of which counts as one post."
        if not self.sample.follows(scores):
            cause += " They were sampled by other scores than these; `review --sample` with this model needs fewer."
        if self.is_required:
            cause += self._reachable_precision(scores, truth)
            raise SixvotesError(f"{cause} Label more posts, or lower the target or `tune`'s --confidence.")
        logger.warning("warning: %s So that is not promised. It takes more labelled posts.", cause)
        return None


def _within_review(rule: TaskRule, bands: Mapping[str, float]) -> Floats:
    """Move a YES / NO task's threshold into the band for review, so that the label agrees with the action."""
    if not rule.task.scheme.binary:
        return rule.thresholds
    harmful_column = 1 - rule.task.harmless_column
    before = rule.thresholds[harmful_column]
    cut = min(max(before, bands["review"]), bands["remove"], 1)  # a band may start at NEVER, which is above 1
    if cut > before:
        logger.warning(
            "warning: more posts are flagged than the budget holds, so the threshold of %s rises from %.2f to %.2f, "
            "and the posts below it are allowed. A larger budget, or a --target_precision for removal, catches more.",
            rule.task.name,
            before,
            cut,
        )
    return _with_cut(rule.thresholds, harmful_column, cut, binary=True)
