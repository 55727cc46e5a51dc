"""Each answer can be traced to its model, in the reply, the metrics and the log."""

import json
import shutil
import sys
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

import sixvotes
from sixvotes.commands.main import main
from support import DEV, python

KEY = "a-secret-key"
POSTS = sixvotes.read_corpus(DEV).texts[:40]
ANALYZE = f"/v1alpha1/comments:analyze?key={KEY}"


@pytest.fixture(scope="module")
def plain(trained):
    return trained("--config", "tfidf-svm", "--tasks", "task1")


@pytest.fixture(scope="module")
def tuned(plain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    flags = ["--model", plain, "--data", DEV, "--review_budget", 0.3, "--output_dir", folder]
    assert main(["tune", *map(str, flags)]) == 0
    return folder


def metric(client, name, **labels):
    samples = [own for family in text_string_to_metric_families(client.get("/metrics").text) for own in family.samples]
    [value] = [own.value for own in samples if own.name == name and labels.items() <= own.labels.items()]
    return value


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_health_names_the_model_and_its_thresholds(client_of, plain, tuned, tmp_path):
    health = client_of(tuned).get("/health").json()
    config = json.loads((tuned / "config.json").read_text())
    assert (health["version"], health["backend"]) == (sixvotes.__version__, "torch")
    assert list(health["thresholds"]["task1"].values()) == config["thresholds"]["task1"]
    assert health["bands"] == {"task1": {"review": config["bands"]["task1"]["review"]}}
    copy = shutil.copytree(tuned, tmp_path / "elsewhere")
    same, other = (client_of(model).get("/health").json()["model_digest"] for model in (copy, plain))
    assert same == health["model_digest"] != other


def test_every_routes_answer_is_counted_and_logged_without_its_text(client_of, tuned, tmp_path):
    log, start = tmp_path / "decisions.jsonl", datetime.now(UTC).replace(microsecond=0)
    client = client_of(tuned, "--decision_log", log, "--api_key", KEY, "--attribute", "SEXISM=task1")
    client.headers["Authorization"] = f"Bearer {KEY}"
    assert metric(client, "sixvotes_actions_total", action="review") == 0
    comment = {"comment": {"text": POSTS[0]}, "requestedAttributes": {"SEXISM": {}}, "clientToken": "c1"}
    replies = [
        client.post("/predict", json=[{"text": text, "id": number} for number, text in enumerate(POSTS)]),
        client.post("/predict", json={"text": POSTS[0]}),
        client.post("/", json={"inputs": POSTS[0]}),
        client.post(ANALYZE, json=comment),
    ]
    digest = client.get("/health").json()["model_digest"]
    assert {reply.headers["X-Model-Digest"] for reply in replies} == {digest}
    assert client.post("/predict", json={"text": 3}).status_code == 422

    decisions, rows = lines_of(log), [*replies[0].json(), replies[1].json()]
    assert len(decisions) == len({own["id"] for own in decisions}) == 43 and decisions[-1]["id"] == "c1"
    for decision, row in zip(decisions, rows, strict=False):
        assert (decision["id"], decision["action"]) == (str(row["id"]), row["task1"]["action"])
        assert decision["score"] == pytest.approx(row["task1"]["scores"]["YES"])
        assert decision["model_digest"] == row["model_digest"] == digest
        assert start <= datetime.fromisoformat(decision["time"]) <= datetime.now(UTC)
    assert {key for own in decisions for key in own} == {
        "id",
        "time",
        "task",
        "label",
        "score",
        "action",
        "model_digest",
    }
    assert KEY not in log.read_text() and not any(json.dumps(text[:12])[1:-1] in log.read_text() for text in POSTS)

    for action in ("allow", "review"):
        count = sum(own["action"] == action for own in decisions)
        assert metric(client, "sixvotes_actions_total", task="task1", action=action) == count > 0
    assert metric(client, "sixvotes_score_bucket", le="0.5") == sum(own["score"] <= 0.5 for own in decisions)


def test_the_log_is_appended_to_and_can_be_rotated(client_of, plain, tmp_path):
    log = tmp_path / "decisions.jsonl"
    for post_id in "ab":
        client = client_of(plain, "--decision_log", log)
        client.post("/predict", json={"text": "a post", "id": post_id})
    older = log.rename(tmp_path / "older.jsonl")
    client.post("/predict", json={"text": "a post", "id": "c\n"})
    assert [own["id"] for own in lines_of(older)] == ["a", "b"]
    assert [(own["id"], own["action"]) for own in lines_of(log)] == [("c\n", None)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_does_not_stop_the_answers(client_of, plain, capsys):
    client = client_of(plain, "--decision_log", "/dev/full")
    assert [client.post("/predict", json={"text": text}).status_code for text in POSTS[:3]] == [200] * 3
    assert metric(client, "sixvotes_unlogged_decisions_total") == 3
    assert capsys.readouterr().err.count("No space left") == 1


FILLING_UP = """
import pathlib, resource, sys
from prometheus_client import CollectorRegistry
from sixvotes.serving.decisions import DecisionLog
log = DecisionLog(pathlib.Path(sys.argv[1]), CollectorRegistry())
usual = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (15, usual[1]))
log.write([{"id": 1}])
log.write([{"id": 2}])
resource.setrlimit(resource.RLIMIT_FSIZE, usual)
log.write([{"id": 3}])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_disk_that_fills_up_within_a_line_leaves_only_whole_lines(tmp_path):
    python("-c", FILLING_UP, tmp_path / "log.jsonl")
    assert lines_of(tmp_path / "log.jsonl") == [{"id": 1}, {"id": 3}]


def test_a_request_that_is_refused_for_its_length_is_not_logged(client_of, trained, tmp_path):
    log = tmp_path / "decisions.jsonl"
    client = client_of(trained(), "--decision_log", log)
    assert client.post("/", json={"inputs": "a." * 5000, "truncate": False}).status_code == 422
    assert client.post("/", json={"inputs": "a." * 5000}).status_code == 200
    assert len(lines_of(log)) == 1
