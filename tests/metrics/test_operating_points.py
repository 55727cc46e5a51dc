import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixvotes.metrics.operating_points import NEVER, cut_for_precision, cut_for_recall, review_start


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


@given(st.lists(st.integers(1, 6), min_size=1, max_size=12), st.floats(0.01, 0.99), st.sampled_from([0.35, NEVER]))
def test_the_band_is_the_widest_that_fits_the_budget(tenths, budget, remove_from):
    scores = np.array(tenths) / 10

    def reviewed(start):
        return np.sum((scores >= start) & (scores < remove_from))

    fitting = [reviewed(start) for start in np.arange(8) / 10 + 0.05 if reviewed(start) <= budget * len(scores)]
    start = review_start(scores, budget, remove_from)
    assert start <= remove_from and reviewed(start) == max(fitting)
