"""Several predictors as one. An ensemble takes the mean of its members' forecasts, and a blend a weighted mean.

Members may answer different tasks. Their forecasts are averaged first, and only then decoded, by the ensemble's rules.
`SavedModel.predictor` builds these classes. To answer a post **out of fold** is to leave it to the members that have
not learnt it, and `familiarity.py` decides which those are.
"""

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
from ..storage import migrations
from .answering import Forecasts, Rules, TaskRule, panels_of
from .predictor import Predictor


def merge_rules(members: Sequence[Rules]) -> dict[str, TaskRule]:
    """Return the ensemble's rule for every task that any member answers."""
    merged = {}
    for name in dict.fromkeys(chain(*members)):
        merged[name] = _merged_rule([rules[name] for rules in members if name in rules])
    return merged


def _merged_rule(rules: Sequence[TaskRule]) -> TaskRule:
    """Merge the members' rules for one task. The result has the largest panel, the mean thresholds, and no bands.

    It has annotator groups only if all members have the same, and annotator tables only if all members have some. Its
    harmless label is that of the first member that knows one.
    """
    largest = max(rules, key=lambda rule: rule.task.scheme.panel_size)
    schemes = {replace(rule.task.scheme, panel_size=1) for rule in rules}  # they may differ only in the panel's size
    if len(schemes) > 1:
        label_lists = dict.fromkeys(", ".join(rule.task.classes[:12]) for rule in rules)
        raise SixvotesError(
            f"The models define {largest.task.name} differently ({' against '.join(label_lists)}), "
            "so they cannot form an ensemble."
        )
    harmless = next((rule.task.harmless for rule in rules if rule.task.harmless), None)
    has_same_groups = all(rule.groups == largest.groups for rule in rules)
    tables = [rule.tables for rule in rules if rule.tables]
    thresholds = np.mean([rule.thresholds for rule in rules], axis=0)
    joined_tables = AnnotatorTables.join(tables) if len(tables) == len(rules) else None
    return replace(
        largest,
        task=largest.task.model_copy(update={"harmless": harmless}),
        thresholds=thresholds,
        groups=largest.groups if has_same_groups else (),
        tables=joined_tables,
        bands={},
    )


def with_decisions(rules: Rules, decisions: Mapping[str, Any]) -> dict[str, TaskRule]:
    """Return the rules with what was fitted for them. Any earlier bands are dropped.

    `decisions` may hold `thresholds` and `bands`, each by task, and the `aims` that those were fitted for. A task that
    is not under `thresholds` keeps its own. In a blend, `outside` lists the tasks that each outside file answers. A
    file has only shares, so those tasks lose their groups and tables, as they did in `merge_rules` during the fit.
    """
    thresholds = decisions.get("thresholds", {})
    decided = {}
    for name, rule in rules.items():
        decided[name] = replace(
            rule,
            thresholds=np.array(thresholds.get(name, rule.thresholds)),
            bands=migrations.usable_bands(decisions, rule.task),
            bands_decide_label=migrations.bands_decide_label(decisions),
        )
    for name in chain(*decisions.get("outside", ())):
        decided[name] = replace(decided[name], groups=(), tables=None)
    return decided


def average(
    members: Sequence[Forecasts],
    rules: Rules,
    weights: Mapping[str, Sequence[float]] = {},
    post_weights: Floats | None = None,
) -> dict[str, Forecast]:
    """Average the members' forecasts. Each task is averaged over the members that answer it.

    Args:
        members: Each member's forecasts for the same posts.
        rules: The ensemble's, from `merge_rules`.
        weights: For each task of a blend, a weight for every member, even one that lacks the task. Otherwise the
            members weigh the same.
        post_weights: [members, posts], by which the weights are multiplied. Zero leaves a member out of a post.
    """
    averaged = {}
    for name, rule in rules.items():
        task_weights = np.array(weights.get(name, [1.0] * len(members)))[:, None]  # [members, 1]
        if post_weights is not None:
            task_weights = task_weights * post_weights
        answering = [index for index, forecasts in enumerate(members) if name in forecasts]
        task_weights = task_weights[answering] / task_weights[answering].sum(axis=0)
        averaged[name] = _mixture([members[index][name] for index in answering], task_weights[:, :, None], rule)
    return averaged


def _mixture(forecasts: Sequence[Forecast], weights: Floats, rule: TaskRule) -> Forecast:
    """Mix one task's forecasts. `weights` is [members, posts or 1, 1], and sums to one over the members.

    The result has `votes` if any member has, and then all members' votes are brought to one size of panel. If the
    rule has groups or tables, every forecast must have `groups` or `levels`.
    """

    def weighted_mean(by_member: list[Any]) -> Floats:
        return np.asarray((np.array(by_member) * weights).sum(axis=0))

    shares = weighted_mean([forecast.shares for forecast in forecasts]).clip(0, 1)
    votes = groups = levels = None
    voters = [forecast.votes.shape[1] - 1 for forecast in forecasts if forecast.votes is not None]
    if voters:
        panel_size = max(min(voters), rule.task.scheme.panel_size)
        votes = weighted_mean([forecast.panel_votes(panel_size) for forecast in forecasts])
    if rule.groups:
        groups = weighted_mean([forecast.groups for forecast in forecasts])
    if rule.tables:  # the members' levels mean different things, so they stand side by side, as their tables do
        levels = np.hstack([weight * forecast.levels for weight, forecast in zip(weights, forecasts, strict=True)])
    return Forecast(shares, votes, groups, levels, forecasts[0].panels)


def _forecast_where(is_needed: Bools, member: Predictor, posts: Posts) -> Forecasts:
    """Run the member only on the posts that `is_needed` [posts] marks.

    The result still has a row for every post. The other rows are copies, to which the caller must give no weight.
    """
    if is_needed.all():
        return member.forecast(posts)
    needed_rows = np.flatnonzero(is_needed).tolist() or [0]  # if none is needed, there must still be a row to copy
    # A needed post takes its own row of the forecast. Any other copies the row before it, or else the first.
    source_rows = np.maximum(np.cumsum(is_needed) - 1, 0)
    forecasts = {}
    for task, forecast in member.forecast([posts[row] for row in needed_rows]).items():
        forecasts[task] = replace(forecast.take(source_rows), panels=panels_of(posts))
    return forecasts


class Ensemble(Predictor):
    """The weighted mean of several predictors.

    Args:
        members: The predictors.
        rules: The ensemble's, from `merge_rules`.
        weights: As for `average`.
        post_weights: A function from posts to the `post_weights` of `average`, for answering out of fold. With None,
            every member answers every post.
    """

    def __init__(
        self,
        members: Sequence[Predictor],
        rules: Rules,
        weights: Mapping[str, Sequence[float]],
        post_weights: Callable[[Posts], Floats] | None = None,
    ) -> None:
        decodings = {member.decode for member in members}
        decode = decodings.pop() if len(decodings) == 1 else "probability"  # the members' default, if they agree
        context_columns = chain.from_iterable(member.context_columns for member in members)
        super().__init__(rules, decode, list(dict.fromkeys(context_columns)))
        self.members = members
        self.weights = weights
        self.post_weights = post_weights

    @property
    def text_columns(self) -> list[str | None]:
        return list(chain.from_iterable(member.text_columns for member in self.members))

    def unread(self, texts: Posts) -> list[list[str]]:
        """Return for each post the parts that any member leaves unread."""
        by_member = [member.unread(texts) for member in self.members]
        return [list(dict.fromkeys(chain(*parts))) for parts in zip(*by_member, strict=True)]

    def forecast(self, texts: Posts) -> Forecasts:
        if not self.post_weights:
            return average([member.forecast(texts) for member in self.members], self.rules, self.weights)
        post_weights = self.post_weights(texts)
        forecasts = []
        for index, member in enumerate(tqdm(self.members, "Members", delay=5, leave=False)):
            forecasts.append(_forecast_where(post_weights[index] > 0, member, texts))
        return average(forecasts, self.rules, self.weights, post_weights)


class RefittedModel(Ensemble):
    """A model from `--refit`, as it is scored: the posts that it has learnt are answered out of fold, by its folds.

    Args:
        model: The model that was trained on all the data.
        is_learnt: A function from posts to the mask [posts] of those that the folds must answer.
        load_folds: Returns the folds' ensemble. It is called only when a post needs it.
    """

    def __init__(
        self, model: Predictor, is_learnt: Callable[[Posts], Bools], load_folds: Callable[[], Predictor]
    ) -> None:
        super().__init__([model], model.rules, {})
        self.is_learnt = is_learnt
        self.load_folds = load_folds

    def forecast(self, texts: Posts) -> Forecasts:
        [model] = self.members
        is_learnt = self.is_learnt(texts)
        if not is_learnt.any():
            return model.forecast(texts)
        folds = self.load_folds()
        of_model = _forecast_where(~is_learnt, model, texts)
        of_folds = _forecast_where(is_learnt, folds, texts)
        rules = dict(self.rules)
        for task, rule in self.rules.items():
            if rule.groups != folds.rules[task].groups:  # a fold may lack a group of annotators
                rules[task] = replace(rule, groups=())
        post_weights = np.array([~is_learnt, is_learnt], dtype=float)
        forecasts = average([of_model, of_folds], rules, post_weights=post_weights)
        # An average sets its members' levels side by side, but this model has annotator tables for only one set.
        # So the sets are added up, level by level.
        for task, forecast in forecasts.items():
            own_levels = of_model[task].levels
            if forecast.levels is not None and own_levels is not None:
                by_member = forecast.levels.reshape(len(texts), -1, own_levels.shape[1])
                forecasts[task] = replace(forecast, levels=by_member.sum(axis=1))
        return forecasts


class OutsidePredictor(Predictor):
    """A member of a blend that looks posts up by id, in a file of another system's probabilities.

    Args:
        run: That file.
        rules: The blend's.
        tasks: The tasks that the file answers. If empty, those that the file names, or else the blend's first task.
    """

    def __init__(self, run: Run, rules: Rules, tasks: Collection[str] = ()) -> None:
        tasks = tasks or [name for name, rule in rules.items() if run.names(rule.task)] or [next(iter(rules))]
        super().__init__({name: replace(rules[name], groups=(), tables=None) for name in tasks}, "probability")
        if twice := repeated(run.ids):
            raise SixvotesError(f"{run.name} has the id {twice[0]} more than once.")
        self.name = run.name
        self.row_by_id = {post_id: row for row, post_id in enumerate(run.ids)}
        self.shares = {name: run.probabilities(rules[name].task) for name in tasks}

    @property
    def text_columns(self) -> list[str | None]:
        return []

    def forecast(self, texts: Posts) -> Forecasts:
        return self.of_ids([Post.of(post).id for post in texts])

    def of_ids(self, ids: list[str]) -> dict[str, Forecast]:
        """Return the file's forecasts for the posts with these ids, in that order."""
        if not all(ids):
            raise SixvotesError(f"{self.name} is matched by id, so the posts must come from a file with an id column.")
        missing = [post_id for post_id in ids if post_id not in self.row_by_id]
        if missing:
            raise SixvotesError(
                f"{self.name} has no row for the id {missing[0]}; its own first is {next(iter(self.row_by_id))}. "
                "It must answer every post."
            )
        rows = np.array([self.row_by_id[post_id] for post_id in ids])
        return {name: Forecast(shares[rows]) for name, shares in self.shares.items()}
