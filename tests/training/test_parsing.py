"""A flag, a recipe and a keyword mean the same, and each mistake is named."""

from dataclasses import fields

import pytest
from transformers import TrainingArguments

from sixvotes import SixvotesError, train_model
from sixvotes.configs import RECIPES
from sixvotes.training.recipes import known_settings, parse_values, read_flags
from sixvotes.training.settings import parse_settings, resolve, resolved_recipe


def parsed(line):
    return parse_values(read_flags(line.split()))


def test_every_field_of_transformers_is_a_setting():
    names = dict.fromkeys(field.name for field in fields(TrainingArguments) if field.init)
    assert known_settings(names, "transformers") == names


@pytest.mark.parametrize(
    ("line", "name", "expected"),
    [
        ("--learning-rate=1e-5", "learning_rate", 1e-5),
        ("--seed 1 --seed 2", "seed", 2),
        ("--seeds 1 2 --seeds=3", "seeds", [1, 2, 3]),
        ("--cleanup urls --cleanup [] case", "cleanup", ["case"]),
        ("--cleanup []", "cleanup", []),
        ("--bf16 --seed 1", "bf16", True),
        ("--bf16 No", "bf16", False),
        ("--no_encoder_dropout", "encoder_dropout", False),
        ("--no-dataloader-pin-memory", "dataloader_pin_memory", False),
        ("--no_add_emoji", "add_emoji", False),
        ("--tf32 --seed 1", "tf32", True),
        ("--report_to tensorboard mlflow", "report_to", ["tensorboard", "mlflow"]),
        ("--max_steps -1", "max_steps", -1),
        ("--separator ~", "separator", "~"),
        ("--label_column a=b", "label_column", ["a=b"]),
        ("--resume_from_checkpoint", "resume_from_checkpoint", "latest"),
        ("--resume_from_checkpoint false", "resume_from_checkpoint", None),
        ("--config stock", "output_dir", "runs/stock"),
    ],
)
def test_spellings(line, name, expected):
    assert parsed(line).get(name) == expected


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("posts.csv", "--data posts.csv"),
        ("--output_dir", "expected one argument"),
        ("--seed 1 2", "one value"),
        ("--seed 1.5", "a whole number"),
        ("--seeds 1 -1", "greater than or equal to 0"),
        ("--bf16 perhaps", "true or false"),
        ("--no_seed", "--seed?"),
        ("--cleanup case url", "Did you mean urls?"),
        ("--train_sampling_strategy sequental", "Did you mean sequential?"),
        ("--eval_strategy epch", "epoch"),
        ("--refit", "needs --folds"),
        ("--refit --folds 2 --seeds 1 2", "--seeds"),
        ("--loss focal", "train_model"),
        ("--learning_rte 1", "--learning_rate?"),
        ("--data convabus", "convabuse?"),
        ("--num_train_epochs three", "takes a number"),
        ("--layer_decay 2", "less than or equal to 1"),
        ("--config pannel", "panel?"),
        ("--long_posts windows", "one of whole, cut"),
    ],
)
def test_mistakes(line, words, cli):
    cli("train", *line.split()).refused(words)


def test_a_recipe_has_nulls_lists_and_mappings(tmp_path):
    recipe = tmp_path / "own.yaml"
    lines = "extends: panel", "head_learning_rate: null", "tasks: task1", "report_to: []", "eval_steps: 5"
    recipe.write_text("\n".join([*lines, "lr_scheduler_type: cosine", "lr_scheduler_kwargs: {num_cycles: 2}"]))
    settings = parse_settings(["--config", str(recipe)])
    assert (settings.trainer.head_learning_rate, settings.run.tasks) == (None, ["task1"])
    assert (settings.trainer.lr_scheduler_kwargs, settings.trainer.eval_strategy) == ({"num_cycles": 2}, "steps")
    assert parse_settings(["--config", str(recipe), "--eval_strategy", "epoch"]).trainer.eval_strategy == "epoch"
    recipe.write_text("layer_decay: 2")
    with pytest.raises(SixvotesError, match=r"own\.yaml: --layer_decay"):
        parse_settings(["--config", str(recipe)])


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPES.glob("*.yaml")))
def test_a_saved_recipe_resolves_to_itself(name, tmp_path):
    resolved = resolve(["--config", name, "--positive_label", "NO", "--validation", "0.2"])
    (tmp_path / "saved.yaml").write_text(resolved_recipe(resolved))
    assert resolve(["--config", str(tmp_path / "saved.yaml")]) == resolved


def test_a_mistyped_keyword():
    with pytest.raises(SixvotesError, match="Did you mean learning_rate"):
        train_model(learning_rte=1)


def test_a_stored_recipe_with_windows_reads_long_posts_whole(tmp_path, caplog):
    (tmp_path / "old.yaml").write_text("long_posts: windows")
    assert parse_settings(["--config", str(tmp_path / "old.yaml")]).model.long_posts == "whole"
    assert "retired" in caplog.text
