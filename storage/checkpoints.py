"""A checkpoint on disk: its files, the kinds of model that it can hold, and how it is found and read.

Here a **checkpoint** is the folder of one finished model. An ensemble's folder has one for each member, and a
**listing**, `ensemble.json`, which names them. This module must not import torch, since the ONNX back end uses it.

A new file of a model belongs in `MODEL_FILES`, and a new file of a run in `RUN_FILES`. By those lists, a model is
copied, is replaced, and is kept from being overwritten.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from .. import modeling
from ..errors import SixvotesError, first_line, hub_reason
from ..files import files_in, write_json
from .formats import BACKENDS, GRAPHS
from .migrations import CHECKPOINT_FORMAT, upgraded

DETECTOR = "detector"  # the ready-made model's name, wherever a model is named

ENSEMBLE_FILE = "ensemble.json"  # an ensemble's members, and what was fitted for them together
ENSEMBLE_FORMAT = 2  # only fitted weights and thresholds need it; a plain average is written as 1
RECIPE_FILE = "resolved_recipe.yaml"
METRICS_FILE = "validation_metrics.json"
VALIDATION_FILE = "validation_predictions.jsonl"
OUT_OF_FOLD_FILE = "out_of_fold.jsonl"
LOG_FILE = "training_log.json"
OWNED_FILE = "run_files.json"  # lists the files that the run wrote, so that replacing it spares the user's own
SEEN_FILE = "seen_posts.json"  # see seen_posts.py
CARD_FILE = "README.md"
WORDS_FILE = "words.json"  # a TF-IDF model's vocabulary and clean-up

# Groups of files, as glob patterns:
GRAPH_FILES = [f"{graph}*" for graph in GRAPHS.values()]
# The files of `modeling` that travel with a checkpoint, for `trust_remote_code`:
_NOT_COPIED = ("__init__", "losses", "stock")
CODE = [path.name for path in Path(modeling.__file__).parent.glob("*.py") if path.stem not in _NOT_COPIED]
SETTINGS_FILES = ("config.json", "tokenizer_config.json")
WEIGHT_FILES = ("model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json", "tokenizer.json")
# All that a model consists of. None may outlast it, since a stale graph would answer for the next model's weights.
MODEL_FILES = (
    *WEIGHT_FILES,
    *GRAPH_FILES,
    *SETTINGS_FILES,
    *CODE,
    WORDS_FILE,
    ENSEMBLE_FILE,
    METRICS_FILE,
    RECIPE_FILE,
    SEEN_FILE,
)
RUN_FILES = (LOG_FILE, VALIDATION_FILE, OUT_OF_FOLD_FILE)  # they stay with the run, and are never copied
# What `find_folder` must fetch besides, so that a copy of a model on the Hub has its card and every back end's files:
DOWNLOADS_FOR_A_COPY = (CARD_FILE, *(backend.downloads for backend in BACKENDS.values()))


@dataclass(frozen=True)
class ModelKind:
    """How one kind of model is built, loaded, saved and exported."""

    architectures: tuple[str, ...]  # the values of --architecture that make it
    model_class: str  # as `module:Class`, within this package
    loader: str = "from_pretrained"  # the class's methods that read and write a finished model
    saver: str = "save_pretrained"
    is_network: bool = True  # the Trainer trains it; otherwise its class has `fit`
    is_baseline: bool = False  # its vocabulary is the training text, so it is neither exported nor continued
    has_code: bool = False  # the code in `modeling` travels with it
    has_one_head: bool = False  # it is transformers' own classifier: one task, and its calibration is in its weights
    heads: tuple[str, ...] = ()  # the values of --heads and --pooling that it takes; empty means all
    poolings: tuple[str, ...] = ()

    @property
    def model(self) -> Any:
        """Import the model's class, and with it torch."""
        return resolve_name(f"sixvotes.{self.model_class}")


MODEL_KINDS = {  # by the config's `model_type`
    "sixvotes": ModelKind(("sixvotes",), "modeling.modeling_sixvotes:SixvotesModel", has_code=True),
    "sixvotes-stock": ModelKind(
        ("stock",), "modeling.stock:StockModel", "from_bare", "save_bare", has_one_head=True, heads=("hard", "soft")
    ),
    "sixvotes-lstm": ModelKind(("lstm",), "baselines.lstm:LstmModel", is_baseline=True, poolings=("last", "attention")),
    "sixvotes-classical": ModelKind(
        ("majority", "minority", "svm", "logistic_regression", "random_forest", "xgboost"),
        "baselines.classical:ClassicalModel",
        is_network=False,
        is_baseline=True,
        heads=("hard",),
    ),
}
ARCHITECTURES: dict[str, ModelKind] = {}  # by the value of --architecture
for _kind in MODEL_KINDS.values():
    ARCHITECTURES |= dict.fromkeys(_kind.architectures, _kind)


def sixvotes_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return sixvotes' settings from a config. A `stock` checkpoint keeps them under one key of an ordinary config."""
    return dict(config["sixvotes"] if isinstance(config.get("sixvotes"), dict) else config)


def kind_of(config: Mapping[str, Any]) -> ModelKind | None:
    """Return the kind of model that the content of a `config.json` describes, or None if it is not sixvotes'."""
    return MODEL_KINDS.get(str(sixvotes_settings(config).get("model_type")))


def is_detector(name: str | Path) -> bool:
    """Return whether the name means the ready-made model. A user's run in a folder of that name comes first."""
    marks_of_a_run = ("config.json", ENSEMBLE_FILE, OWNED_FILE, "checkpoint-*", "member-*")
    return name == DETECTOR and not files_in(Path(name), *marks_of_a_run)


def is_hub_id(name: str | Path) -> bool:
    """Return whether the name has the form `NAME` or `OWNER/NAME`, and means nothing on this machine."""
    return bool(re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", str(name))) and not Path(name).exists() and name != DETECTOR


def find_folder(
    name: str | Path | None, revision: str | None = None, patterns: Sequence[str] = (), backend: str = "torch"
) -> Path:
    """Return a model's local folder, after any download or set-up.

    Args:
        name: A folder, a Hub id or `detector`. None is the detector, even beside a folder of that name.
        revision: A branch, tag or commit on the Hub.
        patterns: More files to fetch from the Hub. The settings are always fetched, and code never is.
        backend: The back end that must be able to run the model.
    """
    if name is None or is_detector(name):
        # Imported by name, because the detector's set-up is built on the modules that import this one.
        return Path(resolve_name("sixvotes.detector:detector_folder")(backend))
    path = Path(name).expanduser()
    if path.is_dir():
        return path
    # A mistyped runs/mine must not fetch a stranger's model.
    has_owner = len(path.parts) == 2
    if not is_hub_id(name) or not has_owner or path.parent.exists():
        raise SixvotesError(
            f"{name}: no such folder. Give the --output_dir of a finished run, a Hub id, or `detector`."
        )

    from huggingface_hub import snapshot_download

    wanted = ["*.json", f"*{RECIPE_FILE}", BACKENDS[backend].downloads, *patterns]
    try:
        return Path(
            snapshot_download(str(name), revision=revision, allow_patterns=wanted, ignore_patterns="*checkpoint-*")
        )
    except Exception as error:  # the client's network, access and naming errors share no base class
        raise SixvotesError(
            f"{name}: no such folder, and it could not be fetched from the Hub ({hub_reason(error)}). "
            "Check the name and --revision; for a private model, run `hf auth login`."
        ) from None


def read_json_file(path: Path) -> Any:
    """Return the file's content, or None if there is no such file."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else None
    except (ValueError, RecursionError) as error:
        raise SixvotesError(f"{path} is not valid JSON: {first_line(error)}.") from None


def read_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file. If the file is missing or holds anything else, return an empty dict."""
    content = read_json_file(path)
    return content if isinstance(content, dict) else {}


def read_listing(folder: Path) -> dict[str, Any]:
    """Return the content of an ensemble's `ensemble.json`, or refuse it."""
    listing = read_object(folder / ENSEMBLE_FILE)
    # The `parts` are optional, but any that are there must add up to the members.
    is_whole = listing.get("members") and sum(listing.get("parts", ())) in (0, len(listing["members"]))
    if listing.get("format_version") not in range(1, ENSEMBLE_FORMAT + 1) or not is_whole:
        raise SixvotesError(f"{folder / ENSEMBLE_FILE} is damaged, or was written by a newer sixvotes.")
    return listing


def write_listing(folder: Path, members: Sequence[Path], parts: Sequence[int], fitted: Mapping[str, Any]) -> None:
    """Write `ensemble.json`.

    Args:
        folder: The ensemble's folder.
        members: The members' folders. Only their names are stored, so they must end up directly in `folder`.
        parts: How many of the members, in order, come from each training run.
        fitted: What was fitted for the members together, which comes back as `SavedModel.decisions`. It is empty for a
            plain average.
    """
    version = ENSEMBLE_FORMAT if fitted else 1
    names = [member.name for member in members]
    write_json(folder / ENSEMBLE_FILE, {"format_version": version, "members": names, "parts": list(parts), **fitted})


def update_config(folder: Path, settings: Mapping[str, Any]) -> None:
    """Change some of sixvotes' settings in a checkpoint's `config.json`."""
    config = read_object(folder / "config.json")
    config.get("sixvotes", config).update(settings)  # a `stock` checkpoint keeps them under that key
    write_json(folder / "config.json", config)


def read_config(folder: Path) -> dict[str, Any]:
    """Return sixvotes' settings from a checkpoint's `config.json`, with what an older format lacks filled in.

    Refuse any other model, a newer format and a damaged file.
    """
    config = sixvotes_settings(read_object(folder / "config.json"))
    if not str(config.get("model_type")).startswith("sixvotes"):
        raise SixvotesError(f"{folder} holds no sixvotes model. Give the --output_dir of a finished run.")
    version = config.get("format_version", 1)
    if not isinstance(version, int) or version > CHECKPOINT_FORMAT or not kind_of(config):
        raise SixvotesError(
            f"{folder} has format {version}, and this sixvotes reads up to {CHECKPOINT_FORMAT}; upgrade sixvotes."
        )
    for key in ("tasks", "heads", "statistics", "thresholds"):
        if not config.get(key):
            raise SixvotesError(f"{folder / 'config.json'} is damaged: it has no {key}.")
    return upgraded(config)


def read_kind(folder: Path) -> ModelKind:
    return MODEL_KINDS[read_config(folder)["model_type"]]
