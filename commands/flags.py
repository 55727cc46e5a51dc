"""What the commands share: their parser and flags, the model and files that these name, and their last lines."""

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


def switch(text: str) -> bool:
    """Parse a flag's true or false, in the spellings that `train` accepts."""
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


def _given(arguments: argparse.Namespace, *names: str) -> list[Any]:
    """Return all values of these flags, as far as the command has them."""
    values = []
    for value in filter(None, map(vars(arguments).get, names)):
        values += value if isinstance(value, list) else [value]
    return values


class Parser(argparse.ArgumentParser):
    """Refuses a mistyped flag, a bad value or a missing file with the nearest right name, before anything slow runs.

    Its `add_...` methods add the flags that several commands share.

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
        """Name a mistyped flag first, since argparse would only miss the required one that it stands for."""
        known = list(self._option_string_actions)
        for word in args or ():
            flag = word.partition("=")[0]
            if re.fullmatch(r"--[\w-]+", flag) and flag not in known:
                raise SixvotesError(f"There is no flag {flag}.{did_you_mean(flag, known)} See `{self.prog} --help`.")
        arguments: argparse.Namespace = super().parse_args(args, namespace)
        for source in _given(arguments, *SOURCE_FLAGS):
            if source != "none":  # as in `--hatecheck none`
                require_source(str(source))
        for source in set(_given(arguments, "tasks_file")) - set(BUILT_IN):
            require_source(source)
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
            if field.default is MISSING:  # a list
                reading.add_argument(f"--{field.name}", **SEVERAL, default=[], **field.metadata)
            else:
                reading.add_argument(f"--{field.name}", **field.metadata)

    def add_data(self, flag: str, description: str) -> None:
        """Add a required flag that names data."""
        self.add_argument(flag, **SEVERAL, required=True, help=description)

    def add_posts(self) -> None:
        """Add `--input`, and as the alternative `--text` with its `--context`."""
        source = self.add_mutually_exclusive_group(required=True)
        source.add_argument("--input", "--data", **SEVERAL, help="Files, a folder, `-` or a Hub data set.")
        source.add_argument("--text", **SEVERAL, type=encodable, help="One or more posts.")
        self.add_argument("--context", **SEVERAL, type=encodable, help="For each --text, or one for all.")

    def add_checkpoint(self, several: bool, required: bool = True, writes: bool = True) -> None:
        """Add `--model` and `--revision`, and `--overwrite` if the command `writes`.

        Where `--model` is not required, `named_model` takes the detector in its absence.
        """
        more = SEVERAL if several else {}
        description = "A folder, a Hub id, or `detector`" + ("; or several." if several else ".")
        self.add_argument("--model", required=required, help=description, **more)
        self.add_argument("--revision", help="A branch, tag or commit of a model on the Hub.")
        if writes:
            self.add_argument("--overwrite", action="store_true", help="Replace existing output.")

    def add_hardware(self, backends: bool = True) -> None:
        """Add `--device`, and `--backend` unless the command needs torch."""
        if backends:
            description = "One of %(choices)s. A graph needs `export` first. Default: as in `tune`, or torch."
            self.add_argument("--backend", choices=list(BACKENDS), metavar="BACKEND", help=description)
        self.add_argument(
            "--device", type=_device, help="Such as cpu or cuda:1. Default: an accelerator if there is one."
        )

    def add_model(self, required: bool, decode: str | None) -> None:
        """Add all flags that choose a model and how it answers. `decode` is as for `add_decode`."""
        self.add_checkpoint(several=True, required=required)
        self.add_hardware()
        self.add_outside()
        self.add_argument("--tasks", **SEVERAL, default=[], help="Answer only these tasks.")
        self.add_decode(decode)

    def add_groups(self) -> None:
        description = "Compare groups of annotators by these columns, such as gender."
        self.add_argument("--annotator_groups", **SEVERAL, default=[], help=description)

    def add_outside(self) -> None:
        description = "For a blend: files with another system's probabilities for these posts, by id."
        self.add_argument("--outside", **SEVERAL, default=[], type=Path, help=description)

    def add_campaign(self, default: str | None, description: str) -> None:
        self.add_argument("--campaign", choices=list(campaign_names()), default=default, help=description)

    def refuse_beside_campaign(self, arguments: argparse.Namespace, names: str) -> None:
        """Refuse any of the flags in `names`, which spaces separate, that was given."""
        for name in names.split():
            if getattr(arguments, name) != self.get_default(name):
                self.error(f"--{name} does not apply to --campaign {arguments.campaign}")

    def add_results(self, files: str) -> None:
        """Add `--json`, and an `--output_dir` whose help names the `files` that it gets."""
        self.add_argument("--output_dir", type=Path, help=f"Also write {files} here.")
        self.add_argument("--json", action="store_true", help="Print one JSON object.")

    def add_decode(self, decode: str | None) -> None:
        """Add `--decode` with this default. None leaves the choice to the model."""
        self.add_argument(
            "--decode",
            choices=("probability", "icm", "top", "js"),
            default=decode,
            help=f"Default: {decode or 'as the model was trained'}. `icm` and `js` give no probabilities.",
        )


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    """Collect the flags that say how to read data."""
    options = {field.name: getattr(arguments, field.name) for field in fields(ReadOptions)}
    if hasattr(arguments, "text"):  # the command has `add_posts`
        misplaced = arguments.context_column if arguments.text else arguments.context
        if misplaced:
            raise SixvotesError("--context goes with --text, and --context_column with --input.")
        if arguments.context:
            options["context_column"] = ["--context"]  # the name that `typed_posts` gives it
    return ReadOptions(**options)


def named_model(arguments: argparse.Namespace, name: str | None = None) -> SavedModel:
    """Find the models that --model names, as one model. With `name`, find only that one."""
    given = vars(arguments)
    outside = () if name else given.get("outside", ())
    model = SavedModel.find(name or arguments.model, given.get("backend", "torch"), arguments.revision, outside)
    return replace(model, positive_label=given.get("positive_label"))


def input_files(arguments: argparse.Namespace, *models: SavedModel) -> list[Path]:
    """Return every file on disk that the command reads: its data, and the files of these models."""
    files = list(local_files(_given(arguments, *SOURCE_FLAGS, "tasks_file")))
    for model in models:
        files += model.files
    return files


def writing(arguments: argparse.Namespace, paths: Iterable[Path], *models: SavedModel) -> AbstractContextManager[None]:
    """Lock the command's output files for the block. Refuse an input, or without --overwrite a file that exists."""
    return claimed_files(paths, input_files(arguments, *models), arguments.overwrite)


def print_next_step(written: Path | str, command: str, *flags: object) -> None:
    """Tell a person at a terminal what was written, and what to run next. A pipe gets none of this."""
    if sys.stdout.isatty():
        print(for_terminal(f"\nWrote {written}\nNext: {shlex.join(['sixvotes', command, *map(str, flags)])}"))


def print_next_use(arguments: argparse.Namespace) -> None:
    """End a command that wrote a model to --output_dir."""
    flags = ["--text", "A post to try"]
    if arguments.outside:
        flags = ["--input", "POSTS", "--outside"] + ["PROBABILITIES"] * len(arguments.outside)
    if getattr(arguments, "backend", None) not in (None, "torch"):
        flags += ["--backend", arguments.backend]
    print_next_step(arguments.output_dir, "predict", "--model", arguments.output_dir, *flags)


def typed_posts(arguments: argparse.Namespace) -> Corpus:
    """Return the posts of --text, with their --context, and with ids from 1."""
    texts = arguments.text
    contexts: list[Mapping[str, str]] = [{"--context": context} for context in arguments.context or ()]
    if len(contexts) == 1:
        contexts *= len(texts)
    if len(contexts) not in (0, len(texts)):
        raise SixvotesError(f"--context takes one text for all posts, or one for each of the {len(texts)}.")
    ids = [str(number + 1) for number in range(len(texts))]
    blank = [""] * len(texts)
    return Corpus(ids, texts, blank, blank, contexts=contexts)
