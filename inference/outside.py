"""A file of probabilities from another system, such as a language model, as a member of a blend."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..data_prep.layouts.items import repeated
from ..data_prep.posts import Post, Posts
from ..data_prep.predictions.runs import Run
from ..errors import SixvotesError
from ..metrics.forecast import Forecast
from .answering import Forecasts, Rules
from .predictor import Predictor


class OutsidePredictor(Predictor):
    """This predictor looks posts up by id. A file that does not name its tasks answers the first task."""

    def __init__(self, run: Run, rules: Rules, tasks: Collection[str] = ()) -> None:
        tasks = tasks or [name for name, rule in rules.items() if run.names(rule.task)] or list(rules)[:1]
        super().__init__({name: replace(rules[name], groups=(), tables=None) for name in tasks}, "probability")
        if twice := repeated(run.ids):
            raise SixvotesError(f"{run.name} has the id {twice[0]} more than once.")
        self.name, self.rows = run.name, {key: row for row, key in enumerate(run.ids)}
        self.shares = {name: run.probabilities(rules[name].task) for name in tasks}

    def forecast(self, texts: Posts) -> Forecasts:
        return self.of_ids([Post.of(post).id for post in texts])

    def of_ids(self, ids: list[str]) -> dict[str, Forecast]:
        if not all(ids):
            raise SixvotesError(f"{self.name} is matched by id, so the posts must come from a file with an id column.")
        if missing := [key for key in ids if key not in self.rows]:
            raise SixvotesError(
                f"{self.name} has no row for the id {missing[0]}; its own first is {next(iter(self.rows))}. "
                "It must answer every post."
            )
        rows = np.array([self.rows[key] for key in ids])
        return {name: Forecast(shares[rows]) for name, shares in self.shares.items()}
