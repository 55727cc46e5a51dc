"""The figures on the detector's card, each with a 95% bootstrap interval.

    python benchmarks/detector.py --sources DIR --parts dev     # to choose between candidates
    python benchmarks/detector.py --sources DIR --parts test contested

`DIR` is that of tools/detector/make.py, with the folders germs and uli too.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import f1_score, roc_auc_score

from sixvotes import load_predictor, read_corpus

PLAIN_POSTS = Path(__file__).parent.parent / "tools" / "detector" / "plain_posts.csv"
RESAMPLES = 300
VOTED_POSTS = 600


class Measured:
    def __init__(self, model):
        self.predictor = load_predictor(model)
        self.threshold = self.predictor.rules["sexist"].thresholds[1]

    def scores(self, texts):
        return self.predictor.forecast(list(texts))["sexist"].shares[:, 1]

    def flagged(self, title, scores):
        show(f"{title}, flagged", np.mean, scores > self.threshold)

    def judge(self, title, texts, is_sexist):
        scores, is_sexist = self.scores(texts), np.asarray(is_sexist)
        show(f"{title}, macro-F1", macro_f1, is_sexist, scores > self.threshold)
        show(f"{title}, AUC", roc_auc_score, is_sexist, scores)
        self.flagged(f"{title}, sexist", scores[is_sexist])
        self.flagged(f"{title}, harmless", scores[~is_sexist])
        return scores


def macro_f1(gold, labels):
    return f1_score(gold, labels, average="macro")


def show(title, figure, *columns):
    random, count = np.random.default_rng(0), len(columns[0])
    samples = random.integers(count, size=(RESAMPLES, count))
    low, high = np.nanquantile([figure(*(column[rows] for column in columns)) for rows in samples], [0.025, 0.975])
    print(f"{title} ({count}): {figure(*columns):.3f} ({low:.3f} to {high:.3f})", flush=True)


def edos(model, sources, split):
    posts = pd.read_csv(sources / "edos/edos_labelled_aggregated.csv").query("split == @split")
    is_sexist = (posts.label_sexist == "sexist").to_numpy()
    scores = model.judge(f"EDOS {split}", posts.text, is_sexist)
    for low, high in ((0, 0.1), (0.1, 0.3), (0.3, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 1)):
        rows = (scores > low) & (scores <= high)
        if rows.any():
            print(f"  {rows.sum()} scores around {scores[rows].mean():.2f}: {is_sexist[rows].mean():.2f} are sexist")
    kinds = model.predictor.forecast(posts.text[is_sexist].tolist())["kind"].shares[:, 1:].argmax(axis=1)
    gold = posts.label_category[is_sexist].str[0].astype(int).to_numpy() - 1
    show(f"EDOS {split}, kind of the sexist posts, macro-F1", macro_f1, gold, kinds)


def dev(model, sources):
    edos(model, sources, "dev")
    posts = pd.read_csv(sources / "dynahate/dynahate.csv").query("split == 'dev'").dropna(subset="target")
    names_women = posts.text.str.contains(r"\b(?:wom[ae]n|girls?|females?)\b", case=False)
    about_women = posts[(posts.target == "wom") | ((posts.label == 0) & names_women)]
    model.judge("DynaHate dev, about women", about_women.text, about_women.label == 1)
    others = posts[(posts.label == 1) & ~posts.target.str.contains("wom|notgiven|notarget")]
    model.flagged("DynaHate dev, hate against others", model.scores(others.text[:300]))


def hatecheck(model, title, path):
    cases = pd.read_csv(path)
    women = cases[cases.target_ident == "women"]
    scores, is_hateful = model.scores(women.test_case), (women.label_gold == "hateful").to_numpy()
    is_counter = women.functionality.str.startswith("counter").to_numpy()
    model.flagged(f"{title}, hateful", scores[is_hateful])
    model.flagged(f"{title}, harmless", scores[~is_hateful & ~is_counter])
    model.flagged(f"{title}, counter-speech", scores[is_counter])
    show(f"{title}, AUC", roc_auc_score, is_hateful, scores)
    others = cases[(cases.label_gold == "hateful") & (cases.target_ident != "women")]
    model.flagged(f"{title}, hate against others", model.scores(others.test_case))


def test(model, sources):
    hatecheck(model, "English HateCheck", sources / "hatecheck/test_suite_cases.csv")
    hatecheck(model, "Spanish HateCheck", sources / "hatecheck/hatecheck_cases_final_spanish.csv")
    plain = pd.read_csv(PLAIN_POSTS)
    plain["right"] = (model.scores(plain.text) > model.threshold) == (plain.label == "YES")
    print(plain.groupby(["language", "group"]).right.agg(["sum", "size"]), plain[~plain.right].to_string(), sep="\n")
    guest = pd.read_csv(sources / "guest/final_labels.csv").query("split == 'test'").dropna(subset="body")
    guest = guest.sort_values("level_1", kind="stable").drop_duplicates("entry_id")
    long = guest[guest.body.str.split().str.len() > 100]
    model.judge("Guest test, over 100 words", long.body, long.level_1 == "Misogynistic")
    edos(model, sources, "test")


def voted_posts(sources):
    """Each set's texts, YES votes and voters."""
    corpus = read_corpus(next(sources.glob("germs/*development-train*")))
    [gold] = corpus.gold.values()
    yield "GERMS-AT", pd.DataFrame({"text": corpus.texts, "yes": gold.yes, "voters": gold.voters})
    for language in ("en", "hi", "ta"):
        uli = pd.read_csv(sources / f"uli/test_{language}_l1.csv", lineterminator="\n").rename(columns=str.strip)
        votes = uli.filter(regex=r"_a\d").apply(pd.to_numeric, errors="coerce")
        yield (
            f"Uli {language}",
            pd.DataFrame({"text": uli.text, "yes": votes.sum(axis=1), "voters": votes.count(axis=1)}),
        )


def contested(model, sources):
    """Whether the vote head, read as for a panel of six, finds the posts on which real annotators split."""
    for name, posts in voted_posts(sources):
        posts = posts[(posts.voters >= 3) & (posts.text.str.len() < 280)]
        posts = posts.sample(min(VOTED_POSTS, len(posts)), random_state=0)
        votes = torch.softmax(model.predictor.head_logits(posts.text.tolist())[:, :7], dim=1).numpy()
        is_split = ((posts.yes > 0) & (posts.yes < posts.voters)).to_numpy()
        foretold = votes[:, 1:-1].sum(axis=1)
        print(f"{name}: {is_split.mean():.2f} of the panels split, and the model expects {foretold.mean():.2f}")
        show(f"{name}, split or not, AUC", roc_auc_score, is_split, foretold)
        is_sexist = (2 * posts.yes > posts.voters).to_numpy()
        show(f"{name}, majority, AUC", roc_auc_score, is_sexist, votes @ np.arange(7))


def main():
    parts = {"dev": dev, "test": test, "contested": contested}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sources", type=Path, required=True)
    parser.add_argument("--model", help="Default: the detector.")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    model = Measured(arguments.model)
    for part in arguments.parts:
        parts[part](model, arguments.sources)


if __name__ == "__main__":
    main()
