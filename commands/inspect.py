"""Show how data is read, and what is in it."""

import logging

from ..analysis.inspection import describe, inspection_text
from ..data_prep.loading import read_corpus
from ..files import to_json
from ..machine import logged_messages
from .flags import Parser, read_options

logger = logging.getLogger(__name__)


def run(flags: list[str]) -> None:
    parser = Parser("inspect", __doc__)
    parser.add_data("--data", "Files, a folder, `-`, `edos`, `convabuse`, `germs` or a Hub data set.")
    parser.add_annotator_groups()
    parser.add_json()
    arguments = parser.parse_args(flags)
    groups = arguments.annotator_groups
    options = read_options(arguments)
    with logged_messages() as logged:
        corpus = read_corpus(arguments.data, options, annotator_groups=groups, need_text=False)
    corpus.require_groups(groups)
    has_test_labels = (corpus.in_split("test") & corpus.labelled).any()
    if has_test_labels and not arguments.split and len(set(corpus.splits)) > 1:
        logger.info("These figures include the labels of the test split. `--split train,dev` leaves those out.")
    report = describe(corpus.only_split(arguments.split), options)
    if arguments.json:  # a program that reads the JSON does not see the log, so it gets the reader's messages too
        print(to_json(report | {"notices": [*logged, *report["notices"]]}))
    else:
        print(inspection_text(report))
