"""Posts for prediction, however many: read once to check and count them, then again to answer them."""

import hashlib
import json
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import SixvotesError
from .corpus import Corpus
from .layouts.columns import find_roles, header_names
from .loading import posts_in
from .options import ReadOptions
from .reading.content import STANDARD_INPUT
from .reading.formats import name_of, read_table
from .reading.pieces import read_pieces
from .reading.table import MAX_FILE_BYTES, Table
from .sources import locate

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
    """A fault anywhere in the input is raised here, before any work is done."""
    with TemporaryDirectory() as scratch:
        streams = []
        for number, (part, own_split) in enumerate(found for source in sources for found in locate(source)):
            if isinstance(part, Table):
                streams.append(PostStream.of(list(_posts([part], own_split, options, split))))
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


def _rows(tables: Iterable[Table], own_split: str, options: ReadOptions) -> Iterator[tuple[str | None, str, str]]:
    """Any id, the text and the split. Among bare texts, a blank line before the last is an empty post."""
    waiting = 0
    for table in tables:
        is_bare = len(table.columns) == 1
        posts = posts_in(table, own_split, options) if len(table) else Corpus([], [], [], [])
        if not is_bare or not (table.blanks or waiting):
            has_ids = any("id" in file["columns"] for file in posts.files)
            yield from zip(posts.ids if has_ids else [None] * len(posts), posts.texts, posts.splits, strict=True)
            continue
        texts = dict(zip(table.numbers, posts.texts, strict=True))
        for number in sorted(texts | table.blanks):
            if number in texts or table.blanks[number]:
                yield from repeat((None, "", own_split), waiting)
                yield None, texts.get(number, ""), own_split
                waiting = 0
            else:
                waiting += 1


def _posts(tables: Iterable[Table], own_split: str, options: ReadOptions, split: str | None) -> Iterator[Post]:
    for number, (key, text, own) in enumerate(_rows(tables, own_split, options), 1):
        if split in (None, own):
            yield key or str(number), text


def _stream_file(path: Path, name: str, own_split: str, options: ReadOptions, split: str | None) -> PostStream:
    size = path.stat().st_size
    if size > SMALL_FILE_BYTES:
        try:
            return PostStream.checked(lambda: _posts(_alike_pieces(path, name, options), own_split, options, split))
        except SixvotesError as error:
            # The reader of whole files knows more formats and encodings, and has the last word on a fault.
            if size > MAX_FILE_BYTES:
                raise SixvotesError(
                    f"{error} Above {MAX_FILE_BYTES >> 20} MiB, a file must be CSV, JSON Lines, Parquet or plain text."
                ) from None
    table = read_table(path, options, header_names(options), name)
    return PostStream.of(list(_posts([table], own_split, options, split)))


def _alike_pieces(path: Path, name: str, options: ReadOptions) -> Iterator[Table]:
    """Raises where reading in pieces could give other posts than reading the whole."""
    first = None
    for table in read_pieces(path, name, options, header_names(options)):
        if len(table):
            roles = find_roles(table, options)
            first = first or roles
            if roles != first:
                raise SixvotesError(f"{table.place(0)}: from here on, the rows have other fields than the first rows.")
            if roles.annotator and (roles.id or options.annotator_column):
                raise SixvotesError(f"{name} may have a row per annotator, which must be gathered. Drop that column.")
        yield table
    if first is None:
        raise SixvotesError(f"{name} has no rows of data.")
