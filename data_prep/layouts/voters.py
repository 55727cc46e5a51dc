"""Who cast each vote, and which groups they belong to, where the data says so."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ...errors import SixvotesError
from ..reading.table import cell_text, name_key
from ..votes import Objects, Votes
from .cells import CellError, is_missing, unpack
from .column_votes import Seats
from .columns import VOTER_NAMES, leaf, named, nested_answers
from .items import Items
from .vote_columns import Layout

MAX_GROUPS = 5000
Names = list[tuple[str, ...]]  # per item, an entry for each of its voters; empty where it is missing


def _attribute(name: str) -> str:
    """`gender_annotators`, `Gender` and `annotator gender` agree, as do singular and plural."""
    words = [re.sub(r"ies$", "y", word).removesuffix("s") for word in name_key(name).split("_")]
    return "_".join(word for word in words if word not in ("annotator", "group", "id")) or (
        "group" if "group" in words else words[0]
    )


def _entries(cell: Any) -> tuple[str, ...]:
    try:
        entries = [] if is_missing(cell) else unpack(cell)
    except CellError:
        entries = cell
    entries = entries if isinstance(entries, list) else re.split("[|;,]", cell_text(entries))
    return tuple("" if is_missing(entry) else cell_text(entry).strip() for entry in entries)


def listed(items: Items, attribute: str) -> Names:
    """What the table's column of that name says of each voter. Nothing, if there is no such column."""
    table, wanted = items.table, _attribute(attribute)
    titles = named(table, [name_key(attribute)]) or [
        title for title in table.columns if _attribute(leaf(title)) == wanted
    ]
    if wanted == "annotator":
        voters = [title for title in table.columns if "." in title and leaf(title) in VOTER_NAMES]
        beside = [
            voter for answer in nested_answers(table) for voter in voters if answer.startswith(voter.rpartition(".")[0])
        ]
        titles = [items.roles.annotator] if items.roles.annotator else beside or titles
    if not titles or (wanted == "annotator" and items.roles.row_mode):
        return []
    cells = table.columns[titles[0]]
    if items.rows and items.by_annotator:
        return [_entries([cells[row] for row in rows]) for rows in items.counted_rows or items.rows]
    # A few panels recur, so each is read once and shared.
    panels: dict[str, tuple[str, ...]] = {}
    return [panels.get(repr(cell)) or panels.setdefault(repr(cell), _entries(cell)) for cell in items.first(cells)]


def annotators_by_layout(layout: Layout, cells: Sequence[Any]) -> Names:
    """A column per annotator names them, and so does a mapping from annotators to votes."""
    if len(layout.columns) > 1 and not layout.labels:
        return [layout.columns] * len(cells)
    return [tuple(cell) if isinstance(cell, dict) else () for cell in cells]


def _of_each_vote(names: Names, votes: Votes, seats: Seats) -> Objects:
    """None where the entries do not match the item's votes one to one."""
    sizes = np.array(list(map(len, names)))
    known = (sizes == seats.per_item)[votes.item] & (seats.of_row >= 0)
    every = np.array([*(name or None for name in chain(*names)), None], dtype=object)
    return every[np.where(known, (sizes.cumsum() - sizes)[votes.item] + seats.of_row, -1)]


def with_voters(votes: Votes, seats: Seats, annotators: Names, items: Items, attributes: Sequence[str]) -> Votes:
    """`attributes`, such as gender, make groups, such as `gender=F`."""
    columns = []
    for attribute in attributes:
        names = annotators if _attribute(attribute) == "annotator" else listed(items, attribute)
        for item, entries in enumerate(names):
            if entries and len(entries) != seats.per_item[item]:
                raise SixvotesError(f"{items.place(item)}: {attribute} must have one entry for each vote.")
        if names:
            columns.append([name and f"{attribute}={name}" for name in _of_each_vote(names, votes, seats)])
    if columns:
        if len(set(chain(*columns)) - {None}) > MAX_GROUPS:
            raise SixvotesError(f"{items.table.name} has over {MAX_GROUPS:,} groups, the limit.")
        groups = (tuple(filter(None, of_vote)) for of_vote in zip(*columns, strict=True))
        votes = replace(votes, groups=np.fromiter(groups, object))
    return replace(votes, annotator=_of_each_vote(annotators, votes, seats))
