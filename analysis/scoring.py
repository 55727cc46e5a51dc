"""Score runs against a gold: the official table, its slices, intervals, and a paired test, as data and as text."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .. import metrics
from ..data_prep.corpus import Corpus
from ..data_prep.judging import labelled_under, select_posts
from ..data_prep.layouts.items import repeated
from ..data_prep.loading import read_corpus
from ..data_prep.posts import Post
from ..data_prep.reading.table import table_from_records
from ..data_prep.reviews import holds_review
from ..data_prep.runs import Run, answered_splits
from ..data_prep.splits import group_numbers
from ..data_prep.tasks import InferredTask, Task, choose_tasks
from ..errors import SixvotesError
from ..files import for_terminal
from ..inference.predictor import Predictions
from ..metrics.gold import Gold
from ..metrics.resampling import interval, paired_differences, resample
from ..metrics.scheme import Scheme
from ..metrics.scores import Answers, constant_class, overall_scores, score_task
from .terminal import bounds_text, printable, table
from .traffic import traffic_text

RESAMPLES = 1000
FEWEST_GROUPS = 30  # for a bootstrap interval that is wide enough
SCORE_UNSEEN_POSTS = (
    "Predict posts that it never saw. For a run with --folds, use `report`, or score the out_of_fold.jsonl in its "
    "folder."
)
_HARD = ("icm_hard", "icm_hard_norm", "accuracy", "f1_macro", "f1_yes", "f1_macro_official", "f1_yes_official")
_SOFT = ("f1_macro_given_yes", "icm_soft", "icm_soft_norm", "cross_entropy", "js_distance")


def score_predictions(
    predictions: Iterable[Mapping[str, Any]], gold: Any, bootstrap: int = 0
) -> dict[str, dict[str, Any]]:
    """Return what `score --json` gives, by task, for `Predictor.predict`'s answers to `gold`, in that order.

    `gold` is a Corpus, or anything that `read_corpus` takes. Given the very list that `predict` returned, the posts
    that its model has learnt are left out, as in `score`.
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
    run = Run(table_from_records("The predictions", rows, range(1, len(rows) + 1), "item"))

    judged, caveats = _judged_posts(predictions, numbered)
    runs = [run.without(set(numbered.ids) - set(judged.ids))]
    tasks = tasks_to_score(runs, judged, None)
    return {task: score_runs(runs, judged, task, resamples=bootstrap) | caveats for task in tasks}


def _judged_posts(predictions: Iterable[Mapping[str, Any]], gold: Corpus) -> tuple[Corpus, dict[str, Any]]:
    """Return the posts that judge the predictions' model, if that is known, and the report's entries on them."""
    if not isinstance(predictions, Predictions) or not predictions.source or len(predictions.posts) != len(gold):
        return gold, {"left_out": 0, "notes": []}
    model = predictions.source
    posts = list(map(Post.of, predictions.posts))  # with the context that the model read, which the gold may lack
    gold = replace(gold, texts=[post.text for post in posts], contexts=[post.context for post in posts])
    labelled = labelled_under(gold, model.tasks)
    selection = select_posts([model.exposure(labelled, out_of_fold=False)])
    selection.require_enough(labelled, SCORE_UNSEEN_POSTS)
    return labelled.take(selection.is_judged), {"left_out": selection.left_out, "notes": selection.notes}


def metric_path(name: Literal["icm_hard", "icm_soft"]) -> str:
    """Return the path to give `evaluate.load` for this metric."""
    if name not in ("icm_hard", "icm_soft"):
        raise SixvotesError(f"There is no evaluate module {name!r}. Choose icm_hard or icm_soft.")
    return str(Path(metrics.__file__).with_name(f"{name}.py"))


def warnings_on_posts(corpus: Corpus) -> list[str]:
    """Say why scores on these posts may not hold for others."""
    warnings = []
    if holds_review(corpus) and "" in corpus.splits:
        warnings.append("`review` picks unusual posts, so scores on its lists are no measure of the traffic.")
    if any(corpus.together) and (count := len(set(group_numbers(corpus)))) < FEWEST_GROUPS:
        warnings.append(f"With only {count} groups, the scores' intervals are too narrow. Differences allow for it.")
    return warnings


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


def narrower_split(run: Run, corpus: Corpus) -> str | None:
    """If the run answers just some of the splits as the data spells them, such as DEV_EN, say how to score those."""
    run_ids = set(run.ids)
    answered, unanswered = Counter[str](), Counter[str]()
    for key, spelling, is_labelled in zip(corpus.ids, corpus.split_names, corpus.labelled, strict=True):
        if is_labelled:
            (answered if key in run_ids else unanswered)[spelling] += 1
    if not answered or not unanswered or "" in answered or answered.keys() & unanswered.keys():
        return None
    return (
        f"{run.name} answers only {answered.total():,} of the {corpus.labelled.sum():,} posts in {corpus.name}. "
        f"To score just those, pass --split {shlex.quote(','.join(answered))}."
    )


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


def constant_answers(gold: Gold, kind: str) -> Answers:
    """Answer every post with the `majority` or the `minority` class."""
    always = np.broadcast_to(np.arange(gold.hard.shape[1]) == constant_class(gold, kind), gold.hard.shape)
    return Answers(always, always.astype(float))


def baselines(like: Answers, gold: Gold, scheme: Scheme) -> dict[str, Any]:
    """Score the organisers' reference rows, by the metrics that `like` has: the gold, and two constant answers."""
    rows = {kind: constant_answers(gold, kind) for kind in ("majority", "minority")}
    rows = {"gold": Answers(gold.hard, gold.soft), **rows}
    absent = {part: None for part in ("labels", "shares") if getattr(like, part) is None}
    return {name: overall_scores(replace(answers, **absent), gold, scheme) for name, answers in rows.items()}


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
    groups = group_numbers(corpus)
    samples = resample([answers for answers, _ in aligned], gold, task.scheme, resamples, seed, groups)
    reports = []
    for run, (answers, outside), drawn in zip(runs, aligned, samples, strict=True):
        report = {"run": run.name, "task": name, **score_task(answers, gold, task.scheme, corpus.languages, outside)}
        report["columns"] = [title for layout in run.layouts(task) for title in layout.columns]
        report["missing_ids"] = len({corpus.ids[row] for row in np.flatnonzero(gold.voters)} - set(run.ids))
        report["extra_ids"] = len(set(run.ids) - set(corpus.ids))
        # Answers outside the gold are not resampled, and only the official F1 counts them.
        exact = [metric for metric in drawn if not (np.any(outside) and metric.endswith("_official"))]
        report["intervals"] = {metric: interval(drawn[metric]) for metric in exact}
        report["warnings"] += _warnings(report, answers, gold, holds_review(corpus))
        reports.append(report)
    first = reports[0]
    if unseen:
        first["warnings"].append(f"A run also scores {', '.join(unseen[:12])}, which no vote in the gold uses.")
    first["warnings"] += warnings_on_posts(corpus)
    first["splits"] = sorted(set(corpus.splits) - {""})
    first["baselines"] = baselines(aligned[0][0], gold, task.scheme)
    if len(reports) > 1:
        first["second"] = second = reports[1]
        sides = [[(answers, gold, task.scheme)] for answers, _ in aligned]
        tests = paired_differences(sides[0], sides[1], groups, seed=seed) if resamples else {}
        first["comparison"] = {metric: tests[metric] for metric in first["intervals"] if metric in second["intervals"]}
        if not first["comparison"]:
            first["warnings"].append("The runs share no metric with an interval, so there is no paired test.")
    return first


def _warnings(report: dict[str, Any], answers: Answers, gold: Gold, is_review: bool) -> list[str]:
    warnings = []
    if answers.answered is not None and (unanswered := int(np.sum(~answers.answered & gold.has_soft))):
        warnings.append(f"{unanswered:,} items have no answer. Cross entropy counts them as perfect, as PyEvALL does.")
    if report["extra_ids"] and not is_review:  # the run may well answer all the traffic
        warnings.append(
            f"{report['extra_ids']:,} of the run's ids are not in the gold. Only the official F1 counts them."
        )
    if answers.labels is not None and np.array_equal(answers.labels[gold.has_hard], gold.hard[gold.has_hard]):
        warnings.append("Every label equals the gold. Check that the run is no copy of it.")
    if answers.shares is not None and gold.voters.max() <= 1:
        warnings.append("The gold has one label per item, so the soft metrics take that label as a share of 1.")
    return warnings


def _metric_tables(baselines: Mapping[str, Any], runs: Mapping[str, Any]) -> list[str]:
    """Tabulate the hard metrics and the soft ones, with a row for each baseline, run, interval and slice."""
    rows = dict(baselines)
    for name, run in runs.items():
        rows[name] = run
        if run["intervals"]:
            rows[f"{name}, 95% interval"] = {metric: bounds_text(bounds) for metric, bounds in run["intervals"].items()}
        for part, scores in (*run["per_language"].items(), *run["per_difficulty"].items()):
            rows[f"{name}, {part} ({scores['items']:,})"] = scores
    tables = []
    for group in (_HARD, _SOFT):
        if names := [metric for metric in group if any(metric in run for run in runs.values())]:
            tables.append(table(([name, *map(row.get, names)] for name, row in rows.items()), ["", *names]))
    return tables


def score_text(report: Mapping[str, Any]) -> str:
    runs = {"run": report} | ({"second": report["second"]} if "second" in report else {})
    splits = f" of the {' and '.join(report['splits'])} split" if report["splits"] else ""
    heading = f"{report['task']}: {report['items']:,} items{splits}, {report['hard_items']:,} with a hard gold"
    for name, run in runs.items():
        heading += f"\n{name}: {printable(run['run'])}, from {printable(', '.join(run['columns']))}"
    heading += "".join(f"\n{printable(note)}" for note in report["notes"])
    parts = [heading, *_metric_tables(report["baselines"], runs)]
    for name, run in runs.items():
        if "per_class" in run:
            classes = ([label, *scores.values()] for label, scores in run["per_class"].items())
            parts.append(table(classes, [f"{name}, per class", "precision", "recall", "f1", "support"]))
        if "review" in run:
            points = (
                [f"{point['sent']:.0%}", point["accuracy_of_rest"], point["split_among_sent"]]
                for point in run["review"]
            )
            parts.append(table(points, [f"{name}, sent to a person", "accuracy of the rest", "split among those sent"]))
    if tests := report.get("comparison"):
        compared = (
            [metric, test["difference"], bounds_text(test["interval"]), test["p_value"]]
            for metric, test in tests.items()
        )
        parts.append(table(compared, ["run minus second", "difference", "95% interval", "p, paired"]))
    notes = [f"{metric} is undefined: {why}." for metric, why in report.get("undefined", {}).items()]
    if "f1_macro_official" in report:
        notes.append(
            "f1_macro and f1_yes are over the items with a hard gold. The `_official` ones count answers on all "
            "other items as errors, as PyEvALL does."
        )
    for name, run in runs.items():
        if "traffic" in run:
            notes.append(f"{name}: {printable(run['run'])}\n{traffic_text(run['traffic'])}")
    return for_terminal("\n\n".join([*parts, *notes]))
