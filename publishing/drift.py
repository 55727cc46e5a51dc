"""How far the answers of a smaller or faster copy of a model are from the original's.

A **check** is the result of that comparison on some texts. An fp32 graph must be exact, or it is refused. An int8 graph
and a trimmed vocabulary may differ a little, and only cause a warning.
"""

import logging
import random
from typing import Any

import numpy as np

from ..data_prep.posts import Posts
from ..errors import SixvotesError
from ..inference.answering import answer
from ..inference.predictor import Predictor

logger = logging.getLogger(__name__)

# The keys are the number of `texts`, the `largest_score_difference`, the `mean_score_difference`, and the share of the
# answers with the `same_label`. `export` prints them as JSON.
Check = dict[str, Any]

CHECKED_TEXTS = 256
# A copy that misses either of these gets a warning.
MIN_SAME_LABEL = 0.97
MAX_MEAN_DIFFERENCE = 0.02


def texts_to_check(posts: Posts) -> Posts:
    """Draw posts from all over the data, which may be sorted.

    An empty text and a very long text are added as the last two, which is where `onnx_graph.export` takes them from.
    """
    drawn = random.Random(0).sample(posts, min(len(posts), CHECKED_TEXTS))
    return [*drawn, "", "long " * 2000]


class Drift:
    """Holds the original's answers to some texts, and compares those of copies with them."""

    def __init__(self, original: Predictor, texts: Posts) -> None:
        self.texts = texts
        self.expected = self._answers(original)

    def _answers(self, predictor: Predictor) -> dict[str, Any]:
        """Return each task's `Answers`, which always have both labels and shares."""
        return answer(predictor.forecast(self.texts), predictor.rules, "probability")

    def _measure(self, copy: Predictor) -> Check:
        """Compare the scores and labels of all tasks."""
        differences = []
        is_same_label = []
        for task, found in self._answers(copy).items():
            differences.append(np.abs(self.expected[task].shares - found.shares))
            is_same_label.append(np.all(self.expected[task].labels == found.labels, axis=1))
        return {
            "texts": len(self.texts),
            "largest_score_difference": float(np.hstack(differences).max()),
            "mean_score_difference": float(np.hstack(differences).mean()),
            "same_label": float(np.mean(is_same_label)),
        }

    def of_exact_graph(self, copy: Predictor, tolerance: float) -> Check:
        """Return the check of a graph that must give the same scores, or refuse the graph."""
        check = self._measure(copy)
        if not check["largest_score_difference"] <= tolerance:  # written so, NaN fails too
            raise SixvotesError(
                f"The graph's scores differ from the model's by {check['largest_score_difference']:.2g}, more than "
                f"{tolerance}, so it was not saved. Use --backend torch."
            )
        return check

    def of_rough_copy(self, copy: Predictor, cause: str, remedy: str) -> Check:
        """Return the check of a copy that may differ a little, and warn if it differs by more.

        The warning names the change to the model as `cause`, and ends with the sentence `remedy`.
        """
        check = self._measure(copy)
        if not (check["same_label"] >= MIN_SAME_LABEL and check["mean_score_difference"] <= MAX_MEAN_DIFFERENCE):
            logger.warning(
                "warning: EXPECT LOWER ACCURACY. %s changes %.1f%% of the labels, and a score by %.3f on average. %s",
                *(cause, 100 - 100 * check["same_label"], check["mean_score_difference"], remedy),
            )
        return check
