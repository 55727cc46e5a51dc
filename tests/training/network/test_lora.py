"""LoRA on an encoder in 16 bits, and in 4."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file

from sixvotes import load_predictor, read_corpus
from support import DEV, same_weights, scores_of

TEXTS = read_corpus(DEV).texts
KINDS = [((), torch.bfloat16), (("--load_in_4bit",), torch.uint8)]


@pytest.fixture(scope="module")
def lora(encoder, tmp_path_factory):
    folder = shutil.copytree(encoder("llama"), tmp_path_factory.mktemp("half") / "llama")
    transformers.AutoModel.from_pretrained(encoder("llama"), dtype=torch.bfloat16).save_pretrained(folder)
    return "--model_name_or_path", folder, "--lora_rank", 2, "--lora_learning_rate", 0.01, "--bf16"


def assert_validated(folder, tolerance):
    lines = (folder / "validation_predictions.jsonl").read_text(encoding="utf-8").splitlines()
    found = scores_of(load_predictor(folder).predict(TEXTS))
    assert found == pytest.approx(scores_of(map(json.loads, lines)), abs=tolerance)


@pytest.mark.parametrize(("flags", "dtype"), KINDS)
def test_frozen_matrices_stay_small_and_the_adapters_learn_in_single_precision(flags, dtype, lora, make_trainer):
    trainer = make_trainer(*lora, *flags)
    trainer.train()
    named = dict(trainer.model.named_parameters())
    assert {own.dtype for name, own in named.items() if "base_layer" in name} == {dtype}
    assert {own.dtype for own in named.values() if own.requires_grad} == {torch.float32}
    assert all(own.any() for name, own in named.items() if "lora_B" in name)


@pytest.mark.parametrize("flags", [own for own, _ in KINDS])
def test_the_merged_model_is_the_validated_one_and_resumes(flags, lora, cli, quick, tmp_path):
    train = ["train", *quick(), *lora, *flags, "--save_steps", 2, "--save_total_limit", 9]
    train += ["--use_cpu", "--output_dir"]  # where a resumed run is exact
    assert cli(*train, tmp_path / "whole").status == 0
    assert_validated(tmp_path / "whole", 0.02)
    shutil.copytree(tmp_path / "whole" / "checkpoint-2", tmp_path / "resumed" / "checkpoint-2")
    assert cli(*train, tmp_path / "resumed", "--resume_from_checkpoint").status == 0
    assert same_weights(tmp_path / "whole", tmp_path / "resumed")


def test_adapters_in_half_precision_continue_from_a_models_heads(trained, make_trainer):
    trainer = make_trainer("--model_name_or_path", trained(), "--lora_rank", 2, "--bf16", "--use_cpu")
    earlier = load_file(trained() / "model.safetensors")["heads.weight"]
    assert torch.allclose(trainer.model.heads.weight, earlier, atol=1e-3)
    trainer.train()


def test_a_large_model_is_saved_in_half_precision(lora, cli, quick, tmp_path, monkeypatch):
    monkeypatch.setattr("sixvotes.training.network.lora.LARGE_MODEL", 1)
    assert cli("train", *quick(), *lora, "--output_dir", tmp_path).status == 0
    assert {own.dtype for own in load_file(tmp_path / "model.safetensors").values()} == {torch.bfloat16}
    assert_validated(tmp_path, 0.02)


@pytest.mark.parametrize(
    ("family", "flags"), [("t5", ""), ("xlm-roberta", "--layers 1 --add_emoji"), ("earlier", "--bf16")]
)
def test_four_bits_work_with_any_starting_point(family, flags, trained):
    start = ("--model_name_or_path", trained()) if family == "earlier" else ()
    folder = trained("--lora_rank", 2, "--load_in_4bit", *start, *flags.split(), family="bert" if start else family)
    assert "quantization_config" not in (folder / "config.json").read_text(encoding="utf-8")
    assert_validated(folder, 0.02)


def test_layers_that_cannot_come_back_from_four_bits_are_refused(cli, quick, tmp_path):
    cli("train", *quick("gpt2"), "--lora_rank", 2, "--load_in_4bit", "--output_dir", tmp_path).refused("four bits")


def test_all_linear_is_not_passed_over_beside_another_target(train):
    train("--lora_rank", 2, "--lora_target_modules", "all-linear", "word_embeddings").refused("all-linear", "query")
