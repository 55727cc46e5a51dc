"""Score `predict`'s output on EDOS as its leaderboard does, with and without decoding B and C for macro-F1.

    python benchmarks/edos.py --predictions test.jsonl --split test

As in the competition, B and C are asked only of the sexist posts. The decoder sees their scores, and no labels.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score
from tabulate import tabulate

from sixvotes import read_corpus
from sixvotes.metrics.outcomes import best_answers
from sixvotes.metrics.resampling import interval


def with_interval(gold, answers):
    samples = np.random.default_rng(0).integers(len(gold), size=(1000, len(gold)))
    low, high = interval(np.array([f1_score(gold[own], answers[own], average="macro") for own in samples]))
    return f"{f1_score(gold, answers, average='macro'):.3f} ({low:.3f} to {high:.3f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--predictions", type=Path, required=True)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    arguments = parser.parse_args()

    corpus = read_corpus("edos").only_split(arguments.split)
    by_id = {row["id"]: row for row in map(json.loads, arguments.predictions.read_bytes().splitlines())}
    rows, is_sexist = [by_id[key] for key in corpus.ids], corpus.gold["a"].hard[:, 1]
    table = [["a", with_interval(is_sexist, np.array([row["a"]["label"] == "YES" for row in rows])), "-"]]
    for task in "bc":
        gold = corpus.gold[task].hard[is_sexist, 1:].argmax(axis=1)
        scores = np.array([[row[task]["scores"][own] for own in corpus.tasks[task].classes[1:]] for row in rows])
        chances = scores[is_sexist] / scores[is_sexist].sum(axis=1, keepdims=True)
        decoded = best_answers(np.repeat(chances[:, None], chances.shape[1], axis=1))
        table.append([task, with_interval(gold, chances.argmax(axis=1)), with_interval(gold, decoded)])
    print(tabulate(table, ["task", "macro-F1 (95% interval)", "decoded for it"], "github"))


if __name__ == "__main__":
    main()
