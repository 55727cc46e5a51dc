"""What every POST passes before it reaches a route, and the form in which a refusal is sent."""

import asyncio
import hmac
import re
import time
from collections.abc import Collection

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .perspective import PERSPECTIVE, perspective_error
from .refusal import Refusal
from .service import Service

MAX_BODY_BYTES = 500_000
BODY_SECONDS = 10
DIGEST_HEADER = "X-Model-Digest"
ABANDONED = 499  # the status, as in nginx, under which a request is counted if its client left before the reply


class Gate:
    """This middleware checks a POST's key, its body's size and the room in the queue, and counts its outcome.

    Each reply to a POST gets a header with the model's digest, since Perspective's and Hugging Face's formats have no
    place for it in the body. Requests with any other method pass through unchecked, and need no key.

    Args:
        app: The ASGI app that gets the requests which pass.
        api_key: The key that a POST must send. With None, anyone may ask.
        service: For its queue, and for its model's digest.
        routes: The paths that are counted by name. All others count as `other`, so that a caller cannot invent metrics.
        registry: It gets the metrics.
    """

    def __init__(
        self, app: ASGIApp, api_key: str | None, service: Service, routes: Collection[str], registry: CollectorRegistry
    ) -> None:
        self.app = app
        self.api_key = api_key
        self.service = service
        self.routes = routes
        self.requests = Counter("sixvotes_requests", "Requests, by outcome.", ("route", "status"), registry=registry)
        self.seconds = Histogram("sixvotes_request_seconds", "The time to an answer.", registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            await self.app(scope, receive, send)
            return
        request = Request(scope, receive)
        start = time.perf_counter()
        status = ABANDONED  # until a reply starts

        async def send_reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)[DIGEST_HEADER] = self.service.model.digest
            await send(message)

        try:
            self._check_key(request)
            body = await _read_body(request)
            self.service.queue.require_room()  # before any parsing, so that a flood leaves the processor to the model
            await self._pass_on(scope, body, receive, send_reply)
        except Refusal as refusal:
            response = await error_response(request, refusal)
            await response(scope, receive, send_reply)
        except ClientDisconnect:
            pass
        route = scope["path"] if scope["path"] in self.routes else "other"
        self.requests.labels(route, status).inc()
        if status == 200:
            self.seconds.observe(time.perf_counter() - start)

    def _check_key(self, request: Request) -> None:
        _, _, bearer_token = request.headers.get("authorization", "").partition(" ")
        given = request.query_params.get("key") or bearer_token
        if self.api_key and not hmac.compare_digest(given.encode(), self.api_key.encode()):
            raise Refusal(401, "This server needs its API key, as `Authorization: Bearer KEY` or `?key=KEY`.")

    async def _pass_on(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """Hand a request to the app. Cancel it if the client leaves, so that the model does not work for nobody."""

        async def replay() -> Message:  # the app's `receive`, since the body cannot be read from the client again
            return {"type": "http.request", "body": body}

        MutableHeaders(scope=scope)["content-type"] = "application/json"  # `curl -d` would declare a form
        answering = asyncio.ensure_future(self.app(scope, replay, send))
        leaving = asyncio.ensure_future(receive())  # the body is read, so the next message is the disconnect
        await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
        leaving.cancel()
        if answering.done():
            answering.result()  # this raises any error of the app's
        else:
            answering.cancel()


async def _read_body(request: Request) -> bytes:
    """Read the whole body, or refuse one that is too large or too slow. A chunked body declares no length."""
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


def _validation_message(error: RequestValidationError) -> str:
    """Name one faulty field of a request, and its fault.

    A route may accept several shapes, such as a post or a list of posts, and pydantic reports a fault for each. The
    fault with the longest path belongs to the shape that the body came nearest to.
    """
    fault = max(error.errors(), key=lambda candidate: len(candidate["loc"]))
    if fault["type"] == "json_invalid":
        return "The body is not valid JSON."
    # pydantic's path also has the names of types, such as `list[Item]`, which mean nothing to a client.
    fields = [str(part) for part in fault["loc"] if not re.search(r"\[|^[A-Z]", str(part))]
    return f"{'.'.join(fields) or 'body'}: {fault['msg']}."


async def error_response(request: Request, error: Exception) -> Response:
    """Word a refusal, or an error of FastAPI's, as the route's clients expect it."""
    if isinstance(error, RequestValidationError):
        error = Refusal(422, _validation_message(error))
    elif isinstance(error, HTTPException):
        error = Refusal(error.status_code, error.detail)
    assert isinstance(error, Refusal)
    headers = {"Retry-After": "1"} if error.status == 429 else {}
    if request.scope["path"].startswith(PERSPECTIVE):
        described = perspective_error(error)
        return JSONResponse({"error": described}, described["code"], headers)
    return JSONResponse({"error": str(error)}, error.status, headers)
