"""An ONNX model with only the light install's libraries, and on Ray's workers."""

import json
import re
import tomllib
from importlib.metadata import packages_distributions, requires

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sixvotes import load_predictor
from sixvotes.commands import serve
from sixvotes.detector import place_in_cache
from support import DEV, ROOT, python

LIGHT = """
import sys
class Absent:
    def find_spec(self, name, *others):
        if name in sys.argv[3:]:
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent())
from sixvotes.commands.main import main
import sixvotes.serving.app
sixvotes.serving.app.serve = lambda app, listener: None
model = ["--model", sys.argv[1]]
assert main(["predict", *model, "--backend", "onnx", "--input", sys.argv[2], "--output", "out.parquet"]) == 0
assert main(["serve", *model, "--backend", "onnx", "--port", "0"]) == 0
assert main(["predict", *model, "--text", "a"]) == 2
"""


def with_dependencies(names):
    needs = [Requirement(own) for name in names for own in requires(name) or ()]
    wanted = {canonicalize_name(own.name) for own in needs if not own.marker or own.marker.evaluate({"extra": ""})}
    return names if wanted <= names else with_dependencies(names | wanted)


def test_the_light_requirements_are_enough(with_graph, tmp_path):
    listed = re.findall(r"^[\w-]+", (ROOT / "requirements-light.txt").read_text(), re.M)
    light = with_dependencies(set(map(canonicalize_name, listed))) | {"sixvotes"}
    absent = [name for name, own in packages_distributions().items() if light.isdisjoint(map(canonicalize_name, own))]
    assert "torch" in absent
    assert "a light install lacks" in python("-c", LIGHT, with_graph, DEV, *absent, cwd=tmp_path).stderr


@pytest.mark.slow
def test_the_example_for_ray(with_graph, tmp_path):
    pytest.importorskip("ray")
    posts = pd.DataFrame({"text": [f"post {'word ' * row}" for row in range(20)], "row": range(20)})
    (tmp_path / "posts").mkdir()
    for part in range(2):
        posts[part::2].to_parquet(tmp_path / "posts" / f"{part}.parquet", index=False)
    flags = ["--model", with_graph, "--input", "posts", "--output", "scored", "--backend", "onnx"]
    python(ROOT / "examples" / "score_with_ray.py", *flags, cwd=tmp_path)
    expected = [row["task1"]["scores"]["YES"] for row in load_predictor(with_graph).predict(posts)]
    found = pd.read_parquet(tmp_path / "scored").sort_values("row")
    assert found["task1_score_YES"].tolist() == pytest.approx(expected, abs=1e-5)


def test_the_dockerfile_follows_the_package():
    """No image is built here. This notices a folder, a cache or a flag that has changed under the Dockerfile."""
    steps = (ROOT / "Dockerfile").read_text()
    sent = set(re.findall(r"^!(\w+)$", (ROOT / ".dockerignore").read_text(), re.M))
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {name.split(".")[1] for name in packages[1:]} <= sent
    assert place_in_cache("onnx-int8").match(re.search(r"mv /cache/(\S+) /model", steps)[1])
    _, command, *flags = json.loads(re.search(r"^ENTRYPOINT (.*)", steps, re.M)[1])
    arguments = serve._parse([*flags, "--no_api_key"])
    assert command == "serve" and f":{arguments.port}/health" in steps
