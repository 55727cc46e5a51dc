"""Each annotator group's votes, where the data says who voted."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import SixvotesError
from ...metrics.scheme import Floats
from ..reading.table import cell_text, name_key
from ..tasks import Task
from .ballots import VoteReader
from .cells import CellError, is_missing, unpack
from .items import Items
from .vote_columns import Layout

MAX_GROUPS = 5000


def _attribute(name: str) -> str:
    """`gender_annotators`, `Gender` and `annotator gender` agree, as do singular and plural."""
    words = [re.sub(r"ies$", "y", word).removesuffix("s") for word in name_key(name).split("_")]
    return "_".join(word for word in words if word not in ("annotator", "group", "id")) or words[0]


def _memberships(items: Items, layout: Layout, attribute: str) -> list[Any] | None:
    table = items.table
    titles = [title for title in table.columns if _attribute(title) == _attribute(attribute)]
    if _attribute(attribute) == "annotator" and items.roles.annotator:
        titles = [items.roles.annotator]
    if not titles:
        by_column = _attribute(attribute) == "annotator" and len(layout.columns) > 1 and not layout.labels
        return [list(layout.columns)] * len(table) if by_column else None
    cells = table.columns[titles[0]]
    return cells if items.rows is None else [[cells[row] for row in rows] for rows in items.rows]


def read_groups(
    items: Items, task: Task, layout: Layout, votes: Sequence[Any], attributes: Sequence[str]
) -> dict[str, Floats]:
    """For each group, such as `gender=F`, its YES votes and all its votes on each item."""
    reader = VoteReader(task)
    groups: dict[str, Floats] = {}
    for attribute in attributes:
        for item, cell in enumerate(_memberships(items, layout, attribute) or []):
            if is_missing(cell):
                continue
            try:
                members, ballots = unpack(cell), reader.ballots(votes[item])
                if not isinstance(members, list):
                    members = re.split("[|;,]", cell_text(members))
                if not isinstance(ballots, list) or len(ballots) != len(members):
                    raise CellError(f"{attribute} must have one entry for each vote")
            except CellError as error:
                raise SixvotesError(f"{items.place(item)}: {error}.") from None
            for member, choice in zip(members, ballots, strict=True):
                if choice is not None and not is_missing(member):
                    name = f"{attribute}={cell_text(member).strip()}"
                    if name not in groups:
                        if len(groups) == MAX_GROUPS:
                            raise SixvotesError(f"{items.table.name} has over {MAX_GROUPS:,} groups, the limit.")
                        groups[name] = np.zeros((len(votes), 2))
                    groups[name][item] += (choice == (1,), 1)
    return groups
