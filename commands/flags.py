"""What the commands share: their parser and flags, the model and files that these name, and the hint on a next step.

The functions here take a command's parsed `arguments`, and find flags in them by name. So a flag must have one meaning
in all commands, and a new flag that names an input must be added to `SOURCE_FLAGS`.
"""

import argparse
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import Any, NoReturn

from ..data_prep.campaigns import campaign_names
from ..data_prep.corpus import Corpus
from ..data_prep.options import ReadOptions
from ..data_prep.posts import encodable
from ..data_prep.sources import local_files, require_source
from ..data_prep.tasks import BUILT_IN
from ..errors import SixvotesError, did_you_mean
from ..files import claimed_files, for_terminal
from ..inference.saved_model import SavedModel
from ..storage.formats import BACKENDS

DEVICES = ("cpu", "cuda", "mps", "xpu", "hpu", "npu", "mlu", "musa", "mtia", "xla")
# The flags that name something to read. `Parser` checks that it exists, and no output may replace it.
SOURCE_FLAGS = ("data", "input", "gold", "predictions", "unlabelled", "context_file", "outside", "hatecheck")
# For a flag that takes several values, and may also be repeated.
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}
# Posts that are typed as --text have no columns, so their --context is passed on as a context column of this name.
_TYPED_CONTEXT = "--context"


def switch(text: str) -> bool:
    """Parse a flag's true or false, which may also be yes or no, and 1 or 0."""
    if text.lower() not in ("true", "yes", "1", "false", "no", "0"):
        raise argparse.ArgumentTypeError(f"expected true or false, not {text!r}")
    return text.lower() in ("true", "yes", "1")


def count(text: str) -> int:
    """Parse a whole number from 0 up."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 up, not {text!r}")
    return int(text)


def share(text: str) -> float:
    """Parse a number above 0 and below 1."""
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a share between 0 and 1, not {text!r}")


def _device(text: str) -> str:
    if not re.fullmatch(rf"({'|'.join(DEVICES)})(:\d+)?", text):
        hint = did_you_mean(text.lower().replace("gpu", "cuda").partition(":")[0], DEVICES)
        raise argparse.ArgumentTypeError(f"there is no device {text!r}.{hint} Name one such as cpu, cuda or cuda:1")
    return text


def _values_of(arguments: argparse.Namespace, *names: str) -> list[str | Path]:
    """Return the values of these flags as one flat list. A flag that is unset, or that the command lacks, adds none."""
    values = []
    for value in filter(None, map(vars(arguments).get, names)):
        values += value if isinstance(value, list) else [value]
    return values


class Parser(argparse.ArgumentParser):
    """A parser that raises `SixvotesError` for a mistyped flag, a bad value or a missing file, and suggests a mend.

    Its `add_...` methods add the flags that several commands share. Only `parse_args` looks for mistyped flags and
    missing files. `parse_known_args` does not, since `distill` and `sweep` pass their other flags on to `train`.

    Args:
        command: The subcommand's name.
        description: The first lines of `--help`.
        reads_data: Add `--split`, and a flag for each field of `ReadOptions`.
    """

    def __init__(self, command: str, description: str | None, reads_data: bool = True) -> None:
        super().__init__(f"sixvotes {command}", description=description, allow_abbrev=False)
        if reads_data:
            self._add_reading()

    def error(self, message: str) -> NoReturn:
        raise SixvotesError(f"{message}. See `{self.prog} --help`.")

    def parse_args(self, args: Any = None, namespace: Any = None) -> argparse.Namespace:  # type: ignore[override]
        """Parse the flags, and check that the inputs which they name exist."""
        # Given `--modle`, argparse would only say that `--model` is missing, so unknown flags are looked for first.
        known = list(self._option_string_actions)
        for word in args or ():
            flag = word.partition("=")[0]
            if re.fullmatch(r"--[\w-]+", flag) and flag not in known:
                raise SixvotesError(f"There is no flag {flag}.{did_you_mean(flag, known)} See `{self.prog} --help`.")
        arguments: argparse.Namespace = super().parse_args(args, namespace)
        for source in _values_of(arguments, *SOURCE_FLAGS):
            if source != "none":  # as in `--hatecheck none`
                require_source(str(source))
        tasks_file = getattr(arguments, "tasks_file", None)
        if tasks_file and tasks_file not in BUILT_IN:
            require_source(tasks_file)
        return arguments

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        """Replace argparse's own check of `choices`, to suggest the nearest one."""
        if action.choices is not None and value not in action.choices:
            flag = action.option_strings[0]
            choices = list(map(str, action.choices))
            hint = did_you_mean(str(value), choices)
            raise SixvotesError(f"{flag} cannot be {value!r}.{hint} Choose from: {', '.join(choices)}.")

    def _add_reading(self) -> None:
        reading = self.add_argument_group("reading the data", ReadOptions.__doc__)
        reading.add_argument("--split", help="Use only train, dev, test or a value of the split column; or train,dev.")
        for field in fields(ReadOptions):
            if field.default is MISSING:  # only a list has a `default_factory` in place of a default
                reading.add_argument(f"--{field.name}", **SEVERAL, default=[], **field.metadata)
            else:
                reading.add_argument(f"--{field.name}", **field.metadata)

    def add_data(self, flag: str, description: str) -> None:
        """Add a required flag that names data."""
        self.add_argument(flag, **SEVERAL, required=True, help=description)

    def add_posts(self) -> None:
        """Add `--input`, and as the alternative `--text` with its `--context`, which `typed_posts` reads."""
        source = self.add_mutually_exclusive_group(required=True)
        source.add_argument("--input", "--data", **SEVERAL, help="Files, a folder, `-` or a Hub data set.")
        source.add_argument("--text", **SEVERAL, type=encodable, help="One or more posts.")
        self.add_argument("--context", **SEVERAL, type=encodable, help="For each --text, or one for all.")

    def add_model(self, several: bool = True, required: bool = True, writes: bool = True) -> None:
        """Add `--model` and `--revision`, which `named_model` reads.

        Args:
            several: Let `--model` take several names. Its value is then a list.
            required: If this is false and `--model` is left out, `named_model` takes the detector.
            writes: Also add `--overwrite`, for a command that writes files.
        """
        more = SEVERAL if several else {}
        description = "A folder, a Hub id, or `detector`" + ("; or several." if several else ".")
        self.add_argument("--model", required=required, help=description, **more)
        self.add_argument("--revision", help="A branch, tag or commit of a model on the Hub.")
        if writes:
            self.add_argument("--overwrite", action="store_true", help="Replace existing output.")

    def add_hardware(self, backends: bool = True) -> None:
        """Add `--device` and `--backend`. A command that works only with torch passes `backends=False`."""
        if backends:
            description = "One of %(choices)s. A graph needs `export` first. Default: the tuned one, or torch."
            self.add_argument("--backend", choices=BACKENDS, metavar="BACKEND", help=description)
        self.add_argument(
            "--device", type=_device, help="Such as cpu or cuda:1. Default: an accelerator if there is one."
        )

    def add_prediction_flags(self, default_decode: str | None = None) -> None:
        """Add the flags by which `predict` and `submit` choose a model, and how it answers."""
        self.add_model(required=False)
        self.add_hardware()
        self.add_outside()
        self.add_argument("--tasks", **SEVERAL, default=[], help="Answer only these tasks.")
        self.add_decode(default_decode)

    def add_annotator_groups(self) -> None:
        description = "Compare groups of annotators by these columns, such as gender."
        self.add_argument("--annotator_groups", **SEVERAL, default=[], help=description)

    def add_outside(self) -> None:
        description = "For a blend: files with another system's probabilities for these posts, by id."
        self.add_argument("--outside", **SEVERAL, default=[], type=Path, help=description)

    def add_campaign(self, default: str | None, description: str) -> None:
        self.add_argument("--campaign", choices=campaign_names(), default=default, help=description)

    def refuse_beside_campaign(self, arguments: argparse.Namespace, *names: str) -> None:
        """Refuse any of these flags that differs from its default, since the chosen --campaign would ignore it."""
        for name in names:
            if getattr(arguments, name) != self.get_default(name):
                self.error(f"--{name} does not apply to --campaign {arguments.campaign}")

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="Print one JSON object.")

    def add_decode(self, default: str | None = None) -> None:
        """Add `--decode`. Where its value is None, the command must use the model's own `Predictor.decode`."""
        self.add_argument(
            "--decode",
            choices=("probability", "icm", "top", "js"),
            default=default,
            help=f"Default: {default or 'as the model was trained'}. `icm` and `js` give no probabilities.",
        )


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    """Collect the flags that say how to read data. For a model's input, pass the result through `model.reading`.

    A typed --context counts as a context column, so that `model.reading` refuses it for a model without context.
    """
    options = {field.name: getattr(arguments, field.name) for field in fields(ReadOptions)}
    if hasattr(arguments, "text"):  # the command has `add_posts`
        if (arguments.text and arguments.context_column) or (arguments.context and not arguments.text):
            raise SixvotesError("--context goes with --text, and --context_column with --input.")
        if arguments.context:
            options["context_column"] = [_TYPED_CONTEXT]
    return ReadOptions(**options)


def named_model(arguments: argparse.Namespace, name: str | None = None) -> SavedModel:
    """Find the model that --model names, without loading its weights. Several names make one model, their average.

    A command that wants each model by itself passes one of those names as `name`. That model gets no --outside files.
    A command without --backend gets torch. If it has the flag but that is unset, the model gets the back end that it
    was tuned with.
    """
    given = vars(arguments)
    outside = () if name else given.get("outside", ())
    model = SavedModel.find(name or arguments.model, given.get("backend", "torch"), arguments.revision, outside)
    return replace(model, positive_label=given.get("positive_label"))


def input_files(arguments: argparse.Namespace, *models: SavedModel) -> list[Path]:
    """Return every file on disk that the command reads: its data, and the files of these models."""
    files = local_files(_values_of(arguments, *SOURCE_FLAGS, "tasks_file"))
    for model in models:
        files += model.files
    return files


def writing(arguments: argparse.Namespace, paths: Iterable[Path], *models: SavedModel) -> AbstractContextManager[None]:
    """Lock the files at `paths`, which the command will write, for the block.

    A path is refused if it is one of the command's data files or a file of the `models`, or if it exists and
    --overwrite was not given.
    """
    return claimed_files(paths, input_files(arguments, *models), arguments.overwrite)


def print_next_step(written: Path | str, command: str, *flags: object) -> None:
    """Tell a person at a terminal what was written, and what to run next. A pipe gets none of this."""
    if sys.stdout.isatty():
        print(for_terminal(f"\nWrote {written}\nNext: {shlex.join(['sixvotes', command, *map(str, flags)])}"))


def print_how_to_predict(arguments: argparse.Namespace) -> None:
    """Show the `predict` command for the model that `tune` or `blend` has written to --output_dir."""
    flags = ["--text", "A post to try"]
    if arguments.outside:  # such files are matched to posts by id, which a typed post lacks
        flags = ["--input", "POSTS", "--outside"] + ["PROBABILITIES"] * len(arguments.outside)
    if getattr(arguments, "backend", None) not in (None, "torch"):
        flags += ["--backend", arguments.backend]
    print_next_step(arguments.output_dir, "predict", "--model", arguments.output_dir, *flags)


def typed_posts(arguments: argparse.Namespace) -> Corpus:
    """Return the posts of --text, with their --context, and with ids from 1."""
    texts = arguments.text
    contexts: list[Mapping[str, str]] = [{_TYPED_CONTEXT: context} for context in arguments.context or ()]
    if len(contexts) == 1:
        contexts *= len(texts)
    if len(contexts) not in (0, len(texts)):
        raise SixvotesError(f"--context takes one text for all posts, or one for each of the {len(texts)}.")
    ids = [str(number + 1) for number in range(len(texts))]
    blank = [""] * len(texts)
    return Corpus(ids, texts, languages=blank, splits=blank, contexts=contexts)
