"""The one routine that fits thresholds and bands, and reports what they did. `train`, `blend` and `tune` call it.

The **traffic** is all the posts that the model will meet, of which the labelled posts may be a weighted sample.
`thresholds.py` defines the bands. The report is stored, and `score_tables.py` and the model card read its keys.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data_prep.corpus import Corpus
from ..data_prep.splits import group_numbers
from ..files import write_json
from ..inference.answering import ACTIONS, Forecasts, Rules, actions, harm_scores, likeliest_labels
from ..inference.ensemble import with_decisions
from ..metrics.sample import Sample, traffic_estimates
from ..metrics.scheme import Bools, Floats
from ..storage.checkpoints import METRICS_FILE, VALIDATION_FILE
from .thresholds import ThresholdCriteria, meet_goals, tuned_for_f1
from .validation import validation_report, write_predictions

logger = logging.getLogger(__name__)

TRAFFIC_POSTS = 10_000  # a weighted sample is scored as this many posts


def fit_thresholds_and_report(
    folder: Path,
    forecasts: Forecasts,
    rules: Rules,
    corpus: Corpus,
    criteria: ThresholdCriteria,
    *,
    required: Collection[str] = (),
    fitted: Sequence[str] = (),
    decode: str = "probability",
    extra: Mapping[str, Any] = {},
    sample: Sample | None = None,
    backend: str = "torch",
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fit the thresholds and bands, score the result, and write the report and the predictions.

    Args:
        folder: Where the two files go.
        forecasts: Each task's forecast for the corpus's posts.
        rules: Each task's rule, with the thresholds to start from.
        corpus: The labelled posts.
        criteria: What to fit for. If it is empty, the thresholds stay.
        required: The tasks whose goal must be met. A missed goal of any other task is only warned of.
        fitted: What the caller has fitted on these same posts, such as "calibration".
        decode: The value of --decode.
        extra: Further entries of the report. Its `note` is joined with this function's own notes. Its
            `before_fitting` has the scores from before anything was fitted.
        sample: How the posts were drawn. With it, the report has estimates for the traffic.
        backend: The back end that gave the forecasts.

    Returns:
        The entries for the model's config, which are `thresholds`, `bands`, `aims` and `tuned_backend`, and the report.
    """
    forecasts = {name: forecast for name, forecast in forecasts.items() if name in corpus.gold}
    scored_forecasts = forecasts
    scored = corpus
    notes = [extra.get("note", "")]
    if sample and not sample.is_even:
        # F1 and the report's scores take no weights, so they get each post repeated in proportion to its weight.
        rows = sample.in_proportion(TRAFFIC_POSTS)
        scored_forecasts = {name: forecasts[name].take(rows) for name in forecasts}
        scored = corpus.take(rows)
        notes.append(f"Estimated from {len(corpus):,} sampled posts; any counts are per {TRAFFIC_POSTS:,} posts.")
    # The goals and the estimates for the traffic take each post once, with its weight and its group.
    drawn = sample or Sample.even(len(corpus))
    if any(corpus.together):
        drawn = replace(drawn, groups=group_numbers(corpus))

    if criteria.f1:
        rules = tuned_for_f1(scored_forecasts, rules, scored)
    decisions = meet_goals(forecasts, rules, corpus, drawn, criteria, required)
    decisions["tuned_backend"] = backend if criteria else None
    if criteria:
        fitted = [*fitted, "thresholds"]
        if decode != "probability":
            logger.warning("The tuned thresholds hold only with --decode probability.")
    rules = with_decisions(rules, decisions)

    report = validation_report(scored_forecasts, rules, scored, decode)
    report |= {"thresholds": decisions["thresholds"], "bands": _band_figures(scored_forecasts, rules, scored)}
    report |= extra
    report.pop("note", None)  # `_caveats` adds it again, joined with the other notes
    if sample:
        report["traffic"] = _traffic_figures(forecasts, rules, corpus, drawn)
    report |= _caveats(notes, list(fitted), has_unfitted_figures="before_fitting" in extra)
    write_json(folder / METRICS_FILE, report)
    write_predictions(folder / VALIDATION_FILE, forecasts, rules, corpus, decode)
    return decisions, report


def _caveats(notes: list[str], fitted: list[str], has_unfitted_figures: bool) -> dict[str, Any]:
    """Return the report's `note`, and its list of what was fitted on the items that it scores."""
    caveats: dict[str, Any] = {}
    if fitted:
        optimism = (
            f"Fitted on these same validation items: {' and '.join(fitted)}. The figures are therefore optimistic"
        )
        optimism += f"; `before_fitting` in {METRICS_FILE} has those without." if has_unfitted_figures else "."
        notes = [*notes, optimism]
        caveats["fitted_on_validation"] = fitted
    if any(notes):
        caveats["note"] = " ".join(filter(None, notes))
    return caveats


def _band_figures(forecasts: Forecasts, rules: Rules, corpus: Corpus) -> dict[str, Any]:
    """Report each action's share of the posts, and the share of the votes on its posts that find them harmful."""
    figures: dict[str, Any] = {}
    for name, rule in rules.items():
        if not rule.bands:
            continue
        taken = np.array(actions(forecasts[name], rule))
        gold = corpus.gold[name]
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
        task = rules[name].task
        gold = corpus.gold[name]
        rows = gold.voters > 0
        if task.can_flag and rows.any():
            is_flagged = ~likeliest_labels(name, forecasts, rules)[rows, task.harmless_column]
            scores = harm_scores(forecast, task)[rows]
            harm = gold.harm(task.harmless_column)[rows]
            labelled = sample.take(rows)
            figures[name] = traffic_estimates(labelled, scores, is_flagged, harm)
            selections = {"flagged": is_flagged}
            if rules[name].bands:
                selections["not_allowed"] = scores >= rules[name].bands["review"]
            languages = np.array(corpus.languages)[rows]
            if any(languages):
                figures[name]["per_language"] = _by_language(languages, labelled, scores, selections, harm)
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
