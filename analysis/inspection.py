"""What is in a corpus, as data and as text for a terminal."""

import math
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.ledger import ledger_lines, notices, refuse_unread_labels, total_ledger
from ..data_prep.options import ReadOptions
from ..data_prep.tasks import Task
from ..files import for_terminal
from ..metrics.agreement import agreement
from ..metrics.gold import DIFFICULTIES
from .agreement import agreement_text, describe_agreement
from .annotators import annotator_table, describe_annotators
from .terminal import printable, table

EXAMPLES = 5


def _tally(values: np.ndarray) -> dict[str, int]:
    return {str(value): count for value, count in sorted(Counter(values.round().astype(int).tolist()).items())}


def _describe_task(corpus: Corpus, task: Task, abstentions: int) -> dict[str, Any]:
    gold = corpus.gold[task.name]
    gold = gold.take(gold.voters > 0)
    soft = gold.soft[gold.has_soft]
    described = {
        "items": len(gold.voters),
        "hard": dict(zip(task.classes, gold.hard.sum(axis=0).tolist(), strict=True)),
        "without_hard": int(np.sum(~gold.has_hard)),
        "soft": dict(zip(task.classes, (math.fsum(shares) / max(len(soft), 1) for shares in soft.T), strict=True)),
        "votes": dict(zip(task.classes, gold.counts.round().sum(axis=0).astype(int).tolist(), strict=True)),
        "unknown_votes": int(gold.unknown.sum()) + abstentions,
        "annotators": _tally(gold.voters),
        "difficulty": {level: int(np.sum(gold.difficulty == index)) for index, level in enumerate(DIFFICULTIES)},
        "krippendorff_alpha": agreement(gold, task.scheme),
        "agreement": describe_agreement(corpus, task),
    }
    if task.scheme.binary:
        described |= {"yes_votes": _tally(gold.yes), "positive_label": task.classes[1]}
    return described


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _lengths(values: list[int]) -> dict[str, float]:
    low, median, high, longest = np.percentile(values, [0, 50, 99, 100]).tolist()
    return {"min": low, "median": median, "mean": float(np.mean(values)), "p99": high, "max": longest}


def _duplicates(corpus: Corpus) -> dict[str, Any]:
    """Count the texts that occur more than once, whatever their letter case and spacing."""
    rows: dict[str, list[int]] = {}
    for row, text in enumerate(corpus.texts):
        if words := _plain(text).casefold().split():
            rows.setdefault(" ".join(words), []).append(row)
    copies = [same for same in rows.values() if len(same) > 1]
    crossing = [same for same in copies if len({corpus.splits[row] for row in same} - {""}) > 1]
    return {
        name: {
            "texts": len(groups),
            "items": sum(map(len, groups)),
            "examples": [[corpus.ids[row] for row in same[:EXAMPLES]] for same in groups[:EXAMPLES]],
        }
        for name, groups in (("duplicates", copies), ("in_several_splits", crossing))
    }


def describe(corpus: Corpus, options: ReadOptions) -> dict[str, Any]:
    refuse_unread_labels(corpus)
    abstentions = Counter(corpus.votes.task[corpus.votes.count == 0])
    return {
        "items": len(corpus),
        "tasks": {
            name: _describe_task(corpus, corpus.tasks[name], abstentions[name])
            for name, gold in corpus.gold.items()
            if gold.voters.any()
        },
        "annotators": describe_annotators(corpus),
        "unlabelled": int(np.sum(~corpus.labelled)),
        "languages": dict(sorted(Counter(filter(None, corpus.languages)).items())),
        "splits": dict(sorted(Counter(filter(None, corpus.splits)).items())),
        "characters": _lengths([len(_plain(text)) for text in corpus.texts]),
        "words": _lengths([len(text.split()) for text in corpus.texts]),
        "empty_texts": sum(not text.strip() for text in corpus.texts),
        **_duplicates(corpus),
        "files": corpus.files,
        "ledger": total_ledger(corpus),
        "notices": list(notices(corpus, options)),
    }


def _listed(counts: Mapping[str, Any]) -> str:
    return printable(", ".join(f"{name}: {count:g}" for name, count in counts.items()) or "not given")


def inspection_text(report: Mapping[str, Any]) -> str:
    lines = []
    for file in report["files"]:
        facts = (
            f"{key.replace('_', ' ')} {file[key]!r}"
            for key in file
            if key not in ("file", "format", "columns", "unused", "ledger", "shares", "annotator_columns", "plan")
        )
        lines += [printable(file["file"]), f"  {file['format']}, {', '.join(facts)}"]
        lines.append("  " + printable("; ".join(f"{role} from {title}" for role, title in file["columns"].items())))
        if "plan" in file:
            lines.append(f"  as with {printable(file['plan'])}")
    lines += [
        "",
        *map(printable, ledger_lines(report["ledger"])),
        f"\n{report['items']:,} items, {report['unlabelled']:,} unlabelled, {report['empty_texts']:,} without text",
        f"Languages   {_listed(report['languages'])}",
        f"Splits      {_listed(report['splits'])}",
        f"Characters  {_listed(report['characters'])}",
        f"Words       {_listed(report['words'])}",
    ]
    for key, title in (("duplicates", "Texts that occur more than once"), ("in_several_splits", "Texts in two splits")):
        examples = "; ".join(" = ".join(ids) for ids in report[key]["examples"][:3])
        lines.append(f"{title}: {report[key]['texts']:,}" + (f", such as ids {examples}" if examples else ""))
    for name, task in report["tasks"].items():
        rows = ([label, task["hard"][label], task["soft"][label], task["votes"][label]] for label in task["hard"])
        lines += [
            f"\n{name}: {task['items']:,} items, {task['without_hard']:,} without a hard gold",
            table(rows, ["label", "hard gold", "mean share", "votes"]),
            f"Items by annotators   {_listed(task['annotators'])}",
        ]
        if "yes_votes" in task:
            lines.append(f"Items by YES votes    {_listed(task['yes_votes'])}")
        if task["unknown_votes"]:
            lines.append(f"UNKNOWN votes         {task['unknown_votes']:,}")
        lines += [f"Difficulty            {_listed(task['difficulty'])}", "", agreement_text(task["agreement"])]
        if name in report["annotators"]:
            headers, people = annotator_table(report["annotators"][name])
            lines += ["", table(people, headers)]
    if report["notices"]:
        lines += ["", *report["notices"]]
    return for_terminal("\n".join(lines))
