"""A long post is learnt as it is read: in all its pieces, each with some of the context."""

import json

import numpy as np
import pytest
import torch
from transformers import pipeline

from sixvotes import load_predictor, read_corpus
from sixvotes.analysis.explaining import ReceivedAttention
from sixvotes.data_prep.posts import Post
from sixvotes.inference.backends.torch_backend import read_forecasts
from support import DEV, scores_of, write_csv
from tiny_encoders import WORDS

HOSTILE, *CALM = [word for word in WORDS if word.islower()][:31]
FLAGS = "--max_steps 160 --eval_steps 160 --learning_rate 0.003 --max_length 16 --layers 1 --pooling attention"
LEARNT = [*FLAGS.split(), "--freeze_word_embeddings", "false"]


def calm_words(random, least, most):
    return random.choice(CALM, random.integers(least, most)).tolist()


def accuracy(folder):
    return json.loads((folder / "validation_metrics.json").read_text())["tasks"]["task1"]["accuracy"]


@pytest.fixture(scope="module")
def with_telling_word(trained, tmp_path_factory):
    """Train on posts of one to four pieces, whose label depends on their first or their last word."""
    folder = tmp_path_factory.mktemp("long")

    def train(place):
        random, rows = np.random.default_rng(0), []
        for row in range(400):
            words = calm_words(random, 8, 56)
            words[place] = HOSTILE if row % 2 else words[place]
            rows.append({"text": " ".join(words), "label": row % 2, "split": "dev" if row < 100 else "train"})
        return trained("--data", write_csv(folder / f"{place}.csv", rows), *LEARNT)

    return train


@pytest.mark.parametrize("place", [0, -1])
def test_telling_words_are_learnt_wherever_they_stand(place, with_telling_word):
    folder = with_telling_word(place)
    log = json.loads((folder / "training_log.json").read_text())
    [when_choosing_the_epoch] = [entry["eval_task1_accuracy"] for entry in log if "eval_loss" in entry]
    assert accuracy(folder) >= 0.98 and when_choosing_the_epoch >= 0.98


def test_joined_harmless_posts_stay_harmless(with_telling_word):
    random, predictor = np.random.default_rng(1), load_predictor(with_telling_word(-1))
    posts = [" ".join(calm_words(random, 100, 400)) for _ in range(40)]
    assert np.mean(scores_of(predictor.predict(posts), "task1")[:, 1] > 0.5) <= 0.05


def test_attention_is_measured_in_every_piece(with_telling_word):
    posts = ["", " ".join(CALM)]
    received = ReceivedAttention(load_predictor(with_telling_word(-1)), posts)
    assert received.rows.tolist() == [1] * len(CALM)


@pytest.mark.parametrize("flags", ["--annotator_groups gender --calibration vector", "--heads soft"])
def test_the_losses_see_the_answers_that_prediction_gives(flags, trained):
    predictor = load_predictor(trained("--max_length", 12, *flags.split()))
    with torch.no_grad():
        predictor.model.heads.weight.mul_(300)  # so that the pieces differ
    posts = [*read_corpus(DEV).texts[:6], "short"]
    inputs = predictor.tokenizer(posts, padding=True, return_tensors="pt")
    joined = read_forecasts(predictor.model(**inputs).head_logits.detach(), predictor.config, posts)
    for task, forecast in predictor.forecast(posts).items():
        # The NO of a multi-label task without a parent has no column, and no loss.
        assert joined[task].shares[:, 1:] == pytest.approx(forecast.shares[:, 1:], abs=1e-4)
        for part in ("votes", "groups"):
            if getattr(forecast, part) is not None:
                assert getattr(joined[task], part) == pytest.approx(getattr(forecast, part), abs=1e-4)


def test_a_step_keeps_the_activations_of_one_piece_for_each_post_and_loses_no_gradient(make_trainer):
    trainer = make_trainer("--max_length", 32, "--encoder_dropout", "false", "--head_dropout", 0)
    model = trainer.model.train()

    def step(words, **options):
        inputs = trainer.processing_class([" ".join(CALM * 30).rsplit(" ", 900 - words)[0]] * 2, return_tensors="pt")
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda own: kept.append(own.nbytes) or own, lambda own: own):
            loss = model(**inputs, **options).head_logits.square().sum()
        trained_weights = [weights for weights in model.parameters() if weights.requires_grad]
        return sum(kept), torch.cat([own.flatten() for own in torch.autograd.grad(loss, trained_weights)])

    one_piece, _ = step(30)
    in_groups, gradient = step(600)
    at_once, expected = step(600, output_hidden_states=True)
    assert in_groups < 1.5 * one_piece < at_once / 5
    assert torch.allclose(gradient, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    "flags",
    ["--adversarial_distance 0.3", "--lora_rank 2 --activation_checkpointing", "--contrastive_weight 0.5 --bf16"],
)
def test_pieces_train_with_other_methods(flags, make_trainer):
    trainer = make_trainer("--max_length", 12, "--max_steps", 2, "--validation", "none", *flags.split())
    assert np.isfinite(trainer.train().training_loss)


@pytest.fixture(scope="module")
def threads(tmp_path_factory):
    """Long posts, whose label depends on the first word of their context."""
    random, rows = np.random.default_rng(0), []
    for row in range(300):
        context = [HOSTILE if row % 2 else CALM[0], *calm_words(random, 0, 20)]
        rows.append({"text": " ".join(calm_words(random, 16, 30)), "parent": " ".join(context), "label": row % 2})
    return "--data", write_csv(tmp_path_factory.mktemp("threads") / "posts.csv", rows), "--context_column", "parent"


@pytest.mark.parametrize("long_posts", ["whole", "cut"])
def test_a_long_post_does_not_push_out_its_context(long_posts, trained, threads):
    assert accuracy(trained(*threads, *LEARNT, "--long_posts", long_posts)) > 0.95


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "llama", "xlnet"])
def test_every_piece_has_the_context_by_every_route(family, trained, threads):
    folder = trained(*threads, "--max_length", 24, "--max_steps", 1, family=family)
    predictor = load_predictor(folder)
    post = Post(" ".join(CALM * 3), {"parent": HOSTILE})
    context = predictor.tokenizer(HOSTILE, add_special_tokens=False).input_ids
    pieces = [piece.token_ids for piece in predictor.segments([post]).posts]
    assert len(pieces) > 3 and max(map(len, pieces)) <= 24
    assert all(set(context) <= set(piece[-6:]) for piece in pieces)
    pair = {"text": post.text, "text_pair": " ".join([HOSTILE, *CALM])}
    piped = pipeline("text-classification", str(folder), trust_remote_code=True)(pair, top_k=None)
    expected = predictor.predict(pair)[0]["task1"]["scores"]
    assert {own["label"]: own["score"] for own in piped} == pytest.approx(expected, abs=1e-6)


def test_the_answer_says_which_part_went_unread(trained, threads, cli):
    folder = trained(*threads, *LEARNT, "--long_posts", "whole")
    short, long, endless = (" ".join(CALM[:1] * words) for words in (2, 50, 500))
    texts, contexts = [long, short, long, endless, endless], [short, long, long, short, long]
    rows = cli("predict", "--model", folder, "--text", *texts, "--context", *contexts).lines
    post, context = "end of the post", "end of the context"
    assert [row.get("unread") for row in rows] == [None, [context], [context], [post], [post, context]]
    explained = cli("explain", "--model", folder, "--text", long, "--context", long).out
    assert "The end of the context went unread" in explained


def test_predictions_with_unread_parts_can_be_scored(trained, threads, cli, tmp_path):
    rows = [{"id": row, "text": f"{CALM[row]} " * 50, "parent": " ".join(CALM), "label": row % 2} for row in range(9)]
    posts, output = write_csv(tmp_path / "new.csv", rows), tmp_path / "answers.jsonl"
    folder = trained(*threads, *LEARNT, "--long_posts", "whole")
    assert cli("predict", "--model", folder, "--input", posts, "--output", output).status == 0
    assert '"unread": ["end of the context"]' in output.read_text()
    assert cli("score", "--gold", posts, "--predictions", output, "--bootstrap", 0).status == 0


def test_a_model_of_format_3_says_that_its_long_post_left_no_context(trained, threads):
    predictor = load_predictor(trained(*threads, *LEARNT, "--long_posts", "whole"))
    del predictor.config.pieces["longest_tail"]
    predictor.config.least_context = 0
    older = type(predictor)(predictor.model, predictor.tokenizer)
    post = Post(" ".join(CALM), {"parent": HOSTILE})
    assert older.unread([post]) == [["context"]]
    assert older.forecast([post])["task1"].shares == pytest.approx(older.forecast([post.text])["task1"].shares)
