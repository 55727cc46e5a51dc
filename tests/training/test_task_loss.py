"""A loss that the user gives from Python."""

import pytest
import torch

from sixvotes import SixvotesError


class FocalLoss(torch.nn.Module):
    def __init__(self, gamma=2.0):
        super().__init__()
        self.gamma = gamma

    def forward(self, logits, shares):
        log_chances = logits.log_softmax(dim=-1)
        focus = (1 - log_chances.exp()) ** self.gamma
        return -(shares * focus * log_chances).sum(dim=-1)


def loss_and_parts(trainer, batch):
    """The loss of a batch without dropout, and the parts that would be logged."""
    trainer.model.eval().training = True
    loss = trainer.compute_loss(trainer.model, batch).item()
    trainer.log({"loss": loss})
    return trainer.state.log_history[-1]


@pytest.mark.parametrize("heads", ["soft", "hard"])
def test_cross_entropy_is_the_built_in_loss_with_every_weight_and_extra_loss(heads, make_trainer):
    trainer = make_trainer("--heads", heads, "--contrastive_weight", 0.3, "--annotator_groups", "gender")
    batch = next(iter(trainer.get_train_dataloader()))
    built_in = loss_and_parts(trainer, batch)
    trainer.task_loss = torch.nn.CrossEntropyLoss(reduction="none")
    assert loss_and_parts(trainer, batch) == pytest.approx(built_in, rel=1e-5)
    trainer.task_loss = FocalLoss()
    focal = loss_and_parts(trainer, batch)
    assert all(focal[f"task{number}_head_loss"] < 0.9 * built_in[f"task{number}_head_loss"] for number in (1, 2, 3))
    assert all(focal[name] == built_in[name] for name in ("contrastive_loss", "task1/groups_head_loss"))


@pytest.mark.parametrize("heads", ["panel", "annotators"])
def test_a_loss_gets_the_labels_chances_and_shares_of_the_labelled_posts(heads, make_trainer):
    trainer, calls = make_trainer("--heads", heads), []
    batch = trainer.data_collator(list(trainer.train_dataset.select(range(40))))
    built_in = loss_and_parts(trainer, batch)

    def cross_entropy(logits, shares):
        calls.append((logits.detach(), shares))
        return torch.nn.functional.cross_entropy(logits, shares, reduction="none")

    trainer.task_loss = cross_entropy
    parts = loss_and_parts(trainer, batch)
    assert all(parts[name] == pytest.approx(built_in[name]) for name in ("task2_head_loss", "task3_head_loss"))
    assert [logits.shape[1] for logits, _ in calls] == [2, 3, *[2] * 5]
    assert all(torch.allclose(shares.sum(dim=1), torch.ones(len(logits))) for logits, shares in calls)
    (logits, shares), (of_child, _) = calls[:2]
    answered = trainer.model(batch["input_ids"], batch["attention_mask"]).logits
    assert torch.allclose(logits.softmax(dim=1), answered.softmax(dim=1), atol=1e-6)
    assert len(of_child) <= (shares[:, 1] > 0).sum() < 40


def test_training_and_validation_use_the_loss(make_trainer):
    flags = ("--weight_decay", 0, "--per_device_train_batch_size", 1, "--save_strategy", "no")
    for loss, learns in ((FocalLoss(), True), (lambda logits, shares: 0 * logits.sum(dim=-1), False)):
        trainer = make_trainer(*flags)
        trainer.task_loss, before = loss, trainer.model.heads.weight.clone()
        trainer.train()
        assert torch.equal(before, trainer.model.heads.weight) != learns
        assert (trainer.evaluate()["eval_loss"] > 0) == learns


def test_a_loss_that_cannot_work_is_refused(make_trainer):
    trainer = make_trainer()
    batch = next(iter(trainer.get_train_dataloader()))
    for loss, words in (
        (torch.nn.CrossEntropyLoss(), r'the shape \[\].*reduction="none"'),
        (lambda logits, shares: logits * shares, "Sum over the labels"),
        (lambda logits, shares: 1.0, "a float"),
        (FocalLoss, "an instance"),
        ("focal", "a function"),
        (torch.nn.Bilinear(2, 2, 1), "neither trained nor saved"),
    ):
        with pytest.raises(SixvotesError, match=words):
            trainer.task_loss = loss
            trainer.compute_loss(trainer.model, batch)
    trainer.task_loss, trainer.compute_loss_func = FocalLoss(), lambda *given, **named: torch.zeros(())
    with pytest.raises(SixvotesError, match="only one"):
        trainer.compute_loss(trainer.model, batch)
