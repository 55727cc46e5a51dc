import json
import shutil

import pandas as pd
import pytest
import torch

from sixvotes import SixvotesModel, load_predictor
from support import python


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
