import runpy

import numpy as np
import pytest
from scipy import stats

from sixvotes.metrics.gold import gold_from_votes
from sixvotes.metrics.resampling import Variance, interval, paired_differences, resample, t_test
from sixvotes.metrics.scheme import Scheme
from sixvotes.metrics.scores import Answers, overall_scores, statistics_of
from support import EXIST, ROOT, VOTE_KEYS, gold_of, random_run, simulated_records

SIMULATION = runpy.run_path(str(ROOT / "benchmarks" / "verdicts.py"))
GOLD, SCHEME = gold_of(EXIST["task1"], ["YES", "NO"] * 200), EXIST["task1"].scheme


def wrong_on(count):
    """A run that is wrong on the first posts."""
    return Answers(GOLD.hard ^ (np.arange(400) < count)[:, None]), GOLD, SCHEME


def test_bootstrap_interval_and_paired_test():
    worse, worst = wrong_on(80), wrong_on(92)
    first, second = resample(*worse, 500, seed=0), resample(*worst, 500, seed=0)
    assert interval(first["accuracy"]) == pytest.approx([0.8 - 1.96 * 0.02, 0.8 + 1.96 * 0.02], abs=0.008)
    # The two intervals overlap; only pairing shows that one run is better.
    assert interval(first["accuracy"])[0] < interval(second["accuracy"])[1]
    assert paired_differences([worse], [worst])["accuracy"]["p_value"] < 0.01
    assert paired_differences([worse], [worse])["accuracy"]["p_value"] == 1


def test_the_interval_of_the_official_f1_counts_answers_to_unlabelled_posts_as_the_score_does():
    counts = np.vstack([GOLD.counts, np.zeros((200, 2))])
    gold = gold_from_votes(SCHEME, counts, np.zeros(600), counts.sum(axis=1))
    answers = Answers(np.vstack([wrong_on(40)[0].labels, GOLD.hard[:200]]))
    low, high = interval(resample(answers, gold, SCHEME, 200, seed=0)["f1_macro_official"])
    assert low < overall_scores(answers, gold, SCHEME)["f1_macro_official"] < high


def test_the_difference_of_two_means_is_students_paired_test():
    expected = stats.ttest_rel(1.0 * (np.arange(400) >= 80), 1.0 * (np.arange(400) >= 86))
    test = paired_differences([wrong_on(80)], [wrong_on(86)])["accuracy"]
    assert [*test["interval"], test["p_value"]] == pytest.approx([*expected.confidence_interval(), expected.pvalue])


def test_seeds_alone_give_welchs_test():
    one, other = np.array([0.7, 0.72, 0.75]), np.array([0.6, 0.69, 0.66, 0.71])
    test = t_test(one.mean() - other.mean(), [Variance.of_mean(one), Variance.of_mean(other)])
    assert test["p_value"] == pytest.approx(stats.ttest_ind(one, other, equal_var=False).pvalue)


def test_a_lead_within_the_spread_of_the_seeds_is_no_lead():
    steady, varied = ([wrong_on(count) for count in counts] for counts in ((59, 60, 61), (20, 60, 100)))
    assert paired_differences(steady, [wrong_on(80)])["accuracy"]["p_value"] < 0.01
    assert paired_differences(varied, [wrong_on(80)])["accuracy"]["p_value"] > 0.3


def test_a_lead_on_one_author_is_no_lead():
    authors, sides = np.arange(400) // 20, ([wrong_on(80)], [wrong_on(100)])
    assert paired_differences(*sides)["accuracy"]["p_value"] < 0.01
    assert paired_differences(*sides, authors)["accuracy"]["p_value"] > 0.3
    assert paired_differences(*sides, authors * 0)["accuracy"]["interval"] is None
    alone, together = (resample(*wrong_on(80), 200, 0, groups) for groups in (None, authors))
    assert together["accuracy"].std() > 3 * alone["accuracy"].std()


@pytest.mark.parametrize("task", EXIST)
def test_a_weight_is_a_number_of_copies(task):
    gold = gold_of(EXIST[task], [record[VOTE_KEYS[task]] for record in simulated_records(60, 0, unknown=0.05)])
    scheme, copies = EXIST[task].scheme, np.random.default_rng(0).integers(4, size=60)
    run, rows = Answers(*random_run(scheme, 60, 0)), np.repeat(np.arange(60), copies)
    weighted = overall_scores(run, gold, scheme, statistics_of(gold, scheme), weights=1.0 * copies[None])
    copied = overall_scores(run.take(rows), gold.take(rows), scheme, statistics_of(gold, scheme))
    metrics = [metric for metric, value in copied.items() if type(value) is float]
    assert len(metrics) > 6 and [weighted[name][0] for name in metrics] == pytest.approx(
        [copied[name] for name in metrics]
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("classes", [16, 40])
def test_a_score_lies_inside_its_interval_where_classes_are_rare(classes, seed):
    random, scheme = np.random.default_rng(seed), Scheme(tuple(map(str, range(classes))), panel_size=3)
    frequency = 1 / np.arange(1, classes + 1) ** 1.3
    truth = np.eye(classes)[np.append(np.arange(classes), random.choice(classes, 130, p=frequency / frequency.sum()))]
    counts = random.multinomial(3, 0.9 * truth + 0.1 * frequency / frequency.sum()).astype(float)
    gold = gold_from_votes(scheme, counts, np.zeros(len(counts)), counts.sum(axis=1))
    shares = 0.3 * truth * random.random((len(truth), 1)) + random.dirichlet(frequency * 5, len(truth))
    run = Answers(shares == shares.max(axis=1, keepdims=True), shares / shares.sum(axis=1, keepdims=True))
    scores, samples = overall_scores(run, gold, scheme), resample(run, gold, scheme, 300, 0)
    assert {"icm_soft", "icm_hard", "f1_macro"} <= set(samples)
    for metric, values in samples.items():
        low, high = interval(values)
        assert low <= scores[metric] <= high, metric


def test_a_weak_runs_icm_soft_lies_inside_its_interval_with_16_even_classes():
    scheme, counts = Scheme(tuple(map(str, range(16))), panel_size=1), np.eye(16)[np.arange(160) % 16]
    gold = gold_from_votes(scheme, counts, np.zeros(160), np.ones(160))
    run = Answers(shares=np.random.default_rng(0).dirichlet(np.full(16, 3), 160))
    low, high = interval(resample(run, gold, scheme, 200, 0)["icm_soft"])
    assert low < overall_scores(run, gold, scheme)["icm_soft"] < high


@pytest.mark.parametrize("seeds", [1, 3])
def test_equal_models_seldom_have_a_winner_and_a_better_one_is_found(seeds):
    small = SIMULATION["Scenario"](posts=150)
    assert SIMULATION["false_winners"](small, seeds, trials=200) <= 0.07
    assert SIMULATION["power"](SIMULATION["Scenario"](), seeds, trials=10, noise=0.2)[0] >= 0.8


def test_rounding_makes_no_winner():
    assert t_test(1e-16, [Variance(0.0, 2)]) == {"interval": [0, 0], "p_value": 1}
