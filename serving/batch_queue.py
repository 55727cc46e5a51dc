"""One bounded queue in front of the model. Requests that wait in it together share a batch.

The queue and a batch are measured in **places**. A short post takes one place and a long post several, so that the
places which are taken bound the wait. A request is never split, and leaves the queue when its batch starts.

Only the model runs in a thread. Everything else here runs on the event loop, and therefore needs no lock.
"""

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

CHARACTERS_PER_PLACE = 500  # a post takes one place, and one more for each time that it has this many characters
PLACES_PER_BATCH = 64  # it bounds the wait behind a batch; a larger request is a batch of its own
PAUSE_SECONDS = 0.003  # long enough for a client that was just answered to send again


@dataclass(eq=False)
class _QueuedRequest:
    posts: Sequence[Post]
    answer: asyncio.Future[Rows] = field(default_factory=asyncio.Future)

    @cached_property
    def places(self) -> int:
        return sum(1 + post.characters // CHARACTERS_PER_PLACE for post in self.posts)


class BatchQueue:
    """Gathers requests into batches, and has the model answer one batch at a time.

    Args:
        answer: Returns a row for each post, in their order. It is called in a thread.
        places: The size of the queue.
    """

    def __init__(self, answer: Callable[[list[Post]], Rows], places: int) -> None:
        self._answer = answer
        self._places = places
        self._waiting: deque[_QueuedRequest] = deque()
        self._worker: asyncio.Task[None] | None = None

    @property
    def taken(self) -> int:
        """Return the places of the waiting requests. The batch that the model is working on does not count."""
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
            with suppress(ValueError):  # it is still in the queue only if it was cancelled before its batch started
                self._waiting.remove(request)

    async def _work(self) -> None:
        """Answer batches until the queue is empty. The next request then starts a new worker."""
        while self._waiting:
            batch = self._next_batch()
            await self._run(batch)
            if self._waiting or len(batch) > 1:  # there are several clients. A lone one is never made to wait.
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
        """Pause for as long as more requests arrive, until there are enough to fill a batch.

        Many clients send their next request as soon as they are answered. Without the pause, those would just miss the
        next batch, and the clients would form two groups that take turns with half a batch each.
        """
        while self.taken < PLACES_PER_BATCH:
            before = len(self._waiting)
            await asyncio.sleep(PAUSE_SECONDS)
            if len(self._waiting) <= before:
                return

    async def _run(self, batch: list[_QueuedRequest]) -> None:
        """Give each request its rows or a `Refusal`. If its `answer` is done already, its client has left."""
        posts = list(chain.from_iterable(request.posts for request in batch))
        try:
            rows = iter(await asyncio.to_thread(self._answer, posts))
        except Exception as error:
            if len(batch) > 1:  # each is tried again alone, so that one bad request does not fail the others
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
