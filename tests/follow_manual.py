"""Run the steps of the manual's pages as a person at a terminal would. test_docs.py starts this in a new process."""

import contextlib
import csv
import io
import json
import os
import sys
import traceback
from pathlib import Path

from fastapi.testclient import TestClient

import sixvotes.serving.app
from sixvotes.commands.main import main

served = []


class Terminal(io.StringIO):
    def isatty(self):
        return True


def fill_in(queue):
    """The reviewers of test_docs.py's traffic flag each post that has the word "women"."""
    with queue.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with queue.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"reviewed_label": "YES" if "women" in row["text"] else "NO"} for row in rows)


def take(step):
    if isinstance(step, str):
        exec(step, {})
    elif step[0] == "curl":
        with TestClient(served[-1]) as client:
            print(client.post(f"http://{step[1]}", content=step[-1]).text)
    else:
        assert main(step) == 0
        if step[0] == "review" and "--sample" in step:
            fill_in(Path(step[step.index("--output") + 1]))


sixvotes.serving.app.serve = lambda app, listener: served.append(app)
printed = {}
for folder, steps in json.load(sys.stdin).items():
    os.chdir(folder)
    for step in steps:
        with contextlib.redirect_stdout(Terminal()) as terminal, contextlib.redirect_stderr(terminal):
            try:
                take(step)
            except Exception:
                traceback.print_exc()
        printed.setdefault(folder, []).append(terminal.getvalue())
print(json.dumps(printed))
