"""One table as a corpus: its posts, each task's column of cells as votes, who cast them, and the ledger."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..errors import SixvotesError
from ..metrics.gold import Gold
from ..metrics.scheme import Floats, Ints
from .campaigns.exist import medium_of
from .corpus import Corpus
from .layouts.alternatives import unused_columns
from .layouts.cells import (
    SMALL_PANEL,
    TWO_DECIMALS,
    Ballots,
    CellError,
    Counts,
    Row,
    VoteReader,
    in_a_list,
    is_missing,
    unpack,
)
from .layouts.choosing import tasks_in_use
from .layouts.columns import ROLES, VOTER_NAMES, leaf, named, nested_answers
from .layouts.inferred_tasks import TasksAndLayouts
from .layouts.items import Items, with_counted_rows
from .layouts.vote_columns import Layout
from .reading.table import Table, cell_text, is_blank, name_key
from .tasks import Task
from .votes import Objects, Votes, spans

MAX_GROUPS = 5000
Names = list[tuple[str, ...]]  # per item, an entry for each of its voters; empty where it is missing


class ColumnVotes(NamedTuple):
    votes: Votes
    seats: Ints  # of each row of `votes`, its voter's place in the cell, or -1 for a count
    panel_sizes: Ints  # of each item, the places in its cell
    are_shares: bool  # so the votes are only worked back from a summary


def _mark_shares(cells: Sequence[Any], reader: VoteReader) -> Sequence[Any]:
    """Whether mappings hold counts or shares is a fact about the whole column."""
    shares: dict[int, Counts] = {}
    try:
        for row, cell in enumerate(cells):
            is_mapping = isinstance(cell, dict | Counts) or (isinstance(cell, str) and cell.lstrip().startswith("{"))
            if is_mapping and isinstance(counts := reader.ballots(cell), Counts):
                shares[row] = Counts(counts.numbers(), counts.total, are_shares=True)
    except CellError:
        return cells  # reading the cell again reports it, with its place
    values = {value for counts in shares.values() for value in counts.by_label.values()}
    if not any(value % 1 for value in values):
        return cells
    panel = _common_panel(np.array(list(values)), reader.task)
    for counts in shares.values():
        counts.total = panel if is_missing(counts.total) else counts.total
    return [shares.get(row, cell) for row, cell in enumerate(cells)]


def _common_panel(shares: Floats, task: Task) -> int | None:
    """Return the task's panel size if that could give all these shares, or else the smallest that could."""
    for size in [task.scheme.panel_size, *range(2, SMALL_PANEL + 1)]:
        if not task.hierarchical and np.abs(shares - np.round(shares * size) / size).max() <= TWO_DECIMALS:
            return size
    return None


def _settle_label_sets(cells: Sequence[Any], reader: VoteReader) -> Sequence[Any]:
    """Without a parent to say who voted, the whole column decides what a blank and a flat list mean."""
    try:
        read = [reader.ballots(cell) for cell in cells]
    except (CellError, RecursionError):
        return cells  # reading the cell again reports it, with its place
    panels = [ballots for ballots in read if isinstance(ballots, list)]
    if any(len(panel) > 1 for panel in panels):
        cells = [Ballots(parts) if isinstance(parts := reader.parts(cell), list) and parts else cell for cell in cells]
    has_panels = any(isinstance(cell, Ballots) and cell for cell in cells)
    cells = [Ballots() if has_panels and is_blank(cell) else cell for cell in cells]  # nobody has seen that post
    choices = {choice for panel in panels for choice in panel}
    if (0,) in choices or choices <= {None}:
        return cells

    def filled(cell: Any) -> Any:
        """Nothing else in the column says "none", so a blank does."""
        if isinstance(cell, Ballots):
            return Ballots(map(filled, cell))
        return reader.task.no_label if is_blank(cell) else cell

    return list(map(filled, cells))


def read_votes(task: Task, cells: Sequence[Any], parent: Gold | None, place: Callable[[int], str]) -> ColumnVotes:
    """`cells` has one entry per item; `place` says where an item is, for messages."""
    reader = VoteReader(task)
    if task.multi_label and task.parent is None:
        cells = _settle_label_sets(cells, reader)
    parent_counts = np.zeros((len(cells), 2))  # its NO votes and its voters
    if parent is not None:
        parent_counts = np.column_stack([parent.counts[:, 0], parent.voters])
    # Few patterns of votes occur, so each is read once.
    patterns: dict[tuple[str, float, float], int] = {}
    tallies: list[tuple[list[Row], int]] = []
    chosen, marked = [], _mark_shares(cells, reader)
    for item, (cell, (no, voters)) in enumerate(zip(marked, parent_counts.tolist(), strict=True)):
        try:
            chosen.append(patterns.setdefault((repr(cell) + type(cell).__name__, no, voters), len(patterns)))
            if chosen[-1] == len(tallies):
                tallies.append(reader.tally(cell, round(no), voters))
        except RecursionError:
            raise SixvotesError(f"{place(item)}: the votes are nested too deeply.") from None
        except CellError as error:
            raise SixvotesError(f"{place(item)}: {error}.") from None
    rows = np.array([row for tally, _ in tallies for row in tally], dtype=object).reshape(-1, len(Row._fields))
    sizes, panels = np.array([(len(tally), panel) for tally, panel in tallies]).T
    items, taken = spans((sizes.cumsum() - sizes)[chosen], sizes[chosen])
    seat, label, count, voters = (column[taken] for column in rows.T)
    votes = Votes.of(items, task=task.name, label=label, count=count, voters=voters)
    return ColumnVotes(votes, seat.astype(np.int64), panels[chosen], marked is not cells)


def _attribute(name: str) -> str:
    """`gender_annotators`, `Gender` and `annotator gender` agree, as do singular and plural."""
    words = [re.sub(r"ies$", "y", word).removesuffix("s") for word in name_key(name).split("_")]
    telling = [word for word in words if word not in ("annotator", "group", "id")]
    return "_".join(telling) or ("group" if "group" in words else words[0])


def _entries(cell: Any) -> tuple[str, ...]:
    try:
        entries = [] if is_missing(cell) else unpack(cell)
    except CellError:
        entries = cell
    entries = entries if isinstance(entries, list) else re.split("[|;,]", cell_text(entries))
    return tuple("" if is_missing(entry) else cell_text(entry).strip() for entry in entries)


def _columns_about_voters(table: Table, attribute: str) -> list[str]:
    loose = [title for title in table.columns if _attribute(leaf(title)) == _attribute(attribute)]
    return named(table, [name_key(attribute)]) or loose


def _said_of_voters(items: Items, titles: list[str]) -> Names:
    """Return what the first of these columns says of each voter. Without a column, there is nothing."""
    if not titles:
        return []
    cells = items.table.columns[titles[0]]
    if items.by_annotator:
        return [_entries([cells[row] for row in rows]) for rows in items.counted_rows or items.rows or ()]
    # A few panels recur, so each is read once and shared.
    panels: dict[str, tuple[str, ...]] = {}
    return [panels.get(repr(cell)) or panels.setdefault(repr(cell), _entries(cell)) for cell in items.first(cells)]


def annotators_of(items: Items) -> Names:
    table, roles = items.table, items.roles
    if roles.annotator or roles.row_mode:
        return _said_of_voters(items, [roles.annotator] if roles.annotator else [])
    voters = [title for title in table.columns if "." in title and leaf(title) in VOTER_NAMES]
    beside = [one for answer in nested_answers(table) for one in voters if answer.startswith(one.rpartition(".")[0])]
    return _said_of_voters(items, beside or _columns_about_voters(table, "annotator"))


def _of_each_vote(names: Names, read: ColumnVotes) -> Objects:
    """Return the entry of each vote's voter, or None where an item's entries do not match its votes one to one."""
    sizes, item = np.array(list(map(len, names))), read.votes.item
    known = (sizes == read.panel_sizes)[item] & (read.seats >= 0)
    every = np.array([*(name or None for name in chain(*names)), None], dtype=object)
    return every[np.where(known, (sizes.cumsum() - sizes)[item] + read.seats, -1)]


def _with_voters(read: ColumnVotes, annotators: Names, items: Items, attributes: Sequence[str]) -> Votes:
    """`attributes`, such as gender, make groups, such as `gender=F`."""
    votes, columns = replace(read.votes, annotator=_of_each_vote(annotators, read)), []
    for attribute in attributes:
        titles = _columns_about_voters(items.table, attribute)
        names = annotators if _attribute(attribute) == "annotator" else _said_of_voters(items, titles)
        for item, entries in enumerate(names):
            if entries and len(entries) != read.panel_sizes[item]:
                raise SixvotesError(f"{items.place(item)}: {attribute} must have one entry for each vote.")
        if names:
            columns.append([name and f"{attribute}={name}" for name in _of_each_vote(names, read)])
    if len(set(chain(*columns)) - {None}) > MAX_GROUPS:
        raise SixvotesError(f"{items.table.name} has over {MAX_GROUPS:,} groups, the limit.")
    groups = (tuple(filter(None, of_vote)) for of_vote in zip(*columns, strict=True))
    return replace(votes, groups=np.fromiter(groups, object)) if columns else votes


def posts_in(items: Items) -> Corpus:
    table, roles = items.table, items.roles
    columns = {role: title for role in ROLES if (title := getattr(roles, role))}
    if roles.context:
        columns["context"] = ", ".join(roles.context.values())
    if table.together:
        columns["keep_together"] = table.together[0]
    rows = {"posts": len(items), "further_rows": len(table) - len(items), "blank": table.read_as.get("blank_rows", 0)}
    file = {"file": table.name, **table.read_as, "rows": len(table), "columns": columns}
    file["ledger"] = {"rows": rows, "answers": {}}
    if medium := medium_of(table):
        file["medium"] = medium
    posts = items.ids(), items.texts(), items.languages(), items.splits(table.split)
    return Corpus(
        *posts,
        files=[file],
        contexts=items.contexts(),
        annotators=annotators_of(items),
        split_names=items.split_names(),
        together=items.together(),
    )


def _cells_by_item(items: Items, layout: Layout, task: Task) -> list[Any]:
    cells, counted = layout.cells(items.table), items.counted_rows
    if counted is None:
        return cells
    if layout.labels and not layout.ticked:
        for item, rows in enumerate(counted):
            if any(cells[row] != cells[rows[0]] for row in rows):
                raise SixvotesError(f"{items.place(item)}: its rows hold different counts. Give them once per post.")
        return [cells[rows[0]] if rows else Ballots() for rows in counted]
    if layout.pooled:
        with suppress(CellError):  # reading the votes reports it, with its place
            lists = list(map(in_a_list, map(VoteReader(task).parts, cells)))
            return [Ballots(vote for row in rows for vote in lists[row]) for rows in counted]
    if items.by_annotator:
        return [Ballots(cells[row] for row in rows) for rows in counted]
    return [cells[rows[0]] if len(rows) == 1 else Ballots(cells[row] for row in rows) for rows in counted]


def _answers_ledger(items: Items, votes: Votes, repeats: int) -> dict[str, int]:
    """A row that is an annotator's is one answer. Any other post that has no answer counts as one that is missing."""
    table, abstained = items.table, votes.count == 0
    given = np.bincount(votes.item, votes.voters + abstained, len(items))
    if items.by_annotator:
        unlabelled = max(len(table) - len(table.withdrawn_rows) - repeats - round(given.sum()), 0)
    else:
        unanswered = np.flatnonzero(given == 0).tolist()
        unlabelled = sum(not table.withdrawn_rows.issuperset(items.rows_of(item)) for item in unanswered)
    return {
        "votes": round(votes.voters.sum()),
        "unlabelled": unlabelled,
        "abstained": int(abstained.sum()),
        "discarded": len(table.withdrawn_rows) + table.withdrawn_in_cells,
        "repeated": repeats,
    }


def labelled_corpus(
    items: Items, found: TasksAndLayouts, annotator_groups: Sequence[str], panels: Mapping[str, tuple[str, ...]]
) -> Corpus:
    """`panels` are, by id, the annotators that another file names. A gold file lists its votes in their order."""
    (tasks, layouts), repeats = found, 0
    if layouts and (items.rows or items.table.withdrawn_rows):
        items, repeats = with_counted_rows(items, [title for layout in layouts.values() for title in layout.columns])
    corpus = replace(posts_in(items), tasks={task.name: task for task in tasks})
    if panels and not any(corpus.annotators):
        corpus = replace(corpus, annotators=[panels.get(key, ()) for key in corpus.ids])
    file = corpus.files[0]
    used: set[str | int | None] = {*file["columns"].values(), *items.roles.context.values()}
    for task in (task for task in tasks if task.name in layouts):
        layout = layouts[task.name]
        cells = _cells_by_item(items, layout, task)
        read = read_votes(task, cells, corpus.gold.get(task.parent or ""), items.place)
        if not read.votes.voters.any():
            continue
        annotators = corpus.annotators if any(corpus.annotators) else layout.annotators(cells)
        votes = _with_voters(read, annotators, items, annotator_groups if task.scheme.binary else ())
        corpus = corpus.with_votes(corpus.votes.plus(votes), [task.name])
        used |= {*layout.columns, layout.total}
        file["columns"][task.name] = ", ".join(layout.columns)
        file["ledger"]["answers"][task.name] = _answers_ledger(items, votes, repeats)
        if read.are_shares:
            file.setdefault("shares", []).append(task.name)
        if layout.is_per_annotator:
            file.setdefault("annotator_columns", {})[task.name] = list(layout.columns)
    if tasks and (unused := unused_columns(items.table, used)):
        file["unused"] = unused
    return replace(corpus, tasks={task.name: task for task in tasks_in_use(tasks, corpus.gold)})
