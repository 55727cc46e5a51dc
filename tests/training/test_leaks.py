import json
import re

import pytest

from support import write_csv

EVERY_STEP = ("--save_strategy", "steps", "--save_steps", 1)


def test_validation_posts_without_ids_are_not_trained_on(train, table, tmp_path):
    data = table("whole.csv", without=["id"])
    header, *lines = data.read_text().splitlines()
    (tmp_path / "part.csv").write_text("\n".join([header, *lines[-10:]]))
    result = train("--validation", tmp_path / "part.csv", data=data)
    assert re.search(r"from (\d+) items, validating on (\d+)", result.err).groups() == ("30", "10")


@pytest.mark.parametrize("change", [("--seed", 7), ("--learning_rate", 0.1), ("--max_length", 16), ()], ids=str)
def test_a_run_resumes_only_as_itself(change, train, interrupted, table):
    interrupted(3, *EVERY_STEP)
    data = table(word="post" if change else "other")
    train(*EVERY_STEP, "--resume_from_checkpoint", *change, data=data).refused(change[0] if change else "other data")
    assert train(*EVERY_STEP, "--resume_from_checkpoint").status == 0


def test_an_ensemble_keeps_no_member_of_other_data(train, interrupted, table):
    interrupted(6, "--seeds", 1, 2)
    train("--seeds", 1, 2, "--resume_from_checkpoint", data=table(word="other")).refused("member-1", "other data")


def test_a_sweep_notices_another_definition_of_a_task(cli, tmp_path):
    votes = [{"id": n, "text": f"post {n}", "votes": json.dumps(["YES"] * (n % 4) + ["NO"] * 3)} for n in range(40)]
    data, tasks, sweep = write_csv(tmp_path / "a.csv", votes), tmp_path / "tasks.yaml", tmp_path / "sweep.yaml"
    sweep.write_text("grid:\n  config: [majority]\n")
    flags = ["--config", sweep, "--data", data, "--tasks_file", tasks, "--output_dir", tmp_path / "out"]
    tasks.write_text("tasks:\n  - {name: rude, labels: ['NO', 'YES'], column: votes, min_votes: 1}\n")
    assert cli("sweep", *flags).status == 0
    tasks.write_text(tasks.read_text().replace("min_votes: 1", "min_votes: 2"))
    cli("sweep", *flags).refused("other data")


def test_the_labels_are_no_context(train):
    train("--context_column", "label", "--label_column", "label").refused("label")
