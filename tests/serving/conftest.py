from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient


@pytest.fixture
def client_of(cli, monkeypatch):
    """A client of the app that `sixvotes serve` makes for a model and these flags."""
    apps = []
    monkeypatch.setattr("sixvotes.serving.app.serve", lambda app, listener: apps.append(app))
    with ExitStack() as clients:

        def start(model, *flags):
            result = cli("serve", "--model", model, "--port", 0, *flags)
            assert result.status == 0, result.err
            return clients.enter_context(TestClient(apps[-1]))

        yield start
