"""A column of cells as a task's votes. The layout says what the cells hold, so nothing is decided here.

Each item has one cell. It holds either annotators' answers, which `CellReader.vote_rows` reads, or a number for each
label, which `CellReader.count_rows` reads. A seat is an annotator's place in a cell of answers. A blank answer keeps
its seat, since `labelling.py` matches names to seats.

A child task is put only to those who said YES to its parent. Its votes are completed from the parent's: a NO there is a
NO here, and a YES without a label here is an UNKNOWN, whose label is None.
"""

import re
from collections import defaultdict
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
NO_SEAT = -1  # of a count or an implied vote, which is nobody's in particular
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.\u00a0\u202f ']\d{3})+")  # such as 1,000 and 1.000

# One annotator's answer is the labels that they chose, in the task's order, or one of these:
Answer = tuple[str | None, ...]
NO_ANSWER: Answer = ()  # a blank
UNKNOWN: Answer = (None,)  # a YES without a label, or an abstention where the task says so
ABSTAINED: Answer = ("",)  # an answer that the task lists under `abstain`

# A count or a share for each label that a cell gives, with None for UNKNOWN. Looking up any other label adds it as 0.
ByLabel = defaultdict[str | None, float]


class Row(NamedTuple):
    """One row of `Votes`, before its item is known."""

    seat: int  # the voter's place in the cell, or `NO_SEAT`
    label: str | None  # None for an UNKNOWN or an abstention
    votes: float  # 0 for an abstention
    voters: float  # the people whom the row adds. Each is counted in only one row, however many labels they chose.


class Tally(NamedTuple):
    """What one cell holds."""

    rows: list[Row]
    panel_size: int = 0  # its seats, of which counts and shares have none
    names: tuple[str, ...] = ()  # the voter in each seat, if the cell names them


class Parent(NamedTuple):
    """The votes on the same post in the parent task. Both are 0 if there is no parent, or nobody answered it."""

    no: float = 0  # its NO votes
    voters: float = 0


class ColumnVotes(NamedTuple):
    """A task's votes, and where in its item's cell each stands."""

    votes: Votes
    seats: Ints  # the seat of each row of `votes`, or `NO_SEAT`
    panel_sizes: Ints  # for each item, the number of seats in its cell
    names: Sequence[tuple[str, ...]]  # for each item, the voter in each seat, or () unless the cell names them


class CellReader:
    """Reads the cells of one task in one layout."""

    def __init__(self, task: Task, layout: Layout, reads_thousands: bool = True) -> None:
        """With `reads_thousands`, the counts 1,000 and 1.000 are a thousand. Otherwise they are 1."""
        self.task = task
        self.layout = layout
        self.reads_thousands = reads_thousands
        # The answer that each accepted spelling stands for, by its `label_key`.
        self.answers: dict[str, Answer] = {"unknown": UNKNOWN} if task.hierarchical or task.abstention else {}
        for spelt, column in task.spellings().items():  # a task file may spell the rating 1 as 1.0
            self.answers |= dict.fromkeys([label_text(spelt), spelt], (task.classes[column],))
        self.answers |= dict.fromkeys(map(label_key, task.abstain), ABSTAINED)  # even `none`, which usually means NO

    def parse(self, cell: Any) -> Any:
        """Return what `parse_labels` makes of a cell. The task's own labels stay whole."""
        return parse_labels(cell, self.layout.separator, self.answers)

    def _label(self, label: Any) -> Answer:
        """Return the answer that one parsed label stands for. An unknown label raises a `CellError`."""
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
        """Split a cell into a parsed entry for each seat. Also return the voters' names, which only a mapping gives.

        An entry is None, a label, or a list of labels. `parent_voters` is the post's number of voters in the parent
        task, or 0 if that is not known.
        """
        parsed = self.parse(cell)
        if isinstance(parsed, dict):
            return list(parsed.values()), tuple(parsed)
        if isinstance(parsed, Ballots):
            return parsed, ()
        entries = [] if parsed is None else in_a_list(parsed)
        # Even in a column of votes, a flat list is one annotator's set of labels if the post has only one voter, or if
        # it is written `A;B`, since `|` stands between annotators. It is votes if it has an entry for each voter.
        has_inner_mark = isinstance(cell, str) and ";" in cell and "|" not in cell
        may_be_set = self.task.multi_label and (parent_voters == 1 or has_inner_mark)
        is_one_set = may_be_set and len(entries) not in (0, parent_voters) and list not in map(type, entries)
        if is_one_set or self.layout.holds != "votes":
            return [parsed], ()
        return entries, ()

    def vote_rows(self, cell: Any, parent: Parent) -> Tally:
        """Read a cell of answers. It gives a row for each chosen label and each abstention, and the implied votes."""
        entries, names = self.entries(cell, parent.voters)
        answers = list(map(self._answer, entries))
        abstaining = self._abstaining(answers, parent)
        rows = []
        present = []
        for seat, answer in enumerate(answers):
            if seat in abstaining:
                rows.append(Row(seat, None, votes=0, voters=0))
            else:
                # The voter is counted with the first of their labels.
                rows += [Row(seat, label, votes=1, voters=label == answer[0]) for label in answer]
                present.append(answer)
        return Tally(rows + self._implied_by_parent(present, parent), len(answers), names)

    def _abstaining(self, answers: list[Answer], parent: Parent) -> list[int]:
        """Return the seats that abstain.

        Those are the ABSTAINED answers. Failing any, an UNKNOWN abstains too if the task has `abstention`. In a child
        task, however, it may also be a YES voter's. There, only as many abstain as the cell has more seats than the
        parent has voters; or, without the parent's votes, all of them if nobody gave another answer.
        """
        if ABSTAINED in answers or not self.task.abstention:
            return [seat for seat, answer in enumerate(answers) if answer == ABSTAINED]
        unknown = [seat for seat, answer in enumerate(answers) if answer == UNKNOWN]
        if parent.voters:
            return unknown[: max(len(answers) - round(parent.voters), 0)]
        return unknown if not self.task.hierarchical or len(unknown) == len(answers) else []

    def _implied_by_parent(self, answers: list[Answer], parent: Parent) -> list[Row]:
        """Return the votes of the parent's voters who have no answer among the `answers` of a child task.

        Many files leave a child task blank after a NO. So the missing answers are NO, as far as the parent has NO votes
        that the cell lacks, and the others are UNKNOWN.
        """
        cast = len(answers) - answers.count(NO_ANSWER)
        missing = parent.voters - cast
        # The cell must show that the same panel answered: it has a seat for each voter, or blank seats, or just the
        # YES voters' answers.
        is_same_panel = len(answers) == parent.voters or NO_ANSWER in answers or missing == parent.no
        is_unlabelled = not cast and parent.no < parent.voters  # some said YES, yet the cell has no answer at all
        if missing <= 0 or not is_same_panel or is_unlabelled:
            return []
        no = min(max(parent.no - answers.count((self.task.no_label,)), 0), missing)
        implied = {self.task.no_label: no, None: missing - no}
        return [Row(NO_SEAT, label, count, count) for label, count in implied.items() if count]

    def _number(self, cell: Any) -> float:
        """Read a count, a share or a total. Only in a layout of shares may it be a percentage."""
        text = label_text(cell) if self.layout.holds == "shares" else cell_text(cell).strip()
        value = number(re.sub(r"\D", "", text) if self.reads_thousands and _THOUSANDS.fullmatch(text) else text)
        if not 0 <= value <= MAX_VOTERS:
            raise CellError(f"counts and shares must lie between 0 and {MAX_VOTERS:,}")
        if value % 1 and self.layout.holds == "counts":
            raise CellError(f"the count {text} is no whole number")
        return value

    def _as_mapping(self, cell: Any) -> dict[str, Any]:
        """Parse a cell with all the labels' numbers into a mapping by label, which is empty for a missing cell."""
        parsed = self.parse(cell) or {}
        if isinstance(parsed, str):
            raise CellError(f"{parsed[:60]!r} does not give each label a number")
        if isinstance(parsed, list):  # a share for each class, by its number
            return {str(place): share for place, share in enumerate(parsed)}
        return parsed

    def count_rows(self, cell: Any, total: Any, parent: Parent) -> Tally:
        """Read a cell that maps labels to counts or shares. It gives a row for each label that has votes.

        `total` is the unparsed number of annotators. Where it is missing, the parent's voters take its place.
        """
        # With a column for each label, `Layout.cells` has made the mapping already.
        mapping = cell if self.layout.labels and cell else self._as_mapping(cell)
        values: ByLabel = defaultdict(float)
        for key, value in mapping.items():
            if not is_missing(value):
                answer = self._label(key)
                if answer == ABSTAINED:
                    raise CellError("`abstain` is for single answers. Of counts, leave that label's column out")
                values[answer[0]] += self._number(value)
        if not values:
            return Tally([])
        total = parent.voters if is_missing(total) else self._number(total)
        is_one_side = len(mapping) == 1 and self.task.scheme.binary
        if self.layout.holds == "shares":
            voters = _scale_shares(values, self.task, total, is_one_side)
        else:
            voters = _complete_counts(values, self.task, total, is_one_side, parent)
        rows: list[Row] = []
        for label in (*self.task.classes, None):
            if values[label]:
                rows.append(Row(NO_SEAT, label, values[label], voters=0 if rows else voters))  # all in the first row
        return Tally(rows)


def _fill_up(values: ByLabel, task: Task, whole: float, is_one_side: bool) -> None:
    """Give the rest of the `whole` to NO if `values` lack it, or to YES if they have only NO.

    NO is the task's first class. `is_one_side` says that the cell has a key for only one of a task's two labels.
    """
    no, yes, *_ = task.classes
    rest = max(whole - sum(values.values()), 0)
    if no not in values:
        values[no] = rest
    elif is_one_side:
        values[yes] = rest


def _complete_counts(counts: ByLabel, task: Task, total: float, is_one_side: bool, parent: Parent) -> float:
    """Add the votes that follow from the total or the parent task to `counts`. Return the number of voters.

    `total` is the number of annotators, or 0 if it is not known. `is_one_side` is as in `_fill_up`.
    """
    no, *others = task.classes
    # Here NO is not the rest of the total: the parent gives it, or the labels' voters may overlap.
    if parent.voters or (task.multi_label and any(counts.values())):
        counts.setdefault(no, parent.no)
    whole = max(total, 1) if task.multi_label else total  # a row without any label is one NO at least
    _fill_up(counts, task, whole, is_one_side)
    chosen = [counts[label] for label in others]
    fewest_voters = counts[no] + counts[None] + (max(chosen) if task.multi_label else sum(chosen))
    # Multi-label counts such as 2 and 1 may be from two voters or three. Only 0s and 1s are taken for one voter's.
    needs_total = sum(chosen) > max(chosen) > 1 if task.multi_label else is_one_side
    if needs_total and not total:
        raise CellError("these counts need the number of annotators: pass --count_column total=COLUMN or total=N")
    lowest_sum = 0 if task.hierarchical else total  # a child's or a multi-label task's counts may fall short
    if total and not lowest_sum <= fewest_voters <= total:
        raise CellError(f"the counts make {fewest_voters:g} votes, but there are {total:g} annotators")
    if not task.multi_label:  # in a child task, the voters who are left over said YES without a label
        counts[None] += max(total - fewest_voters, 0)
    return total or fewest_voters


def _scale_shares(shares: ByLabel, task: Task, total: float, is_one_side: bool) -> float:
    """Turn `shares`, in place, into the votes of `total` annotators, and return the number of voters.

    If `total` is 0, which means unknown, they stay shares, and together weigh as much as one vote. `is_one_side` is as
    in `_fill_up`.
    """
    if not task.multi_label:
        _fill_up(shares, task, 1, is_one_side)
    values = np.array(list(shares.values()))
    # The margins allow for shares that were rounded to two decimals.
    if values.max() > 1.001 or not values.any() or (not task.multi_label and abs(values.sum() - 1) > 0.021):
        raise CellError(f"the shares {values.round(3).tolist()} must lie between 0 and 1, and sum to 1")
    voters = answered = round(total) or 1
    if task.hierarchical:
        # The shares leave out UNKNOWN: fifths from a panel of six mean that one YES voter gave no label. So those who
        # answered are the largest number of voters for which every share is a whole number of votes.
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
    layout: Layout,
    totals: Sequence[Any],
) -> ColumnVotes:
    """Read a task's votes. They have no annotators yet, which the caller can add by their seats.

    Args:
        task: The task.
        cells: One cell for each item.
        parent: The gold of the parent task on the same items, if that was read.
        place: Says where an item is, for messages.
        layout: Says what the cells hold.
        totals: Each item's number of annotators, or None where it is not given. Only counts and shares use it.
    """
    # A count such as 0.000 shows that the column has three decimals, so that its 1.000 is no thousand.
    reads_thousands = layout.holds == "counts" and not any(re.search(r"\b0[.,]00", repr(cell)) for cell in cells)
    reader = CellReader(task, layout, reads_thousands)
    parents = [Parent()] * len(cells)
    if parent is not None:
        parents = list(map(Parent, parent.counts[:, 0].round().tolist(), parent.voters.tolist()))
    # Few patterns of votes occur, so each is read once. Its `Tally` is kept with the rows as an array of (rows, 4).
    by_pattern: dict[tuple[object, ...], tuple[Objects, int, tuple[str, ...]]] = {}
    by_item = []
    for item, (cell, in_parent, total) in enumerate(zip(cells, parents, totals, strict=True)):
        pattern = (repr(cell), type(cell), in_parent, repr(total))  # `Ballots` have the repr of a list
        if pattern not in by_pattern:
            try:
                if layout.holds in ("counts", "shares"):
                    tally = reader.count_rows(cell, total, in_parent)
                else:
                    tally = reader.vote_rows(cell, in_parent)
            except CellError as error:
                raise SixvotesError(f"{place(item)}: {error}.") from None
            block = np.array(tally.rows, dtype=object).reshape(-1, len(Row._fields))
            by_pattern[pattern] = block, tally.panel_size, tally.names
        by_item.append(by_pattern[pattern])
    blocks, panel_sizes, names = zip(*by_item, strict=True)
    items = np.repeat(np.arange(len(cells)), list(map(len, blocks)))
    seat, label, count, voters = np.concatenate(blocks).T
    votes = Votes.of(items, task=task.name, label=label, count=count, voters=voters)
    return ColumnVotes(votes, seat.astype(np.int64), np.array(panel_sizes), names)
