"""Score runs against a gold: the official table, its slices, intervals, and a paired test."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.layouts.items import repeated
from ..data_prep.predictions.matching import answered_splits
from ..data_prep.predictions.runs import Run
from ..data_prep.tasks import InferredTask, Task, choose_tasks
from ..errors import SixvotesError
from ..metrics.bootstrap import interval, paired_test, resample
from ..metrics.gold import Gold
from ..metrics.scheme import Scheme
from ..metrics.scores import Answers, constant_class, overall_scores, score_task

RESAMPLES = 1000


def gold_for(corpus: Corpus, run: Run, split: str | None) -> Corpus:
    """Return the posts to score a run against. Of several splits, only the ones that the run answers are kept."""
    if not corpus.gold:
        raise SixvotesError(f"{corpus.name} has no labels to score against. Give a labelled corpus or a gold file.")
    if split:
        corpus = corpus.only_split(split)
    elif len(set(corpus.splits)) > 1:
        corpus = answered_splits(corpus, run.ids)
    if twice := repeated(corpus.ids):
        raise SixvotesError(f"{corpus.name}: the id {twice[0]} occurs more than once. Choose one --split, or one file.")
    if not corpus.labelled.any():
        raise SixvotesError(f"{corpus.name} has no labels for the items that {run.name} answers.")
    return corpus


def tasks_to_score(runs: Sequence[Run], corpus: Corpus, wanted: str | None) -> list[str]:
    if wanted:
        return choose_tasks(list(corpus.gold), [wanted])
    by_run = [_answered_tasks(run, corpus) for run in runs]
    if shared := [name for name in by_run[0] if name in by_run[-1]]:
        return shared
    raise SixvotesError(
        f"{runs[0].name} answers {by_run[0][0]} and {runs[1].name} {by_run[1][0]}, so they cannot be compared."
    )


def _answered_tasks(run: Run, corpus: Corpus) -> list[str]:
    """Return the tasks that the run names, or else the one task whose labels the run uses."""
    if named := [name for name in corpus.gold if run.names(corpus.tasks[name])]:
        return named
    # A run that says only NO fits every task, and then its file name decides.
    stem = run.name.replace("task1_1", "task1").replace("task1_2", "task2").replace("task1_3", "task3")
    file_name = stem.rpartition("/")[2]
    return [min(corpus.gold, key=lambda name: (run.count_unknown_labels(corpus.tasks[name]), name not in file_name))]


def baselines(like: Answers, gold: Gold, scheme: Scheme) -> dict[str, Any]:
    """Score the organisers' reference rows: the gold itself, and always the commonest or the rarest class."""
    rows = {"gold": (gold.hard, gold.soft)}
    for name in ("majority", "minority"):
        always = np.broadcast_to(np.arange(len(scheme.classes)) == constant_class(gold, name), gold.hard.shape)
        rows[name] = (always, always.astype(float))
    return {
        name: overall_scores(
            Answers(None if like.labels is None else labels, None if like.shares is None else shares), gold, scheme
        )
        for name, (labels, shares) in rows.items()
    }


def _unseen_labels(runs: Sequence[Run], task: Task) -> list[str]:
    """List the runs' labels to add to a task. Only an inferred task gains any: a definition is taken at its word."""
    if not isinstance(task, InferredTask):
        return []
    return list(dict.fromkeys(label for run in runs for label in run.unseen_labels(task)))


def score_runs(
    runs: Sequence[Run], corpus: Corpus, name: str, partial: bool = False, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, Any]:
    """Score the first run on one task. A second run's scores go under `second`, a paired test under `comparison`."""
    task, gold = corpus.tasks[name], corpus.gold[name]
    unseen = _unseen_labels(runs, task)
    if unseen:
        task = task.model_copy(update={"labels": (*task.labels, *unseen)})
        gold = corpus.with_task(task).gold[name]
    aligned = [run.answers(task, corpus.ids, gold, partial) for run in runs]
    samples = resample([answers for answers, _ in aligned], gold, task.scheme, resamples, seed)
    reports = []
    for run, (answers, outside), drawn in zip(runs, aligned, samples, strict=True):
        report = {"run": run.name, "task": name, **score_task(answers, gold, task.scheme, corpus.languages, outside)}
        report["columns"] = [title for layout in run.layouts(task) for title in layout.columns]
        report["missing_ids"] = len({corpus.ids[row] for row in np.flatnonzero(gold.voters)} - set(run.ids))
        report["extra_ids"] = len(set(run.ids) - set(corpus.ids))
        # Answers outside the gold are not resampled, and only the official F1 counts them.
        exact = [metric for metric in drawn if not (np.any(outside) and metric.endswith("_official"))]
        report["intervals"] = {metric: interval(drawn[metric]) for metric in exact if report.get(metric) is not None}
        report["warnings"] += _warnings(report, answers, gold)
        reports.append(report)
    first = reports[0]
    if unseen:
        first["warnings"].append(f"A run also scores {', '.join(unseen[:12])}, which no vote in the gold uses.")
    first["splits"] = sorted(set(corpus.splits) - {""})
    first["baselines"] = baselines(aligned[0][0], gold, task.scheme)
    if len(reports) > 1:
        first["second"] = second = reports[1]
        first["comparison"] = {}
        for metric in first["intervals"]:
            if metric in second["intervals"]:
                test = paired_test(samples[0][metric], samples[1][metric])
                first["comparison"][metric] = {"difference": first[metric] - second[metric], **test}
        if not first["comparison"]:
            first["warnings"].append("The runs share no metric with an interval, so there is no paired test.")
    return first


def _warnings(report: dict[str, Any], answers: Answers, gold: Gold) -> list[str]:
    warnings = []
    if answers.answered is not None and (unanswered := int(np.sum(~answers.answered & gold.has_soft))):
        warnings.append(f"{unanswered:,} items have no answer. Cross entropy counts them as perfect, as PyEvALL does.")
    if report["extra_ids"]:
        warnings.append(
            f"{report['extra_ids']:,} of the run's ids are not in the gold. Only the official F1 counts them."
        )
    if answers.labels is not None and np.array_equal(answers.labels[gold.has_hard], gold.hard[gold.has_hard]):
        warnings.append("Every label equals the gold. Check that the run is no copy of it.")
    if answers.shares is not None and gold.voters.max() <= 1:
        warnings.append("The gold has one label per item, so the soft metrics take that label as a share of 1.")
    return warnings
