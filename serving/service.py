"""The way from every route to the model: the limits on a request, the queue, and the record of decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated
from uuid import uuid4

from pydantic import BeforeValidator

from ..data_prep.posts import Post, encodable
from .batch_queue import BatchQueue
from .decisions import DecisionRecorder
from .model import Rows, ServedModel
from .refusal import Refusal

MAX_POSTS = 64  # in one request
MAX_CHARACTERS = 20_480  # in all posts of a request, with their context


def _mended(value: object) -> object:
    """Replace half an emoji, as a cut-off post leaves it, before pydantic refuses the text for it."""
    return encodable(value) if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_mended)]  # for a request's strings that reach the model or are echoed


@dataclass
class Service:
    """What the routes share. A route makes its posts with `make_post`, and gets their rows from `answer`."""

    model: ServedModel
    queue: BatchQueue
    recorder: DecisionRecorder

    def make_post(
        self, text: str, context: str | dict[str, str] | None = None, annotators: Sequence[str] = (), post_id: str = ""
    ) -> Post:
        """Make a post of a request's fields, or refuse a field that the model would ignore.

        Args:
            text: The post.
            context: Texts by the names of the model's context columns, or one text, which goes into the first column.
                Columns that are not given stay empty.
            annotators: The names of those who will judge the post, for a model that has learnt how each one votes.
            post_id: The post's name in the decision log. If it is empty and there is a log, a random one is made.
        """
        predictor = self.model.predictor
        columns = predictor.context_columns
        if context and not columns:
            raise Refusal(422, "This model was trained without context. Leave it out.")
        if annotators and not predictor.knows_annotators:
            raise Refusal(422, "This model knows no annotators by name. Leave them out.")
        if not isinstance(context, dict):
            context = {columns[0]: context} if context else {}
        if unknown := set(context) - set(columns):
            raise Refusal(422, f"This model's context is {', '.join(columns)}, and has no {unknown.pop()}.")
        if self.recorder.log and not post_id:
            post_id = uuid4().hex
        return Post(text, {name: context.get(name, "") for name in columns}, tuple(annotators), post_id)

    async def answer(self, posts: Sequence[Post], may_truncate: bool = True) -> Rows:
        """Return a row for each post of one request, and record the decisions. A refused request records none."""
        if len(posts) > MAX_POSTS:
            raise Refusal(413, f"A request may have {MAX_POSTS} posts. Send these in several requests.")
        if sum(post.characters for post in posts) > MAX_CHARACTERS:
            message = f"A request may have {MAX_CHARACTERS:,} characters of text. Send less at once."
            raise Refusal(413, message, "COMMENT_TOO_LONG")
        rows = await self.queue.answer(posts) if posts else []
        if not may_truncate and any("truncated" in row for row in rows):
            raise Refusal(422, "A post is longer than the model reads, and truncation is off.")
        self.recorder.record(posts, rows)
        return rows
