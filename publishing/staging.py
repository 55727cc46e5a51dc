"""New files take the place of a folder's model only when all of them are on disk."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..inference.checkpoints import ENSEMBLE_FILE

STAGING = ".saving-*"


def _marks_completion(path: Path) -> bool:
    """Return whether the file says that a model or graph is whole. Such a file is removed first and added last."""
    return path.name in ("config.json", ENSEMBLE_FILE) or path.suffix == ".onnx"


@contextmanager
def staged(folder: Path, replaced: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch folder. If the block succeeds, `replaced` are removed and its files move into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=STAGING[:-1], ignore_cleanup_errors=True) as name:
        yield Path(name)
        for path in sorted(replaced, key=_marks_completion, reverse=True):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        files = [path.relative_to(name) for path in Path(name).rglob("*") if path.is_file()]
        for file in sorted(files, key=lambda file: (_marks_completion(file), -len(file.parts))):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (name / file).replace(folder / file)
    for abandoned in folder.glob(STAGING):
        shutil.rmtree(abandoned, ignore_errors=True)  # Windows keeps a file that is still open
