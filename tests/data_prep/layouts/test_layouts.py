"""The same votes in every layout."""

import numpy as np
import pytest

from sixvotes import ReadOptions, SixvotesError, read_corpus
from support import (
    EXIST,
    VOTE_KEYS,
    gold_of,
    hard_values,
    run_rows,
    simulated_records,
    soft_values,
    write_csv,
    write_json,
)

RECORDS = simulated_records(40, 0, unknown=0.04)
IDS = [record["id_EXIST"] for record in RECORDS]
GOLD = {name: gold_of(EXIST[name], [record[key] for record in RECORDS]) for name, key in VOTE_KEYS.items()}
POSTS = [{"id": record["id_EXIST"], "text": record["tweet"]} for record in RECORDS]


def answer(record, task, voter):
    vote = record[VOTE_KEYS[task]][voter]
    return ";".join(vote) if isinstance(vote, list) else vote


def each(columns):
    return [post | columns(row, record) for row, (post, record) in enumerate(zip(POSTS, RECORDS, strict=True))]


def counts(row, task):
    return dict(zip(EXIST[task].classes, map(int, GOLD[task].counts[row]), strict=True))


def per_annotator(blank=lambda vote: vote):
    return [
        post | {"annotator": f"a{voter}"} | {task: blank(answer(record, task, voter)) for task in EXIST}
        for voter in range(6)
        for post, record in zip(POSTS, RECORDS, strict=True)
    ]


ALL_TASKS = {
    "a row per annotator": per_annotator(),
    "children blank after a NO": per_annotator(lambda vote: "" if vote in ("-", "UNKNOWN") else vote),
    "a column per annotator": each(
        lambda _, r: {f"{t}_annotator{v + 1}": answer(r, t, v) for t in EXIST for v in range(6)}
    ),
    "joined in a cell": each(lambda _, r: {t: "|".join(answer(r, t, v) for v in range(6)) for t in EXIST}),
    "memes 2024": each(lambda _, r: {f"labels_task{n + 4}": r[key] for n, key in enumerate(VOTE_KEYS.values())}),
    "derived columns and two ids": each(
        lambda row, r: {**r, "id": row, "task1": "NO", "label": "NO", "task1_YES": 0.5, "task1_NO": 0.5}
    ),
}
TASK1 = {
    "annotator columns": (each(lambda _, r: {f"Rater {v + 1}": answer(r, "task1", v) for v in range(6)}), {}),
    "numbered columns": (each(lambda _, r: {f"task1_{v + 1}": answer(r, "task1", v) for v in range(6)}), {}),
    "ones and zeros": (each(lambda _, r: {"votes": [int(v == "YES") for v in r["labels_task1_1"]]}), {}),
    "count columns": (each(lambda row, _: {f"{k.lower()}_votes": n for k, n in counts(row, "task1").items()}), {}),
    "counts beside a majority": (each(lambda row, _: {"label": "NO", **counts(row, "task1")}), {}),
    "a count and a total": (each(lambda row, _: {"n_yes": counts(row, "task1")["YES"], "n_annotators": 6}), {}),
    "counts in a cell": (each(lambda row, _: {"votes": counts(row, "task1")}), {}),
    "keyed by annotator": (
        each(lambda _, r: {"annotations": dict(zip("uvwxyz", r["labels_task1_1"], strict=True))}),
        {},
    ),
    "a share and a total": (each(lambda row, _: {"soft_label": GOLD["task1"].soft[row, 1], "n_votes": 6}), {}),
    "named columns": (
        each(lambda _, r: {name: answer(r, "task1", v) for v, name in enumerate("uvwxyz")}),
        {"label_column": list("uvwxyz")},
    ),
    "named counts": (
        each(lambda row, _: dict(zip(("noes", "ayes"), counts(row, "task1").values(), strict=True))),
        {"count_column": ["YES=ayes", "NO=noes"]},
    ),
    "named annotator": (
        [{"text": row["text"], "who": row["annotator"], "says": row["task1"]} for row in per_annotator()],
        {"annotator_column": "who", "label_column": ["says"], "positive_label": "YES"},
    ),
}


def assert_same_gold(corpus, tasks, hard=True):
    assert list(corpus.gold) == list(tasks)
    for name in tasks:
        assert corpus.gold[name].soft == pytest.approx(GOLD[name].soft)
        assert np.array_equal(corpus.gold[name].difficulty, GOLD[name].difficulty)
        assert not hard or np.array_equal(corpus.gold[name].hard, GOLD[name].hard)


@pytest.mark.parametrize("write", [write_csv, write_json])
@pytest.mark.parametrize("layout", ALL_TASKS)
def test_all_tasks(layout, write, tmp_path):
    corpus = read_corpus(write(tmp_path / write.__name__.replace("_", "."), ALL_TASKS[layout]))
    assert corpus.ids == IDS
    assert_same_gold(corpus, EXIST)


@pytest.mark.parametrize("layout", TASK1)
def test_one_task(layout, tmp_path):
    rows, options = TASK1[layout]
    assert_same_gold(read_corpus(write_csv(tmp_path / "posts.csv", rows), ReadOptions(**options)), ["task1"])


def test_counts_for_every_task(tmp_path):
    rows = each(lambda row, _: {f"{task}_{label}": n for task in EXIST for label, n in counts(row, task).items()})
    for row, unknown in zip(rows, GOLD["task3"].unknown, strict=True):
        row["task3_UNKNOWN"] = int(unknown)
    # Counts do not say who voted first, which settles a 3-3 tie in task 2.
    assert_same_gold(read_corpus(write_csv(tmp_path / "posts.csv", rows)), EXIST, hard=False)


@pytest.mark.parametrize("kinds", [["hard"], ["soft"], ["hard", "soft"]])
def test_separate_gold_files(kinds, tmp_path):
    files = [write_csv(tmp_path / "posts.csv", POSTS)]
    for name, task in EXIST.items():
        values = {"hard": hard_values(GOLD[name].hard, task.scheme), "soft": soft_values(GOLD[name].soft, task.scheme)}
        files += [write_json(tmp_path / f"{name}{kind}.json", run_rows(IDS, values[kind])[::-1]) for kind in kinds]
    corpus = read_corpus(files)
    for name, gold in GOLD.items():
        assert "hard" not in kinds or np.array_equal(corpus.gold[name].hard, gold.hard)
        assert corpus.gold[name].soft == pytest.approx(gold.soft if "soft" in kinds else gold.hard.astype(float))
    assert np.array_equal(corpus.gold["task1"].hard, GOLD["task1"].hard)


def test_gold_files_for_two_halves_add_up(tmp_path):
    scheme, files = EXIST["task1"].scheme, [write_csv(tmp_path / "posts.csv", POSTS)]
    for values in (hard_values(GOLD["task1"].hard, scheme), soft_values(GOLD["task1"].soft, scheme)):
        for half in (slice(20), slice(20, None)):
            files.append(write_json(tmp_path / f"{len(files)}.json", run_rows(IDS[half], values[half])))
    assert_same_gold(read_corpus(files), ["task1"])


def test_a_label_flag_passes_over_an_unlabelled_file(tmp_path):
    files = [
        write_csv(tmp_path / "a.csv", [post | {"says": "NO"} for post in POSTS]),
        write_csv(tmp_path / "b.csv", POSTS),
    ]
    assert read_corpus(files, ReadOptions(label_column=["says"])).labelled.sum() == len(POSTS)
    with pytest.raises(SixvotesError, match="no column 'said'"):
        read_corpus(files, ReadOptions(label_column=["said"]))


def test_a_2023_gold_file(tmp_path):
    shares = soft_values(GOLD["task1"].soft, EXIST["task1"].scheme)
    gold = write_json(tmp_path / "gold.json", {key: {"soft_label": own} for key, own in zip(IDS, shares, strict=True)})
    assert_same_gold(read_corpus([write_csv(tmp_path / "posts.csv", POSTS), gold]), ["task1"])


def labels_of(text, tmp_path, **options):
    (tmp_path / "posts.csv").write_text(text)
    corpus = read_corpus(tmp_path / "posts.csv", ReadOptions(**options))
    return {name: hard_values(gold.hard, corpus.tasks[name].scheme) for name, gold in corpus.gold.items()}


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("id,text,label\n1,a,YES\n2,b,no\n3,c,\n", {"task1": ["YES", "NO", None]}),
        ('"tweet","final_label"\n"a","1"\n"b","0"\n', {"task1": ["YES", "NO"]}),
        ("text,label\na,DIRECT\nb,NO\n", {"task2": ["DIRECT", "NO"]}),
        (
            "text,task3\na,\"['OBJECTIFICATION', 'SEXUAL-VIOLENCE']\"\nb,[]\n",
            {"task3": [["OBJECTIFICATION", "SEXUAL-VIOLENCE"], ["NO"]]},
        ),
        ("text,label\na,spam\nb,Ham\nc,ham\nd,news\n", {"label": ["spam", "Ham", "Ham", "news"]}),
        ("text,label\na,0\nb,1\nc,2\nd,2\n", {"label": ["0", "1", "2", "2"]}),
        ("text,labels\na,\"[['x', 'y'], ['x']]\"\nb,\"[[], []]\"\n", {"labels": [["x", "y"], ["NO"]]}),
        ("text,votes\na,toxic|ok|ok\nb,toxic|toxic|ok\n", {"votes": ["ok", "toxic"]}),
        ("text,votes,n_annotators\na,3,5\nb,2,5\n", {"task1": ["YES", "NO"]}),
        ("text,label\na,0.9\nb,1e-05\n", {"task1": ["YES", "NO"]}),
        ("id,PostId,text,WorkerId,label\n1,p,a,x,yes\n2,p,a,y,yes\n3,q,b,x,no\n", {"task1": ["YES", "NO"]}),
        ("text,kind,label\na,reply,YES\nb,post,NO\n", {"task1": ["YES", "NO"]}),
        (
            "test_case\tid\tsource\tlanguage\ttext\ttask1\ttask2\n"
            "EXIST2021\t000001\ttwitter\ten\ta\tsexist\tobjectification\n"
            "EXIST2021\t000002\tgab\tes\tb\tnon-sexist\tnon-sexist\n",
            {"task1": ["YES", "NO"], "task3": [["OBJECTIFICATION"], ["NO"]]},
        ),
        (
            "rewire_id,text,label_sexist,label_category,label_vector\nx,a,not sexist,none,none\n"
            'y,b,sexist,"1. threats, plans to harm and incitement",1.1 threats of harm\n',
            {
                "a": ["NO", "YES"],
                "b": ["NO", "1. threats, plans to harm and incitement"],
                "c": ["NO", "1.1 threats of harm"],
            },
        ),
    ],
)
def test_one_hard_label(text, labels, tmp_path):
    assert labels_of(text, tmp_path) == labels


def test_a_typing_error_is_not_a_new_class(tmp_path):
    with pytest.raises(SixvotesError, match="line 5: the label 'YSE'"):
        labels_of("text,label\na,YES\nb,NO\nc,NO\nd,YSE\n", tmp_path)


@pytest.mark.parametrize(
    ("labels", "positive"),
    [("hate normal", "hate"), ("cat dog dog", "dog"), ("dog cat cat", "dog"), ("racist non-racist", "racist")],
)
def test_the_positive_of_two_inferred_labels(labels, positive, tmp_path):
    corpus = read_corpus(write_csv(tmp_path / "a.csv", [{"text": "a", "label": label} for label in labels.split()]))
    assert corpus.tasks["label"].classes[1] == positive


def test_gold_files_that_disagree_are_refused(tmp_path):
    files = [write_csv(tmp_path / f"gold_{label}.csv", [{"id": IDS[0], "label": label}]) for label in ("NO", "YES")]
    with pytest.raises(SixvotesError, match="other labels"):
        read_corpus([write_csv(tmp_path / "posts.csv", POSTS), *files], gold_file=list(map(str, files)))


def test_videos_have_their_own_labels_and_rule(tmp_path):
    item = {"text": "a", "labels_task3_1": ["YES", "YES"], "labels_task3_2": ["DIRECT", "JUDGEMENTAL"]}
    corpus = read_corpus(write_json(tmp_path / "videos.json", {"1": item}))
    assert corpus.tasks["task2"].classes == ("NO", "DIRECT", "JUDGEMENTAL")
    assert corpus.gold["task1"].has_hard[0] and not corpus.gold["task2"].has_hard[0]


def test_an_annotator_cannot_vote_twice(tmp_path):
    with pytest.raises(SixvotesError, match="twice"):
        labels_of("id,text,annotator,label\n1,a,x,YES\n1,a,x,NO\n", tmp_path)


def test_annotator_groups_in_lists_and_in_rows(tmp_path):
    listed = write_json(tmp_path / "a.json", [record | {"gender_annotators": list("FFFMMM")} for record in RECORDS])
    rows = write_csv(tmp_path / "b.csv", [row | {"Gender": "FM"[row["annotator"] > "a2"]} for row in per_annotator()])
    expected = [[record["labels_task1_1"][:3].count("YES"), 3] for record in RECORDS]
    for path in (listed, rows):
        assert read_corpus(path, annotator_groups=["gender"]).groups["task1"]["gender=F"].tolist() == expected


def test_as_a_dataset(tmp_path):
    item = {"tweet": "a", "labels_task1": ["YES"] * 4 + ["NO"] * 2}
    row = read_corpus(write_json(tmp_path / "a.json", {"01": item})).to_dataset()[0]
    assert (row["id"], row["task1_hard"], row["task1_difficulty"]) == ("01", "YES", "medium")
    assert (row["task1_votes"], row["task1_soft"]["YES"]) == ({"NO": 2, "YES": 4}, 4 / 6)
