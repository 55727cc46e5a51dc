"""What every POST passes first: the key, room in the queue, the limits on its body, and the count of its outcome."""

import asyncio
import hmac
import time
from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .refusals import Refusal
from .shared_batches import SharedBatches

MAX_BODY_BYTES = 500_000
BODY_SECONDS = 10
ABANDONED = 499  # as nginx counts it


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        api_key: str | None,
        queue: SharedBatches,
        routes: Collection[str],
        registry: CollectorRegistry,
    ) -> None:
        self.app, self.api_key, self.queue, self.routes = app, api_key, queue, routes
        self.requests = Counter("sixvotes_requests", "Requests, by outcome.", ("route", "status"), registry=registry)
        self.seconds = Histogram("sixvotes_request_seconds", "The time to an answer.", registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            await self.app(scope, receive, send)
            return
        start, status = time.perf_counter(), ABANDONED

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            request = Request(scope, receive)
            self._check_key(request)
            body = await _read_body(request)
            self.queue.require_room()  # before any parsing, so that a flood leaves the processor to the model
            await self._pass_on(scope, body, receive, send_noting_status)
        except Refusal as refusal:
            await refusal.response(scope["path"])(scope, receive, send_noting_status)
        except ClientDisconnect:
            pass
        self.requests.labels(scope["path"] if scope["path"] in self.routes else "other", status).inc()
        if status == 200:
            self.seconds.observe(time.perf_counter() - start)

    def _check_key(self, request: Request) -> None:
        given = request.query_params.get("key") or request.headers.get("authorization", "").partition(" ")[2]
        if self.api_key and not hmac.compare_digest(given.encode(), self.api_key.encode()):
            raise Refusal(401, "This server needs its API key, as `Authorization: Bearer KEY` or `?key=KEY`.")

    async def _pass_on(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """Hand a request to the app. Cancel it if the client leaves, so that the model does not work for nobody."""

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        MutableHeaders(scope=scope)["content-type"] = "application/json"  # `curl -d` calls it a form
        answering, leaving = asyncio.ensure_future(self.app(scope, replay, send)), asyncio.ensure_future(receive())
        await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
        leaving.cancel()
        if not answering.cancel():
            answering.result()


async def _read_body(request: Request) -> bytes:
    too_large = Refusal(413, f"A request may have {MAX_BODY_BYTES:,} bytes.", "COMMENT_TOO_LONG")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise Refusal(408, f"The request's body did not arrive in {BODY_SECONDS} seconds.") from None
    return bytes(body)
