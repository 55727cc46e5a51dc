"""Posts as batches of tokens with little padding, long posts in segments, and one forecast from a post's segments."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from ...data_prep.posts import Post, Posts
from ...metrics.scheme import Floats, Ints
from ...modeling.context_sixvotes import TOKENIZER_LOCK, with_context
from ...modeling.pieces_sixvotes import Pieces, odds_weights
from ..answering import Forecasts, Rules

CPU_BATCH_TOKENS = 512  # larger batches leave the cache, and are slower
GPU_BATCH_TOKENS = 16_384
FEW_BATCHES = 8
MOST_SPECIAL_TOKENS = 4
# The parts that can go unread, as an answer's `unread` names them.
END_OF_POST = "end of the post"
END_OF_CONTEXT = "end of the context"
WHOLE_CONTEXT = "context"

# For `--long_posts windows`:
MAX_CHARACTERS = 100_000  # of one post; the rest is cut
LONG = 0.75  # of the length that the model reads; padding could hide a short post in what still fits
SLACK = 2  # tokens: a window that starts inside a word may tokenize differently
SHORTEST_SENTENCE = 5  # tokens: fewer say too little to be judged alone
# Up to a stop and any closing quote, unless it is inside a word or an address. Other scripts' stops need no space.
_SENTENCE = re.compile(
    r"\S.*?(?:[.!?\u2026][\"')\u201d\u2019\u00bb]?(?=\s)|[\u3002\uff01\uff1f\u061f\u06d4\u0964]|$)", re.MULTILINE
)


def _spans(text: str, tokenizer: Tokenizer, max_length: int) -> list[str]:
    """Cut a long text into windows, each of which starts in the middle of the one before.

    Half-size windows and single sentences follow, because harmless padding dilutes them less.
    """
    room = max_length - tokenizer.num_special_tokens_to_add(False)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    offsets = tokenizer.encode(text[:MAX_CHARACTERS], add_special_tokens=False).offsets
    if len(offsets) <= min(LONG * max_length, room):
        return [text]
    full, half = max(room - SLACK, 2), max(room // 2 - SLACK, 2)
    fits = len(offsets) <= room
    windows = [text] if fits else []
    sizes = [half] if fits else [full, half]
    for size in sizes:
        starts = [*range(0, len(offsets) - size, size // 2), max(len(offsets) - size, 0)]
        windows += [text[offsets[start][0] : offsets[min(start + size, len(offsets)) - 1][1]] for start in starts]
    sentences = [sentence for sentence in _SENTENCE.findall(text[:MAX_CHARACTERS]) if sentence != text]
    encoded = zip(sentences, tokenizer.encode_batch(sentences, add_special_tokens=False), strict=True)
    return windows + [sentence for sentence, tokens in encoded if SHORTEST_SENTENCE <= len(tokens) <= full]


@dataclass(frozen=True)
class Segments:
    """What the network reads of some posts: a short post as it is, and a long one as its pieces or windows."""

    posts: Posts  # every segment, as a post
    bounds: Ints  # where each post's segments start, and where the last one's end
    by_odds: bool = False  # for the pieces of a post that is read whole; or else the most alarming window answers

    @staticmethod
    def of(by_post: Sequence[Posts], by_odds: bool = False) -> "Segments":
        posts = [segment for segments in by_post for segment in segments]
        return Segments(posts, np.cumsum([0, *map(len, by_post)]), by_odds)

    @property
    def none_split(self) -> bool:
        return len(self.posts) == len(self.bounds) - 1

    def weights(self, forecasts: Forecasts, rules: Rules, task: str) -> Floats:
        """Return each segment's weight in its post's forecast. If no label is known to be harmless, all are equal."""
        definition, weights = rules[task].task, np.ones(len(self.posts))
        leader = definition.parent if definition.parent and definition.parent in rules else task
        if self.by_odds and definition.can_flag:
            weights = odds_weights(forecasts[task].shares[:, definition.harmless_column])
        elif not self.by_odds and (column := rules[leader].window_column) is not None:
            harmless, weights = forecasts[leader].shares[:, column], np.zeros(len(self.posts))
            weights[[start + harmless[start:end].argmin() for start, end in pairwise(self.bounds)]] = 1
        return weights / np.repeat(self.sums(weights), np.diff(self.bounds))

    def sums(self, values: Floats) -> Floats:
        """Add up a row for each segment into a row for each post."""
        return np.add.reduceat(values, self.bounds[:-1])

    def combine(self, forecasts: Forecasts, rules: Rules) -> Forecasts:
        if self.none_split:
            return forecasts
        combined = {}
        for name, forecast in forecasts.items():
            weights = self.weights(forecasts, rules, name)[:, None]
            parts = {key: part for key, part in vars(forecast).items() if part is not None and key != "panels"}
            means: dict[str, Any] = {key: self.sums(weights * part).clip(0, 1) for key, part in parts.items()}
            combined[name] = replace(forecast.take(self.bounds[:-1]), **means)
        return combined


@dataclass(frozen=True)
class Batch:
    rows: list[int]  # each text's place among those given
    input_ids: Ints
    attention_mask: Ints

    @property
    def inputs(self) -> dict[str, Ints]:
        return {"input_ids": self.input_ids, "attention_mask": self.attention_mask}


@dataclass(frozen=True)
class _Tokenized(Post):
    """A post with the tokens that the network reads at once: all of them, or those of one piece."""

    tokens: tuple[int, ...] = ()


def _pieces_of(post: Post, whole: Encoding, pieces: Pieces) -> Posts:
    ids = whole.ids
    by_piece = [tuple(ids[place] for place in places) for places in pieces.positions(ids)]
    return [_Tokenized(**vars(post), tokens=tokens) for tokens in by_piece]


@dataclass(frozen=True)
class Batcher:
    tokenizer: Tokenizer
    max_length: int
    pad_id: int
    context_columns: Sequence[str] = ()
    in_windows: bool = False
    pieces: Pieces | None = None  # if long posts are read whole
    pads: bool = True  # or else only posts of one length share a batch
    least_context: int = 0  # tokens that no post takes from its context

    @staticmethod
    def of(
        config: Mapping[str, Any], tokenizer: Tokenizer, max_length: int, pad_id: int, pads: bool = True
    ) -> "Batcher":
        pieces = Pieces(**config["pieces"]) if config.get("pieces") else None
        in_windows = config.get("long_posts") == "windows"
        context_columns = config.get("context_columns", ())
        least_context = config.get("least_context", 0)
        return Batcher(tokenizer, max_length, pad_id, context_columns, in_windows, pieces, pads, least_context)

    @property
    def most_tokens(self) -> int:
        """Return how many tokens of a post the network takes, with the context and the special ones."""
        return self.pieces.max_tokens if self.pieces else self.max_length

    def segments(self, posts: Posts) -> Segments:
        """Split each long post in the model's way. Any other post is its own one segment."""
        by_post: list[Posts] = []
        for post, encoding, unread in zip(map(Post.of, posts), *self.encode_whole(posts), strict=True):
            if self.pieces and len(encoding) > self.max_length:
                by_post.append(_pieces_of(post, encoding, self.pieces))
            elif self.in_windows and (unread or len(encoding) > LONG * self.max_length):
                with TOKENIZER_LOCK:
                    spans = _spans(post.text, self.tokenizer, self.max_length)
                by_post.append([replace(post, text=span) for span in spans])
            else:
                by_post.append([_Tokenized(**vars(post), tokens=tuple(encoding.ids))])
        return Segments.of(by_post, by_odds=bool(self.pieces))

    def unread(self, posts: Posts) -> list[list[str]]:
        """Return for each post the parts of it and of its context that are never read."""
        return [self._unread(Post.of(post)) for post in posts]

    def _unread(self, post: Post) -> list[str]:
        surely_fits = 2 * len(post.text.encode()) + MOST_SPECIAL_TOKENS < self.most_tokens
        if surely_fits and not post.context_for(self.context_columns):  # which spares most posts a second tokenizing
            return []
        _, [parts] = self.encode_whole([post])
        if not self.in_windows:
            return parts
        # The windows go on to the end of the post, and each has as much of the context as fits.
        of_post = [END_OF_POST] if len(post.text) > MAX_CHARACTERS else []
        of_context = [END_OF_CONTEXT] if set(parts) - {END_OF_POST} else []
        return of_post + of_context

    def encode(self, posts: Posts) -> tuple[list[Encoding], list[list[str]]]:
        """Return each post's tokens, cut to what the model reads at once, and the parts that were cut off."""
        return self._encode(posts, self.max_length)

    def encode_whole(self, posts: Posts) -> tuple[list[Encoding], list[list[str]]]:
        """As `encode`, but a model that reads in pieces gets the tokens of all its pieces."""
        return self._encode(posts, self.most_tokens)

    def _encode(self, posts: Posts, limit: int) -> tuple[list[Encoding], list[list[str]]]:
        pairs = [(post.text, post.context_for(self.context_columns)) for post in map(Post.of, posts)]
        with TOKENIZER_LOCK:
            kept = [with_context(self.tokenizer, *pair, self.max_length, self.least_context, limit) for pair in pairs]
            self.tokenizer.no_padding()
            self.tokenizer.enable_truncation(limit)
            encodings = self.tokenizer.encode_batch(kept)
        cut_off = []
        for encoding, (_, context), texts in zip(encodings, pairs, kept, strict=True):
            parts = [END_OF_POST] if encoding.overflowing else []
            if context and isinstance(texts, str):
                parts.append(WHOLE_CONTEXT)
            elif context and texts[1] != context:
                parts.append(END_OF_CONTEXT)
            cut_off.append(parts)
        return encodings, cut_off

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
