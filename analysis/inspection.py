"""What is in a corpus, for `inspect`: `describe` gives it as data, and `inspection_text` as text for a terminal.

An **item** is a post. Its **hard gold** is the label that won its vote, and its **soft gold** each label's share of the
votes. The keys of the data are public, as the output of `inspect --json`.
"""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.ledger import ledger_lines, notices, refuse_unread_labels, total_ledger
from ..data_prep.options import ReadOptions
from ..data_prep.tasks import Task
from ..files import for_terminal
from ..metrics.agreement import agreement
from ..metrics.gold import DIFFICULTIES
from ..metrics.scheme import Floats
from .agreement import agreement_text, describe_agreement
from .annotators import annotator_table, describe_annotators
from .terminal import printable, table

EXAMPLES = 5  # the most repeated texts that the report names, and the most ids for each
# Any other key of an entry in `Corpus.files`, such as the encoding, is listed after the file's format.
_FILE_KEYS_SHOWN_APART = ("file", "format", "columns", "unused", "ledger", "shares", "annotator_columns", "plan")


def _tally(counts: Floats) -> dict[str, int]:
    """From a count for each item, such as its voters, return how many items have each count."""
    values, items = np.unique(counts.round().astype(int), return_counts=True)
    return dict(zip(map(str, values), items.tolist(), strict=True))


def _describe_task(corpus: Corpus, task: Task, abstentions: int) -> dict[str, Any]:
    """Describe one task, over the items that have a vote in it. Abstentions are counted among the unknown votes.

    By class, `hard` counts the items that it won, `soft` is its mean share, and `votes` counts its votes. `annotators`
    and `yes_votes` map a number of voters to the number of items that have so many.
    """

    def by_class(values: list[float]) -> dict[str, float]:
        return dict(zip(task.classes, values, strict=True))

    gold = corpus.gold[task.name]
    gold = gold.take(gold.voters > 0)
    soft = gold.soft[gold.has_soft]
    mean_shares = [math.fsum(shares) / max(len(soft), 1) for shares in soft.T]  # the same in any order of the posts
    hard = gold.hard.sum(axis=0).tolist()
    votes = gold.counts.round().sum(axis=0).astype(int).tolist()
    unknown_votes = int(gold.unknown.sum()) + abstentions
    difficulty = {level: int(np.sum(gold.difficulty == index)) for index, level in enumerate(DIFFICULTIES)}
    described = {
        "items": len(gold.voters),
        "hard": by_class(hard),
        "without_hard": int(np.sum(~gold.has_hard)),
        "soft": by_class(mean_shares),
        "votes": by_class(votes),
        "unknown_votes": unknown_votes,
        "annotators": _tally(gold.voters),
        "difficulty": difficulty,
        "krippendorff_alpha": agreement(gold, task.scheme),
        "agreement": describe_agreement(corpus, task),
    }
    if task.scheme.binary:
        described |= {"yes_votes": _tally(gold.yes), "positive_label": task.classes[1]}
    return described


def _normalised(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _lengths(values: list[int]) -> dict[str, float]:
    low, median, high, longest = np.percentile(values, [0, 50, 99, 100]).tolist()
    return {"min": low, "median": median, "mean": float(np.mean(values)), "p99": high, "max": longest}


def _repeated_texts(corpus: Corpus) -> list[list[int]]:
    """Return the rows of each text that occurs more than once, whatever its letter case and spacing."""
    rows_by_text: dict[str, list[int]] = {}
    for row, text in enumerate(corpus.texts):
        if words := _normalised(text).casefold().split():
            rows_by_text.setdefault(" ".join(words), []).append(row)
    return [rows for rows in rows_by_text.values() if len(rows) > 1]


def _spans_splits(corpus: Corpus, rows: list[int]) -> bool:
    return len({corpus.splits[row] for row in rows} - {""}) > 1


def _describe_repeats(corpus: Corpus, repeats: list[list[int]]) -> dict[str, Any]:
    """Count the repeated `texts` and their `items`, and give some `examples` of ids. `repeats` has each text's rows."""
    examples = []
    for rows in repeats[:EXAMPLES]:
        examples.append([corpus.ids[row] for row in rows[:EXAMPLES]])
    return {"texts": len(repeats), "items": sum(map(len, repeats)), "examples": examples}


def _counts(names: Iterable[str]) -> dict[str, int]:
    """Count each name other than the empty one, in alphabetical order."""
    return dict(sorted(Counter(filter(None, names)).items()))


def _describe_texts(corpus: Corpus) -> dict[str, Any]:
    characters = [len(_normalised(text)) for text in corpus.texts]
    words = [len(text.split()) for text in corpus.texts]
    repeats = _repeated_texts(corpus)
    leaks = [rows for rows in repeats if _spans_splits(corpus, rows)]
    return {
        "languages": _counts(corpus.languages),
        "splits": _counts(corpus.splits),
        "characters": _lengths(characters),
        "words": _lengths(words),
        "empty_texts": words.count(0),
        "duplicates": _describe_repeats(corpus, repeats),
        "in_several_splits": _describe_repeats(corpus, leaks),
    }


def describe(corpus: Corpus, options: ReadOptions) -> dict[str, Any]:
    """Return what `inspect --json` prints. `options` are those with which the corpus was read.

    `files` says how each file was read, and `ledger` what became of its rows and cells. `notices` are sentences on what
    the user may want to check. `data_prep/ledger.py` makes the last two.
    """
    refuse_unread_labels(corpus)
    abstentions = Counter(corpus.votes.task[corpus.votes.count == 0])
    tasks = {}
    for name in corpus.labelled_tasks(corpus.gold):
        tasks[name] = _describe_task(corpus, corpus.tasks[name], abstentions[name])
    return {
        "items": len(corpus),
        "tasks": tasks,
        "annotators": describe_annotators(corpus),
        "unlabelled": int(np.sum(~corpus.labelled)),
        **_describe_texts(corpus),
        "files": corpus.files,
        "ledger": total_ledger(corpus),
        "notices": list(notices(corpus, options)),
    }


def _listed(counts: Mapping[str, float]) -> str:
    """Write `en: 60, es: 40`. A mean is rounded to three decimals, and a count is written in full."""
    return printable(", ".join(f"{name}: {round(count, 3):.15g}" for name, count in counts.items()) or "not given")


def _file_lines(file: Mapping[str, Any]) -> list[str]:
    """Say how one file was read: its format, and which column gave what."""
    facts = [f"{key.replace('_', ' ')} {value!r}" for key, value in file.items() if key not in _FILE_KEYS_SHOWN_APART]
    columns = [f"{role} from {title}" for role, title in file["columns"].items()]
    lines = [file["file"], f"  {file['format']}, {', '.join(facts)}", f"  {'; '.join(columns)}"]
    if "plan" in file:
        lines.append(f"  as with {file['plan']}")  # the flags that would read the file in the same way
    return list(map(printable, lines))


def _task_lines(name: str, task: Mapping[str, Any]) -> list[str]:
    """Write what `_describe_task` returns as text."""
    rows = [[label, task["hard"][label], task["soft"][label], task["votes"][label]] for label in task["hard"]]
    lines = [
        f"\n{name}: {task['items']:,} items, {task['without_hard']:,} without a hard gold",
        table(rows, ["label", "hard gold", "mean share", "votes"]),
        f"Items by annotators   {_listed(task['annotators'])}",
    ]
    if "yes_votes" in task:
        lines.append(f"Items by YES votes    {_listed(task['yes_votes'])}")
    if task["unknown_votes"]:
        lines.append(f"UNKNOWN votes         {task['unknown_votes']:,}")
    return [*lines, f"Difficulty            {_listed(task['difficulty'])}", "", agreement_text(task["agreement"])]


def inspection_text(report: Mapping[str, Any]) -> str:
    """Write what `describe` returns as text."""
    lines = []
    for file in report["files"]:
        lines += _file_lines(file)
    lines += ["", *map(printable, ledger_lines(report["ledger"])), ""]
    lines += [f"{report['items']:,} items, {report['unlabelled']:,} unlabelled, {report['empty_texts']:,} without text"]
    for key in ("languages", "splits", "characters", "words"):
        lines.append(f"{key.capitalize():12}{_listed(report[key])}")
    for key, title in (("duplicates", "Texts that occur more than once"), ("in_several_splits", "Texts in two splits")):
        examples = "; ".join(" = ".join(ids) for ids in report[key]["examples"][:3])
        lines.append(f"{title}: {report[key]['texts']:,}" + (f", such as ids {examples}" if examples else ""))
    for name, task in report["tasks"].items():
        lines += _task_lines(name, task)
        if name in report["annotators"]:
            headers, people = annotator_table(report["annotators"][name])
            lines += ["", table(people, headers)]
    if report["notices"]:
        lines += ["", *report["notices"]]
    return for_terminal("\n".join(lines))
