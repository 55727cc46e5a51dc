"""`Predictor`, the interface that every back end and ensemble shares.

It turns whatever the user passes into posts, has the subclass forecast them a chunk at a time, and decodes the
forecasts. `forecast`, `predict`, `stream` and `truncated` are public, with the names of their arguments. A predictor
must stay fit to be pickled, and to be shared between threads.
"""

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

# A chunk is the posts that are tokenized, and sorted by length, together. It ends when it reaches either limit.
CHUNK_POSTS = 1024
CHUNK_CHARACTERS = 500_000


def in_chunks(posts: Iterable[Post | str]) -> Iterator[Posts]:
    """Yield the posts in order, in chunks that are small enough to tokenize at once."""
    chunk = []
    characters = 0
    for post in posts:
        chunk.append(post)
        characters += Post.of(post).characters
        if len(chunk) == CHUNK_POSTS or characters >= CHUNK_CHARACTERS:
            yield chunk
            chunk = []
            characters = 0
    if chunk:
        yield chunk


class Predictions(list[dict[str, Any]]):
    """A list of answers that remembers its model and posts, so that `score_predictions` knows which were learnt."""

    source: "SavedModel | None" = None
    posts: Posts = ()


class Predictor(ABC):
    """A loaded model, as `load_predictor` returns it. Call `predict` or `stream`.

    A back end supplies only `forecast` and `unread`. Labels and scores are derived from those in `answering.py`.

    Args:
        rules: How to answer each task.
        decode: The decoding that `predict` uses by default.
        context_columns: The columns of context that the model was trained with.
    """

    text_column: str | None = None  # where the training data had its posts, or None if under a usual title
    source: "SavedModel | None" = None  # set by `load_predictor`

    def __init__(self, rules: Rules, decode: str, context_columns: Sequence[str] = ()) -> None:
        self.rules = rules
        self.decode = decode
        self.context_columns = tuple(context_columns)
        self._warned_of: set[str] = set()

    @property
    def text_columns(self) -> list[str | None]:
        """Return the `text_column` of each model that answers, by which the posts are found in a table or a dict."""
        return [self.text_column]

    @abstractmethod
    def forecast(self, texts: Posts) -> Forecasts:
        """Return a `Forecast` for each task: its calibrated shares [posts, classes] and votes, before any decoding."""

    def unread(self, texts: Posts) -> list[list[str]]:
        """Return each post's unread parts, out of `end of the post`, `end of the context` and `context`.

        This default suits a model without a limit on length.
        """
        return [[] for _ in texts]

    def truncated(self, texts: Posts) -> list[bool]:
        """Return for each post whether, with its context, it is longer than the model reads."""
        return [bool(parts) for parts in self.unread(texts)]

    def predict(self, texts: Any, decode: str | None = None) -> list[dict[str, Any]]:
        """Answer every task for each post.

        Args:
            texts: One post or an iterable of posts; or a `Corpus`, DataFrame or Dataset. A post is a text, or a dict of
                `text` and its context.
            decode: `probability`, `icm`, `js` or `top`. By default, the model's own.

        Returns:
            A dict for each post, such as `{"sexist": {"label": "NO", "scores": {"NO": 0.9, "YES": 0.1}}}`. If part of
            a post goes unread, each task's answer also has `truncated`, and lists the parts in `unread`.
        """
        posts = list(self._posts_in(texts))
        predictions = Predictions(self.stream(posts, decode))
        predictions.source = self.source
        predictions.posts = posts
        return predictions

    def stream(self, texts: Any, decode: str | None = None) -> Iterator[dict[str, Any]]:
        """Yield what `predict` returns, and read `texts` only a chunk at a time, so that it may be endless."""
        for chunk in in_chunks(self._posts_in(texts)):
            self.check_annotators(chunk)
            rows = answer_rows(self.forecast(chunk), self.rules, decode or self.decode)
            for row, unread in zip(rows, self.unread(chunk), strict=True):
                marks = {"truncated": True, "unread": unread} if unread else {}
                yield {task: answer | marks for task, answer in row.items()}

    def _posts_in(self, given: Any) -> Iterator[Post | str]:
        """Return the posts in anything that `predict` accepts."""
        items: Iterable[Any]
        if isinstance(given, Corpus):
            items = given.posts
        elif is_table(given):
            items = self._posts_in_table(given)
        elif hasattr(given, "to_dict") and {*ROLES["text"], *self.text_columns} & set(given.index):
            items = [given.to_dict()]  # a Series that is a DataFrame's row, and not its column
        elif isinstance(given, str | Mapping):
            items = [given]
        elif isinstance(given, Iterable) or hasattr(given, "__getitem__"):
            items = given
        else:  # one `Post` or an empty cell, or a value that `_as_post` refuses
            items = [given]
        return map(self._as_post, items)

    def _posts_in_table(self, table: Any) -> Posts:
        """Return a post for each row of a DataFrame, a Dataset or an Arrow table.

        `text_pair` is the pipeline's name for the context. Where it is given, it replaces the model's own columns.
        """
        shape = getattr(table, "shape", None)
        if isinstance(shape, tuple) and shape[0] == 0:
            return []
        names = getattr(table, "column_names", None) or getattr(table, "columns", ())  # a stream may know neither
        context = ["text_pair"] if "text_pair" in names else self.context_columns
        return posts_by_row(table, context, self.text_columns)

    def _post_in_dict(self, row: Mapping[Any, Any]) -> Post:
        """Read a dict as a table's row. Unlike a table, it may lack some of the model's columns of context."""
        if any(isinstance(plain(row.get(name)), list) for name in ("text", *self.text_columns)):
            raise SixvotesError("A dict is one post. For a batch, give its list of texts, or a DataFrame.")
        given_columns = [column for column in self.context_columns if column in row]
        context = ["text_pair"] if "text_pair" in row else given_columns
        [post] = posts_by_row([row], context, self.text_columns)
        if post.annotators and not self.knows_annotators:
            self._warn_once("annotators", "this model knows no annotators, so it answers the same whoever is named.")
        return post

    def _as_post(self, item: Any) -> Post | str:
        """Turn one item of `predict`'s input into a post, and warn if its context is not what the model expects."""
        if isinstance(item, Mapping):
            item = self._post_in_dict(item)
        if isinstance(item, Post):
            self.check_context(item)
            return item
        self.check_context(Post(""))  # a bare text has no context
        if not isinstance(item, str):
            item = plain(item)
            if not is_blank(item):  # None is an empty text, as in a file
                raise SixvotesError(f"Expected a text, not a value of type {type(item).__name__}.")
        return encodable(cell_text(item))

    def check_context(self, post: Post) -> None:
        """Warn if a post's context differs from the context that the model was trained with."""
        if set(post.context) < set(self.context_columns):  # it lacks some, and has no others in their place
            trained = ", ".join(self.context_columns)
            read = f"with only {', '.join(post.context)}" if post.context else "without any"
            message = f"this model was trained with the context {trained}, so it reads these posts {read}."
            self._warn_once("context", message)
        elif post.context and not self.context_columns:
            self._warn_once("context", "this model was trained without context, so it reads these posts without any.")

    @property
    def knows_annotators(self) -> bool:
        """Return whether this is an annotator model that has tables for named annotators."""
        return any(rule.tables and rule.tables.by_annotator for rule in self.rules.values())

    def check_annotators(self, posts: Posts) -> None:
        """Warn if a post names someone for whom the annotator model has no table."""
        if not self.knows_annotators:
            return
        known = set[str]().union(*(rule.tables.by_annotator for rule in self.rules.values() if rule.tables))
        named = set[str]().union(*(Post.of(post).annotators for post in posts))
        if strangers := named - known - {""}:  # the empty name is an anonymous voter
            self._warn_once(
                "annotators",
                f"the model does not know some annotators, such as {min(strangers)!r:.40}, and takes them as typical "
                f"ones. A name must be spelt as in training, such as {min(known)!r:.40}.",
            )

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned_of:
            self._warned_of.add(topic)
            logger.warning("warning: %s", message)


def marked_answers(predictor: Predictor, posts: Sequence[Post], decode: str) -> list[dict[str, Any]]:
    """Return each post's answers as files and the server give them.

    The marks `empty`, `truncated` and `unread` stand beside the tasks, and not inside each task's answer.
    """
    rows = []
    for post, answers in zip(posts, predictor.predict(posts, decode), strict=True):
        marks: dict[str, Any] = {} if post.text.strip() else {"empty": True}
        for answer in answers.values():
            if "truncated" in answer:
                marks |= {"truncated": answer.pop("truncated"), "unread": answer.pop("unread")}
        rows.append(marks | answers)
    return rows
