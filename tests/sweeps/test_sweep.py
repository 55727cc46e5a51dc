import csv
import json
import multiprocessing
import sys
import threading
import time

import numpy as np
import pytest

from sixvotes.configs import SWEEPS
from sixvotes.sweeps.plan import plan_cells
from sixvotes.training.recipes import parse_values
from sixvotes.training.settings import build_settings
from support import DEV

SWEEP = """
settings: {tasks: task1}
seeds: [1, 2]
grid:
  model:
    "=<b>_&": {config: tfidf-random-forest}
    broken: {config: panel, model_name_or_path: /no/such/encoder}
    majority: {config: majority}
"""


def settings_of(cell):
    return build_settings(parse_values(cell.settings), cell.settings)


@pytest.fixture
def sweep(cli, tmp_path):
    def run(text, *flags):
        (tmp_path / "sweep.yaml").write_text(text)
        return cli("sweep", "--config", tmp_path / "sweep.yaml", "--output_dir", tmp_path / "out", *flags)

    return run


def test_goes_on_after_a_failure_resumes_and_keeps_the_best(sweep, tmp_path, monkeypatch):
    out = tmp_path / "out"
    assert sweep(SWEEP, "--seeds", 1).status == 0
    result = sweep(SWEEP, "--keep_weights", "best")
    assert result.err.count("\nRun ") == 4 and "2 of 6 runs failed" in result.err  # seed 2, and the failure again
    forest, majority, broken = csv.DictReader((out / "results.csv").read_text().splitlines())
    f1 = {
        run: json.loads((run / "validation_metrics.json").read_text())["tasks"]["task1"]["f1_macro"]
        for run in out.glob("b_*")
    }
    assert float(forest["f1_macro_mean"]) == pytest.approx(np.mean(list(f1.values())))
    assert float(forest["f1_macro_std"]) == pytest.approx(np.std(list(f1.values()), ddof=1))
    assert (majority["runs"], broken["runs"], broken["failed"]) == ("2", "0", "2") and "/no/such" in broken["error"]
    assert all("/no/such" in json.loads(path.read_text())["error"] for path in out.glob("broken*/cell.json"))
    [weights] = out.rglob("*.safetensors")
    assert f1[weights.parent] == max(f1.values())
    assert (
        forest["model"] == "'=<b>_&"
        and "<b>" not in result.out
        and (out / "results.md").read_text().startswith(result.out)
    )
    assert all(part in (out / "results.tex").read_text() for part in (r"\_\&", r"$\pm$", r"\toprule"))
    with monkeypatch.context() as patch:
        patch.setattr(sys.stdout, "isatty", lambda: True)
        assert f"predict --model {weights.parent} " in sweep(SWEEP, "--only", "model==<b>_&").out
    sweep(SWEEP, "--cleanup", "urls").refused("--cleanup was not set", "--overwrite")
    sweep(SWEEP, "--data", DEV).refused("other data", "--overwrite")
    table = (out / "results.md").read_text()
    sweep(SWEEP, "--data", "mistyped.csv", "--overwrite").refused("mistyped.csv")
    assert weights.exists() and table == (out / "results.md").read_text()
    again = sweep(SWEEP, "--only", "model=majority", "--seeds", 1, "--cleanup", "urls", "--overwrite")
    assert again.err.count("\nRun ") == 1
    assert "urls" in next(out.glob("majority*seed-1/resolved_recipe.yaml")).read_text()


def test_another_definition_of_a_task_is_other_data(sweep, tmp_path):
    (tasks := tmp_path / "tasks.yaml").write_text("tasks: [{name: task1, labels: [NO, YES], column: labels_task1_1}]")
    assert sweep("grid: {config: [majority]}", "--tasks_file", tasks).status == 0
    tasks.write_text(f"min_votes: 5\n{tasks.read_text()}")
    sweep("grid: {config: [majority]}", "--tasks_file", tasks).refused("other data")


def test_a_failed_overwrite_keeps_the_cell_and_folds_are_checked_too(sweep, table, tmp_path):
    grid, data = "grid: {config: [tfidf-svm]}", ["--data", table(), "--folds", 2]
    first = sweep(grid, *data)
    sweep(grid, *data, "--tasks", "absent", "--overwrite").refused("No run of the sweep works", "absent")
    again = sweep(grid, *data)
    assert first.status == 0 and again.out == first.out and "\nRun " not in again.err
    table(word="other")
    sweep(grid, *data).refused("member-1", "other data")


def test_a_cell_whose_process_dies_is_recorded(sweep, tmp_path):
    def kill_the_first_cell():
        while not list(tmp_path.glob("out/*/.sixvotes.lock")):
            time.sleep(0.01)
        multiprocessing.active_children()[0].kill()

    threading.Thread(target=kill_the_first_cell, daemon=True).start()
    result = sweep("grid: {config: [lstm, majority]}", "--num_train_epochs", 10_000)
    assert result.status == 0 and "The process died" in result.err and "1 of 2 runs failed" in result.err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("grid: {poling: [cls]}", ["poling", "pooling"]),
        ("grid: {pooling: cls}", ["grid.pooling"]),
        ("grid: {pooling: [cls, cls]}", ["different"]),
        ("grids: {}", ["grids"]),
        ("seeds: [1]\ngrid: {seed: [1]}", ["seed"]),
        ("grid: {output_dir: [a]}", ["output_dir"]),
        (f"grid: {{seed: {list(range(101))}, max_steps: {list(range(101))}}}", ["10,000"]),
    ],
    ids=range(7),
)
def test_mistakes_stop_before_any_training(text, words, sweep, tmp_path):
    sweep(text).refused(*words)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", sorted(path.stem for path in SWEEPS.glob("*.yaml")))
def test_every_cell_of_a_shipped_sweep_is_valid_and_different(name):
    cells = plan_cells(name, [], [], [])
    assert len({json.dumps(settings_of(cell).resolved) for cell in cells}) == len(cells) > 1


def test_the_grid_beats_flags_which_beat_the_files_settings():
    only = ["recipe=task2", "learning_rate=1e-5"]
    [cell] = plan_cells("learning-rate", ["--learning_rate", "1", "--pooling", "add"], [7], only)
    settings = settings_of(cell)
    assert (settings.trainer.learning_rate, settings.model.pooling, settings.trainer.seed) == (1e-5, "add", 7)


def test_null_in_the_grid_undoes_the_recipe(tmp_path):
    (tmp_path / "sweep.yaml").write_text("grid: {head_learning_rate: [null, 0.5]}")
    cells = plan_cells(str(tmp_path / "sweep.yaml"), [], [], [])
    assert [settings_of(cell).trainer.head_learning_rate for cell in cells] == [None, 0.5]


def test_a_flag_that_every_run_overrides_is_named(caplog):
    plan_cells("learning-rate", ["--learning_rate", "1"], [], [])
    assert "--learning_rate in every run" in caplog.text


def test_a_recipe_cannot_make_the_cells_upload(sweep, tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: majority\npush_to_hub: true\nhub_model_id: someone/model")
    assert sweep("grid: {config: [mine.yaml]}").status == 0  # `train` refuses to upload a baseline
