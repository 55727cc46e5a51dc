"""Choose the subcommand, and turn a user's mistake into one message and exit status 2."""

import argparse
import errno
import io
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module

from .. import __version__
from ..errors import SixvotesError, did_you_mean
from ..files import for_terminal
from ..machine import collect_garbage_rarely, show_log, signed_in

COMMANDS = {
    "train": "fine-tune a model, or an ensemble",
    "distill": "train a small, fast model on the forecasts of a slow one",
    "predict": "label a text or a file",
    "serve": "answer posts over HTTP",
    "tune": "recalibrate a model and set its thresholds on new labelled posts, without training",
    "review": "list the posts most worth a person's time, a random sample, or likely mislabelled ones",
    "score": "compare a run with the gold, by the official metrics",
    "inspect": "show how a data file is read, and what is in it",
    "submit": "write or check a submission to EXIST or GerMS-Detect",
    "export": "convert a model to ONNX, copy it for sharing, or upload it to the Hub",
    "blend": "weigh several models, and outside probabilities, by how well they do together",
    "sweep": "train a grid of settings and seeds, and tabulate the scores",
    "explain": "show which words drive a score",
    "audit": "test a model on HateCheck, and against disguised posts",
    "report": "write one HTML page on a model and a data set",
    "compare": "say whether one model beats another, with tables for a paper",
}
USAGE = "\n".join(
    [
        "usage: sixvotes COMMAND [flags]\n",
        *(f"  {name:<9} {summary}" for name, summary in COMMANDS.items()),
        "\n`sixvotes COMMAND --help` lists a command's flags. Each also takes --hub_token, for what is private.",
    ]
)

# How libraries word a full disk and a lack of memory. The last two phrases for the disk are those of `torch.save`.
_DISK = re.compile(r"No space left|Disk quota exceeded|not enough space|failed writing file|unexpected pos \d", re.I)
_MEMORY = re.compile(r"out of memory|can(no|')t allocate memory|not enough memory|failed to allocate|bad_alloc", re.I)
# The light install is that of requirements-light.txt, which can only run ONNX graphs.
_NOT_IN_LIGHT_INSTALL = ("torch", "transformers", "accelerate", "datasets", "safetensors", "pandas", "openpyxl")

_RESUME_TRAINING = "The last whole checkpoint is kept: add --resume_from_checkpoint to continue from it."
_HOW_TO_CONTINUE = {
    "train": _RESUME_TRAINING,
    "distill": _RESUME_TRAINING,
    "predict": "With --output, the finished rows are kept: repeat the command to continue.",
    "sweep": "The finished cells are kept: repeat the command, without --overwrite, to continue.",
}
_TRAIN_IN_LESS_MEMORY = (
    "Lower --per_device_train_batch_size and raise --gradient_accumulation_steps to match, lower --max_length, "
    "or pass --activation_checkpointing or --lora_rank 16."
)
_LESS_MEMORY = {
    "train": _TRAIN_IN_LESS_MEMORY,
    "distill": _TRAIN_IN_LESS_MEMORY,
    "predict": "Use fewer models at once, --device cpu, or --backend onnx with an int8 export.",
}


def _error_message(error: BaseException, command: str) -> str | None:
    """Return the message for an error that the user can mend. For any other error, which is a bug, return None."""
    if isinstance(error, SixvotesError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name in _NOT_IN_LIGHT_INSTALL:
        return f"This needs {error.name}, which a light install lacks. Pass --backend onnx, or: pip install sixvotes"
    how_to_continue = _HOW_TO_CONTINUE.get(command, "")
    cause: BaseException | None = error
    while cause:  # libraries wrap these two errors in their own, and often say what happened only in words
        if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or _DISK.search(str(cause)):
            return f"The disk is full. Free some space, or write to another disk. {how_to_continue}".strip()
        if isinstance(cause, MemoryError) or _MEMORY.search(str(cause)):
            remedy = _LESS_MEMORY.get(command, "Use a smaller input, or a machine with more.")
            return f"There is not enough memory. {remedy} {how_to_continue}".strip()
        cause = cause.__context__
    return str(error) if isinstance(error, OSError) else None


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, or else in `sys.argv`, and return its exit status.

    The status is 0 for success, and 2 for an error that the user can mend. As in a shell, it is 130 after Ctrl-C, and
    141 if standard output was closed. A bug is raised, and so keeps its traceback.
    """
    words = sys.argv[1:] if arguments is None else arguments
    command = words[0] if words else ""
    if command in ("-h", "--help", "--version"):
        print(__version__ if command == "--version" else USAGE)
        return 0
    if command not in COMMANDS:
        hint = did_you_mean(command, COMMANDS)
        print(f"error: there is no command {command!r}.{hint}\n{USAGE}" if command else USAGE, file=sys.stderr)
        return 2
    # The Hub's token is taken out of the flags here, so that no command can print or save it.
    secrets = argparse.ArgumentParser(f"sixvotes {command}", add_help=False, allow_abbrev=False)
    secrets.add_argument("--hub_token", "--hub-token")
    known, flags = secrets.parse_known_args(words[1:])
    show_log()
    if command not in ("train", "distill", "sweep", "serve"):  # these run for long, so garbage would pile up
        collect_garbage_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, redirected output defaults to an encoding without emoji
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        # Imported late, so that a command pays only for the libraries that it uses.
        with signed_in(known.hub_token):
            import_module(f".{command}", __package__).run(flags)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python flushes again at the exit, which must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print(f"\nInterrupted. {_HOW_TO_CONTINUE.get(command, '')}".rstrip(), file=sys.stderr)
        return 130
    except Exception as error:
        message = _error_message(error, command)
        if not message:
            raise
        print(f"error: {for_terminal(message)}", file=sys.stderr)
        return 2
    return 0
