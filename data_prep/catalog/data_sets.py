"""An entry per known data set: how `--data` gets it, and how a model card credits it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..corpus import Corpus
from ..reading.table import Table, checked, name_key
from . import convabuse
from .downloads import Download

SAMPLE = Path(__file__).parent.parent / "sample"
SAMPLE_NOTICE = "the bundled sample: invented, model-labelled posts, good only for trying the tool"


@dataclass(frozen=True)
class DataSet:
    title: str
    credit: str
    terms: str
    languages: tuple[str, ...]
    columns: tuple[str, ...]  # a file that is read from these columns is taken to be this set
    downloads: tuple[Download, ...] = ()
    reshape: Callable[[Table], Table] | None = None  # for a layout that only this set has


_CONVABUSE = "amandacurry/convabuse/c0a9469f48956e868276c605d499010ea3c7c0d0/2_splits/ConvAbuseEMNLP"
DATA_SETS = {
    "exist": DataSet(
        "EXIST",
        "the EXIST lab at CLEF and its annotators",
        "It is given out on registration and may not be shared; check its terms before you share this model.",
        ("en", "es"),
        ("id_exist",),
    ),
    "edos": DataSet(
        "EDOS",
        "Kirk, Yin, Vidgen and Röttger (SemEval-2023 Task 10) and their annotators",
        "CC0.",
        ("en",),
        ("rewire_id", "label_sexist"),
        (
            Download.on_github(
                "rewire-online/edos/b1f1fbcca9d42de0395432ada8fcfb5c35f68c77/data/edos_labelled_aggregated.csv",
                "607bdbb766e1803a28f0eb8fc21c14b6b9dfa20039f726ba6767438584b47f9b",
            ),
        ),
    ),
    "convabuse": DataSet(
        "ConvAbuse",
        "Cercas Curry, Abercrombie and Rieser (EMNLP 2021) and their annotators",
        "CC BY 4.0.",
        ("en",),
        ("abuse", "directness", "kind"),
        tuple(
            Download.on_github(f"{_CONVABUSE}{name}.csv", sha256, split)
            for name, split, sha256 in (
                ("train", "train", "23abab3eff791d0e8cac681cec15a5ef299ed052699e4fca762d1d4640c36936"),
                ("valid", "dev", "a28bc3083fe3ea305b8c417539a20fda7e68057dc06365507b85c46b60e65443"),
                ("test", "test", "8387d70332cd2245a095240534629152dd5729e8e9556e91b6b20dabdc0bb9d0"),
            )
        ),
        convabuse.reshape,
    ),
}


def in_usual_layout(table: Table) -> Table:
    for known in DATA_SETS.values():
        table = known.reshape(table) if known.reshape and len(table) else table
    return checked(table)


def split_of_download(path: Path) -> str:
    return next((own.split for known in DATA_SETS.values() for own in known.downloads if own.name == path.name), "")


def _is_sample(file: str) -> bool:
    return Path(file).resolve().parent == SAMPLE.resolve()


def uses_sample(corpus: Corpus) -> bool:
    return any(_is_sample(file["file"]) for file in corpus.files)


def known_sets(corpus: Corpus) -> list[str]:
    """`own` stands for any other data, and the bundled sample is left out."""
    found = []
    for file in corpus.files:
        titles = {name_key(title) for title in file["columns"].values()}
        if "text" in file["columns"] and not _is_sample(file["file"]):
            found.append(next((name for name, known in DATA_SETS.items() if set(known.columns) <= titles), "own"))
    return list(dict.fromkeys(found))
