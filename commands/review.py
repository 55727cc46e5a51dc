"""List the posts most worth a person's time, or the training items most likely to be mislabelled."""

import argparse
import logging
from pathlib import Path

from ..analysis.review.ranking import most_doubtful, most_suspect, review_rows
from ..analysis.review.sheets import WRITERS
from ..data_prep.corpus import Corpus
from ..data_prep.loading import read_posts
from ..data_prep.options import ReadOptions
from ..data_prep.reviews import ANSWER
from ..errors import SixvotesError
from ..inference.out_of_fold import out_of_fold_forecasts, require_folds
from .flags import Parser, count, named_model, read_options, writing
from .judging import posts_to_fit_on

logger = logging.getLogger(__name__)


def run(flags: list[str]) -> None:
    parser = Parser("review", __doc__)
    parser.add_checkpoint(several=True)
    parser.add_hardware()
    parser.add_outside()
    parser.add_argument("--data", "--input", nargs="+", action="extend", required=True, help="The posts.")
    parser.add_argument("--mislabelled", action="store_true", help="Check the training data of a run with --folds.")
    parser.add_argument("--task", help="Default: the model's first.")
    parser.add_argument("--limit", type=count, default=100, help="How many posts to list. Default: 100.")
    parser.add_argument("--output", type=Path, required=True, help=".xlsx or .csv, or .json for Label Studio.")
    arguments = parser.parse_args(flags)
    output, suffix = arguments.output, arguments.output.suffix.lower()
    if suffix not in WRITERS or not arguments.limit:
        parser.error(f"--output must end in {', '.join(WRITERS)}, and --limit be 1 or more")

    model = named_model(arguments)
    task, options = model.task_named(arguments.task), model.reading(read_options(arguments))
    with writing(arguments, [output, output.with_suffix(".xml")] if suffix == ".json" else [output], model):
        if arguments.mislabelled:
            require_folds(model)
            corpus = posts_to_fit_on(arguments, model, "train").corpus
            if task.name not in corpus.gold:
                raise SixvotesError(f"--mislabelled needs --data with labels for {task.name}.")
            forecasts = out_of_fold_forecasts(model, corpus, arguments.device)
            order = most_suspect(forecasts[task.name], corpus.gold[task.name])
        else:
            corpus = _posts_to_queue(arguments, options)
            forecasts = model.predictor(arguments.device).forecast(corpus.posts)
            order = most_doubtful(forecasts[task.name], model.rules[task.name])
        if not (rows := review_rows(corpus, forecasts, model.rules, task.name, order, arguments.limit)):
            raise SixvotesError(f"{corpus.name} has only empty posts. Check --text_column.")
        WRITERS[suffix](output, rows, task, options.context)
    labels = ", ".join(task.classes[:12])
    if task.multi_label:
        labels += "; join several with |"
    logger.info(
        "Listed %d of %d posts. Fill in %s (%s), and add the file to --data.", len(rows), len(corpus), ANSWER, labels
    )
    print(output)


def _posts_to_queue(arguments: argparse.Namespace, options: ReadOptions) -> Corpus:
    corpus = read_posts(arguments.data, options)
    if arguments.split:
        return corpus.only_split(arguments.split)
    if "train" in corpus.splits and (held_out := corpus.in_named_split("dev") | corpus.in_named_split("test")).any():
        logger.info("Leaving out %d dev and test posts. --split asks for them.", held_out.sum())
        return corpus.take(~held_out)
    return corpus
