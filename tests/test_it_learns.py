"""The default recipe with its real encoder, which is downloaded. Tiny random encoders cannot show that it learns."""

import numpy as np

from sixvotes import load_predictor, read_corpus
from support import DEV, TRAINING


def test_a_short_run_of_the_default_recipe_beats_the_majority_label(cli, tmp_path):
    """The dev posts take no part in the run: they choose no epoch and fit no calibration."""
    short = ["--num_train_epochs", 2, "--validation", "none", "--save_strategy", "no"]
    result = cli("train", "--data", TRAINING, *short, "--output_dir", tmp_path)
    assert result.status == 0, result.err

    dev = read_corpus(DEV)
    gold = dev.gold["task1"]
    is_sexist = gold.hard[gold.has_hard, 1]
    answers = load_predictor(tmp_path).predict(dev)
    is_flagged = np.array([answer["task1"]["label"] == "YES" for answer in answers])[gold.has_hard]
    accuracy = np.mean(is_flagged == is_sexist)
    majority_accuracy = max(is_sexist.mean(), 1 - is_sexist.mean())
    assert accuracy > majority_accuracy + 0.1
