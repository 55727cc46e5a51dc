"""Posts in the order in which they deserve a person's time."""

from typing import Any

import numpy as np

from ...data_prep.corpus import Corpus
from ...data_prep.reviews import ANSWER, ID, TASK, TEXT
from ...inference.answering import Forecasts, Rules, TaskRule, actions, likeliest_labels
from ...metrics.forecast import Forecast
from ...metrics.gold import Gold
from ...metrics.scheme import Ints


def most_doubtful(forecast: Forecast, rule: TaskRule) -> Ints:
    """Rank posts by how near they are to another answer. Posts in the band for review come first."""
    leads = np.log(np.maximum(forecast.shares, 1e-12) / np.maximum(rule.thresholds, 1e-12))
    margin = np.abs(leads[:, 1:]).min(axis=1) if rule.task.multi_label else np.diff(np.sort(leads)[:, -2:])[:, 0]
    is_settled = np.array(actions(forecast, rule)) != "review" if rule.bands else np.zeros(len(margin))
    return np.lexsort([margin, is_settled])


def most_suspect(forecast: Forecast, gold: Gold) -> Ints:
    """Rank posts by how far their votes are from the forecast, so a unanimous surprise ranks above a close vote."""
    order = np.argsort(-np.abs(forecast.shares - gold.soft).max(axis=1), kind="stable")
    return order[gold.has_soft[order]]


def review_rows(
    corpus: Corpus, forecasts: Forecasts, rules: Rules, task: str, order: Ints, limit: int
) -> list[dict[str, Any]]:
    """Make the rows of a list for review. A repeated text is shown once, unless each copy has a label to check."""
    labels, classes = likeliest_labels(task, forecasts, rules), np.array(rules[task].task.classes)
    gold, posts = corpus.gold.get(task), corpus.posts
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for row in order.tolist():
        post = posts[row]
        key = (post.text, *post.context.values(), post.id if gold else "")
        if len(rows) < limit and key not in rows and post.text.strip():
            rows[key] = {
                **({ID: post.id} if post.id else {}),
                TEXT: post.text,
                **post.context,
                ANSWER: "",
                **({"given_label": "|".join(classes[gold.hard[row]])} if gold else {}),
                "model_label": "|".join(classes[labels[row]]),
                "model_score": round(float(forecasts[task].shares[row, labels[row]].max()), 3),
                TASK: task,
            }
    return list(rows.values())
