"""Scoring speed against PyEvALL, and how reading and scoring grow with the number of items.

    python benchmarks/scoring.py

Needs the test requirements (`make lint` installs them). The votes are simulated, with seed 0.
"""

import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

from tabulate import tabulate

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

import pyevall.evaluation  # noqa: F401  (so that importing it is not timed)

import support
from sixvotes.metrics.scores import hard_scores, soft_scores


def seconds(work, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def command(*arguments):
    """Run `sixvotes`; returns its peak memory in MB. Linux only."""
    report = "import sys; from sixvotes.commands.main import main; assert main(sys.argv[1:]) == 0; "
    report += "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    finished = subprocess.run([sys.executable, "-c", report, *map(str, arguments)], capture_output=True, check=True)
    return int(finished.stdout.split()[-1]) / 1024


def write_case(folder, records, name, soft):
    """The gold and a random run, as matrices and as files."""
    scheme, ids = support.EXIST[name].scheme, [record["id_EXIST"] for record in records]
    gold = support.gold_of(support.EXIST[name], [record[support.VOTE_KEYS[name]] for record in records])
    matrices = support.random_run(scheme, len(records), 0)[soft], gold.soft if soft else gold.hard
    values = [(support.soft_values if soft else support.hard_values)(matrix, scheme) for matrix in matrices]
    return matrices, [
        support.write_json(folder / f"{i}.json", support.run_rows(ids, own)) for i, own in enumerate(values)
    ]


def against_pyevall(folder):
    records, rows = support.simulated_records(1038, 0), []
    for name, task in support.EXIST.items():
        for soft in (False, True):
            matrices, (run, gold) = write_case(folder, records, name, soft)
            official = seconds(partial(support.pyevall_scores, run, gold, task.scheme, soft), 1)
            ours = seconds(partial(soft_scores if soft else hard_scores, *matrices, task.scheme), 50)
            whole = seconds(partial(command, "score", "--gold", gold, "--predictions", run), 3)
            rows.append([name, "soft" if soft else "hard", official, 1000 * ours, round(official / ours), whole])
    headers = ["task", "run", "PyEvALL, s", "sixvotes, ms", "ratio", "whole `score` command, s"]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".2f"), end="\n\n")


def growth(folder):
    rows = []
    for count in (10_000, 100_000):
        records = support.simulated_records(count, 0)
        corpus = support.write_json(folder / "corpus.json", records)
        _, (run, _) = write_case(folder, records, "task3", True)
        row = [count]
        for arguments in (
            ["inspect", "--data", corpus],
            ["score", "--gold", corpus, "--predictions", run, "--bootstrap", 100],
        ):
            start = time.perf_counter()
            memory = command(*arguments)
            row += [time.perf_counter() - start, round(memory)]
        rows.append(row)
    print(tabulate(rows, ["items", "inspect, s", "MB", "score, s", "MB"], tablefmt="github", floatfmt=".1f"))


if __name__ == "__main__":
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    logging.disable()  # PyEvALL logs every step
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        against_pyevall(Path(scratch))
        growth(Path(scratch))
