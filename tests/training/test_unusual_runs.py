import json
import shutil

import pandas as pd
import pytest
import torch
from transformers import AlbertConfig, AlbertModel

from sixvotes import SixvotesModel, load_predictor
from sixvotes.training.arguments import ModelArguments
from sixvotes.training.optimization import freeze_layers
from sixvotes.training.settings import parse_settings
from support import python, write_csv


def test_dropping_the_last_batch_spares_validation(train, table, tmp_path):
    assert train("--dataloader_drop_last", "--validation", table("dev.csv", word="other", count=10)).status == 0
    assert len((tmp_path / "run" / "validation_predictions.jsonl").read_text().splitlines()) == 10


@pytest.mark.parametrize(
    "flags", ["--prediction_loss_only", "--lr_scheduler_type cosine_with_min_lr", "--data_seed -1", "--adam_beta1 2"]
)
def test_a_bad_setting_is_refused_before_the_encoder_loads(flags, train):
    train(*flags.split(), "--model_name_or_path", "/no/such/encoder").refused(flags.split()[0].removesuffix("beta1"))


def test_resuming_beside_a_backup(train, interrupted, tmp_path):
    interrupted(3, "--save_strategy", "steps", "--save_steps", 1)
    (tmp_path / "run" / "checkpoint-12-backup").mkdir()
    assert "checkpoint-2" in train("--save_strategy", "steps", "--save_steps", 1, "--resume_from_checkpoint").err
    assert (tmp_path / "run" / "config.json").exists() and (tmp_path / "run" / "checkpoint-12-backup").exists()


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "copy")


def test_a_missing_tokenizer_file_is_named(cli, copy):
    (copy / "tokenizer_config.json").unlink()
    cli("predict", "--model", copy, "--text", "a").refused("tokenizer_config.json")


def test_explaining_a_model_saved_in_bf16(cli, copy):
    SixvotesModel.from_pretrained(copy).to(torch.bfloat16).save_pretrained(copy)
    assert "women" in cli("explain", "--model", copy, "--text", "about women").out


def test_reloading_after_the_embeddings_were_resized(copy):
    before, network = load_predictor(copy).predict("women"), SixvotesModel.from_pretrained(copy)
    network.resize_token_embeddings(network.get_input_embeddings().num_embeddings + 3)
    network.save_pretrained(copy)
    assert load_predictor(copy).predict("women")[0]["task1"]["scores"] == pytest.approx(before[0]["task1"]["scores"])


@pytest.mark.parametrize(("given", "same_as"), [("a \ud83d", "a \ufffd"), (None, ""), (pd.NA, "")], ids=ascii)
def test_odd_values_are_texts(given, same_as, model):
    predictor = load_predictor(model)
    assert predictor.predict([given]) == predictor.predict(given) == predictor.predict([same_as])


def test_an_emoji_on_a_narrow_standard_output(table):
    data = table(labels=("😀", "😡"))
    shown = python("-m", "sixvotes", "inspect", "--json", "--data", data, PYTHONIOENCODING="cp1252").stdout
    assert "😡" in str(json.loads(shown))


def test_labels_in_three_levels_add_up(train, tmp_path):
    (tmp_path / "tasks.yaml").write_text(
        "tasks:\n"
        "  - {name: rude, labels: [fine, rude]}\n"
        "  - {name: how, parent: rude, labels: [loud, sly]}\n"
        "  - {name: act, parent: rude, refines: how, labels: {sly: [hint], loud: [shout, swear]}}\n"
        "  - {name: word, parent: rude, refines: act, labels: {swear: [damn, heck], hint: [ahem], shout: [hey]}}\n"
    )
    paths = ["fine - - -", "rude loud swear damn", "rude loud swear heck", "rude loud shout hey", "rude sly hint ahem"]
    names = ("rude", "how", "act", "word")
    rows = [{"text": f"post {n}", **dict(zip(names, paths[n % 5].split(), strict=True))} for n in range(40)]
    assert train("--tasks_file", tmp_path / "tasks.yaml", data=write_csv(tmp_path / "levels.csv", rows)).status == 0
    [answer] = load_predictor(tmp_path / "run").predict("a post")
    assert answer["how"]["scores"]["sly"] == pytest.approx(answer["word"]["scores"]["ahem"], abs=1e-5)


def test_a_share_of_layers_that_cannot_be_told_apart_freezes_none():
    sizes = {"vocab_size": 9, "embedding_size": 4, "hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
    model = torch.nn.ModuleDict({"encoder": AlbertModel(AlbertConfig(**sizes))})
    freeze_layers(model, ModelArguments(freeze_layers=0.25))
    assert all(weights.requires_grad for weights in model.parameters())


def test_the_word_embeddings_of_t5_learn_at_the_lowest_rate(make_trainer):
    trainer = make_trainer("--layer_decay", 0.5, "--freeze_word_embeddings", "false", family="t5")
    words = set(trainer.model.encoder.get_input_embeddings().parameters())
    groups = trainer.create_optimizer().param_groups
    assert [group["name"] for group in groups if words & set(group["params"])] == ["depth_0"]


def test_a_baseline_uses_the_hub_token(caplog):
    parse_settings(["--config", "tfidf-svm", "--hub_token", "invented"])
    assert "no effect" not in caplog.text
