import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixvotes import ReadOptions, SixvotesError, read_corpus
from sixvotes.data_prep.post_set import PostSet
from sixvotes.data_prep.splits import complete_validation, fold_numbers, hold_out, read_splits
from support import DEV, TRAINING, simulated_records, write_json

CORPUS = read_corpus("sample")


def split(data, validation=()):
    splits = read_splits(list(map(str, data)), list(map(str, validation)), read_corpus, ReadOptions())
    return complete_validation(splits.training, splits.validation, splits.share, 0, PostSet(), PostSet())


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
    assert "holding out" in caplog.text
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
