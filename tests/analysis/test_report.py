import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from sixvotes import read_corpus
from sixvotes.analysis.pages import render
from sixvotes.commands.main import main
from support import DEV, browser_page, write_csv, write_hatecheck, write_json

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
    for task in tasks.values():
        assert all(low <= task[metric] <= high for metric, (low, high) in task["intervals"].items() if low < high)
    assert first["intervals"]["accuracy"][0] < first["accuracy"] < first["intervals"]["accuracy"][1]
    assert all(
        error["predicted"] != error["gold"] and error["words"] for own in tasks.values() for error in own["errors"]
    )
    flags, reviews = first["precision_recall"], first["review_curve"]
    harm = read_corpus(DEV).gold["task1"].soft[:, 1].mean()  # tied posts count too
    assert flags["curve"][0] | {"threshold": 0} == pytest.approx({"threshold": 0, "recall": 1, "precision": harm})
    assert first["baseline"]["accuracy"] == counts.sum(axis=1).max() / counts.sum()
    assert [reviews[0]["errors_left"], reviews[-1]["errors_left"]] == [1, 0]
    assert {"task1-votes.pdf", "task3-confusion.png", "training-loss.pdf"} <= {p.name for p in folder.glob("plots/*")}


@pytest.fixture(scope="module")
def browser():
    with browser_page() as opened:
        yield opened


@pytest.fixture
def show(browser):
    """Open a file at a phone's width. It must fit, run no script and load nothing else."""
    page, problems, requests = browser

    def open_file(path):
        requests.clear()
        page.emulate_media(color_scheme="light", media="screen")
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375 and page.locator("script").count() == 0
        assert problems == [] and [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        return page

    return open_file


def style(locator, name):
    return locator.evaluate("(element, name) => getComputedStyle(element)[name]", name)


def brightness(page):
    return int(re.search(r"\d+", style(page.locator("body"), "backgroundColor"))[0])


def test_opens_offline_in_a_browser_at_phone_width(folder, show, tmp_path):
    page = show(shutil.copy(folder / "report.html", tmp_path / "alone.html"))
    text = page.inner_text("body")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 11
    assert page.locator(".matrix").count() == 4 and HOSTILE in text
    assert all(part in text for part in ("Baseline", "By class", "strictness", "gender=F"))
    assert all(part in text for part in ("Content warning", "By language", "By difficulty", "attended", "ident_pos_nh"))
    with_gold = json.loads((folder / "report.json").read_text(encoding="utf-8"))["tasks"]["task1"]["hard_items"]
    assert f"For {60 - with_gold} of the 60 posts, the votes are tied" in text


def test_it_is_dark_on_a_dark_screen_but_not_on_paper(folder, show):
    page = show(folder / "report.html")
    assert brightness(page) > 200
    page.emulate_media(color_scheme="dark")
    assert brightness(page) < 50 and "invert" in style(page.locator("img").first, "filter")
    page.emulate_media(media="print")
    assert brightness(page) > 200


@pytest.mark.filterwarnings("error:Glyph")
def test_long_foreign_and_rare_labels(cli, trained, show, tmp_path, monkeypatch):
    labels = [f"descriptive attacks on women of the kind {kind}" for kind in "abc"] + ["性别歧视", "rare"]
    for name, count in (("seen", 60), ("new", 120)):
        kinds = [row % (5 if name == "seen" or row < 5 else 4) for row in range(count)]
        rows = [{"text": f"{name}{row} kind{min(kind, 3)}", "label": labels[kind]} for row, kind in enumerate(kinds)]
        data = write_csv(tmp_path / f"{name}.csv", rows)
    model = trained("--config", "tfidf-svm", "--data", tmp_path / "seen.csv")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    flags = ["--hatecheck", "none", "--errors", 0, "--bootstrap", 0, "--output_dir", tmp_path]
    printed = cli("report", "--model", model, "--data", data, *flags).out
    assert "weakest class" in printed and printed.endswith(f"{(tmp_path / 'report.html').as_uri()}\n")
    [task] = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))["tasks"].values()
    page = show(tmp_path / "report.html")
    headers = page.locator(".matrix th[scope=row]")
    assert sorted(headers.all_inner_texts()) == sorted(labels) and style(headers.first, "fontSize") == "14px"
    by_class = page.locator("h3:has-text('By class') + div tr")
    assert by_class.nth(1).inner_text().startswith("rare weakest")
    assert task["warnings"][0] in page.inner_text("body") and "confident errors" not in page.inner_text("body")


def explained(text, attributions, score):
    spans = [match.span() for match in re.finditer(r"[a-z]+|\S", text)]
    words = [
        {"word": text[start:end], "start": start, "end": end, "attribution": value, "pooling_weight": 0.5}
        for (start, end), value in zip(spans, attributions, strict=True)
    ]
    answer = {"label": "YES" if score > 0.5 else "NO", "scores": {"YES": score}}
    post = {"id": text, "answer": answer, "label": "YES", "score": score, "baseline_score": 0.01, "truncated": False}
    return post | {"words": words, "context_words": []}


def test_heat_maps_share_one_scale_and_give_their_numbers(show, tmp_path):
    posts = [explained("calm day", [-0.007, 0], 0.003), explained("vile kind 女人", [0.497, -0.2, 0.02, 0.3], 0.63)]
    report = {"task": "sexist", "method": "quick", "posts": posts}
    (tmp_path / "heat.html").write_text(render("explain.html", title="Heat", report=report), encoding="utf-8")
    page = show(tmp_path / "heat.html")
    assert page.locator("h2").all_inner_texts() == ["sexist: NO.", "sexist: YES."]
    assert page.locator("p.heat").all_inner_texts() == ["calm day", "vile kind 女人"]
    calm, vile, kind = (page.locator("p.heat span", has_text=word) for word in ("calm", "vile", "kind"))
    assert style(calm, "backgroundColor") == "rgba(0, 0, 0, 0)" != style(vile, "backgroundColor")
    assert [style(word, "borderBottomStyle") for word in (vile, kind)] == ["solid", "dashed"]  # without colour
    assert style(vile, "printColorAdjust") == "exact" and vile.get_attribute("data-value") == "+0.50"
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert "calm\t-0.007\t0.500" in page.inner_text("details") and page.locator("details .raises").count() == 0
    page.emulate_media(color_scheme="dark")
    assert brightness(page) < 50


def test_a_baseline_and_refusals(cli, trained, folder, tmp_path):
    flags = ["report", "--model", trained("--config", "tfidf-svm", "--tasks", "task1"), "--bootstrap", 0, "--data"]
    assert cli(*flags, "sample", "--output_dir", tmp_path).status == 0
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
