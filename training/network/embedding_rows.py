"""Train only the word embeddings that the data uses: often a twentieth of a multilingual vocabulary."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

logger = logging.getLogger(__name__)


class UsedRows(nn.Module):
    """The whole table, frozen, beside a trainable copy of some rows. Every saved table is up to date."""

    slots: Tensor

    def __init__(self, table: nn.Embedding, used: Tensor) -> None:
        super().__init__()
        self.padding_idx = table.padding_idx
        self.used_rows = nn.Parameter(table.weight.detach()[used])
        self.weight = table.weight.requires_grad_(False)
        slots = torch.full((len(table.weight),), -1).index_put((used,), torch.arange(len(used)))
        self.register_buffer("slots", slots, persistent=False)
        self.register_state_dict_pre_hook(UsedRows._update_table)

    def forward(self, ids: Tensor) -> Tensor:
        slots = self.slots[ids]
        trained = nn.functional.embedding(slots.clamp_min(0), self.used_rows)
        return torch.where((slots >= 0).unsqueeze(-1), trained, nn.functional.embedding(ids, self.weight))

    def _update_table(self, *unused: Any) -> None:
        self.weight.data[self.slots >= 0] = self.used_rows.data

    def whole(self) -> nn.Embedding:
        self._update_table()
        table: nn.Embedding = nn.Embedding.from_pretrained(self.weight.data, freeze=False, padding_idx=self.padding_idx)
        return table


def train_used_rows(encoder: Any, texts: Iterable[Sequence[int]], resume: str | None) -> None:
    table = encoder.get_input_embeddings()
    # A subclass may scale its rows. And a checkpoint's optimizer state must fit the parameters.
    if type(table) is not nn.Embedding or not table.weight.requires_grad:
        return
    if resume:
        used = _rows_in_checkpoint(resume)
    else:
        used = sorted({token for ids in texts for token in ids} - {table.padding_idx})
    if used and 2 * len(used) < len(table.weight):  # otherwise a second copy costs more than it saves
        logger.info("Training the %d word embeddings in use, of %d.", len(used), len(table.weight))
        encoder.set_input_embeddings(UsedRows(table, torch.tensor(used)))


def restore_whole_table(encoder: Any) -> None:
    if isinstance(table := encoder.get_input_embeddings(), UsedRows):
        encoder.set_input_embeddings(table.whole())


def _rows_in_checkpoint(checkpoint: str) -> list[int]:
    """Find the rows that a checkpoint trained, by looking their values up in the checkpoint's whole table."""
    tensors: dict[str, Tensor] = {}
    for path in Path(checkpoint).glob("model*.safetensors"):
        tensors |= load_file(path)
    for name in tensors:
        if name.endswith(".used_rows"):
            table, trained = tensors[name.removesuffix("used_rows") + "weight"], tensors[name]
            rows: list[int] = []
            for row, vector in enumerate(table):
                if len(rows) < len(trained) and torch.equal(vector, trained[len(rows)]):
                    rows.append(row)
            return rows
    return []
