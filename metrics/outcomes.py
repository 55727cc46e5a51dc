"""Every way in which a panel can vote, and the answers with the best expected macro-F1 or Jensen-Shannon distance.

An **outcome** is a number of votes for each label, whoever gave them, and `counts` are outcomes as [outcomes, labels].
Here the labels are all of a task's classes, with NO first. `forecast.py` explains panels, levels and tables.

The file has three parts:

1. `outcomes` turns a forecast into the chance of each outcome.
2. `QUESTIONS` are what the shared task GerMS-Detect asks about an outcome, such as whether anyone says YES.
   `best_answers` answers such a question for the best macro-F1.
3. `nearest_shares` finds the shares with the lowest expected distance to the outcome's.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations_with_replacement
from math import ceil, comb

import numpy as np
import scipy  # which loads its slow parts on first use

from .forecast import AnnotatorTables, Forecast, by_panel
from .scheme import Bools, Floats, Ints, Scheme

MAX_OUTCOMES = 50_000  # thirty annotators with five labels
_BLOCK_CELLS = 500_000  # posts are taken in blocks, so that a table of [posts, outcomes] stays about this small
_CANDIDATES = 256  # so many of the likeliest outcomes are tried as a post's shares
_DESCENT_STEPS = 40

Outcomes = tuple[Ints, Floats, Floats]  # some posts' rows, [outcomes, labels] votes, and [posts, outcomes] chances


class TooManyOutcomesError(ValueError):
    pass


@cache
def _outcome_numbers(voters: int, labels: int) -> dict[tuple[int, ...], int]:
    """Number the outcomes. Each is written as its sorted votes, so (0, 0, 2) is two votes for label 0 and one for 2.

    Every axis of outcomes in this file has this order.
    """
    if comb(voters + labels - 1, voters) > MAX_OUTCOMES:
        raise TooManyOutcomesError(
            f"{voters} annotators with {labels} labels can vote in more than {MAX_OUTCOMES:,} ways, the limit"
        )
    return {votes: place for place, votes in enumerate(combinations_with_replacement(range(labels), voters))}


@cache
def all_counts(voters: int, labels: int) -> Floats:
    """Return [outcomes, labels]: the votes for each label. With two labels, row k has k votes for the second.

    The array is cached, so it must not be changed.
    """
    votes = np.array(list(_outcome_numbers(voters, labels)))
    return np.asarray(np.eye(labels)[votes].sum(axis=1))


@cache
def _after_one_more(voters: int, labels: int) -> Ints:
    """Return [labels, outcomes]: the number of the outcome, among `voters + 1`, after one more vote for the label."""
    before = _outcome_numbers(voters, labels)
    after = _outcome_numbers(voters + 1, labels)
    by_label = []
    for label in range(labels):
        by_label.append([after[tuple(sorted((*votes, label)))] for votes in before])
    return np.array(by_label)


def _chances_by_level(panel: Floats) -> Floats:
    """From a panel's [voters, levels, labels] tables, return [levels, outcomes] chances. Voters join one by one."""
    _, levels, labels = panel.shape
    chances = np.ones((levels, 1))
    for voters, table in enumerate(panel):
        with_voter = np.zeros((levels, len(_outcome_numbers(voters + 1, labels))))
        for label, new_outcomes in enumerate(_after_one_more(voters, labels)):
            with_voter[:, new_outcomes] += chances * table[:, label, None]
        chances = with_voter
    return chances


def _chances_without_levels(forecast: Forecast, scheme: Scheme, counts: Floats) -> Floats:
    """Return [posts, outcomes] chances, if the number of YES votes comes first and those voters pick independently."""
    picks = counts[:, 1:]
    yes_voters = picks.sum(axis=1)
    log_orders = scipy.special.gammaln(yes_voters + 1) - scipy.special.gammaln(picks + 1).sum(axis=1)
    multinomial = np.exp(log_orders + np.log(forecast.choices(scheme)) @ picks.T)
    votes = forecast.panel_votes(int(counts[0].sum()))
    return np.asarray(votes[:, yes_voters.astype(int)] * multinomial)


def outcomes(forecast: Forecast, scheme: Scheme, tables: AnnotatorTables | None) -> Iterator[Outcomes]:
    """Yield the outcomes of a single-label task and their chances, for a block of posts with one panel at a time.

    The blocks are not in the posts' order. `tables` are the annotator model's, and None for any other model, which
    takes from a panel's names only their number.
    """
    for names, rows in by_panel(forecast.panels, len(forecast.shares)):
        size = len(names) if len(names) > 1 else scheme.panel_size  # a lone name may be no annotator's
        if tables:
            panel = tables.panel(names, scheme.panel_size)
            size = len(panel)
        counts = all_counts(size, len(scheme.classes))  # refuses too large a panel, before the slow step
        by_level = _chances_by_level(panel) if tables else None
        for block in np.array_split(rows, ceil(len(rows) * len(counts) / _BLOCK_CELLS)):
            part = forecast.take(block)
            if part.levels is None or by_level is None:
                yield block, counts, _chances_without_levels(part, scheme, counts)
            else:
                yield block, counts, part.levels @ by_level


def _yes_or_no(yes: Bools) -> Bools:
    return np.column_stack([~yes, yes])


def _commonest(counts: Floats) -> Bools:
    """Mark the leading label. Where several lead, GerMS-Detect accepts any label that has a vote."""
    leading = counts == counts.max(axis=1, keepdims=True)
    return np.where(leading.sum(axis=1, keepdims=True) > 1, counts > 0, leading)


def sides(counts: Floats) -> Floats:
    """From [rows, labels] votes, return [rows, 2]: the NO and the YES votes. Any label but the first is a YES."""
    return np.column_stack([counts[:, 0], counts[:, 1:].sum(axis=1)])


def _any_yes(counts: Floats) -> Bools:
    return _yes_or_no(counts[:, 1:].sum(axis=1) > 0)


def _all_yes(counts: Floats) -> Bools:
    return _yes_or_no(counts[:, 0] == 0)


def _split(counts: Floats) -> Bools:
    return _yes_or_no(sides(counts).min(axis=1) > 0)


def _majority(counts: Floats) -> Bools:
    """In a tie, both answers are right."""
    no, yes = sides(counts).T
    return np.column_stack([no >= yes, yes >= no])


# Each takes [rows, labels] votes, and marks the right answers in [rows, answers]. There may be several. The answers to
# `commonest` are the labels, and those to the others are NO and YES.
QUESTIONS: dict[str, Callable[[Floats], Bools]] = {
    "any": _any_yes,
    "majority": _majority,
    "all": _all_yes,
    "split": _split,
    "commonest": _commonest,
}


def gold_if_answered(right: Bools) -> Bools:
    """Return [rows, answers, classes]: for each answer that could be given, the one class that then counts as gold.

    `right` is the result of one of the QUESTIONS, whose possible answers are also the classes. A right answer is its
    own gold, and a wrong one counts against the first right one.
    """
    one_hot = np.eye(right.shape[1], dtype=bool)
    first_right = one_hot[right.argmax(axis=1)]
    return np.where(right[:, :, None], one_hot, first_right[:, None, :])


def _tallies(gold: Floats) -> Floats:
    """Return [posts, answers, 2, classes]: what the answer adds to the numerator and denominator of a class's F1.

    That F1 is 2 * hits / (gold + given). `gold` is as in `macro_f1`.
    """
    given = np.eye(gold.shape[1])
    return np.stack([2 * gold * given, gold + given], axis=2)


def _macro_f1_of_totals(totals: Floats) -> Floats:
    """Average F1 over the classes, from [..., 2, classes] sums of `_tallies`.

    As in scikit-learn, a class that is neither given nor gold is left out.
    """
    numerator, denominator = np.moveaxis(totals, -2, 0)
    f1 = numerator / np.maximum(denominator, 1e-9)
    return np.asarray(f1.sum(axis=-1) / (denominator > 1e-9).sum(axis=-1))


def macro_f1(answers: Ints, gold: Floats) -> float:
    """Score the `answers` [posts], which are numbers of classes.

    `gold` is [posts, answers, classes]: the result of `gold_if_answered`, or its expected value over the outcomes.
    """
    tallies = _tallies(gold)[np.arange(len(gold)), answers]
    return float(_macro_f1_of_totals(tallies.sum(axis=0)))


def best_answers(gold: Floats) -> Ints:
    """Search for the answer to each post that gives the highest macro-F1. `gold` is as in `macro_f1`.

    A rare class is given at a lower chance than a common one: in a yes-or-no question, from about half its F1 on. The
    search climbs from the likeliest answers, and from each constant answer, and keeps the best that it reaches.
    """
    tallies = _tallies(gold)
    likeliest = gold.diagonal(axis1=1, axis2=2).argmax(axis=1)
    constants = [np.full(len(gold), answer) for answer in range(gold.shape[1])]
    peaks = [_climb(start, tallies) for start in (likeliest, *constants)]
    return max(peaks, key=lambda answers: macro_f1(answers, gold))


def _climb(answers: Ints, tallies: Floats) -> Ints:
    """Change the answers, in place, until no single change raises their macro-F1."""
    posts = np.arange(len(answers))
    while True:
        current = tallies[posts, answers]
        totals = current.sum(axis=0)
        changes = tallies - current[:, None]
        gains = _macro_f1_of_totals(totals + changes) - _macro_f1_of_totals(totals)  # [posts, answers]
        if gains.max() < 1e-12:
            return answers
        # Rank each post's best change by its gain. Then make the first few together: as many as give the best F1.
        targets = gains.argmax(axis=1)
        order = np.argsort(-gains.max(axis=1), kind="stable")
        running_f1 = _macro_f1_of_totals(totals + changes[order, targets[order]].cumsum(axis=0))
        changed = order[: running_f1.argmax() + 1]
        answers[changed] = targets[changed]


def js_distance(one: Floats, other: Floats) -> Floats:
    """Return the Jensen-Shannon distance in base 2 between shares along the last axis. The other axes broadcast."""

    def entropy(shares: Floats) -> Floats:
        return np.asarray(scipy.special.entr(shares).sum(axis=-1))

    divergence = entropy((one + other) / 2) - (entropy(one) + entropy(other)) / 2
    return np.asarray(np.sqrt(np.maximum(divergence, 0) / np.log(2)))


def _descend(shares: Floats, golds: Floats, chances: Floats) -> Floats:
    """Move [posts, labels] shares towards the median of the [golds, labels], which have [posts, golds] chances.

    This is Weiszfeld's iteration: each step goes towards a centroid in which near golds weigh more.
    """
    for _ in range(_DESCENT_STEPS):
        weights = chances / np.maximum(js_distance(shares[:, None], golds), 1e-9)
        weights /= weights.sum(axis=1, keepdims=True)
        log_middles = np.log(np.maximum(shares[:, None] + golds, 1e-300))
        shares = np.exp(np.einsum("pg,pgl->pl", weights, log_middles))
        shares /= shares.sum(axis=1, keepdims=True)
    return shares


def _best_gold(golds: Floats, chances: Floats) -> Floats:
    """Return [posts, labels]: of each post's likeliest golds, the one with the lowest expected distance to the rest."""
    candidates = np.argsort(-chances, axis=1, kind="stable")[:, :_CANDIDATES]
    costs = np.zeros(chances.shape)
    for gold in np.unique(candidates):
        costs[:, gold] = chances @ js_distance(golds[gold], golds)
    cheapest = np.take_along_axis(costs, candidates, axis=1).argmin(axis=1)
    return np.asarray(golds[candidates[np.arange(len(chances)), cheapest]])


def nearest_shares(counts: Floats, chances: Floats) -> Floats:
    """Find the shares with the lowest expected Jensen-Shannon distance to the gold.

    Args:
        counts: [outcomes, labels] The votes.
        chances: [posts, outcomes]

    Returns:
        [posts, labels]
    """
    # Outcomes with the same shares are one gold.
    golds, gold_of_outcome = np.unique(counts / counts.sum(axis=1, keepdims=True), axis=0, return_inverse=True)
    merged = np.zeros((len(golds), len(chances)))
    np.add.at(merged, gold_of_outcome.ravel(), chances.T)
    chances = merged.T

    # The distance has a sharp point at each gold, which descent does not reach, so the best gold is an option too.
    best_gold = _best_gold(golds, chances)
    mean = chances @ golds
    from_mean = _descend(mean, golds, chances)
    from_best_gold = _descend(0.9 * best_gold + 0.1 * mean, golds, chances)  # on the gold itself, it would not move
    options = np.stack([best_gold, from_mean, from_best_gold])
    expected = np.stack([(chances * js_distance(option[:, None], golds)).sum(axis=1) for option in options])
    return np.asarray(options[expected.argmin(axis=0), np.arange(len(chances))])
