"""One bounded queue in front of the model. Requests that wait in it together share a batch."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice

from ..data_prep.posts import Post
from ..errors import SixvotesError
from .model import Rows
from .refusal import Refusal

logger = logging.getLogger(__name__)

CHARACTERS_PER_PLACE = 500  # a long post takes several places, so that the queue's length bounds the wait
PLACES_PER_BATCH = 64
PAUSE_SECONDS = 0.003  # in which the clients that were just answered can send again


@dataclass(eq=False)
class _QueuedRequest:
    posts: Sequence[Post]
    answer: asyncio.Future[Rows] = field(default_factory=asyncio.Future)

    @cached_property
    def places(self) -> int:
        return sum(1 + post.characters // CHARACTERS_PER_PLACE for post in self.posts)


class BatchQueue:
    """`answer` runs in a thread, on one batch at a time. `places` is how many short posts may wait."""

    def __init__(self, answer: Callable[[list[Post]], Rows], places: int) -> None:
        self._answer = answer
        self._places = places
        self._waiting: deque[_QueuedRequest] = deque()
        self._worker: asyncio.Task[None] | None = None

    @property
    def taken(self) -> int:
        return sum(request.places for request in self._waiting)

    def require_room(self, places: int = 1) -> None:
        """Refuse a request that does not fit. An empty queue takes any request."""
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
            batch = self._next_batch()
            await self._run(batch)
            if 0 < len(self._waiting) < PLACES_PER_BATCH or len(batch) > 1:
                await self._wait_for_more()

    def _next_batch(self) -> list[_QueuedRequest]:
        """Take the oldest request from the queue, and as many of the next ones as fit beside it."""
        batch = [self._waiting.popleft()]
        room = PLACES_PER_BATCH - batch[0].places
        while self._waiting and self._waiting[0].places <= room:
            room -= self._waiting[0].places
            batch.append(self._waiting.popleft())
        return batch

    async def _wait_for_more(self) -> None:
        """Pause while requests arrive, or steady clients would form two groups that take turns with half a batch."""
        before = -1
        while before < len(self._waiting) < PLACES_PER_BATCH:
            before = len(self._waiting)
            await asyncio.sleep(PAUSE_SECONDS)

    async def _run(self, batch: list[_QueuedRequest]) -> None:
        """Give each request its answer, unless its client has left."""
        posts = list(chain.from_iterable(request.posts for request in batch))
        try:
            rows = iter(await asyncio.to_thread(self._answer, posts))
        except Exception as error:
            if len(batch) > 1:  # one request must not fail the others
                for request in batch:
                    await self._run([request])
            elif not batch[0].answer.done():
                batch[0].answer.set_exception(_refusal(error))
            return
        for request in batch:
            request_rows = list(islice(rows, len(request.posts)))
            if not request.answer.done():
                request.answer.set_result(request_rows)


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, SixvotesError):
        return Refusal(422, str(error))
    logger.error("The model failed on a request with a %s.", type(error).__name__)  # its message may quote a post
    return Refusal(500, "The model failed on this request.")
