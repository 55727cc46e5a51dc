import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from sixvotes.training.dataset import ShuffledLengthGroups


def without_dropout(trainer):
    for module in trainer.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    return trainer


def test_accumulation_does_not_scale_the_gradient(make_trainer):
    norms = []
    for batch, steps in ((16, 1), (4, 4)):
        flags = ["--per_device_train_batch_size", batch, "--gradient_accumulation_steps", steps, "--max_steps", 1]
        trainer = without_dropout(
            make_trainer(
                *flags, "--logging_steps", 1, "--train_sampling_strategy", "sequential", "--save_strategy", "no"
            )
        )
        trainer.train()
        norms.append(trainer.state.log_history[0]["grad_norm"])
    assert norms[0] == pytest.approx(norms[1], rel=1e-4)


def test_rows_keep_their_order_under_length_grouping(make_trainer):
    trainer = make_trainer("--train_sampling_strategy", "group_by_length")
    dataset, model = trainer.train_dataset.select(range(50)), trainer.model.eval()
    one_by_one = [model(torch.tensor([ids])).head_logits[0].tolist() for ids in dataset["input_ids"]]
    assert trainer.predict(dataset).predictions == pytest.approx(np.array(one_by_one), abs=1e-5)
    assert [row for batch in trainer.get_eval_dataloader(dataset) for _, row in batch["item"].tolist()] == list(
        range(50)
    )


def test_the_trainer_takes_length_groups_in_random_order(make_trainer):
    lengths = [batch["length"].float().mean() for batch in make_trainer().get_train_dataloader()]
    assert lengths != sorted(lengths, reverse=True) and np.std(lengths) > 5


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "modernbert", "gpt2"])
def test_rates_rise_with_depth_and_each_parameter_has_one_group(family, make_trainer):
    flags = ["--layer_decay", 0.5, "--learning_rate", 0.01, "--head_learning_rate", 0.1, "--warmup_steps", 2]
    trainer = make_trainer(*flags, "--freeze_word_embeddings", "false", family=family)
    trainer.create_optimizer_and_scheduler(10)
    trainer.optimizer.step()
    trainer.lr_scheduler.step()
    grouped = [(parameter, group) for group in trainer.optimizer.param_groups for parameter in group["params"]]
    assert sorted(id(parameter) for parameter, _ in grouped) == sorted(map(id, trainer.model.parameters()))
    assert all((group["weight_decay"] > 0) == (parameter.ndim > 1) for parameter, group in grouped)
    rate = {id(parameter): group["lr"] for parameter, group in grouped}
    rates = {name: rate[id(parameter)] for name, parameter in trainer.model.named_parameters()}
    assert rate[id(trainer.model.encoder.get_input_embeddings().weight)] == pytest.approx(0.005 / 4)
    assert {own for name, own in rates.items() if name.startswith("encoder") and ".0." in name} == {0.005 / 2}
    assert {own for name, own in rates.items() if name.startswith("encoder") and ".1." in name} == {0.005}
    assert {own for name, own in rates.items() if not name.startswith("encoder")} == {0.05}


def test_length_groups_are_shuffled_and_cover_every_item():
    lengths = np.random.default_rng(0).integers(3, 100, 1003)
    sampler = ShuffledLengthGroups(len(lengths), lambda: lengths, 10, seed=0)
    first = list(sampler)
    batches = lengths[first[:1000]].reshape(100, 10)
    assert sorted(first) == list(range(1003)) and batches.max(axis=1).mean() < 1.05 * lengths.mean()
    assert abs(np.corrcoef(batches[:50].mean(axis=1), range(50))[0, 1]) < 0.4
    sampler.set_epoch(1)
    assert list(sampler) != first


def test_frozen_layers_stay_out_of_the_optimizer(make_trainer):
    trainer = make_trainer("--freeze_layers", 1)
    names = {group["name"].removesuffix("_no_decay") for group in trainer.create_optimizer().param_groups}
    assert names == {"depth_2", "heads"}


def test_training_ends_with_the_best_checkpoints_weights(make_trainer):
    flags = ("--eval_steps", 1, "--metric_for_best_model", "loss", "--greater_is_better", "true")
    trainer = make_trainer(*flags, "--freeze_layers", 1, "--head_learning_rate", 0.01)
    trainer.train()
    best, kept = load_file(Path(trainer.state.best_model_checkpoint) / "model.safetensors"), trainer.model.state_dict()
    assert trainer.state.best_global_step < 4 and all(torch.equal(best[name], kept[name]) for name in kept)


def test_the_parts_of_the_loss_are_logged_apart(trained):
    log = json.loads(
        (trained("--contrastive_weight", "0.9", "--logging_steps", "2") / "training_log.json").read_text()
    )[0]
    assert log["loss"] == pytest.approx(0.1 * log["task_loss"] + 0.9 * log["contrastive_loss"], rel=1e-4)
    assert log["contrastive_loss"] > 0 and log["task2_head_loss"] > 0


@pytest.mark.parametrize("family", ["xlm-roberta", "modernbert", "gpt2"])
def test_lora_trains_adapters_and_heads_only(family, make_trainer):
    trainer = make_trainer("--lora_rank", 2, "--lora_learning_rate", 0.01, family=family)
    before = {name: parameter.clone() for name, parameter in trainer.model.named_parameters()}
    trainer.train()
    moved = {name for name, parameter in trainer.model.named_parameters() if not torch.equal(parameter, before[name])}
    assert all("lora_" in name or "modules_to_save" in name for name in moved)
    assert (Path(trainer.args.output_dir) / "checkpoint-4" / "config.json").exists()
    assert any("lora_B" in name for name in moved) and any(".heads." in name for name in moved)
    assert not any("lora_" in name and ".encoder." not in name for name in before)
