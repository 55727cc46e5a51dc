import pytest
import torch
from safetensors.torch import load_file

from sixvotes.training.adversarial import adversarial_step
from tiny_encoders import FAMILIES


@pytest.mark.parametrize(("scale", "moves"), [(1, 0.3), (2**16, 0.3), (float("inf"), 0)])
def test_the_vectors_move_uphill_by_the_distance_at_any_loss_scale(scale, moves):
    torch.manual_seed(0)
    table, slope, ids = torch.nn.Embedding(5, 4).requires_grad_(False), torch.randn(1, 3, 4), torch.tensor([[1, 1, 4]])
    weight, seen = torch.ones((), requires_grad=True), []

    def step():
        seen.append(table(ids))
        loss = weight * (seen[-1] * slope).sum()
        (scale * loss).backward()
        return loss.detach()

    loss = adversarial_step(step, table, 0.3)
    assert torch.allclose(seen[1] - seen[0], moves * slope / slope.norm(), atol=1e-6)
    assert loss.item() == pytest.approx((2 * (table(ids) * slope).sum() + moves * slope.norm()).item(), abs=1e-5)
    assert torch.equal(table(ids), table.weight[ids])


def test_an_encoder_that_bypasses_its_embedding_layer_is_refused(cli, quick, tmp_path):
    cli("train", *quick("t5"), "--output_dir", tmp_path, "--adversarial_distance", 0.3).refused("word vectors")


@pytest.mark.parametrize(
    ("family", "flags"),
    [
        *((family, "") for family in FAMILIES if family != "t5"),
        ("bert", "--lora_rank 2 --activation_checkpointing"),
        ("bert", "--freeze_word_embeddings false --bf16"),
        ("bert", "--config stock"),
        ("bert", "--config lstm"),
    ],
)
def test_a_moved_batch_is_harder(family, flags, make_trainer):
    trainer = make_trainer(*flags.split(), "--adversarial_distance", 0.01, family=family)
    batch, losses = next(iter(trainer.get_train_dataloader())), []
    compute_loss = trainer.compute_loss

    def with_the_same_dropout(*arguments, **options):
        torch.manual_seed(0)
        losses.append(compute_loss(*arguments, **options))
        return losses[-1]

    trainer.compute_loss, trainer.current_gradient_accumulation_steps = with_the_same_dropout, 1
    trainer.training_step(trainer.model, batch)
    clean, moved = losses
    assert moved > clean


def test_the_loss_and_the_gradient_are_the_mean_of_the_two_passes(make_trainer):
    flags = ["--max_steps", 1, "--logging_steps", 1, "--encoder_dropout", "false", "--head_dropout", 0]
    logs = []
    for distance in (0, 1e-6):
        trainer = make_trainer(*flags, "--validation", "none", "--adversarial_distance", distance)
        trainer.train()
        logs.append([trainer.state.log_history[0][name] for name in ("loss", "grad_norm")])
    assert logs[1] == pytest.approx(logs[0], rel=1e-3)


def test_it_changes_the_trained_weights(trained):
    plain, moved = (load_file(trained(*own) / "model.safetensors") for own in ((), ("--adversarial_distance", 0.3)))
    assert plain.keys() == moved.keys() and not all(torch.equal(plain[name], moved[name]) for name in plain)


@pytest.mark.parametrize("flags", ["-1", "nan", "0.3 --torch_compile"])
def test_what_cannot_work_is_refused(flags, cli, quick, tmp_path):
    cli("train", *quick(), "--output_dir", tmp_path, "--adversarial_distance", *flags.split()).refused("adversarial")
