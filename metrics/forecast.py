"""What a model predicts for one task, before any answer is chosen."""

from dataclasses import dataclass

import numpy as np

from .annotators import Panels
from .panel import binomial, thin, widen
from .scheme import Bools, Floats, Ints, Scheme, take_rows


@dataclass(frozen=True)
class Forecast:
    """What every back end predicts for a task, a row per text."""

    shares: Floats  # the expected share of each class
    votes: Floats | None = None  # the chance of 0, 1, ... YES votes, if the model has a vote head
    groups: Floats | None = None  # each annotator group's chance of voting YES
    levels: Floats | None = None  # under the annotator model, the chance of each level
    panels: Panels | None = None  # who judges each post

    def take(self, rows: Ints | Bools) -> "Forecast":
        return take_rows(self, rows)

    def choices(self, scheme: Scheme) -> Floats:
        """Return the chance that a voter picks each label, once NO is ruled out."""
        labels = self.shares[:, 1:] + 1e-300
        if scheme.multi_label:
            return np.minimum(labels / np.maximum(1 - self.shares[:, :1], 1e-300), 1)
        return np.asarray(labels / labels.sum(axis=1, keepdims=True))

    def panel_votes(self, panel_size: int) -> Floats:
        """Return the chance of each number of YES votes. Without a vote head, voters are taken to be independent."""
        if self.votes is None:
            return binomial(1 - self.shares[:, 0], panel_size, panel_size + 1)
        return thin(self.votes, panel_size) if panel_size < self.votes.shape[1] else widen(self.votes, panel_size)
