"""Macro-F1 after training on a few labelled posts with the default settings, from the raw encoder or the detector.

    python benchmarks/few_posts.py --sources DIR --results runs/few_posts.jsonl

`DIR` has the folders edos, germs and swsr. Only posts of a tweet's length are used, and no test split. The detector has
learnt EDOS, so it is no starting point there. Results that are already in --results are not measured again.
"""

import argparse
import json
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, roc_auc_score

from sixvotes import load_predictor, read_corpus
from sixvotes.commands.main import main as sixvotes

SCORED_POSTS = 400
SEEDS = (1, 2, 3)
STARTS = {"raw": [], "detector": ["--model_name_or_path", "detector"]}


def edos(folder):
    rows = pd.read_csv(folder / "edos/edos_labelled_aggregated.csv").query("split == 'train'")
    return pd.DataFrame({"text": rows.text, "label": rows.label_sexist == "sexist"})


def germs(folder):
    corpus = read_corpus(str(folder / "germs")).only_split("train")
    [gold] = corpus.gold.values()
    posts = pd.DataFrame({"text": corpus.texts, "label": 2 * gold.yes > gold.voters})
    is_tied = 2 * gold.yes == gold.voters
    return posts[~is_tied & (posts.text.str.len() <= 200)]


def swsr(folder):
    """Chinese comments, by Jiang et al., from github.com/aggiejiang/SWSR."""
    rows = pd.read_csv(folder / "swsr/SexComment.csv")
    posts = pd.DataFrame({"text": rows.comment_text, "label": rows.label})
    return posts[posts.text.str.len() <= 80]


DATA = {reader.__name__: reader for reader in (edos, germs, swsr)}


def draw(pool, size, seed):
    """Return `size` posts, with the pool's share of sexist ones."""
    sexist = round(size * pool.label.mean())
    counts = {1: sexist, 0: size - sexist}
    parts = [pool[pool.label == label].sample(count, random_state=seed) for label, count in counts.items()]
    return pd.concat(parts).sample(frac=1, random_state=seed)


def scores_after_training(posts, texts, flags):
    with TemporaryDirectory() as folder:
        posts.to_csv(f"{folder}/posts.csv", index=False)
        where = ["--data", f"{folder}/posts.csv", "--output_dir", f"{folder}/run"]
        if sixvotes(["train", *where, "--disable_tqdm", "true", *flags]):
            raise SystemExit("train failed")
        forecasts = load_predictor(f"{folder}/run").forecast(texts)
    return next(iter(forecasts.values())).shares[:, 1]


def figures(labels, scores):
    """`best_f1` has the threshold that suits the scored posts best, so it is a ceiling."""
    at_each_threshold = [f1_score(labels, scores > threshold, average="macro") for threshold in np.unique(scores)]
    return {
        "f1": f1_score(labels, scores > 0.5, average="macro"),
        "best_f1": max(at_each_threshold),
        "auc": roc_auc_score(labels, scores),
        "flagged": np.mean(scores > 0.5),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sources", type=Path, required=True)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--data", nargs="+", choices=DATA, default=["edos", "germs"])
    parser.add_argument("--starts", nargs="+", choices=STARTS, default=["raw"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[32, 64, 256])
    arguments, train_flags = parser.parse_known_args()
    arguments.results.touch()
    done = [json.loads(line) for line in arguments.results.read_text().splitlines()]

    for name in arguments.data:
        posts = DATA[name](arguments.sources).drop_duplicates("text").astype({"label": int})
        posts = posts.sample(frac=1, random_state=0)
        scored = posts[:SCORED_POSTS]
        for seed, size, start in product(SEEDS, arguments.sizes, arguments.starts):
            case = {"data": name, "posts": size, "start": start, "seed": seed}
            if any(case.items() <= result.items() for result in done):
                continue
            training = draw(posts[SCORED_POSTS:], size, seed)
            flags = [*STARTS[start], "--seed", str(seed), *train_flags]
            scores = scores_after_training(training, scored.text.tolist(), flags)
            with arguments.results.open("a") as file:
                print(json.dumps(case | figures(scored.label, scores)), file=file)

    results = pd.read_json(arguments.results, lines=True).drop(columns="seed")
    print(results.groupby(["data", "posts", "start"]).agg(["mean", "std"]).round(3).to_string())


if __name__ == "__main__":
    main()
