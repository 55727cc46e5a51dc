"""Tokenize posts, split the long ones into segments, and group them into batches with little padding.

A **segment** is whatever the network reads at once, and is one row of a batch. A short post is one segment. What the
segments of a long post are depends on the model's `long_posts`:

    whole    Its **pieces**: equal runs of its tokens, without overlap. See `modeling/pieces_sixvotes.py`.
    windows  Its **windows**: overlapping parts of its text, in an earlier release's model. See `windows.py`.
    cut      Only its beginning.

So every piece is a segment, and "segment" is the word for code that serves all three. The tokenizer is shared between
threads, and its truncation is part of its state, so it is used only while `TOKENIZER_LOCK` is held.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from ...data_prep.posts import Post, Posts
from ...metrics.scheme import Ints
from ...modeling.context_sixvotes import TOKENIZER_LOCK, with_context
from ...modeling.pieces_sixvotes import Pieces
from . import windows
from .segments import Segments

# A batch's budget: the most tokens that it holds, with padding.
CPU_BATCH_TOKENS = 512  # larger batches leave the cache, and are slower
GPU_BATCH_TOKENS = 16_384
FEW_BATCHES = 8  # posts that would fill fewer batches get half the budget; see `distinct_batches`
MOST_SPECIAL_TOKENS = 4  # that any tokenizer adds to a post and its context
# The parts that can go unread, as an answer's `unread` names them.
END_OF_POST = "end of the post"
END_OF_CONTEXT = "end of the context"
WHOLE_CONTEXT = "context"


@dataclass(frozen=True)
class Batch:
    rows: list[int]  # for each row of the arrays, its place among the rows of token ids that `of_ids` was given
    input_ids: Ints  # [batch, tokens]
    attention_mask: Ints  # [batch, tokens]

    @property
    def inputs(self) -> dict[str, Ints]:
        return {"input_ids": self.input_ids, "attention_mask": self.attention_mask}


@dataclass(frozen=True)
class _TokenizedPost(Post):
    """A segment whose tokens are known already. A piece has the whole post's `text`, so only its `token_ids` count."""

    token_ids: Sequence[int] = ()


@dataclass(frozen=True)
class Batcher:
    """Turns posts into a model's input. Training and every back end use it, so all cut a post in the same way."""

    tokenizer: Tokenizer
    max_length: int  # the tokens that the network reads at once, with the context and the special tokens
    pad_id: int
    context_columns: Sequence[str] = ()
    in_windows: bool = False  # under `--long_posts windows`
    pieces: Pieces | None = None  # under `--long_posts whole`. With neither, a long post is cut.
    pads: bool = True  # if False, only segments of equal length share a batch
    least_context: int = 0  # the context keeps so many tokens, however long the post is

    @staticmethod
    def of(
        config: Mapping[str, Any], tokenizer: Tokenizer, max_length: int, pad_id: int, pads: bool = True
    ) -> "Batcher":
        """Build the batcher for a checkpoint, from the content of its `config.json`."""
        return Batcher(
            tokenizer,
            max_length,
            pad_id,
            context_columns=config.get("context_columns", ()),
            in_windows=config.get("long_posts") == "windows",
            pieces=Pieces(**config["pieces"]) if config.get("pieces") else None,
            pads=pads,
            least_context=config.get("least_context", 0),
        )

    @property
    def most_tokens(self) -> int:
        """Return how many tokens of a post are read in all, with the context and the special tokens."""
        return self.pieces.max_tokens if self.pieces else self.max_length

    def encode(self, posts: Posts) -> tuple[list[Encoding], list[list[str]]]:
        """Return each post's tokens, cut to `max_length`, and for each post the parts that were cut off.

        Those parts are END_OF_POST, END_OF_CONTEXT and WHOLE_CONTEXT. A post that fits has an empty list.
        """
        return self._encode(posts, self.max_length)

    def encode_whole(self, posts: Posts) -> tuple[list[Encoding], list[list[str]]]:
        """As `encode`, but cut to `most_tokens`. A post that will be read in pieces is still one row of tokens here."""
        return self._encode(posts, self.most_tokens)

    def _encode(self, posts: Posts, limit: int) -> tuple[list[Encoding], list[list[str]]]:
        contexts = [Post.of(post).context_for(self.context_columns) for post in posts]
        with TOKENIZER_LOCK:
            inputs = []  # for each post, its text, or a pair of its text and what fits of its context
            for post, context in zip(map(Post.of, posts), contexts, strict=True):
                inputs.append(
                    with_context(self.tokenizer, post.text, context, self.max_length, self.least_context, limit)
                )
            self.tokenizer.no_padding()
            self.tokenizer.enable_truncation(limit)
            encodings = self.tokenizer.encode_batch(inputs)
        cut_off = []
        for encoding, context, text_or_pair in zip(encodings, contexts, inputs, strict=True):
            parts = [END_OF_POST] if encoding.overflowing else []
            if context and isinstance(text_or_pair, str):
                parts.append(WHOLE_CONTEXT)
            elif context and text_or_pair[1] != context:
                parts.append(END_OF_CONTEXT)
            cut_off.append(parts)
        return encodings, cut_off

    def unread(self, posts: Posts) -> list[list[str]]:
        """Return for each post the parts of it and of its context that no segment holds."""
        return [self._unread(Post.of(post)) for post in posts]

    def _unread(self, post: Post) -> list[str]:
        # `segments` tokenizes the post too, and doing so twice would slow a small int8 model by 8%. So a short post is
        # judged by its size alone, allowing two tokens for each byte.
        surely_fits = 2 * len(post.text.encode()) + MOST_SPECIAL_TOKENS < self.most_tokens
        if surely_fits and not post.context_for(self.context_columns):
            return []
        _, [cut_off] = self.encode_whole([post])
        if not self.in_windows:
            return cut_off
        # The windows go on to the end of the post, and each has as much of the context as fits.
        of_post = [END_OF_POST] if len(post.text) > windows.MAX_CHARACTERS else []
        of_context = [END_OF_CONTEXT] if set(cut_off) - {END_OF_POST} else []
        return of_post + of_context

    def segments(self, posts: Posts) -> Segments:
        """Split each long post into its pieces or its windows. Any other post is one segment."""
        encodings, cut_off = self.encode_whole(posts)
        by_post: list[Posts] = []
        for post, encoding, cut_parts in zip(map(Post.of, posts), encodings, cut_off, strict=True):
            ids = encoding.ids
            if self.pieces and len(ids) > self.max_length:
                piece_ids = [np.take(ids, positions).tolist() for positions in self.pieces.positions(ids)]
                by_post.append([_TokenizedPost(**vars(post), token_ids=piece) for piece in piece_ids])
            elif self.in_windows and (cut_parts or len(ids) > windows.LONG * self.max_length):
                with TOKENIZER_LOCK:
                    texts = windows.window_texts(post.text, self.tokenizer, self.max_length)
                by_post.append([replace(post, text=text) for text in texts])
            else:
                by_post.append([_TokenizedPost(**vars(post), token_ids=ids)])
        return Segments.of(by_post, are_pieces=bool(self.pieces))

    def distinct_batches(self, posts: Posts, budget: int) -> tuple[list[Batch], list[int]]:
        """Batch posts or segments, with at most `budget` tokens in a batch. A long post is cut to `max_length`.

        Posts with the same tokens share a row, which saves 13% of the tokens of 1,024 ConvAbuse posts. A few posts, as
        in a server, differ more in length, so they get half the budget. With padding, that saves 13 to 19% of the
        tokens of 8 EDOS posts.

        Returns:
            The batches, and for each post the number of its distinct row, which is what the batches' `rows` hold. So
            after `outputs[batch.rows] = ...` for every batch, `outputs[numbers]` has a row for each post, in order.
            The batch of the longest posts comes first, so that workers that share the batches end together.
        """
        numbers: dict[tuple[int, ...], int] = {}  # from a distinct row's token ids to its number
        post_numbers = [numbers.setdefault(self._token_ids(post), len(numbers)) for post in posts]
        if self.pads and sum(map(len, numbers)) < FEW_BATCHES * budget:
            budget //= 2
        batches = list(self.of_ids(list(numbers), budget))
        return batches[::-1], post_numbers

    def _token_ids(self, post: Post | str) -> tuple[int, ...]:
        if isinstance(post, _TokenizedPost):
            return tuple(post.token_ids)
        [encoding], _ = self.encode([post])
        return tuple(encoding.ids)

    def of_ids(self, token_ids: Sequence[Sequence[int]], budget: int) -> Iterator[Batch]:
        """Sort the rows of token ids by length, and yield batches of at most `budget` tokens, padding included.

        A row that exceeds the budget by itself is a batch of its own.
        """
        lengths = list(map(len, token_ids))
        rows: list[int] = []
        for row in sorted(range(len(lengths)), key=lengths.__getitem__):
            is_full = (len(rows) + 1) * lengths[row] > budget
            # The rows come in rising length, so the batch would be padded to this one.
            if rows and (is_full or (not self.pads and lengths[row] != lengths[rows[0]])):
                yield self._padded(rows, token_ids)
                rows = []
            rows.append(row)
        if rows:
            yield self._padded(rows, token_ids)

    def _padded(self, rows: list[int], token_ids: Sequence[Sequence[int]]) -> Batch:
        lengths = np.array([len(token_ids[row]) for row in rows])
        is_token = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        input_ids = np.full(is_token.shape, self.pad_id, dtype=np.int64)
        input_ids[is_token] = np.concatenate([token_ids[row] for row in rows])
        return Batch(rows, input_ids, is_token.astype(np.int64))
