"""The encoder's tokenizer, with the text clean-ups as normalizers and truncation on by default.

Calling it must give transformers' pipeline the tokens that `Batcher`, in `inference/backends/batching.py`, gives
sixvotes. It cannot see the model's config, so training stores two more settings in its `init_kwargs`:

    least_context    The context keeps so many tokens, however long the post is. Without it, none.
    max_post_tokens  The tokens of a long post that are read in all, in pieces. Without it, `model_max_length`.
"""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from tokenizers import AddedToken, Tokenizer, normalizers, processors
from transformers import PreTrainedTokenizerFast

from .cleanups_sixvotes import cleaner, cleanup_steps
from .context_sixvotes import TOKENIZER_LOCK, with_context


def _add_cleanup(backend: Tokenizer, cleanup: Sequence[str]) -> None:
    """Put the steps of the named clean-ups before the tokenizer's own normalizer, where `drop_cleanup` expects them."""
    # Added tokens pass through the normalizer too: without punctuation, "<mask>" would capture the word "mask".
    clean = cleaner(cleanup).normalize_str
    for token in backend.get_added_tokens_decoder().values():
        if token.normalized and clean(token.content) != token.content:
            options = {name: getattr(token, name) for name in ("single_word", "lstrip", "rstrip", "special")}
            backend.add_tokens([AddedToken(token.content, normalized=False, **options)])
    existing = [backend.normalizer] if backend.normalizer else []
    backend.normalizer = normalizers.Sequence([*cleanup_steps(cleanup), *existing])


def _as_text(context: Any) -> str:
    """Turn a table's cell into text. The cell may be missing, which pandas writes as NaN, or hold a list of turns."""
    turns = context if isinstance(context, list | tuple) else [context]
    return "\n".join(turn for turn in turns if isinstance(turn, str) and turn.strip())


class SixvotesTokenizer(PreTrainedTokenizerFast):
    """This class is generic on purpose: BERT's and XLM-R's rebuild their normalizer on load, and lose the clean-up."""

    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012

    @classmethod
    def wrap(cls, original: Any, cleanup: Sequence[str], max_length: int, append_eos: bool) -> "SixvotesTokenizer":
        """Add the clean-ups. This changes `original`, since a copy of a large vocabulary takes hundreds of megabytes.

        Args:
            original: The encoder's own fast tokenizer.
            cleanup: The names of the clean-ups.
            max_length: The tokens that the model reads at once.
            append_eos: End every text with the EOS token, so that a decoder has a token that has seen the whole text.
        """
        backend = original.backend_tokenizer
        _add_cleanup(backend, cleanup)
        backend.no_padding()
        backend.no_truncation()
        if append_eos:
            eos = original.eos_token
            adds_bos = backend.encode("a").tokens[:1] == [original.bos_token]
            start = [original.bos_token] if adds_bos else []
            backend.post_processor = processors.TemplateProcessing(
                single=[*start, "$A", eos],
                pair=[*start, "$A", eos, "$B", eos],
                special_tokens=[(token, backend.token_to_id(token)) for token in {*start, eos}],
            )
        special = {"pad_token": original.eos_token, **original.special_tokens_map}
        return cls(tokenizer_object=backend, model_max_length=max_length, padding_side="right", **special)

    def drop_cleanup(self, steps: int) -> None:
        """Remove what `wrap` added, so that a later run can choose its own. `steps` is the config's `cleanup_steps`."""
        stored = json.loads(self.backend_tokenizer.to_str())
        del stored["normalizer"]["normalizers"][:steps]
        self.backend_tokenizer.normalizer = Tokenizer.from_str(json.dumps(stored)).normalizer

    def bare(self) -> PreTrainedTokenizerFast:
        """Return a plain tokenizer, for checkpoints that carry no code. Whoever calls it must ask for truncation."""
        settings = {name: getattr(self, name) for name in ("model_max_length", "model_input_names", "padding_side")}
        return PreTrainedTokenizerFast(tokenizer_object=self.backend_tokenizer, **settings, **self.special_tokens_map)

    def __call__(self, text: Any = None, text_pair: Any = None, *args: Any, **kwargs: Any) -> Any:
        with TOKENIZER_LOCK:
            return self._tokenize_to_fit(text, text_pair, *args, **kwargs)

    def _tokenize_to_fit(self, text: Any, text_pair: Any, *args: Any, **kwargs: Any) -> Any:
        """Tokenize as the base class does, but first cut each post's context, `text_pair`, to the room that is left.

        transformers' pipeline does not ask for truncation, and a long text would crash the encoder, so it is on by
        default. A caller who sets it to anything but True gets the base class's behaviour.
        """
        if kwargs.setdefault("truncation", True) is not True:
            return super().__call__(text, text_pair, *args, **kwargs)
        if text_pair and not kwargs.get("is_split_into_words"):
            fit = partial(self._with_context, max_length=kwargs.get("max_length") or self.model_max_length)
            if isinstance(text, str):
                fitted = fit(text, text_pair)
                text, text_pair = (fitted, None) if isinstance(fitted, str) else fitted
            elif not isinstance(text_pair, str):  # in a batch, each item of `text` may be a post or a pair
                text = [fit(post, context) for post, context in zip(text, text_pair, strict=True)]
                text_pair = None
        # A model that reads a long post in pieces takes more tokens than it reads at once.
        if not kwargs.get("max_length") and kwargs.get("padding") != "max_length":
            kwargs["max_length"] = self.init_kwargs.get("max_post_tokens")
        return super().__call__(text, text_pair, *args, **kwargs)

    def _with_context(self, post: str, context: Any, max_length: int) -> str | tuple[str, str]:
        least_context = self.init_kwargs.get("least_context", 0)
        most_tokens = max(self.init_kwargs.get("max_post_tokens", 0), max_length)
        return with_context(self.backend_tokenizer, post, _as_text(context), max_length, least_context, most_tokens)


SixvotesTokenizer.register_for_auto_class()
