"""Read posts for prediction, however many, without holding them all in memory.

A file is read twice: once to check and count its posts, and again to answer them. Both times it comes in *pieces*,
which are tables of `PIECE_ROWS` rows. The posts must be the same as if the file were read whole. Wherever pieces cannot
ensure that, as when each annotator has a row, the file is read whole after all. One case is not noticed: a row that
repeats an id from an earlier piece and leaves the text blank becomes an empty post of its own.
"""

import hashlib
import json
import logging
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, compress, islice

import numpy as np

from ..errors import SixvotesError
from .labelling import posts_in
from .layouts.columns import find, find_roles, header_names
from .layouts.items import Items
from .loading import items_to_answer
from .options import ReadOptions
from .posts import Post, encodable
from .reading.formats import Content, content_of, read_pieces
from .reading.table import Table, cell_text, is_blank
from .sources import Preparer, Source, locate

logger = logging.getLogger(__name__)

PIECE_ROWS = 1000
_FURTHER_ROWS = "%s: %d rows repeat a post, which is answered once."

KeyedPost = tuple[str, Post]  # an id, and its post


class _RowNumber(str):
    """An id that only counts the rows, so that any other file could have it too. The type is the only mark of that."""


class _NotInPiecesError(Exception):
    """Reading in pieces could give other posts than reading the whole."""


@dataclass
class PostStream:
    """Posts with their ids, which can be gone through any number of times."""

    read: Callable[[], Iterator[KeyedPost]]  # each call starts again from the first post
    total: int
    digest: str  # of every id and post, to tell whether an interrupted job had the same input
    is_numbered: bool  # in at least one source, every id is only a row's number

    def __iter__(self) -> Iterator[KeyedPost]:
        return self.read()

    @staticmethod
    def of(posts: Iterable[KeyedPost]) -> "PostStream":
        """Make a stream that keeps these posts in memory."""
        listed = list(posts)
        return PostStream.counted(listed, listed.__iter__)

    @staticmethod
    def counted(posts: Iterable[KeyedPost], read_again: Callable[[], Iterator[KeyedPost]]) -> "PostStream":
        """Make a stream by going through the `posts` once, without keeping them. `read_again` must give the same."""
        total = 0
        digest = hashlib.sha256()
        is_numbered = True
        for key, post in posts:
            total += 1
            is_numbered &= isinstance(key, _RowNumber)
            fields = [key, post.text, *post.context.items(), *post.annotators, *post.kept.items()]
            digest.update(json.dumps(fields).encode())
        return PostStream(read_again, total, digest.hexdigest(), is_numbered)


@contextmanager
def stream_posts(
    sources: Sequence[str], options: ReadOptions, split: str | None = None, keep: Sequence[str] = ()
) -> Iterator[PostStream]:
    """Open the posts of some sources as one stream. A fault anywhere in them is raised here, before any work is done.

    Args:
        sources: What `--input` names.
        options: How to read them.
        split: The split to keep, if not all.
        keep: The columns whose cells each post carries in `Post.kept`.
    """
    if options.keep_together:
        raise SixvotesError("--keep_together is for training. To repeat a column in the output, pass --keep_columns.")
    with ExitStack() as stack:
        reader = _PostReader(options, split, keep)
        streams = []
        for source in locate(sources, reader.is_known, gold=False):
            if isinstance(source.place, Table):
                streams.append(reader.whole(source.with_split(source.place)))
            else:
                streams.append(reader.stream(stack.enter_context(content_of(source.place, any_size=True)), source))
        if reader.missing_splits:
            name = min(reader.missing_splits)
            raise SixvotesError(f"{', '.join(sources)} has no {name} split. Leave out --split, or name another.")
        missing = [name for name in keep if name not in reader.found]
        if missing:
            raise SixvotesError(f"{', '.join(sources)} has no column {missing[0]!r}. Check --keep_columns.")
        digest = hashlib.sha256("".join(stream.digest for stream in streams).encode()).hexdigest()
        is_numbered = any(stream.is_numbered and stream.total for stream in streams)
        total = sum(stream.total for stream in streams)
        yield PostStream(lambda: chain.from_iterable(streams), total, digest, is_numbered)


class _PostReader(Preparer):
    """Makes a `PostStream` of each source. `split` and `keep` are as in `stream_posts`."""

    def __init__(self, options: ReadOptions, split: str | None, keep: Sequence[str]) -> None:
        super().__init__(options, header_names(options))
        self.split = split
        self.missing_splits = set(split.split(",") if split else ())  # the names that no piece has had so far
        self.keep = keep
        self.found: set[str] = set()  # the names in `keep` that any piece has had so far

    def whole(self, table: Table) -> PostStream:
        """Read a whole table's posts into memory."""
        table = self.prepared(table)
        stream = PostStream.of(self._posts([table]))
        if stream.total < len(table) and not self.split:
            logger.info(_FURTHER_ROWS, table.name, len(table) - stream.total)
        return stream

    def stream(self, content: Content, source: Source) -> PostStream:
        """Check and count a file's posts, in pieces if possible. `content` must stay open while the stream is used."""

        def pieces() -> Iterator[Table]:
            return map(source.with_split, read_pieces(content, self.options, self.is_known, PIECE_ROWS))

        def posts(hashes: "array[int] | None" = None) -> Iterator[KeyedPost]:
            return self._posts(self._prepared_pieces(pieces()), hashes)

        first_pieces = list(islice(pieces(), 2))
        if len(first_pieces) == 1:
            return self.whole(first_pieces[0])
        # A post may be repeated in another piece. The first pass notes a hash of each, which takes only 8 bytes, and
        # later passes skip the repeats. A file without ids gives no hashes, and each of its rows is answered.
        hashes = array("q")
        try:
            stream = PostStream.counted(posts(hashes), posts)
        except _NotInPiecesError:
            return self.whole(source.with_split(next(read_pieces(content, self.options, self.is_known))))
        is_first = np.zeros(len(hashes), dtype=bool)
        is_first[np.unique(hashes, return_index=True)[1]] = True
        if is_first.all():
            return stream
        logger.info(_FURTHER_ROWS, content.name, np.sum(~is_first))
        return replace(stream, read=lambda: compress(posts(), is_first), total=int(is_first.sum()))

    def _posts(self, tables: Iterable[Table], hashes: "array[int] | None" = None) -> Iterator[KeyedPost]:
        """Yield the wanted posts of one source, from its prepared pieces or its one table.

        If `hashes` is given and the source has ids, a hash of each yielded post is appended to it.
        """
        number = 0
        for table in filter(len, tables):
            items = items_to_answer(table, self.options)
            corpus = posts_in(items)
            is_wanted = corpus.in_named_split(self.split) if self.split else np.ones(len(corpus), dtype=bool)
            self.missing_splits -= {name for name in self.missing_splits if corpus.in_named_split(name).any()}
            kept = {name: self._kept_cells(items, name) for name in self.keep}
            for item, (key, post) in enumerate(zip(corpus.ids, corpus.posts, strict=True)):
                number += 1
                # A column of ids may itself only count the rows, from 1 or from 0.
                if not items.row_ids or key in (str(number), str(number - 1)):
                    key = _RowNumber(key if items.row_ids else number)
                if is_wanted[item]:
                    if hashes is not None and items.row_ids:
                        hashes.append(hash((key, corpus.splits[item], *post.text.split())))
                    own = {name: cells[item] for name, cells in kept.items()}
                    yield key, replace(post, kept=own) if own else post

    def _kept_cells(self, items: Items, name: str) -> list[str]:
        """Return each item's cell in a column as text. In JSON Lines, a whole piece may lack the column."""
        if not (titles := find(items.table, name)):
            return [""] * len(items)
        self.found.add(name)
        texts = []
        for cell in items.first(items.table.columns[titles[0]]):
            if isinstance(cell, list | dict):
                cell = json.dumps(cell, ensure_ascii=False, default=str)
            texts.append(encodable(cell_text(cell)))
        return texts

    def _prepared_pieces(self, tables: Iterable[Table]) -> Iterator[Table]:
        """Yield the pieces prepared, or raise `_NotInPiecesError` at the first that cannot be read on its own."""
        first_roles = None
        for table in filter(len, tables):
            try:
                table = self.prepared(table)
                roles = find_roles(table, self.options)
            except SixvotesError:  # such as a field that only later lines have; the whole file decides
                raise _NotInPiecesError from None
            first_roles = first_roles or roles
            # Every piece must have its posts in the same columns, and a post must not be spread over several rows.
            if roles != first_roles or not roles.text or roles.annotator or roles.rows_are:
                raise _NotInPiecesError
            if (roles.id or roles.context) and all(is_blank(table.columns[title][0]) for title in roles.own_titles):
                raise _NotInPiecesError  # the row continues the last post of the piece before
            yield table
        if first_roles is None:  # there are no rows, and reading the whole file reports that
            raise _NotInPiecesError
