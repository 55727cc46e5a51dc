"""Copies of finished checkpoints, as the members of a blend or of a tuned model."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ...data_prep.corpus import Corpus
from ...data_prep.data_sets import known_sets
from ...data_prep.posts import PostSet
from ...files import files_in
from ...inference.saved_model import SavedModel
from ...publishing.bundle import installed_code
from ...storage.checkpoints import CODE, MODEL_FILES, read_config, read_kind, update_config
from ...storage.migrations import CHECKPOINT_FORMAT
from ...storage.seen_posts import SeenPosts


def copy_members(model: SavedModel, folder: Path) -> list[Path]:
    """Copy the model's checkpoints into `folder`, and return the folder of each copy.

    A single model goes into `folder` itself. The members of any other go into `member-N`, and the caller must then
    write their `ensemble.json`. The copies have today's format, and any harmless label that --positive_label has
    settled. They lose their review bands and the `aims` of `tune`, which the caller fits anew.
    """
    if model.is_single:
        copies = [folder]
    else:
        copies = [folder / f"member-{number}" for number in range(1, len(model.members) + 1)]
    for member, copy, config in zip(model.members, copies, model.configs, strict=True):
        for path in files_in(member, *MODEL_FILES):
            target = copy / path.relative_to(member)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
        if read_kind(member).has_code:  # the code that came with the model may refuse today's format
            for name in CODE:
                shutil.copyfile(installed_code(name), copy / name)
        harmless = {task.name: task.harmless for task in model.tasks}
        # `config` has been through `migrations.upgraded`, which will skip a copy in today's format. So every key that
        # it supplies must be written here.
        settings = {
            "format_version": CHECKPOINT_FORMAT,
            "tasks": [task | {"harmless": harmless[task["name"]]} for task in config["tasks"]],
            "bands": {},
            "aims": {},
            "tuned_backend": None,
            "cleanup_steps": config.get("cleanup_steps", 0),
        }
        update_config(copy, settings)
    return copies


def record_fitting(members: Sequence[Path], corpus: Corpus) -> None:
    """Add the corpus to each copy's seen posts, as fitted on, and its data sets to those that the card credits."""
    now_seen = SeenPosts(fitted=PostSet.of(corpus.posts))
    for member in members:
        (SeenPosts.read(member) | now_seen).write(member)
        sets = [*read_config(member).get("fitted_on", ()), *known_sets(corpus)]
        update_config(member, {"fitted_on": list(dict.fromkeys(sets))})
