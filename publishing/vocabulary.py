"""Shrink a multilingual checkpoint, by dropping the tokens of the languages that some posts are not written in.

A token stays if the posts hold all its character n-grams, so most unseen words of their languages stay too. The others
leave the tokenizer and the embeddings, and the rest are numbered anew. A post whose tokens all stay keeps its scores.
The remaining vocabulary hints at which words the posts use.
"""

import json
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from ..data_prep.posts import Post, Posts
from ..errors import SixvotesError
from ..files import files_in, write_text
from ..inference.backends.torch_backend import TorchPredictor, load, silencing_transformers
from ..storage.formats import SAFETENSORS
from ..storage.run_folder import staged, stale_files
from .drift import Check, Drift

LONGEST_NGRAM = 3  # characters
MIN_POSTS = 100
MAX_HELD_OUT = 500  # the most posts that are set aside to check the result
_INSIDE_WORD = "##"  # WordPiece's mark on a token that continues a word


def _ngrams(text: str, length: int) -> Iterator[str]:
    return (text[start : start + length] for start in range(len(text) - length + 1))


def _ngrams_in(tokenizer: Tokenizer, texts: Iterable[str]) -> set[str]:
    """Return the character n-grams of the texts as their tokens spell them, that is, after any clean-up."""
    tokenizer.no_truncation()
    ngrams: set[str] = set()
    for text in texts:
        tokens = tokenizer.encode(text, add_special_tokens=False).tokens
        spelling = "".join(token.removeprefix(_INSIDE_WORD) for token in tokens)
        for length in range(2, LONGEST_NGRAM + 1):
            ngrams.update(_ngrams(spelling, length))
    return ngrams


def _is_familiar(token: str, seen_ngrams: set[str]) -> bool:
    """Tell whether the posts hold all of a token's character n-grams.

    Single characters and byte tokens, such as `<0x41>`, always pass, so that no text becomes unreadable.
    """
    letters = token.removeprefix(_INSIDE_WORD)
    if len(letters) < 2 or letters.startswith("<0x"):
        return True
    return seen_ngrams.issuperset(_ngrams(letters, min(len(letters), LONGEST_NGRAM)))


def _ids_to_keep(predictor: TorchPredictor, posts: Sequence[Post]) -> list[int]:
    """Return the ids of the tokens that stay, in rising order. A token's place in this list is its new id."""
    tokenizer = predictor.tokenizer.backend_tokenizer
    contexts = [post.context_for(predictor.context_columns) for post in posts]
    seen_ngrams = _ngrams_in(tokenizer, [post.text for post in posts] + contexts)
    # The configs and the tokenizer name the special tokens by id, so all up to the last of them stay in place.
    last_special = max(*predictor.config.special_token_ids, predictor.tokenizer.unk_token_id or 0)
    kept = {*range(last_special + 1), *tokenizer.get_added_tokens_decoder()}
    kept |= {token_id for token, token_id in tokenizer.get_vocab().items() if _is_familiar(token, seen_ngrams)}
    return sorted(kept)


def _trimmed_tokenizer(tokenizer: Tokenizer, kept: list[int]) -> Tokenizer:
    """Return a tokenizer with only the tokens whose ids are `kept`, numbered from 0 in that order."""
    stored = json.loads(tokenizer.to_str())
    model = stored["model"]
    new_ids = {old_id: new_id for new_id, old_id in enumerate(kept)}
    if model["type"] == "Unigram":  # a list of tokens with their scores
        model["vocab"] = [entry for old_id, entry in enumerate(model["vocab"]) if old_id in new_ids]
    elif model["type"] == "WordPiece":  # a mapping from tokens to ids
        model["vocab"] = {token: new_ids[old_id] for token, old_id in model["vocab"].items() if old_id in new_ids}
    else:
        raise SixvotesError(
            f"--trim_vocabulary takes Unigram and WordPiece tokenizers, and this one is {model['type']}."
        )
    for token in stored["added_tokens"]:
        token["id"] = new_ids[token["id"]]
    return Tokenizer.from_str(json.dumps(stored))


def _megabytes(folder: Path) -> int:
    return round(sum(path.stat().st_size for path in files_in(folder, SAFETENSORS, "tokenizer.json")) / 1e6)


def _tokens(predictor: TorchPredictor, posts: Posts) -> list[list[str]]:
    encodings, _ = predictor.batcher.encode(posts)
    return [encoding.tokens for encoding in encodings]


def _save_trimmed(folder: Path, tokenizer: Tokenizer, kept: list[int]) -> None:
    """Replace the checkpoint with one that has this tokenizer, and only the `kept` rows of its embeddings."""
    predictor = load(folder, device="cpu", dtype="auto")
    encoder = predictor.model.encoder
    embeddings = encoder.get_input_embeddings().weight.data
    embeddings[: len(kept)] = embeddings[kept]  # resizing keeps the first rows
    encoder.resize_token_embeddings(len(kept))
    predictor.config.has_trimmed_vocabulary = True
    with staged(folder, stale_files(folder)) as scratch:
        predictor.save(scratch)
        write_text(scratch / "tokenizer.json", tokenizer.to_str())  # in place of the whole one, which was just saved


@silencing_transformers()
def trim_vocabulary(folder: Path, posts: Posts) -> Check:
    """Trim a checkpoint in place, to the languages of the posts. Any ONNX graph of it is deleted.

    Returns:
        The check on up to a tenth of the posts, which had no say in the vocabulary. It has three more keys.
        `same_tokens` is the share of those posts that are tokenized as before. `before` and `after` each have the
        number of `tokens` in the vocabulary and the checkpoint's `megabytes`.
    """
    distinct = list({post.text: post for post in map(Post.of, posts)}.values())
    if len(distinct) < MIN_POSTS:
        raise SixvotesError(f"--trim_vocabulary needs {MIN_POSTS} different posts or more; --data has {len(distinct)}.")
    random.Random(0).shuffle(distinct)
    held_out = distinct[: min(len(distinct) // 10, MAX_HELD_OUT)]

    whole = load(folder, device="cpu")
    kept = _ids_to_keep(whole, distinct[len(held_out) :])
    tokenizer = _trimmed_tokenizer(whole.tokenizer.backend_tokenizer, kept)
    before = {"tokens": len(whole.tokenizer), "megabytes": _megabytes(folder)}
    drift = Drift(whole, held_out)
    _save_trimmed(folder, tokenizer, kept)
    after = {"tokens": len(kept), "megabytes": _megabytes(folder)}

    trimmed = load(folder, device="cpu")
    remedy = "Give --data more posts, in every language that you expect."
    check = drift.of_rough_copy(trimmed, "The smaller vocabulary", remedy)
    token_pairs = zip(_tokens(whole, held_out), _tokens(trimmed, held_out), strict=True)
    same_tokens = np.mean([old == new for old, new in token_pairs])
    return {"before": before, "after": after, "same_tokens": float(same_tokens), **check}
