"""Columns that look like labels, the flags that could read them, and the question that offers each working reading."""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...errors import SixvotesError
from ..corpus import Corpus
from ..options import AmbiguousError, Flags, ReadOptions, as_typed
from ..reading.table import Table, name_key
from .cells import is_missing, is_share, label_text
from .columns import LABEL_NAMES, ROLES, TOTAL_NAMES, VOTER_NAMES, leaf, named
from .inferred_tasks import labels_of
from .vote_columns import Layout, annotator_layouts

SAMPLED_ROWS = 500
MAX_VALUES, MAX_LABEL_CHARACTERS = 50, 80
# Such columns have few values, but describe the post, its author or its annotators.
_DESCRIBES = (
    "source platform site domain subreddit board bot case split fold batch round set id ids key index unnamed date "
    "time year month created updated at seconds users gender age country location ethnicity education lang language "
    "status project title assignments likes retweets replies length url path meme video cancelled hash predictions "
    "drafts utc timestamp tainted assignmentstatus worktimeinseconds"
)
_DESCRIPTIVE_TITLE = re.compile(
    r"(user|author|predictions|drafts|unnamed|path|url|sensorial)(_.*)?|(.*_)?annotators(_.*)?|study_levels?"
    r"|.*_(ids?|key|index|date|time|at|seconds|url|path|status|cancelled|hash|users?|length)"
)
MAX_READINGS = 40
MAX_QUESTIONS = 3  # that one reading may settle: the text, the ids and the labels
Reader = Callable[[ReadOptions], tuple[Corpus, AmbiguousError | None]]  # the error is about labels left unread


def _only_describes(title: str) -> bool:
    """A title such as `hate_gender` may be a label's, so one such word is not enough."""
    words = {word for word in name_key(title).split("_") if word not in ("data", "meta", "metadata", "input", "max")}
    is_listed = words - {"annotator", "worker", "rater"} <= set(_DESCRIBES.split())
    return (
        is_listed or leaf(title) in (*VOTER_NAMES, *TOTAL_NAMES) or bool(_DESCRIPTIVE_TITLE.fullmatch(name_key(title)))
    )


def _sampled_labels(table: Table, title: str) -> tuple[set[str], int]:
    """The different labels among evenly spread cells, and how many labels those hold."""
    filled = [cell for cell in table.columns[title] if not is_missing(cell)]
    cells = filled[:: len(filled) // SAMPLED_ROWS + 1]
    if any(isinstance(part, dict) for cell in cells if isinstance(cell, dict) for part in cell.values()):
        return set(), 0  # such as EXIST's sensor readings; any labels inside have columns of their own
    labels, _ = labels_of(Table("", {title: cells}, range(len(cells))), Layout((title,)))
    return set(map(str.casefold, labels)), labels.total()


def looks_like_labels(table: Table, title: str) -> bool:
    is_named = leaf(title) in LABEL_NAMES
    is_expected = is_named or title in table.answer_columns
    if not is_expected and _only_describes(title):
        return False
    labels, total = _sampled_labels(table, title)
    if len(labels) < (1 if is_expected else 2) or max(map(len, labels)) > MAX_LABEL_CHARACTERS:
        return False
    return (
        is_named
        or sum(map(is_share, labels)) >= 0.75 * len(labels)
        or len(labels) <= min(MAX_VALUES, max(2, 0.6 * total))
    )


def _follows_annotator(table: Table, title: str) -> bool:
    """With a row per annotator, a column in which each of them always has one value describes them."""
    for names in (table.columns[column] for column in named(table, ROLES["annotator"])[:1]):
        pairs = set(zip(map(repr, names), map(repr, table.columns[title]), strict=True))
        return leaf(title) not in LABEL_NAMES and len(pairs) == len({name for name, _ in pairs}) <= len(table) / 4
    return False


def unused_columns(table: Table, used: Collection[str | int | None]) -> list[str]:
    candidates = [title for title in table.columns if title not in used and looks_like_labels(table, title)]
    return [title for title in candidates if not _follows_annotator(table, title)]


def _groups(table: Table, titles: list[str]) -> Iterator[list[str]]:
    """Sets of columns that could be one question's: by their numbered titles, or by the labels that they hold."""
    yield from (list(layout.columns) for layout in annotator_layouts(table))
    for stem in dict.fromkeys(re.sub(r"\d+", "", title) for title in titles):
        yield [title for title in titles if re.sub(r"\d+", "", title) == stem]
    # An annotator who gave few answers, or always the same, does not look like labels alone.
    labels = {title: _sampled_labels(table, title)[0] for title in table.columns if not _only_describes(title)}
    usual, vocabularies = named(table, LABEL_NAMES), []
    sparse = {title for title in labels if any(map(is_missing, table.columns[title]))}
    for title in (title for title in titles if title in labels):
        related = [labels[other] for other in titles if len(labels.get(other, set()) & labels[title]) > 1]
        if (vocabulary := labels[title].union(*related)) in vocabularies:
            continue
        vocabularies.append(vocabulary)
        alike = [other for other, theirs in labels.items() if theirs and theirs <= vocabulary]
        yield alike
        yield [other for other in alike if other in titles]
        yield [other for other in alike if other not in usual]
        yield [other for other in alike if other in sparse]


def _are_counts(table: Table, titles: list[str]) -> bool:
    return all(is_missing(cell) or label_text(cell).isdecimal() for title in titles for cell in table.columns[title])


def readings_of(table: Table, titles: list[str]) -> list[Flags]:
    """Each column alone, as one of several annotators or labels, and as one of several tasks. Not all need work."""
    groups = [list(group) for group in dict.fromkeys(map(tuple, _groups(table, titles))) if len(group) > 1]
    readings: list[Flags] = [{"label_column": group} for group in groups]
    counts = [title for title in titles if _are_counts(table, [title])]
    for group in dict.fromkeys(map(tuple, [*groups, counts])):
        if group[1:] and _are_counts(table, list(group)):
            readings.append({"count_column": [f"{title}={title}" for title in group]})
    questions = annotator_layouts(table)
    if questions[1:]:
        names = [name_key(re.sub(r"[^_ .]*\W*\d+$", "", layout.columns[0])) for layout in questions]
        pairs = zip(names, questions, strict=True)
        readings.append({"label_column": [f"{name}={title}" for name, layout in pairs for title in layout.columns]})
    elif titles[1:]:
        readings.append({"label_column": [f"{name_key(title)}={title}" for title in titles]})
    return [*({"label_column": [title]} for title in titles), *readings]


def unread_labels_error(tables: Sequence[Table], files: Sequence[dict[str, Any]]) -> AmbiguousError | None:
    """Return the error for files that gave no labels, if they have columns that look like some."""
    by_name = {table.name: table for table in tables}
    files = [file for file in files if "unused" in file and file["file"] in by_name]
    readings: list[Flags] = []
    for file in files:
        readings += [flags for flags in readings_of(by_name[file["file"]], file["unused"]) if flags not in readings]
    titles = list(dict.fromkeys(title for file in files for title in file["unused"]))
    names = ", ".join(file["file"] for file in files[:3])
    cause = f"{names} seems to have labels in {', '.join(titles[:20])}, but not under a usual name"
    return AmbiguousError(cause, [*readings[-MAX_READINGS:], {"label_column": ["none"]}]) if readings else None


def question(error: AmbiguousError, read: Reader, options: ReadOptions) -> str:
    """Try each of the error's readings, and list those that work, with what each would count."""

    def working(asked: AmbiguousError, flags_so_far: Flags, questions_left: int) -> Iterator[tuple[Flags, Corpus]]:
        for reading in asked.readings:
            flags: dict[str, Any] = {**flags_so_far, **reading}
            try:
                corpus, unread = read(replace(options, **flags))
                if unread:
                    raise unread
                yield flags, corpus
            except AmbiguousError as further:
                if questions_left:
                    yield from working(further, flags, questions_left - 1)
            except SixvotesError:
                continue

    lines, silenced = [], logging.root.manager.disable
    logging.disable(logging.WARNING)  # what is said of a reading that nobody chose would only confuse
    try:
        for flags, corpus in working(error, {}, MAX_QUESTIONS - 1):
            lines += [f"  {_what_it_counts(corpus)}", f"    {as_typed(flags)}"]
            if len(lines) > 2 * MAX_READINGS:
                break
    finally:
        logging.disable(silenced)
    return "\n".join([f"{error.cause}. Add the flags of the right reading:", *lines]) if lines else f"{error.cause}."


def _what_it_counts(corpus: Corpus) -> str:
    parts = []
    for name, gold in corpus.gold.items():
        task = corpus.tasks[name]
        counts = [
            f"{label[:30]} {count:,.0f}" for label, count in zip(task.classes, gold.counts.sum(axis=0), strict=True)
        ]
        kind = "sets of labels" if task.multi_label else "votes"
        parts.append(f"{gold.voters.sum():,.0f} {kind} ({', '.join(counts[:5])}{', ...' if counts[5:] else ''})")
    tasks = f"{len(parts)} tasks: " if parts[1:] else ""
    return f"{len(corpus):,} posts, with {tasks}{'; '.join(parts[:3]) or 'no labels'}{'; ...' if parts[3:] else ''}"
