"""One HTML page on a model and a data set: the figures behind it as plain data, and its files."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.splits import group_numbers
from ..data_prep.tasks import Task
from ..files import replacing, write_json, write_text
from ..inference.answering import Forecasts, Rules, answer
from ..inference.backends.torch_backend import TorchPredictor
from ..inference.predictor import Predictor, in_chunks
from ..metrics.forecast import Forecast
from ..metrics.gold import Gold
from ..metrics.resampling import interval, resample
from ..metrics.scheme import Bools, Ints, join_rows
from ..metrics.scores import score_task
from ..publishing.card import METRIC_TITLES
from .annotators import annotator_table
from .attributions import explain, progress_bar
from .auditing import NOTE, audit_tables
from .explaining import ReceivedAttention
from .pages import render
from .plots import MAX_CLASSES, PLOT_KINDS, matrix_plots, shades, task_plots, training_plots
from .review_lists import most_doubtful
from .scoring import baselines, warnings_on_posts
from .terminal import bounds_text, table

logger = logging.getLogger(__name__)

BINS = 10


def confusion(labels: Bools, gold: Gold, task: Task) -> dict[str, Any]:
    given, truth = labels[gold.has_hard], gold.hard[gold.has_hard]
    if not task.multi_label:
        counts = truth.T.astype(int) @ given.astype(int)
        return {"rows": task.classes, "columns": task.classes, "counts": counts.tolist()}
    cases = {"found": truth & given, "missed": truth & ~given, "false alarm": ~truth & given, "absent": ~truth & ~given}
    counts = np.column_stack([case.sum(axis=0) for case in cases.values()])
    return {"rows": task.classes, "columns": tuple(cases), "counts": counts.tolist()}


def calibration(forecast: Forecast, gold: Gold) -> list[dict[str, float]]:
    """Compare scores with vote shares, over every class but the first, in bins of equal width."""
    scores, shares = forecast.shares[gold.has_soft, 1:].ravel(), gold.soft[gold.has_soft, 1:].ravel()
    bins = np.minimum(scores * BINS, BINS - 1).astype(int)
    return [
        {"score": float(scores[in_bin].mean()), "share": float(shares[in_bin].mean()), "count": int(in_bin.sum())}
        for in_bin in (bins == number for number in np.unique(bins))
    ]


def precision_recall(labels: Bools, forecast: Forecast, gold: Gold, no: int) -> dict[str, Any] | None:
    """Measure flagging at each threshold, and for the answers as they are. `no` is the harmless label's column.

    A contested post counts by its share of harmful votes, as in `tune`.
    """
    has_votes = gold.voters > 0
    harm, scores = gold.harm(no)[has_votes], 1 - forecast.shares[has_votes, no]
    if not harm.any():
        return None

    def point(flagged: Bools) -> dict[str, float]:
        return {"precision": float(harm[flagged].mean()), "recall": float(harm[flagged].sum() / harm.sum())}

    cuts = np.unique(np.quantile(scores, np.linspace(0, 1, 201), method="lower"))
    answered = ~labels[has_votes, no]
    curve = [{"threshold": float(cut), **point(scores >= cut)} for cut in cuts]
    return {"curve": curve, "answers": point(answered) if answered.any() else None}


def errors_left(labels: Bools, order: Ints, gold: Gold) -> list[dict[str, float]]:
    """Measure the share of the errors that remain when people settle the first posts of `sixvotes review`."""
    wrong = ((labels != gold.hard).any(axis=1) & gold.has_hard)[order]
    if not wrong.any():
        return []
    return [
        {"sent": float(sent), "errors_left": float(wrong[round(sent * len(wrong)) :].sum() / wrong.sum())}
        for sent in np.linspace(0, 1, 21)
    ]


def predicted_votes(forecast: Forecast, gold: Gold, task: Task) -> dict[str, Any] | None:
    """Count how the predictions spread for each real number of YES votes, over the posts with a whole panel."""
    size = task.scheme.panel_size
    whole = gold.voters == size
    if forecast.votes is None or not task.scheme.binary or size == 1 or not whole.any():
        return None
    real = np.eye(size + 1)[gold.yes[whole].round().astype(int)]
    names = [str(votes) for votes in range(size + 1)]
    return {"rows": names, "columns": names, "counts": (real.T @ forecast.panel_votes(size)[whole]).tolist()}


def confident_errors(
    labels: Bools, forecast: Forecast, corpus: Corpus, task: Task, limit: int
) -> dict[int, dict[str, Any]]:
    """Describe the wrong answers by row. The one of which the model was surest comes first."""
    gold, classes = corpus.gold[task.name], np.array(task.classes)
    wrong = (labels != gold.hard) & gold.has_hard[:, None]
    gaps = np.abs(forecast.shares - gold.hard) * wrong
    # With one label, the model is as sure as the score of the label that it gave, whatever the gold's score is.
    confidences = gaps if task.multi_label else forecast.shares * labels
    order = np.argsort(-confidences.max(axis=1), kind="stable")
    rows = order[wrong.any(axis=1)[order]][:limit].tolist()
    errors = {}
    for row in rows:
        skipped = int(task.scheme.binary or task.hierarchical)  # a heat map of NO would only mirror the others
        column = int(confidences[row].argmax())
        if column < skipped:
            column = int(gaps[row, skipped:].argmax()) + skipped
        errors[row] = {
            "id": corpus.ids[row],
            "text": corpus.texts[row],
            "context": "\n".join(filter(None, corpus.contexts[row].values())),
            "predicted": classes[labels[row]].tolist(),
            "gold": classes[gold.hard[row]].tolist(),
            "label": task.classes[column],
            "score": float(forecast.shares[row, column]),
            "voted": float(gold.soft[row, column]),
        }
    return errors


def _forecast(predictor: Predictor, corpus: Corpus) -> Forecasts:
    by_chunk = []
    with progress_bar("Predicting", len(corpus)) as bar:
        for chunk in in_chunks(corpus.posts):
            by_chunk.append(predictor.forecast(chunk))
            bar.update(len(chunk))
    return {name: join_rows([forecasts[name] for forecasts in by_chunk]) for name in by_chunk[0]}


def task_findings(
    predictor: Predictor, rules: Rules, corpus: Corpus, decode: str, errors: int, resamples: int
) -> dict[str, Any]:
    logger.info("Predicting %d posts.", len(corpus))
    forecasts = _forecast(predictor, corpus)
    network = predictor if isinstance(predictor, TorchPredictor) else None
    received = ReceivedAttention(network, corpus.posts) if network and ReceivedAttention.exists_in(network) else None
    findings = {}
    for name, answers in answer(forecasts, rules, decode).items():
        if name not in corpus.gold or not corpus.gold[name].voters.any():
            continue
        logger.info("Analysing %s.", name)
        task, gold, forecast = rules[name].task, corpus.gold[name], forecasts[name]
        assert answers.labels is not None
        by_row = confident_errors(answers.labels, forecast, corpus, task, errors)
        worst = list(by_row.values())
        if network and worst:
            posts = corpus.take(np.array(list(by_row))).posts
            explained = explain(network, posts, name, [error["label"] for error in worst])
            worst = [error | asdict(explanation) for error, explanation in zip(worst, explained, strict=True)]
        scores = score_task(answers, gold, task.scheme, corpus.languages)
        scores["warnings"] += warnings_on_posts(corpus)
        f1_by_class = {label: found["f1"] for label, found in scores["per_class"].items() if found["support"]}
        drawn = resample(answers, gold, task.scheme, resamples, 0, group_numbers(corpus))
        findings[name] = {
            **scores,
            "weakest_class": min(f1_by_class, key=f1_by_class.__getitem__, default=None),
            "intervals": {metric: interval(values) for metric, values in drawn.items()},
            "baseline": baselines(answers, gold, task.scheme)["majority"],
            "precision_recall": precision_recall(answers.labels, forecast, gold, task.harmless_column)
            if task.can_flag
            else None,
            "review_curve": errors_left(answers.labels, most_doubtful(forecast, predictor.rules[name]), gold),
            "confusion": confusion(answers.labels, gold, task),
            "calibration": calibration(forecast, gold),
            "votes": predicted_votes(forecast, gold, task),
            "errors": worst,
            "attended_tokens": received.by_class(task.classes, gold.hard) if received else {},
        }
    return findings


def write_report(report: Mapping[str, Any], log: Sequence[Mapping[str, Any]], page: Path, figures: Path) -> None:
    """Write the page, its figures as JSON, and each plot beside them. `log` is that of the model's training."""
    by_task = {name: task_plots(name, findings) for name, findings in report["tasks"].items()}
    curves = training_plots(log)
    html = render(
        "report.html",
        title=f"Report on {report['model']}",
        report=report,
        metrics=METRIC_TITLES,
        max_classes=MAX_CLASSES,
        shades=shades,
        task_plots=by_task,
        training_plots=curves,
        annotator_tables={name: annotator_table(described) for name, described in report["annotators"].items()},
        audit_note=NOTE,
        audit_tables=list(audit_tables(report["audit"])) if report["audit"] else [],
    )
    matrices = [plot for name, findings in report["tasks"].items() for plot in matrix_plots(name, findings)]
    folder = page.with_name("plots")
    for kind in PLOT_KINDS if page.exists() else ():
        for earlier in folder.glob(f"*-{kind}.p[nd][gf]"):
            earlier.unlink()
    for plot in chain(*by_task.values(), matrices, curves):
        for suffix, content in plot.files.items():
            with replacing(folder / f"{plot.name}.{suffix}") as scratch:
                scratch.write_bytes(content)
    write_json(figures, report)
    write_text(page, html)


def report_text(report: Mapping[str, Any]) -> str:
    """Tabulate each task's macro-F1 beside that of always giving the commonest label, and name its weakest class."""
    rows = []
    for name, task in report["tasks"].items():
        between = bounds_text(task["intervals"].get("f1_macro"))
        rows.append([name, task.get("f1_macro"), between, task["baseline"].get("f1_macro"), task["weakest_class"]])
    return table(rows, ["task", "macro-F1", "95% interval", "commonest label's", "weakest class"])
