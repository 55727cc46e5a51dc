"""How often a model flags each kind of case in HateCheck, and how often a small change to a post flips its answer.

The cases are those of HateCheck and Multilingual HateCheck (Röttger et al., 2021 and 2022; CC BY 4.0), and a **suite**
is one language's cases. A model **flags** a post if it gives any label but the harmless one. A **disguise** is one of
the changes in `data_prep/disguises.py`, such as a typo. It **hides** a flagged post if the changed post is not flagged.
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
# The tables of one language, by their key in the report: the title, and the header of the first column.
_TABLES = {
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
        """Return `hateful`, `not_hateful`, or `counter_speech` for a case that quotes or mentions hate to oppose it."""
        if self.functionality.startswith("counter"):
            return "counter_speech"
        return "hateful" if self.hateful else "not_hateful"


Flagger = Callable[[Sequence[Post]], list[bool]]  # tells for each post whether the model flags it
# One table. Each row, by its name, has a number of `cases`, and as `rate` the share of them that the title speaks of.
Rates = dict[str, dict[str, float]]
AuditTable = tuple[str, list[str], list[list[str]]]  # a title, headers and rows


def read_suites(sources: Sequence[str | Path], cli_flag: str) -> dict[str, list[Case]]:
    """Read the cases by language, from files or folders. Without any sources, English and Spanish are downloaded.

    `cli_flag` is the command's flag for such files, which the message offers if a download fails.
    """
    paths = []
    if not sources:
        paths = [fetch(download, cli_flag) for download in SUITES.values()]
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
    """Return one file's language and its cases. The language is `en`, `es`, or else its name in the cases' ids."""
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
    # Only the multilingual suites have this column, with ids such as spanish-1.
    id_titles = named(table, ["mhc_case_id"])
    if not id_titles:
        return "en", cases
    first_id = cell_text(table.columns[id_titles[0]][0])
    language, _, _ = first_id.strip().lower().partition("-")
    return {"spanish": "es"}.get(language, language), cases


def audited_task(model: SavedModel, wanted: str | None) -> str:
    """Name the task to audit, and refuse it unless its harmless label is known.

    If none is `wanted`, tasks with a known harmless label come first, and among them those with two labels or ratings.
    """
    default = max(model.tasks, key=lambda task: (task.can_flag, bool(task.ends)))
    task = model.task_named(wanted) if wanted else default
    task.require_harm("The audit")
    return task.name


def unseen_cases(model: SavedModel, suites: Mapping[str, Sequence[Case]]) -> tuple[dict[str, list[Case]], list[str]]:
    """Return the cases that the model was not trained on, by language, and notes to show beside the rates."""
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
    """Return a row for each disguise that changes any of the posts. `were_flagged` has the answers before the change.

    A row's `cases` are the posts that the disguise changes, and its `rate` is the share of them whose answer flips. It
    also counts the flips `to_yes` and `to_no`, and the cases that were `flagged` before.
    """
    flips: Rates = {}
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
    """From the result of `_flips`, return the share of the flagged posts that each disguise hides."""
    hidden = {}
    for name, counts in flips.items():
        if counts["flagged"]:
            hidden[name] = {"cases": counts["flagged"], "rate": counts["to_no"] / counts["flagged"]}
    return hidden


def _rows_of(case: Case) -> dict[str, str]:
    """Map the key of each of the `_TABLES` in which a case counts to the name of its row there."""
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
    answers = defaultdict(list)  # whether each case was flagged, by its table and row
    for case, is_flagged in zip(cases, are_flagged, strict=True):
        for table_and_row in _rows_of(case).items():
            answers[table_and_row].append(is_flagged)
    tables: dict[str, Rates] = {table: {} for table in _TABLES}
    for (table, row), flags in answers.items():
        tables[table][row] = {"cases": len(flags), "rate": sum(flags) / len(flags)}
    tables["other_targets"] = dict(sorted(tables["other_targets"].items()))

    is_about_women = [case.target == "women" for case in cases]
    flips = _flips(list(compress(posts, is_about_women)), list(compress(are_flagged, is_about_women)), flag)
    return tables | {"flips": flips, "hidden": _hidden(flips)}


def _flagger(predictor: Predictor, task: str, decode: str | None) -> Flagger:
    """Return a function that tells which posts the model flags. If `decode` is None, the model's own is used."""
    definition = predictor.rules[task].task
    harmless = definition.classes[definition.harmless_column]

    def flag(posts: Sequence[Post]) -> list[bool]:
        # A multi-label task answers with a list of labels.
        return [row[task]["label"] not in (harmless, [harmless]) for row in predictor.stream(posts, decode)]

    return flag


def audit_posts(predictor: Predictor, task: str, posts: Sequence[Post], decode: str | None) -> dict[str, Any]:
    """Audit the user's own posts: measure the share of the flagged ones that each disguise hides.

    The report has the `task`, the numbers of `posts` and of `flagged` posts, and under `hidden` the `Rates`.
    """
    flag = _flagger(predictor, task, decode)
    flagged = list(compress(posts, flag(posts)))
    if not flagged:
        logger.warning("warning: the model flags none of these posts, so there is nothing to hide.")
    logger.info("%s flags %d of the %d posts.", task, len(flagged), len(posts))
    flips = _flips(flagged, [True] * len(flagged), flag)
    return {"task": task, "posts": len(posts), "flagged": len(flagged), "hidden": _hidden(flips)}


def audit(predictor: Predictor, task: str, suites: Mapping[str, Sequence[Case]], decode: str | None) -> dict[str, Any]:
    """Audit HateCheck's cases, which `suites` has by language.

    The report has the `task`, and under `languages` each language's `Rates` for each of the `_TABLES`.
    """
    flag = _flagger(predictor, task, decode)
    languages = {}
    for language, cases in suites.items():
        logger.info("Auditing %s on %d cases in %s.", task, len(cases), language)
        languages[language] = _audit_suite(cases, flag)
    return {"task": task, "languages": languages}


def audit_tables(report: Mapping[str, Any]) -> Iterator[AuditTable]:
    """Yield the tables of a report from `audit`, with a column for each language, or the one of `audit_posts`."""
    if "languages" not in report:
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
