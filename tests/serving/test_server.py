"""A real server in its own process, and the clients that it is for."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from fastapi.testclient import TestClient

from sixvotes import load_predictor
from sixvotes.serving.app import make_app
from sixvotes.serving.perspective import Attribute
from support import python, served

KEY, POST = "a-secret-key", "Women are too emotional to run a company."
ANALYZE = f"/v1alpha1/comments:analyze?key={KEY}"


@contextmanager
def running(model, *flags):
    command = [sys.executable, "-m", "sixvotes", "serve", "--model", model, "--port", "0", *flags]
    with subprocess.Popen(command, env=os.environ | {"SIXVOTES_API_KEY": KEY}, stderr=-2, stdout=-1, text=True) as own:
        try:
            own.port = next(int(at[1]) for line in own.stdout if (at := re.search(r"//127\.0\.0\.1:(\d+)", line)))
            yield own
        finally:
            own.kill()


@pytest.fixture(scope="module")
def server(trained):
    with running(trained(), "--attribute", "SEXISM=task1", "DIRECT=task2:DIRECT") as own:
        yield own


@pytest.fixture(scope="module")
def expected(trained):
    return load_predictor(trained()).predict(POST)[0]


def ask(server, path, body=None, key=KEY):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, sent, {"Authorization": f"Bearer {key}"})
        response = connection.getresponse()
        text = response.read().decode()
        return response.status, json.loads(text) if "json" in response.headers["content-type"] else text


def half_sent(server, body):
    client = socket.create_connection(("127.0.0.1", server.port))
    client.sendall(f"POST /predict?key={KEY} HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n".encode())
    client.sendall(body[:5])
    return client


def test_its_own_route_gives_the_whole_answer(server, expected):
    status, row = ask(server, "/predict", {"text": POST, "id": 7})
    assert status == 200 and row.pop("id") == 7 and row.keys() == {*expected, "model_digest"}
    assert row["model_digest"] == ask(server, "/health")[1]["model_digest"]
    for task, own in expected.items():
        assert row[task].keys() == own.keys() and row[task]["scores"] == pytest.approx(own["scores"], abs=1e-6)
    rows = ask(server, "/predict", [{"text": " "}, {"text": "half an emoji \ud83d"}])[1]
    assert [own.get("empty") for own in rows] == [True, None]


def test_the_real_inference_client(server, expected):
    script = f"""
import json, huggingface_hub
client = huggingface_hub.InferenceClient(base_url="http://127.0.0.1:{server.port}", token="{KEY}")
print(json.dumps([client.text_classification({POST!r}), client.text_classification({POST!r}, top_k=1)]))"""
    both, top = json.loads(python("-c", script, HF_HUB_OFFLINE="0", HF_HUB_DISABLE_TELEMETRY="1").stdout)
    assert {own["label"]: own["score"] for own in both} == pytest.approx(expected["task1"]["scores"], abs=1e-6)
    assert top == both[:1] and both[0]["score"] >= both[1]["score"]


def test_requests_shaped_as_corals(server, expected):
    body = {"comment": {"text": POST}, "doNotStore": True, "requestedAttributes": {"SEXISM": {}}, "languages": ["es"]}
    score = {"value": pytest.approx(expected["task1"]["scores"]["YES"], abs=1e-6), "type": "PROBABILITY"}
    span = {"begin": 0, "end": len(POST), "score": score}
    assert ask(server, ANALYZE, body, key="") == (
        200,
        {
            "attributeScores": {"SEXISM": {"summaryScore": score, "spanScores": [span]}},
            "languages": ["es"],
            "detectedLanguages": ["en"],
        },
    )
    wanted = {"requestedAttributes": {"SEXISM": {"scoreThreshold": 1}, "DIRECT": {}}, "spanAnnotations": True}
    found = ask(server, ANALYZE, {"comment": {"text": "a\U0001f600"}} | wanted)[1]["attributeScores"]
    assert list(found) == ["DIRECT"] and found["DIRECT"]["spanScores"][0]["end"] == 3
    assert ask(server, ANALYZE.replace("analyze", "suggestscore"), body | {"clientToken": "t"})[1] == {
        "clientToken": "t"
    }
    for change, kind in (
        ({"requestedAttributes": {"TOXICITY": {}}}, "INVALID_REQUEST"),
        ({"requestedAttributes": {}}, "NO_REQUESTED_ATTRIBUTES"),
        ({"comment": {"text": ""}}, "COMMENT_EMPTY"),
        ({"comment": {"text": "a" * 30_000}}, "COMMENT_TOO_LONG"),
        ({"comment": 3}, "INVALID_REQUEST"),
    ):
        status, reply = ask(server, ANALYZE, body | change)
        assert (status, reply["error"]["details"][0]["errorType"]) == (400, kind)


def test_googles_client_finds_both_methods(server):
    methods = ask(server, "/$discovery/rest")[1]["resources"]["comments"]["methods"]
    assert [own["path"] for own in methods.values()] == ["v1alpha1/comments:analyze", "v1alpha1/comments:suggestscore"]


def test_truncation_is_honoured_and_every_route_says_when_it_happened(server):
    long = "a." * 5000
    for allowed, refused in (
        ({"truncate": own} for own in (True, False)),
        ({"parameters": {"truncation": own}} for own in (True, False)),
    ):
        assert "truncated" not in ask(server, "/", {"inputs": POST} | refused)[1][0][0]
        assert ask(server, "/", {"inputs": long} | allowed)[1][0][0]["truncated"]
        assert ask(server, "/", {"inputs": long} | refused)[0] == 422
    assert ask(server, "/predict", {"text": long})[1]["truncated"]
    assert ask(server, ANALYZE, {"comment": {"text": long}, "requestedAttributes": {"SEXISM": {}}})[1]["truncated"]


def test_a_context_model_reads_perspectives_context(trained):
    predictor = load_predictor(trained("--context_column", "lang"))
    app = make_app(served(predictor), {"SEXISM": Attribute("task1", "")}, None, 8)
    [alone, expected] = (
        row["task1"]["scores"]["YES"] for row in predictor.predict([POST, {"text": POST, "lang": "es"}])
    )
    for context in ({"entries": [{"text": "es"}]}, {"articleAndParentComment": {"parentComment": {"text": "es"}}}):
        body = {"comment": {"text": POST}, "requestedAttributes": {"SEXISM": {}}, "context": context}
        found = TestClient(app).post(ANALYZE, json=body).json()["attributeScores"]["SEXISM"]["summaryScore"]["value"]
        assert abs(found - expected) < abs(found - alone) / 10


def test_a_public_address_needs_a_key_or_leave_to_do_without(cli, tmp_path, monkeypatch):
    """With a model that is not there, so that nothing listens."""
    monkeypatch.delenv("SIXVOTES_API_KEY", raising=False)
    serve = ["serve", "--model", tmp_path / "none", "--host"]
    for host in ("0.0.0.0", "::", ""):
        cli(*serve, host).refused("SIXVOTES_API_KEY", "--no_api_key")
    for flags in (["0.0.0.0", "--no_api_key"], ["0.0.0.0", "--api_key", KEY], ["127.0.0.1"]):
        cli(*serve, *flags).refused("no such folder")


def test_only_answers_need_the_key(server):
    assert [ask(server, path, {"text": "a"}, key="wröng")[0] for path in ("/", "/predict", "/other")] == [401] * 3
    assert ask(server, "/health", key="")[1]["tasks"]["task1"] == ["NO", "YES"]
    assert 'sixvotes_requests_total{route="other",status="401"} 1' in ask(server, "/metrics", key="")[1]
    assert "/predict" in ask(server, "/openapi.json", key="")[1]["paths"]


BAD = [
    (b"{", 422),
    (b"\xff\xfe\xfd", 400),
    (b"[" * 100_000, 400),
    (b" " * 500_001, 413),
    ({"text": 3}, 422),
    ({"text": "a", "txet": "b"}, 422),
    ({"text": "a", "context": "b"}, 422),
    ({"text": "a", "annotators": ["ana", "bo"]}, 422),
    ({"text": "a" * 30_000}, 413),
    ([{"text": "a"}] * 65, 413),
]


def test_bad_and_abandoned_requests_harm_no_other(server, expected):
    def abandon(whole):
        with half_sent(server, body := json.dumps({"text": POST}).encode()) as client:
            client.sendall(body[5:] * whole)

    with ThreadPoolExecutor(16) as pool, half_sent(server, b"it never goes on"):
        jobs = [
            [pool.submit(ask, server, "/predict", own) for own in (body, {"text": POST})]
            + [pool.submit(abandon, at % 2)]
            for at, (body, _) in enumerate(BAD * 3)
        ]
        for (_, status), (bad, good, gone) in zip(BAD * 3, jobs, strict=True):
            assert bad.result()[0] == status and isinstance(bad.result()[1]["error"], str) and gone.result() is None
            assert good.result()[1]["task1"]["scores"] == pytest.approx(expected["task1"]["scores"], abs=1e-6)


def test_a_request_in_flight_finishes_on_shutdown_and_nothing_private_was_logged(server):
    """This one stops the server, so it stands last."""
    with half_sent(server, body := json.dumps({"text": POST}).encode()) as client:
        ask(server, "/health")
        server.send_signal(signal.SIGTERM)
        with pytest.raises(ConnectionError):
            while True:
                ask(server, "/health")
        client.sendall(body[5:])
        assert client.recv(12) == b"HTTP/1.1 200"
    log = server.communicate(timeout=30)[0]
    assert KEY not in log and "emotional" not in log and "Traceback" not in log
