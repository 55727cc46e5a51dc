"""Where a model goes wrong on one task: the data behind the report's matrices, curves and lists of errors.

Throughout, `labels` is [posts, classes] and marks the model's answers. `forecast` and `gold` have the same rows. Only a
post with a hard gold, that is, with a label that won the vote, can be an error. The results go into report.json as they
are, and `plots.py` and `templates/report.html` read them by their keys.
"""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.tasks import Task
from ..metrics.forecast import Forecast
from ..metrics.gold import Gold
from ..metrics.scheme import Bools, Ints

BINS = 10  # of the calibration curve


class Matrix(TypedDict):
    """A table of counts of posts, with the titles of its rows and columns."""

    rows: Sequence[str]
    columns: Sequence[str]
    counts: list[list[float]]


def confusion(labels: Bools, gold: Gold, task: Task) -> Matrix:
    """Count the posts by their gold class (rows) and their answer (columns).

    A multi-label task has a row for each label instead, with four columns. `plots.shades` needs `absent` to be last.
    """
    given = labels[gold.has_hard]
    truth = gold.hard[gold.has_hard]
    if not task.multi_label:
        counts = truth.T.astype(int) @ given.astype(int)
        return {"rows": task.classes, "columns": task.classes, "counts": counts.tolist()}
    cases = {"found": truth & given, "missed": truth & ~given, "false alarm": ~truth & given, "absent": ~truth & ~given}
    counts = np.column_stack([case.sum(axis=0) for case in cases.values()])
    return {"rows": task.classes, "columns": tuple(cases), "counts": counts.tolist()}


def calibration(forecast: Forecast, gold: Gold) -> list[dict[str, float]]:
    """Return the reliability curve: each bin's mean `score`, its mean `share` of the real votes, and its `count`.

    The scores of all classes but the first, which is usually NO, are pooled into bins of equal width. An empty bin has
    no point.
    """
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
    """Measure how well the model flags posts, that is, gives them any label but the harmless one.

    A contested post counts by its share of harmful votes, as in `tune`.

    Returns:
        The `curve`, whose points have a `threshold`, a `precision` and a `recall`. Under `answers` are the precision
        and the recall of `labels`, or None if those flag nothing. The whole result is None if the task's harmless label
        is unknown, or if no vote finds harm.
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
    """Return the review curve: the share of the `errors_left` once people correct a share of the posts, those `sent`.

    `order` has the posts' rows, in the order in which they are sent. Without any error, the curve is empty.
    """
    is_wrong = (labels != gold.hard).any(axis=1) & gold.has_hard
    is_wrong = is_wrong[order]
    if not is_wrong.any():
        return []
    curve = []
    for sent in np.linspace(0, 1, 21):
        left = is_wrong[round(sent * len(is_wrong)) :].sum()
        curve.append({"sent": float(sent), "errors_left": float(left / is_wrong.sum())})
    return curve


def predicted_votes(forecast: Forecast, gold: Gold, task: Task) -> Matrix | None:
    """Return the expected number of posts for each real (rows) and each predicted (columns) number of YES votes.

    Only posts with the task's usual number of annotators count. The result is None if there is no such post, and
    unless the model predicts the votes of several annotators in a YES / NO task.
    """
    size = task.scheme.panel_size
    has_whole_panel = gold.voters == size
    if forecast.votes is None or not task.scheme.binary or size == 1 or not has_whole_panel.any():
        return None
    real = np.eye(size + 1)[gold.yes[has_whole_panel].round().astype(int)]
    counts = real.T @ forecast.panel_votes(size)[has_whole_panel]
    names = [str(votes) for votes in range(size + 1)]
    return {"rows": names, "columns": names, "counts": counts.tolist()}


def confident_errors(
    labels: Bools, forecast: Forecast, corpus: Corpus, task: Task, limit: int
) -> dict[int, dict[str, Any]]:
    """Describe up to `limit` wrong answers, by their row in the corpus. The model's most confident error comes first.

    An error has the post's `id`, `text` and `context`, and the `predicted` and `gold` labels. It also names one `label`
    to explain, with the model's `score` for it and the share of the annotators who `voted` for it.
    """
    gold = corpus.gold[task.name]
    is_wrong = (labels != gold.hard) & gold.has_hard[:, None]
    gaps = np.abs(forecast.shares - gold.hard) * is_wrong  # [posts, classes] how far off each wrong class's score is
    # In a single-label task, the model's confidence is the score of the label that it gave.
    confidences = gaps if task.multi_label else forecast.shares * labels
    order = np.argsort(-confidences.max(axis=1), kind="stable")
    rows = order[is_wrong.any(axis=1)[order]][:limit]
    classes = np.array(task.classes)
    errors = {}
    for row in rows.tolist():
        column = confidences[row].argmax()  # of the label that is shown and explained
        # The heat map of NO only mirrors that of the other labels, so the one that was missed by most is shown instead.
        if column == 0 and (task.scheme.binary or task.hierarchical):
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
