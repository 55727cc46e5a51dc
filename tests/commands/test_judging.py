"""Every command judges a model on the same posts, and says so beside its figures where it cannot."""

import json
import random
import shutil

import pandas as pd
import pytest

import sixvotes
from sixvotes.data_prep.splits import fold_numbers, group_numbers
from sixvotes.sweeps.tables import write_sweep_tables
from support import write_csv, write_json

WORDS = ("--config", "tfidf-svm")
PHRASES = ("ok", "shut up", "you too", "go away")


def invented(count, seed, split=None, phrases=0.0, signal=0.0):
    """Posts whose labels can only be learnt by heart, but for a telling word in a share of them, and stock phrases."""
    chance, rows = random.Random(f"{seed} {split}"), []
    for number in range(count):
        key, label = f"{split or 'p'}{seed}n{number}", chance.choice(("NO", "YES"))
        text = f"{'nasty' if label == 'YES' else 'kind'} {key}" if chance.random() < signal else f"post {key} x{key}"
        if chance.random() < phrases:
            place = chance.randrange(len(PHRASES))
            text, label = PHRASES[place], ("NO", "YES")[place % 2]
        rows.append({"id": key, "text": text, "label": label} | ({"split": split} if split else {}))
    return rows


def by_authors(authors=30, each=6):
    """An author's signature gives the label away, and says nothing of another author's."""
    labels = [random.Random(author).choice(("NO", "YES")) for author in range(authors)]
    return [
        {"id": f"p{author}n{n}", "text": f"signed{author} post{n}", "label": label, "author": f"user{author}"}
        for author, label in enumerate(labels)
        for n in range(each)
    ]


def validation(model):
    return json.loads((model / "validation_metrics.json").read_text())


@pytest.fixture
def judge(cli, tmp_path, monkeypatch):
    """Run a command on a model and data. Returns its result, and the last task's scores as its file has them."""
    monkeypatch.setattr("sixvotes.analysis.report.task_plots", lambda *_: [])  # they take seconds
    monkeypatch.setattr("sixvotes.analysis.report.matrix_plots", lambda *_: [])

    def run(command, model, data, *flags, suffix="jsonl"):
        if command == "score":
            output = tmp_path / f"predictions.{suffix}"
            assert cli("predict", "--model", model, "--input", data, "--output", output, "--overwrite").status == 0
            result = cli("score", "--predictions", output, "--gold", data, "--bootstrap", 0, "--json", *flags)
            return result, None if result.status else [result.json, *result.json["other_tasks"].values()][-1]
        flags = [*flags, "--bootstrap", 0] if command == "report" else flags
        result = cli(
            command, "--model", model, "--data", data, "--output_dir", tmp_path / command, "--overwrite", *flags
        )
        if result.status:
            return result, None
        if command == "compare":
            row = pd.read_csv(tmp_path / "compare/results.csv").iloc[-1]
            return result, {"f1_macro": row.f1_macro_mean, "notes": [row.notes]}
        report = json.loads((tmp_path / "report/report.json").read_text())
        return result, list(report["tasks"].values())[-1] | {"notes": report["notes"]}

    return run


@pytest.mark.parametrize("seed", range(24))
def test_train_score_compare_and_report_give_one_macro_f1_or_say_why_not(seed, cli, judge, quick, tmp_path):
    chance = random.Random(seed)
    splits = chance.choice([[None], ["train", "dev"], ["train", "dev", "test"], ["train", "test"]])
    phrases = chance.choice([0, 0.3])
    rows = [
        row for split in splits for row in invented(60 if split in ("dev", "test") else 300, seed, split, phrases, 0.5)
    ]
    data, model = write_csv(tmp_path / "posts.csv", rows), tmp_path / "model"
    recipe = quick() if seed % 8 == 0 else WORDS
    plan = chance.choice(
        [[], [], ["--seeds", 1, 2], ["--folds", 3], ["--folds", 2, "--seeds", 1, 2], ["--folds", 3, "--refit"]]
    )
    thresholds = chance.choice([[], ["--tune_thresholds", "f1"]])
    trained = cli("train", *recipe, *plan, *thresholds, "--data", data, "--output_dir", model).json

    _, reported = judge("report", model, data)
    _, compared = judge("compare", model, data)
    scoring, scored = judge("score", model, data, suffix=chance.choice(["jsonl", "csv", "parquet"]))
    assert compared["f1_macro"] == pytest.approx(reported["f1_macro"])
    judged_split = next((split for split in ("dev", "test") if split in splits), None)

    if "--folds" in plan and (judged_split is None or ("--refit" in plan and judged_split == "dev")):
        assert "was trained on the" in scoring.err  # `predict` answers with members that have learnt the posts
        assert "answered out of fold" in compared["notes"][0]
    else:
        assert scored["f1_macro"] == pytest.approx(reported["f1_macro"]) and scored["items"] == reported["items"]

    if judged_split == "test" or ("--refit" in plan and judged_split):
        assert f"of the {judged_split} split" in compared["notes"][0]
        assert "of the train split" in trained["posts"]
    else:
        assert trained["tasks"]["task1"]["f1_macro"] == pytest.approx(reported["f1_macro"])
        assert f"Scored on {trained['posts']}." in compared["notes"][0]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv", "parquet"])
@pytest.mark.parametrize("has_ids", [True, False])
def test_predictions_of_the_training_file_are_scored_on_the_posts_held_out(suffix, has_ids, cli, judge, tmp_path):
    rows = [row if has_ids else {"text": row["text"], "label": row["label"]} for row in invented(300, 0, phrases=0.3)]
    data, model = write_csv(tmp_path / "votes.csv", rows), tmp_path / "model"
    cli("train", *WORDS, "--data", data, "--output_dir", model)
    held_out = validation(model)["tasks"]["task1"]
    _, scored = judge("score", model, data, suffix=suffix)
    assert scored["left_out"] == 300 - held_out["items"] and "was trained on them" in scored["notes"][0]
    for metric in ("f1_macro", "f1_macro_official", "icm_hard"):
        assert scored[metric] == pytest.approx(held_out[metric])
    own = cli("score", "--gold", data, "--predictions", model / "validation_predictions.jsonl", "--json").json
    assert own["f1_macro"] == pytest.approx(held_out["f1_macro"]) and "validation posts" in own["notes"][0]


def test_predict_and_score_speak_of_training_and_the_folds_give_the_score(cli, trained, tmp_path):
    data, output = write_csv(tmp_path / "votes.csv", invented(100, 0)), tmp_path / "out.jsonl"
    model = trained(*WORDS, "--data", data, "--folds", 3)
    log = cli("predict", "--model", model, "--input", data, "--output", output).err
    learnt = output.read_text().count('"seen_in_training": "learnt"')
    assert learnt > 90 and f"trained on {learnt} of these posts" in log
    output.write_text("\n".join(reversed(output.read_text().splitlines())))
    cli("score", "--predictions", output, "--gold", data).refused("trained on these very items", "out_of_fold.jsonl")
    scored = cli("score", "--predictions", model / "out_of_fold.jsonl", "--gold", data, "--json").json
    assert scored["f1_macro"] == pytest.approx(validation(model)["tasks"]["task1"]["f1_macro"])


@pytest.mark.parametrize("plan", [(), ("--heads", "annotators")], ids=str)
def test_the_folds_of_a_refitted_model_answer_as_they_would_alone(plan, judge, trained, tmp_path):
    posts = invented(40, 0, "train", signal=0.5) + invented(20, 0, "dev", signal=0.5)
    data = write_csv(tmp_path / "votes.csv", [post | {"annotator": who} for post in posts for who in "abc"])
    folded, refitted = (trained("--data", data, "--folds", 2, *plan, *more) for more in ([], ["--refit"]))
    for split in ("train", "dev"):
        flags = ["--split", split, "--errors", 0]
        alone, standing_in = (judge("report", model, data, *flags)[1] for model in (folded, refitted))
        assert standing_in["cross_entropy"] == pytest.approx(
            alone["cross_entropy"], abs=0.02 if "--heads" in plan else 1e-6
        )
        assert "answered out of fold" in " ".join(standing_in["notes"])


def test_python_scores_no_learnt_post_either(trained, tmp_path):
    data = write_csv(tmp_path / "votes.csv", invented(300, 0))
    model, frame = trained(*WORDS, "--data", data), pd.read_csv(data)
    scored = sixvotes.score_predictions(sixvotes.load_predictor(model).predict(frame), frame)["task1"]
    assert scored["f1_macro"] == pytest.approx(validation(model)["tasks"]["task1"]["f1_macro"]) and scored["left_out"]


def test_a_blend_is_not_fitted_on_posts_that_an_outside_file_marks_as_learnt(cli, trained, tmp_path):
    data, outside = write_csv(tmp_path / "votes.csv", invented(300, 0)), tmp_path / "outside.csv"
    cli("predict", "--model", trained(*WORDS, "--data", data), "--input", data, "--output", outside)
    model = trained(*WORDS, "--data", write_csv(tmp_path / "other.csv", invented(50, 1)))
    flags = ["--outside", outside, "--data", data, "--output_dir", tmp_path / "blend", "--json"]
    blended = cli("blend", "--model", model, *flags).json
    assert blended["left_out"] == outside.read_text().count(",learnt,") > 200
    assert blended["tasks"]["task1"]["f1_macro"] < 0.8


def test_stock_phrases_count_on_dev_everywhere(cli, judge, trained, quick, tmp_path):
    dev = invented(80, 0, "dev", phrases=0.5)
    data = write_csv(tmp_path / "posts.csv", invented(200, 0, "train", phrases=0.5) + dev)
    model = trained(*WORDS, "--data", data)
    assert "stock phrases" in validation(model)["note"]
    for command in ("score", "report", "compare"):
        _, scores = judge(command, model, write_csv(tmp_path / "alone.csv", dev))
        assert scores["f1_macro"] == pytest.approx(validation(model)["tasks"]["task1"]["f1_macro"])
        assert "stock phrases" in " ".join(scores["notes"])
    other = trained("--config", "majority", "--data", data)
    for command, models in (("tune", [model]), ("blend", [model, other])):
        fitted = cli(command, "--model", *models, "--data", data, "--output_dir", tmp_path / command)
        assert fitted.status == 0 and validation(tmp_path / command)["tasks"]["task1"]["items"] == 80
        assert "stock phrases" in validation(tmp_path / command)["note"]
    student = [*quick(), "--layers", 1, "--fragments", 0, "--teacher", model, "--output_dir", tmp_path / "student"]
    cli("distill", "--data", data, *student)
    assert validation(tmp_path / "student")["tasks"]["task1"]["items"] == 80


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_predictions_bring_their_tasks_to_the_gold(suffix, judge, trained, tmp_path):
    def rows(seed):
        chance = random.Random(seed)
        for row in invented(90, seed, signal=0.7):
            votes = [chance.choice(["threat", "insult", "-"]) if row["label"] == "YES" else "-" for _ in range(3)]
            verdicts = ["NO" if vote == "-" else "YES" for vote in votes]
            yield {"id": row["id"], "text": row["text"], "sexist": "|".join(verdicts), "kind": "|".join(votes)}

    tasks = tmp_path / "tasks.yaml"
    tasks.write_text(
        "tasks:\n  - {name: sexist, labels: [NO, YES]}\n"
        "  - {name: kind, parent: sexist, labels: [threat, insult, joke], min_votes: 1}\n"
    )
    model = trained(*WORDS, "--data", write_csv(tmp_path / "a.csv", list(rows(0))), "--tasks_file", tasks)
    data = write_csv(tmp_path / "b.csv", list(rows(1)))
    result, scored = judge("score", model, data, suffix=suffix)
    _, reported = judge("report", model, data)
    assert [result.json["task"], scored["task"]] == ["sexist", "kind"]
    for metric in ("icm_hard", "icm_soft", "f1_macro"):
        assert scored[metric] == pytest.approx(reported[metric])


def test_the_notes_stand_in_every_file(cli, judge, trained, tmp_path):
    data = write_csv(tmp_path / "posts.csv", invented(400, 0))
    model = trained(*WORDS, "--data", data)
    copy = shutil.copytree(trained(*WORDS, "--data", write_csv(tmp_path / "b.csv", invented(50, 1))), tmp_path / "copy")
    (copy / "seen_posts.json").unlink()
    kept = validation(model)["tasks"]["task1"]["items"]
    cli("compare", "--model", model, copy, "--data", data, "--output_dir", tmp_path)
    for kind in ("md", "tex", "csv"):
        text = (tmp_path / f"results.{kind}").read_text(encoding="utf-8")
        assert f"Scored on {kept} posts" in text and f"Left out {400 - kept} of the 400" in text
        assert "no full record" in text
    assert "no full record" in judge("score", copy, data)[1]["notes"][0]
    assert "no full record" in cli("score", "--predictions", tmp_path / "predictions.jsonl", "--gold", data).out
    cli("tune", "--model", model, "--data", data, "--output_dir", tmp_path / "tuned")
    assert f"Left out {400 - kept} of the 400" in validation(tmp_path / "tuned")["note"]
    assert str(model) not in validation(tmp_path / "tuned")["note"]


def test_a_sweeps_tables_have_its_runs_notes(tmp_path):
    scores = {"task1": {"f1_macro": 0.5}}
    records = [{"values": {"config": name}, "tasks": scores} for name in ("plain", "tuned")]
    records[1]["note"] = "The figures are 5% optimistic."
    scored = [record | {"posts": "60 posts of the dev split"} for record in records]
    write_sweep_tables([*scored, {"values": {"config": "broken"}, "error": "It died."}], tmp_path)
    assert "\nScored on 60 posts of the dev split." in (tmp_path / "results.tex").read_text(encoding="utf-8")
    write_sweep_tables(records, tmp_path)
    assert "tuned: The figures are 5% optimistic." in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert r"5\% optimistic" in (tmp_path / "results.tex").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "results.csv").notes.notna().tolist() == [False, True]


def test_the_test_split_waits_until_it_is_named(judge, trained, tmp_path):
    rows = invented(100, 0, "train") + invented(40, 0, "dev") + invented(50, 0, "test")
    data = write_csv(tmp_path / "posts.csv", rows)
    model = trained(*WORDS, "--data", data)
    for command in ("score", "report", "compare"):
        assert "pass --split test" in " ".join(judge(command, model, data)[1]["notes"])
    on_test = [judge(command, model, data, "--split", "test")[1] for command in ("score", "report", "compare")]
    assert on_test[0]["items"] == 50 and len({round(scores["f1_macro"], 9) for scores in on_test}) == 1


@pytest.mark.parametrize("plan", [("--folds", 3), ("--folds", 3, "--refit"), ("--validation", 0.3)], ids=str)
def test_a_run_that_learnt_the_same_authors_does_not_beat_one_that_kept_them_apart(plan, cli, judge, trained, tmp_path):
    data = write_csv(tmp_path / "posts.csv", by_authors())
    loose = trained(*WORDS, "--data", data, *plan)
    grouped = trained(*WORDS, "--data", data, *plan, "--keep_together", "author")
    flag, refusal = ["--keep_together", "author"], "the model was trained on these items or on others of their groups"
    for flags in ([], flag):
        cli("compare", "--model", loose, grouped, "--data", data, *flags, "--output_dir", tmp_path).refused(
            "trained on"
        )
    for command in ("tune", "report", "compare"):
        judge(command, loose, data, *flag)[0].refused(refusal)
    honest = validation(grouped)["tasks"]["task1"]["f1_macro"]
    assert judge("compare", grouped, data)[1]["f1_macro"] == pytest.approx(honest) and honest < 0.8
    if "--folds" in plan:
        files = [run / "out_of_fold.jsonl" for run in (loose, grouped)]
        cli("score", "--gold", data, "--predictions", *files).refused("others of their groups")
    else:
        judge("score", loose, data, *flag)[0].refused("others of their groups")


def test_new_data_need_not_have_the_column_that_training_kept_together(judge, trained, tmp_path):
    model = trained(*WORDS, "--data", write_csv(tmp_path / "posts.csv", by_authors()), "--keep_together", "author")
    new = write_csv(tmp_path / "new.csv", invented(40, 0))
    for command in ("score", "report", "compare"):
        assert "has no author" in " ".join(judge(command, model, new)[1]["notes"])
        judge(command, model, new, "--keep_together", "author")[0].refused("author")


def test_given_splits_that_share_authors_are_said_to_beside_every_score(judge, trained, tmp_path):
    rows = [row | {"split": "dev" if number % 3 == 0 else "train"} for number, row in enumerate(by_authors())]
    data = write_csv(tmp_path / "posts.csv", rows)
    model = trained(*WORDS, "--data", data, "--keep_together", "author")
    assert "30 values of --keep_together occur both" in validation(model)["note"]
    for command in ("score", "report", "compare"):
        assert "30 values of --keep_together occur both" in " ".join(judge(command, model, data)[1]["notes"])


def test_folds_and_intervals_have_the_same_groups():
    rows = by_authors()
    rows[6]["text"] = rows[0]["text"]  # a copy links the first two authors
    corpus = sixvotes.read_corpus(rows, keep_together="author")
    groups, folds = group_numbers(corpus), fold_numbers(corpus, 5, 0)
    assert len(set(groups[:12])) == 1 and len(set(groups)) == len(set(zip(groups, folds, strict=True))) == 29


def test_a_run_of_one_language_is_offered_its_split(cli, tmp_path):
    gold = {
        str(n): {"id_EXIST": str(n), "tweet": f"post {n}", "split": f"DEV_{'EN' if n < 20 else 'ES'}"}
        | {"labels_task1_1": [("NO", "YES")[n % 2]] * 6}
        for n in range(40)
    }
    run = [{"test_case": "EXIST2025", "id": str(n), "value": ("NO", "YES")[n % 2]} for n in range(20)]
    score = [
        "score",
        "--gold",
        write_json(tmp_path / "dev.json", gold),
        "--predictions",
        write_json(tmp_path / "run.json", run),
    ]
    refusal = cli(*score)
    refusal.refused("--split DEV_EN")
    assert "allow_partial" not in refusal.err and "--split DEV_EN" in cli(*score, "--allow_partial").out
    assert "lacks 20 of the 40 posts" in cli(*score, "--allow_partial").out
    scored = cli(*score, "--split", "DEV_EN", "--json").json
    assert (scored["accuracy"], scored["items"]) == (1, 20)


def test_report_downloads_nothing(judge, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("sixvotes.analysis.auditing.fetch", lambda *_: pytest.fail("HateCheck was fetched"))
    data = write_csv(tmp_path / "posts.csv", invented(300, 0))
    assert judge("report", trained(*WORDS, "--data", data), data)[0].status == 0
    assert "--hatecheck" in (tmp_path / "report/report.html").read_text(encoding="utf-8")
