from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixvotes.metrics.operating_points import NEVER, cut_for_precision, cut_for_recall, review_start
from sixvotes.metrics.sample import Sample, draw_rows, strata_of, traffic_estimates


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


def test_one_harmful_post_below_a_skipped_one_promises_no_recall():
    scores, truth = np.array([0.9, 0.8, 0.2]), np.array([False, True, False])
    sample = replace(Sample.even(3), skipped=np.array([1.0, 0, 0]))
    assert cut_for_recall(scores, truth, 0.99, 0.9, sample) is None


@given(st.lists(st.integers(1, 6), min_size=1, max_size=12), st.floats(0.01, 0.99), st.sampled_from([0.35, NEVER]))
def test_the_band_is_the_widest_that_fits_the_budget(tenths, budget, remove_from):
    scores = np.array(tenths) / 10

    def reviewed(start):
        return np.sum((scores >= start) & (scores < remove_from))

    fitting = [reviewed(start) for start in np.arange(8) / 10 + 0.05 if reviewed(start) <= budget * len(scores)]
    start = review_start(scores, budget, remove_from)
    assert start <= remove_from and reviewed(start) == max(fitting)


def sampled_traffic(random):
    """A score s is harmful with the chance s. The flagged posts' precision is then known, as is any cut's."""
    scores = np.where(random.random(3000) < 0.08, random.random(3000), random.random(3000) / 50)
    strata = strata_of(scores, scores >= 0.5)
    rows = draw_rows(strata, 160, random)
    weights = (np.bincount(strata) / np.bincount(strata[rows]))[strata[rows]]
    return scores[rows], random.random(160) < scores[rows], Sample(weights, strata[rows], np.zeros(160, dtype=int))


def test_the_intervals_of_a_weighted_sample_hold_the_truth_as_often_as_they_say():
    prevalence = 0.08 / 2 + 0.92 / 100
    truths = {"precision": 0.75, "recall": 0.08 * 0.375 / prevalence, "prevalence": prevalence}
    random, held = np.random.default_rng(0), {name: [] for name in truths}
    for _ in range(200):
        scores, truth, sample = sampled_traffic(random)
        estimates = traffic_estimates(sample, scores, scores >= 0.5, truth)
        for name in truths:
            low, high = estimates[name]["interval"]
            held[name].append(low <= truths[name] <= high)
    assert 0.85 <= np.mean(held["precision"]) <= 0.95
    assert 0.85 <= np.mean(held["recall"]) < 1 and 0.85 <= np.mean(held["prevalence"]) < 1


@pytest.mark.parametrize("wanted", [0.6, 0.75])
def test_a_precision_from_a_weighted_sample_holds_on_the_traffic(wanted):
    random, cuts = np.random.default_rng(0), []
    for _ in range(60):
        scores, truth, sample = sampled_traffic(random)
        cuts.append(cut_for_precision(scores, truth, wanted, 0.9, sample))
    promised = [cut for cut in cuts if cut is not None]
    assert len(promised) > 50 and np.mean([(1 + cut) / 2 >= wanted for cut in promised]) >= 0.9


@given(st.lists(st.integers(0, 2), min_size=1, max_size=40), st.integers(4, 50))
def test_a_draw_has_the_size_asked_for_and_posts_of_every_stratum(strata, size):
    rows = draw_rows(np.array(strata), size, np.random.default_rng(0))
    assert len(set(rows)) == len(rows) == min(size, len(strata)) and {strata[row] for row in rows} == set(strata)


def test_labels_without_scores_pass_for_the_drawing_model_only_if_they_flag_the_same_posts():
    scores, truth, sample = sampled_traffic(np.random.default_rng(0))
    same, wider = scores >= 0.5, (scores >= 0.5) | (np.arange(160) == 100)
    own, other = (traffic_estimates(sample, flags.astype(float), flags, truth) for flags in (same, wider))
    assert own == traffic_estimates(sample, scores, same, truth) and not other["drawn_for_this_model"]
    assert np.ptp(other["precision"]["interval"]) > 1.5 * np.ptp(own["precision"]["interval"])


@pytest.mark.parametrize("voters", [1, 2, 6])
def test_leaving_harmful_posts_out_keeps_the_prevalence(voters):
    random = np.random.default_rng(voters)
    harm = random.binomial(voters, random.beta(0.4, 2, 300)) / voters
    sample = Sample(random.choice([1.0, 4.0, 30.0], 300), np.zeros(300, dtype=int), np.ones(300, dtype=int))
    is_left_out = (harm > 0.5) & (random.random(300) < 0.4)
    weights = sample.without(is_left_out, harm).weights
    assert np.average(harm[~is_left_out], weights=weights) == pytest.approx(np.average(harm, weights=sample.weights))
    assert weights.sum() == pytest.approx(sample.weights.sum())
