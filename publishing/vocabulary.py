"""A checkpoint without the tokens of languages that its posts are not written in.

A post whose tokens all stay keeps its scores. The remaining vocabulary hints at which words the posts use.
"""

import json
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ..data_prep.posts import Post, Posts
from ..errors import SixvotesError
from ..files import files_in, write_text
from ..inference.backends.torch_backend import TorchPredictor, load, silencing_transformers
from ..storage.formats import SAFETENSORS
from ..storage.run_folder import staged, stale_files
from .drift import Drift

LONGEST_NGRAM = 3  # characters
MIN_POSTS, HELD_OUT = 100, 500
_INSIDE_WORD = "##"  # WordPiece's mark


def _ngrams(text: str, length: int) -> Iterator[str]:
    return (text[start : start + length] for start in range(len(text) - length + 1))


def _are_familiar(pieces: Sequence[str], posts: Iterable[Sequence[str]]) -> Iterator[bool]:
    """Yield whether the posts hold all of each piece's character n-grams. Most unseen words of their language pass.

    Single characters always pass, so that no text becomes unreadable.
    """
    texts = ("".join(token.removeprefix(_INSIDE_WORD) for token in tokens) for tokens in posts)
    seen = {ngram for text in texts for length in range(2, LONGEST_NGRAM + 1) for ngram in _ngrams(text, length)}
    for piece in pieces:
        bare = piece.removeprefix(_INSIDE_WORD)
        yield len(bare) < 2 or bare.startswith("<0x") or seen.issuperset(_ngrams(bare, min(len(bare), LONGEST_NGRAM)))


def _trimmed_tokenizer(predictor: TorchPredictor, posts: Sequence[Post]) -> tuple[Tokenizer, list[int]]:
    """Return the new tokenizer, and the old id of each of its tokens."""
    old = predictor.tokenizer.backend_tokenizer
    old.no_truncation()
    stored = json.loads(old.to_str())
    if (kind := stored["model"]["type"]) not in ("Unigram", "WordPiece"):
        raise SixvotesError(f"--trim_vocabulary takes Unigram and WordPiece tokenizers, and this one is {kind}.")
    vocabulary = stored["model"]["vocab"]
    pieces = [piece for piece, _ in vocabulary] if kind == "Unigram" else sorted(vocabulary, key=vocabulary.get)
    texts = (text for post in posts for text in (post.text, post.context_for(predictor.context_columns)))
    familiar = _are_familiar(pieces, (old.encode(text, add_special_tokens=False).tokens for text in texts))
    # The configs and the tokenizer name these by id, so all up to the last of them stay in place.
    last_special = max(*predictor.config.special_token_ids, predictor.tokenizer.unk_token_id or 0)
    added = {token["id"] for token in stored["added_tokens"]}
    kept = [row for row, passes in enumerate(familiar) if passes or row <= last_special or row in added]
    if kind == "Unigram":
        stored["model"]["vocab"] = [vocabulary[row] for row in kept]
    else:
        stored["model"]["vocab"] = {pieces[row]: place for place, row in enumerate(kept)}
    kept += sorted(row for row in added if row >= len(pieces))
    places = {row: place for place, row in enumerate(kept)}
    for token in stored["added_tokens"]:
        token["id"] = places[token["id"]]
    return Tokenizer.from_str(json.dumps(stored)), kept


def _megabytes(folder: Path) -> int:
    return round(sum(path.stat().st_size for path in files_in(folder, SAFETENSORS, "tokenizer.json")) / 1e6)


def _tokens(predictor: TorchPredictor, posts: Posts) -> list[list[str]]:
    return [encoding.tokens for encoding in predictor.batcher.encode(posts)[0]]


@silencing_transformers()
def trim_vocabulary(folder: Path, posts: Posts) -> dict[str, Any]:
    """Trim a checkpoint in place. Some posts are held out, to measure what changes for text that had no say."""
    distinct = list({post.text: post for post in map(Post.of, posts)}.values())
    if len(distinct) < MIN_POSTS:
        raise SixvotesError(f"--trim_vocabulary needs {MIN_POSTS} different posts or more; --data has {len(distinct)}.")
    random.Random(0).shuffle(distinct)
    held_out = distinct[: min(len(distinct) // 10, HELD_OUT)]
    whole = load(folder, device="cpu")
    tokenizer, kept = _trimmed_tokenizer(whole, distinct[len(held_out) :])
    before = {"tokens": len(whole.tokenizer), "megabytes": _megabytes(folder)}
    drift, tokens = Drift(whole, held_out), _tokens(whole, held_out)

    stored = load(folder, device="cpu", dtype="auto")
    table = stored.model.encoder.get_input_embeddings().weight.data
    table[: len(kept)] = table[kept]
    stored.model.encoder.resize_token_embeddings(len(kept))
    stored.config.has_trimmed_vocabulary = True
    with staged(folder, stale_files(folder)) as scratch:
        stored.save(scratch)
        write_text(scratch / "tokenizer.json", tokenizer.to_str())

    trimmed = load(folder, device="cpu")
    remedy = "Give --data more posts, in every language that you expect."
    check = drift.of_rough_copy(trimmed, "The smaller vocabulary", remedy)
    same_tokens = np.mean([old == new for old, new in zip(tokens, _tokens(trimmed, held_out), strict=True)])
    after = {"tokens": len(kept), "megabytes": _megabytes(folder)}
    return {"before": before, "after": after, "same_tokens": float(same_tokens), **check}
