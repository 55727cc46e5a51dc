"""Compare the ways to read a long post, with one model. Run it with that model's own data set as --data.

    python benchmarks/long_posts.py --model runs/edos --data edos --guest final_labels.csv --germs germs

Guest et al.'s Reddit posts are in github.com/ellamguest/online-misogyny-eacl2021. Only their train split is used.
"""

import argparse
import random
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from tabulate import tabulate

from sixvotes import load_predictor, read_corpus
from sixvotes.data_prep.disguises import PADDED
from sixvotes.inference.backends.torch_backend import read_forecasts

LONG = 100  # words


def readings(predictor, texts):
    """Each text's YES score under each reading."""
    task, batcher, pieces = next(iter(predictor.rules)), predictor.batcher, predictor.config.pieces
    logits, parts = predictor.segment_logits(texts)
    each = read_forecasts(logits, predictor.config, parts.posts)[task].shares[:, 1]
    by_text = np.split(each, parts.bounds[1:-1])
    found = {
        "whole": predictor.forecast_from(logits, parts)[task].shares[:, 1],
        "mean of the pieces": np.array([own.mean() for own in by_text]),
        "worst piece": np.array([own.max() for own in by_text]),
    }
    predictor.config.pieces = {}
    predictor.batcher = replace(batcher, pieces=None)
    found["cut"] = predictor.forecast(texts)[task].shares[:, 1]
    predictor.batcher, predictor.config.pieces = batcher, pieces
    return found


def joined(harmless, count):
    chance, texts = random.Random(0), []
    for _ in range(count):
        words, wanted = [], chance.randint(LONG, 4 * LONG)
        while len(words) < wanted:
            words += chance.choice(harmless).split()
        texts.append(" ".join(words))
    return texts


def real_long_posts(arguments):
    """By data set, the texts and whether each is sexist: at most --count of either kind."""
    tables = {}
    if arguments.guest:
        rows = pd.read_csv(arguments.guest).drop_duplicates("entry_id").query("split == 'train'").dropna(subset="body")
        tables["Guest"] = pd.DataFrame({"text": rows["body"], "is_sexist": rows["level_1"] == "Misogynistic"})
    if arguments.germs:
        corpus = read_corpus(arguments.germs).only_split("train")
        [gold] = corpus.gold.values()
        tables["GERMS-AT"] = pd.DataFrame({"text": corpus.texts, "is_sexist": 2 * gold.yes > gold.voters})
    for name, table in tables.items():
        long = table[table["text"].str.split().str.len() > LONG].sample(frac=1, random_state=0)
        yield name, long.groupby("is_sexist").head(arguments.count)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True, help="A model that reads long posts whole.")
    parser.add_argument("--data", required=True, help="Its dev posts are joined and padded.")
    parser.add_argument("--guest")
    parser.add_argument("--germs")
    parser.add_argument("--count", type=int, default=200, help="Texts of each kind.")
    arguments = parser.parse_args()
    predictor, dev = load_predictor(arguments.model), read_corpus(arguments.data).only_split("dev")
    task, rows = next(iter(predictor.rules)), {}

    def add(title, texts, figure):
        scores = readings(predictor, texts)
        rows[f"{title} ({len(texts)})"] = {name: f"{figure(own):.1%}" for name, own in scores.items()}
        return scores

    is_flagged, is_harmless = predictor.forecast(dev.posts)[task].shares[:, 1] > 0.5, dev.gold[task].yes == 0
    print(f"Single harmless posts that are flagged: {is_flagged[is_harmless].mean():.1%} of {is_harmless.sum()}")
    add(
        "Joined harmless posts, flagged",
        joined(dev.take(is_harmless).texts, arguments.count),
        lambda own: np.mean(own > 0.5),
    )
    for name, pad in PADDED.items():
        padded = list(map(pad, dev.take(is_flagged).texts[: arguments.count]))
        add(f"Hidden by {name}", padded, lambda own: np.mean(own <= 0.5))
    for name, table in real_long_posts(arguments):
        sexist, other = (
            add(
                f"{name}, {kind}, flagged",
                list(table["text"][table["is_sexist"] == wanted]),
                lambda own: np.mean(own > 0.5),
            )
            for kind, wanted in (("sexist", True), ("not sexist", False))
        )
        rows[f"{name}, AUC"] = {
            key: f"{roc_auc_score([1] * len(sexist[key]) + [0] * len(other[key]), [*sexist[key], *other[key]]):.3f}"
            for key in sexist
        }
    print(tabulate([{"": title, **row} for title, row in rows.items()], "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main()
