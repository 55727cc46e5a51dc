import json

import pandas as pd
import pytest

from sixvotes import read_corpus
from support import (
    DEV,
    EXIST,
    hard_values,
    pyevall_scores,
    python,
    random_run,
    run_rows,
    soft_values,
    write_csv,
    write_json,
)

CORPUS = read_corpus(DEV)
IDS = CORPUS.ids


def values(task, seed=0):
    scheme = EXIST[task].scheme
    labels, shares = random_run(scheme, len(IDS), seed)
    return hard_values(labels, scheme), soft_values(shares, scheme)


def gold_file(task, soft, folder):
    gold, scheme = CORPUS.gold[task], EXIST[task].scheme
    rows = run_rows(IDS, soft_values(gold.soft, scheme) if soft else hard_values(gold.hard, scheme))
    return write_json(folder / "gold.json", rows)


@pytest.fixture
def score(cli):
    return lambda run, *flags, gold=DEV: cli(
        "score", "--gold", gold, "--predictions", run, "--json", "--bootstrap", 0, *flags
    )


@pytest.mark.parametrize("kept", [60, 45])
@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("task", EXIST)
def test_equal_to_pyevall_against_a_corpus_or_a_gold_file(task, soft, kept, score, tmp_path):
    run = write_json(tmp_path / "run.json", run_rows(IDS, values(task)[soft])[:kept][::-1])
    official = pyevall_scores(run, gold_file(task, soft, tmp_path), EXIST[task].scheme, soft)
    for gold in (DEV, tmp_path / "gold.json"):
        report = score(run, *(["--allow_partial"] if kept < 60 else []), gold=gold).json
        assert report["task"] == task
        assert {name: report[name] for name in official} == pytest.approx(official, abs=1e-9)


@pytest.mark.parametrize("task", EXIST)
def test_every_form_of_a_run_scores_the_same(task, score, tmp_path):
    rows = list(zip(IDS, *values(task), strict=True))
    predicted = [{"id": key, task: {"label": label, "scores": shares}} for key, label, shares in rows]
    (tmp_path / "predict.jsonl").write_text("\n".join(map(json.dumps, predicted)))
    pd.json_normalize(predicted).to_csv(tmp_path / "flat.csv", sep=";", decimal=",")
    forms = [
        write_json(tmp_path / "2023.json", {key: {"hard_label": label, "soft_label": own} for key, label, own in rows}),
        write_csv(tmp_path / "cells.csv", predicted, "utf-16"),
        write_csv(tmp_path / "columns.csv", [{"ID": int(key), "prediction": x, **own} for key, x, own in rows]),
        tmp_path / "flat.csv",
    ]
    keys = ("task", "icm_hard", "f1_macro", "icm_soft", "cross_entropy")
    expected = score(tmp_path / "predict.jsonl").json
    for form in forms:
        report = score(form).json
        assert [report[key] for key in keys] == [expected[key] for key in keys], form


def test_f1_both_ways(score, tmp_path):
    labels = [label or "YES" for label in hard_values(CORPUS.gold["task1"].hard, EXIST["task1"].scheme)]
    report = score(
        write_csv(tmp_path / "run.csv", [{"id": k, "label": x.lower()} for k, x in zip(IDS, labels, strict=True)])
    ).json
    assert (report["f1_yes"], report["f1_yes_official"]) == (1, pytest.approx(50 / 56))
    assert report["baselines"]["majority"]["accuracy"] == pytest.approx(29 / 54)
    assert report["baselines"]["minority"]["accuracy"] == pytest.approx(25 / 54)


def test_a_gold_column_beside_the_predictions_is_not_scored(score, tmp_path):
    gold = [{"id": n, "text": "a", "label": label} for n, label in enumerate(["YES", "NO", "NO", "NO"])]
    path = write_csv(tmp_path / "gold.csv", gold)
    assert (
        score(write_csv(tmp_path / "a.csv", [row | {"y_pred": "NO"} for row in gold]), gold=path).json["accuracy"]
        == 0.75
    )
    unclear = write_csv(tmp_path / "b.csv", [row | {"mine": "NO"} for row in gold])
    score(unclear, gold=path).refused("--prediction_column")
    assert score(unclear, "--prediction_column", "mine", gold=path).json["accuracy"] == 0.75
    halves = write_csv(tmp_path / "c.csv", [{"id": n, "p_yes": 0.5} for n in range(4)])
    assert score(halves, gold=path).json["cross_entropy"] == pytest.approx(1)


def test_an_inferred_task_named_as_its_column(score, tmp_path):
    rows = [{"id": n, "text": "a", "label": label} for n, label in enumerate(["news", "spam", "chat", "chat"])]
    run = write_csv(tmp_path / "run.csv", [{"id": n, "label": "chat"} for n in range(4)])
    assert score(run, gold=write_csv(tmp_path / "gold.csv", rows)).json["accuracy"] == 0.5


def with_value(value):
    return lambda rows: [row | {"value": value} for row in rows[:2]] + rows[2:]


@pytest.mark.parametrize(
    ("soft", "spoil", "words"),
    [
        (True, lambda rows: rows[5:], ["missing ids", ": 5, such as " + IDS[0], "--allow_partial"]),
        (False, lambda rows: rows + rows[:1], ["repeated ids: 1"]),
        (False, with_value("MAYBE"), ["unknown labels", ": 2, such as", "MAYBE"]),
        (False, with_value({"NO": 1, "YES": 0}), ["not labels"]),
        (True, with_value({"NO": float("nan"), "YES": 1}), ["NaN: 2"]),
        (True, with_value({"NO": 40, "YES": 60}), ["percentages"]),
        (True, with_value({"NO": -1.2, "YES": 2.2}), ["logits"]),
        (True, with_value({"NO": 0.0005, "YES": 0.0005}), ["do not sum"]),
        (True, with_value({"YES": 1.0}), ["each of NO, YES"]),
        (True, lambda rows: [row | {"id": "x" + row["id"]} for row in rows], ["share no id"]),
        (True, lambda rows: [rows[0] | {"test_case": "other"}, *rows[1:]], ["test cases"]),
    ],
)
def test_refused_with_counts_and_examples(soft, spoil, words, score, tmp_path):
    score(write_json(tmp_path / "run.json", spoil(run_rows(IDS, values("task1")[soft])))).refused("run.json", *words)


def test_only_the_split_that_the_run_answers(score, tmp_path):
    run = write_json(tmp_path / "run.json", run_rows(IDS, values("task1")[1]))
    assert score(run, gold="sample").json["icm_soft"] == score(run).json["icm_soft"]
    score(run, "--split", "train", gold="sample").refused("share no id")


def test_memes_have_no_reported(score, tmp_path):
    shares = [{"NO": 1.0, "DIRECT": 0.0, "JUDGEMENTAL": 0.0}, {"NO": 0.0, "DIRECT": 0.5, "JUDGEMENTAL": 0.5}]
    gold = write_json(tmp_path / "gold.json", run_rows("12", shares))
    official = pyevall_scores(
        gold, gold, EXIST["task2"].model_copy(update={"labels": ("DIRECT", "JUDGEMENTAL")}).scheme, True
    )
    run = write_json(tmp_path / "run.json", run_rows("12", shares))
    assert score(run, gold=gold).json["cross_entropy"] == pytest.approx(official["cross_entropy"], abs=1e-9)


def test_two_runs_get_intervals_and_a_paired_test(cli, tmp_path):
    runs = [gold_file("task1", False, tmp_path), write_json(tmp_path / "run.json", run_rows(IDS, values("task1")[0]))]
    flags = ["score", "--gold", DEV, "--predictions", *runs, "--bootstrap", 200]
    report = cli(*flags, "--json").json
    low, high = report["second"]["intervals"]["icm_hard"]
    assert low < report["second"]["icm_hard"] < high
    assert report["comparison"]["accuracy"]["p_value"] < 0.02
    assert all(word in cli(*flags).out for word in ("majority", "95% interval", "run, es", "run, easy", "paired"))


def test_imports_no_torch(tmp_path):
    script = "import sys; from sixvotes.commands.main import main; assert main(sys.argv[1:]) == 0; print(*sys.modules)"
    flags = ["score", "--gold", DEV, "--predictions", gold_file("task1", True, tmp_path), "--bootstrap", 5]
    assert not {"torch", "transformers", "datasets"} & set(python("-c", script, *flags).stdout.split())


def test_a_gold_column_beside_the_predictions_is_not_scored_against_itself(cli, tmp_path):
    names = ("news", "spam", "chat")
    rows = [{"id": n, "text": f"post {n}", "label": names[n % 3], "guess": names[n % 2]} for n in range(30)]
    flags = ["score", "--gold", write_csv(tmp_path / "own.csv", rows), "--predictions", tmp_path / "own.csv"]
    cli(*flags).refused("'label' or 'guess'")


@pytest.mark.parametrize("in_gold", [("joke", "news"), ("joke", "news", "rant")])
def test_a_run_may_score_a_class_that_an_inferred_gold_lacks(in_gold, score, tmp_path):
    classes = ["advert", *in_gold]
    gold = write_json(
        tmp_path / "gold.json", [{"id": row, "text": "a", "label": in_gold[row % len(in_gold)]} for row in range(20)]
    )
    rows = [
        {"id": row, "label": {"label": chosen, "scores": {own: float(own == chosen) for own in classes}}}
        for row, chosen in enumerate((classes * 20)[:20])
    ]
    run = write_json(tmp_path / "run.json", rows)
    tasks = write_json(tmp_path / "tasks.yaml", {"tasks": [{"name": "label", "labels": classes}]})
    inferred, defined = score(run, gold=gold).json, score(run, "--tasks_file", tasks, gold=gold).json
    assert any("advert" in warning for warning in inferred["warnings"])
    for metric in ("accuracy", "f1_macro", "icm_hard", "icm_soft", "cross_entropy"):
        assert inferred[metric] == pytest.approx(defined[metric])
    # A definition is taken at its word, and a stray hard label may be a typing error.
    write_json(tasks, {"tasks": [{"name": "label", "labels": in_gold}]})
    score(run, "--tasks_file", tasks, gold=gold).refused("unknown labels", "advert")
    hard = write_json(tmp_path / "hard.json", [{"id": row["id"], "prediction": row["label"]["label"]} for row in rows])
    score(hard, gold=gold).refused("unknown labels", "--tasks_file")
    assert score(hard, "--predictions", run, gold=gold).json["second"]["accuracy"] == inferred["accuracy"]


def test_a_reviewed_list_measures_the_traffic_only_by_its_random_sample(cli, score, trained, tmp_path):
    def posts(first, count):
        words = ("kind", "plain", "odd", "rude", "nasty")
        return [
            {"id": f"p{n}", "text": f"{words[n % 5]} post {n}", "label": "YES" if n % 5 + n % 7 / 3 > 3.5 else "NO"}
            for n in range(first, first + count)
        ]

    model = trained("--config", "tfidf-logistic-regression", "--data", write_csv(tmp_path / "a.csv", posts(0, 200)))
    traffic, run = write_csv(tmp_path / "traffic.csv", posts(1000, 600)), tmp_path / "run.jsonl"
    assert cli("predict", "--model", model, "--input", traffic, "--output", run).status == 0

    def reviewed(name, *flags):
        assert cli("review", "--model", model, "--data", traffic, "--output", tmp_path / name, *flags).status == 0
        queue = pd.read_csv(tmp_path / name, encoding="utf-8-sig")
        queue["reviewed_label"] = queue["post_id"].map({post["id"]: post["label"] for post in posts(1000, 600)})
        queue.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    truth, sampled = score(run, gold=traffic).json, reviewed("sampled.csv", "--sample", 150)
    report = score(run, gold=sampled).json
    for figure in ("precision", "recall"):
        low, high = report["traffic"][figure]["interval"]
        assert low <= truth["per_class"]["YES"][figure] <= high
    [warning] = set(report["warnings"]) - set(truth["warnings"])
    assert "no measure of the traffic" in warning and "traffic" not in truth
    text = cli("score", "--gold", sampled, "--predictions", run, "--bootstrap", 0).out
    assert text.index("on the traffic") > text.index("per class") and text.rstrip().endswith("not the traffic.")
    assert list(score(run, gold=reviewed("doubtful.csv")).json["traffic"]) == ["notes"]


def test_keep_together_needs_its_column(score, table):
    score(table("run.csv"), "--keep_together", "thread", gold=table(without=["text"])).refused("--keep_together")


def test_a_run_that_answers_no_post_of_a_reviewed_list(cli, tmp_path):
    (tmp_path / "list.csv").write_text("post_id,text,reviewed_label,review_task\n1,a,YES,task1\n2,b,NO,task1\n")
    run = write_json(tmp_path / "run.json", [{"id": 9, "task1": {"label": "NO", "scores": {"NO": 1, "YES": 0}}}])
    cli("score", "--gold", tmp_path / "list.csv", "--predictions", run).refused("run.json answers none of")


def test_the_second_run_gets_its_warnings_too(cli, tmp_path):
    runs = [write_json(tmp_path / "run.json", run_rows(IDS, values("task1")[0])), gold_file("task1", False, tmp_path)]
    result = cli("score", "--gold", DEV, "--predictions", *runs, "--bootstrap", 0)
    assert "gold.json: Every label equals the gold" in result.err


def test_a_gold_of_only_ties_makes_no_run_its_copy(score, tmp_path):
    gold = write_csv(tmp_path / "gold.csv", [{"id": key, "text": f"post {key}", "votes": "YES|NO"} for key in "12"])
    run = write_json(tmp_path / "run.json", run_rows("12", ["YES", "NO"]))
    assert score(run, gold=gold).json["warnings"] == []
