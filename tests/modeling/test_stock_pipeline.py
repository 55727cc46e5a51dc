"""Checkpoints, in a new process that is offline and cannot import this project."""

import gzip
import json

import pytest
from releases.snapshot import thaw

from sixvotes import load_predictor
from sixvotes.commands.main import main
from support import ROOT, forked, rated_records, write_json

TEXTS = [
    "La oficina no es lugar para ella https://example.com/a",
    "La oficina no es lugar para ella",
    "",
    "word " * 5_000,  # more than all its pieces hold
    " ".join(f"the women {number} and" for number in range(60)),
]
PIPELINE = """
import json, sys
sys.modules |= dict.fromkeys(["sixvotes", *sys.argv[1:]])
from transformers import __version__, pipeline
cases, texts = json.load(sys.stdin)
results = []
for folder, options in cases:
    classify = pipeline("text-classification", model=folder, trust_remote_code=True, model_kwargs=options)
    cut = {} if classify.model.config.model_type == "sixvotes" else {"truncation": True}
    rows = classify(texts, top_k=None, batch_size=2, **cut)
    every = [{one["label"]: one["score"] for one in row} for row in rows]
    results.append([every, [one["label"] for one in classify(texts, **cut)]])
print(json.dumps([__version__, results]))
"""
CASES = {
    "bert": ("bert", (), {}),
    "xlm-roberta": ("xlm-roberta", ("--add_emoji",), {}),
    "modernbert": ("modernbert", ("--calibration", "vector"), {}),
    "a single-label child": ("bert", (), {"active_task": "task2"}),
    "a multi-label child": ("bert", (), {"active_task": "task3"}),
    "hard multi-label": ("bert", ("--config", "attention-cls-task3"), {}),
    "hard single-label": ("xlm-roberta", ("--config", "attention-cls-task1"), {}),
    "top class": ("modernbert", ("--config", "modernbert-scl"), {}),
    "top class as probabilities": ("modernbert", ("--config", "modernbert-scl"), {"decoding": "probability"}),
    "top class of a child": ("bert", (), {"decoding": "top", "active_task": "task2"}),
    "a decoder with LoRA": ("llama", ("--lora_rank", "2"), {"active_task": "task3"}),
    "annotators": ("bert", ("--heads", "annotators", "--pooling", "mean"), {"active_task": "task2"}),
    "edos": ("mpnet", ("--config", "edos"), {}),
    "stock modernbert": ("modernbert", ("--config", "stock"), {}),
    **{own: (own, (), {}) for own in ("xlnet", "t5", "gemma3", "qwen3.5", "deberta-v3", "bertweet", "bert-generation")},
}
DROP_URLS = ("hard multi-label", "hard single-label", "panel", "stock")  # as their recipes say, or once said
EXPORTED = ("panel", "stock")  # of the first release
OLDER = ("4.57.6", "5.3.0")


@pytest.fixture(scope="module")
def checkpoints(trained, tmp_path_factory):
    found = {name: (str(trained(*flags, family=family)), options) for name, (family, flags, options) in CASES.items()}
    folder = tmp_path_factory.mktemp("release")
    stored = json.loads(gzip.decompress((ROOT / "tests" / "releases" / "f3661cd.json.gz").read_bytes()))
    for name, content in stored["files"].items():
        thaw(content, folder / name)
    for name in EXPORTED:
        assert main(["export", "--model", str(folder / name), "--output_dir", str(folder / f"new-{name}")]) == 0
    found["ratings"] = str(trained("--data", write_json(folder / "rated.json", rated_records(40, 0)))), {}
    return found | {name: (str(folder / f"new-{name}"), {}) for name in EXPORTED}


@pytest.fixture(scope="module", params=["installed", *OLDER])
def piped(request, tmp_path_factory):
    version, home = request.param, tmp_path_factory.mktemp("home")
    older = {"PYTHONPATH": str(ROOT / ".venv" / f"transformers-{version}")} if version in OLDER else {}
    if older and not (ROOT / ".venv" / f"transformers-{version}").exists():
        pytest.skip(f"`make test-older` installs transformers {version}")
    cases = dict(request.getfixturevalue("checkpoints"))
    if version.startswith("4."):
        del cases["qwen3.5"]  # which transformers has only from 5.2 on
    stdin = json.dumps([list(cases.values()), TEXTS])
    hidden = ["kernels"] if older else []  # the installed transformers needs it, and the older ones trip over it
    used, results = json.loads(forked(PIPELINE, *hidden, stdin=stdin, cwd=home, HF_HOME=str(home), **older).stdout)
    assert version in ("installed", used)
    return dict(zip(cases, zip(cases.values(), results, strict=True), strict=True))


def test_gives_the_scores_of_predict(piped):
    for case, ((folder, options), (scores, labels)) in piped.items():
        predictor = load_predictor(folder)
        task = options.get("active_task", next(iter(predictor.rules)))
        expected = [row[task] for row in predictor.predict(TEXTS, options.get("decoding"))]
        for own, row in zip(scores, expected, strict=True):
            assert own == pytest.approx(row["scores"], abs=1e-5), case
        assert scores[0] == pytest.approx(scores[1], abs=1e-6) or case not in DROP_URLS, case
        assert task != "task1" or labels == [row["label"] for row in expected], case
