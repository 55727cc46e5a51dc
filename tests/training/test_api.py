import json

import datasets
import pandas as pd
import pytest

import sixvotes
from support import forked, same_weights, simulated_records, write_json

RECORDS = simulated_records(60, 0)


@pytest.fixture
def settings(encoder, tmp_path):
    quick = {"model_name_or_path": encoder(), "max_steps": 2, "add_emoji": False}
    return lambda name: quick | {"output_dir": tmp_path / name}


def test_data_in_memory_trains_the_model_of_the_file(settings, cli, tmp_path):
    parts = {"train": RECORDS[:45], "dev": RECORDS[45:]}
    given = {
        "files": {"data": [write_json(tmp_path / f"{name}.json", own) for name, own in parts.items()]},
        "frames": {"data": pd.DataFrame(parts["train"]), "validation": pd.DataFrame(parts["dev"])},
        "records": {"data": parts["train"], "validation": parts["dev"]},
        "splits": {
            "data": datasets.DatasetDict({name: datasets.Dataset.from_list(own) for name, own in parts.items()})
        },
    }
    reports = [sixvotes.train_model(**data, **settings(name))["tasks"] for name, data in given.items()]
    assert all(own == reports[0] for own in reports)
    assert all(same_weights(tmp_path / "files", tmp_path / name) for name in given)
    recipe = tmp_path / "records" / "resolved_recipe.yaml"
    assert "número" not in recipe.read_text(encoding="utf-8")
    cli("train", "--config", recipe, "--output_dir", tmp_path / "again").refused("in memory")


def test_a_trainer_scores_any_of_its_own_items_and_no_others(settings):
    trainer = sixvotes.build_trainer(data=pd.DataFrame(RECORDS), validation=0.25, **settings("one"))
    part = trainer.train_dataset.select(range(30, 10, -1))
    by_tokens = {tuple(trainer.processing_class(own["tweet"]).input_ids): own for own in RECORDS}
    corpus = sixvotes.read_corpus([by_tokens[tuple(ids)] for ids in part["input_ids"]])
    trainer.save_model()
    expected = sixvotes.score_predictions(sixvotes.load_predictor(trainer.args.output_dir).stream(corpus), corpus)
    assert trainer.evaluate(part)["eval_task2_icm_soft"] == pytest.approx(expected["task2"]["icm_soft"], abs=1e-4)
    other = sixvotes.build_trainer(data=RECORDS[:30], **settings("other"))
    with pytest.raises(sixvotes.SixvotesError, match="score_predictions"):
        other.evaluate(part)


def test_predictions_as_a_data_frame(trained):
    predictor = sixvotes.load_predictor(trained())
    rows = predictor.predict(
        pd.DataFrame({"id": [1, 1, 1], "annotator": list("xyz"), "tweet": ["a", None, "\ud83d"]}, dtype=object)
    )
    assert rows == predictor.predict(["a", pd.NA, "\ud83d"]) == predictor.predict(["a", float("nan"), "\ufffd"])
    frame = sixvotes.to_dataframe(rows)
    assert frame["task2_score_DIRECT"].tolist() == [row["task2"]["scores"]["DIRECT"] for row in rows]
    assert frame["task3_label"].tolist() == [row["task3"]["label"] for row in rows]
    assert len(list(predictor.stream("one post"))) == 1
    with pytest.raises(sixvotes.SixvotesError, match="usual name"):
        predictor.predict({"a": "text", "b": "text"})


def test_a_streaming_dataset_without_known_columns_is_refused_with_advice(trained):
    posts = datasets.IterableDataset.from_generator(lambda: iter([{"text": "a"}]))
    with pytest.raises(sixvotes.SixvotesError, match=r"Dataset\.from_list"):
        sixvotes.load_predictor(trained()).predict(posts)


PROCESS = """
import csv, json, logging, os, random, signal, sys
import datasets, huggingface_hub.utils, numpy, torch, transformers
from transformers import Trainer

def state():
    return {
        "threads": torch.get_num_threads(),
        "bars": [transformers.logging.is_progress_bar_enabled(), huggingface_hub.utils.are_progress_bars_disabled(),
                 datasets.are_progress_bars_disabled(), transformers.logging.set_tqdm_hook(None)],
        "logging": [transformers.logging.get_verbosity(), *logging.root.handlers],
        "our logging": [*logging.getLogger("sixvotes").handlers],
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "random": [random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()],
        "csv": csv.field_size_limit(),
        **os.environ,
    }

torch.set_num_threads(2)
huggingface_hub.utils.disable_progress_bars()
before = state()
import sixvotes
sixvotes.train_model(data="posts.csv", model_name_or_path=sys.argv[1], max_steps=2, bf16=True, output_dir="run")
sixvotes.load_predictor("run").predict(sixvotes.read_corpus("sample"))
after = state()
print(json.dumps([name for name in before | after if before.get(name) != after.get(name)]))
"""


def test_the_library_leaves_the_process_as_it_was(encoder, tmp_path):
    pd.DataFrame(RECORDS).to_csv(tmp_path / "posts.csv")
    assert json.loads(forked(PROCESS, encoder(), cwd=tmp_path).stdout) == []


def test_a_loss_trains_every_member_and_cannot_be_left_out_later(settings, cli, tmp_path):
    def constant(logits, shares):
        return 0 * logits.sum(dim=-1) + 7

    options = {"data": write_json(tmp_path / "a.json", RECORDS), "tasks": "task1", "folds": 2}
    options |= settings("run") | {"refit": True, "logging_steps": 1, "disguised_copies": 0}
    sixvotes.train_model(loss=constant, **options)
    logs = [json.loads(path.read_text()) for path in tmp_path.rglob("training_log.json")]
    assert [log[0]["loss"] for log in logs] == [7, 7, 7]
    cli("train", "--config", tmp_path / "run" / "resolved_recipe.yaml").refused("constant", "train_model")
    (tmp_path / "run" / "config.json").unlink()
    with pytest.raises(sixvotes.SixvotesError, match="loss was constant"):
        sixvotes.train_model(resume_from_checkpoint=True, **options)
    assert sixvotes.build_trainer(loss=constant, **settings("other")).task_loss is constant
    for recipe, loss, words in (("tfidf-svm", constant, "no Trainer"), ("panel", "focal", "takes a function")):
        with pytest.raises(sixvotes.SixvotesError, match=words):
            sixvotes.train_model(recipe, loss=loss, output_dir=tmp_path / "refused")
