import json
import re
import shutil

import numpy as np
import pytest

from sixvotes import load_predictor, read_corpus
from sixvotes.training.workflows import ensembles
from support import TRAINING, same_weights


def test_seeds_are_averaged_and_a_stopped_ensemble_resumes(trained, cli, quick, tmp_path):
    folder = trained("--seeds", "1", "2")
    members = [load_predictor(folder / f"member-{n}").predict("a post")[0]["task1"]["votes"] for n in (1, 2)]
    together = load_predictor(folder).predict("a post")
    assert members[0] != members[1] and together[0]["task1"]["votes"] == pytest.approx(np.mean(members, axis=0))

    shutil.copytree(folder / "member-1", tmp_path / "member-1")
    resumed = cli("train", *quick(), "--seeds", 1, 2, "--output_dir", tmp_path, "--resume_from_checkpoint")
    assert "Training member-2" in resumed.err and "Training member-1" not in resumed.err
    assert resumed.err.count("the bundled sample") == 1
    assert load_predictor(tmp_path).predict("a post") == together


def test_a_members_recipe_names_the_seed_that_gives_that_member_again(trained, cli, tmp_path):
    member = trained("--seeds", "1", "2") / "member-2"
    recipe = member / "resolved_recipe.yaml"
    [seed] = re.findall(r"^#.* --seeds (\d+)", recipe.read_text())
    assert cli("train", "--config", recipe, "--seeds", seed, "--output_dir", tmp_path).status == 0
    assert seed == "2" and same_weights(tmp_path / "member-1", member)


def test_each_out_of_fold_prediction_comes_from_the_member_that_never_saw_it(cli, quick, tmp_path, monkeypatch):
    seen, fit = [], ensembles.train_one

    def recording(settings, data):
        seen.append({*data.training.ids, *data.validation.ids})
        return fit(settings, data)

    monkeypatch.setattr(ensembles, "train_one", recording)
    report = cli("train", *quick(), "--data", TRAINING, "--folds", 3, "--output_dir", tmp_path).json
    corpus = read_corpus(TRAINING)
    rows = [json.loads(line) for line in (tmp_path / "out_of_fold.jsonl").read_text().splitlines()]
    assert [row["id"] for row in rows] == corpus.ids and "out-of-fold" in report["note"]
    members = [load_predictor(tmp_path / f"member-{n}").predict(corpus.texts) for n in (1, 2, 3)]
    for index, row in enumerate(rows):
        [member] = [own for own, ids in zip(members, seen, strict=True) if row["id"] not in ids]
        assert row["task2"]["scores"] == pytest.approx(member[index]["task2"]["scores"], abs=1e-5)
