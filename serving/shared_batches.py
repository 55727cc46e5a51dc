"""One bounded queue in front of the model, so that requests which arrive together share its batches."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..data_prep.posts import Post
from ..errors import SixvotesError
from .refusals import Refusal

logger = logging.getLogger(__name__)

Rows = list[dict[str, Any]]

CHARACTERS_PER_PLACE = 500  # a long post takes several places, so that the queue's length bounds the wait
PLACES_PER_TURN = 64
PAUSE_SECONDS = 0.003  # in which the clients that were just answered can send again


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
