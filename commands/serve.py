"""Answer posts over HTTP, by default with the detector: for your code, InferenceClient and Perspective's clients."""

import argparse
import ipaddress
import logging
import os
import socket
import sys
from pathlib import Path

from ..detector import SHIPPED
from ..errors import SixvotesError, import_extra
from ..inference.saved_model import SavedModel
from ..storage.card_edits import card_metadata
from ..storage.checkpoints import CARD_FILE, DETECTOR
from .flags import SEVERAL, Parser, count, named_model

logger = logging.getLogger(__name__)

DIGEST_LENGTH = 16  # how many hex digits of the model's digest the server reports
_WELCOME = """
route                            for
-------------------------------  ------------------------------
GET  /                           trying a post in a browser
POST /predict                    your own code
POST /                           Hugging Face's InferenceClient
POST /v1alpha1/comments:analyze  Perspective's clients

Next, open that address in a browser, or run this. Ctrl-C stops the server.
  curl {address}/predict{key} -d '{{"text": "A post"}}'"""


def _is_public(host: str) -> bool:
    """Tell whether other machines could reach this address. One that cannot be resolved counts as public."""
    try:
        addresses = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError):
        return True
    return not all(ipaddress.ip_address(address[4][0]).is_loopback for address in addresses)


def _card_languages(model: SavedModel) -> set[str]:
    """Return the languages that the model's card names. A tuned copy of the detector also has the detector's.

    Perspective's route refuses comments in other languages. The result is empty, so that none is refused, if the card
    names no language or says `multilingual`.
    """
    folders = list(model.folders)
    if model.listed("trained_on") == [DETECTOR]:
        folders.append(SHIPPED)
    languages: set[str] = set()
    for folder in folders:
        named = card_metadata(folder / CARD_FILE).get("language") or []
        languages.update(map(str, named if isinstance(named, list) else [named]))
    return set() if "multilingual" in languages else languages


def _require_writable_log(path: Path, model: SavedModel) -> None:
    if path.resolve() in map(Path.resolve, model.files):
        raise SixvotesError(f"{path} is one of the model's files. Give --decision_log another name.")
    try:
        path.open("ab").close()
    except OSError as error:
        raise SixvotesError(f"Cannot write the --decision_log {path}: {error.strerror}.") from None


def _parse(flags: list[str]) -> argparse.Namespace:
    """Parse the flags. `api_key` is then the key in force, from the flag or else from the environment."""
    parser = Parser("serve", __doc__, reads_data=False)
    parser.add_model(required=False, writes=False)
    parser.add_hardware()
    parser.add_decode()
    parser.add_argument("--host", default="127.0.0.1", help="Default: this machine only.")
    parser.add_argument("--port", type=count, default=8000, help="Default: 8000. With 0, a free one.")
    parser.add_argument("--task", help="The one that `/` answers. Default: the model's first.")
    parser.add_argument("--attribute", **SEVERAL, default=[], help="For Perspective: NAME=TASK or NAME=TASK:LABEL.")
    parser.add_argument("--api_key", help="Every POST must send it. Safer: the variable SIXVOTES_API_KEY.")
    parser.add_argument("--no_api_key", action="store_true", help="Let anyone ask, even on a public --host.")
    parser.add_argument(
        "--max_queue",
        type=count,
        default=128,
        help="Posts that may wait, plus one for every 500 characters. More get a 429.",
    )
    parser.add_argument("--decision_log", type=Path, help="Append each decision, without its text, to this file.")
    arguments = parser.parse_args(flags)
    if arguments.api_key is None:
        arguments.api_key = os.environ.get("SIXVOTES_API_KEY")
    api_key = arguments.api_key
    if api_key is not None and not (api_key.isascii() and api_key.split() == [api_key]):
        parser.error("the API key must be ASCII, with no spaces, and not empty")
    if api_key and arguments.no_api_key:
        parser.error("--no_api_key does not go with --api_key or SIXVOTES_API_KEY")
    if not api_key and not arguments.no_api_key and _is_public(arguments.host):
        parser.error(
            f"other machines can reach --host {arguments.host!r}, so set SIXVOTES_API_KEY; "
            "or pass --no_api_key if anyone who can reach it may use the model"
        )
    return arguments


def run(flags: list[str]) -> None:
    arguments = _parse(flags)
    for module in ("fastapi", "hjson", "prometheus_client", "py3langid", "uvicorn"):
        import_extra(module, "serve")

    # Imported only now, so that a missing library is reported with the name of the extra that installs it.
    from ..serving.app import listen, make_app, serve
    from ..serving.model import ServedModel
    from ..serving.perspective import read_attributes

    model = named_model(arguments)
    task = model.task_named(arguments.task).name
    attributes = read_attributes(arguments.attribute, model.rules)
    if arguments.decision_log:
        _require_writable_log(arguments.decision_log, model)
    # A taken port is reported before the slow loading. The port is then closed again until the model is ready: a proxy
    # would wait at an open port, but asks another replica if its connection is refused.
    listen(arguments.host, arguments.port).close()
    predictor = model.predictor(arguments.device)
    decode = arguments.decode or predictor.decode
    warm_up = dict.fromkeys(["text", *predictor.context_columns], "a")
    predictor.predict([warm_up], decode)  # the first call is slow
    digest = model.digest()[:DIGEST_LENGTH]
    served = ServedModel(predictor, decode, task, digest, model.backend, _card_languages(model))
    app = make_app(served, attributes, arguments.api_key, arguments.max_queue, arguments.decision_log)
    with listen(arguments.host, arguments.port) as listener:
        host, port = listener.getsockname()[:2]
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        logger.info("Serving on %s", address)
        if sys.stdout.isatty():
            key = ' -H "Authorization: Bearer KEY"' if arguments.api_key else ""
            print(_WELCOME.format(address=address, key=key))
        serve(app, listener)
