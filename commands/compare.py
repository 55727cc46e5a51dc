"""Score several runs on the same posts, and say whether each beats the first. Seeds of one recipe share a row."""

import argparse
import logging
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from ..analysis.comparison import BASELINE, METRICS, Comparison, task_rows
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
from .flags import Parser, named_model, writing
from .judging import Judged, posts_to_judge

logger = logging.getLogger(__name__)

Runs = dict[str, dict[str, list[Scorable]]]  # by task, and by the name of the model


def run(flags: list[str]) -> None:
    parser = Parser("compare", __doc__)
    parser.add_checkpoint(several=True)
    parser.add_hardware()
    parser.add_decode(None)
    parser.add_data("--data", "Of several splits, dev is used. For runs with --folds, give their training data.")
    parser.add_argument("--metric", choices=METRICS, default="f1_macro", help="The verdict's. Choose before you look.")
    parser.add_argument("--task", help="The verdict's. Default: the first task that all runs answer.")
    parser.add_argument(
        "--names", nargs="+", action="extend", help="What the tables call the models. Seeds of one recipe count as one."
    )
    parser.add_argument("--output_dir", type=Path, required=True, help="It gets results.md, .csv and .tex.")
    arguments = parser.parse_args(flags)
    if len({Path(name).resolve() for name in arguments.model}) < len(arguments.model):
        parser.error("--model names a run twice")

    models = [named_model(arguments, name) for name in arguments.model]
    keys = row_keys(models)
    titles = row_titles(arguments.model, keys)
    names = arguments.names or row_titles(short_names(arguments.model), keys).values()
    if not len(titles) == len(names) == len(set(names)):
        parser.error(f"--names needs a different name for each of these {len(titles)}: {'; '.join(titles.values())}")
    name_of = dict(zip(titles, names, strict=True))
    models = [replace(model, name=name_of[key]) for model, key in zip(models, keys, strict=True)]
    paths = [arguments.output_dir / f"results.{kind}" for kind in ("md", "csv", "tex")]
    with writing(arguments, paths, *models):
        comparison = _compare(arguments, posts_to_judge(arguments, models))
        latex = comparison.renamed({BASELINE: "Majority class"}).latex()
        if not arguments.names:  # outside a paper, a model goes by its path
            comparison = comparison.renamed(dict(zip(names, titles.values(), strict=True)))
        for path, text in zip(paths, (comparison.markdown(), comparison.csv(), latex), strict=True):
            write_text(path, text)
    print(comparison.summary() if sys.stdout.isatty() else comparison.markdown(), end="")
    logger.info("\nWrote every metric and difference to %s, .csv and .tex.", paths[0])


def _compare(arguments: argparse.Namespace, judged: Judged) -> Comparison:
    first = judged.corpus
    tasks = [_labelled_tasks(model, corpus, first) for model, corpus in zip(judged.models, judged.corpora, strict=True)]
    shared = [name for name in tasks[0] if all(name in labelled for labelled in tasks)]
    verdict_task = choose_tasks(shared or list(tasks[0]), [arguments.task] if arguments.task else [])[0]
    notes = _notes(judged)
    if not shared:
        notes.append("No task is answered by all runs, so the verdict leaves some out.")

    runs, ensembles = _answers_by_task_and_row(arguments, judged, tasks)
    groups = group_numbers(first)
    rows = {task: task_rows(task, by_name, groups, ensembles=ensembles[task]) for task, by_name in runs.items()}
    has_metric = all(row.figures[arguments.metric] for row in rows[verdict_task])
    if len(runs[verdict_task]) > 1 and not has_metric:
        raise SixvotesError(f"{verdict_task} has no {arguments.metric} on these posts. Choose another --metric.")
    return Comparison(list(chain.from_iterable(rows.values())), verdict_task, arguments.metric, notes)


def _notes(judged: Judged) -> list[str]:
    notes = [f"Scored on {posts_text(judged.corpus)}.", *judged.notes, *warnings_on_posts(judged.corpus)]
    for model in judged.models:
        if model.has_any("trained_on_sample"):
            notes.append(f"{model.name} was trained on {SAMPLE_NOTICE}.")
    return list(dict.fromkeys(notes))  # the seeds of one row have the same notes


def _answers_by_task_and_row(
    arguments: argparse.Namespace, judged: Judged, tasks: list[dict[str, str]]
) -> tuple[Runs, Runs]:
    """Return the answers of each seed, and those of the ensembles. `tasks` has each model's `_labelled_tasks`."""
    runs: Runs = defaultdict(lambda: defaultdict(list))
    ensembles: Runs = defaultdict(lambda: defaultdict(list))
    for model, corpus, labelled in zip(judged.models, judged.corpora, tasks, strict=True):
        logger.info("Scoring %s on %s.", model.name, posts_text(corpus))
        jobs = [(seed_run, runs) for seed_run in seed_runs(model)]
        if len(jobs) > 1:
            jobs.append((model, ensembles))
        for answering, found in jobs:
            predictor = answering.predictor(arguments.device, out_of_fold=True)
            rules = answering.rules_out_of_fold(corpus.posts)
            answers = answer(predictor.forecast(corpus.posts), rules, arguments.decode or predictor.decode)
            del predictor  # before the next model's weights are loaded
            for name, task in labelled.items():
                found[name][model.name].append((answers[task], corpus.gold[task], corpus.tasks[task].scheme))
    return runs, ensembles


def _labelled_tasks(model: SavedModel, corpus: Corpus, first: Corpus) -> dict[str, str]:
    """Return the model's tasks that have labels, under the first run's name for each task with the same votes.

    One column is `task1` to a new model, and `sexist` to one that continues the detector.
    """
    tasks = {}
    for task in model.rules:
        if task in corpus.gold and corpus.gold[task].voters.any():
            same = [name for name, gold in first.gold.items() if np.array_equal(gold.counts, corpus.gold[task].counts)]
            tasks[same[0] if same and task not in same and same[0] not in model.rules else task] = task
    return tasks
