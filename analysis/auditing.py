"""How often a model flags each kind of case in HateCheck, and how often a small change flips its answer.

The cases are those of HateCheck and Multilingual HateCheck (Röttger et al., 2021 and 2022; CC BY 4.0).
"""

import logging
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


@dataclass(frozen=True)
class Case:
    functionality: str
    text: str
    hateful: bool
    target: str  # empty where the case is about no group


Judged = list[tuple[Case, bool]]  # each case, and whether the model flagged it
Flagger = Callable[[list[Post]], list[bool]]
AuditTable = tuple[str, list[str], list[list[str]]]  # a title, headers and rows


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


def audited_task(model: SavedModel, wanted: str | None) -> str:
    """Name the task to audit. By default it is the model's first task that can answer NO."""
    ranked = sorted(model.tasks, key=lambda task: (not task.can_flag, not task.ends))
    task = model.task_named(wanted) if wanted else ranked[0]
    task.require_harm("The audit")
    return task.name


def unseen_cases(model: SavedModel, suites: Mapping[str, Sequence[Case]]) -> tuple[dict[str, list[Case]], list[str]]:
    """Return the cases that the model has not learnt, by language, and notes for the reader of the rates."""
    kept, notes = {}, []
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


def _rates(judged: Judged, group: Callable[[Case], str]) -> dict[str, Any]:
    groups: dict[str, list[bool]] = {}
    for case, flagged in judged:
        groups.setdefault(group(case), []).append(flagged)
    return {name: {"cases": len(flags), "rate": sum(flags) / len(flags)} for name, flags in groups.items()}


def _kind(case: Case) -> str:
    if case.functionality.startswith("counter"):
        return "counter_speech"
    return "hateful" if case.hateful else "not_hateful"


def _flips(judged: Sequence[tuple[Post, bool]], flag: Flagger) -> dict[str, Any]:
    """Count the answers that each disguise flips, among the posts that it changes.

    `flagged` counts the posts that were flagged before they were disguised.
    """
    flips = {}
    for name, disguise in DISGUISES.items():
        disguised, before = [], []
        for post, was_flagged in judged:
            text = disguise(post.text)
            if text != post.text:
                disguised.append(replace(post, text=text))
                before.append(was_flagged)
        if disguised:
            pairs = list(zip(before, flag(disguised), strict=True))
            gained, lost = pairs.count((False, True)), pairs.count((True, False))
            counts = {"to_yes": gained, "to_no": lost, "flagged": sum(before)}
            flips[name] = {"cases": len(pairs), "rate": (gained + lost) / len(pairs), **counts}
    return flips


def _hidden(flips: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: {"cases": counts["flagged"], "rate": counts["to_no"] / counts["flagged"]}
        for name, counts in flips.items()
        if counts["flagged"]
    }


def _audit_suite(cases: Sequence[Case], flag: Flagger) -> dict[str, Any]:
    judged = list(zip(cases, flag([Post(case.text) for case in cases]), strict=True))
    women = [(case, flagged) for case, flagged in judged if case.target == "women"]
    counter_speech = [(case, flagged) for case, flagged in women if _kind(case) == "counter_speech"]
    other_speech = [(case, flagged) for case, flagged in women if _kind(case) != "counter_speech"]
    other_targets = [(case, flagged) for case, flagged in judged if case.target not in ("women", "")]
    no_target = [(case, flagged) for case, flagged in judged if not case.target]
    flips = _flips([(Post(case.text), flagged) for case, flagged in women], flag)
    return {
        "summary": _rates(women, _kind),
        "women": _rates(other_speech, lambda case: case.functionality),
        "counter_speech": _rates(counter_speech, lambda case: case.functionality),
        "other_targets": dict(sorted(_rates(other_targets, lambda case: f"{case.target}: {_kind(case)}").items())),
        "no_target": _rates(no_target, lambda case: case.functionality),
        "flips": flips,
        "hidden": _hidden(flips),
    }


def _flagger(predictor: Predictor, task: str, decode: str | None) -> Flagger:
    """Return a function that tells which posts are flagged: those whose label is anything but the harmless one."""
    definition = predictor.rules[task].task
    harmless = definition.classes[definition.harmless_column]
    return lambda posts: [row[task]["label"] not in (harmless, [harmless]) for row in predictor.stream(posts, decode)]


def audit_posts(predictor: Predictor, task: str, posts: Sequence[Post], decode: str | None) -> dict[str, Any]:
    """Measure the share of the flagged posts that each disguise hides."""
    flag = _flagger(predictor, task, decode)
    flagged = [(post, True) for post, is_flagged in zip(posts, flag(list(posts)), strict=True) if is_flagged]
    if not flagged:
        logger.warning("warning: the model flags none of these posts, so there is nothing to hide.")
    logger.info("%s flags %d of the %d posts.", task, len(flagged), len(posts))
    return {"task": task, "posts": len(posts), "flagged": len(flagged), "hidden": _hidden(_flips(flagged, flag))}


def audit(predictor: Predictor, task: str, suites: Mapping[str, Sequence[Case]], decode: str | None) -> dict[str, Any]:
    flag = _flagger(predictor, task, decode)
    languages = {}
    for language, cases in suites.items():
        logger.info("Auditing %s on %d cases in %s.", task, len(cases), language)
        languages[language] = _audit_suite(cases, flag)
    return {"task": task, "languages": languages}


def audit_tables(report: Mapping[str, Any]) -> Iterator[AuditTable]:
    if "posts" in report:
        rows = [[name, f"{hidden['rate']:.1%} of {hidden['cases']}"] for name, hidden in report["hidden"].items()]
        yield f"No longer flagged, of the {report['flagged']} posts that were", ["disguise", "hidden"], rows
        return
    languages = report["languages"]
    for key, title, first_header in (
        ("summary", "Flagged, of the cases about women", "kind"),
        ("women", "Flagged, about women, by functionality (_h is hateful, _nh is not)", "functionality"),
        ("counter_speech", "Flagged, of counter-speech about women", "functionality"),
        ("other_targets", "Flagged, of the cases about other groups", "target"),
        ("no_target", "Flagged, of the cases about no group", "functionality"),
        ("flips", "Answers that flip, of the cases about women", "change"),
        ("hidden", "No longer flagged, of the cases about women that were", "disguise"),
    ):
        columns = [suite[key] for suite in languages.values()]
        rows = []
        for name in dict.fromkeys(chain.from_iterable(columns)):
            rates = [column.get(name) for column in columns]
            rows.append([name, *(f"{rate['rate']:.0%} of {rate['cases']}" if rate else "-" for rate in rates)])
        if rows:
            yield title, [first_header, *languages], rows
