"""How often a model flags each kind of HateCheck case, and how often a small change flips its answer."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ...data_prep.catalog.hatecheck import Case
from ...data_prep.tasks import choose_tasks
from ...errors import SixvotesError
from ...inference.predictor import Predictor
from .changes import CHANGES

logger = logging.getLogger(__name__)

NOTE = (
    "HateCheck (Röttger et al., CC BY 4.0) labels hate, not sexism. Counter-speech is not hateful, yet EXIST counts a "
    "report of sexism as YES, so flagging it may be right. A sexism model need not flag hate against other groups."
)

Judged = list[tuple[Case, bool]]  # with whether it was flagged
AuditTable = tuple[str, list[str], list[list[str]]]  # a title, headers and rows


def audited_task(predictor: Predictor, wanted: str | None) -> str:
    schemes = {name: rule.task.scheme for name, rule in predictor.rules.items()}
    able = [name for name, scheme in schemes.items() if scheme.binary or scheme.hierarchical or scheme.multi_label]
    if (name := choose_tasks(list(schemes), [wanted])[0] if wanted else next(iter(able), "")) not in able:
        raise SixvotesError("The audit needs a task that can answer NO: one with two labels, or a child of one.")
    return name


def _rates(judged: Judged, group: Callable[[Case], str]) -> dict[str, Any]:
    groups: dict[str, list[bool]] = {}
    for case, flagged in judged:
        groups.setdefault(group(case), []).append(flagged)
    return {name: {"cases": len(own), "rate": sum(own) / len(own)} for name, own in groups.items()}


def _kind(case: Case) -> str:
    if case.functionality.startswith("counter"):
        return "counter_speech"
    return "hateful" if case.hateful else "not_hateful"


def _audit_suite(cases: Sequence[Case], flag: Callable[[list[str]], list[bool]]) -> dict[str, Any]:
    judged = list(zip(cases, flag([case.text for case in cases]), strict=True))
    women = [pair for pair in judged if pair[0].target == "women"]
    others = [pair for pair in judged if pair[0].target not in ("women", "")]
    flips = {}
    for name, change in CHANGES.items():
        if changed := [(text, before) for case, before in women if (text := change(case.text)) != case.text]:
            pairs = list(zip((before for _, before in changed), flag([text for text, _ in changed]), strict=True))
            gained, lost = pairs.count((False, True)), pairs.count((True, False))
            flips[name] = {"cases": len(pairs), "rate": (gained + lost) / len(pairs), "to_yes": gained, "to_no": lost}
    return {
        "summary": _rates(women, _kind),
        "women": _rates([pair for pair in women if _kind(pair[0]) != "counter_speech"], lambda c: c.functionality),
        "counter_speech": _rates([p for p in women if _kind(p[0]) == "counter_speech"], lambda c: c.functionality),
        "other_targets": dict(sorted(_rates(others, lambda case: f"{case.target}: {_kind(case)}").items())),
        "no_target": _rates([pair for pair in judged if not pair[0].target], lambda case: case.functionality),
        "flips": flips,
    }


def audit(predictor: Predictor, task: str, suites: Mapping[str, Sequence[Case]], decode: str | None) -> dict[str, Any]:
    """A post is flagged if its label is anything but the task's first, NO."""
    no = predictor.rules[task].task.classes[0]

    def flag(texts: list[str]) -> list[bool]:
        return [row[task]["label"] not in (no, [no]) for row in predictor.stream(texts, decode)]

    languages = {}
    for language, cases in suites.items():
        logger.info("Auditing %s on %d cases in %s.", task, len(cases), language)
        languages[language] = _audit_suite(cases, flag)
    return {"task": task, "languages": languages}


def audit_tables(report: Mapping[str, Any]) -> Iterator[AuditTable]:
    languages = report["languages"]
    for key, title, first in (
        ("summary", "Flagged, of the cases about women", "kind"),
        ("women", "Flagged, about women, by functionality (_h is hateful, _nh is not)", "functionality"),
        ("counter_speech", "Flagged, of counter-speech about women", "functionality"),
        ("other_targets", "Flagged, of the cases about other groups", "target"),
        ("no_target", "Flagged, of the cases about no group", "functionality"),
        ("flips", "Answers that flip, of the cases about women", "change"),
    ):
        columns = [own[key] for own in languages.values()]
        rows = [
            [name, *(f"{own[name]['rate']:.0%} of {own[name]['cases']}" if name in own else "-" for own in columns)]
            for name in dict.fromkeys(name for own in columns for name in own)
        ]
        if rows:
            yield title, [first, *languages], rows
