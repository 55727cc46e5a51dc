"""The figures behind a report, as plain data."""

import logging
from dataclasses import asdict
from typing import Any

import numpy as np

from ...data_prep.corpus import Corpus
from ...data_prep.tasks import Task
from ...inference.answering import answer
from ...inference.backends.torch_backend import TorchPredictor
from ...inference.predictor import Predictor
from ...metrics.bootstrap import interval, resample
from ...metrics.forecast import Forecast
from ...metrics.gold import Gold
from ...metrics.scheme import Bools, Ints
from ...metrics.scores import score_task
from ..explaining.attention import ReceivedAttention
from ..explaining.attributions import explain
from ..review.ranking import most_doubtful
from ..scoring import baselines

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
    """Measure flagging at each threshold, and for the answers as they are. `no` is the harmless label's column."""
    truth, scores = ~gold.hard[gold.has_hard, no], 1 - forecast.shares[gold.has_hard, no]
    if not truth.any():
        return None

    def point(flagged: Bools) -> dict[str, float]:
        return {"precision": float(truth[flagged].mean()), "recall": float(flagged[truth].mean())}

    cuts = np.unique(np.quantile(scores, np.linspace(0, 1, 201), method="lower"))
    answered = ~labels[gold.has_hard, no]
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
    """Describe the wrong answers by row. The answer with a score furthest from the gold comes first."""
    gold, classes = corpus.gold[task.name], np.array(task.classes)
    wrong = (labels != gold.hard) & gold.has_hard[:, None]
    gaps = np.abs(forecast.shares - gold.hard) * wrong
    rows = [row for row in np.argsort(-gaps.max(axis=1), kind="stable") if wrong[row].any()][:limit]
    errors = {}
    for row in rows:
        skipped = int(task.scheme.binary or task.hierarchical)  # a heat map of NO would only mirror the others
        column = int(gaps[row, skipped:].argmax()) + skipped
        errors[row] = {
            "id": corpus.ids[row],
            "text": corpus.texts[row],
            "predicted": classes[labels[row]].tolist(),
            "gold": classes[gold.hard[row]].tolist(),
            "label": task.classes[column],
            "score": float(forecast.shares[row, column]),
            "voted": float(gold.soft[row, column]),
        }
    return errors


def task_findings(predictor: Predictor, corpus: Corpus, decode: str, errors: int, resamples: int) -> dict[str, Any]:
    logger.info("Predicting %d posts.", len(corpus))
    forecasts = predictor.forecast(corpus.posts)
    network = predictor if isinstance(predictor, TorchPredictor) else None
    received = ReceivedAttention(network, corpus.posts) if network and ReceivedAttention.exists_in(network) else None
    findings = {}
    for name, answers in answer(forecasts, predictor.rules, decode).items():
        if name not in corpus.gold or not corpus.gold[name].voters.any():
            continue
        logger.info("Analysing %s.", name)
        task, gold, forecast = predictor.rules[name].task, corpus.gold[name], forecasts[name]
        assert answers.labels is not None
        by_row = confident_errors(answers.labels, forecast, corpus, task, errors)
        worst = list(by_row.values())
        if network and worst:
            posts = corpus.take(np.array(list(by_row))).posts
            explained = explain(network, posts, name, [error["label"] for error in worst])
            worst = [error | asdict(explanation) for error, explanation in zip(worst, explained, strict=True)]
        attended = received.by_class(task.classes, gold.hard) if received else {}
        [drawn] = resample([answers], gold, task.scheme, resamples, seed=0)
        findings[name] = {
            **score_task(answers, gold, task.scheme, corpus.languages),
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
            "attended_tokens": {label: [asdict(token) for token in tokens] for label, tokens in attended.items()},
        }
    return findings
