from copy import deepcopy

import pytest
import torch
from tokenizers import AddedToken

from sixvotes.modeling.pooling import POOLINGS, Pooling
from sixvotes.modeling.tokenization_sixvotes import SixvotesTokenizer
from tiny_encoders import FAMILIES, TEXTS

ENCODERS = ("bert", "xlm-roberta", "modernbert")


@pytest.mark.parametrize(
    ("family", "pooling"), [*((family, "add") for family in FAMILIES), *(("bert", pooling) for pooling in POOLINGS)]
)
def test_a_fresh_model_scores_a_text_the_same_alone_and_padded(family, pooling, make_trainer):
    trainer = make_trainer("--pooling", pooling, family=family)
    model, tokenizer = trainer.model.eval(), trainer.processing_class
    alone = model(**tokenizer(["so short"], return_tensors="pt"))
    padded = model(**tokenizer(["so short", " ".join(TEXTS[:3])], padding=True, return_tensors="pt"))
    assert torch.allclose(alone.features[0], padded.features[0], atol=1e-5)
    assert torch.allclose(alone.logits[0], padded.logits[0], atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_finite_when_the_cleanup_leaves_nothing(family, make_trainer):
    trainer = make_trainer("--pooling", "attention", "--cleanup", "urls", family=family)
    tokenizer = trainer.processing_class
    batch = tokenizer(["https://example.com/a"], return_tensors="pt")
    assert set(batch["input_ids"][0].tolist()) <= set(tokenizer.all_special_ids)
    trainer.model(**batch).logits.sum().backward()
    assert all(p.grad.isfinite().all() for p in trainer.model.parameters() if p.grad is not None)


@pytest.mark.parametrize("kind", ["cls", "attention", "add", "concat", "normalized_cls"])
def test_poolings_follow_the_papers(kind):
    torch.manual_seed(0)
    pooling, hidden = Pooling(kind, 4), torch.randn(5, 4)
    mask, own = torch.tensor([[1, 1, 1, 1, 0]]), torch.tensor([[False, True, True, False, False]])

    def context():
        return pooling.attend(hidden[1:3])[:, 0].softmax(0) @ hidden[1:3]

    expected = {
        "cls": lambda: pooling.project(hidden[0]),
        "attention": context,
        "add": lambda: pooling.mlp(pooling.project(hidden[0]) + context()),
        "concat": lambda: pooling.mlp(torch.cat([pooling.project(hidden[0]), context()])),
        "normalized_cls": lambda: hidden[0] / hidden[0].norm(),
    }[kind]()
    assert torch.allclose(pooling(hidden[None], mask, own)[0], expected, atol=1e-6)


@pytest.mark.parametrize("family", ENCODERS)
@pytest.mark.parametrize(
    ("cleanup", "raw", "clean"),
    [
        ("urls", "awww. look herehttps://t.co/x1 now", "awww. look here now"),
        ("usernames", "@ana_1 write to me@home", "write to me@home"),
        ("collapse_usernames", "@ana @luz hola", "@user hola"),
        ("punctuation", "¡sí, señor!☔️", "sí señor"),
        ("entities", "tea &amp; cake", "tea & cake"),
    ],
)
def test_cleanups_survive_a_reload(family, cleanup, raw, clean, tmp_path):
    original, _ = FAMILIES[family]()
    SixvotesTokenizer.wrap(deepcopy(original), [cleanup], 64, append_eos=False).save_pretrained(tmp_path)
    encoded = SixvotesTokenizer.from_pretrained(tmp_path)(raw, return_offsets_mapping=True)
    assert encoded["input_ids"] == original(clean)["input_ids"]
    assert raw[: encoded["offset_mapping"][-2][1]].endswith(clean[-1])


def test_a_cleanup_does_not_turn_a_word_into_an_added_token():
    original, _ = FAMILIES["bert"]()
    original.add_tokens([AddedToken("<de>", normalized=True, lstrip=True)])
    word, token = original("de").input_ids, original("<de>").input_ids
    tokenizer = SixvotesTokenizer.wrap(original, ["punctuation"], 64, append_eos=False)
    assert tokenizer("de").input_ids == word != token == tokenizer("<de>").input_ids
    assert tokenizer.added_tokens_decoder[token[1]].lstrip
