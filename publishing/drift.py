"""How far a smaller or faster copy of a model is from the original."""

import logging
from typing import Any

import numpy as np

from ..data_prep.posts import Posts
from ..inference.answering import Forecasts, answer
from ..inference.predictor import Predictor

logger = logging.getLogger(__name__)

MIN_SAME_LABEL, MAX_MEAN_DIFFERENCE = 0.97, 0.02


def drift(reference: Forecasts, copy: Predictor, texts: Posts) -> dict[str, Any]:
    expected = answer(reference, copy.rules, "probability")
    found = answer(copy.forecast(texts), copy.rules, "probability")
    gaps = np.hstack([np.abs(np.subtract(expected[task].shares, found[task].shares)) for task in expected])  # type: ignore[arg-type]
    same = [np.all(expected[task].labels == found[task].labels, axis=1) for task in expected]
    return {
        "texts": len(texts),
        "largest_score_difference": float(gaps.max()),
        "mean_score_difference": float(gaps.mean()),
        "same_label": float(np.mean(same)),
    }


def warn_of_drift(check: dict[str, Any], cause: str, remedy: str) -> None:
    if not (check["same_label"] >= MIN_SAME_LABEL and check["mean_score_difference"] <= MAX_MEAN_DIFFERENCE):
        logger.warning(
            "warning: EXPECT LOWER ACCURACY. %s changes %.1f%% of the labels, and a score by %.3f on average. %s",
            *(cause, 100 - 100 * check["same_label"], check["mean_score_difference"], remedy),
        )
