import json
import shutil

import numpy as np
import pytest

from sixvotes import SixvotesError, load_predictor, read_corpus
from sixvotes.metrics.forecast import Forecast
from sixvotes.training.workflows.blending import fit_weights
from support import DEV, TRAINING, corpus_of, rated_records, write_csv, write_json

WORDS = ("--config", "tfidf-svm", "--tasks", "task1")


@pytest.fixture(scope="module")
def dev():
    return read_corpus(DEV)


@pytest.fixture
def oracle(dev, tmp_path):
    """Another system that nearly knows the votes. Its rows are in another order."""
    shares = 0.02 + 0.96 * dev.gold["task1"].soft[:, 1]
    return write_csv(
        tmp_path / "other.csv", [{"id": key, "YES": own} for key, own in zip(dev.ids, shares, strict=True)][::-1]
    )


@pytest.fixture
def blend(cli, tmp_path):
    return lambda *flags: cli("blend", "--data", "sample", "--output_dir", tmp_path / "blend", *flags)


def yes(rows):
    return np.array([row["task1"]["scores"]["YES"] for row in rows])


def test_the_weights_of_a_known_mixture_are_found(trained):
    random = np.random.default_rng(0)
    members = random.beta(0.5, 0.5, (3, 3000))
    votes = random.random((3000, 6)) < ([0.7, 0.3, 0] @ members)[:, None]
    corpus = corpus_of({"task1": np.where(votes, "YES", "NO").tolist()})
    forecasts = [{"task1": Forecast(np.column_stack([1 - own, own]))} for own in members]
    rules = {"task1": load_predictor(trained()).rules["task1"]}
    assert fit_weights(forecasts, rules, corpus)["task1"] == pytest.approx([0.7, 0.3, 0], abs=0.03)


def test_a_blend_answers_as_it_was_fitted(cli, blend, trained, dev, oracle, tmp_path):
    models, folder = [trained(), trained("--seeds", 1, 2), trained(*WORDS)], tmp_path / "blend"
    report = blend("--model", *models, "--outside", oracle, "--tune_thresholds", "f1", "--json").json
    weights = [part["weights"]["task1"] for part in report["parts"]]
    assert sum(weights) == pytest.approx(1) and weights[3] > 0.6
    assert report["parts"][0]["weights"]["task2"] + report["parts"][1]["weights"]["task2"] == pytest.approx(1)
    each = [*(yes(load_predictor(own).predict(dev)) for own in models), 0.02 + 0.96 * dev.gold["task1"].soft[:, 1]]
    printed = cli("predict", "--model", folder, "--input", DEV, "--outside", oracle).out
    rows = list(map(json.loads, printed.splitlines()))
    assert yes(rows) == pytest.approx(np.dot(weights, each), abs=1e-6)
    assert yes(load_predictor(folder, outside=oracle).predict(dev)) == pytest.approx(yes(rows), abs=1e-6)
    saved = map(json.loads, (folder / "validation_predictions.jsonl").read_text().splitlines())
    assert [row["task1"]["label"] for row in saved] == [row["task1"]["label"] for row in rows]

    cli("predict", "--model", folder, "--input", DEV).refused("--outside")
    cli("predict", "--model", folder, "--input", TRAINING, "--outside", oracle).refused("no row for the id")
    cli("predict", "--model", folder, "--text", "a", "--outside", oracle).refused("by id")
    cli("predict", "--model", trained(), "--input", DEV, "--outside", oracle).refused("sixvotes blend")
    with pytest.raises(SixvotesError, match="only by itself"):
        load_predictor([folder, trained()])


@pytest.mark.parametrize("flags", [("--annotator_groups", "gender"), ("--heads", "annotators")])
def test_a_model_of_annotators_answers_in_a_blend_with_a_file(blend, trained, dev, oracle, tmp_path, flags):
    blend("--model", trained("--tasks", "task1", *flags), "--outside", oracle)
    rows = load_predictor(tmp_path / "blend", outside=oracle).predict(dev)
    saved = list(map(json.loads, (tmp_path / "blend" / "validation_predictions.jsonl").read_text().splitlines()))
    assert rows[0]["task1"].keys() == saved[0]["task1"].keys()
    assert yes(rows) == pytest.approx(yes(saved), abs=1e-6)


def test_a_part_that_the_data_cannot_weigh_is_reported(blend, trained, tmp_path):
    other = trained("--config", "majority", "--data", write_json(tmp_path / "rated.json", rated_records(40, 0)))
    assert f"{other} answers no task that the data labels" in blend("--model", trained(), other).err


def test_a_wanted_precision_holds_for_the_blend(blend, trained, dev, oracle, tmp_path):
    assert "The blend" in blend("--model", trained(), "--outside", oracle, "--target_precision", 0.7).out
    predictor, gold = load_predictor(tmp_path / "blend", outside=[oracle]), dev.gold["task1"]
    flagged = np.array([row["task1"]["label"] == "YES" for row in predictor.predict(dev)])
    assert gold.soft[flagged, 1].mean() > 0.7 and flagged[gold.soft[:, 1] == 1].all()
    assert predictor.rules["task1"].thresholds[1] != 0.5


def test_out_of_fold_predictions_serve_as_well(blend, trained):
    folded = [trained("--folds", 2, "--tasks", "task1"), trained(*WORDS, "--folds", 2)]
    report = blend("--model", *folded, "--out_of_fold", "--json").json
    for part, folder in zip(report["parts"], folded, strict=True):
        own = json.loads((folder / "validation_metrics.json").read_text())["out_of_fold"]["task1"]
        assert part["tasks"]["task1"]["cross_entropy"] == pytest.approx(own["cross_entropy"], abs=1e-4)
    blend("--model", trained(), folded[0], "--out_of_fold", "--overwrite").refused("--folds")


def test_a_blend_is_exported_and_replaced_whole(cli, blend, trained, dev, tmp_path):
    folder, copy = tmp_path / "blend", tmp_path / "copy"
    assert blend("--model", trained(), trained("--seeds", 1, 2)).status == 0
    blend("--model", trained(), trained(*WORDS)).refused("--overwrite")
    blend("--model", trained(), folder / "member-1", "--overwrite").refused("would replace")
    assert cli("export", "--model", folder, "--output_dir", copy).status == 0
    assert load_predictor(copy).predict(dev) == load_predictor(folder).predict(dev)
    assert blend("--model", trained(), trained(*WORDS), "--overwrite").status == 0
    assert sorted(path.name for path in folder.glob("member-*")) == ["member-1", "member-2"]
    assert not (folder / "member-2" / "tokenizer.json").exists()


def test_what_cannot_be_blended_is_refused(blend, trained, dev, tmp_path):
    blend("--model", trained()).refused("two things")
    blend("--model", trained(), trained(*WORDS), "--split", "train").refused("trained on these very items")
    for cells, cause in (
        ({"YES": 70}, "outside 0 to 1"),
        ({"label": "YES"}, "no probabilities"),
        ({"YES": ""}, "task1"),
    ):
        other = write_csv(tmp_path / "other.csv", [{"id": key, **cells} for key in dev.ids])
        blend("--model", trained(), "--outside", other).refused(cause)
    assert not (tmp_path / "blend").exists()
    shutil.copytree(trained(*WORDS), tmp_path / "blend")
    blend("--model", trained(), trained(*WORDS), "--overwrite").refused("holds a training run")


def test_an_ensembles_thresholds_are_fitted_on_its_mean(trained, dev):
    predictor, gold = load_predictor(trained(*WORDS, "--folds", 3, "--target_precision", 0.8)), dev.gold["task1"]
    scores, truth = yes(predictor.predict(dev)), gold.soft[:, 1]
    best = max(truth[scores >= cut].sum() for cut in scores if truth[scores >= cut].mean() >= 0.8)
    flagged = scores >= predictor.rules["task1"].thresholds[1]
    assert truth[flagged].mean() >= 0.8 and truth[flagged].sum() == pytest.approx(best)
