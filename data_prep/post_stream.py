"""Posts for prediction, however many: read once to check and count them, then again to answer them."""

import hashlib
import json
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import SixvotesError
from .columns import find_roles, header_names
from .corpus import Corpus
from .loading import posts_in
from .options import ReadOptions
from .reading.content import STANDARD_INPUT
from .reading.formats import name_of, read_table
from .reading.pieces import read_pieces
from .reading.sources import locate
from .reading.table import MAX_FILE_BYTES, Table

SMALL_FILE_BYTES = 2**18  # read whole

Post = tuple[str, str]  # an id and a text
Part = Callable[[], Iterable[Post]]


@dataclass
class PostStream:
    parts: list[Part]
    total: int
    digest: str  # of every id and text, to tell whether an interrupted job had the same input

    def __iter__(self) -> Iterator[Post]:
        return (post for part in self.parts for post in part())

    @staticmethod
    def of(posts: list[Post]) -> "PostStream":
        return PostStream.checked(lambda: posts)

    @staticmethod
    def checked(part: Part) -> "PostStream":
        total, digest = 0, hashlib.sha256()
        for post in part():
            total += 1
            digest.update(json.dumps(post).encode())
        return PostStream([part], total, digest.hexdigest())


@contextmanager
def stream_posts(sources: Sequence[str], options: ReadOptions, split: str | None = None) -> Iterator[PostStream]:
    """The posts that `read_posts` gives. A fault anywhere in the input is raised here, before any work is done."""
    with TemporaryDirectory() as scratch:
        streams = []
        for number, (part, own_split) in enumerate(found for source in sources for found in locate(source)):
            if isinstance(part, Table):
                streams.append(PostStream.of(_chosen(posts_in(part, own_split, options), split)))
            else:
                path = _rereadable(part, Path(scratch) / str(number))
                streams.append(_stream_file(path, name_of(part), own_split, options, split))
        if not (total := sum(stream.total for stream in streams)):
            raise SixvotesError(f"{', '.join(sources)} has no {split} split. Leave out --split, or name another.")
        digest = hashlib.sha256("".join(stream.digest for stream in streams).encode()).hexdigest()
        yield PostStream([part for stream in streams for part in stream.parts], total, digest)


def _rereadable(path: Path, copy: Path) -> Path:
    """A pipe can be read only once."""
    if str(path) != STANDARD_INPUT and path.is_file():
        return path
    with sys.stdin.buffer if str(path) == STANDARD_INPUT else path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


def _chosen(posts: Corpus, split: str | None) -> list[Post]:
    rows = zip(posts.ids, posts.texts, posts.splits, strict=True)
    return [(key, text) for key, text, own in rows if split in (None, own)]


def _stream_file(path: Path, name: str, own_split: str, options: ReadOptions, split: str | None) -> PostStream:
    size = path.stat().st_size
    if size > SMALL_FILE_BYTES:
        try:
            return PostStream.checked(partial(_posts_in_pieces, path, name, own_split, options, split))
        except SixvotesError as error:
            # The reader of whole files knows more formats and encodings, and has the last word on a fault.
            if size > MAX_FILE_BYTES:
                raise SixvotesError(
                    f"{error} Above {MAX_FILE_BYTES >> 20} MiB, a file must be CSV, JSON Lines, Parquet or plain text."
                ) from None
    table = read_table(path, options, header_names(options), name)
    return PostStream.of(_chosen(posts_in(table, own_split, options), split))


def _posts_in_pieces(path: Path, name: str, own_split: str, options: ReadOptions, split: str | None) -> Iterator[Post]:
    first, done = None, 0
    for table in read_pieces(path, name, options, header_names(options)):
        roles = find_roles(table, options)
        first = first or roles
        if roles != first:
            raise SixvotesError(f"{table.place(0)}: from here on, the rows have other fields than the first rows.")
        if roles.annotator and (roles.id or options.annotator_column):
            raise SixvotesError(f"{name} may have a row per annotator, which must be gathered. Drop that column.")
        posts = posts_in(table, own_split, options)
        if roles.id is None:
            posts.ids[:] = map(str, range(done + 1, done + len(posts) + 1))
        done += len(posts)
        yield from _chosen(posts, split)
    if not done:
        raise SixvotesError(f"{name} has no rows of data.")
