"""Show which words drive a score, by default the detector's, and which tokens each class attends to."""

import argparse
import logging
import os
import sys
from pathlib import Path

from ..data_prep.corpus import Corpus
from ..data_prep.loading import read_corpus, read_posts
from ..errors import SixvotesError
from ..files import for_terminal, to_json, write_json, write_text
from ..inference.saved_model import SavedModel
from .flags import Parser, count, named_model, read_options, typed_posts, writing

logger = logging.getLogger(__name__)

DEFAULT_LIMIT = 20  # how many posts of a file are explained without --limit. Of typed posts, all are.


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("explain", __doc__)
    parser.add_model(several=False, required=False)
    parser.add_hardware(backends=False)
    parser.add_posts()
    parser.add_argument("--task", help="Default: the model's first.")
    parser.add_argument("--label", help="Default: YES, or the likeliest label other than NO.")
    parser.add_argument(
        "--method",
        choices=("quick", "integrated_gradients"),
        default="quick",
        help="Default: quick, an estimate in five steps. integrated_gradients takes 32 to 1,024, as Shifat et al. did.",
    )
    parser.add_argument("--limit", type=count, help="Attribute only this many posts. Default: 20 of a file.")
    parser.add_argument("--min_count", type=count, default=5, help="How often an attended token must occur.")
    parser.add_argument("--output_dir", type=Path, help="Also write explanations.json and explanations.html here.")
    parser.add_json()
    return parser.parse_args(flags)


def run(flags: list[str]) -> None:
    arguments = _parse(flags)
    model = named_model(arguments)
    folder = arguments.output_dir
    files = [folder / "explanations.json", folder / "explanations.html"] if folder else []

    # Late, so that a mistyped flag does not wait for torch.
    from ..analysis.explaining import explanation_report, explanation_text
    from ..analysis.pages import render

    with writing(arguments, files, model):
        task = model.task_named(arguments.task).name
        corpus = _posts(arguments, model)
        predictor = model.predictor(arguments.device)
        predictor.check_context(corpus.posts[0])
        limit = arguments.limit
        if limit is None:
            limit = len(corpus) if arguments.text else DEFAULT_LIMIT
        # None leaves out the table of attended tokens, for which typed posts are too few.
        min_count = None if arguments.text else arguments.min_count
        report = explanation_report(predictor, corpus, task, arguments.label, arguments.method, limit, min_count)
        if files:
            json_file, page = files
            write_json(json_file, report)
            write_text(page, render("explain.html", title=f"The words behind the scores for {task}", report=report))
    if arguments.json:
        print(to_json(report))
        return
    print(explanation_text(report, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR")))
    if sys.stdout.isatty() and files:
        print(for_terminal(f"\nWrote {json_file} and {page}.\nNext, open the second in a browser for heat maps."))
    elif sys.stdout.isatty():
        print("\nNext, for heat maps with every word's number, add: --output_dir explained")


def _posts(arguments: argparse.Namespace, model: SavedModel) -> Corpus:
    """Read the posts, with their labels if those can be read. Without labels, attention is grouped by prediction."""
    options = model.reading(read_options(arguments))  # this also refuses a --context that the model cannot read
    if arguments.text:
        return typed_posts(arguments)
    try:
        posts = read_corpus(arguments.input, options, like=model.tasks)
    except SixvotesError as error:
        if "-" in arguments.input:  # standard input cannot be read a second time
            raise
        posts = read_posts(arguments.input, options)
        logger.info("Going on without labels: %s", error)
    return posts.only_split(arguments.split)
