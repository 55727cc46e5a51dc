"""The interface that every back end shares."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..data_prep.corpus import Corpus
from ..data_prep.layouts.columns import ROLES
from ..data_prep.loading import posts_by_row
from ..data_prep.posts import Post, Posts, encodable
from ..data_prep.reading.records import is_table, plain
from ..data_prep.reading.table import cell_text, is_blank
from ..errors import SixvotesError
from .answering import Forecasts, Rules, answer_rows

if TYPE_CHECKING:
    from .saved_model import SavedModel

logger = logging.getLogger(__name__)

CHUNK_POSTS = 1024  # posts that are sorted by length together
CHUNK_CHARACTERS = 500_000  # or fewer long posts, which are read whole


def in_chunks(posts: Iterable[Post | str]) -> Iterator[Posts]:
    chunk, characters = [], 0
    for post in posts:
        chunk.append(post)
        characters += Post.of(post).characters
        if len(chunk) == CHUNK_POSTS or characters >= CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


class Predictions(list[dict[str, Any]]):
    """A list of answers that remembers its model and posts, so that `score_predictions` knows which were learnt."""

    source: "SavedModel | None" = None
    posts: Posts = ()


class Predictor(ABC):
    """A back end supplies `forecast`; labels and scores are derived from it in one place."""

    text_column: str | None = None  # where the training data had its posts, if under an unusual name
    source: "SavedModel | None" = None  # set by `load_predictor`

    def __init__(self, rules: Rules, decode: str, context_columns: Sequence[str] = ()) -> None:
        self.rules = rules
        self.decode = decode
        self.context_columns = tuple(context_columns)
        self._warned_of: set[str] = set()

    @property
    def text_columns(self) -> list[str | None]:
        """Return the `text_column` of each model that answers."""
        return [self.text_column]

    @abstractmethod
    def forecast(self, texts: Posts) -> Forecasts:
        """Return each task's calibrated shares and votes, in the order of the posts."""

    def unread(self, texts: Posts) -> list[list[str]]:
        """Return each post's unread parts, of `end of the post`, `end of the context` and `context`."""
        return [[] for _ in texts]

    def truncated(self, texts: Posts) -> list[bool]:
        """Return whether each post, with its context, is longer than the model reads."""
        return [bool(parts) for parts in self.unread(texts)]

    def predict(self, texts: Any, decode: str | None = None) -> list[dict[str, Any]]:
        """Return one object per post, keyed by task. `decode` is `probability`, `icm`, `js` or `top`.

        A post is a text, or a dict of `text` and its context. Give one or many, or a `Corpus`, DataFrame or Dataset.
        If part of a post goes unread, each task's answer has `truncated`, and lists the parts in `unread`.
        """
        posts = list(map(self._post, self._as_iterable(texts)))
        predictions = Predictions(self.stream(posts, decode))
        predictions.source = self.source
        predictions.posts = posts
        return predictions

    def stream(self, texts: Any, decode: str | None = None) -> Iterator[dict[str, Any]]:
        for chunk in in_chunks(map(self._post, self._as_iterable(texts))):
            self.check_annotators(chunk)
            answers = answer_rows(self.forecast(chunk), self.rules, decode or self.decode)
            for row, unread in zip(answers, self.unread(chunk), strict=True):
                marks = {"truncated": True, "unread": unread} if unread else {}
                yield {task: answer | marks for task, answer in row.items()}

    def _as_iterable(self, texts: Any) -> Any:
        """Turn anything that `predict` accepts into an iterable with one item per post."""
        if is_table(texts):
            is_empty = hasattr(texts, "shape") and isinstance(texts.shape, tuple) and not texts.shape[0]
            names = texts.column_names if hasattr(texts, "column_names") else texts.columns
            context = ["text_pair"] if "text_pair" in names else self.context_columns
            texts = [] if is_empty else posts_by_row(texts, context, self.text_columns)
        elif hasattr(texts, "to_dict") and {*ROLES["text"], *self.text_columns} & set(texts.index):
            texts = texts.to_dict()  # a DataFrame's row, not its column
        texts = texts.posts if isinstance(texts, Corpus) else texts
        is_one = isinstance(texts, str | Mapping) or not (isinstance(texts, Iterable) or hasattr(texts, "__getitem__"))
        return [texts] if is_one else texts

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned_of:
            self._warned_of.add(topic)
            logger.warning("warning: %s", message)

    def check_context(self, post: Post) -> None:
        """Warn if a post's context differs from the context that the model was trained with."""
        if set(post.context) < set(self.context_columns):
            trained = ", ".join(self.context_columns)
            read = f"with only {', '.join(post.context)}" if post.context else "without any"
            message = f"this model was trained with the context {trained}, so it reads these posts {read}."
            self._warn_once("context", message)
        elif post.context and not self.context_columns:
            self._warn_once("context", "this model was trained without context, so it reads these posts without any.")

    @property
    def knows_annotators(self) -> bool:
        return any(rule.tables and rule.tables.by_annotator for rule in self.rules.values())

    def check_annotators(self, posts: Posts) -> None:
        """Warn if a post names someone for whom the annotator model has no table."""
        named = {name for post in posts for name in Post.of(post).annotators if name}
        known = {name for rule in self.rules.values() if rule.tables for name in rule.tables.by_annotator}
        if known and (strangers := named - known):
            self._warn_once(
                "annotators",
                f"the model does not know some annotators, such as {min(strangers)!r:.40}, and takes them as typical "
                f"ones. A name must be spelt as in training, such as {min(known)!r:.40}.",
            )

    def _post(self, given: Any) -> Post | str:
        if isinstance(given, Mapping):
            if any(isinstance(plain(given.get(name)), list) for name in ("text", *self.text_columns)):
                raise SixvotesError("A dict is one post. For a batch, give its list of texts, or a DataFrame.")
            columns = [column for column in self.context_columns if column in given]
            context = ["text_pair"] if "text_pair" in given else columns
            [given] = posts_by_row([given], context, self.text_columns)
            if given.annotators and not self.knows_annotators:
                message = "this model knows no annotators, so it answers the same whoever is named."
                self._warn_once("annotators", message)
        self.check_context(given if isinstance(given, Post) else Post(""))
        if isinstance(given, Post):
            return given
        if not isinstance(given, str):
            given = plain(given)
            if not is_blank(given):  # None is an empty text, as in a file
                raise SixvotesError(f"Expected a text, not a value of type {type(given).__name__}.")
        return encodable(cell_text(given))


def marked_answers(predictor: Predictor, posts: Sequence[Post], decode: str) -> list[dict[str, Any]]:
    """Return each post's answers, with a mark if the post is empty or was not read whole."""
    rows = []
    for post, answers in zip(posts, predictor.predict(posts, decode), strict=True):
        marks: dict[str, Any] = {} if post.text.strip() else {"empty": True}
        for answer in answers.values():
            if "truncated" in answer:
                marks |= {"truncated": answer.pop("truncated"), "unread": answer.pop("unread")}
        rows.append(marks | answers)
    return rows
