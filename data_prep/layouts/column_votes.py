"""A task's cells as rows of the table of votes. What a cell leaves open, the whole column decides."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import SixvotesError
from ...metrics.gold import Gold
from ...metrics.scheme import Ints
from ..reading.table import is_blank
from ..tasks import Task
from ..votes import Votes, spans
from .ballots import SMALL_PANEL, TWO_DECIMALS, Counts, Row, Share, VoteReader
from .cells import Ballots, CellError, is_missing, number


class Seats(NamedTuple):
    """What matches votes to a list of annotators."""

    of_row: Ints
    per_item: Ints


def _mark_shares(cells: Sequence[Any], reader: VoteReader) -> Sequence[Any]:
    """Whether mappings hold counts or shares is a fact about the whole column."""
    try:
        mappings = {
            row: counts
            for row, cell in enumerate(cells)
            if isinstance(cell, dict | Counts) or (isinstance(cell, str) and cell.lstrip().startswith("{"))
            if isinstance(counts := reader.ballots(cell), Counts)
        }
        values = {
            row: {label: number(cell) for label, cell in counts.by_label.items() if not is_missing(cell)}
            for row, counts in mappings.items()
        }
    except CellError:
        return cells  # reading the cell again reports it, with its place
    if not any(value % 1 for row in values.values() for value in row.values()):
        return cells
    marked, panel = (
        list(cells),
        _common_panel([share for row in values.values() for share in row.values()], reader.task),
    )
    for row, shares in values.items():
        total = panel if is_missing(mappings[row].total) else mappings[row].total
        marked[row] = Counts({label: Share(value) for label, value in shares.items()}, total)
    return marked


def _common_panel(shares: list[float], task: Task) -> int | None:
    """Return the task's panel size if that could give all these shares, or else the smallest that could."""
    distinct = np.unique(shares)
    for size in [task.scheme.panel_size, *range(2, SMALL_PANEL + 1)]:
        if not task.hierarchical and np.abs(distinct - np.round(distinct * size) / size).max() <= TWO_DECIMALS:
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


class ReadVotes(NamedTuple):
    votes: Votes
    seats: Seats
    are_shares: bool  # so the votes are only worked back from a summary


def read_votes(task: Task, cells: Sequence[Any], parent: Gold | None, place: Callable[[int], str]) -> ReadVotes:
    """`cells` has one entry per item; `place` says where an item is, for messages."""
    reader = VoteReader(task)
    if task.multi_label and task.parent is None:
        cells = _settle_label_sets(cells, reader)
    context = np.zeros((len(cells), 2)) if parent is None else np.column_stack([parent.counts[:, 0], parent.voters])
    # Few patterns of votes occur, so each is read once.
    patterns: dict[tuple[str, float, float], int] = {}
    tallies: list[tuple[list[Row], int]] = []
    chosen, marked = [], _mark_shares(cells, reader)
    for item, (cell, (no, voters)) in enumerate(zip(marked, context.tolist(), strict=True)):
        try:
            chosen.append(patterns.setdefault((repr(cell) + type(cell).__name__, no, voters), len(patterns)))
            if chosen[-1] == len(tallies):
                tallies.append(reader.tally(cell, round(no), voters))
        except RecursionError:
            raise SixvotesError(f"{place(item)}: the votes are nested too deeply.") from None
        except CellError as error:
            raise SixvotesError(f"{place(item)}: {error}.") from None
    rows = np.array([row for pattern_rows, _ in tallies for row in pattern_rows], dtype=object).reshape(
        -1, len(Row._fields)
    )
    sizes, seats = np.array([(len(pattern_rows), seats) for pattern_rows, seats in tallies]).T
    items, taken = spans((sizes.cumsum() - sizes)[chosen], sizes[chosen])
    seat, label, count, voters = (column[taken] for column in rows.T)
    votes = Votes.of(items, task=task.name, label=label, count=count, voters=voters)
    return ReadVotes(votes, Seats(seat.astype(np.int64), seats[chosen]), marked is not cells)
