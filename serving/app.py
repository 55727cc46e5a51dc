"""The server: its routes, and its life on a socket."""

import base64
import hashlib
import re
import socket
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, Histogram, generate_latest
from starlette.exceptions import HTTPException

from .. import __version__
from ..data_prep.posts import Post
from ..errors import SixvotesError
from ..inference.predictor import Predictor, marked_answers
from .gate import Gate
from .perspective import Attributes, perspective_routes
from .predict_routes import predict_routes
from .refusals import Refusal
from .service import Service
from .shared_batches import Rows, SharedBatches

SHUTDOWN_SECONDS = 60
IDLE_SECONDS = 75  # longer than clients keep a connection, or one would send just as it is closed


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # Of the shapes that a route accepts, the one that the body came nearest to.
        fault = max(error.errors(), key=lambda candidate: len(candidate["loc"]))
        where = ".".join(str(part) for part in fault["loc"] if not re.search(r"\[|^[A-Z]", str(part)))
        is_json = fault["type"] != "json_invalid"
        error = Refusal(422, f"{where}: {fault['msg']}." if is_json else "The body is not valid JSON.")
    elif isinstance(error, HTTPException):
        error = Refusal(error.status_code, error.detail)
    assert isinstance(error, Refusal)
    return error.response(request.scope["path"])


def _page() -> HTMLResponse:
    page = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    script = base64.b64encode(hashlib.sha256(re.split("</?script>", page)[1].encode()).digest()).decode()
    allowed = f"script-src 'sha256-{script}'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:"
    return HTMLResponse(page, headers={"Content-Security-Policy": f"default-src 'none'; {allowed}"})


def make_app(
    predictor: Predictor, decode: str, task: str, attributes: Attributes, api_key: str | None, max_queue: int
) -> FastAPI:
    registry = CollectorRegistry()
    sizes = Histogram("sixvotes_batch_posts", "Posts answered together.", buckets=(1, 4, 16, 64), registry=registry)

    def answer(posts: list[Post]) -> Rows:
        sizes.observe(len(posts))
        return marked_answers(predictor, posts, decode)

    service = Service(predictor, SharedBatches(answer, max_queue))
    Gauge("sixvotes_queue", "Places taken in the queue.", registry=registry).set_function(lambda: service.batches.taken)
    # FastAPI's own pages would load scripts from elsewhere.
    app = FastAPI(title="sixvotes", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    for router in (predict_routes(service, task), perspective_routes(service, attributes)):
        app.include_router(router)
    for kind in (Refusal, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _error_response)
    app.get("/", include_in_schema=False)(_page)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        tasks = {name: rule.task.classes for name, rule in predictor.rules.items()}
        return {"status": "ok", "tasks": tasks, "context": predictor.context_columns, "needs_key": bool(api_key)}

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    app.add_middleware(
        Gate, api_key=api_key, queue=service.batches, routes=set(app.openapi()["paths"]), registry=registry
    )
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
