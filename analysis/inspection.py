"""What is in a corpus."""

import math
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.ledger import notices, refuse_unread_labels, total_ledger
from ..data_prep.options import ReadOptions
from ..data_prep.tasks import Task
from ..metrics.agreement import agreement
from ..metrics.gold import DIFFICULTIES, Gold
from .annotators import describe_annotators

EXAMPLES = 5


def _tally(values: np.ndarray) -> dict[str, int]:
    return {str(value): count for value, count in sorted(Counter(values.round().astype(int).tolist()).items())}


def describe_task(task: Task, gold: Gold, abstentions: int) -> dict[str, Any]:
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
            name: describe_task(corpus.tasks[name], gold, abstentions[name])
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
