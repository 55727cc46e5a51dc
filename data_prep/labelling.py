"""Carry out a table's plan: read its posts, each task's votes, and who cast them. Nothing is decided here.

An item is one post, which may have several rows. For each task, an item's rows become one cell, which `tally.py` reads.
A seat is a voter's place in that cell, and the item's panel is all its seats. Names and attributes of voters are
matched to the votes by seat, so all of them must be gathered from the same rows in the same order.

The ledger, which `ledger.py` describes, must account for every row and every answer.
"""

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
from .layouts.contents import distinct
from .layouts.items import Items, counted_rows
from .layouts.plan import Layout, Plan
from .reading.table import Ballots, Table, cell_text, name_key
from .tally import NO_SEAT, CellReader, ColumnVotes, read_votes
from .tasks import Task
from .votes import Objects, Votes

MAX_GROUPS = 5000
# For each item, a text for each seat, such as the voter's name or gender. A missing text is "", an item of which
# nothing is said has (), and the whole list is empty if no column says it.
BySeat = list[tuple[str, ...]]
# Each item's rows whose answers count, from `counted_rows`. It is None where no row is to be left out.
CountedRows = list[list[int]] | None


def _attribute_key(name: str) -> str:
    """Return a key under which `gender_annotators`, `Gender` and `annotator genders` agree."""
    words = [re.sub(r"ies$", "y", word).removesuffix("s") for word in name_key(name).split("_")]
    telling = [word for word in words if word not in ("annotator", "group", "id")]
    return "_".join(telling) or ("group" if "group" in words else words[0])


def _columns_about_voters(table: Table, attribute: str) -> list[str]:
    """List the columns that give an attribute of the voters: those of that very name, or else of a like one."""
    loose = [title for title in table.columns if _attribute_key(leaf(title)) == _attribute_key(attribute)]
    return named(table, [name_key(attribute)]) or loose


def _entries(cell: Any) -> tuple[str, ...]:
    """Split a cell such as `F,M,F` or `["F", "M"]` into a text for each seat, with "" for a missing one."""
    try:
        entries = [] if is_missing(cell) else unpack(cell)
    except CellError:  # a name may start with a bracket
        entries = cell
    if not isinstance(entries, list):
        entries = re.split("[|;,]", cell_text(entries))
    texts = []
    for entry in entries:
        texts.append("" if is_missing(entry) else cell_text(entry).strip())
    return tuple(texts)


def _said_of_voters(items: Items, rows: CountedRows, titles: Sequence[str]) -> BySeat:
    """Return what the first of these columns says of each voter, or an empty list if there are no `titles`."""
    if not titles:
        return []
    cells = items.table.columns[titles[0]]
    if items.roles.rows_are == "votes":  # each row is a seat
        return [_entries(list(map(cells.__getitem__, own))) for own in rows or items.rows or ()]
    # One cell lists an item's voters. A few such cells recur, so each is split once and shared.
    cells = items.first(cells)
    by_pattern = {repr(cell): _entries(cell) for _, cell in distinct(cells)}
    return [by_pattern[repr(cell)] for cell in cells]


def annotators_of(items: Items, rows: CountedRows = None) -> BySeat:
    """Return the names of each item's annotators, or an empty list if no column names them."""
    table = items.table
    roles = items.roles
    if roles.annotator:
        return _said_of_voters(items, rows, [roles.annotator])
    if roles.rows_are:  # --annotator_column says that no column names them
        return []
    beside_answers = []  # as annotations.user is beside annotations.label, and rude.responses.users in rude.responses
    for answers in nested_answers(table):
        for title in table.columns:
            if leaf(title) in VOTER_NAMES and f"{answers}.".startswith(title.rpartition(".")[0] + "."):
                beside_answers.append(title)
    return _said_of_voters(items, rows, beside_answers or _columns_about_voters(table, "annotator"))


def posts_in(items: Items, rows: CountedRows = None) -> Corpus:
    """Return a table's posts as a corpus without any votes.

    Its one entry in `files` has `Table.read_as`, the file's name, its number of `rows`, the title of each role's column
    under `columns`, and a `ledger` that has the rows but no answers yet.
    """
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
    ids = items.ids()
    texts = items.texts()
    return Corpus(
        ids,
        texts,
        items.languages(),
        items.splits(default=table.split),
        files=[file],
        contexts=items.contexts(),
        annotators=annotators_of(items, rows),
        split_names=items.split_names(),
        together=items.together(),
    )


def _cell_of_item(cells: list[Any], items: Items, reader: CellReader) -> Any:
    """Make one cell, for `read_votes`, of the `cells` in an item's counted rows."""
    if not cells:  # no row counts, so the item has no seats
        return Ballots()
    if reader.layout.holds in ("counts", "shares"):
        if cells.count(cells[0]) < len(cells):
            raise CellError("its rows hold different counts. Give them once for each post")
        return cells[0]
    if items.roles.rows_are == "labels":  # the rows together are one answer
        filled = [in_a_list(parsed) for parsed in map(reader.parse, cells) if parsed is not None]
        return list(chain(*filled)) if filled else None  # a blank stays one, since the layout says what it means
    if len(cells) == 1 and (reader.layout.holds == "votes" or not items.roles.rows_are):
        return cells[0]
    if reader.layout.holds == "votes":  # each row has several seats
        return Ballots(chain.from_iterable(reader.entries(cell)[0] for cell in cells))
    return Ballots(cells)  # each row is a seat


def _cells_by_item(items: Items, rows: CountedRows, task: Task, layout: Layout) -> list[Any]:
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


def _of_each_vote(by_seat: BySeat, read: ColumnVotes) -> Objects:
    """Return, for each row of `read.votes`, the text of its voter's seat.

    It is None for a vote without a seat, for a missing text, and where an item has not exactly one text for each seat.
    """
    sizes = np.array(list(map(len, by_seat)))  # (items,)
    item = read.votes.item  # (votes,)
    is_known = (sizes == read.panel_sizes)[item] & (read.seats != NO_SEAT)
    # All items' texts stand in one array, whose last entry is the None for the votes that have no text.
    texts = np.array([*(text or None for text in chain(*by_seat)), None], dtype=object)
    starts = sizes.cumsum() - sizes
    return texts[np.where(is_known, starts[item] + read.seats, -1)]


def _voters(corpus: Corpus, table: Table, layout: Layout, read: ColumnVotes) -> BySeat:
    """Name each item's voters: by a mapping's keys, a column of annotators, the columns' titles, or the file."""
    if any(read.names):
        return list(read.names)
    if any(corpus.annotators):
        return corpus.annotators
    if layout.is_per_annotator:
        return [layout.columns] * len(corpus)
    # The file's annotator, who may be "", can only stand for a single seat.
    return [(table.annotator,) if read.panel_sizes.max() == 1 else ()] * len(corpus)


def _groups(items: Items, rows: CountedRows, voters: BySeat, read: ColumnVotes, attributes: Sequence[str]) -> Objects:
    """Return a tuple of groups for each row of `read.votes`, such as ("gender=F", "age=18-22").

    The attribute `annotator` makes each of the `voters` a group. Attributes that no column gives are passed over, and
    if that leaves none, every vote has None.
    """
    columns = []  # for each attribute, each vote's group or None
    for attribute in attributes:
        names = voters
        if _attribute_key(attribute) != "annotator":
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
    """Count what became of one task's answers, by the reasons in `ledger.REASONS`.

    With a row for each annotator, every row without an answer is `unlabelled`. Otherwise every post without any answer
    is, once, unless all its rows were withdrawn. `repeats` is the number that `counted_rows` gave.
    """
    table = items.table
    abstained = votes.count == 0
    given = np.bincount(votes.item, votes.voters + abstained, len(items))  # each item's answers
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
    rows: CountedRows = None
    repeats = 0
    if plan.layouts and (items.rows or table.withdrawn_rows):
        rows, repeats = counted_rows(items, plan.label_titles)
    corpus = replace(posts_in(items, rows), tasks={task.name: task for task in plan.tasks})
    if panels and not any(corpus.annotators):
        corpus = replace(corpus, annotators=[panels.get(key, ()) for key in corpus.ids])
    for name, layout in plan.layouts.items():  # parents come first, so their gold is there for their children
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
    # A task without any vote is dropped, unless it is the parent of one that has votes.
    answered = {*corpus.gold, *(corpus.tasks[name].parent for name in corpus.gold)}
    return replace(corpus, tasks={task.name: task for task in plan.tasks if task.name in answered})


def _note_in_file(file: dict[str, Any], task: str, layout: Layout, answers: dict[str, int]) -> None:
    """Record in the table's entry in `Corpus.files` how a task was read, for `inspect` and `ledger.notices`."""
    file["columns"][task] = ", ".join(layout.columns)
    file["ledger"]["answers"][task] = answers
    if layout.holds == "shares" and not layout.total:
        file.setdefault("shares", []).append(task)
    if layout.is_per_annotator:
        file.setdefault("annotator_columns", {})[task] = list(layout.columns)


def _totals(items: Items, layout: Layout) -> list[Any]:
    """Return each item's number of annotators as an unparsed cell, or None for each if the layout has no total."""
    if isinstance(layout.total, str):
        return items.first(items.table.columns[layout.total])
    return [layout.total] * len(items)
