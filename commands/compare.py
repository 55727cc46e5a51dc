"""Score several runs on the same posts, and say whether each beats the first. Seeds of one recipe share a row."""

import argparse
import logging
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..analysis.comparison import METRICS, Comparison, task_rows
from ..analysis.comparison_tables import as_csv, as_latex, as_markdown, as_text
from ..analysis.scoring import warnings_on_posts
from ..analysis.seed_studies import row_keys, row_titles, seed_runs, short_names
from ..data_prep.corpus import Corpus
from ..data_prep.data_sets import SAMPLE_NOTICE
from ..data_prep.judging import posts_text
from ..data_prep.splits import group_numbers
from ..data_prep.tasks import choose_tasks
from ..errors import SixvotesError
from ..files import write_text
from ..inference.answering import answer
from ..inference.saved_model import SavedModel
from ..metrics.resampling import Scorable
from ..metrics.scores import Answers
from .flags import SEVERAL, Parser, named_model, writing
from .judging import Judged, posts_to_judge

logger = logging.getLogger(__name__)

# By the task's name in the tables and then by the row's name, the answers of each run with their gold.
Runs = dict[str, dict[str, list[Scorable]]]


def run(flags: list[str]) -> None:
    """Write the tables, and the verdict: whether each row beats the first on one task, by one metric.

    A row of the tables is one recipe. Models that differ only in their seed share a row, which shows their mean.
    """
    parser = Parser("compare", __doc__)
    parser.add_model()
    parser.add_hardware()
    parser.add_decode()
    parser.add_data("--data", "Of several splits, dev is used. For runs with --folds, give their training data.")
    parser.add_argument("--metric", choices=METRICS, default="f1_macro", help="The verdict's. Choose before you look.")
    parser.add_argument("--task", help="The verdict's. Default: the first task that all runs answer.")
    parser.add_argument("--names", **SEVERAL, help="What the tables call the models. Seeds of one recipe count as one.")
    parser.add_argument("--output_dir", type=Path, required=True, help="It gets results.md, .csv and .tex.")
    arguments = parser.parse_args(flags)
    if len({Path(name).resolve() for name in arguments.model}) < len(arguments.model):
        parser.error("--model names a run twice")

    models = [named_model(arguments, name) for name in arguments.model]
    keys = row_keys(models)  # one for each model; models with the same key share a row
    paths = row_titles(arguments.model, keys)  # by key, a title such as `runs/seed-*`
    names = arguments.names or row_titles(short_names(arguments.model), keys).values()  # one for each row
    if not len(paths) == len(names) == len(set(names)):
        parser.error(f"--names needs a different name for each of these {len(paths)}: {'; '.join(paths.values())}")
    name_of = dict(zip(paths, names, strict=True))
    # Each model takes the name of its row, so from here on the models with one name share a row.
    models = [replace(model, name=name_of[key]) for model, key in zip(models, keys, strict=True)]

    markdown, csv, latex = (arguments.output_dir / f"results.{kind}" for kind in ("md", "csv", "tex"))
    with writing(arguments, [markdown, csv, latex], *models):
        comparison = _compare(arguments, posts_to_judge(arguments, models))
        write_text(latex, as_latex(comparison))
        if not arguments.names:  # the short names suit a paper, and everywhere else a row is titled by its path
            comparison = comparison.renamed(dict(zip(names, paths.values(), strict=True)))
        write_text(markdown, as_markdown(comparison))
        write_text(csv, as_csv(comparison))
    print(as_text(comparison) if sys.stdout.isatty() else as_markdown(comparison), end="")
    logger.info("\nWrote every metric and difference to %s, .csv and .tex.", markdown)


def _compare(arguments: argparse.Namespace, judged: Judged) -> Comparison:
    """Score every row on every task that it answers.

    The verdict is on a task that all models answer. If there is no such task, it is on one of the first model's.
    """
    tasks_by_model = []
    for model, corpus in zip(judged.models, judged.corpora, strict=True):
        tasks_by_model.append(_matched_tasks(model, corpus, judged.corpus))
    shared = set(tasks_by_model[0]).intersection(*tasks_by_model)
    candidates = [task for task in tasks_by_model[0] if task in shared or not shared]
    verdict_task = choose_tasks(candidates, [arguments.task] if arguments.task else [])[0]
    notes = _notes(judged)
    if arguments.decode:
        notes.append(f"All models' forecasts were decoded with --decode {arguments.decode}.")
    if not shared:
        notes.append("No task is answered by all runs, so the verdict leaves some out.")

    runs, ensembles = _answers_by_task_and_row(arguments, judged, tasks_by_model)
    groups = group_numbers(judged.corpus)
    rows = []
    for task, by_name in runs.items():
        rows += task_rows(task, by_name, groups, ensembles=ensembles[task])
    means = [row.figures[arguments.metric].mean for row in rows if row.task == verdict_task]
    if len(runs[verdict_task]) > 1 and None in means:
        raise SixvotesError(f"{verdict_task} has no {arguments.metric} on these posts. Choose another --metric.")
    return Comparison(rows, verdict_task, arguments.metric, notes)


def _matched_tasks(model: SavedModel, corpus: Corpus, first_corpus: Corpus) -> dict[str, str]:
    """Return the model's own name for each of its labelled tasks, by the name that the tables give that task.

    Models may call the same labels differently: `task1` in a new model is `sexist` in one that continues the detector.
    So a task whose votes equal those of a task in `first_corpus`, the first model's, takes that task's name, unless
    this model has another task of that name.
    """
    matched = {}
    for task in corpus.labelled_tasks(model.rules):
        votes = corpus.gold[task].counts
        same_votes = [name for name, gold in first_corpus.gold.items() if np.array_equal(gold.counts, votes)]
        has_other_name = same_votes and task not in same_votes and same_votes[0] not in model.rules
        matched[same_votes[0] if has_other_name else task] = task
    return matched


def _notes(judged: Judged) -> list[str]:
    notes = [f"Scored on {posts_text(judged.corpus)}.", *judged.notes, *warnings_on_posts(judged.corpus)]
    for model in judged.models:
        if model.has_any("trained_on_sample"):
            notes.append(f"{model.name} was trained on {SAMPLE_NOTICE}.")
    return list(dict.fromkeys(notes))  # the seeds of one row have the same notes


def _answers(arguments: argparse.Namespace, model: SavedModel, corpus: Corpus) -> dict[str, Answers]:
    """Answer the posts, out of fold where the model has learnt them. Its weights are freed on return."""
    predictor = model.predictor(arguments.device, out_of_fold=True)
    rules = model.rules_out_of_fold(corpus.posts)
    return answer(predictor.forecast(corpus.posts), rules, arguments.decode or predictor.decode)


def _answers_by_task_and_row(
    arguments: argparse.Namespace, judged: Judged, tasks_by_model: list[dict[str, str]]
) -> tuple[Runs, Runs]:
    """Return the answers of each seed alone, and those of the ensembles. `tasks_by_model` has the `_matched_tasks`.

    A model that was trained with --seeds is in both: with an entry for each seed, and with one for all its seeds
    together. Any other model is only in the first.
    """
    runs: Runs = defaultdict(lambda: defaultdict(list))
    ensembles: Runs = defaultdict(lambda: defaultdict(list))
    for model, corpus, tasks in zip(judged.models, judged.corpora, tasks_by_model, strict=True):
        logger.info("Scoring %s on %s.", model.name, posts_text(corpus))
        jobs = [(seed_run, runs) for seed_run in seed_runs(model)]  # a model to ask, and where its answers go
        if len(jobs) > 1:
            jobs.append((model, ensembles))
        for answering, results in jobs:
            answers = _answers(arguments, answering, corpus)
            for shown_name, task in tasks.items():
                results[shown_name][model.name].append((answers[task], corpus.gold[task], corpus.tasks[task].scheme))
    return runs, ensembles
