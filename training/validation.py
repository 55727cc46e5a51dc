"""Scores of forecasts against a corpus: nested for the report, and flat for the Trainer.

The nested scores are `{task: {metric: value}}`, as `metrics.scores.score_task` gives them. A value is None where the
metric is undefined on these posts. `decode` is always the value of --decode.
"""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.data_sets import known_sets, uses_sample
from ..data_prep.flat_predictions import FOLD, HASH, ORIGIN, SEEN
from ..data_prep.judging import FITTED
from ..data_prep.posts import text_hash
from ..data_prep.run_origin import SEEN_MARKS, Origin
from ..inference.answering import Forecasts, Rules, answer, answer_rows
from ..inference.output import write_jsonl
from ..metrics.scheme import Floats, Ints
from ..metrics.scores import score_task

logger = logging.getLogger(__name__)

# The metrics that a run prints. Each also has a mean over the tasks, which can be the --metric_for_best_model.
HEADLINE = (
    *("icm_hard", "icm_hard_norm", "accuracy", "f1_macro", "f1_yes", "f1_macro_given_yes"),
    *("icm_soft", "icm_soft_norm", "cross_entropy", "js_distance"),
)


def validate(forecasts: Forecasts, rules: Rules, corpus: Corpus, decode: str) -> dict[str, Any]:
    """Score the forecasts of the corpus's posts. Returns the metrics of each task that the corpus labels."""
    scores = {}
    labelled = {name: forecast for name, forecast in forecasts.items() if name in corpus.gold}
    for name, answers in answer(labelled, rules, decode).items():
        scores[name] = score_task(answers, corpus.gold[name], rules[name].task.scheme, corpus.languages)
        if (predicted := forecasts[name].groups) is not None:
            scores[name]["per_group"] = _group_scores(predicted, rules[name].groups, corpus, name)
    return scores


def write_predictions(
    path: Path, forecasts: Forecasts, rules: Rules, corpus: Corpus, decode: str, folds: Ints | None = None
) -> None:
    """Write the answers as JSON Lines, as `predict` does, with what `score` needs to judge them later.

    For out-of-fold forecasts, `folds` has each post's fold from 0, as [post]. Without it, the rows are marked as
    validation posts, on which the model was fitted. The first row also describes the tasks.
    """
    rows = []
    for place, answers in enumerate(answer_rows(forecasts, rules, decode)):
        # Without ids in the data, a row is matched to its post by a hash of the text.
        source = {} if corpus.has_ids else {HASH: text_hash(corpus.texts[place])}
        mark = {SEEN: SEEN_MARKS[FITTED]} if folds is None else {FOLD: int(folds[place]) + 1}
        rows.append({"id": corpus.ids[place], **answers, **source, **mark})
    keep_together = corpus.files[0]["columns"].get("keep_together")
    origin = Origin(tasks=[rule.task for rule in rules.values()], keep_together=keep_together, is_validation=True)
    rows[0][ORIGIN] = origin.as_cell()
    with path.open("w", encoding="utf-8") as file:
        write_jsonl(rows, file)


def validation_report(forecasts: Forecasts, rules: Rules, corpus: Corpus, decode: str) -> dict[str, Any]:
    """Return the scores under the chosen decoding, with those of the other decodings beside them."""
    others = [other for other in ("probability", "icm") if other != decode]
    sample = ["sample"] if uses_sample(corpus) else []  # the bundled sample data
    return {
        "decode": decode,
        "data": [*known_sets(corpus), *sample],
        "tasks": validate(forecasts, rules, corpus, decode),
        "other_decodings": {other: validate(forecasts, rules, corpus, other) for other in others},
    }


def warn_of_constant_answers(forecasts: Forecasts, rules: Rules, corpus: Corpus, decode: str) -> None:
    """Warn of each task in which every post gets the same answer, although the gold has several."""
    for name, answers in answer(forecasts, rules, decode).items():
        gold = corpus.gold[name]
        labels = np.unique(np.asarray(answers.labels), axis=0)
        if len(labels) == 1 and len(np.unique(gold.hard[gold.has_hard], axis=0)) > 1:
            logger.warning(
                "warning: the model answers %s to every validation post in %s. Train for longer, or try "
                "--tune_thresholds f1, or for a neural network --class_weight_power 1.",
                rules[name].task.scheme.named(labels[0].tolist()),
                name,
            )


def _group_scores(predicted: Floats, groups: tuple[str, ...], corpus: Corpus, task: str) -> dict[str, Any]:
    """Report how often each group says YES, and how far that is from the other voters on the same posts.

    `predicted` is each group's probability of voting YES, as [post, group].
    """
    gold = corpus.gold[task]
    scores = {}
    for group, probability in zip(groups, predicted.T, strict=True):
        if group not in corpus.groups.get(task, ()):
            continue
        yes, votes = corpus.groups[task][group].T  # the group's YES votes and all its votes, each as [post]
        if not votes.any():
            continue
        other_votes = gold.voters - votes
        lead = yes / np.maximum(votes, 1) - (gold.yes - yes) / np.maximum(other_votes, 1)  # in the share of YES
        compared = np.where(other_votes > 0, votes, 0)  # a post counts only if others voted on it too
        gap = float(np.average(lead, weights=compared)) if compared.any() else None
        total = votes.sum()
        scores[group] = {
            "votes": int(total),
            "yes_rate": float(yes.sum() / total),
            "predicted_yes_rate": float(np.average(probability, weights=votes)),
            "gap_to_other_voters": gap,
            "predicted_yes_rate_on_all_posts": float(probability.mean()),
        }
    return scores


def _prefixed_scores(prefix: str, scores: dict[str, Any]) -> Iterator[tuple[str, float | None]]:
    """Yield one task's scores with their flat names. Counts, and tables such as the scores by class, are left out."""
    for name, value in scores.items():
        if value is None or isinstance(value, float):
            yield f"{prefix}_{name}", value
        elif name in ("per_language", "per_difficulty"):
            for part, part_scores in value.items():
                yield from _prefixed_scores(f"{prefix}_{part}", part_scores)


def flatten(scores: dict[str, Any], rules: Rules) -> dict[str, float | None]:
    """Name the nested scores `TASK_METRIC`, and those of a language or a difficulty `TASK_SLICE_METRIC`.

    Each metric of `HEADLINE` is added under its bare name, as the mean over the tasks in which it is defined. So is
    `icm_norm`, which takes a task's soft ICM if its panel has several annotators, and otherwise its hard ICM.
    """
    flat: dict[str, float | None] = {}
    by_metric: dict[str, list[float | None]] = {name: [] for name in (*HEADLINE, "icm_norm")}
    for task, task_scores in scores.items():
        flat.update(_prefixed_scores(task, task_scores))
        for name in HEADLINE:
            if name in task_scores:
                by_metric[name].append(task_scores[name])
        has_panel = rules[task].task.scheme.panel_size > 1
        by_metric["icm_norm"].append(task_scores["icm_soft_norm" if has_panel else "icm_hard_norm"])
    for name, values in by_metric.items():
        if values:
            defined = [value for value in values if value is not None]
            flat[name] = float(np.mean(defined)) if defined else None
    return flat


def headline(report: dict[str, Any]) -> dict[str, Any]:
    """Return the part of a run's report that is printed."""
    brief = {}
    for task, scores in report.get("tasks", {}).items():
        brief[task] = {name: scores[name] for name in HEADLINE if name in scores}
    about = {key: report[key] for key in ("output_dir", "commit", "posts", "note", "decode") if key in report}
    return about | {"tasks": brief}
