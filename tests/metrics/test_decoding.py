import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import betabinom

from sixvotes.metrics.decoding import decode_icm, decode_top, default_thresholds, threshold_labels
from sixvotes.metrics.forecast import Forecast
from sixvotes.metrics.gold import gold_from_votes
from sixvotes.metrics.icm import icm_hard, icm_soft
from sixvotes.metrics.panel import thin, widen
from sixvotes.metrics.scheme import Scheme
from sixvotes.metrics.scores import statistics_of

KINDS = ("binary", "single", "multi", "flat")


def make_scheme(kind, panel, labels=3, min_votes=None):
    classes = ("NO", *map(str, range(1 if kind == "binary" else labels)))
    return Scheme(classes, kind == "multi", kind in ("single", "multi"), panel, min_votes)


def random_forecast(scheme, count, seed):
    random, labels = np.random.default_rng(seed), len(scheme.classes) - 1
    votes = random.dirichlet(np.full(scheme.panel_size + 1, 0.4), count)
    choices = random.beta(0.8, 1.2, (count, labels)) if scheme.multi_label else random.dirichlet([0.7] * labels, count)
    yes = (votes @ np.linspace(0, 1, scheme.panel_size + 1))[:, None]
    return Forecast(np.hstack([1 - yes, yes * choices]), votes if scheme.hierarchical or scheme.binary else None)


def simulate(forecast, scheme, seed):
    random, size = np.random.default_rng(seed), scheme.panel_size
    yes = np.array([random.choice(size + 1, p=row / row.sum()) for row in forecast.panel_votes(size)])
    choices = forecast.choices(scheme)
    chosen = random.binomial(yes[:, None], choices) if scheme.multi_label else random.multinomial(yes, choices)
    counts = np.column_stack([size - yes, chosen]).astype(float)
    return gold_from_votes(scheme, counts, np.zeros(len(yes)), np.full(len(yes), float(size)))


def every_panel(votes, choices, scheme):
    """Every way in which the panel can vote, voter by voter, as a gold and each row's chance."""
    size, labels = scheme.panel_size, len(choices)
    if scheme.multi_label:
        sets = np.array(list(itertools.product([0, 1], repeat=labels)))
        ballots = [(own, np.where(own, choices, 1 - choices).prod()) for own in sets]
    else:
        ballots = list(zip(np.eye(labels), choices, strict=True))
    rows = Counter()
    for yes in range(size + 1):
        for cast in itertools.product(ballots, repeat=yes):
            marks = np.array([ballot for ballot, _ in cast]).reshape(yes, labels)
            first = [next((i for i in range(yes) if marks[i, label]), 0) for label in range(labels)]
            rows[size - yes, *marks.sum(axis=0), 0, *first] += votes[yes] * np.prod([chance for _, chance in cast])
    counts, first = np.hsplit(np.array(list(rows), dtype=float), 2)
    gold = gold_from_votes(scheme, counts, np.zeros(len(rows)), np.full(len(rows), float(size)), first)
    return gold, np.array(list(rows.values()))


def soft_information(shares, scheme, statistics):
    """The definition, with the exact tail: all classes' bits, less YES for all of the family but its largest."""
    grid = statistics.soft.exact_bits(np.arange(scheme.panel_size + 1) / scheme.panel_size)
    votes = np.round(shares * scheme.panel_size).astype(int)
    repeats = np.sort(votes[:, scheme.family], axis=1)[:, :-1]
    return grid[np.arange(votes.shape[1]), votes].sum(axis=1) - grid[-1][repeats].sum(axis=1)


@pytest.mark.parametrize(
    ("kind", "panel", "min_votes"),
    [
        *itertools.product(KINDS, (1, 2, 3), [None]),
        *[("binary", 6, None), ("single", 6, None), ("single", 4, 1), ("multi", 3, 2), ("binary", 5, 4)],
    ],
)
def test_equal_to_a_brute_force_search(kind, panel, min_votes):
    scheme = make_scheme(kind, panel, min_votes=min_votes)
    statistics = statistics_of(simulate(random_forecast(scheme, 300, 0), scheme, 0), scheme)
    forecast = random_forecast(scheme, 12, 1)
    labels, shares = decode_icm(forecast, scheme, statistics)
    grid = np.array(list(itertools.product(range(panel + 1), repeat=len(scheme.classes))))
    candidates = (grid if scheme.multi_label else grid[grid.sum(axis=1) == panel]) / panel
    sets = [np.array(row) for row in itertools.product([False, True], repeat=len(scheme.classes))]
    sets = [row for row in sets if row.sum() == 1 or (scheme.multi_label and row.any() and not row[0])]

    for item in range(12):
        gold, chances = every_panel(forecast.panel_votes(panel)[item], forecast.choices(scheme)[item], scheme)

        def soft(answer, gold=gold, chances=chances):
            own, union = (
                soft_information(x, scheme, statistics) for x in (answer[None], np.maximum(answer, gold.soft))
            )
            return chances @ (2 * own - 3 * union)

        def hard(answer, gold=gold, chances=chances):
            own, union = (statistics.hard.information(x, scheme) for x in (answer[None], answer | gold.hard))
            return (chances * gold.has_hard) @ (2 * own - 3 * union)

        assert soft(shares[item]) == pytest.approx(max(map(soft, candidates)), abs=1e-9)
        if forecast.votes is not None or panel == 1:  # without a vote head, shares stand for the hard gold's chances
            assert hard(labels[item]) == pytest.approx(max(map(hard, sets)), abs=1e-9)


@pytest.mark.parametrize("kind", ["binary", "single", "multi"])
def test_beats_the_mean_on_simulated_votes(kind):
    scheme = make_scheme(kind, 6)
    forecast = random_forecast(scheme, 3000, 0)
    training, gold = simulate(forecast, scheme, 1), simulate(forecast, scheme, 2)
    labels, shares = decode_icm(forecast, scheme, statistics_of(training, scheme))
    assert icm_soft(shares, gold.soft, scheme)[0] > icm_soft(forecast.shares, gold.soft, scheme)[0] + 0.05
    plain = threshold_labels(forecast.shares, scheme, np.full(len(scheme.classes), 0.5))
    scored = gold.has_hard
    assert (
        icm_hard(labels[scored], gold.hard[scored], scheme)[0] > icm_hard(plain[scored], gold.hard[scored], scheme)[0]
    )


@given(st.sampled_from(KINDS), st.sampled_from([1, 3, 6, 15]), st.sampled_from([2, 11]), st.integers(0, 100))
def test_answers_are_valid_and_independent_of_other_rows(kind, panel, labels, seed):
    scheme = make_scheme(kind, panel, labels)
    forecast = random_forecast(scheme, 30, seed)
    statistics = statistics_of(simulate(forecast, scheme, seed), scheme)
    hard, shares = decode_icm(forecast, scheme, statistics)
    assert np.allclose(shares * panel, np.round(shares * panel)) and shares.min() >= 0
    assert hard.any(axis=1).all() and not (hard[:, 0] & hard[:, 1:].any(axis=1)).any()
    assert scheme.multi_label or (np.allclose(shares.sum(axis=1), 1) and (hard.sum(axis=1) == 1).all())
    alone = decode_icm(forecast.take(np.array([7])), scheme, statistics)
    assert (alone[0] == hard[7]).all() and (alone[1] == shares[7]).all()


def test_a_rare_class_gets_no_share_from_the_underflow():
    scheme = make_scheme("multi", 3, labels=2)
    counts = np.array([[3, 0, 0]] * 300 + [[0, 3, 0]] * 100 + [[2, 0, 1]] * 8, dtype=float)
    statistics = statistics_of(gold_from_votes(scheme, counts, np.zeros(408), np.full(408, 3.0)), scheme)
    assert statistics.soft.underflow_warning(scheme)
    sure_of_two_votes = Forecast(np.array([[1 / 3, 0, 2 / 3]]), np.array([[0, 0, 1.0, 0]]))
    assert decode_icm(sure_of_two_votes, scheme, statistics)[1][0] == pytest.approx([1 / 3, 0, 2 / 3])


def test_top_gives_the_likeliest_count_and_settles_an_even_split_by_probability():
    votes = np.array([[0.1, 0.1, 0.1, 0.1, 0.1, 0.4, 0.1], [0.2, 0.1, 0.1, 0.3, 0.1, 0.1, 0.1]])
    votes = np.vstack([votes, votes[1, ::-1]])
    labels, shares = decode_top(Forecast(np.full((3, 2), 0.5), votes), make_scheme("binary", 6), np.full(2, 0.5))
    assert shares[:, 1] == pytest.approx([5 / 6, 0.5, 0.5])
    assert labels[:, 1].tolist() == [True, False, True]


def test_a_label_of_many_needs_only_the_share_that_makes_it_gold():
    scheme, shares = make_scheme("multi", 6), np.array([[0.1, 0.6, 0.34, 0.17]])
    labels = threshold_labels(shares, scheme, default_thresholds(scheme, True), yes=np.array([True]))
    assert labels.tolist() == [[False, True, True, False]]


@given(st.integers(1, 6), st.integers(0, 100))
def test_a_smaller_panel_keeps_the_mean(size, seed):
    votes = np.random.default_rng(seed).dirichlet(np.ones(7), 5)
    assert thin(votes, size) @ np.linspace(0, 1, size + 1) == pytest.approx(votes @ np.linspace(0, 1, 7))


@given(st.floats(0.01, 50), st.floats(0.01, 50), st.integers(2, 6), st.integers(7, 100))
def test_widening_recovers_a_beta_binomial_panel(yes, no, small, large):
    narrow, wide = (betabinom.pmf(np.arange(size + 1), size, yes, no)[None] for size in (small, large))
    share = yes / (yes + no)
    assert Forecast(np.array([[1 - share, share]]), narrow).panel_votes(large) == pytest.approx(wide, abs=1e-8)


def test_widening_keeps_unanimity_and_takes_a_lone_voter_as_independent():
    unanimous = np.array([[1.0, 0, 0, 0], [0, 0, 0, 1], [0.3, 0, 0, 0.7]])
    assert widen(unanimous, 6)[:, [0, -1]] == pytest.approx(unanimous[:, [0, -1]])
    assert widen(np.array([[0.5, 0.5]]), 2)[0] == pytest.approx([0.25, 0.5, 0.25])
