"""The one way in: sources become tables, each table's rows become items with votes, and the files are combined."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import repeat
from typing import Any

from ..errors import SixvotesError
from ..machine import without_garbage_collection
from .asking import question, unread_labels_error
from .combining import combined
from .corpus import Corpus
from .labelling import labelled_corpus, posts_in, refuse_possible_votes, with_label_sets
from .layouts.choosing import choose_layouts
from .layouts.columns import (
    AmbiguousError,
    find_roles,
    flagged_columns,
    has_flagged_column,
    header_names,
    list_columns,
    require_column,
    text_columns,
)
from .layouts.inferred_tasks import TaskHints, TasksAndLayouts, infer_task
from .layouts.items import Items, gather_items, refuse_colliding_ids, refuse_row_of_totals
from .layouts.vote_columns import Layout
from .layouts.voters import listed
from .options import ModelInputOptions, ReadOptions
from .pairing import paired_by_line, refuse_unrelated
from .posts import Post
from .reading.table import Table, cell_text
from .reviews import ANSWER, TEXT, is_review, joined_reviews, review_table, with_review
from .sources import Sources, read_sources
from .tasks import InferredTask, Task, load_tasks

logger = logging.getLogger(__name__)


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
        corpus = read(options)
    except AmbiguousError as error:
        raise SixvotesError(question(error, read, tables, options)) from None
    if unread := unread_labels_error(corpus, tables, options):  # a command that needs labels asks this
        corpus.files[0]["question"] = question(unread, read, tables, options)
    for file in (file for file in corpus.files if "labels_from" in file):
        logger.info("The lines of %s are read as the labels of %s.", ", ".join(file["labels_from"]), file["file"])
    if absent := [task.name for task in known.defined if task.name not in corpus.tasks]:
        logger.warning("%s has no labels for %s of %s.", corpus.name, ", ".join(absent), options.tasks_file)
    for task in (task for task in corpus.tasks.values() if isinstance(task, InferredTask) and task not in like):
        kind = "any of" if task.multi_label else "one of"
        logger.info(
            "Inferred the task %s: %s %s. --tasks_file overrides that.", task.name, kind, list(task.labels[:12])
        )
    return corpus.without_unused_labels({*keep_labels, *(label for task in like for label in task.labels)})


def _corpus_of(
    tables: list[Table], options: ReadOptions, known: TaskHints, annotator_groups: Sequence[str], need_text: bool
) -> Corpus:
    reviews = [table for table in tables if is_review(table)]
    tables = paired_by_line([table for table in tables if not is_review(table)], options)
    refuse_unrelated(tables, options)
    parts = _read_each(tables, options, known, annotator_groups, needs_posts=need_text and not reviews)
    reviewed = _reviewed_by_task(reviews, options, known.defined or [*known.seen, *_tasks_of(parts)])
    if reviewed and not any("text" in part.files[0]["columns"] for part in parts):
        parts.insert(0, reviewed.pop(0)[0])
    corpus = combined(parts)
    for review in reviewed:
        corpus = with_review(corpus, *review)
    if options.positive_label:
        _check_positive_label(corpus, options.positive_label)
    return corpus


def _tasks_of(parts: Sequence[Corpus]) -> list[Task]:
    return [task for part in parts for task in part.tasks.values()]


def _read_each(
    tables: list[Table], options: ReadOptions, known: TaskHints, annotator_groups: Sequence[str], needs_posts: bool
) -> list[Corpus]:
    has_text = [bool(text_columns(table, options)) for table in tables]
    if tables and not any(has_text) and (needs_posts or options.text_column):
        raise _no_text(tables[0], options)
    # Other files may be unlabelled, or use the usual names.
    if tables and (flagged := flagged_columns(options)) and not any(has_flagged_column(t, options) for t in tables):
        raise SixvotesError(f"{tables[-1].name} has no column {flagged[0]!r}. {list_columns(tables[-1])}")
    each = [_items_to_label(table, options, with_text) for table, with_text in zip(tables, has_text, strict=True)]
    parts: list[Corpus] = []
    panels: dict[str, tuple[str, ...]] = {}
    for items, found in zip(each, _tasks_and_layouts(each, options, known), strict=True):
        part = labelled_corpus(items, found, annotator_groups, {} if items.roles.text else panels)
        refuse_possible_votes(items, part, options)
        if items.roles.text and not all(has_text):
            panels |= dict(zip(part.ids, part.annotators, strict=True))
        parts.append(part)
    for items, part in zip(each, parts, strict=True):
        if not items.roles.text:
            _check_file_of_labels(items, part, options, any(has_text), any(other.gold for other in parts))
    return parts


def _items_to_label(table: Table, options: ReadOptions, has_text: bool) -> Items:
    refuse_row_of_totals(table)
    if options.keep_together and has_text and not table.together:
        require_column(table, options.keep_together, "--keep_together")
    items = with_label_sets(gather_items(table, find_roles(table, options, has_text)))
    refuse_colliding_ids(items)
    return items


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


def _tasks_and_layouts(each: list[Items], options: ReadOptions, known: TaskHints) -> list[TasksAndLayouts]:
    """If a later file's labels make a new task, the earlier files are looked at again: theirs may belong to it."""
    tables = [_without_withdrawn(items.table) for items in each]
    seen = {task.name: task for task in known.seen}
    for _ in range(2):
        found: list[TasksAndLayouts] = []
        tasks_so_far, is_settled = dict(seen), True
        for items, table in zip(each, tables, strict=True):
            now_known = TaskHints(known.defined, list(tasks_so_far.values()), tables)
            tasks, layouts = _as_ratings_if_needed(items, choose_layouts(table, options, now_known), now_known)
            used = {name for task in tasks if task.name in layouts for name in (task.name, task.parent)}
            for task in (task for task in tasks if task.name in used and task.name not in tasks_so_far):
                tasks_so_far[task.name] = task
                if isinstance(task, InferredTask) and found:
                    seen[task.name], is_settled = task, False
            found.append((tasks, layouts))
        if is_settled:
            break
    return found


def _without_withdrawn(table: Table) -> Table:
    rows = [row for row in range(len(table)) if row not in table.withdrawn_rows] if table.withdrawn_rows else []
    return table.take(rows) if rows else table


def _as_ratings_if_needed(items: Items, found: TasksAndLayouts, known: TaskHints) -> TasksAndLayouts:
    """Numbers such as 0.5 that differ between the annotators of one post are their answers, and not shares."""
    for layout in found[1].values() if items.rows and items.by_annotator and not known.defined else ():
        cells = items.table.columns[layout.columns[0]]
        are_shares = layout.labels == ("YES",) and not layout.total
        if are_shares and any(cells[row] != cells[rows[0]] for rows in items.rows or () for row in rows):
            task = infer_task(items.table, Layout(layout.columns), layout.columns[0], known)
            return [task], {task.name: Layout(layout.columns)}
    return found


def _check_positive_label(corpus: Corpus, label: str) -> None:
    if not any(task.harmless and task.opposite_of(label) == task.harmless for task in corpus.tasks.values()):
        pairs = "; ".join(" and ".join(task.ends) for task in corpus.tasks.values() if task.ends)
        if pairs or not any("unused" in file for file in corpus.files):
            raise SixvotesError(
                "--positive_label must be one of a task's two labels, or an end of its ratings, but "
                f"{corpus.name} has {pairs or 'no such task'}."
            )


def _reviewed_by_task(tables: Sequence[Table], options: ReadOptions, tasks: Sequence[Task]) -> list[tuple[Corpus, str]]:
    """Their columns are sixvotes' own, so the flags that name other files' columns do not apply."""
    by_task: dict[str, list[Corpus]] = {}
    for table in tables:
        name, table = review_table(table, options.context)
        flags = ReadOptions(text_column=TEXT, label_column=[f"{name}={ANSWER}"], context_column=options.context)
        defined = list({task.name: task for task in tasks[::-1]}.values())[::-1]
        found = choose_layouts(table, flags, TaskHints(defined if any(task.name == name for task in tasks) else []))
        by_task.setdefault(name, []).append(
            labelled_corpus(Items(table, find_roles(table, flags), None), found, (), {})
        )
    return [(joined_reviews(files), name) for name, files in by_task.items()]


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


def posts_by_row(source: Any, context: Sequence[str], text_column: str | None) -> list[Post]:
    """Exactly one post for each row of a table in memory."""
    options = ModelInputOptions(context_column=list(context), trained_text_column=text_column)
    if len(tables := read_sources([source], options, header_names(options))) > 1:
        raise SixvotesError(f"Expected posts, but got {len(tables)} splits. Give one.")
    items = Items(tables[0], find_roles(tables[0], options), None)
    if items.roles.text is None:
        raise SixvotesError(f"Expected a text under a usual name, such as `text`. {list_columns(items.table)}")
    return list(map(Post, items.texts(), items.contexts() or repeat({}), listed(items, "annotator") or repeat(())))


def _wordy_columns(table: Table) -> list[str]:
    """Those whose cells mostly differ, and are sentences, or are long as in a script that has no spaces."""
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
