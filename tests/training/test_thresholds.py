"""Labels and actions agree, and a model is removed from no promise in silence."""

import json
import random

import pytest

from sixvotes import load_predictor
from support import write_csv

WORDS = ("--config", "tfidf-logistic-regression")


def rows(first, count, labels=("NO", "YES")):
    """The more often `bad` occurs, the likelier a post has a later label."""
    records = []
    for number in range(first, first + count):
        chance = random.Random(number)
        bad = chance.randint(0, 6)
        level = min(max(round((bad + chance.gauss(-0.5, 1)) / 6 * (len(labels) - 1)), 0), len(labels) - 1)
        records.append(
            {"text": "bad " * bad + "good " * (6 - bad) + f"w{number % 31} x{number}", "label": labels[level]}
        )
    return records


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decisions")
    return write_csv(folder / "old.csv", rows(0, 200)), write_csv(folder / "new.csv", rows(200, 400))


@pytest.fixture
def tune(cli, files, tmp_path):
    def run(model, name, *flags, data=files[1]):
        result = cli("tune", "--model", model, "--data", data, "--output_dir", tmp_path / name, *flags)
        assert result.status == 0, result.err
        return tmp_path / name, result

    return run


def outcomes(model, decode=None):
    answers = load_predictor(model).predict(rows(1000, 300), decode)
    return {(own["action"], own["label"]) for row in answers for own in row.values()}


def test_without_a_precision_nothing_is_removed(tune, trained, files):
    model, result = tune(trained(*WORDS, "--data", files[0]), "desk", "--review_budget", 0.1)
    assert outcomes(model) == {("allow", "NO"), ("review", "YES")} and "No post is removed" in result.out


@pytest.mark.parametrize("decode", ["probability", "icm"])
@pytest.mark.parametrize("labels", [("NO", "YES"), ("0-none", "1-mild", "2-strong")])
def test_a_removed_post_is_never_harmless_and_an_allowed_one_always(tune, trained, tmp_path, labels, decode):
    old, new = (write_csv(tmp_path / f"{first}.csv", rows(first, 300, labels)) for first in (0, 300))
    model, _ = tune(trained(*WORDS, "--data", old), "desk", "--review_budget", 0.1, "--target_precision", 0.7, data=new)
    found = outcomes(model, decode)
    assert {label for action, label in found if action == "allow"} == {labels[0]}
    assert ("remove", labels[-1]) in found and ("remove", labels[0]) not in found


def test_a_second_tune_meets_the_earlier_aims_again(tune, trained, files):
    first, _ = tune(trained(*WORDS, "--data", files[0]), "first", "--review_budget", 0.1)
    second, _ = tune(first, "second", "--target_precision", 0.9)
    third, _ = tune(second, "third", "--calibration", "vector")
    assert {action for action, _ in outcomes(third)} == {"allow", "review", "remove"}
    assert "loses its earlier bands" in tune(third, "fourth", "--target_recall", 0.8)[1].err


def test_a_blend_of_a_tuned_ensemble_reports_the_labels_that_it_gives(cli, tune, trained, files, tmp_path):
    tuned, _ = tune(trained(*WORDS, "--data", files[0], "--folds", 2), "tuned", "--target_precision", 0.85)
    other, folder = trained("--config", "tfidf-svm", "--data", files[0]), tmp_path / "blend"
    assert cli("blend", "--model", tuned, other, "--data", files[1], "--output_dir", folder).status == 0
    reported = map(json.loads, (folder / "validation_predictions.jsonl").read_text().splitlines())
    given = load_predictor(folder).predict(rows(200, 400))
    assert [row["task1"]["label"] for row in reported] == [row["task1"]["label"] for row in given]


def test_train_and_tune_mean_the_same_by_a_precision(tune, trained, files):
    data = ("--data", files[0], "--validation", files[1])
    later, _ = tune(trained(*WORDS, *data), "later", "--target_precision", 0.9, "--calibration", "none")
    at_once = trained(*WORDS, *data, "--target_precision", 0.9)
    first, second = (load_predictor(own).rules["task1"].thresholds[1] for own in (at_once, later))
    assert first == pytest.approx(second) and first != 0.5
