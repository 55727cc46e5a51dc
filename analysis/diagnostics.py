"""Where a model goes wrong on one task: the data behind the report's matrices, curves and lists of errors.

Throughout, `labels` is [posts, classes], and marks the model's answers.
"""

from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.tasks import Task
from ..metrics.forecast import Forecast
from ..metrics.gold import Gold
from ..metrics.scheme import Bools, Ints

BINS = 10  # of the calibration curve


def confusion(labels: Bools, gold: Gold, task: Task) -> dict[str, Any]:
    """Count the answers for each gold class. A multi-label task has a row of four cases for each label instead."""
    given = labels[gold.has_hard]
    truth = gold.hard[gold.has_hard]
    if not task.multi_label:
        counts = truth.T.astype(int) @ given.astype(int)
        return {"rows": task.classes, "columns": task.classes, "counts": counts.tolist()}
    cases = {"found": truth & given, "missed": truth & ~given, "false alarm": ~truth & given, "absent": ~truth & ~given}
    counts = np.column_stack([case.sum(axis=0) for case in cases.values()])
    return {"rows": task.classes, "columns": tuple(cases), "counts": counts.tolist()}


def calibration(forecast: Forecast, gold: Gold) -> list[dict[str, float]]:
    """Compare scores with vote shares, over every class but the first, in bins of equal width."""
    scores = forecast.shares[gold.has_soft, 1:].ravel()
    shares = gold.soft[gold.has_soft, 1:].ravel()
    bins = np.minimum(scores * BINS, BINS - 1).astype(int)
    curve = []
    for number in np.unique(bins):
        in_bin = bins == number
        score = float(scores[in_bin].mean())
        curve.append({"score": score, "share": float(shares[in_bin].mean()), "count": int(in_bin.sum())})
    return curve


def precision_recall(labels: Bools, forecast: Forecast, gold: Gold, task: Task) -> dict[str, Any] | None:
    """Measure flagging at each threshold, and for the answers as they are. Without any harm, there is no curve.

    A contested post counts by its share of harmful votes, as in `tune`.
    """
    if not task.can_flag:
        return None
    has_votes = gold.voters > 0
    harm = gold.harm(task.harmless_column)[has_votes]
    if not harm.any():
        return None

    def point(is_flagged: Bools) -> dict[str, float]:
        return {"precision": float(harm[is_flagged].mean()), "recall": float(harm[is_flagged].sum() / harm.sum())}

    scores = 1 - forecast.shares[has_votes, task.harmless_column]
    thresholds = np.unique(np.quantile(scores, np.linspace(0, 1, 201), method="lower"))
    curve = [{"threshold": float(threshold), **point(scores >= threshold)} for threshold in thresholds]
    is_flagged = ~labels[has_votes, task.harmless_column]
    return {"curve": curve, "answers": point(is_flagged) if is_flagged.any() else None}


def errors_left(labels: Bools, order: Ints, gold: Gold) -> list[dict[str, float]]:
    """Measure the share of the errors that remain when people settle the first posts. `order` has the posts' rows."""
    is_wrong = (labels != gold.hard).any(axis=1) & gold.has_hard
    is_wrong = is_wrong[order]
    if not is_wrong.any():
        return []
    curve = []
    for sent in np.linspace(0, 1, 21):
        left = is_wrong[round(sent * len(is_wrong)) :].sum()
        curve.append({"sent": float(sent), "errors_left": float(left / is_wrong.sum())})
    return curve


def predicted_votes(forecast: Forecast, gold: Gold, task: Task) -> dict[str, Any] | None:
    """Count how the predictions spread for each real number of YES votes, over the posts with a whole panel."""
    size = task.scheme.panel_size
    is_whole = gold.voters == size
    if forecast.votes is None or not task.scheme.binary or size == 1 or not is_whole.any():
        return None
    real = np.eye(size + 1)[gold.yes[is_whole].round().astype(int)]
    counts = real.T @ forecast.panel_votes(size)[is_whole]
    names = [str(votes) for votes in range(size + 1)]
    return {"rows": names, "columns": names, "counts": counts.tolist()}


def confident_errors(
    labels: Bools, forecast: Forecast, corpus: Corpus, task: Task, limit: int
) -> dict[int, dict[str, Any]]:
    """Describe up to `limit` wrong answers, by their row. The one of which the model was surest comes first."""
    gold = corpus.gold[task.name]
    is_wrong = (labels != gold.hard) & gold.has_hard[:, None]
    gaps = np.abs(forecast.shares - gold.hard) * is_wrong
    # With one label, the model is as sure as the score of the label that it gave, whatever the gold's score is.
    confidences = gaps if task.multi_label else forecast.shares * labels
    order = np.argsort(-confidences.max(axis=1), kind="stable")
    rows = order[is_wrong.any(axis=1)[order]][:limit]
    classes = np.array(task.classes)
    errors = {}
    for row in rows.tolist():
        column = confidences[row].argmax()  # of the label that is shown and explained
        if column == 0 and (task.scheme.binary or task.hierarchical):  # a heat map of NO would only mirror the others
            column = 1 + gaps[row, 1:].argmax()
        context = "\n".join(filter(None, corpus.contexts[row].values()))
        post = {"id": corpus.ids[row], "text": corpus.texts[row], "context": context}
        answers = {"predicted": classes[labels[row]].tolist(), "gold": classes[gold.hard[row]].tolist()}
        errors[row] = {
            **post,
            **answers,
            "label": task.classes[column],
            "score": float(forecast.shares[row, column]),
            "voted": float(gold.soft[row, column]),
        }
    return errors
