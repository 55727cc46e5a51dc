"""The files of `sixvotes review` as they come back: from a spreadsheet, or exported from Label Studio."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import SixvotesError
from ..files import from_spreadsheet_text
from .corpus import Corpus
from .layouts.ballots import Ballots
from .layouts.cells import is_missing
from .reading.table import Table, cell_text, name_key

logger = logging.getLogger(__name__)

ID, TEXT, ANSWER, TASK = "post_id", "text", "reviewed_label", "review_task"


def _own_columns(table: Table) -> dict[str, str]:
    """Label Studio keeps ours under `data`."""
    return {name_key(title.removeprefix("data.")): title for title in table.columns}


def is_review(table: Table) -> bool:
    return TASK in _own_columns(table)


def review_table(table: Table, context: Sequence[str]) -> tuple[str, Table]:
    """The task, and the posts with the reviewers' answers alone. The model's own are no labels."""
    titles = _own_columns(table)
    tasks = {cell_text(cell).strip() for cell in table.columns[titles[TASK]]} - {""}
    if len(tasks) != 1 or TEXT not in titles:
        raise SixvotesError(f"{table.name} must keep its columns {TEXT} and {TASK}, with one task in all rows.")
    columns = {name: table.columns[titles[name_key(name)]] for name in (ID, TEXT, *context) if name_key(name) in titles}
    if table.read_as["format"] == "delimited":
        columns = {name: [from_spreadsheet_text(cell_text(cell)) for cell in own] for name, own in columns.items()}
    answers = titles.get(ANSWER) or next(
        (own for own in table.columns if own.startswith(f"annotations.result.{ANSWER}")), ""
    )
    cells = table.columns.get(answers, [])
    if all(map(is_missing, cells)):
        raise SixvotesError(f"{table.name}: nobody has filled in {ANSWER} yet.")
    columns[ANSWER] = [cell if isinstance(cell, Ballots) or is_missing(cell) else Ballots([cell]) for cell in cells]
    return tasks.pop(), replace(table, columns=columns)


def with_review(corpus: Corpus, reviewed: Corpus, task: str) -> Corpus:
    """A new post is added. A known one keeps its votes if the reviewers agree with them, and otherwise gets theirs."""
    reviewed = reviewed.take(reviewed.labelled)
    both, known = Corpus.join([corpus, reviewed]), len(corpus)
    keys = [
        (post.text.split(), post.context_for(()).split(), key if reviewed.has_ids else "")
        for post, key in zip(both.posts, both.ids, strict=True)
    ]
    source = {repr(key): row for row, key in enumerate(keys) if row >= known}
    answer = np.array([source.get(repr(key), -1) for key in keys[:known]], dtype=int)
    hard = both.gold[task].hard
    changed = np.flatnonzero((answer >= 0) & (hard[:known] != hard[answer]).any(axis=1))
    root = both.tasks[task].parent or task
    family = [name for name, own in both.tasks.items() if root in (name, own.parent)]
    votes, theirs = both.votes, both.votes.on_items(answer[changed])
    votes = votes.where(~(np.isin(votes.item, changed) & np.isin(votes.task, family)))
    both = both.with_votes(votes.plus(replace(theirs, item=changed[theirs.item])), set(family) & set(both.gold))
    kept = ~np.isin(np.arange(len(both)), answer)
    logger.info("%s adds %d posts, and corrects %d.", reviewed.name, kept.sum() - known, len(changed))
    return both.take(kept)
