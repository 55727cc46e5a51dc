"""Two replicas behind a real nginx with the manual's settings, whose model is changed under load and changed back."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import pytest

from support import ROOT, code_blocks

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
KEY = "a-secret-key"
CLIENTS, PAUSE_SECONDS = 4, 0.05  # so at most 80 requests a second
PATIENCE_SECONDS = 180

pytestmark = pytest.mark.skipif(not NGINX, reason="needs nginx")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [own.getsockname()[1] for own in sockets]


def ask(port, path, body=None):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body))
        response = connection.getresponse()
        return response.status, response.getheader("X-Model-Digest"), response.read()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(ConnectionError):
            if outcome := condition():
                return outcome
        time.sleep(0.1)
    pytest.fail("waited in vain")


def nginx_command(folder, front, ports):
    [settings] = code_blocks((ROOT / "docs" / "deploying.md").read_text(encoding="utf-8"), "nginx")
    for shown, port in zip((8080, 8001, 8002), (front, *ports), strict=True):
        settings = settings.replace(f"127.0.0.1:{shown}", f"127.0.0.1:{port}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {folder / kind};" for kind in kinds)
    alone = f"daemon off; master_process off; pid {folder / 'pid'}; error_log stderr; events {{}}"
    (folder / "nginx.conf").write_text(f"{alone} http {{ {scratch} {settings} }}")
    return [NGINX, "-p", folder, "-e", "stderr", "-c", folder / "nginx.conf"]


def test_a_model_is_changed_and_changed_back_with_no_failed_request(with_graph, tmp_path):
    old, new = with_graph, shutil.copytree(with_graph, tmp_path / "new")
    config = json.loads((old / "config.json").read_text())
    config["thresholds"]["task1"] = [0.3, 0.7]
    (new / "config.json").write_text(json.dumps(config))
    front, *ports = free_ports(3)
    log, messages = tmp_path / "decisions.jsonl", tmp_path / "messages.txt"
    replies, replicas, is_over = [], {}, threading.Event()

    def client(name):
        while not is_over.wait(PAUSE_SECONDS):
            replies.append(ask(front, f"/predict?key={KEY}", {"text": "A post", "id": f"{name}-{len(replies)}"}))

    with ExitStack() as stack:
        output = stack.enter_context(messages.open("a"))

        def start(command):
            process = subprocess.Popen(command, env=os.environ | {"SIXVOTES_API_KEY": KEY}, stderr=output)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        def run_replica(port, model):
            """As the manual says: stop it, start it with the model, and wait for /health. Return its digest."""
            if port in replicas:
                replicas[port].terminate()
                replicas[port].wait(PATIENCE_SECONDS)
            flags = ["--model", model, "--backend", "onnx", "--port", str(port), "--decision_log", log]
            replicas[port] = start([sys.executable, "-m", "sixvotes", "serve", *flags])
            return json.loads(wait_for(lambda: ask(port, "/health"))[2])["model_digest"]

        def digests_of_the_next_replies():
            first = len(replies) + CLIENTS  # after those that are under way
            wait_for(lambda: len(replies) >= first + 20)
            return {digest for _, digest, _ in replies[first:]}

        [old_digest] = {run_replica(port, old) for port in ports}
        start(nginx_command(tmp_path, front, ports))
        wait_for(lambda: ask(front, "/health"))
        pool = stack.enter_context(ThreadPoolExecutor(CLIENTS))
        stack.callback(is_over.set)
        clients = [pool.submit(client, name) for name in range(CLIENTS)]

        assert digests_of_the_next_replies() == {old_digest}
        [new_digest] = {run_replica(port, new) for port in ports}
        assert digests_of_the_next_replies() == {new_digest}
        assert run_replica(ports[0], old) == old_digest != new_digest
        assert digests_of_the_next_replies() == {old_digest, new_digest}
        is_over.set()
        assert [own.result() for own in clients] == [None] * CLIENTS

    assert {(status, digest) for status, digest, _ in replies} == {(200, old_digest), (200, new_digest)}
    answered = sorted((row["id"], row["model_digest"]) for row in (json.loads(body) for *_, body in replies))
    logged = sorted((line["id"], line["model_digest"]) for line in map(json.loads, log.read_text().splitlines()))
    assert logged == answered and KEY not in messages.read_text()
