import asyncio
import socket
import threading
from types import SimpleNamespace as Namespace

import pytest

from sixvotes.data_prep.posts import Post
from sixvotes.inference.saved_model import SavedModel
from sixvotes.serving.batch_queue import BatchQueue
from sixvotes.serving.refusal import Refusal
from sixvotes.serving.service import Service


def outcomes(texts, places=100, abandoned=()):
    """The others arrive while the model works on a first post."""
    batches, may_go_on = [], threading.Event()

    def model(posts):
        may_go_on.wait(10)
        batches.append([post.text for post in posts])
        if "poison" in batches[-1]:
            raise RuntimeError("poison")
        return [{"text": text} for text in batches[-1]]

    async def main():
        shared, tasks = BatchQueue(model, places), {}
        for text in ("first", *texts):
            tasks[text] = asyncio.create_task(shared.answer([Post(text)]))
            await asyncio.sleep(0.001)
        for text in abandoned:
            tasks[text].cancel()
        await asyncio.sleep(0.001)
        may_go_on.set()
        done = await asyncio.gather(*tasks.values(), return_exceptions=True)
        return [own[0]["text"] if isinstance(own, list) else getattr(own, "status", None) for own in done[1:]]

    return asyncio.run(main()), batches[1:]


def test_waiting_requests_share_a_batch_without_the_abandoned():
    assert outcomes("abc", abandoned=["first", "b"]) == (["a", None, "c"], [["a", "c"]])


def test_a_full_queue_refuses_and_a_long_post_takes_more_of_it():
    assert outcomes(["a", "long" * 300, "b", "c", "d"], places=3)[0] == ["a", 429, "b", "c", 429]


def test_a_failure_stays_with_its_request_and_out_of_the_log(caplog):
    assert outcomes(["a", "poison", "b"])[0] == ["a", 500, "b"]
    assert "RuntimeError" in caplog.text and "poison" not in caplog.text


def test_context_is_taken_by_name_or_as_one_text():
    service = Service(Namespace(predictor=Namespace(context_columns=("parent", "earlier"))), None, Namespace(log=None))
    assert service.make_post("a", {"earlier": "c", "parent": "b"}).context_for(("parent", "earlier")) == "b\nc"
    assert service.make_post("a", "b\nc").context_for(("parent", "earlier")) == "b\nc"
    with pytest.raises(Refusal, match="no parnet"):
        service.make_post("a", {"parnet": "b"})


def test_what_cannot_serve_is_refused_before_the_model_loads(cli, trained):
    serve = ["serve", "--model", trained()]
    cli(*serve, "--attribute", "TOXICITY").refused("NAME=TASK")
    cli(*serve, "--attribute", "A=task2:RUDE").refused("DIRECT")
    cli(*serve, "--decision_log", trained() / "none" / "log.jsonl").refused("--decision_log", "No such file")
    cli(*serve, "--decision_log", trained() / "config.json").refused("model's files")
    cli(*serve, "--api_key", "").refused("not empty")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cli(*serve, "--port", taken.getsockname()[1]).refused("--port")


def test_a_load_balancer_may_check_the_health_with_head(client_of, trained):
    client = client_of(trained(), "--api_key", "a-secret")
    assert client.head("/health").status_code == 200
    assert list(client.get("/openapi.json").json()["paths"]["/health"]) == ["get"]


def test_a_person_at_a_terminal_is_told_what_to_try_but_not_the_key(cli, trained, monkeypatch):
    monkeypatch.setattr("sixvotes.serving.app.serve", lambda app, listener: None)
    serve = ["serve", "--model", trained(), "--port", 0, "--api_key", "a-secret"]
    assert cli(*serve).out == ""
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    printed = cli(*serve).out
    assert "curl http://127.0.0.1:" in printed and "Bearer KEY" in printed and "a-secret" not in printed


def test_the_port_turns_callers_away_while_the_model_loads(cli, trained, monkeypatch):
    """Or else a proxy would wait for this replica, and not ask the other."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    load, outcomes = SavedModel.predictor, []

    def call(*_):
        with socket.socket() as caller:
            outcomes.append(caller.connect_ex(address) == 0)

    monkeypatch.setattr(SavedModel, "predictor", lambda *given: call() or load(*given))
    monkeypatch.setattr("sixvotes.serving.app.serve", call)
    assert cli("serve", "--model", trained(), "--port", address[1]).status == 0
    assert outcomes == [False, True]
