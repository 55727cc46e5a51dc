"""Score several runs on the same posts, and say whether each beats the first. Seeds of one recipe share a row."""

import argparse
import logging
import os
import sys
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.comparison import METRICS, Comparison, task_rows
from ..analysis.scoring import warnings_on_posts
from ..configs import read_yaml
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
from ..storage.checkpoints import RECIPE_FILE
from .flags import Parser, named_model, writing
from .judging import Judged, posts_to_judge

logger = logging.getLogger(__name__)


def run(flags: list[str]) -> None:
    parser = Parser("compare", __doc__)
    parser.add_checkpoint(several=True)
    parser.add_hardware()
    parser.add_decode(None)
    parser.add_data("--data", "Of several splits, dev is used. For runs with --folds, give their training data.")
    parser.add_argument("--metric", choices=METRICS, default="f1_macro", help="The verdict's. Choose before you look.")
    parser.add_argument("--task", help="The verdict's. Default: the first task that all runs answer.")
    parser.add_argument("--output_dir", type=Path, required=True, help="It gets results.md, .csv and .tex.")
    arguments = parser.parse_args(flags)
    if len({Path(name).resolve() for name in arguments.model}) < len(arguments.model):
        parser.error("--model names a run twice")

    models = [named_model(arguments, name) for name in arguments.model]
    paths = [arguments.output_dir / f"results.{kind}" for kind in ("md", "csv", "tex")]
    with writing(arguments, paths, *models):
        comparison = _compare(arguments, posts_to_judge(arguments, models))
        for path, text in zip(paths, (comparison.markdown(), comparison.csv(), comparison.latex()), strict=True):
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

    runs = _answers_by_task_and_row(arguments, judged, tasks)
    groups = group_numbers(first)
    rows = {task: task_rows(task, by_title, groups) for task, by_title in runs.items()}
    has_metric = all(row.figures[arguments.metric] for row in rows[verdict_task])
    if len(runs[verdict_task]) > 1 and not has_metric:
        raise SixvotesError(f"{verdict_task} has no {arguments.metric} on these posts. Choose another --metric.")
    return Comparison(list(chain.from_iterable(rows.values())), verdict_task, arguments.metric, notes)


def _notes(judged: Judged) -> list[str]:
    notes = [f"Scored on {posts_text(judged.corpus)}.", *judged.notes, *warnings_on_posts(judged.corpus)]
    for model in judged.models:
        if model.has_any("trained_on_sample"):
            notes.append(f"{model.name} was trained on {SAMPLE_NOTICE}.")
    return notes


def _answers_by_task_and_row(
    arguments: argparse.Namespace, judged: Judged, tasks: list[dict[str, str]]
) -> dict[str, dict[str, list[Scorable]]]:
    """Let each model answer the posts. `tasks` has what `_labelled_tasks` returns for each."""
    runs: dict[str, dict[str, list[Scorable]]] = defaultdict(lambda: defaultdict(list))
    titles = _row_titles(judged.models)
    for title, model, corpus, labelled in zip(titles, judged.models, judged.corpora, tasks, strict=True):
        logger.info("Scoring %s on %s.", model.name, posts_text(corpus))
        predictor = model.predictor(arguments.device, out_of_fold=True)
        rules = model.rules_out_of_fold(corpus.posts)
        answers = answer(predictor.forecast(corpus.posts), rules, arguments.decode or predictor.decode)
        del predictor  # before the next model's weights are loaded
        for name, task in labelled.items():
            runs[name][title].append((answers[task], corpus.gold[task], corpus.tasks[task].scheme))
    return runs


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


def _recipe(model: SavedModel) -> dict[str, Any]:
    """Return the run's settings. A blend, or a run without a recipe, gets some that no other run has."""
    path = model.folders[0] / RECIPE_FILE
    return read_yaml(path) if path.is_file() else {"name": model.name}


def _row_keys(models: list[SavedModel]) -> list[str]:
    """Return a key for each run, which runs share if only their seeds differ.

    A run that repeats another's seed too must differ in something unrecorded, such as a loss from Python.
    """
    keys, earlier = [], []
    for model in models:
        settings, folder = _recipe(model), model.folders[0].name
        seed = settings.pop("seed", None), settings.pop("data_seed", None), folder.startswith("member-") and folder
        posts = hash(model.seen.learnt | model.seen.fitted)  # a recipe cannot tell two DataFrames apart
        key = repr([sorted(settings.items()), model.is_single, model.configs[0].get("tuned_on"), posts])
        earlier.append((key, seed))
        keys.append(f"{key} {earlier.count((key, seed))}")
    return keys


def _row_titles(models: list[SavedModel]) -> list[str]:
    keys = _row_keys(models)
    titles: dict[str, str] = {}
    for key in dict.fromkeys(keys):
        names = [model.name for model, model_key in zip(models, keys, strict=True) if model_key == key]
        title = os.path.commonprefix(names) + "*" if len(names) > 1 else names[0]  # noqa: RUF071
        titles[key] = title if title not in titles.values() else ", ".join(names)
    return [titles[key] for key in keys]
