import json
import shlex
import shutil
import sys

import numpy as np
import onnx
import pytest

from sixvotes import load_predictor, read_corpus
from sixvotes.commands.main import main
from sixvotes.inference.backends.onnx_backend import onnx_runtime
from sixvotes.publishing import onnx_graph
from sixvotes.publishing.int8 import quantize
from support import DEV, ROOT, code_blocks, python, scores_of, write_csv

TEXTS = [*read_corpus(DEV).texts[:20], "", "word " * 500, "a." * 3000, "see https://example.com/a"]
FLAGS = ("--annotator_groups", "gender", "--calibration", "vector", "--pooling", "normalized_cls")
WITHOUT_TORCH = """
import sys
from sixvotes.commands.main import main
assert main(sys.argv[1:]) == 0 and not {"torch", "transformers"} & set(sys.modules)
"""


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    assert (
        main(["export", "--model", str(trained(*FLAGS, family="modernbert")), "--onnx", "--output_dir", str(folder)])
        == 0
    )
    return folder


def test_onnx_gives_every_output_of_the_torch_model_without_torch(exported, trained):
    out = python("-c", WITHOUT_TORCH, "predict", "--model", exported, "--backend", "onnx", "--text", *TEXTS).stdout
    rows = list(map(json.loads, out.splitlines()))
    for row, expected in zip(rows, load_predictor(trained(*FLAGS, family="modernbert")).predict(TEXTS), strict=True):
        for task, answer in expected.items():
            assert answer.pop("unread", None) == row.get("unread")
            assert answer.pop("truncated", None) == row.get("truncated") and row[task].keys() == answer.keys()
            assert all(row[task][key] == pytest.approx(answer[key], abs=1e-5) for key in answer if key != "label")
    assert [row.get("truncated", False) for row in rows] == [len(text) > 5000 for text in TEXTS]


@pytest.fixture(scope="module")
def in_two_files(trained, tmp_path_factory):
    folder, run = tmp_path_factory.mktemp("large"), trained("--pooling", "cls", family="xlm-roberta")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx_graph, "_ONE_FILE_BYTES", 0)  # as for a large model
        assert main(["export", "--model", str(run), "--onnx", "--output_dir", str(folder)]) == 0
    assert (folder / "onnx/model.onnx.data").is_file()
    return folder


def test_a_graph_in_two_files_gives_the_models_scores(in_two_files):
    found, exact = (scores_of(load_predictor(in_two_files, backend).predict(TEXTS)) for backend in ("onnx", "torch"))
    assert exact.std(axis=0).min() > 0 and found == pytest.approx(exact, abs=1e-6)


def test_a_person_is_told_what_was_made_and_a_command_that_uses_it(cli, in_two_files, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out = cli("export", "--model", in_two_files, "--int8", "--output_dir", tmp_path / "a copy").out
    assert out.startswith("onnx/model_int8.onnx: on 62 texts") and f"Wrote {tmp_path / 'a copy'}\n" in out
    command = shlex.split(out.partition("Next: sixvotes")[2])
    assert "onnx-int8" in command and "task1: " in cli(*command).out


def test_a_graph_is_refused_beside_other_weights(cli, with_graph, trained, tmp_path):
    folder = shutil.copytree(trained("--seed", "5"), tmp_path / "model")
    shutil.copytree(with_graph / "onnx", folder / "onnx")
    cli("predict", "--model", folder, "--backend", "onnx", "--text", "a").refused("other weights")


def test_an_export_names_no_local_path(exported):
    for path in filter(lambda path: path.is_file(), exported.rglob("*")):
        assert not any(str(place).encode() in path.read_bytes() for place in (ROOT, sys.prefix, exported.parent)), path


def test_int8_in_place_and_retraining_removes_it(cli, quick, trained, tmp_path):
    folder = shutil.copytree(trained("--config", "stock", "--layers", 1), tmp_path / "model")
    cli("predict", "--model", folder, "--backend", "onnx", "--text", "a").refused("sixvotes export")
    check = cli("export", "--model", folder, "--onnx", "--int8").json["onnx"]["onnx/model_int8.onnx"]
    assert 0 < check["largest_score_difference"] < 0.1
    exact, rough = (scores_of(load_predictor(folder, backend).predict(TEXTS), "task1") for backend in ("torch", "onnx"))
    assert np.abs(exact - rough).max() < 0.1
    alone = [load_predictor(folder, "onnx-int8").predict(text)[0] for text in TEXTS[:6]]
    assert scores_of(alone, "task1") == pytest.approx(rough[:6], abs=1e-6)
    cli("export", "--model", folder, "--onnx", "--int8").refused("--overwrite")
    assert cli("train", *quick(), "--output_dir", folder, "--overwrite_output_dir").status == 0
    assert not list(folder.glob("onnx/*"))


def test_int8_is_not_thrown_by_an_outlier(tmp_path):
    random, make = np.random.default_rng(0), onnx.helper
    table, weights = (random.normal(size=shape).astype(np.float32) for shape in ((50, 64), (64, 8)))
    table[0, 5] = 500
    nodes = [make.make_node("Gather", ["table", "input_ids"], ["x"]), make.make_node("MatMul", ["x", "w"], ["y"])]
    inputs = [make.make_tensor_value_info(name, 7, [1, None]) for name in ("input_ids", "attention_mask")]
    constants = [onnx.numpy_helper.from_array(*own) for own in ((table, "table"), (weights, "w"))]
    graph = make.make_graph(nodes, "g", inputs, [make.make_tensor_value_info("y", 1, None)], constants)
    onnx.save(make.make_model(graph, ir_version=10, opset_imports=[make.make_opsetid("", 20)]), tmp_path / "a.onnx")
    quantize(tmp_path / "a.onnx", tmp_path / "b.onnx", [list(range(50))])
    ids = np.arange(1, 50)[None]
    [found] = onnx_runtime().InferenceSession(tmp_path / "b.onnx").run(None, {"input_ids": ids, "attention_mask": ids})
    assert 0 < np.abs(found - table[ids] @ weights).mean() < 0.2  # ten times that, if the outlier set the scale


def test_int8_warns_of_a_drop(cli, exported, tmp_path, monkeypatch):
    export = ["export", "--model", shutil.copytree(exported, tmp_path / "model"), "--int8", "--overwrite"]
    assert "warning" not in cli(*export).err
    monkeypatch.setattr("sixvotes.publishing.drift.MAX_MEAN_DIFFERENCE", 1e-6)
    warnings = cli(*export, "--data", write_csv(tmp_path / "one.csv", [{"text": "the women"}])).err
    assert "EXPECT LOWER ACCURACY" in warnings and "needs 50 posts or more" in warnings


def test_a_graph_that_fails_its_check_is_not_kept(cli, with_graph, trained, tmp_path, monkeypatch):
    folder = shutil.copytree(trained("--seed", "5"), tmp_path / "model")
    monkeypatch.setattr(onnx_graph, "_trace", lambda _, path, *more: shutil.copy(with_graph / "onnx/model.onnx", path))
    monkeypatch.setattr("sixvotes.inference.backends.onnx_backend.weights_digest", lambda folder: "")
    cli("export", "--model", folder, "--onnx").refused("differ")
    assert not (folder / "onnx").exists()


def test_refusals(cli, exported, trained, monkeypatch, tmp_path):
    cli("export", "--model", trained()).refused("--output_dir")
    cli("export", "--model", trained(), "--output_dir", exported).refused("not empty")
    assert "--data has no effect" in cli("export", "--model", trained(), "--data", "sample").err
    cli("export", "--model", trained("--config", "tfidf-svm"), "--output_dir", tmp_path).refused("training text")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    cli("predict", "--model", exported, "--backend", "onnx", "--text", "a").refused("pip install 'sixvotes[onnx]'")


def test_the_card_warns_of_the_sample_first_and_its_own_example_runs(exported, monkeypatch, capsys):
    card = (exported / "README.md").read_text(encoding="utf-8")
    assert card.split("-->")[1].strip().startswith("> **Trained on the bundled sample")
    monkeypatch.chdir(exported.parent)
    exec(code_blocks(card, "python")[-1])
    assert "'task3'" in capsys.readouterr().out


def test_the_card_gives_f1_on_yes_posts_only_for_a_child_task(trained):
    figure = json.loads((trained() / "validation_metrics.json").read_text())["tasks"]["task2"]["f1_macro_given_yes"]
    card = (trained() / "README.md").read_text(encoding="utf-8")
    [row] = [line for line in card.splitlines() if line.startswith("| task2 | all |")]
    assert "| Macro-F1 on YES posts |\n" in card and row.endswith(f"| {figure:.3f} |")
    assert "on YES posts" not in (trained("--tasks", "task1") / "README.md").read_text(encoding="utf-8")


def test_labels_stay_text_in_the_card_and_an_edited_card_is_kept(cli, trained, tmp_path):
    rows = [{"text": f"post {n}", "label": ("<img src=x>", "x[a](b)", "*c*")[n % 3]} for n in range(30)]
    folder = shutil.copytree(trained("--data", write_csv(tmp_path / "own.csv", rows)), tmp_path / "model")
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert "<img" not in card and r"\[a\](b)" in card and "did not recognise" in card
    (folder / "README.md").write_text("---\nlicense: mit\n---\nMine")
    assert cli("export", "--model", folder, "--output_dir", tmp_path / "copy").status == 0
    assert cli("export", "--model", trained(), "--output_dir", tmp_path / "copy", "--overwrite").status == 0
    assert (tmp_path / "copy" / "README.md").read_text().endswith("Mine")
    cli("export", "--model", trained(), "--output_dir", folder, "--overwrite").refused("training run")
