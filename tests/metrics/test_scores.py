import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon

from sixvotes.metrics.icm import icm_soft
from sixvotes.metrics.scores import Answers, overall_scores, review_curve, score_task, scores_given_yes, statistics_of
from support import (
    EXIST,
    VOTE_KEYS,
    gold_of,
    hard_values,
    pyevall_scores,
    random_run,
    run_rows,
    simulated_records,
    soft_values,
    write_json,
)


def simulated_gold(task, count, seed):
    return gold_of(EXIST[task], [record[VOTE_KEYS[task]] for record in simulated_records(count, seed, unknown=0.05)])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("task", EXIST)
def test_equal_to_pyevall(task, soft, seed, tmp_path):
    count, scheme = (12, 60, 120)[seed], EXIST[task].scheme
    gold, ids = simulated_gold(task, count, seed), list(map(str, range(count)))
    labels, shares = random_run(scheme, count, seed)
    pair = (shares, gold.soft) if soft else (labels, gold.hard)
    values = [(soft_values if soft else hard_values)(matrix, scheme) for matrix in pair]
    paths = [write_json(tmp_path / f"{index}.json", run_rows(ids, own)) for index, own in enumerate(values)]
    ours = overall_scores(Answers(labels, shares), gold, scheme)
    for name, value in pyevall_scores(*paths, scheme, soft).items():
        assert ours[name] == pytest.approx(value, abs=1e-9), name


@pytest.mark.parametrize("task", ["task1", "task2"])
def test_the_jensen_shannon_distance_is_scipys_and_a_missing_answer_is_the_furthest(task):
    gold, scheme = simulated_gold(task, 40, 0), EXIST[task].scheme
    _, shares = random_run(scheme, 40, 0)
    expected = jensenshannon(shares, gold.soft, base=2, axis=1)
    shares[0], expected[0] = 0, 1
    assert overall_scores(Answers(shares=shares), gold, scheme)["js_distance"] == pytest.approx(expected.mean())


def test_equal_to_pyevall_where_its_tail_underflows(tmp_path):
    task = EXIST["task2"]
    gold = gold_of(task, [["REPORTED"] * 6] + [["DIRECT", "JUDGEMENTAL"] + ["-"] * 4, ["-"] * 6] * 30)
    _, shares = random_run(task.scheme, 61, 0)
    rows = [run_rows(map(str, range(61)), soft_values(matrix, task.scheme)) for matrix in (shares, gold.soft)]
    official = pyevall_scores(*(write_json(tmp_path / f"{i}.json", r) for i, r in enumerate(rows)), task.scheme, True)
    ours = score_task(Answers(shares=shares), gold, task.scheme)
    assert ours["icm_soft"] == pytest.approx(official["icm_soft"], abs=1e-9)
    assert "REPORTED" in ours["warnings"][0]


@given(st.sampled_from(list(EXIST)), st.integers(0, 1000))
def test_the_gold_scores_one_and_order_does_not_matter(task, seed):
    gold, scheme = simulated_gold(task, 40, seed), EXIST[task].scheme
    perfect = overall_scores(Answers(gold.hard, gold.soft), gold, scheme)
    assert [perfect[name] for name in ("icm_hard_norm", "icm_soft_norm", "f1_macro")] == pytest.approx([1, 1, 1])
    run, order = Answers(*random_run(scheme, 40, seed)), np.random.default_rng(seed).permutation(40)
    assert overall_scores(run.take(order), gold.take(order), scheme) == pytest.approx(overall_scores(run, gold, scheme))


def test_languages_use_their_own_statistics_and_difficulties_the_whole_golds():
    gold, scheme = simulated_gold("task2", 90, 0), EXIST["task2"].scheme
    run = Answers(*random_run(scheme, 90, 0))
    scores = score_task(run, gold, scheme, ["en"] * 30 + ["es"] * 60)
    assert scores["per_language"]["en"]["icm_soft"] == icm_soft(run.shares[:30], gold.soft[:30], scheme)[0]
    levels = scores["per_difficulty"]
    assert sum(level["icm_soft"] * level["items"] for level in levels.values()) / 90 == pytest.approx(
        scores["icm_soft"]
    )
    assert levels["hard"]["icm_hard"] is None
    assert levels["hard"]["undefined"]["icm_hard"] == "no item has a hard gold"


def test_a_constant_gold_gives_nulls_with_reasons():
    task = EXIST["task1"]
    gold = gold_of(task, [["YES"] + ["NO"] * 5] * 7)
    scores = overall_scores(Answers(*random_run(task.scheme, 7, 0)), gold, task.scheme)
    assert {"icm_soft", "icm_hard_norm", "f1_yes"} <= set(scores["undefined"])
    assert all(scores[name] is None for name in scores["undefined"])
    assert np.isfinite(statistics_of(gold, task.scheme).soft.exact_bits(np.array([0, 0.5, 1]))).all()


def test_f1_given_yes_ignores_no():
    gold = np.eye(3, dtype=bool)[[0, 1, 2, 2]]
    shares = np.array([[0.1, 0.9, 0], [0.9, 0.06, 0.04], [0.9, 0.04, 0.06], [0.1, 0.8, 0.1]])
    assert scores_given_yes(shares, gold)["f1_macro_given_yes"] == pytest.approx(2 / 3)


def test_f1_given_yes_counts_a_certain_no_as_a_miss():
    gold = np.eye(3, dtype=bool)[[1, 2]]
    assert scores_given_yes(np.array([[1.0, 0, 0], [0, 0, 1]]), gold)["f1_macro_given_yes"] == pytest.approx(1 / 2)


def test_sending_the_most_contested_posts_removes_their_errors():
    gold = gold_of(EXIST["task1"], [["NO"] * 6] * 18 + [["YES"] * 4 + ["NO"] * 2] * 2)
    curve = review_curve(np.eye(2, dtype=bool)[[0] * 20], np.arange(20.0), gold)
    assert [point["accuracy_of_rest"] for point in curve[:3]] == pytest.approx([0.9, 18 / 19, 1])
    assert [point["split_among_sent"] for point in curve[:4]] == [None, 1, 1, 0.5]
