"""Label texts or a file, by default with the sexism detector. Repeat an interrupted command to continue it."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ..data_prep.post_stream import PostStream, stream_posts
from ..data_prep.tasks import choose_tasks
from ..files import for_terminal, is_stream
from ..inference.job import FILE_FORMATS, Job, Row, columns_to_keep, join_processes, opened, write_rows
from ..machine import launched_processes, show_log, use_all_cores
from ..storage.formats import BACKENDS
from .flags import Parser, named_model, print_next_step, read_options, typed_posts, writing

logger = logging.getLogger(__name__)


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("predict", __doc__)
    parser.add_model(required=False, decode=None)
    parser.add_posts()
    parser.add_argument("--keep_columns", nargs="+", action="extend", default=[], help="Repeat these of the input.")
    parser.add_argument("--output", type=Path, help="Default: standard output.")
    parser.add_argument(
        "--format",
        choices=(*FILE_FORMATS, "text"),
        help="Default: by --output's suffix; at a terminal, text; or else jsonl.",
    )
    arguments = parser.parse_args(flags)
    output = arguments.output = None if str(arguments.output) == "-" else arguments.output
    suffix = output.suffix.lower().lstrip(".") if output else ""
    if suffix in ("tab", "psv", "xlsx", "gz"):
        parser.error(f"--output cannot be .{suffix}; name it .jsonl, .csv, .tsv or .parquet")
    is_for_people = sys.stdout.isatty() and not (output or arguments.keep_columns)
    arguments.format = arguments.format or (suffix if suffix in FILE_FORMATS else "text" if is_for_people else "jsonl")
    if arguments.format == "parquet" and not output:
        parser.error("--format parquet needs --output")
    if arguments.keep_columns and (arguments.text or arguments.format == "text"):
        parser.error("--keep_columns needs --input, and a --format other than text")
    if arguments.text and arguments.outside:
        parser.error("--outside is matched by id, so give --input a file with an id column")
    if "-" in (arguments.input or ()) and launched_processes() > 1:
        parser.error("several processes cannot share standard input; give --input a file")
    if output and output.is_symlink() and not is_stream(output):  # such as /dev/stdout, when it is sent to a file
        arguments.output = Path(os.path.realpath(output))
        if arguments.output.is_symlink():
            parser.error(f"{output} is a loop of symbolic links; choose another --output")
    return arguments


def run(flags: list[str]) -> None:
    arguments = _parse(flags)
    file = arguments.output if arguments.output and not is_stream(arguments.output) else None
    with ExitStack() as stack:
        shard = stack.enter_context(join_processes())
        show_log(shard.rank)
        model = named_model(arguments)
        if file and shard.rank == 0:
            stack.enter_context(writing(arguments, [file], model))
        tasks, options = choose_tasks(list(model.rules), arguments.tasks), model.reading(read_options(arguments))
        if arguments.text:
            typed = typed_posts(arguments)
            posts = PostStream.of(zip(typed.ids, typed.posts, strict=True))
        else:
            kept = columns_to_keep(arguments.keep_columns, tasks)
            posts = stack.enter_context(stream_posts(arguments.input, options, arguments.split, kept))
        device = arguments.device or (shard.accelerator if BACKENDS[model.backend].prefers_accelerator else None)
        predictor = model.predictor(device)
        use_all_cores()
        job = Job(
            predictor, posts, tasks, arguments.decode or predictor.decode, shard, model if arguments.input else None
        )
        if file or shard.count > 1:
            rows = stack.enter_context(job.stored_rows(file, f"{model.backend} {model.digest()}", arguments.overwrite))
        else:
            rows = job.rows()
        if shard.rank > 0:
            return
        if arguments.format == "text":
            _write_for_people(posts, rows, arguments.output)
        else:
            write_rows(rows, arguments.output, arguments.format)
    if arguments.input or job.marks.total():
        logger.info("%s", job.summary())
    if file and sys.stdout.isatty():
        _print_ending(file, arguments)


def _write_for_people(posts: PostStream, rows: Iterator[Row], output: Path | None) -> None:
    from ..analysis.terminal import prediction_text  # slow to import

    with opened(output) as file:
        for number, ((_, post), row) in enumerate(zip(posts, rows, strict=True)):
            gap = "\n" if number else ""
            print(gap + prediction_text(post.text, row), file=file)


def _print_ending(file: Path, arguments: argparse.Namespace) -> None:
    """Say what was written and, if `score` could read both it and the input, how to score it."""
    if arguments.text or "-" in arguments.input or arguments.format == "text":
        print(for_terminal(f"Wrote {file}"))
        return
    reading = []
    for name, value in {"split": arguments.split, **vars(read_options(arguments))}.items():
        if value:
            reading += [f"--{name}", *(value if isinstance(value, list) else [value])]
    print_next_step(file, "score", "--predictions", file, "--gold", *arguments.input, *reading)
    print("(If the input has labels.)")
