"""The folder of a run. It records the files that it owns, replaces no others, and appears only when it is whole."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..baselines.classical import WORDS_FILE
from ..errors import SixvotesError
from ..files import write_json, write_text
from ..inference.checkpoints import (
    CARD_FILE,
    ENSEMBLE_FILE,
    LOG_FILE,
    OUT_OF_FOLD_FILE,
    OWNED_FILE,
    RECIPE_FILE,
    VALIDATION_FILE,
    members_of,
    read_kind,
    read_object,
)
from ..publishing.bundle import GRAPHS, REPLACED, refuse_foreign_files
from ..publishing.card import is_users_card, model_card
from ..publishing.staging import STAGING, staged
from .loop.checkpoints import checkpoints_in, remove_checkpoints
from .settings.arguments import Settings

_RESULTS = (*REPLACED, WORDS_FILE, LOG_FILE, VALIDATION_FILE, OUT_OF_FOLD_FILE)
_SAVED_BY_HAND = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern)]


def is_finished(folder: Path) -> bool:
    return (folder / "config.json").is_file() or (folder / ENSEMBLE_FILE).is_file()


def _owned(folder: Path) -> list[Path]:
    """A run's files, and the graphs that were made from them. The first release kept no record, so names decide."""
    card = [] if is_users_card(folder / CARD_FILE) else list(folder.glob(CARD_FILE))
    if not (recorded := read_object(folder / OWNED_FILE).get("files")):
        return _matching(folder, _RESULTS if is_finished(folder) else ()) + card
    names = (OWNED_FILE, *_SAVED_BY_HAND, *recorded)
    return [path for path in folder.iterdir() if path.name in names] + list(folder.glob(GRAPHS)) + card


def copy_members(sources: Sequence[Path], folder: Path, is_single: bool = False) -> list[Path]:
    """What each finished model needs in order to answer, with its graphs. A single one goes into the folder itself."""
    members = [folder] if is_single else [folder / f"member-{number + 1}" for number in range(len(sources))]
    for source, member in zip(sources, members, strict=True):
        for path in _matching(source, (*REPLACED, WORDS_FILE)):
            (copy := member / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    return members


def write_card(folder: Path, name: str | None = None) -> None:
    """Unless the user wrote one. A baseline cannot be published, and needs none."""
    if not any(read_kind(own).is_baseline for own in members_of(folder)) and not is_users_card(folder / CARD_FILE):
        write_text(folder / CARD_FILE, model_card(folder, name or folder.resolve().name))


def members_in(folder: Path) -> list[Path]:
    """Finished or not. member-1.new is one that will take the place of member-1."""
    named = [path for path in folder.glob("member-*/") if re.fullmatch(r"member-[0-9]+(\.new)?", path.name)]
    return [path for path in named if is_finished(path) or (path / RECIPE_FILE).exists() or checkpoints_in(path)]


def _remove_member(member: Path) -> None:
    """Anything else that a user put there stays, and so does the folder."""
    for path in _owned(member):
        path.unlink()
    remove_checkpoints(member)
    for folder in (member / Path(GRAPHS).parent, member):
        with suppress(OSError):
            folder.rmdir()


def check_output_folder(settings: Settings) -> None:
    folder, resume = settings.folder, settings.trainer.resume_from_checkpoint
    other_way = "Choose another --output_dir, or pass --overwrite_output_dir."
    if folder.exists() and not folder.is_dir():
        raise SixvotesError(f"--output_dir {folder} is a file. Give a folder.")
    refuse_foreign_files(folder)
    if settings.run.overwrite_output_dir:
        return
    if is_finished(folder):
        raise SixvotesError(f"{folder} already holds a run. {other_way}")
    members, checkpoints, is_ensemble = members_in(folder), checkpoints_in(folder), settings.run.is_ensemble
    if (members or checkpoints) and not resume:
        raise SixvotesError(
            f"{folder} already holds an unfinished run. Continue it with --resume_from_checkpoint. Or else: {other_way}"
        )
    if (members and not is_ensemble) or (checkpoints and (is_ensemble or not settings.model.kind.is_network)):
        kind = "ensemble, with --seeds or --folds" if members and not is_ensemble else "single network"
        raise SixvotesError(
            f"{folder} holds an unfinished {kind}. Resume with the flags of that run. Or else: {other_way}"
        )
    # A run that was killed while it moved its model into place has left some of the files.
    if (foreign := _matching(folder, _RESULTS)) and not (resume and (members or any(folder.glob(STAGING)))):
        raise SixvotesError(f"Training would replace {foreign[0]}. {other_way}")


@contextmanager
def publishing(folder: Path, members: Mapping[Path, Path] = {}) -> Iterator[Path]:
    """Yield the folder in which to write the results. An overwritten run's model goes only when they are ready.

    `members` maps each member of the new ensemble to the folder in which it was trained.
    """
    with staged(folder, _owned(folder) if folder.exists() else ()) as scratch:
        yield scratch
        for weights in scratch.glob("*.safetensors"):  # written for their owner alone, which a server may not be
            shutil.copymode(scratch / "config.json", weights)
        write_json(scratch / OWNED_FILE, {"files": sorted(path.name for path in scratch.iterdir() if path.is_file())})
        if earlier := [own for own in members_in(folder) if own not in members.values()]:
            (folder / ENSEMBLE_FILE).unlink(missing_ok=True)  # first, so that old and new are never read as one
        for member in earlier:
            _remove_member(member)
        if members:
            remove_checkpoints(folder)
        for member, trained in members.items():
            if trained != member:
                _succeed(member, trained)


def _succeed(member: Path, successor: Path) -> None:
    if member.exists():
        for users_file in member.iterdir():
            users_file.replace(successor / users_file.name)
        member.rmdir()
    successor.rename(member)
