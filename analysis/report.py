"""One HTML page on a model and a data set: this gathers each task's findings, and writes the page and its plots.

`commands/report.py` joins the `task_findings` and the rest into the `report`, which is saved as report.json.
`templates/report.html` reads that dict by its keys.
"""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.splits import group_numbers
from ..data_prep.tasks import Task
from ..files import files_in, replacing, write_json, write_text
from ..inference.answering import Forecasts, Rules, answer
from ..inference.backends.torch_backend import TorchPredictor
from ..inference.predictor import Predictor, in_chunks
from ..metrics.resampling import interval, resample
from ..metrics.scheme import join_rows
from ..metrics.scores import Answers, constant_answers, overall_scores, score_task
from ..publishing.card import METRIC_TITLES
from .annotators import annotator_table
from .attributions import explain, progress_bar
from .auditing import NOTE, audit_tables
from .diagnostics import calibration, confident_errors, confusion, errors_left, precision_recall, predicted_votes
from .explaining import ReceivedAttention
from .pages import render
from .plots import MAX_CLASSES, PLOT_KINDS, Plot, matrix_plots, shades, task_plots, training_plots
from .review_lists import most_doubtful
from .scoring import warnings_on_posts
from .terminal import bounds_text, table

logger = logging.getLogger(__name__)


def _forecast(predictor: Predictor, corpus: Corpus) -> Forecasts:
    """Forecast the posts, with a progress bar."""
    by_task = defaultdict(list)
    with progress_bar("Predicting", len(corpus)) as bar:
        for chunk in in_chunks(corpus.posts):
            for name, forecast in predictor.forecast(chunk).items():
                by_task[name].append(forecast)
            bar.update(len(chunk))
    return {name: join_rows(forecasts) for name, forecasts in by_task.items()}


def _scores(answers: Answers, corpus: Corpus, task: Task, resamples: int) -> dict[str, Any]:
    """Return what `score_task` does, with three more keys.

    They are the `intervals` by metric, the `weakest_class` by F1 (None if no post has a hard gold), and as `baseline`
    the scores of always giving the commonest label.
    """
    gold = corpus.gold[task.name]
    scores = score_task(answers, gold, task.scheme, corpus.languages)
    scores["warnings"] += warnings_on_posts(corpus)
    f1_by_class = {label: found["f1"] for label, found in scores["per_class"].items() if found["support"]}
    scores["weakest_class"] = min(f1_by_class, key=f1_by_class.__getitem__, default=None)
    samples = resample(answers, gold, task.scheme, resamples, seed=0, groups=group_numbers(corpus))
    scores["intervals"] = {metric: interval(values) for metric, values in samples.items()}
    scores["baseline"] = overall_scores(constant_answers(gold, "majority"), gold, task.scheme)
    return scores


def _with_explanations(
    errors: Mapping[int, dict[str, Any]], predictor: Predictor, corpus: Corpus, task: str
) -> list[dict[str, Any]]:
    """List the `confident_errors`. If the model is a single network, each also gets the keys of an `Explanation`."""
    if not isinstance(predictor, TorchPredictor):
        return list(errors.values())
    posts = corpus.take(np.array(list(errors), dtype=int)).posts
    explanations = explain(predictor, posts, task, [error["label"] for error in errors.values()])
    return [error | asdict(explanation) for error, explanation in zip(errors.values(), explanations, strict=True)]


def task_findings(
    predictor: Predictor, rules: Rules, corpus: Corpus, decode: str, errors: int, resamples: int
) -> dict[str, Any]:
    """Return, for each labelled task, its `_scores` and the results of `diagnostics.py`.

    Args:
        predictor: It forecasts the posts.
        rules: They choose the answers. For posts that are answered out of fold, they have a row of thresholds for each
            post, and so differ from `predictor.rules`, which rank the posts for the review curve.
        corpus: The labelled posts to score.
        decode: How forecasts become answers, as --decode names it.
        errors: How many errors to list for each task.
        resamples: The number of bootstrap samples for the intervals, or 0 for none.
    """
    logger.info("Predicting %d posts.", len(corpus))
    forecasts = _forecast(predictor, corpus)
    answers = answer(forecasts, rules, decode)
    attention = None
    if isinstance(predictor, TorchPredictor) and ReceivedAttention.exists_in(predictor):
        attention = ReceivedAttention(predictor, corpus.posts)
    findings = {}
    for name in corpus.labelled_tasks(answers):
        logger.info("Analysing %s.", name)
        task = rules[name].task
        gold = corpus.gold[name]
        forecast = forecasts[name]
        labels = answers[name].labels
        assert labels is not None
        worst = confident_errors(labels, forecast, corpus, task, errors)
        review_order = most_doubtful(forecast, predictor.rules[name])
        findings[name] = {
            **_scores(answers[name], corpus, task, resamples),
            "precision_recall": precision_recall(labels, forecast, gold, task),
            "review_curve": errors_left(labels, review_order, gold),
            "confusion": confusion(labels, gold, task),
            "calibration": calibration(forecast, gold),
            "votes": predicted_votes(forecast, gold, task),
            "errors": _with_explanations(worst, predictor, corpus, name),
            "attended_tokens": attention.by_class(task.classes, gold.hard) if attention else {},
        }
    return findings


def _write_plots(plots: Sequence[Plot], folder: Path, replaces_a_report: bool) -> None:
    """Write each plot's files. An earlier report's plots are deleted, since its model may have had other tasks."""
    if replaces_a_report:
        for kind in PLOT_KINDS:
            for earlier in files_in(folder, f"*-{kind}.png", f"*-{kind}.pdf"):
                earlier.unlink()
    for plot in plots:
        for suffix, content in plot.files.items():
            with replacing(folder / f"{plot.name}.{suffix}") as scratch:
                scratch.write_bytes(content)


def write_report(report: Mapping[str, Any], log: Sequence[Mapping[str, Any]], page: Path, json_file: Path) -> None:
    """Write the page, the report as JSON, and the plots in a folder `plots` beside the page.

    Args:
        report: The content of report.json.
        log: The entries of the Trainer's log. If there are none, the page has no training curves.
        page: The HTML file. If it exists, the plots beside it are taken to be an earlier report's.
        json_file: The JSON file.
    """
    by_task = {name: task_plots(name, findings) for name, findings in report["tasks"].items()}
    curves = training_plots(log)
    annotator_tables = {name: annotator_table(described) for name, described in report["annotators"].items()}
    html = render(
        "report.html",
        title=f"Report on {report['model']}",
        report=report,
        metrics=METRIC_TITLES,
        max_classes=MAX_CLASSES,
        shades=shades,
        task_plots=by_task,
        training_plots=curves,
        annotator_tables=annotator_tables,
        audit_note=NOTE,
        audit_tables=list(audit_tables(report["audit"])) if report["audit"] else [],
    )
    plots = list(curves)
    for name, findings in report["tasks"].items():
        plots += by_task[name] + matrix_plots(name, findings)
    _write_plots(plots, page.with_name("plots"), replaces_a_report=page.exists())
    write_json(json_file, report)
    write_text(page, html)


def report_text(report: Mapping[str, Any]) -> str:
    """Tabulate each task's macro-F1 beside that of always giving the commonest label, and name its weakest class."""
    rows = []
    for name, task in report["tasks"].items():
        bounds = bounds_text(task["intervals"].get("f1_macro"))
        rows.append([name, task.get("f1_macro"), bounds, task["baseline"].get("f1_macro"), task["weakest_class"]])
    return table(rows, ["task", "macro-F1", "95% interval", "commonest label's", "weakest class"])
