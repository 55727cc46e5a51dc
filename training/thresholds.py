"""The one routine that fits thresholds and bands, and reports what they did. `train`, `blend` and `tune` call it."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data_prep.corpus import Corpus
from ..data_prep.splits import group_numbers
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..files import write_json
from ..inference.answering import ACTIONS, Forecasts, Rules, TaskRule, actions, harm_scores, likeliest_labels
from ..inference.ensemble import with_decisions
from ..metrics.forecast import Forecast
from ..metrics.gold import Gold
from ..metrics.operating_points import NEVER, cut_for_precision, cut_for_recall, review_start
from ..metrics.sample import Sample, traffic_estimates
from ..metrics.scheme import Bools, Floats
from ..metrics.scores import f1_per_class
from ..storage.checkpoints import METRICS_FILE, VALIDATION_FILE
from .validation import validation_report, write_predictions

logger = logging.getLogger(__name__)

CONFIDENCE = 0.9
# Nearest to one half first, so that of equally good thresholds the mildest wins.
F1_CUTS = sorted(np.arange(1, 100) / 100, key=lambda cut: abs(cut - 0.5))
TRAFFIC_POSTS = 10_000  # a weighted sample is scored as this many posts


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
    """What thresholds and bands are fitted for. A model stores this, so that a later `tune` can meet it again."""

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
    sample: Sample | None = None,
    backend: str = "torch",
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fit the `thresholds`, `bands` and `aims` to store, and write a report to the folder. Return both.

    A goal that cannot be met is refused for a `required` task, and otherwise only warned of. `fitted`
    names what the caller has fitted on these same items. With a `sample`, which says how the posts were drawn, the
    report has estimates for the traffic. `backend` gave the forecasts.
    """
    forecasts = {name: forecast for name, forecast in forecasts.items() if name in corpus.gold}
    scored_forecasts, scored, notes = forecasts, corpus, [extra.get("note", "")]
    if sample and not sample.is_even:
        rows = sample.in_proportion(TRAFFIC_POSTS)
        scored_forecasts, scored = {name: forecasts[name].take(rows) for name in forecasts}, corpus.take(rows)
        notes.append(f"Estimated from {len(corpus):,} sampled posts; any counts are per {TRAFFIC_POSTS:,} posts.")
    if aims.f1:
        for_f1 = _thresholds_for_f1(scored_forecasts, with_decisions(rules, {}), scored)
        rules = {name: replace(rule, thresholds=for_f1[name]) for name, rule in rules.items()}
    drawn = sample or Sample.even(len(corpus))
    if any(corpus.together):
        drawn = replace(drawn, groups=group_numbers(corpus))
    decisions = _meet_goals(forecasts, rules, corpus, drawn, aims, required)
    decisions["tuned_backend"] = backend if aims else None
    rules = with_decisions(rules, decisions)
    report = validation_report(scored_forecasts, rules, scored, decode)
    report |= {"thresholds": decisions["thresholds"], "bands": _band_figures(scored_forecasts, rules, scored)}
    report |= {key: value for key, value in extra.items() if key != "note"}
    if sample:
        report["traffic"] = _traffic_figures(forecasts, rules, corpus, drawn)
    report |= _caveats(notes, [*fitted, "thresholds"] if aims else list(fitted), "before_fitting" in extra)
    if aims and decode != "probability":
        logger.warning("The tuned thresholds hold only with --decode probability.")
    write_json(folder / METRICS_FILE, report)
    write_predictions(folder / VALIDATION_FILE, forecasts, rules, corpus, decode)
    return decisions, report


def _meet_goals(
    forecasts: Forecasts, rules: Rules, corpus: Corpus, sample: Sample, aims: Aims, required: Collection[str]
) -> dict[str, Any]:
    thresholds = {name: rule.thresholds for name, rule in rules.items()}
    bands, met = {}, {}
    for name, goal in aims.goals.items():
        if name not in forecasts or not corpus.gold[name].voters.any():
            logger.warning("warning: these posts have no labels for %s, so it loses its target and any bands.", name)
            continue
        if aims.f1 and (goal.precision or goal.recall):
            logger.warning("warning: the thresholds of %s follow its target, and not F1.", name)
        fit = _GoalFit(goal, forecasts[name], corpus.gold[name], sample, name in required)
        rule = fit.applied_to(rules[name])
        thresholds[name], met[name] = rule.thresholds, goal
        if goal.review_budget:
            bands[name] = rule.bands
    listed = {name: values.tolist() for name, values in thresholds.items()}
    return {"thresholds": listed, "bands": bands, "aims": Aims(aims.f1, met).stored()}


def _caveats(notes: list[str], fitted: list[str], has_unfitted_figures: bool) -> dict[str, Any]:
    """Return the report's `note`, and its list of what was fitted on the items that it scores."""
    caveats: dict[str, Any] = {}
    if fitted:
        optimism = (
            f"Fitted on these same validation items: {' and '.join(fitted)}. The figures are therefore optimistic"
        )
        optimism += f"; `before_fitting` in {METRICS_FILE} has those without." if has_unfitted_figures else "."
        notes, caveats["fitted_on_validation"] = [*notes, optimism], fitted
    if any(notes):
        caveats["note"] = " ".join(filter(None, notes))
    return caveats


def _with_cut(thresholds: Floats, column: int, cut: float, binary: bool) -> Floats:
    return np.array([1 - cut, cut]) if binary else np.where(np.arange(len(thresholds)) == column, cut, thresholds)


def _thresholds_for_f1(forecasts: Forecasts, rules: Rules, corpus: Corpus) -> dict[str, Floats]:
    """Tune the thresholds one label at a time, with parent tasks before their children."""
    tuned = dict(rules)
    for name in sorted(forecasts, key=lambda name: (bool(rules[name].task.parent), bool(rules[name].task.refines))):
        gold, scheme = corpus.gold[name], rules[name].task.scheme
        kept = {task: forecast.take(gold.has_hard) for task, forecast in forecasts.items()}
        truth = gold.hard[gold.has_hard]
        for column in np.flatnonzero(truth.any(axis=0)).tolist():
            if column == 0 and (scheme.binary or scheme.multi_label):
                continue
            current = tuned[name].thresholds
            options, scores = [], []
            for cut in [current[column], *F1_CUTS]:
                option = replace(tuned[name], thresholds=_with_cut(current, column, cut, scheme.binary))
                labels = likeliest_labels(name, kept, tuned | {name: option})
                options.append(option)
                scores.append(np.nanmean(f1_per_class(labels, truth)))
            tuned[name] = options[int(np.argmax(scores))]
    return {name: rule.thresholds for name, rule in tuned.items()}


@dataclass(frozen=True)
class _GoalFit:
    """One task's goal, and the posts on which to meet it. A post has a label as far as its votes choose that."""

    goal: Goal
    forecast: Forecast
    gold: Gold
    sample: Sample
    is_required: bool

    def applied_to(self, rule: TaskRule) -> TaskRule:
        """Return the rule with the thresholds and any bands that meet the goal."""
        goal, task = self.goal, rule.task
        if (goal.precision or goal.recall) and (task.scheme.binary or task.multi_label):
            rule = replace(rule, thresholds=self._thresholds(rule))
        if not goal.review_budget:
            return rule
        scores, remove = harm_scores(self.forecast, task), NEVER
        if goal.precision:  # without one, even the highest scores go to a person
            remove = self._sure_cut(scores, self.gold.harm(task.harmless_column), "removal") or NEVER
        bands = {"review": review_start(scores, goal.review_budget, remove, self.sample), "remove": remove}
        return replace(rule, thresholds=_within_review(rule.thresholds, bands, rule), bands=bands)

    def _thresholds(self, rule: TaskRule) -> Floats:
        task, thresholds = rule.task, rule.thresholds.copy()
        truth = self.gold.soft
        if task.multi_label:  # a few votes make such a label right, so only a post without a verdict counts by shares
            truth = np.where(self.gold.has_hard[:, None], self.gold.hard, truth)
        for column, label in enumerate(task.classes):
            if column == task.harmless_column:
                continue
            scores, has_label = self.forecast.shares[:, column], truth[:, column]
            cut = self._sure_cut(scores, has_label, f"{label} in {task.name}")
            if cut is None and self.goal.precision:  # what these items alone reach is nearer the goal than the default
                cut = self._cut(scores, has_label, confidence=0)
            if cut is not None:
                thresholds[column] = cut
                if task.scheme.binary:
                    thresholds[task.harmless_column] = 1 - cut
        return thresholds

    def _cut(self, scores: Floats, truth: Floats, confidence: float) -> float | None:
        find = cut_for_precision if self.goal.precision else cut_for_recall
        rows = self.gold.voters > 0
        wanted = self.goal.precision or self.goal.recall or 0
        return find(scores[rows], truth[rows], wanted, confidence, self.sample.take(rows))

    def _reachable_precision(self, scores: Floats, truth: Floats) -> str:
        """Return a sentence with the highest lower target that these posts support, if there is one."""
        for percent in range(round(100 * (self.goal.precision or 0)) - 5, 0, -5):
            lower = replace(self, goal=replace(self.goal, precision=percent / 100))
            if lower._cut(scores, truth, self.goal.confidence) is not None:
                return f" They support a precision of {percent / 100:g}."
        return ""

    def _sure_cut(self, scores: Floats, truth: Floats, label: str) -> float | None:
        """Return the cut that meets the goal with its confidence. If there is none, refuse or warn."""
        goal, rows = self.goal, self.gold.voters > 0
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
    """Report each action's share of the posts, and the share of the votes on its posts that find them harmful."""
    figures: dict[str, Any] = {}
    for name, rule in rules.items():
        if not rule.bands:
            continue
        taken, gold = np.array(actions(forecasts[name], rule)), corpus.gold[name]
        for action in ACTIONS:
            rows = taken == action
            judged = gold.harm(rule.task.harmless_column)[rows & (gold.voters > 0)]
            figures.setdefault(name, {})[action] = {
                "from_score": rule.bands.get(action, 0.0),
                "share_of_posts": float(rows.mean()),
                "share_flagged_by_people": float(judged.mean()) if len(judged) else None,
            }
    return figures


def _traffic_figures(forecasts: Forecasts, rules: Rules, corpus: Corpus, sample: Sample) -> dict[str, Any]:
    """Estimate how each task's flags do on the traffic. A flag is any label but the harmless one."""
    figures = {}
    for name, forecast in forecasts.items():
        task, gold = rules[name].task, corpus.gold[name]
        if task.can_flag and (rows := gold.voters > 0).any():
            is_flagged = ~likeliest_labels(name, forecasts, rules)[rows, task.harmless_column]
            scores, harm = harm_scores(forecast, task)[rows], gold.harm(task.harmless_column)[rows]
            figures[name] = traffic_estimates(sample.take(rows), scores, is_flagged, harm)
            selections = {"flagged": is_flagged}
            if rules[name].bands:
                selections["not_allowed"] = scores >= rules[name].bands["review"]
            languages = np.array(corpus.languages)[rows]
            if any(languages):
                figures[name]["per_language"] = _by_language(languages, sample.take(rows), scores, selections, harm)
    return figures


def _by_language(
    languages: NDArray[np.str_], sample: Sample, scores: Floats, selections: Mapping[str, Bools], harm: Floats
) -> dict[str, Any]:
    """Estimate each language's precision and recall, for each way of selecting posts. All arrays have shape [posts].

    The other languages' posts stay in the sample, as harmless and unselected. The intervals then allow for a language's
    harmful posts in the strata where the sample happens to have none of that language.
    """
    figures = {}
    for language in np.unique(languages).tolist():
        in_language = languages == language
        entry: dict[str, Any] = {"reviewed_posts": int(in_language.sum())}
        for name, is_selected in selections.items():
            estimates = traffic_estimates(sample, scores, is_selected & in_language, harm * in_language)
            entry[name] = {"precision": estimates["precision"], "recall": estimates["recall"]}
        figures[language or "unknown"] = entry
    return figures
