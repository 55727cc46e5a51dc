"""The public data sets that sixvotes knows: how `--data` gets each, how it is recognised, and whom a card credits.

Each is described by the entry `data_set` of its file in configs/tasks. Only ConvAbuse also needs code, to reshape it.
"""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..configs import TASKS, read_yaml
from ..errors import SixvotesError, hub_reason
from ..files import cache_folder, replacing
from .corpus import Corpus
from .reading.table import MAX_FILE_BYTES, Table, cell_text, name_key
from .tasks import BUILT_IN

logger = logging.getLogger(__name__)

SAMPLE = Path(__file__).parent / "sample"
SAMPLE_NOTICE = "the bundled sample: invented, model-labelled posts, good only for trying the tool"

# ConvAbuse has a row for each message, and for each of 8 annotators one-hot columns such as `Annotator1_is_abuse.-3`
# and `Annotator1_sexist`. These map the ends of those titles to the labels in configs/tasks/convabuse.yaml.
_EARLIER_TURNS = ("agent", "prev_user", "prev_agent")  # the nearest first
_LEVELS = {"1": "NO", "0": "NO", "-1": "YES", "-2": "YES", "-3": "YES"}  # 0 is "ambiguous"
_KINDS = {
    "sexist": "SEXIST",
    "sex_harassment": "SEXUAL-HARASSMENT",
    "intellectual": "INTELLECTUAL",
    "homophobic": "HOMOPHOBIC",
    **dict.fromkeys(("ableist", "racist", "transphobic"), "OTHER"),
}


@dataclass(frozen=True)
class Download:
    """A published file. The cache is one folder, so the last part of its `url` must differ from every other's."""

    url: str
    sha256: str
    split: str = ""  # `train`, `dev` or `test` if all its posts belong to one
    has_posts: bool = True  # False if it holds only the labels for another file's posts

    @property
    def unpacked_name(self) -> str:
        return self.url.rpartition("/")[2].removesuffix(".gz")


def fetch(download: Download, flag: str = "--data") -> Path:
    """Return the file's path in the cache. The file is downloaded only if no intact copy is there.

    If that fails, the message names the `flag` to which the user can pass a copy of their own.
    """
    import http.client
    import urllib.request

    from huggingface_hub import constants

    path = cache_folder() / Path(download.url).name
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == download.sha256:
        return path
    remedy = f"Get it from {download.url}, and put it in {path.parent} or pass its path to {flag}."
    if constants.HF_HUB_OFFLINE:
        raise SixvotesError(f"{path.name} is not in the cache, and HF_HUB_OFFLINE is set. {remedy}")
    logger.info("Downloading %s", download.url)
    try:
        with urllib.request.urlopen(download.url, timeout=30) as response:
            content = response.read(MAX_FILE_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise SixvotesError(f"Could not download {path.name} ({error}). {remedy}") from None
    if hashlib.sha256(content).hexdigest() != download.sha256:
        raise SixvotesError(f"The download of {path.name} does not have the expected SHA-256 hash. {remedy}")
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    return path


def fetch_hub_dataset(name: str) -> Any:
    """Load a `DatasetDict` from the Hub. `owner/name:config` chooses a configuration."""
    import datasets

    repository, _, configuration = name.partition(":")
    try:
        return datasets.load_dataset(repository, configuration or None)
    except Exception as error:  # datasets has no common base for network, access and parsing errors
        raise SixvotesError(
            f"{name} is no file or folder, and could not be loaded from the Hub: {hub_reason(error)}"
        ) from None


class DataSet(BaseModel):
    """The entry `data_set` of a built-in task file."""

    title: str
    credit: str
    terms: str
    languages: list[str]
    columns: set[str] = set()  # a file that is read from these columns is taken to be this set
    task: str | None = None  # or, where its columns have common names, one that has this task's labels
    downloads: list[Download] = []

    def files(self, gold: bool) -> list[Download]:
        """List the files to download. Without `gold`, those that hold only labels are left out."""
        return [download for download in self.downloads if gold or download.has_posts]


_ENTRIES = {name: read_yaml(TASKS / f"{name}.yaml").get("data_set") for name in BUILT_IN}
DATA_SETS = {name: DataSet(**entry) for name, entry in _ENTRIES.items() if entry}


def split_of_download(path: Path) -> str:
    """Return the split of a known data set's file, by its name. For any other file, return ""."""
    splits: dict[str, str] = {}
    for known in DATA_SETS.values():
        splits |= {file.unpacked_name: file.split for file in known.downloads}
    return splits.get(path.name.removesuffix(".gz"), "")


def _is_sample(file: str) -> bool:
    return Path(file).resolve().parent == SAMPLE.resolve()


def uses_sample(corpus: Corpus) -> bool:
    """Tell whether any file of the corpus is the bundled sample."""
    return any(_is_sample(file["file"]) for file in corpus.files)


def _set_of(columns: Mapping[str, str]) -> str:
    """Name a file's data set, or return `own`. `columns` give the title that was read for each role or task."""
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


def _convabuse_columns(table: Table, annotator: str) -> dict[str, list[Any]]:
    """Return the columns of an annotator, such as `Annotator1`, by the rest of their titles."""
    columns = {title.partition("_")[2]: cells for title, cells in table.columns.items() if title.startswith(annotator)}
    # The published files also give the title Annotator6_transphobic to that column of annotators 7 and 8, so it is
    # found by its place. Where it is missing there, it equalled annotator 6's, and the reader kept only one.
    titles = list(table.columns)
    following = titles[titles.index(f"{annotator}_sex_harassment") + 1]
    columns["transphobic"] = table.columns[following if "transphobic" in following else "Annotator6_transphobic"]
    return columns


def _convabuse_answers(ticked: set[str]) -> tuple[str, str, list[str]] | None:
    """Return one annotator's abuse, directness and kinds, from the names of the columns that have a 1.

    `-` is the NO of a child task. None means that this annotator did not judge the message.
    """
    levels = [vote for level, vote in _LEVELS.items() if f"is_abuse.{level}" in ticked]
    if not levels:
        return None
    if levels[0] == "NO":
        return "NO", "-", ["-"]
    kinds = sorted({kind for name, kind in _KINDS.items() if name in ticked})
    return "YES", "EXPLICIT" if "explicit" in ticked else "IMPLICIT", kinds or ["OTHER"]


def from_convabuse(table: Table) -> Table:
    """Turn ConvAbuse's 17 one-hot columns per annotator into lists of votes. Any other table stays as it is.

    This must run before `checked`, which would refuse the files' repeated titles.
    """
    if not {"example_id", "user", *_EARLIER_TURNS, "Annotator8_is_abuse.-3"} <= set(table.columns):
        return table
    # For each message, an (annotator, abuse, directness, kinds) for each of those who judged it.
    panels: list[list[tuple[Any, ...]]] = [[] for _ in range(len(table))]
    judged_twice = 0
    for annotator in map("Annotator{}".format, range(1, 9)):
        columns = _convabuse_columns(table, annotator)
        for row, panel in enumerate(panels):
            judged_twice += "," in cell_text(columns["explicit"][row])  # each cell then lists answers, as in "0, 1"
            answers = _convabuse_answers({name for name, cells in columns.items() if cell_text(cells[row]) == "1"})
            if answers:
                panel.append((annotator, *answers))
    if judged_twice:
        logger.info("%s: left out %d cases of one annotator judging a message twice.", table.name, judged_twice)
    columns = {"id": table.columns["example_id"], "lang": ["en"] * len(table), "text": table.columns["user"]}
    for name in _EARLIER_TURNS:
        columns[name] = []
        for turn in table.columns[name]:
            columns[name].append("" if turn == "_" else turn)  # `_` stands for no turn
    for place, name in enumerate(("annotators", "abuse", "directness", "kind")):
        columns[name] = [list(map(itemgetter(place), panel)) for panel in panels]
    return replace(table, columns=columns, doubled=[], withdrawn_in_cells=judged_twice)
