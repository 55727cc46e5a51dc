import pytest

from sixvotes import SixvotesError, load_predictor, read_corpus
from support import write_csv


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
