"""Encoders and models by Hub id, through the real client, from a stand-in on loopback."""

import json

import pytest

from sixvotes import load_predictor
from stand_ins import hub
from support import python

BETO = "dccuchile/bert-base-spanish-wwm-cased"
COMMANDS = """
import json, sys
from sixvotes.commands.main import main
print(json.dumps([main(arguments) for arguments in json.load(sys.stdin)]))
"""


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_by_id(encoder, trained, tmp_path):
    train = ["train", "--config", "attention-cls-task1", "--max_steps", "2", "--model_name_or_path"]
    commands = [
        [*train, BETO, "--output_dir", "beto"],
        [*train, "team/absent", "--output_dir", "absent"],
        ["predict", "--model", "team/model", "--text", "a post", "--output", "out.jsonl"],
        ["predict", "--model", "team/absent", "--text", "a post"],
    ]
    with hub({BETO: files_of(encoder()), "team/model": files_of(trained())}, tmp_path / "home") as settings:
        finished = python("-c", COMMANDS, stdin=json.dumps(commands), cwd=tmp_path, **settings)
    assert json.loads(finished.stdout.splitlines()[-1]) == [0, 2, 0, 2]
    assert "The encoder team/absent could not be loaded" in finished.stderr and "Traceback" not in finished.stderr
    expected = load_predictor(trained()).predict("a post")[0]["task2"]["scores"]
    assert json.loads((tmp_path / "out.jsonl").read_text())["task2"]["scores"] == pytest.approx(expected, abs=1e-6)
