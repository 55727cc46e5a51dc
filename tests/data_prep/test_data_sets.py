import csv
import shutil

import pytest

from sixvotes import ReadOptions, read_corpus
from sixvotes.data_prep.data_sets import known_sets
from support import shared

QUESTIONS = [
    "is_abuse.1",
    "is_abuse.0",
    "is_abuse.-1",
    "is_abuse.-2",
    "is_abuse.-3",
    "ableist",
    "homophobic",
    "intellectual",
    "racist",
]
QUESTIONS += [
    "sexist",
    "sex_harassment",
    "transphobic",
    "target.generalised",
    "target.individual",
    "target.system",
    "explicit",
    "implicit",
]


def test_the_authors_layout(tmp_path):
    """Invented answers, under the authors' header with its misnamed columns."""
    header = [f"Annotator{min(n, 6) if own == 'transphobic' else n}_{own}" for n in range(1, 9) for own in QUESTIONS]
    ticks = {
        1: {"is_abuse.0", "explicit"},
        6: {"is_abuse.-1", "implicit"},
        8: {"is_abuse.-3", "sexist", "transphobic", "explicit"},
    }
    answers = [
        int(own in ticks[n]) if n in ticks else "0, 1" if n == 2 else "" for n in range(1, 9) for own in QUESTIONS
    ]
    for name in ("train", "valid"):
        with (tmp_path / f"ConvAbuseEMNLP{name}.csv").open("w", newline="") as file:
            rows = [
                ["example_id", "prev_agent", "prev_user", "agent", "user", *header],
                ["7.0", "_", "hi", "Go on.", "no", *answers],
            ]
            csv.writer(file).writerows(rows)
    corpus = read_corpus(tmp_path, ReadOptions(context_column=["agent", "prev_user", "prev_agent"]))
    post = corpus.posts[0]
    assert (corpus.ids, corpus.splits, known_sets(corpus)) == (["7", "7"], ["train", "dev"], ["convabuse"])
    assert (post.text, *post.context.values()) == ("no", "Go on.", "hi", "")
    assert post.annotators == ("Annotator1", "Annotator6", "Annotator8")
    assert [gold.counts[0].tolist() for gold in corpus.gold.values()] == [[1, 2], [1, 1, 1], [1, 1, 0, 0, 0, 2]]


@pytest.mark.parametrize("source", ["convabuse", "cache"])
def test_the_published_files_give_the_reshaped_copy(source, tmp_path, monkeypatch):
    shutil.copytree(shared("data/convabuse-original"), tmp_path / "cache", copy_function=shutil.copyfile)
    monkeypatch.setenv("SIXVOTES_CACHE", "cache")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)
    assert read_corpus(source).fingerprint() == read_corpus(shared("data/convabuse")).fingerprint()
