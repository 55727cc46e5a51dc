"""From forecasts to answers, the same for every back end and for validation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..metrics.decoding import DECODINGS, Forecast, decode_icm, decode_top, threshold_labels
from ..metrics.icm import Statistics
from ..metrics.scheme import Bools, Floats
from ..metrics.scores import Answers

Forecasts = Mapping[str, Forecast]


@dataclass(frozen=True)
class TaskRule:
    """What a checkpoint knows about answering one task."""

    task: Task
    statistics: Statistics
    thresholds: Floats
    groups: tuple[str, ...] = ()


Rules = Mapping[str, TaskRule]


def rules_from_config(config: Mapping[str, Any]) -> dict[str, TaskRule]:
    groups = {head["task"]: tuple(head["classes"]) for head in config["heads"] if head["kind"] == "groups"}
    return {
        task.name: TaskRule(
            task,
            Statistics.from_dict(config["statistics"][task.name]),
            np.array(config["thresholds"][task.name]),
            groups.get(task.name, ()),
        )
        for task in map(Task.model_validate, config["tasks"])
    }


def forecasts_from(outputs: Mapping[str, Floats]) -> dict[str, Forecast]:
    """From a model's `TASK/scores`, and where it has them `TASK/votes` and `TASK/groups`."""
    return {
        task: Forecast(outputs[f"{task}/scores"], outputs.get(f"{task}/votes"), outputs.get(f"{task}/groups"))
        for task in dict.fromkeys(name.partition("/")[0] for name in outputs)
    }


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
        disagreement = None
        if forecast.votes is not None and scheme.binary and scheme.panel_size > 1:
            disagreement = forecast.panel_votes(scheme.panel_size)[:, 1:-1].sum(axis=1)
        answers[name] = Answers(labels, shares, disagreement=disagreement)
    return answers


def likeliest_labels(name: str, forecasts: Forecasts, rules: Rules) -> Bools:
    """Under a vote head the parent is decided first, so the tasks never contradict each other."""
    rule, forecast = rules[name], forecasts[name]
    task, shares, yes = rule.task, forecast.shares, None
    if task.parent and task.parent in forecasts and forecast.votes is not None:
        yes = likeliest_labels(task.parent, forecasts, rules)[:, 1]
        if task.refines and task.refines in forecasts:
            coarse = rules[task.refines].task.classes
            owners = [coarse.index(task.belongs_to.get(label, task.no_label)) for label in task.classes]
            shares = shares * likeliest_labels(task.refines, forecasts, rules)[:, owners]
    return threshold_labels(shares, task.scheme, rule.thresholds, yes)


def records(forecasts: Forecasts, rules: Rules, decode: str) -> Iterator[dict[str, Any]]:
    """One object per text, keyed by task, as `predict` writes them."""
    columns = {}
    for name, answers in answer(forecasts, rules, decode).items():
        forecast, scheme = forecasts[name], rules[name].task.scheme
        assert answers.labels is not None and answers.shares is not None
        parts: dict[str, Iterable[Any]] = {
            "label": [scheme.named(row) for row in answers.labels.tolist()],
            "scores": _by_name(scheme.classes, answers.shares),
        }
        if forecast.votes is not None and scheme.binary:
            parts["votes"] = forecast.panel_votes(scheme.panel_size).tolist()
        if answers.disagreement is not None:
            parts["disagreement"] = answers.disagreement.tolist()
        if forecast.groups is not None:
            parts["groups"] = _by_name(rules[name].groups, forecast.groups)
        columns[name] = _rows(parts)
    return _rows(columns)


def _by_name(names: Sequence[str], values: Floats) -> Iterator[dict[str, float]]:
    return (dict(zip(names, row.tolist(), strict=True)) for row in values)


def _rows(columns: Mapping[str, Iterable[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
