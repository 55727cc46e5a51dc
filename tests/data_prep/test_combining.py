"""Random votes, split over files in each way, are read back equal, and the ledger accounts for all of the input."""

import random
import shlex
from collections import Counter

import openpyxl
import pandas as pd
import pytest

from sixvotes import SixvotesError, read_corpus
from sixvotes.data_prep.ledger import total_ledger
from support import answered, offers, write_csv, write_json

PEOPLE = ("ana", "bo", "cy")


def random_votes(seed, labels=("fine", "rude", "teasing")):
    """(id, text, annotator, label). Everybody labels the first post, and the first annotator uses every label."""
    chance = random.Random(seed)
    return [
        (f"p{post}", f"post, number {post}", who, labels[post] if post < len(labels) else chance.choice(labels))
        for post in range(chance.randint(8, 20))
        for who in (PEOPLE if post < len(labels) else sorted(chance.sample(PEOPLE, chance.randint(1, 3))))
    ]


def rows_of(votes, who, *columns):
    rows = [dict(zip(("id", "text", "annotator", "label"), vote, strict=True)) for vote in votes]
    return [{name: row[name] for name in columns} for row in rows if who in (None, row["annotator"])]


def file_per_annotator(*columns):
    return lambda votes, folder: [write_csv(folder / f"{who}.csv", rows_of(votes, who, *columns)) for who in PEOPLE]


def folder_of_annotators(votes, folder):
    file_per_annotator("id", "text", "label")(votes, folder)
    return folder


def sheet_per_annotator(votes, folder):
    book = openpyxl.Workbook()
    book.active.append(["Please label every post."])
    for who in PEOPLE:
        sheet = book.create_sheet(who)
        for row in [("id", "text", "label"), *(row.values() for row in rows_of(votes, who, "id", "text", "label"))]:
            sheet.append(list(row))
    book.save(folder / "votes.xlsx")
    return folder / "votes.xlsx"


def posts_file(votes, folder):
    return write_csv(
        folder / "posts.csv", list({row["id"]: row for row in rows_of(votes, None, "id", "text")}.values())
    )


def own_row_numbers(votes, folder):
    files = []
    for start, who in enumerate(PEOPLE):
        rows = [row | {"id": number} for number, row in enumerate(rows_of(votes, who, "text", "label"), 100 * start)]
        files.append(write_csv(folder / f"{who}.csv", rows))
    return files


def overlapping_batches(votes, folder):
    rows = rows_of(votes, None, "id", "text", "annotator", "label")
    return [write_csv(folder / "first.csv", rows[:15]), write_json(folder / "second.json", rows[7:])]


SPLITTINGS = {
    "a file per annotator": file_per_annotator("id", "text", "label"),
    "the same without ids": file_per_annotator("text", "label"),
    "the same with their names": file_per_annotator("id", "text", "annotator", "label"),
    "a folder": folder_of_annotators,
    "a sheet per annotator": sheet_per_annotator,
    "DataFrames": lambda votes, _: [pd.DataFrame(rows_of(votes, who, "id", "text", "label")) for who in PEOPLE],
    "labels in a second file": lambda votes, folder: [
        write_csv(folder / "labels.csv", rows_of(votes, None, "id", "annotator", "label")),
        posts_file(votes, folder),
    ],
    "a file of labels per annotator": lambda votes, folder: [
        posts_file(votes, folder),
        *file_per_annotator("id", "label")(votes, folder),
    ],
    "overlapping batches": overlapping_batches,
}


NAMES_ANNOTATORS = ("the same with their names", "labels in a second file", "overlapping batches")
FILES = "--annotator_column files"


def counts_by_text(corpus):
    [(name, gold)] = corpus.gold.items()
    cells = (
        (text, *pair)
        for text, row in zip(corpus.texts, gold.counts, strict=True)
        for pair in zip(corpus.tasks[name].classes, row, strict=True)
    )
    return {(text, label): count for text, label, count in cells if count}


@pytest.mark.parametrize("labels", [("fine", "rude", "teasing"), ("NO", "YES")], ids=["inferred", "known"])
@pytest.mark.parametrize("splitting", SPLITTINGS)
def test_every_splitting_gives_the_same_votes(splitting, labels, tmp_path):
    for seed in range(6):
        votes, folder = random_votes(seed, labels), tmp_path / str(seed)
        folder.mkdir()
        sources = SPLITTINGS[splitting](votes, folder)
        corpus = read_corpus(sources) if splitting in NAMES_ANNOTATORS else answered(sources, FILES)
        assert sorted(corpus.texts) == sorted({text for _, text, _, _ in votes})
        assert counts_by_text(corpus) == Counter((text, label) for _, text, _, label in votes)
        assert len(set(corpus.votes.annotator)) == len(PEOPLE) and None not in corpus.votes.annotator
        ledger = total_ledger(corpus)
        [answers] = ledger["answers"].values()
        assert ledger["rows"]["posts"] == len(corpus) and answers["votes"] == len(votes)
        assert sum(ledger["rows"].values()) == sum(file["rows"] for file in corpus.files)
        assert sum(answers.values()) == len(votes) + 8 * (splitting == "overlapping batches")


def test_the_ledger_names_every_row_that_is_no_vote(tmp_path):
    (tmp_path / "tasks.yaml").write_text("tasks: [{name: label, labels: [fine, rude], abstain: unsure}]")
    kinds = ("votes", "votes", "unlabelled", "abstained", "discarded", "repeated")
    for seed in range(20):
        chance, rows, expected = random.Random(seed), [], Counter()
        for key, text, who, label in random_votes(seed, ("fine", "rude")):
            kind = "votes" if key == "p0" else chance.choice(kinds)
            row = {"id": key, "text": text, "annotator": who, "status": "submitted", "label": label}
            row |= {
                "unlabelled": {"label": ""},
                "abstained": {"label": "Unsure"},
                "discarded": {"status": "draft"},
            }.get(kind, {})
            rows += [row, row, dict.fromkeys(row, "")] if kind == "repeated" else [row]
            expected.update(["votes", kind] if kind == "repeated" else [kind])
        chance.shuffle(rows)
        corpus = read_corpus(write_csv(tmp_path / "a.csv", rows), tasks_file=str(tmp_path / "tasks.yaml"))
        ledger = total_ledger(corpus)
        assert ledger["answers"]["label"] == expected and sum(ledger["rows"].values()) == len(rows), seed
        assert corpus.gold["label"].counts.sum() == expected["votes"]


def test_inspect_and_train_tell_the_ledger(cli, tmp_path):
    files = file_per_annotator("id", "text", "label")(random_votes(0, ("NO", "YES")), tmp_path) + FILES.split()
    report = cli("inspect", "--json", "--data", *files).json
    line = f"{report['ledger']['answers']['task1']['votes']} answers for task1"
    assert any("votes in several files" in notice for notice in report["notices"])
    assert line in cli("inspect", "--data", *files).out
    assert line in cli("train", "--config", "majority", "--data", *files, "--output_dir", tmp_path / "run").err


def test_files_that_only_number_their_rows_are_matched_by_text(tmp_path):
    votes = [(key, text, who, label) for key, text, _, label in random_votes(0) for who in PEOPLE]
    votes = list({(key, who): (key, text, who, label) for key, text, who, label in votes}.values())
    assert set(answered(own_row_numbers(votes, tmp_path), f"--id_column none {FILES}").gold["label"].voters) == {3}


def test_ids_that_collide_on_different_texts_are_never_merged(tmp_path):
    files = [write_csv(tmp_path / f"{word}.csv", [{"id": 1, "text": word, "label": "YES"}]) for word in ("one", "two")]
    corpus = read_corpus(files)
    assert corpus.texts == ["one", "two"] and corpus.gold["task1"].voters.tolist() == [1, 1]
    with pytest.raises(SixvotesError, match="two posts have the id 1"):
        read_corpus([*files, write_csv(tmp_path / "more.csv", [{"id": 1, "label": "NO"}])])
    with pytest.raises(SixvotesError, match="several data files"):
        read_corpus(tmp_path)


def test_a_post_stays_in_each_of_its_splits(tmp_path):
    files = [write_csv(tmp_path / f"{split}.csv", [{"text": "ok", "label": "NO"}]) for split in ("train", "test")]
    assert read_corpus(files).splits == ["train", "test"]


def test_one_annotator_cannot_answer_differently_in_two_files(tmp_path):
    rows = [{"id": 1, "text": "a", "annotator": "ana", "label": label} for label in ("NO", "YES")]
    with pytest.raises(SixvotesError, match="'ana' labels the id 1 differently"):
        read_corpus([write_csv(tmp_path / f"{row['label']}.csv", [row]) for row in rows])


def test_a_file_of_majority_labels_is_no_further_annotator(tmp_path):
    votes = write_csv(tmp_path / "votes.csv", [{"id": 1, "text": "a", "votes": "YES|YES|NO"}])
    majority = write_csv(tmp_path / "aggregated.csv", [{"id": 1, "text": "a", "label": "YES"}])
    corpus = answered([votes, majority], f"--gold_file {majority}")
    assert total_ledger(corpus)["answers"]["task1"] == {"votes": 3, "summaries": 1}


def test_an_annotator_may_have_used_one_label_only(tmp_path):
    answers = {"ana": ["NO", "NO", "NO"], "bo": ["NO", "YES", "MAYBE"], "cy": ["MAYBE", "MAYBE", "YES"]}
    rows = {who: [{"text": f"post {n}", "label": label} for n, label in enumerate(answers[who])] for who in answers}
    files = [write_csv(tmp_path / f"{who}.csv", rows[who]) for who in answers]
    corpus = answered(files, "--labels MAYBE NO YES", FILES)
    assert corpus.gold["label"].voters.tolist() == [3, 3, 3]


def test_one_annotators_other_spelling_is_no_second_task(tmp_path):
    spellings = {"ana": ("no", "yes"), "bo": ("N", "Y")}
    rows = {who: [{"text": f"post {n}", "label": pair[n]} for n in (0, 1)] for who, pair in spellings.items()}
    with pytest.raises(SixvotesError, match="Spell them alike"):
        read_corpus([write_csv(tmp_path / f"{who}.csv", rows[who]) for who in rows])


def test_parallel_files_in_a_folder(tmp_path):
    for split, count in (("train", 8), ("val", 6)):
        (tmp_path / f"{split}_text.txt").write_text("".join(f"{split} post {n}\n" for n in range(count)))
        (tmp_path / f"{split}_labels.txt").write_text("0\n1\n" * (count // 2))
    (tmp_path / "mapping.txt").write_text("0\tnot-hate\n1\thate\n")
    corpus = read_corpus(tmp_path)
    assert corpus.splits == ["train"] * 8 + ["dev"] * 6 and corpus.gold["task1"].yes.tolist() == [0, 1] * 7
    (tmp_path / "val_labels.txt").write_text("0\n1\n" * 2)
    with pytest.raises(SixvotesError, match=r"4 labels without ids.*val_text\.txt has 6"):
        read_corpus(tmp_path)


def posts(**columns):
    rows = zip(*columns.values(), strict=True)
    return [{"text": f"this is post {n}", **dict(zip(columns, row, strict=True))} for n, row in enumerate(rows)]


BITS, OTHER_BITS = [0, 1, 1, 0, 1, 0, 0, 0], [0, 1, 0, 0, 1, 0, 1, 0]
SPARSE = [0, 1, "", "", 1, 0, "", 0]
ROWS_PER_POST = [{"id": n // 2, "text": f"post {n // 2}", "label": "abbcaaca"[n]} for n in range(8)]
# The rows, and the right reading.
AMBIGUOUS = {
    "two columns of labels": (posts(label=BITS, final_label=OTHER_BITS), "--label_column final_label"),
    "a vague name": (posts(category=list("abcabcab"), hate=BITS), "--label_column hate"),
    "a word that describes people": (posts(HS_Gender=BITS, HS_Race=OTHER_BITS), "--label_column HS_Gender"),
    "first names": (posts(ana=SPARSE, luz=SPARSE[::-1], eva=[""] * 7 + [1], spam=BITS), "--label_column ana luz eva"),
    "two questions": (
        posts(hate_a1=BITS, hate_a2=BITS, joke_a1=OTHER_BITS, joke_a2=OTHER_BITS),
        "--label_column hate=hate_a1 hate=hate_a2 joke=joke_a1 joke=joke_a2",
    ),
    "a column per label": (posts(toxic=BITS, threat=OTHER_BITS), "--count_column toxic=toxic threat=threat"),
    "a list of ticks": (posts(labels=[[0, bit, 1 - bit] for bit in BITS]), "--label_cells set"),
    "unnamed annotators": (ROWS_PER_POST, "--annotator_column rows"),
    "a row per label": (ROWS_PER_POST, "--annotator_column none"),
    "votes without ids": (
        [{"text": f"post {n // 3}", "judge's code": n % 3, "label": BITS[n % 8]} for n in range(18)],
        shlex.join(["--annotator_column", "judge's code"]),
    ),
    "a column that is named as EXIST's": (
        posts(task_1=["NOT", "HOF"] * 4, task_2=["NONE", "HATE"] * 4),
        "--label_column task_1",
    ),
    "ids of threads": (posts(id=[1] * 8, label=BITS), "--id_column none"),
    "the posts and the labels": (
        [{"what they said": row["text"], "it's rude": row["a"], "b": row["b"]} for row in posts(a=BITS, b=OTHER_BITS)],
        shlex.join(["--text_column", "what they said", "--label_column", "it's rude"]),
    ),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_every_offered_reading_works_and_the_right_one_is_offered(name, cli, tmp_path):
    rows, right = AMBIGUOUS[name]
    inspect = ["inspect", "--json", "--data", write_csv(tmp_path / "a.csv", rows)]
    asked = cli(*inspect)
    asked.refused("Add the flags of the right reading")
    assert right in offers(asked.err)[:3] and len(offers(asked.err)) <= 5
    counted = [line.strip() for line in asked.err.partition("right reading:\n")[2].splitlines()[::2]]
    for counts, flags in zip(counted, offers(asked.err), strict=True):
        assert counts.startswith(f"{cli(*inspect, *shlex.split(flags)).json['items']} posts")


def test_columns_that_disagree_like_different_questions_get_a_word_of_doubt(cli, tmp_path):
    path = write_csv(tmp_path / "a.csv", posts(hate=BITS, joke=BITS[::-1], spam=[1 - bit for bit in BITS]))
    report = cli("inspect", "--json", "--data", path, "--label_column", "hate", "joke", "spam").json
    assert any("--label_column hate=hate joke=joke spam=spam" in notice for notice in report["notices"])


def test_what_describes_the_annotators_is_no_label(cli, tmp_path):
    about = {"ana": ("x", "BA", "left"), "bo": ("y", "MA", "right")}
    titles = ("ethnicity", "study_level", "leaning")
    rows = [
        {"text": f"post {n}", "annotator": who, **dict(zip(titles, about[who], strict=True))}
        for n in range(5)
        for who in about
    ]
    assert cli("inspect", "--json", "--data", write_csv(tmp_path / "a.csv", rows)).json["unlabelled"] == 5


def test_empty_texts_get_a_notice(cli, tmp_path):
    path = write_csv(tmp_path / "a.csv", [{"text": "", "label": label} for label in ("NO", "YES")])
    assert any("all are empty" in notice for notice in cli("inspect", "--json", "--data", path).json["notices"])


def test_a_post_takes_the_split_of_its_labels(tmp_path):
    files = [write_csv(tmp_path / "posts.csv", [{"id": key, "text": key} for key in "ab"])]
    files += [
        write_csv(tmp_path / f"{split}.csv", [{"id": key, "label": "NO"}])
        for key, split in zip("ab", ("train", "test"), strict=True)
    ]
    assert read_corpus(files).splits == ["train", "test"]


def test_later_rows_may_leave_out_the_text_and_the_split():
    first = {"id": 1, "text": "a", "split": "train", "annotator": "auth0|1", "label": "YES"}
    corpus = read_corpus([first, first | {"text": "", "split": "", "annotator": "auth0|2"}])
    assert corpus.texts == ["a"] and corpus.gold["task1"].yes.tolist() == [2]


def test_parallel_files_of_different_questions_are_no_annotators(cli, tmp_path):
    columns = {"text": [f"post {n}" for n in range(8)], "tone": BITS, "spam": OTHER_BITS}
    files = [
        write_csv(tmp_path / f"{title}.csv", [{title: cell} for cell in cells]) for title, cells in columns.items()
    ]
    cli("inspect", "--data", *files).refused("--label_column tone=tone spam=spam")
