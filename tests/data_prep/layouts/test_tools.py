"""What annotation tools and well-known data sets export, in invented files of the same shape."""

import json

import pytest

from sixvotes import SixvotesError, read_corpus
from support import answered, write_csv, write_json


def votes(corpus):
    [(name, gold)] = corpus.gold.items()
    return [{label: n for label, n in zip(corpus.tasks[name].classes, row, strict=True) if n} for row in gold.counts]


def per_annotator(column, answers, **more):
    return [
        {"text": f"post {n // 3}", "annotator": f"a{n % 3}", column: answer, **more} for n, answer in enumerate(answers)
    ]


def test_prodigy_asks_about_one_label():
    rows = per_annotator("answer", ["accept", "accept", "reject", "reject", "ignore", "reject"], label="SEXIST")
    corpus = read_corpus(rows)
    assert votes(corpus) == [{"reject": 1, "accept": 2}, {"reject": 2}]
    assert corpus.tasks["answer"].classes == ("reject", "accept")
    rows[0]["label"] = rows[3]["label"] = "RACIST"
    with pytest.raises(SixvotesError, match=r"(?s)--label_column answer\.racist.*--label_column answer\.sexist"):
        read_corpus(rows)


@pytest.mark.parametrize(
    ("column", "kept", "withdrawn"),
    [("status", "submitted", "discarded"), ("_tainted", False, True), ("AssignmentStatus", "Approved", "Rejected")],
)
def test_withdrawn_answers_are_no_votes(column, kept, withdrawn):
    rows = per_annotator("label", ["YES", "YES", "NO", "NO", "junk", "NO"], **{column: kept})
    rows[1][column] = rows[4][column] = withdrawn
    assert votes(read_corpus(rows)) == [{"NO": 1, "YES": 1}, {"NO": 2}]


def test_a_label_that_looks_withdrawn_stays_when_its_column_is_named():
    rows = per_annotator("status", ["kept", "discarded", "kept"])
    assert votes(read_corpus(rows, label_column="status")) == [{"kept": 2, "discarded": 1}]


def test_crowdflower_numbers_both_the_judgements_and_the_posts():
    rows = [{"_id": n, "_unit_id": 70 + n // 3, "_worker_id": n % 3, "text": "same", "label": n < 2} for n in range(6)]
    corpus = read_corpus(rows)
    assert (corpus.ids, votes(corpus)) == (["70", "71"], [{"NO": 1, "YES": 2}, {"NO": 3}])


def test_shares_take_their_own_number_of_annotators():
    rows = [
        {"text": "a", "toxicity": 0.5, "identity_annotator_count": 0, "toxicity_annotator_count": 10},
        {"text": "b", "toxicity": 0.0, "identity_annotator_count": 4, "toxicity_annotator_count": 4},
    ]
    assert votes(read_corpus(rows, label_column="toxicity")) == [{"NO": 5, "YES": 5}, {"NO": 4}]


def test_halves_that_differ_between_annotators_are_ratings(tmp_path):
    path = write_csv(tmp_path / "a.csv", per_annotator("offensive", ["0.0", "0.5", "1.0", "0.0", "0.0", "0.0"]))
    assert votes(answered(path, "--labels 0 0.5 1", "--label_column offensive")) == [
        {"0": 1, "0.5": 1, "1": 1},
        {"0": 3},
    ]
    (tmp_path / "t.yaml").write_text("tasks: [{name: offensive, labels: ['0.0', '0.5', '1.0']}]", encoding="utf-8")
    for flags in ({}, {"label_column": "offensive"}):
        corpus = read_corpus(path, tasks_file=str(tmp_path / "t.yaml"), **flags)
        assert votes(corpus) == [{"0.0": 1, "0.5": 1, "1.0": 1}, {"0.0": 3}]


def test_potato_ticks_the_chosen_label():
    rows = per_annotator("label_annotations", [{"sexism": {own: "true"}} for own in ("Yes", "No", "Yes")])
    columns = [f"{own}=label_annotations.sexism.{own}" for own in ("No", "Yes")]
    assert votes(read_corpus(rows, count_column=columns)) == [{"NO": 1, "YES": 2}]


def test_qualtrics_has_three_header_rows(tmp_path):
    rows = [
        {"id": "Response ID", "text": "The post", "label": "Is it sexist?"},
        {name: json.dumps({"ImportId": name}) for name in ("id", "text", "label")},
        {"id": "R_1", "text": "a post", "label": "Yes"},
    ]
    corpus = read_corpus(write_csv(tmp_path / "survey.csv", rows))
    assert (corpus.ids, votes(corpus)) == (["R_1"], [{"YES": 1}])


def test_a_status_column_is_argillas_only_in_its_exports():
    rows = [{"text": f"post {n}", "status": ("published", "discarded")[n % 2], "label": n % 2} for n in range(4)]
    assert votes(read_corpus(rows)) == [{"NO": 1}, {"YES": 1}] * 2


@pytest.mark.parametrize("as_csv", [False, True])
def test_argilla_counts_only_submitted_responses(as_csv, tmp_path):
    statuses = ["submitted", "discarded", "draft", "submitted"]
    flat = {"tone.responses": ["fine", "rude", "rude", "rude"], "tone.responses.users": list("abcd")}
    flat |= {"text": "a post", "tone.responses.status": statuses, "tone.suggestion": "fine", "status": "completed"}
    listed = [
        {"user_id": who, "value": label, "status": status}
        for label, who, status in zip(*list(flat.values())[:2], statuses, strict=True)
    ]
    for record in (flat, {"text": "a post", "tone": listed}):
        corpus = read_corpus(write_csv(tmp_path / "a.csv", [record]) if as_csv else [record])
        assert votes(corpus) == [{"fine": 1, "rude": 1}] and list(corpus.votes.annotator) == ["a", "d"]
        assert [answers["discarded"] for answers in corpus.files[0]["ledger"]["answers"].values()] == [2]


def test_prodigy_counts_only_accepted_choices():
    rows = per_annotator("accept", [["fine"], ["rude"], ["rude"]], answer="accept")
    rows[1]["answer"] = "reject"
    assert votes(read_corpus(rows)) == [{"fine": 1, "rude": 1}]


def test_a_task_that_nobody_has_annotated_has_no_votes(tmp_path):
    def task(number, *choices):
        results = [[{"from_name": "tone", "value": {"choices": chosen}}] for chosen in choices]
        return {"id": number, "data": {"text": f"post {number}"}, "annotations": [{"result": one} for one in results]}

    tasks = [task(0, ["joke", "scorn"], ["joke"]), *(task(number) for number in range(1, 1200)), task(1200, ["scorn"])]
    corpus = read_corpus(write_json(tmp_path / "a.json", tasks))
    assert corpus.labelled.nonzero()[0].tolist() == [0, 1200] and votes(corpus)[0] == {"joke": 2, "scorn": 1}


def test_a_mark_among_numbers_is_no_rating():
    rows = [{"text": f"post {n}", "en_a1": n % 2, "en_a2": "NL" if n == 3 else n % 2} for n in range(6)]
    assert votes(read_corpus(rows))[2:4] == [{"NO": 2}, {"YES": 1}]
