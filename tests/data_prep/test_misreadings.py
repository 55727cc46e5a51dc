import openpyxl
import pytest

from sixvotes import SixvotesError, load_predictor, read_corpus
from support import write_csv, write_json


@pytest.mark.parametrize("labels", [("N", "Y"), ("nontoxic", "toxic"), ("not sexist", "sexist"), ("no_hate", "hate")])
def test_the_harmless_label_is_no(labels, table):
    [gold] = read_corpus(table(labels=labels[::-1], count=5)).gold.values()  # the harmless one is the rarer
    assert gold.counts[:2].tolist() == [[0, 1], [1, 0]]


def test_positive_label_chooses_yes(cli, table):
    data = table(labels=("cat", "dog"), count=3)
    for label in ("cat", "dog"):
        assert read_corpus(data, positive_label=label).tasks["label"].classes[1] == label
        assert f"stands for YES, is '{label}'" in cli("inspect", "--data", data, "--positive_label", label).out
    cli("inspect", "--data", data, "--positive_label", "bird").refused("cat and dog")


def test_one_hot_columns_are_no_annotators(cli, tmp_path):
    ticks = [{"text": f"post {n}", **{f"label_{k + 1}": int(n % 3 == k) for k in range(3)}} for n in range(12)]
    cli("inspect", "--data", write_csv(tmp_path / "a.csv", ticks)).refused("--count_column", "--label_column")


def test_shares_invent_no_panel(tmp_path):
    shares = [{"text": f"post {share}", "label": share} for share in (0.99, 0.97, 0.04)]
    [gold] = read_corpus(write_csv(tmp_path / "a.csv", shares)).gold.values()
    assert gold.soft[:, 1] == pytest.approx([0.99, 0.97, 0.04]) and gold.voters.tolist() == [1, 1, 1]


@pytest.mark.parametrize("word", ["comment", "post"])
def test_a_post_is_no_header(word, cli, model, tmp_path):
    (path := tmp_path / "posts.csv").write_text(f"first of all\nthe second\n{word}\nthe last\n")
    result = cli("predict", "--model", model, "--input", path)
    assert len(result.lines) == 4 if result.status == 0 else "header" in result.err


def test_a_group_is_its_own_column(cli, train, tmp_path):
    votes = [
        {"id": n, "text": f"post {n}", "annotator": who, "annotators group": group, "label": ("NO", "YES")[n % 2]}
        for n in range(20)
        for who, group in (("a", "old"), ("b", "old"), ("c", "young"))
    ]
    assert train("--annotator_groups", "annotators group", data=write_csv(tmp_path / "b.csv", votes)).status == 0
    answer = cli("predict", "--model", tmp_path / "run", "--text", "a").out
    assert "=old" in answer and "=young" in answer and "=a" not in answer


@pytest.mark.parametrize("given", [{"a": "text", "b": "text"}, {"text": ["one", "two"]}], ids=str)
def test_a_dict_is_one_post(given, model):
    with pytest.raises(SixvotesError):
        load_predictor(model).predict(given)


@pytest.mark.parametrize(
    "again", ["id,text,label", "ID, Text,Label", "\ufeffid,text,label", '\ufeff"id","text","label"']
)
def test_a_second_header_is_no_post(again, tmp_path):
    (tmp_path / "a.csv").write_text(f"id,text,label\n1,a b,cat\n{again}\n2,c d,dog\n", encoding="utf-8")
    with pytest.raises(SixvotesError, match="line 3 repeats the header"):
        read_corpus(tmp_path / "a.csv")


def test_a_period_makes_no_further_label():
    rows = [{"text": f"post {n}", "labels": cell} for n, cell in enumerate(["joke;scorn", "scorn", "joke;scorn."])]
    with pytest.raises(SixvotesError, match=r"item 3: the label 'scorn\.' is nearly the same as 'scorn'"):
        read_corpus(rows, label_cells="set")


def test_an_end_of_halves_that_are_ratings_can_mean_harm():
    rows = [{"text": f"post {n // 3}", "annotator": n % 3, "label": (0, 0.5, 1, 0, 0, 0)[n]} for n in range(6)]
    assert read_corpus(rows, labels=["0", "0.5", "1"], positive_label="1").tasks["label"].harmless == "0"


def test_a_word_that_usually_means_no_may_be_declared_no_vote():
    rows = [{"text": f"post {n}", "label": label} for n, label in enumerate(["yes", "no", "none"])]
    assert read_corpus(rows, abstain="none").gold["task1"].voters.tolist() == [1, 1, 0]


def test_two_fields_of_one_record_stay_two_columns():
    rows = [{"text": "a", "verdict": "YES", "Verdict": "NO"}, {"Text": "b", "verdict": "YES", "Verdict": "NO"}]
    corpus = read_corpus(rows, label_column="task1=verdict")
    assert corpus.texts == ["a", "b"] and corpus.gold["task1"].yes.tolist() == [1, 1]


def test_a_nested_post_may_be_a_number():
    assert read_corpus([{"data": {"text": text}} for text in ("well done", "100")]).texts == ["well done", "100"]


@pytest.mark.parametrize(("keys", "splits"), [(["test"], ["test"]), (["train", "val"], ["train", "dev"])])
def test_the_key_of_a_list_may_name_its_split(keys, splits, tmp_path):
    path = write_json(tmp_path / "a.json", {key: [{"text": key, "label": "NO"}] for key in keys})
    assert read_corpus(path).splits == splits


def test_an_answer_that_was_saved_twice_is_no_set_of_labels():
    twice = [{"user": "ana", "label": "fine"}] * 2
    corpus = read_corpus([{"text": "a", "annotations": [*twice, {"user": "bo", "label": "rude"}]}])
    assert not corpus.tasks["label"].multi_label and corpus.gold["label"].counts.tolist() == [[1, 1]]


def test_label_studio_with_relations_still_has_no_cancelled_votes():
    def annotation(label, **more):
        choice = {"from_name": "label", "value": {"choices": [label]}}
        return {"result": [choice, {"type": "relation", "from_id": "x", "to_id": "y"}], **more}

    task = {"data": {"text": "a"}, "annotations": [annotation("NO"), annotation("YES", was_cancelled=True)]}
    assert read_corpus([task]).gold["task1"].counts.tolist() == [[1, 0]]


def test_a_folder_keeps_its_files_about_videos_and_the_splits_of_its_subfolders(tmp_path):
    for name in ("train.csv", "dev_video_comments.csv", "test/english/posts.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write_csv(tmp_path / name, [{"text": name, "label": "NO"}])
    assert read_corpus(tmp_path).splits == ["train", "dev", "test"]


def test_a_name_that_two_files_have_makes_neither_the_gold(tmp_path):
    for folder in ("ana", "final"):
        (tmp_path / folder).mkdir()
        write_csv(tmp_path / folder / "labels.csv", [{"text": "a", "label": "NO"}])
    with pytest.raises(SixvotesError, match="could be several of them"):
        read_corpus(sorted(tmp_path.glob("*/labels.csv")), gold_file="labels.csv")


def test_training_refuses_a_column_of_splits_that_names_none(cli, tmp_path):
    rows = [{"text": f"post {n}", "label": n % 2, "part": ("tr", "te")[n > 7]} for n in range(12)]
    flags = ["--data", write_csv(tmp_path / "a.csv", rows), "--split_column", "part", "--output_dir", tmp_path / "run"]
    cli("train", "--config", "majority", *flags).refused("'part' names no split")


def test_a_sheet_of_a_split_is_read_although_it_has_fewer_columns(tmp_path):
    book = openpyxl.Workbook()
    sheets = {"train": [("id", "text", "label"), (1, "a", "NO")], "dev": [("text", "label"), ("b", "YES")]}
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_corpus(tmp_path / "a.xlsx").splits == ["train", "dev"]


def test_labels_are_not_ignored_beside_counts(cli, tmp_path):
    rows = [{"text": f"post {n}", "ayes": n % 3, "noes": 2, "verdict": n % 2} for n in range(6)]
    flags = ["--count_column", "YES=ayes", "NO=noes", "--label_column", "verdict"]
    cli("inspect", "--data", write_csv(tmp_path / "a.csv", rows), *flags).refused("not both")


def test_an_annotators_sheet_with_fewer_titles_is_not_skipped(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "ana"
    book.create_sheet("bo")
    book["ana"].append(["id", "text", "label", "lang"])
    book["bo"].append(["id", "text", "label"])
    for number in range(4):
        book["ana"].append([number, f"post {number}", "YES", "en"])
        book["bo"].append([number, f"post {number}", "NO"])
    book.save(tmp_path / "votes.xlsx")
    [gold] = read_corpus(tmp_path / "votes.xlsx", annotator_column="files").gold.values()
    assert gold.counts.tolist() == [[1, 1]] * 4
