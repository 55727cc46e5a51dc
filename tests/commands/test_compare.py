import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

from support import DEV, rated_records, write_csv, write_json

WORDS, CONSTANT = ("--config", "tfidf-logistic-regression"), ("--config", "majority")
FOREST = ("--config", "tfidf-random-forest", "--tasks", "task1")


@pytest.fixture(scope="module")
def posts(tmp_path_factory):
    """A word gives the label away in nine posts of ten."""
    random, rows = np.random.default_rng(0), []
    for number in range(200):
        label = int(number % 3 == 0)
        word = ("kind", "nasty")[label ^ (random.random() < 0.1)]
        rows.append(
            {"id": number, "text": f"{word} post {number}", "label": ("NO", "YES")[label], "thread": number // 20}
        )
    return write_csv(tmp_path_factory.mktemp("posts") / "posts.csv", rows)


@pytest.fixture
def folded(trained, posts):
    return [trained(*recipe, "--data", posts, "--folds", 3) for recipe in (CONSTANT, WORDS)]


@pytest.fixture
def compare(cli, posts, tmp_path):
    def run(*flags, data=posts):
        result = cli("compare", "--model", *flags, "--data", data, "--output_dir", tmp_path, "--overwrite")
        return result, pd.read_csv(tmp_path / "results.csv") if result.status == 0 else None

    return run


def test_cross_validated_runs_get_one_verdict_in_every_table(compare, folded, tmp_path):
    result, rows = compare(*folded)
    constant, words = rows.iloc[1], rows.iloc[2]
    honest = json.loads((folded[1] / "validation_metrics.json").read_text())["out_of_fold"]["task1"]["f1_macro"]
    assert words.f1_macro_low < words.f1_macro_mean == pytest.approx(honest) and honest < words.f1_macro_high
    assert words.f1_macro_difference == pytest.approx(words.f1_macro_mean - constant.f1_macro_mean)
    assert 0 < words.f1_macro_difference_low < words.f1_macro_difference < words.f1_macro_difference_high
    assert (words.verdict, words.compared_with, rows.verdict.count()) == ("better", str(folded[0]), 1)
    markdown, latex = ((tmp_path / f"results.{kind}").read_text(encoding="utf-8") for kind in ("md", "tex"))
    assert result.out == markdown and "results.md" in result.err and "By Macro-F1" in latex
    for text in (markdown, latex):
        assert f"{words.f1_macro_low:.3f} to {words.f1_macro_high:.3f}" in text
        assert f"{words.f1_macro_difference_low:+.3f} to {words.f1_macro_difference_high:+.3f}" in text
        assert text.count(" is better than ") == 1 and "another seed could change" in text
    assert f"{words.accuracy_difference_low:+.3f} to {words.accuracy_difference_high:+.3f}" in markdown
    assert f"& {folded[1].name} & 1 &" in latex and str(folded[1].parent) not in latex
    assert rf"\textbf{{{words.f1_macro_mean:.3f}}}" in latex and rf"{{{constant.f1_macro_mean:.3f}}}" not in latex
    assert r"\caption{Scored on 200 posts." in latex and "out of fold" in latex


def test_the_verdict_follows_the_order_and_the_metrics_direction(compare, folded):
    assert " is worse than " in compare(*folded[::-1])[0].out
    for metric in ("cross_entropy", "js_distance"):
        _, rows = compare(*folded, "--metric", metric)
        assert rows[f"{metric}_difference"][2] < 0 and rows.verdict[2] == "better"


def own_score(run, part="tasks"):
    return json.loads((run / "validation_metrics.json").read_text())[part]["task1"]["cross_entropy"]


def test_a_run_with_seeds_is_a_seed_study_with_a_row_for_its_ensemble(compare, trained):
    study, constant = trained(*FOREST, "--seeds", 1, 2, 3), trained(*CONSTANT, "--tasks", "task1")
    result, rows = compare(constant, study, "--metric", "cross_entropy", data=DEV)
    members = [study / f"member-{number}" for number in (1, 2, 3)]
    each = [own_score(member) for member in members]
    assert rows.model[2:].tolist() == [str(study), f"{study} (ensemble)"] and rows.runs.tolist() == [1, 1, 3, 1]
    assert rows.cross_entropy_mean[2:].tolist() == pytest.approx([np.mean(each), own_score(study)])
    assert rows.cross_entropy_std[2] == pytest.approx(np.std(each, ddof=1)) and np.std(each) > 0
    assert rows.verdict.notna().tolist() == [False, False, True, False] and "97.5%" not in result.out
    assert f"There is one run of {constant}, so" in (rows.notes[0])
    one_by_one = compare(constant, *members, data=DEV)[1]
    assert one_by_one.cross_entropy_difference_low[2] == pytest.approx(rows.cross_entropy_difference_low[2])


def test_further_seeds_join_a_study_and_repeated_ones_do_not(compare, trained):
    study = trained(*FOREST, "--seeds", 1, 2, 3)
    assert compare(study, trained(*FOREST, "--seed", 4), data=DEV)[1].runs.tolist() == [1, 4, 1]
    assert compare(study, trained(*FOREST, "--seed", 3), data=DEV)[1].runs.tolist() == [1, 3, 1, 1]
    assert compare(study, study / "member-1", data=DEV)[1].runs.tolist() == [1, 3, 1, 1]


def test_with_folds_each_seed_is_a_whole_cross_validation(compare, trained, posts):
    flags = [*FOREST[:2], "--data", posts, "--folds", 3, "--data_seed", 0]
    study = trained(*flags, "--seeds", 1, 2)
    each = [own_score(trained(*flags, "--seed", seed), "out_of_fold") for seed in (1, 2)]
    rows = compare(study)[1]
    assert rows.runs.tolist() == [1, 2, 1] and rows.cross_entropy_std[1] == pytest.approx(np.std(each, ddof=1))
    assert rows.cross_entropy_mean[1:].tolist() == pytest.approx([np.mean(each), own_score(study, "out_of_fold")])


def test_a_blend_or_a_tuned_copy_is_no_seed_study(compare, trained, cli, tmp_path):
    study = trained(*FOREST, "--seeds", 1, 2, 3)
    cli("blend", "--model", study, trained(*WORDS), "--data", DEV, "--output_dir", tmp_path / "blend")
    cli("tune", "--model", study, "--data", DEV, "--output_dir", tmp_path / "tuned")
    rows = compare(tmp_path / "blend", tmp_path / "tuned", data=DEV)[1]
    assert rows.runs[rows.task == "task1"].tolist() == [1, 1, 1]


def test_the_users_names_stand_in_every_table(compare, folded, tmp_path):
    _, rows = compare(*folded, "--names", "Constant", "Words & 50%")
    assert rows.model[1:].tolist() == ["Constant", "Words & 50%"] and rows.compared_with[2] == "Constant"
    latex = (tmp_path / "results.tex").read_text(encoding="utf-8")
    assert r"Words \& 50\% is better than Constant" in latex and folded[0].name not in latex + rows.notes[0]
    for names in (["one"], ["same", "same"], ["a", "b", "a"]):
        compare(*folded, "--names", *names)[0].refused("--names", "each of these 2")


def test_more_models_widen_the_intervals_and_equals_are_not_told_apart(compare, folded, trained, posts):
    narrow = compare(*folded)[1].f1_macro_difference_low[2]
    result, rows = compare(*folded, trained(*CONSTANT, "--data", posts, "--folds", 2))
    assert rows.f1_macro_difference_low[2] < narrow and "97.5% interval" in result.out
    assert rows.verdict[2:].tolist() == ["better", "not to be told apart"]


def test_groups_are_resampled_whole_as_they_were_trained(compare, trained, cli, posts):
    grouping = ["--data", posts, "--folds", 3, "--keep_together", "thread"]
    folded = [trained(*recipe, *grouping) for recipe in (CONSTANT, WORDS)]
    result, rows = compare(*folded)
    assert "only 10 groups" in result.out
    assert rows.f1_macro_difference_low[2] != compare(*folded, "--keep_together", "none")[1].f1_macro_difference_low[2]
    flags = ["score", "--gold", posts, "--predictions", *(run / "out_of_fold.jsonl" for run in folded[::-1]), "--json"]
    report = cli(*flags).json
    assert report["intervals"]["f1_macro"] == pytest.approx([rows.f1_macro_low[2], rows.f1_macro_high[2]])
    assert report["comparison"]["f1_macro"]["interval"][0] == pytest.approx(rows.f1_macro_difference_low[2])


def test_runs_with_one_recipe_and_one_seed_are_no_seeds_of_each_other(compare, folded, tmp_path):
    copy = shutil.copytree(folded[1], tmp_path / "copy")
    assert compare(folded[1], copy)[1].verdict[2] == "not to be told apart"


def test_a_terminal_gets_a_narrow_table(compare, folded, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    text = compare(*folded)[0].out
    assert " is better than " in text and "f1_macro" in text and "cross_entropy" not in text


def test_ratings(compare, trained, tmp_path):
    records = [
        record | {"text": f"level{record['annotations'][0]['label'][0]} post {record['id']}"}
        for record in rated_records(150, 0)
    ]
    data = write_json(tmp_path / "rated.json", records)
    _, rows = compare(*(trained(*recipe, "--data", data, "--folds", 2) for recipe in (CONSTANT, WORDS)), data=data)
    assert rows.verdict[2] == "better"


def test_one_task_and_one_metric_decide(compare, trained):
    runs = [trained(*CONSTANT), trained(*WORDS)]
    for flags, task in (([], "task1"), (["--task", "task3"], "task3")):
        rows = compare(*runs, *flags, data=DEV)[1]
        assert rows.task[rows.verdict.notna()].tolist() == [task] and rows.f1_macro_difference.count() == 3
    compare(*runs, "--task", "task3", "--metric", "accuracy", data=DEV)[0].refused("another --metric")
    compare(*runs, "--task", "other", data=DEV)[0].refused("no task 'other'")


def test_runs_on_other_data_are_no_seeds_of_each_other(compare, cli, posts, tmp_path):
    rows = pd.read_csv(posts)
    for seed, count in ((1, 60), (2, 90)):
        rows[:count].to_csv(tmp_path / "edited.csv", index=False)
        cli("train", *WORDS, "--data", tmp_path / "edited.csv", "--seed", seed, "--output_dir", tmp_path / str(seed))
    assert compare(tmp_path / "1", tmp_path / "2")[1].runs.tolist() == [1, 1, 1]


def test_one_question_under_two_names_is_compared(compare, folded, trained, posts):
    renamed = trained(*WORDS, "--data", posts, "--folds", 3, "--label_column", "rude=label")
    rows = compare(folded[0], renamed)[1]
    assert set(rows.task) == {"task1"} and rows.verdict[2] == "better"


def test_dev_stands_in_for_a_test_split_without_labels(compare, trained, tmp_path):
    shutil.copy(DEV, tmp_path / "dev.json")
    write_json(tmp_path / "test.json", [{"text": "A post to submit"}])
    assert "60 posts of the dev split" in compare(trained(*CONSTANT), data=tmp_path)[0].err
