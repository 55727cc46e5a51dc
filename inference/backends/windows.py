"""Long posts in a stored model that was trained with `--long_posts windows`, which new models are no longer offered.

A **window** is a part of the post's text. `Batcher.segments` makes each window a segment, and `segments.py` lets the
most alarming one answer. Such a model must keep giving the scores that it gave, so the cuts here cannot change.
"""

import re

from tokenizers import Tokenizer

MAX_CHARACTERS = 100_000  # of one post; the rest goes unread
LONG = 0.75  # a post is long from this share of `max_length`, since padding could hide a short post in what still fits
SLACK = 2  # tokens: a window that starts inside a word may tokenize differently
SHORTEST_SENTENCE = 5  # tokens: fewer say too little to be judged alone
# A sentence ends with its line, or with a stop and any closing quote before a space. So `See t.co/a. "No!" Why` has
# three. The stops of Chinese, Japanese, Arabic, Urdu and Hindi need no space after them.
_SENTENCE = re.compile(
    r"\S.*?(?:[.!?\u2026][\"')\u201d\u2019\u00bb]?(?=\s)|[\u3002\uff01\uff1f\u061f\u06d4\u0964]|$)", re.MULTILINE
)


def window_texts(text: str, tokenizer: Tokenizer, max_length: int) -> list[str]:
    """Return the parts of a post that are scored one by one. A short post is its own only part.

    A long post gives windows of `max_length` tokens. Half-size windows and single sentences follow, because harmless
    padding dilutes them less.

    This switches off the shared tokenizer's truncation and padding, and does not take `TOKENIZER_LOCK` itself. Its one
    caller, `Batcher.segments`, holds that lock around the call, and any other caller must too.
    """
    tokenizer.no_truncation()
    tokenizer.no_padding()
    offsets = tokenizer.encode(text[:MAX_CHARACTERS], add_special_tokens=False).offsets
    room = max_length - tokenizer.num_special_tokens_to_add(is_pair=False)
    if len(offsets) <= min(LONG * max_length, room):
        return [text]

    full_size = max(room - SLACK, 2)
    half_size = max(room // 2 - SLACK, 2)
    parts = [text] if len(offsets) <= room else _sliding_windows(text, offsets, full_size)
    parts += _sliding_windows(text, offsets, half_size)
    for sentence in _SENTENCE.findall(text[:MAX_CHARACTERS]):
        length = len(tokenizer.encode(sentence, add_special_tokens=False))
        if sentence != text and SHORTEST_SENTENCE <= length <= full_size:
            parts.append(sentence)
    return parts


def _sliding_windows(text: str, offsets: list[tuple[int, int]], size: int) -> list[str]:
    """Cut windows of `size` tokens, each starting in the middle of the one before. The last ends with the text.

    `offsets` has a pair for each token, such that `text[first:second]` is what the token covers.
    """
    last_start = max(len(offsets) - size, 0)
    windows = []
    for start in [*range(0, last_start, size // 2), last_start]:
        spans = offsets[start : start + size]
        windows.append(text[spans[0][0] : spans[-1][1]])
    return windows
