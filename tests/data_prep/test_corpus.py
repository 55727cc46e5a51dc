import numpy as np
import pytest

from sixvotes import SixvotesError, read_corpus

POSTS = [
    {"id": "1", "text": "The bakery opens at seven", "split": "train", "votes": {"ana": "NO", "luz": "YES"}},
    {"id": "2", "text": "Nobody has seen this one", "split": "train", "votes": None},
    {"id": "3", "text": "The bus is late again", "split": "dev", "votes": {"ana": "NO"}},
]


def test_a_corpus_prints_as_a_summary_without_posts():
    assert repr(read_corpus(POSTS)) == "Corpus of 3 posts (train 2, dev 1)\n  task1 (NO, YES): 3 votes by 2 annotators"
    assert repr(read_corpus([{"text": "Good morning"}] * 2)) == "Corpus of 2 posts\n  no labels"


def test_the_long_table_keeps_unlabelled_posts():
    frame = read_corpus(POSTS).to_dataframe().fillna("")
    assert list(frame) == ["id", "text", "split", "task", "annotator", "label", "weight"]
    assert frame.drop(columns="text").to_numpy().tolist() == [
        ["1", "train", "task1", "ana", "NO", 1],
        ["1", "train", "task1", "luz", "YES", 1],
        ["2", "train", "", "", "", 0],
        ["3", "dev", "task1", "ana", "NO", 1],
    ]


def test_the_long_table_has_a_row_for_each_counted_vote():
    frame = read_corpus([{"text": "Good morning", "yes_votes": 1, "no_votes": 2}]).to_dataframe()
    assert sorted(frame["label"]) == ["NO", "NO", "YES"] and set(frame["weight"]) == {1}
    corpus = read_corpus("sample")
    weights = corpus.to_dataframe().groupby(["task", "label"])["weight"].sum()
    for name, gold in corpus.gold.items():
        assert [weights[name, label] for label in corpus.tasks[name].classes] == gold.counts.sum(axis=0).tolist()


@pytest.mark.parametrize("column", ["thread", "annotator", "category", "post_id"])
def test_the_column_to_keep_together_has_no_other_part(column):
    rows = [{"text": f"Post {row}", "class": row % 2, column: value} for row, value in enumerate(["a", "b", "", "a"])]
    corpus = read_corpus(rows, keep_together=column)
    assert corpus.together == [("a",), ("b",), (), ("a",)] and not any(corpus.annotators)
    assert corpus.files[0]["columns"] == {"text": "text", "keep_together": column, "task1": "class"}
    assert "unused" not in corpus.files[0]
    assert corpus.join([corpus.take(np.array([1])), corpus.take(np.array([3, 2]))]).together == [("b",), ("a",), ()]


def test_a_post_in_two_files_keeps_the_values_of_both():
    files = [[{"id": "p", "text": "Good morning", "label": "NO", "by": {"name": name}}] for name in ("ana", "luz")]
    assert read_corpus(files, keep_together="by.name", annotator_column="files").together == [("ana", "luz")]


def test_the_fingerprint_covers_the_values_only_under_the_flag():
    first, second = ([post | {"author": author} for post in POSTS] for author in ("ana", "luz"))
    assert read_corpus(first).fingerprint() == read_corpus(POSTS).fingerprint()
    flagged = {read_corpus(rows, keep_together="author").fingerprint() for rows in (first, second)}
    assert len({*flagged, read_corpus(POSTS).fingerprint()}) == 3
    with pytest.raises(SixvotesError, match=r"no column 'autor' for --keep_together\. Did you mean author\?"):
        read_corpus(first, keep_together="autor")
