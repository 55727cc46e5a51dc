"""List the posts most worth a person's time, or the training items most likely to be mislabelled."""

import logging
from pathlib import Path

from ..analysis.review.ranking import most_doubtful, most_suspect, review_rows
from ..analysis.review.sheets import WRITERS
from ..data_prep.loading import read_posts
from ..data_prep.reviews import ANSWER
from ..data_prep.tasks import choose_tasks
from ..errors import SixvotesError
from ..files import refuse_to_overwrite
from ..inference.answering import Forecasts
from ..inference.loading import find_for_backend, load_folders, out_of_fold, read_rules, with_context_of
from ..inference.predictor import Predictor
from .fitting import labelled_posts
from .flags import Parser, count, read_options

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
    if output.is_file() and any(Path(name).is_file() and output.samefile(name) for name in arguments.data):
        parser.error(f"{output} is the input; choose another --output")
    for path in [output, output.with_suffix(".xml")][: 1 + (suffix == ".json")]:
        refuse_to_overwrite(path, arguments.overwrite)

    folders = find_for_backend(arguments.model, arguments.backend, arguments.revision, arguments.outside)
    task = choose_tasks(list(read_rules(folders)), [arguments.task] if arguments.task else [])[0]
    options = with_context_of(folders, read_options(arguments))
    predictor: Predictor
    forecasts: Forecasts
    if arguments.mislabelled:
        corpus = labelled_posts(arguments, folders, "train")
        if task not in corpus.gold or len(arguments.model) > 1:
            raise SixvotesError(f"--mislabelled needs one --model, and --data with labels for {task}.")
        predictor = stored = out_of_fold(arguments.model[0], folders, corpus)
        forecasts = stored.of_ids(corpus.ids)
        order = most_suspect(forecasts[task], corpus.gold[task])
    else:
        corpus = read_posts(arguments.data, options)
        if arguments.split:
            corpus = corpus.only_split(arguments.split)
        elif "train" in corpus.splits and (held_out := corpus.in_part("dev") | corpus.in_part("test")).any():
            logger.info("Leaving out %d dev and test posts. --split asks for them.", held_out.sum())
            corpus = corpus.take(~held_out)
        predictor = load_folders(folders, arguments.backend, arguments.device)
        forecasts = predictor.forecast(corpus.posts)
        order = most_doubtful(forecasts[task], predictor.rules[task])
    if not (rows := review_rows(corpus, forecasts, predictor.rules, task, order, arguments.limit)):
        raise SixvotesError(f"{corpus.name} has only empty posts. Check --text_column.")
    own = predictor.rules[task].task
    WRITERS[suffix](output, rows, own, options.context)
    labels = ", ".join(own.classes[:12]) + "; join several with |" * own.multi_label
    logger.info(
        "Listed %d of %d posts. Fill in %s (%s), and add the file to --data.", len(rows), len(corpus), ANSWER, labels
    )
    print(output)
