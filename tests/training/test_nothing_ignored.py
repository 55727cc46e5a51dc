import json

import pytest

from sixvotes import build_trainer
from support import TRAINING, write_csv


def test_repeated_flags_add_up(cli, train, tmp_path):
    files = [
        write_csv(tmp_path / f"{name}.csv", [{"text": f"{name} {n}", "x": n % 2, "y": n % 3} for n in range(20)])
        for name in "bc"
    ]
    flags = ["--data", files[1], "--label_column", "rude=x", "--label_column", "mood=y"]
    report = cli("inspect", "--json", "--data", files[0], *flags).json
    assert report["items"] == 40 and list(report["tasks"]) == ["rude", "mood"]
    assert "Learning rude, mood from 40 items" in train(*flags, "--validation", "none", data=files[0]).err


@pytest.fixture
def trainer(encoder, tmp_path):
    quick = {"model_name_or_path": encoder(), "output_dir": tmp_path / "run", "add_emoji": False}
    return lambda **given: build_trainer(**quick | given)


def test_save_steps_means_steps(trainer):
    assert trainer(save_steps=500).args.save_strategy == "steps"


@pytest.mark.parametrize(("share", "is_named"), [(0, False), (0.25, True), (0.5, False)])
def test_a_share_that_freezes_no_layer_is_named(train, share, is_named):
    result = train("--freeze_layers", share, "--validation", "none", "--max_steps", 1)
    assert ("no layer is frozen" in result.err) == is_named


def test_an_empty_list_clears_the_recipes(trainer):
    assert trainer().model.config.cleanup and not trainer(cleanup=[]).model.config.cleanup


@pytest.mark.parametrize("flag", ["--fsdp_config", "--fsdp", "--deepspeed"])
def test_sharding_is_refused(flag, train, tmp_path):
    (path := tmp_path / "sharding.json").write_text("{}")
    train(flag, *([] if flag == "--fsdp" else [path])).refused(flag, "does not apply")


def test_dropped_heads_are_named(train, trained):
    earlier = trained("--data", TRAINING, "--tasks", "task1", "task2")
    result = train("--model_name_or_path", earlier, "--label_column", "other=label")
    assert "heads for task2 are dropped" in result.err


def test_a_model_with_one_answer_is_named(train, table, tmp_path):
    rare = [{"text": "the same", "id": n, "label": "YES" if n % 10 == 0 else "NO"} for n in range(60)]
    flags = ["--validation", table("dev.csv"), "--calibration", "none", "--learning_rate", 0.05, "--max_steps", 12]
    result = train(*flags, data=write_csv(tmp_path / "rare.csv", rare))
    answers = (tmp_path / "run" / "validation_predictions.jsonl").read_text().splitlines()
    assert {json.loads(line)["task1"]["label"] for line in answers} == {"NO"}
    assert "answers NO" in result.err


def test_child_repeats_add_posts_or_say_that_they_cannot(trainer, caplog):
    plain = {"disguised_copies": 0, "add_emoji": False}
    once = trainer(**plain).train_dataset
    with_a_child_label = sum(any(row["task2:weights"] + row["task3:weights"]) for row in once)
    assert len(trainer(**plain, child_repeats=2).train_dataset) == len(once) + 2 * with_a_child_label > len(once)
    assert "no effect" not in caplog.text
    assert len(trainer(**plain, child_repeats=2, tasks="task1").train_dataset) == len(once)
    assert "--child_repeats has no effect" in caplog.text


@pytest.mark.parametrize("heads", ["panel", "vote_class", "annotators", "soft"])
def test_class_weights_reach_every_kind_of_head(trainer, heads):
    rows = [{"text": f"post {n}", "label": "YES" if n % 10 == 0 else "NO"} for n in range(100)]
    examples = trainer(data=rows, heads=heads, class_weight_power=1, validation="none", add_emoji=False).train_dataset
    weights = [own[-1 if row % 10 == 0 else 0] for row, own in enumerate(examples["task1:weights"])]
    assert weights[0] == pytest.approx(9 * weights[1]) and sum(weights) == pytest.approx(100)


def test_a_loss_of_ones_own_is_used(trainer):
    own = trainer(max_steps=1, validation="none", add_emoji=False, save_strategy="no")
    own.compute_loss_func = lambda outputs, labels, num_items_in_batch: 0 * outputs["head_logits"].sum() + 7
    assert own.train().training_loss == 7
