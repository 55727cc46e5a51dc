"""The rows of the word embeddings: new ones for emoji, and training only those that the data uses."""

import logging
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from tokenizers import AddedToken
from torch import Tensor, nn

logger = logging.getLogger(__name__)

# Unicode's blocks of symbols and dingbats, pictographs and emoticons, transport, and supplemental pictographs.
_EMOJI_BLOCKS = (range(0x2600, 0x27C0), range(0x1F300, 0x1F650), range(0x1F680, 0x1F700), range(0x1F900, 0x1FB00))


@torch.no_grad()
def add_emoji(tokenizer: Any, encoder: Any) -> None:
    """Add a token for each emoji that would read as the unknown token. It starts as the mean of its name's words."""
    # Unicode's categories of other symbols and of modifiers, such as skin tones.
    symbols = [chr(code) for code in chain(*_EMOJI_BLOCKS) if unicodedata.category(chr(code)) in ("So", "Sk")]
    unknown = tokenizer.unk_token_id
    backend = tokenizer.backend_tokenizer
    missing = [symbol for symbol in symbols if unknown in backend.encode(symbol, add_special_tokens=False).ids]
    if not missing:
        return
    tokenizer.add_tokens([AddedToken(symbol, lstrip=True, normalized=False) for symbol in missing])
    if len(tokenizer) > len(encoder.get_input_embeddings().weight):
        encoder.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        _release_weights_file(encoder)
    table = encoder.get_input_embeddings().weight
    for symbol in missing:
        words = backend.encode(unicodedata.name(symbol).lower(), add_special_tokens=False).ids
        table[backend.token_to_id(symbol)] = table[words].mean(dim=0)
    logger.info("Added %d emoji to the vocabulary.", len(missing))


def _release_weights_file(encoder: Any) -> None:
    """Copy the other weights out of the mapped file, which would keep the old table in memory beside the new one."""
    table = encoder.get_input_embeddings().weight
    others = [weights for weights in (*encoder.parameters(), *encoder.buffers()) if weights is not table]
    if sum(weights.nbytes for weights in others) < table.nbytes:  # or else the copies cost more than the table
        for weights in others:
            weights.data = weights.data.clone()


class UsedRows(nn.Module):
    """An embedding that trains only some of its rows, so that the optimizer keeps no state for the others.

    `weight` is the whole table [vocabulary, hidden size], which is frozen. `used_rows` is a trainable copy of the rows
    whose token ids `used` lists, in ascending order. They are written back into `weight` whenever the module is saved.
    `_rows_in_checkpoint` relies on both that order and that update, since the ids themselves are not saved.
    """

    slots: Tensor  # [vocabulary]: each token's row in `used_rows`, or -1 if the token is not trained

    def __init__(self, table: nn.Embedding, used: Tensor) -> None:
        super().__init__()
        self.padding_idx = table.padding_idx
        self.used_rows = nn.Parameter(table.weight.detach()[used])
        self.weight = table.weight.requires_grad_(False)
        slots = torch.full((len(table.weight),), -1).index_put((used,), torch.arange(len(used)))
        self.register_buffer("slots", slots, persistent=False)
        self.register_state_dict_pre_hook(UsedRows._update_table)

    def forward(self, ids: Tensor) -> Tensor:
        """Look up token ids of [post, token], as vectors of [post, token, hidden size]."""
        slots = self.slots[ids]
        trained = nn.functional.embedding(slots.clamp_min(0), self.used_rows)
        return torch.where((slots >= 0).unsqueeze(-1), trained, nn.functional.embedding(ids, self.weight))

    def _update_table(self, *unused: Any) -> None:
        self.weight.data[self.slots >= 0] = self.used_rows.data

    def whole(self) -> nn.Embedding:
        """Return an ordinary embedding that has the trained rows."""
        self._update_table()
        table: nn.Embedding = nn.Embedding.from_pretrained(self.weight.data, freeze=False, padding_idx=self.padding_idx)
        return table


def train_used_rows(encoder: Any, texts: Iterable[Sequence[int]], resume: str | None) -> None:
    """Train only the rows of the texts' tokens: often a twentieth of a multilingual vocabulary.

    With multilingual MiniLM unfrozen, that lowers a run's peak memory from 3.4 to 2.3 GB, and its CPU time by 15%
    (ConvAbuse, 30 steps in bf16). Where it does not apply or pay, the encoder stays as it is. `restore_whole_table`
    undoes it, and must be called before the finished model is saved.

    Args:
        encoder: A transformers model, whose input embeddings are replaced.
        texts: The token ids of each training text.
        resume: The checkpoint to resume from, or None. The same rows are then trained as in that checkpoint, so that
            its optimizer state fits the parameters.
    """
    table = encoder.get_input_embeddings()
    # A subclass of the embedding may scale its rows, which `UsedRows` would not.
    if type(table) is not nn.Embedding or not table.weight.requires_grad:
        return
    if resume:
        used = _rows_in_checkpoint(resume)
    else:
        tokens = set(chain.from_iterable(texts))
        used = sorted(tokens - {table.padding_idx})
    if used and 2 * len(used) < len(table.weight):  # otherwise a second copy costs more than it saves
        logger.info("Training the %d word embeddings in use, of %d.", len(used), len(table.weight))
        encoder.set_input_embeddings(UsedRows(table, torch.tensor(used)))


def restore_whole_table(encoder: Any) -> None:
    if isinstance(table := encoder.get_input_embeddings(), UsedRows):
        encoder.set_input_embeddings(table.whole())


def _rows_in_checkpoint(checkpoint: str) -> list[int]:
    """Find the token ids whose rows a checkpoint trained, by looking their values up in its whole table.

    The trained rows are in the table's order, so one pass finds them all. A row that training has not changed yet may
    be taken for an equal row before it. The list is empty if the checkpoint trained the whole table, without
    `UsedRows`.
    """
    tensors: dict[str, Tensor] = {}
    for path in Path(checkpoint).glob("model*.safetensors"):
        tensors |= load_file(path)
    for name, trained in tensors.items():
        if name.endswith(".used_rows"):
            table = tensors[name.removesuffix("used_rows") + "weight"]
            rows: list[int] = []
            for row, vector in enumerate(table):
                if len(rows) < len(trained) and torch.equal(vector, trained[len(rows)]):
                    rows.append(row)
            return rows
    return []
