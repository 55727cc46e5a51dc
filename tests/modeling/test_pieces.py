"""A long post that is read whole has one score, by every route."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, AutoTokenizer, pipeline

from sixvotes import load_predictor, to_dataframe
from sixvotes.inference.saved_model import SavedModel
from sixvotes.modeling.pieces_sixvotes import Pieces
from sixvotes.storage.checkpoints import read_config, update_config
from support import scores_of, write_csv
from tiny_encoders import WORDS

HOSTILE, *CALM = [word for word in WORDS if word.islower()][:31]
PADDED = " ".join([*CALM * 2, HOSTILE, *CALM[:5]])


@given(st.integers(0, 300), st.integers(5, 40), st.integers(0, 2), st.integers(0, 2))
def test_pieces_fit_and_hold_every_token_once(words, length, before, after):
    tokens = before + words + after
    pieces = Pieces(length, before, after).positions(range(tokens))
    lengths = list(map(len, pieces))
    assert max(lengths) <= length and max(lengths) - min(lengths) <= 1 and (len(pieces) == 1) == (tokens <= length)
    assert [place for own in pieces for place in own[before : len(own) - after]] == list(range(before, before + words))


@pytest.fixture(scope="module")
def model(trained, tmp_path_factory):
    """It flags one word, and reads 24 tokens at once."""
    random = np.random.default_rng(0)
    posts = [[*random.choice(CALM, random.integers(21)), (random.choice(CALM), HOSTILE)[row % 2]] for row in range(300)]
    rows = [{"text": " ".join(random.permutation(own)), "label": row % 2} for row, own in enumerate(posts)]
    flags = "--max_steps 120 --learning_rate 0.003 --max_length 24 --pooling attention --freeze_word_embeddings false"
    flags += " --validation 0.2"  # enough posts for a calibration
    return trained("--data", write_csv(tmp_path_factory.mktemp("words") / "posts.csv", rows), *flags.split())


def yes(rows):
    return scores_of(rows, "task1")[:, 1]


def test_the_odds_are_the_mean_of_the_pieces_odds_and_the_end_is_read(model):
    predictor, words = load_predictor(model), PADDED.split()
    each = yes(predictor.predict([" ".join(words[start : start + 22]) for start in (0, 22, 44)]))
    [calm, whole], odds = yes(predictor.predict([" ".join(CALM * 2), PADDED])), np.mean(each / (1 - each))
    assert whole == pytest.approx(odds / (1 + odds), abs=1e-5) and calm < 0.5 < whole


def test_a_positive_label_weighs_the_pieces_in_an_ensemble_too(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "unsettled")
    [task] = read_config(folder)["tasks"]
    update_config(folder, {"tasks": [task | {"harmless": None}]})
    expected = yes(load_predictor(model).predict(PADDED))
    for names in ([folder], [folder, folder]):
        settled = replace(SavedModel.find(names), positive_label="YES")
        assert yes(settled.predictor().predict(PADDED)) == pytest.approx(expected, abs=1e-6)


def test_only_what_lies_beyond_the_last_piece_goes_unread(model):
    answers = load_predictor(model).predict([" ".join([CALM[0]] * count) for count in (32 * 22, 32 * 22 + 1)])
    assert ["truncated" in row["task1"] for row in answers] == [False, True] == list(to_dataframe(answers)["truncated"])


def test_every_route_gives_the_same_score(model, cli, tmp_path):
    texts = [PADDED, CALM[0], " ".join(CALM * 40)]
    expected, classify = (
        yes(load_predictor(model).predict(texts)),
        pipeline("text-classification", str(model), trust_remote_code=True),
    )
    for options in ({}, {"truncation": True}, {"batch_size": 3}):
        found = [own["score"] for row in classify(texts, top_k=None, **options) for own in row if own["label"] == "YES"]
        assert found == pytest.approx(expected, abs=1e-5)
    [post] = cli("explain", "--model", model, "--text", PADDED, "--json").json["posts"]
    assert post["score"] == pytest.approx(expected[0], abs=1e-5)
    assert max(post["words"], key=lambda word: word["attribution"])["word"] == HOSTILE

    rows = [
        {"text": f"{' '.join(CALM[row % 25 :] * (row // 25 + 1))} {PADDED}", "label": int(row % 5 == 0)}
        for row in range(100)
    ]
    flags = [
        "--data",
        write_csv(tmp_path / "long.csv", rows),
        "--calibration",
        "vector",
        "--output_dir",
        tmp_path / "tuned",
    ]
    assert cli("tune", "--model", model, *flags).status == 0
    reported = map(json.loads, (tmp_path / "tuned" / "validation_predictions.jsonl").read_text().splitlines())
    tuned = yes(load_predictor(tmp_path / "tuned").predict(rows))
    assert yes(reported) == pytest.approx(tuned, abs=1e-5) and tuned.mean() == pytest.approx(0.2, abs=0.08)


def test_a_graph_reads_the_same_pieces(with_graph):
    long = " ".join(CALM * 12)
    expected, found = (scores_of(load_predictor(with_graph, own).predict(long)) for own in ("torch", "onnx"))
    assert found == pytest.approx(expected, abs=1e-5)


def test_the_plain_encoder_gives_a_vector_for_every_token_of_a_long_post(model):
    tokenizer, encoder = (kind.from_pretrained(model, trust_remote_code=True) for kind in (AutoTokenizer, AutoModel))
    whole, first = (tokenizer([text], return_tensors="pt") for text in (PADDED, " ".join(CALM[:22])))
    vectors = encoder(**whole).last_hidden_state
    assert vectors.shape[:2] == whole["input_ids"].shape
    assert torch.allclose(vectors[:, :23], encoder(**first).last_hidden_state[:, :23], atol=1e-5)
