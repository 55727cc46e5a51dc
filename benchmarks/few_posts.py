"""Macro-F1 after training on 16, 64 and 256 labelled posts: from the detector, from the raw encoder, and with SetFit.

    pip install setfit
    python benchmarks/few_posts.py --germs germs --swsr SexComment.csv --results runs/few_posts.jsonl

The detector never saw either set. Only posts of a tweet's length are used, and no test split. SWSR, by Jiang et al.,
is in github.com/aggiejiang/SWSR. Results that are already in --results are not measured again.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, roc_auc_score

from sixvotes import load_predictor, read_corpus
from sixvotes.commands.main import main as sixvotes

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SCORED_POSTS = 400
FORTY_STEPS = ("--max_steps", "40", "--validation", "none", "--save_strategy", "no")
SETFIT_STEPS = 60  # of 16 pairs. Its default, every pair, is 9 steps for 16 posts and over 2,000 for 256.


def labelled_posts(arguments):
    corpus = read_corpus(arguments.germs).only_split("train")
    [gold] = corpus.gold.values()
    germs = pd.DataFrame({"text": corpus.texts, "label": 2 * gold.yes > gold.voters})[2 * gold.yes != gold.voters]
    swsr = pd.read_csv(arguments.swsr).rename(columns={"comment_text": "text"})[["text", "label"]]
    for name, posts, longest in (("GERMS-AT", germs, 200), ("SWSR", swsr, 80)):
        short = posts[posts.text.str.len() <= longest].drop_duplicates("text").astype({"label": int})
        yield name, short.sample(frac=1, random_state=0)


def draw(pool, size, seed):
    """With the pool's share of sexist posts."""
    sexist = round(size * pool.label.mean())
    counts = {1: sexist, 0: size - sexist}
    parts = [pool[pool.label == label].sample(count, random_state=seed) for label, count in counts.items()]
    return pd.concat(parts).sample(frac=1, random_state=seed)


def yes_scores(predictor, texts):
    return next(iter(predictor.forecast(texts).values())).shares[:, 1]


def trained(posts, texts, seed, *flags):
    with TemporaryDirectory() as folder:
        posts.to_csv(f"{folder}/posts.csv", index=False)
        where = ["--data", f"{folder}/posts.csv", "--output_dir", f"{folder}/run"]
        assert sixvotes(["train", *where, "--seed", str(seed), "--disable_tqdm", "true", *flags]) == 0
        return yes_scores(load_predictor(f"{folder}/run"), texts)


def from_detector(posts, texts, seed):
    return trained(posts, texts, seed, "--model_name_or_path", "detector")


def from_detector_for_longer(posts, texts, seed):
    return trained(posts, texts, seed, "--model_name_or_path", "detector", *FORTY_STEPS)


def from_raw_encoder(posts, texts, seed):
    """The default three epochs would be too few steps for new heads."""
    return trained(posts, texts, seed, *FORTY_STEPS)


def with_setfit(posts, texts, seed):
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    with TemporaryDirectory() as folder:
        model = SetFitModel.from_pretrained(ENCODER)
        steps = SETFIT_STEPS if len(posts) > 16 else -1
        settings = TrainingArguments(folder, max_steps=steps, seed=seed, save_strategy="no", report_to="none")
        Trainer(model, settings, train_dataset=Dataset.from_pandas(posts, preserve_index=False)).train()
        return np.asarray(model.predict_proba(texts))[:, 1]


METHODS = {
    "detector": from_detector,
    "longer": from_detector_for_longer,
    "raw": from_raw_encoder,
    "setfit": with_setfit,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--germs", required=True)
    parser.add_argument("--swsr", required=True)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[64, 16, 256])
    arguments = parser.parse_args()
    arguments.results.touch()

    def measure(case, scored, find_scores, *given):
        done = [json.loads(line) for line in arguments.results.read_text().splitlines()]
        if not any(case.items() <= result.items() for result in done):
            scores = find_scores(*given)
            f1, auc = f1_score(scored.label, scores > 0.5, average="macro"), roc_auc_score(scored.label, scores)
            with arguments.results.open("a") as file:
                print(json.dumps(case | {"f1": f1, "auc": auc}), file=file)

    for name, posts in labelled_posts(arguments):
        scored, pool = posts[:SCORED_POSTS], posts[SCORED_POSTS:]
        texts = scored.text.tolist()
        if "detector" in arguments.methods:
            measure({"data": name, "posts": 0, "method": "detector"}, scored, yes_scores, load_predictor(), texts)
        for size in arguments.sizes:
            for method in arguments.methods:
                for seed in (1, 2, 3):
                    case = {"data": name, "posts": size, "method": method, "seed": seed}
                    measure(case, scored, METHODS[method], draw(pool, size, seed), texts, seed)
    results = pd.read_json(arguments.results, lines=True)
    print(results.groupby(["data", "posts", "method"])[["f1", "auc"]].agg(["mean", "std"]).round(3))


if __name__ == "__main__":
    main()
