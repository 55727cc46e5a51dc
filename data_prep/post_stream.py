"""Posts for prediction, however many: read once to check and count them, then again to answer them."""

import hashlib
import json
import logging
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import compress, islice
from typing import Any

import numpy as np

from ..errors import SixvotesError
from .labelling import posts_in
from .layouts.columns import find, find_roles, header_names
from .layouts.items import Items
from .loading import items_to_answer
from .options import ReadOptions
from .posts import Post, encodable
from .reading.content import Content, content_of
from .reading.formats import read_pieces, read_whole
from .reading.table import Table, cell_text
from .sources import Source, locate, preparation

logger = logging.getLogger(__name__)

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
    if options.keep_together:
        raise SixvotesError("--keep_together is for training. To repeat a column in the output, pass --keep_columns.")
    with ExitStack() as stack:
        reader = _Reader(options, split, preparation(options, header_names(options)), keep)
        streams = [
            reader.whole([source.with_split(source.place)])
            if isinstance(source.place, Table)
            else reader.stream(stack.enter_context(content_of(source.place, any_size=True)), source)
            for source in locate(sources, header_names(options), gold=False)
        ]
        if not (total := sum(stream.total for stream in streams)):
            raise SixvotesError(f"{', '.join(sources)} has no {split} split. Leave out --split, or name another.")
        if missing := [name for name in keep if name not in reader.found]:
            raise SixvotesError(f"{', '.join(sources)} has no column {missing[0]!r}. Check --keep_columns.")
        digest = hashlib.sha256("".join(stream.digest for stream in streams).encode()).hexdigest()
        parts = [part for stream in streams for part in stream.parts]
        yield PostStream(parts, total, digest, any(stream.is_numbered and stream.total for stream in streams))


def _log_further_rows(name: str, count: int) -> None:
    logger.info("%s: %d rows repeat a post, which is answered once.", name, count)


def _as_text(cell: Any) -> str:
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else cell_text(cell)


@dataclass
class _Reader:
    options: ReadOptions
    split: str | None
    prepare: Callable[[Table], Table]
    keep: Sequence[str]
    found: set[str] = field(default_factory=set)  # of those, since a field may be missing from many lines

    def stream(self, content: Content, source: Source) -> PostStream:
        is_known = header_names(self.options)

        def pieces() -> Iterator[Table]:
            return map(source.with_split, read_pieces(content, self.options, is_known, PIECE_ROWS))

        if not (tables := list(islice(pieces(), 2)))[1:]:
            return self.whole(tables)
        with suppress(_NotInPiecesError):
            return self._each_post_once(lambda: self._prepared_pieces(pieces()), content.name)
        return self.whole(list(map(source.with_split, read_whole(content, self.options, is_known))))

    def _each_post_once(self, pieces: Callable[[], Iterator[Table]], name: str) -> PostStream:
        """A post's rows may lie in different pieces. A hash of 8 bytes finds them with little memory."""
        hashes = array("q")
        stream = PostStream.checked(lambda: self._posts(pieces(), hashes.append))
        is_first = np.zeros(len(hashes), dtype=bool)
        is_first[np.unique(hashes, return_index=True)[1]] = True
        if is_first.all():
            return replace(stream, parts=[lambda: self._posts(pieces())])
        _log_further_rows(name, int(np.sum(~is_first)))
        return replace(stream, parts=[lambda: compress(self._posts(pieces()), is_first)], total=int(is_first.sum()))

    def whole(self, tables: list[Table]) -> PostStream:
        table = self.prepare(tables[0])
        stream = PostStream.of(self._posts([table]))
        if stream.total < len(table) and not self.split:
            _log_further_rows(table.name, len(table) - stream.total)
        return stream

    def _posts(self, tables: Iterable[Table], note: Callable[[int], object] = int) -> Iterator[KeyedPost]:
        """`note` gets a hash for each post that has an id."""
        number = 0
        for table in (table for table in tables if len(table)):
            items = items_to_answer(table, self.options)
            corpus = posts_in(items)
            is_wanted = corpus.in_named_split(self.split) if self.split else np.ones(len(corpus), dtype=bool)
            kept = {name: self._kept_cells(items, name) for name in self.keep}
            for item, (key, post) in enumerate(zip(corpus.ids, corpus.posts, strict=True)):
                number += 1
                if not corpus.has_ids or key in (str(number), str(number - 1)):
                    key = _RowNumber(key if corpus.has_ids else number)
                if is_wanted[item]:
                    if corpus.has_ids:
                        note(hash((key, corpus.splits[item], *post.text.split())))
                    yield key, replace(post, kept={name: cells[item] for name, cells in kept.items()}) if kept else post

    def _kept_cells(self, items: Items, name: str) -> list[str]:
        if not (titles := find(items.table, name)):
            return [""] * len(items)
        self.found.add(name)
        return [encodable(_as_text(cell)) for cell in items.first(items.table.columns[titles[0]])]

    def _prepared_pieces(self, tables: Iterable[Table]) -> Iterator[Table]:
        first = None
        for table in tables:
            if len(table):
                try:
                    roles = find_roles(table := self.prepare(table), self.options)
                except SixvotesError:  # such as a field that only later lines have; the whole file decides
                    raise _NotInPiecesError from None
                first = first or roles
                if roles != first or not roles.text or roles.annotator or roles.row_mode:
                    raise _NotInPiecesError
            yield table
        if first is None:
            raise _NotInPiecesError
