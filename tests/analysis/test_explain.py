import json
from collections import defaultdict

import numpy as np
import pytest
import torch

from sixvotes import SixvotesModel, load_predictor, read_corpus
from sixvotes.analysis.explaining.attributions import explain
from support import DEV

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
def test_attributions_add_up_and_point_into_the_original_text(family, recipe, task, trained):
    predictor = load_predictor(trained("--config", recipe, "--cleanup", "urls", *LEARNT, family=family))
    together = explain(predictor, TEXTS, task)
    for text, found, row in zip(TEXTS, together, predictor.predict(TEXTS), strict=True):
        assert found.score == pytest.approx(row[task]["scores"][found.label], abs=1e-5)
        assert [text[word.start : word.end] for word in found.words] == [w.word for w in found.words] == text.split()
        total = sum(word.attribution for word in found.words)
        assert total == pytest.approx(found.score - found.baseline_score, rel=0.05, abs=5e-5)
    words = together[0].words
    assert words[4].attribution == 0 and max(abs(word.attribution) for word in words) > 2e-4  # the URL is never read
    assert recipe == "stock" or sum(word.pooling_weight for word in words) == pytest.approx(1, abs=1e-5)
    [alone] = explain(predictor, TEXTS[1:2], task)
    assert [w.attribution for w in alone.words] == pytest.approx([w.attribution for w in together[1].words], abs=1e-4)


@pytest.mark.parametrize("family", ["xlm-roberta", "modernbert"])
def test_attended_tokens_match_a_plain_loop(family, cli, trained):
    folder, corpus = trained(family=family), read_corpus(DEV)
    model, tokenizer = (
        SixvotesModel.from_pretrained(folder, attn_implementation="eager"),
        load_predictor(folder).tokenizer,
    )
    received = defaultdict(list)
    for text, gold in zip(corpus.texts, corpus.gold["task1"].hard, strict=True):
        ids = tokenizer(text, max_length=tokenizer.model_max_length).input_ids
        layers = torch.cat(model.encoder(torch.tensor([ids]), output_attentions=True).attentions).detach().numpy()
        for place in range(1, len(ids) - 1) if gold[1] else ():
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
    result = cli(*flags, "--label", "REPORTED", "--output_dir", tmp_path)
    assert "task2: REPORTED" in result.out and "Completeness error" in result.out and "\x1b" not in result.out
    assert json.loads((tmp_path / "explanations.json").read_text())["posts"][0]["words"][0]["word"].startswith(
        "<script>"
    )
    page = (tmp_path / "explanations.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page
    cli(*flags, "--output_dir", tmp_path).refused("--overwrite")
    cli(*flags, "--label", "YES").refused("DIRECT")
    cli("explain", "--model", trained("--config", "tfidf-svm"), "--text", "a").refused("single network")
