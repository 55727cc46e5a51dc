import datasets
import numpy as np
import pandas as pd
import pyarrow
import pytest

from sixvotes import SixvotesError, read_corpus
from support import simulated_records, write_json

RECORDS = simulated_records(9, 0, unknown=0.1)
FORMS = {
    "records": lambda: RECORDS,
    "a generator": lambda: iter(RECORDS),
    "columns": lambda: pd.DataFrame(RECORDS).to_dict("list"),
    "a DataFrame": lambda: pd.DataFrame(RECORDS, index=range(90, 0, -10)),
    "with arrays in its cells": lambda: pyarrow.Table.from_pylist(RECORDS).to_pandas(),
    "with the ids as its index": lambda: pd.DataFrame(RECORDS).set_index("id_EXIST"),
    "a Dataset": lambda: datasets.Dataset.from_list(RECORDS[::-1]).select(range(8, -1, -1)).with_format("numpy"),
    "an Arrow table": lambda: pyarrow.Table.from_pylist(RECORDS),
    "two parts": lambda: [pd.DataFrame(RECORDS[:4]), RECORDS[4:]],
}


@pytest.mark.parametrize("form", FORMS)
def test_gives_the_corpus_of_the_file(form, tmp_path):
    corpus, expected = read_corpus(FORMS[form]()), read_corpus(write_json(tmp_path / "a.json", RECORDS))
    assert (corpus.ids, corpus.texts, list(corpus.gold)) == (expected.ids, expected.texts, list(expected.gold))
    for name, gold in expected.gold.items():
        assert all(map(np.array_equal, vars(corpus.gold[name]).values(), vars(gold).values()))


def test_splits_and_class_names():
    features = datasets.Features(
        {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["sexist", "not sexist"])}
    )
    part = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [0, 1, -1]}, features)
    corpus = read_corpus(datasets.DatasetDict(train=part, validation=part.select([0])))
    assert corpus.splits == ["train"] * 3 + ["dev"]
    assert corpus.gold["task1"].counts.tolist() == [[0, 1], [1, 0], [0, 0], [0, 1]]
    assert read_corpus({"train": pd.DataFrame(RECORDS), "test": RECORDS[:1]}).splits == ["train"] * 9 + ["test"]


def test_missing_values_of_every_type_are_blank():
    frame = pd.DataFrame({"text": pd.array(["a", None, "c"], "string"), "label": pd.array([1, 0, None], "Int64")})
    corpus = read_corpus(frame)
    assert corpus.texts == ["a", "", "c"] and corpus.labelled.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ([], "empty"),
        (pd.DataFrame({"text": []}), "no rows"),
        (pd.DataFrame([["a", "NO", "YES"]], columns=["text", "label", "label"]), "two different columns"),
        (pd.DataFrame({"words": ["a"]}), "text_column"),
        ([{"text": "a"}, "b"], "item 2"),
        (np.zeros(3), "not the ndarray"),
    ],
)
def test_refused_with_the_cause(source, cause):
    with pytest.raises(SixvotesError, match=cause):
        read_corpus(source)
