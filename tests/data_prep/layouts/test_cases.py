"""Invented files in the layouts of annotation tools and public data sets, with their expected votes."""

import json
import shlex

import pytest

from support import ROOT, answered, read_with

FOLDER, SHAPES = ROOT / "tests/data_prep/cases", ROOT / "tests/data_prep/shapes"
CASES = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", CASES)
def test_item_by_item(name, monkeypatch):
    monkeypatch.chdir(FOLDER)
    case = CASES[name]
    sources, flags = [name, *case.get("beside", ())], shlex.join(case["flags"])
    corpus = answered(sources, case["answer"], flags) if "answer" in case else read_with(sources, flags)
    if not corpus.gold:
        assert [
            {"id": key, "text": text, "votes": {}} for key, text in zip(corpus.ids, corpus.texts, strict=True)
        ] == case["rows"]
        return
    [task] = [corpus.tasks[case["task"]]] if "task" in case else corpus.tasks.values()
    gold, votes = corpus.gold[task.name], corpus.votes
    assert len(corpus) == case["items"] and task.multi_label == case.get("multi_label", False)
    if len(sources) == 1 and not {"--tasks_file", "--id_column"} & {*case["flags"], *case.get("answer", "").split()}:
        again = read_with(sources, corpus.files[0]["plan"])  # as `inspect` prints it
        assert [own.counts.sum() for own in again.gold.values()] == [own.counts.sum() for own in corpus.gold.values()]
    for item, row in enumerate(case["rows"]):
        found = {
            "id": corpus.ids[item],
            "text": corpus.texts[item],
            "votes": {label: count for label, count in zip(task.classes, gold.counts[item], strict=True) if count},
            "shares": pytest.approx(dict(zip(task.classes, gold.soft[item], strict=True)), abs=1e-4),
            "voters": gold.voters[item],
            "unknown": list(votes.label[(votes.item == item) & (votes.task == task.name)]).count(None),
        }
        assert row == {key: found[key] for key in row}


@pytest.mark.parametrize("name", ["memes_2026.json", "videos_2026.json"])
def test_exist_2026(name, cli):
    expected = json.loads((SHAPES / "expected_2026.json").read_text())[name]
    report = cli("inspect", "--json", "--data", SHAPES / name).json
    assert report["items"] == expected["items"] and "unused" not in report["files"][0]
    for task, golds in expected["tasks"].items():
        for kind, values in golds.items():
            assert {label: own for label, own in report["tasks"][task][kind].items() if own} == pytest.approx(
                values, abs=1e-5
            )
