"""Posts as batches of token ids with little padding, for any back end."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from ...data_prep.posts import Post, Posts
from ...metrics.scheme import Ints
from ...modeling.context_sixvotes import with_context
from ...modeling.pieces_sixvotes import Pieces
from ..windows import LONG, MAX_CHARACTERS, Windows, spans

CPU_BATCH_TOKENS = 512  # larger batches leave the cache, and are slower
GPU_BATCH_TOKENS = 16_384
FEW_BATCHES = 8
MOST_SPECIAL_TOKENS = 4


@dataclass(frozen=True)
class Batch:
    rows: list[int]  # each text's place among those given
    input_ids: Ints
    attention_mask: Ints


@dataclass(frozen=True)
class _Tokenized(Post):
    """A post that fits the model, with the tokens that were made to find that out."""

    tokens: tuple[int, ...] = ()


@dataclass(frozen=True)
class Batcher:
    tokenizer: Tokenizer
    max_length: int
    pad_id: int
    context_columns: Sequence[str] = ()
    in_windows: bool = False
    pieces: Pieces | None = None  # if long posts are read whole
    pads: bool = True  # or else only posts of one length share a batch

    @staticmethod
    def of(
        config: Mapping[str, Any], tokenizer: Tokenizer, max_length: int, pad_id: int, pads: bool = True
    ) -> "Batcher":
        pieces = Pieces(**config["pieces"]) if config.get("pieces") else None
        in_windows = config.get("long_posts") == "windows"
        return Batcher(tokenizer, max_length, pad_id, config.get("context_columns", ()), in_windows, pieces, pads)

    def windows(self, posts: Posts) -> Windows:
        if self.pieces:
            return self._in_pieces(posts, self.pieces)
        if not self.in_windows:
            return Windows.whole(posts)
        by_post: list[Posts] = []
        for post, encoding, is_cut in zip(map(Post.of, posts), *self.encode(posts), strict=True):
            if is_cut or len(encoding) > LONG * self.max_length:
                by_post.append([replace(post, text=span) for span in spans(post.text, self.tokenizer, self.max_length)])
            else:
                by_post.append([_Tokenized(**vars(post), tokens=tuple(encoding.ids))])
        return Windows.of(by_post)

    def _in_pieces(self, posts: Posts, pieces: Pieces) -> Windows:
        """Split each long post into pieces. A post that needs pieces has no room for its context."""
        by_post = []
        for post, encoding in zip(map(Post.of, posts), self.encode(posts)[0], strict=True):
            if not encoding.overflowing:
                by_post.append([_Tokenized(**vars(post), tokens=tuple(encoding.ids))])
                continue
            [whole], _ = replace(self, max_length=pieces.max_tokens).encode([post.text])
            ids, offsets, parts = whole.ids, whole.offsets, []
            for places in pieces.positions(len(ids)):
                first, last = places[pieces.before], places[-1 - pieces.after]
                text = post.text[offsets[first][0] : offsets[last][1]]
                parts.append(_Tokenized(text, annotators=post.annotators, tokens=tuple(ids[place] for place in places)))
            by_post.append(parts)
        return Windows.of(by_post, by_odds=True)

    def truncated(self, posts: Posts) -> list[bool]:
        """Return whether some of each post, or of its context, is never read."""
        return [self._is_truncated(Post.of(post)) for post in posts]

    def _is_truncated(self, post: Post) -> bool:
        limit = self.max_length
        if not post.context_for(self.context_columns):
            if self.in_windows:
                return len(post.text) > MAX_CHARACTERS
            limit = self.pieces.max_tokens if self.pieces else limit
            if 2 * len(post.text.encode()) + MOST_SPECIAL_TOKENS < limit:  # which spares most posts a second tokenizing
                return False
        _, [is_cut] = replace(self, max_length=limit).encode([post])
        return is_cut

    def encode(self, posts: Posts) -> tuple[list[Encoding], list[bool]]:
        """Return each post's tokens, and whether the post or its context was cut."""
        whole = [(post.text, post.context_for(self.context_columns)) for post in map(Post.of, posts)]
        fitted = [with_context(self.tokenizer, *pair, self.max_length) for pair in whole]
        # Set at each call, because transformers changes both on a tokenizer that it shares.
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(self.max_length)
        encodings = self.tokenizer.encode_batch(fitted)
        is_cut = []
        for encoding, (text, context), kept in zip(encodings, whole, fitted, strict=True):
            is_cut.append(bool(encoding.overflowing or (context and kept != (text, context))))
        return encodings, is_cut

    def batches(self, posts: Posts, budget: int) -> Iterator[Batch]:
        return self.of_ids([encoding.ids for encoding in self.encode(posts)[0]], budget)

    def distinct_batches(self, posts: Posts, budget: int) -> tuple[list[Batch], list[int]]:
        """Return batches in which posts with the same tokens share a row, and each post's row."""
        encodings = iter(self.encode([post for post in posts if not isinstance(post, _Tokenized)])[0])
        tokens = (post.tokens if isinstance(post, _Tokenized) else tuple(next(encodings).ids) for post in posts)
        distinct: dict[tuple[int, ...], int] = {}
        rows = [distinct.setdefault(ids, len(distinct)) for ids in tokens]
        if self.pads and sum(map(len, distinct)) < FEW_BATCHES * budget:
            budget //= 2  # with so few posts, as in a server, a batch's lengths lie far apart
        return list(self.of_ids(list(distinct), budget))[::-1], rows  # the longest first, so the cores end together

    def of_ids(self, encoded: Sequence[Sequence[int]], budget: int) -> Iterator[Batch]:
        """Yield batches of rows of similar length, each with at most `budget` tokens, padding included."""
        rows: list[int] = []
        for row in sorted(range(len(encoded)), key=lambda row: len(encoded[row])):
            length = len(encoded[row])
            if rows and ((len(rows) + 1) * length > budget or not (self.pads or length == len(encoded[rows[0]]))):
                yield self._padded(rows, encoded)
                rows = []
            rows.append(row)
        if rows:
            yield self._padded(rows, encoded)

    def _padded(self, rows: list[int], encoded: Sequence[Sequence[int]]) -> Batch:
        lengths = np.array([len(encoded[row]) for row in rows])
        mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        input_ids = np.full(mask.shape, self.pad_id, dtype=np.int64)
        input_ids[mask] = [token for row in rows for token in encoded[row]]
        return Batch(rows, input_ids, mask.astype(np.int64))
