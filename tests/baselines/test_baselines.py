import json
import shutil
import sys

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from sixvotes import load_predictor, read_corpus
from sixvotes.baselines.classical import CONSTANTS, Tfidf
from sixvotes.baselines.estimators import ESTIMATORS
from sixvotes.modeling.cleanups_sixvotes import cleaner
from sixvotes.storage.checkpoints import MODEL_KINDS
from support import DEV, TRAINING, scores_of

LEARNERS = ["tfidf-svm", "tfidf-random-forest", "tfidf-xgboost", "tfidf-logistic-regression", "lstm", "lstm-attention"]
LONG_ENOUGH = ("--max_steps", "70", "--learning_rate", "0.01", "--eval_steps", "35")
LIBRARIES = {
    "svm": LinearSVC,
    "logistic_regression": LogisticRegression,
    "random_forest": RandomForestClassifier,
    "xgboost": XGBClassifier,
}


def scored(cli, folder, tmp_path):
    cli("predict", "--model", folder, "--input", DEV, "--output", tmp_path / "dev.jsonl")
    report = cli("score", "--gold", DEV, "--predictions", tmp_path / "dev.jsonl", "--json", "--bootstrap", 0).json
    return {"task1": report, **report["other_tasks"]}


def test_every_estimator_can_be_named_as_an_architecture():
    assert MODEL_KINDS["sixvotes-classical"].architectures == (*CONSTANTS, *ESTIMATORS)


@pytest.mark.parametrize("recipe", LEARNERS)
def test_learns_every_kind_of_task_and_reloads_without_pickle(recipe, cli, trained, tmp_path):
    folder = trained("--config", recipe, *LONG_ENOUGH)
    reports, stored = scored(cli, folder, tmp_path), json.loads((folder / "validation_metrics.json").read_text())
    assert list(reports) == ["task1", "task2", "task3"] and reports["task1"]["f1_macro"] > 0.55
    for task, report in reports.items():
        assert report["cross_entropy"] == pytest.approx(stored["tasks"][task]["cross_entropy"], abs=1e-5)
    assert {path.suffix for path in folder.iterdir() if path.is_file()} == {".json", ".jsonl", ".yaml", ".safetensors"}


@pytest.mark.parametrize("kind", ["majority", "minority"])
def test_constants_equal_the_official_reference_rows(kind, cli, trained, tmp_path):
    folder = shutil.copytree(trained("--config", kind, "--data", str(DEV), "--validation", "none"), tmp_path / "model")
    (folder / "seen_posts.json").unlink()  # the reference rows take their class from the gold that they are scored on
    for report in scored(cli, folder, tmp_path).values():
        for metric in ("icm_hard", "icm_soft"):
            assert report[metric] == pytest.approx(report["baselines"][kind][metric])


@pytest.mark.parametrize("task", ["task1", "task2"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_stored_arrays_answer_as_the_library_does(name, task):
    corpus, tfidf = read_corpus(TRAINING), Tfidf(cleaner([]))
    features, classes = tfidf.fit(corpus.texts), corpus.gold[task].soft.argmax(axis=1)
    unseen = tfidf.transform([*read_corpus(DEV).texts, ""])
    logits = ESTIMATORS[name].logits(ESTIMATORS[name].fit(features, classes, 3), unseen)
    model = LIBRARIES[name](random_state=3).fit(features, classes)
    if name == "svm":
        assert logits.argmax(axis=1).tolist() == model.predict(unseen).tolist()
    else:
        shares = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
        assert shares == pytest.approx(model.predict_proba(unseen), abs=0.004)


def test_tfidf_drops_punctuation_auxiliaries_and_what_the_cleanup_drops():
    tfidf = Tfidf(cleaner(["urls"]))
    tfidf.fit(["He is here, está aquí!! https://example.com"])
    assert tfidf.vectorizer.get_feature_names_out().tolist() == ["aquí", "he", "here"]


@pytest.mark.parametrize("recipe", ["lstm", "lstm-attention"])
def test_an_lstm_ignores_padding(recipe, trained):
    predictor, texts = (
        load_predictor(trained("--config", recipe, *LONG_ENOUGH)),
        ["", "la", "la casa de la mujer que no es"],
    )
    alone = [predictor.predict(text)[0] for text in texts]
    assert scores_of(predictor.predict(texts)) == pytest.approx(scores_of(alone), abs=1e-6)


def test_a_missing_extra_says_what_to_install(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    cli("train", "--config", "tfidf-xgboost", "--output_dir", tmp_path).refused("pip install 'sixvotes[baselines]'")
