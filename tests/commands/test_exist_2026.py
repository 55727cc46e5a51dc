import json

import pytest

from support import DEV, run_rows, write_json, write_medium


@pytest.mark.parametrize(
    ("task", "key", "split"), [(2, "path_memes", "TRAIN-MEME_EN"), (3, "path_video", "TRAIN-VIDEO_EN")]
)
def test_2026_from_the_file_to_a_checked_submission(task, key, split, cli, train, tmp_path):
    data = write_medium(tmp_path / "training.json", task, 900_001, split, **{key: "a.bin"}, sensorial={"users": ["V1"]})
    seen = {str(900_001 + number): f"a picture of {number}" for number in range(24)}
    context = ["--context_file", write_json(tmp_path / "seen.json", [{"id": k, "seen": v} for k, v in seen.items()])]
    assert train(*context, "--context_column", "seen", data=data).status == 0
    flags = ["--model", tmp_path / "run", "--input", data, *context, "--team", "six", "--output_dir", tmp_path]
    assert cli("submit", *flags, "--edition", 2026).status == 0
    run = json.loads(next((tmp_path / "exist2026_six").glob(f"task{task}_1_hard_six_1*")).read_text())
    assert [row["id"] for row in run] == list(seen)
    assert cli("submit", "--check", tmp_path / "exist2026_six.zip", "--input", data).status == 0


def test_memes_are_recognised_from_the_file(cli, train, tmp_path):
    data = write_medium(tmp_path / "training.json", 2, 900_001, "TRAIN-MEME_EN", path_memes="a.jpeg")
    assert train("--tasks", "task1", data=data).status == 0
    assert (
        cli("submit", "--model", tmp_path / "run", "--input", data, "--team=six", "--output_dir", tmp_path).status == 0
    )
    assert {path.name[:7] for path in (tmp_path / "exist2025_six").iterdir()} == {"task2_1"}


def test_check_tells_rejected_from_costly(cli, tmp_path):
    ids = [str(key) for key in (*range(500001, 501099), *range(600001, 600979))]
    run = tmp_path / "exist2025_six" / "task1_3_hard_six_1.json"
    result = cli("submit", "--check", write_json(run, run_rows(ids, [["NO", "OBJECTIFICATION"]] * len(ids))))
    assert result.status == 0 and "NO beside another label" in result.out
    cli("submit", "--check", write_json(run, run_rows(map(int, ids), [["NO"]] * len(ids)))).refused("not a valid")


def test_split_takes_the_files_own_value(cli, model):
    items = json.loads(DEV.read_text(encoding="utf-8"))
    split = next(iter(items.values()))["split"]
    wanted = [key for key, item in items.items() if item["split"] == split]
    rows = cli("predict", "--model", model, "--input", DEV, "--split", split).lines
    assert [row["id"] for row in rows] == wanted and len(wanted) < len(items)


def test_the_test_file_of_one_medium_does_not_judge_the_runs_of_another(cli, tmp_path):
    memes = write_medium(tmp_path / "test.json", 2, 900_001, "TEST-MEME_EN", path_memes="a.jpeg")
    for task, ids in (("task2_1", range(900_001, 900_025)), ("task3_1", range(800_001, 800_005))):
        write_json(tmp_path / "exist2026_six" / f"{task}_hard_six_1.json", run_rows(map(str, ids), ["NO"] * len(ids)))
    assert "the form is right" in cli("submit", "--check", tmp_path / "exist2026_six", "--input", memes).out
