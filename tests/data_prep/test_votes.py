import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixvotes import Corpus, ReadOptions, read_corpus
from support import simulated_records, write_csv, write_json


def rows_of(corpus):
    votes = corpus.votes
    return list(zip(votes.item.tolist(), votes.annotator, votes.label, votes.count.tolist(), strict=True))


@pytest.mark.parametrize(
    "records",
    [
        [{"text": "a", "annotators": ["ann_1", "ann_2"], "votes": ["YES", "NO"]}],
        [{"text": "a", "votes": {"ann_1": "YES", "ann_2": "NO"}}],
        [{"text": "a", "ann_1": "YES", "ann_2": "NO", "ann_3": None}],
        [{"text": "a", "rater": "ann_1", "label": "YES"}, {"text": "a", "rater": "ann_2", "label": "NO"}],
    ],
)
def test_each_layout_names_the_voters(records):
    assert rows_of(read_corpus(records)) == [(0, "ann_1", "YES", 1), (0, "ann_2", "NO", 1)]


def test_counts_and_names_that_do_not_match_have_no_annotator():
    assert rows_of(read_corpus([{"text": "a", "yes": 4, "no": 2}])) == [(0, None, "NO", 2), (0, None, "YES", 4)]
    assert rows_of(read_corpus([{"text": "a", "annotators": ["x", "y"], "label": "NO"}])) == [(0, None, "NO", 1)]


@given(st.integers(0, 1000), st.lists(st.integers(0, 11), max_size=20))
def test_gold_follows_the_votes_through_take_and_join(seed, rows):
    records = [own | {"gender": list("FFFMMM")} for own in simulated_records(12, seed, unknown=0.1)]
    corpus = read_corpus(records, annotator_groups=["gender"])
    joined = Corpus.join([corpus.take(np.array(rows, dtype=int)), corpus])
    order = np.array([*rows, *range(12)])
    for name, gold in corpus.gold.items():
        assert all(map(np.array_equal, vars(joined.gold[name]).values(), vars(gold.take(order)).values()))
    expected = [[Counter(records[row]["labels_task1_1"][:3])["YES"], 3] for row in order]
    assert joined.groups["task1"]["gender=F"].tolist() == expected


def test_items_keep_their_own_rule_when_joined():
    video = {"id": 1, "text": "a", "labels_task3_1": ["YES"] * 2, "labels_task3_2": ["DIRECT", "JUDGEMENTAL"]}
    assert read_corpus([simulated_records(3, 0), [video]]).gold["task2"].has_hard[-1] == np.False_


def test_the_fingerprint_follows_content_and_definitions_but_not_the_format(tmp_path):
    records = [own | {"parent": "p"} for own in simulated_records(5, 0)]
    same = [records, write_csv(tmp_path / "a.csv", records, delimiter=";"), write_json(tmp_path / "b.json", records)]
    assert len({read_corpus(own).fingerprint() for own in same}) == 1
    changes = [
        {},
        {"tweet": "other"},
        {"split": "dev"},
        {"lang": "de"},
        {"labels_task1_1": ["NO"]},
        {"annotators": list("uvwxyz")},
    ]
    others = [read_corpus([records[0] | change, *records[1:]]) for change in changes]
    others.append(read_corpus(records, ReadOptions(context_column="parent")))
    others.append(others[0].with_task(others[0].tasks["task1"].model_copy(update={"min_votes": 4})))
    assert len({own.fingerprint() for own in others}) == len(others)


def test_memory_follows_the_votes_and_not_the_annotators():
    peaks = []
    for annotators, count in ((20, 60), (20, 6000), (2000, 6000)):  # the first round pays for imports
        rows = [{"id": n // 3, "text": "a", "annotator": n % annotators, "label": n % 2} for n in range(count)]
        tracemalloc.start()
        assert len(read_corpus(rows, annotator_groups=["annotator"]).groups["task1"]) == annotators
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
