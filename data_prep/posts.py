"""What a model is asked about."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


def encodable(text: str) -> str:
    """Half of an emoji, as a cut-off tweet leaves in JSON, cannot be encoded or tokenized."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def text_hash(text: str) -> str:
    """Names a prediction's post where its id is only a row's number. The letter keeps it text in a spreadsheet."""
    return "t" + hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Post:
    """A text, any further texts by name, such as earlier turns, and who judges it if that is known."""

    text: str
    context: Mapping[str, str] = field(default_factory=dict)
    annotators: tuple[str, ...] = ()
    id: str = field(default="", compare=False)  # empty where it would only be a row's number
    kept: Mapping[str, str] = field(default_factory=dict, compare=False)  # its row's cells that the output repeats

    @property
    def characters(self) -> int:
        return len(self.text) + sum(map(len, self.context.values()))

    @staticmethod
    def of(post: "Post | str") -> "Post":
        return post if isinstance(post, Post) else Post(post)

    def context_for(self, columns: Sequence[str]) -> str:
        """As a model that was trained with these columns reads it. Context under other names is taken in its order."""
        names = columns if all(name in self.context for name in columns) else self.context
        return "\n".join(self.context[name] for name in names if self.context[name].strip())


Posts = Sequence[Post | str]


def whole_texts(posts: Posts, columns: Sequence[str]) -> list[str]:
    """For a bag of words, which cannot tell a post from its context."""
    return [f"{post.text}\n{post.context_for(columns)}" for post in map(Post.of, posts)]
