"""Prediction over a whole input, a chunk of posts at a time.

A job with an output file keeps each finished chunk in the folder `OUTPUT.partial`, beside a `job.json` that says which
input and model it came from. So an interrupted job goes on where it stopped, and several processes can share the work.

Chunk number N is always the same CHUNK_POSTS posts of the input, and its file appears only when it is whole. Several
processes must all call `shard.broadcast` equally often and in the same order, or they wait for each other for ever.
"""

import json
import logging
import sys
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from ..data_prep.flat_predictions import HASH, MARKS, ORIGIN, SEEN
from ..data_prep.judging import LEARNT
from ..data_prep.post_stream import KeyedPost, PostStream
from ..data_prep.posts import text_hash
from ..data_prep.reading.table import in_pieces
from ..data_prep.run_origin import SEEN_MARKS
from ..errors import SixvotesError
from ..files import files_in, write_json
from ..storage.checkpoints import read_object
from .output import Row, write_rows
from .predictor import CHUNK_POSTS, Predictor, marked_answers
from .processes import Shard
from .saved_model import SavedModel

logger = logging.getLogger(__name__)

_JOB_FILE = "job.json"
_CHUNK_FILES = "[0-9]*.jsonl"


@dataclass
class Job:
    """One run of `predict`. Take its rows from `rows`, or from `stored_rows` if it should be able to resume."""

    predictor: Predictor
    posts: PostStream
    tasks: list[str]  # those whose answers are written
    decode: str
    shard: Shard = Shard()
    model: SavedModel | None = None  # if given, the rows tell `score` the model's tasks and which posts it has learnt
    answered: int = 0  # posts, by this process and since this start
    marks: Counter[str] = field(default_factory=Counter)  # the rows that have each of MARKS, or each value of SEEN
    started: float = field(default_factory=time.perf_counter)

    def rows(self) -> Iterator[Row]:
        """Yield the rows in input order, as they are answered."""
        for _, rows in self._answered_chunks(range(len(self._chunk_sizes))):
            yield from self._counting_marks(rows)

    @contextmanager
    def stored_rows(self, output: Path | None, model_digest: str, restart: bool) -> Iterator[Iterator[Row]]:
        """Answer the chunks that are not stored yet, and yield all rows. The chunks are deleted if the block succeeds.

        Every process must call this, but only the first gets any rows.

        Args:
            output: The file that the rows are for, whose lock the caller holds. Without one, the job cannot resume.
            model_digest: Stored chunks are used only if they came from the same model.
            restart: If the folder holds the chunks of another job, discard them. Otherwise that is an error.
        """
        if self.shard.rank > 0:
            # The empty path is only a placeholder, for which `broadcast` returns the first process's folder.
            self._answer_missing(self.shard.broadcast(Path()))
            yield iter(())
            return
        with ExitStack() as stack:
            folder = Path(f"{output}.partial" if output else stack.enter_context(TemporaryDirectory()))
            folder.mkdir(exist_ok=True)
            stack.callback(_remove_if_empty, folder)
            self._start_or_resume(folder, model_digest, restart)
            paths = self._answer_missing(self.shard.broadcast(folder))
            yield self._read_chunks(paths)
            _remove_job_files(folder)

    def summary(self) -> str:
        """Tell the user how fast the job went, and how many of its rows have each mark."""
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
        """Keep the folder's chunks if they belong to this job. Otherwise empty it, and write this job's `job.json`."""
        job = {  # Earlier releases stored these keys too, so they keep their names.
            "input": self.posts.digest,
            "model": model_digest,
            "tasks": self.tasks,
            "decode": self.decode,
            "window": CHUNK_POSTS,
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
        # All processes divide up the first one's list. Their own could differ, once the quickest has written a file.
        missing = shard.broadcast([number for number, path in enumerate(paths) if not path.exists()])
        if finished := len(paths) - len(missing):
            logger.info("Resuming: %d of %d chunks are already in %s.", finished, len(paths), folder)
        for number, rows in self._answered_chunks(set(missing[shard.rank :: shard.count])):
            write_rows(rows, paths[number], "jsonl")
        shard.broadcast(None)  # waits for the others
        return paths

    def _answered_chunks(self, wanted: Collection[int]) -> Iterator[tuple[int, list[Row]]]:
        """Read the whole input, and yield the number and the rows of each chunk whose number is wanted."""
        total = sum(size for number, size in enumerate(self._chunk_sizes) if number in wanted)
        title = f"Process 1 of {self.shard.count}" if self.shard.count > 1 else "Predicting"
        pause = 0.1 if sys.stderr.isatty() else 30  # in a log file, frequent redraws would bury other lines
        is_hidden = self.shard.rank > 0
        with tqdm(desc=title, total=total, unit=" posts", delay=2, mininterval=pause, disable=is_hidden) as progress:
            for number, chunk in enumerate(in_pieces(self.posts, CHUNK_POSTS)):
                if number not in wanted:
                    continue
                rows = self._answer(chunk)
                if self.model and number == 0:  # only the output's first row describes the model
                    rows[0][ORIGIN] = self.model.origin.as_cell()
                yield number, rows
                self.answered += len(chunk)
                progress.update(len(chunk))

    def _answer(self, chunk: list[KeyedPost]) -> list[Row]:
        """Return a row for each post. Where its id is only a row's number, a hash of its text identifies it.

        A new key must also be listed in `output.columns_to_keep`, so that no column of the input can take its name.
        """
        # A blend looks posts up by id in other systems' files, and there a row's number must not pass for an id.
        if self.posts.is_numbered:
            posts = [post for _, post in chunk]
        else:
            posts = [replace(post, id=str(key)) for key, post in chunk]
        rows = []
        for (key, post), answers in zip(chunk, marked_answers(self.predictor, posts, self.decode), strict=True):
            row: Row = {"id": str(key), **post.kept}
            row |= {name: answers[name] for name in (*MARKS, "unread", *self.tasks) if name in answers}
            if self.posts.is_numbered:
                row[HASH] = text_hash(post.text)
            rows.append(row)
        if self.model:
            for row, level in zip(rows, self.model.familiarity(posts, out_of_fold=False).tolist(), strict=True):
                if level in SEEN_MARKS:
                    row[SEEN] = SEEN_MARKS[level]
        return rows

    def _read_chunks(self, paths: list[Path]) -> Iterator[Row]:
        """Yield the rows of all chunks' files. A file that lacks a line is deleted, so that the next run redoes it."""
        for path, size in zip(paths, self._chunk_sizes, strict=True):
            content = path.read_bytes()
            if content.count(b"\n") != size:
                path.unlink()
                raise SixvotesError(f"{path} was damaged, and is removed. Run the command again to answer its rows.")
            yield from self._counting_marks(map(json.loads, content.splitlines()))

    def _counting_marks(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the rows unchanged, and count them into `marks`."""
        for row in rows:
            self.marks.update(mark for mark in MARKS if row.get(mark) is True)
            if SEEN in row:
                self.marks[row[SEEN]] += 1
            yield row


def _remove_job_files(folder: Path) -> None:
    """Remove only the files that a job wrote. The job file goes last, since it says whose the others are.

    `.*.partial` are the scratch files of `files.replacing`, which a process leaves behind if it is killed.
    """
    for path in files_in(folder, _CHUNK_FILES, ".*.partial", _JOB_FILE):
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
