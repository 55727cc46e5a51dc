import sys
import tracemalloc

import pytest

from sixvotes import build_trainer
from support import forked, python, write_csv

PEAK = """
import re, sys
from sixvotes import load_predictor
predictor = load_predictor(sys.argv[1])
for repeats in (200, 85_000):
    predictor.predict(["women " * repeats] * 8)
    print(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
"""
TELEMETRY = """
import os, sys
class Spy:
    def find_spec(self, name, *others):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"))
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
sys.meta_path.insert(0, Spy())
import sixvotes
sixvotes.load_predictor(sys.argv[1], "onnx")
"""


def test_a_label_cannot_steer_the_terminal(cli, train, tmp_path):
    labels = ("plain", "\x1b[2Jrude", "odd")
    data = write_csv(tmp_path / "b.csv", [{"id": n, "text": f"post {n}", "label": labels[n % 3]} for n in range(30)])
    shown = [
        cli("inspect", "--data", data),
        train(data=data),
        cli("predict", "--model", tmp_path / "run", "--text", "a", "--format", "text"),
        cli("score", "--gold", data, "--predictions", tmp_path / "run/validation_predictions.jsonl", "--allow_partial"),
        cli("score", "--gold", data, "--predictions", write_csv(tmp_path / "run.csv", [{"id": 1, "label": "other"}])),
    ]
    assert [own.status for own in shown] == [0, 0, 0, 0, 2]
    assert not [own for own in shown if "\x1b" in own.out + own.err]


def test_many_annotators_cost_the_memory_of_few(encoder, tmp_path):
    def peak(annotators, count=1500):
        votes = [
            {"id": n // 3, "text": f"post {n // 3}", "annotator": f"a{n % annotators}", "label": n % 2}
            for n in range(count)
        ]
        data = write_csv(tmp_path / "votes.csv", votes)
        options = {"model_name_or_path": encoder(), "add_emoji": False, "output_dir": tmp_path / "a"}
        tracemalloc.start()
        build_trainer(data=data, annotator_groups="annotator", **options)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(5, count=150)  # pays for imports
    few, many = peak(5), peak(500)
    assert many < 2 * few


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_only_the_beginning_of_a_long_post_costs_memory(trained):
    short, long = map(int, forked(PEAK, trained("--max_length", 32)).stdout.split())
    assert long < 1.15 * short


def test_onnx_runtime_starts_without_telemetry(with_graph):
    assert python("-c", TELEMETRY, with_graph).stdout.split() == ["1"]
