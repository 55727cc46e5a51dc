"""Build the FastAPI app around a model, and run it on a socket. `__init__.py` follows a request through it."""

import base64
import hashlib
import re
import socket
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, Histogram, generate_latest
from starlette.exceptions import HTTPException

from .. import __version__
from ..data_prep.posts import Post
from ..errors import SixvotesError
from ..inference.predictor import marked_answers
from .batch_queue import BatchQueue
from .decisions import DecisionRecorder
from .gate import Gate, error_response
from .model import Rows, ServedModel
from .perspective import Attributes, perspective_routes
from .predict_routes import predict_routes
from .refusal import Refusal
from .service import MAX_CHARACTERS, Service

PAGE = Path(__file__).with_name("page.html")
STYLE = Path(__file__).parents[1] / "pages.css"
SHUTDOWN_SECONDS = 60  # how long the accepted requests get to finish
# How long an idle connection stays open. Clients must close theirs sooner, or one may send just as the server closes.
IDLE_SECONDS = 75


def _page() -> HTMLResponse:
    """Return the page for trying a post, with a policy under which a browser runs only the page's own script.

    The policy names that script by its hash, so page.html must have exactly one, in a `<script>` without attributes.
    """
    page = PAGE.read_text(encoding="utf-8").replace("/* pages.css */", STYLE.read_text(encoding="utf-8"))
    _, script, _ = re.split("</?script>", page)
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    allowed = f"script-src 'sha256-{script_hash}'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:"
    return HTMLResponse(page, headers={"Content-Security-Policy": f"default-src 'none'; {allowed}"})


def make_app(
    model: ServedModel, attributes: Attributes, api_key: str | None, max_queue: int, decision_log: Path | None = None
) -> FastAPI:
    """Put the routes, the queue and the gate around a model.

    Args:
        model: It answers every route.
        attributes: The task and label behind each of Perspective's attributes.
        api_key: If there is one, every POST must send it.
        max_queue: The queue's places. A short post takes one, and a long one more. A request without room gets a 429.
        decision_log: A file to which each decision is appended.
    """
    registry = CollectorRegistry()
    sizes = Histogram("sixvotes_batch_posts", "Posts answered together.", buckets=(1, 4, 16, 64), registry=registry)

    def answer(posts: list[Post]) -> Rows:
        sizes.observe(len(posts))
        return marked_answers(model.predictor, posts, model.decode)

    queue = BatchQueue(answer, max_queue)
    Gauge("sixvotes_queue", "Places taken in the queue.", registry=registry).set_function(lambda: queue.taken)
    service = Service(model, queue, DecisionRecorder(model, decision_log, registry))
    # FastAPI's own pages would load scripts from elsewhere.
    app = FastAPI(title="sixvotes", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    app.include_router(predict_routes(service))
    app.include_router(perspective_routes(service, attributes))
    for kind in (Refusal, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, error_response)
    app.get("/", include_in_schema=False)(_page)

    @app.get("/health")
    @app.head("/health", include_in_schema=False)  # some load balancers ask this way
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

    # This comes last, since the gate's metrics know only the routes that exist by now.
    app.add_middleware(Gate, api_key=api_key, service=service, routes=set(app.openapi()["paths"]), registry=registry)
    return app


def listen(host: str, port: int) -> socket.socket:
    """Open the port, or say why it cannot be had. Port 0 takes a free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise SixvotesError(f"Cannot listen on {host}, port {port} ({error}). Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms for its header
    return listener


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Run the server until SIGTERM or Ctrl-C, and then finish the requests that it has accepted.

    There is no access log, since Perspective's clients put the key in the address.
    """
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_keep_alive=IDLE_SECONDS,
    )
    uvicorn.Server(config).run([listener])
