"""The one routine that fits thresholds and bands, and reports what they did. `train`, `blend` and `tune` call it."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...data_prep.corpus import Corpus
from ...errors import SixvotesError
from ...inference.answering import ACTIONS, Forecasts, Rules, TaskRule, actions, harm_scores
from ...inference.checkpoints import METRICS_FILE
from ...inference.ensemble import with_decisions
from ...metrics.forecast import Forecast
from ...metrics.gold import Gold
from ...metrics.operating_points import NEVER, cut_for_precision, cut_for_recall, review_start
from ...metrics.scheme import Bools, Floats
from .aims import Aims, Goal
from .thresholds import thresholds_for_f1
from .validation import write_validation

logger = logging.getLogger(__name__)


def decide_and_report(
    folder: Path,
    forecasts: Forecasts,
    rules: Rules,
    corpus: Corpus,
    aims: Aims,
    *,
    required: Collection[str] = (),
    fitted: Sequence[str] = (),
    decode: str = "probability",
    extra: Mapping[str, Any] = {},
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fit the `thresholds`, `bands` and `aims` to store, and write a report to the folder. Return both.

    A goal that cannot be met is refused for a `required` task, and otherwise only warned of. `fitted`
    names what the caller has fitted on these same items.
    """
    labelled = {name: forecast for name, forecast in forecasts.items() if name in corpus.gold}
    decisions = _fit_decisions(labelled, rules, corpus, aims, required)
    decided = with_decisions(rules, decisions)
    if aims and decode != "probability":
        logger.warning("The tuned thresholds hold only with --decode probability.")
    report = {"thresholds": decisions["thresholds"], "bands": _band_figures(labelled, decided, corpus), **extra}
    fitted = [*fitted, "thresholds"] if aims else list(fitted)
    if fitted:
        optimism = (
            f"Fitted on these same validation items: {' and '.join(fitted)}. The figures are therefore optimistic"
        )
        optimism += f"; `before_fitting` in {METRICS_FILE} has those without." if "before_fitting" in extra else "."
        report |= {"note": f"{extra.get('note', '')} {optimism}".strip(), "fitted_on_validation": fitted}
    return decisions, write_validation(folder, labelled, decided, corpus, decode, report)


def _fit_decisions(
    forecasts: Forecasts, rules: Rules, corpus: Corpus, aims: Aims, required: Collection[str]
) -> dict[str, Any]:
    thresholds = {name: rule.thresholds for name, rule in rules.items()}
    if aims.f1:
        thresholds |= thresholds_for_f1(forecasts, with_decisions(rules, {}), corpus)
    bands, met = {}, {}
    for name, goal in aims.goals.items():
        if name not in forecasts or not corpus.gold[name].has_hard.any():
            logger.warning("warning: these posts have no labels for %s, so it loses its target and any bands.", name)
            continue
        rule = replace(rules[name], thresholds=thresholds[name])
        forecast, gold = forecasts[name], corpus.gold[name]
        thresholds[name] = _thresholds_for(goal, forecast, gold, rule, name in required)
        if aims.f1 and (goal.precision or goal.recall):
            logger.warning("warning: the thresholds of %s follow its target, and not F1.", name)
        if goal.review_budget:
            bands[name] = _bands_for(goal, forecast, gold, rule, name in required)
            thresholds[name] = _within_review(thresholds[name], bands[name], rule)
        met[name] = goal
    listed = {name: values.tolist() for name, values in thresholds.items()}
    return {"thresholds": listed, "bands": bands, "aims": Aims(aims.f1, met).stored()}


def _cut_for_goal(goal: Goal, scores: Floats, truth: Bools, label: str, is_required: bool) -> float | None:
    kind, find = ("precision", cut_for_precision) if goal.precision else ("recall", cut_for_recall)
    wanted = goal.precision or goal.recall or 0
    cut = find(scores, truth, wanted, goal.confidence)
    if cut is not None:
        return cut
    cause = (
        f"No threshold gives {label} a {kind} of {wanted:g} with {goal.confidence:.0%} confidence, on "
        f"{len(truth):,} items of which {truth.sum():,} have it."
    )
    if is_required:
        raise SixvotesError(f"{cause} Label more posts, or lower the target or `tune`'s --confidence.")
    logger.warning("warning: %s So that is not promised. It takes more labelled posts.", cause)
    return None


def _thresholds_for(goal: Goal, forecast: Forecast, gold: Gold, rule: TaskRule, is_required: bool) -> Floats:
    task, thresholds = rule.task, rule.thresholds.copy()
    if not (goal.precision or goal.recall) or not (task.scheme.binary or task.multi_label):
        return thresholds
    shares, truth = forecast.shares[gold.has_hard], gold.hard[gold.has_hard]
    for column, label in enumerate(task.classes):
        if column == task.harmless_column:
            continue
        scores, has_label = shares[:, column], truth[:, column]
        cut = _cut_for_goal(goal, scores, has_label, f"{label} in {task.name}", is_required)
        if cut is None and goal.precision:  # what these items alone reach is still nearer the goal than the default
            cut = cut_for_precision(scores, has_label, goal.precision, confidence=0)
        if cut is not None:
            thresholds[column] = cut
            if task.scheme.binary:
                thresholds[task.harmless_column] = 1 - cut
    return thresholds


def _bands_for(goal: Goal, forecast: Forecast, gold: Gold, rule: TaskRule, is_required: bool) -> dict[str, float]:
    """Fit where review and removal start. Without a stated precision, even the highest scores go to a person."""
    scores, remove = harm_scores(forecast, rule.task), None
    if goal.precision:
        is_harmful = ~gold.hard[gold.has_hard, rule.task.harmless_column]
        remove = _cut_for_goal(goal, scores[gold.has_hard], is_harmful, "removal", is_required)
    return {"review": review_start(scores, goal.review_budget or 0, remove or NEVER), "remove": remove or NEVER}


def _within_review(thresholds: Floats, bands: Mapping[str, float], rule: TaskRule) -> Floats:
    """Move a YES / NO task's threshold into the band for review, so that the label agrees with the action."""
    if not rule.task.scheme.binary:
        return thresholds
    harmless = rule.task.harmless_column
    cut = min(max(thresholds[1 - harmless], bands["review"]), bands["remove"], 1)
    if cut > thresholds[1 - harmless]:
        logger.warning(
            "warning: more posts are flagged than the budget holds, so the threshold of %s rises from %.2f to %.2f, "
            "and the posts below it are allowed. A larger budget, or a --target_precision for removal, catches more.",
            rule.task.name,
            thresholds[1 - harmless],
            cut,
        )
    return np.where(np.arange(2) == harmless, 1 - cut, cut)


def _band_figures(forecasts: Forecasts, rules: Rules, corpus: Corpus) -> dict[str, Any]:
    """Report each action's share of the posts, and what share of its posts people did not find harmless."""
    figures: dict[str, Any] = {}
    for name, rule in rules.items():
        if not rule.bands:
            continue
        taken, gold = np.array(actions(forecasts[name], rule)), corpus.gold[name]
        for action in ACTIONS:
            rows = taken == action
            judged = gold.hard[rows & gold.has_hard, rule.task.harmless_column]
            figures.setdefault(name, {})[action] = {
                "from_score": rule.bands.get(action, 0.0),
                "share_of_posts": float(rows.mean()),
                "share_flagged_by_people": float(1 - judged.mean()) if len(judged) else None,
            }
    return figures
