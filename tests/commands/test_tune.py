import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from transformers import pipeline

from sixvotes import load_predictor, read_corpus
from sixvotes.inference.backends.onnx_backend import onnx_runtime
from sixvotes.publishing import onnx_graph
from support import DEV, TRAINING, write_csv

WORDS = ("--config", "tfidf-svm", "--tasks", "task1")


@pytest.fixture(scope="module")
def dev():
    return read_corpus(DEV)


@pytest.fixture
def calm(dev, tmp_path):
    """A site on which far fewer posts are sexist."""
    rows = [{"text": text, "label": ("NO", "YES")[row % 10 == 0]} for row, text in enumerate(dev.texts)]
    return write_csv(tmp_path / "calm.csv", rows)


@pytest.fixture
def tune(cli, tmp_path):
    return lambda model, *flags: cli("tune", "--model", model, "--output_dir", tmp_path / "tuned", *flags)


def yes(rows):
    return np.array([row["task1"]["scores"]["YES"] for row in rows])


@pytest.mark.parametrize("flags", [(), ("--config", "stock"), ("--seeds", 1, 2), WORDS])
def test_every_kind_of_model_is_recalibrated(tune, trained, calm, dev, tmp_path, flags):
    model, tuned = trained(*flags), tmp_path / "tuned"
    before = load_predictor(model).predict(dev)
    assert tune(model, "--data", calm).status == 0
    predictor = pickle.loads(pickle.dumps(load_predictor(tuned)))
    after = predictor.predict(dev)
    assert yes(after).mean() < yes(before).mean() - 0.1 and load_predictor(model).predict(dev) == before
    saved = map(json.loads, (tuned / "validation_predictions.jsonl").read_text().splitlines())
    assert yes(saved) == pytest.approx(yes(after), abs=1e-6)
    if (tuned / "tokenizer.json").exists():
        stock = pipeline("text-classification", model=str(tuned), trust_remote_code=True)(dev.texts[0], top_k=None)
        assert {own["label"]: own["score"] for own in stock} == pytest.approx(after[0]["task1"]["scores"], abs=1e-5)


def test_a_graph_follows_the_new_calibration(tune, with_graph, calm, dev, tmp_path):
    assert (
        tune(with_graph, "--data", calm, "--calibration", "vector", "--backend", "onnx", "--review_budget", 0.2).status
        == 0
    )
    graph = pickle.loads(pickle.dumps(load_predictor(tmp_path / "tuned", "onnx"))).predict(dev)
    assert yes(graph) == pytest.approx(yes(load_predictor(tmp_path / "tuned").predict(dev)), abs=1e-5)
    assert yes(graph).mean() < 0.35 and "action" in graph[0]["task1"]


def test_a_graph_without_weights_can_get_only_new_thresholds(tune, with_graph, calm, tmp_path):
    model = shutil.copytree(with_graph, tmp_path / "model")
    (model / "model.safetensors").unlink()
    flags = ["--data", calm, "--review_budget", 0.2]
    for needs_torch in (["--backend", "onnx"], ["--calibration", "none"]):
        tune(model, *flags, *needs_torch).refused(f"{model} has no .safetensors", "--calibration none")
    assert tune(model, *flags, "--backend", "onnx", "--calibration", "none").status == 0
    assert "action" in load_predictor(tmp_path / "tuned", "onnx").predict("a post")[0]["task1"]


def test_int8_takes_its_scales_from_all_over_a_sorted_file(tune, with_graph, tmp_path, monkeypatch):
    model, lengths = shutil.copytree(with_graph, tmp_path / "model"), []
    shutil.copy(model / "onnx" / "model.onnx", model / "onnx" / "model_int8.onnx")
    (model / "onnx" / "model.onnx").unlink()

    def trace(predictor, path, *more):
        shutil.copy(with_graph / "onnx" / "model.onnx", path)

    def quantize(graph, target, posts):
        lengths.extend(map(len, posts[:-2]))
        shutil.copy(graph, target)

    for name, stand_in in (("_trace", trace), ("quantize", quantize), ("TOLERANCE", 1)):
        monkeypatch.setattr(onnx_graph, name, stand_in)
    rows = [{"text": f"{'the ' * 20 * (n >= 300)}{n}", "label": n % 2} for n in range(600)]
    assert tune(model, "--data", write_csv(tmp_path / "sorted.csv", rows)).status == 0
    assert 0.3 < np.mean(np.array(lengths) > 20) < 0.7


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine on which CUDA does not load")
def test_a_graph_does_not_fall_back_to_the_cpu_in_silence(cli, with_graph, monkeypatch):
    runtime = onnx_runtime()
    monkeypatch.setattr(runtime, "get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"])
    flags = ["--backend", "onnx", "--device", "cuda", "--text", "a"]
    cli("predict", "--model", with_graph, *flags).refused("could not start on cuda")


@pytest.mark.parametrize("more", [(), ("--folds", 2)])
def test_targets_and_bands_reach_predict(cli, tune, trained, dev, tmp_path, more):
    model, gold = trained(*WORDS, *more), dev.gold["task1"]
    aims = ["--target_precision", 0.65, "--confidence", 0.6, "--review_budget", 0.25]
    report = tune(model, "--data", "sample", *aims, "--json").json
    rows = [own["task1"] for own in cli("predict", "--model", tmp_path / "tuned", "--input", DEV).lines]
    action, label = (np.array([own[key] for own in rows]) for key in ("action", "label"))
    assert ((action == "remove") == (label == "YES")).all() and 0.2 <= np.mean(action == "review") <= 0.25
    precision = gold.soft[action == "remove", 1].mean()
    assert precision == pytest.approx(report["bands"]["task1"]["remove"]["share_flagged_by_people"])
    assert precision > 0.65
    assert "task1_action" in cli("predict", "--model", tmp_path / "tuned", "--text", "a", "--format", "csv").out

    assert "recall" in tune(model, "--data", DEV, "--target_recall", 0.8, "--overwrite").out
    rows = [own["task1"] for own in load_predictor(tmp_path / "tuned").predict(dev)]
    assert np.mean([own["label"] == "YES" for own in rows], where=gold.hard[:, 1]) > 0.8 and "action" not in rows[0]


def test_what_cannot_be_promised_is_refused(cli, tune, trained, tmp_path):
    model = trained(*WORDS)
    tune(model, "--data", DEV, "--target_precision", 0.99, "--confidence", 0.99).refused("Label more posts")
    tune(model, "--data", TRAINING).refused("trained on these very items")
    tune(model, "--data", DEV, "--confidence", 0.9).refused("goes with")
    tune(model, "--data", DEV, "--target_precision", 90).refused("between 0 and 1")
    tune(trained(), "--data", DEV, "--task", "task2", "--target_precision", 0.5).refused("YES / NO")
    cli("tune", "--model", model, "--data", DEV, "--output_dir", model, "--overwrite").refused("would replace")
    assert not (tmp_path / "tuned").exists()


def test_none_does_not_fit_the_thresholds_of_an_earlier_tune_again(cli, tune, trained, calm, tmp_path):
    first = ["--data", calm, "--tune_thresholds", "f1", "--output_dir", tmp_path / "first", "--json"]
    assert "thresholds" in cli("tune", "--model", trained(*WORDS), *first).json["fitted_on_validation"]
    again = tune(tmp_path / "first", "--data", calm, "--tune_thresholds", "none", "--json")
    assert again.json["fitted_on_validation"] == ["calibration"]


def test_posts_without_a_split_are_not_left_out_in_silence(tune, trained, calm, tmp_path):
    assert "not 60 posts without a split" in tune(trained(*WORDS), "--data", DEV, calm, "--json").err
