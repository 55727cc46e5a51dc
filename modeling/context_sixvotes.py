"""Fit a post's context, such as the message that it replies to, into the tokens that the post leaves.

Training, every back end and transformers' pipeline all call `with_context`, so that they read the same tokens.
"""

from threading import RLock

from tokenizers import Tokenizer

# Truncation and padding are a tokenizer's state. Hold this from setting them until the text is encoded, or else another
# thread may change them in between. A tokenizer for each thread would take hundreds of megabytes.
TOKENIZER_LOCK = RLock()
CONTEXT_SHARE = 0.25  # the context keeps this share of the tokens that a model reads at once, however long the post is


def reserved_for_context(tokenizer: Tokenizer, max_length: int) -> int:
    """Return the config's `least_context` for a new model that reads context."""
    room = max_length - tokenizer.num_special_tokens_to_add(True)
    return int(CONTEXT_SHARE * room)


def _beginning(tokenizer: Tokenizer, text: str, max_length: int) -> str:
    """Return a beginning of the text that has over twice `max_length` tokens, or else the whole text.

    That spares tokenizing all of a huge text, which takes fifty times its size in memory.
    """
    size = 32 * max_length  # in characters
    while size < len(text):
        tokenizer.no_truncation()
        tokenizer.no_padding()
        if len(tokenizer.encode(text[:size])) > 2 * max_length:
            break
        size *= 4
    return text[:size]


def with_context(
    tokenizer: Tokenizer, post: str, context: str, max_length: int, least_context: int, most_tokens: int
) -> str | tuple[str, str]:
    """Return what to tokenize: the post alone, or the post and the beginning of its context.

    Args:
        tokenizer: Its truncation and padding are switched off, so hold `TOKENIZER_LOCK`.
        post: The text that is judged. It loses only what lies far beyond `most_tokens`.
        context: It gets the room that the post leaves, and loses its end.
        max_length: The tokens that the model reads at once.
        least_context: The context keeps so many tokens even where the post leaves no room.
        most_tokens: The tokens that the model reads in all, which are more if it reads a long post in pieces.
    """
    post = _beginning(tokenizer, post, most_tokens)
    context = _beginning(tokenizer, context, max_length)
    if not context.strip():
        return post
    tokenizer.no_truncation()
    tokenizer.no_padding()
    post_length = len(tokenizer.encode(post, add_special_tokens=False))
    room = max(max_length - tokenizer.num_special_tokens_to_add(True) - post_length, least_context)
    # A word that was cut may tokenize differently, so count again.
    while room > 0 and len(tokens := tokenizer.encode(context, add_special_tokens=False)) > room:
        context = context[: min(tokens.offsets[room][0], len(context) - 1)]
    return (post, context) if room > 0 and context.strip() else post
