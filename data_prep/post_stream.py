"""Posts for prediction, however many: read once to check and count them, then again to answer them."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice, repeat
from typing import Any

from ..errors import SixvotesError
from .corpus import Corpus
from .layouts.columns import find, find_roles, header_names
from .loading import items_in, posts_in
from .options import ReadOptions
from .posts import Post, encodable
from .reading.content import Content, content_of
from .reading.formats import read_pieces
from .reading.table import Table, cell_text
from .sources import locate, preparation

PIECE_ROWS = 1000

KeyedPost = tuple[str, Post]  # with its id
Part = Callable[[], Iterable[KeyedPost]]


class _RowNumber(str):
    """An id that any other file could have too."""


class _NotInPiecesError(Exception):
    """Reading in pieces could give other posts than reading the whole."""


@dataclass
class PostStream:
    parts: list[Part]
    total: int
    digest: str  # of every id and post, to tell whether an interrupted job had the same input
    is_numbered: bool  # every id is only a row's number

    def __iter__(self) -> Iterator[KeyedPost]:
        return (post for part in self.parts for post in part())

    @staticmethod
    def of(posts: Iterable[KeyedPost]) -> "PostStream":
        return PostStream.checked(list(posts).__iter__)

    @staticmethod
    def checked(part: Part) -> "PostStream":
        total, digest, is_numbered = 0, hashlib.sha256(), True
        for key, post in part():
            total, is_numbered = total + 1, is_numbered and isinstance(key, _RowNumber)
            digest.update(
                json.dumps([key, post.text, *post.context.items(), *post.annotators, *post.kept.items()]).encode()
            )
        return PostStream([part], total, digest.hexdigest(), is_numbered)


@contextmanager
def stream_posts(
    sources: Sequence[str], options: ReadOptions, split: str | None = None, keep: Sequence[str] = ()
) -> Iterator[PostStream]:
    """A fault anywhere in the input is raised here, before any work is done. Posts carry the columns to `keep`."""
    with ExitStack() as stack:
        reader = _Reader(options, split, preparation(options, header_names(options)), keep)
        streams = [
            PostStream.of(reader.posts([reader.prepare(part)], own_split))
            if isinstance(part, Table)
            else reader.stream(stack.enter_context(content_of(part, any_size=True)), own_split)
            for part, own_split in locate(sources, header_names(options), gold=False)
        ]
        if not (total := sum(stream.total for stream in streams)):
            raise SixvotesError(f"{', '.join(sources)} has no {split} split. Leave out --split, or name another.")
        if missing := [name for name in keep if name not in reader.found]:
            raise SixvotesError(f"{', '.join(sources)} has no column {missing[0]!r}. Check --keep_columns.")
        digest = hashlib.sha256("".join(stream.digest for stream in streams).encode()).hexdigest()
        parts = [part for stream in streams for part in stream.parts]
        yield PostStream(parts, total, digest, any(stream.is_numbered and stream.total for stream in streams))


def _as_text(cell: Any) -> str:
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else cell_text(cell)


@dataclass
class _Reader:
    options: ReadOptions
    split: str | None
    prepare: Callable[[Table], Table]
    keep: Sequence[str]
    found: set[str] = field(default_factory=set)  # of those, since a field may be missing from many lines

    def stream(self, content: Content, own_split: str) -> PostStream:
        def pieces(size: int | None) -> Iterator[Table]:
            return read_pieces(content, self.options, header_names(self.options), size)

        tables = list(islice(pieces(PIECE_ROWS), 2))
        if len(tables) > 1:
            with suppress(_NotInPiecesError):
                return PostStream.checked(lambda: self.posts(self._alike(pieces(PIECE_ROWS)), own_split))
            tables = list(pieces(None))
        return PostStream.of(self.posts(map(self.prepare, tables), own_split))

    def posts(self, tables: Iterable[Table], own_split: str) -> Iterator[KeyedPost]:
        for number, (key, post, is_wanted) in enumerate(self._rows(tables, own_split), 1):
            if is_wanted:
                yield key if key and key not in (str(number), str(number - 1)) else _RowNumber(key or number), post

    def _rows(self, tables: Iterable[Table], own_split: str) -> Iterator[tuple[str | None, Post, bool]]:
        """Among bare texts, a blank line before the last is an empty post."""
        waiting, [is_wanted] = 0, self._wanted(Corpus([""], [""], [""], [own_split]))
        empty = Post("", kept=dict.fromkeys(self.keep, ""))
        for table in tables:
            found, kept = self._read(table, own_split) if len(table) else (Corpus([], [], [], []), [])
            if len(table.columns) > 1 or not (table.blanks or waiting):
                has_ids = any("id" in file["columns"] for file in found.files)
                yield from zip(found.ids if has_ids else [None] * len(found), kept, self._wanted(found), strict=True)
                continue
            posts = dict(zip(table.numbers, kept, strict=True))
            for number in sorted(posts | table.blanks):
                if number in posts or table.blanks[number]:
                    yield from repeat((None, empty, is_wanted), waiting)
                    yield None, posts.get(number, empty), is_wanted
                    waiting = 0
                else:
                    waiting += 1

    def _read(self, table: Table, own_split: str) -> tuple[Corpus, list[Post]]:
        items = items_in(table, self.options)
        corpus, columns = posts_in(items, own_split), {}
        for name in self.keep:
            if titles := find(table, name):
                self.found.add(name)
            cells = items.first(table.columns[titles[0]]) if titles else [None] * len(corpus)
            columns[name] = [encodable(_as_text(cell)) for cell in cells]
        if not columns:
            return corpus, corpus.posts
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return corpus, [replace(post, kept=row) for post, row in zip(corpus.posts, rows, strict=True)]

    def _wanted(self, posts: Corpus) -> list[bool]:
        return list(posts.in_part(self.split)) if self.split else [True] * len(posts)

    def _alike(self, tables: Iterable[Table]) -> Iterator[Table]:
        first = None
        for table in tables:
            if len(table):
                try:
                    roles = find_roles(table := self.prepare(table), self.options)
                except SixvotesError:  # such as a field that only later lines have; the whole file decides
                    raise _NotInPiecesError from None
                first = first or roles
                if (
                    roles != first
                    or not roles.text
                    or (roles.annotator and (roles.id or self.options.annotator_column))
                ):
                    raise _NotInPiecesError
            yield table
        if first is None:
            raise _NotInPiecesError
