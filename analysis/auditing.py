"""How often a model flags each kind of case in HateCheck, and how often a small change flips its answer.

The cases are those of HateCheck and Multilingual HateCheck (Röttger et al., 2021 and 2022; CC BY 4.0).
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import Any

from ..data_prep.data_sets import Download, fetch
from ..data_prep.disguises import DISGUISES
from ..data_prep.judging import counts_as_learnt, note_on_missing_record
from ..data_prep.layouts.columns import list_columns, named
from ..data_prep.options import ReadOptions
from ..data_prep.posts import Post
from ..data_prep.reading.formats import read_table
from ..data_prep.reading.table import cell_text, name_key
from ..errors import SixvotesError
from ..inference.predictor import Predictor
from ..inference.saved_model import SavedModel

logger = logging.getLogger(__name__)

NOTE = (
    "HateCheck (Röttger et al., CC BY 4.0) labels hate, not sexism. Counter-speech is not hateful, yet EXIST counts a "
    "report of sexism as YES, so flagging it may be right. A sexism model need not flag hate against other groups."
)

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
_TABLES = {  # by their key in the report: the title, and the header of the first column
    "summary": ("Flagged, of the cases about women", "kind"),
    "women": ("Flagged, about women, by functionality (_h is hateful, _nh is not)", "functionality"),
    "counter_speech": ("Flagged, of counter-speech about women", "functionality"),
    "other_targets": ("Flagged, of the cases about other groups", "target"),
    "no_target": ("Flagged, of the cases about no group", "functionality"),
    "flips": ("Answers that flip, of the cases about women", "change"),
    "hidden": ("No longer flagged, of the cases about women that were", "disguise"),
}


@dataclass(frozen=True)
class Case:
    """One test case of HateCheck."""

    functionality: str  # what it tests, such as threat_dir_h
    text: str
    hateful: bool
    target: str  # empty where the case is about no group

    @property
    def kind(self) -> str:
        if self.functionality.startswith("counter"):
            return "counter_speech"
        return "hateful" if self.hateful else "not_hateful"


Flagger = Callable[[Sequence[Post]], list[bool]]  # tells for each post whether the model flags it
Rates = dict[str, dict[str, Any]]  # by a row's name, its number of `cases` and a `rate`
AuditTable = tuple[str, list[str], list[list[str]]]  # a title, headers and rows


def read_suites(sources: Sequence[str | Path], flag: str) -> dict[str, list[Case]]:
    """Read the cases by language, from files or folders. Without any, English and Spanish are downloaded.

    `flag` is the one that names such files, for the message if a download fails.
    """
    paths = []
    if not sources:
        paths = [fetch(download, flag) for download in SUITES.values()]
    for source in map(Path, sources):
        files = sorted(source.glob("*.csv")) if source.is_dir() else [source]
        if not files:
            raise SixvotesError(f"{source} holds no CSV file of HateCheck.")
        paths += files
    suites: dict[str, list[Case]] = {}
    for path in paths:
        language, cases = _read_suite(path)
        if language in suites:
            raise SixvotesError(f"{path} is a second suite for the language {language}. Name one file per language.")
        suites[language] = cases
    return dict(sorted(suites.items()))


def _read_suite(path: Path) -> tuple[str, list[Case]]:
    """Return one file's language and its cases."""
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
    id_titles = named(table, ["mhc_case_id"])
    if not id_titles:
        return "en", cases
    first_id = cell_text(table.columns[id_titles[0]][0])
    language, _, _ = first_id.strip().lower().partition("-")
    return {"spanish": "es"}.get(language, language), cases


def audited_task(model: SavedModel, wanted: str | None) -> str:
    """Name the task to audit. By default it is the model's first task that can answer NO."""
    ranked = sorted(model.tasks, key=lambda task: (not task.can_flag, not task.ends))
    task = model.task_named(wanted) if wanted else ranked[0]
    task.require_harm("The audit")
    return task.name


def unseen_cases(model: SavedModel, suites: Mapping[str, Sequence[Case]]) -> tuple[dict[str, list[Case]], list[str]]:
    """Return the cases that the model has not learnt, by language, and notes for the reader of the rates."""
    kept = {}
    notes = []
    for language, cases in suites.items():
        is_learnt = counts_as_learnt(model.familiarity([case.text for case in cases]))
        if is_learnt.all():
            raise SixvotesError(f"{model.name} was trained on every case in {language}, so they cannot test it.")
        if is_learnt.any():
            notes.append(f"Left out {is_learnt.sum():,} cases in {language} that the model was trained on.")
        kept[language] = list(compress(cases, ~is_learnt))
    if not model.seen.is_complete:
        notes.append(note_on_missing_record("the model"))
    return kept, notes


def _flips(posts: Sequence[Post], were_flagged: Sequence[bool], flag: Flagger) -> Rates:
    """Count the answers that each disguise flips, among the posts that it changes.

    The counts are `to_yes`, `to_no`, and `flagged` for the posts that were flagged before they were disguised.
    """
    flips = {}
    for name, disguise in DISGUISES.items():
        disguised = []
        before = []
        for post, was_flagged in zip(posts, were_flagged, strict=True):
            text = disguise(post.text)
            if text != post.text:
                disguised.append(replace(post, text=text))
                before.append(was_flagged)
        if disguised:
            changes = list(zip(before, flag(disguised), strict=True))
            to_yes = changes.count((False, True))
            to_no = changes.count((True, False))
            counts = {"to_yes": to_yes, "to_no": to_no, "flagged": sum(before)}
            flips[name] = {"cases": len(changes), "rate": (to_yes + to_no) / len(changes), **counts}
    return flips


def _hidden(flips: Rates) -> Rates:
    """Return the share of the flagged posts that each disguise hides."""
    hidden = {}
    for name, counts in flips.items():
        if counts["flagged"]:
            hidden[name] = {"cases": counts["flagged"], "rate": counts["to_no"] / counts["flagged"]}
    return hidden


def _rows_of(case: Case) -> dict[str, str]:
    """Return the tables in which a case counts, each with the name of its row there."""
    if not case.target:
        return {"no_target": case.functionality}
    if case.target != "women":
        return {"other_targets": f"{case.target}: {case.kind}"}
    table = "counter_speech" if case.kind == "counter_speech" else "women"
    return {"summary": case.kind, table: case.functionality}


def _audit_suite(cases: Sequence[Case], flag: Flagger) -> dict[str, Rates]:
    """Return the rates of each of the `_TABLES`, for one language."""
    posts = [Post(case.text) for case in cases]
    are_flagged = flag(posts)
    answers = defaultdict(list)  # by table and row
    for case, is_flagged in zip(cases, are_flagged, strict=True):
        for place in _rows_of(case).items():
            answers[place].append(is_flagged)
    tables: dict[str, Rates] = {table: {} for table in _TABLES}
    for (table, row), flags in answers.items():
        tables[table][row] = {"cases": len(flags), "rate": sum(flags) / len(flags)}
    tables["other_targets"] = dict(sorted(tables["other_targets"].items()))

    is_about_women = [case.target == "women" for case in cases]
    flips = _flips(list(compress(posts, is_about_women)), list(compress(are_flagged, is_about_women)), flag)
    return tables | {"flips": flips, "hidden": _hidden(flips)}


def _flagger(predictor: Predictor, task: str, decode: str | None) -> Flagger:
    """A post is flagged if its label is anything but the harmless one."""
    definition = predictor.rules[task].task
    harmless = definition.classes[definition.harmless_column]

    def flag(posts: Sequence[Post]) -> list[bool]:
        return [row[task]["label"] not in (harmless, [harmless]) for row in predictor.stream(posts, decode)]

    return flag


def audit_posts(predictor: Predictor, task: str, posts: Sequence[Post], decode: str | None) -> dict[str, Any]:
    """Audit the user's own posts: measure the share of the flagged ones that each disguise hides."""
    flag = _flagger(predictor, task, decode)
    flagged = list(compress(posts, flag(posts)))
    if not flagged:
        logger.warning("warning: the model flags none of these posts, so there is nothing to hide.")
    logger.info("%s flags %d of the %d posts.", task, len(flagged), len(posts))
    flips = _flips(flagged, [True] * len(flagged), flag)
    return {"task": task, "posts": len(posts), "flagged": len(flagged), "hidden": _hidden(flips)}


def audit(predictor: Predictor, task: str, suites: Mapping[str, Sequence[Case]], decode: str | None) -> dict[str, Any]:
    """Audit HateCheck's cases, which `suites` has by language. The report has each language's rates."""
    flag = _flagger(predictor, task, decode)
    languages = {}
    for language, cases in suites.items():
        logger.info("Auditing %s on %d cases in %s.", task, len(cases), language)
        languages[language] = _audit_suite(cases, flag)
    return {"task": task, "languages": languages}


def audit_tables(report: Mapping[str, Any]) -> Iterator[AuditTable]:
    """Yield the tables of a report from `audit` or from `audit_posts`."""
    if "posts" in report:
        rows = [[name, f"{hidden['rate']:.1%} of {hidden['cases']}"] for name, hidden in report["hidden"].items()]
        yield f"No longer flagged, of the {report['flagged']} posts that were", ["disguise", "hidden"], rows
        return
    languages = report["languages"]
    for key, (title, first_header) in _TABLES.items():
        columns = [suite[key] for suite in languages.values()]
        rows = []
        for name in dict.fromkeys(chain.from_iterable(columns)):
            row = [name]
            for column in columns:
                row.append(f"{column[name]['rate']:.0%} of {column[name]['cases']}" if name in column else "-")
            rows.append(row)
        if rows:
            yield title, [first_header, *languages], rows
