import numpy as np
import pytest

from sixvotes.data_prep.tasks import Task, built_in
from sixvotes.metrics.agreement import krippendorff_alpha
from sixvotes.metrics.gold import DIFFICULTIES
from support import EXIST, gold_of, hard_values

D, R, J, U = "DIRECT", "REPORTED", "JUDGEMENTAL", "UNKNOWN"
OBJ, SEX = "OBJECTIFICATION", "SEXUAL-VIOLENCE"


def hard(task, votes):
    return hard_values(gold_of(task, [votes]).hard, task.scheme)[0]


@pytest.mark.parametrize(
    ("task", "votes", "label"),
    [
        ("task1", ["YES"] * 4 + ["NO"] * 2, "YES"),
        ("task1", ["YES"] * 3 + ["NO"] * 3, None),
        ("task1", ["YES", "NO", "NO"], "NO"),
        ("task2", [D, D, D, "-", "-", "-"], None),
        ("task2", [D, D, D, R, "-", "-"], D),
        ("task2", [D, D, R, R, J, "-"], None),
        ("task2", [J, D, D, D, J, J], J),
        ("task2", [D, J, J, J, D, D], D),
        ("task2", [D, D, D, U, "-", "-"], D),
        ("task2", [D, D, U, U, "-", "-"], None),
        ("task2", [R, R, "-"], R),
        ("task2", [R, D, "-"], None),
        ("task3", [[OBJ], [OBJ, SEX], [U], [U], ["-"], ["-"]], [OBJ]),
        ("task3", [[OBJ, SEX], [OBJ, SEX], [OBJ], ["-"], ["-"], ["-"]], None),
        ("task3", [[OBJ], [OBJ], ["-"], ["-"], ["-"], ["-"]], ["NO"]),
        ("task3", [[OBJ], [SEX], ["-"]], [OBJ, SEX]),
    ],
)
def test_hard_gold_follows_the_official_rule(task, votes, label):
    assert hard(EXIST[task], votes) == label


def test_videos_need_two_votes_in_every_task():
    _, intention, category = built_in("exist-videos")
    assert hard(intention, [D, J]) is None
    assert hard(category, [[OBJ], [OBJ, SEX], ["-"]]) == [OBJ]


def test_a_flat_task_needs_a_strict_majority():
    task = Task(name="topic", labels=("a", "b", "c"))
    assert [hard(task, list(votes)) for votes in ("aab", "aabc", "abc")] == ["a", None, None]


def test_soft_gold_leaves_out_unknown():
    assert gold_of(EXIST["task2"], [[D, D, R, U, "-", "-"]]).soft.tolist() == [[0.4, 0.4, 0.2, 0]]


def test_difficulty_is_that_of_the_yes_no_split():
    gold = gold_of(EXIST["task2"], [[D, R, J, D, R, J], [D] + ["-"] * 5, [D, D, U, "-", "-", "-"]])
    assert [DIFFICULTIES[level] for level in gold.difficulty] == ["easy", "medium", "hard"]


def test_alpha_equals_a_count_of_disagreeing_pairs():
    random = np.random.default_rng(0)
    items = [random.integers(3, size=random.integers(1, 7)) for _ in range(40)]
    paired = [votes for votes in items if len(votes) > 1]
    pooled = np.concatenate(paired)
    within = sum((votes[:, None] != votes).sum() / (len(votes) - 1) for votes in paired)
    overall = (pooled[:, None] != pooled).sum() / (len(pooled) - 1)
    counts = np.array([np.bincount(votes, minlength=3) for votes in items], dtype=float)
    assert krippendorff_alpha(counts) == pytest.approx(1 - within / overall)
    assert np.isnan(krippendorff_alpha(np.eye(3)))
