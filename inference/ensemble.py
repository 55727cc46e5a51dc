"""Several predictors as one: the mean, or a weighted one, of their vote distributions and shares."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from tqdm import tqdm

from ..data_prep.layouts.items import repeated
from ..data_prep.posts import Post, Posts
from ..data_prep.runs import Run
from ..errors import SixvotesError
from ..metrics.forecast import AnnotatorTables, Forecast
from ..metrics.scheme import Bools, Floats
from ..storage.migrations import has_reversed_bands
from .answering import Forecasts, Rules, TaskRule, panels_of
from .predictor import Predictor


def merge_rules(members: Sequence[Rules]) -> dict[str, TaskRule]:
    """Return a rule for every task of any member, with the largest panel, its statistics, and the mean thresholds."""
    merged = {}
    for name in dict.fromkeys(name for rules in members for name in rules):
        task_rules = [rules[name] for rules in members if name in rules]
        if len({replace(rule.task.scheme, panel_size=1) for rule in task_rules}) > 1:
            labels = " against ".join(dict.fromkeys(", ".join(rule.task.classes[:12]) for rule in task_rules))
            raise SixvotesError(f"The models define {name} differently ({labels}), so they cannot form an ensemble.")
        largest = max(task_rules, key=lambda rule: rule.task.scheme.panel_size)
        groups = largest.groups if len({rule.groups for rule in task_rules}) == 1 else ()
        tables = [rule.tables for rule in task_rules if rule.tables]
        joined = AnnotatorTables.join(tables) if len(tables) == len(task_rules) else None
        thresholds = np.mean([rule.thresholds for rule in task_rules], axis=0)
        harmless = next((rule.task.harmless for rule in task_rules if rule.task.harmless), None)
        task = largest.task.model_copy(update={"harmless": harmless})
        merged[name] = replace(largest, task=task, thresholds=thresholds, groups=groups, tables=joined, bands={})
    return merged


def with_decisions(rules: Rules, decisions: Mapping[str, Any]) -> dict[str, TaskRule]:
    """Return the rules with the fitted `thresholds` and `bands`, and without any earlier bands."""
    decided = {}
    for name, rule in rules.items():
        thresholds = np.array(decisions.get("thresholds", {}).get(name, rule.thresholds))
        bands, has_aims = decisions.get("bands", {}).get(name, {}), bool(decisions.get("aims"))
        if has_reversed_bands(decisions, rule.task.harmless_column):
            bands = {}
        decided[name] = replace(rule, thresholds=thresholds, bands=bands, bands_decide_label=has_aims)
    return decided


def average(
    members: Sequence[Forecasts], rules: Rules, weights: Mapping[str, Any] = {}, factors: Floats | None = None
) -> dict[str, Forecast]:
    """Average the members' forecasts.

    A task's `weights` have a place for every member, also for one that lacks the task. `factors` change the weights
    from post to post, with a row for each member.
    """
    averaged = {}
    for name, rule in rules.items():
        places = [place for place, forecasts in enumerate(members) if name in forecasts]
        task_weights = np.array(weights.get(name, [1.0] * len(members)))[:, None] * (1 if factors is None else factors)
        task_weights = task_weights[places] / task_weights[places].sum(axis=0)
        averaged[name] = _mixture([members[place][name] for place in places], task_weights[:, :, None], rule)
    return averaged


def _mixture(forecasts: Sequence[Forecast], weights: Floats, rule: TaskRule) -> Forecast:
    def mean(arrays: list[Any]) -> Floats:
        return np.asarray((np.array(arrays) * weights).sum(axis=0))

    votes = levels = None
    if widths := [forecast.votes.shape[1] for forecast in forecasts if forecast.votes is not None]:
        size = max(min(widths) - 1, rule.task.scheme.panel_size)
        votes = mean([forecast.panel_votes(size) for forecast in forecasts])
    if rule.tables:
        levels = np.hstack([weight * forecast.levels for weight, forecast in zip(weights, forecasts, strict=True)])
    groups = mean([forecast.groups for forecast in forecasts]) if rule.groups else None
    shares = mean([forecast.shares for forecast in forecasts]).clip(0, 1)
    return Forecast(shares, votes, groups, levels, forecasts[0].panels)


def _forecast_where(is_needed: Bools, member: Predictor, texts: Posts) -> Forecasts:
    """Forecast only the posts in which the member has a say. The other rows get no weight, and repeat one."""
    if is_needed.all():
        return member.forecast(texts)
    rows = np.flatnonzero(is_needed).tolist() or [0]
    places, panels = np.maximum(np.cumsum(is_needed) - 1, 0), panels_of(texts)
    forecasts = {}
    for task, forecast in member.forecast([texts[row] for row in rows]).items():
        forecasts[task] = replace(forecast.take(places), panels=None if forecast.panels is None else panels)
    return forecasts


class Ensemble(Predictor):
    def __init__(
        self,
        members: Sequence[Predictor],
        rules: Rules,
        weights: Mapping[str, Any],
        factors: Callable[[Posts], Floats] | None = None,
    ) -> None:
        decode = members[0].decode if len({member.decode for member in members}) == 1 else "probability"
        context_columns = dict.fromkeys(name for member in members for name in member.context_columns)
        super().__init__(rules, decode, list(context_columns))
        self.members, self.weights, self.factors = members, weights, factors

    @property
    def text_columns(self) -> list[str | None]:
        return [name for member in self.members for name in member.text_columns]

    def unread(self, texts: Posts) -> list[list[str]]:
        """Return the parts that any member leaves unread."""
        by_member = [member.unread(texts) for member in self.members]
        return [list(dict.fromkeys(chain(*parts))) for parts in zip(*by_member, strict=True)]

    def forecast(self, texts: Posts) -> Forecasts:
        if not self.factors:
            return average([member.forecast(texts) for member in self.members], self.rules, self.weights)
        factors = self.factors(texts)
        by_member = tqdm(list(zip(self.members, factors, strict=True)), "Members", delay=5, leave=False)
        forecasts = [_forecast_where(factor > 0, member, texts) for member, factor in by_member]
        return average(forecasts, self.rules, self.weights, factors)


class WithStandIns(Ensemble):
    """A refitted model, for scoring. Its folds answer the posts that it has learnt, as they would without the refit."""

    def __init__(
        self, model: Predictor, is_learnt: Callable[[Posts], Bools], load_folds: Callable[[], Predictor]
    ) -> None:
        super().__init__([model], model.rules, {})
        self.is_learnt, self.load_folds = is_learnt, load_folds

    def forecast(self, texts: Posts) -> Forecasts:
        is_learnt = self.is_learnt(texts)
        if not is_learnt.any():
            return self.members[0].forecast(texts)
        folds = self.load_folds()
        parts = [_forecast_where(~is_learnt, self.members[0], texts), _forecast_where(is_learnt, folds, texts)]
        # A fold may lack a group of annotators.
        rules = {
            task: rule if rule.groups == folds.rules[task].groups else replace(rule, groups=())
            for task, rule in self.rules.items()
        }
        forecasts = average(parts, rules, factors=np.array([~is_learnt, is_learnt], dtype=float))
        for task, forecast in forecasts.items():
            # An average sets its members' levels side by side, but this model has annotator tables for one set.
            if forecast.levels is not None and (own := parts[0][task].levels) is not None:
                forecasts[task] = replace(forecast, levels=forecast.levels.reshape(len(own), -1, own.shape[1]).sum(1))
        return forecasts


class OutsidePredictor(Predictor):
    """This member of a blend looks posts up by id, in a file of probabilities from another system.

    A file that does not name its tasks answers the first task.
    """

    def __init__(self, run: Run, rules: Rules, tasks: Collection[str] = ()) -> None:
        tasks = tasks or [name for name, rule in rules.items() if run.names(rule.task)] or list(rules)[:1]
        super().__init__({name: replace(rules[name], groups=(), tables=None) for name in tasks}, "probability")
        if twice := repeated(run.ids):
            raise SixvotesError(f"{run.name} has the id {twice[0]} more than once.")
        self.name, self.rows = run.name, {key: row for row, key in enumerate(run.ids)}
        self.shares = {name: run.probabilities(rules[name].task) for name in tasks}

    @property
    def text_columns(self) -> list[str | None]:
        return []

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
