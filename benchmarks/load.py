"""The server under load, beside bulk prediction and a plain FastAPI wrapper around the stock pipeline.

    python benchmarks/load.py --model RUN --backends torch onnx-int8
    python benchmarks/load.py --model detector --backends onnx-int8 --no_wrapper --flood_seconds 0

Our server writes its decision log throughout, and the benchmark checks that the log has every answer.
Run it on an idle machine. The clients run on it too, each sending one post of EDOS's dev split at a time.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
from tabulate import tabulate

from sixvotes import load_predictor, read_corpus

PLAIN = """
import sys, fastapi, pydantic, transformers, uvicorn
classify = transformers.pipeline("text-classification", model=sys.argv[1], trust_remote_code=True)
app = fastapi.FastAPI()
class Post(pydantic.BaseModel):
    text: str
@app.post("/predict")
def predict(post: Post):
    return classify(post.text, top_k=None)
uvicorn.run(app, port=0, access_log=False)
"""


@contextmanager
def server(*command):
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, next(int(at[1]) for line in process.stderr if (at := re.search(r"0\.0\.1:(\d+)", line)))
        finally:
            process.kill()


async def ask(connection, text):
    """By hand, since a client library would take much of the processor that is being measured."""
    (reader, writer), body, start = connection, json.dumps({"text": text}), time.perf_counter()
    head = f"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    writer.write(f"{head}\r\n\r\n{body}".encode())
    reply = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(int(re.search(rb"content-length: (\d+)", reply)[1]))
    return int(reply[9:12]), time.perf_counter() - start


async def steady(port, texts, clients):
    """Each client sends its next post when it has an answer."""
    remaining, results = iter(texts), []

    async def client():
        connection = await asyncio.open_connection("127.0.0.1", port)
        results.extend([await ask(connection, text) for text in remaining])
        connection[1].close()

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    assert {status for status, _ in results} == {200}
    return len(texts) / (time.perf_counter() - start), *np.percentile([1000 * own for _, own in results], [50, 99])


async def flood(port, process, texts, rate, seconds):
    """Posts arrive at a fixed rate, whatever the server does. Returns the statuses, and its memory each second."""
    idle, statuses, memory, posts = [], Counter(), [], cycle(texts)

    async def one(text):
        while idle and idle[-1][0].at_eof():
            idle.pop()
        try:
            connection = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
            statuses[(await asyncio.wait_for(ask(connection, text), 60))[0]] += 1
            idle.append(connection)
        except (OSError, EOFError) as error:
            statuses[type(error).__name__] += 1

    start, sent = time.perf_counter(), 0
    async with asyncio.TaskGroup() as group:
        while (now := time.perf_counter() - start) < seconds:
            for _ in range(int(now * rate) - sent):
                group.create_task(one(next(posts)))
                sent += 1
            if now > len(memory):
                memory.append(psutil.Process(process.pid).memory_info().rss >> 20)
            await asyncio.sleep(0.01)
    return dict(statuses) | {"connections": len(idle)}, memory


def bulk(predictor, texts):
    start = time.perf_counter()
    predictor.predict(texts)
    return len(texts) / (time.perf_counter() - start)


def our_server(arguments, backend, texts, log):
    """Return the medians of posts a second, p50, p99 and the share of bulk, over rounds in which the two take turns."""
    predictor = load_predictor(arguments.model, backend)
    flags = ["--model", arguments.model, "--backend", backend, "--port", "0", "--decision_log", log]
    with server("-m", "sixvotes", "serve", *flags) as (process, port):
        warm_up = texts[:64]
        bulk(predictor, warm_up)
        asyncio.run(steady(port, warm_up, arguments.clients))
        rounds = []
        for _ in range(arguments.rounds):
            rate, p50, p99 = asyncio.run(steady(port, texts, arguments.clients))
            bulk_rate = bulk(predictor, texts)
            print(f"{backend}: {rate:.1f} posts a second served, and {bulk_rate:.1f} in bulk", flush=True)
            rounds.append([rate, p50, p99, rate / bulk_rate])
        assert len(log.read_text().splitlines()) == len(warm_up) + arguments.rounds * len(texts)
        medians = np.median(rounds, axis=0)
        if arguments.flood_seconds:
            flood_rate = 10 * medians[0]
            statuses, memory = asyncio.run(flood(port, process, texts, flood_rate, arguments.flood_seconds))
            print(f"{backend} at {flood_rate:.0f} requests a second: {statuses}. MB each second: {memory}", flush=True)
    return medians


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--backends", nargs="+", default=["torch"])
    parser.add_argument("--data", default="edos", help="Its dev split is sent.")
    parser.add_argument("--posts", type=int, default=640)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--flood_seconds", type=int, default=30)
    parser.add_argument("--no_wrapper", action="store_true", help="Leave out the plain FastAPI wrapper.")
    arguments = parser.parse_args()
    texts = read_corpus(arguments.data).only_split("dev").texts[: arguments.posts]

    rows = []
    if not arguments.no_wrapper:
        with server("-c", PLAIN, arguments.model) as (_, port):
            asyncio.run(steady(port, texts[: len(texts) // 10], arguments.clients))
            half = texts[: len(texts) // 2]
            rounds = [asyncio.run(steady(port, half, arguments.clients)) for _ in range(arguments.rounds)]
        rows.append(["FastAPI around the stock pipeline", *np.median(rounds, axis=0), None])
    with tempfile.TemporaryDirectory() as folder:
        for backend in arguments.backends:
            rows.append([f"sixvotes, {backend}", *our_server(arguments, backend, texts, Path(folder, backend))])
    headers = ["", "Posts a second", "p50, ms", "p99, ms", "Share of bulk", "Ratio to the first row"]
    rows = [[*row, row[1] / rows[0][1]] for row in rows]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=("", ".1f", ".0f", ".0f", ".0%", ".2f")))


if __name__ == "__main__":
    main()
