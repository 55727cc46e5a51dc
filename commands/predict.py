"""Label texts or a file, by default with the sexism detector. Repeat an interrupted command to continue it."""

import argparse
import logging
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from pathlib import Path

from ..data_prep.post_stream import PostStream, stream_posts
from ..data_prep.predictions.flat import HASH, MARKS
from ..data_prep.tasks import choose_tasks
from ..errors import SixvotesError
from ..files import is_stream, replacing
from ..inference.backends import BACKENDS
from ..inference.bulk.job import Job, Row
from ..inference.bulk.outputs import write_csv, write_jsonl, write_parquet
from ..inference.bulk.shards import join_processes
from ..machine import launched_processes, show_log, use_all_cores
from .flags import Parser, named_model, read_options, typed_posts, writing

logger = logging.getLogger(__name__)

FORMATS = ("jsonl", "csv", "tsv", "parquet", "text")


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("predict", __doc__)
    parser.add_model(required=False, decode=None)
    parser.add_posts()
    parser.add_argument("--keep_columns", nargs="+", action="extend", default=[], help="Repeat these of the input.")
    parser.add_argument("--output", type=Path, help="Default: standard output.")
    parser.add_argument("--format", choices=FORMATS, help="Default: by --output's suffix. `text` is for people.")
    arguments = parser.parse_args(flags)
    output = arguments.output = None if str(arguments.output) == "-" else arguments.output
    suffix = output.suffix.lower().lstrip(".") if output else ""
    if suffix in ("tab", "psv", "xlsx", "gz"):
        parser.error(f"--output cannot be .{suffix}; name it .jsonl, .csv, .tsv or .parquet")
    arguments.format = arguments.format or (suffix if suffix in FORMATS[:4] else "jsonl")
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


def _kept_columns(names: list[str], tasks: list[str]) -> list[str]:
    suffix = "(_(label|action|disagreement|(score|votes|panel|group)_.*))?"
    output_columns = "|".join([*MARKS, HASH, *(re.escape(task) + suffix for task in tasks)])
    if taken := [name for name in names if re.fullmatch(output_columns, name)]:
        raise SixvotesError(f"The output has its own {taken[0]!r}. Rename that column of the input to keep it.")
    return [name for name in dict.fromkeys(names) if name != "id"]


def run(flags: list[str]) -> None:
    arguments = _parse(flags)
    output = arguments.output if arguments.output and not is_stream(arguments.output) else None
    with ExitStack() as stack:
        shard = stack.enter_context(join_processes())
        show_log(shard.rank)
        model = named_model(arguments)
        if output and shard.rank == 0:
            stack.enter_context(writing(arguments, [output], model))
        tasks, options = choose_tasks(list(model.rules), arguments.tasks), model.reading(read_options(arguments))
        kept = _kept_columns(arguments.keep_columns, tasks)
        if arguments.text:
            typed = typed_posts(arguments)
            posts = PostStream.of(zip(typed.ids, typed.posts, strict=True))
        else:
            posts = stack.enter_context(stream_posts(arguments.input, options, arguments.split, kept))
        device = arguments.device or (shard.accelerator if BACKENDS[arguments.backend].prefers_accelerator else None)
        predictor = model.predictor(device)
        use_all_cores()
        job, start = Job(predictor, posts, tasks, arguments.decode or predictor.decode), time.perf_counter()
        if output or shard.count > 1:
            digest = f"{model.backend} {model.digest()}"
            rows = stack.enter_context(job.stored_rows(output, digest, shard, arguments.overwrite))
        else:
            rows = job.rows()
        if shard.rank > 0:
            return
        marks: Counter[str] = Counter()
        _write(_counting_marks(rows, marks), posts, arguments.output, arguments.format)
    if arguments.input or marks.total():
        rate = job.answered * shard.count / (time.perf_counter() - start)
        rows_done = f"{posts.total:,} rows"
        if shard.count > 1:
            rows_done += f", in {shard.count} processes"
        message = "%s, at %.0f posts a second. Empty texts: %d. Texts cut to the model's length: %d."
        logger.info(message, rows_done, rate, marks["empty"], marks["truncated"])


def _counting_marks(rows: Iterator[Row], marks: Counter[str]) -> Iterator[Row]:
    for row in rows:
        marks.update(mark for mark in MARKS if row.get(mark) is True)
        yield row


def _write(rows: Iterator[Row], posts: PostStream, output: Path | None, kind: str) -> None:
    with replacing(output) if output else nullcontext() as path:
        if path and kind == "parquet":
            write_parquet(rows, path)
            return
        with path.open("w", encoding="utf-8", newline="") if path else nullcontext(sys.stdout) as file:
            if kind == "jsonl":
                write_jsonl(rows, file)
            elif kind == "text":
                from ..analysis.terminal import prediction_text  # slow to import

                for number, ((_, post), row) in enumerate(zip(posts, rows, strict=True)):
                    gap = "\n" if number else ""
                    print(gap + prediction_text(post.text, row), file=file)
            else:
                write_csv(rows, file, "\t" if kind == "tsv" else ",")
