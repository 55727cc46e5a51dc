"""Label texts or a file. The output is JSON Lines, in input order."""

import sys
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from ..analysis.terminal import predictions_text
from ..data_prep.loading import read_posts
from ..data_prep.reading.formats import TABLE_SUFFIXES
from ..data_prep.tasks import choose_tasks
from ..files import refuse_to_overwrite, replacing, to_json
from ..inference.loading import load_predictor
from .flags import Parser, read_options


def run(flags: list[str]) -> None:
    parser = Parser("predict", __doc__)
    parser.add_model(required=True, decode=None)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--input", nargs="+", action="extend", help="Files, a folder, `-` or a Hub data set.")
    source.add_argument("--text", nargs="+", action="extend", help="One or more posts.")
    parser.add_argument("--output", type=Path, help="Default: standard output.")
    parser.add_argument("--format", choices=("jsonl", "text"), default="jsonl", help="`text` is for people to read.")
    arguments = parser.parse_args(flags)
    output = None if str(arguments.output) == "-" else arguments.output
    if output:
        if output.suffix.lower() in (*TABLE_SUFFIXES, ".parquet", ".xlsx", ".gz"):
            parser.error(f"the output is JSON Lines, so name it {output.stem}.jsonl")
        refuse_to_overwrite(output, arguments.overwrite)

    if arguments.text:
        texts = [text.encode(errors="replace").decode() for text in arguments.text]
        ids = [str(number + 1) for number in range(len(texts))]
    else:
        posts = read_posts(arguments.input, read_options(arguments))
        posts = posts.only_split(arguments.split) if arguments.split else posts
        ids, texts = posts.ids, posts.texts
    predictor = load_predictor(arguments.model, arguments.backend, arguments.device)
    tasks = choose_tasks(list(predictor.rules), arguments.tasks)
    stream = tqdm(predictor.stream(texts, arguments.decode), total=len(texts), unit=" posts", disable=None, delay=2)
    predictions = ({task: row[task] for task in tasks} for row in stream)

    with ExitStack() as stack:
        file = (
            stack.enter_context(stack.enter_context(replacing(output)).open("w", encoding="utf-8"))
            if output
            else sys.stdout
        )
        if arguments.format == "text":
            print(predictions_text(texts, list(predictions)), file=file)
        else:
            for key, prediction in zip(ids, predictions, strict=True):
                print(to_json({"id": key, **prediction}, indent=None), file=file)
