import json
import os
import re
import shutil

import pytest

from sixvotes import load_predictor
from sixvotes.configs import RECIPES
from sixvotes.data_prep.tasks import built_in
from sixvotes.training.settings import parse_settings
from support import DEV, ROOT, python, same_weights, write_csv


def stored(folder, name="validation_metrics.json"):
    return json.loads((folder / name).read_text())


@pytest.fixture
def train(cli, quick, tmp_path):
    return lambda *flags: cli("train", *quick(), "--output_dir", tmp_path / "run", *flags)


@pytest.mark.parametrize(
    "recipe", sorted(path.stem for path in RECIPES.glob("*.yaml") if re.match("panel|att|mod", path.stem))
)
def test_every_encoder_recipe_runs_on_other_data(recipe, train, tmp_path):
    votes = [{"abuse": "YES|YES|NO", "directness": "EXPLICIT|EXPLICIT|-", "kind": "SEXIST|OTHER|-"}]
    votes.append({"abuse": "NO|NO|NO", "directness": "-|-|-", "kind": "-|-|-"})
    data = write_csv(tmp_path / "chat.csv", [{"text": f"post {n}", **votes[n % 2]} for n in range(40)])
    tasks = list(train("--config", recipe, "--data", data).json["tasks"])
    expected = {"2": ["directness"], "3": ["kind"], "1": ["abuse"]}.get(recipe[-1], ["abuse"])
    assert tasks == (["abuse", "directness", "kind"] if "panel" in recipe else expected)
    answer = load_predictor(tmp_path / "run").predict("post")[0][tasks[0]]
    assert "attention" in recipe or len(answer["votes"]) == 4


def test_a_run_says_what_it_is_and_can_be_repeated(train, cli, tmp_path):
    result = train("--hub_token", "hf_secret", "--seed", 3)
    folder = tmp_path / "run"
    assert "model-labelled" in result.err and "Fitted on these same validation items" in result.json["note"]
    assert {"per_language", "per_difficulty"} <= set(stored(folder)["tasks"]["task3"])
    assert not any(b"hf_secret" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    again = ["train", "--config", folder / "resolved_recipe.yaml", "--output_dir"]
    assert cli(*again, tmp_path / "same").status == cli(*again, tmp_path / "other", "--seed", 4).status == 0
    assert same_weights(folder, tmp_path / "same") and not same_weights(folder, tmp_path / "other")


def test_flags_beat_the_recipe(tmp_path):
    (tmp_path / "own.yaml").write_text("extends: modernbert-scl\nlearning_rate: 3e-5\nsave_strategy: no\nseed: 1\n")
    settings = parse_settings(["--config", str(tmp_path / "own.yaml"), "--seed", "42", "--cleanup", "urls"])
    assert (settings.trainer.learning_rate, settings.trainer.seed, settings.trainer.layer_decay) == (3e-5, 42, 0.8)
    assert (settings.trainer.save_strategy, settings.model.cleanup) == ("no", ["urls"])


def test_early_stopping_keeps_the_best_by_any_metric(train, tmp_path):
    metric = "task2_es_cross_entropy"
    flags = [
        "--max_steps",
        60,
        "--eval_strategy",
        "steps",
        "--eval_steps",
        2,
        "--learning_rate",
        0.05,
        "--warmup_steps",
        0,
    ]
    assert train(*flags, "--metric_for_best_model", metric, "--early_stopping_patience", 2).status == 0
    history = [
        entry[f"eval_{metric}"] for entry in stored(tmp_path / "run", "training_log.json") if f"eval_{metric}" in entry
    ]
    kept = stored(tmp_path / "run")["before_fitting"]["task2"]["per_language"]["es"]["cross_entropy"]
    assert len(history) < 30 and kept == pytest.approx(min(history), abs=1e-5) and history[-1] > min(history)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--data", "missing.json"], ["missing.json", "no such file"]),
        (["--learning_rte", "1"], ["--learning_rte", "learning_rate"]),
        (["--learning_rate", "fast"], ["--learning_rate", "fast"]),
        (["--config", "pannel"], ["pannel", "panel-large"]),
        (["--tasks", "task4"], ["task4", "task1, task2, task3"]),
        (["--model_name_or_path", "/no/such/encoder"], ["/no/such/encoder", "--model_name_or_path"]),
        (["--metric_for_best_model", "f1"], ["f1_yes"]),
        (["--annotator_groups", "country"], ["country"]),
        (["--report_to", "nowhere"], ["nowhere"]),
        (["--learning_rate", "1e30", "--warmup_steps", "0"], ["loss became nan", "--learning_rate"]),
    ],
)
def test_a_mistake_stops_with_a_message_and_no_model(flags, words, train, tmp_path):
    train(*flags).refused(*words)
    assert not (tmp_path / "run" / "config.json").exists()


def test_an_unknown_key_in_a_recipe(train, tmp_path):
    (tmp_path / "own.yaml").write_text("layer_decy: 0.9\n")
    train("--config", tmp_path / "own.yaml").refused("own.yaml", "layer_decy", "layer_decay")


def test_a_users_own_file_is_not_replaced(train, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "heads.py").write_text("mine")
    train().refused("heads.py")


def test_a_run_is_replaced_only_when_asked_and_only_by_a_finished_one(train, trained, tmp_path):
    folder = shutil.copytree(trained(), tmp_path / "run")
    train("--seed", 1).refused("already holds a run")
    train("--overwrite_output_dir", "--learning_rate", "1e30", "--warmup_steps", 0).refused("nan")
    assert same_weights(folder, trained())
    (folder / "run_sixvotes.py").write_text("mine")
    assert train("--overwrite_output_dir", "--seed", 1).status == 0
    assert (folder / "run_sixvotes.py").exists()
    assert not same_weights(folder, trained())


def test_resuming_skips_a_broken_checkpoint_and_ends_with_the_same_weights(train, trained, tmp_path):
    flags = ("--save_steps", "1", "--save_total_limit", "9")
    for step in (2, 3):
        shutil.copytree(trained(*flags) / f"checkpoint-{step}", tmp_path / "run" / f"checkpoint-{step}")
    (tmp_path / "run" / "checkpoint-3" / "trainer_state.json").write_text('{"cut')
    train(*flags).refused("unfinished run", "--resume_from_checkpoint")
    train(*flags, "--resume_from_checkpoint", "--data", DEV).refused("other data")
    assert "checkpoint-2" in train(*flags, "--resume_from_checkpoint").err
    assert same_weights(tmp_path / "run", trained(*flags))


def test_a_run_that_had_stopped_early_is_not_trained_further(train, trained, tmp_path):
    flags = ("--max_steps", "60", "--eval_steps", "1", "--learning_rate", "0.3", "--early_stopping_patience", "1")
    flags += ("--save_total_limit", "99")
    for checkpoint in trained(*flags).glob("checkpoint-*"):
        shutil.copytree(checkpoint, tmp_path / "run" / checkpoint.name)
    assert train(*flags, "--resume_from_checkpoint").status == 0
    steps = [stored(folder, "training_log.json")[-1]["step"] for folder in (tmp_path / "run", trained(*flags))]
    assert steps[0] == steps[1] < 60 and same_weights(tmp_path / "run", trained(*flags))


def test_a_dozen_items_train_although_icm_is_undefined(train, tmp_path):
    rows = [{"text": f"post {n}", "task1": "NO|NO|NO" if n else "YES|YES|NO"} for n in range(12)]
    result = train("--data", write_csv(tmp_path / "few.csv", rows))
    assert result.json["tasks"]["task1"]["icm_soft_norm"] is None and "chosen by loss" in result.err
    assert "task1: icm_soft_norm is undefined: " in result.err


def test_the_final_run_learns_from_dev_too(train, tmp_path):
    rows = [
        {"text": text, "label": label, "split": split}
        for text, label, split in (("la", "NO", "train"), ("the", "YES", "dev"))
    ]
    data = write_csv(tmp_path / "own.csv", rows * 16)
    assert train("--data", data, "--validation", "none", "--max_steps", 30, "--head_learning_rate", 0.02).status == 0
    assert [row["task1"]["label"] for row in load_predictor(tmp_path / "run").predict(["la", "the"])] == ["NO", "YES"]
    assert stored(tmp_path / "run", "config.json")["calibration"] == {}


def test_edos_beside_exist(train, tmp_path):
    fine = built_in("edos")[2].belongs_to
    labels = [("sexist", coarse, label) for label, coarse in fine.items()] + [("not sexist", "none", "none")] * 9
    columns = ("label_sexist", "label_category", "label_vector")
    rows = [{"text": f"post {n}", **dict(zip(columns, labels[n % 20], strict=True))} for n in range(100)]
    report = train("--data", "sample", write_csv(tmp_path / "edos.csv", rows), "--class_weight_power", 0.5).json
    assert list(report["tasks"]) == ["task1", "task2", "task3", "a", "b", "c"]
    assert [stored(tmp_path / "run")["tasks"][name]["items"] for name in ("task1", "a")] == pytest.approx(
        [60, 10], abs=1
    )
    for row in load_predictor(tmp_path / "run").predict([row["text"] for row in rows]):
        assert fine.get(row["c"]["label"], "NO") == row["b"]["label"]
        for coarse in set(fine.values()):
            parts = [row["c"]["scores"][label] for label in fine if fine[label] == coarse]
            assert row["b"]["scores"][coarse] == pytest.approx(sum(parts))


def test_inferred_labels_train_and_decode(train, tmp_path):
    rows = [{"text": f"post {n}", "label": ("news", "spam", "chat")[n % 3]} for n in range(60)]
    assert list(train("--data", write_csv(tmp_path / "own.csv", rows)).json["tasks"]) == ["label"]
    for decode in ("probability", "icm", "top"):
        scores = load_predictor(tmp_path / "run").predict("post", decode)[0]["label"]["scores"]
        assert list(scores) == ["chat", "news", "spam"] and sum(scores.values()) == pytest.approx(1)


def test_annotator_groups_are_learnt_and_reported(train, tmp_path):
    rows = [
        {"text": f"post {n}", "task1": "YES|YES|NO|NO|NO" if n % 4 else "YES|NO|NO|NO|NO", "gender": "F|F|M|M|M"}
        for n in range(80)
    ]
    flags = [
        "--annotator_groups",
        "gender",
        "--max_steps",
        30,
        "--head_learning_rate",
        0.02,
        "--metric_for_best_model",
        "loss",
    ]
    assert train("--data", write_csv(tmp_path / "own.csv", rows), *flags).status == 0
    groups = load_predictor(tmp_path / "run").predict("post")[0]["task1"]["groups"]
    assert groups["gender=F"] > 0.7 and groups["gender=M"] < 0.1
    report = stored(tmp_path / "run")["tasks"]["task1"]["per_group"]
    assert report["gender=M"]["yes_rate"] == 0 and report["gender=F"]["gap_to_other_voters"] > 0.5


@pytest.mark.slow
def test_real_weights_learn_the_sample_under_accelerate(tmp_path):
    launch = ["-m", "accelerate.commands.launch", ROOT / "train.py", "--output_dir", tmp_path, "--save_strategy", "no"]
    finished = python(*launch, "--eval_strategy", "no", HF_HUB_OFFLINE=os.environ.get("HF_HUB_OFFLINE", "0"))
    assert json.loads(finished.stdout)["tasks"]["task1"]["f1_macro"] > 0.7
