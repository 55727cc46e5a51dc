"""What `--data` may name: a file, a folder, standard input, a known download or a Hub data set."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import SixvotesError
from .catalog.downloads import DOWNLOADS, fetch, read_hub_dataset
from .options import ReadOptions
from .reading.content import STANDARD_INPUT
from .reading.formats import SUFFIXES, read_table, suffix_of
from .reading.table import KnownName, Table, name_key

logger = logging.getLogger(__name__)

SAMPLE = Path(__file__).parent / "sample"
SPLITS = {
    "train": ("train", "training"),
    "dev": ("dev", "devel", "development", "val", "valid", "validation", "eval"),
    "test": ("test", "testing"),
}
_NOT_CORPORA = ("evaluation", "golds", "baselines", "__macosx")


def split_named_by(name: str) -> str:
    """`train`, `dev` or `test` if exactly one is a word of the name, as in DEV_ES; otherwise empty."""
    words = set(re.findall(r"[a-z]+", name.lower()))
    found = [split for split, spellings in SPLITS.items() if words.intersection(spellings)]
    return found[0] if len(found) == 1 else ""


def read_source(source: str | Path, options: ReadOptions, is_known: KnownName) -> Iterator[tuple[Table, str]]:
    """Each table of the source, with the split that its name gives it."""
    for part, split in locate(source):
        yield part if isinstance(part, Table) else read_table(part, options, is_known), split


def locate(source: str | Path) -> Iterator[tuple[Path | Table, str]]:
    """The source's files, or a Hub data set's tables, each with its split."""
    path, name = Path(source).expanduser(), str(source)
    if name == "sample" and not path.exists():
        path = SAMPLE
    if path.is_dir():
        yield from _corpus_files(path).items()
    elif name == STANDARD_INPUT or path.exists():
        yield path, split_named_by(path.name)
    elif name in DOWNLOADS:
        yield fetch(DOWNLOADS[name]), ""
    elif re.fullmatch(r"\w[\w.-]*/[\w.:-]+", name) and suffix_of(name) not in SUFFIXES and not path.parent.exists():
        for split, table in read_hub_dataset(name).items():
            yield table, split_named_by(split)
    else:
        raise SixvotesError(f"{source}: no such file or folder. Check the path.")


def _corpus_files(folder: Path) -> dict[Path, str]:
    """Training files first. Beside EXIST's tweets, its memes and videos are left out."""
    files = [
        file.relative_to(folder)
        for file in sorted(folder.rglob("*"))
        if suffix_of(file) in SUFFIXES and file.is_file() and name_key(file.stem) not in ("readme", "license")
    ]
    files = [f for f in files if not any(p.startswith((".", "~$")) or p.lower() in _NOT_CORPORA for p in f.parts)]
    splits = {file: split_named_by(file.name) or split_named_by(file.parent.name) for file in files}
    named = [file for file in files if splits[file]] or files
    chosen = [file for file in named if not re.search("meme|video", str(file).lower())] or named
    if not chosen:
        raise SixvotesError(f"{folder} holds no data file ({', '.join(SUFFIXES)}).")
    for split in {splits[file] for file in chosen}:
        rivals = [file for file in chosen if splits[file] == split]
        if len(rivals) > 1 and not (split and len({re.sub(r"\d+-of-\d+", "", str(file)) for file in rivals}) == 1):
            raise SixvotesError(
                f"{folder} holds several {split or 'data'} files: {', '.join(map(str, rivals[:5]))}. "
                "Name the files that you want, or a folder with one set."
            )
    if skipped := [str(file) for file in files if file not in chosen]:
        logger.info("%s: left out %d other files, such as %s.", folder, len(skipped), skipped[0])
    order = [*SPLITS, ""]
    return {folder / file: splits[file] for file in sorted(chosen, key=lambda file: order.index(splits[file]))}
