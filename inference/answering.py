"""Turn a model's forecasts into answers: labels, scores and moderation actions. All back ends and validation use this.

A `Forecast` holds one task's probabilities for some posts; `metrics/forecast.py` explains its fields, panels and the
annotator model. Its `shares`, and the labels that are chosen from them, have the shape [posts, classes], in the order
of the task's classes. Labels are a mask, with True for each class that is chosen.

- A **child** task says which label those voters choose who say YES in its **parent** task. In both, class 0 is NO.
- A post's **harm score** is its expected share of the votes that are not for the harmless label.
- A task's **bands** are two harm scores. From the first, a post's **action** is `review`, and from the second `remove`.
  Below both it is `allow`.

The keys that `answer_rows` writes are public. `data_prep/flat_predictions.py` turns them into a table's columns, and
`output.py` lists those columns, so a new key belongs in both files too.
"""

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
from ..metrics.outcomes import (
    QUESTIONS,
    TooManyOutcomesError,
    all_counts,
    best_answers,
    gold_if_answered,
    nearest_shares,
    outcomes,
)
from ..metrics.scheme import Bools, Floats
from ..metrics.scores import Answers
from ..storage import migrations

Forecasts = Mapping[str, Forecast]  # by task

ACTIONS = ("allow", "review", "remove")


@dataclass(frozen=True)
class TaskRule:
    """All that is needed to turn one task's forecast into answers. `rules_from_config` reads it from a checkpoint."""

    task: Task
    statistics: Statistics  # of the training labels, for `--decode icm`
    thresholds: Floats  # [classes], or out of fold [posts, classes]; `threshold_labels` compares the shares with them
    groups: tuple[str, ...] = ()  # the groups of annotators that get a score of their own, such as `gender=F`
    tables: AnnotatorTables | None = None  # only under the annotator model
    # The keys are `review` and `remove`. A task without bands has neither, and its answers have no action.
    bands: Mapping[str, float] = field(default_factory=dict)
    bands_decide_label: bool = False  # an allowed post then gets the harmless label, and a removed post another
    # Under `--long_posts windows`, the window with the lowest share of this class answers. With None, all are averaged.
    window_column: int | None = None


Rules = Mapping[str, TaskRule]  # by task


def rules_from_config(config: Mapping[str, Any]) -> dict[str, TaskRule]:
    """Return each task's rule, from the content of a checkpoint's `config.json`."""
    config = migrations.upgraded(config)
    groups = {head["task"]: tuple(head["classes"]) for head in config["heads"] if head["kind"] == "groups"}
    tables = {head["task"]: AnnotatorTables.from_head(head) for head in config["heads"] if head["kind"] == "annotators"}
    bands = config.get("bands", {})
    bands_decide_label = migrations.bands_decide_label(config)
    rules = {}
    for task in map(Task.model_validate, config["tasks"]):
        statistics = Statistics.from_dict(config["statistics"][task.name])
        thresholds = np.array(config["thresholds"][task.name])
        window_column = migrations.window_column(config, task)
        rules[task.name] = TaskRule(
            task=task,
            statistics=statistics,
            thresholds=thresholds,
            groups=groups.get(task.name, ()),
            tables=tables.get(task.name),
            bands=bands.get(task.name, {}),
            bands_decide_label=bands_decide_label,
            window_column=window_column,
        )
    return rules


def panels_of(posts: Posts) -> Panels:
    """Return an array [posts] of tuples: the annotators that each post names, if any."""
    return np.fromiter((Post.of(post).annotators for post in posts), object, len(posts))


def forecasts_from(outputs: Mapping[str, Floats], rules: Rules, posts: Posts) -> dict[str, Forecast]:
    """Wrap a model's calibrated outputs as a forecast for each task.

    Args:
        outputs: `TASK/scores` [posts, classes], and where the model has them `TASK/votes` [posts, voters + 1],
            `TASK/groups` [posts, groups] and `TASK/levels` [posts, levels].
        rules: The tasks to forecast.
        posts: Under the annotator model, a post that names its annotators is forecast for those annotators.
    """
    panels = panels_of(posts)
    forecasts = {}
    for name in rules:
        forecasts[name] = Forecast(
            shares=outputs[f"{name}/scores"],
            votes=outputs.get(f"{name}/votes"),
            groups=outputs.get(f"{name}/groups"),
            levels=outputs.get(f"{name}/levels"),
            panels=panels,
        )
    if not any(panels):  # no post names an annotator
        return forecasts

    for name, rule in rules.items():
        if rule.tables:
            forecasts[name] = _for_named_panels(forecasts[name], rule.tables, rule.task.scheme.panel_size)
    # A child task divides its parent's YES share among its own labels, so it must follow the parent's new shares.
    for name, rule in rules.items():
        if rule.task.parent and rule.task.parent in rules and rules[rule.task.parent].tables:
            parent = forecasts[rule.task.parent]
            label_shares = parent.shares[:, 1:] * forecasts[name].choices(rule.task.scheme)
            shares = np.column_stack([parent.shares[:, 0], label_shares])
            forecasts[name] = replace(forecasts[name], shares=shares, votes=parent.votes)
    return forecasts


def _for_named_panels(forecast: Forecast, tables: AnnotatorTables, panel_size: int) -> Forecast:
    """Redo a forecast's shares and votes for the annotators that each post names.

    `votes` still count `panel_size` voters. If a post names another number, each voter is the average of those named.
    """
    assert forecast.levels is not None
    shares = forecast.shares.copy()
    votes = None if forecast.votes is None else forecast.votes.copy()
    for names, rows in by_panel(forecast.panels, len(shares)):
        panel = tables.panel(names, panel_size)  # [voters, levels, classes]
        average_voter = panel.mean(axis=0)
        levels = forecast.levels[rows]
        shares[rows] = levels @ average_voter / levels.sum(axis=1, keepdims=True)
        if len(panel) != panel_size:
            panel = np.stack([average_voter] * panel_size)
        if votes is not None:
            votes[rows] = levels @ yes_votes(panel)
    return replace(forecast, shares=shares, votes=votes)


def _panel_chances(forecast: Forecast, tables: AnnotatorTables, panel_size: int) -> Iterator[dict[str, float]]:
    """Yield for each post the chances that `any`, a `majority` or `all` of its panel say YES, and that it is `split`.

    Any label but the first counts as YES. A tie does not count as a majority.
    """
    assert forecast.levels is not None
    questions = ("any", "majority", "all", "split")
    chances = np.zeros((len(forecast.shares), len(questions)))
    for names, rows in by_panel(forecast.panels, len(chances)):
        panel = tables.panel(names, panel_size)
        votes = forecast.levels[rows] @ yes_votes(panel)  # [posts, voters + 1]
        counts = all_counts(len(panel), 2)  # [voters + 1, 2]: the NO and YES votes, from no YES upwards
        for column, question in enumerate(questions):
            is_answered_yes = ~QUESTIONS[question](counts)[:, 0]  # where NO is not a right answer, as it is in a tie
            chances[rows, column] = np.minimum(votes @ is_answered_yes, 1)
    return _named_columns(questions, chances)


@contextmanager
def _refusing_too_many_outcomes(task: str) -> Iterator[None]:
    try:
        yield
    except TooManyOutcomesError as error:
        raise SixvotesError(f"{task} cannot be decoded in this way: {error}.") from None


def answer(forecasts: Forecasts, rules: Rules, decode: str) -> dict[str, Answers]:
    """Decode each task's forecast.

    Args:
        decode: `probability` keeps the calibrated shares. `icm` and `js` give the shares that score best on ICM-Soft
            and on the Jensen-Shannon distance. `top` gives the likeliest number of votes, as a share.

    Returns:
        For each task, labels and shares [posts, classes]. A YES / NO task with a vote head also gets `disagreement`
        [posts], the chance that the panel is not unanimous.
    """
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
        else:  # `probability`, and `js`, which replaces the shares below
            labels = likeliest_labels(name, forecasts, rules)
            shares = forecast.shares
        labels = _agreeing_with_action(labels, name, forecasts, rules)
        if decode == "js" and not scheme.multi_label:  # that distance needs shares that sum to one
            with _refusing_too_many_outcomes(name):
                shares = decode_js(forecast, scheme, rule.tables)
        disagreement = None
        if forecast.votes is not None and scheme.binary and scheme.panel_size > 1:
            disagreement = forecast.panel_votes(scheme.panel_size)[:, 1:-1].sum(axis=1)
        answers[name] = Answers(labels, shares, disagreement=disagreement)
    return answers


def likeliest_labels(name: str, forecasts: Forecasts, rules: Rules) -> Bools:
    """Return the labels [posts, classes] that the thresholds and bands choose for the task `name`.

    If the forecast has `votes`, the parent task is decided first, and so is any coarser task that this one `refines`.
    This task then chooses only among the labels that agree with theirs. Without `votes`, each task is decided alone.
    """
    task = rules[name].task
    shares = forecasts[name].shares
    parent_says_yes = None
    if task.parent and task.parent in forecasts and forecasts[name].votes is not None:
        parent_says_yes = likeliest_labels(task.parent, forecasts, rules)[:, 1]
        if task.refines and task.refines in forecasts:
            coarse_classes = rules[task.refines].task.classes
            coarse_columns = [coarse_classes.index(task.belongs_to.get(label, task.no_label)) for label in task.classes]
            shares = shares * likeliest_labels(task.refines, forecasts, rules)[:, coarse_columns]
    labels = threshold_labels(shares, task.scheme, rules[name].thresholds, parent_says_yes)
    return _agreeing_with_action(labels, name, forecasts, rules)


def _agreeing_with_action(labels: Bools, name: str, forecasts: Forecasts, rules: Rules) -> Bools:
    """Return the labels [posts, classes] with the harmless one for each allowed post, and another for each removed one.

    The action is the task's own, or else that of a task in its family, which is a parent and its children. If none of
    them has bands that decide labels, the labels stay as they are. A second call changes nothing more.
    """
    task = rules[name].task
    family = [other for other in forecasts if (rules[other].task.parent or other) == (task.parent or name)]
    with_bands = [other for other in family if rules[other].bands and rules[other].bands_decide_label]
    if not with_bands:
        return labels
    deciding_task = name if name in with_bands else with_bands[0]
    action = np.array(actions(forecasts[deciding_task], rules[deciding_task]))

    one_hot = np.eye(len(task.classes), dtype=bool)
    harmless = task.harmless_column
    likeliest_harm = np.where(one_hot[harmless], -1, forecasts[name].shares).argmax(axis=1)
    labels = labels.copy()
    labels[action == "allow"] = one_hot[harmless]
    is_contradicted = (action == "remove") & labels[:, harmless]
    labels[is_contradicted] = one_hot[likeliest_harm[is_contradicted]]
    return labels


def harm_scores(forecast: Forecast, task: Task) -> Floats:
    """Return [posts]: the expected share of the votes that are not for the harmless label."""
    return 1 - forecast.shares[:, task.harmless_column]


def actions(forecast: Forecast, rule: TaskRule) -> list[str]:
    """Return `allow`, `review` or `remove` for each post, by the band in which its harm score lies."""
    band_starts = [rule.bands["review"], rule.bands["remove"]]
    bands = np.searchsorted(band_starts, harm_scores(forecast, rule.task), side="right")
    return [ACTIONS[band] for band in bands]


def answer_rows(forecasts: Forecasts, rules: Rules, decode: str) -> Iterator[dict[str, Any]]:
    """Yield a dict for each post, as `predict` writes it: `{TASK: {"label": ..., "scores": ..., ...}}`."""
    rows_by_task = {}
    for name, answers in answer(forecasts, rules, decode).items():
        rule = rules[name]
        forecast = forecasts[name]
        scheme = rule.task.scheme
        assert answers.labels is not None and answers.shares is not None
        columns: dict[str, Iterable[Any]] = {
            "label": [scheme.named(row) for row in answers.labels.tolist()],
            "scores": _named_columns(scheme.classes, answers.shares),
        }
        if rule.bands:
            columns["action"] = actions(forecast, rule)
        if forecast.votes is not None and scheme.binary:
            columns["votes"] = forecast.panel_votes(scheme.panel_size).tolist()
        if answers.disagreement is not None:
            columns["disagreement"] = answers.disagreement.tolist()
        if rule.tables:
            columns["panel"] = _panel_chances(forecast, rule.tables, scheme.panel_size)
        if forecast.groups is not None:
            columns["groups"] = _named_columns(rule.groups, forecast.groups)
        rows_by_task[name] = _as_rows(columns)
    return _as_rows(rows_by_task)


def _named_columns(names: Sequence[str], values: Floats) -> Iterator[dict[str, float]]:
    """Yield `{name: value}` for each row of `values` [posts, names]."""
    return (dict(zip(names, row.tolist(), strict=True)) for row in values)


def _as_rows(columns: Mapping[str, Iterable[Any]]) -> Iterator[dict[str, Any]]:
    """Turn a dict of columns into a dict for each row."""
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def fill_subtask(subtask: Subtask, forecast: Forecast, rule: TaskRule) -> Filled:
    """Answer the questions that a subtask of GerMS-Detect asks about each post's panel.

    Returns:
        An array for each column of the submission, with a row for each post. The hard answers are chosen together,
        for the best expected macro-F1, so each depends on the other posts.
    """
    blocks: dict[str, list[Floats]] = defaultdict(list)
    order = []
    with _refusing_too_many_outcomes(rule.task.name):
        # A block is the posts of one panel. `counts` is [outcomes, classes], and `chances` is [posts, outcomes].
        for rows, counts, chances in outcomes(forecast, rule.task.scheme, rule.tables):
            order += rows.tolist()
            for name, question in subtask.answers.items():
                gold = gold_if_answered(QUESTIONS[question](counts))
                blocks[name].append(np.tensordot(chances, gold, axes=1))
            for name, kind in subtask.shares.items():
                blocks[name].append(nearest_shares(SHARES[kind](counts), chances))
    filled = {}
    for name, column_blocks in blocks.items():
        column = np.concatenate(column_blocks)[np.argsort(order)]
        filled[name] = best_answers(column) if name in subtask.answers else column
    return filled
