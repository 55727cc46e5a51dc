"""A tokenizer that exists only in Python, such as BERTweet's, as a fast one that a checkpoint can carry.

As in transformers, a **slow** tokenizer is written in Python, and a **fast** one is built on the `tokenizers` library.
The fast one keeps every id of the slow one. The library also needs an id for each piece that BPE merges on the way to a
longer one, where BERTweet would give such a piece the unknown token's id. So those pieces get new ids after the slow
vocabulary, and `add_unknown_rows` must then give them the unknown token's embedding.
"""

import logging
from itertools import count
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast
from transformers.convert_slow_tokenizer import SpmConverter

logger = logging.getLogger(__name__)

# The two tokenizers must agree on these texts, or the conversion is refused.
_PROBES = ("She said: it's not THAT hard, is it?!", "@ana ¿qué tal? 1,000 días #sí https://example.com/a 😀")


def _convert_bertweet_bpe(slow: Any) -> Tokenizer:
    """Convert BERTweet's BPE, which marks a piece that goes on with @@. The library marks one that ends a word."""
    vocabulary = {}
    for token, row in slow.get_vocab().items():
        if token in slow.all_special_tokens:
            vocabulary[token] = row
        elif token.endswith("@@"):
            vocabulary[token.removesuffix("@@")] = row
        else:
            vocabulary[f"{token}</w>"] = row
    merges = [pair for pair in sorted(slow.bpe_ranks, key=slow.bpe_ranks.get) if len(pair) == 2]
    new_rows = count(_size(slow))
    for first, second in merges:
        for piece in (first, second, first + second):
            if piece not in vocabulary:
                vocabulary[piece] = next(new_rows)
    backend = Tokenizer(models.BPE(vocabulary, merges, unk_token=slow.unk_token, end_of_word_suffix="</w>"))
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(r"\S+\n?"), "removed", invert=True)
    return backend


def as_fast(slow: Any) -> PreTrainedTokenizerFast:
    """Rebuild a slow tokenizer of BERTweet's or SentencePiece's kind as a fast one. Any other raises ValueError."""
    refusal = ValueError(f"its {type(slow).__name__} exists only in Python, and cannot be stored in a checkpoint")
    if hasattr(slow, "bpe_ranks") and any(token.endswith("@@") for token in slow.get_vocab()):
        backend = _convert_bertweet_bpe(slow)
    elif hasattr(slow, "sp_model"):
        backend = SpmConverter(slow).converted()
    else:
        raise refusal
    if getattr(slow, "normalization", False):
        logger.warning("warning: this tokenizer's own normalisation of tweets is left out. --cleanup takes its place.")
        slow.normalization = False
    # Learn where the special tokens go by passing the library's placeholders for a text in place of token ids.
    single = slow.build_inputs_with_special_tokens(["$A"])
    pair = slow.build_inputs_with_special_tokens(["$A"], ["$B"])
    names = {row: slow.convert_ids_to_tokens(row) for row in pair if isinstance(row, int)}
    single = [names.get(entry, entry) for entry in single]
    pair = [names.get(entry, entry) for entry in pair]
    special_tokens = [(token, row) for row, token in names.items()]
    backend.post_processor = processors.TemplateProcessing(single=single, pair=pair, special_tokens=special_tokens)
    fast = PreTrainedTokenizerFast(tokenizer_object=backend, **slow.special_tokens_map)
    new_ids = dict.fromkeys(range(_size(slow), _size(fast)), slow.unk_token_id)
    for text in _PROBES:
        ids = [new_ids.get(row, row) for row in fast(text)["input_ids"]]
        if ids != slow(text)["input_ids"]:
            raise refusal
    return fast


def _size(tokenizer: Any) -> int:
    """Return how many rows of embeddings the tokenizer needs. Its ids may have gaps, so that is not its length."""
    return int(max(tokenizer.get_vocab().values())) + 1


@torch.no_grad()
def add_unknown_rows(encoder: Any, slow: Any, fast: Any) -> None:
    """Give the unknown token's embedding to each id that the fast tokenizer has beyond the slow one's."""
    if _size(fast) > _size(slow):
        table = encoder.resize_token_embeddings(_size(fast), mean_resizing=False).weight
        table[_size(slow) :] = table[slow.unk_token_id]
