"""Random votes, written as each tool and data set writes them, are read back as the same votes."""

import json
import random
from collections import Counter

import pytest

from sixvotes import ReadOptions, SixvotesError, read_corpus
from support import answered, read_with, write_csv, write_json

LABELS = ("fine", "rude", "teasing")


def random_items(seed, panel=None):
    """(id, text, {annotator: label}). The first items use every label."""
    rng = random.Random(seed)
    words = ["women", "día", "a, b", 'said "no"', "😀", "1/2", "[x]", "label", "50%", "it's"]
    return [
        (
            f"g{number}",
            " ".join([*rng.choices(words, k=4), str(number)]),
            {
                f"r{who}": LABELS[number] if number < 3 else rng.choice(LABELS)
                for who in rng.sample(range(6), panel or rng.randint(2, 5))
            },
        )
        for number in range(rng.randint(8, 30))
    ]


def each(cells):
    return lambda items: [{"id": key, "text": text, **cells(votes)} for key, text, votes in items]


def per_vote(cells):
    return lambda items: [cells(key, text, *vote) for key, text, votes in items for vote in votes.items()]


def majority(votes):
    return Counter(votes.values()).most_common(1)[0][0]


def label_studio(items):
    def annotation(who, label, cancelled=False):
        result = [{"from_name": "tone", "to_name": "text", "type": "choices", "value": {"choices": [label]}}]
        return {"completed_by": who, "was_cancelled": cancelled, "result": result}

    return [
        {
            "id": key,
            "data": {"text": text},
            "annotations": [*(annotation(*vote) for vote in votes.items()), annotation("r9", "rude", cancelled=True)],
        }
        for key, text, votes in items
    ]


TICKS = {"count_column": [f"{label}={label}" for label in LABELS]}
TURK = {"text_column": "Input.text", "label_column": ["Answer.tone.label"]}
# name: (suffix, records from items, whether annotators are named, flags)
LAYOUTS = {
    "a row per vote": (
        "csv",
        per_vote(lambda key, text, who, label: {"id": key, "text": text, "annotator": who, "label": label}),
        True,
        {},
    ),
    "one-hot rows": (
        "csv",
        per_vote(
            lambda key, text, who, label: (
                {"ID": key, "Annotator": who, "Text": text} | {own: int(own == label) for own in LABELS}
            )
        ),
        True,
        TICKS,
    ),
    "Mechanical Turk": (
        "csv",
        per_vote(
            lambda key, text, who, label: {
                "HITId": key,
                "WorkerId": who,
                "Input.text": text,
                "Answer.tone.label": label,
            }
        ),
        True,
        TURK,
    ),
    "a column per annotator": (
        "csv",
        each(lambda votes: {f"annotator_{who}": votes.get(f"r{who}", "") for who in range(6)}),
        False,
        {},
    ),
    "a list in a cell": (
        "csv",
        each(lambda votes: {"labels": str(list(votes.values()))}),
        False,
        {"label_cells": "votes"},
    ),
    "slashes beside the majority": (
        "csv",
        each(lambda votes: {"label": majority(votes), "annotator_labels": "/".join(votes.values())}),
        False,
        {},
    ),
    "counts beside the majority": (
        "csv",
        each(
            lambda votes: (
                {"count": len(votes)}
                | {own: [*votes.values()].count(own) for own in LABELS}
                | {"class": majority(votes)}
            )
        ),
        False,
        TICKS,
    ),
    "commas, with the annotators": (
        "json",
        each(lambda votes: {"annotations": ",".join(votes.values()), "annotators": ",".join(votes)}),
        True,
        {},
    ),
    "a map of votes": ("json", each(lambda votes: {"annotations": votes}), True, {}),
    "a map of counts": (
        "json",
        each(lambda votes: {"votes": dict(Counter(votes.values()))}),
        False,
        {"label_cells": "counts"},
    ),
    "user and label": (
        "jsonl",
        each(lambda votes: {"annotations": [{"user": who, "label": label} for who, label in votes.items()]}),
        True,
        {},
    ),
    "tokens and annotators": (
        "json",
        lambda items: {
            key: {
                "post_tokens": text.split(" "),
                "annotators": [{"label": label, "annotator_id": who} for who, label in votes.items()],
            }
            for key, text, votes in items
        },
        True,
        {"text_column": "post_tokens"},
    ),
    "a nested text": (
        "json",
        lambda items: {
            key: {"text": {"context": "earlier", "reply": text}, "annotations": list(votes.values())}
            for key, text, votes in items
        },
        False,
        {"text_column": "text.reply"},
    ),
    "Label Studio": ("json", label_studio, True, {}),
}


def write(path, records):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path
    return (write_csv if path.suffix == ".csv" else write_json)(path, records)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_votes(layout, tmp_path):
    suffix, records, is_named, flags = LAYOUTS[layout]
    for seed in range(12):
        items = random_items(seed, panel=3 if seed % 3 == 0 else None)
        corpus = read_corpus(write(tmp_path / f"votes.{suffix}", records(items)), ReadOptions(**flags))
        assert list(zip(corpus.ids, corpus.texts, strict=True)) == [item[:2] for item in items], seed
        table, found = corpus.votes.where(~corpus.votes.is_verdict & (corpus.votes.count > 0)), Counter()
        for item, who, label, count in zip(table.item, table.annotator, table.label, table.count, strict=True):
            found[item, who if is_named else None, label] += count
        wanted = Counter(
            (item, who if is_named else None, label)
            for item, (_, _, votes) in enumerate(items)
            for who, label in votes.items()
        )
        assert found == wanted, seed


@pytest.mark.parametrize("spelling", ["{}", "{}.0", "{}E+00", "{}.000000e+00"])
def test_counts_in_any_spelling(spelling, tmp_path):
    counts = [(3, 0, 0), (1, 2, 0), (0, 1, 3), (0, 0, 3), (2, 2, 1), (0, 3, 0)]
    titles = ("count", *LABELS, "class")
    rows = [
        {"text": f"post {n}"} | dict(zip(titles, map(spelling.format, (sum(own), *own, n % 3)), strict=True))
        for n, own in enumerate(counts)
    ]
    flags = "--count_column fine=fine rude=rude teasing=teasing total=count"
    [gold] = answered(write_csv(tmp_path / "a.csv", rows), flags).gold.values()
    assert gold.counts.tolist() == list(map(list, counts))
    rows[0]["count"] = "about 3"
    with pytest.raises(SixvotesError, match="line 2: 'about 3'"):
        read_with(write_csv(tmp_path / "a.csv", rows), flags)


@pytest.mark.parametrize("shares", ["0.0 1.0 0.5 0.166666667", "0,0 1,0 0,5 0,166666667", "0 1 5E-01 1.66666667E-01"])
def test_a_lone_column_of_shares_in_any_spelling(shares, tmp_path):
    rows = [{"comment": f"post {n}", "isRude": share} for n, share in enumerate(shares.split())]
    [gold] = read_corpus(write_csv(tmp_path / "a.csv", rows, delimiter=";")).gold.values()
    assert gold.soft[:, 1] == pytest.approx([0, 1, 0.5, 1 / 6])
