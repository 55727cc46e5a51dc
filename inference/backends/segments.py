"""A long post is read in several segments, whose forecasts are then merged into one.

A **segment** is whatever the network reads at once. `Batcher.segments` splits a long post into one of two kinds:

- **Pieces** are equal runs of its tokens. The post gets their mean odds of harm. `SixvotesModel.forward` weighs pieces
  too, for training and for the stock pipeline, and both must give the same answer.
- **Windows** are overlapping parts of its text, in an earlier release's model. The most alarming window answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ...data_prep.posts import Posts
from ...metrics.scheme import Floats, Ints
from ...modeling.pieces_sixvotes import odds_weights
from ..answering import Forecasts, Rules


@dataclass(frozen=True)
class Segments:
    """What the network reads of some posts: a short post as one segment, and a long post as its pieces or windows."""

    posts: Posts  # all the segments in order, each as a post of its own
    bounds: Ints  # [posts + 1]: the segments of post i are `posts[bounds[i] : bounds[i + 1]]`
    are_pieces: bool  # if False, a post with several segments is in windows

    @staticmethod
    def of(by_post: Sequence[Posts], are_pieces: bool = False) -> "Segments":
        """Build from a list of segments for each post, which has at least one."""
        return Segments(list(chain(*by_post)), np.cumsum([0, *map(len, by_post)]), are_pieces)

    @property
    def none_split(self) -> bool:
        """Tell whether every post is a single segment."""
        return len(self.posts) == len(self.bounds) - 1

    def sums(self, values: Floats) -> Floats:
        """Add up `values` [segments, ...] over each post's segments, which gives [posts, ...]."""
        return np.add.reduceat(values, self.bounds[:-1])

    def weights(self, forecasts: Forecasts, rules: Rules, task: str) -> Floats:
        """Return [segments]: each segment's weight in its post's forecast of `task`. A post's weights sum to one.

        `forecasts` have a row for each segment. If no label is known to be harmless, the weights are equal.
        """
        definition = rules[task].task
        # A child task takes the window that its parent takes.
        choosing_task = definition.parent if definition.parent and definition.parent in rules else task
        window_column = rules[choosing_task].window_column
        if self.are_pieces and definition.can_flag:
            weights = odds_weights(forecasts[task].shares[:, definition.harmless_column])
        elif not self.are_pieces and window_column is not None:
            harmless_shares = forecasts[choosing_task].shares[:, window_column]
            weights = np.zeros(len(self.posts))
            for start, end in pairwise(self.bounds):
                weights[start + harmless_shares[start:end].argmin()] = 1
        else:
            weights = np.ones(len(self.posts))
        totals = np.repeat(self.sums(weights), np.diff(self.bounds))
        return np.asarray(weights / totals)

    def combine(self, forecasts: Forecasts, rules: Rules) -> Forecasts:
        """Merge forecasts with a row for each segment into forecasts with a row for each post."""
        if self.none_split:
            return forecasts
        combined = {}
        for task, forecast in forecasts.items():
            weights = self.weights(forecasts, rules, task)[:, None]
            means: dict[str, Any] = {}
            for field, values in vars(forecast).items():
                if values is not None and field != "panels":
                    means[field] = self.sums(weights * values).clip(0, 1)
            # `panels` holds names, which are the same for all of a post's segments, so it takes the first segment's.
            combined[task] = replace(forecast.take(self.bounds[:-1]), **means)
        return combined
