"""Whether `tune` keeps its promise, and whether `review --mislabelled` finds wrong labels.

python benchmarks/moderation.py precision --predictions edos.jsonl
python benchmarks/moderation.py mislabelled --output_dir runs/flipped [flags of train]
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np
from tabulate import tabulate

from sixvotes import read_corpus
from sixvotes.commands.main import main as sixvotes
from sixvotes.metrics.operating_points import cut_for_precision


def precision(path, wanted=0.9, splits=200):
    """A threshold from one random half of EDOS's predictions, judged on the other."""
    corpus, rows = read_corpus("edos"), list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    gold = dict(zip(corpus.ids, corpus.gold["a"].hard[:, 1], strict=True))
    scores, truth = np.array([row["a"]["scores"]["YES"] for row in rows]), np.array([gold[row["id"]] for row in rows])
    ways = {
        "Just reached on the first half": lambda *half: cut_for_precision(*half, wanted, 0),
        "With 90% confidence": lambda *half: cut_for_precision(*half, wanted, 0.9),
    }
    table = []
    for name, find in ways.items():
        random, results = np.random.default_rng(0), []
        for _ in range(splits):
            seen, unseen = np.array_split(random.permutation(len(rows)), 2)
            if (cut := find(scores[seen], truth[seen])) is not None and (flagged := unseen[scores[unseen] >= cut]).size:
                results.append((truth[flagged].mean(), truth[flagged].sum() / truth[unseen].sum()))
        found, recall = np.reshape(results, (-1, 2)).T
        table.append([name, len(results), np.sum(found >= wanted), found.mean(), recall.mean()])
    headers = [f"{len(rows)} posts", "Splits with a threshold", "Met", "Mean precision", "Mean recall"]
    print(tabulate(table, headers, tablefmt="github", floatfmt=".3f"))


def mislabelled(folder, flags, share=0.05):
    """ConvAbuse's training items with one label each, their majority, of which some are then flipped."""
    corpus = read_corpus("convabuse").only_split("train")
    corpus = corpus.take(corpus.gold["abuse"].has_hard)
    count = round(share * len(corpus))
    flipped = np.random.default_rng(0).permutation(len(corpus)) < count
    labels = np.where(corpus.gold["abuse"].hard[:, 1] ^ flipped, "YES", "NO")
    folder.mkdir(parents=True)
    data, run, listed = (str(folder / name) for name in ("posts.json", "run", "suspects.csv"))
    rows = zip(corpus.ids, corpus.texts, labels.tolist(), strict=True)
    Path(data).write_text(json.dumps([{"id": key, "text": text, "label": label} for key, text, label in rows]))
    assert not sixvotes(["train", "--data", data, "--output_dir", run, *flags])
    assert not sixvotes(
        ["review", "--model", run, "--data", data, "--mislabelled", f"--limit={count}", "--output", listed]
    )
    with Path(listed).open(encoding="utf-8-sig", newline="") as file:
        found = {row["post_id"] for row in csv.DictReader(file)} & set(np.array(corpus.ids)[flipped])
    print(f"{len(found)} of the {count} flipped labels are among the first {count} of {len(corpus)} items.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=("precision", "mislabelled"))
    parser.add_argument("--predictions", type=Path, help="`predict`'s output for EDOS posts that were not trained on.")
    parser.add_argument("--output_dir", type=Path)
    arguments, flags = parser.parse_known_args()
    precision(arguments.predictions) if arguments.job == "precision" else mislabelled(arguments.output_dir, flags)


if __name__ == "__main__":
    main()
