import json
import zipfile

import pytest

from sixvotes import read_corpus
from sixvotes.data_prep.campaigns.exist_checks import check_submission
from support import DEV, EXIST, hard_values, pyevall_scores, run_rows, soft_values, write_json

TWEET_TEST_IDS = [str(key) for key in (*range(500001, 501099), *range(600001, 600979))]


@pytest.fixture
def submit(cli, trained, tmp_path):
    common = ["--model", trained(), "--input", DEV, "--team", "six", "--output_dir", tmp_path]
    return lambda *flags: cli("submit", *common, *flags)


@pytest.mark.parametrize(("edition", "prefix"), [(2025, "task1_"), (2024, "task")])
def test_pyevall_accepts_the_runs_and_agrees_with_score(edition, prefix, submit, cli, tmp_path):
    assert submit("--edition", edition, "--run", 2).status == 0
    corpus = read_corpus(DEV)
    for number, (name, task) in enumerate(EXIST.items(), 1):
        for kind, to_values in (("hard", hard_values), ("soft", soft_values)):
            run = tmp_path / f"exist{edition}_six" / f"{prefix}{number}_{kind}_six_2.json"
            rows = run_rows(corpus.ids, to_values(getattr(corpus.gold[name], kind), task.scheme), f"EXIST{edition}")
            official = pyevall_scores(run, write_json(tmp_path / "gold.json", rows), task.scheme, kind == "soft")
            report = cli("score", "--gold", DEV, "--predictions", run, "--json", "--bootstrap", 0).json
            assert {metric: report[metric] for metric in official} == pytest.approx(official, abs=1e-9)
    for path in (tmp_path / f"exist{edition}_six", tmp_path / f"exist{edition}_six.zip", run):
        assert cli("submit", "--check", path, "--input", DEV).status == 0


def test_2023_runs_hold_both_answers_decoded_for_icm(submit, cli, tmp_path):
    assert submit("--edition", 2023).status == 0
    rows = json.loads((tmp_path / "exist2023_six" / "task2_six_1.json").read_text()).values()
    assert all(set(row) == {"hard_label", "soft_label"} for row in rows)
    assert all(6 * share == pytest.approx(round(6 * share)) for row in rows for share in row["soft_label"].values())
    assert cli("submit", "--check", tmp_path / "exist2023_six.zip").status == 0


def test_runs_add_up_and_none_is_overwritten(submit, tmp_path):
    assert submit().status == submit("--run", 2, "--tasks", "task1").status == 0
    assert len(zipfile.ZipFile(tmp_path / "exist2025_six.zip").namelist()) == 8
    submit().refused("--overwrite")
    (tmp_path / "exist2025_six" / "task1_1_hard_six_2.json").unlink()
    submit("--run", 3).refused("task1_1_hard_six_2.json", "--overwrite")
    submit("--input", write_json(tmp_path / "part.json", {"500001": {"tweet": "a"}})).refused("1 of the 2,076")
    submit("--team", "six_votes").refused("team name")
    submit("--media", "memes").refused("task2", "memes")


def test_check_lists_every_fault(cli, tmp_path):
    folder = tmp_path / "exist2024_six"
    hard = run_rows(TWEET_TEST_IDS, ["YES", "NO"] * 1038, "EXIST2024")
    write_json(folder / "task1_hard_six_1.json", hard)
    assert cli("submit", "--check", folder).status == 0
    spoilt = {
        "task1_hard_six_2.json": ([row | {"id": int(row["id"])} for row in hard], "ids that are not strings: 2,076"),
        "task1_hard_six_3.json": (hard[:1098], "missing ids, of the test set's 2,076: 978"),
        "task1_hard_six_4.json": (hard, "run number"),
        "task1_hard_six_votes_1.json": (hard, "team name"),
        "task1_1_hard_six_1.json": (hard, "the name must be task<1-6>"),
        "task1_soft_six_1.json": (
            {key: {"soft_label": {"NO": 1, "YES": 0}} for key in TWEET_TEST_IDS},
            "another edition",
        ),
        "task1_soft_six_2.json": ([row | {"value": {"NO": 0.001, "YES": 0}} for row in hard], "do not sum"),
        "task2_hard_six_1.json": (hard, "unknown labels"),
        "task3_hard_six_1.json": ([row | {"value": "NO"} for row in hard], "a list of labels"),
        "task3_hard_six_2.json": ([row | {"value": ["NO"], "text": ""} for row in hard], "keys are not exactly"),
    }
    for name, (body, _) in spoilt.items():
        write_json(folder / name, body)
    (folder / "task2_hard_six_2.json").write_text("id,value\n500001,NO\n")
    result = cli("submit", "--check", folder)
    result.refused("not a valid submission")
    for name, (_, fault) in {**spoilt, "task2_hard_six_2.json": (None, "not JSON")}.items():
        assert any(line.startswith(name) and fault in line for line in result.out.splitlines()), name
    assert "task1_hard_six_1.json" not in result.out


def test_check_rejects_only_what_the_organisers_reject(cli, tmp_path):
    path = write_json(tmp_path / "task1_1_hard_six_4.json", run_rows(TWEET_TEST_IDS, ["YES"] * 2076))
    result = cli("submit", "--check", path)
    assert result.status == 0 and "run number" in result.out and "Rejected" not in result.out
    path.write_bytes(b'[{"id": "\xff"}]')
    cli("submit", "--check", path).refused("not a valid submission")


def test_check_of_a_zip_without_its_folder(cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "runs.zip", "w") as archive:
        archive.writestr("task1_1_hard_six_1.json", "\ufeff" + json.dumps(run_rows(TWEET_TEST_IDS, ["NO"] * 2076)))
    faults = cli("submit", "--check", tmp_path / "runs.zip").out
    assert "exist<year>_<team>" in faults and "byte-order mark" in faults


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("task2_hard", "NO", "every hard answer is NO"),
        ("task3_hard", ["NO"], "every hard answer is ['NO']"),
        ("task1_soft", {"NO": 0.5, "YES": 0.5}, "every soft answer is"),
    ],
)
def test_check_names_a_constant_run(name, value, fault, cli, tmp_path):
    run = write_json(tmp_path / f"{name}_six_1.json", run_rows(TWEET_TEST_IDS, [value] * 2076, "EXIST2024"))
    result = cli("submit", "--check", run)
    assert result.status == 0 and fault in result.out and "no faults" not in result.out


def test_check_rejects_runs_in_a_subfolder(tmp_path):
    rows = [{"test_case": "EXIST2025", "id": "1", "value": "NO"}]
    write_json(tmp_path / "exist2025_team" / "runs" / "task1_1_hard_team_1.json", rows)
    [fault] = check_submission(tmp_path / "exist2025_team", {}).rejected
    assert "directly in one folder" in fault


def test_a_rejected_run_is_not_also_accepted(cli, tmp_path):
    values = ["('NO',)", "('OBJECTIFICATION',)"] * 1038
    run = write_json(tmp_path / "task3_hard_six_1.json", run_rows(TWEET_TEST_IDS, values, "EXIST2024"))
    result = cli("submit", "--check", run)
    result.refused("not a valid submission")
    assert "Rejected" in result.out and "a list of labels" in result.out and "Accepted" not in result.out


def test_a_constant_run_and_unchecked_ids_are_named(cli, trained, tmp_path):
    flags = ["--model", trained("--config", "majority"), "--input", DEV, "--team", "six", "--output_dir", tmp_path]
    assert "every post gets NO in task1" in cli("submit", *flags).err
    assert "ids are unchecked" in cli("submit", "--check", tmp_path / "exist2025_six.zip").out
