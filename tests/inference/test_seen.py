"""No post that a model has learnt counts in a score of it, or in what is fitted for it."""

import json
import random
import shutil

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixvotes import build_trainer, read_corpus
from sixvotes.data_prep.posts import Post, PostSet
from sixvotes.storage.seen_posts import SeenPosts
from sixvotes.training import launch, run
from sixvotes.training.workflows import ensembles
from support import write_csv

WORDS = ("--config", "tfidf-svm")


def noise(first, count, **more):
    """Posts whose labels a model can only learn by heart."""
    numbers = range(first, first + count)
    labels = [random.Random(number).choice(("NO", "YES")) for number in numbers]
    return [
        {"id": f"p{n}", "text": f"Post w{n} x{n}", "label": own, **more} for n, own in zip(numbers, labels, strict=True)
    ]


def ids_in(path):
    return [json.loads(line)["id"] for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture(scope="module")
def posts(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("seen") / "posts.csv", noise(0, 300))


@given(st.lists(st.text(max_size=8), max_size=5), st.text(max_size=8))
def test_a_stored_set_holds_its_posts_in_any_case_and_spacing(texts, other):
    stored = PostSet.decoded(PostSet.of(texts).encoded())
    assert stored.holds([f" {text.swapcase() if text.isascii() else text}\n" for text in texts]).all()
    assert not stored.holds([f"{other} something else"]).any()


def test_an_export_that_changed_a_posts_details_is_still_that_post():
    known = PostSet.of(["@bob Women can't drive, or park &amp; talk https://t.co/a", "you too"])
    changed = ["@user women can't drive or park & talk.", "[USER] Women cant drive, or park & talk [URL]\u200b"]
    assert known.holds([*changed, "women can drive or park & talk", "you too?"]).tolist() == [True, True, False, False]


def test_another_context_makes_another_post_only_for_a_model_that_reads_it():
    here, there = Post("so are you", {"parent": "a"}), Post("so are you", {"parent": "b"})
    assert PostSet.of([here]).holds([here, there, "so are you"]).tolist() == [True, False, True]
    assert PostSet.of([here]).holds([there], columns=()).all() and PostSet.of(["so are you"]).holds([there]).all()


def test_tune_and_blend_use_only_the_posts_that_were_held_out(cli, trained, posts, tmp_path):
    model = trained(*WORDS, "--data", posts)
    held_out = ids_in(model / "validation_predictions.jsonl")
    assert "w17" not in (model / "seen_posts.json").read_text()
    copies = [row | {"id": "new" + row["id"], "text": row["text"].upper()} for row in noise(0, 300)]
    data = write_csv(tmp_path / "copies.csv", copies[::-1])
    tuned = cli("tune", "--model", model, "--data", data, "--output_dir", tmp_path / "tuned", "--json")
    assert tuned.json["left_out"] == 300 - len(held_out) == 300 - tuned.json["tasks"]["task1"]["items"]
    assert f"Left out {300 - len(held_out)} of the 300" in tuned.err
    precise = ["--target_precision", 0.9, "--output_dir", tmp_path / "precise"]
    cli("tune", "--model", model, "--data", posts, *precise).refused("No threshold gives")

    other = trained(*WORDS, "--data", write_csv(tmp_path / "other.csv", noise(500, 100)))
    blended = cli("blend", "--model", model, other, "--data", posts, "--output_dir", tmp_path / "blend", "--json")
    assert blended.json["parts"][0]["weights"]["task1"] < 0.8


def test_a_run_with_folds_is_scored_out_of_fold(cli, trained, posts, tmp_path):
    model = trained(*WORDS, "--data", posts, "--folds", 3)
    honest = json.loads((model / "validation_metrics.json").read_text())["out_of_fold"]["task1"]["f1_macro"]
    result = cli("compare", "--model", model, "--data", posts, "--output_dir", tmp_path)
    assert "300 posts are answered out of fold" in result.err and honest < 0.6
    assert pd.read_csv(tmp_path / "results.csv")["f1_macro_mean"][1] == pytest.approx(honest)
    flags = ["--hatecheck", "none", "--bootstrap", 0, "--output_dir", tmp_path]
    assert cli("report", "--model", model, "--data", posts, *flags).status == 0
    assert json.loads((tmp_path / "report.json").read_text())["tasks"]["task1"]["f1_macro"] == pytest.approx(honest)
    precise = ["--target_precision", 0.9, "--output_dir", tmp_path / "precise"]
    cli("tune", "--model", model, "--data", posts, *precise).refused("No threshold gives")


def test_a_dev_split_that_was_trained_on_is_refused(cli, trained, tmp_path):
    data = write_csv(tmp_path / "a.csv", noise(0, 100, split="train") + noise(100, 100, split="dev"))
    model = trained(*WORDS, "--data", data, "--validation", 0.05)
    cli("tune", "--model", model, "--data", data, "--output_dir", tmp_path / "out").refused("trained on these")


def test_copies_of_dev_and_test_posts_are_not_trained_on(cli, quick, trained, tmp_path):
    rows = noise(0, 30, split="train") + noise(30, 10, split="dev") + noise(40, 10, split="test")
    data, scored = write_csv(tmp_path / "a.csv", rows), [row["text"] for row in rows[30:]]
    answers = [
        {"post_id": f"r{n}", "text": own, "reviewed_label": "YES", "review_task": "task1"}
        for n, own in enumerate([*scored, "new"])
    ]
    queue = write_csv(tmp_path / "queue.csv", answers)
    teacher = trained(*WORDS, "--data", data, queue)
    assert SeenPosts.read(teacher).learnt.holds([*scored, "new"]).tolist() == [False] * 20 + [True]
    more = pd.DataFrame({"text": [*scored, "further"]})
    options = {"model_name_or_path": quick()[1], "layers": 1, "fragments": 0, "add_emoji": False}
    student = build_trainer(
        "student", teacher=teacher, data=data, unlabelled=more, output_dir=tmp_path / "s", **options
    )
    assert len(student.train_dataset) == 31


def test_only_a_stock_phrase_is_learnt_although_dev_has_it(trained, tmp_path):
    once, twice, long = "go away", "shut up", "one and the same viral post"
    rows = noise(0, 30, split="train") + noise(30, 10, split="dev")
    for split, texts in (("train", [once, twice, twice, long, long]), ("dev", [once, twice, long])):
        rows += [{"id": f"{split}{n}", "text": text, "label": "YES", "split": split} for n, text in enumerate(texts)]
    model = trained(*WORDS, "--data", write_csv(tmp_path / "a.csv", rows))
    assert SeenPosts.read(model).learnt.holds([once, twice, long]).tolist() == [False, True, False]


def test_a_model_without_a_record_says_so(cli, trained, posts, tmp_path):
    model = shutil.copytree(trained(*WORDS, "--data", posts), tmp_path / "model")
    (model / "seen_posts.json").unlink()
    assert "no full record" in cli("tune", "--model", model, "--data", posts, "--output_dir", tmp_path / "a").err
    assert "no full record" in cli("compare", "--model", tmp_path / "a", "--data", posts, "--output_dir", tmp_path).err


@pytest.mark.parametrize("seed", range(3))
def test_no_learnt_post_is_scored_in_a_random_chain(cli, quick, tmp_path, monkeypatch, seed):
    """The test keeps its own books: for each model, its parts, and for each part the ids that each member learnt."""
    chance, books, trained_now = random.Random(seed), {}, []

    def noting(settings, data):
        trained_now.append(set(data.held_out(settings.trainer.seed_of_data).training.ids))
        return run.train_one(settings, data)

    for module in (launch, ensembles):
        monkeypatch.setattr(module, "train_one", noting)
    steps = ["train", "folds", *chance.sample(["continue", "distill", "blend", "tune"], 4), "tune", "distill"]
    networks, blends, scored = [], [], 0
    for number, step in enumerate(steps):
        folder, first = tmp_path / f"model-{number}", chance.randrange(0, 200, 20)
        data = write_csv(tmp_path / f"{number}.csv", noise(first, 60) + noise(1000 + 30 * number, 25))
        sources = {
            "continue": chance.choices(networks or [None]),
            "blend": chance.sample([own for own in books if own not in blends], 2 * (step == "blend")),
        }.get(step, [] if step in ("train", "folds") else chance.choices(list(books)))
        command = {
            "train": ["train", *quick()],
            "folds": ["train", *WORDS, "--folds", 3],
            "continue": ["train", *quick(), "--model_name_or_path", *sources],
            "distill": ["distill", *quick(), "--layers", 1, "--fragments", 0, "--teacher", *sources],
        }.get(step, [step, "--model", *sources])
        trained_now.clear()
        result = cli(*command, "--data", data, "--output_dir", folder)
        assert result.status == 0, result.err
        parts = [part for source in sources for part in books[source]]
        inherited = set().union(*(member for part in parts for member in part))
        books[folder] = [[own | inherited for own in trained_now]] if trained_now else parts
        networks += [folder] * (step in ("train", "continue", "distill"))
        blends += [folder] * (step == "blend" or (step == "tune" and sources[0] in blends))
        for key in ids_in(folder / "validation_predictions.jsonl") + ids_in(folder / "out_of_fold.jsonl"):
            assert all(any(key not in member for member in part) for part in books[folder]), (steps, number, key)
            scored += 1
        corpus = read_corpus(data)
        for member, learnt in zip(sorted(folder.glob("member-*")) or [folder], sum(books[folder], []), strict=True):  # noqa: RUF017
            assert SeenPosts.read(member).learnt.holds(corpus.posts).tolist() == [key in learnt for key in corpus.ids]
    assert scored > 150
