"""Flags that must take effect or be refused, and titles or labels that resemble others."""

import pytest

from sixvotes import SixvotesError, read_corpus
from sixvotes.data_prep.file_roles import without_roles_of
from sixvotes.data_prep.options import ReadOptions
from sixvotes.data_prep.tasks import built_in
from support import write_csv


def posts(**columns):
    rows = zip(*columns.values(), strict=True)
    return [{"text": f"post {n}", **dict(zip(columns, row, strict=True))} for n, row in enumerate(rows)]


def counts(rows, **flags):
    [gold] = read_corpus(rows, **flags).gold.values()
    return gold.counts.tolist()


def test_a_column_that_numbers_the_rows_is_no_count_of_no():
    rows = posts(**{"No.": range(1, 7), "sexist": [0, 1] * 3})
    with pytest.raises(SixvotesError, match="--label_column sexist"):
        read_corpus(rows)
    assert counts(rows, label_column="sexist") == [[1, 0], [0, 1]] * 3
    assert counts(posts(no=range(6), yes=[1] * 6)) == [[no, 1] for no in range(6)]


def test_a_second_column_for_a_label_does_not_replace_the_first():
    rows = posts(hate=[2, 0], offensive=[1, 1], neither=[0, 2])
    with pytest.raises(SixvotesError, match="each label once"):
        read_corpus(rows, count_column=["YES=hate", "YES=offensive", "NO=neither"])


@pytest.mark.parametrize("task", ["", "rude="])
def test_a_title_may_have_an_equals_sign(task):
    rows = posts(**{"rude (1=yes)": [0, 1]})
    assert counts(rows, label_column=f"{task}rude (1=yes)") == [[1, 0], [0, 1]]


def test_declared_counts_stay_counts_where_a_model_knows_the_numbers_as_labels():
    rows = posts(label=[0, 1], n_annotators=[5, 5])
    assert counts(rows, label_cells="counts", like=built_in("exist")[:1]) == [[5, 0], [4, 1]]


def test_a_list_of_declared_counts_is_no_set_of_labels():
    assert counts(posts(label=[[2, 1], [0, 3]]), label_cells="counts") == [[2, 1], [0, 3]]


def test_columns_of_declared_counts_are_no_annotators():
    with pytest.raises(SixvotesError, match="--count_column"):
        read_corpus(posts(ayes=[2, 0, 1], noes=[1, 3, 2]), label_column=["ayes", "noes"], label_cells="counts")


def test_a_blank_says_none_where_the_rows_list_the_labels():
    rows = [{"id": key, "text": f"post {key}", "label": label} for key, label in [(1, "joke"), (1, "scorn"), (2, "")]]
    assert counts(rows, annotator_column="none", label_cells="set_or_none") == [[0, 1, 1], [1, 0, 0]]


def test_a_negated_label_is_not_two_votes():
    assert counts(posts(label=["no_sexist", "sexist"]), like=built_in("exist")[:1]) == [[1, 0], [0, 1]]


def test_a_flag_may_name_a_nested_mapping_of_counts():
    rows = posts(meta=[{"tally": {"YES": 2, "NO": 1}, "site": "a"}, {"tally": {"YES": 0, "NO": 3}, "site": "b"}])
    assert counts(rows, label_column="meta.tally") == [[1, 2], [3, 0]]


def test_python_may_give_numbers_and_none_for_flags():
    rows = posts(label=[1, 2, 3, -99])
    corpus = read_corpus(rows, labels=[1, 2, 3], abstain=-99, positive_label=3, context_column=None)
    assert corpus.tasks["label"].harmless == "1" and corpus.gold["label"].voters.tolist() == [1, 1, 1, 0]


def test_the_votes_on_a_post_may_lie_in_several_shards(tmp_path):
    for shard, (who, label) in enumerate([("ana", "YES"), ("bo", "NO")]):
        rows = posts(id=[1, 2], annotator=[who, who], label=[label, "NO"])
        write_csv(tmp_path / f"train-0000{shard}-of-00002.csv", rows)
    assert counts(tmp_path) == [[1, 1], [2, 0]]


def test_labels_numbered_from_0_are_not_joined_to_posts_numbered_from_1(tmp_path):
    texts = write_csv(tmp_path / "posts.csv", posts(lang=["en"] * 4))
    labels = write_csv(tmp_path / "answers.csv", [{"id": n, "label": n % 2} for n in range(4)])
    with pytest.raises(SixvotesError, match="numbered from 1"):
        read_corpus([texts, labels])


def test_the_path_of_a_file_with_a_role_may_have_an_equals_sign(tmp_path):
    path = tmp_path / "split=dev" / "a.csv"
    options = ReadOptions(gold_file=[str(path)], annotator_file=[f"ana={path}"])
    assert without_roles_of([path], options) == ReadOptions()


def test_a_defined_label_is_no_abstention(tmp_path):
    (path := tmp_path / "tasks.yaml").write_text("tasks: [{name: tone, labels: [fine, rude, unsure]}]")
    with pytest.raises(SixvotesError, match="--abstain"):
        read_corpus(posts(tone=["fine", "rude", "unsure"]), tasks_file=path, abstain="unsure")


def test_a_user_in_another_object_is_no_annotator():
    rows = posts(meta=[{"user": "author"}] * 2, metadata=[{"label": 0}, {"label": 1}])
    assert read_corpus(rows).annotators == [(), ()]
