"""Every way in which a panel can vote, the chance of each, and the questions that can be asked about it."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np
import scipy  # which loads its slow parts on first use

from .annotators import AnnotatorTables, by_panel
from .forecast import Forecast
from .scheme import Bools, Floats, Ints, Scheme

MAX_OUTCOMES = 50_000  # thirty annotators with five labels
_BLOCK_CELLS = 500_000

Outcomes = tuple[Ints, Floats, Floats]  # some posts' rows, [outcome, label] counts, and [post, outcome] chances


class TooManyOutcomesError(ValueError):
    pass


@cache
def _outcome_numbers(voters: int, labels: int) -> dict[tuple[int, ...], int]:
    """Number the outcomes, each of which is written as its sorted votes."""
    if comb(voters + labels - 1, voters) > MAX_OUTCOMES:
        raise TooManyOutcomesError(
            f"{voters} annotators with {labels} labels can vote in more than {MAX_OUTCOMES:,} ways, the limit"
        )
    return {votes: place for place, votes in enumerate(combinations_with_replacement(range(labels), voters))}


@cache
def all_counts(voters: int, labels: int) -> Floats:
    return np.asarray(np.eye(labels)[np.array(list(_outcome_numbers(voters, labels)))].sum(axis=1))


@cache
def _after_one_more(voters: int, labels: int) -> Ints:
    """Return [label, outcome]: the new outcome after one more vote for the label."""
    before, after = _outcome_numbers(voters, labels), _outcome_numbers(voters + 1, labels)
    return np.array([[after[tuple(sorted((*votes, label)))] for votes in before] for label in range(labels)])


def _chances_by_level(panel: Floats) -> Floats:
    chances, labels = np.ones((panel.shape[1], 1)), panel.shape[2]
    for voters, table in enumerate(panel):
        before, chances = chances, np.zeros((len(chances), len(_outcome_numbers(voters + 1, labels))))
        for label, places in enumerate(_after_one_more(voters, labels)):
            chances[:, places] += before * table[:, label, None]
    return chances


def _chances_without_levels(forecast: Forecast, scheme: Scheme, counts: Floats) -> Floats:
    """Return each outcome's chance, if the number of YES votes comes first and those voters choose independently."""
    chosen, yes = counts[:, 1:], counts[:, 1:].sum(axis=1)
    orders = scipy.special.gammaln(yes + 1) - scipy.special.gammaln(chosen + 1).sum(axis=1)
    given_yes = np.exp(orders + np.log(forecast.choices(scheme)) @ chosen.T)
    return np.asarray(forecast.panel_votes(int(counts[0].sum()))[:, yes.astype(int)] * given_yes)


def outcomes(forecast: Forecast, scheme: Scheme, tables: AnnotatorTables | None) -> Iterator[Outcomes]:
    """Yield the outcomes of a single-label task and their chances for each post's panel, some posts at a time."""
    for names, rows in by_panel(forecast.panels, len(forecast.shares)):
        panel = tables.panel(names, scheme.panel_size) if tables else None
        if panel is not None:
            size = len(panel)
        elif len(names) > 1:
            size = len(names)
        else:
            size = scheme.panel_size
        counts = all_counts(size, len(scheme.classes))
        by_level = None if panel is None else _chances_by_level(panel)
        for block in np.array_split(rows, -(-len(rows) * len(counts) // _BLOCK_CELLS)):
            part = forecast.take(block)
            if part.levels is None or by_level is None:
                yield block, counts, _chances_without_levels(part, scheme, counts)
            else:
                yield block, counts, part.levels @ by_level


def _yes_or_no(yes: Bools) -> Bools:
    return np.column_stack([~yes, yes])


def _commonest(counts: Floats) -> Bools:
    """Mark the leading label. Where two labels lead, GerMS-Detect accepts any label that has a vote."""
    leading = counts == counts.max(axis=1, keepdims=True)
    return np.where(leading.sum(axis=1, keepdims=True) > 1, counts > 0, leading)


def sides(counts: Floats) -> Floats:
    """Count the NO and the YES votes. Any label but the first is a YES."""
    return np.column_stack([counts[:, 0], counts[:, 1:].sum(axis=1)])


# From counts of votes to the answers that are right, of NO and YES or else of the labels.
QUESTIONS: dict[str, Callable[[Floats], Bools]] = {
    "any": lambda counts: _yes_or_no(sides(counts)[:, 1] > 0),
    "majority": lambda counts: sides(counts) >= sides(counts)[:, ::-1],
    "all": lambda counts: _yes_or_no(counts[:, 0] == 0),
    "split": lambda counts: _yes_or_no(sides(counts).min(axis=1) > 0),
    "commonest": _commonest,
}


def gold_if_answered(right: Bools) -> Bools:
    """Return [row, answer, gold]. A right answer is the gold, and a wrong one counts against the first right one."""
    same = np.eye(right.shape[1], dtype=bool)
    return np.where(right[:, :, None], same, same[right.argmax(axis=1)][:, None, :])
