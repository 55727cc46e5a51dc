"""Embedding rows in use, continuing from a finished model, and the stock classifier."""

import json

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from transformers import AutoTokenizer, pipeline

from sixvotes import load_predictor, read_corpus
from sixvotes.training.network import embedding_rows
from support import DEV, scores_of, write_csv

TEXTS = ["La oficina no es lugar para ella https://example.com/a", "a post", ""]
UNCHANGED = ("--learning_rate", "0", "--head_learning_rate", "0", "--calibration", "none")


@pytest.fixture
def few_words(tmp_path):
    return write_csv(tmp_path / "few.csv", [{"text": f"post {n}", "label": ("NO", "YES")[n % 2]} for n in range(40)])


@pytest.mark.parametrize("family", ["xlm-roberta", "modernbert"])
def test_training_the_rows_in_use_equals_training_all(family, cli, quick, few_words, tmp_path, monkeypatch):
    flags = ["train", *quick(family), "--data", few_words, "--freeze_word_embeddings", "false", "--weight_decay", 0]
    flags += ["--learning_rate", 0.001, "--save_steps", 2, "--save_total_limit", 9, "--output_dir"]
    assert "word embeddings in use" in cli(*flags, tmp_path / "used").err
    with monkeypatch.context() as patch:
        patch.setattr("sixvotes.training.trainer_setup.train_used_rows", lambda *_: None)
        cli(*flags, tmp_path / "all")
    for name in ("used", "all"):  # each kind of checkpoint resumes
        (tmp_path / f"{name}-resumed").mkdir()
        (tmp_path / name / "checkpoint-2").rename(tmp_path / f"{name}-resumed" / "checkpoint-2")
        assert cli(*flags, tmp_path / f"{name}-resumed", "--resume_from_checkpoint").status == 0
    expected = load_file(tmp_path / "all" / "model.safetensors")
    for name in ("used", "used-resumed", "all-resumed"):
        found = load_file(tmp_path / name / "model.safetensors")
        assert found.keys() == expected.keys() and all(np.allclose(found[k], expected[k], atol=1e-4) for k in found)


def test_the_optimizer_holds_only_the_rows_in_use(make_trainer, few_words):
    trainer = make_trainer("--data", few_words, "--validation", "none", "--freeze_word_embeddings", "false")
    table = trainer.model.encoder.get_input_embeddings()
    optimized = {parameter for group in trainer.create_optimizer().param_groups for parameter in group["params"]}
    assert isinstance(table, embedding_rows.UsedRows) and table.used_rows in optimized and table.weight not in optimized
    assert len(table.used_rows) == len({token for ids in trainer.train_dataset["input_ids"] for token in ids})


@pytest.mark.parametrize(("family", "recipe"), [("xlm-roberta", "panel"), ("gpt2", "panel"), ("bert", "stock")])
def test_continuing_starts_where_the_earlier_model_ended(family, recipe, trained):
    earlier = trained("--config", recipe, "--calibration", "none", family=family)
    later = trained("--config", recipe, "--model_name_or_path", str(earlier), *UNCHANGED)
    before, after = (scores_of(load_predictor(own).predict(TEXTS), "task1") for own in (earlier, later))
    assert after == pytest.approx(before, abs=1e-6)


def test_continuing_with_new_tasks_and_other_cleanup(trained, few_words):
    later = trained("--model_name_or_path", str(trained()), "--data", few_words, "--cleanup", "none", *UNCHANGED)
    old, new = load_predictor(trained()), load_predictor(later)
    assert new.rules.keys() == old.rules.keys()
    assert torch.equal(old.model.pooling.attend.weight, new.model.pooling.attend.weight)
    assert len(new.tokenizer("a &amp; b").input_ids) > len(old.tokenizer("a &amp; b").input_ids)
    assert json.loads((later / "config.json").read_text())["trained_on_sample"]


@pytest.mark.parametrize(
    ("family", "flags"),
    [
        ("xlm-roberta", ("--calibration", "vector")),
        ("modernbert", ("--tasks", "task3", "--heads", "hard", "--lora_rank", "2")),
        ("llama", ("--tasks", "task2", "--contrastive_weight", "0.3")),
    ],
)
def test_a_stock_checkpoint_is_plain_and_gives_the_validated_scores(family, flags, trained):
    folder, texts = trained("--config", "stock", *flags, family=family), read_corpus(DEV).texts[:5]
    assert not list(folder.glob("*.py")) and not any("auto_map" in path.read_text() for path in folder.glob("*.json"))
    validated = [json.loads(line) for line in (folder / "validation_predictions.jsonl").read_text().splitlines()[:5]]
    [task] = load_predictor(folder).rules
    assert scores_of(load_predictor(folder).predict(texts), task) == pytest.approx(scores_of(validated, task), abs=1e-5)
    piped = pipeline("text-classification", model=str(folder))(texts, top_k=None, truncation=True, batch_size=3)
    for row, expected in zip(piped, validated, strict=True):
        assert all(one["score"] == pytest.approx(expected[task]["scores"][one["label"]], abs=1e-5) for one in row)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert tokenizer("A &amp; \U0001d41a").input_ids == tokenizer("a & a").input_ids


def test_a_stock_model_has_one_task(cli, quick, tmp_path):
    cli("train", *quick(), "--config", "stock", "--tasks", 1, 2, "--output_dir", tmp_path).refused("one task")


@pytest.mark.parametrize("labels", [("safe", "unsafe"), ("green", "amber")])
def test_a_head_of_harm_continues_under_other_names(labels, trained, tmp_path):
    earlier = trained("--calibration", "none")
    data = write_csv(tmp_path / "a.csv", [{"text": f"post {n}", "label": labels[n % 3 == 0]} for n in range(40)])
    flags = ["--data", data, "--positive_label", labels[1], *UNCHANGED]
    before = scores_of(load_predictor(earlier).predict(TEXTS), "task1")
    after = load_predictor(trained("--model_name_or_path", str(earlier), *flags)).predict(TEXTS)
    assert [row["label"]["scores"][labels[1]] for row in after] == pytest.approx(before[:, 1], abs=1e-6)


@pytest.mark.parametrize(("labels", "heads"), [(("safe", "unsafe"), "panel"), (("NO", "YES"), "hard")])
def test_the_other_tasks_are_called_dropped_only_if_they_are(labels, heads, train, trained, table, tmp_path):
    (tasks := tmp_path / "tasks.yaml").write_text(f"tasks: [{{name: task1, labels: {list(labels)}, column: label}}]")
    flags = ["--model_name_or_path", trained(), "--tasks_file", tasks, "--heads", heads, "--max_steps", 1]
    result = train(*flags, data=table("new.csv", labels=labels))
    is_kept = "task2" in load_predictor(tmp_path / "run").rules
    assert is_kept == (labels == ("NO", "YES")) and is_kept != ("are dropped" in result.err)
