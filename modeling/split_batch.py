"""A batch of long posts as a batch of their pieces, and back."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .pieces_sixvotes import Pieces


@dataclass
class SplitBatch:
    inputs: tuple[Any, Tensor, Any]  # ids, mask and embeddings
    rows: Tensor  # each piece's post
    positions: Tensor  # where its tokens stand there
    shape: torch.Size  # of the posts' mask

    @staticmethod
    def of(pieces: Pieces, input_ids: Any, attention_mask: Tensor, inputs_embeds: Any) -> "SplitBatch":
        owners, by_piece = [], []
        for row, row_mask in enumerate(attention_mask):
            real = row_mask.nonzero()[:, 0]
            for positions in pieces.positions(len(real)):
                owners.append(row)
                by_piece.append(real[positions])
        rows = by_piece[0].new_tensor(owners)
        padded = nn.utils.rnn.pad_sequence(by_piece, batch_first=True, padding_value=-1)
        ids, embeds = (None if given is None else given[rows[:, None], padded] for given in (input_ids, inputs_embeds))
        return SplitBatch((ids, (padded >= 0).long(), embeds), rows, padded, attention_mask.shape)

    def mean(self, values: Tensor, weights: Tensor) -> Tensor:
        """Average a row for each piece into a row for each post."""
        by_post = (torch.arange(self.shape[0], device=self.rows.device)[:, None] == self.rows) * weights.float()
        return ((by_post / by_post.sum(dim=1, keepdim=True))[:, :, None] * values).sum(dim=1).to(values.dtype)

    def rejoined(self, vectors: Tensor) -> Tensor:
        """Put each token's vector back in its place in the post. The special tokens get the first piece's vectors."""
        whole = vectors.new_zeros(*self.shape, vectors.shape[-1])
        for piece in reversed(range(len(vectors))):
            is_real = self.positions[piece] >= 0
            whole[self.rows[piece], self.positions[piece, is_real]] = vectors[piece, is_real]
        return whole
