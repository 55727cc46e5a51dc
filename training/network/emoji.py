"""A token for each emoji that a vocabulary lacks, so that they do not all read as the one unknown token."""

import logging
import unicodedata
from itertools import chain
from typing import Any

import torch
from tokenizers import AddedToken

logger = logging.getLogger(__name__)

_BLOCKS = (range(0x2600, 0x27C0), range(0x1F300, 0x1F650), range(0x1F680, 0x1F700), range(0x1F900, 0x1FB00))


@torch.no_grad()
def add_emoji(tokenizer: Any, encoder: Any) -> None:
    """Add the missing emoji. Each starts as the mean of its Unicode name's words, so it has a meaning untrained."""
    symbols = [chr(code) for code in chain(*_BLOCKS) if unicodedata.category(chr(code)) in ("So", "Sk")]
    unknown, backend = tokenizer.unk_token_id, tokenizer.backend_tokenizer
    missing = [symbol for symbol in symbols if unknown in backend.encode(symbol, add_special_tokens=False).ids]
    if not missing:
        return
    tokenizer.add_tokens([AddedToken(symbol, lstrip=True, normalized=False) for symbol in missing])
    if len(tokenizer) > len(encoder.get_input_embeddings().weight):
        encoder.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    table = encoder.get_input_embeddings().weight
    for symbol in missing:
        words = backend.encode(unicodedata.name(symbol).lower(), add_special_tokens=False).ids
        table[backend.token_to_id(symbol)] = table[words].mean(dim=0)
    logger.info("Added %d emoji to the vocabulary.", len(missing))
