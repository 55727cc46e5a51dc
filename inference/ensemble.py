"""Several predictors as one: the mean of their vote distributions and shares."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data_prep.posts import Posts
from ..errors import SixvotesError
from ..metrics.annotators import AnnotatorTables
from ..metrics.forecast import Forecast
from .answering import Forecasts, Rules, TaskRule
from .predictor import Predictor


def merge_rules(members: Sequence[Rules]) -> dict[str, TaskRule]:
    """Every task that any member has, with the largest panel and its statistics, and the mean thresholds."""
    merged = {}
    for name in dict.fromkeys(name for rules in members for name in rules):
        own = [rules[name] for rules in members if name in rules]
        if len({replace(rule.task.scheme, panel_size=1) for rule in own}) > 1:
            raise SixvotesError(f"The models define {name} differently, so they cannot form an ensemble.")
        largest = max(own, key=lambda rule: rule.task.scheme.panel_size)
        groups = largest.groups if len({rule.groups for rule in own}) == 1 else ()
        tables = [rule.tables for rule in own if rule.tables]
        joined = AnnotatorTables.join(tables) if len(tables) == len(own) else None
        thresholds = np.mean([rule.thresholds for rule in own], axis=0)
        merged[name] = replace(largest, thresholds=thresholds, groups=groups, tables=joined)
    return merged


def average(members: Sequence[Forecasts], rules: Rules) -> dict[str, Forecast]:
    averaged = {}
    for name, rule in rules.items():
        own = [forecasts[name] for forecasts in members if name in forecasts]
        votes = None
        if widths := [forecast.votes.shape[1] for forecast in own if forecast.votes is not None]:
            size = max(min(widths) - 1, rule.task.scheme.panel_size)
            votes = np.mean([forecast.panel_votes(size) for forecast in own], axis=0)
        groups = np.mean([one.groups for one in own if one.groups is not None], axis=0) if rule.groups else None
        levels = np.hstack([one.levels for one in own if one.levels is not None]) / len(own) if rule.tables else None
        shares = np.mean([forecast.shares for forecast in own], axis=0)
        averaged[name] = Forecast(shares, votes, groups, levels, own[0].panels)
    return averaged


class Ensemble(Predictor):
    def __init__(self, members: Sequence[Predictor]) -> None:
        rules = merge_rules([member.rules for member in members])
        decode = members[0].decode if len({member.decode for member in members}) == 1 else "probability"
        super().__init__(rules, decode, list(dict.fromkeys(name for own in members for name in own.context_columns)))
        self.text_column = members[0].text_column
        self.members = members

    def truncated(self, texts: Posts) -> list[bool]:
        return list(map(any, zip(*(member.truncated(texts) for member in self.members), strict=True)))

    def forecast(self, texts: Posts) -> Forecasts:
        return average([member.forecast(texts) for member in self.members], self.rules)
