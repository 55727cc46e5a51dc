"""The server: the gate before its routes, its errors, its page, and its life on a socket."""

import asyncio
import base64
import hashlib
import hmac
import re
import socket
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .. import __version__
from ..data_prep.posts import Post
from ..errors import SixvotesError
from ..inference.predictor import marked_answers
from .decisions import DecisionRecorder
from .model import Rows, ServedModel
from .perspective import PERSPECTIVE, Attributes, perspective_error, perspective_routes
from .predict_routes import predict_routes
from .service import MAX_CHARACTERS, Refusal, Service, SharedBatches

MAX_BODY_BYTES = 500_000
BODY_SECONDS = 10
DIGEST_HEADER = "X-Model-Digest"
ABANDONED = 499  # as nginx counts it
SHUTDOWN_SECONDS = 60
IDLE_SECONDS = 75  # longer than clients keep a connection, or one would send just as it is closed


class Gate:
    """Every POST passes the key, room in the queue and the limits on its body, and its outcome is counted.

    Each reply gets a header with the model's digest, since other clients' formats have no place for it in the body.
    """

    def __init__(
        self,
        app: ASGIApp,
        api_key: str | None,
        service: Service,
        routes: Collection[str],
        registry: CollectorRegistry,
    ) -> None:
        self.app, self.api_key, self.queue, self.routes = app, api_key, service.batches, routes
        self.digest = service.model.digest
        self.requests = Counter("sixvotes_requests", "Requests, by outcome.", ("route", "status"), registry=registry)
        self.seconds = Histogram("sixvotes_request_seconds", "The time to an answer.", registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            await self.app(scope, receive, send)
            return
        request, start, status = Request(scope, receive), time.perf_counter(), ABANDONED

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)[DIGEST_HEADER] = self.digest
            await send(message)

        try:
            self._check_key(request)
            body = await _read_body(request)
            self.queue.require_room()  # before any parsing, so that a flood leaves the processor to the model
            await self._pass_on(scope, body, receive, send_noting_status)
        except Refusal as refusal:
            response = await _error_response(request, refusal)
            await response(scope, receive, send_noting_status)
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


async def _error_response(request: Request, error: Exception) -> Response:
    """Word a refusal as the route's clients expect it."""
    if isinstance(error, RequestValidationError):
        # Of the shapes that a route accepts, the one that the body came nearest to.
        fault = max(error.errors(), key=lambda candidate: len(candidate["loc"]))
        where = ".".join(str(part) for part in fault["loc"] if not re.search(r"\[|^[A-Z]", str(part)))
        is_json = fault["type"] != "json_invalid"
        error = Refusal(422, f"{where}: {fault['msg']}." if is_json else "The body is not valid JSON.")
    elif isinstance(error, HTTPException):
        error = Refusal(error.status_code, error.detail)
    assert isinstance(error, Refusal)
    headers = {"Retry-After": "1"} if error.status == 429 else {}
    if request.scope["path"].startswith(PERSPECTIVE):
        described = perspective_error(error)
        return JSONResponse({"error": described}, described["code"], headers)
    return JSONResponse({"error": str(error)}, error.status, headers)


def _page() -> HTMLResponse:
    page = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    page = page.replace("/* pages.css */", (Path(__file__).parents[1] / "pages.css").read_text(encoding="utf-8"))
    script = base64.b64encode(hashlib.sha256(re.split("</?script>", page)[1].encode()).digest()).decode()
    allowed = f"script-src 'sha256-{script}'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:"
    return HTMLResponse(page, headers={"Content-Security-Policy": f"default-src 'none'; {allowed}"})


def make_app(
    model: ServedModel, attributes: Attributes, api_key: str | None, max_queue: int, decision_log: Path | None = None
) -> FastAPI:
    """Put the routes, the queue and the gate around a model.

    Args:
        model: It answers every route.
        attributes: The task and label behind each of Perspective's attributes.
        api_key: If there is one, every POST must send it.
        max_queue: The places in the queue. A request that finds no room gets a 429.
        decision_log: A file to which each decision is appended.
    """
    registry = CollectorRegistry()
    sizes = Histogram("sixvotes_batch_posts", "Posts answered together.", buckets=(1, 4, 16, 64), registry=registry)

    def answer(posts: list[Post]) -> Rows:
        sizes.observe(len(posts))
        return marked_answers(model.predictor, posts, model.decode)

    service = Service(model, SharedBatches(answer, max_queue), DecisionRecorder(model, decision_log, registry))
    Gauge("sixvotes_queue", "Places taken in the queue.", registry=registry).set_function(lambda: service.batches.taken)
    # FastAPI's own pages would load scripts from elsewhere.
    app = FastAPI(title="sixvotes", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    for router in (predict_routes(service), perspective_routes(service, attributes)):
        app.include_router(router)
    for kind in (Refusal, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _error_response)
    app.get("/", include_in_schema=False)(_page)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {
            "status": "ok",
            "version": __version__,
            **model.description(),
            "max_characters": MAX_CHARACTERS,
            "needs_key": bool(api_key),
        }

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    app.add_middleware(Gate, api_key=api_key, service=service, routes=set(app.openapi()["paths"]), registry=registry)
    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise SixvotesError(f"Cannot listen on {host}, port {port} ({error}). Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms for its header
    return listener


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Run the server. There is no access log, since Perspective's clients put the key in the address."""
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_keep_alive=IDLE_SECONDS,
    )
    uvicorn.Server(config).run([listener])
