"""What each release stored still opens with the same answers, and what it offered is still there."""

import dataclasses
import gzip
import json
from pathlib import Path

import pytest
from releases.snapshot import printed, surface, thaw
from transformers import TrainingArguments

import sixvotes

RELEASES = {
    path.name.partition(".")[0]: json.loads(gzip.decompress(path.read_bytes()))
    for path in sorted(Path(__file__).parent.glob("*.json.gz"))
}
# These trained on repeats of the dev posts. Their recipes now train without them, as the changelog says.
RETRAINING = "train --config svm/resolved_recipe.yaml --output_dir svm-again"
TRAINED_ON_REPEATS = ("f3661cd", "3111df3")
# Its official F1 counted the answers to posts outside the sheet as errors.
SCORING_A_SHEET = "score --gold sheet.csv --predictions traffic.jsonl --bootstrap 0 --json"
RETIRED = {"--long_posts windows"}  # as the changelog says
UNCHANGED = [
    (commit, command)
    for commit, pinned in RELEASES.items()
    for command in pinned["answers"]
    if command != SCORING_A_SHEET and not (command == RETRAINING and commit in TRAINED_ON_REPEATS)
]


@pytest.fixture(params=RELEASES)
def release(request):
    return RELEASES[request.param]


def restore(release, folder, monkeypatch):
    for name, content in release["files"].items():
        thaw(content, folder / name)
    monkeypatch.chdir(folder)


def assert_holds(found, expected, place=""):
    """A later release may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{place}/{key}")
    elif isinstance(expected, list):
        for row, (one, value) in enumerate(zip(found, expected, strict=True)):
            assert_holds(one, value, f"{place}/{row}")
    else:
        assert found == (pytest.approx(expected, abs=1e-5) if isinstance(expected, float) else expected), place


@pytest.mark.parametrize(("commit", "command"), UNCHANGED)
def test_stored_files_give_the_same_answers(commit, command, tmp_path, monkeypatch, capsys):
    restore(RELEASES[commit], tmp_path, monkeypatch)
    assert_holds(printed(command), RELEASES[commit]["answers"][command])
    assert "\nRun " not in capsys.readouterr().err  # a finished sweep trains nothing again


@pytest.mark.parametrize("commit", TRAINED_ON_REPEATS)
def test_an_older_recipe_validates_on_the_same_posts_but_learns_no_repeat_of_them(commit, cli, tmp_path, monkeypatch):
    restore(RELEASES[commit], tmp_path, monkeypatch)
    [pinned] = RELEASES[commit]["answers"][RETRAINING]
    result = cli(*RETRAINING.split())
    assert "Not training on 8 items that repeat" in result.err
    assert result.json.keys() >= pinned.keys()
    for task, scores in pinned["tasks"].items():
        assert result.json["tasks"][task].keys() >= scores.keys()
    dev = sixvotes.read_corpus("posts.csv", tasks_file="tasks.yaml").only_split("dev")
    validated = Path("svm-again/validation_predictions.jsonl").read_text().splitlines()
    assert [json.loads(line)["id"] for line in validated] == dev.ids


def test_a_stored_sheet_gives_the_same_scores_and_an_official_f1_that_agrees_with_them(tmp_path, monkeypatch):
    restore(RELEASES["37a1fa4"], tmp_path, monkeypatch)
    [pinned] = RELEASES["37a1fa4"]["answers"][SCORING_A_SHEET]
    official = {"f1_macro_official": pinned["f1_macro"], "f1_yes_official": pinned["f1_yes"], "extra_ids": 0}
    assert_holds(printed(SCORING_A_SHEET), [pinned | official])


def test_a_stored_record_of_posts_and_a_stored_sheet_still_serve(cli, tmp_path, monkeypatch):
    restore(RELEASES["37a1fa4"], tmp_path, monkeypatch)
    training = ["--data", "posts.csv", "--tasks_file", "tasks.yaml", "--split", "train"]
    assert "trained on these very items" in cli("compare", "--model", "svm", *training, "--output_dir", "no").err
    assert "out of fold" in cli("compare", "--model", "refit", *training, "--output_dir", "yes").err
    tuned = cli("tune", "--model", "svm", "--data", "sheet.csv", "--review_budget", 0.3, "--output_dir", "t", "--json")
    assert "rude" in tuned.json["traffic"]


def test_stored_recipes_train_and_stored_models_continue_and_export(release, cli, tmp_path, monkeypatch):
    restore(release, tmp_path, monkeypatch)
    for name in ("panel", "hard", "scl", "stock", "lstm", "ensemble"):
        report = cli("train", "--config", f"{name}/resolved_recipe.yaml", "--output_dir", f"{name}-again").json
        assert list(report["tasks"]) == list(sixvotes.load_predictor(name).rules)
    continued = ["--config", "panel/resolved_recipe.yaml", "--model_name_or_path", "panel", "--output_dir", "continued"]
    assert "Heads kept: rude, detail, tags, rude/groups" in cli("train", *continued).err
    for name in ("panel", "stock", "ensemble"):
        assert cli("export", "--model", name, "--output_dir", f"{name}-copy").status == 0
        command = "predict --input new.txt --model"
        assert_holds(printed(f"{command} {name}-copy"), release["answers"][f"{command} {name}"])


def test_a_stored_ensemble_is_a_seed_study(release, cli, tmp_path, monkeypatch):
    restore(release, tmp_path, monkeypatch)
    cli("compare", "--model", "ensemble", "--data", "posts.csv", "--tasks_file", "tasks.yaml", "--output_dir", "table")
    rows = [line.split(",")[:3] for line in Path("table/results.csv").read_text(encoding="utf-8").splitlines()]
    assert rows[2:] == [["ensemble", "rude", "2"], ["ensemble (ensemble)", "rude", "1"]]


@pytest.mark.parametrize("commit", RELEASES)
def test_an_interrupted_ensemble_keeps_a_finished_member_that_learnt_no_dev_post(commit, cli, tmp_path, monkeypatch):
    restore(RELEASES[commit], tmp_path, monkeypatch)
    Path("stopped").mkdir()
    Path("ensemble/member-1").rename("stopped/member-1")
    flags = ["--config", "ensemble/resolved_recipe.yaml", "--output_dir", "stopped", "--resume_from_checkpoint"]
    result = cli("train", *flags)
    if commit in TRAINED_ON_REPEATS:
        result.refused("other data", "--overwrite_output_dir")
    else:
        assert result.status == 0 and "Training member-2" in result.err and "Training member-1" not in result.err


def test_bands_that_removed_harmless_posts_are_gone_until_the_model_is_tuned_again(cli, tmp_path, monkeypatch):
    restore(RELEASES["3111df3"], tmp_path, monkeypatch)
    assert json.loads(Path("reversed/config.json").read_text())["tasks"][0]["labels"] == ["unsafe", "safe"]
    assert "action" not in sixvotes.load_predictor("reversed").predict("a post")[0]["label"]
    tuned = cli("tune", "--model", "reversed", "--data", "unsafe.csv", "--review_budget", 0.3, "--output_dir", "again")
    assert "no full record" in tuned.err
    rows = [row["label"] for row in sixvotes.load_predictor("again").predict(sixvotes.read_corpus("unsafe.csv"))]
    by_action = {own: [row["scores"]["unsafe"] for row in rows if row["action"] == own] for own in ("allow", "review")}
    assert max(by_action["allow"]) < min(by_action["review"])


def test_an_older_models_budget_and_folds_still_serve(cli, tmp_path, monkeypatch):
    restore(RELEASES["3111df3"], tmp_path, monkeypatch)
    data = ["--data", "posts.csv", "--tasks_file", "tasks.yaml"]
    assert "rude" in cli("tune", "--model", "banded", *data, "--output_dir", "again", "--json").json["bands"]
    assert cli("review", "--model", "folds", *data, "--mislabelled", "--output", "suspects.csv").status == 0


def test_names_signatures_and_flags_are_kept(release):
    now = surface()
    for name, parameters in release["names"].items():
        if name == "SixvotesTrainer":  # its parameters are transformers' own
            continue
        current = {own[0]: (place, *own[1:]) for place, own in enumerate(now["names"][name])}
        for place, (parameter, kind, default) in enumerate(parameters):
            found = current.pop(parameter)
            assert found[1] == kind and default in (None, found[2]), (name, parameter)
            assert found[0] == place or kind == "KEYWORD_ONLY", (name, parameter)
        assert all(default is not None for _, _, default in current.values()), name  # new ones are optional
    # The choices of its own flags are for transformers to change, and --split takes any value.
    stock = {"--split", *(f"--{field.name}" for field in dataclasses.fields(TrainingArguments))}
    for command, flags in release["flags"].items():
        assert {
            flag
            for flag in set(flags) - RETIRED - set(now["flags"][command])
            if " " not in flag or flag.split()[0] not in stock
        } == set()


def test_the_manual_lists_every_public_name():
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    assert [name for name in sixvotes.__all__ if name not in manual] == []
