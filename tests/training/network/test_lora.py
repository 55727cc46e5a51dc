"""LoRA on an encoder in 16 bits, and in 4."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file

from sixvotes import load_predictor, read_corpus
from sixvotes.training.network.lora import HalfLinear, keep_half, quantise
from support import DEV, same_weights, scores_of

TEXTS = read_corpus(DEV).texts
KINDS = [((), torch.bfloat16), (("--load_in_4bit",), torch.uint8)]


@pytest.fixture(scope="module")
def lora(encoder, tmp_path_factory):
    folder = shutil.copytree(encoder("llama"), tmp_path_factory.mktemp("half") / "llama")
    transformers.AutoModel.from_pretrained(encoder("llama"), dtype=torch.bfloat16).save_pretrained(folder)
    return "--model_name_or_path", folder, "--lora_rank", 2, "--lora_learning_rate", 0.01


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
    assert_validated(tmp_path / "whole", 1e-3)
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


def test_widening_keeps_the_gradient_and_no_wide_copy():
    torch.manual_seed(0)
    half, vectors = HalfLinear(8, 4, bias=False).bfloat16().requires_grad_(False), torch.randn(3, 8)
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda own: kept.append(own.dtype) or own, lambda own: own):
        product = half(vectors.requires_grad_())
    assert kept == [torch.bfloat16]
    assert torch.allclose(torch.autograd.grad(product.sum(), vectors)[0], half.weight.float().sum(dim=0))


def test_four_bits_are_those_of_transformers_own_loader(lora):
    options = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True, "llm_int8_skip_modules": []}
    config = transformers.BitsAndBytesConfig(load_in_4bit=True, **options)
    theirs = transformers.AutoModel.from_pretrained(lora[1], quantization_config=config, device_map="cpu")
    ours = transformers.AutoModel.from_pretrained(lora[1])
    keep_half(ours)
    quantise(ours, torch.device("cpu"), torch.float32)
    expected, found = theirs.state_dict(), ours.state_dict()
    assert found.keys() == expected.keys() and any("nf4" in name for name in found)
    assert all(torch.equal(found[name].float(), expected[name].float()) for name in found)
