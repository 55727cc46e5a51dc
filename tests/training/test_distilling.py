"""A student learns what only its teacher can tell it, and is an ordinary checkpoint."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

from sixvotes import build_trainer, load_predictor, read_corpus
from sixvotes.data_prep.posts import Post
from sixvotes.modeling.heads import heads_by_name, split_logits
from sixvotes.training.run_data import load_data
from sixvotes.training.settings import parse_settings
from sixvotes.training.teacher import fragments, teacher_columns, teacher_loss
from support import DEV, rated_records, scores_of, write_csv, write_json
from tiny_encoders import WORDS

LABELLED, TAUGHT, *CALM = [word for word in WORDS if word.islower()][:22]
LEARNING = "--max_steps 120 --learning_rate 0.003 --pooling mean --freeze_word_embeddings false --eval_strategy no"


def posts(hostile, count, seed):
    random = np.random.default_rng(seed)
    words = ([*random.choice(CALM, 3), random.choice(hostile if row % 2 else CALM)] for row in range(count))
    return [{"text": " ".join(random.permutation(own)), "label": row % 2} for row, own in enumerate(words)]


def test_the_student_learns_a_word_that_only_unlabelled_posts_have(cli, quick, trained, tmp_path):
    teacher = trained("--data", write_csv(tmp_path / "all.csv", posts([LABELLED, TAUGHT], 200, 0)), *LEARNING.split())
    data = write_csv(tmp_path / "some.csv", posts([LABELLED], 100, 1))
    more = write_csv(tmp_path / "more.csv", [{"text": own["text"]} for own in posts([TAUGHT], 100, 2)])
    flags = ["--teacher", teacher, "--data", data, "--layers", 1, *quick(), *LEARNING.split()]
    result = cli("distill", *flags, "--unlabelled", more, "--output_dir", tmp_path / "student")
    student, new = load_predictor(tmp_path / "student"), posts([TAUGHT], 40, 3)
    [task] = student.rules
    assert [row[task]["label"] == "YES" for row in student.predict(new)] == [own["label"] for own in new]
    both = json.loads((tmp_path / "student" / "validation_metrics.json").read_text())["distilled"]
    assert both["student"]["megabytes"] < both["teacher"]["megabytes"] and not both["teacher_had_same_validation"]
    assert [line.split()[0] for line in result.out.splitlines()[-2:]] == ["teacher", "student"]
    card = (tmp_path / "student" / "README.md").read_text(encoding="utf-8")
    assert "| The teacher |" in card and str(tmp_path) not in card and str(teacher) not in card


@pytest.mark.parametrize("kind", ["panel", "groups", "hard", "ratings"])
def test_the_loss_is_lowest_where_the_student_equals_its_teacher(trained, tmp_path_factory, kind):
    rated = write_json(tmp_path_factory.mktemp("rated") / "rated.json", rated_records(40, 0))
    flags = {"groups": ("--annotator_groups", "gender"), "hard": ("--heads", "hard"), "ratings": ("--data", rated)}
    folder = trained(*flags.get(kind, ()), "--calibration", "none")
    model, texts = load_predictor(folder), read_corpus(DEV).posts[:6]
    heads, own = heads_by_name(model.config.heads), model.head_logits(texts)
    columns = teacher_columns(load_predictor([folder, folder]), texts, heads, is_quiet=True)
    batch = {name: torch.tensor(np.array(rows)) for name, rows in columns.items()}

    def slope(logits):
        logits.requires_grad_()
        teacher_loss(split_logits(logits, heads, {}), heads, batch, 0.3).backward()
        return logits.grad.abs().amax(dim=0)

    assert slope(own.clone()).max() < 1e-5
    assert slope(own + torch.randn(own.shape, generator=torch.Generator().manual_seed(0))).min() > 1e-6
    assert any(name.startswith("teacher/levels") for name in batch) == (kind == "ratings")


def test_further_texts_have_no_votes_and_repeat_no_validation_post(trained, encoder, tmp_path):
    more = pd.DataFrame({"text": ["a new post", read_corpus(DEV).texts[0], "unseen"], "split": ["", "", "test"]})
    teacher = trained("--config", "tfidf-svm", "--tasks", "task1")
    options = {"model_name_or_path": encoder(), "layers": 1, "fragments": 0, "add_emoji": False}
    trainer = build_trainer("student", teacher=teacher, unlabelled=more, output_dir=tmp_path, **options)
    [row] = trainer.train_dataset.filter(lambda own: own["item"][0] < 0)
    assert row["input_ids"] == trainer.processing_class("a new post")["input_ids"]
    assert not any(np.any(own) for name, own in row.items() if name.endswith(":weights"))
    assert [name for name in row if name.startswith("teacher/")] == ["teacher/shares/task1"]
    assert {own.p for own in trainer.model.encoder.modules() if isinstance(own, torch.nn.Dropout)} == {0}


@pytest.mark.parametrize("family", ["bert", "modernbert", "t5", "llama", "xlnet", "deberta-v3"])
def test_fewer_layers_load_in_the_stock_pipeline(trained, family):
    folder = trained("--layers", 1, family=family)
    classify, predictor = pipeline("text-classification", str(folder), trust_remote_code=True), load_predictor(folder)
    assert predictor.model.num_parameters() < load_predictor(trained(family=family)).model.num_parameters()
    found = {own["label"]: own["score"] for own in classify("a post", top_k=None)}
    assert [found["NO"], found["YES"]] == pytest.approx(scores_of(predictor.predict("a post"), "task1")[0], abs=1e-5)


def test_refusals(cli, quick, trained, tmp_path):
    def distill(*flags):
        return cli("distill", "--teacher", trained(), *quick(), "--output_dir", tmp_path / "run", *flags)

    data = write_csv(tmp_path / "other.csv", [{"text": f"post {n}", "tone": "abc"[n % 3]} for n in range(30)])
    distill("--data", data, "--label_column", "tone").refused("The teacher knows task1")
    distill("--data", data, "--label_column", "task1=tone").refused("task1")
    distill("--data", "sample", "--layers", 99).refused("--layers is 99")
    distill("--data", "sample", "--config", "tfidf-svm").refused("cannot learn from a --teacher")
    distill("--data", "sample", "--output_dir", trained(), "--overwrite_output_dir").refused("among its inputs")
    cli("train", *quick(), "--unlabelled", data, "--output_dir", tmp_path / "run").refused("needs a --teacher")


@given(st.lists(st.lists(st.sampled_from(CALM), max_size=8).map(" ".join), max_size=5), st.integers(0, 9))
def test_a_fragment_is_a_part_of_a_post(texts, seed):
    whole = [Post(text, {"parent": str(place)}) for place, text in enumerate(texts)]
    pieces = fragments(whole, 2, seed)
    assert len(pieces) == 2 * sum(text.count(" ") > 1 for text in texts)
    for piece in pieces:
        post = whole[int(piece.context["parent"])]
        assert piece.text in post.text and piece != post == replace(piece, text=post.text)


def test_unlabelled_posts_are_read_in_the_given_encoding(trained, tmp_path):
    more = tmp_path / "more.csv"
    more.write_text("text\nżółty pies\n", encoding="cp1250")
    data = write_csv(tmp_path / "some.csv", posts([LABELLED], 20, 1))
    flags = ["--teacher", trained("--config", "tfidf-svm", "--tasks", "task1"), "--data", data, "--unlabelled", more]
    settings = parse_settings([*map(str, flags), "--encoding", "cp1250"])
    assert load_data(settings).unlabelled.texts == ["żółty pies"]
