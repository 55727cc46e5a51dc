"""No command writes over one of its inputs, or over what another process saved meanwhile."""

import shutil

import pytest

from sixvotes.commands import judging
from sixvotes.files import claimed_files
from support import DEV, write_csv

WORDS = ("--config", "tfidf-svm", "--tasks", "task1")


@pytest.mark.parametrize("command", ["tune", "blend"])
def test_the_lock_is_held_from_the_first_check(cli, trained, tmp_path, monkeypatch, command):
    models, folder, read, meanwhile = [trained(*WORDS), trained()], tmp_path / "out", judging.read_corpus, []

    def reading(*given, **named):
        meanwhile.append(cli("train", *WORDS, "--output_dir", folder))
        return read(*given, **named)

    monkeypatch.setattr(judging, "read_corpus", reading)
    assert cli(command, "--model", *models, "--data", DEV, "--output_dir", folder).status == 0
    meanwhile[0].refused("Another process")


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("predict --output {}/a.csv", "a.csv"),
        ("review --output {}/a.csv", "a.csv"),
        ("compare --output_dir {}", "results.tex"),
        ("report --output_dir {}", "report.html"),
        ("explain --output_dir {}", "explanations.json"),
    ],
)
def test_files_are_locked_too(cli, trained, tmp_path, command, file):
    with claimed_files([tmp_path / file], [], overwrite=False):
        cli(*command.format(tmp_path).split(), "--model", trained(), "--data", DEV).refused("Another process")
    assert not any(tmp_path.iterdir())


def test_no_output_replaces_an_input(cli, quick, trained, tmp_path):
    rows = [{"id": n, "text": f"post {n}", "label": n % 2} for n in range(30)]
    (tmp_path / "data").mkdir()
    posts, results = write_csv(tmp_path / "data" / "train.csv", rows), write_csv(tmp_path / "results.csv", rows)
    context = write_csv(tmp_path / "context.csv", [{"id": n, "parent": "hello"} for n in range(30)])
    reading = ["--context_file", context, "--context_column", "parent"]
    with_context = trained("--config", "tfidf-svm", "--data", posts, *reading)
    model, pair = shutil.copytree(trained(), tmp_path / "model"), tmp_path / "pair"
    assert cli("export", "--model", trained("--seeds", 1, 2), "--output_dir", pair).status == 0
    plain = shutil.copytree(quick()[1], tmp_path / "encoder")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for command in (
        ["predict", "--model", model, "--input", posts.parent, "--output", posts],
        ["review", "--model", model, "--input", posts.parent, "--output", posts],
        ["predict", "--model", with_context, "--input", posts, *reading, "--output", context],
        ["predict", "--model", model, "--input", posts, "--output", model / "config.json"],
        ["compare", "--model", model, "--data", results, "--output_dir", tmp_path],
        ["export", "--model", pair, "--output_dir", pair / "member-1"],
        ["export", "--model", pair / "member-1", "--output_dir", pair],
        ["tune", "--model", pair, "--data", DEV, "--output_dir", pair / "member-2"],
    ):
        cli(*command, "--overwrite").refused("input")
    for start in (model, plain):
        cli("train", *quick(), "--model_name_or_path", start, "--output_dir", start, "--overwrite_output_dir").refused(
            "input"
        )
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
