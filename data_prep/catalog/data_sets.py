"""The public data sets that a corpus looks like, so that a model card can credit them."""

from dataclasses import dataclass
from pathlib import Path

from ..corpus import Corpus
from ..reading.table import name_key
from ..sources import SAMPLE


@dataclass(frozen=True)
class KnownSet:
    title: str
    credit: str
    terms: str
    languages: tuple[str, ...]


KNOWN_SETS = {
    "exist": KnownSet(
        "EXIST",
        "the EXIST lab at CLEF and its annotators",
        "It is given out on registration and may not be shared; check its terms before you share this model.",
        ("en", "es"),
    ),
    "edos": KnownSet(
        "EDOS", "Kirk, Yin, Vidgen and Röttger (SemEval-2023 Task 10) and their annotators", "CC0.", ("en",)
    ),
    "convabuse": KnownSet(
        "ConvAbuse", "Cercas Curry, Abercrombie and Rieser (EMNLP 2021) and their annotators", "CC BY 4.0.", ("en",)
    ),
}


def known_sets(corpus: Corpus) -> list[str]:
    """Told by each file's columns. `own` stands for any other data, and the bundled sample is left out."""
    found = []
    for file in corpus.files:
        titles = {name_key(title) for title in file["columns"].values()}
        if Path(file["file"]).resolve().parent == SAMPLE.resolve() or "text" not in file["columns"]:
            continue
        if "id_exist" in titles:
            found.append("exist")
        elif {"rewire_id", "label_sexist"} <= titles:
            found.append("edos")
        else:
            found.append("convabuse" if {"abuse", "directness", "kind"} <= titles else "own")
    return list(dict.fromkeys(found))
