import json

import pytest
from conftest import plain_rows

from sixvotes.training.settings import resolve, resolved_recipe
from support import write_csv


def posts(tmp_path, training, validation):
    rows = plain_rows(training + validation)
    for number, row in enumerate(rows):
        row["split"] = "train" if number < training else "dev"
    return write_csv(tmp_path / "posts.csv", rows)


@pytest.mark.parametrize(
    ("training", "flags", "epochs"),
    [(32, [], 30), (33, [], 20), (240, [], 4), (32, ["--num_train_epochs", 4], 4)],
)
def test_only_automatic_epochs_grow_to_enough_steps(make_trainer, tmp_path, training, flags, epochs):
    trainer = make_trainer("--data", posts(tmp_path, training, 4), "--max_steps", -1, *flags)
    assert trainer.args.num_train_epochs == epochs


def test_a_lengthened_run_validates_four_times_and_its_recipe_stays_automatic(train, tmp_path):
    train("--max_steps", -1, data=posts(tmp_path, 16, 4))
    log = json.loads((tmp_path / "run/training_log.json").read_text())
    assert [entry["step"] for entry in log if "eval_loss" in entry] == [15, 30, 45, 60]
    assert "num_train_epochs: auto" in (tmp_path / "run/resolved_recipe.yaml").read_text()


@pytest.mark.parametrize("chosen", [[], ["eval_strategy"], ["save_strategy"]])
def test_a_lengthened_run_and_its_saved_recipe_keep_a_chosen_schedule(make_trainer, tmp_path, chosen):
    common = ["--data", posts(tmp_path, 16, 4), "--max_steps", -1]
    first = make_trainer(*common, *(f"--{name}=epoch" for name in chosen))
    (recipe := tmp_path / "saved.yaml").write_text(resolved_recipe(first.resolved))
    again = make_trainer(*common, "--config", recipe)
    for name in ("eval_strategy", "save_strategy"):
        assert getattr(first.args, name) == getattr(again.args, name) == ("epoch" if name in chosen else "steps")


def test_a_stored_recipe_that_names_the_default_schedule_can_be_resumed():
    assert resolve(["--eval_strategy", "epoch", "--save_strategy", "epoch"]) == resolve([])


@pytest.mark.parametrize(("validation", "is_fitted"), [(49, False), (50, True)])
def test_nothing_is_fitted_on_too_few_posts(train, make_trainer, tmp_path, validation, is_fitted):
    data = posts(tmp_path, 16, validation)
    assert make_trainer("--data", data).args.load_best_model_at_end == is_fitted
    finished = train(data=data)
    assert ("not calibrated" in finished.json["note"]) != is_fitted
    assert ("The last epoch is kept" in finished.err) != is_fitted
    config = json.loads((tmp_path / "run/config.json").read_text())
    assert bool(config["calibration"]) == is_fitted
