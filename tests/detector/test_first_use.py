"""Setting up the detector, and naming it. A tiny model stands in for the merged one."""

import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sixvotes import detector, load_predictor
from sixvotes.detector import merging
from support import DEV, write_hatecheck


@pytest.fixture
def merges(trained, tmp_path, monkeypatch):
    """The folders that were written."""
    written, model = [], trained()

    def write_checkpoint(folder):
        written.append(folder)
        shutil.copytree(model, folder)
        time.sleep(0.1)

    monkeypatch.setenv("SIXVOTES_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(merging, "write_checkpoint", write_checkpoint)
    return written


def test_first_uses_at_once_merge_once(merges):
    with ThreadPoolExecutor(3) as pool:
        folders = {found.result() for found in [pool.submit(detector.detector_folder) for _ in range(3)]}
    assert folders == {detector.place_in_cache()} and len(merges) == 1


def test_an_interrupted_first_use_leaves_nothing_that_passes_for_the_detector(merges, monkeypatch):
    def interrupted(folder):
        whole(folder)
        raise KeyboardInterrupt

    whole = merging.write_checkpoint
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(merging, "write_checkpoint", interrupted)
        detector.detector_folder()
    assert not any(path.is_dir() for path in detector.place_in_cache().parent.iterdir())
    merges[0].mkdir()  # as a killed process leaves it
    (detector.detector_folder() / "model.safetensors").unlink()
    assert (detector.detector_folder() / "model.safetensors").is_file() and len(merges) == 3


def test_without_a_network_the_first_use_says_what_to_do(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SIXVOTES_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    cli("predict", "--text", "a").refused("sixvotes export --model detector")
    assert not list(tmp_path.glob("detector-*/"))


@pytest.mark.parametrize("shipped", ["ADAPTER", "SETTINGS"])
def test_another_detector_has_another_place(shipped, tmp_path, monkeypatch):
    before, changed = detector.place_in_cache(), tmp_path / "changed"
    changed.write_bytes(getattr(detector, shipped).read_bytes()[:-2] + b"??")
    monkeypatch.setattr(detector, shipped, changed)
    assert detector.place_in_cache() != before


def test_every_command_knows_the_name(merges, cli, quick, tmp_path):
    answer = cli("predict", "--text", "a post").lines
    assert cli("predict", "--model", "detector", "--text", "a post").lines == answer
    assert load_predictor().predict("a post")[0]["task1"] == answer[0]["task1"]
    for command in (
        ["explain", "--text", "a post"],
        ["audit", "--data", write_hatecheck(tmp_path / "cases")],
        ["tune", "--model", "detector", "--data", DEV, "--output_dir", tmp_path / "tuned"],
        ["export", "--model", "detector", "--output_dir", tmp_path / "exported"],
        ["train", *quick(), "--model_name_or_path", "detector", "--output_dir", tmp_path / "continued"],
    ):
        assert (result := cli(*command)).status == 0, result.err
    assert "Heads kept: task1" in result.err and len(merges) == 1
    cli("predict", "--revision", "main", "--text", "a").refused("--revision")


def test_int8_needs_no_export_and_leaves_the_plain_detector_without_a_graph(merges, cli):
    [rounded] = cli("predict", "--backend", "onnx-int8", "--text", "a post").lines
    [exact] = cli("predict", "--text", "a post").lines
    assert rounded["task1"]["scores"] == pytest.approx(exact["task1"]["scores"], abs=0.02)
    assert cli("predict", "--model", "detector", "--backend", "onnx-int8", "--text", "a post").lines == [rounded]
    assert len(merges) == 1
    weights = [detector.detector_folder(backend) / "model.safetensors" for backend in ("torch", "onnx-int8")]
    assert weights[0].samefile(weights[1])
    assert not (detector.detector_folder() / "onnx").exists()


def test_a_missing_extra_is_noticed_before_the_merge(merges, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    cli("predict", "--backend", "onnx-int8", "--text", "a").refused("sixvotes[onnx]")
    assert not merges


def test_without_torch_the_first_use_says_what_to_copy(merges, cli, monkeypatch):
    monkeypatch.setattr(detector, "find_spec", lambda name: None)
    cli("predict", "--backend", "onnx-int8", "--text", "a").refused(detector.place_in_cache("onnx-int8").name)


def test_a_users_own_run_of_that_name_comes_first(merges, cli, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained("--config", "tfidf-svm", "--tasks", "task2"), "detector")
    assert "task1" not in cli("predict", "--model", "detector", "--text", "a").lines[0]
    assert "task1" in cli("predict", "--text", "a").lines[0]
