"""A model that is made from another is whole: its calibration, thresholds, back end and tasks belong together."""

import json
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest

from sixvotes import SixvotesError, load_predictor, read_corpus
from support import DEV, ROOT, TRAINING, write_csv

invent_posts = runpy.run_path(str(ROOT / "benchmarks" / "moderation_loop.py"))["invent_posts"]
WORDS = ("--config", "tfidf-svm")


def labelled(seed, count, prevalence):
    posts = invent_posts(np.random.default_rng(seed), count, prevalence)
    return [{"text": text, "label": "YES" if level > 0 else "NO"} for text, level in posts.items()]


def test_a_refitted_model_and_its_folds_are_recalibrated_alike(cli, trained, tmp_path):
    own = write_csv(tmp_path / "own.csv", labelled(0, 1200, 0.15))
    model = trained(*WORDS, "--data", own, "--folds", 3, "--refit")
    before = (model / "member-1" / "config.json").read_text()
    data = [own, write_csv(tmp_path / "new.csv", labelled(1, 60, 0.9))]
    flags = ["--target_precision", 0.8, "--output_dir", tmp_path / "tuned", "--json"]
    assert cli("tune", "--model", model, "--data", *data, *flags).json["left_out"] == 0
    traffic = labelled(2, 3000, 0.15)
    answers = [row["task1"] for row in load_predictor(tmp_path / "tuned").predict(traffic)]
    is_harmful = np.array([row["label"] == "YES" for row in traffic])
    assert is_harmful[[answer["label"] == "YES" for answer in answers]].mean() > 0.75
    assert np.mean([answer["scores"]["YES"] for answer in answers]) == pytest.approx(is_harmful.mean(), abs=0.04)
    assert (model / "member-1" / "config.json").read_text() == before


def test_a_new_calibration_takes_no_threshold_from_the_old_one(cli, trained, tmp_path):
    def tuned(model, name, *flags):
        return cli("tune", "--model", model, "--data", DEV, *flags, "--output_dir", tmp_path / name, "--json").json

    assert tuned(trained(*WORDS), "first", "--tune_thresholds", "f1")["thresholds"]["task1"] != [0.5, 0.5]
    assert tuned(tmp_path / "first", "second", "--tune_thresholds", "none")["thresholds"]["task1"] == [0.5, 0.5]
    assert tuned(trained(), "panel")["thresholds"]["task3"][1] == 0.25


def test_a_model_answers_with_the_back_end_that_it_was_tuned_with(cli, with_graph, tmp_path):
    model, tuned = shutil.copytree(with_graph, tmp_path / "model"), tmp_path / "tuned"
    (model / "onnx" / "model.onnx").rename(model / "onnx" / "model_int8.onnx")
    flags = ["--data", DEV, "--calibration", "none", "--review_budget", 0.2, "--output_dir", tuned]
    assert cli("tune", "--model", model, "--backend", "onnx-int8", *flags).status == 0
    assert 'backend="onnx-int8"' in (tuned / "README.md").read_text(encoding="utf-8")
    predict = ["predict", "--model", tuned, "--text", "a"]
    assert "fitted to the scores of onnx-int8" in cli(*predict, "--backend", "torch").err
    (tuned / "model.safetensors").unlink()
    result = cli(*predict)
    assert result.status == 0 and "fitted to the scores" not in result.err


@pytest.mark.parametrize("more", [(), ("--lora_rank", 2), ("--folds", 2, "--refit"), ("--seeds", 1, 2)])
def test_training_on_a_sheet_keeps_the_other_tasks(cli, trained, quick, tmp_path, more):
    earlier, texts = trained(), read_corpus(TRAINING).texts[:60]
    rows = [
        {"text": f"new {text}", "reviewed_label": ("NO", "YES")[n % 2], "review_task": "task1"}
        for n, text in enumerate(texts)
    ]
    flags = [*quick(), "--model_name_or_path", earlier, "--data", write_csv(tmp_path / "queue.csv", rows), *more]
    result = cli("train", *flags, "--output_dir", tmp_path / "run")
    assert list(result.json["tasks"]) == ["task1"] and "dropped" not in result.err
    before, after = (load_predictor(folder) for folder in (earlier, tmp_path / "run"))
    assert list(after.rules) == ["task1", "task2", "task3"] and after.predict(texts[:2], "icm")
    for task in ("task2", "task3"):
        old, new = (own.forecast(texts)[task].choices(own.rules[task].task.scheme) for own in (before, after))
        assert new == pytest.approx(old, abs=0.01)
    if not more:
        assert cli("train", *flags, "--tasks", "task1", "--output_dir", tmp_path / "one").status == 0
        assert list(load_predictor(tmp_path / "one").rules) == ["task1"]
    if "--seeds" in more:
        (tmp_path / "run" / "ensemble.json").unlink()
        resumed = cli("train", *flags, "--output_dir", tmp_path / "run", "--resume_from_checkpoint")
        assert resumed.status == 0 and "Training member" not in resumed.err


def test_a_blends_thresholds_follow_its_weights(cli, trained, tmp_path):
    models = [trained(), trained(*WORDS)]
    report = cli("blend", "--model", *models, "--data", DEV, "--output_dir", tmp_path, "--json").json
    weights = [part["weights"]["task3"] for part in report["parts"]]
    assert abs(weights[0] - 0.5) > 0.05
    assert json.loads((tmp_path / "ensemble.json").read_text())["thresholds"]["task3"][1] == pytest.approx(
        np.dot(weights, [0.25, 0.5])
    )


def test_no_model_is_given_another_models_text_column(cli, trained, tmp_path):
    def posts(name, first):
        rows = [
            {"title": f"t{n % 2} {n}", "summary": f"s{n % 2} {n}", "label": n % 2} for n in range(first, first + 40)
        ]
        return write_csv(tmp_path / name, rows)

    old, new = posts("old.csv", 0), posts("new.csv", 40)
    models = [trained(*WORDS, "--data", old, "--text_column", column) for column in ("title", "summary")]
    cli("blend", "--model", *models, "--data", new, "--output_dir", tmp_path / "blend").refused("--text_column summary")
    cli("predict", "--model", *models, "--input", new).refused("--text_column summary")
    with pytest.raises(SixvotesError, match="several columns of posts"):
        load_predictor(models).predict(pd.read_csv(new))
    assert len(load_predictor(models).predict(pd.DataFrame({"text": ["t1 s1"]}))) == 1
