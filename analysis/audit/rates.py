"""How often a model flags each kind of HateCheck case, and how often a small change flips its answer."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from ...data_prep.catalog.hatecheck import Case
from ...data_prep.disguises import DISGUISES
from ...data_prep.posts import Post
from ...errors import SixvotesError
from ...inference.predictor import Predictor
from ...inference.saved_model import LEARNT, SavedModel

logger = logging.getLogger(__name__)

NOTE = (
    "HateCheck (Röttger et al., CC BY 4.0) labels hate, not sexism. Counter-speech is not hateful, yet EXIST counts a "
    "report of sexism as YES, so flagging it may be right. A sexism model need not flag hate against other groups."
)

Judged = list[tuple[Case, bool]]  # with whether it was flagged
Flag = Callable[[list[Post]], list[bool]]
AuditTable = tuple[str, list[str], list[list[str]]]  # a title, headers and rows


def audited_task(model: SavedModel, wanted: str | None) -> str:
    """By default, the first that can answer NO."""
    ranked = sorted(model.tasks, key=lambda task: (not task.can_flag, not task.ends))
    task = model.task_named(wanted) if wanted else ranked[0]
    task.require_harm("The audit")
    return task.name


def unseen_cases(model: SavedModel, suites: Mapping[str, Sequence[Case]]) -> dict[str, list[Case]]:
    kept = {}
    for language, cases in suites.items():
        is_unseen = model.familiarity([case.text for case in cases]) < LEARNT
        if not is_unseen.any():
            raise SixvotesError(f"{model.name} was trained on every case in {language}, so they cannot test it.")
        if not is_unseen.all():
            logger.warning("Left out %d cases in %s that the model was trained on.", sum(~is_unseen), language)
        kept[language] = list(compress(cases, is_unseen))
    return kept


def _rates(judged: Judged, group: Callable[[Case], str]) -> dict[str, Any]:
    groups: dict[str, list[bool]] = {}
    for case, flagged in judged:
        groups.setdefault(group(case), []).append(flagged)
    return {name: {"cases": len(own), "rate": sum(own) / len(own)} for name, own in groups.items()}


def _kind(case: Case) -> str:
    if case.functionality.startswith("counter"):
        return "counter_speech"
    return "hateful" if case.hateful else "not_hateful"


def _flips(judged: Sequence[tuple[Post, bool]], flag: Flag) -> dict[str, Any]:
    """For each disguise, of the posts that it changes. `flagged` counts those that were flagged without it."""
    flips = {}
    for name, disguise in DISGUISES.items():
        changed = [
            (replace(post, text=text), was) for post, was in judged if (text := disguise(post.text)) != post.text
        ]
        if changed:
            before = [was for _, was in changed]
            pairs = list(zip(before, flag([post for post, _ in changed]), strict=True))
            gained, lost = pairs.count((False, True)), pairs.count((True, False))
            counts = {"to_yes": gained, "to_no": lost, "flagged": sum(before)}
            flips[name] = {"cases": len(pairs), "rate": (gained + lost) / len(pairs), **counts}
    return flips


def _hidden(flips: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: {"cases": own["flagged"], "rate": own["to_no"] / own["flagged"]}
        for name, own in flips.items()
        if own["flagged"]
    }


def _audit_suite(cases: Sequence[Case], flag: Flag) -> dict[str, Any]:
    judged = list(zip(cases, flag([Post(case.text) for case in cases]), strict=True))
    women = [pair for pair in judged if pair[0].target == "women"]
    others = [pair for pair in judged if pair[0].target not in ("women", "")]
    flips = _flips([(Post(case.text), was) for case, was in women], flag)
    return {
        "summary": _rates(women, _kind),
        "women": _rates([pair for pair in women if _kind(pair[0]) != "counter_speech"], lambda c: c.functionality),
        "counter_speech": _rates([p for p in women if _kind(p[0]) == "counter_speech"], lambda c: c.functionality),
        "other_targets": dict(sorted(_rates(others, lambda case: f"{case.target}: {_kind(case)}").items())),
        "no_target": _rates([pair for pair in judged if not pair[0].target], lambda case: case.functionality),
        "flips": flips,
        "hidden": _hidden(flips),
    }


def _flagger(predictor: Predictor, task: str, decode: str | None) -> Flag:
    """A post is flagged if its label is anything but the harmless one."""
    definition = predictor.rules[task].task
    no = definition.classes[definition.harmless_column]
    return lambda posts: [row[task]["label"] not in (no, [no]) for row in predictor.stream(posts, decode)]


def audit_posts(predictor: Predictor, task: str, posts: Sequence[Post], decode: str | None) -> dict[str, Any]:
    """The share of the flagged posts that each disguise hides."""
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
        rows = [[name, f"{own['rate']:.1%} of {own['cases']}"] for name, own in report["hidden"].items()]
        yield f"No longer flagged, of the {report['flagged']} posts that were", ["disguise", "hidden"], rows
        return
    languages = report["languages"]
    for key, title, first in (
        ("summary", "Flagged, of the cases about women", "kind"),
        ("women", "Flagged, about women, by functionality (_h is hateful, _nh is not)", "functionality"),
        ("counter_speech", "Flagged, of counter-speech about women", "functionality"),
        ("other_targets", "Flagged, of the cases about other groups", "target"),
        ("no_target", "Flagged, of the cases about no group", "functionality"),
        ("flips", "Answers that flip, of the cases about women", "change"),
        ("hidden", "No longer flagged, of the cases about women that were", "disguise"),
    ):
        columns = [own[key] for own in languages.values()]
        rows = [
            [name, *(f"{own[name]['rate']:.0%} of {own[name]['cases']}" if name in own else "-" for own in columns)]
            for name in dict.fromkeys(name for own in columns for name in own)
        ]
        if rows:
            yield title, [first, *languages], rows
