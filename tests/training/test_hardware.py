"""What the hardware decides. The tests marked `gpu` skip without one."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from sixvotes import SixvotesError, load_predictor, read_corpus
from sixvotes.inference.backends import devices
from sixvotes.training import training_arguments as arguments
from sixvotes.training.network.cpu_kernels import ATTENTION, CpuDropout, use_cpu_attention
from sixvotes.training.optimization import remove_dropout
from support import DEV, scores_of

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
TEXTS = read_corpus(DEV).texts


T4, A100 = (7, 5), (8, 0)


def settled(card, given, launcher, monkeypatch):
    monkeypatch.setattr(arguments, "nvidia_capability", lambda: card)
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", launcher)
    arguments.settle_precision(
        values := {"bf16": None, "tf32": None, "fp16": None, "use_cpu": False} | {"architecture": "sixvotes"} | given
    )
    return " ".join(name for name in ("bf16", "fp16", "tf32") if values[name])


@pytest.mark.parametrize(
    ("card", "given", "launcher", "expected"),
    [
        (A100, {}, "no", "bf16 tf32"),
        (A100, {"fp16": True}, "no", "fp16 tf32"),
        (A100, {}, "fp16", "tf32"),
        (A100, {"bf16": False, "tf32": False}, "no", ""),
        (A100, {"use_cpu": True}, "no", ""),
        (T4, {}, "no", "fp16"),
        (T4, {"fp16": False}, "no", ""),
        (None, {}, "no", ""),
    ],
)
def test_precision_follows_the_gpu_unless_the_user_chose(card, given, launcher, expected, monkeypatch):
    assert settled(card, given, launcher, monkeypatch) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [({}, "bf16"), ({"bf16": False}, ""), ({"fp16": True}, "fp16"), ({"architecture": "lstm"}, "")],
)
def test_a_cpu_with_bf16_uses_it(given, expected, monkeypatch):
    monkeypatch.setattr(arguments, "cpu_has_bf16", lambda: True)
    assert settled(None, given | {"use_cpu": True}, "no", monkeypatch) == expected


def test_the_precision_is_recorded_and_the_way_of_attending_is_not(trained):
    config = (trained("--bf16") / "config.json").read_text(encoding="utf-8")
    assert '"trained_in": "bf16"' in config and ATTENTION not in config
    assert "trained in bf16" in (trained("--bf16") / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "modernbert", "llama", "t5"])
def test_cpu_attention_gives_what_torch_gives(family, make_trainer):
    model = make_trainer(family=family).model
    ids, mask = torch.arange(5, 85).view(2, 40), torch.arange(40) < torch.tensor([[40], [7]])
    expected = model.eval()(ids, mask.long()).head_logits
    use_cpu_attention(model.encoder)
    remove_dropout(model)
    assert torch.allclose(model.train()(ids, mask.long()).head_logits, expected, atol=1e-4)
    assert family == "t5" or model.encoder.config._attn_implementation == ATTENTION


@pytest.mark.parametrize(("given", "launcher"), [({"bf16": True}, "no"), ({}, "bf16")])
def test_bf16_is_not_emulated(given, launcher, monkeypatch):
    with pytest.raises(SixvotesError, match="does not compute in bf16"):
        settled(T4, given, launcher, monkeypatch)


@pytest.mark.parametrize(
    ("card", "built", "advice"),
    [
        ((6, 0), "sm_75 sm_80 compute_90", "cu126"),
        ((12, 0), "sm_75 sm_90", "a newer CUDA"),
        ((8, 9), "sm_75 sm_86", None),
        ((12, 0), "sm_90a compute_90", None),
    ],
)
def test_a_card_without_kernels_is_named(card, built, advice, monkeypatch):
    monkeypatch.setattr(devices, "nvidia_capability", lambda device: card)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Card")
    with pytest.raises(SixvotesError, match=f"no kernels for the Card.*{advice}") if advice else nullcontext():
        devices.require_kernels(torch.device("cuda"))


@pytest.mark.parametrize("tf32", ["true", "false"])
def test_tf32_holds_only_while_training(tf32, make_trainer, monkeypatch):
    monkeypatch.setattr("transformers.training_args.is_torch_tf32_available", lambda: True)
    before, during = torch.backends.fp32_precision, set()
    trainer = make_trainer("--tf32", tf32, "--max_steps", 1, "--validation", "none")
    assert torch.backends.fp32_precision == before
    monkeypatch.setattr(arguments, "nvidia_capability", lambda: A100)
    matmul = torch.backends.cuda.matmul  # the compiler reads either switch, and the old one raises if they disagree
    trainer.model.register_forward_hook(lambda *call: during.add((matmul.fp32_precision, matmul.allow_tf32)))
    trainer.train()
    assert during == {("tf32", True) if tf32 == "true" else ("ieee", False)}
    assert torch.get_float32_matmul_precision() == "highest"
    with torch.backends.cudnn.flags(enabled=False):  # as `explain` does
        pass


@pytest.mark.parametrize(
    ("card", "memory", "dtype"), [(A100, 100, "auto"), (T4, 100, torch.float32), (T4, 20, torch.float16)]
)
def test_a_t4_does_not_predict_in_bf16(card, memory, dtype, monkeypatch, tmp_path):
    (tmp_path / "config.json").write_text('{"dtype": "bfloat16"}')
    (tmp_path / "model.safetensors").write_bytes(bytes(10))
    monkeypatch.setattr(devices, "nvidia_capability", lambda device: card)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(total_memory=memory))
    assert devices.dtype_for(torch.device("cuda"), tmp_path) == dtype


def test_a_second_gpu_does_not_double_the_batch(make_trainer, caplog):
    with caplog.at_level("INFO"):
        args = make_trainer("--gradient_accumulation_steps", 3).args
    args._n_gpu = 2
    assert (args.n_gpu, args.train_batch_size) == (1, 16) and "Batch: 48 posts" in caplog.text


def one_step(trainer):
    """The gradient without dropout, and how the first layer was run each time."""
    runs = []
    trainer.model.encoder.encoder.layer[0].output.dense.register_forward_hook(
        lambda *call: runs.append("compiled" if torch.compiler.is_compiling() else call[2].dtype)
    )
    for module in trainer.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    before = torch.nn.utils.parameters_to_vector(trainer.model.parameters()).cpu()
    trainer.train()
    return (before - torch.nn.utils.parameters_to_vector(trainer.model.parameters()).cpu()).detach(), runs


@pytest.mark.parametrize(
    ("flags", "runs", "tolerance"),
    [
        ("--activation_checkpointing", [torch.float32] * 2, 1e-4),
        ("--torch_compile --torch_compile_backend eager", ["compiled"], 1e-4),
        ("--bf16", [torch.bfloat16], 0.1),
        pytest.param("--torch_compile", ["compiled"], 0.01, marks=gpu),
        pytest.param("--fp16", [torch.float16], 0.1, marks=gpu),
    ],
)
def test_ways_to_save_time_or_memory_take_effect_and_keep_the_gradient(
    flags, runs, tolerance, make_trainer, monkeypatch
):
    monkeypatch.setenv("ACCELERATE_DYNAMO_BACKEND", "no")  # so that what transformers sets is undone afterwards
    common = (
        "--max_steps 1 --validation none --save_strategy no --optim sgd --learning_rate 1 --warmup_steps 0 "
        "--bf16 false --fp16 false"
    )
    (plain, plain_runs), (changed, changed_runs) = (
        one_step(make_trainer(*f"{common} {own}".split())) for own in ("", flags)
    )
    assert (plain_runs, changed_runs) == ([torch.float32], runs)
    assert (changed - plain).norm() < tolerance * plain.norm()


@pytest.mark.parametrize("rate", [0, 0.1, 0.5, 1])
def test_cpu_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropout, ones = CpuDropout(rate), torch.ones(50_001, 4)[:, :3]
    dropped = dropout(ones)
    assert (dropped == 0).float().mean(dim=0).tolist() == pytest.approx([rate] * 3, abs=0.01)
    assert dropped.mean().item() == pytest.approx(float(rate < 1), abs=0.01) and torch.equal(dropout.eval()(ones), ones)


@gpu
def test_a_gpu_gets_its_fast_paths(make_trainer):
    trainer = make_trainer()
    trainer.train()
    assert trainer.model.device.type == "cuda" and trainer.model.encoder.config._attn_implementation == "sdpa"
    assert trainer.optimizer.defaults["fused"]
    assert trainer.args.bf16 == bool(trainer.args.tf32) == (torch.cuda.get_device_capability()[0] >= 8)


@gpu
def test_a_gpu_predicts_as_the_cpu_does(trained):
    on_gpu, on_cpu = (scores_of(load_predictor(trained(), device=own).predict(TEXTS)) for own in ("cuda", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=2e-3)


@gpu
def test_a_full_gpu_names_a_remedy(cli, quick, tmp_path, monkeypatch):
    monkeypatch.setattr("sixvotes.training.trainer.head_losses", lambda *_: torch.empty(2**42, device="cuda"))
    cli("train", *quick(), "--output_dir", tmp_path).refused("not enough memory")
