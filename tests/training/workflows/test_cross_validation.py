"""No score of a fold owes anything to that fold, and a refitted model stays as modest as its folds."""

import json
import random
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from sixvotes import build_trainer, load_predictor, read_corpus, train_model
from sixvotes.storage.seen_posts import SeenPosts
from support import rated_records, same_weights, scores_of, write_csv, write_json
from tiny_encoders import WORDS

KNOWN = [word for word in WORDS if word.islower()]
SVM = ("--config", "tfidf-svm")
MEMORISING = "--max_steps 60 --learning_rate 0.01 --head_learning_rate 0.01 --freeze_word_embeddings false --layers 1"
MEMORISING += " --freeze_layers 0 --pooling mean --per_device_train_batch_size 64 --eval_steps 20 --save_steps 20"


def noise(authors, copies=1, seed=0):
    """Each author has a random label, and repeats a random text with one more word."""
    chance, rows = random.Random(seed), []
    for author in range(authors):
        words, label = chance.sample(KNOWN, 6), chance.choice(("NO", "YES"))
        for last in chance.sample(KNOWN, copies):
            rows.append({"id": len(rows), "text": " ".join([*words, last]), "label": label, "author": f"a{author}"})
    return rows


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noise")
    return {copies: write_csv(folder / f"{copies}.csv", noise(300 // copies, copies)) for copies in (1, 4)}


def report_of(folder):
    return json.loads((folder / "validation_metrics.json").read_text())


def pooled_f1(folder):
    return report_of(folder)["out_of_fold"]["task1"]["f1_macro"]


def test_a_threshold_never_sees_the_fold_that_it_scores(trained, data):
    folder, rows = trained(*SVM, "--data", data[1], "--folds", 3, "--tune_thresholds", "f1"), noise(300)
    texts, truth = [row["text"] for row in rows], np.array([row["label"] for row in rows])
    report, labels, by_fold = report_of(folder), np.empty(300, "U3"), []
    for member in sorted(folder.glob("member-*")):
        seen = SeenPosts.read(member)
        is_in_fold = ~(seen.learnt | seen.fitted).holds(texts)
        labels[is_in_fold] = np.array([row["task1"]["label"] for row in load_predictor(member).predict(texts)])[
            is_in_fold
        ]
        by_fold.append(f1_score(truth[is_in_fold], labels[is_in_fold], average="macro"))
    folds = report["cross_validation"]
    assert [fold["tasks"]["task1"]["f1_macro"] for fold in folds["folds"]] == pytest.approx(by_fold)
    assert folds["mean"]["task1"]["f1_macro"] == pytest.approx(np.mean(by_fold))
    assert folds["std"]["task1"]["f1_macro"] == pytest.approx(np.std(by_fold, ddof=1))
    for scores in (folds["pooled"], report["out_of_fold"], report["tasks"]):
        assert scores["task1"]["f1_macro"] == pytest.approx(f1_score(truth, labels, average="macro"))
    for name in ("out_of_fold.jsonl", "validation_predictions.jsonl"):
        assert [json.loads(line)["task1"]["label"] for line in (folder / name).read_text().splitlines()] == list(labels)
    assert pooled_f1(folder) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("flags", [SVM, MEMORISING.split()], ids=["tfidf", "encoder"])
def test_only_the_grouped_score_is_at_chance_when_authors_repeat_themselves(flags, trained, data):
    flags = (*flags, "--data", data[4], "--folds", 2)
    assert pooled_f1(trained(*flags)) > 0.7
    assert pooled_f1(trained(*flags, "--keep_together", "author")) < 0.6


def test_a_teachers_groups_are_not_scored_and_scored_groups_are_not_taught(trained, encoder, tmp_path):
    rows = noise(100, 2)
    teacher = trained(*SVM, "--data", write_csv(tmp_path / "some.csv", rows[:60:2]), "--validation", "none")
    more = [{"text": f"more {n}", "author": row["author"]} for n, row in enumerate(rows[::2])]
    options = {"model_name_or_path": encoder(), "layers": 1, "fragments": 0, "add_emoji": False, "validation": 0.5}
    seen = build_trainer(
        "student", teacher=teacher, data=rows, unlabelled=more, keep_together="author", output_dir=tmp_path, **options
    ).seen
    posts = pd.DataFrame([*rows, *more])
    learnt, scored = (set(posts.author[part.holds(list(posts.text))]) for part in (seen.learnt, seen.fitted))
    assert scored and not learnt & scored and len(learnt | scored) == 100


def test_two_runs_are_compared_out_of_fold(cli, trained, data, tmp_path):
    flags = ("--data", data[4], "--folds", 2, "--keep_together", "author")
    runs = [trained(*SVM, *flags), trained(*MEMORISING.split(), *flags)]
    assert cli("compare", "--model", *runs, "--data", data[4], "--output_dir", tmp_path).status == 0
    compared = pd.read_csv(tmp_path / "results.csv").set_index("model")["f1_macro_mean"]
    assert [compared[str(run)] for run in runs] == pytest.approx([pooled_f1(run) for run in runs])


def test_a_refitted_model_learns_everything_and_stays_calibrated(trained, data):
    flags = (*SVM, "--data", data[1])
    folder, new = (
        trained(*flags, "--folds", 3, "--refit", "--validation", 0.3),
        [row["text"] for row in noise(200, seed=1)],
    )
    plain = trained(*flags, "--validation", "none")
    assert same_weights(folder, plain) and not (folder / "ensemble.json").exists()
    assert SeenPosts.read(folder).learnt.holds([row["text"] for row in noise(300)]).all()
    refitted, uncalibrated = (scores_of(load_predictor(own).predict(new), "task1").std() for own in (folder, plain))
    assert refitted < 0.75 * uncalibrated
    assert report_of(folder)["tasks"] == report_of(folder)["out_of_fold"]


@pytest.mark.parametrize("recipe", ["panel", "stock"])
def test_a_refit_takes_its_length_and_calibration_from_the_folds(recipe, encoder, tmp_path):
    rows = [row | {"split": ("train", "train", "dev", "test")[row["id"] % 4]} for row in noise(200)]
    settings = {"model_name_or_path": encoder(), "add_emoji": False, "disguised_copies": 0, "max_steps": 4}
    frozen = {"eval_steps": 2, "learning_rate": 0, "head_learning_rate": 0}  # so the first model stays the best
    train_model(recipe, data=rows, folds=2, refit=True, output_dir=tmp_path, **settings, **frozen)
    assert json.loads((tmp_path / "training_log.json").read_text())[-1]["step"] == 2
    learnt = SeenPosts.read(tmp_path).learnt.holds([row["text"] for row in rows])
    assert learnt.tolist() == [row["split"] != "test" for row in rows]
    texts = [row["text"] for row in rows]
    own, member = (
        scores_of(load_predictor(path).predict(texts), "task1") for path in (tmp_path, tmp_path / "member-1")
    )
    assert own == pytest.approx(member, abs=1e-6)  # the same untrained weights, calibrated on the same dev split


def test_a_refit_resumes_and_is_replaced_whole(train, interrupted, trained, table, tmp_path):
    flags = ["--folds", 2, "--refit", "--save_steps", 1, "--load_best_model_at_end", "false"]
    interrupted(11, *flags)
    result = train(*flags, "--resume_from_checkpoint")
    assert result.status == 0 and "checkpoint-2" in result.err and "Training member" not in result.err
    assert same_weights(tmp_path / "run", trained("--data", table(), "--validation", "none"))
    assert train("--overwrite_output_dir").status == 0
    assert not [*tmp_path.glob("run/member-*"), *tmp_path.glob("run/out_of_fold*")]


def test_a_finished_cross_validation_is_refitted_without_training_its_folds_again(cli, data, tmp_path):
    command = ["train", *SVM, "--data", data[1], "--folds", 2, "--output_dir", tmp_path]
    folds = cli(*command).json["cross_validation"]
    result = cli(*command, "--refit", "--resume_from_checkpoint", "--overwrite_output_dir")
    assert result.json["cross_validation"] == folds and "Training member" not in result.err
    assert (tmp_path / "config.json").exists() and not (tmp_path / "ensemble.json").exists()


def test_a_person_gets_a_table_and_a_pipe_gets_json(cli, data, tmp_path, monkeypatch):
    command = ["train", *SVM, "--data", data[1], "--folds", 2, "--output_dir", tmp_path, "--overwrite_output_dir"]
    piped = cli(*command).json
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = cli(*command)
    [line] = [line for line in shown.out.splitlines() if "pooled" in line]
    assert f"{piped['cross_validation']['pooled']['task1']['f1_macro']:.3f}" in line and "{" not in shown.out
    assert all(word in shown.out for word in ("fold 2", "mean", "std"))
    assert f"sixvotes predict --model {tmp_path} " in shown.out.splitlines()[-1]


@pytest.mark.parametrize("more", [(), ("--refit",)], ids=str)
def test_compare_gives_the_cross_validated_score_with_tuned_thresholds_too(more, cli, trained, data, tmp_path):
    folder = trained(*SVM, "--data", data[1], "--folds", 3, "--tune_thresholds", "f1", *more)
    result = cli("compare", "--model", folder, "--data", data[1], "--output_dir", tmp_path)
    assert "300 posts are answered out of fold" in result.err
    assert pd.read_csv(tmp_path / "results.csv")["f1_macro_mean"][1] == pytest.approx(pooled_f1(folder))


def test_a_refitted_model_is_tuned_and_blended_through_its_folds(cli, trained, data, tmp_path):
    flags = ("--data", data[1], "--folds", 3)
    folder, other = trained(*SVM, *flags, "--refit"), trained(*flags, "--refit")
    source = ["--data", data[1], "--json", "--overwrite", "--output_dir", tmp_path]
    cli("tune", "--model", folder, "--target_precision", 0.9, *source).refused("No threshold gives")
    tuned = cli("tune", "--model", folder, "--tune_thresholds", "f1", *source).json
    assert tuned["left_out"] == 0 and tuned["tasks"]["task1"]["f1_macro"] < 0.6 and same_weights(tmp_path, folder)
    blend = cli("blend", "--model", folder, other, "--out_of_fold", *source).json
    for part, run in zip(blend["parts"], (folder, other), strict=True):
        expected = report_of(run)["out_of_fold"]["task1"]["cross_entropy"]
        assert part["tasks"]["task1"]["cross_entropy"] == pytest.approx(expected, abs=1e-4)
    assert len(list(tmp_path.glob("member-*"))) == 2 and same_weights(tmp_path / "member-1", folder)


def test_a_refitted_model_answers_new_posts_itself(cli, trained, data, tmp_path):
    folder, new = trained(*SVM, "--data", data[1], "--folds", 3, "--refit"), noise(100, seed=1)
    path = write_csv(tmp_path / "new.csv", new)
    assert "out of fold" not in cli("compare", "--model", folder, "--data", path, "--output_dir", tmp_path).err
    labels = [row["task1"]["label"] for row in load_predictor(folder).predict([row["text"] for row in new])]
    expected = f1_score([row["label"] for row in new], labels, average="macro")
    assert pd.read_csv(tmp_path / "results.csv")["f1_macro_mean"][1] == pytest.approx(expected)


def test_each_fold_of_an_annotator_model_answers_by_its_own_tables(trained, tmp_path):
    records = rated_records(40, seed=0)
    folder = trained("--data", write_json(tmp_path / "rated.json", records), "--folds", 2)
    rows = [json.loads(line) for line in (folder / "out_of_fold.jsonl").read_text().splitlines()]
    corpus = read_corpus(tmp_path / "rated.json")
    [task] = corpus.gold
    for member in folder.glob("member-*"):
        seen = SeenPosts.read(member)
        for row in np.flatnonzero(~(seen.learnt | seen.fitted).holds(corpus.posts))[:2]:
            [alone] = load_predictor(member).predict([corpus.posts[row]])
            assert rows[row][task]["panel"] == pytest.approx(alone[task]["panel"], abs=1e-5)


def test_a_refitted_model_leaves_out_a_dev_post_that_test_repeats(trained, tmp_path):
    rows = [row | {"split": "train" if row["id"] < 60 else "dev"} for row in noise(90)]
    rows.append(rows[-1] | {"id": 90, "split": "test"})
    folder = trained(*SVM, "--data", write_csv(tmp_path / "splits.csv", rows), "--folds", 2, "--refit")
    assert SeenPosts.read(folder).learnt.holds([row["text"] for row in rows[-3:-1]]).tolist() == [True, False]
