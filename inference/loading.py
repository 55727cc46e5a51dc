"""From what `--model` names to a predictor."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data_prep.reading.content import decode, read_bytes
from ..data_prep.reading.json_files import parse_json
from ..errors import SixvotesError
from .ensemble import ENSEMBLE_FILE, ENSEMBLE_FORMAT, Ensemble
from .predictor import Predictor

logger = logging.getLogger(__name__)

BACKENDS = ("torch",)
SAMPLE_NOTICE = "the bundled sample: invented, model-labelled posts, good only for trying the tool"


def load_predictor(
    model: str | Path | Sequence[str | Path], backend: str = "torch", device: str | None = None
) -> Predictor:
    """`model` is a folder or a Hub id; several, or the folder of an ensemble, are averaged."""
    if backend not in BACKENDS:
        raise SixvotesError(f"There is no back end {backend!r}. Choose from: {', '.join(BACKENDS)}.")
    names = [model] if isinstance(model, str | Path) else model
    folders = [member for name in names for member in _members(_folder(name))]
    configs = [_config(folder) for folder in folders]
    if any(config.get("trained_on_sample") for config in configs):
        logger.warning("This model was trained on %s.", SAMPLE_NOTICE)

    from .torch_backend import TorchPredictor

    members = [TorchPredictor.from_folder(folder, device) for folder in folders]
    return members[0] if len(members) == 1 else Ensemble(members)


def _folder(name: str | Path) -> Path:
    path = Path(name).expanduser()
    if path.is_dir():
        return path
    if len(path.parts) != 2 or path.is_absolute() or path.parent.exists():
        raise SixvotesError(f"{name}: no such folder. Give the --output_dir of a finished run, or a Hub id.")

    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(str(name), allow_patterns=["*.json", "*.safetensors"], ignore_patterns="checkpoint-*")
        )
    except Exception as error:  # the client's network, access and naming errors share no base class
        cause = str(error).strip().partition("\n")[0]
        raise SixvotesError(f"{name} is no folder, and could not be fetched from the Hub: {cause}") from None


def _read(path: Path) -> dict[str, Any]:
    content = parse_json(decode(read_bytes(path, str(path)), str(path), None)[0], str(path))
    return content if isinstance(content, dict) else {}


def _members(folder: Path) -> list[Path]:
    if not (folder / ENSEMBLE_FILE).is_file():
        return [folder]
    listing = _read(folder / ENSEMBLE_FILE)
    if listing.get("format_version") != ENSEMBLE_FORMAT or not listing.get("members"):
        raise SixvotesError(f"{folder / ENSEMBLE_FILE} is damaged, or was written by a newer sixvotes.")
    return [folder / str(member) for member in listing["members"]]


def _config(folder: Path) -> dict[str, Any]:
    config = _read(folder / "config.json") if (folder / "config.json").is_file() else {}
    if config.get("model_type") != "sixvotes":
        raise SixvotesError(f"{folder} holds no sixvotes model. Give the --output_dir of a finished run.")
    return config
