"""Answer posts over HTTP: for your own code, Hugging Face's InferenceClient, and Perspective's clients."""

import ipaddress
import logging
import os

from ..data_prep.tasks import choose_tasks
from ..errors import require
from ..inference.loading import find_for_backend, load_folders, read_rules
from .flags import Parser, count

logger = logging.getLogger(__name__)


def run(flags: list[str]) -> None:
    parser = Parser("serve", __doc__, reads_data=False)
    parser.add_checkpoint(several=True, writes=False)
    parser.add_hardware()
    parser.add_decode(None)
    parser.add_argument("--host", default="127.0.0.1", help="Default: this machine only.")
    parser.add_argument("--port", type=count, default=8000, help="Default: 8000. With 0, a free one.")
    parser.add_argument("--task", help="The one that `/` answers. Default: the model's first.")
    parser.add_argument(
        "--attribute", nargs="+", action="extend", default=[], help="For Perspective: NAME=TASK or NAME=TASK:LABEL."
    )
    parser.add_argument("--api_key", help="Clients must send it. Safer: the variable SIXVOTES_API_KEY.")
    parser.add_argument("--max_queue", type=count, default=128, help="Posts that may wait; more get a 429.")
    arguments = parser.parse_args(flags)
    api_key = os.environ.get("SIXVOTES_API_KEY") if arguments.api_key is None else arguments.api_key
    if api_key is not None and not (api_key.isascii() and api_key.split() == [api_key]):
        parser.error("the API key must be ASCII, with no spaces, and not empty")
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        require(module, "serve")

    from ..serving.app import listen, make_app, serve
    from ..serving.perspective import read_attributes

    folders = find_for_backend(arguments.model, arguments.backend, arguments.revision)
    rules = read_rules(folders)
    task = choose_tasks(list(rules), [arguments.task] if arguments.task else [])[0]
    attributes = read_attributes(arguments.attribute, rules)
    with listen(arguments.host, arguments.port) as listener:
        predictor = load_folders(folders, arguments.backend, arguments.device)
        decode = arguments.decode or predictor.decode
        predictor.predict([dict.fromkeys(["text", *predictor.context_columns], "a")], decode)  # the first call is slow
        app = make_app(predictor, decode, task, attributes, api_key, arguments.max_queue)
        host, port = listener.getsockname()[:2]
        if not api_key and not ipaddress.ip_address(host).is_loopback:
            logger.warning("warning: anyone who can reach this machine can use the model. Set SIXVOTES_API_KEY.")
        logger.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        serve(app, listener)
