"""What a Mac, a GPU, another user or a second thread would meet, tried on this CPU."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import filelock
import pytest
import torch

from sixvotes import SixvotesError, load_predictor
from sixvotes.analysis import attributions
from sixvotes.commands import inspect
from sixvotes.files import sole_writer
from sixvotes.inference.backends.torch_backend import GPU_BATCH_TOKENS, TorchPredictor
from sixvotes.sweeps import running
from support import forked, scores_of, write_csv
from tiny_encoders import WORDS


@pytest.mark.parametrize(
    ("family", "flags"),
    [
        ("bert", "--freeze_layers 1"),
        ("xlm-roberta", "--freeze_layers 0.5"),
        ("gpt2", "--freeze_layers 2"),
        ("bert", "--freeze_layers 1 --config stock"),
        ("bert", "--lora_rank 2 --lora_target_modules dense"),
    ],
)
def test_attention_has_dropout_only_where_an_input_needs_a_gradient(family, flags, make_trainer, monkeypatch):
    """Apple's GPU refuses the other case."""
    attend, calls = torch.nn.functional.scaled_dot_product_attention, []

    def noting(query, key, value, dropout_p=0.0, **options):
        calls.append((bool(dropout_p), query.requires_grad or key.requires_grad or value.requires_grad))
        return attend(query, key, value, dropout_p=dropout_p, **options)

    monkeypatch.setattr("sixvotes.training.trainer_setup.use_cpu_attention", lambda encoder: None)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", noting)
    trainer = make_trainer(*flags.split(), family=family)
    calls.clear()
    trainer.compute_loss(trainer.model.train(), next(iter(trainer.get_train_dataloader())))
    assert len(calls) == 2 and all(has_dropout == needs_gradient for has_dropout, needs_gradient in calls)


def test_transformers_is_not_left_to_fetch_kernels(make_trainer, trained):
    models = [make_trainer().model, make_trainer("--model_name_or_path", trained()).model]
    models += [load_predictor(trained(*flags)).model for flags in ((), ("--config", "stock"))]
    assert not any(getattr(module, "use_kernels", False) for model in models for module in model.modules())


ASKS_FOR_KERNELS = """
import sys, types
from sixvotes.commands.main import main
assert "bitsandbytes" not in sys.modules
found = []

class Watcher:
    def find_spec(self, name, *others):
        if name == "bitsandbytes.backends.cpu.ops":
            found.append(sys.modules.get("kernels", "importable"))

sys.meta_path.insert(0, Watcher())
assert main(sys.argv[1:]) == 0
assert found and not any(found), found
"""


@pytest.mark.parametrize("flags", ["--lora_rank 2", "--lora_rank 2 --load_in_4bit"])
def test_bitsandbytes_cannot_fetch_kernels(flags, quick, tmp_path):
    pytest.importorskip("bitsandbytes")
    printed = forked(ASKS_FOR_KERNELS, "train", *quick(), *flags.split(), "--max_steps", 1, "--output_dir", tmp_path)
    assert "pip install kernels" not in printed.stderr


def test_a_sweep_does_not_fork_on_a_mac(monkeypatch):
    def stop(method):
        raise LookupError(method)

    monkeypatch.setattr(running.multiprocessing, "get_context", stop)
    with pytest.raises(LookupError, match="spawn"), monkeypatch.context() as mac:
        mac.setattr(sys, "platform", "darwin")
        running._in_new_process(print)


def test_gradients_are_kept_for_a_small_batch_on_a_gpu_too(model, monkeypatch):
    monkeypatch.setattr(TorchPredictor, "budget", GPU_BATCH_TOKENS)
    predictor, tokens = load_predictor(model), []
    predictor.model.register_forward_pre_hook(lambda _, given: tokens.extend(ids.numel() for ids in given[:1]))
    attributions.explain(predictor, [" ".join(WORDS[:100])], "task1", method="integrated_gradients")
    assert 500 < max(tokens) <= 1024


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such permissions")
@pytest.mark.parametrize("flags", ["", "--lora_rank 2"])
def test_other_users_can_read_all_weights_that_are_saved(flags, make_trainer, tmp_path):
    before = os.umask(0o022)
    try:
        trainer = make_trainer(*flags.split(), "--max_steps", 1)
        trainer.train()
        trainer.save_model(tmp_path / "by_hand")
        trainer.as_predictor().save(tmp_path / "predictor")
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.rglob("*.safetensors")] == [0o644] * 3


def test_threads_that_share_a_predictor_get_the_scores_of_one(model):
    predictor = load_predictor(model)
    posts = [" ".join(WORDS[start : start + 130 + start % 50]) for start in range(120)]
    expected = [scores_of(predictor.predict(post), "task1") for post in posts]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda post: scores_of(predictor.predict(post), "task1"), posts))
    finally:
        sys.setswitchinterval(interval)
    assert all((one == other).all() for one, other in zip(found, expected, strict=True))


def test_a_writer_that_leaves_does_not_remove_the_next_ones_lock(tmp_path, monkeypatch):
    release, successor = filelock.FileLock.release, sole_writer(tmp_path)

    def release_to_the_successor(lock, *given, **named):
        release(lock, *given, **named)
        monkeypatch.undo()
        successor.__enter__()

    with sole_writer(tmp_path):
        monkeypatch.setattr(filelock.FileLock, "release", release_to_the_successor)
    with pytest.raises(SixvotesError, match="Another process"), sole_writer(tmp_path):
        pass
    successor.__exit__(None, None, None)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("labels", [("ok", "bad"), (1, 2, 3, 4, 5)])
def test_the_default_recipe_trains_without_knowing_which_label_is_harm(labels, train, tmp_path):
    rows = [{"text": f"{WORDS[row]} {WORDS[row + 1]}", "label": labels[row % len(labels)]} for row in range(60)]
    assert train("--disguised_copies", 0.25, data=write_csv(tmp_path / "posts.csv", rows)).status == 0


def test_an_endless_recursion_of_ours_is_not_blamed_on_the_input(cli, monkeypatch):
    def endless(flags):
        endless(flags)

    monkeypatch.setattr(inspect, "run", endless)
    with pytest.raises(RecursionError):
        cli("inspect")


@pytest.mark.parametrize("depth", [200, 400, 600, 900, 5000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
@pytest.mark.parametrize("column", ["text", "label", "other"])
def test_a_deeply_nested_input_gives_no_traceback(column, opening, closing, depth, cli, tmp_path):
    record = json.dumps({"text": "a post", "label": "NO"} | {column: "DEEP"})
    path = tmp_path / "posts.jsonl"
    path.write_text(record.replace('"DEEP"', f"{opening * depth}1{closing * depth}"))
    assert cli("inspect", "--data", path).status in (0, 2)


def test_a_deeply_nested_config_is_named(cli, tmp_path):
    (tmp_path / "config.json").write_text("[" * 5000)
    cli("predict", "--model", tmp_path, "--text", "a").refused("config.json")
