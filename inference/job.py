"""Prediction over a whole input, written as JSON Lines, CSV or Parquet.

Each finished chunk of posts is a file, so an interrupted job goes on where it stopped.
"""

import csv
import json
import logging
import re
import sys
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

from tqdm import tqdm

from ..data_prep.flat_predictions import FOLD, HASH, MARKS, ORIGIN, SEEN, flat
from ..data_prep.judging import LEARNT
from ..data_prep.post_stream import KeyedPost, PostStream
from ..data_prep.posts import text_hash
from ..data_prep.reading.table import in_pieces
from ..data_prep.run_origin import SEEN_MARKS
from ..errors import SixvotesError
from ..files import files_in, replacing, spreadsheet_text, to_json, write_json
from ..machine import launched_processes, require_connected, require_launcher
from ..storage.checkpoints import read_object
from .predictor import CHUNK_POSTS, Predictor, marked_answers
from .saved_model import SavedModel

logger = logging.getLogger(__name__)

Row = dict[str, Any]
FILE_FORMATS = ("jsonl", "csv", "tsv", "parquet")
ROW_GROUP = 4096
_JOB_FILE, _CHUNK_FILES = "job.json", "[0-9]*.jsonl"


@dataclass(frozen=True)
class Shard:
    """This is one of the processes that a launcher started for a job."""

    rank: int = 0
    count: int = 1
    accelerator: str | None = None  # the device that this process uses

    def from_first(self, value: Any) -> Any:
        """Wait for every process, and return the first process's value to each."""
        if self.count == 1:
            return value
        from accelerate.utils import gather_object

        return gather_object([value])[0]


@contextmanager
def join_processes() -> Iterator[Shard]:
    """Yield this process's place among the others. A single process imports no torch."""
    if launched_processes() == 1:
        yield Shard()
        return
    require_launcher()

    import torch
    from accelerate import PartialState

    # The processes only wait for each other, and after a resume one may have far more left to do.
    state = PartialState(cpu=True, timeout=timedelta(days=7))
    require_connected(state.num_processes)
    kind = torch.accelerator.current_accelerator(check_available=True)
    accelerator = f"{kind.type}:{state.local_process_index % torch.accelerator.device_count()}" if kind else None
    try:
        yield Shard(state.process_index, state.num_processes, accelerator)
        state.wait_for_everyone()  # gloo can abort a process that exits straight after exchanging tensors
    finally:
        state.destroy_process_group()


@dataclass
class Job:
    predictor: Predictor
    posts: PostStream
    tasks: list[str]
    decode: str
    shard: Shard = Shard()
    model: SavedModel | None = None  # if the rows should say what `score` needs to know of it
    answered: int = 0  # by this process, this time
    marks: Counter[str] = field(default_factory=Counter)  # of the rows that were given out
    started: float = field(default_factory=time.perf_counter)

    def rows(self) -> Iterator[Row]:
        """Yield the rows in input order, as they are answered."""
        for _, rows in self._answered_chunks(range(len(self._chunk_sizes))):
            yield from self._counted(rows)

    @contextmanager
    def stored_rows(self, output: Path | None, model_digest: str, restart: bool) -> Iterator[Iterator[Row]]:
        """Answer what is missing, and give the first process every row. The chunks stay until the block succeeds.

        The caller holds the lock on `output`.
        """
        if self.shard.rank > 0:
            self._answer_missing(self.shard.from_first(None))
            yield iter(())
            return
        with ExitStack() as stack:
            folder = Path(f"{output}.partial" if output else stack.enter_context(TemporaryDirectory()))
            folder.mkdir(exist_ok=True)
            stack.callback(_remove_if_empty, folder)
            self._start_or_resume(folder, model_digest, restart)
            yield self._read(self._answer_missing(self.shard.from_first(folder)))
            _remove_job_files(folder)

    def summary(self) -> str:
        rate = self.answered * self.shard.count / (time.perf_counter() - self.started)
        processes = f", in {self.shard.count} processes" if self.shard.count > 1 else ""
        summary = (
            f"{self.posts.total:,} rows{processes}, at {rate:.0f} posts a second. Empty texts: {self.marks['empty']}. "
            f"Texts cut to the model's length: {self.marks['truncated']}."
        )
        if learnt := self.marks[SEEN_MARKS[LEARNT]]:
            summary += (
                f"\nThe model was trained on {learnt:,} of these posts. `score` leaves them out, by their {SEEN}."
            )
        return summary

    @property
    def _chunk_sizes(self) -> list[int]:
        return [min(CHUNK_POSTS, self.posts.total - start) for start in range(0, self.posts.total, CHUNK_POSTS)]

    def _start_or_resume(self, folder: Path, model_digest: str, restart: bool) -> None:
        job = {
            "input": self.posts.digest,
            "model": model_digest,
            "tasks": self.tasks,
            "decode": self.decode,
            "window": CHUNK_POSTS,  # stored jobs have this key
        }
        stored = read_object(folder / _JOB_FILE)
        if stored == job:
            return
        if any(folder.glob(_CHUNK_FILES)) and not restart:
            changed = next(key for key in job if stored.get(key) != job[key])
            raise SixvotesError(
                f"{folder} holds an interrupted job with another {changed}. Repeat that job's command to finish it, "
                "or pass --overwrite to start again."
            )
        _remove_job_files(folder)
        write_json(folder / _JOB_FILE, job)

    def _answer_missing(self, folder: Path) -> list[Path]:
        """Answer this process's share of the chunks that have no file. Wait for the others, and list all files."""
        shard = self.shard
        if not (folder / _JOB_FILE).is_file():
            raise SixvotesError(f"Process {shard.rank} cannot see {folder}. Put --output on a shared disk.")
        paths = [folder / f"{number:07}.jsonl" for number in range(len(self._chunk_sizes))]
        missing = shard.from_first([number for number, path in enumerate(paths) if not path.exists()])
        if finished := len(paths) - len(missing):
            logger.info("Resuming: %d of %d chunks are already in %s.", finished, len(paths), folder)
        with ThreadPoolExecutor(1) as writer:  # while the model answers the next chunk
            written = writer.submit(lambda: None)
            for number, rows in self._answered_chunks(set(missing[shard.rank :: shard.count])):
                written.result()
                written = writer.submit(write_rows, rows, paths[number], "jsonl")
            written.result()
        shard.from_first(None)
        return paths

    def _answered_chunks(self, wanted: Collection[int]) -> Iterator[tuple[int, list[Row]]]:
        total = sum(size for number, size in enumerate(self._chunk_sizes) if number in wanted)
        pause = 0.1 if sys.stderr.isatty() else 30  # in a log file, frequent redraws would bury other lines
        title = f"Process 1 of {self.shard.count}" if self.shard.count > 1 else "Predicting"
        is_hidden = self.shard.rank > 0
        with tqdm(desc=title, total=total, unit=" posts", delay=2, mininterval=pause, disable=is_hidden) as bar:
            for number, chunk in enumerate(_read_ahead(in_pieces(self.posts, CHUNK_POSTS))):
                if number in wanted:
                    rows = self._answer(chunk)
                    if self.model and number == 0:
                        rows[0][ORIGIN] = self.model.origin.as_cell()
                    yield number, rows
                    self.answered += len(chunk)
                    bar.update(len(chunk))

    def _answer(self, chunk: list[KeyedPost]) -> list[Row]:
        posts = [post if self.posts.is_numbered else replace(post, id=str(key)) for key, post in chunk]
        rows = []
        for (key, post), answer in zip(chunk, marked_answers(self.predictor, posts, self.decode), strict=True):
            source = {HASH: text_hash(post.text)} if self.posts.is_numbered else {}
            wanted = {name: answer[name] for name in (*MARKS, "unread", *self.tasks) if name in answer}
            rows.append({"id": str(key), **post.kept, **wanted, **source})
        if self.model:
            for row, level in zip(rows, self.model.familiarity(posts, out_of_fold=False).tolist(), strict=True):
                if level in SEEN_MARKS:
                    row[SEEN] = SEEN_MARKS[level]
        return rows

    def _read(self, paths: list[Path]) -> Iterator[Row]:
        for path, size in zip(paths, self._chunk_sizes, strict=True):
            content = path.read_bytes()
            if content.count(b"\n") != size:
                path.unlink()
                raise SixvotesError(f"{path} was damaged, and is removed. Run the command again to answer its rows.")
            yield from self._counted(list(map(json.loads, content.splitlines())))

    def _counted(self, rows: list[Row]) -> list[Row]:
        self.marks.update(mark for row in rows for mark in MARKS if row.get(mark) is True)
        self.marks.update(row[SEEN] for row in rows if SEEN in row)
        return rows


def _read_ahead(chunks: Iterator[list[KeyedPost]]) -> Iterator[list[KeyedPost]]:
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(lambda: next(chunks, None))
        while chunk := coming.result():
            coming = reader.submit(lambda: next(chunks, None))
            yield chunk


def _remove_job_files(folder: Path) -> None:
    """Remove only the files that a job wrote. The job file goes last, since it says whose the others are."""
    for path in files_in(folder, _CHUNK_FILES, ".*.partial", _JOB_FILE):
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def columns_to_keep(names: list[str], tasks: list[str]) -> list[str]:
    """Return the input's columns that the output will repeat. Refuse any that is named like one of the output's."""
    suffix = "(_(label|action|disagreement|(score|votes|panel|group)_.*))?"
    output_columns = "|".join(
        [*MARKS, "unread", HASH, SEEN, FOLD, ORIGIN, *(re.escape(task) + suffix for task in tasks)]
    )
    if taken := [name for name in names if re.fullmatch(output_columns, name)]:
        raise SixvotesError(f"The output has its own {taken[0]!r}. Rename that column of the input to keep it.")
    return [name for name in dict.fromkeys(names) if name != "id"]


@contextmanager
def opened(output: Path | None) -> Iterator[TextIO]:
    """Yield a file that will replace `output`, or else standard output."""
    if output is None:
        yield sys.stdout
        return
    with replacing(output) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        yield file


def write_rows(rows: Iterable[Row], output: Path | None, file_format: str) -> None:
    if output and file_format == "parquet":
        _write_parquet(rows, output)
        return
    with opened(output) as file:
        if file_format == "jsonl":
            write_jsonl(rows, file)
        else:
            _write_csv(rows, file, "\t" if file_format == "tsv" else ",")


def write_jsonl(rows: Iterable[Row], file: TextIO) -> None:
    for row in rows:
        print(to_json(row, indent=None), file=file)


def _write_csv(rows: Iterable[Row], file: TextIO, separator: str) -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    for number, cells in enumerate(map(flat, rows)):
        if number == 0:
            writer.writerow(map(spreadsheet_text, cells))
        joined = (to_json(cell, indent=None) if isinstance(cell, list) else cell for cell in cells.values())
        writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in joined)


def _write_parquet(rows: Iterable[Row], path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    groups = in_pieces(map(flat, rows), ROW_GROUP)
    first = pyarrow.Table.from_pylist(next(groups))
    with replacing(path) as scratch, pyarrow.parquet.ParquetWriter(scratch, first.schema) as writer:
        writer.write_table(first)
        for group in groups:
            writer.write_table(pyarrow.Table.from_pylist(group, first.schema))
