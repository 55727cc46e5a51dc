"""A sample stays a sample: no post leaves it for its label, unless the estimates make up for that or are refused."""

import csv
import runpy
import shutil

import numpy as np
import pytest

from sixvotes import load_predictor, read_corpus
from support import ROOT, write_csv

LOOP = runpy.run_path(str(ROOT / "benchmarks" / "moderation_loop.py"))
Scenario, invent_posts = LOOP["Scenario"], LOOP["invent_posts"]
WORDS = ("--config", "tfidf-logistic-regression")
TRAFFIC = invent_posts(np.random.default_rng(1), 2500)
PREVALENCE = np.mean([level > 0 for level in TRAFFIC.values()])


def label_of(row):
    return "YES" if TRAFFIC[row["text"]] > 0 else "NO"


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def site(tmp_path_factory, trained):
    """A model, the file that it learnt, the traffic, and the rows of an answered list."""
    folder = tmp_path_factory.mktemp("site")
    elsewhere = invent_posts(np.random.default_rng(0), 600, prevalence=1 / 3)
    rows = [{"text": text, "label": "YES" if level > 0 else "NO"} for text, level in elsewhere.items()]
    old = write_csv(folder / "old.csv", rows)
    traffic = write_csv(folder / "traffic.csv", [{"id": 10**18 + n, "text": text} for n, text in enumerate(TRAFFIC)])
    model, queue = trained(*WORDS, "--data", old), folder / "queue.csv"
    assert LOOP["command"]("review", "--model", model, "--data", traffic, "--sample", 300, "--output", queue)
    return model, old, traffic, [row | {"reviewed_label": label_of(row)} for row in rows_of(queue)]


@pytest.fixture
def tune(cli, site, tmp_path):
    """Tune on files, or on lists of rows."""

    def run(*sheets, flags=("--calibration", "none"), model=site[0]):
        files = [
            write_csv(tmp_path / f"{n}.csv", own) if isinstance(own, list) else own for n, own in enumerate(sheets)
        ]
        place = ["--output_dir", tmp_path / "tuned", "--overwrite", "--json"]
        return cli("tune", "--model", model, "--data", *files, *flags, *place)

    return run


def blank(row):
    return row | {"reviewed_label": ""}


def traffic_in(result):
    [estimates] = result.json["traffic"].values()
    return estimates


def test_the_whole_loop_keeps_its_promises():
    random, outcomes = np.random.default_rng(0), []
    new_traffic = invent_posts(random, 5000)
    for name in ("Two reviewers, with ties", "Ratings by two, partly filled", "Undecided rows left empty"):
        outcomes += LOOP["trial"](random, LOOP["ORDINARY"][name], new_traffic, posts=3000)
    assert all(outcomes) and sum(outcome["promise"] for outcome in outcomes) >= 5
    assert np.mean([outcome[figure] for outcome in outcomes for figure in LOOP["FIGURES"]]) >= 0.85
    assert np.mean([outcome["reviewed"] for outcome in outcomes]) == pytest.approx(LOOP["BUDGET"], abs=0.01)


def test_a_retrained_model_is_not_measured_on_the_traffic_that_it_learnt(cli, site, tune, trained, tmp_path):
    _, old, traffic, rows = site
    sheet = write_csv(tmp_path / "sheet.csv", rows)
    retrained, again = trained(*WORDS, "--data", old, sheet), tmp_path / "again.csv"
    draw = ["--data", traffic, "--sample", 300, "--output", again]
    cli("review", "--model", retrained, *draw).refused("came in after")
    tune(sheet, model=retrained).refused("trained on these very items")
    labelled = [{"text": text, "label": label_of({"text": text})} for text in TRAFFIC]
    tune(labelled, model=retrained).refused("came in after")
    assert cli("predict", "--model", retrained, "--input", traffic, "--output", tmp_path / "run.csv").status == 0
    scored = cli("score", "--gold", sheet, "--predictions", tmp_path / "run.csv", "--bootstrap", 0, "--json")
    assert "no estimate for the traffic" in scored.json["traffic"]["notes"][0]

    folded = trained(*WORDS, "--data", old, sheet, "--folds", 3)
    assert cli("review", "--model", folded, *draw).status == 0
    answered = [row | {"reviewed_label": label_of(row)} for row in rows_of(again)]
    result = tune(answered, model=folded, flags=["--review_budget", 0.05])
    assert traffic_in(result)["prevalence"]["estimate"] == pytest.approx(PREVALENCE, abs=0.015)
    answers = load_predictor(tmp_path / "tuned").predict(list(invent_posts(np.random.default_rng(2), 3000)))
    assert np.mean([row["task1"]["action"] == "review" for row in answers]) == pytest.approx(0.05, abs=0.02)


def test_a_few_learnt_posts_do_not_move_the_prevalence(site, tune, trained, tmp_path):
    _, old, _, rows = site
    harmful = [row for row in rows if row["reviewed_label"] == "YES" and row["random_sample"].startswith("flagged")]
    retrained = trained(*WORDS, "--data", old, write_csv(tmp_path / "few.csv", harmful[:12]))
    result = tune(rows, model=retrained)
    assert result.json["left_out"] > 8
    assert traffic_in(result)["prevalence"]["estimate"] == pytest.approx(
        traffic_in(tune(rows))["prevalence"]["estimate"]
    )


def test_the_tuned_scores_average_to_the_traffics_prevalence(site, tune, tmp_path):
    """Many low scores are harmful here, which a fit without the sample's weights would make too little of."""
    rows = [row for row in site[3] if row["random_sample"]]
    marks = [row["random_sample"] for row in rows]
    for row in [number for number, mark in enumerate(marks) if mark.startswith("rest")][::3]:
        rows[row] = rows[row] | {"reviewed_label": "YES"}
    prevalence = traffic_in(tune(rows, flags=[]))["prevalence"]["estimate"]
    scores = load_predictor(tmp_path / "tuned").forecast([row["text"] for row in rows])["task1"].shares[:, 1]
    weights = [int(mark.split()[1]) / marks.count(mark) for mark in marks]
    assert np.average(scores, weights=weights) == pytest.approx(prevalence, abs=0.01)


def test_a_post_whose_ratings_differ_counts_as_harmful(tune, trained, tmp_path):
    def rated(first, count):
        votes = ["0-None|0-None|0-None"] * 3 + ["1-Mild|2-Clear|3-Strong", "3-Strong|3-Strong|3-Strong"]
        words = ["fine"] * 4 + ["awful"]
        return [{"text": f"{words[n % 5]} n{n}", "votes": votes[n % 5]} for n in range(first, first + count)]

    model = trained(*WORDS, "--data", write_csv(tmp_path / "rated.csv", rated(0, 100)))
    result = tune(rated(100, 200), model=model, flags=["--review_budget", 0.2])
    [bands] = result.json["bands"].values()
    assert bands["allow"]["share_flagged_by_people"] == pytest.approx(0.25)
    assert traffic_in(result)["prevalence"]["estimate"] == pytest.approx(0.4)


def test_a_tie_counts_as_half_also_beside_the_traffic_and_in_score(cli, site, tune, tmp_path):
    model, _, traffic, rows = site
    lenient = [row | {"reviewed_label": "NO"} for row in rows]
    half = traffic_in(tune(rows))["prevalence"]["estimate"] / 2
    assert traffic_in(tune(rows, lenient))["prevalence"]["estimate"] == pytest.approx(half)
    assert traffic_in(tune(rows, lenient, traffic))["prevalence"]["estimate"] == pytest.approx(half)
    assert cli("predict", "--model", model, "--input", traffic, "--output", tmp_path / "run.csv").status == 0
    gold = ["--gold", tmp_path / "0.csv", tmp_path / "1.csv", "--bootstrap", 0, "--json"]
    scored = cli("score", *gold, "--predictions", tmp_path / "run.csv").json
    assert scored["traffic"]["prevalence"]["estimate"] == pytest.approx(half)
    alone = cli("score", "--gold", tmp_path / "0.csv", "--predictions", tmp_path / "run.csv", "--json").json
    assert alone["f1_macro_official"] == pytest.approx(alone["f1_macro"])


def test_rows_that_left_for_their_label_are_refused(cli, site, tune, tmp_path):
    rows, remedy = site[3], "Write the harmless label too"
    only_yes = [row if row["reviewed_label"] == "YES" else blank(row) for row in rows]
    tiring = rows[:40] + only_yes[40:]
    tune(only_yes).refused(remedy)
    tune(tiring).refused(remedy)
    tune([row for row in tiring if row["reviewed_label"]]).refused(remedy)
    tune([{key: cell for key, cell in row.items() if key != "sample_place"} for row in tiring]).refused(remedy)
    tune([blank(row) if row["model_label"] == "YES" and n % 4 else row for n, row in enumerate(rows)]).refused(remedy)
    tune(rows, only_yes).refused("second answer")
    by_label = sorted(rows, key=lambda row: row["model_label"], reverse=True)
    tune(by_label[:250] + list(map(blank, by_label[250:]))).refused(remedy)
    alone = write_csv(tmp_path / "yes.csv", only_yes)
    cli("train", *WORDS, "--data", alone, "--output_dir", tmp_path / "run").refused("would flag every post")


@pytest.mark.parametrize("answered", [0, 40])
def test_a_plain_file_with_only_its_harmful_posts_marked_is_refused(tune, answered):
    rows = [{"text": text, "label": label_of({"text": text})} for text in list(TRAFFIC)[:800]]
    tune([row if n < answered or row["label"] == "YES" else row | {"label": ""} for n, row in enumerate(rows)]).refused(
        "Write the harmless label too"
    )
    assert tune(rows[:400] + [row | {"label": ""} for row in rows[400:]]).status == 0


def test_another_tasks_labels_do_not_hide_the_gaps(tune, trained, tmp_path):
    rows = [
        {"text": text, "label": label_of({"text": text}), "spam": ("NO", "YES")[n % 2]}
        for n, text in enumerate(TRAFFIC)
    ]
    columns = ("--label_column", "sexist=label", "spam=spam")
    model = trained(*WORDS, "--data", write_csv(tmp_path / "old.csv", rows[800:]), *columns)
    marked = [row if n < 40 or row["label"] == "YES" else row | {"label": ""} for n, row in enumerate(rows[:800])]
    flags = ("--calibration", "none", *columns, "--task")
    tune(marked, model=model, flags=(*flags, "sexist")).refused("not a random part")
    assert tune(marked, model=model, flags=(*flags, "spam")).status == 0


def test_a_list_without_the_column_that_training_kept_together_says_so(site, tune, trained, tmp_path):
    old = [row | {"author": f"user{n % 50}"} for n, row in enumerate(rows_of(site[1]))]
    model = trained(*WORDS, "--data", write_csv(tmp_path / "old.csv", old), "--keep_together", "author")
    assert "The data has no author" in tune(site[3], model=model).json["note"]


def test_rows_that_left_for_another_reason_do_no_harm(site, tune):
    rows = site[3]
    in_order, by_text = (traffic_in(tune(own))["recall"] for own in (rows, sorted(rows, key=lambda row: row["text"])))
    assert by_text["interval"] == pytest.approx(in_order["interval"])
    for part in (rows[200:], rows[:100] + rows[300:], rows[::3] + rows[1::3]):
        low, high = traffic_in(tune(part))["prevalence"]["interval"]
        assert low < PREVALENCE < high < 0.12
    assert tune(rows, rows[:200]).status == tune(rows, [row for row in rows if row["model_label"] == "YES"]).status == 0


def test_a_few_skipped_rows_count_against_the_precision(site, tune):
    rows = site[3]
    mistakes = [row for row in rows if row["random_sample"].startswith("flagged")][::4]
    whole = traffic_in(tune([row | {"reviewed_label": "NO"} if row in mistakes else row for row in rows]))["precision"]
    skipping = [blank(row) if row in mistakes else row for row in rows]
    assert traffic_in(tune(skipping))["precision"]["interval"][0] < whole["estimate"] < 0.8
    tune(skipping, flags=["--target_precision", 0.8]).refused("No threshold gives")


def test_a_list_sets_no_threshold_in_training(cli, site, tmp_path):
    sheet = write_csv(tmp_path / "sheet.csv", site[3])
    flags = ["--data", site[1], sheet, "--target_precision", 0.8, "--output_dir", tmp_path / "run"]
    cli("train", *WORDS, *flags).refused("would not hold on the traffic")


def test_the_posts_of_a_group_count_as_one(tune):
    texts = sorted(TRAFFIC, key=TRAFFIC.get)[-300:]
    rows = [{"text": text, "label": label_of({"text": text}), "author": n // 50} for n, text in enumerate(texts)]
    alone, grouped = (traffic_in(tune(rows, flags=flags)) for flags in ([], ["--keep_together", "author"]))
    assert np.ptp(grouped["prevalence"]["interval"]) > 4 * np.ptp(alone["prevalence"]["interval"])
    assert tune(rows, flags=["--target_precision", 0.85]).status == 0
    tune(rows, flags=["--target_precision", 0.85, "--keep_together", "author"]).refused("6 groups")


@pytest.mark.parametrize("rounded", ["{:.5E}".format, lambda number: f"{str(number)[:15]}0000"])
def test_ids_that_a_spreadsheet_has_rounded_do_no_harm(site, tune, tmp_path, rounded):
    traffic, rows = site[2:]
    saved = [row | {"post_id": rounded(int(row["post_id"]))} for row in rows]
    assert read_corpus(write_csv(tmp_path / "saved.csv", saved)).ids == [row["post_id"] for row in rows]
    older = [{key: cell for key, cell in row.items() if key != "exact_id"} for row in saved]
    assert traffic_in(tune(older, traffic)) == traffic_in(tune(rows))
    assert len(read_corpus([traffic, write_csv(tmp_path / "older.csv", older)])) == len(TRAFFIC)


@pytest.mark.parametrize("name", ["eval_queue.csv", "test_queue.csv"])
def test_a_list_takes_no_split_from_its_name(site, tmp_path, name):
    assert set(read_corpus([site[1], write_csv(tmp_path / name, site[3])]).splits) == {""}
    shutil.copy(site[1], tmp_path)
    assert read_corpus(tmp_path).splits == [""] * (600 + 400)


@pytest.mark.parametrize(("column", "suffix"), [("text", "csv"), ("Model Label", "json"), ("post_id", "xlsx")])
def test_a_context_with_the_name_of_a_lists_column_stays_the_context(cli, trained, tmp_path, column, suffix):
    from commands.test_review import fill_in

    rows = [{"id": n, "reply": f"reply {n}", column: f"parent {n}", "label": ("NO", "YES")[n % 2]} for n in range(30)]
    posts, queue = write_csv(tmp_path / "posts.csv", rows), tmp_path / f"queue.{suffix}"
    model = trained(*WORDS, "--data", posts, "--text_column", "reply", "--context_column", column)
    assert cli("review", "--model", model, "--data", posts, "--output", queue).status == 0
    fill_in(queue, lambda text: "YES" if text.startswith("reply") else None)
    answered = read_corpus(queue, context_column=column)
    assert len(answered) == 30 and answered.labelled.all()
    assert all(post.context == {column: post.text.replace("reply", "parent")} for post in answered.posts)
