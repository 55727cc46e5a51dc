"""How far a smaller or faster copy of a model is from the original."""

import logging
import random
from typing import Any

import numpy as np

from ..data_prep.posts import Posts
from ..errors import SixvotesError
from ..inference.answering import answer
from ..inference.predictor import Predictor

logger = logging.getLogger(__name__)

CHECKED_TEXTS = 256
MIN_SAME_LABEL, MAX_MEAN_DIFFERENCE = 0.97, 0.02


def texts_to_check(posts: Posts) -> Posts:
    """Draw posts from all over the data, which may be sorted. An empty text and a very long text come last."""
    return [*random.Random(0).sample(posts, min(len(posts), CHECKED_TEXTS)), "", "long " * 2000]


class Drift:
    """This class holds the original's answers to some texts, and compares those of copies with them."""

    def __init__(self, original: Predictor, texts: Posts) -> None:
        self.texts = texts
        self.expected = self._answers(original)

    def _answers(self, predictor: Predictor) -> list[Any]:
        return list(answer(predictor.forecast(self.texts), predictor.rules, "probability").values())

    def _measure(self, copy: Predictor) -> dict[str, Any]:
        pairs = list(zip(self.expected, self._answers(copy), strict=True))
        gaps = np.hstack([np.abs(expected.shares - found.shares) for expected, found in pairs])
        same = [np.all(expected.labels == found.labels, axis=1) for expected, found in pairs]
        return {
            "texts": len(self.texts),
            "largest_score_difference": float(gaps.max()),
            "mean_score_difference": float(gaps.mean()),
            "same_label": float(np.mean(same)),
        }

    def of_exact_graph(self, copy: Predictor, tolerance: float) -> dict[str, Any]:
        """Return the check of a graph that must give the same scores, or refuse the graph."""
        check = self._measure(copy)
        if not check["largest_score_difference"] <= tolerance:
            raise SixvotesError(
                f"The graph's scores differ from the model's by {check['largest_score_difference']:.2g}, more than "
                f"{tolerance}, so it was not saved. Use --backend torch."
            )
        return check

    def of_rough_copy(self, copy: Predictor, cause: str, remedy: str) -> dict[str, Any]:
        """Return the check of a copy that may differ a little, and warn if it differs by more."""
        check = self._measure(copy)
        if not (check["same_label"] >= MIN_SAME_LABEL and check["mean_score_difference"] <= MAX_MEAN_DIFFERENCE):
            logger.warning(
                "warning: EXPECT LOWER ACCURACY. %s changes %.1f%% of the labels, and a score by %.3f on average. %s",
                *(cause, 100 - 100 * check["same_label"], check["mean_score_difference"], remedy),
            )
        return check
