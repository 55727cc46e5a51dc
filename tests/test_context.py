"""Context on its whole way, on invented posts whose label depends on nothing else."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from sixvotes import ReadOptions, load_predictor, read_corpus
from support import forked, scores_of, write_csv, write_json
from tiny_encoders import WORDS

HOSTILE, CALM = WORDS[40], WORDS[41]
RANDOM = np.random.default_rng(0)
ROWS = [
    {
        "id": f"p{row}",
        "text": " ".join(RANDOM.choice(WORDS[:30], 4)),
        "parent": f"{RANDOM.choice(WORDS[:30])} {(CALM, HOSTILE)[row % 2]}",
        "earlier": ("", WORDS[3], f"{WORDS[4]} " * 200)[row % 3],
        "label": ("NO", "YES")[row % 2],
        "split": "train" if row < 200 else "dev",
    }
    for row in range(260)
]
DEV = [
    *ROWS[200:],
    ROWS[0] | {"id": "bare", "parent": "", "earlier": ""},
    ROWS[1] | {"id": "long", "text": "word " * 300},
]
PAIRS = [{"text": row["text"], "text_pair": "\n".join(filter(None, [row["parent"], row["earlier"]]))} for row in DEV]
LEARNT = (
    "--max_steps",
    "80",
    "--learning_rate",
    "0.003",
    "--head_learning_rate",
    "0.003",
    "--layers",
    "1",
    "--max_length",
    "32",
    "--freeze_word_embeddings",
    "false",
)
CONTEXT = ("--context_column", "parent", "earlier")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("context") / "posts.csv", ROWS)


@pytest.fixture
def model(trained, data):
    return trained("--data", data, *LEARNT, *CONTEXT)


@pytest.fixture
def posts(tmp_path):
    return write_csv(tmp_path / "new.csv", DEV)


def accuracy(folder):
    return json.loads((folder / "validation_metrics.json").read_text())["tasks"]["task1"]["accuracy"]


@pytest.mark.parametrize(
    ("recipe", "family"),
    [
        ("panel", "bert"),
        ("panel", "llama"),
        ("stock", "xlm-roberta"),
        ("lstm-attention", "bert"),
        ("tfidf-svm", "bert"),
    ],
)
def test_every_kind_of_model_learns_it(recipe, family, trained, data, cli):
    folder = trained(
        "--data", data, *LEARNT, *CONTEXT, *(("--config", recipe) if recipe != "panel" else ()), family=family
    )
    rows = cli("predict", "--model", folder, "--input", data, "--split", "dev").lines
    assert accuracy(folder) > 0.95
    assert np.mean([own["task1"]["label"] == row["label"] for own, row in zip(rows, ROWS[200:], strict=True)]) > 0.95


def test_without_it_nothing_can_be_learnt(model, trained, data):
    without = trained("--data", data, *LEARNT)
    assert accuracy(without) < 0.7
    assert [bool(json.loads((own / "config.json").read_text()).get("context_columns")) for own in (without, model)] == [
        False,
        True,
    ]
    assert "text_pair" in (model / "README.md").read_text() and "text_pair" not in (without / "README.md").read_text()


PIPELINE = """
import json, sys
sys.modules["sixvotes"] = None
from transformers import pipeline
classify = pipeline("text-classification", model=sys.argv[1], trust_remote_code=True)
found = classify(json.load(sys.stdin), top_k=None, batch_size=4)
print(json.dumps([[one["score"] for one in sorted(row, key=lambda one: one["label"])] for row in found]))
"""


def test_every_way_in_gives_the_same_scores(model, posts, cli, tmp_path):
    rows, predictor = cli("predict", "--model", model, "--input", posts).lines, load_predictor(model)
    assert [row.get("truncated", False) for row in rows] == [len(row["text"] + row["earlier"]) > 200 for row in DEV]
    renamed = write_json(
        tmp_path / "renamed.json", [{"tweet": row["text"], "thread": [row["parent"], row["earlier"]]} for row in DEV]
    )
    graph = shutil.copytree(model, tmp_path / "graph")
    assert cli("export", "--model", graph, "--onnx", "--data", posts).status == 0
    found = [
        *map(
            predictor.predict,
            (PAIRS, DEV, pd.DataFrame(DEV), read_corpus(posts, ReadOptions(context_column=CONTEXT[1:]))),
        ),
        cli("predict", "--model", model, "--input", renamed, "--context_column", "thread").lines,
        cli(
            "predict",
            "--model",
            model,
            "--text",
            *(own["text"] for own in PAIRS),
            "--context",
            *(own["text_pair"] for own in PAIRS),
        ).lines,
        cli("predict", "--model", graph, "--backend", "onnx", "--input", posts).lines,
    ]
    piped = json.loads(forked(PIPELINE, model, stdin=json.dumps(PAIRS), cwd=tmp_path, HF_HOME=str(tmp_path)).stdout)
    for scores in [*(scores_of(own, "task1") for own in found), np.array(piped)]:
        assert scores == pytest.approx(scores_of(rows, "task1"), abs=1e-5)


def test_each_member_of_an_ensemble_reads_its_own_context(model, trained, data, posts, cli):
    members = [model, trained("--data", data, *LEARNT), trained("--data", data, "--context_column", "earlier")]
    alone = [scores_of(cli("predict", "--model", own, "--input", posts).lines, "task1") for own in members]
    together = cli("predict", "--model", *members, "--input", posts).lines
    assert scores_of(together, "task1") == pytest.approx(np.mean(alone, axis=0), abs=1e-6)


def test_explain_finds_the_word_in_the_context(model, cli, tmp_path):
    flags = ["explain", "--model", model, "--text", ROWS[1]["text"], "--context", f"< {HOSTILE}", f"< {CALM}"]
    cli(*flags).refused("one for each")
    flags += ["--text", ROWS[1]["text"]]
    assert f"{HOSTILE} (context)" in cli(*flags, "--output_dir", tmp_path).out
    assert "Context:" in (page := (tmp_path / "explanations.html").read_text()) and ">&lt;</span>" in page
    posts = cli(*flags, "--json").json["posts"]
    for post in posts:
        total = sum(word["attribution"] for word in post["words"] + post["context_words"])
        assert total == pytest.approx(post["score"] - post["baseline_score"], rel=0.06, abs=1e-4)
    assert posts[0]["context_words"][1]["attribution"] - posts[1]["context_words"][1]["attribution"] > 0.4


def test_the_report_and_a_submission_read_it(model, data, cli, tmp_path):
    flags = ["--model", model, "--output_dir", tmp_path]
    assert cli("report", *flags, "--data", data, "--hatecheck", "none", "--bootstrap", 0).status == 0
    assert json.loads((tmp_path / "report.json").read_text())["tasks"]["task1"]["accuracy"] == accuracy(model)
    assert cli("submit", *flags, "--input", data, "--split", "dev", "--team", "six").status == 0
    run = json.loads((tmp_path / "exist2025_six" / "task1_1_hard_six_1.json").read_text())
    assert np.mean([own["value"] == row["label"] for own, row in zip(run, ROWS[200:], strict=True)]) > 0.95


def test_context_is_never_left_out_in_silence(model, trained, data, posts, cli, quick, tmp_path):
    bare = ["predict", "--model", model, "--input", write_csv(tmp_path / "bare.csv", [{"text": "a"}])]
    cli(*bare).refused("'parent'", "--context_column none")
    assert "trained with the context parent, earlier" in cli(*bare, "--context_column", "none").err
    cli("predict", "--model", trained(), "--input", posts, *CONTEXT).refused("without context")
    cli("predict", "--model", trained(), "--text", "a", "--context", "b").refused("without context")
    cli("predict", "--model", model, "--input", posts, *CONTEXT, "label").refused("no more")
    cli("predict", "--model", model, "--input", posts, "--context", "b").refused("--context goes with --text")
    train = ["train", *quick(), "--data", data, "--output_dir", tmp_path / "run"]
    cli(*train, "--context_column", "parnet").refused("'parnet'", "'parent'")
    cli(*train, "--context_column", "text", "--text_column", "text").refused("both")
    shutil.copytree(next(model.glob("checkpoint-*")), tmp_path / "run" / "checkpoint-1")
    cli(*train, *LEARNT, "--resume_from_checkpoint").refused("other context")


def test_the_same_words_after_other_turns_are_another_post():
    rows = [{"text": "yes", "comment": parent, "annotator": who, "label": "NO"} for parent in "ab" for who in "xy"]
    corpus = read_corpus(rows, ReadOptions(context_column="comment"))
    assert [(post.context["comment"], post.annotators) for post in corpus.posts] == [(own, ("x", "y")) for own in "ab"]
