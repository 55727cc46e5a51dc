"""The folder that a command saves a model in. It is locked, holds none of the inputs, and changes only as a whole.

Whatever is changed here, two things must stay true:

- If the process is killed at any point, the folder never passes for a whole model that it is not. So new files are
  written to a scratch folder first, and the file that marks a model as whole is removed first and added last.
- A user's own files in the folder are never deleted, unless they have the name of a run's file. A run lists what it
  wrote in `OWNED_FILE` for that.

In this module, a **checkpoint** is one of the Trainer's `checkpoint-N` folders, and a **member** is one of an
ensemble's `member-N` folders. `training/workflows/ensembles.py` trains a member's replacement in `member-N.new`.
"""

import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import SixvotesError
from ..files import files_in, sole_writer, write_json
from .card_edits import CardEdits
from .checkpoints import (
    CARD_FILE,
    ENSEMBLE_FILE,
    GRAPH_FILES,
    LOG_FILE,
    MODEL_FILES,
    OWNED_FILE,
    RECIPE_FILE,
    RUN_FILES,
    SEEN_FILE,
    WEIGHT_FILES,
    read_object,
)
from .formats import GRAPHS

# sixvotes never writes these, but transformers would read them together with its model.
FOREIGN = ("adapter_config.json", "special_tokens_map.json", "added_tokens.json")
_SCRATCH_PREFIX = ".saving-"  # of the scratch folders of `staged`
_SCRATCH_FOLDERS = f"{_SCRATCH_PREFIX}*"
# A user's own `save_pretrained` may have added these after the run listed its files.
_SAVED_BY_HAND = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


def _marks_completion(path: Path) -> bool:
    """Return whether the file says that a model or graph is whole. Such a file is removed first and added last."""
    graphs = [Path(graph).name for graph in GRAPHS.values()]
    return path.name in ("config.json", ENSEMBLE_FILE, *graphs)


@contextmanager
def staged(folder: Path, replaced: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch folder to write into. Only if the block succeeds, `replaced` are deleted and its files move in.

    Args:
        folder: Where the files end up.
        replaced: The files in `folder` that the new files make stale.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=_SCRATCH_PREFIX, ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        yield scratch
        for path in sorted(replaced, key=_marks_completion, reverse=True):
            path.unlink(missing_ok=True)
        files = [path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file()]
        # The marks of completion go last, and the deepest of them first, so that members are whole before the ensemble.
        for file in sorted(files, key=lambda file: (_marks_completion(file), -len(file.parts))):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (scratch / file).replace(folder / file)
    for abandoned in folder.glob(_SCRATCH_FOLDERS):  # by a process that was killed
        shutil.rmtree(abandoned, ignore_errors=True)  # Windows keeps a file that is still open


def stale_files(folder: Path) -> list[Path]:
    """Return the files that would answer in place of new weights that are saved in this folder.

    Refuse a folder with `FOREIGN` files, which are not ours to delete.
    """
    RunFolder(folder).refuse_foreign_files()
    return files_in(folder, *WEIGHT_FILES, *GRAPH_FILES, ENSEMBLE_FILE)


@dataclass(frozen=True)
class RunFolder:
    """An --output_dir.

    To write a model, enter `claimed`, make sure that what the folder holds may be replaced, and write inside `saving`.
    `require_room_for_a_copy` is that check for a copy. `train` has its own, in `training/launch.py`.
    """

    path: Path

    @staticmethod
    @contextmanager
    def claimed(path: Path, inputs: Iterable[Path]) -> Iterator["RunFolder"]:
        """Lock the folder for the block, and refuse it if saving there would replace one of the command's `inputs`.

        What is checked under the lock still holds at the last rename.
        """
        with sole_writer(path):
            folder = RunFolder(path)
            folder.refuse_to_replace(inputs)
            folder.refuse_foreign_files()
            yield folder

    @property
    def is_finished(self) -> bool:
        return (self.path / "config.json").is_file() or (self.path / ENSEMBLE_FILE).is_file()

    @property
    def checkpoints(self) -> list[Path]:
        """List the checkpoints, oldest first. Only the Trainer's exact names count: checkpoint-12-keep is a user's."""
        found = [path for path in self.path.glob("checkpoint-*/") if re.fullmatch("checkpoint-[0-9]+", path.name)]
        return sorted(found, key=lambda path: int(path.name.removeprefix("checkpoint-")))

    @property
    def members(self) -> list["RunFolder"]:
        """List an ensemble's members, finished or not. member-1.new will take the place of member-1."""
        named = [path for path in self.path.glob("member-*/") if re.fullmatch(r"member-[0-9]+(\.new)?", path.name)]
        folders = map(RunFolder, sorted(named))
        return [run for run in folders if run.is_finished or (run.path / RECIPE_FILE).exists() or run.checkpoints]

    @property
    def results(self) -> list[Path]:
        """List the files that are named as a run's files are, whoever wrote them."""
        return files_in(self.path, *MODEL_FILES, *RUN_FILES)

    @property
    def is_half_saved(self) -> bool:
        """Tell whether a process was killed while it saved here, and so left its scratch folder."""
        return any(self.path.glob(_SCRATCH_FOLDERS))

    def _owned_files(self) -> list[Path]:
        """List a run's files, and the graphs made from them. If the run kept no record, the files' names decide."""
        recorded = read_object(self.path / OWNED_FILE).get("files")
        if not recorded:
            return self.results
        names = {OWNED_FILE, SEEN_FILE, *_SAVED_BY_HAND, *recorded} - {CARD_FILE}
        return [path for path in self.path.iterdir() if path.name in names] + files_in(self.path, *GRAPH_FILES)

    def refuse_to_replace(self, inputs: Iterable[Path]) -> None:
        """Refuse if saving would replace an input file. The Hub's cache has links, so both ends of a link count."""
        replaced = set()
        for folder in (self, *self.members):
            replaced |= {path.parent.resolve() / path.name for path in (*folder.results, *folder.checkpoints)}
        for path in inputs:
            for place in (path.resolve(), path.parent.resolve() / path.name):
                if not replaced.isdisjoint([place, *place.parents]):
                    raise SixvotesError(
                        f"The new model would replace {path}, which is among its inputs. Choose another --output_dir."
                    )

    def refuse_foreign_files(self) -> None:
        found = [path.name for path in files_in(self.path, *FOREIGN)]
        if found:
            raise SixvotesError(
                f"{self.path} holds another model's {' and '.join(found)}, which transformers would apply to the new "
                "one. Choose another folder, or remove that model first."
            )

    def require_room_for_a_copy(self, overwrite: bool) -> None:
        """Refuse to replace a training run, which is slow to make again, or anything else without `overwrite`."""
        if any((folder.path / LOG_FILE).exists() or folder.checkpoints for folder in (self, *self.members)):
            raise SixvotesError(
                f"{self.path} holds a training run, which only `train` replaces. Choose another folder."
            )
        has_more_than_locks = any(not path.name.startswith(".sixvotes.") for path in self.path.iterdir())
        if has_more_than_locks and not overwrite:
            raise SixvotesError(f"{self.path} is not empty. Choose another --output_dir, or pass --overwrite.")

    def remove_checkpoints(self) -> None:
        for path in self.checkpoints:
            shutil.rmtree(path)

    @contextmanager
    def saving(self, members: Mapping[Path, Path] = {}, lists_files: bool = True) -> Iterator[Path]:
        """Yield the folder in which to write the results. An earlier model goes only when they are ready.

        Args:
            members: For a newly trained ensemble, the folder in which each member was trained, by its final folder.
                Any other member here belongs to the earlier model, and is removed.
            lists_files: Record the names of the new files, so that a later run replaces only those.
        """
        with staged(self.path, self._owned_files()) as scratch:
            yield scratch
            if lists_files:
                names = sorted(path.name for path in scratch.iterdir() if path.is_file())
                write_json(scratch / OWNED_FILE, {"files": names})
            for member in self.members:
                if member.path not in members.values():
                    # The listing goes first, so that old and new members are never read as one ensemble.
                    (self.path / ENSEMBLE_FILE).unlink(missing_ok=True)
                    member._remove()
            if members:  # any checkpoints beside them are a finished refit's or an earlier run's
                self.remove_checkpoints()
            for place, trained in members.items():
                if trained != place:
                    _replace_member(trained, place)

    def _remove(self) -> None:
        """Remove the run. Anything else that a user put in the folder stays, and then so does the folder."""
        for path in self._owned_files():
            path.unlink()
        if not CardEdits.read([self.path / CARD_FILE]):  # the user has added nothing to the card
            (self.path / CARD_FILE).unlink(missing_ok=True)
        self.remove_checkpoints()
        graph_folders = [(self.path / pattern).parent for pattern in GRAPH_FILES]
        for folder in (*graph_folders, self.path):
            with suppress(OSError):  # it is missing, or not empty
                folder.rmdir()


def _replace_member(successor: Path, place: Path) -> None:
    """Move a newly trained member to its place, with any of the user's files that the earlier member left there."""
    if place.exists():
        for users_file in place.iterdir():
            users_file.replace(successor / users_file.name)
        place.rmdir()
    successor.rename(place)
