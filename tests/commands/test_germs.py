"""GerMS-Detect, from the file to the official scores."""

import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import jensenshannon
from sklearn.metrics import f1_score

from sixvotes import read_corpus
from sixvotes.data_prep.campaigns.germs import SUBTASKS, recognises
from sixvotes.data_prep.data_sets import DATA_SETS
from sixvotes.data_prep.ledger import notices
from sixvotes.data_prep.loading import read_posts
from sixvotes.data_prep.options import ReadOptions
from sixvotes.metrics.outcomes import all_counts, sides
from support import LEVELS, rated_records, shared, write_csv, write_json

ANSWERS = ("bin_maj", "bin_one", "bin_all", "multi_maj", "disagree_bin")
SHARES = {"dist_bin": ["dist_bin_0", "dist_bin_1"], "dist_multi": [f"dist_multi_{level}" for level in range(5)]}


def random_run(ids, seed):
    random = np.random.default_rng(seed)
    return [
        {"id": key}
        | {name: str(random.choice(LEVELS if name == "multi_maj" else ["0", "1"])) for name in ANSWERS}
        | {
            own: x
            for titles in SHARES.values()
            for own, x in zip(titles, random.dirichlet([1] * len(titles)), strict=True)
        }
        for key in ids
    ]


@pytest.mark.parametrize("phase", ["development", "competition"])
def test_scores_equal_a_computation_from_the_organisers_targets(phase, cli, tmp_path):
    path = shared(f"data/germs/germeval-{phase}-targets.json.gz")
    targets = json.loads(gzip.decompress(path.read_bytes()))
    run, expected = random_run([own["id"] for own in targets], 0), {}
    for name in ANSWERS:
        right = [np.atleast_1d(own[name]).tolist() for own in targets]
        gold = [row[name] if row[name] in own else own[0] for row, own in zip(run, right, strict=True)]
        expected[name] = f1_score(gold, [row[name] for row in run], average="macro")
    for name, titles in SHARES.items():
        pair = ([[own[title] for title in titles] for own in rows] for rows in (run, targets))
        expected[name] = jensenshannon(*pair, base=2, axis=1).mean()
    table = write_csv(tmp_path / "run.tsv", run[::-1], delimiter="\t")
    first, second = cli("score", "--gold", path, "--predictions", table, "--json").json["results"]
    assert {name: (first | second)[name] for name in expected} == pytest.approx(expected)
    assert first["score"] == pytest.approx(np.mean([expected[name] for name in ANSWERS]))


def test_the_folder_is_read_as_three_splits_with_a_name_for_every_vote():
    corpus = read_corpus(shared("data/germs"))
    assert list(notices(corpus, ReadOptions())) == [
        "sexism_rating: the harmless label is '0-Kein', and every other counts as harm."
    ]
    assert [corpus.splits.count(own) for own in ("train", "dev", "test")] == [4486, 1512, 1986]
    assert all(corpus.votes.annotator)


@pytest.mark.parametrize(("count", "is_packed"), [(5, True), (5, False), (3, True), (3, False)])
def test_the_published_folder_is_an_input_whole_or_in_part(count, is_packed, cli, trained, tmp_path):
    for seed, own in enumerate(DATA_SETS["germs"].downloads[:count]):
        rows = [
            {"id": f"{seed}-{n}", **({"text": "a post"} if own.has_posts else {"labels": ["0-Kein"]})} for n in (1, 2)
        ]
        content = "\n".join(map(json.dumps, rows)) if ".jsonl" in own.url else json.dumps(rows)
        path = tmp_path / (own.unpacked_name + ".gz" * is_packed)
        path.write_bytes(gzip.compress(content.encode()) if is_packed else content.encode())
    assert read_posts(tmp_path).only_split("dev").ids == ["1-1", "1-2"]
    assert len(cli("predict", "--model", trained("--config", "majority"), "--input", tmp_path).lines) == count + 1


@pytest.mark.filterwarnings("ignore:invalid value")
def test_shares_that_all_but_equal_the_gold_have_a_distance_in_scipy(tmp_path):
    golds = all_counts(7, 5) / 7
    near = golds * (1 + np.random.default_rng(0).normal(0, 1e-9, golds.shape))
    assert np.isnan(jensenshannon(near, golds, axis=1)).any()
    filled = {"dist_bin": sides(near), "dist_multi": near}
    SUBTASKS["subtask2"].write(tmp_path / "run.zip", list(map(str, range(len(near)))), filled)
    written = pd.read_csv(tmp_path / "run.zip", sep="\t")
    for name, gold in (("dist_bin", sides(golds)), ("dist_multi", golds)):
        assert (jensenshannon(written[SHARES[name]], gold, axis=1) < 1e-5).all()


def test_a_check_names_a_wrong_separator_or_campaign(cli, tmp_path):
    run = random_run(["a", "b"], 0)
    cli("submit", "--campaign", "germs", "--check", write_csv(tmp_path / "commas.tsv", run)).refused("tabs")
    cli("submit", "--check", write_csv(tmp_path / "run.tsv", run, delimiter="\t")).refused("--campaign germs")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, held = tmp_path_factory.mktemp("germs"), rated_records(60, 1)
    parts = {
        "train": rated_records(300, 0),
        "test": [{"id": r["id"], "text": r["text"], "annotators": [a["user"] for a in r["annotations"]]} for r in held],
        "targets": [{"id": r["id"], "labels": [a["label"] for a in r["annotations"]]} for r in held],
    }
    return {name: write_json(folder / f"{name}.json", rows) for name, rows in parts.items()}


@pytest.mark.parametrize("heads", ["panel", "soft"])
def test_from_training_to_a_checked_and_scored_submission(heads, files, trained, cli, tmp_path):
    rates = ("--max_steps", 40, "--learning_rate", 0.003, "--head_learning_rate", 0.02)
    model = trained("--data", files["train"], "--heads", heads, *rates)
    submit = ["submit", "--campaign", "germs", "--model", model, "--input", files["test"], "--output_dir", tmp_path]
    assert cli(*submit).status == 0
    for name, titles in (("subtask1", ANSWERS), ("subtask2", [*SHARES["dist_bin"], *SHARES["dist_multi"]])):
        with zipfile.ZipFile(tmp_path / f"{name}.zip") as archive:
            [member] = archive.namelist()
            assert list(pd.read_csv(io.BytesIO(archive.read(member)), sep="\t")) == ["id", *titles]
    assert (
        cli("submit", "--campaign", "germs", "--check", tmp_path, "--input", files["test"]).out.count("no faults") == 2
    )
    first, second = cli("score", "--gold", files["targets"], "--predictions", tmp_path, "--json").json["results"]
    assert first["score"] > 0.6 and second["score"] < 0.3
    cli(*submit).refused("--overwrite")
    cli(*submit, "--team", "six").refused("--team does not apply")


def test_a_model_of_other_labels_is_refused(files, trained, cli):
    cli("submit", "--campaign", "germs", "--model", trained(), "--input", files["test"]).refused("0-Kein")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"bin_maj": "2"}, "line 2: bin_maj must be one of 0, 1"),
        ({"dist_bin_0": "7"}, "line 2: the shares of dist_bin"),
        ({"dist_multi_1": ""}, "line 2: the shares of dist_multi"),
        ({"id": "c1"}, "repeated ids"),
        ({"id": "other"}, "lacks 1 of the posts' ids, such as c0"),
    ],
)
def test_a_faulty_run_is_refused(change, words, files, cli, tmp_path):
    run = random_run([f"c{number}" for number in range(60)], 0)
    table = write_csv(tmp_path / "run.tsv", [run[0] | change, *run[1:]], delimiter="\t")
    cli("score", "--gold", files["targets"], "--predictions", table).refused(words)


@pytest.mark.parametrize(("title", "is_a_run"), [("bin_all", True), ('"BIN_ALL"', True), ("cabin_allocation", False)])
def test_a_run_is_known_by_a_whole_title(tmp_path, title, is_a_run):
    (tmp_path / "run.tsv").write_text(f"id\t{title}\n1\t0\n")
    assert recognises(tmp_path / "run.tsv") == is_a_run
