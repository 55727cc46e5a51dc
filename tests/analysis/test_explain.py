import json
from collections import defaultdict

import numpy as np
import pytest
import torch
from tqdm import tqdm

from sixvotes import SixvotesModel, load_predictor, read_corpus
from sixvotes.analysis.attributions import explain
from sixvotes.inference.backends.torch_backend import head_outputs
from sixvotes.modeling.pieces_sixvotes import Pieces
from support import DEV, write_csv

TEXTS = ["La oficina  no es https://example.com/a lugar para ella 🙄", "Women can't drive", ""]
LEARNT = ("--max_steps", "30", "--learning_rate", "0.003", "--freeze_word_embeddings", "false", "--eval_strategy", "no")


@pytest.mark.parametrize(
    ("family", "recipe", "task"),
    [
        ("xlm-roberta", "panel", "task3"),
        ("modernbert", "panel", "task1"),
        ("gpt2", "stock", "task1"),
        ("bert", "lstm-attention", "task2"),
    ],
)
@pytest.mark.parametrize("method", ["quick", "integrated_gradients"])
def test_attributions_add_up_and_point_into_the_original_text(family, recipe, task, method, trained):
    predictor = load_predictor(trained("--config", recipe, "--cleanup", "urls", *LEARNT, family=family))
    together = explain(predictor, TEXTS, task, method=method)
    for text, found, row in zip(TEXTS, together, predictor.predict(TEXTS), strict=True):
        assert found.score == pytest.approx(row[task]["scores"][found.label], abs=1e-5)
        assert found.answer["label"] == row[task]["label"]
        assert [text[word.start : word.end] for word in found.words] == [w.word for w in found.words] == text.split()
        total = sum(word.attribution for word in found.words)
        assert total == pytest.approx(found.score - found.baseline_score, rel=0.05, abs=5e-5)
    words = together[0].words
    assert words[4].attribution == 0 and max(abs(word.attribution) for word in words) > 2e-4  # the URL is never read
    assert recipe == "stock" or sum(word.pooling_weight for word in words) == pytest.approx(1, abs=1e-5)
    [alone] = explain(predictor, TEXTS[1:2], task, method=method)
    assert [w.attribution for w in alone.words] == pytest.approx([w.attribution for w in together[1].words], abs=1e-4)


@pytest.fixture(scope="module")
def learnt(trained):
    return load_predictor(trained("--config", "panel", "--cleanup", "urls", *LEARNT, family="xlm-roberta"))


def attributions(explanation):
    return np.array([word.attribution for word in explanation.words])


def test_integrated_gradients_are_captums_and_the_quick_method_is_near(learnt):
    captum = pytest.importorskip("captum.attr")
    [found], [quick] = (explain(learnt, TEXTS[1:2], "task1", method=way) for way in ("integrated_gradients", "quick"))

    def yes(ids):
        return head_outputs(learnt.model(ids).head_logits, learnt.config)["task1/scores"][:, 1]

    [encoding] = learnt.tokenizer(TEXTS[1]).encodings
    ids = torch.tensor([encoding.ids])
    masked = ids.where(torch.tensor(encoding.special_tokens_mask).bool(), learnt.tokenizer.mask_token_id)
    method = captum.LayerIntegratedGradients(yes, learnt.model.get_input_embeddings())
    by_token = method.attribute(ids, masked, n_steps=found.steps).sum(dim=-1)[0, 1:-1].detach().numpy()
    expected = np.bincount(encoding.word_ids[1:-1], by_token)
    assert attributions(found) == pytest.approx(expected, abs=1e-5) and found.steps >= 32 > quick.steps
    assert attributions(quick) == pytest.approx(expected, abs=0.2 * np.abs(expected).max())


def test_every_piece_of_a_long_post_is_explained(learnt):
    text = "Women can't drive " * 60
    [found] = explain(learnt, [text], "task1")
    assert len(learnt.segments([text]).posts) > 1 and not found.truncated and attributions(found).all()
    assert found.score == pytest.approx(learnt.predict(text)[0]["task1"]["scores"]["YES"], abs=1e-6)
    assert attributions(found).sum() == pytest.approx(found.score - found.baseline_score, abs=1e-5)


def test_the_words_after_the_last_one_read_are_marked(trained):
    predictor = load_predictor(trained("--config", "stock", "--cleanup", "urls", *LEARNT, family="gpt2"))
    [short, long] = explain(predictor, [TEXTS[0], "Women can't drive " * 400], "task1")
    assert all(word.is_read for word in short.words) and long.unread == ["end of the post"]
    assert [word.is_read for word in long.words] == [word.attribution != 0 for word in long.words]


def test_long_work_shows_its_progress(learnt, capsys, monkeypatch):
    at_once = {"delay": 0, "mininterval": 0}
    monkeypatch.setattr("sixvotes.analysis.attributions.tqdm", lambda **options: tqdm(**options | at_once))
    explain(learnt, TEXTS[:2], "task1", method="integrated_gradients")
    progress = capsys.readouterr().err
    assert "1/2" in progress and "step=32" in progress


def test_a_script_without_spaces_is_split_at_its_tokens(trained):
    text = "女人不会开车 can't"
    [found] = explain(load_predictor(trained(family="modernbert")), [text], "task1")
    assert [word.word for word in found.words] == [*"女人不会开车", "can't"]


def test_the_verdict_and_score_are_predicts_under_any_decoding(cli, trained, monkeypatch):
    model, post = trained("--decode", "top"), ("--text", "Women can't drive")
    [row] = cli("predict", "--model", model, *post).lines
    piped = cli("explain", "--model", model, *post, "  ").out
    assert f"task1: {row['task1']['label']}.\nThe score for YES is {row['task1']['scores']['YES']:.3f}" in piped
    assert "moves YES by" in piped and "task1: no answer" in piped and "Next" not in piped
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert "--output_dir" in cli("explain", "--model", model, *post).out.splitlines()[-1]


@pytest.mark.parametrize("family", ["xlm-roberta", "modernbert"])
def test_attended_tokens_match_a_plain_loop(family, cli, trained):
    folder, corpus = trained(family=family), read_corpus(DEV)
    model, tokenizer = (
        SixvotesModel.from_pretrained(folder, attn_implementation="eager"),
        load_predictor(folder).tokenizer,
    )
    received = defaultdict(list)
    for text, gold in zip(corpus.texts, corpus.gold["task1"].hard, strict=True):
        whole = tokenizer(text).input_ids
        for places in Pieces(**model.config.pieces).positions(whole) if gold[1] else ():
            ids = [whole[place] for place in places]
            layers = torch.cat(model.encoder(torch.tensor([ids]), output_attentions=True).attentions).detach().numpy()
            for place in range(1, len(ids) - 1):
                received[ids[place]].append(np.mean([layers[:, :, q, place] for q in range(len(ids)) if q != place]))
    expected = sorted(
        ((np.mean(own), len(own), token) for token, own in received.items() if len(own) >= 4), reverse=True
    )
    found = cli("explain", "--model", folder, "--data", DEV, "--limit", 0, "--min_count", 4, "--json").json
    tokens = found["attended_tokens"]["YES"]
    assert [one["attention"] for one in tokens] == pytest.approx([own[0] for own in expected[:10]], abs=1e-6)
    assert [one["count"] for one in tokens] == [own[1] for own in expected[:10]]
    assert all(
        tokenizer.decode([own[2]]).strip("\ufffd ") in one["token"] for one, own in zip(tokens, expected, strict=False)
    )


def test_three_outputs_keep_a_post_as_text(cli, trained, tmp_path):
    flags = ["explain", "--model", trained(), "--text", "<script>a</script> \x1b[2J", "--task", "task2"]
    result = cli(*flags, "--label", "REPORTED", "--method", "integrated_gradients", "--output_dir", tmp_path)
    assert "The score for REPORTED" in result.out and "Completeness error" in result.out and "\x1b" not in result.out
    assert json.loads((tmp_path / "explanations.json").read_text())["posts"][0]["words"][0]["word"].startswith(
        "<script>"
    )
    page = (tmp_path / "explanations.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page
    cli(*flags, "--output_dir", tmp_path).refused("--overwrite")
    cli(*flags, "--label", "YES").refused("DIRECT")
    cli("explain", "--model", trained("--config", "tfidf-svm"), "--text", "a").refused("single network")


def test_an_unlabelled_split_is_sorted_into_classes_by_the_predictions(cli, trained, tmp_path):
    rows = [{"text": f"post {n}", "split": "train", "task1": ("NO", "YES")[n % 2]} for n in range(4)]
    rows += [{"text": f"women drive {n}", "split": "test", "task1": ""} for n in range(6)]
    flags = ["--data", write_csv(tmp_path / "posts.csv", rows), "--split", "test", "--limit", 0, "--json"]
    report = cli("explain", "--model", trained(), *flags).json
    assert report["classes_from"] == "predictions" and any(report["attended_tokens"].values())
