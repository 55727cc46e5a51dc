import pytest
from transformers import pipeline

from sixvotes import load_predictor, read_corpus
from support import TRAINING, scores_of, write_csv

CORPUS = read_corpus(TRAINING)
ENGLISH, SPANISH = (
    [t for t, own in zip(CORPUS.texts, CORPUS.languages, strict=True) if own == x] for x in ("en", "es")
)


@pytest.fixture
def english(tmp_path):
    return write_csv(tmp_path / "posts.csv", [{"text": text} for text in ENGLISH])


@pytest.mark.parametrize(("family", "flags"), [("xlm-roberta", ["--add_emoji"]), ("bert", ["--config", "stock"])])
def test_the_language_in_use_keeps_its_scores(family, flags, cli, trained, english, tmp_path):
    model, copy = trained(*flags, family=family), tmp_path / "copy"
    [check] = cli("export", "--model", model, "--trim_vocabulary", "--data", english, "--output_dir", copy).json[
        "vocabulary"
    ]
    whole, trimmed = load_predictor(model), load_predictor(copy)
    assert check["before"]["tokens"] - 100 > check["after"]["tokens"] == len(trimmed.tokenizer)
    assert len(trimmed.model.encoder.get_input_embeddings().weight) == len(trimmed.tokenizer)

    def changed(texts):
        before, after = (scores_of(own.predict(texts), "task1") for own in (whole, trimmed))
        return (abs(before - after).max(axis=1) > 1e-5).sum()

    assert changed(ENGLISH) == round(check["texts"] * (1 - check["same_tokens"]))
    assert changed(["the \U0001f9cc", ""]) == 0 and changed(SPANISH) > len(SPANISH) / 2
    [stock] = pipeline("text-classification", model=str(copy), trust_remote_code=True)(ENGLISH[0])
    assert stock["score"] == pytest.approx(trimmed.predict(ENGLISH[0])[0]["task1"]["scores"][stock["label"]], abs=1e-5)
    assert "vocabulary was trimmed" in (copy / "README.md").read_text(encoding="utf-8")


def test_refusals(cli, trained, english, tmp_path):
    trim, output = ["export", "--trim_vocabulary", "--model"], ["--output_dir", tmp_path / "copy"]
    cli(*trim, trained(), *output).refused("needs --data")
    cli(*trim, trained(), "--data", english, "--onnx").refused("makes a copy")
    cli(*trim, trained(), "--data", write_csv(tmp_path / "few.csv", [{"text": "a"}]), *output).refused("100 different")
    cli(*trim, trained(family="modernbert"), "--data", english, *output).refused("BPE")
    assert not (tmp_path / "copy").exists()
