"""The files that others need of a run, and no others: no optimizer state, training text, local path or token.

A **bundle** lists those files, for a copy in a folder or for an upload. Files enter it only by their known names, never
by copying a whole folder, and settings only after their private parts are removed. Keep both rules for any new file.
"""

import logging
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from .. import modeling
from ..data_prep.reading.table import name_key
from ..errors import SixvotesError
from ..files import files_in, to_json
from ..inference.saved_model import SavedModel
from ..modeling.older_transformers import for_older_versions
from ..storage import migrations
from ..storage.card_edits import CardEdits, is_final, is_handwritten
from ..storage.checkpoints import (
    CARD_FILE,
    CODE,
    ENSEMBLE_FILE,
    GRAPH_FILES,
    METRICS_FILE,
    RECIPE_FILE,
    SEEN_FILE,
    SETTINGS_FILES,
    WEIGHT_FILES,
    read_kind,
    read_object,
)
from ..storage.run_folder import RunFolder
from .card import model_card, public_recipe

logger = logging.getLogger(__name__)

Bundle = dict[str, Path | bytes]  # for each name in the published folder, the file to copy or the content to write

# These are published only with `export --include`: the annotators' names with what was learnt about each, and the
# record that tells whether a post was in the training data.
PRIVATE_PARTS = ("annotators", "seen_posts")
_PRIVATE_KEYS = ("_name_or_path", "name_or_path", "per_group")
# Groups by these traits name nobody. Any other column that the annotators were grouped by may hold their names, even if
# its title mentions a trait, as `study_id` does. So this must match the whole `name_key` of a title.
_TRAIT = re.compile(
    "(annotators?_|rater_|worker_)?(native_|first_|political_|sexual_)?"
    "(gender|sex|age|ethnicity|ethnicities|race|country|countries|study|education|language|religion|orientation)"
    "(_level|_group|_range|_identity)?s?(_annotators?)?"
)


def installed_code(name: str) -> Path:
    """Return this installation's own copy of one of the `CODE` files, which `trust_remote_code` loads."""
    return Path(modeling.__file__).with_name(name)


def refuse_baselines(folder: Path) -> None:
    """Refuse a model that must not be published: a baseline, or an ensemble that reaches outside its folder."""
    for member in SavedModel.at(folder).members:
        if member != folder and member.parent != folder:
            raise SixvotesError(f"{folder / ENSEMBLE_FILE} lists {member}, which is not directly inside the folder.")
        if read_kind(member).is_baseline:
            raise SixvotesError(
                f"{member} is a baseline. Baselines are not exported: their vocabulary is made of the training text."
            )


def _without_names(settings: dict[str, Any]) -> dict[str, Any]:
    """Return sixvotes' settings from a config, without anything that may name an annotator.

    An `annotators` head loses each person's table, and a `groups` head gets numbered groups. The scores for a typical
    panel stay as they are.
    """
    heads = []
    for head in settings["heads"]:
        if head["kind"] == "annotators":
            head = head | {"tables": {}}
        elif head["kind"] == "groups":
            head = head | {"classes": [_numbered(group, number) for number, group in enumerate(head["classes"], 1)]}
        heads.append(head)
    if heads != settings["heads"]:
        logger.info("The annotators' names are left out. `export --include annotators` keeps them.")
    return settings | {"heads": heads, "tasks": list(map(_without_column, settings["tasks"]))}


def _numbered(group: str, number: int) -> str:
    """Turn a group such as `team=Ana` into `team=1`. A group by a trait, such as `gender=F`, stays."""
    attribute = group.partition("=")[0]
    return group if _TRAIT.fullmatch(name_key(attribute)) else f"{attribute}={number}"


def _without_column(task: dict[str, Any]) -> dict[str, Any]:
    """Return a task's definition, without its `column` if it has the default name `label`.

    If such a task was read from a column for each annotator, an older checkpoint has the first one's title there, which
    may be a name. Today, `training/run_data.py` stores no such title for any task.
    """
    return {key: value for key, value in task.items() if key != "column" or task["name"] != "label"}


def _without_private_keys(content: Any) -> Any:
    """Drop the `_PRIVATE_KEYS`, which hold local paths and scores by group, from nested dicts. Lists stay whole."""
    if not isinstance(content, dict):
        return content
    return {key: _without_private_keys(value) for key, value in content.items() if key not in _PRIVATE_KEYS}


def _checkpoint_files(folder: Path, included: Collection[str]) -> Bundle:
    """Collect one checkpoint's weights, graphs, settings and code, by their paths within its folder."""
    paths = files_in(folder, *WEIGHT_FILES, *GRAPH_FILES)
    if "seen_posts" in included:
        paths += folder.glob(SEEN_FILE)
    files: Bundle = {path.relative_to(folder).as_posix(): path for path in paths}
    if (folder / "adapter_config.json").exists():
        raise SixvotesError(f"{folder} holds only LoRA's adapters. Export the finished run, in which they are merged.")
    for needed in (".safetensors", "tokenizer.json"):
        if not any(name.endswith(needed) for name in files):
            raise SixvotesError(f"{folder} is not a whole model: it has no {needed} file.")
    settings = {name: _without_private_keys(read_object(folder / name)) for name in SETTINGS_FILES}
    config = settings["config.json"]
    if "annotators" not in included:
        own_settings = config.get("sixvotes", config)  # a `stock` checkpoint keeps them under this key
        own_settings.update(_without_names(own_settings))
    if read_kind(folder).has_code:
        # The installed code, so that nobody passes on code from a checkpoint that they only downloaded.
        files |= {name: installed_code(name) for name in CODE}
        migrations.add_auto_model(config)
    else:
        for_older_versions(config, settings["tokenizer_config.json"])  # changes both in place
    return files | {name: to_json(content).encode() for name, content in settings.items()}


def bundle(folder: Path, name: str, included: Collection[str] = ()) -> Bundle:
    """Collect the files to publish. Nothing is written, and the weights are not read.

    Args:
        folder: A finished run, with one checkpoint or an ensemble.
        name: What the card's examples load: a Hub id, or a folder's name.
        included: Which of the `PRIVATE_PARTS` go too.
    """
    refuse_baselines(folder)
    files: Bundle = {}
    for member in SavedModel.at(folder).members:
        prefix = "" if member == folder else f"{member.name}/"
        files |= {prefix + file: content for file, content in _checkpoint_files(member, included).items()}
    if recipe := public_recipe(folder):
        files[RECIPE_FILE] = yaml.safe_dump(recipe, sort_keys=False).encode()
    for file in (METRICS_FILE, ENSEMBLE_FILE):
        if content := read_object(folder / file):
            files[file] = to_json(_without_private_keys(content)).encode()
    card = folder / CARD_FILE
    if is_final(card):
        files[CARD_FILE] = card  # `sparing_card` knows the user's own card by its being a path
    else:
        generated = model_card(folder, name, names_annotators="annotators" in included)
        files[CARD_FILE] = CardEdits.read([card]).added_to(generated).encode()
    return files


def sparing_card(files: Bundle, existing: Path, place: str) -> Bundle:
    """Return the bundle, changed so that nothing a person wrote in the destination's card is lost.

    If a person wrote the whole `existing` card, the bundle loses its own. Otherwise its card takes over what was added
    to the existing one, which may also be absent. The exception is a bundle with the user's own final card, which
    replaces any other. `place` names the destination in the warning.
    """
    card = files[CARD_FILE]
    if isinstance(card, Path):
        return files
    if not is_handwritten(existing):
        return files | {CARD_FILE: CardEdits.read([existing]).added_to(card.decode()).encode()}
    logger.warning("warning: %s keeps its own %s. Check that it still describes the model.", place, CARD_FILE)
    return {name: content for name, content in files.items() if name != CARD_FILE}


def write_bundle(files: Bundle, folder: RunFolder) -> None:
    """Write the bundle in place of any earlier model in the folder."""
    with folder.saving(lists_files=False) as scratch:
        for file, content in sparing_card(files, folder.path / CARD_FILE, str(folder.path)).items():
            path = scratch / file
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, bytes):
                path.write_bytes(content)
            else:
                shutil.copyfile(content, path)
