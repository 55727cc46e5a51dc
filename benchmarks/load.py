"""The server under load, beside bulk prediction and a plain FastAPI wrapper around the stock pipeline.

    python benchmarks/load.py --model RUN --backends torch onnx-int8

Run it on an idle machine. The clients run on it too, each sending one post of EDOS's dev split at a time.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from itertools import cycle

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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--backends", nargs="+", default=["torch"])
    parser.add_argument("--posts", type=int, default=640)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--flood_seconds", type=int, default=30)
    arguments = parser.parse_args()
    texts = read_corpus("edos").only_split("dev").texts[: arguments.posts]

    def measure(port, part=1):
        return asyncio.run(steady(port, texts[: len(texts) // part], arguments.clients))

    with server("-c", PLAIN, arguments.model) as (_, port):
        measure(port, part=10)
        plain = np.median([measure(port, part=2) for _ in range(arguments.rounds)], axis=0)
    rows = [["FastAPI around the stock pipeline", *plain, 1.0, None]]
    for backend in arguments.backends:
        predictor = load_predictor(arguments.model, backend)
        with server("-m", "sixvotes", "serve", "--model", arguments.model, "--backend", backend, "--port", "0") as own:
            bulk(predictor, texts[:64]), measure(own[1], part=10)
            turns = [(*measure(own[1]), bulk(predictor, texts)) for _ in range(arguments.rounds)]
            rate, p50, p99, whole = np.median(turns, axis=0)
            rows.append([f"sixvotes, {backend}", rate, p50, p99, rate / plain[0], rate / whole])
            statuses, memory = asyncio.run(flood(own[1], own[0], texts, 10 * rate, arguments.flood_seconds))
            print(f"{backend} at {10 * rate:.0f} requests a second: {statuses}. MB each second: {memory}", flush=True)
    headers = ["", "Posts a second", "p50, ms", "p99, ms", "Ratio", "Share of bulk"]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=("", ".1f", ".0f", ".0f", ".2f", ".0%")))


if __name__ == "__main__":
    main()
