"""What people do with any transformers classifier."""

import json

import numpy as np
import pytest
import torch
from datasets import Dataset
from safetensors.torch import load_file
from transformers import Trainer, TrainingArguments

from sixvotes import SixvotesModel, load_predictor
from sixvotes.inference.backends.torch_backend import TorchPredictor
from support import forked, scores_of
from tiny_encoders import FAMILIES

TEXTS = ["La oficina no es lugar para ella", "a post"]


@pytest.fixture
def loaded(trained):
    def load(*flags, family="bert", **options):
        folder = trained(*flags, family=family)
        batch = load_predictor(folder).tokenizer(TEXTS, padding=True, return_tensors="pt")
        return SixvotesModel.from_pretrained(folder, **options), batch

    return load


@pytest.mark.parametrize(
    ("task", "labels"),
    [
        ("task1", [1, 0]),
        ("task2", [3, -100]),
        ("task1", [[0.25, 0.75], [1.0, 0.0]]),
        ("task3", [[0, 1, 0, 1, 0, 0]] * 2),
    ],
)
def test_labels_give_the_cross_entropy_of_the_scores(task, labels, loaded, trained):
    model, batch = loaded(active_task=task)
    scores, given = scores_of(load_predictor(trained()).predict(TEXTS), task), np.array(labels)
    if task == "task3":
        expected = -np.log(np.where(given, scores, 1 - scores)).mean()
    elif given.ndim == 2:
        expected = -(given * np.log(scores)).sum(axis=1).mean()
    else:
        expected = -np.mean([np.log(row[label]) for row, label in zip(scores, labels, strict=True) if label >= 0])
    assert model(**batch, labels=torch.tensor(labels)).loss.item() == pytest.approx(expected, abs=1e-5)
    assert model(**batch).loss is None


def plain_trainer(folder, output, **settings):
    tokenizer = load_predictor(folder).tokenizer
    data = Dataset.from_dict({**tokenizer(TEXTS * 4), "label": [1, 0] * 4, "text": TEXTS * 4})
    arguments = TrainingArguments(output, disable_tqdm=True, save_strategy="no", use_cpu=True, **settings)
    return Trainer(SixvotesModel.from_pretrained(folder), arguments, train_dataset=data, processing_class=tokenizer)


@pytest.mark.parametrize("recipe", ["panel", "modernbert-scl"])
def test_a_plain_trainer_fine_tunes_predicts_and_saves(recipe, trained, tmp_path):
    trainer = plain_trainer(
        trained("--config", recipe, "--calibration", "none"), tmp_path, max_steps=60, learning_rate=0.003
    )
    trainer.train()
    predictions = trainer.predict(trainer.train_dataset).predictions
    assert predictions.shape == (8, 2) and predictions.argmax(axis=1).tolist() == [1, 0] * 4
    trainer.save_model()
    assert scores_of(load_predictor(tmp_path).predict(TEXTS), "task1") == pytest.approx(
        np.exp(predictions[:2]), abs=1e-5
    )


def test_a_plain_trainer_does_not_scale_the_loss_by_accumulation(trained, tmp_path):
    losses = [
        plain_trainer(
            trained(), tmp_path, max_steps=1, per_device_train_batch_size=8 // steps, gradient_accumulation_steps=steps
        )
        .train()
        .training_loss
        for steps in (1, 4)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.2)  # dropout differs


@pytest.mark.parametrize("family", FAMILIES)
def test_embeddings_hidden_states_attentions_and_tuples(family, loaded):
    model, batch = loaded(family=family)
    expected, (rows, tokens) = model(**batch), batch.input_ids.shape
    kernel = "sdpa" if model.encoder._supports_sdpa else "eager"
    embeddings = model.get_input_embeddings()(batch.input_ids).detach().requires_grad_()
    found = model(
        inputs_embeds=embeddings, attention_mask=batch.attention_mask, output_hidden_states=True, output_attentions=True
    )
    assert torch.allclose(found.logits, expected.logits, atol=1e-5) and expected.hidden_states is None
    assert [own.shape for own in found.hidden_states] == [(rows, tokens, 32)] * 3
    layers = 1 if family == "qwen3.5" else 2  # its other layer has linear attention
    assert [own.shape for own in found.attentions] == [(rows, 2, tokens, tokens)] * layers
    assert torch.autograd.grad(found.logits[0, 1], embeddings)[0].abs().sum() > 0
    nudged = model(inputs_embeds=embeddings * 1.001, attention_mask=batch.attention_mask)
    assert torch.allclose(nudged.features, expected.features, atol=5e-3)
    loss, logits, *_ = found = model(**batch, labels=torch.tensor([0, 1]), return_dict=False)
    assert type(found) is tuple and loss.ndim == 0 and torch.equal(logits, expected.logits)
    assert model.encoder.config._attn_implementation == kernel


def test_the_switches_also_work_at_load_time(loaded):
    model, batch = loaded(output_hidden_states=True, output_attentions=True, return_dict=False)
    assert [len(part) for part in model(**batch)[-2:]] == [3, 2]


@pytest.mark.parametrize("family", ["bert", "modernbert", "gpt2"])
def test_resized_embeddings_reload(family, trained, tmp_path):
    predictor = load_predictor(trained(family=family))
    before = scores_of(predictor.predict(TEXTS))
    predictor.tokenizer.add_tokens(["zzyzx"])
    predictor.model.resize_token_embeddings(len(predictor.tokenizer) + 100)
    predictor.model.save_pretrained(tmp_path)
    predictor.tokenizer.save_pretrained(tmp_path)
    reloaded = load_predictor(tmp_path)
    assert reloaded.model.get_input_embeddings().num_embeddings == len(predictor.tokenizer) + 100
    assert scores_of(reloaded.predict([*TEXTS, "zzyzx"]))[:2] == pytest.approx(before, abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [{"num_labels": 5}, {"num_labels": 4, "ignore_mismatched_sizes": True}, {"id2label": dict(enumerate("abc"))}],
)
def test_another_number_of_labels_is_refused(options, loaded):
    with pytest.raises(ValueError, match="task1 has 2 labels"):
        loaded(**options)


def test_the_same_number_and_new_names_are_honoured(loaded):
    assert loaded(num_labels=4, active_task="task2")[0].config.id2label[1] == "DIRECT"
    assert loaded(num_labels=2, id2label={0: "fine", 1: "sexist"})[0].config.label2id == {"fine": 0, "sexist": 1}


RELOAD = """
import json, sys
sys.modules["sixvotes"] = None
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer
results = []
for folder in sys.argv[1:]:
    model = AutoModelForSequenceClassification.from_pretrained(folder, trust_remote_code=True)
    encoder, report = AutoModel.from_pretrained(folder, trust_remote_code=True, output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
    batch = tokenizer(["a post", "ella"], padding=True, return_tensors="pt")
    encoded = encoder(**batch)
    results.append([part.tolist() for part in (model(**batch).head_logits, encoded[0], encoded.pooler_output)])
print(json.dumps(results))
"""


def test_heads_and_vectors_are_the_same_after_merging_and_reloading_without_sixvotes(make_trainer, trained, tmp_path):
    """The Trainer's live model, adapters unmerged, against what `train` saves from the same seed."""
    expected, texts = {}, ["a post", "ella"]
    for family, rank in (("modernbert", 0), ("xlm-roberta", 0), ("xlm-roberta", 2), ("llama", 2)):
        flags = f"--lora_rank {rank} --lora_learning_rate 0.01 --annotator_groups gender --save_strategy no".split()
        trainer = make_trainer(*flags, family=family)
        trainer.train()
        folder, live = trained(*flags, family=family), TorchPredictor(trainer.model, trainer.processing_class)
        outputs = live.model(**live.tokenizer(texts, padding=True, return_tensors="pt"), output_hidden_states=True)
        expected[folder] = live.head_logits(texts), outputs.hidden_states[-1], outputs.features
    reloaded = json.loads(forked(RELOAD, *expected, cwd=tmp_path, HF_HOME=str(tmp_path / "home")).stdout)
    for found_parts, live_parts in zip(reloaded, expected.values(), strict=True):
        for found, live_part in zip(found_parts, live_parts, strict=True):
            assert np.array(found) == pytest.approx(live_part.detach().numpy(), abs=1e-5)
    assert not any("lora" in name for name in load_file(folder / "model.safetensors"))
