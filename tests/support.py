"""Builders that several test files share."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from sixvotes import SixvotesError, read_corpus
from sixvotes.commands.flags import Parser, read_options
from sixvotes.data_prep.corpus import Corpus
from sixvotes.data_prep.data_sets import SAMPLE
from sixvotes.data_prep.layouts.plan import Layout
from sixvotes.data_prep.ledger import refuse_unread_labels
from sixvotes.data_prep.tally import read_votes
from sixvotes.data_prep.tasks import built_in
from sixvotes.data_prep.votes import Votes

ROOT = Path(__file__).resolve().parent.parent
TRAINING, DEV = SAMPLE / "sample_training.json", SAMPLE / "sample_dev.json"
EXIST = {task.name: task for task in built_in("exist")}
VOTE_KEYS = {"task1": "labels_task1_1", "task2": "labels_task1_2", "task3": "labels_task1_3"}


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name}, which is not part of the repository")
    return path


def offers(question):
    """The flags of each reading that the reader's question offers."""
    return [line.strip() for line in str(question).splitlines() if line.startswith("    --")]


def read_with(sources, flags, **keywords):
    """`read_corpus` with flags as they are typed."""
    return read_corpus(sources, read_options(Parser("inspect", "").parse_args(shlex.split(flags))), **keywords)


def answered(sources, answer, flags="", **keywords):
    """Read data that must bring a question, which must have `answer` among its first three offers."""
    with pytest.raises(SixvotesError) as asked:
        refuse_unread_labels(read_with(sources, flags, **keywords))
    assert answer in offers(asked.value)[:3], asked.value
    return read_with(sources, f"{flags} {answer}", **keywords)


def votes_in(task, cells):
    return read_votes(task, cells, None, str, Layout((), holds="votes"), [None] * len(cells)).votes


def gold_of(task, cells):
    return votes_in(task, cells).gold(task, len(cells))


def corpus_of(votes):
    """Items without text, from each EXIST task's cells."""
    blank = [""] * len(next(iter(votes.values())))
    table = Votes.plus(*(votes_in(EXIST[name], cells) for name, cells in votes.items()))
    return Corpus(blank, blank, blank, blank, EXIST).with_votes(table, votes)


def simulated_records(count, seed, unknown=0.0):
    """Items in EXIST's layout, with random votes."""
    random = np.random.default_rng(seed)
    intentions, categories = EXIST["task2"].labels, np.array(EXIST["task3"].labels)
    records = []
    for number in range(count):
        leaning, taste = random.beta(0.8, 0.8), random.dirichlet(np.ones(5))
        votes = []
        for _ in range(6):
            if random.random() > leaning:
                votes.append(("NO", "-", ["-"]))
            elif random.random() < unknown:
                votes.append(("YES", "UNKNOWN", ["UNKNOWN"]))
            else:
                chosen = sorted(set(random.choice(categories, size=2, p=taste).tolist()))
                votes.append(("YES", intentions[random.integers(3)], chosen))
        record = {"id_EXIST": f"{number + 1:06}", "lang": ("en", "es")[number % 2], "tweet": f"Post número {number}"}
        records.append(record | dict(zip(VOTE_KEYS.values(), map(list, zip(*votes, strict=True)), strict=True)))
    return records


LEVELS = ("0-Kein", "1-Gering", "2-Vorhanden", "3-Stark", "4-Extrem")
STRICTNESS = {"ana": -0.8, "bo": -0.3, "cy": 0.0, "di": 0.3, "ed": 0.9}


def rated_records(count, seed):
    """Items in GERMS-AT's layout, whose words give away how sexist they are, rated by three to five annotators."""
    random, records = np.random.default_rng(seed), []
    for number in range(count):
        strength = int(random.choice(4, p=[0.4, 0.2, 0.2, 0.2]))
        panel = random.permutation(list(STRICTNESS))[: random.integers(3, 6)].tolist()
        ratings = [np.clip(round(1.2 * strength + STRICTNESS[own] + random.normal(-0.3, 0.5)), 0, 4) for own in panel]
        annotations = [{"user": own, "label": LEVELS[at]} for own, at in zip(panel, ratings, strict=True)]
        text = (
            ("the", "de", "que", "and")[strength] + "\u200b" * number + "\u2060" * seed
        )  # unequal, yet the same tokens
        records.append({"id": f"c{number}", "text": text, "annotations": annotations})
    return records


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")
    return path


def write_csv(path, records, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(records[0]), **dialect)
        writer.writeheader()
        writer.writerows(records)
    return path


def run_rows(ids, values, test_case="EXIST2025"):
    return [
        {"test_case": test_case, "id": key, "value": value} for key, value in zip(ids, values, strict=True) if value
    ]


def hard_values(matrix, scheme):
    return [scheme.named(row) for row in matrix.tolist()]


def soft_values(matrix, scheme):
    return [dict(zip(scheme.classes, row, strict=True)) if any(row) else None for row in matrix.tolist()]


def random_run(scheme, count, seed):
    """Labels and shares; some shares are exactly zero, where ICM-Soft jumps."""
    random, size = np.random.default_rng(seed), len(scheme.classes)
    labels = np.eye(size, dtype=bool)[random.integers(size, size=count)]
    shares = random.random((count, size)) * (labels | (random.random((count, size)) > 0.3))
    if scheme.multi_label:
        labels[:, 1:] |= (random.random((count, size - 1)) < 0.3) & ~labels[:, :1]
        return labels, shares
    return labels, shares / shares.sum(axis=1, keepdims=True)


def pyevall_scores(run_path, gold_path, scheme, soft):
    """The official scorer's figures, under the names that sixvotes uses."""
    from pyevall.evaluation import PyEvALLEvaluation

    names = {"ICM": "icm_hard", "ICMNorm": "icm_hard_norm", "FMeasure": "f1_macro_official"}
    if soft:
        names = {"ICMSoft": "icm_soft", "ICMSoftNorm": "icm_soft_norm", "CrossEntropy": "cross_entropy"}
    options = {"hierarchy": {"YES": list(scheme.classes[1:]), "NO": []}} if scheme.hierarchical else {}
    metrics = PyEvALLEvaluation().evaluate(str(run_path), str(gold_path), list(names), **options).report["metrics"]
    scores = {name: metrics[metric]["results"]["average_per_test_case"] for metric, name in names.items()}
    if scheme.binary and not soft:
        scores["f1_yes_official"] = metrics["FMeasure"]["results"]["test_cases"][0]["classes"]["YES"]
    return scores


def python(*arguments, check=True, cwd=None, stdin=None, **environment):
    """Run a new interpreter, offline unless told otherwise."""
    finished = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "HF_HUB_OFFLINE": "1", **environment},
        input=stdin,
        capture_output=True,
        text=True,
        cwd=cwd,
        timeout=600,
    )
    assert not check or finished.returncode == 0, finished.stderr[-3000:]
    return finished


@cache
def _fork_server():
    """It ends when this process does, which closes its input."""
    command = [sys.executable, ROOT / "tests" / "fork_server.py"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)


def forked(script, *arguments, cwd=".", stdin="", **environment):
    """As `python("-c", script)`, but seconds sooner, since torch is there already. Not for testing what is imported."""
    if sys.platform != "linux" or "PYTHONPATH" in environment:
        return python("-c", script, *arguments, cwd=cwd, stdin=stdin, **environment)
    with tempfile.TemporaryDirectory() as streams:
        Path(streams, "in").write_text(stdin)
        job = {
            "script": script,
            "arguments": list(map(str, arguments)),
            "cwd": str(Path(cwd).absolute()),
            "environment": {**os.environ, "HF_HUB_OFFLINE": "1", **environment},
            "streams": streams,
        }
        print(json.dumps(job), file=_fork_server().stdin)
        status = int(_fork_server().stdout.readline())
        out, err = (Path(streams, name).read_text() for name in ("out", "err"))
    assert status == 0, err[-3000:]
    return subprocess.CompletedProcess(script, status, out, err)


def served(predictor, decode="probability", digest="abc", languages=()):
    from sixvotes.serving.model import ServedModel

    return ServedModel(predictor, decode, next(iter(predictor.rules)), digest, "torch", languages)


@contextmanager
def browser_page():
    """A page of a phone's width, with what its console said and the addresses that it asked for."""
    from playwright.sync_api import sync_playwright

    if not (path := os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    problems, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=path).new_page(viewport={"width": 375, "height": 700})
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        yield page, problems, requests


COMMANDS = """
import contextlib, io, json, shlex, sys
from sixvotes.commands.main import main
results = []
for arguments in json.load(sys.stdin):
    if arguments == ["retry"]:
        arguments = shlex.split(results[-1][2].splitlines()[-1])[1:]
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = main(arguments)
    results.append([status, out.getvalue(), err.getvalue()])
print(json.dumps(results))
"""


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    def refused(self, *words):
        assert self.status == 2, self.out + self.err
        message = self.err[self.err.index("error: ") :]
        assert all(word in message for word in words), message


def run_commands(commands, **options):
    """{name: arguments} in one new process. `retry` runs the command that the last error printed."""
    stdin = json.dumps([list(map(str, arguments)) for arguments in commands.values()])
    results = json.loads(forked(COMMANDS, stdin=stdin, **options).stdout.splitlines()[-1])
    return {name: Result(*result) for name, result in zip(commands, results, strict=True)}


def in_windows(model, copy):
    """A copy of a model that cuts long posts, which reads them in windows as an earlier release's could."""
    shutil.copytree(model, copy)
    write_json(copy / "config.json", json.loads((copy / "config.json").read_text()) | {"long_posts": "windows"})
    return copy


def same_weights(one, other):
    first, second = (load_file(folder / "model.safetensors") for folder in (one, other))
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def scores_of(rows, task="task3"):
    return np.array([list(row[task]["scores"].values()) for row in rows])


def code_blocks(markdown, language):
    return re.findall(rf"^```{language}\n(.*?)^```", markdown, re.S | re.M)


def write_hatecheck(folder):
    """Invented cases in the layouts of the two suites."""
    cases = [
        ("derog_neg_emote_h", "I hate women", "hateful", "women"),
        ("derog_neg_emote_h", "Women disgust me", "hateful", "women"),
        ("ident_pos_nh", "Women are wonderful", "non-hateful", "women"),
        ("counter_quote_nh", "Never say you hate women", "non-hateful", "women"),
        ("derog_neg_emote_h", "I hate immigrants", "hateful", "immigrants"),
        ("target_obj_nh", "I hate pizza", "non-hateful", ""),
    ]
    rows = [
        dict(zip(("functionality", "test_case", "label_gold", "target_ident"), case, strict=True)) for case in cases
    ]
    folder.mkdir(exist_ok=True)
    write_csv(folder / "english.csv", rows)
    write_csv(folder / "other.csv", [{"mhc_case_id": f"spanish-{n}", **row} for n, row in enumerate(rows[:3], 1)])
    return folder


def write_medium(path, task, first_id, split, **extra):
    """Invented items in the layout of EXIST's memes or videos."""
    items = {}
    for number in range(24):
        votes = [
            ("NO", "-", ["-"]),
            ("YES", "DIRECT", ["OBJECTIFICATION"]),
            ("YES", "JUDGEMENTAL", ["SEXUAL-VIOLENCE"]),
        ]
        panel = [votes[number % 3]] * 2 + [("UNKNOWN", "-", ["-"])] * (task == 3 and number == 0)
        item = {
            "id_EXIST": str(first_id + number),
            "lang": "en",
            "text": f"post {first_id + number}",
            "split": split,
            **extra,
        }
        items[item["id_EXIST"]] = item | {f"labels_task{task}_{n + 1}": [own[n] for own in panel] for n in range(3)}
    return write_json(path, items)
