"""The annotator model, on simulated annotators."""

import json

import numpy as np
import pytest

from sixvotes import load_predictor, read_corpus
from sixvotes.training.annotator_tables import fit_tables
from support import DEV, STRICTNESS, rated_records, scores_of, write_csv, write_json

TASK = "sexism_rating"


@pytest.fixture(scope="module")
def model(trained, tmp_path_factory):
    data = write_json(tmp_path_factory.mktemp("rated") / "rated.json", rated_records(400, 0))
    flags = ("--data", data, "--max_steps", 60, "--learning_rate", 0.003, "--head_learning_rate", 0.02, "--layers", 1)
    return lambda *more: trained(*flags, *more)


def test_the_tables_recover_who_is_strict():
    tables = fit_tables(read_corpus(rated_records(600, 1)), TASK)
    mean_rating = {name: (table[1:-1] @ np.arange(5)).mean() for name, table in tables.by_annotator.items()}
    assert sorted(mean_rating, key=mean_rating.get) == list(STRICTNESS)
    assert (np.diff(tables.shared @ np.arange(5)) > 0).all()


def test_ratings_by_named_annotators_get_it_without_a_flag(model):
    config = json.loads((model() / "config.json").read_text(encoding="utf-8"))
    assert (config["heads"][0]["kind"], config["format_version"], config["trained_on"]) == ("annotators", 4, ["germs"])
    mild, harsh = (row[TASK] for row in load_predictor(model()).predict(["the", "and"]))
    assert mild["panel"]["majority"] < 0.2 and harsh["panel"]["all"] > 0.8
    assert mild["panel"]["split"] == pytest.approx(mild["panel"]["any"] - mild["panel"]["all"])


def test_a_named_panel_is_answered_for_and_strangers_are_typical(model):
    panels = [["ana", "bo"], ["x", "y"], [], ["di", "ed"]]
    rows = load_predictor(model()).predict([{"text": "de", "annotators": own} for own in panels])
    lenient, strangers, typical, strict = scores_of(rows, TASK) @ np.arange(5)
    assert lenient + 0.3 < typical < strict - 0.3 and strangers == pytest.approx(typical, abs=1e-5)


@pytest.mark.parametrize(("second", "warns"), [("cy", False), ("Cy", True)])
def test_one_text_is_answered_for_two_panels_and_a_misspelt_name_is_reported(second, warns, model, cli, tmp_path):
    rows = [{"id": "a", "text": "de", "raters": "ana|bo"}, {"id": "b", "text": "de", "raters": f"ed|{second}"}]
    path = write_csv(tmp_path / "posts.csv", rows)
    result = cli("predict", "--model", model(), "--input", path, "--annotator_column", "raters")
    lenient, strict = (row[TASK]["panel"]["any"] for row in result.lines)
    assert lenient < strict and ("such as 'Cy'" in result.err) == warns


def test_a_blend_fitted_on_misspelt_names_reports_them(model, cli, tmp_path):
    records = rated_records(30, 5)
    records[0]["annotations"][0]["user"] = "Cy"
    flags = ("--data", write_json(tmp_path / "dev.json", records), "--output_dir", tmp_path / "blend")
    assert "such as 'Cy'" in cli("blend", "--model", model(), model("--seed", 1), *flags).err


def test_text_for_people_shows_the_panel(model, cli):
    chance = load_predictor(model()).predict("de")[0][TASK]["panel"]["majority"]
    assert f"majority {chance:.2f}" in cli("predict", "--model", model(), "--text", "de", "--format", "text").out


def test_ratings_without_an_order_are_reported(cli, quick, tmp_path):
    words = ("none", "mild", "extreme")
    rows = [{"text": f"post {n // 3}", "annotator": f"a{n % 3}", "label": words[n % 5 % 3]} for n in range(90)]
    data = write_csv(tmp_path / "words.csv", rows)
    result = cli("train", *quick(), "--data", data, "--heads", "annotators", "--output_dir", tmp_path / "run")
    assert result.status == 0 and result.err.count("'extreme', is NO") == 1


def test_an_ensemble_averages_the_chances_of_its_members(model):
    folders, post = [model(), model("--seed", 1)], {"text": "de", "annotators": ["ana", "ed", "new"]}
    one, other, both = (load_predictor(own).predict(post)[0][TASK]["panel"] for own in (*folders, folders))
    assert one != other and both == pytest.approx({name: (one[name] + other[name]) / 2 for name in one})


def test_a_graph_answers_for_named_panels_too(model, cli, tmp_path):
    assert cli("export", "--model", model(), "--onnx", "--output_dir", tmp_path).status == 0
    post = {"text": "de", "annotators": ["ana", "bo"]}
    found, expected = (load_predictor(tmp_path, own).predict(post)[0][TASK] for own in ("onnx", "torch"))
    assert found["panel"] == pytest.approx(expected["panel"], abs=1e-5)


def test_children_follow_their_parents_named_panel(trained, tmp_path):
    items = json.loads(DEV.read_text(encoding="utf-8"))
    for item in items.values():  # the earlier names get the NO votes
        order = np.argsort(np.argsort(item["labels_task1_1"], kind="stable"))
        item["annotators"] = [f"a{place}" for place in order]
    predictor = load_predictor(trained("--data", write_json(tmp_path / "a.json", items), "--heads", "annotators"))
    lenient, strict = predictor.predict([{"text": "a", "annotators": own} for own in (["a0", "a1"], ["a4", "a5"])])
    assert lenient["task1"]["scores"]["YES"] < strict["task1"]["scores"]["YES"] - 0.1
    for row in (lenient, strict):
        assert row["task2"]["scores"]["NO"] == row["task1"]["scores"]["NO"] == row["task3"]["scores"]["NO"]
        assert np.arange(7) @ row["task1"]["votes"] / 6 == pytest.approx(row["task1"]["scores"]["YES"], abs=1e-5)
