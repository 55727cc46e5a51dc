"""Show which words drive a score, by default the detector's, and which tokens each class attends to."""

import argparse
import logging
import os
import sys
from pathlib import Path

from ..data_prep.corpus import Corpus
from ..data_prep.loading import read_corpus, read_posts
from ..errors import SixvotesError
from ..files import to_json, write_json, write_text
from ..inference.saved_model import SavedModel
from .flags import Parser, count, named_model, read_options, typed_posts, writing

logger = logging.getLogger(__name__)


def run(flags: list[str]) -> None:
    parser = Parser("explain", __doc__)
    parser.add_checkpoint(several=False, required=False)
    parser.add_hardware(backends=False)
    parser.add_posts()
    parser.add_argument("--task", help="Default: the model's first.")
    parser.add_argument("--label", help="Default: YES, or the likeliest label other than NO.")
    parser.add_argument("--limit", type=count, help="Attribute only this many posts. Default: 20 of a file.")
    parser.add_argument("--min_count", type=count, default=5, help="How often an attended token must occur.")
    parser.add_results("explanations.json and explanations.html")
    arguments = parser.parse_args(flags)
    files: list[Path] = []
    if arguments.output_dir:
        files = [arguments.output_dir / "explanations.json", arguments.output_dir / "explanations.html"]

    model, texts = named_model(arguments), arguments.text

    from ..analysis.explaining.attributions import explainable
    from ..analysis.explaining.summary import explanation_report, explanation_text
    from ..analysis.pages import render

    with writing(arguments, files, model):
        task, posts = model.task_named(arguments.task).name, _posts(arguments, model)
        predictor = explainable(model.predictor(arguments.device))
        predictor.check_context(posts.posts[0])
        default_limit = len(texts) if texts else 20
        limit = default_limit if arguments.limit is None else arguments.limit
        min_count = None if texts else arguments.min_count
        report = explanation_report(predictor, posts, task, arguments.label, limit, min_count)
        if files:
            write_json(files[0], report)
            write_text(files[1], render("explain.html", title=f"Explanations of {task}", report=report))
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(to_json(report) if arguments.json else explanation_text(report, colour))


def _posts(arguments: argparse.Namespace, model: SavedModel) -> Corpus:
    options = model.reading(read_options(arguments))
    if arguments.text:
        return typed_posts(arguments)
    try:
        posts = read_corpus(arguments.input, options, like=model.tasks)
    except SixvotesError as error:  # labels are welcome here, but not needed
        if "-" in arguments.input:
            raise
        posts = read_posts(arguments.input, options)
        logger.info("Going on without labels: %s", error)
    return posts.only_split(arguments.split) if arguments.split else posts
