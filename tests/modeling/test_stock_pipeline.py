"""Checkpoints, in a new process that is offline and cannot import this project."""

import json

import pytest

from sixvotes import load_predictor
from support import python

TEXTS = [
    "La oficina no es lugar para ella https://example.com/a",
    "La oficina no es lugar para ella",
    "",
    "word " * 10_000,
]
PIPELINE = """
import json, sys
sys.modules["sixvotes"] = None
from transformers import pipeline
cases, texts = json.load(sys.stdin)
results = []
for folder, options in cases:
    classify = pipeline("text-classification", model=folder, trust_remote_code=True, model_kwargs=options)
    every = [{one["label"]: one["score"] for one in row} for row in classify(texts, top_k=None, batch_size=2)]
    results.append([every, [one["label"] for one in classify(texts)]])
print(json.dumps(results))
"""
CASES = {
    "bert": ("bert", (), {}),
    "xlm-roberta": ("xlm-roberta", (), {}),
    "modernbert": ("modernbert", ("--calibration", "vector"), {}),
    "a single-label child": ("bert", (), {"active_task": "task2"}),
    "a multi-label child": ("bert", (), {"active_task": "task3"}),
    "hard multi-label": ("bert", ("--config", "attention-cls-task3"), {}),
    "hard single-label": ("xlm-roberta", ("--config", "attention-cls-task1"), {}),
    "top class": ("modernbert", ("--config", "modernbert-scl"), {}),
    "top class as probabilities": ("modernbert", ("--config", "modernbert-scl"), {"decoding": "probability"}),
    "a decoder with LoRA": ("llama", ("--lora_rank", "2"), {"active_task": "task3"}),
}


@pytest.fixture(scope="module")
def piped(trained, tmp_path_factory):
    cases = [(str(trained(*flags, family=family)), options) for family, flags, options in CASES.values()]
    home = tmp_path_factory.mktemp("home")
    output = python("-c", PIPELINE, stdin=json.dumps([cases, TEXTS]), cwd=home, HF_HOME=str(home)).stdout
    return dict(zip(CASES, zip(cases, json.loads(output), strict=True), strict=True))


@pytest.mark.parametrize("case", CASES)
def test_gives_the_scores_of_predict(case, piped):
    (folder, options), (scores, labels) = piped[case]
    predictor = load_predictor(folder)
    task = options.get("active_task", next(iter(predictor.rules)))
    expected = [row[task] for row in predictor.predict(TEXTS, options.get("decoding"))]
    for own, row in zip(scores, expected, strict=True):
        assert own == pytest.approx(row["scores"], abs=1e-5)
    assert scores[0] == pytest.approx(scores[1], abs=1e-6) or "top class" in case  # that recipe keeps URLs
    assert task != "task1" or labels == [row["label"] for row in expected]
