"""The manual's links lead somewhere, and its flags and task file exist."""

import re

import pytest

from sixvotes.commands.main import COMMANDS, main
from sixvotes.data_prep.tasks import load_tasks
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\((?!https)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_flags(capsys):
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            main([command, "--help"])
    known = capsys.readouterr().out + (ROOT / "benchmarks" / "convabuse.py").read_text(encoding="utf-8")
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    used = set(re.findall(r"--[a-z]\w+", re.sub(r"hf upload.*", "", manual)))
    assert used - set(re.findall(r"--\w+", known)) == set()


def test_the_example_task_file(tmp_path):
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / "data.md").read_text(encoding="utf-8"), re.S)[1]
    (tmp_path / "tasks.yaml").write_text(example)
    assert load_tasks(tmp_path / "tasks.yaml")[1].classes == ("fine", "insult", "threat", "mockery")
