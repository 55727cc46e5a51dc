"""Texts as batches of token ids with little padding, for any back end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Encoding, Tokenizer

from ...metrics.scheme import Ints

CPU_BATCH_TOKENS = 512  # larger batches leave the cache, and are slower
GPU_BATCH_TOKENS = 16_384


@dataclass(frozen=True)
class Batch:
    rows: list[int]  # each text's place among those given
    input_ids: Ints
    attention_mask: Ints


@dataclass(frozen=True)
class Batcher:
    tokenizer: Tokenizer
    max_length: int
    pad_id: int

    def encode(self, texts: Sequence[str]) -> list[Encoding]:
        # Set at each call, because transformers changes both on a tokenizer that it shares.
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(self.max_length)
        encodings: list[Encoding] = self.tokenizer.encode_batch(list(texts))
        return encodings

    def truncated(self, texts: Sequence[str]) -> list[bool]:
        return [bool(encoding.overflowing) for encoding in self.encode(texts)]

    def batches(self, texts: Sequence[str], budget: int) -> Iterator[Batch]:
        return self.of_ids([encoding.ids for encoding in self.encode(texts)], budget)

    def of_ids(self, encoded: Sequence[Sequence[int]], budget: int) -> Iterator[Batch]:
        """Rows of similar length, with at most `budget` tokens together, padding included."""
        rows: list[int] = []
        for row in sorted(range(len(encoded)), key=lambda row: len(encoded[row])):
            if rows and (len(rows) + 1) * len(encoded[row]) > budget:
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
