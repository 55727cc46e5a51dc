import json

import pytest
from conftest import plain_rows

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


@pytest.mark.parametrize(("validation", "is_fitted"), [(49, False), (50, True)])
def test_nothing_is_fitted_on_too_few_posts(train, make_trainer, tmp_path, validation, is_fitted):
    data = posts(tmp_path, 16, validation)
    assert make_trainer("--data", data).args.load_best_model_at_end == is_fitted
    assert ("not calibrated" in train(data=data).json["note"]) != is_fitted
    config = json.loads((tmp_path / "run/config.json").read_text())
    assert bool(config["calibration"]) == is_fitted
