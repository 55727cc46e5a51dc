"""A user's own module in place of the output layer."""

import pytest
import torch
from torch import nn
from transformers import pipeline

from sixvotes import SixvotesError, SixvotesModel, load_predictor


class TwoLayers(nn.Sequential):
    def __init__(self, config):
        width = config.encoder_config.hidden_size
        super().__init__(nn.Linear(width, 8), nn.Tanh(), nn.Linear(8, config.width))


def test_it_is_trained_and_saved_and_loads_only_with_its_code(make_trainer, tmp_path):
    trainer, folder = make_trainer(), tmp_path / "saved"
    config = trainer.model.config
    head = TwoLayers(config)
    untrained = head[0].weight.clone()
    trainer.model.use_head(head)
    trainer.train()
    trainer.save_model(folder)
    assert not torch.equal(head[0].weight, untrained)

    model = SixvotesModel.from_pretrained(folder, head=TwoLayers(config))
    [answer] = pipeline("text-classification", model=model, tokenizer=trainer.processing_class)("a post")
    [expected] = trainer.as_predictor().predict("a post")
    assert torch.equal(model.heads[0].weight, head[0].weight)
    assert answer["score"] == pytest.approx(expected["task1"]["scores"][answer["label"]], abs=1e-6)
    with pytest.raises(SixvotesError, match=r"from_pretrained\(folder, head=TwoLayers"):
        load_predictor(folder)
    with pytest.raises(SixvotesError, match="other custom_head"):
        make_trainer().train(resume_from_checkpoint=True)


def test_a_head_that_cannot_work_is_refused(make_trainer, trained):
    model = SixvotesModel.from_pretrained(trained())
    with pytest.raises(ValueError, match=rf"must return \[2, {model.config.width}\]"):
        model.use_head(nn.Linear(model.heads.in_features, 1))
    with pytest.raises(ValueError, match="built-in head"):
        SixvotesModel.from_pretrained(trained(), head=TwoLayers(model.config))
    with pytest.raises(ValueError, match="--lora_rank"):
        make_trainer("--lora_rank", 2).model.use_head(TwoLayers(model.config))
