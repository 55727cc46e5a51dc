"""A prediction job. Each finished chunk of posts is a file, so an interrupted job goes on where it stopped.

The job's file and its messages call a chunk a window. That has nothing to do with the windows of a long post.
"""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tqdm import tqdm

from ...data_prep.post_stream import KeyedPost, PostStream
from ...data_prep.posts import text_hash
from ...data_prep.predictions.flat import HASH, MARKS
from ...data_prep.reading.table import in_pieces
from ...errors import SixvotesError
from ...files import to_json, write_json, write_text
from ..checkpoints import read_object
from ..predictor import CHUNK_POSTS, Predictor, marked_answers
from .shards import Shard

logger = logging.getLogger(__name__)

Row = dict[str, Any]
_JOB_FILE = "job.json"


@dataclass
class Job:
    predictor: Predictor
    posts: PostStream
    tasks: list[str]
    decode: str
    answered: int = 0  # by this process, this time

    def rows(self) -> Iterator[Row]:
        """Yield the rows in input order, as they are answered."""
        return (row for _, rows in self._answered_chunks(lambda number: True, Shard()) for row in rows)

    @contextmanager
    def stored_rows(self, output: Path | None, model: str, shard: Shard, restart: bool) -> Iterator[Iterator[Row]]:
        """Answer what is missing, and give the first process every row. The chunks stay until the block succeeds.

        The caller holds the lock on `output`.
        """
        with ExitStack() as stack:
            folder = Path()
            if shard.rank == 0:
                folder = Path(f"{output}.partial" if output else stack.enter_context(TemporaryDirectory()))
                folder.mkdir(exist_ok=True)
                stack.callback(_remove_if_empty, folder)
                self._start_or_resume(folder, model, restart)
            folder = Path(shard.from_first(str(folder)))
            if not (folder / _JOB_FILE).is_file():
                raise SixvotesError(f"Process {shard.rank} cannot see {folder}. Put --output on a shared disk.")
            paths = [folder / f"{number:07}.jsonl" for number in range(len(self._chunk_sizes()))]
            missing = [number for number, path in enumerate(paths) if not path.exists()]
            assigned = set(shard.from_first(missing)[shard.rank :: shard.count])
            if len(missing) < len(paths):
                logger.info(
                    "Resuming: %d of %d windows are already in %s.", len(paths) - len(missing), len(paths), folder
                )
            with ThreadPoolExecutor(1) as writer:  # while the model answers the next chunk
                written = writer.submit(lambda: None)
                for number, rows in self._answered_chunks(assigned.__contains__, shard):
                    written.result()
                    written = writer.submit(_write, paths[number], rows)
                written.result()
            shard.from_first(None)
            yield self._read(paths if shard.rank == 0 else [])
            if shard.rank == 0:
                _remove_job_files(folder)

    def _start_or_resume(self, folder: Path, model: str, restart: bool) -> None:
        job = {
            "input": self.posts.digest,
            "model": model,
            "tasks": self.tasks,
            "decode": self.decode,
            "window": CHUNK_POSTS,
        }
        stored = read_object(folder / _JOB_FILE)
        if stored == job:
            return
        if any(folder.glob("[0-9]*.jsonl")) and not restart:
            changed = next(key for key in job if stored.get(key) != job[key])
            raise SixvotesError(
                f"{folder} holds an interrupted job with another {changed}. Repeat that job's command to finish it, "
                "or pass --overwrite to start again."
            )
        _remove_job_files(folder)
        write_json(folder / _JOB_FILE, job)

    def _chunk_sizes(self) -> list[int]:
        return [min(CHUNK_POSTS, self.posts.total - start) for start in range(0, self.posts.total, CHUNK_POSTS)]

    def _answered_chunks(self, is_wanted: Callable[[int], bool], shard: Shard) -> Iterator[tuple[int, list[Row]]]:
        total = sum(size for number, size in enumerate(self._chunk_sizes()) if is_wanted(number))
        pause = 0.1 if sys.stderr.isatty() else 30  # in a log file, frequent redraws would bury other lines
        title = f"Process 1 of {shard.count}" if shard.count > 1 else "Predicting"
        with tqdm(desc=title, total=total, unit=" posts", delay=2, mininterval=pause, disable=shard.rank > 0) as bar:
            for number, chunk in enumerate(_read_ahead(in_pieces(self.posts, CHUNK_POSTS))):
                if is_wanted(number):
                    yield number, self._answer(chunk)
                    self.answered += len(chunk)
                    bar.update(len(chunk))

    def _answer(self, chunk: list[KeyedPost]) -> list[Row]:
        posts = [post if self.posts.is_numbered else replace(post, id=str(key)) for key, post in chunk]
        rows = []
        for (key, post), answer in zip(chunk, marked_answers(self.predictor, posts, self.decode), strict=True):
            source = {HASH: text_hash(post.text)} if self.posts.is_numbered else {}
            wanted = {name: answer[name] for name in (*MARKS, *self.tasks) if name in answer}
            rows.append({"id": str(key), **post.kept, **wanted, **source})
        return rows

    def _read(self, paths: list[Path]) -> Iterator[Row]:
        for path, size in zip(paths, self._chunk_sizes(), strict=False):
            content = path.read_bytes()
            if content.count(b"\n") != size:
                path.unlink()
                raise SixvotesError(f"{path} was damaged, and is removed. Run the command again to answer its rows.")
            yield from map(json.loads, content.splitlines())


def _read_ahead(chunks: Iterator[list[KeyedPost]]) -> Iterator[list[KeyedPost]]:
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(lambda: next(chunks, None))
        while chunk := coming.result():
            coming = reader.submit(lambda: next(chunks, None))
            yield chunk


def _write(path: Path, rows: list[Row]) -> None:
    write_text(path, "".join(to_json(row, indent=None) + "\n" for row in rows))


def _remove_job_files(folder: Path) -> None:
    """Remove only the files that a job wrote. The job file goes last, since it says whose the others are."""
    for path in [*folder.glob("[0-9]*.jsonl"), *folder.glob(".*.partial"), *folder.glob(_JOB_FILE)]:
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
