"""The `data_set` entries of the built-in task files: how `--data` gets each set, and how a model card credits it."""

from collections.abc import Callable, Mapping
from pathlib import Path

from pydantic import BaseModel, ImportString

from ...configs import TASKS, read_yaml
from ..corpus import Corpus
from ..reading.table import Table, checked, name_key
from ..tasks import BUILT_IN
from .downloads import Download

SAMPLE = Path(__file__).parent.parent / "sample"
SAMPLE_NOTICE = "the bundled sample: invented, model-labelled posts, good only for trying the tool"


class DataSet(BaseModel):
    title: str
    credit: str
    terms: str
    languages: list[str]
    columns: set[str] = set()  # a file that is read from these columns is taken to be this set
    task: str | None = None  # or, where its columns have common names, one that has this task's labels
    downloads: list[Download] = []
    reshape: ImportString[Callable[[Table], Table]] | None = None  # for a layout that only this set has

    def files(self, gold: bool) -> list[Download]:
        return [download for download in self.downloads if gold or download.has_posts]


_ENTRIES = {name: read_yaml(TASKS / f"{name}.yaml").get("data_set") for name in BUILT_IN}
DATA_SETS = {name: DataSet(**entry) for name, entry in _ENTRIES.items() if entry}


def in_usual_layout(table: Table) -> Table:
    for known in DATA_SETS.values():
        table = known.reshape(table) if known.reshape and len(table) else table
    return checked(table)


def split_of_download(path: Path) -> str:
    splits = {file.unpacked_name: file.split for known in DATA_SETS.values() for file in known.downloads}
    return splits.get(path.name.removesuffix(".gz"), "")


def _is_sample(file: str) -> bool:
    return Path(file).resolve().parent == SAMPLE.resolve()


def uses_sample(corpus: Corpus) -> bool:
    return any(_is_sample(file["file"]) for file in corpus.files)


def _set_of(columns: Mapping[str, str]) -> str:
    """Recognise a data set by a file's `columns`, which give the title that was read for each role or task."""
    titles = {name_key(title) for title in columns.values()}
    for name, known in DATA_SETS.items():
        fits = known.task in columns if known.task else known.columns <= titles
        if fits:
            return name
    return "own"


def known_sets(corpus: Corpus) -> list[str]:
    """Name the data sets in a corpus. `own` stands for any other data, and the bundled sample is left out."""
    files = [file for file in corpus.files if "text" in file["columns"] and not _is_sample(file["file"])]
    return list(dict.fromkeys(_set_of(file["columns"]) for file in files))
