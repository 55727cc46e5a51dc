"""Every way in which a panel can vote, and the answers with the best expected macro-F1 or Jensen-Shannon distance."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np
import scipy  # which loads its slow parts on first use

from .forecast import AnnotatorTables, Forecast, by_panel
from .scheme import Bools, Floats, Ints, Scheme

MAX_OUTCOMES = 50_000  # thirty annotators with five labels
_BLOCK_CELLS = 500_000
_CANDIDATES = 256  # so many of the likeliest outcomes are tried as a post's shares
_DESCENT_STEPS = 40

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


def _tallies(gold: Floats) -> Floats:
    """Return [post, answer, part, class]: what the answer adds to the numerator and denominator of a class's F1."""
    given = np.eye(gold.shape[1])
    return np.stack([2 * gold * given, gold + given], axis=2)


def _macro_f1_of_totals(totals: Floats) -> Floats:
    """Average F1 over the classes. As in scikit-learn, a class that is neither given nor gold is left out."""
    right, size = totals[..., 0, :], totals[..., 1, :]
    return np.asarray((right / np.maximum(size, 1e-9)).sum(axis=-1) / (size > 1e-9).sum(axis=-1))


def macro_f1(answers: Ints, gold: Floats) -> float:
    """Score the answers. `gold[post, answer, class]` is the chance that the class is gold, given that answer."""
    return float(_macro_f1_of_totals(_tallies(gold)[np.arange(len(gold)), answers].sum(axis=0)))


def best_answers(gold: Floats) -> Ints:
    """Search for the answers with the highest macro-F1.

    A rare class is given at a lower chance than a common one: in a yes-or-no question, from about half its F1 on. The
    search climbs from the likeliest answers, and from each constant answer, and keeps the best that it reaches.
    """
    tallies = _tallies(gold)
    likeliest = np.einsum("pcc->pc", gold).argmax(axis=1)
    starts = [likeliest, *(np.full(len(gold), answer) for answer in range(gold.shape[1]))]
    return max((_climb(start, tallies) for start in starts), key=lambda answers: macro_f1(answers, gold))


def _climb(answers: Ints, tallies: Floats) -> Ints:
    posts = np.arange(len(answers))
    while True:
        current = tallies[posts, answers]
        totals, changes = current.sum(axis=0), tallies - current[:, None]
        gains = _macro_f1_of_totals(totals + changes) - _macro_f1_of_totals(totals)
        if gains.max() < 1e-12:
            return answers
        # Each post's best change, the most gainful first, for as many posts as gives the most.
        targets, order = gains.argmax(axis=1), np.argsort(-gains.max(axis=1), kind="stable")
        changed = order[: _macro_f1_of_totals(totals + changes[order, targets[order]].cumsum(axis=0)).argmax() + 1]
        answers[changed] = targets[changed]


def js_distance(one: Floats, other: Floats) -> Floats:
    """Return the Jensen-Shannon distance in base 2 between shares along the last axis."""
    divergence = (
        scipy.special.entr((one + other) / 2).sum(axis=-1)
        - (scipy.special.entr(one).sum(axis=-1) + scipy.special.entr(other).sum(axis=-1)) / 2
    )
    return np.asarray(np.sqrt(np.maximum(divergence, 0) / np.log(2)))


def _descend(shares: Floats, golds: Floats, chances: Floats) -> Floats:
    """Run Weiszfeld's iteration for a median: each step goes towards a centroid in which near golds weigh more."""
    for _ in range(_DESCENT_STEPS):
        weights = chances / np.maximum(js_distance(shares[:, None], golds), 1e-9)
        middles = np.log(np.maximum(shares[:, None] + golds, 1e-300))
        shares = np.exp(np.einsum("pg,pgl->pl", weights / weights.sum(axis=1, keepdims=True), middles))
        shares /= shares.sum(axis=1, keepdims=True)
    return shares


def nearest_shares(counts: Floats, chances: Floats) -> Floats:
    """Find each post's best shares. `chances[post, outcome]` is the chance of the votes `counts[outcome]`.

    The distance has a sharp point at each outcome, which descent does not reach, so the outcomes are tried too.
    """
    golds, place = np.unique(counts / counts.sum(axis=1, keepdims=True), axis=0, return_inverse=True)
    merged = np.zeros((len(golds), len(chances)))
    np.add.at(merged, place.ravel(), chances.T)
    chances = merged.T
    likeliest = np.argsort(-chances, axis=1, kind="stable")[:, :_CANDIDATES]
    costs = np.zeros(chances.shape)
    for gold in np.unique(likeliest):
        costs[:, gold] = chances @ js_distance(golds[gold], golds)
    best = np.take_along_axis(likeliest, np.take_along_axis(costs, likeliest, 1).argmin(axis=1)[:, None], 1)[:, 0]
    mean = chances @ golds
    starts = mean, 0.9 * golds[best] + 0.1 * mean
    options = np.stack([golds[best], *(_descend(start, golds, chances) for start in starts)])
    expected = np.stack([(chances * js_distance(option[:, None], golds)).sum(axis=1) for option in options])
    return np.asarray(options[expected.argmin(axis=0), np.arange(len(chances))])
