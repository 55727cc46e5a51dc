"""Score runs against a gold: the official metrics, also by language and difficulty, their intervals, and a paired test.

As in the shared tasks, a **run** here is a file of predictions, and the **gold** is the posts' true labels. The
formulas are in `metrics/`. This module lines a run up with the gold, and warns where a score may mislead.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .. import metrics
from ..data_prep.corpus import Corpus
from ..data_prep.judging import labelled_under, select_posts
from ..data_prep.loading import read_corpus
from ..data_prep.posts import Post
from ..data_prep.reading.records import table_from_records
from ..data_prep.reviews import holds_picked_posts, holds_review
from ..data_prep.runs import Run
from ..data_prep.splits import group_numbers
from ..data_prep.tasks import InferredTask, Task, choose_tasks
from ..errors import SixvotesError
from ..inference.predictor import Predictions
from ..metrics.gold import Gold
from ..metrics.icm import Scores
from ..metrics.resampling import RESAMPLES, interval, paired_differences, resample
from ..metrics.scheme import Scheme
from ..metrics.scores import Answers, constant_answers, overall_scores, score_task

FEWEST_GROUPS = 30  # With fewer groups of --keep_together, a bootstrap interval is too narrow.
SCORE_UNSEEN_POSTS = (
    "Predict posts that it never saw. For a run with --folds, use `report`, or score the out_of_fold.jsonl in its "
    "folder."
)


def score_predictions(
    predictions: Iterable[Mapping[str, Any]], gold: Any, bootstrap: int = 0
) -> dict[str, dict[str, Any]]:
    """Score a model's answers, as `sixvotes score` does.

    Args:
        predictions: What `Predictor.predict` returned for the posts of `gold`, in their order. That list knows its
            model, so the posts that the model was trained on are left out. With a copy of it, all posts count.
        gold: A Corpus, or anything that `read_corpus` takes.
        bootstrap: The number of resamples for the 95% intervals, or 0 for none.

    Returns:
        For each task, what `score --json` prints.
    """
    model = predictions.source if isinstance(predictions, Predictions) else None
    answers = list(predictions)
    if not isinstance(gold, Corpus):
        gold = read_corpus(gold, like=model.tasks if model else ())
    if not all(isinstance(row, Mapping) for row in answers):
        raise SixvotesError("Give the predictions as `predict` returns them, with a dict for each post.")
    if len(answers) != len(gold) or not gold.gold:
        raise SixvotesError(f"Expected a labelled corpus and {len(gold)} predictions for it, not {len(answers)}.")
    numbered = replace(gold, ids=[str(number) for number in range(len(gold))])  # ids may repeat across splits
    rows = [{**row, "id": key} for key, row in zip(numbered.ids, answers, strict=True)]
    run = Run(table_from_records("The predictions", enumerate(rows, 1)))

    judged, caveats = _judged_posts(predictions, numbered)
    runs = [run.without(set(numbered.ids) - set(judged.ids))]
    tasks = tasks_to_score(runs, judged, None)
    return {task: score_runs(runs, judged, task, resamples=bootstrap) | caveats for task in tasks}


def _judged_posts(predictions: Iterable[Mapping[str, Any]], gold: Corpus) -> tuple[Corpus, dict[str, Any]]:
    """Return the posts to score, and the report's keys `left_out` (a count) and `notes`.

    If the predictions know their model, the posts that it was trained on are left out. Otherwise all posts count.
    """
    if not isinstance(predictions, Predictions) or not predictions.source or len(predictions.posts) != len(gold):
        return gold, {"left_out": 0, "notes": []}
    model = predictions.source
    posts = list(map(Post.of, predictions.posts))  # with the context that the model read, which the gold may lack
    texts = [post.text for post in posts]
    contexts = [post.context for post in posts]
    labelled = labelled_under(replace(gold, texts=texts, contexts=contexts), model.tasks)
    selection = select_posts([model.exposure(labelled, out_of_fold=False)])
    selection.require_enough(labelled, SCORE_UNSEEN_POSTS)
    return labelled.take(selection.is_judged), {"left_out": selection.left_out, "notes": selection.notes}


def metric_path(name: Literal["icm_hard", "icm_soft"]) -> str:
    """Return the path that `evaluate.load` needs for the metric `icm_hard` or `icm_soft`."""
    if name not in ("icm_hard", "icm_soft"):
        raise SixvotesError(f"There is no evaluate module {name!r}. Choose icm_hard or icm_soft.")
    return str(Path(metrics.__file__).with_name(f"{name}.py"))


def warnings_on_posts(corpus: Corpus) -> list[str]:
    """Say why scores on these posts may not hold for others."""
    warnings = []
    if holds_picked_posts(corpus):
        warnings.append("`review` picks unusual posts, so scores on its lists are no measure of the traffic.")
    if any(corpus.together) and (count := len(set(group_numbers(corpus)))) < FEWEST_GROUPS:
        warnings.append(f"With only {count} groups, the scores' intervals are too narrow. Differences allow for it.")
    return warnings


def tasks_to_score(runs: Sequence[Run], corpus: Corpus, wanted: str | None) -> list[str]:
    """Return the `wanted` task, or else every task that the runs all answer. There are one or two runs."""
    if wanted:
        return choose_tasks(list(corpus.gold), [wanted])
    by_run = [_answered_tasks(run, corpus) for run in runs]
    shared = [name for name in by_run[0] if name in by_run[-1]]  # with one run, these are the same list
    if not shared:
        raise SixvotesError(
            f"{runs[0].name} answers {by_run[0][0]} and {runs[1].name} {by_run[1][0]}, so they cannot be compared."
        )
    return shared


def _answered_tasks(run: Run, corpus: Corpus) -> list[str]:
    """Return the tasks that the run names, or else the one task whose labels the run uses."""
    named = [name for name in corpus.gold if run.names(corpus.tasks[name])]
    if named:
        return named
    # A run that says only NO fits every task, and then its file name decides. EXIST writes task2 as task1_2.
    file_name = re.sub("task1_([123])", r"task\1", run.name.rpartition("/")[2])
    return [min(corpus.gold, key=lambda name: (run.count_unknown_labels(corpus.tasks[name]), name not in file_name))]


def baselines(like: Answers, gold: Gold, scheme: Scheme) -> dict[str, Scores]:
    """Score the organisers' reference rows: the `gold` itself, and always the `majority` or the `minority` class.

    They get only the metrics that the run `like` has: the hard ones if it has labels, and the soft ones with shares.
    """
    rows = {"gold": Answers(gold.hard, gold.soft)}
    rows |= {kind: constant_answers(gold, kind) for kind in ("majority", "minority")}
    absent = {part: None for part in ("labels", "shares") if getattr(like, part) is None}
    return {name: overall_scores(replace(answers, **absent), gold, scheme) for name, answers in rows.items()}


def _unseen_labels(runs: Sequence[Run], task: Task) -> list[str]:
    """List the labels that the runs use and the task lacks, to be added to it.

    Only a task that was inferred from the gold's votes gains any. A task file is taken to list all its labels.
    """
    if not isinstance(task, InferredTask):
        return []
    labels = chain.from_iterable(run.unseen_labels(task) for run in runs)
    return list(dict.fromkeys(labels))


def score_runs(
    runs: Sequence[Run], corpus: Corpus, name: str, partial: bool = False, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, Any]:
    """Score one run, or compare two, on one task.

    Args:
        runs: One or two files of predictions.
        corpus: The posts to score them on.
        name: The task.
        partial: Whether a missing answer counts as an error. Otherwise the run is refused.
        resamples: The number of bootstrap samples. With 0, there are no intervals, and no paired test.
        seed: For the resampling.

    Returns:
        The first run's report from `_score_run`, with the `splits` and the `baselines`. A second run's report is under
        `second`. `comparison` then has their paired test by metric, and is empty if they share no metric with an
        interval. The top level's `warnings` are the only ones that `score` shows, so they include the second run's.
    """
    task = corpus.tasks[name]
    unseen = _unseen_labels(runs, task)
    if unseen:
        task = task.model_copy(update={"labels": (*task.labels, *unseen)})
        corpus = corpus.with_task(task)
    gold = corpus.gold[name]
    answers, reports = zip(*(_score_run(run, corpus, task, partial, resamples, seed) for run in runs), strict=True)
    report: dict[str, Any] = reports[0]
    if unseen:
        report["warnings"].append(f"A run also scores {', '.join(unseen[:12])}, which no vote in the gold uses.")
    report["warnings"] += warnings_on_posts(corpus)
    report["splits"] = sorted(set(corpus.splits) - {""})
    report["baselines"] = baselines(answers[0], gold, task.scheme)
    if len(runs) == 1:
        return report

    report["second"] = second = reports[1]
    report["warnings"] += [f"{runs[1].name}: {warning}" for warning in second["warnings"]]
    shared = [metric for metric in report["intervals"] if metric in second["intervals"]]
    if not shared:
        report["warnings"].append("The runs share no metric with an interval, so there is no paired test.")
        return report | {"comparison": {}}
    of_first, of_second = [[(run_answers, gold, task.scheme)] for run_answers in answers]
    tests = paired_differences(of_first, of_second, group_numbers(corpus), seed=seed)
    return report | {"comparison": {metric: tests[metric] for metric in shared}}


def _score_run(
    run: Run, corpus: Corpus, task: Task, partial: bool, resamples: int, seed: int
) -> tuple[Answers, dict[str, Any]]:
    """Return the run's answers in the order of the corpus, and its report.

    The report has the keys of `score_task`, the names of the `run` and the `task`, the `columns` that were read, the
    numbers of `missing_ids` and `extra_ids`, and the `intervals` by metric.
    """
    gold = corpus.gold[task.name]
    # `outside` counts, for each class, the run's labels for ids that the corpus lacks.
    answers, outside = run.answers(task, corpus.ids, gold, partial)
    report = {"run": run.name, "task": task.name, **score_task(answers, gold, task.scheme, corpus.languages, outside)}
    report["columns"] = list(chain.from_iterable(layout.columns for layout in run.layouts(task)))
    report["missing_ids"] = len(set(compress(corpus.ids, gold.voters)) - set(run.ids))
    report["extra_ids"] = len(set(run.ids) - set(corpus.ids))
    samples = resample(answers, gold, task.scheme, resamples, seed, group_numbers(corpus))
    if np.any(outside):  # The official F1 counts those labels and no resample does, so its interval would be wrong.
        samples = {metric: values for metric, values in samples.items() if not metric.endswith("_official")}
    report["intervals"] = {metric: interval(values) for metric, values in samples.items()}
    # A list from `review` holds only some of a site's posts, so a run on all of them has extra ids for good reason.
    report["warnings"] += _warnings_on_run(answers, gold, 0 if holds_review(corpus) else report["extra_ids"])
    return answers, report


def _warnings_on_run(answers: Answers, gold: Gold, extra_ids: int) -> list[str]:
    warnings = []
    if answers.answered is not None and (unanswered := np.sum(~answers.answered & gold.has_soft)):
        warnings.append(f"{unanswered:,} items have no answer. Cross entropy counts them as perfect, as PyEvALL does.")
    if extra_ids:
        warnings.append(f"{extra_ids:,} of the run's ids are not in the gold. Only the official F1 counts them.")
    if answers.labels is not None and gold.has_hard.any() and (answers.labels == gold.hard)[gold.has_hard].all():
        warnings.append("Every label equals the gold. Check that the run is no copy of it.")
    if answers.shares is not None and gold.voters.max() <= 1:
        warnings.append("The gold has one label per item, so the soft metrics take that label as a share of 1.")
    return warnings
