"""Which label means harm is known from a list or from the user, and is otherwise asked for."""

import json

import datasets
import pytest

from sixvotes import SixvotesError, load_predictor, read_corpus
from sixvotes.data_prep.tasks import built_in
from support import answered, write_csv

WORDS = ("--config", "tfidf-svm")


def rows(harmless, harmful, first=0, count=100, column="label"):
    """Three posts in five are harmful, so the rarer label is the harmless one."""
    texts = [f"{('nasty', 'kind')[n % 5 < 2]} w{n % 7} v{n % 11} x{n}" for n in range(first, first + count)]
    return [{"text": text, column: harmful if "nasty" in text else harmless} for text in texts]


def task_of(records, **options):
    [task] = read_corpus(records, **options).tasks.values()
    return task


@pytest.mark.parametrize(
    "pair",
    ["safe/unsafe", "civil/uncivil", "Appropriate/Inappropriate", "ok/not ok", "approve/reject", "non_toxic/toxic"],
)
def test_a_listed_pair_is_known(pair):
    task = task_of(rows(*pair.split("/")))
    assert task.classes == tuple(pair.split("/")) and task.harmless == task.classes[0]


@pytest.mark.parametrize("pair", ["kind/unkind", "flammable/inflammable", "hate/offensive", "toxic/very toxic", "a/b"])
def test_any_other_pair_is_unknown_until_the_user_says(pair):
    harmless, harmful = pair.split("/")
    assert not task_of(rows(harmless, harmful)).can_flag
    assert task_of(rows(harmless, harmful), positive_label=harmful).classes == (harmless, harmful)


def test_a_yes_under_a_harmless_title_is_not_taken_for_harm():
    records = rows(1, 0, column="is_safe")
    assert not task_of(records, label_column="is_safe").can_flag
    for data in (records, rows(0.67, 0.33, column="is_safe")):
        corpus = answered(data, "--positive_label 0", "--label_column is_safe", like=built_in("exist"))
        assert corpus.gold["task1"].hard[:, 1].tolist() == ["nasty" in text for text in corpus.texts]
    counted = read_corpus([{"text": "a", "n": 1}, {"text": "b", "n": 3}], count_column=["safe=n", "total=3"])
    assert [gold.counts.tolist() for gold in counted.gold.values()] == [[[1, 2], [3, 0]]]


@pytest.mark.parametrize("title", ["safe_for_work", "Approved?", "not_sexist", "Non-sexist", "is_valid", "aprobado"])
@pytest.mark.parametrize("pair", [(1, 0), (True, False), ("yes", "no"), ("Y", "N"), (0.8, 0.25)], ids=str)
def test_under_any_other_title_it_is_unknown_which_answer_means_harm(title, pair):
    records = rows(*pair, column=title)
    assert not read_corpus(records).gold and not task_of(records, label_column=title).can_flag
    corpus = read_corpus(records, label_column=title, positive_label="0" if pair[1] == 0.25 else str(pair[1]))
    [(name, gold)] = corpus.gold.items()
    assert corpus.tasks[name].harmless_column == 0 and corpus.tasks[name].can_flag
    assert gold.hard[:, 1].tolist() == ["nasty" in text for text in corpus.texts]


@pytest.mark.parametrize("title", ["is_safe", "status"])
def test_a_zero_means_harm_only_in_the_column_for_which_the_user_said_so(title):
    inverted = task_of(rows(1, 0, column=title), label_column=title, positive_label="0")
    for records, column in ((rows(1, 0, column=title), title), (rows(0, 1, column="toxic"), "toxic")):
        corpus = read_corpus(records, like=[inverted], label_column=column)
        [gold] = corpus.gold.values()
        assert gold.hard[:, 1].tolist() == ["nasty" in text for text in corpus.texts]


def test_either_end_of_the_ratings_may_be_the_harmful_one(cli, quick, tmp_path):
    data = write_csv(tmp_path / "a.csv", [{"text": f"post {n}", "label": 1 - n % 5} for n in range(40)])
    assert task_of(data, positive_label="-3").classes == ("1", "0", "-1", "-2", "-3")
    train = ["train", *quick(), "--data", data, "--output_dir", tmp_path / "run"]
    cli(*train, "--positive_label", -1).refused("an end of its ratings")
    assert cli(*train, "--positive_label", -3).status == 0
    assert json.loads((tmp_path / "run" / "config.json").read_text())["tasks"][0]["harmless"] == "1"


@pytest.mark.parametrize(("name", "is_known"), [("other", True), ("approved", False), ("not_sexist", False)])
def test_a_tasks_name_may_object_to_a_plain_title(name, is_known):
    assert task_of(rows(0, 1), label_column=f"{name}=label").can_flag == is_known


def test_a_task_file_can_say(tmp_path):
    (path := tmp_path / "tasks.yaml").write_text("tasks: [{name: label, labels: [unsafe, safe]}]")
    assert task_of(rows("safe", "unsafe"), tasks_file=str(path)).classes == ("safe", "unsafe")
    path.write_text("tasks: [{name: label, labels: [slur, threat, other], harmless: other}]")
    assert task_of(rows("other", "slur"), tasks_file=str(path)).classes[0] == "other"


def test_parquet_keeps_the_names_of_its_classes(tmp_path):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["rude", "fine"]))
    datasets.Dataset.from_list(rows(1, 0), features).to_parquet(tmp_path / "a.parquet")
    corpus = read_corpus(tmp_path / "a.parquet")
    assert corpus.tasks["label"].classes == ("fine", "rude")
    assert corpus.gold["label"].hard[:, 1].tolist() == ["nasty" in text for text in corpus.texts]


def test_a_typing_error_is_no_third_class():
    with pytest.raises(SixvotesError, match=r"301: the label 'toxci' is nearly the same as 'toxic'"):
        read_corpus([*rows("nontoxic", "toxic", count=300), {"text": "one more", "label": "toxci"}])
    for pair, stray in (("NO YES", "skip"), ("0 1", "11"), ("nontoxic toxic", "?"), ("nontoxic toxic", "non toxic")):
        with pytest.raises(SixvotesError, match="item 301"):
            read_corpus([*rows(*pair.split(), count=300), *[{"text": "one more", "label": stray}] * 2])
    assert len(task_of([*rows("level a", "level b"), {"text": "one more", "label": "level c"}]).classes) == 3


@pytest.mark.parametrize(("harmless", "harmful"), [("safe", "unsafe"), ("green", "amber")])
def test_renamed_labels_give_the_same_actions_or_a_question(cli, trained, tmp_path, harmless, harmful):
    def actions(labels, *flags):
        old, new = (write_csv(tmp_path / f"{labels[0]}{first}.csv", rows(*labels, first)) for first in (0, 100))
        folder, aims = tmp_path / labels[0], ["--review_budget", 0.1, "--target_precision", 0.9]
        result = cli(
            "tune", "--model", trained(*WORDS, "--data", old), "--data", new, *aims, "--output_dir", folder, *flags
        )
        if result.status:
            result.refused(f"--positive_label {harmful}")
            return actions(labels, "--positive_label", harmful) if not flags else None
        answers = load_predictor(folder).predict([row["text"] for row in rows(*labels, 200)])
        return [answer["action"] for row in answers for answer in row.values()]

    expected, found = actions(("NO", "YES")), actions((harmless, harmful))
    removed = ["nasty" in row["text"] for row in rows("NO", "YES", 200)]
    assert [own == "remove" for own in expected] == [own == "remove" for own in found] == removed
    assert found == expected or harmless == "green"  # which asked, and was trained with its labels the other way round


def test_the_audit_asks_too(cli, trained, tmp_path):
    data = write_csv(tmp_path / "a.csv", rows("green", "amber"))
    audit = ["audit", "--model", trained(*WORDS, "--data", data), "--input", data, "--json"]
    cli(*audit).refused("--positive_label amber")
    assert cli(*audit, "--positive_label", "amber").json["flagged"] == 60
