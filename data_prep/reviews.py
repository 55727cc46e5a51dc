"""The files of `sixvotes review` as they come back: from a spreadsheet, or exported from Label Studio."""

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
ANSWER = "reviewed_label"
TASK = "review_task"
SAMPLE = "random_sample"
PLACE = "sample_place"  # by which a sampled row is known to be missing, however the list was sorted or cut
EXACT_ID = "exact_id"  # the id once more, spelt so that no spreadsheet takes it for a number
ID_PREFIX = "id "
_OWN_TITLES = (ID, TEXT, ANSWER, TASK, SAMPLE, PLACE, EXACT_ID, "given_label", "model_label", "model_score")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+|\d{15}0+(\.0)?")  # a spreadsheet keeps 15 digits

PostKey = tuple[str, ...]


@dataclass(frozen=True)
class ListedPost:
    """One row of a list. `mark` and `place` are empty unless the post belongs to the list's random sample."""

    key: PostKey
    mark: str
    place: str
    is_answered: bool


def _own_columns(table: Table) -> dict[str, str]:
    """Label Studio keeps ours under `data`."""
    return {name_key(title.removeprefix("data.")): title for title in table.columns}


def context_title(name: str) -> str:
    """Return the title of a context's column in a list. That is its name, unless the list has such a column itself."""
    return f"context_{name}" if name_key(name) in _OWN_TITLES else name


def has_room_for_language(context: Iterable[str]) -> bool:
    """Tell whether a list's column `lang` is the posts' language, and not a context of that name."""
    return LANGUAGE not in map(name_key, context)


def is_review(table: Table) -> bool:
    """Tell whether a table is a list from `review`."""
    titles = _own_columns(table)
    return TASK in titles or {ANSWER, "model_label", "model_score"} <= set(titles)


def holds_review(corpus: Corpus) -> bool:
    """Tell whether any file of the corpus is a list from `review`."""
    return any(ANSWER in file["columns"].values() for file in corpus.files)


def holds_picked_posts(corpus: Corpus) -> bool:
    """Tell whether a list may have added posts to the corpus. Within a split, a list only corrects labels."""
    return holds_review(corpus) and "" in corpus.splits


def is_review_file(path: Path) -> bool:
    """Tell whether a file is a list from `review`, whatever the flags say of the user's other files."""
    content = Content(path, str(path))
    with suppress(SixvotesError):  # reading the file reports it
        if suffix_of(path) == ".xlsx":
            return any(map(is_review, read_pieces(content, ReadOptions(), header_names(ReadOptions()))))
        return TASK.encode() in content.read(BLOCK_SIZE).replace(b"\0", b"")  # in UTF-16 too
    return False


def options_for_file(path: Path, options: ReadOptions) -> ReadOptions:
    """The flags that say how the user's files were saved do not hold for a list that `review` saved."""
    if not (options.encoding or options.separator or options.sheet) or not path.is_file() or not is_review_file(path):
        return options
    is_unicode = Content(path, str(path)).encoding().startswith("utf")
    return ReadOptions(encoding=None if is_unicode else options.encoding)


def _ids(table: Table) -> list[str] | None:
    """Return the posts' ids, or None if the list has none that can be trusted. Its texts then identify the posts."""
    titles = _own_columns(table)
    if EXACT_ID in titles:
        exact = list(map(cell_text, table.columns[titles[EXACT_ID]]))
        if all(cell.startswith(ID_PREFIX) for cell in exact):
            return [cell.removeprefix(ID_PREFIX) for cell in exact]
    if ID not in titles:
        return None
    ids = list(map(cell_text, table.columns[titles[ID]]))
    long_ids = [key for key in ids if len(key) > 15 or _ROUNDED.fullmatch(key)]
    is_float = any(isinstance(cell, float) and abs(cell) > 2**53 for cell in table.columns[titles[ID]])
    if is_float or (long_ids and all(map(_ROUNDED.fullmatch, long_ids))):
        return None
    return ids


def _post_columns(table: Table, context: Sequence[str]) -> dict[str, list[Any]]:
    """Return the posts' texts, any ids, and their context, as `review` had them."""
    titles = _own_columns(table)
    columns: dict[str, list[Any]] = {TEXT: table.columns[titles[TEXT]]}
    if ids := _ids(table):
        columns[ID] = ids
    for name in context:
        if (title := name_key(context_title(name))) not in titles:
            raise SixvotesError(
                f"{table.name} has no column {context_title(name)!r} with the context. Put that back, or pass "
                "--context_column none."
            )
        columns[f"context_{name}"] = table.columns[titles[title]]
    if table.read_as["format"] == "delimited":
        for name, cells in columns.items():
            columns[name] = [from_spreadsheet_text(cell_text(cell)) for cell in cells]
    return columns


def _answers(table: Table) -> list[Any]:
    """Return each row's `Ballots`, or its empty cell. What one cell holds is one reviewer's answer."""
    exported = [title for title in table.columns if title.startswith(f"annotations.result.{ANSWER}")]
    title = _own_columns(table).get(ANSWER) or next(iter(exported), "")
    cells = table.columns.get(title, [])
    if all(map(is_missing, cells)):
        raise SixvotesError(f"{table.name}: nobody has filled in {ANSWER} yet.")
    answers = []
    for cell in cells:
        is_plain_answer = not isinstance(cell, Ballots) and not is_missing(cell)
        answers.append(Ballots([cell]) if is_plain_answer else cell)
    return answers


def review_table(table: Table, context: Sequence[str]) -> tuple[str, Table]:
    """Return the task, and the posts with the reviewers' answers alone. The model's own are no labels.

    The context NAME gets the column context_NAME, so that it is taken for no other part. A list has no split,
    whatever its file is called.
    """
    titles = _own_columns(table)
    if missing := [name for name in (TEXT, TASK) if name not in titles]:
        raise SixvotesError(f"{table.name} is a list from `sixvotes review` that has lost its column {missing[0]}.")
    tasks = {cell_text(cell).strip() for cell in table.columns[titles[TASK]]} - {""}
    if len(tasks) != 1:
        found = ", ".join(sorted(tasks)[:3]) or "none"
        raise SixvotesError(f"{table.name}: {TASK} must name one task in all rows, but has {found}.")
    columns = _post_columns(table, context) | {ANSWER: _answers(table)}
    if LANGUAGE in titles and has_room_for_language(context):
        columns[LANGUAGE] = table.columns[titles[LANGUAGE]]
    return tasks.pop(), replace(table, columns=columns, answer_columns=[], split="")


def with_named_context(reviewed: Corpus, context: Sequence[str]) -> Corpus:
    """Give the context of a corpus that was read from a `review_table` its own names again."""
    contexts = [dict(zip(context, parts.values(), strict=True)) for parts in reviewed.contexts]
    return replace(reviewed, contexts=list(contexts))


def _post_key(post_id: str, text: str, *context: str) -> PostKey:
    """Identify a post by its id, its text and its context. A spreadsheet may change the spacing."""
    return post_id.strip(), " ".join(text.split()), " ".join(" ".join(context).split())


def post_keys(corpus: Corpus, by_id: bool) -> list[PostKey]:
    """Return the key by which a list finds each of the corpus's posts. Without `by_id`, ids do not count."""
    ids = corpus.ids if by_id else [""] * len(corpus)
    rows = zip(ids, corpus.texts, corpus.contexts, strict=True)
    return [_post_key(post_id, text, *context.values()) for post_id, text, context in rows]


def listed_posts(table: Table, context: Sequence[str], by_id: bool) -> list[ListedPost]:
    """Return a list's rows, under the keys that `post_keys` gives their posts."""
    titles = _own_columns(table)
    blank = [""] * len(table)
    marks = table.columns[titles[SAMPLE]] if SAMPLE in titles else blank
    places = table.columns[titles[PLACE]] if PLACE in titles else blank
    columns = dict(review_table(table, context)[1].columns)
    answers = columns.pop(ANSWER)
    ids = columns.pop(ID, None)
    columns.pop(LANGUAGE, None)
    posts = []
    for row, (mark, answer) in enumerate(zip(marks, answers, strict=True)):
        texts = [cell_text(cells[row]) for cells in columns.values()]
        key = _post_key(cell_text(ids[row]) if ids and by_id else "", *texts)
        is_answered = isinstance(answer, Ballots) and not all(map(is_missing, answer))
        posts.append(ListedPost(key, cell_text(mark).strip(), cell_text(places[row]).strip(), is_answered))
    return posts


def joined_reviews(reviews: Sequence[Corpus]) -> Corpus:
    """One task's reviewed files. Where several answer the same post, each answer is a vote."""
    joined = Corpus.join(reviews)
    first = dict[PostKey, int]()
    owner = np.array([first.setdefault(key, row) for row, key in enumerate(post_keys(joined, joined.has_ids))])
    joined = joined.with_votes(replace(joined.votes, item=owner[joined.votes.item]), joined.gold)
    return joined.take(np.unique(owner))


def with_review(corpus: Corpus, reviewed: Corpus, task: str) -> Corpus:
    """Merge the answers that a `reviewed` list gives for one task into the corpus.

    A new post is added. A known one keeps its votes if the reviewers agree with them, and otherwise gets theirs.
    """
    reviewed = reviewed.take(reviewed.labelled)
    if not all(map(str.strip, reviewed.texts)):
        raise SixvotesError(f"{reviewed.name} has an answer without its {TEXT}. Put the post back, or delete the row.")
    both = Corpus.join([corpus, reviewed])
    known = len(corpus)
    keys = post_keys(both, reviewed.has_ids)
    source = {key: row for row, key in enumerate(keys) if row >= known}
    answer = np.array([source.get(key, -1) for key in keys[:known]], dtype=int)
    hard = both.gold[task].hard
    # A post without votes has no hard label, just as a tie has none, but the tie does not confirm it.
    is_confirmed = (hard[:known] == hard[answer]).all(axis=1) & (both.gold[task].voters[:known] > 0)
    changed = np.flatnonzero((answer >= 0) & ~is_confirmed)
    root = both.tasks[task].parent or task
    family = [name for name, other in both.tasks.items() if root in (name, other.parent)]
    votes = both.votes
    theirs = both.votes.on_items(answer[changed])
    votes = votes.where(~(np.isin(votes.item, changed) & np.isin(votes.task, family)))
    both = both.with_votes(votes.plus(replace(theirs, item=changed[theirs.item])), set(family) & set(both.gold))
    kept = ~np.isin(np.arange(len(both)), answer)
    logger.info("%s adds %d posts, and corrects %d.", reviewed.name, kept.sum() - known, len(changed))
    _warn_of_side_effects(corpus, reviewed.take(kept[known:]), changed, task, reviewed.name)
    return both.take(kept)


def _warn_of_side_effects(corpus: Corpus, added: Corpus, changed: Ints, task: str, name: str) -> None:
    if corpus.gold and task not in corpus.gold:
        logger.warning(
            "warning: %s answers %s, so the data's labels for %s stay as they are. If that is the same task, name it "
            "with --label_column %s=COLUMN.",
            *(name, task, ", ".join(corpus.gold), task),
        )
    if held_out := sum(corpus.splits[row] in ("dev", "test") for row in changed):
        logger.warning(
            "warning: %d of the corrections change dev or test labels, and so every score on them.", held_out
        )
    texts = set(corpus.texts)
    ids = set(corpus.ids if corpus.has_ids and added.has_ids else ())
    if alike := [key for key, text in zip(added.ids, added.texts, strict=True) if text in texts or key in ids]:
        logger.warning(
            "warning: %d added posts, such as %s, share only their id or their text with a known post, which keeps "
            "its label. If a spreadsheet has changed them, as from 007 to 7, restore them.",
            *(len(alike), alike[0]),
        )
