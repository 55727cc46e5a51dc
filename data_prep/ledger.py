"""What became of every row and every answer in the input, and what else a user must be told of how it was read.

Each entry of `Corpus.files` has a `ledger`: {"rows": {reason: count}, "answers": {task: {reason: count}}}. Every row
and every answer is counted under exactly one reason, so that the user can check the sums against the file.
`labelling.py` writes a ledger, and `combining.py` then moves counts with `transfer`. A reason must be a key of
`REASONS`, or it is counted in the sum but not shown.

A *notice* is a sentence that `inspect` and `train` print. Notices are made from these optional keys of an entry:

- `shares`: the tasks that were read from shares without a total.
- `annotator_columns`: for a task, the columns that were each taken for an annotator.
- `unused`: the columns that look like labels, but were not read.
"""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..errors import SixvotesError
from ..metrics.agreement import agreement
from .corpus import Corpus
from .data_sets import split_of_download
from .options import ReadOptions
from .reading.table import name_key

REASONS = {  # with the words that follow each count, in the order in which they are shown
    # Of rows:
    "posts": "posts",
    "further_rows": "further rows of a post",
    "blank": "blank",
    # Of rows and of answers:
    "without_post": "with an id that no post has",
    # Of answers:
    "votes": "votes",
    "unlabelled": "unlabelled",
    "abstained": "abstained",
    "discarded": "discarded",
    "repeated": "repeated",
    "summaries": "summaries of votes that are already counted",
}
DOUBTFUL_ALPHA = 0.2  # columns whose Krippendorff's alpha is lower may be different questions, and not annotators


def transfer(entries: dict[str, int], count: float, source: str, target: str) -> None:
    """Move a count from one reason to another, so that the sum stays."""
    if moved := round(count):
        entries[source] -= moved
        entries[target] = entries.get(target, 0) + moved


def total_ledger(corpus: Corpus) -> dict[str, Any]:
    """Sum the ledgers of all the corpus's files, whichever split it holds. Reasons with a count of 0 are left out."""
    rows: Counter[str] = Counter()
    answers: dict[str, Counter[str]] = {}
    for file in corpus.files:
        rows.update(file["ledger"]["rows"])
        for task, entries in file["ledger"]["answers"].items():
            answers.setdefault(task, Counter()).update(entries)
    return {"rows": dict(+rows), "answers": {task: dict(+entries) for task, entries in answers.items()}}


def ledger_lines(ledger: Mapping[str, Any]) -> list[str]:
    """Word a ledger, with a line for the rows and one for each task's answers."""

    def line(title: str, entries: Mapping[str, int]) -> str:
        parts = ", ".join(f"{entries[reason]:,} {words}" for reason, words in REASONS.items() if reason in entries)
        return f"{sum(entries.values()):,} {title}: {parts}."

    answers = [line(f"answers for {task}", entries) for task, entries in ledger["answers"].items()]
    return [line("rows", ledger["rows"]), *answers]


def refuse_unread_labels(corpus: Corpus) -> None:
    """Ask the reader's question if no labels were read, but some columns could hold them."""
    if corpus.question:
        raise SixvotesError(corpus.question())


def notices(corpus: Corpus, options: ReadOptions) -> Iterator[str]:
    """Yield what `inspect` and `train` tell the user about a corpus that was read with these `options`."""
    for name in corpus.gold:
        yield from _which_label_means_harm(corpus, name, options.positive_label or "")
        if abstain := corpus.tasks[name].abstain:
            yield f"{name}: the answers {', '.join(abstain)} are counted as abstentions."
        if any(name in file.get("shares", ()) for file in corpus.files):
            yield (
                f"{name}: the file has shares, so each post weighs as much as one vote. If you know how many "
                "people voted, pass --count_column YES=COLUMN total=N, or total=COLUMN."
            )
        yield from _doubt_of_annotator_columns(corpus, name)
    # A published data set's further columns are no oversight of the user's.
    users_files = (file for file in corpus.files if not split_of_download(Path(file["file"])))
    for unused in dict.fromkeys(", ".join(file["unused"]) for file in users_files if "unused" in file):
        yield f"These columns look like labels, and are not used: {unused}. --label_column chooses others."
    if not any(map(str.strip, corpus.texts)):
        yield "No posts were recognised, or all are empty. If there are some, name their column with --text_column."
    if not corpus.gold:
        yield "No labels were recognised. If there are some, name their column with --label_column."


def _which_label_means_harm(corpus: Corpus, name: str, positive_label: str) -> Iterator[str]:
    """Say which way round a task is read, unless that is obvious. Its `ends` are its two labels, or a scale's ends."""
    task = corpus.tasks[name]
    if not task.ends or (task.classes == ("NO", "YES") and task.can_flag and not positive_label):
        return
    if task.harmless is None:
        flags = " or ".join(f"--positive_label {shlex.quote(end)}" for end in task.ends)
        counted = f", so the second, {task.classes[1]!r}, is counted as YES" if task.scheme.binary else ""
        yield f"{name}: it is not known which label means harm{counted}. {flags} says which."
    elif task.scheme.binary:
        positive = positive_label if task.opposite_of(positive_label) else task.opposite_of(task.harmless)
        yield f"{name}: the positive label, which stands for YES, is {positive!r}."
    else:
        yield f"{name}: the harmless label is {task.harmless!r}, and every other counts as harm."


def _doubt_of_annotator_columns(corpus: Corpus, name: str) -> Iterator[str]:
    """Warn if the columns that were each read as one annotator of the task `name` hardly agree."""
    of_files = (file.get("annotator_columns", {}).get(name) for file in corpus.files)
    titles = next(filter(None, of_files), ())
    alpha = agreement(corpus.gold[name], corpus.tasks[name].scheme) if titles else None
    if alpha is not None and alpha < DOUBTFUL_ALPHA:
        flags = shlex.join(["--label_column", *(f"{name_key(title)}={title}" for title in titles)])
        yield (
            f"{name}: the columns {', '.join(titles)} are read as annotators, but agree hardly more than by chance "
            f"(alpha {alpha:.2f}). If they answer different questions, pass {flags}"
        )
