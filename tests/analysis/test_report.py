import json
import re
import shutil
from itertools import zip_longest

import numpy as np
import pandas as pd
import pytest

from sixvotes import load_predictor, read_corpus
from sixvotes.analysis.pages import render
from sixvotes.analysis.plots import training_plots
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
    """The words beyond the attributions went unread."""
    words = []
    for match, value in zip_longest(re.finditer(r"[a-z]+|\S", text), attributions):
        word = {"word": match[0], "start": match.start(), "end": match.end(), "pooling_weight": 0.5}
        words.append(word | {"attribution": value or 0, "is_read": value is not None})
    unread = ["end of the post"] if len(words) > len(attributions) else []
    answer = {"label": "YES" if score > 0.5 else "NO", "scores": {"YES": score}}
    post = {"id": "1", "text": text, "answer": answer, "label": "YES", "score": score, "baseline_score": 0.01}
    return post | {"words": words, "context": "", "context_words": [], "truncated": bool(unread), "unread": unread}


def test_a_long_posts_heat_map_marks_its_words_its_lines_and_where_reading_stopped(show, tmp_path):
    text = "calm " * 199 + "calm\n\n" + "vile " * 20 + "calm " * 180 + "never read"
    post = explained(text, [0.0001] * 200 + [0.1] + [0.005] * 19 + [0.0001] * 180, 0.3)
    report = {"task": "sexist", "method": "quick", "posts": [post]}
    (tmp_path / "heat.html").write_text(render("explain.html", title="Heat", report=report), encoding="utf-8")
    page = show(tmp_path / "heat.html")
    assert page.locator("p.heat .raises").all_inner_texts() == ["vile"] * 20
    assert page.inner_text("p.heat") == text.replace("never", "reading stopped here never")
    assert page.locator(".unread").all_inner_texts() == ["never", "read"] and "10 times" in page.inner_text("body")


def test_a_phone_keeps_the_tasks_names_in_view_and_absent_labels_are_not_shaded(folder, show):
    page = show(folder / "report.html")
    scores = page.locator(".scroll").first
    assert scores.evaluate("table => { table.scrollLeft = 1000; return table.scrollLeft }") > 50
    assert scores.get_by_text("task1").bounding_box()["x"] >= 0
    cells = page.locator(".matrix", has_text="absent").locator("tr").nth(2).locator("td")
    shares = [float(cell.get_attribute("style").split()[-1]) for cell in cells.all()]
    assert shares[-1] == 0 and sum(shares) == pytest.approx(1, abs=0.02)


def test_a_legend_stands_outside_its_plot_and_has_no_dots(monkeypatch):
    monkeypatch.setattr("sixvotes.analysis.plots._saved", lambda axes, *_: axes)
    [axes] = training_plots([{"epoch": 1, "loss": 0.5, "eval_loss": 0.6}])
    axes.figure.draw_without_rendering()
    [legend] = axes.figure.legends
    assert legend.get_window_extent().y0 > axes.get_window_extent().y1
    assert [line.get_markersize() for line in legend.get_lines()] == [0, 0]


def test_errors_are_ranked_by_the_wrong_labels_score_and_show_their_context(cli, trained, show, tmp_path):
    def rows(name, shift):
        kinds = ("threat", "insult", "mockery")
        texts = [f"{name}{n} " + f"k{n % 3} " * (1 + n % 4) + f"k{n % 5 % 3}" for n in range(60)]
        return [{"text": text, "parent": f"up {n}", "label": kinds[(n + shift) % 3]} for n, text in enumerate(texts)]

    seen, new = write_csv(tmp_path / "seen.csv", rows("seen", 0)), write_csv(tmp_path / "new.csv", rows("new", 1))
    model = trained("--config", "tfidf-logistic-regression", "--data", seen, "--context_column", "parent")
    assert cli("report", "--model", model, "--data", new, "--bootstrap", 0, "--output_dir", tmp_path).status == 0
    [(name, task)] = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))["tasks"].items()
    answers = [row[name] for row in load_predictor(model).predict(rows("new", 1))]
    wrong = [own for own, row in zip(answers, rows("new", 1), strict=True) if own["label"] != row["label"]]
    surest = sorted((own["scores"][own["label"]] for own in wrong), reverse=True)
    assert [error["score"] for error in task["errors"]] == pytest.approx(surest[:8])
    assert re.search(r"Context:\s+up \d+", show(tmp_path / "report.html").inner_text(".card"))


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
