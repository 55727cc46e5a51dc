import json

import numpy as np
import pytest
import torch

from sixvotes import Corpus, load_predictor, read_corpus
from sixvotes.modeling.heads import heads_by_name
from sixvotes.training.calibration import fit_calibration
from sixvotes.training.targets import design_heads
from support import DEV, EXIST, corpus_of


@pytest.mark.parametrize(("scale", "shift"), [(0.5, 0), (20, 0), (1, 1.0)])
def test_recovers_a_known_distortion(scale, shift):
    torch.manual_seed(0)
    true = 1.5 * torch.randn(4000, 7)
    yes = torch.multinomial(true.softmax(1), 1)[:, 0].tolist()
    corpus = corpus_of({"task1": [["YES"] * k + ["NO"] * (6 - k) for k in yes]})
    heads = heads_by_name(design_heads([EXIST["task1"]], "panel", Corpus([], [], [], [])))
    distorted = true / scale - shift * torch.eye(7)[0]
    fitted = fit_calibration(distorted, heads, corpus, bool(shift))["task1"]
    assert fitted["scale"] == pytest.approx(scale, rel=0.06)
    assert fitted["bias"][0] - np.mean(fitted["bias"][1:]) == pytest.approx(shift, abs=0.15)


def test_tuned_thresholds_raise_f1_and_are_marked_as_fitted(trained):
    report = json.loads((trained("--heads", "hard", "--tune_thresholds", "f1") / "validation_metrics.json").read_text())
    assert report["fitted_on_validation"] == ["calibration", "thresholds"]
    gains = [own["f1_macro"] - report["before_fitting"][name]["f1_macro"] for name, own in report["tasks"].items()]
    assert min(gains) >= 0 and max(gains) > 0.02


def test_a_wanted_precision_holds_for_predict_with_the_most_recall(trained):
    corpus = read_corpus(DEV)
    truth, flags = corpus.gold["task1"].soft[:, 1], ("--tasks", "task1", "--config", "tfidf-svm")
    usual, tuned = (
        load_predictor(trained(*flags, *own)).predict(corpus) for own in ((), ("--target_precision", "0.75"))
    )
    before, flagged = (np.array([row["task1"]["label"] == "YES" for row in rows]) for rows in (usual, tuned))
    scores = np.array([row["task1"]["scores"]["YES"] for row in tuned])
    most = max(truth[scores >= cut].sum() for cut in scores if truth[scores >= cut].mean() >= 0.75)
    assert truth[before].mean() < 0.75 <= truth[flagged].mean() and truth[flagged].sum() == pytest.approx(most)
