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

LONG = 100  # words


def pieces(text, batcher):
    """Pieces of the length that the model reads, side by side. The last one reaches back, so that it is full too."""
    batcher.tokenizer.no_truncation()
    size = batcher.max_length - batcher.tokenizer.num_special_tokens_to_add(False)
    offsets = batcher.tokenizer.encode(text, add_special_tokens=False).offsets
    if len(offsets) <= size:
        return [text]
    starts = [*range(size, len(offsets) - size, size), len(offsets) - size]
    return [text, *(text[offsets[start][0] : offsets[start + size - 1][1]] for start in starts)]


def readings(predictor, texts, with_windows):
    """Each text's YES score under each reading."""
    task, batcher = next(iter(predictor.rules)), predictor.batcher
    each = [pieces(text, batcher) for text in texts]
    scores = predictor.forecast([piece for own in each for piece in own])[task].shares[:, 1]
    by_text = np.split(scores, np.cumsum(list(map(len, each)))[:-1])
    found = {
        "cut": [own[0] for own in by_text],
        "mean of the pieces": [own.mean() for own in by_text],
        "worst piece": [own.max() for own in by_text],
    }
    if with_windows:
        predictor.batcher = replace(batcher, in_windows=True)
        found["windows"] = predictor.forecast(texts)[task].shares[:, 1]
        predictor.batcher = batcher
    return {name: np.array(own) for name, own in found.items()}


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
    parser.add_argument("--model", required=True, help="A model that cuts long posts.")
    parser.add_argument("--data", required=True, help="Its dev posts are joined and padded.")
    parser.add_argument("--guest")
    parser.add_argument("--germs")
    parser.add_argument("--count", type=int, default=200, help="Texts of each kind.")
    parser.add_argument("--windows", type=int, default=50, help="On how many of them to try the slow windows too.")
    arguments = parser.parse_args()
    predictor, dev = load_predictor(arguments.model), read_corpus(arguments.data).only_split("dev")
    task, rows = next(iter(predictor.rules)), {}

    def add(title, texts, figure):
        few = texts[: arguments.windows]
        scores = readings(predictor, texts, False) | (
            {"windows": readings(predictor, few, True)["windows"]} if few else {}
        )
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
