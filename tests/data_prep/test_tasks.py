import pytest

from sixvotes import ReadOptions, SixvotesError, read_corpus
from sixvotes.data_prep.tasks import choose_tasks, load_tasks

OWN = """
panel_size: 3
tasks:
  - {name: rude, labels: [fine, rude], column: verdicts, aliases: {ok: fine}}
  - {name: how, parent: rude, labels: [loud, sly]}
"""


def test_a_users_own_tasks(tmp_path):
    (tmp_path / "tasks.yaml").write_text(OWN)
    (tmp_path / "posts.csv").write_text("text,verdicts,how\na,ok|rude|rude,-|sly|sly\n")
    corpus = read_corpus(tmp_path / "posts.csv", ReadOptions(tasks_file=str(tmp_path / "tasks.yaml")))
    assert corpus.tasks["how"].classes == ("fine", "loud", "sly")
    assert corpus.gold["how"].counts.tolist() == [[1, 0, 2]]


def test_a_child_calls_its_no_by_the_parents_name_for_it(tmp_path):
    path = tmp_path / "tasks.yaml"
    path.write_text(OWN.replace("[loud, sly]", "[loud, sly], harmless: fine, aliases: {calm: fine}"))
    _, child = load_tasks(path)
    assert child.spellings()["calm"] == child.harmless_column == 0
    path.write_text(OWN.replace("[loud, sly]", "[loud, sly], harmless: NO"))
    with pytest.raises(SixvotesError, match="'fine' in a child task"):
        load_tasks(path)


def test_yes_and_no_stay_text():
    assert load_tasks("exist")[0].labels == ("NO", "YES")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tasks: [{name: a, labels: [x]}]", "two different labels"),
        ("tasks: [{name: a, labels: [x, y], colum: z}]", "colum"),
        ("tasks: [{name: id, labels: [x, y]}]", "cannot name a task"),
        ("tasks: [{name: a, labels: [x, y], parent: b}]", "earlier task"),
        ("tasks: [{name: a, labels: [x, y], panel_size: 0}]", "panel_size"),
        ("tasks: [{name: a, labels: [x, y]}, {name: a, labels: [x, y]}]", "twice"),
        ("name: a", "needs `tasks:`"),
        ("tasks: [", "not valid YAML"),
        ("tasks: &loop [*loop]", "YAML|expands"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "expands"),
    ],
)
def test_a_faulty_task_file(text, cause, tmp_path):
    (tmp_path / "tasks.yaml").write_text(text)
    with pytest.raises(SixvotesError, match=cause):
        load_tasks(tmp_path / "tasks.yaml")


def test_a_recipes_task_is_found_by_position_in_other_data():
    assert choose_tasks(["abuse", "directness", "kind"], ["task2"]) == ["directness"]
    with pytest.raises(SixvotesError, match="task1, task3"):
        choose_tasks(["task1", "task3"], ["task2"])
