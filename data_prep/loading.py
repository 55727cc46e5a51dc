"""The one way in. Sources become tables; each table is planned and then read; and the results become one corpus.

`read_corpus` reads posts with their labels, and `read_posts` and `posts_by_row` read posts alone. A part is the corpus
of one table. Its one entry in `Corpus.files` records how the table was read.

The files are opened once. To word a question, `_corpus_of` runs again on the same tables under other flags, so nothing
that it calls may change a table in place.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import product, repeat
from typing import Any

from ..errors import SixvotesError
from ..machine import without_garbage_collection
from .combining import combined, has_text
from .corpus import Corpus
from .file_roles import paired_by_line, refuse_undeclared_siblings, with_file_roles
from .labelling import annotators_of, labelled_corpus, posts_in
from .layouts.columns import find, find_roles, flagged_columns, header_names, list_columns, require_column, text_columns
from .layouts.items import (
    Items,
    gather_items,
    read_ids,
    refuse_shared_ids,
    with_continued_rows_joined,
)
from .layouts.objections import object_to_recurring_posts
from .layouts.offers import label_readings, possible_label_columns, text_readings
from .layouts.plan import Plan
from .layouts.planner import KnownTasks, make_plans
from .options import AmbiguousError, Flags, ModelInputOptions, ReadOptions
from .posts import Post
from .question import question
from .reading.table import BARE_LINES, KEY_COLUMN, Table
from .reviews import ANSWER, TEXT, is_review, joined_reviews, review_table, with_named_context, with_review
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
    """Read posts and their labels. The same post in several sources is one item with all their votes.

    Args:
        sources: Files, or a DataFrame, a Dataset, a DatasetDict or a list of dicts. One may hold only ids and labels.
        options: How to read them, where their titles do not say.
        annotator_groups: The annotators' attributes, such as gender, by which to group the votes.
        like: Tasks to prefer where labels do not say which task they belong to.
        keep_labels: Optional labels that stay although no vote uses them, as those of `like` do.
        need_text: Whether to refuse sources that hold no posts.
        **reading: Fields of `options`.

    Returns:
        The posts in the order of the sources, with their votes. Where the declarations leave a doubt, a
        `SixvotesError` offers the flags that settle it.
    """
    unknown = set(reading) - {field.name for field in fields(ReadOptions)}
    if unknown or not isinstance(options, ReadOptions | None):
        given = unknown.pop() if unknown else type(options).__name__
        raise SixvotesError(f"read_corpus takes a ReadOptions or its fields, such as text_column, not {given}.")
    options = replace(options or ReadOptions(), **reading)
    known = KnownTasks(load_tasks(options.tasks_file) if options.tasks_file else [], like)
    tables = read_sources(sources, options, header_names(options, [*known.defined, *like]))
    read = partial(_corpus_of, tables, known=known, annotator_groups=annotator_groups, need_text=need_text)
    try:
        corpus, unread = read(options)
    except AmbiguousError as error:
        raise SixvotesError(question(error, read, options)) from None
    if unread:  # only a command that needs labels asks this question, and wording it takes time
        corpus = replace(corpus, question=partial(question, unread, read, options))
    _log_reading(corpus, options, known)
    return corpus.without_unused_labels(set(keep_labels).union(*(task.labels for task in like)))


def _log_reading(corpus: Corpus, options: ReadOptions, known: KnownTasks) -> None:
    for file in corpus.files:
        if "labels_from" in file:
            logger.info("The lines of %s are read as the labels of %s.", ", ".join(file["labels_from"]), file["file"])
    absent = [task.name for task in known.defined if task.name not in corpus.tasks]
    if absent:
        logger.warning("%s has no labels for %s of %s.", corpus.name, ", ".join(absent), options.tasks_file)
    for task in corpus.tasks.values():
        if isinstance(task, InferredTask) and task not in known.like:
            labels = f"{'any' if task.multi_label else 'one'} of {list(task.labels[:12])}"
            logger.info("Inferred the task %s: %s. --tasks_file overrides that.", task.name, labels)


def _corpus_of(
    tables: list[Table], options: ReadOptions, known: KnownTasks, annotator_groups: Sequence[str], need_text: bool
) -> tuple[Corpus, AmbiguousError | None]:
    """Read the tables under these flags.

    Lists from `sixvotes review` are read apart, and correct the other tables' labels at the end.

    Returns:
        The corpus. If it has no labels but some columns or files could hold them, also the question about those, and
            otherwise None. Any other doubt is raised.
    """
    reviews = list(filter(is_review, tables))
    tables = with_file_roles([table for table in tables if not is_review(table)], options)
    tables = paired_by_line(tables, options)
    refuse_undeclared_siblings(tables, options)
    _require_flagged_columns(tables, options, needs_posts=need_text and not reviews)
    plans = make_plans(tables, options, known)
    parts = _carry_out(tables, plans, options, annotator_groups)
    tasks = list(known.like)
    for part in parts:
        tasks += part.tasks.values()
    reviewed = _reviewed_by_task(reviews, options, known.defined or tasks)
    if reviewed and not any(map(has_text, parts)):  # no other file has posts, so the first task's lists give them
        first_task = next(iter(reviewed))
        parts.insert(0, reviewed.pop(first_task))
        tables.insert(0, replace(reviews[0], is_gold=False))
    corpus = combined(parts, tables, options)
    if options.label_column == ["files"] and not corpus.has_ids:  # number the posts across the files
        corpus = replace(corpus, ids=list(map(str, range(1, len(corpus) + 1))))
    for task, review in reviewed.items():
        corpus = with_review(corpus, review, task)
    unread = None if corpus.gold or options.label_column == ["none"] else _unread_labels(tables, parts)
    if options.positive_label and not unread:
        _check_positive_label(corpus, options.positive_label)
    return corpus, unread


def _require_flagged_columns(tables: list[Table], options: ReadOptions, needs_posts: bool) -> None:
    """Refuse the tables if none has posts, or none has any of the columns of labels that flags name.

    One table is enough, since the others may be unlabelled or use usual titles. Every table of posts, however, must
    have the column of --keep_together.
    """
    if not tables:  # all sources were lists from `review`
        return
    if not any(text_columns(table, options) for table in tables) and (needs_posts or options.text_column):
        raise _no_text(tables[0], options)
    flagged = flagged_columns(options)
    if flagged and not any(find(table, name) for table, name in product(tables, flagged)):
        raise SixvotesError(f"{tables[-1].name} has no column {flagged[0]!r}. {list_columns(tables[-1])}")
    for table in tables:
        if options.keep_together and text_columns(table, options) and not table.together:
            require_column(table, options.keep_together, "--keep_together")


def _carry_out(
    tables: list[Table], plans: list[Plan], options: ReadOptions, annotator_groups: Sequence[str]
) -> list[Corpus]:
    """Read each table by its plan, and return a part for each.

    A part's entry in `files` gets its `plan` as flags, and under `unused` any unread columns that look like labels.
    """
    has_posts = any(plan.roles.text for plan in plans)
    spellings: dict[str, str] = {}
    panels: dict[str, tuple[str, ...]] = {}  # by id, the annotators that files of posts name, for later files of labels
    parts = []
    for table, plan in zip(tables, plans, strict=True):
        used = plan.roles.titles + plan.label_titles
        unused = possible_label_columns(table, used)
        if not plan.roles.text:
            _check_file_of_labels(table, plan, options, has_posts, unused)
        table = with_continued_rows_joined(_with_one_spelling(table, plan, spellings), plan.roles, plan.label_titles)
        items = gather_items(table, plan.roles)
        refuse_shared_ids(items)
        if plan.layouts:
            object_to_recurring_posts(items, used, options)
        part = labelled_corpus(items, plan, annotator_groups, {} if plan.roles.text else panels)
        part.files[0]["plan"] = plan.as_flags()
        if unused and options.label_column != ["none"]:
            part.files[0]["unused"] = unused
        if plan.roles.text:
            panels |= dict(zip(part.ids, part.annotators, strict=True))
        parts.append(part)
    for table, part in zip(tables, parts, strict=True):
        if not has_text(part) and not part.gold and any(other.gold for other in parts):
            raise SixvotesError(f"{part.name} adds neither posts nor labels. {list_columns(table)}")
    return parts


def _with_one_spelling(table: Table, plan: Plan, spellings: dict[str, str]) -> Table:
    """Return the table with each annotator's name in its first spelling, so that `Ana` and `ana` are one person.

    `spellings` maps names in lower case to that spelling. It is shared by all tables, and is added to here.
    """

    def spelt(name: Any) -> Any:
        return spellings.setdefault(name.strip().casefold(), name.strip()) if isinstance(name, str) else name

    title = plan.roles.annotator
    columns = {title: list(map(spelt, table.columns[title]))} if title else {}
    return replace(table, columns=table.columns | columns, annotator=spelt(table.annotator))


def _check_file_of_labels(table: Table, plan: Plan, options: ReadOptions, has_posts: bool, unused: list[str]) -> None:
    """Ask for a table's column of posts, unless it can be a file of labels alone.

    `has_posts` says whether another table has posts, to which labels must be joined by id. `unused` are this table's
    unread columns that look like labels.
    """
    if plan.layouts and (plan.roles.id or not has_posts):
        return
    # With ids and unread labels, the later question about the labels is the better one, unless the posts may be here.
    if not unused or not plan.roles.id or (not has_posts and text_readings(table)):
        raise _no_text(table, options)


def _unread_labels(tables: Sequence[Table], parts: Sequence[Corpus]) -> AmbiguousError | None:
    """Return the question for tables that gave no labels, or None if no column and no file's name could be labels."""
    readings: list[Flags] = []
    shown = None  # the first table with such columns, which the question shows
    for table, part in zip(tables, parts, strict=True):
        if "unused" in part.files[0]:
            shown = shown or table
            readings += [flags for flags in label_readings(table, part.files[0]["unused"]) if flags not in readings]
    splits = [table.split for table in tables]
    if len(set(splits)) < len(splits):
        # Files of one split may each hold one label's posts, or one may have the labels of another's lines, which is
        # likelier for the second. These readings come after the best two columns.
        lines: list[Flags] = [{"gold_file": [table.name]} for table in tables if table.read_as["format"] == BARE_LINES]
        readings[2:2] = [{"label_column": ["files"]}, *reversed(lines[:2])]
    if not readings:
        return None
    names = ", ".join(table.name for table in tables[:3])
    cause = f"{names}: no column has a usual title for labels. --label_column names their column, or is `none`"
    return AmbiguousError(cause, [*readings, {"label_column": ["none"]}], shown)


def _check_positive_label(corpus: Corpus, label: str) -> None:
    """Refuse a --positive_label that is the harmful label of no task, and so would be ignored in silence."""
    tasks = corpus.tasks.values()
    if not any(task.harmless and task.opposite_of(label) == task.harmless for task in tasks):
        pairs = "; ".join(" and ".join(task.ends) for task in tasks if task.ends)
        raise SixvotesError(
            "--positive_label must be one of a task's two labels, or an end of its ratings, but "
            f"{corpus.name} has {pairs or 'no such task'}."
        )


def _reviewed_by_task(tables: Sequence[Table], options: ReadOptions, tasks: Sequence[Task]) -> dict[str, Corpus]:
    """Read the lists from `review`, and return one corpus for each task that they answer, by its name.

    A list is read as the first of the `tasks` that has its task's name, if there is one. Its columns are sixvotes' own,
    so the user's flags that name columns do not apply.
    """
    defined: dict[str, Task] = {}
    for task in tasks:
        defined.setdefault(task.name, task)
    context = [f"context_{column}" for column in options.context]  # as `review_table` titles them
    flags = ReadOptions(text_column=TEXT, context_column=context, label_separator=options.label_separator)
    by_task: dict[str, list[Corpus]] = {}
    for table in tables:
        name, table = review_table(table, options.context)
        known = KnownTasks(list(defined.values()) if name in defined else [])
        [plan] = make_plans([table], replace(flags, label_column=[f"{name}={ANSWER}"]), known)
        items = Items(table, plan.roles, read_ids(table, plan.roles.id) if plan.roles.id else [])
        reviewed = with_named_context(labelled_corpus(items, plan, annotator_groups=(), panels={}), options.context)
        by_task.setdefault(name, []).append(reviewed)
    return {name: joined_reviews(files) for name, files in by_task.items()}


def _no_text(table: Table, options: ReadOptions) -> SixvotesError:
    """Return the error that asks which column holds the posts."""
    missing = repr(options.text_column) if options.text_column else "with a usual name for posts"
    cause = (
        f"{table.name} has no column {missing}. --text_column names the one with the posts. If each post has a column, "
        "as in a survey, reshape the file to id, text, annotator and label"
    )
    return AmbiguousError(cause, text_readings(table), table)


def read_posts(sources: Sources, options: ReadOptions | None = None) -> Corpus:
    """Read posts for prediction, file after file. Labels are not looked at, and different posts may share an id."""
    options = options or ReadOptions()
    tables = read_sources(sources, options, header_names(options), gold=False)
    return Corpus.join([posts_in(items_to_answer(table, options)) for table in tables])


def items_to_answer(table: Table, options: ReadOptions) -> Items:
    """Plan and gather the posts of a table whose labels do not matter."""
    if table.sibling_error:  # it is one of several files or sheets, which have no roles here
        raise table.sibling_error
    roles = find_roles(table, options)
    if roles.text is None and set(table.columns) == {KEY_COLUMN, "value"}:  # a JSON object from ids to posts
        roles = replace(roles, text="value")
    if roles.text is None:
        raise _no_text(table, options)
    if roles.id or roles.context:  # otherwise a post's id is its row's number, so no row may be dropped
        table = with_continued_rows_joined(table, roles)
    return gather_items(table, roles)


def posts_by_row(source: Any, context: Sequence[str], trained_on: Sequence[str | None]) -> list[Post]:
    """Return exactly one post for each row of a table in memory.

    Args:
        source: A DataFrame, a Dataset or a list of dicts.
        context: The columns to read as context.
        trained_on: The column of posts of each of a model's members, or None for the usual titles.
    """
    options = ModelInputOptions(context_column=list(context), trained_text_columns=trained_on)
    if len(tables := read_sources([source], options, header_names(options))) > 1:
        raise SixvotesError(f"Expected posts, but got {len(tables)} splits. Give one.")
    table = tables[0]
    roles = find_roles(table, options)
    if roles.text is None:
        raise SixvotesError(f"Expected a text under a usual name, such as `text`. {list_columns(table)}")
    # `rows` is spelt out, since `annotators_of` reads a column of single annotators through it.
    items = Items(table, roles, rows=[[row] for row in range(len(table))])
    return list(map(Post, items.texts(), items.contexts() or repeat({}), annotators_of(items) or repeat(())))
