"""A checkpoint of each released format still gives the answers that it gave then.

The fixture holds its JSON files, its tensors' shapes and those answers. The weights come from a formula.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from sixvotes import load_predictor


def write_checkpoint(fixture, folder):
    for name, content in fixture["files"].items():
        (folder / name).write_text(json.dumps(content))
    weights = {
        name: np.sin(index + np.arange(np.prod(shape)) ** 2.0).reshape(shape).astype(np.float32)
        for index, (name, shape) in enumerate(fixture["shapes"].items())
    }
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("format_*.json")), ids=lambda path: path.stem)
def test_opens_with_the_same_answers(path, tmp_path):
    fixture = json.loads(path.read_text())
    [answers] = load_predictor(write_checkpoint(fixture, tmp_path)).predict(fixture["text"])
    for task, expected in fixture["answers"].items():
        for key, value in expected.items():
            assert answers[task][key] == (value if key == "label" else pytest.approx(value, abs=1e-5))
