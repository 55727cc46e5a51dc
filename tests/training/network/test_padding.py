import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoConfig, AutoModel

from sixvotes.training.network import cpu_kernels
from tiny_encoders import SIZE


def counted(loss_of, model):
    """The loss, its gradient and the operations that both took."""
    torch.manual_seed(0)
    model.train().zero_grad()
    with FlopCounterMode(display=False) as counter:
        loss = loss_of()
        loss.backward()
    gradient = torch.cat([own.grad.flatten() for own in model.parameters() if own.grad is not None])
    return loss.item(), gradient, counter.get_total_flops()


def compare_with_plain(loss_of, model, monkeypatch):
    """Returns the share of the work that is left."""
    loss, gradient, work = counted(loss_of, model)
    monkeypatch.setattr(cpu_kernels, "PADDING_IS_UNREAD", ())
    plain_loss, plain_gradient, plain_work = counted(loss_of, model)
    assert loss == pytest.approx(plain_loss, rel=1e-5)
    assert (gradient - plain_gradient).norm() < 1e-4 * plain_gradient.norm()
    return work / plain_work


@pytest.mark.parametrize("family", cpu_kernels.PADDING_IS_UNREAD)
def test_skipping_padding_changes_no_gradient(family, monkeypatch):
    config = AutoConfig.for_model(family, vocab_size=50, pad_token_id=1, initializer_range=0.2, **SIZE)
    model = AutoModel.from_config(config)
    mask = (torch.arange(20) < torch.tensor([[20], [3], [7], [2]])).long()
    ids = torch.randint(2, 50, mask.shape).where(mask.bool(), 1)

    def loss_of():
        with cpu_kernels.skipping_padding(model, mask):
            return model(input_ids=ids, attention_mask=mask).last_hidden_state[mask.bool()].sin().sum()

    assert compare_with_plain(loss_of, model, monkeypatch) < 0.6


@pytest.mark.parametrize(
    ("flags", "family", "saves"),
    [
        ("--config modernbert-scl", "modernbert", True),
        ("--config stock --tasks task1", "bert", True),
        ("--lora_rank 2", "bert", True),
        ("--activation_checkpointing true", "bert", False),
        ("", "deberta-v3", False),
    ],
)
def test_a_training_step_skips_padding_where_that_is_safe(make_trainer, monkeypatch, flags, family, saves):
    trainer = make_trainer(*flags.split(), "--use_cpu", "--max_steps", 1, "--eval_strategy", "no", family=family)
    trainer.train()
    by_length = sorted(trainer.train_dataset, key=lambda example: len(example["input_ids"]))
    batch = trainer.data_collator([*by_length[:5], by_length[-1]])
    left = compare_with_plain(lambda: trainer.compute_loss(trainer.model, batch), trainer.model, monkeypatch)
    assert left < 0.8 if saves else left == 1
