"""The one way in: sources become tables, which are paired and labelled, and then combined into one corpus."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

from ..errors import SixvotesError
from ..machine import without_garbage_collection
from .combining import combined, names_summary
from .corpus import Corpus
from .labelling import annotators_of, labelled_corpus, posts_in
from .layouts.alternatives import question, unread_labels_error, unused_columns
from .layouts.choosing import choose_layouts
from .layouts.columns import (
    ROLES,
    find_roles,
    flagged_columns,
    has_flagged_column,
    header_names,
    list_columns,
    named,
    text_columns,
)
from .layouts.inferred_tasks import TaskHints
from .layouts.items import Items, gather_items, items_to_label, read_ids, refuse_possible_votes
from .options import AmbiguousError, ModelInputOptions, ReadOptions
from .posts import Post
from .reading.table import BARE_LINES, KEY_COLUMN, Table, cell_text, is_blank, name_key
from .reviews import ANSWER, TEXT, is_review, joined_reviews, review_table, with_named_context, with_review
from .sources import Sources, read_sources
from .tasks import InferredTask, Task, load_tasks

logger = logging.getLogger(__name__)

LONGEST_LABEL = 40  # characters


@without_garbage_collection()
def read_corpus(
    sources: Sources,
    options: ReadOptions | None = None,
    *,
    annotator_groups: Sequence[str] = (),
    like: Sequence[Task] = (),
    keep_labels: Collection[str] = (),
    need_text: bool = True,
    **reading: Any,
) -> Corpus:
    """Read posts and their labels, from files or from a DataFrame, a Dataset, a DatasetDict or a list of dicts.

    The same post in several sources is one item with all their votes. A source may hold only ids and labels.
    `like` are tasks to prefer where labels do not say which task they belong to. Their optional labels
    stay although no vote uses them, as do `keep_labels`. Other keywords are fields of `options`.
    """
    unknown = set(reading) - {field.name for field in fields(ReadOptions)}
    if unknown or not isinstance(options, ReadOptions | None):
        given = unknown.pop() if unknown else type(options).__name__
        raise SixvotesError(f"read_corpus takes a ReadOptions or its fields, such as text_column, not {given}.")
    options = replace(options or ReadOptions(), **reading)
    known = TaskHints(load_tasks(options.tasks_file) if options.tasks_file else [], like)
    tables = read_sources(sources, options, header_names(options, [*known.defined, *like]))
    read = partial(_corpus_of, tables, known=known, annotator_groups=annotator_groups, need_text=need_text)
    try:
        corpus, unread = read(options)
    except AmbiguousError as error:
        raise SixvotesError(question(error, read, options)) from None
    if unread:
        corpus = replace(corpus, question=partial(question, unread, read, options))
    for file in (file for file in corpus.files if "labels_from" in file):
        logger.info("The lines of %s are read as the labels of %s.", ", ".join(file["labels_from"]), file["file"])
    if absent := [task.name for task in known.defined if task.name not in corpus.tasks]:
        logger.warning("%s has no labels for %s of %s.", corpus.name, ", ".join(absent), options.tasks_file)
    for task in (task for task in corpus.tasks.values() if isinstance(task, InferredTask) and task not in like):
        kind = "any of" if task.multi_label else "one of"
        logger.info("Inferred the task %s: %s %s. --tasks_file overrides that.", task.name, kind, [*task.labels[:12]])
    return corpus.without_unused_labels({*keep_labels, *(label for task in like for label in task.labels)})


def _corpus_of(
    tables: list[Table], options: ReadOptions, known: TaskHints, annotator_groups: Sequence[str], need_text: bool
) -> tuple[Corpus, AmbiguousError | None]:
    """Read the tables under these flags. The error is for a corpus without labels that seems to have some."""
    reviews = [table for table in tables if is_review(table)]
    tables = _paired_by_line([table for table in tables if not is_review(table)], options)
    _refuse_unrelated(tables, options)
    parts = _read_each(tables, options, known, annotator_groups, needs_posts=need_text and not reviews)
    tasks = known.defined or [*known.seen, *(task for part in parts for task in part.tasks.values())]
    reviewed = _reviewed_by_task(reviews, options, tasks)
    if reviewed and not any("text" in part.files[0]["columns"] for part in parts):
        parts.insert(0, reviewed.pop(0)[0])
    corpus = combined(parts)
    for review in reviewed:
        corpus = with_review(corpus, *review)
    if options.positive_label:
        _check_positive_label(corpus, options.positive_label)
    return corpus, None if corpus.gold else unread_labels_error(tables, corpus.files)


def _read_each(
    tables: list[Table], options: ReadOptions, known: TaskHints, annotator_groups: Sequence[str], needs_posts: bool
) -> list[Corpus]:
    has_text = [bool(text_columns(table, options)) for table in tables]
    if tables and not any(has_text) and (needs_posts or options.text_column):
        raise _no_text(tables[0], options)
    # Other files may be unlabelled, or use the usual names.
    if tables and (flagged := flagged_columns(options)) and not any(has_flagged_column(t, options) for t in tables):
        raise SixvotesError(f"{tables[-1].name} has no column {flagged[0]!r}. {list_columns(tables[-1])}")
    each = [items_to_label(table, options, with_text) for table, with_text in zip(tables, has_text, strict=True)]
    parts: list[Corpus] = []
    panels: dict[str, tuple[str, ...]] = {}
    for items, found in zip(each, choose_layouts(each, options, known), strict=True):
        part = labelled_corpus(items, found, annotator_groups, {} if items.roles.text else panels)
        refuse_possible_votes(items, part, options)
        if items.roles.text and not all(has_text):
            panels |= dict(zip(part.ids, part.annotators, strict=True))
        parts.append(part)
    for items, part in zip(each, parts, strict=True):
        if not items.roles.text:
            _check_file_of_labels(items, part, options, any(has_text), any(other.gold for other in parts))
    return parts


def _check_file_of_labels(items: Items, part: Corpus, options: ReadOptions, has_posts: bool, has_gold: bool) -> None:
    """A table without a column of posts must add labels. `has_posts` and `has_gold` are said of all files."""
    if has_posts and not items.roles.id:
        raise _no_text(items.table, options)
    if part.gold:
        return
    if "unused" not in part.files[0] or not items.roles.id or (not has_posts and _wordy_columns(items.table)):
        raise _no_text(items.table, options)
    if has_gold:
        raise SixvotesError(f"{part.name} adds neither posts nor labels. {list_columns(items.table)}")


def _check_positive_label(corpus: Corpus, label: str) -> None:
    if not any(task.harmless and task.opposite_of(label) == task.harmless for task in corpus.tasks.values()):
        pairs = "; ".join(" and ".join(task.ends) for task in corpus.tasks.values() if task.ends)
        if pairs or not any("unused" in file for file in corpus.files):
            raise SixvotesError(
                "--positive_label must be one of a task's two labels, or an end of its ratings, but "
                f"{corpus.name} has {pairs or 'no such task'}."
            )


def _reviewed_by_task(tables: Sequence[Table], options: ReadOptions, tasks: Sequence[Task]) -> list[tuple[Corpus, str]]:
    """Read lists from `review`. Their columns are sixvotes' own, so the flags that name columns do not apply."""
    defined: dict[str, Task] = {}
    for task in tasks:
        defined.setdefault(task.name, task)
    by_task: dict[str, list[Corpus]] = {}
    for table in tables:
        name, table = review_table(table, options.context)
        context = [f"context_{column}" for column in options.context]
        flags = ReadOptions(text_column=TEXT, label_column=[f"{name}={ANSWER}"], context_column=context)
        roles = find_roles(table, flags)
        items = Items(table, roles, read_ids(table, roles.id) if roles.id else [])
        [found] = choose_layouts([items], flags, TaskHints(list(defined.values()) if name in defined else []))
        reviewed = with_named_context(labelled_corpus(items, found, (), {}), options.context)
        by_task.setdefault(name, []).append(reviewed)
    return [(joined_reviews(files), name) for name, files in by_task.items()]


def _wordy_columns(table: Table) -> list[str]:
    """Return the columns whose cells differ and are sentences, or are long as in a script that has no spaces."""
    found = []
    for title, cells in table.columns.items():
        texts = [" ".join(map(str, cell)) if isinstance(cell, list) else cell_text(cell) for cell in cells[:200]]
        sentences = {text for text in texts if text.count(" ") > 1 or (len(text) > 8 and not text.isascii())}
        if len(sentences) > len(texts) / 20 and not all(isinstance(cell, dict) for cell in cells[:200]):
            found.append((-len(sentences), title))
    return [title for _, title in sorted(found)]


def _no_text(table: Table, options: ReadOptions) -> SixvotesError:
    missing = f"no column {options.text_column!r}" if options.text_column else "no column with a usual name for posts"
    cause = f"{table.name} has {missing}. {list_columns(table)} --text_column names the one with the posts"
    if sum(title.count(" ") > 3 for title in table.columns) > 2 or table.read_as.get("tool") == "Qualtrics":
        cause += ". If each post has a column, as in a survey, reshape the file to id, text, annotator and label"
    return AmbiguousError(cause, [{"text_column": title} for title in _wordy_columns(table)[:8]])


def _holds_only_labels(table: Table, options: ReadOptions) -> bool:
    """Tell whether a table has labels, but no posts and no ids by which the labels could be joined."""
    if table.read_as["format"] != BARE_LINES:
        id_names = [*ROLES["id"], name_key(options.id_column or "id")]
        return not named(table, id_names) and KEY_COLUMN not in table.columns and not text_columns(table, options)
    lines = set(table.columns["text"]) - {""}
    return max(map(len, lines)) <= LONGEST_LABEL and len(lines) <= max(2, len(table) // 2) < len(table)


def _paired_by_line(tables: Sequence[Table], options: ReadOptions) -> list[Table]:
    """Each file of labels joins the file of posts that has its split and its length."""
    label_files = [table for table in tables if _holds_only_labels(table, options)]
    posts = [table for table in tables if not any(table is labels for labels in label_files)]
    if options.label_column == ["none"] or not any(text_columns(table, options) for table in posts):
        return list(tables)
    partners: dict[int, list[Table]] = {}
    for labels in label_files:
        fitting = [at for at, table in enumerate(posts) if table.split == labels.split and len(table) == len(labels)]
        if len(fitting) != 1:
            lengths = ", ".join(f"{table.name} has {len(table):,}" for table in posts[:5])
            raise SixvotesError(
                f"{labels.name} seems to hold {len(labels):,} labels without ids, so they are matched by line. That "
                f"needs just one file of posts with the same split and length, but {lengths}. If it holds posts, name "
                "their column with --text_column, or pass --label_column none."
            )
        partners.setdefault(fitting[0], []).append(labels)
    return [_side_by_side(table, partners[at]) if at in partners else table for at, table in enumerate(posts)]


def _side_by_side(posts: Table, label_files: list[Table]) -> Table:
    columns = dict(posts.columns)
    headers = [list(labels.columns) for labels in label_files]
    for number, labels in enumerate(label_files, 1):
        for title, cells in labels.columns.items():
            if headers.count([title]) > 1:  # a file for each annotator
                title = "gold" if names_summary(Path(labels.name).name) else f"annotator_{number}"
            elif labels.read_as["format"] == BARE_LINES:
                title = "label"
            if columns.setdefault(title, cells) != cells:
                raise SixvotesError(f"Both {labels.name} and another file have the column {title!r}. Rename it in one.")
    return replace(posts, columns=columns, read_as=posts.read_as | {"labels_from": [one.name for one in label_files]})


def _refuse_unrelated(tables: Sequence[Table], options: ReadOptions) -> None:
    """Several files of a folder, or sheets of a workbook, are read only if they are one set of posts.

    They then have the same columns and share posts, as annotators' files do. Or one has posts, and the rest labels.
    """
    groups: dict[tuple[SixvotesError, str], list[Table]] = {}
    for table in tables:
        if table.error_unless_related:
            groups.setdefault((table.error_unless_related, table.split), []).append(table)
    for (doubt, _), group in groups.items():
        with_text = [table for table in group if text_columns(table, options)]
        labels_only = [table for table in group if not text_columns(table, options)]
        if not all(_are_alike(kind, options) for kind in (with_text, labels_only)):
            raise type(doubt)(f"{doubt} They are not read together, since their columns differ.")
        if with_text and labels_only and unused_columns(with_text[0], ()):
            raise type(doubt)(f"{doubt} They are not read together, since each seems to have labels.")
        texts = [set(map(cell_text, table.columns[text_columns(table, options)[0]])) - {""} for table in with_text]
        files_with = Counter(text for of_file in texts for text in of_file)
        if texts[1:] and not all(any(files_with[text] > 1 for text in of_file) for of_file in texts):
            raise type(doubt)(f"{doubt} They are not read together, since they do not share posts.")


def _are_alike(tables: list[Table], options: ReadOptions) -> bool:
    """Whether they have the same columns, apart from empty ones and those that --label_column names."""
    headers = set()
    for table in tables:
        filled = [title for title, cells in table.columns.items() if not all(map(is_blank, cells))]
        headers.add(frozenset(title.lower() for title in filled if title not in options.label_column))
    return len(headers) <= 1


def read_posts(sources: Sources, options: ReadOptions | None = None) -> Corpus:
    """Read posts for prediction, file after file. Labels are not looked at, and different posts may share an id."""
    options = options or ReadOptions()
    tables = read_sources(sources, options, header_names(options), gold=False)
    return Corpus.join([posts_in(items_to_answer(table, options)) for table in tables])


def items_to_answer(table: Table, options: ReadOptions) -> Items:
    if table.error_unless_related:
        raise table.error_unless_related
    roles = find_roles(table, options)
    if roles.text is None and table.read_as["format"] == "JSON, keyed by id" and "value" in table.columns:
        roles = replace(roles, text="value")
    if roles.text is None:
        raise _no_text(table, options)
    return gather_items(table, roles)


def posts_by_row(source: Any, context: Sequence[str], trained_on: Sequence[str | None]) -> list[Post]:
    """Exactly one post for each row of a table in memory."""
    options = ModelInputOptions(context_column=list(context), trained_text_columns=trained_on)
    if len(tables := read_sources([source], options, header_names(options))) > 1:
        raise SixvotesError(f"Expected posts, but got {len(tables)} splits. Give one.")
    items = Items(tables[0], find_roles(tables[0], options))
    if items.roles.text is None:
        raise SixvotesError(f"Expected a text under a usual name, such as `text`. {list_columns(items.table)}")
    return list(map(Post, items.texts(), items.contexts() or repeat({}), annotators_of(items) or repeat(())))
