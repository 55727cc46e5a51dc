"""The `Post` that a model is asked about, and the `PostSet` by which a model knows the posts that it has seen.

Checkpoints store the keys of a `PostSet`, and files of predictions store `text_hash`. Neither may change for any post,
or what earlier releases wrote would silently stop matching. That fixes `text_hash`, `_key`, `_identity`,
`_wording`, `Post.context_for` and the constants that they use.
"""

import base64
import hashlib
import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ..metrics.scheme import Bools

_KEY_BYTES = 8
_ANY_CONTEXT = "\0"  # stands for the context in the key which says that a text was seen with some context
# Links and mentions, and the placeholders by which data sets hide them.
_INCIDENTAL = re.compile(r"https?://[!-~]+|(?<!\w)@[a-z0-9_]+|\[(user|url)\]")
# Two people seldom write the same text if it has this many words, or this many characters.
_TELLING_WORDS = 5
_TELLING_CHARACTERS = 25


def encodable(text: str) -> str:
    """Replace lone surrogates, which cannot be encoded or tokenized. A tweet that was cut inside an emoji has one."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def text_hash(text: str) -> str:
    """Return the hash that identifies a prediction's post where its id is only a row's number.

    It starts with a letter, so that no spreadsheet takes it for a number.
    """
    return "t" + hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Post:
    """A text, any further texts by name, such as earlier turns, and who judges it if that is known."""

    text: str
    context: Mapping[str, str] = field(default_factory=dict)
    annotators: tuple[str, ...] = ()
    id: str = field(default="", compare=False)  # empty where it would only be a row's number
    kept: Mapping[str, str] = field(default_factory=dict, compare=False)  # its cells for --keep_columns, by title

    @property
    def characters(self) -> int:
        return len(self.text) + sum(map(len, self.context.values()))

    @staticmethod
    def of(post: "Post | str") -> "Post":
        return post if isinstance(post, Post) else Post(post)

    def context_for(self, columns: Sequence[str]) -> str:
        """Return the context as one text, as a model that was trained with these `columns` reads it.

        If the post has all of those, they are taken in that order. Otherwise its whole context is, in its own order.
        """
        names = columns if set(columns) <= set(self.context) else self.context
        return "\n".join(self.context[name] for name in names if self.context[name].strip())


Posts = Sequence[Post | str]


def whole_texts(posts: Posts, columns: Sequence[str]) -> list[str]:
    """Join each post to these `columns` of its context, for a bag of words, which cannot tell the two apart."""
    return [f"{post.text}\n{post.context_for(columns)}" for post in map(Post.of, posts)]


def _identity(post: Post, columns: Sequence[str] | None = None) -> tuple[str, str]:
    """Return the text and the context in the form in which posts are compared. Their ids never count.

    `columns` are those of the context that a model reads. With None, all count.
    """
    return _wording(post.text), _wording(post.context_for(list(post.context) if columns is None else columns))


@lru_cache(maxsize=2048)  # a chunk of posts is looked up in several sets
def _wording(text: str) -> str:
    """Return a text without what differs between copies of it.

    Letter case and spacing always go. Links, mentions and punctuation go too, since exports change them, unless so few
    words remain that two people may have written the same.
    """
    text = unicodedata.normalize("NFKC", html.unescape(text)).casefold()
    bare = _INCIDENTAL.sub("", text)
    words = "".join(sign for sign in bare if not unicodedata.category(sign).startswith(("P", "Cf"))).split()
    return " ".join(words if len(words) >= _TELLING_WORDS else text.split())


def _is_short(text: str) -> bool:
    return len(text.split()) < _TELLING_WORDS and len(text) < _TELLING_CHARACTERS


def stock_phrases(posts: Sequence[Post]) -> Bools:
    """Mark the short texts that occur more than once, as "ok" or "shut up" does when many people write it."""
    short = {row: _identity(post) for row, post in enumerate(posts) if len(post.text.split()) < _TELLING_WORDS}
    counts = Counter(short.values())
    is_stock = np.zeros(len(posts), dtype=bool)
    for row, identity in short.items():
        is_stock[row] = counts[identity] > 1 and _is_short(identity[0])
    return is_stock


def _key(text: str, context: str) -> bytes:
    return hashlib.blake2b(f"{text}\n{context}".encode(errors="replace"), digest_size=_KEY_BYTES).digest()


@dataclass(frozen=True)
class PostSet:
    """A set of posts that keeps only their hashes.

    The same text in two different contexts is two posts. But if either the stored post or the one that is looked up has
    no context, the text alone decides. For that, a post with context is stored under a second key, with `_ANY_CONTEXT`.
    """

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
        """Mark the posts that are in the set. `columns` are those of the context that count, by default all."""
        found = np.zeros(len(posts), dtype=bool)
        if not self.keys:  # this only saves time
            return found
        for row, post in enumerate(posts):
            text, context = _identity(Post.of(post), columns)
            found[row] = _key(text, "") in self.keys or _key(text, context or _ANY_CONTEXT) in self.keys
        return found

    def encoded(self) -> str:
        """Return the set as text for a JSON file, which `decoded` reads."""
        return base64.b64encode(b"".join(sorted(self.keys))).decode()

    @staticmethod
    def decoded(text: str) -> "PostSet":
        packed = base64.b64decode(text, validate=True)
        return PostSet(frozenset(packed[at : at + _KEY_BYTES] for at in range(0, len(packed), _KEY_BYTES)))
