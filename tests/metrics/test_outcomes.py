"""Panels' outcomes and the decoders, against enumerating every vote and every answer."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

from sixvotes.metrics.forecast import AnnotatorTables, Forecast, yes_votes
from sixvotes.metrics.outcomes import (
    QUESTIONS,
    TooManyOutcomesError,
    all_counts,
    best_answers,
    gold_if_answered,
    js_distance,
    macro_f1,
    nearest_shares,
    outcomes,
)
from sixvotes.metrics.scheme import Scheme

SCHEME = Scheme(("0", "1", "2"), panel_size=3)


def enumerated(levels, panel):
    chances = Counter()
    for votes in itertools.product(range(3), repeat=len(panel)):
        given_level = np.prod([table[:, vote] for table, vote in zip(panel, votes, strict=True)], axis=0)
        chances[tuple(np.bincount(votes, minlength=3))] += levels @ given_level
    return chances


def test_outcomes_are_those_of_each_posts_own_panel():
    random = np.random.default_rng(0)
    shared, ana, eva = random.dirichlet(np.ones(3), (3, 4))
    names = [("ana", "eva"), (), ("eva", "new", "ana", "other"), ("eva", "ana"), ("ana",), ("7",)]
    panels = [[ana, eva], [shared] * 3, [ana, eva, shared, shared], [ana, eva], [ana], [shared] * 3]
    levels = random.dirichlet(np.ones(4), len(names))
    forecast, seen = Forecast(levels @ shared, levels=levels, panels=np.fromiter(names, object)), []
    for rows, counts, chances in outcomes(forecast, SCHEME, AnnotatorTables(shared, {"ana": ana, "eva": eva})):
        for row, own in zip(rows, chances, strict=True):
            expected = enumerated(levels[row], panels[row])
            assert dict(zip(map(tuple, counts), own, strict=True)) == pytest.approx(expected)
            by_yes = np.bincount(counts[:, 1:].sum(axis=1).astype(int), own)
            assert levels[row] @ yes_votes(np.array(panels[row])) == pytest.approx(by_yes)
            seen.append(row)
    assert sorted(seen) == list(range(len(names)))


def test_without_levels_voters_are_independent():
    shares = np.array([[0.5, 0.3, 0.2]])
    [(_, counts, chances)] = outcomes(Forecast(shares), SCHEME, None)
    assert dict(zip(map(tuple, counts), chances[0], strict=True)) == pytest.approx(enumerated(np.ones(1), [shares] * 3))


def test_too_many_outcomes_are_refused():
    with pytest.raises(TooManyOutcomesError):
        all_counts(100, 9)


@pytest.mark.parametrize(("voters", "labels", "steps"), [(5, 2, 2000), (3, 3, 120), (5, 3, 120), (2, 4, 30)])
def test_no_shares_on_a_fine_grid_are_nearer(voters, labels, steps):
    counts = all_counts(voters, labels)
    chances = np.random.default_rng(voters).dirichlet(np.full(len(counts), 0.7), 30)
    points = itertools.product(range(steps + 1), repeat=labels - 1)
    grid = np.array([(*own, steps - sum(own)) for own in points if sum(own) <= steps]) / steps
    best = (chances @ js_distance(grid[:, None], counts / voters).T).min(axis=1)
    found = (chances * js_distance(nearest_shares(counts, chances)[:, None], counts / voters)).sum(axis=1)
    assert found == pytest.approx(best, abs=2e-3) and (found <= best + 1e-4).all()


def test_the_distance_is_scipys():
    one, other = np.random.default_rng(0).dirichlet(np.ones(4), (2, 9)) * [[[1, 1, 1, 0]], [[1, 0, 1, 1]]]
    one, other = (own / own.sum(axis=1, keepdims=True) for own in (one, other))
    assert js_distance(one, other) == pytest.approx(jensenshannon(one, other, base=2, axis=1))


@pytest.mark.parametrize("question", QUESTIONS)
def test_no_other_answers_have_a_higher_expected_f1(question):
    counts = all_counts(4, 3)
    for seed in range(8):
        chances = np.random.default_rng(seed).dirichlet(np.full(len(counts), 0.2), 6)
        gold = np.tensordot(chances, gold_if_answered(QUESTIONS[question](counts)), axes=1)
        best = max(macro_f1(np.array(own), gold) for own in itertools.product(range(gold.shape[1]), repeat=6))
        assert macro_f1(best_answers(gold), gold) == pytest.approx(best)
