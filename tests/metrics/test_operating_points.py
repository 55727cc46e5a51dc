from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixvotes.metrics.operating_points import cut_for_precision, cut_for_recall, review_band


def posts(random, count=1000):
    scores = random.beta(0.4, 0.8, count)
    return scores, random.random(count) < scores


@pytest.mark.parametrize("find", [cut_for_precision, cut_for_recall])
def test_a_target_is_met_on_new_posts_about_as_often_as_promised(find):
    random, met = np.random.default_rng(0), []
    for _ in range(150):
        cut, (scores, truth) = find(*posts(random), 0.8, 0.9), posts(random)
        met.append((truth[scores >= cut] if find is cut_for_precision else scores[truth] >= cut).mean() >= 0.8)
    assert 0.85 <= np.mean(met) <= 0.97


def test_a_few_lucky_posts_promise_nothing():
    scores, truth = np.array([0.9, 0.8, 0.2]), np.array([True, True, False])
    assert cut_for_precision(scores, truth, 0.9, 0.9) is None and cut_for_recall(scores, truth, 0.9, 0.9) is None


@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=12), st.floats(0.01, 0.99))
def test_the_band_equals_a_brute_force_search(rows, budget):
    scores, truth = np.array([own / 10 for own, _ in rows]), np.array([own for _, own in rows])

    def errors(low, high):
        is_over = np.sum((scores >= low) & (scores < high)) > budget * len(rows)
        return np.inf if is_over else np.sum(truth[scores < low]) + np.sum(~truth[scores >= high])

    best = min(errors(*pair) for pair in combinations_with_replacement(np.arange(8) / 10 + 0.05, 2))
    assert errors(*review_band(scores, truth, ~truth, budget)) == best
    low, high = review_band(scores, truth, ~truth, budget, remove_from=0.35)
    assert low <= high == 0.35 and errors(low, high) < np.inf
