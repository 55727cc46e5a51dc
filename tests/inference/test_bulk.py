import csv
import json

import numpy as np
import pyarrow.parquet
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sixvotes import load_predictor, read_corpus
from sixvotes.inference import job
from sixvotes.inference.backends.batching import Batcher
from sixvotes.inference.output import write_rows
from support import DEV, in_windows, scores_of, write_csv, write_json


@given(st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=30), max_size=40), st.integers(1, 100))
def test_batches_hold_every_row_once_within_the_budget(encoded, budget):
    found = {}
    for batch in Batcher(None, 30, pad_id=0).of_ids(encoded, budget):
        assert batch.input_ids.size <= budget or len(batch.rows) == 1
        assert not found.keys() & set(batch.rows) and np.array_equal(batch.attention_mask, batch.input_ids > 0)
        found |= {row: ids[ids > 0].tolist() for row, ids in zip(batch.rows, batch.input_ids, strict=True)}
    assert found == dict(enumerate(encoded))


def test_a_batch_per_core_gives_the_same_rows_and_leaves_the_threads_alone(trained):
    predictor, texts, before = load_predictor(trained()), read_corpus("sample").texts, torch.get_num_threads()
    try:
        found = []
        for threads in (1, 2):
            torch.set_num_threads(threads)
            found.append(scores_of(predictor.predict(texts)))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert found[0] == pytest.approx(found[1], abs=1e-6)


def test_empty_null_and_long_texts_keep_their_rows_in_every_format(cli, trained, tmp_path):
    texts = {"=1+1": "a post", "007": " ", "c": None, "d": "word " * 5000}
    posts = write_json(tmp_path / "in.json", [{"id": key, "text": text} for key, text in texts.items()])
    for suffix in ("jsonl", "csv", "parquet"):
        result = cli("predict", "--model", trained(), "--input", posts, "--output", tmp_path / f"out.{suffix}")
        assert "Empty texts: 2. Texts cut to the model's length: 1." in result.err
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    table = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()
    sheet = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["id"] for row in table] == list(texts) and [row["id"] for row in sheet] == ["'=1+1", "007", "c", "d"]
    assert [(row["empty"], row["truncated"]) for row in table] == [(0, 0), (1, 0), (1, 0), (0, 1)]
    for line, row, cells in zip(lines, table, sheet, strict=True):
        assert line.get("empty", False) == row["empty"] == (cells["empty"] == "True")
        assert line["task2"]["scores"]["DIRECT"] == row["task2_score_DIRECT"] == float(cells["task2_score_DIRECT"])
        assert line["task3"]["label"] == row["task3_label"] == json.loads(cells["task3_label"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.json", "out.csv", "out.jsonl", "out.parquet"]


def test_a_carriage_return_in_a_kept_cell_does_not_split_its_row(tmp_path):
    texts = ["one\rtwo", "one\r\n", "plain"]
    write_rows([{"id": "1", "text": text} for text in texts], tmp_path / "answers.csv", "csv")
    with (tmp_path / "answers.csv").open(newline="") as file:
        assert [row["text"] for row in csv.DictReader(file)] == texts
    assert (tmp_path / "answers.csv").read_bytes().endswith(b"plain,,\n")


def test_an_unknown_format_is_not_written_as_csv(tmp_path):
    with pytest.raises(ValueError, match="'xlsx'"):
        write_rows([{"id": "1"}], tmp_path / "answers.xlsx", "xlsx")
    assert not (tmp_path / "answers.xlsx").exists()
    with pytest.raises(ValueError, match="'parquet'"):
        write_rows([{"id": "1"}], None, "parquet")


def test_every_format_scores_the_same(cli, trained, tmp_path):
    found = []
    for suffix in ("jsonl", "csv", "tsv", "parquet"):
        cli("predict", "--model", trained(), "--input", DEV, "--output", tmp_path / f"out.{suffix}")
        report = cli(
            "score", "--gold", DEV, "--predictions", tmp_path / f"out.{suffix}", "--json", "--bootstrap", 0
        ).json
        found.append([own[m] for own in (report, *report["other_tasks"].values()) for m in ("icm_hard", "icm_soft")])
    assert len(found[0]) == 6 and all(own == pytest.approx(found[0]) for own in found)


def test_labels_and_ids_that_look_like_formulas_survive_a_csv(cli, trained, tmp_path):
    rows = [{"id": f"-{n}a", "text": f"word{n % 3}", "label": ("-1 bad", "=x", "fine")[n % 3]} for n in range(30)]
    data, output = write_csv(tmp_path / "own.csv", rows), tmp_path / "out.csv"
    flags = [
        "predict",
        "--model",
        trained("--config", "tfidf-svm", "--data", data, "--validation", "none"),
        "--input",
        data,
        "--output",
    ]
    assert cli(*flags, output).status == 0 and "'=x" in output.read_text()
    output.write_text(output.read_text().replace("seen_in_training", "unused"))  # or no row would be scored
    report = cli("score", "--gold", data, "--predictions", output, "--json", "--bootstrap", 0).json
    assert report["accuracy"] == 1 and "cross_entropy" in report
    cli(*flags, data, "--overwrite").refused("is the input")


def test_only_the_same_job_resumes(cli, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "CHUNK_POSTS", 16)
    answer, calls = job.Job._answer, []

    def interrupted(self, window):
        calls.append(window[0][0])
        if len(calls) == 3:
            raise KeyboardInterrupt
        return answer(self, window)

    monkeypatch.setattr(job.Job, "_answer", interrupted)
    flags = ["predict", "--input", DEV, "--output", tmp_path / "out.jsonl", "--model"]
    assert cli(*flags, trained()).status == 130 and not (tmp_path / "out.jsonl").exists()
    cli(*flags, trained(), "--decode", "icm").refused("another decode", "--overwrite")
    cli(*flags, trained("--seed", "5")).refused("another model")
    cli(*flags, trained(), "--input", DEV).refused("another input")
    (tmp_path / "out.jsonl.partial" / "0000000.jsonl").write_text("")
    cli(*flags, trained()).refused("damaged")
    assert cli(*flags, trained()).status == 0 and len(calls) == 2 + 1 + 2 + 1
    assert (tmp_path / "out.jsonl").read_text() == cli("predict", "--input", DEV, "--model", trained()).out


def test_an_overwritten_output_keeps_its_permissions_and_its_link(cli, trained, tmp_path):
    target, link = tmp_path / "private", tmp_path / "latest.csv"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target.name)
    command = ["predict", "--model", trained(), "--text", "a", "--output", link]
    cli(*command).refused("--overwrite")
    assert cli(*command, "--overwrite").status == 0
    assert link.is_symlink() and target.read_text().startswith("id,") and target.stat().st_mode & 0o777 == 0o640
    assert sorted(path.name for path in tmp_path.iterdir()) == ["latest.csv", "private"]
    target.unlink()
    target.symlink_to(link.name)
    cli(*command).refused("loop")


@pytest.mark.parametrize("long_posts", ["cut", "windows"])
def test_a_repeated_text_is_answered_once(trained, long_posts, tmp_path):
    model = trained("--long_posts", "cut")
    predictor, seen = load_predictor(model if long_posts == "cut" else in_windows(model, tmp_path / "model")), []
    texts = ["a post", "another, longer post", "a post", "word " * 500, "A POST", "a post"]
    alone = [predictor.predict(text)[0] for text in texts]
    predictor.model.register_forward_hook(lambda model, inputs, outputs: seen.append(len(outputs.head_logits)))
    predictor.predict(texts[3])
    windows = sum(seen)
    seen.clear()
    assert scores_of(predictor.predict(texts), "task1") == pytest.approx(scores_of(alone, "task1"), abs=1e-6)
    assert sum(seen) == 2 + windows
