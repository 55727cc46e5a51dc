"""A post with as much of its context as fits. Every back end and the stock pipeline cut it here, and so alike."""

from threading import RLock

from tokenizers import Tokenizer

# Truncation and padding are a tokenizer's state. Hold this from setting them until the text is encoded, or else another
# thread may change them in between. A tokenizer for each thread would take hundreds of megabytes.
TOKENIZER_LOCK = RLock()


def _beginning(tokenizer: Tokenizer, text: str, max_length: int) -> str:
    """Cut a text to well more than the model reads. Tokenizing a long text takes fifty times its size in memory."""
    size = 32 * max_length
    while size < len(text):
        tokenizer.no_truncation()
        tokenizer.no_padding()
        if len(tokenizer.encode(text[:size])) > 2 * max_length:
            break
        size *= 4
    return text[:size]


def with_context(tokenizer: Tokenizer, post: str, context: str, max_length: int) -> str | tuple[str, str]:
    """Return what to tokenize. The context loses its end, and the post is cut only when no context is left."""
    post, context = (_beginning(tokenizer, text, max_length) for text in (post, context))
    if not context.strip():
        return post
    tokenizer.no_truncation()
    tokenizer.no_padding()
    post_length = len(tokenizer.encode(post, add_special_tokens=False))
    room = max_length - tokenizer.num_special_tokens_to_add(True) - post_length
    # A word that was cut may tokenize differently, so count again.
    while room > 0 and len(tokens := tokenizer.encode(context, add_special_tokens=False)) > room:
        context = context[: min(tokens.offsets[room][0], len(context) - 1)]
    return (post, context) if room > 0 and context.strip() else post
