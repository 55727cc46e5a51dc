import json
import shlex
import shutil
import sys

import numpy as np
import pytest

from sixvotes import load_predictor, read_corpus
from support import DEV, write_csv

TEXTS = read_corpus(DEV).texts


def test_rows_keep_their_order_and_ids(cli, trained, tmp_path):
    rows = [
        {"id": key, "text": text}
        for key, text in zip(["007", "1", "1", "3"], [TEXTS[0], "", "NA", TEXTS[1]], strict=True)
    ]
    flags = ["predict", "--model", trained(), "--input", write_csv(tmp_path / "in.csv", rows)]
    lines = cli(*flags).lines
    assert [line["id"] for line in lines] == ["007", "1", "1", "3"]
    for line, row in zip(lines, rows, strict=True):
        alone = cli("predict", "--model", trained(), "--text", row["text"]).lines[0]
        assert line["task3"]["scores"] == pytest.approx(alone["task3"]["scores"], abs=1e-5)
    assert cli(*flags, "--output", tmp_path / "out.jsonl").out == ""
    assert [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()] == lines
    cli(*flags, "--output", tmp_path / "out.jsonl").refused("--overwrite")


def test_every_answer_derives_from_the_votes(trained):
    predictor = load_predictor(trained())
    median = np.median(predictor.forecast(TEXTS)["task1"].shares, axis=0)
    predictor.rules["task1"].thresholds[:] = median  # so that even a barely trained model gives both answers
    rows = predictor.predict(TEXTS)
    assert {row["task1"]["label"] for row in rows} == {"NO", "YES"}
    for row in rows:
        votes, scores = row["task1"]["votes"], row["task1"]["scores"]
        assert len(votes) == 7 and np.dot(votes, np.linspace(0, 1, 7)) == pytest.approx(scores["YES"])
        assert row["task1"]["disagreement"] == pytest.approx(1 - votes[0] - votes[6])
        assert sum(row["task2"]["scores"].values()) == pytest.approx(1)
        assert row["task2"]["scores"]["NO"] == row["task3"]["scores"]["NO"] == scores["NO"]
        assert (row["task1"]["label"] == "NO") == (row["task2"]["label"] == "NO") == (row["task3"]["label"] == ["NO"])


@pytest.mark.parametrize("decode", ["probability", "icm"])
def test_scoring_its_output_gives_the_validation_figures(decode, cli, trained, tmp_path):
    cli("predict", "--model", trained(), "--input", DEV, "--decode", decode, "--output", tmp_path / "dev.jsonl")
    report = cli("score", "--gold", DEV, "--predictions", tmp_path / "dev.jsonl", "--json", "--bootstrap", 0).json
    stored = json.loads((trained() / "validation_metrics.json").read_text())
    stored = stored["other_decodings"].get(decode, stored["tasks"])
    assert list(report["other_tasks"]) == ["task2", "task3"] and report["review"] == stored["task1"]["review"]
    for name, scores in {"task1": report, **report["other_tasks"]}.items():
        for metric in ("icm_hard", "icm_soft", "cross_entropy"):
            assert scores[metric] == pytest.approx(stored[name][metric], abs=1e-5)


def test_an_ensemble_across_encoders_averages_the_votes(cli, trained):
    models = [trained(), trained("--config", "modernbert-scl", family="modernbert")]
    alone = [load_predictor(model).predict(TEXTS[0], "probability")[0] for model in models]
    together = cli("predict", "--model", *models, "--text", TEXTS[0]).lines[0]
    assert together["task1"]["votes"] == pytest.approx(np.mean([one["task1"]["votes"] for one in alone], axis=0))
    assert together["task2"]["scores"] == pytest.approx(alone[0]["task2"]["scores"])


def test_an_ensemble_keeps_its_largest_panel(trained, tmp_path):
    rows = [{"text": text, "label": ("NO", "YES")[row % 2]} for row, text in enumerate(TEXTS)]
    models = [trained("--data", write_csv(tmp_path / "hard.csv", rows)), trained()]
    assert len(load_predictor(models).predict("a")[0]["task1"]["votes"]) == 7


def test_text_for_people(cli, trained):
    out = cli("predict", "--model", trained(), "--text", "a \x1b[2J b", "--format", "text", "--tasks", "task1").out
    assert "task1: " in out and "task2" not in out and "\x1b" not in out


def test_a_terminal_gets_text_unless_a_format_or_more_columns_are_asked_for(cli, trained, table, monkeypatch):
    predict = ["predict", "--model", trained(), "--input", table(count=2)]
    piped, text = cli(*predict).lines, cli(*predict, "--format", "text").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert cli(*predict).out == text and cli(*predict, "--format", "jsonl").lines == piped
    assert cli(*predict, "--keep_columns", "label").lines[0]["label"] == "NO"


def test_a_person_is_told_the_file_and_a_command_that_scores_it(cli, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    predict, output = ["predict", "--model", trained(), "--overwrite", "--output"], tmp_path / "my answers"
    out = cli(*predict, output, "--input", "sample", "--split", "dev").out
    assert f"Wrote {output}\n" in out and json.loads(output.read_text().splitlines()[0])["id"]
    command = shlex.split(out.partition("Next: sixvotes")[2].splitlines()[0])
    assert "--split" in command and cli(*command, "--bootstrap", 0).status == 0
    assert cli(*predict, output, "--text", "a").out == f"Wrote {output}\n"


def test_a_checkpoints_own_code_never_runs(cli, trained, tmp_path):
    folder = shutil.copytree(trained(), tmp_path / "model")
    for file in folder.glob("*.py"):
        file.write_text("raise SystemExit('ran')")
    assert cli("predict", "--model", folder, "--text", "a").lines[0]["id"] == "1"


def test_unusable_models(cli, trained, encoder, tmp_path):
    cli("predict", "--model", tmp_path / "none", "--text", "a").refused("no such folder")
    cli("predict", "--model", encoder(), "--text", "a").refused("no sixvotes model")
    folder = shutil.copytree(trained(), tmp_path / "model")
    (folder / "model.safetensors").write_bytes(b"cut")
    cli("predict", "--model", folder, "--text", "a").refused("could not be loaded")
    (folder / "model.safetensors").unlink()
    cli("predict", "--model", folder, "--text", "a").refused("no .safetensors file", "--keep_weights")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"format_version": 5}))
    cli("predict", "--model", folder, "--text", "a").refused("upgrade sixvotes")


def test_a_dev_split_that_the_model_learnt_is_named(cli, trained):
    flags = ["--input", "sample", "--split", "dev", "--model"]
    assert (
        "on 60 of these posts" in cli("predict", *flags, trained("--config", "tfidf-svm", "--validation", "none")).err
    )
    assert "of these posts" not in cli("predict", *flags, trained("--config", "tfidf-svm")).err
