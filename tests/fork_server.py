"""Imports the slowest libraries once, and runs each script that it is sent in a fork of itself. See `support.forked`.

It imports neither sixvotes nor anything of Hugging Face's, so a script may hide the one and configure the other.
"""

import gc
import importlib
import json
import multiprocessing
import os
import sys
from pathlib import Path

LIBRARIES = ("torch._dynamo", "torch.distributed.tensor", "scipy.stats", "pandas", "pyarrow.dataset", "jinja2")


def run(script, arguments, cwd, environment, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv, sys.path[0] = ["-c", *arguments], ""
    sys.stdin = Path(streams, "in").open()  # noqa: SIM115
    for number, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(Path(streams, name), os.O_WRONLY | os.O_CREAT), number)
    exec(script, {"__name__": "__main__"})


if __name__ == "__main__":
    gc.disable()
    for library in LIBRARIES:
        importlib.import_module(library)
    assert "huggingface_hub" not in sys.modules
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    for job in sys.stdin:
        child = multiprocessing.get_context("fork").Process(target=run, kwargs=json.loads(job))
        child.start()
        child.join(600)
        child.kill()
        child.join()
        print(child.exitcode, flush=True)
