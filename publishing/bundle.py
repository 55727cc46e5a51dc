"""The files that others need of a run, and no others: no optimizer state, training text, local path or token."""

import logging
import shutil
from pathlib import Path
from typing import Any

import yaml

from .. import modeling
from ..errors import SixvotesError
from ..files import to_json
from ..inference.checkpoints import (
    CARD_FILE,
    ENSEMBLE_FILE,
    METRICS_FILE,
    RECIPE_FILE,
    members_of,
    read_kind,
    read_object,
)
from ..modeling.older_transformers import for_older_versions
from .card import is_users_card, model_card, public_recipe
from .staging import staged

logger = logging.getLogger(__name__)

Bundle = dict[str, Path | bytes]  # by name within the published folder

CODE = [path.name for path in Path(modeling.__file__).parent.glob("*.py") if path.stem not in ("__init__", "stock")]
GRAPHS = "onnx/model*.onnx*"
_AS_THEY_ARE = (
    "model.safetensors",
    "model-*-of-*.safetensors",
    "model.safetensors.index.json",
    "tokenizer.json",
    GRAPHS,
)
# What an earlier model in the same place must not leave behind: a stale graph would answer for the new weights.
REPLACED = (*_AS_THEY_ARE, "config.json", "tokenizer_config.json", ENSEMBLE_FILE, METRICS_FILE, RECIPE_FILE, *CODE)
# sixvotes never writes these, but transformers would read them together with its model.
FOREIGN = ("adapter_config.json", "special_tokens_map.json", "added_tokens.json")
_PRIVATE_KEYS = ("_name_or_path", "name_or_path", "per_group")


def refuse_baselines(folder: Path) -> None:
    for member in members_of(folder):
        if member != folder and member.parent != folder:
            raise SixvotesError(f"{folder / ENSEMBLE_FILE} lists {member}, which is not directly inside the folder.")
        if read_kind(member).is_baseline:
            raise SixvotesError(
                f"{member} is a baseline. Baselines are not exported: their vocabulary is made of the training text."
            )


def refuse_foreign_files(folder: Path) -> None:
    if found := [name for name in FOREIGN if (folder / name).exists()]:
        raise SixvotesError(
            f"{folder} holds another model's {' and '.join(found)}, which transformers would apply to the new one. "
            "Choose another folder, or remove that model first."
        )


def stale_files(folder: Path) -> list[Path]:
    """What would answer in place of new weights that are saved here."""
    refuse_foreign_files(folder)
    return [path for own in (*_AS_THEY_ARE, ENSEMBLE_FILE) for path in folder.glob(own)]


def _public(content: Any) -> Any:
    if not isinstance(content, dict):
        return content
    return {key: _public(value) for key, value in content.items() if key not in _PRIVATE_KEYS}


def _checkpoint_files(folder: Path) -> Bundle:
    files: Bundle = {p.relative_to(folder).as_posix(): p for pattern in _AS_THEY_ARE for p in folder.glob(pattern)}
    if (folder / "adapter_config.json").exists():
        raise SixvotesError(f"{folder} holds only LoRA's adapters. Export the finished run, in which they are merged.")
    for needed in (".safetensors", "tokenizer.json"):
        if not any(name.endswith(needed) for name in files):
            raise SixvotesError(f"{folder} is not a whole model: it has no {needed} file.")
    settings = {name: _public(read_object(folder / name)) for name in ("config.json", "tokenizer_config.json")}
    if read_kind(folder).has_code:
        # The installed code, so that nobody passes on code from a checkpoint that they only downloaded.
        files |= {name: Path(modeling.__file__).with_name(name) for name in CODE}
        # The first release did not name this class.
        settings["config.json"].setdefault("auto_map", {})["AutoModel"] = "modeling_sixvotes.SixvotesEncoder"
    else:
        for_older_versions(*settings.values())
    return files | {name: to_json(content).encode() for name, content in settings.items()}


def bundle(folder: Path, name: str) -> Bundle:
    """`name` is what the card's examples load."""
    refuse_baselines(folder)
    files: Bundle = {}
    for member in members_of(folder):
        prefix = "" if member == folder else f"{member.name}/"
        files |= {prefix + file: content for file, content in _checkpoint_files(member).items()}
    if recipe := public_recipe(folder):
        files[RECIPE_FILE] = yaml.safe_dump(recipe, sort_keys=False).encode()
    for file in (METRICS_FILE, ENSEMBLE_FILE):
        if content := read_object(folder / file):
            files[file] = to_json(_public(content)).encode()
    files[CARD_FILE] = folder / CARD_FILE if is_users_card(folder / CARD_FILE) else model_card(folder, name).encode()
    return files


def sparing_card(files: Bundle, existing: Path, place: str) -> Bundle:
    """A generated card never replaces one that somebody wrote or edited."""
    if not (isinstance(files[CARD_FILE], bytes) and is_users_card(existing)):
        return files
    logger.warning("warning: %s keeps its own %s. Check that it still describes the model.", place, CARD_FILE)
    return {name: content for name, content in files.items() if name != CARD_FILE}


def write_bundle(files: Bundle, folder: Path) -> None:
    earlier = [path for own in REPLACED for path in (*folder.glob(own), *folder.glob(f"member-*/{own}"))]
    with staged(folder, earlier) as scratch:
        for file, content in sparing_card(files, folder / CARD_FILE, str(folder)).items():
            (path := scratch / file).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content) if isinstance(content, bytes) else shutil.copyfile(content, path)
