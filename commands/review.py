"""List the posts most worth a person's time, a random sample to measure a model by, or likely mislabelled items."""

import argparse
import logging
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..analysis import attrition
from ..analysis.review_lists import WRITERS, Rows, review_rows
from ..analysis.terminal import table
from ..data_prep.corpus import Corpus
from ..data_prep.loading import read_posts
from ..data_prep.options import ReadOptions
from ..data_prep.reviews import ANSWER, SAMPLE, TASK, context_title
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..inference.answering import Forecasts, harm_scores, likeliest_labels
from ..inference.out_of_fold import out_of_fold_forecasts, require_folds
from ..inference.saved_model import SavedModel
from ..metrics.sample import Sample, strata_of
from .fitting import posts_trained_on
from .flags import SEVERAL, Parser, count, named_model, print_next_step, read_options, writing
from .judging import select_for

logger = logging.getLogger(__name__)

SMALLEST_SAMPLE = 20
CHECKED_POSTS = 20_000  # `_require_new_traffic` looks at no more posts than this


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("review", __doc__)  # it brings the reading flags, such as --split and --keep_together
    parser.add_model()
    parser.add_hardware()
    parser.add_outside()
    parser.add_argument("--data", "--input", **SEVERAL, required=True, help="The posts.")
    parser.add_argument("--task", help="Default: the model's first.")
    parser.add_argument("--limit", type=count, default=100, help="How many doubtful posts to list. Default: 100.")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--sample", type=count, default=0, help="Add this many random posts, for `tune` and `score`.")
    kind.add_argument("--mislabelled", action="store_true", help="Check the training data of a run with --folds.")
    parser.add_argument("--output", type=Path, required=True, help=".xlsx or .csv, or .json for Label Studio.")
    arguments = parser.parse_args(flags)
    if arguments.output.suffix.lower() not in WRITERS:
        parser.error(f"--output must end in {', '.join(WRITERS)}")
    if not (arguments.limit or arguments.sample):
        parser.error("--limit must be 1 or more, unless there is a --sample")
    if arguments.keep_together and not arguments.mislabelled:
        parser.error("--keep_together goes with --mislabelled. A sample is drawn post by post")
    if 0 < arguments.sample < SMALLEST_SAMPLE:
        parser.error(f"a --sample needs at least {SMALLEST_SAMPLE} posts, and 200 are a good start")
    return arguments


def _posts_to_queue(arguments: argparse.Namespace, options: ReadOptions) -> Corpus:
    """Read the posts of --data. Beside a training split, dev and test are left out, as a list gets trained on."""
    corpus = read_posts(arguments.data, options)
    if arguments.split:
        return corpus.only_split(arguments.split)
    held_out = corpus.in_named_split("dev,test")
    if "train" in corpus.splits and held_out.any():
        logger.info("Leaving out %d dev and test posts. --split asks for them.", held_out.sum())
        return corpus.take(~held_out)
    return corpus


def _require_new_traffic(model: SavedModel, corpus: Corpus, forecasts: Forecasts, task: Task) -> None:
    """Refuse to draw a sample from posts of which the model was trained on too many of the harmful or flagged ones.

    `tune` would refuse such a sample too, but only after people have labelled it. There are no labels yet, so the
    model's scores stand in for how harmful each post is.
    """
    rows = np.random.default_rng(0).permutation(len(corpus))[:CHECKED_POSTS]
    scores = harm_scores(forecasts[task.name], task)[rows]
    is_flagged = ~likeliest_labels(task.name, forecasts, model.rules)[rows, task.harmless_column]
    is_learnt = ~select_for([model], [corpus.take(rows)]).is_judged  # a post judges a model unless that learnt it
    traffic = replace(Sample.even(len(rows)), strata=strata_of(scores, is_flagged))
    # Half of `tune`'s limit, since the share in a sample varies.
    attrition.require_few_learnt(is_learnt, scores, traffic, attrition.FEW / 2, corpus.name, model.name)


def _print_ending(arguments: argparse.Namespace, rows: Rows) -> None:
    """Give a pipe the file's name alone, and a person what the file holds and what to do with it."""
    output = arguments.output
    if not sys.stdout.isatty():
        print(output)
        return
    ranked = "suspect label" if arguments.mislabelled else "doubtful"
    counts: Counter[tuple[str, str]] = Counter()
    for row in rows:
        listed_as = "random sample" if row.get(SAMPLE) else ranked
        counts[listed_as, row["model_label"]] += 1
    print(table(([*kind, counts[kind]] for kind in sorted(counts)), ["listed as", "model's label", "posts"]))
    if arguments.sample:
        flags = ["--model", *arguments.model, "--task", rows[0][TASK]]
        for name in ("revision", "backend", "positive_label"):
            if getattr(arguments, name) is not None:
                flags += [f"--{name}", getattr(arguments, name)]
        if arguments.outside:
            flags += ["--outside", *arguments.outside]
        print_next_step(output, "tune", *flags, "--data", output, "--review_budget", 0.1, "--output_dir", "TUNED")
        return
    if not arguments.mislabelled:
        print("These posts are for training. To measure or tune the model on your traffic, add --sample 200.")
    earlier = arguments.data if arguments.mislabelled else ["TRAINING_DATA"]
    print_next_step(output, "train", "--data", *earlier, output, "--output_dir", "RETRAINED")


def _forecast_posts(
    arguments: argparse.Namespace, model: SavedModel, task: Task, options: ReadOptions
) -> tuple[Corpus, Forecasts]:
    """Read the posts from which the list is made, and return them with the model's forecasts."""
    if arguments.mislabelled:
        corpus = posts_trained_on(arguments, model).corpus
        if task.name not in corpus.gold:
            raise SixvotesError(f"--mislabelled needs --data with labels for {task.name}.")
        return corpus, out_of_fold_forecasts(model, corpus, arguments.device)
    corpus = _posts_to_queue(arguments, options)
    # A sample is drawn by the posts' scores, which must be those that `tune` will see. `tune` answers out of fold.
    forecasts = model.predictor(arguments.device, out_of_fold=bool(arguments.sample)).forecast(corpus.posts)
    if arguments.sample:
        _require_new_traffic(model, corpus, forecasts, task)
    return corpus, forecasts


def run(flags: list[str]) -> None:
    """Write a list of posts with an empty column in which people answer. `analysis/review_lists.py` picks its rows.

    By default, these are the posts on which the model is most in doubt, to train on. --sample adds a random sample of
    --data, by which `tune` and `score` estimate how the model does on all of it. With --mislabelled, they are instead
    the training posts whose labels disagree most with the forecasts of the folds that did not learn them.
    """
    arguments = _parse(flags)
    output = arguments.output
    suffix = output.suffix.lower()
    model = named_model(arguments)
    task = model.task_named(arguments.task)
    options = model.reading(read_options(arguments))
    if arguments.sample:
        task.require_harm("--sample")
    if arguments.mislabelled:
        require_folds(model)
    # Label Studio's tasks come with a second file, which sets up its labelling interface.
    outputs = [output, output.with_suffix(".xml")] if suffix == ".json" else [output]
    with writing(arguments, outputs, model):
        corpus, forecasts = _forecast_posts(arguments, model, task, options)
        has_text = np.array([bool(text.strip()) for text in corpus.texts])
        if not has_text.any():
            raise SixvotesError(f"{corpus.name} has only empty posts. Check --text_column.")
        forecasts = {name: forecast.take(has_text) for name, forecast in forecasts.items()}
        rows = review_rows(corpus.take(has_text), forecasts, model.rules, task.name, arguments.limit, arguments.sample)
        WRITERS[suffix](output, rows, task, list(map(context_title, options.context)))
    labels = ", ".join(task.classes[:12]) + ("; join several with |" if task.multi_label else "")
    logger.info("Listed %d of %d posts. Fill in %s (%s), from the top down.", len(rows), len(corpus), ANSWER, labels)
    _print_ending(arguments, rows)
