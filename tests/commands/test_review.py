"""From predictions, through a reviewed file, to a model that was trained again, or measured on the traffic."""

import csv
import json
import random
import re
import shlex
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from sixvotes import load_predictor, read_corpus
from sixvotes.analysis.traffic import traffic_of_run, traffic_text
from sixvotes.data_prep.options import ReadOptions
from sixvotes.data_prep.runs import Run, matched
from support import DEV, write_csv, write_json

WORDS = ("--config", "tfidf-logistic-regression")
FLIPPED = {"p3", "p10", "p41"}
ROWS = [
    {"id": f"p{row}", "body": f"@user{row} {('kind', 'nasty')[row % 2]} words", "tone": ("fine", "rude")[row % 2]}
    for row in range(80)
]
NOISY = [row | {"tone": {"fine": "rude", "rude": "fine"}[row["tone"]]} if row["id"] in FLIPPED else row for row in ROWS]
COLUMNS = ("--text_column", "body", "--label_column", "tone", "--positive_label", "rude")


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("noisy") / "posts.csv", NOISY)


def fill_in(path, label_of):
    """As a person would, in a spreadsheet or in Label Studio."""
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        titles, *rows = book.active.rows
        for row in (dict(zip((title.value for title in titles), own, strict=True)) for own in rows):
            assert row["text"].data_type == "s"
            row["reviewed_label"].value = label_of(row["text"].value)
        book.save(path)
    elif path.suffix == ".csv":
        rows = list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
        assert not any(row["text"].startswith(("=", "@")) for row in rows)
        write_csv(path, [row | {"reviewed_label": label_of(row["text"])} for row in rows], delimiter=";")
    else:
        tasks = json.loads(path.read_text(encoding="utf-8"))
        assert 'name="reviewed_label"' in path.with_suffix(".xml").read_text()
        for number, task in enumerate(tasks, 1):
            label = label_of(task["data"]["text"])
            result = {
                "from_name": "reviewed_label",
                "to_name": "text",
                "type": "choices",
                "value": {"choices": [label]},
            }
            task |= {"id": number, "annotations": [{"completed_by": 1, "result": [result]}] if label else []}
        write_json(path, tasks)


@pytest.mark.parametrize("suffix", ["xlsx", "csv", "json"])
def test_the_round_trip(cli, trained, noisy, tmp_path, suffix):
    model = trained(*WORDS, "--data", noisy, *COLUMNS, "--folds", 4)
    suspects, queue = tmp_path / f"suspects.{suffix}", tmp_path / f"queue.{suffix}"
    review = ["review", "--model", model, "--data"]
    assert cli(*review, noisy, *COLUMNS, "--mislabelled", "--limit", 5, "--output", suspects).status == 0
    cli("inspect", "--data", suspects).refused("nobody has filled in")
    fill_in(suspects, lambda text: "Rude" if "nasty" in text else "fine")
    fresh = [{"body": text} for text in (*(f"=slang {n}x" for n in range(12)), "skipped", "skipped", "nasty", "kind")]
    assert cli(*review, write_csv(tmp_path / "new.csv", fresh), "--limit", 13, "--output", queue).status == 0
    fill_in(queue, lambda text: "rude" if "slang" in text else None)

    again = cli("train", *WORDS, "--data", noisy, suspects, queue, *COLUMNS, "--output_dir", tmp_path / "again")
    assert "adds 12 posts, and corrects 3" in again.err, again.err
    corpus = read_corpus([queue, suspects, noisy], text_column="body", label_column="tone", positive_label="rude")
    assert corpus.gold["tone"].hard[:, 1].tolist() == [row["tone"] == "rude" for row in ROWS] + [True] * 12
    assert all(text.startswith(("=", "@")) for text in corpus.texts)
    before, after = (load_predictor(own).predict("slang")[0]["tone"]["scores"] for own in (model, tmp_path / "again"))
    assert after["rude"] > before["rude"] + 0.1


def test_a_confirmed_post_keeps_its_votes_and_a_corrected_one_loses_its_childrens(tmp_path):
    dev = read_corpus(DEV)
    confirmed, corrected = np.flatnonzero(dev.gold["task1"].hard[:, 1])[:2]
    rows = [
        {"post_id": dev.ids[row], "text": dev.texts[row], "reviewed_label": label, "review_task": "task1"}
        for row, label in ((confirmed, "YES"), (corrected, "NO"))
    ]
    both = read_corpus([DEV, write_csv(tmp_path / "reviewed.csv", rows)])
    assert len(both) == len(dev) and both.gold["task1"].counts[corrected].tolist() == [1, 0]
    assert [both.gold["task2"].voters[row] for row in (confirmed, corrected)] == [6, 0]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, "change dev or test labels"),
        ({"post_id": "7"}, "share only their id or their text"),
        ({"text": "Hello"}, "share only their id or their text"),
        ({"review_task": "abuse"}, "labels for task1 stay as they are"),
        ({"text": " "}, "an answer without its text"),
        ({"review_task": None}, "has lost its column review_task"),
    ],
)
def test_a_decision_that_goes_astray_is_named(cli, tmp_path, change, said):
    rows = [{"id": "007", "text": "hello", "label": "NO"}, {"id": "008", "text": "bye", "label": "YES"}]
    row = {"post_id": "007", "text": "hello", "reviewed_label": "YES", "model_label": "NO", "model_score": 0.6}
    row = {name: cell for name, cell in (row | {"review_task": "task1"} | change).items() if cell}
    files = write_csv(tmp_path / "dev.csv", rows), write_csv(tmp_path / "queue.csv", [row])
    assert said in cli("inspect", "--data", *files).err


def test_a_queue_spares_held_out_posts_and_is_no_sample_to_tune_on(cli, trained, tmp_path):
    model, queue = trained("--config", "tfidf-svm", "--tasks", "task1"), tmp_path / "queue.csv"
    assert cli("review", "--model", model, "--data", "sample", "--limit", 300, "--output", queue).status == 0
    assert set(pd.read_csv(queue, dtype=str)["post_id"]) == set(read_corpus("sample").only_split("train").ids)
    fill_in(queue, lambda text: ("NO", "YES")[len(text) % 2])
    cli("tune", "--model", model, "--data", queue, "--output_dir", tmp_path / "desk").refused("no sample")


def test_several_reviewed_files_are_several_votes(tmp_path):
    posts = write_csv(tmp_path / "posts.csv", [{"id": n, "text": f"post {n}", "label": "NO"} for n in (1, 2)])
    files = []
    for number, label in enumerate(("YES", "YES", "NO")):
        rows = [{"post_id": n, "text": f"post {n}", "reviewed_label": label, "review_task": "task1"} for n in (1, 3)]
        files.append(write_csv(tmp_path / f"{number}.csv", rows))
    assert read_corpus([posts, *files]).gold["task1"].counts.tolist() == [[1, 2], [1, 0], [1, 2]]


@pytest.mark.parametrize("suffix", ["xlsx", "csv", "json"])
def test_a_queue_goes_back_with_the_flags_of_its_run(cli, trained, tmp_path, suffix):
    rows = [{"id": n, "text": f"@ñandú {n} a_x0041_b", "label": ("NO", "YES")[n % 2]} for n in range(30)]
    posts = write_csv(tmp_path / "posts.csv", rows, "cp1252", delimiter=";")
    context = write_csv(tmp_path / "context.csv", [{"id": n, "descripción": f"about\uffff {n}"} for n in range(30)])
    flags = ["--encoding", "cp1252", "--separator", ";", "--context_file", context, "--context_column", "descripción"]
    queue, model = tmp_path / f"queue.{suffix}", trained(*WORDS, "--data", posts, *flags)
    assert cli("review", "--model", model, "--data", posts, *flags, "--output", queue).status == 0
    fill_in(queue, lambda text: "YES")
    assert "adds 0 posts, and corrects 15" in cli("inspect", "--data", posts, queue, *flags).err
    if suffix == "json":
        shown = re.findall(r'value="\$([^"]*)"', queue.with_suffix(".xml").read_text(encoding="utf-8"))
        cells = json.loads(queue.read_text(encoding="utf-8"))[0]["data"]
        assert all(name.isascii() for name in shown) and cells[shown[0]].startswith("about")


def test_a_workbook_that_excel_saved_keeps_a_literal_escape(tmp_path):
    """Excel keeps its texts in one shared table, where openpyxl writes each into its cell."""
    book, saved = openpyxl.Workbook(), tmp_path / "saved.xlsx"
    for row in (["text", "label"], ["HERE", "NO"]):
        book.active.append(row)
    book.save(tmp_path / "plain.xlsx")
    main, kind = "http://schemas.openxmlformats.org/spreadsheetml/2006/main", "spreadsheetml.sharedStrings+xml"
    kind = f"application/vnd.openxmlformats-officedocument.{kind}"
    part = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/>'
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as plain, zipfile.ZipFile(saved, "w") as archive:
        for name in set(plain.namelist()) - {"xl/sharedStrings.xml"}:
            content = plain.read(name).decode().replace('"inlineStr"><is><t>HERE</t></is>', '"s"><v>0</v>')
            archive.writestr(name, content if kind in content else content.replace("</Types>", f"{part}</Types>"))
        archive.writestr("xl/sharedStrings.xml", f'<sst xmlns="{main}"><si><t>a_x005F_x0041_b</t></si></sst>')
    assert read_corpus(saved).texts == ["a_x0041_b"]


def test_several_labels_in_one_cell_are_one_reviewers(tmp_path):
    row = {"text": "new", "reviewed_label": "objectification|sexual-violence", "review_task": "task3"}
    gold = read_corpus([DEV, write_csv(tmp_path / "reviewed.csv", [row])]).gold["task3"]
    assert (gold.voters[-1], gold.hard[-1].sum()) == (1, 2)


def test_the_queue_starts_at_the_threshold_and_refusals(cli, trained, tmp_path):
    model, output = trained("--config", "tfidf-svm", "--tasks", "task1"), tmp_path / "queue.csv"
    review = ["review", "--model", model, "--data", DEV, "--output", output]
    cli(*review, "--mislabelled").refused("--folds")
    assert cli(*review).status == 0
    sheet = pd.read_csv(output)
    assert (sheet["model_score"] - 0.5).abs().round(3).is_monotonic_increasing
    harm = [row["task1"]["scores"]["YES"] for row in load_predictor(model).predict(sheet["text"].tolist())]
    assert sheet["model_score"].tolist() == pytest.approx(harm, abs=1e-3) and min(harm) < 0.5
    cli(*review).refused("--overwrite")


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_predict_carries_columns_along(cli, trained, tmp_path, suffix):
    rows = [{"id": f"p{n}", "text": f"post {n}", "site": f"s{n}", "label": "NO"} for n in range(1500)]
    posts, output = write_csv(tmp_path / "posts.csv", rows), tmp_path / f"out.{suffix}"
    predict = ["predict", "--model", trained("--config", "tfidf-svm", "--tasks", "task1"), "--input", posts]
    assert cli(*predict, "--keep_columns", "id", "text", "site", "label", "--output", output).status == 0
    read = {"jsonl": lambda path: pd.read_json(path, lines=True), "csv": pd.read_csv, "parquet": pd.read_parquet}
    assert read[suffix](output)[list(rows[0])].to_dict("records") == rows
    assert "task1" in cli("score", "--gold", posts, "--predictions", output, "--bootstrap", 0, "--json").json["columns"]
    cli(*predict, "--keep_columns", "stie").refused("no column 'stie'")
    cli(*predict, "--keep_columns", "task1_label").refused("its own")
    cli(*predict, "--keep_columns", "id", "--id_column", "none").refused("its own")


def site_posts(first, count, prevalence):
    """A harmful post says `bad` more often, and its number is odd."""
    rows = []
    for number in range(first, first + count):
        chance = random.Random(number)
        is_harmful = chance.random() < prevalence
        words = [("good", "bad")[chance.random() < (0.2, 0.7)[is_harmful]] for _ in range(8)]
        words += [f"w{chance.randrange(40)}", f"n{2 * number + is_harmful}"]
        rows.append({"id": f"p{number}", "text": " ".join(words)})
    return rows


def label_of(text):
    return ("NO", "YES")[int(text[-1]) % 2]


def labelled(rows):
    return [row | {"label": label_of(row["text"])} for row in rows]


TRAFFIC = site_posts(1000, 3000, 0.05)


@pytest.fixture(scope="module")
def site(tmp_path_factory, trained):
    folder = tmp_path_factory.mktemp("site")
    old = write_csv(folder / "old.csv", labelled(site_posts(0, 300, 0.4)))
    return trained(*WORDS, "--data", old), write_csv(folder / "traffic.csv", TRAFFIC), old


@pytest.fixture
def review(cli, site, tmp_path):
    def run(name, *flags, data=site[1], answer=label_of):
        result = cli("review", "--model", site[0], "--data", data, "--output", tmp_path / name, *flags)
        assert result.out == f"{tmp_path / name}\n", result.err
        if answer:
            fill_in(tmp_path / name, answer)
        return tmp_path / name

    return run


@pytest.fixture
def tune(cli, site, tmp_path):
    def run(*flags, model=site[0]):
        return cli("tune", "--model", model, "--output_dir", tmp_path / "tuned", "--overwrite", "--data", *flags)

    return run


def read_rows(path, delimiter=";"):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines(), delimiter=delimiter))


def estimates(tune, *files, **more):
    return tune(*files, "--calibration", "none", "--json", **more).json["traffic"]["task1"]


def truth_of(model):
    answers = [row["task1"] for row in load_predictor(model).predict(TRAFFIC)]
    flagged = np.array([answer["label"] == "YES" for answer in answers])
    harmful = np.array([label_of(row["text"]) == "YES" for row in TRAFFIC])
    figures = {"precision": harmful[flagged].mean(), "recall": flagged[harmful].mean(), "prevalence": harmful.mean()}
    return figures, answers


def test_every_kind_of_file_gives_the_same_estimates_which_hold_the_truth(review, tune, site):
    first, *others = (estimates(tune, review(f"queue.{kind}", "--sample", 300)) for kind in ("csv", "xlsx", "json"))
    assert others == [first, first] and first["reviewed_posts"] == 300 and first["drawn_for_this_model"]
    for name, truth in truth_of(site[0])[0].items():
        assert first[name]["interval"][0] < truth < first[name]["interval"][1]
    assert first["prevalence"]["interval"][1] < 0.1


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_sample_of_everything_is_exact_and_counts_repeats(review, tune, tmp_path, with_ids):
    texts = [row["text"] for row in TRAFFIC[:200]] + ["bad bad bad 1"] * 50
    rows = [{"text": text} | ({"id": number} if with_ids else {}) for number, text in enumerate([*texts, " "])]
    queue = review("queue.csv", "--sample", 400, data=write_csv(tmp_path / "day.csv", rows))
    assert len(read_rows(queue)) == 201
    harmful = np.mean([label_of(text) == "YES" for text in texts])
    assert estimates(tune, queue)["prevalence"]["estimate"] == pytest.approx(harmful)


def test_targets_and_budgets_are_met_on_the_traffic_and_not_on_the_sheet(review, tune, tmp_path):
    report = tune(
        review("queue.csv", "--sample", 400), "--target_precision", 0.6, "--review_budget", 0.1, "--json"
    ).json
    truth, answers = truth_of(tmp_path / "tuned")
    reviewed, removed = (
        np.array([answer["action"] == action for answer in answers]) for action in ("review", "remove")
    )
    assert np.mean([label_of(row["text"]) == "YES" for row in TRAFFIC], where=removed) > 0.6
    assert reviewed.mean() == pytest.approx(0.1, abs=0.02)
    assert report["bands"]["task1"]["remove"]["share_of_posts"] == pytest.approx(removed.mean(), abs=0.015)
    assert report["tasks"]["task1"]["per_class"]["YES"]["precision"] == pytest.approx(truth["precision"], abs=0.1)
    assert len((tmp_path / "tuned" / "validation_predictions.jsonl").read_text().splitlines()) == 400


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json"])
def test_a_sheet_keeps_the_language_and_tune_measures_each(review, tune, tmp_path, suffix):
    """The model finds nothing in the second language, where harm goes by another word."""
    rows = [row | {"lang": "en"} for row in site_posts(8000, 150, 0.3)]
    rows += [row | {"lang": "es", "text": row["text"].replace("bad", "good")} for row in site_posts(9000, 100, 0.3)]
    queue = review(f"queue.{suffix}", "--sample", 250, data=write_csv(tmp_path / "day.csv", rows))
    found = tune(queue, "--review_budget", 0.4, "--json").json["traffic"]["task1"]["per_language"]
    answers = pd.DataFrame([row["task1"] for row in load_predictor(tmp_path / "tuned").predict(rows)])
    harmful = np.array([label_of(row["text"]) == "YES" for row in rows])
    english = np.arange(250) < 150
    for key, chosen in (("flagged", answers["label"] == "YES"), ("not_allowed", answers["action"] != "allow")):
        assert found["en"][key]["precision"]["estimate"] == pytest.approx(harmful[english & chosen].mean())
        assert found["en"][key]["recall"]["estimate"] == pytest.approx(chosen[english & harmful].mean())
    assert found["es"]["reviewed_posts"] == 100 and found["es"]["flagged"]["recall"]["estimate"] == 0
    assert re.search(r"\nes +100 +reviewed or removed", tune(queue, "--review_budget", 0.4).out)


def test_a_context_called_lang_is_listed_once(cli, trained, tmp_path):
    model, queue = trained("--config", "tfidf-svm", "--tasks", "task1", "--context_column", "lang"), tmp_path / "q.csv"
    assert cli("review", "--model", model, "--data", DEV, "--output", queue).status == 0
    fill_in(queue, lambda text: "YES")
    assert {post.context["lang"] for post in read_corpus(queue, context_column="lang").posts} == {"en", "es"}


def test_the_top_of_a_sheet_is_a_sample_too_and_parts_of_a_sheet_are_pooled(review, tune, tmp_path):
    queue = review("queue.csv", "--sample", 200)
    rows = read_rows(queue)
    doubtful = [round(abs(float(row["model_score"]) - 0.5), 3) for row in rows if not row["random_sample"]]
    assert len(doubtful) == 100 and doubtful == sorted(doubtful)
    assert 40 <= sum(row["random_sample"].startswith("flagged") for row in rows[:150]) <= 60
    top = write_csv(tmp_path / "top.csv", rows[:150] + [row | {"reviewed_label": ""} for row in rows[150:]])
    assert "100 of the 200 sampled posts have no answer" in tune(top).err
    assert estimates(tune, top) == estimates(tune, write_csv(tmp_path / "cut.csv", rows[:150]))
    assert estimates(tune, top, write_csv(tmp_path / "rest.csv", rows[100:])) == estimates(tune, queue)


def test_each_draw_counts_by_the_size_of_its_traffic(review, tune, tmp_path):
    days = [site_posts(5000, 300, 0), site_posts(6000, 100, 1)]
    sheets = [
        review(f"{number}.csv", "--sample", 40, "--limit", 0, data=write_csv(tmp_path / f"day{number}.csv", day))
        for number, day in enumerate(days)
    ]
    assert estimates(tune, *sheets)["prevalence"]["estimate"] == pytest.approx(0.25)


def test_another_models_sample_promises_less(review, tune, trained, tmp_path):
    other = trained(*WORDS, "--data", write_csv(tmp_path / "few.csv", labelled(site_posts(500, 24, 0.5))))
    queue = review("queue.csv", "--sample", 100)
    assert "Another model drew this sample" in tune(queue, model=other).out
    tune(queue, "--target_precision", 0.9, model=other).refused("`review --sample` with this model")


def test_what_is_no_sample_is_refused(cli, review, tune, site, tmp_path):
    plain, queue = review("plain.csv"), review("queue.csv", "--sample", 60)
    rows = read_rows(queue)
    tune(site[1], plain).refused("no sample")
    tune(write_csv(tmp_path / "random.csv", labelled(site_posts(7000, 50, 0.1))), plain).refused("would skew the fit")
    tune(write_csv(tmp_path / "a.csv", [row for row in rows if "rest" not in row["random_sample"]])).refused(
        "too little"
    )
    tune(write_csv(tmp_path / "b.csv", [rows[0] | {"random_sample": "yes"}, *rows[1:]])).refused("Restore that cell")
    cli("blend", "--model", site[0], site[0], "--data", queue, "--output_dir", tmp_path / "c").refused("from `review`")
    cli("review", "--model", site[0], "--data", site[1], "--sample", 5, "--output", plain).refused("at least 20")
    assert estimates(tune, site[1], queue, plain)["reviewed_posts"] == 60
    assert len(read_corpus([site[2], queue])) == 300 + 160


def test_a_run_gets_the_estimates_that_tune_gives(cli, review, tune, site, tmp_path):
    queue, plain, output = review("queue.csv", "--sample", 100), review("plain.csv"), tmp_path / "run.jsonl"
    assert cli("predict", "--model", site[0], "--input", site[1], "--output", output).status == 0

    def traffic(gold):
        corpus = read_corpus(gold)
        return traffic_of_run(matched(Run(output), corpus, len(corpus)), corpus, "task1", [gold], ReadOptions())

    assert estimates(tune, queue).items() < json.loads(json.dumps(traffic(queue))).items()
    assert "90% interval" in traffic_text(traffic(queue)) and "no sample" in traffic_text(traffic(plain))
    assert traffic(write_csv(tmp_path / "gold.csv", labelled(TRAFFIC))) is None


def test_a_person_is_told_the_next_command_and_it_runs(cli, site, tmp_path, monkeypatch):
    def next_after(*arguments):
        out = cli(*arguments).out
        assert "---" in out and "Wrote " in out
        return shlex.split(out.rpartition("Next: sixvotes ")[2])

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda self: True, raising=False)
    flags = ["--model", site[0], "--backend", "torch", "--data", site[1]]
    tuning = next_after("review", *flags, "--sample", 60, "--output", "my queue.csv")
    assert "--backend torch" in " ".join(tuning)
    fill_in(tmp_path / "my queue.csv", label_of)
    assert cli(*next_after(*tuning)).status == 0
    data = write_csv(tmp_path / "random.csv", labelled(site_posts(7000, 50, 0.3)))
    assert cli(*next_after("blend", "--model", site[0], "TUNED", "--data", data, "--output_dir", "blend")).status == 0


def test_a_new_calibration_does_not_disown_the_sample(review, tune, monkeypatch):
    queue = review("queue.csv", "--sample", 100)

    def reorder(member, *others):
        monkeypatch.setattr("sixvotes.metrics.sample.SAME_ORDER", 1.1)  # no order of scores is near enough any more

    monkeypatch.setattr("sixvotes.training.workflows.retuning._recalibrate", reorder)
    assert tune(queue, "--json").json["traffic"]["task1"]["drawn_for_this_model"]


def test_a_refused_precision_names_one_that_is_met(review, tune):
    queue = review("queue.csv", "--sample", 100)
    supported = tune(queue, "--target_precision", 0.999).err.partition("a precision of 0.999")[2]
    assert tune(queue, "--target_precision", re.search(r"support a precision of (0\.\d+)", supported)[1]).status == 0
