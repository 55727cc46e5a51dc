"""What one cell says: each annotator's choice, or each label's count or share. Nothing in a cell is evaluated."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ...metrics.scheme import MAX_PANEL_SIZE, Floats
from ..reading.table import cell_text, is_blank
from ..tasks import Task, label_key

MAX_CELL_NESTING = 8
MISSING_WORDS = ("", "na", "n/a", "nan", "null", "<na>", "#n/a")

_TOKEN = re.compile(
    r"""(?P<open>(?:\b(?:array|list|c))?[\[({])|(?P<close>[\])}])|(?P<colon>:)|dtype=[^)]*|[\s,;]+"""
    r"""|'(?P<single>(?:[^'\\]|\\.)*)'|"(?P<double>(?:[^"\\]|\\.)*)"|(?P<bare>[^\[\](){},;:'"]+)|(?P<stray>.)""",
    re.DOTALL,
)
_FLOAT = re.compile(r"-?\d{1,15}\.0+|-?\d(\.\d+)?[eE][+-]0\d")
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
MAX_VOTERS = 100_000
SMALL_PANEL = 12
TWO_DECIMALS = 0.0051  # how far a share that was rounded may be from the true one
Choice = tuple[int, ...]  # one annotator's classes; empty for UNKNOWN
ABSTAINED: Choice = (-1,)  # an answer that the task lists under `abstain`


class Ballots(list[Any]):
    """Cells known to be one per annotator. An empty one holds no vote."""

    __slots__ = ()


class CellError(ValueError):
    """What is wrong with one cell. The caller adds where it is."""


def unpack(cell: Any) -> Any:
    """A list or mapping written as Python, numpy, R or JSON print it; any other cell as it is."""
    if not isinstance(cell, str) or not re.match(r"\s*(?:array|list|c)?[\[({]", cell):
        return cell
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", cell.translate(_STRAIGHT_QUOTES))
    stack: list[list[Any]] = [[]]
    is_mapping = [False]
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup
        if kind == "open":
            if len(stack) > MAX_CELL_NESTING:
                raise CellError(f"lists are nested more than {MAX_CELL_NESTING} deep")
            stack.append([])
            is_mapping.append(False)
        elif kind == "close" and len(stack) > 1:
            parts = stack.pop()
            # numpy prints a list inside the brackets of `array(...)`.
            is_array = token[0] == ")" and "array(" in text and len(parts) == 1 and isinstance(parts[0], list)
            listed = parts[0] if is_array else parts
            stack[-1].append(_as_mapping(parts, cell) if is_mapping.pop() else listed)
        elif kind == "colon":
            is_mapping[-1] = True
        elif kind in ("single", "double", "bare"):
            stack[-1].append(_scalar(token[kind], is_quoted=kind != "bare"))
        elif kind is not None:
            stack.append([])
            break
    if len(stack) != 1 or len(stack[0]) != 1:
        raise CellError(f"{cell[:60]!r} is not a complete list; it may have been cut off")
    return stack[0][0]


def _as_mapping(parts: list[Any], cell: str) -> dict[str, Any]:
    if len(parts) % 2:
        raise CellError(f"{cell[:60]!r} has a key without a value")
    return dict(zip(map(str, parts[::2]), parts[1::2], strict=True))


def _scalar(text: str, is_quoted: bool) -> str | None:
    if is_quoted:
        return re.sub(r"\\(['\"\\])", r"\1", text)
    return None if text.strip() == "None" else text.strip()


def in_a_list(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [cell]


def is_missing(cell: Any) -> bool:
    return is_blank(cell) or (isinstance(cell, str) and cell.strip().lower() in MISSING_WORDS)


def label_text(cell: Any) -> str:
    """pandas writes the rating 1 as 1.0, and numpy as 1.0e+00."""
    text = unicodedata.normalize("NFKC", cell_text(cell)).strip()
    is_whole = text[-1:].isdigit() and _FLOAT.fullmatch(text) and float(text).is_integer()
    return str(int(float(text))) if is_whole else text


def number(cell: Any) -> float:
    """A count or a share, with a decimal point or a decimal comma."""
    try:
        if isinstance(cell, bool | list | dict):
            raise ValueError
        return float(cell if isinstance(cell, int | float) else cell_text(cell).replace(",", "."))
    except (ValueError, OverflowError):
        raise CellError(f"{str(cell)[:40]!r} is not a number") from None


def is_number(cell: Any) -> bool:
    return (type(cell) in (int, float) and abs(cell) < 1e300) or (
        isinstance(cell, str) and bool(re.fullmatch(r"\s*-?\d+(\.\d*)?([eE][+-]?\d+)?\s*", cell))
    )


def is_share(label: str) -> bool:
    try:
        return 0 <= number(label) <= 1
    except CellError:
        return False


@dataclass
class Counts:
    """Votes or shares per label, and the number of annotators if it is given."""

    by_label: dict[str, Any]
    total: Any = None
    are_shares: bool = False  # the column holds shares, so 1.0 is everyone and not one vote

    def numbers(self) -> dict[str, float]:
        return {label: number(cell) for label, cell in self.by_label.items() if not is_missing(cell)}


class Row(NamedTuple):
    """One row of `Votes`, before its item is known."""

    seat: int  # the voter's place in the cell, or -1 for a count
    label: str | None
    votes: float
    voters: float


class VoteReader:
    def __init__(self, task: Task) -> None:
        self.task = task
        spellings = task.spellings()  # a task file may spell the rating 1 as 1.0
        self._spellings = {label_text(spelt): index for spelt, index in spellings.items()} | spellings
        self._spellings |= dict.fromkeys(map(label_key, task.abstain), ABSTAINED[0])

    def _knows(self, text: str) -> bool:
        return label_key(text) in self._spellings

    def parts(self, cell: Any, expected: int = 0) -> Any:
        """A cell as a list if it holds several labels. A label's own commas and brackets stay."""
        if isinstance(cell, str) and self._knows(cell):
            return cell
        if not isinstance(unpacked := unpack(cell), str) or unpacked is not cell:
            return self._ticked_labels(unpacked)
        splits = [cell.strip().split(mark) for mark in ("|", ";", ",", "\n") if mark in cell.strip()]
        for mark in (None, "/", "_", "+", "#") if not splits else ():  # these also occur inside labels
            if len(words := cell.split(mark)) > 1 and all(self._knows(label_text(word)) for word in words):
                return words
        return next((parts for parts in splits if len(parts) == expected), splits[0] if splits else cell)

    def _ticked_labels(self, cell: Any) -> Any:
        """A list such as [0, 1, 1] has a place for each label of a multi-label task. Other cells stay as they are."""
        labels = self.task.labels
        if not self.task.multi_label or type(cell) is not list or len(cell) != len(labels) or self._knows("1"):
            return cell
        ticks = list(map(label_text, cell))
        is_ticked = [tick == "1" for tick in ticks]
        return list(compress(labels, is_ticked)) if set(ticks) <= {"0", "1"} else cell

    def label(self, cell: Any) -> Choice | None:
        if isinstance(cell, list | dict):
            raise CellError("the votes are nested too deeply")
        key = label_key(label_text(cell))
        if key in self._spellings:
            return (self._spellings[key],)
        if is_missing(cell):
            return None
        if key == "unknown" and (self.task.hierarchical or self.task.abstention):
            return ()
        raise CellError(
            f"unknown label {cell_text(cell)[:60]!r}; {self.task.name} has {', '.join(self.task.classes[:12])}. "
            "Correct it, or list it in a --tasks_file, under `labels`, or under `abstain` if it is no vote"
        )

    def choice(self, cell: Any) -> Choice | None:
        """One annotator's answer; None if there is none."""
        cell = self.parts(cell)
        if not isinstance(cell, list):
            return self.label(cell)
        if not cell:
            return (0,) if self.task.multi_label else None
        labels = [label for part in cell if (label := self.label(part)) is not None]
        chosen = tuple(sorted({index for label in labels for index in label}))
        if ABSTAINED[0] in chosen:
            return ABSTAINED
        if len(chosen) > 1 and (not self.task.multi_label or 0 in chosen):
            raise CellError(f"one annotator cannot choose {' and '.join(self.task.classes[i] for i in chosen)}")
        return chosen if labels else None

    def ballots(self, cell: Any, expected: int = 0) -> list[Choice | None] | Counts:
        """`expected` is the number of annotators of the parent task, if known."""
        cell = self.parts(cell, expected)
        if isinstance(cell, Counts):
            return cell
        if isinstance(cell, dict):
            if any(self._knows(key) and not key.isdigit() for key in cell) or self._are_counts(cell):
                return Counts(cell)
            cell = Ballots(cell.values())  # keyed by annotator
        if not isinstance(cell, list) or (self.task.multi_label and self._is_one_answer(cell, expected)):
            return [self.choice(cell)]
        return [self.choice(part) for part in cell]

    def _are_counts(self, cell: dict[str, Any]) -> bool:
        """Keys such as 0 and 1 may be labels or annotators."""
        return all(map(self._knows, cell)) and all(re.fullmatch(r"[\d.e-]+", cell_text(x)) for x in cell.values())

    def _is_one_answer(self, cell: list[Any], expected: int) -> bool:
        """A flat list in a multi-label task is one label set, unless it can only be one label per annotator."""
        if not cell:
            return not expected and not isinstance(cell, Ballots)
        if isinstance(cell, Ballots) or len(cell) == expected or any(isinstance(part, list) for part in cell):
            return False
        choices = [self.choice(part) for part in cell]
        return len(set(choices)) == len(choices) and (0,) not in choices

    def tally(self, cell: Any, parent_no: float = 0, parent_voters: float = 0) -> tuple[list[Row], int]:
        """The cell's votes, and how many seats it has."""
        classes, ballots = self.task.classes, self.ballots(cell, round(parent_voters))
        if isinstance(ballots, Counts):
            counts = np.zeros(len(classes))
            unknown, voters = self._from_counts(ballots, counts, parent_no, parent_voters)
            given = [pair for pair in zip([*classes, None], [*counts, unknown], strict=True) if pair[1]]
            return [Row(-1, *pair, voters * (place == 0)) for place, pair in enumerate(given)], -1
        seats, declared = len(ballots), [seat for seat, choice in enumerate(ballots) if choice == ABSTAINED]
        absent = declared or self._abstaining(ballots, parent_voters)
        rows = [
            Row(seat, label, seat not in absent, place == 0 and seat not in absent)
            for seat, choice in enumerate(ballots)
            if choice is not None
            for place, label in enumerate([classes[index] for index in choice if index >= 0] or [None])
        ]
        ballots = [choice for seat, choice in enumerate(ballots) if seat not in absent]
        # Many files leave a child task blank after a NO. A blank after a YES is an UNKNOWN.
        cast = len(ballots) - ballots.count(None)
        unfilled = len(ballots) == parent_voters or None in ballots or cast == parent_voters - parent_no
        if unfilled and cast < parent_voters and (cast or parent_no == parent_voters):
            no = min(max(parent_no - ballots.count((0,)), 0), parent_voters - cast)
            rows += [Row(-1, label, n, n) for label, n in ((classes[0], no), (None, parent_voters - cast - no)) if n]
        return rows, seats

    def _abstaining(self, ballots: list[Choice | None], parent_voters: float) -> list[int]:
        """In a child task, the other UNKNOWN answers are those of YES voters."""
        unknown = [seat for seat, choice in enumerate(ballots) if choice == () and self.task.abstention]
        if not self.task.hierarchical or len(unknown) == len(ballots) > parent_voters == 0:
            return unknown
        return unknown[: max(len(ballots) - round(parent_voters), 0)] if parent_voters else []

    def _from_counts(
        self, given: Counts, counts: Floats, parent_no: float, parent_voters: float
    ) -> tuple[float, float]:
        """Fill `counts`, and return the UNKNOWN votes and the voters."""
        values = given.numbers()
        total = parent_voters if is_missing(given.total) else number(given.total)
        if not all(0 <= value <= MAX_VOTERS for value in (total, *values.values())):
            raise CellError(f"counts and shares must lie between 0 and {MAX_VOTERS:,}")
        if not values:
            return 0, 0
        unknown, has_no = self._add_up(values, counts)
        are_shares = given.are_shares or (counts % 1).any()
        if has_no and len(given.by_label) == 1 and self.task.scheme.binary:  # a lone column for the harmless label
            counts[1] = max((1 if are_shares else total) - counts[0], 0)
        if are_shares:
            return self._from_shares(counts, has_no, round(total))
        if not has_no:
            counts[0] = parent_no if parent_voters else self._implied_no_votes(counts, unknown, total)
        least = counts[0] + unknown + (counts[1:].max() if self.task.multi_label else counts[1:].sum())
        if self.task.multi_label and not total and counts[1:].sum() > counts[1:].max() > 1:
            raise CellError("counts of several labels need the number of annotators: pass --count_column total=COLUMN")
        if total and (least > total or (least < total and not self.task.hierarchical)):
            raise CellError(f"the counts make {least:g} votes, but there are {total:g} annotators")
        return (unknown if self.task.multi_label else unknown + max(total - least, 0)), total or least

    def _add_up(self, values: dict[str, float], counts: Floats) -> tuple[float, bool]:
        """Add each label's value to `counts`. Return the UNKNOWN votes, and whether the first label was given."""
        unknown, has_no = 0.0, False
        for label, value in values.items():
            choice = self.label(label)
            if choice == ABSTAINED:
                raise CellError("`abstain` is for single answers. Of counts, leave that label's column out")
            if choice:
                counts[choice[0]] += value
                has_no |= choice[0] == 0
            else:
                unknown += value
        return unknown, has_no

    def _implied_no_votes(self, counts: Floats, unknown: float, total: float) -> float:
        if self.task.multi_label:
            return 0 if counts.any() else total or 1
        return float(max(total - counts.sum() - unknown, 0))

    def _from_shares(self, shares: Floats, has_no: bool, total: int) -> tuple[float, float]:
        """Scale shares, in place, to the votes that would give them."""
        if not has_no and not self.task.multi_label:
            shares[0] = max(1 - shares.sum(), 0)
        if shares.max() > 1.001 or not shares.any() or (not self.task.multi_label and abs(shares.sum() - 1) > 0.021):
            raise CellError(f"the shares {shares.round(3).tolist()} must lie between 0 and 1, and sum to 1")
        panel = total or self.task.scheme.panel_size
        answered = _voters_behind(shares, panel)
        shares *= answered
        # Fifths from a panel of six mean that one YES voter answered UNKNOWN.
        unknown = max(panel - answered, 0) if self.task.hierarchical else 0
        return unknown, answered + unknown


def _voters_behind(shares: Floats, panel: int) -> int:
    """Return the number of voters, nearest below the panel's or else above it, that could give these shares."""
    has_two_decimals = np.abs(shares - shares.round(2)).max() <= 1e-9
    sizes: list[int] = [*range(panel, 0, -1), *range(panel + 1, MAX_PANEL_SIZE + 1)]
    for size in sizes:
        misfit = np.abs(shares - np.round(shares * size) / size).max()
        if size <= max(panel, SMALL_PANEL) and misfit <= TWO_DECIMALS:
            return size
        # Two decimals fit some large panel by chance, so such a panel needs more, and an exact fit.
        if misfit <= 1e-5 and not has_two_decimals:
            return size
    return panel
