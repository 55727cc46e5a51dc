"""From forecasts to answers, the same for every back end and for validation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..data_prep.campaigns.germs import SHARES, Filled, Subtask
from ..data_prep.posts import Post, Posts
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..metrics.decoding import DECODINGS, decode_icm, decode_js, decode_top, threshold_labels
from ..metrics.forecast import AnnotatorTables, Forecast, Panels, by_panel, yes_votes
from ..metrics.icm import Statistics
from ..metrics.outcomes import QUESTIONS, TooManyOutcomesError, best_answers, gold_if_answered, nearest_shares, outcomes
from ..metrics.scheme import Bools, Floats
from ..metrics.scores import Answers
from ..storage.migrations import format_2_window_column, is_older, upgraded

Forecasts = Mapping[str, Forecast]

ACTIONS = ("allow", "review", "remove")


@dataclass(frozen=True)
class TaskRule:
    """What a checkpoint knows about answering one task."""

    task: Task
    statistics: Statistics
    thresholds: Floats
    groups: tuple[str, ...] = ()
    tables: AnnotatorTables | None = None
    bands: Mapping[str, float] = field(default_factory=dict)  # the scores from which to `review` and to `remove`
    bands_decide_label: bool = False  # before format 3, they did not
    window_column: int | None = None  # under `--long_posts windows`, the window that is lowest in this label answers


Rules = Mapping[str, TaskRule]


def rules_from_config(config: Mapping[str, Any]) -> dict[str, TaskRule]:
    config = upgraded(config)
    groups = {head["task"]: tuple(head["classes"]) for head in config["heads"] if head["kind"] == "groups"}
    tables = {head["task"]: AnnotatorTables.from_head(head) for head in config["heads"] if head["kind"] == "annotators"}
    rules = {}
    for task in map(Task.model_validate, config["tasks"]):
        window_column: int | None = task.harmless_column
        if is_older(config) or not task.can_flag:
            window_column = format_2_window_column(task.classes, task.hierarchical)
        rules[task.name] = TaskRule(
            task,
            Statistics.from_dict(config["statistics"][task.name]),
            np.array(config["thresholds"][task.name]),
            groups.get(task.name, ()),
            tables.get(task.name),
            config.get("bands", {}).get(task.name, {}),
            bool(config.get("aims")),
            window_column,
        )
    return rules


def panels_of(posts: Posts) -> Panels:
    return np.fromiter((Post.of(post).annotators for post in posts), object, len(posts))


def forecasts_from(outputs: Mapping[str, Floats], rules: Rules, posts: Posts) -> dict[str, Forecast]:
    """Build forecasts from a model's `TASK/scores`, and any `TASK/votes`, `TASK/groups` and `TASK/levels`."""
    panels, forecasts = panels_of(posts), {}
    for name, rule in rules.items():
        votes, groups, levels = (outputs.get(f"{name}/{part}") for part in ("votes", "groups", "levels"))
        forecasts[name] = Forecast(outputs[f"{name}/scores"], votes, groups, levels, panels)
        if rule.tables and any(panels):
            forecasts[name] = _for_named_panels(forecasts[name], rule.tables, rule.task.scheme.panel_size)
    for name, rule in rules.items():
        parent = rule.task.parent or ""
        if parent in rules and rules[parent].tables and any(panels):
            child, sides = forecasts[name], forecasts[parent].shares
            shares = np.column_stack([sides[:, 0], sides[:, 1:] * child.choices(rule.task.scheme)])
            forecasts[name] = replace(child, shares=shares, votes=forecasts[parent].votes)
    return forecasts


def _for_named_panels(forecast: Forecast, tables: AnnotatorTables, size: int) -> Forecast:
    """Redo a forecast for the annotators that each post names.

    `votes` still count `size` voters. If a panel has another size, each of these voters is the panel's average.
    """
    assert forecast.levels is not None
    shares, votes = forecast.shares.copy(), None if forecast.votes is None else forecast.votes.copy()
    for names, rows in by_panel(forecast.panels, len(shares)):
        panel, levels = tables.panel(names, size), forecast.levels[rows]
        shares[rows] = levels @ panel.mean(axis=0) / levels.sum(axis=1, keepdims=True)
        if votes is not None:
            votes[rows] = levels @ yes_votes(panel if len(panel) == size else np.stack([panel.mean(axis=0)] * size))
    return replace(forecast, shares=shares, votes=votes)


def _panel_chances(forecast: Forecast, tables: AnnotatorTables, size: int) -> dict[str, Floats]:
    """Return the chances that any, most or all of a post's panel say YES, and that it splits. A tie is no majority."""
    assert forecast.levels is not None
    chances = {question: np.zeros(len(forecast.shares)) for question in ("any", "majority", "all", "split")}
    for names, rows in by_panel(forecast.panels, len(forecast.shares)):
        votes = forecast.levels[rows] @ yes_votes(tables.panel(names, size))
        yes = np.arange(votes.shape[1])
        counts = np.column_stack([yes[::-1], yes])
        for question, by_post in chances.items():
            by_post[rows] = np.minimum(votes @ ~QUESTIONS[question](counts)[:, 0], 1)
    return chances


@contextmanager
def _refusing_too_many_outcomes(task: str) -> Iterator[None]:
    try:
        yield
    except TooManyOutcomesError as error:
        raise SixvotesError(f"{task} cannot be decoded in this way: {error}.") from None


def answer(forecasts: Forecasts, rules: Rules, decode: str) -> dict[str, Answers]:
    if decode not in DECODINGS:
        raise SixvotesError(f"There is no decoding {decode!r}. Choose from: {', '.join(DECODINGS)}.")
    answers = {}
    for name, forecast in forecasts.items():
        rule = rules[name]
        scheme = rule.task.scheme
        if decode == "icm":
            labels, shares = decode_icm(forecast, scheme, rule.statistics)
        elif decode == "top":
            labels, shares = decode_top(forecast, scheme, rule.thresholds)
        else:
            labels, shares = likeliest_labels(name, forecasts, rules), forecast.shares
        labels = _agreeing_with_action(labels, name, forecasts, rules)
        if decode == "js" and not scheme.multi_label:
            with _refusing_too_many_outcomes(name):
                shares = decode_js(forecast, scheme, rule.tables)
        disagreement = None
        if forecast.votes is not None and scheme.binary and scheme.panel_size > 1:
            disagreement = forecast.panel_votes(scheme.panel_size)[:, 1:-1].sum(axis=1)
        answers[name] = Answers(labels, shares, disagreement=disagreement)
    return answers


def likeliest_labels(name: str, forecasts: Forecasts, rules: Rules) -> Bools:
    """Choose a task's labels. Under a vote head the parent is decided first, so tasks never contradict each other."""
    rule, forecast = rules[name], forecasts[name]
    task, shares, yes = rule.task, forecast.shares, None
    if task.parent and task.parent in forecasts and forecast.votes is not None:
        yes = likeliest_labels(task.parent, forecasts, rules)[:, 1]
        if task.refines and task.refines in forecasts:
            coarse = rules[task.refines].task.classes
            owners = [coarse.index(task.belongs_to.get(label, task.no_label)) for label in task.classes]
            shares = shares * likeliest_labels(task.refines, forecasts, rules)[:, owners]
    return _agreeing_with_action(threshold_labels(shares, task.scheme, rule.thresholds, yes), name, forecasts, rules)


def _agreeing_with_action(labels: Bools, name: str, forecasts: Forecasts, rules: Rules) -> Bools:
    """Give an allowed post the harmless label and a removed post another label, in every task of the family."""
    task = rules[name].task
    family = [other for other in forecasts if (rules[other].task.parent or other) == (task.parent or name)]
    banded = [other for other in family if rules[other].bands and rules[other].bands_decide_label]
    if not banded:
        return labels
    leader = name if name in banded else banded[0]
    action, labels = np.array(actions(forecasts[leader], rules[leader])), labels.copy()
    one_hot, harmless = np.eye(len(task.classes), dtype=bool), task.harmless_column
    likeliest_harm = np.where(one_hot[harmless], -1, forecasts[name].shares).argmax(axis=1)
    labels[action == "allow"] = one_hot[harmless]
    contradicted = (action == "remove") & labels[:, harmless]
    labels[contradicted] = one_hot[likeliest_harm[contradicted]]
    return labels


def harm_scores(forecast: Forecast, task: Task) -> Floats:
    """Return each post's expected share of the votes that are not for the harmless label."""
    return 1 - forecast.shares[:, task.harmless_column]


def actions(forecast: Forecast, rule: TaskRule) -> list[str]:
    starts = [rule.bands[action] for action in ACTIONS[1:]]
    return [ACTIONS[place] for place in np.searchsorted(starts, harm_scores(forecast, rule.task), side="right")]


def answer_rows(forecasts: Forecasts, rules: Rules, decode: str) -> Iterator[dict[str, Any]]:
    """Yield one object per text, keyed by task, as `predict` writes them."""
    columns = {}
    for name, answers in answer(forecasts, rules, decode).items():
        forecast, scheme = forecasts[name], rules[name].task.scheme
        assert answers.labels is not None and answers.shares is not None
        parts: dict[str, Iterable[Any]] = {
            "label": [scheme.named(row) for row in answers.labels.tolist()],
            "scores": _by_name(scheme.classes, answers.shares),
        }
        if rules[name].bands:
            parts["action"] = actions(forecast, rules[name])
        if forecast.votes is not None and scheme.binary:
            parts["votes"] = forecast.panel_votes(scheme.panel_size).tolist()
        if answers.disagreement is not None:
            parts["disagreement"] = answers.disagreement.tolist()
        if tables := rules[name].tables:
            chances = _panel_chances(forecast, tables, scheme.panel_size)
            parts["panel"] = _rows({question: by_post.tolist() for question, by_post in chances.items()})
        if forecast.groups is not None:
            parts["groups"] = _by_name(rules[name].groups, forecast.groups)
        columns[name] = _rows(parts)
    return _rows(columns)


def _by_name(names: Sequence[str], values: Floats) -> Iterator[dict[str, float]]:
    return (dict(zip(names, row.tolist(), strict=True)) for row in values)


def _rows(columns: Mapping[str, Iterable[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def fill_subtask(subtask: Subtask, forecast: Forecast, rule: TaskRule) -> Filled:
    """Answer a campaign's questions about each post's panel. For macro-F1, each answer depends on the others."""
    parts: dict[str, list[Floats]] = defaultdict(list)
    order = []
    with _refusing_too_many_outcomes(rule.task.name):
        for rows, counts, chances in outcomes(forecast, rule.task.scheme, rule.tables):
            order += rows.tolist()
            for name, question in subtask.answers.items():
                parts[name].append(np.tensordot(chances, gold_if_answered(QUESTIONS[question](counts)), axes=1))
            for name, kind in subtask.shares.items():
                parts[name].append(nearest_shares(SHARES[kind](counts), chances))
    whole = {name: np.concatenate(blocks)[np.argsort(order)] for name, blocks in parts.items()}
    return {name: best_answers(values) if name in subtask.answers else values for name, values in whole.items()}
