"""A set of posts that keeps none of their text."""

import base64
import hashlib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..metrics.scheme import Bools
from .posts import Post, Posts

_KEY_BYTES = 8
_ANY_CONTEXT = "\0"


def _identity(post: Post, columns: Sequence[str] | None = None) -> tuple[str, str]:
    """A post is known by its text and context, whatever its id, letter case and spacing.

    `columns` are those of the context that a model reads. By default it reads all.
    """
    context = post.context_for(list(post.context) if columns is None else columns)
    text, context = (unicodedata.normalize("NFKC", part).casefold() for part in (post.text, context))
    return " ".join(text.split()), " ".join(context.split())


def _key(text: str, context: str) -> bytes:
    return hashlib.blake2b(f"{text}\n{context}".encode(errors="replace"), digest_size=_KEY_BYTES).digest()


@dataclass(frozen=True)
class PostSet:
    """The same text in another context is another post. Without any context, it matches the text in every one."""

    keys: frozenset[bytes] = frozenset()

    @staticmethod
    def of(posts: Iterable[Post | str]) -> "PostSet":
        keys = set()
        for post in posts:
            text, context = _identity(Post.of(post))
            keys.add(_key(text, context))
            if context:
                keys.add(_key(text, _ANY_CONTEXT))
        return PostSet(frozenset(keys))

    def __or__(self, other: "PostSet") -> "PostSet":
        return PostSet(self.keys | other.keys)

    def holds(self, posts: Posts, columns: Sequence[str] | None = None) -> Bools:
        found = np.zeros(len(posts), dtype=bool)
        for row, post in enumerate(posts if self.keys else ()):
            text, context = _identity(Post.of(post), columns)
            found[row] = _key(text, "") in self.keys or _key(text, context or _ANY_CONTEXT) in self.keys
        return found

    def encoded(self) -> str:
        return base64.b64encode(b"".join(sorted(self.keys))).decode()

    @staticmethod
    def decoded(text: str) -> "PostSet":
        packed = base64.b64decode(text, validate=True)
        return PostSet(frozenset(packed[at : at + _KEY_BYTES] for at in range(0, len(packed), _KEY_BYTES)))
