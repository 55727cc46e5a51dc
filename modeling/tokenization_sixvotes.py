"""The encoder's tokenizer, with the text clean-ups as normalizers and truncation on by default."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from tokenizers import AddedToken, Tokenizer, normalizers, processors
from transformers import PreTrainedTokenizerFast

from .cleanups_sixvotes import cleaner, cleanup_steps
from .context_sixvotes import TOKENIZER_LOCK, with_context


def _add_cleanup(backend: Tokenizer, cleanup: Sequence[str]) -> None:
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

        `append_eos` gives a decoder one token that has seen the whole text, even an empty one.
        """
        backend = original.backend_tokenizer
        _add_cleanup(backend, cleanup)
        backend.no_padding()
        backend.no_truncation()
        if append_eos:
            eos = original.eos_token
            start = [token for token in backend.encode("a").tokens[:1] if token == original.bos_token]
            backend.post_processor = processors.TemplateProcessing(
                single=[*start, "$A", eos],
                pair=[*start, "$A", eos, "$B", eos],
                special_tokens=[(token, backend.token_to_id(token)) for token in {*start, eos}],
            )
        special = {"pad_token": original.eos_token, **original.special_tokens_map}
        return cls(tokenizer_object=backend, model_max_length=max_length, padding_side="right", **special)

    def drop_cleanup(self, steps: int) -> None:
        """Remove the clean-ups that `wrap` added, so that a later run can choose its own."""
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
        # The stock pipeline does not truncate, and a long text would crash the encoder.
        if kwargs.setdefault("truncation", True) is not True:
            return super().__call__(text, text_pair, *args, **kwargs)
        if text_pair and not kwargs.get("is_split_into_words"):
            fit = partial(self._with_context, max_length=kwargs.get("max_length") or self.model_max_length)
            if isinstance(text, str):
                fitted = fit(text, text_pair)
                text, text_pair = (fitted, None) if isinstance(fitted, str) else fitted
            elif not isinstance(text_pair, str):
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
