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
from ..inference.job import Job
from ..inference.output import FILE_FORMATS, Row, columns_to_keep, opened, write_rows
from ..inference.processes import Shard, join_processes
from ..inference.saved_model import SavedModel
from ..machine import launched_processes, show_log, use_all_cores
from .flags import SEVERAL, Parser, named_model, print_next_step, read_options, typed_posts, writing

logger = logging.getLogger(__name__)


def _parse(flags: list[str]) -> argparse.Namespace:
    """Parse the flags. Afterwards `format` is always set, and `output` is None for standard output."""
    parser = Parser("predict", __doc__)
    parser.add_prediction_flags()
    parser.add_posts()
    parser.add_argument("--keep_columns", **SEVERAL, default=[], help="Repeat these of the input.")
    parser.add_argument("--output", type=Path, help="Default: standard output.")
    parser.add_argument(
        "--format",
        choices=(*FILE_FORMATS, "text"),
        help="Default: by --output's suffix; at a terminal, text; or else jsonl.",
    )
    arguments = parser.parse_args(flags)
    if str(arguments.output) == "-":
        arguments.output = None
    arguments.format = _output_format(parser, arguments)
    if arguments.keep_columns and (arguments.text or arguments.format == "text"):
        parser.error("--keep_columns needs --input, and a --format other than text")
    if arguments.text and arguments.outside:
        parser.error("--outside is matched by id, so give --input a file with an id column")
    if "-" in (arguments.input or ()) and launched_processes() > 1:
        parser.error("several processes cannot share standard input; give --input a file")
    # The output is renamed into place, which would destroy a symbolic link, so the link's target is written instead.
    # /dev/stdout is such a link when it is sent to a file.
    link = arguments.output
    if link and link.is_symlink() and not is_stream(link):
        arguments.output = Path(os.path.realpath(link))
        if arguments.output.is_symlink():
            parser.error(f"{link} is a loop of symbolic links; choose another --output")
    return arguments


def _output_format(parser: Parser, arguments: argparse.Namespace) -> str:
    """Return --format, or its default. An unknown suffix gets JSON Lines, unless it promises a format not written."""
    if not arguments.output:
        if arguments.format == "parquet":
            parser.error("--format parquet needs --output")
        is_for_people = sys.stdout.isatty() and not arguments.keep_columns
        return arguments.format or ("text" if is_for_people else "jsonl")
    suffix = arguments.output.suffix.lower().lstrip(".")
    if suffix in ("tab", "psv", "xlsx", "gz"):
        parser.error(f"--output cannot be .{suffix}; name it .jsonl, .csv, .tsv or .parquet")
    return arguments.format or (suffix if suffix in FILE_FORMATS else "jsonl")


def run(flags: list[str]) -> None:
    """Answer the posts, and write a row for each.

    Under `accelerate launch`, every process runs this, and answers its share of the posts inside `stored_rows`. Only
    the first process, whose `shard.rank` is 0, locks and writes the output.
    """
    arguments = _parse(flags)
    # This is None for standard output, a pipe or a device. Only a real file is locked, and lets the job resume.
    file = arguments.output if arguments.output and not is_stream(arguments.output) else None
    with ExitStack() as stack:
        shard = stack.enter_context(join_processes())
        show_log(shard.rank)
        model = named_model(arguments)
        if file and shard.rank == 0:
            stack.enter_context(writing(arguments, [file], model))
        job = _prepare_job(arguments, model, shard, stack)
        if file or shard.count > 1:  # the rows go through the disk, to outlast an interruption or to be gathered
            rows = stack.enter_context(job.stored_rows(file, f"{model.backend} {model.digest()}", arguments.overwrite))
        else:
            rows = job.rows()
        if shard.rank > 0:
            return
        if arguments.format == "text":
            _write_for_people(job.posts, rows, arguments.output)
        else:
            write_rows(rows, arguments.output, arguments.format)
    if arguments.input or job.marks.total():  # typed posts get a summary only if one was empty or cut
        logger.info("%s", job.summary())
    if file and sys.stdout.isatty():
        _print_ending(file, arguments)


def _prepare_job(arguments: argparse.Namespace, model: SavedModel, shard: Shard, stack: ExitStack) -> Job:
    """Check the whole input, and only then load the weights. The input stays open until `stack` closes."""
    tasks = choose_tasks(list(model.rules), arguments.tasks)
    options = model.reading(read_options(arguments))
    if arguments.text:
        typed = typed_posts(arguments)
        posts = PostStream.of(zip(typed.ids, typed.posts, strict=True))
    else:
        kept = columns_to_keep(arguments.keep_columns, tasks, options.id_column)
        posts = stack.enter_context(stream_posts(arguments.input, options, arguments.split, kept))
    default_device = shard.accelerator if model.backend == "torch" else None
    predictor = model.predictor(arguments.device or default_device)
    use_all_cores()
    # Given the model, the job adds the columns that `score` reads. Typed posts are never scored.
    return Job(predictor, posts, tasks, arguments.decode or predictor.decode, shard, model if arguments.input else None)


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
    reading = []  # the flags with which the input was read, since `score` must read it in the same way
    for name, value in {"split": arguments.split, **vars(read_options(arguments))}.items():
        if value:
            reading += [f"--{name}", *(value if isinstance(value, list) else [value])]
    print_next_step(file, "score", "--predictions", file, "--gold", *arguments.input, *reading)
    print("(If the input has labels.)")
