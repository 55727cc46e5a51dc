"""Files that a guess would misread in silence. Each is read right, or asks and offers the right reading."""

import json
import shlex

import pytest

from sixvotes import SixvotesError, read_corpus
from sixvotes.data_prep.layouts import cell_syntax
from sixvotes.data_prep.ledger import total_ledger
from sixvotes.data_prep.loading import read_posts
from support import answered, offers, read_with, write_csv, write_json

BITS, OTHER_BITS = [0, 1, 1, 0, 1, 0, 0, 0], [0, 1, 0, 0, 1, 0, 1, 0]
FILES = "--annotator_column files"


def posts(**columns):
    rows = zip(*columns.values(), strict=True)
    return [{"text": f"this is post {n}", **dict(zip(columns, row, strict=True))} for n, row in enumerate(rows)]


def votes(corpus):
    [(name, gold)] = corpus.gold.items()
    return [{label: n for label, n in zip(corpus.tasks[name].classes, row, strict=True) if n} for row in gold.counts]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save(tmp_path):
    def write(name, rows):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write_csv(tmp_path / name, rows)
        return name

    return write


@pytest.mark.parametrize(
    ("title", "train", "test"),
    [
        ("data_split", "train", "test"),
        ("set", "Training", "TestSet"),
        ("fold", "train", "test"),
        ("is_test", 0, 1),
        ("is_holdout", False, True),
        ("usage", "Training", "PublicTest"),
        ("part", "train", "holdout"),
    ],
)
def test_an_unread_column_of_splits_stops_the_reading(title, train, test):
    rows = posts(label=BITS, **{title: [train] * 6 + [test] * 2})
    assert answered(rows, f"--split_column {title}").splits == ["train"] * 6 + ["test"] * 2
    assert set(read_corpus(rows, split_column="none").splits) == {""}


@pytest.mark.parametrize("title", ["split", "partition"])
@pytest.mark.parametrize("names", [["tr", "te"], ["train", "te"]], ids=str)
def test_a_split_with_unknown_names_stops_the_reading(title, names):
    rows = posts(label=BITS, **{title: names * 4})
    assert set(answered(rows, "--split_column none").splits) == {""}
    with pytest.raises(SixvotesError, match=f"'{title}'.*Rename"):
        read_corpus(rows)
    assert set(read_corpus(posts(label=BITS, **{title: [1, 2] * 4})).splits) == {""}


def test_splits_without_vowels():
    assert read_corpus(posts(label=[0, 1, 0], partition=["trn", "val", "tst"])).splits == ["train", "dev", "test"]


def test_a_test_file_stays_held_out_when_its_column_of_splits_is_ignored(save):
    path = save("test.csv", posts(label=BITS, split=["a", "b"] * 4))
    assert set(read_corpus(path, split_column="none").splits) == {"test"}


@pytest.mark.parametrize(
    ("name", "split"), [("testset.csv", "test"), ("TestData.csv", "test"), ("evaluation/a.csv", "dev")]
)
def test_held_out_files_are_known_by_their_names(name, split, save):
    save(f"data/{name}", posts(label=BITS)[6:])
    save("data/posts.csv", posts(label=BITS)[:6])
    assert sorted(read_corpus("data").splits) == [""] * 6 + [split] * 2
    assert set(read_corpus(save("contest_latest.csv", posts(label=BITS))).splits) == {""}


@pytest.mark.parametrize(("data", "queue"), [("posts.csv", "eval_queue.csv"), ("train.csv", "queue.csv")])
def test_a_list_from_review_is_no_split(data, queue, save):
    files = [save(f"data/{data}", posts(label=BITS))]
    files.append(save(f"data/{queue}", [{"text": "a new post", "review_task": "task1", "reviewed_label": "YES"}]))
    for sources in ("data", files):
        corpus = read_corpus(sources)
        assert len(corpus) == 9 and "dev" not in corpus.splits


@pytest.mark.parametrize("name", ["luz.csv", "rachel_gold.csv"])
def test_no_file_outranks_another_unasked(name, save):
    files = [save("votes.csv", posts(id="ab", votes=["1|1|1", "0|0|0"]))]
    files.append(save(name, [{"id": "a", "label": 0}, {"id": "b", "label": 0}]))
    corpus = answered(files, FILES)
    assert votes(corpus) == [{"NO": 1, "YES": 3}, {"NO": 4}] and corpus.gold["task1"].hard[0, 1]
    corpus = answered(files, f"--gold_file {name}")
    assert votes(corpus) == [{"YES": 3}, {"NO": 3}] and corpus.gold["task1"].hard[0, 0]


@pytest.mark.parametrize(
    ("third", "answer"),
    [
        ("final_decisions.csv", f"--gold_file final_decisions.csv {FILES}"),
        ("ana (1).csv", "--annotator_file ana=ana.csv bo=bo.csv 'ana=ana (1).csv'"),
        ("Ana_batch2.csv", "--annotator_file ana=ana.csv bo=bo.csv ana=Ana_batch2.csv"),
    ],
)
def test_a_further_file_is_no_further_annotator_unasked(third, answer, save):
    files = [save(name, posts(label=bits)) for name, bits in [("ana.csv", BITS), ("bo.csv", OTHER_BITS), (third, BITS)]]
    corpus = answered(files, answer)
    assert set(corpus.gold["task1"].voters) == {2} and set(corpus.votes.annotator) - {None} == {"ana", "bo"}


def test_a_file_that_a_flag_names_must_be_read(save):
    with pytest.raises(SixvotesError, match="is not among the files"):
        read_corpus(save("a.csv", posts(label=BITS)), gold_file="gold.csv")


def test_a_gold_file_may_belong_to_the_data_or_to_the_validation_set(cli, save):
    data = [save(name, posts(label=BITS)) for name in ("a.csv", "a_final.csv")]
    rows = [row | {"text": f"another {row['text']}"} for row in posts(label=BITS)]
    held_out = [save(name, rows) for name in ("b.csv", "b_final.csv")]
    flags = ["--data", *data, "--validation", *held_out, "--gold_file", data[1], held_out[1]]
    assert cli("train", "--config", "majority", "--output_dir", "run", *flags).status == 0


def test_numbered_annotators_files_need_no_flag(save):
    corpus = read_corpus([save(f"annotator_{n}.csv", posts(label=BITS)) for n in (1, 2)])
    assert set(corpus.gold["task1"].voters) == {2}


def test_shards_are_one_file(save):
    for shard in (0, 1):
        save(f"data/train-0000{shard}-of-00002.csv", posts(label=BITS))
    assert len(read_corpus("data")) == 16


def test_letter_case_makes_no_further_annotator():
    rows = [{"text": "a", "annotator": who, "label": 1} for who in ("Ana", "ana ", "bo")]
    for sources in (rows, [rows[:1], rows[1:]]):
        assert sorted(read_corpus(sources).votes.annotator) == ["Ana", "bo"]


def test_shares_stay_shares_unless_a_total_is_given():
    rows = posts(label=[0, 1, 0.5, 0.75])
    gold = read_corpus(rows).gold["task1"]
    assert gold.voters.tolist() == [1] * 4 and gold.soft[:, 1].tolist() == [0, 1, 0.5, 0.75]
    assert gold.hard[:, 1].tolist() == [False, True, False, True] and gold.difficulty.tolist() == [0, 0, 2, 1]
    assert votes(read_corpus(rows, count_column=["YES=label", "total=4"]))[3] == {"NO": 1, "YES": 3}
    assert votes(read_corpus(rows, abstain=["0.5", "0.75"])) == [{"NO": 1}, {"YES": 1}, {}, {}]


@pytest.mark.parametrize(
    ("ayes", "noes", "first"),
    [("1,000", "0", 1000), ("1.000", "0", 1000), ("1 000", "0", 1000), ("1,000", "0,000", 1), ("1.000", "0.000", 1)],
)
def test_digit_groups_in_counts(ayes, noes, first):
    assert votes(read_corpus(posts(yes_votes=[ayes, "2"], no_votes=[noes, "3"])))[0] == {"YES": first}


@pytest.mark.parametrize("machine", ["prediction", "pred", "label"])
def test_a_machines_column_is_not_learnt_unasked(machine):
    answered(posts(**{machine: BITS}, human=OTHER_BITS), "--label_column human")


@pytest.mark.parametrize(
    ("cells", "answer"),
    [
        (["['a', 'a']", "['a', 'b']", "['b']"], "--label_cells set"),
        (["a;a", "a;b", "b"], "--label_cells set"),
        (["a", "a, b", "b"], "--label_separator , --label_cells set"),
        (["a", "a+b", "b"], "--label_separator + --label_cells set"),
    ],
)
def test_whether_a_list_is_votes_or_a_set_is_asked(cells, answer):
    corpus = answered(posts(label=cells), answer)
    assert votes(corpus) == [{"a": 1}, {"a": 1, "b": 1}, {"b": 1}] and set(corpus.gold["label"].voters) == {1}


def test_words_that_call_a_1_harmless_object():
    answered(posts(label=BITS, label_text=[("hate", "not hate")[bit] for bit in BITS]), "--label_column label_text")
    assert "task1" in read_corpus(posts(label=BITS, label_text=[("not hate", "hate")[bit] for bit in BITS])).gold


def test_other_peoples_labels_in_another_spelling_object():
    answered(posts(label=[("NO", "YES")[bit] for bit in BITS], human_label=OTHER_BITS), "--label_column human_label")


def test_a_label_beside_a_number_of_annotators_may_be_a_count():
    rows = posts(sexist=BITS, n_annotators=[3] * 8)
    assert votes(answered(rows, "--label_column sexist"))[1] == {"YES": 1}
    assert votes(answered(rows, "--count_column YES=sexist total=n_annotators"))[1] == {"NO": 2, "YES": 1}


@pytest.mark.parametrize("cells", [["25%", "100%"], ["0,25", "1"], [[0.75, 0.25], [0.0, 1.0]]], ids=str)
def test_shares_in_other_spellings(cells):
    assert votes(read_corpus(posts(soft_label=cells, n=[7, 8]))) == [{"NO": 0.75, "YES": 0.25}, {"YES": 1}]


def test_two_numbers_in_a_cell_are_no_class():
    corpus = answered(posts(label=["3, 5", "3", "1"]), "--label_separator , --label_cells set")
    assert votes(corpus) == [{"3": 1, "5": 1}, {"3": 1}, {"1": 1}]


def test_a_blank_among_sets_is_a_vote_only_if_declared():
    rows = posts(labels=["x;y", "", "y"])
    assert votes(answered(rows, "--label_cells set"))[1] == {}
    assert votes(answered(rows, "--label_cells set_or_none"))[1] == {"NO": 1}


def test_numbers_by_name_are_counts_or_votes_as_declared():
    rows = posts(votes=[{"ana": 1, "luz": 0}, {"ana": 1, "luz": 1}])
    corpus = answered(rows, "--label_cells votes")
    assert votes(corpus) == [{"NO": 1, "YES": 1}, {"YES": 2}] and set(corpus.votes.annotator) == {"ana", "luz"}


def test_a_stray_label_is_asked_about_however_common_it_is():
    assert votes(answered(posts(label=["yes", "no", "maybe", "maybe"]), "--abstain maybe"))[2] == {}


@pytest.mark.parametrize("codes", [[-99], [-1], [9], [999], [8, 9], [98, 99], [-9, 77]], ids=str)
@pytest.mark.parametrize("repeats", [1, 20])
def test_a_number_off_the_scale_is_asked_about(codes, repeats):
    rows = posts(label=[1, 2, 4, 5, *codes * repeats])
    corpus = answered(rows, f"--abstain {' '.join(map(str, codes))}")
    assert corpus.tasks["label"].labels == ("1", "2", "4", "5") and corpus.gold["label"].voters.sum() == 4
    labels = list(map(str, [1, 2, 4, 5, *codes]))
    assert list(read_corpus(rows, labels=labels).tasks["label"].labels) == labels


@pytest.mark.parametrize(("top", "code"), [(5, 0), (5, 6), (7, 0), (7, 8)])
def test_a_number_beside_a_usual_scale_must_be_declared(top, code):
    ratings = list(map(str, range(1, top + 1)))
    rows = posts(label=[*ratings, code])
    assert list(answered(rows, f"--abstain {code}").tasks["label"].labels) == ratings
    assert len(answered(rows, f"--labels {' '.join(sorted([*ratings, str(code)]))}").tasks["label"].labels) == top + 1
    with_two_codes = answered(posts(label=[*ratings, code, -99]), f"--abstain -99 {code}")
    assert list(with_two_codes.tasks["label"].labels) == ratings


@pytest.mark.parametrize(
    "scale", [[1, 2, 5], [-2, -1, 1, 2], [-3, -2, -1, 0, 1], [0, 25, 50, 100], [1, 3, 5, 7, 9], range(11)], ids=str
)
def test_a_scale_may_have_gaps_and_negative_ratings(scale):
    assert len(read_corpus(posts(label=scale)).tasks["label"].labels) == len(scale)


@pytest.mark.parametrize(("post", "person"), [("item", "participant"), ("stimulus", "who")])
def test_ids_and_annotators_are_not_offered_as_labels(post, person):
    rows = []
    for row in posts(**{post: range(8)}, response=BITS):
        rows += [{person: name, **row} for name in ("ana", "bo", "cy")]
    offered = offers(read_corpus(rows).question())
    assert offered[0] == f"--label_column response --annotator_column {person}"
    assert {offer.split()[1] for offer in offered} <= {"response", "none"}


@pytest.mark.parametrize(
    ("first", "second"), [([11, 12, 13, 11] * 2, [12, 13, 11, 12] * 2), (["ana"] * 8, ["bo"] * 8)], ids=["ids", "fixed"]
)
def test_annotators_names_beside_their_labels_are_not_offered(first, second):
    with pytest.raises(SixvotesError) as asked:
        read_corpus(posts(annotator_1=first, label_1=BITS, annotator_2=second, label_2=OTHER_BITS))
    offered = offers(asked.value)
    assert offered[0] == "--label_column label_1 label_2" and "annotator" not in str(offered)


def test_a_second_coder_is_offered_beside_the_label():
    rows = posts(label=BITS, label_second_coder=[*OTHER_BITS[:4], "", "", "", ""])
    assert answered(rows, "--label_column label label_second_coder").gold["task1"].voters.sum() == 12


def test_a_new_syntax_of_cells_names_its_annotators(monkeypatch):
    def split(text, separator):
        return dict(part.split("=") for part in text.split(";")) if "=" in text else text

    monkeypatch.setattr(cell_syntax, "_split", split)
    assert list(read_corpus(posts(votes=["ana=YES;bo=NO", "bo=NO"])).votes.annotator) == ["ana", "bo", "bo"]


def test_named_votes_may_begin_late_in_a_file():
    assert list(read_corpus(posts(votes=[""] * 100 + ['{"ana": "YES"}'])).votes.annotator) == ["ana"]


def test_doccano_lists_posts_that_a_member_never_opened(tmp_path):
    for who, labels in {"ana": [["x", "y"], ["y"]], "admin": [[], []], "bo": [["x"], []]}.items():
        lines = [json.dumps(row) for row in posts(id=[1, 2], label=labels, Comments=[[], []])]
        (tmp_path / f"{who}.jsonl").write_text("\n".join(lines))
    assert votes(read_corpus(tmp_path)) == [{"x": 2, "y": 1}, {"y": 1}]


@pytest.mark.parametrize("statuses", [("IP Address", "Survey Preview", "Spam"), ("0", "1", "8")])
def test_qualtrics_previews_and_spam_are_no_votes(statuses, save):
    titles = ("ResponseId", "Status", "text", "label")
    wording = ("Response ID", "Response Type", "The post", "Is it sexist?")
    rows = [wording, [json.dumps({"ImportId": title}) for title in titles]]
    rows += [(f"R_{n}", status, f"post {n}", "Yes") for n, status in enumerate(statuses)]
    corpus = read_corpus(save("survey.csv", [dict(zip(titles, row, strict=True)) for row in rows]))
    assert total_ledger(corpus)["answers"]["task1"] == {"votes": 1, "discarded": 2}


@pytest.mark.parametrize("units", [("", "-"), ("", "0/1"), ("(free text)", "(0 or 1)"), ("[string]", "[int]")])
def test_a_row_of_units_is_no_post(units, save):
    with pytest.raises(SixvotesError, match="line 2 seems to give the columns' units"):
        read_corpus(save("a.csv", [dict(zip(("text", "label"), units, strict=True)), *posts(label=BITS)]))


def test_context_that_goes_on_in_further_rows(save):
    rows = posts(id=[1, 2], parent=["first", "other"], label=[0, 1])
    rows.insert(1, dict.fromkeys(rows[0], "") | {"parent": "second"})
    corpus = read_corpus(save("a.csv", rows), context_column="parent")
    assert [post.context["parent"] for post in corpus.posts] == ["first\nsecond", "other"]
    assert total_ledger(corpus)["rows"] == {"posts": 2, "further_rows": 1}
    assert read_posts("a.csv").ids == ["1", "2"]


def test_a_file_for_each_label_in_each_split(save):
    for name in ("train_rude", "train_fine", "test_rude"):
        save(f"data/{name}.csv", [{"text": name}])
    corpus = answered("data", "--label_column files")
    assert votes(corpus) == [{"fine": 1}, {"rude": 1}, {"rude": 1}] and corpus.splits == ["train", "train", "test"]


def test_of_a_table_without_a_header_only_a_plain_pair_is_read(tmp_path):
    (tmp_path / "a.csv").write_text("".join(f"this is post {n},{bit}\n" for n, bit in enumerate(BITS)))
    assert len(read_corpus("a.csv").gold["task1"].voters) == 8
    (tmp_path / "b.csv").write_text("".join(f"{n},this is post {n},{bit}\n" for n, bit in enumerate(BITS)))
    answered("b.csv", "--text_column column_2 --label_column column_3")


def test_the_question_about_a_wide_table_shows_its_columns_and_five_readings():
    wide = {f"question {letter}": BITS[n:] + BITS[:n] for n, letter in enumerate("abcdefghijklmnopqrstuvwx")}
    asked = read_corpus(posts(**wide)).question()
    assert "--label_column names" in asked and "'question x': '0', '1'" in asked and len(offers(asked)) == 5


@pytest.mark.parametrize(
    "rows",
    [posts(votes=["1/1/0", "0/0/0"]), posts(yes=[1, 2], n=[3, 3]), posts(rater_1=BITS, rater_2=BITS, id=range(8))],
)
def test_the_plan_that_inspect_prints_gives_the_same_votes(rows, cli, tmp_path):
    path = write_json(tmp_path / "a.json", rows)
    [file] = cli("inspect", "--json", "--data", path).json["files"]
    assert file["plan"] in cli("inspect", "--data", path).out and shlex.split(file["plan"])
    assert read_with(path, file["plan"]).fingerprint() == read_corpus(path).fingerprint()


def test_exists_own_name_for_a_task(cli, tmp_path):
    result = cli("train", "--config", "majority", "--tasks", "task1_2", "--output_dir", tmp_path / "run")
    assert "task2" in result.json["tasks"] and "task3" not in result.json["tasks"]


@pytest.mark.parametrize("cell", ["[1, 0, 1]", "1|0|1", "1\n0\n1", "c(1, 0, 1)", "array([1, 0, 1])"])
def test_votes_win_over_one_label_in_every_syntax(cell):
    rows = posts(label=[1, 1], labels=[cell, cell])
    assert votes(read_corpus(rows, label_cells="votes")) == [{"NO": 1, "YES": 2}] * 2
