import json
import shutil

import numpy as np
import pandas as pd
import pytest

from sixvotes.commands.main import main
from support import DEV, browser_page, write_hatecheck, write_json

HOSTILE = "<script>console.error('ran')</script> <img src=missing.png>"


@pytest.fixture(scope="module")
def folder(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    items = json.loads(DEV.read_text(encoding="utf-8"))
    data = write_json(
        folder / "dev.json", {key: own | {"tweet": f"{HOSTILE} {own['tweet'][:30]}"} for key, own in items.items()}
    )
    flags = ["--data", data, "--hatecheck", write_hatecheck(folder / "cases"), "--errors", 2, "--bootstrap", 50]
    flags += ["--annotator_groups", "gender"]
    assert main(["report", "--model", str(trained()), "--output_dir", str(folder), *map(str, flags)]) == 0
    return folder


def test_the_figures_agree_with_each_other(folder):
    tasks = json.loads((folder / "report.json").read_text(encoding="utf-8"))["tasks"]
    first, counts = tasks["task1"], np.array(tasks["task1"]["confusion"]["counts"])
    assert counts.trace() / counts.sum() == pytest.approx(first["accuracy"])
    assert counts.sum(axis=1).tolist() == [own["support"] for own in first["per_class"].values()]
    assert np.sum(first["votes"]["counts"]) == pytest.approx(60) == sum(own["count"] for own in first["calibration"])
    assert first["intervals"]["accuracy"][0] < first["accuracy"] < first["intervals"]["accuracy"][1]
    assert all(
        error["predicted"] != error["gold"] and error["words"] for own in tasks.values() for error in own["errors"]
    )
    flags, reviews = first["precision_recall"], first["review_curve"]
    assert flags["curve"][0] | {"threshold": 0} == {
        "threshold": 0,
        "recall": 1,
        "precision": counts[1].sum() / counts.sum(),
    }
    assert first["baseline"]["accuracy"] == counts.sum(axis=1).max() / counts.sum()
    assert [reviews[0]["errors_left"], reviews[-1]["errors_left"]] == [1, 0]
    assert {"task1-votes.pdf", "task3-confusion.png", "training-loss.pdf"} <= {p.name for p in folder.glob("plots/*")}


def test_opens_offline_in_a_browser_at_phone_width(folder, tmp_path):
    alone = shutil.copy(folder / "report.html", tmp_path)
    with browser_page() as (page, problems, requests):
        page.goto(f"file://{alone}")
        text = page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375 and page.locator("script").count() == 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 15
    assert problems == [] and [url for url in requests if not url.startswith("data:")] == [f"file://{alone}"]
    assert HOSTILE in text
    assert all(part in text for part in ("Baseline", "By class", "strictness", "gender=F"))
    assert all(part in text for part in ("Content warning", "By language", "By difficulty", "attended", "ident_pos_nh"))


def test_a_baseline_offline_and_refusals(cli, trained, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("SIXVOTES_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    flags = ["report", "--model", trained("--config", "tfidf-svm", "--tasks", "task1"), "--bootstrap", 0, "--data"]
    assert "has no audit" in cli(*flags, "sample", "--output_dir", tmp_path).err
    assert "dev split: 60 posts" in (tmp_path / "report.html").read_text(encoding="utf-8")
    cli(*flags, "sample", "--output_dir", folder).refused("--overwrite")
    unlabelled = write_json(tmp_path / "posts.json", [{"text": "a"}])
    cli(*flags, unlabelled, "--output_dir", tmp_path / "other").refused("no labels")


def test_runs_that_differ_in_their_seed_share_a_row(cli, trained, tmp_path):
    seeds, words = [trained(), trained("--seed", 1)], trained("--config", "tfidf-svm", "--tasks", "task1")
    flags = ["compare", "--model", *seeds, words, "--data", DEV, "--output_dir", tmp_path]
    assert "±" in cli(*flags).out and r"$\pm$" in (tmp_path / "results.tex").read_text(encoding="utf-8")
    rows = pd.read_csv(tmp_path / "results.csv").query("task == 'task1'")
    each = [json.loads((own / "validation_metrics.json").read_text())["tasks"]["task1"] for own in seeds]
    each = [own["cross_entropy"] for own in each]
    assert rows["runs"].tolist() == [1, 2, 1] and rows["model"].iloc[0] == "always the commonest label"
    assert rows.iloc[1][["cross_entropy_mean", "cross_entropy_std"]].tolist() == pytest.approx(
        [np.mean(each), np.std(each, ddof=1)], abs=1e-6
    )
    cli(*flags).refused("--overwrite")
