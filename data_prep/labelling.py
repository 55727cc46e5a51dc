"""Carry out a table's plan: its posts, each task's votes, who cast them, and the ledger. Nothing is decided here."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ..errors import SixvotesError
from .campaigns.exist import medium_of
from .corpus import Corpus
from .layouts.cell_syntax import CellError, in_a_list, is_missing, unpack
from .layouts.columns import ROLES, VOTER_NAMES, leaf, named, nested_answers
from .layouts.items import Items, counted_rows
from .layouts.plan import Layout, Plan
from .reading.table import Ballots, Table, cell_text, name_key
from .tally import CellReader, ColumnVotes, read_votes
from .tasks import Task
from .votes import Objects, Votes

MAX_GROUPS = 5000
Names = list[tuple[str, ...]]  # for each item, an entry for each of its voters; empty where that is missing
Rows = list[list[int]] | None  # each item's rows that count; None if each row is an item and counts


def _attribute(name: str) -> str:
    """`gender_annotators`, `Gender` and `annotator gender` agree, as do singular and plural."""
    words = [re.sub(r"ies$", "y", word).removesuffix("s") for word in name_key(name).split("_")]
    telling = [word for word in words if word not in ("annotator", "group", "id")]
    return "_".join(telling) or ("group" if "group" in words else words[0])


def _columns_about_voters(table: Table, attribute: str) -> list[str]:
    loose = [title for title in table.columns if _attribute(leaf(title)) == _attribute(attribute)]
    return named(table, [name_key(attribute)]) or loose


def _entries(cell: Any) -> tuple[str, ...]:
    try:
        entries = [] if is_missing(cell) else unpack(cell)
    except CellError:
        entries = cell
    if not isinstance(entries, list):
        entries = re.split("[|;,]", cell_text(entries))
    return tuple("" if is_missing(entry) else cell_text(entry).strip() for entry in entries)


def _said_of_voters(items: Items, rows: Rows, titles: Sequence[str]) -> Names:
    """Return what the first of these columns says of each voter. Without a column, there is nothing."""
    if not titles:
        return []
    cells = items.table.columns[titles[0]]
    if items.roles.rows_are == "votes":
        return [_entries(list(map(cells.__getitem__, own))) for own in rows or items.rows or ()]
    # A few panels recur, so each is read once and shared.
    panels: dict[str, tuple[str, ...]] = {}
    return [panels.get(repr(cell)) or panels.setdefault(repr(cell), _entries(cell)) for cell in items.first(cells)]


def annotators_of(items: Items, rows: Rows = None) -> Names:
    """Return each item's annotators, or an empty list if no column names them. `rows` are those that count."""
    table = items.table
    roles = items.roles
    if roles.annotator or roles.rows_are:
        return _said_of_voters(items, rows, [roles.annotator] if roles.annotator else [])
    beside_answers = []  # as annotations.user is beside annotations.label
    for answers in nested_answers(table):
        for title in table.columns:
            if "." in title and leaf(title) in VOTER_NAMES and answers.startswith(title.rpartition(".")[0]):
                beside_answers.append(title)
    return _said_of_voters(items, rows, beside_answers or _columns_about_voters(table, "annotator"))


def posts_in(items: Items, rows: Rows = None) -> Corpus:
    """Return a table's posts, without any votes."""
    table = items.table
    roles = items.roles
    columns = {role: getattr(roles, role) for role in ROLES if getattr(roles, role)}
    if roles.context:
        columns["context"] = ", ".join(roles.context.values())
    if table.together:
        columns["keep_together"] = table.together[0]
    count = len(table) + table.read_as.get("continued_rows", 0)
    ledger = {"posts": len(items), "further_rows": count - len(items), "blank": table.read_as.get("blank_rows", 0)}
    file = {"file": table.name, **table.read_as, "rows": count, "columns": columns}
    file["ledger"] = {"rows": ledger, "answers": {}}
    if medium := medium_of(table):
        file["medium"] = medium
    return Corpus(
        items.ids(),
        items.texts(),
        items.languages(),
        items.splits(table.split),
        files=[file],
        contexts=items.contexts(),
        annotators=annotators_of(items, rows),
        split_names=items.split_names(),
        together=items.together(),
    )


def _cell_of_item(cells: list[Any], items: Items, reader: CellReader) -> Any:
    """Make one cell of those in an item's rows."""
    if not cells:
        return Ballots()
    if reader.layout.holds in ("counts", "shares"):
        if cells.count(cells[0]) < len(cells):
            raise CellError("its rows hold different counts. Give them once for each post")
        return cells[0]
    if items.roles.rows_are == "labels":
        return list(chain.from_iterable(map(in_a_list, map(reader.parse, cells))))
    if len(cells) == 1 and (reader.layout.holds == "votes" or not items.roles.rows_are):
        return cells[0]
    if reader.layout.holds == "votes":
        return Ballots(chain.from_iterable(reader.entries(cell)[0] for cell in cells))
    return Ballots(cells)


def _cells_by_item(items: Items, rows: Rows, task: Task, layout: Layout) -> list[Any]:
    cells = layout.cells(items.table)
    if rows is None:
        return cells
    reader = CellReader(task, layout)
    by_item = []
    for item, own in enumerate(rows):
        try:
            by_item.append(_cell_of_item([cells[row] for row in own], items, reader))
        except CellError as error:
            raise SixvotesError(f"{items.place(item)}: {error}.") from None
    return by_item


def _of_each_vote(names: Names, read: ColumnVotes) -> Objects:
    """Return the entry of each vote's voter, or None where an item's entries do not match its votes one to one."""
    sizes = np.array(list(map(len, names)))
    item = read.votes.item
    known = (sizes == read.panel_sizes)[item] & (read.seats >= 0)
    every = np.array([*(name or None for name in chain(*names)), None], dtype=object)
    return every[np.where(known, (sizes.cumsum() - sizes)[item] + read.seats, -1)]


def _voters(corpus: Corpus, table: Table, layout: Layout, read: ColumnVotes) -> Names:
    """Name each item's voters: by a mapping's keys, a column of annotators, the columns' titles, or the file."""
    if any(read.names):
        return list(read.names)
    if any(corpus.annotators):
        return corpus.annotators
    if layout.is_per_annotator:
        return [layout.columns] * len(corpus)
    return [(table.annotator,) if read.panel_sizes.max() == 1 else ()] * len(corpus)


def _groups(items: Items, rows: Rows, voters: Names, read: ColumnVotes, attributes: Sequence[str]) -> Objects:
    """Return the groups of each vote's voter. The attribute gender gives groups such as `gender=F`."""
    columns = []
    for attribute in attributes:
        names = voters
        if _attribute(attribute) != "annotator":
            names = _said_of_voters(items, rows, _columns_about_voters(items.table, attribute))
        for item, entries in enumerate(names):
            if entries and len(entries) != read.panel_sizes[item]:
                raise SixvotesError(f"{items.place(item)}: {attribute} must have one entry for each vote.")
        if names:
            columns.append([name and f"{attribute}={name}" for name in _of_each_vote(names, read)])
    if len(set(chain(*columns)) - {None}) > MAX_GROUPS:
        raise SixvotesError(f"{items.table.name} has over {MAX_GROUPS:,} groups, the limit.")
    groups = (tuple(filter(None, of_vote)) for of_vote in zip(*columns, strict=True))
    return np.fromiter(groups, object) if columns else read.votes.groups


def _answers_ledger(items: Items, votes: Votes, repeats: int) -> dict[str, int]:
    """A row that is an annotator's is one answer. Any other post that has no answer counts as one that is missing."""
    table = items.table
    abstained = votes.count == 0
    given = np.bincount(votes.item, votes.voters + abstained, len(items))
    if items.roles.rows_are == "votes":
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
    items: Items, plan: Plan, annotator_groups: Sequence[str], panels: Mapping[str, tuple[str, ...]]
) -> Corpus:
    """Read a table's posts and votes.

    Args:
        items: The table, with its rows gathered into posts.
        plan: Its plan.
        annotator_groups: The annotators' attributes by which to group the votes.
        panels: By id, the annotators that another file names. A file of labels lists its votes in their order.
    """
    table = items.table
    rows: Rows = None
    repeats = 0
    if plan.layouts and (items.rows or table.withdrawn_rows):
        rows, repeats = counted_rows(items, plan.label_titles)
    corpus = replace(posts_in(items, rows), tasks={task.name: task for task in plan.tasks})
    if panels and not any(corpus.annotators):
        corpus = replace(corpus, annotators=[panels.get(key, ()) for key in corpus.ids])
    for name, layout in plan.layouts.items():
        task = corpus.tasks[name]
        cells = _cells_by_item(items, rows, task, layout)
        parent = corpus.gold.get(task.parent or "")
        read = read_votes(task, cells, parent, items.place, layout, _totals(items, layout))
        if not read.votes.voters.any():
            continue
        voters = _voters(corpus, table, layout, read)
        groups = _groups(items, rows, voters, read, annotator_groups if task.scheme.binary else ())
        read.votes.annotator[:] = _of_each_vote(voters, read)
        corpus = corpus.with_votes(corpus.votes.plus(replace(read.votes, groups=groups)), [name])
        _note_in_file(corpus.files[0], name, layout, _answers_ledger(items, read.votes, repeats))
    answered = {*corpus.gold, *(corpus.tasks[name].parent for name in corpus.gold)}
    return replace(corpus, tasks={task.name: task for task in plan.tasks if task.name in answered})


def _note_in_file(file: dict[str, Any], task: str, layout: Layout, answers: dict[str, int]) -> None:
    """Record how a task was read, for `inspect` and its notices."""
    file["columns"][task] = ", ".join(layout.columns)
    file["ledger"]["answers"][task] = answers
    if layout.holds == "shares" and not layout.total:
        file.setdefault("shares", []).append(task)
    if layout.is_per_annotator:
        file.setdefault("annotator_columns", {})[task] = list(layout.columns)


def _totals(items: Items, layout: Layout) -> list[Any]:
    if isinstance(layout.total, str):
        return items.first(items.table.columns[layout.total])
    return [layout.total] * len(items)
