import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixvotes import ReadOptions, SixvotesError, read_corpus
from sixvotes.data_prep.posts import PostSet
from sixvotes.data_prep.splits import complete_validation, fold_numbers, hold_out, read_splits
from support import DEV, TRAINING, simulated_records, write_json

CORPUS = read_corpus("sample")


def split(data, validation=()):
    splits = read_splits(list(map(str, data)), list(map(str, validation)), read_corpus, ReadOptions())
    return complete_validation(splits.training, splits.validation, splits.hold_out_share, 0, PostSet(), PostSet())


@pytest.mark.parametrize(
    ("data", "validation", "sizes"),
    [
        (["sample"], [], (240, 60)),
        ([TRAINING, DEV], [], (240, 60)),
        ([TRAINING, DEV], ["none"], (300, 0)),
        ([TRAINING, DEV], ["0.2"], (240, 60)),
        ([TRAINING], [DEV], (240, 60)),
        (["sample"], [DEV], (240, 60)),
        ([TRAINING], [], (216, 24)),
        ([DEV], [], (54, 6)),
    ],
)
def test_who_trains_and_who_validates(data, validation, sizes):
    training, held = split(data, validation)
    assert (len(training), len(held)) == pytest.approx(sizes, abs=1)
    assert not set(training.ids) & set(held.ids)


def test_a_test_split_is_never_used(tmp_path, caplog):
    records = [record | {"split": "test" if n >= 30 else "train"} for n, record in enumerate(simulated_records(60, 0))]
    with caplog.at_level("INFO", "sixvotes"):
        training, held = split([write_json(tmp_path / "posts.json", records)])
    assert sorted(training.ids + held.ids) == [record["id_EXIST"] for record in records[:30]]
    assert "Holding out" in caplog.text
    with pytest.raises(SixvotesError, match="test split"):
        split([TRAINING], [write_json(tmp_path / "test.json", simulated_records(5, 0))])


@given(st.integers(0, 1000))
def test_held_out_parts_are_seeded_and_stratified(seed):
    held, folds = hold_out(CORPUS, 0.2, seed), fold_numbers(CORPUS, 5, seed)
    assert np.array_equal(held, hold_out(CORPUS, 0.2, seed)) and not np.array_equal(
        held, hold_out(CORPUS, 0.2, seed + 1)
    )
    for has_label in CORPUS.gold["task1"].hard.T:
        assert held[has_label].sum() == pytest.approx(0.2 * has_label.sum(), abs=2)
        assert np.bincount(folds[has_label]) == pytest.approx([has_label.sum() / 5] * 5, abs=2)


def test_copies_of_a_text_stay_together():
    doubled = CORPUS.take(np.tile(np.arange(300), 2))
    held = hold_out(doubled, 0.3, 0)
    assert np.array_equal(held[:300], held[300:])


def by_authors(authors, texts=None):
    texts = texts or range(len(authors))
    rows = [
        {"text": f"Post number {text}", "label": "YES" if row % 4 == 0 else "NO", "author": author}
        for row, (author, text) in enumerate(zip(authors, texts, strict=True))
    ]
    return read_corpus(rows, keep_together="author")


@given(st.lists(st.tuples(st.sampled_from(["", *"abcdefghij"]), st.integers(0, 60)), max_size=40), st.integers(0, 99))
def test_no_part_separates_an_author_or_copies_of_a_text(posts, seed):
    authors, texts = zip(*posts, ("x", 100), ("y", 101), ("z", 102), strict=True)
    corpus = by_authors(authors, texts)
    folds, held = fold_numbers(corpus, 3, seed), hold_out(corpus, 0.2, seed)
    assert set(folds) == {0, 1, 2} and set(held) == {False, True}
    for parts in (folds, held):
        for keys in (authors, texts):
            pairs = {(key, part) for key, part in zip(keys, parts, strict=True) if key != ""}
            assert len(pairs) == len(dict(pairs))


@pytest.mark.parametrize("seed", range(3))
def test_parts_of_whole_groups_are_about_even_and_stratified(seed):
    corpus = by_authors([f"writer {number}" for number in np.random.default_rng(0).geometric(0.03, 1000)])
    folds, held, is_yes = fold_numbers(corpus, 5, seed), hold_out(corpus, 0.1, seed), corpus.gold["task1"].hard[:, 1]
    assert np.bincount(folds) == pytest.approx([200] * 5, abs=5)
    assert np.bincount(folds[is_yes]) == pytest.approx([50] * 5, abs=3)
    assert (held.sum(), held[is_yes].sum()) == pytest.approx((100, 25), abs=4)
    assert not np.array_equal(folds, fold_numbers(corpus, 5, seed + 1))


def test_a_group_with_a_learnt_post_does_not_validate():
    corpus = by_authors([f"writer {row // 5}" for row in range(1000)])
    learnt, nothing = PostSet.of(corpus.posts[::20]), corpus.take(np.arange(0))
    training, held = complete_validation(corpus, nothing, 0.2, 0, learnt, PostSet())
    assert len(held) and not set(training.together) & set(held.together) and not learnt.holds(held.posts).any()


def test_too_few_groups_are_refused():
    with pytest.raises(SixvotesError, match=r"too few groups.*fewer --folds"):
        fold_numbers(by_authors("aabbcc"), 4, 0)
    with pytest.raises(SixvotesError, match=r"too few groups.*--validation none"):
        hold_out(by_authors("aabb", [1, 2, 2, 3]), 0.1, 0)


def test_given_splits_that_share_a_group_are_pointed_out(caplog):
    rows = [{"text": f"Post {n}", "label": n % 2, "by": n % 3, "split": "dev" if n < 4 else "train"} for n in range(12)]
    read_splits([rows], [], lambda data: read_corpus(data, keep_together="by"), ReadOptions())
    assert "3 values of --keep_together" in caplog.text


def test_each_fold_needs_one_post():
    assert sorted(fold_numbers(CORPUS.take(np.arange(3)), 3, seed=0)) == [0, 1, 2]
    with pytest.raises(SixvotesError, match="too few different posts for 4 folds"):
        fold_numbers(CORPUS.take(np.arange(3)), 4, seed=0)
