"""Choose the subcommand, and turn a user's mistake into one message and exit status 2."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from .. import __version__
from ..errors import did_you_mean
from ..files import for_terminal
from ..hub_access import signed_in
from ..machine import show_log
from .faults import HOW_TO_CONTINUE, error_message

COMMANDS = {
    "train": "fine-tune a model, or an ensemble",
    "distill": "train a small, fast model on the forecasts of a slow one",
    "predict": "label a text or a file",
    "serve": "answer posts over HTTP",
    "tune": "recalibrate a model and set its thresholds on new labelled posts, without training",
    "review": "list the posts most worth a person's time, or likely mislabelled ones",
    "score": "compare a run with the gold, by the official metrics",
    "inspect": "show how a data file is read, and what is in it",
    "submit": "write or check a submission to EXIST or GerMS-Detect",
    "export": "convert a model to ONNX, copy it for sharing, or upload it to the Hub",
    "blend": "weigh several models, and outside probabilities, by how well they do together",
    "sweep": "train a grid of settings and seeds, and tabulate the scores",
    "explain": "show which words drive a score",
    "audit": "test a model on HateCheck, and against disguised posts",
    "report": "write one HTML page on a model and a data set",
    "compare": "tabulate several runs' scores, with their spread over seeds",
}
USAGE = "\n".join(
    [
        "usage: sixvotes COMMAND [flags]\n",
        *(f"  {name:<9} {summary}" for name, summary in COMMANDS.items()),
        "\n`sixvotes COMMAND --help` lists a command's flags. Each also takes --hub_token, for what is private.",
    ]
)


def main(arguments: Sequence[str] | None = None) -> int:
    command, *flags = (sys.argv[1:] if arguments is None else arguments) or [""]
    if command in ("-h", "--help", "--version"):
        print(__version__ if command == "--version" else USAGE)
        return 0
    if command not in COMMANDS:
        hint = did_you_mean(command, COMMANDS)
        print(f"error: there is no command {command!r}.{hint}\n{USAGE}" if command else USAGE, file=sys.stderr)
        return 2
    # Taken out here, so that no command can print or save it.
    secrets = argparse.ArgumentParser(f"sixvotes {command}", add_help=False, allow_abbrev=False)
    secrets.add_argument("--hub_token", "--hub-token")
    known, flags = secrets.parse_known_args(flags)
    token = known.hub_token
    show_log()
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it could not hold an emoji
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        # Imported late, so that a command pays only for the libraries that it uses.
        with signed_in(token):
            import_module(f".{command}", __package__).run(flags)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print(f"\nInterrupted. {HOW_TO_CONTINUE.get(command, '')}".rstrip(), file=sys.stderr)
        return 130
    except Exception as error:
        if not (message := error_message(error, command)):
            raise
        print(f"error: {for_terminal(message)}", file=sys.stderr)
        return 2
    return 0
