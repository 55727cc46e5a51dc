import numpy as np
import pytest

from sixvotes import read_corpus
from sixvotes.analysis.annotators import describe_annotators
from support import STRICTNESS, rated_records, write_csv


def votes(seed, posts=300):
    """Eight alike, one strict, and one who answers at random."""
    random = np.random.default_rng(seed)
    return [
        {"id": post, "text": f"post {post}", "annotator": who, "gender": "FM"[at % 2], "label": ("NO", "YES")[int(yes)]}
        for post, level in enumerate(random.normal(0, 2, posts))
        for at, who in enumerate([*"abcdefgh", "strict", "random"])
        for yes in [level * (who != "random") + 2 * (who == "strict") + random.normal() > 0]
    ]


def test_the_figures_of_a_case_by_hand():
    rows = [
        {"text": "a", "votes": {"x": "YES", "y": "NO", "z": "NO"}},
        {"text": "b", "votes": {"x": "YES", "y": "YES"}},
    ]
    [each] = [own["each"] for own in describe_annotators(read_corpus(rows)).values()]
    means = {name: (own["votes"], own["strictness"]["mean"], own["agreement"]["mean"]) for name, own in each.items()}
    assert means == {"x": (2, 0.5, 0.5), "y": (2, -0.25, 0.75), "z": (1, -0.5, 0.5)}


def test_outliers_and_groups(cli, tmp_path):
    inspect = ["inspect", "--data", write_csv(tmp_path / "votes.csv", votes(0)), "--annotator_groups"]
    [found] = cli(*inspect, "gender", "--json").json["annotators"].values()
    assert {name: own["outlier"][0] for name, own in found["each"].items() if own["outlier"]} == {
        "strict": "strict",
        "random": "disagrees",
    }
    low, high = found["groups"]["gender=F"]["strictness"]["interval"]
    assert low < 0 < found["groups"]["gender=F"]["strictness"]["mean"] < high  # one person does not make a group
    assert "disagrees" in cli(*inspect, "gender").out
    cli(*inspect, "age").refused("age")


def test_an_interval_holds_the_truth_about_as_often_as_it_says():
    alike = ([row for row in votes(seed, 60) if len(row["annotator"]) == 1] for seed in range(25))
    each = [own for rows in alike for own in describe_annotators(read_corpus(rows))["task1"]["each"].values()]
    covered = [low <= 0 <= high for low, high in (own["strictness"]["interval"] for own in each)]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.04)


def test_raters_are_ranked_by_their_strictness():
    [each] = [own["each"] for own in describe_annotators(read_corpus(rated_records(300, 0))).values()]
    assert sorted(each, key=lambda name: each[name]["strictness"]["mean"]) == list(STRICTNESS)


@pytest.mark.parametrize("scale", [range(-2, 3), range(1, 11)])
def test_ratings_stand_in_the_order_of_their_numbers(scale):
    [task] = read_corpus([{"text": f"post {own}", "label": own} for own in [*scale] * 3]).tasks.values()
    assert task.classes == tuple(map(str, scale))
