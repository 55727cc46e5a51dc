"""A column of cells as a task's votes. The layout says what the cells hold, so nothing is decided here."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ..errors import SixvotesError
from ..metrics.gold import Gold
from ..metrics.scheme import Ints
from .layouts.cell_syntax import CellError, in_a_list, is_missing, label_text, number, parse_labels
from .layouts.plan import Layout
from .reading.table import Ballots, cell_text
from .tasks import Task, label_key
from .votes import Objects, Votes

MAX_VOTERS = 100_000
TWO_DECIMALS = 0.0051  # how far a share that was rounded may be from the true one
NO_SEAT = -1  # of a count, which is nobody's vote in particular
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.\u00a0\u202f ']\d{3})+")

# One annotator's answer is the labels that they chose, or one of these:
Answer = tuple[str | None, ...]
NO_ANSWER: Answer = ()
UNKNOWN: Answer = (None,)  # a YES without a label, or an abstention where the task says so
ABSTAINED: Answer = ("",)  # an answer that the task lists under `abstain`


class Row(NamedTuple):
    """One row of `Votes`, before its item is known."""

    seat: int  # the voter's place in the cell
    label: str | None
    votes: float
    voters: float


Tally = tuple[list[Row], int, tuple[str, ...]]  # a cell's votes, its number of seats, and any names of its voters


class Parent(NamedTuple):
    """The votes on the same post in the parent task, if it has one."""

    no: float = 0
    voters: float = 0


class ColumnVotes(NamedTuple):
    """A task's votes, and where in its item's cell each stands."""

    votes: Votes
    seats: Ints  # of each row of `votes`
    panel_sizes: Ints  # of each item, the seats in its cell
    names: Sequence[tuple[str, ...]]  # of each item, the voter in each seat, if the cell names them


class CellReader:
    """Reads the cells of one task in one layout."""

    def __init__(self, task: Task, layout: Layout, groups_digits: bool = True) -> None:
        """With `groups_digits`, the count 1,000 is a thousand."""
        self.task = task
        self.layout = layout
        self.groups_digits = groups_digits
        self.answers: dict[str, Answer] = {"unknown": UNKNOWN} if task.hierarchical or task.abstention else {}
        for spelt, column in task.spellings().items():  # a task file may spell the rating 1 as 1.0
            self.answers |= dict.fromkeys([label_text(spelt), spelt], (task.classes[column],))
        self.answers |= dict.fromkeys(map(label_key, task.abstain), ABSTAINED)  # even `none`, which usually means NO

    def parse(self, cell: Any) -> Any:
        """Return what `parse_labels` makes of a cell. The task's own labels stay whole."""
        return parse_labels(cell, self.layout.separator, self.answers)

    def _label(self, label: Any) -> Answer:
        if label is None:
            return NO_ANSWER
        if not isinstance(label, str):
            raise CellError("the votes are nested too deeply")
        if label_key(label) not in self.answers:
            raise CellError(
                f"unknown label {label[:60]!r}; {self.task.name} has {', '.join(self.task.classes[:12])}. "
                "Correct it, or list it in a --tasks_file, under `labels`, or under `abstain` if it is no vote"
            )
        return self.answers[label_key(label)]

    def _as_set(self, entry: Any) -> list[Any]:
        """List the labels of a set, which may be written as a 1 or a 0 for each label. An empty set says NO."""
        labels = in_a_list(entry)
        are_ticks = len(labels) == len(self.task.labels) and all(label in ("0", "1") for label in labels)
        if are_ticks and "1" not in self.answers:
            labels = list(compress(self.task.labels, map(int, labels)))
        is_empty = not labels or (entry is None and self.layout.blank_is_none)
        return [self.task.no_label] if is_empty else labels

    def _answer(self, entry: Any) -> Answer:
        """Read one annotator's label, or their set of labels."""
        task = self.task
        labels = self._as_set(entry) if task.multi_label else in_a_list(entry)
        answers = set(map(self._label, labels))
        if ABSTAINED in answers:
            return ABSTAINED
        chosen = tuple(label for label in task.classes if (label,) in answers)
        if len(chosen) > 1 and (not task.multi_label or task.no_label in chosen):
            raise CellError(f"one annotator cannot choose {' and '.join(chosen)}. For votes, pass --label_cells votes")
        return chosen or (UNKNOWN if UNKNOWN in answers else NO_ANSWER)

    def entries(self, cell: Any, parent_voters: float = 0) -> tuple[list[Any], tuple[str, ...]]:
        """Split a cell into one entry for each annotator. Also return their names, which only a mapping gives."""
        parsed = self.parse(cell)
        if isinstance(parsed, dict):
            return list(parsed.values()), tuple(parsed)
        if isinstance(parsed, Ballots):
            return parsed, ()
        entries = [] if parsed is None else in_a_list(parsed)
        # Where `|` stands between annotators, `A;B` is one annotator's set of labels.
        has_inner_mark = isinstance(cell, str) and ";" in cell and "|" not in cell
        may_be_set = self.task.multi_label and (parent_voters == 1 or has_inner_mark)
        is_one_set = may_be_set and len(entries) not in (0, parent_voters) and list not in map(type, entries)
        return [parsed] if is_one_set or self.layout.holds != "votes" else entries, ()

    def vote_rows(self, cell: Any, parent: Parent) -> Tally:
        """Read a cell of answers."""
        entries, names = self.entries(cell, parent.voters)
        answers = list(map(self._answer, entries))
        absent = self._abstaining(answers, parent)
        rows = []
        present = []
        for seat, answer in enumerate(answers):
            if seat in absent:
                rows.append(Row(seat, None, 0, 0))
            else:
                rows += [Row(seat, label, 1, voters=label == answer[0]) for label in answer]
                present.append(answer)
        return rows + self._implied_by_parent(present, parent), len(answers), names

    def _abstaining(self, answers: list[Answer], parent: Parent) -> list[int]:
        """Return the seats that cast no vote. In a child task, any further UNKNOWN answers are those of YES voters."""
        if ABSTAINED in answers or not self.task.abstention:
            return [seat for seat, answer in enumerate(answers) if answer == ABSTAINED]
        unknown = [seat for seat, answer in enumerate(answers) if answer == UNKNOWN]
        if parent.voters:
            return unknown[: max(len(answers) - round(parent.voters), 0)]
        return unknown if not self.task.hierarchical or len(unknown) == len(answers) else []

    def _implied_by_parent(self, answers: list[Answer], parent: Parent) -> list[Row]:
        """Many files leave a child task blank after a NO. A blank after a YES is an UNKNOWN."""
        cast = len(answers) - answers.count(NO_ANSWER)
        missing = parent.voters - cast
        has_gaps = len(answers) == parent.voters or NO_ANSWER in answers or missing == parent.no
        if missing <= 0 or not has_gaps or (not cast and parent.no < parent.voters):
            return []
        no = min(max(parent.no - answers.count((self.task.no_label,)), 0), missing)
        implied = {self.task.no_label: no, None: missing - no}
        return [Row(NO_SEAT, label, count, count) for label, count in implied.items() if count]

    def _number(self, cell: Any) -> float:
        text = label_text(cell) if self.layout.holds == "shares" else cell_text(cell).strip()
        value = number(re.sub(r"\D", "", text) if self.groups_digits and _THOUSANDS.fullmatch(text) else text)
        if not 0 <= value <= MAX_VOTERS:
            raise CellError(f"counts and shares must lie between 0 and {MAX_VOTERS:,}")
        if value % 1 and self.layout.holds == "counts":
            raise CellError(f"the count {text} is no whole number")
        return value

    def _as_mapping(self, cell: Any) -> dict[str, Any]:
        parsed = self.parse(cell) or {}
        if isinstance(parsed, str):
            raise CellError(f"{parsed[:60]!r} does not give each label a number")
        if isinstance(parsed, list):  # a share for each class, by its number
            return {str(place): share for place, share in enumerate(parsed)}
        return parsed

    def count_rows(self, cell: Any, total: Any, parent: Parent) -> Tally:
        """Read a mapping from labels to counts or shares. `total` is the number of annotators."""
        mapping = cell if self.layout.labels and cell else self._as_mapping(cell)
        values: dict[str | None, float] = Counter()  # type: ignore[assignment]
        for key, value in mapping.items():
            if not is_missing(value):
                if self._label(key) == ABSTAINED:
                    raise CellError("`abstain` is for single answers. Of counts, leave that label's column out")
                values[self._label(key)[0]] += self._number(value)
        if not values:
            return [], 0, ()
        total = parent.voters if is_missing(total) else self._number(total)
        if self.layout.holds == "shares":
            voters = _scale_shares(values, self.task, total, len(mapping))
        else:
            voters = _complete_counts(values, self.task, total, len(mapping), parent)
        rows: list[Row] = []
        for label in (*self.task.classes, None):
            if values[label]:
                rows.append(Row(NO_SEAT, label, values[label], 0 if rows else voters))
        return rows, 0, ()


def _fill_up(values: dict[str | None, float], task: Task, whole: float, given: int) -> None:
    """Give the rest of the `whole` to NO if it has no column, or to YES if NO's is the only one of `given` columns."""
    no, first, *_ = task.classes
    if no not in values or (given == 1 and task.scheme.binary):
        values[first if no in values else no] = max(whole - sum(values.values()), 0)


def _complete_counts(counts: dict[str | None, float], task: Task, total: float, given: int, parent: Parent) -> float:
    """Add the votes that follow from the total or the parent task to `counts`. Return the number of voters."""
    no, *others = task.classes
    if parent.voters or (task.multi_label and any(counts.values())):
        counts.setdefault(no, parent.no)
    _fill_up(counts, task, max(total, task.multi_label), given)  # a row without any label is one NO at least
    chosen = [counts[label] for label in others]
    least = counts[no] + counts[None] + (max(chosen) if task.multi_label else sum(chosen))
    needs_total = sum(chosen) > max(chosen) > 1 if task.multi_label else given == 1 and task.scheme.binary
    if needs_total and not total:
        raise CellError("these counts need the number of annotators: pass --count_column total=COLUMN or total=N")
    if total and not (least if task.hierarchical else total) <= least <= total:
        raise CellError(f"the counts make {least:g} votes, but there are {total:g} annotators")
    if not task.multi_label:
        counts[None] += max(total - least, 0)
    return total or least


def _scale_shares(shares: dict[str | None, float], task: Task, total: float, given: int) -> float:
    """Turn `shares` into the votes of `total` annotators, and return the number of voters.

    Without a total they stay shares, which together weigh as much as one vote.
    """
    if not task.multi_label:
        _fill_up(shares, task, 1, given)
    values = np.array(list(shares.values()))
    if values.max() > 1.001 or not values.any() or (not task.multi_label and abs(values.sum() - 1) > 0.021):
        raise CellError(f"the shares {values.round(3).tolist()} must lie between 0 and 1, and sum to 1")
    voters = answered = round(total) or 1
    if task.hierarchical:  # fifths from a panel of six mean that one YES voter answered UNKNOWN
        sizes = range(voters, 0, -1)
        answered = next((n for n in sizes if np.abs(values - (values * n).round() / n).max() <= TWO_DECIMALS), voters)
    for label in shares:
        shares[label] *= answered
    shares[None] += voters - answered
    return voters


def read_votes(
    task: Task,
    cells: Sequence[Any],
    parent: Gold | None,
    place: Callable[[int], str],
    layout: Layout = Layout((), holds="votes"),  # noqa: B008
    totals: Sequence[Any] = (),
) -> ColumnVotes:
    """Read a task's votes.

    Args:
        task: The task.
        cells: One cell for each item.
        parent: The gold of the parent task on the same items, if that was read.
        place: Says where an item is, for messages.
        layout: Says what the cells hold.
        totals: For counts and shares, each item's number of annotators, if that is given.
    """
    are_numbers = layout.holds in ("counts", "shares")
    has_decimals = are_numbers and any(re.search(r"\b0[.,]00", repr(cell)) for cell in cells)
    reader = CellReader(task, layout, groups_digits=layout.holds == "counts" and not has_decimals)
    parents = [Parent()] * len(cells)
    if parent is not None:
        parents = list(map(Parent, parent.counts[:, 0].round().tolist(), parent.voters.tolist()))
    by_pattern: dict[
        tuple[object, ...], tuple[Objects, int, tuple[str, ...]]
    ] = {}  # few patterns occur, so each is read once
    tallies = []
    for item, (cell, above, total) in enumerate(zip(cells, parents, totals or [None] * len(cells), strict=True)):
        pattern = (repr(cell), type(cell), above, repr(total))
        if pattern not in by_pattern:
            try:
                rows, size, names = (
                    reader.count_rows(cell, total, above) if are_numbers else reader.vote_rows(cell, above)
                )
            except CellError as error:
                raise SixvotesError(f"{place(item)}: {error}.") from None
            by_pattern[pattern] = np.array(rows, dtype=object).reshape(-1, len(Row._fields)), size, names
        tallies.append(by_pattern[pattern])
    blocks, panel_sizes, panels = zip(*tallies, strict=True)
    items = np.repeat(np.arange(len(cells)), list(map(len, blocks)))
    seat, label, count, voters = np.concatenate(blocks).T
    votes = Votes.of(items, task=task.name, label=label, count=count, voters=voters)
    return ColumnVotes(votes, seat.astype(np.int64), np.array(panel_sizes), panels)
