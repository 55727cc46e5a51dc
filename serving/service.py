"""The model behind every route: the limits on what it is asked, and one bounded queue in front of it.

Requests that wait in the queue together share the model's batches.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated
from uuid import uuid4

from pydantic import BeforeValidator

from ..data_prep.posts import Post, encodable
from ..errors import SixvotesError
from .decisions import DecisionRecorder
from .model import Rows, ServedModel

logger = logging.getLogger(__name__)

MAX_POSTS = 64
MAX_CHARACTERS = 20_480  # in all posts of a request, with their context
CHARACTERS_PER_PLACE = 500  # a long post takes several places, so that the queue's length bounds the wait
PLACES_PER_TURN = 64
PAUSE_SECONDS = 0.003  # in which the clients that were just answered can send again

Text = Annotated[str, BeforeValidator(lambda given: encodable(given) if isinstance(given, str) else given)]


class Refusal(Exception):
    """A request gets no answer. `kind` is Perspective's name for the cause."""

    def __init__(self, status: int, message: str, kind: str = "INVALID_REQUEST") -> None:
        super().__init__(message.encode(errors="replace").decode()[:500])
        self.status, self.kind = status, kind


@dataclass(eq=False)
class _QueuedRequest:
    posts: Sequence[Post]
    answer: asyncio.Future[Rows] = field(default_factory=asyncio.Future)

    @cached_property
    def places(self) -> int:
        return sum(1 + post.characters // CHARACTERS_PER_PLACE for post in self.posts)


class SharedBatches:
    def __init__(self, answer: Callable[[list[Post]], Rows], places: int) -> None:
        self._answer, self._places = answer, places
        self._waiting: deque[_QueuedRequest] = deque()
        self._worker: asyncio.Task[None] | None = None

    @property
    def taken(self) -> int:
        return sum(request.places for request in self._waiting)

    def require_room(self, places: int = 1) -> None:
        if self._waiting and self.taken + places > self._places:
            raise Refusal(429, "The queue is full. Try again shortly.")

    async def answer(self, posts: Sequence[Post]) -> Rows:
        """Queue the posts and wait for their answers. Cancelling the call gives their places back."""
        request = _QueuedRequest(posts)
        self.require_room(request.places)
        self._waiting.append(request)
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            return await request.answer
        finally:
            with suppress(ValueError):
                self._waiting.remove(request)

    async def _work(self) -> None:
        while self._waiting:
            turn = [self._waiting.popleft()]
            while self._waiting and sum(request.places for request in (*turn, self._waiting[0])) <= PLACES_PER_TURN:
                turn.append(self._waiting.popleft())
            await self._run(turn)
            if 0 < len(self._waiting) < PLACES_PER_TURN or len(turn) > 1:
                await self._wait_for_more()

    async def _wait_for_more(self) -> None:
        """Pause while requests arrive, or steady clients would form two groups that take turns with half a batch."""
        before = -1
        while before < len(self._waiting) < PLACES_PER_TURN:
            before = len(self._waiting)
            await asyncio.sleep(PAUSE_SECONDS)

    async def _run(self, turn: list[_QueuedRequest]) -> None:
        try:
            rows = iter(await asyncio.to_thread(self._answer, [post for request in turn for post in request.posts]))
        except Exception as error:
            if len(turn) > 1:  # one request must not fail the others
                for request in turn:
                    await self._run([request])
            elif not turn[0].answer.done():
                turn[0].answer.set_exception(_refusal(error))
            return
        for request in turn:
            request_rows = [next(rows) for _ in request.posts]
            if not request.answer.done():
                request.answer.set_result(request_rows)


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, SixvotesError):
        return Refusal(422, str(error))
    logger.error("The model failed on a request with a %s.", type(error).__name__)  # its message may quote a post
    return Refusal(500, "The model failed on this request.")


@dataclass
class Service:
    """What every route asks: it checks the posts, queues them, and records the decisions."""

    model: ServedModel
    batches: SharedBatches
    recorder: DecisionRecorder

    def post(
        self, text: str, context: str | dict[str, str] | None = None, annotators: Sequence[str] = (), post_id: str = ""
    ) -> Post:
        """Make a post of a request's fields, or refuse a field that the model would ignore.

        `context` is one text, or one for each context column. With a decision log, a post without an id gets one.
        """
        predictor = self.model.predictor
        columns = predictor.context_columns
        if context and not columns:
            raise Refusal(422, "This model was trained without context. Leave it out.")
        if annotators and not predictor.knows_annotators:
            raise Refusal(422, "This model knows no annotators by name. Leave them out.")
        if isinstance(context, dict) and (unknown := set(context) - set(columns)):
            raise Refusal(422, f"This model's context is {', '.join(columns)}, and has no {unknown.pop()}.")
        named = context if isinstance(context, dict) else dict(zip(columns, [context or ""], strict=False))
        if self.recorder.log and not post_id:
            post_id = uuid4().hex
        return Post(text, {name: named.get(name, "") for name in columns}, tuple(annotators), post_id)

    async def answer(self, posts: Sequence[Post]) -> Rows:
        """Return each post's answers, or refuse a request that is too large."""
        if len(posts) > MAX_POSTS:
            raise Refusal(413, f"A request may have {MAX_POSTS} posts. Send these in several requests.")
        if sum(post.characters for post in posts) > MAX_CHARACTERS:
            message = f"A request may have {MAX_CHARACTERS:,} characters of text. Send less at once."
            raise Refusal(413, message, "COMMENT_TOO_LONG")
        rows = await self.batches.answer(posts) if posts else []
        self.recorder.record(posts, rows)
        return rows
