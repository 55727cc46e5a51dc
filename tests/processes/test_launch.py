"""Two real CPU processes under `accelerate launch`."""

import json
import shutil
import socket

import numpy as np
import pytest
from safetensors.numpy import load_file

from sixvotes import read_corpus
from sixvotes.files import sole_writer
from support import ROOT, python, scores_of, write_json


def launch(script, *flags):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, "--num_machines", 1]
    launcher += ["--main_process_ip", "127.0.0.1", "--main_process_port", port]
    return python(*launcher, ROOT / script, *flags, GLOO_SOCKET_IFNAME="lo", CUDA_VISIBLE_DEVICES="")


def test_two_processes_make_the_update_of_one(cli, encoder, tmp_path):
    start = shutil.copytree(encoder(), tmp_path / "encoder")
    config = json.loads((start / "config.json").read_text())
    write_json(start / "config.json", config | {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0})
    # Plain SGD, because Adam and clipping would hide a gradient of the wrong size.
    flags = ["--model_name_or_path", start, "--head_dropout", 0, "--optim", "sgd", "--max_grad_norm", 0, "--use_cpu"]
    flags += ["--learning_rate", 0.05, "--num_train_epochs", 1, "--freeze_word_embeddings", "false"]
    flags += ["--disguised_copies", 0, "--add_emoji", "false"]  # the sample then fills whole batches
    two = launch("train.py", *flags, "--per_device_train_batch_size", 20, "--output_dir", tmp_path / "two")
    assert "Processes: 2" in two.stderr
    report = "".join(line for line in two.stdout.splitlines() if "peer ranks" not in line)  # torch 2.10's own
    assert json.loads(report)["output_dir"] == str(tmp_path / "two")  # one report, not one per process
    assert cli("train", *flags, "--per_device_train_batch_size", 40, "--output_dir", tmp_path / "one").status == 0
    before, one, both = (load_file(tmp_path / name / "model.safetensors") for name in ("encoder", "one", "two"))
    assert max(np.abs(one[name] - both[name]).max() for name in one) < 1e-5
    assert max(np.abs(one[f"encoder.{name}"] - before[name]).max() for name in before if "pooler" not in name) > 1e-3


def test_two_processes_predict_every_row_once(cli, trained, tmp_path):
    texts = read_corpus("sample").texts
    posts = write_json(tmp_path / "in.json", [{"text": texts[row % 299][:40]} for row in range(2500)])
    flags = ["--model", trained(), "--input", posts]
    finished = launch("predict.py", *flags, "--output", tmp_path / "out.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert "2,500 rows, in 2 processes" in finished.stderr
    assert [row["id"] for row in rows] == [str(number) for number in range(1, 2501)]
    assert scores_of(rows) == pytest.approx(scores_of(cli("predict", *flags).lines), abs=1e-5)


def test_unconnected_processes_are_refused(cli, quick, trained, tmp_path, monkeypatch):
    model = trained()
    with sole_writer(tmp_path):
        cli("train", *quick(), "--output_dir", tmp_path).refused("Another process", "--multi_gpu")
    monkeypatch.setenv("WORLD_SIZE", "2")
    cli("train", *quick(), "--output_dir", tmp_path).refused("not connected")
    cli("predict", "--model", model, "--text", "a").refused("not connected")
