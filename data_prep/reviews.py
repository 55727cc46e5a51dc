"""Read the files of `sixvotes review` as they come back, from a spreadsheet or exported from Label Studio.

Such a file is called a *list*. It has a row for each post that people were asked to label, for one task.
`analysis/review_lists.py` writes it under the titles below, which must not change, since users keep their lists.

`loading.py` reads a list in these steps: `review_table` cuts it down to posts and answers, the usual reader makes a
corpus of that, `with_named_context` and `joined_reviews` tidy it, and `with_review` merges it into the other data.
A spreadsheet may have sorted the rows, rounded long ids, and changed the spacing of texts.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import SixvotesError
from ..files import from_spreadsheet_text
from ..metrics.scheme import Ints
from .corpus import Corpus
from .layouts.cell_syntax import is_missing
from .layouts.columns import header_names
from .options import ReadOptions
from .reading.formats import BLOCK_SIZE, Content, read_pieces, suffix_of
from .reading.table import Ballots, Table, cell_text, name_key

logger = logging.getLogger(__name__)

ID = "post_id"
TEXT = "text"
LANGUAGE = "lang"
ANSWER = "reviewed_label"  # the one column that reviewers fill in
TASK = "review_task"  # the task's name, in every row
SAMPLE = "random_sample"  # on a row that was drawn at random, its stratum and its draw; see `analysis/traffic.py`
PLACE = "sample_place"  # on such a row, "3 of 40", by which a missing row is noticed however the list was sorted
EXACT_ID = "exact_id"  # the id once more, spelt so that no spreadsheet takes it for a number
ID_PREFIX = "id "
_OWN_TITLES = (ID, TEXT, ANSWER, TASK, SAMPLE, PLACE, EXACT_ID, "given_label", "model_label", "model_score")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+|\d{15}0+(\.0)?")  # a spreadsheet keeps 15 digits

PostKey = tuple[str, str, str]  # a post's id, which is empty if ids do not count, its text and its context


@dataclass(frozen=True)
class ListedPost:
    """One row of a list. `mark` and `place` are its cells in `SAMPLE` and `PLACE`, and empty unless it was sampled."""

    key: PostKey
    mark: str
    place: str
    is_answered: bool


def _own_columns(table: Table) -> dict[str, list[Any]]:
    """Return a list's columns under the titles that `review` gave them. Label Studio puts `data.` before those."""
    return {name_key(title.removeprefix("data.")): cells for title, cells in table.columns.items()}


def context_title(name: str) -> str:
    """Return the title of a context's column in a list. That is its name, unless the list has such a column itself."""
    return f"context_{name}" if name_key(name) in _OWN_TITLES else name


def has_room_for_language(context: Iterable[str]) -> bool:
    """Tell whether a list's column `lang` is the posts' language, and not a context of that name."""
    return LANGUAGE not in map(name_key, context)


def is_review(table: Table) -> bool:
    """Tell whether a table is a list from `review`."""
    own = _own_columns(table)
    return TASK in own or {ANSWER, "model_label", "model_score"} <= set(own)


def holds_review(corpus: Corpus) -> bool:
    """Tell whether any file of the corpus is a list from `review`."""
    return any(ANSWER in file["columns"].values() for file in corpus.files)


def holds_picked_posts(corpus: Corpus) -> bool:
    """Tell whether a list may have added posts to the corpus, which are then no fair sample of the traffic.

    An added post has no split. So if every post has one, the lists have only corrected labels.
    """
    return holds_review(corpus) and "" in corpus.splits


def is_review_file(path: Path) -> bool:
    """Tell whether a file is a list from `review`, whatever the flags say of the user's other files.

    A text file is not parsed, since its separator is not yet known. The whole word `TASK` near its start is enough.
    """
    content = Content(path, str(path))
    with suppress(SixvotesError):  # reading the file reports it
        if suffix_of(path) == ".xlsx":
            return any(map(is_review, read_pieces(content, ReadOptions(), header_names(ReadOptions()))))
        start = content.read(BLOCK_SIZE).replace(b"\0", b"")  # so that UTF-16 reads like ASCII
        return bool(re.search(rb"\b%b\b" % TASK.encode(), start))
    return False


def options_for_file(path: Path, options: ReadOptions) -> ReadOptions:
    """Return the options with which to open a file.

    --separator and --sheet say how the user's own files were saved, and do not hold for a list. --encoding holds for a
    list only if that is no longer in Unicode, as after a spreadsheet has saved it.
    """
    if not (options.encoding or options.separator or options.sheet) or not path.is_file() or not is_review_file(path):
        return options
    is_unicode = Content(path, str(path)).encoding().startswith("utf")
    return ReadOptions(encoding=None if is_unicode else options.encoding)


def _ids(table: Table) -> list[str] | None:
    """Return the posts' ids, or None if the list has none that can be trusted. Its texts then identify the posts."""
    own = _own_columns(table)
    if EXACT_ID in own:
        exact = list(map(cell_text, own[EXACT_ID]))
        if all(cell.startswith(ID_PREFIX) for cell in exact):
            return [cell.removeprefix(ID_PREFIX) for cell in exact]
    if ID not in own:
        return None
    ids = list(map(cell_text, own[ID]))
    # One long id may end in zeros by chance. If all of them do, a spreadsheet has rounded them.
    long_ids = [key for key in ids if len(key) > 15 or _ROUNDED.fullmatch(key)]
    is_float = any(isinstance(cell, float) and abs(cell) > 2**53 for cell in own[ID])
    if is_float or (long_ids and all(map(_ROUNDED.fullmatch, long_ids))):
        return None
    return ids


def _post_columns(table: Table, context: Sequence[str]) -> dict[str, list[Any]]:
    """Return the posts as `review` had them: `TEXT`, `ID` if it can be trusted, and then each `context_NAME`."""
    own = _own_columns(table)
    columns = {TEXT: own[TEXT]}
    if ids := _ids(table):
        columns[ID] = ids
    for name in context:
        if (title := name_key(context_title(name))) not in own:
            raise SixvotesError(
                f"{table.name} has no column {context_title(name)!r} with the context. Put that back, or pass "
                "--context_column none."
            )
        columns[f"context_{name}"] = own[title]
    if table.read_as["format"] == "delimited":
        for name, cells in columns.items():
            columns[name] = [from_spreadsheet_text(cell_text(cell)) for cell in cells]
    return columns


def _answers(table: Table) -> list[Any]:
    """Return each row's answers as `Ballots`, or its empty cell.

    A spreadsheet's cell is one reviewer's answer, even if it lists several labels. Label Studio's is `Ballots` already.
    """
    exported = (cells for title, cells in table.columns.items() if title.startswith(f"annotations.result.{ANSWER}"))
    cells = _own_columns(table).get(ANSWER) or next(exported, [])
    if all(map(is_missing, cells)):
        raise SixvotesError(f"{table.name}: nobody has filled in {ANSWER} yet.")
    answers = []
    for cell in cells:
        is_plain_answer = not isinstance(cell, Ballots) and not is_missing(cell)
        answers.append(Ballots([cell]) if is_plain_answer else cell)
    return answers


def review_table(table: Table, context: Sequence[str]) -> tuple[str, Table]:
    """Return the name of a list's task, and a table of only its posts and the reviewers' answers.

    The model's labels are left out, so that they cannot be read as votes. Each NAME in `context` gets the column
    context_NAME, so that it is not taken for the ids or the language. A list has no split, whatever its file is called.
    """
    own = _own_columns(table)
    for name in (TEXT, TASK):
        if name not in own:
            raise SixvotesError(f"{table.name} is a list from `sixvotes review` that has lost its column {name}.")
    tasks = {cell_text(cell).strip() for cell in own[TASK]} - {""}
    if len(tasks) != 1:
        found = ", ".join(sorted(tasks)[:3]) or "none"
        raise SixvotesError(f"{table.name}: {TASK} must name one task in all rows, but has {found}.")
    columns = _post_columns(table, context) | {ANSWER: _answers(table)}
    if LANGUAGE in own and has_room_for_language(context):
        columns[LANGUAGE] = own[LANGUAGE]
    return tasks.pop(), replace(table, columns=columns, answer_columns=[], split="")


def with_named_context(reviewed: Corpus, context: Sequence[str]) -> Corpus:
    """Give the context of a corpus that was read from a `review_table` its own names again."""
    return replace(reviewed, contexts=[dict(zip(context, parts.values(), strict=True)) for parts in reviewed.contexts])


def _post_key(post_id: str, text: str, *context: str) -> PostKey:
    """Identify a post by its id, its text and its context. A spreadsheet may change the spacing."""
    return post_id.strip(), " ".join(text.split()), " ".join(" ".join(context).split())


def post_keys(corpus: Corpus, by_id: bool) -> list[PostKey]:
    """Return the key by which a list finds each of the corpus's posts. Without `by_id`, ids do not count."""
    ids = corpus.ids if by_id else [""] * len(corpus)
    rows = zip(ids, corpus.texts, corpus.contexts, strict=True)
    return [_post_key(post_id, text, *context.values()) for post_id, text, context in rows]


def listed_posts(table: Table, context: Sequence[str], by_id: bool) -> list[ListedPost]:
    """Return a list's rows, answered or not, under the keys that `post_keys` gives their posts."""
    _, reviewed = review_table(table, context)
    own = _own_columns(table)
    blank = [""] * len(table)
    ids = reviewed.columns.get(ID, blank) if by_id else blank
    texts = [reviewed.columns[f"context_{name}"] for name in context]
    parts_of_keys = zip(ids, reviewed.columns[TEXT], *texts, strict=True)
    rows = zip(parts_of_keys, own.get(SAMPLE, blank), own.get(PLACE, blank), reviewed.columns[ANSWER], strict=True)
    posts = []
    for parts, mark, place, answer in rows:
        key = _post_key(*map(cell_text, parts))
        is_answered = isinstance(answer, Ballots) and not all(map(is_missing, answer))
        posts.append(ListedPost(key, cell_text(mark).strip(), cell_text(place).strip(), is_answered))
    return posts


def joined_reviews(reviews: Sequence[Corpus]) -> Corpus:
    """Merge the lists of one task. Where several rows answer the same post, it is one item with all their votes."""
    joined = Corpus.join(reviews)
    first: dict[PostKey, int] = {}
    first_copy = np.array([first.setdefault(key, row) for row, key in enumerate(post_keys(joined, joined.has_ids))])
    votes = replace(joined.votes, item=first_copy[joined.votes.item])
    return joined.with_votes(votes, changed=joined.gold).take(np.unique(first_copy))


def with_review(corpus: Corpus, reviewed: Corpus, task: str) -> Corpus:
    """Merge the answers that a `reviewed` list gives for one task into the corpus.

    A new post is added at the end. A known one keeps its votes if the reviewers' hard label is the same. Otherwise it
    gets their votes, and loses its own in the task's whole family, a parent and its children, which would contradict.
    """
    reviewed = reviewed.take(reviewed.labelled)
    if not all(map(str.strip, reviewed.texts)):
        raise SixvotesError(f"{reviewed.name} has an answer without its {TEXT}. Put the post back, or delete the row.")

    # The first `known` rows of `both` are the corpus's, and the others are the list's.
    both = Corpus.join([corpus, reviewed])
    known = len(corpus)
    keys = post_keys(both, reviewed.has_ids)
    listed = {key: row for row, key in enumerate(keys[known:], known)}
    answer_row = np.array([listed.get(key, -1) for key in keys[:known]], dtype=int)  # [known] -1 if it is not listed
    gold = both.gold[task]
    # A post without votes has no hard label, just as a tie has none, but the tie does not confirm it.
    is_confirmed = (gold.hard[:known] == gold.hard[answer_row]).all(axis=1) & (gold.voters[:known] > 0)
    corrected = np.flatnonzero((answer_row >= 0) & ~is_confirmed)

    root = both.tasks[task].parent or task
    family = [name for name, other in both.tasks.items() if root in (name, other.parent)]
    is_overruled = np.isin(both.votes.item, corrected) & np.isin(both.votes.task, family)
    corrections = both.votes.on_items(answer_row[corrected])
    votes = both.votes.where(~is_overruled).plus(replace(corrections, item=corrected[corrections.item]))
    both = both.with_votes(votes, changed=set(family) & set(both.gold))

    is_kept = ~np.isin(np.arange(len(both)), answer_row)  # all but the list's copies of known posts
    added = reviewed.take(is_kept[known:])
    logger.info("%s adds %d posts, and corrects %d.", reviewed.name, len(added), len(corrected))
    _warn_of_side_effects(corpus, added, corrected, task)
    return both.take(is_kept)


def _warn_of_side_effects(corpus: Corpus, added: Corpus, corrected: Ints, task: str) -> None:
    """Warn of what the user may not expect of a list that `added` posts, and `corrected` these rows of the corpus."""
    if corpus.gold and task not in corpus.gold:
        message = (
            "warning: %s answers %s, so the data's labels for %s stay as they are. If that is the same task, name it "
            "with --label_column %s=COLUMN."
        )
        logger.warning(message, added.name, task, ", ".join(corpus.gold), task)
    if held_out := corpus.in_split("dev", "test")[corrected].sum():
        logger.warning(
            "warning: %d of the corrections change dev or test labels, and so every score on them.", held_out
        )
    texts = set(corpus.texts)
    ids = set(corpus.ids if corpus.has_ids and added.has_ids else ())
    alike = [key for key, text in zip(added.ids, added.texts, strict=True) if text in texts or key in ids]
    if alike:
        logger.warning(
            "warning: %d added posts, such as %s, share only their id or their text with a known post, which keeps "
            "its label. If a spreadsheet has changed them, as from 007 to 7, restore them.",
            len(alike),
            alike[0],
        )
