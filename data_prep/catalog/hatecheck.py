"""The test cases of HateCheck and Multilingual HateCheck (Röttger et al., 2021 and 2022; CC BY 4.0)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import SixvotesError
from ..layouts.columns import list_columns, named
from ..options import ReadOptions
from ..reading.formats import read_table
from ..reading.table import cell_text, name_key
from .downloads import Download, fetch

_HOST = "https://raw.githubusercontent.com"
SUITES = {
    "en": Download(
        f"{_HOST}/paul-rottger/hatecheck-data/d84302298ceeb34f4b0dde2d8a1f4932c2caa612/test_suite_cases.csv",
        "ecf0dc1e93fccc90b6f880e632b19e635c0f0a68b3157915a9e20b6938f121cf",
    ),
    "es": Download(
        f"{_HOST}/rewire-online/multilingual-hatecheck/a03f2caf2023a402d85064bda243e46d280408f0"
        "/MHC%20Final%20Cases/hatecheck_cases_final_spanish.csv",
        "20d2388f4f3bafe744010a42f1ce7ddd5b2b09efa978fb0d8a0fc810487948aa",
    ),
}
_COLUMNS = ("functionality", "test_case", "label_gold", "target_ident")


@dataclass(frozen=True)
class Case:
    functionality: str
    text: str
    hateful: bool
    target: str  # empty where the case is about no group


def read_suites(sources: Sequence[str | Path], flag: str) -> dict[str, list[Case]]:
    """Read the cases by language, from files or folders. Without any, English and Spanish are downloaded."""
    paths = [] if sources else [fetch(download, flag) for download in SUITES.values()]
    for source in map(Path, sources):
        if not (files := sorted(source.glob("*.csv")) if source.is_dir() else [source]):
            raise SixvotesError(f"{source} holds no CSV file of HateCheck.")
        paths += files
    suites: dict[str, list[Case]] = {}
    for path in paths:
        language, cases = _read_suite(path)
        if suites.setdefault(language, cases) is not cases:
            raise SixvotesError(f"{path} is a second suite for the language {language}. Name one file per language.")
    return dict(sorted(suites.items()))


def _read_suite(path: Path) -> tuple[str, list[Case]]:
    table = read_table(path, ReadOptions(), lambda name: name_key(name) in _COLUMNS)
    columns = []
    for name in _COLUMNS:
        if not (titles := named(table, [name])):
            raise SixvotesError(f"{path} is not a HateCheck suite: it has no column {name!r}. {list_columns(table)}")
        columns.append([cell_text(cell).strip() for cell in table.columns[titles[0]]])
    cases = []
    for row, (functionality, text, gold, target) in enumerate(zip(*columns, strict=True)):
        if name_key(gold) not in ("hateful", "non_hateful") or not (functionality and text):
            raise SixvotesError(f"{table.place(row)} needs a functionality, a test case, and hateful or non-hateful.")
        cases.append(Case(functionality.lower(), text, name_key(gold) == "hateful", target.lower()))
    # The multilingual suites number their cases as in spanish-1.
    ids = named(table, ["mhc_case_id"])
    language = cell_text(table.columns[ids[0]][0]).strip().lower().partition("-")[0] if ids else "en"
    return {"spanish": "es"}.get(language, language), cases
