"""sixvotes beside transformers' own Trainer and pipeline. Run it on an idle machine.

    python benchmarks/speed.py train   --data edos --encoder ENCODER --posts 256
    python benchmarks/speed.py predict --data edos --encoder ENCODER --model RUN --posts 512
    python benchmarks/speed.py memory  --model RUN --backend onnx-int8
    python benchmarks/speed.py start   --model RUN --backend onnx-int8
    python benchmarks/speed.py command --model RUN --backend onnx-int8 --posts 4000
    python benchmarks/speed.py annotators --encoder ENCODER
    python benchmarks/speed.py reading
    python benchmarks/speed.py quality --data convabuse --encoder ENCODER

Each contestant has a process of its own, for its peak memory. They take turns, once per round, after a warm-up.
Loading a model is not timed; tokenizing is. RUN needs `sixvotes export --onnx` and `--onnx --int8`.
"""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from contestants import (
    IN_BF16,
    PREDICTORS,
    TRAINERS,
    WARM_UP,
    dev_f1,
    matrix_peak,
    operations_per_post,
    other_predictors,
)
from peers import PEERS
from tabulate import tabulate

from sixvotes import read_corpus

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
STOCK_COMMAND = """
import json, sys
from transformers import pipeline
texts = [json.loads(line)["text"] for line in open(sys.argv[2])]
for answer in pipeline("text-classification", model=sys.argv[1])(texts, batch_size=16, truncation=True, max_length=128):
    print(json.dumps(answer))
"""
_contestant = None


def _set_up(make, *arguments):
    global _contestant
    _contestant = make(*arguments)
    return _contestant(WARM_UP)[1]


def _turn():
    seconds, note = _contestant(None)
    return seconds, note, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _accuracy(data):
    """The stock pipeline's classifier is untrained, so it has none."""
    return _contestant.dev_f1(read_corpus(data).only_split("dev")) if hasattr(_contestant, "dev_f1") else None


def plot(points, path):
    from matplotlib.figure import Figure

    axes = Figure((7.6, 3.6), layout="constrained").add_subplot(xscale="log", xmargin=0.25, ymargin=0.2)
    for name, (rate, f1) in points.items():
        if f1 is None:
            axes.axvline(rate, color="grey", linestyle=":", label=name)
        else:
            axes.scatter(rate, f1, label=name)
    axes.set(xlabel="Posts a second", ylabel="Macro-F1 on dev")
    axes.figure.legend(fontsize=8, loc="outside right center")
    axes.figure.savefig(path, dpi=110)


def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def race(contestants, arguments, posts, passes):
    """`passes` is 3 for training: the backward pass costs two forward ones."""
    pools = {name: _process() for name in contestants}
    for name, make in contestants.items():
        pools[name].submit(_set_up, make, arguments, posts).result()
    turns, peaks, judge = {name: [] for name in contestants}, [], _process()
    for _ in range(arguments.rounds):
        peaks.append(judge.submit(matrix_peak).result())
        for name, pool in pools.items():
            turns[name].append(pool.submit(_turn).result())
            print(f"{name}: {len(posts) / turns[name][-1][0]:.1f} posts a second", file=sys.stderr)
    operations = passes * judge.submit(operations_per_post, arguments.encoder, posts.texts).result()
    rates = {name: [len(posts) / seconds for seconds, _, _ in own] for name, own in turns.items()}
    first = median(next(iter(rates.values())))
    rows = [
        [
            name + turns[name][-1][1],
            f"{median(own):.1f}",
            f"{min(own):.1f} to {max(own):.1f}",
            f"{median(own) / first:.2f}",
            f"{turns[name][-1][2]:,.0f} MB",
            f"{median(own) * operations / max(peaks):.0%}",
        ]
        for name, own in rates.items()
    ]
    print(f"{arguments.encoder}, {len(posts)} posts, {arguments.rounds} rounds. Peak: {max(peaks) / 1e9:.0f} GFLOP/s")
    headers = ["", "Posts a second", "Range", "Ratio", "Peak memory", "Share of the matrix peak"]
    if arguments.plot:  # these models differ in size, so a share of the peak means nothing
        scores = [pool.submit(_accuracy, arguments.data).result() for pool in pools.values()]
        headers[-1] = "Macro-F1 on dev"
        for row, f1 in zip(rows, scores, strict=True):
            row[-1] = "" if f1 is None else f"{f1:.3f}"
        plot({name: (median(rates[name]), f1) for name, f1 in zip(rates, scores, strict=True)}, arguments.plot)
    print(tabulate(rows, headers, tablefmt="github", disable_numparse=True))


def peak_memory(command, records, *flags):
    """Of a whole command, as the system counts it, and its time. The records follow the last flag, as a file."""
    with TemporaryDirectory() as folder:
        with (Path(folder) / "posts.jsonl").open("w") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
        start, line = time.perf_counter(), [sys.executable, "-m", "sixvotes", command, *flags, "posts.jsonl"]
        _, status, usage = os.wait4(subprocess.Popen(line, cwd=folder, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return f"{usage.ru_maxrss / 1024:,.0f} MB", f"{time.perf_counter() - start:.1f} s"


def memory(arguments):
    texts, rows = read_corpus("sample").texts, []
    flags = [
        "--model",
        Path(arguments.model).resolve(),
        "--backend",
        arguments.backend,
        "--output",
        "out.jsonl",
        "--input",
    ]
    for count in (20_000, 1_000_000):
        posts = ({"id": row, "text": f"{texts[row % len(texts)]} {row}"} for row in range(count))
        rows.append([f"{count:,}", *peak_memory("predict", posts, *flags)])
    print(tabulate(rows, ["Rows", "Peak memory", "Time"], tablefmt="github"))


def start_up(arguments):
    """One post, as a whole command."""
    line, times = [sys.executable, "-m", "sixvotes", "predict", "--text", "Hello", "--model", arguments.model], []
    for _ in range(1 + arguments.rounds):
        start = time.perf_counter()
        subprocess.run([*line, "--backend", arguments.backend], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    print(f"{median(times[1:]):.2f} s, the median of {arguments.rounds} runs after a first one")


def whole_command(arguments):
    """Test posts from a file to a file, with the start-up and the loading of the model."""
    with TemporaryDirectory() as folder:
        posts, texts = Path(folder) / "posts.jsonl", read_corpus(arguments.data).only_split("test").texts
        posts.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts[: arguments.posts]))
        ours = ["-m", "sixvotes", "predict", "--model", arguments.model, "--backend", arguments.backend, "--input"]
        for name, line in (("Stock pipeline", ["-c", STOCK_COMMAND, arguments.encoder]), ("sixvotes", ours)):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-P", *line, posts], check=True, capture_output=True)
            print(f"{name}: {time.perf_counter() - start:.1f} s")


def annotators(arguments):
    """18,000 invented votes on 6,000 posts, with an output for each annotator."""
    flags, rows = (
        ["--model_name_or_path", arguments.encoder, "--annotator_groups", "annotator", "--max_steps", "20"],
        [],
    )
    for count in (20, 2000):
        votes = ({"text": f"post {n // 3}", "annotator": n % count, "label": n % 5 < 2} for n in range(18_000))
        rows.append([f"{count:,}", *peak_memory("train", votes, *flags, "--data")])
    print(tabulate(rows, ["Annotators", "Peak memory", "Time"], tablefmt="github"))


def reading(arguments):
    """`inspect` on an invented Label Studio export, with three annotations for each item."""

    def annotation(item, who):
        answer = {"from_name": "tone", "type": "choices", "value": {"choices": [("fine", "rude")[item * who % 2]]}}
        return {"completed_by": who, "was_cancelled": False, "result": [answer]}

    rows = []
    for count in (25_000, 50_000, 100_000):
        tasks = (
            {"id": item, "data": {"text": f"post {item}"}, "annotations": [annotation(item, who) for who in range(3)]}
            for item in range(count)
        )
        rows.append([f"{count:,}", *peak_memory("inspect", tasks, "--data")])
    print(tabulate(rows, ["Items", "Peak memory", "Time"], tablefmt="github"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    jobs = {"memory": memory, "start": start_up, "command": whole_command, "annotators": annotators, "reading": reading}
    parser.add_argument("job", choices=("train", "predict", "quality", *jobs))
    parser.add_argument("--data", default="edos")
    parser.add_argument("--encoder", default=MINILM)
    parser.add_argument("--model", help="A finished run on that encoder.")
    parser.add_argument("--backend", default="torch", help="For memory, start and command.")
    parser.add_argument("--posts", type=int, default=256, help="The first of the train split, or of dev to predict.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--skip", nargs="+", default=[], help="Contestants to leave out, by a part of their name.")
    parser.add_argument("--bf16", action="store_true", help="Vary the precision too; for processors with bf16.")
    parser.add_argument("--others", nargs="+", default=[], help="More models to predict with: RUN or RUN:BACKEND.")
    parser.add_argument("--peers", action="store_true", help="Also predict with other tools; install model2vec first.")
    parser.add_argument("--plot", help="With predict: also score each model, and draw accuracy against speed here.")
    arguments = parser.parse_args()
    if (arguments.others or arguments.peers or arguments.plot) and arguments.job != "predict":
        parser.error("--others, --peers and --plot go with predict")
    if job := jobs.get(arguments.job):
        job(arguments)
        return
    corpus, is_training = read_corpus(arguments.data), arguments.job != "predict"
    trainers = TRAINERS | IN_BF16 if arguments.bf16 else TRAINERS
    predictors = PREDICTORS | other_predictors(arguments.others) | (PEERS if arguments.peers else {})
    entered = trainers if is_training else predictors
    entered = {name: make for name, make in entered.items() if not any(part in name for part in arguments.skip)}
    if arguments.job == "quality":
        for name, make in entered.items():
            print(f"{name}: dev macro-F1 {dev_f1(make, arguments, corpus):.3f}")
    else:
        posts = corpus.only_split("train" if is_training else "dev")
        race(entered, arguments, posts.take(np.arange(arguments.posts)), 3 if is_training else 1)


if __name__ == "__main__":
    main()
