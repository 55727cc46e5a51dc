"""The one way in: any source becomes a corpus."""

import logging
import shlex
from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from itertools import repeat
from typing import Any

from ..errors import SixvotesError
from .campaigns.campaign import medium_of
from .corpus import Corpus
from .gold_files import attach_labels, posts_of
from .layouts.ballots import Ballots, read_votes
from .layouts.columns import (
    ROLES,
    ambiguous,
    find_roles,
    flagged_columns,
    has_flagged_column,
    header_names,
    list_columns,
    text_columns,
)
from .layouts.inferred_tasks import infer_task
from .layouts.items import Items, gather_items, read_ids, repeated
from .layouts.leftovers import flags_for, unused_columns
from .layouts.recognition import recognise
from .layouts.vote_columns import Layout, with_ticks
from .layouts.voters import annotators_by_layout, listed, with_voters
from .layouts.withdrawn import withdrawn_rows, without_rows
from .options import ModelInputOptions, ReadOptions
from .posts import Post
from .reading.table import Table
from .reviews import ANSWER, TEXT, is_review, joined_reviews, review_table, with_review
from .sources import Sources, read_sources
from .tasks import Task, load_tasks

logger = logging.getLogger(__name__)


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

    Sources with ids and labels but no text are joined to the others by id.
    `like` are tasks to prefer where labels do not say which task they belong to. Their optional labels
    stay although no vote uses them, as do `keep_labels`. Other keywords are fields of `options`.
    """
    unknown = set(reading) - {field.name for field in fields(ReadOptions)}
    if unknown or not isinstance(options, ReadOptions | None):
        given = unknown.pop() if unknown else type(options).__name__
        raise SixvotesError(f"read_corpus takes a ReadOptions or its fields, such as text_column, not {given}.")
    options = replace(options or ReadOptions(), **reading)
    defined = load_tasks(options.tasks_file) if options.tasks_file else []
    seen = {task.name: task for task in like}
    with_text: list[Corpus] = []
    labels_only: list[Corpus] = []
    flagged = flagged_columns(options)  # until a file has them; others may be unlabelled, or use the usual names
    reviews: list[tuple[Table, str]] = []
    for table, split in read_sources(sources, options, header_names(options, [*defined, *like])):
        if is_review(table):
            reviews.append((table, split))
            continue
        has_text = bool(text_columns(table, options))
        items = gather_items(table, find_roles(table, options, has_text))
        corpus = posts_in(items, split)
        if not has_text and not any(corpus.annotators):  # a gold file lists votes in the order of the posts' annotators
            panels = {key: own for part in with_text for key, own in zip(part.ids, part.annotators, strict=True)}
            corpus = replace(corpus, annotators=[panels.get(key, ()) for key in corpus.ids])
        if twice := repeated(corpus.ids) and _repeated_within_a_split(corpus):
            raise SixvotesError(
                f"{table.name}: {len(twice)} repeated ids, such as {', '.join(twice[:3])}. Give each post one row; "
                "if the rows are annotators' votes, name their column with --annotator_column."
            )
        corpus = _with_labels(corpus, items, options, defined, list(seen.values()), annotator_groups)
        if not has_text and not (corpus.gold and (items.roles.id or not need_text)):
            raise _no_text(table, options)
        seen = corpus.tasks | seen
        flagged = [] if has_flagged_column(table, options) else flagged
        (with_text if has_text else labels_only).append(corpus)
    reviewed = _all_reviewed(reviews, options, defined or list(seen.values()))
    if reviewed and not with_text:
        with_text, flagged = [reviewed.pop(0)[0]], []
    if not with_text and options.text_column:
        raise _no_text(table, options)
    if flagged:
        raise SixvotesError(f"{table.name} has no column {flagged[0]!r}. {list_columns(table)}")
    if not with_text and need_text:
        raise SixvotesError(
            f"{labels_only[0].name} has labels but no column of posts. Name it with --text_column, "
            "or add the file that holds the posts."
        )
    corpus = Corpus.join(with_text) if with_text else posts_of(labels_only)
    if labels_only:
        corpus = attach_labels(corpus, labels_only)
    for review in reviewed:
        corpus = with_review(corpus, *review)
    if options.positive_label:
        _check_positive_label(corpus, options.positive_label)
    if absent := [task.name for task in defined if task.name not in corpus.tasks]:
        logger.warning("%s has no labels for %s of %s.", corpus.name, ", ".join(absent), options.tasks_file)
    return corpus.without_unused_labels({*keep_labels, *(label for task in like for label in task.labels)})


def _check_positive_label(corpus: Corpus, label: str) -> None:
    if not any(task.harmless and task.opposite_of(label) == task.harmless for task in corpus.tasks.values()):
        pairs = "; ".join(" and ".join(task.ends) for task in corpus.tasks.values() if task.ends)
        raise SixvotesError(
            "--positive_label must be one of a task's two labels, or an end of its ratings, but "
            f"{corpus.name} has {pairs or 'no such task'}."
        )


def _all_reviewed(
    reviews: Sequence[tuple[Table, str]], options: ReadOptions, known: Sequence[Task]
) -> list[tuple[Corpus, str]]:
    """The reviewed posts of each task."""
    by_task: dict[str, list[Corpus]] = {}
    for table, split in reviews:
        corpus, task = _reviewed(table, split, options, known)
        by_task.setdefault(task, []).append(corpus)
    return [(joined_reviews(files), task) for task, files in by_task.items()]


def _reviewed(table: Table, split: str, options: ReadOptions, known: Sequence[Task]) -> tuple[Corpus, str]:
    """Its columns are sixvotes' own, so the flags that name other files' columns do not apply."""
    task, table = review_table(table, options.context)
    own = ReadOptions(text_column=TEXT, label_column=[f"{task}={ANSWER}"], context_column=options.context)
    items = gather_items(table, find_roles(table, own))
    defined = known if any(one.name == task for one in known) else []
    return _with_labels(posts_in(items, split), items, own, defined, [], ()), task


def read_posts(sources: Sources, options: ReadOptions | None = None) -> Corpus:
    """Read posts for prediction. Labels are not looked at, and ids may repeat."""
    options = options or ReadOptions()
    tables = read_sources(sources, options, header_names(options), gold=False)
    return Corpus.join([posts_in(items_in(table, options), split) for table, split in tables])


def items_in(table: Table, options: ReadOptions) -> Items:
    """For prediction."""
    roles = find_roles(table, options)
    if roles.text is None and table.read_as["format"] == "JSON, keyed by id" and "value" in table.columns:
        roles = replace(roles, text="value")
    if roles.text is None:
        raise _no_text(table, options)
    by_annotator = options.annotator_column or (roles.annotator and roles.id and repeated(read_ids(table, roles.id)))
    items = gather_items(table, roles if by_annotator else replace(roles, annotator=None), voting=False)
    if items.rows:
        logger.info("%s has a row per annotator: its %d rows are %d posts.", table.name, len(table), len(items.rows))
    return items


def posts_by_row(source: Any, context: Sequence[str], text_column: str | None) -> list[Post]:
    """Exactly one post for each row of a table in memory."""
    options = ModelInputOptions(context_column=list(context), trained_text_column=text_column)
    if len(tables := list(read_sources([source], options, header_names(options)))) > 1:
        raise SixvotesError(f"Expected posts, but got {len(tables)} splits. Give one.")
    items = Items(tables[0][0], find_roles(tables[0][0], options), None)
    if items.roles.text is None:
        raise SixvotesError(f"Expected a text under a usual name, such as `text`. {list_columns(items.table)}")
    return list(map(Post, items.texts(), items.contexts() or repeat({}), listed(items, "annotator") or repeat(())))


def _no_text(table: Table, options: ReadOptions) -> SixvotesError:
    missing = f"no column {options.text_column!r}" if options.text_column else "no column with a usual name for posts"
    wordy = [
        title
        for title, cells in table.columns.items()
        if sum(str(own).count(" ") for own in cells[:50]) > 2 * len(cells[:50])
    ]
    flags = [f"--text_column {shlex.quote(title)}" for title in wordy[:8]] or ["--text_column COLUMN"]
    return ambiguous(f"{table.name} has {missing}. {list_columns(table).removesuffix('.')}", flags)


def _repeated_within_a_split(corpus: Corpus) -> list[str]:
    pairs = repeated([f"{split}\n{key}" for split, key in zip(corpus.splits, corpus.ids, strict=True)])
    return [pair.partition("\n")[2] for pair in pairs]


def posts_in(items: Items, split: str) -> Corpus:
    columns = {role: title for role in ROLES if (title := getattr(items.roles, role))}
    if items.roles.context:
        columns["context"] = ", ".join(items.roles.context.values())
    file = {"file": items.table.name, **items.table.read_as, "rows": len(items.table), "columns": columns}
    if medium := medium_of(items.table):
        file["medium"] = medium
    posts = items.ids(), items.texts(), items.languages(), items.splits(split)
    return Corpus(
        *posts,
        files=[file],
        contexts=items.contexts(),
        annotators=listed(items, "annotator"),
        split_names=items.split_names(),
    )


def _vote_cells(items: Items, layout: Layout, withdrawn: Collection[int]) -> list[Any]:
    """A cell per item."""
    layout = layout if items.rows is None else with_ticks(items.table, layout)
    cells = [None if row in withdrawn else cell for row, cell in enumerate(layout.cells(items.table))]
    if items.rows is None:
        return cells
    if layout.ticked or not layout.labels:
        return [Ballots(cells[row] for row in rows) for rows in items.rows]
    for item, rows in enumerate(items.rows):
        if any(cells[row] != cells[rows[0]] for row in rows):
            raise SixvotesError(f"{items.place(item)}: its rows hold different counts. Give each item's counts once.")
    return items.first(cells)


def _ratings_not_shares(items: Items, layouts: Collection[Layout]) -> Layout | None:
    """Numbers such as 0.5 that differ between the annotators of one post are their answers."""
    for layout in layouts if items.rows else ():
        cells = items.table.columns[layout.columns[0]]
        if layout.labels == ("YES",) and any(cells[row] != cells[own[0]] for own in items.rows or () for row in own):
            return None if layout.total else Layout(layout.columns)
    return None


def _with_labels(
    posts: Corpus,
    items: Items,
    options: ReadOptions,
    defined: Sequence[Task],
    seen: Sequence[Task],
    annotator_groups: Sequence[str],
) -> Corpus:
    withdrawn = withdrawn_rows(items.table, flagged_columns(options))
    tasks, layouts = recognise(without_rows(items.table, withdrawn), options, defined, seen)
    if not defined and (ratings := _ratings_not_shares(items, layouts.values())):
        tasks = [infer_task(items.table, ratings, ratings.columns[0])]
        layouts = {tasks[0].name: ratings}
    corpus = replace(posts, tasks={task.name: task for task in tasks})
    for task in tasks:
        if layout := layouts.get(task.name):
            cells = _vote_cells(items, layout, withdrawn)
            votes, seats = read_votes(task, cells, corpus.gold.get(task.parent or ""), items.place)
            if votes.voters.any():
                annotators = posts.annotators if any(posts.annotators) else annotators_by_layout(layout, cells)
                votes = with_voters(votes, seats, annotators, items, annotator_groups if task.scheme.binary else ())
                corpus = corpus.with_votes(corpus.votes.plus(votes), [task.name])
                corpus.files[0]["columns"][task.name] = ", ".join(layout.columns)
    used = {*posts.files[0]["columns"].values(), *items.roles.context.values()}
    used |= {title for name in corpus.gold for title in (*layouts[name].columns, layouts[name].total)}
    if options.label_column != ["none"] and (unused := unused_columns(items.table, used)):
        corpus.files[0] |= {"unused": unused, "flags": flags_for(items.table, unused)}
    needed = {name for task in tasks if task.name in corpus.gold for name in (task.name, task.parent)}
    return replace(corpus, tasks={task.name: task for task in tasks if task.name in needed})
