import pytest

from sixvotes.analysis.inspection import inspection_text
from support import DEV, write_csv


def test_counts_copies_and_leaks(cli, tmp_path):
    rows = [
        {"id": "01", "text": "Same  post", "lang": "EN", "split": "train", "votes": "YES|YES|NO"},
        {"id": "02", "text": "same post", "lang": "es", "split": "dev", "votes": "NO|NO|NO"},
        {"id": "03", "text": "NA", "lang": "en", "split": "train", "votes": "YES|NO"},
    ]
    path = write_csv(tmp_path / "posts.csv", rows, delimiter=";")
    report = cli("inspect", "--data", path, "--json").json
    task = report["tasks"]["task1"]
    assert (task["hard"], task["votes"]) == ({"NO": 1, "YES": 1}, {"NO": 5, "YES": 3})
    assert task["soft"]["YES"] == pytest.approx(7 / 18)
    assert task["difficulty"] == {"easy": 1, "medium": 1, "hard": 1}
    assert task["krippendorff_alpha"] == pytest.approx(1 - 4 / (30 / 7))
    assert (report["languages"], report["empty_texts"]) == ({"en": 2, "es": 1}, 0)
    assert report["in_several_splits"]["examples"] == [["01", "02"]]
    assert "separator ';'" in cli("inspect", "--data", path).out


def test_usage(cli):
    assert "inspect" in cli("--help").out
    cli("insect").refused("no command")
    cli("inspect", "--data", "missing.json").refused("missing.json", "no such file")
    cli("inspect", "--data", "sample", "--jsn").refused("--jsn")


def test_several_splits_can_be_chosen_and_test_labels_are_named(cli, tmp_path):
    rows = [{"text": f"post {n}", "label": n % 2, "split": ("train", "dev", "test")[n % 3]} for n in range(12)]
    data = write_csv(tmp_path / "splits.csv", rows)
    assert "labels of the test split" in cli("inspect", "--data", data).err
    assert cli("inspect", "--data", data, "--split", "train,dev", "--json").json["items"] == 8
    cli("inspect", "--data", data, "--split", "train,deb").refused("no deb split")


def test_a_count_of_millions_is_written_in_full(cli):
    report = cli("inspect", "--data", DEV, "--json").json
    assert "en: 1804874\n" in inspection_text(report | {"languages": {"en": 1_804_874}})
