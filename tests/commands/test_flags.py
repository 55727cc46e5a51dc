"""A mistake on the command line is refused at once, with the nearest right name."""

import pytest

from sixvotes.inference.saved_model import SavedModel

COMMANDS = {
    "predict": "--model run --input posts.csv",
    "tune": "--model run --data posts.csv --output_dir tuned",
    "review": "--model run --data posts.csv --output queue.csv",
    "blend": "--model run run --data posts.csv --output_dir blend",
    "score": "--gold posts.csv --predictions posts.csv",
}


@pytest.mark.parametrize(
    ("command", "mistake", "said"),
    [
        ("tune", "--target-precision 0.9", "Did you mean --target_precision?"),
        ("tune", "--calibration vectr", "Did you mean vector?"),
        ("tune", "--review_budget some", "between 0 and 1"),
        ("predict", "--backend onx", "Did you mean onnx?"),
        ("predict", "--device gpu", "Did you mean cuda?"),
        ("predict", "--tasks_file task.yaml", "Did you mean tasks.yaml?"),
        ("review", "--context_file post.csv", "Did you mean posts.csv?"),
        ("review", "--device cuda:first", "Did you mean cuda?"),
        ("blend", "--outside post.csv", "Did you mean posts.csv?"),
        ("score", "--predictions post.csv", "Did you mean posts.csv?"),
    ],
)
def test_a_mistake_is_refused_before_a_model_is_looked_for(cli, tmp_path, monkeypatch, command, mistake, said):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(SavedModel, "find")
    for name in ("posts.csv", "tasks.yaml"):
        (tmp_path / name).touch()
    cli(command, *COMMANDS[command].split(), *mistake.split()).refused(said)
