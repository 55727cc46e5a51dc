"""The *campaigns*, which are the shared tasks EXIST and GerMS-Detect, and what their submissions have in common."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...configs import CAMPAIGNS
from ...errors import SixvotesError
from ...files import replacing
from ..corpus import Corpus
from ..layouts.items import repeated


def campaign_names() -> list[str]:
    return sorted(path.stem for path in CAMPAIGNS.glob("*.yaml"))


def require_own_ids(posts: Corpus) -> None:
    """Refuse posts whose ids are missing or repeat, since a submission names each post by its id."""
    if not posts.has_ids or repeated(posts.ids):
        raise SixvotesError(f"{posts.name} must give each post its own id. Name the column with --id_column.")


def constant_answer(answers: Sequence[Any]) -> str | None:
    """Return, as text, the one answer that two or more posts all get. Return None if the answers differ.

    Such a run is valid, but its model has learnt nothing.
    """
    if len(answers) < 2 or any(answer != answers[0] for answer in answers):
        return None
    return str(answers[0])[:100]


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


@contextmanager
def reading_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise SixvotesError(f"{path} is not a readable zip file ({error}). Pack it again.") from None


def write_zip(path: Path, contents: Mapping[str, bytes]) -> None:
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
            archive.getinfo(name).external_attr = 0o644 << 16  # the Unix mode, which would otherwise be 600
