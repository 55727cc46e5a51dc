"""The model behind every route, and the limits on what it is asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

from ..data_prep.posts import Post, encodable
from ..inference.predictor import Predictor
from .refusals import Refusal
from .shared_batches import Rows, SharedBatches

MAX_POSTS = 64
MAX_CHARACTERS = 20_480  # in all posts of a request, with their context

Text = Annotated[str, BeforeValidator(lambda given: encodable(given) if isinstance(given, str) else given)]


class Exact(BaseModel):
    """A field that is not known is refused, never ignored."""

    model_config = ConfigDict(extra="forbid")


@dataclass
class Service:
    predictor: Predictor
    batches: SharedBatches

    def post(self, text: str, context: str | dict[str, str] | None = None, annotators: Sequence[str] = ()) -> Post:
        columns = self.predictor.context_columns
        if context and not columns:
            raise Refusal(422, "This model was trained without context. Leave it out.")
        if annotators and not self.predictor.knows_annotators:
            raise Refusal(422, "This model knows no annotators by name. Leave them out.")
        if isinstance(context, dict) and (unknown := set(context) - set(columns)):
            raise Refusal(422, f"This model's context is {', '.join(columns)}, and has no {unknown.pop()}.")
        named = context if isinstance(context, dict) else dict(zip(columns, [context or ""], strict=False))
        return Post(text, {name: named.get(name, "") for name in columns}, tuple(annotators))

    async def answer(self, posts: Sequence[Post]) -> Rows:
        if len(posts) > MAX_POSTS or sum(post.characters for post in posts) > MAX_CHARACTERS:
            limits = f"{MAX_POSTS} posts and {MAX_CHARACTERS:,} characters"
            raise Refusal(413, f"A request may have {limits}.", "COMMENT_TOO_LONG")
        return await self.batches.answer(posts) if posts else []
