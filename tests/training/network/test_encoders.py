"""Encoders that need more than transformers' usual way in. tests/modeling has each family in the stock pipeline."""

import json
import shutil

import pytest
import torch
import transformers

from sixvotes import load_predictor, read_corpus
from sixvotes.training.network.encoders import load_encoder
from support import DEV, scores_of, write_json

TEXTS = read_corpus(DEV).texts


def with_config(source, folder, **changes):
    config = json.loads((shutil.copytree(source, folder) / "config.json").read_text(encoding="utf-8")) | changes
    return write_json(folder / "config.json", {key: own for key, own in config.items() if own is not None}).parent


@pytest.mark.parametrize(
    "family", ["mpnet", "xlnet", "t5", "gemma3", "qwen3.5", "deberta-v3", "bertweet", "bert-generation"]
)
def test_a_saved_model_gives_the_validated_scores_in_any_company(family, trained):
    folder = trained(family=family)
    lines = (folder / "validation_predictions.jsonl").read_text(encoding="utf-8").splitlines()
    predictor, validated = load_predictor(folder), scores_of(map(json.loads, lines))
    assert validated.std(axis=0).min() > 0
    assert scores_of(predictor.predict(text)[0] for text in TEXTS[:6]) == pytest.approx(validated[:6], abs=1e-5)
    assert not any("vis" in name or "decoder" in name for name, _ in predictor.model.named_parameters())


@pytest.mark.parametrize("family", ["bertweet", "bert-generation"])
def test_a_slow_tokenizer_is_rebuilt_so_that_the_encoder_reads_the_same(family, encoder):
    slow, rebuilt = (
        transformers.AutoTokenizer.from_pretrained(encoder(family)),
        load_encoder(str(encoder(family)), None),
    )
    assert not hasattr(slow, "backend_tokenizer")
    table = rebuilt.encoder.get_input_embeddings().weight
    for text in TEXTS:
        assert torch.equal(table[rebuilt.tokenizer(text).input_ids], table[slow(text).input_ids]), text


def test_a_config_without_a_model_type(encoder, trained, tmp_path):
    folder = with_config(encoder(), tmp_path / "early", model_type=None, architectures=["BertForMaskedLM"])
    found, usual = (load_predictor(trained(*own)).predict(TEXTS) for own in (("--model_name_or_path", folder), ()))
    assert scores_of(found) == pytest.approx(scores_of(usual), abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "bart"}, "it is a bart"),
        ({"model_type": "vit"}, "it is a vit"),
        ({"model_type": "mine", "auto_map": {"AutoModel": "mine.Mine"}}, "its own code"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantised already"),
    ],
)
def test_what_cannot_work_is_refused_by_name(changes, words, cli, tmp_path):
    folder = write_json(tmp_path / "encoder" / "config.json", changes).parent
    cli("train", "--model_name_or_path", folder, "--output_dir", tmp_path / "run").refused(words)


def test_t5_trains_in_four_bits(trained):
    pytest.importorskip("bitsandbytes")
    assert load_predictor(trained("--lora_rank", 2, "--load_in_4bit", family="t5")).predict("a post")


def test_what_an_encoder_lacks_is_named(cli, quick, tmp_path):
    train = ["train", "--output_dir", tmp_path / "run", "--resume_from_checkpoint", "false"]
    cli(*train, *quick("xlnet"), "--activation_checkpointing").refused("xlnet", "--activation_checkpointing false")
    cli(*train, *quick(), "--lora_rank", 2, "--lora_target_modules", "query", "valeu").refused("no valeu", "value")
