"""The figures on the detector's card, each with a 95% bootstrap interval.

    python benchmarks/detector.py --sources DIR --split dev     # to choose between candidates
    python benchmarks/detector.py --sources DIR --split test    # for a final candidate only

`DIR` is that of tools/detector/make.py, with the folder germs too.
"""

import argparse
import random
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, roc_auc_score

from sixvotes import load_predictor, read_corpus

sys.path.insert(0, str(Path(__file__).parent.parent / "tools" / "detector"))
from sources import HERE, KINDS, public_posts, read_tsv, uli_votes
from word_lists import WOMEN, matches

RESAMPLES = 300
SAMPLE = 600  # posts, of the sets that are not scored whole
LONG_POST_WORDS = (150, 400)


class Benchmark:
    """Each method named in PARTS prints the figures of one kind of text."""

    def __init__(self, predictor, folder, split):
        self.predictor = predictor
        self.folder = folder
        self.split = split
        self.threshold = predictor.rules["sexist"].thresholds[1]
        self.written_posts = read_tsv(HERE / f"{split}_posts.tsv")
        public = public_posts(folder)
        self.sets = dict(list(public[public.split == split].groupby("source")))

    def scores(self, texts):
        return self.predictor.forecast(list(texts))["sexist"].shares[:, 1]

    def flagged(self, title, scores):
        show(f"{title}, flagged", np.mean, scores > self.threshold)

    def judge(self, title, posts, scores=None):
        scores = self.scores(posts.text) if scores is None else scores
        is_sexist = (posts.sexist == "YES").to_numpy()
        show(f"{title}, macro-F1", macro_f1, is_sexist, scores > self.threshold)
        show(f"{title}, AUC", roc_auc_score, is_sexist, scores)
        self.flagged(f"{title}, sexist", scores[is_sexist])
        self.flagged(f"{title}, harmless", scores[~is_sexist])

    def written(self):
        for (group, language), posts in self.written_posts.groupby(["group", "language"]):
            self.flagged(f"Model-written, {group}, {language}", self.scores(posts.text))

    def everyday(self):
        for language, sentences in self.sets["everyday"].groupby("language"):
            self.flagged(f"Everyday sentences, {language}", self.scores(sentences.text))

    def long_posts(self):
        """English posts are Guest's harmless ones. Spanish ones are everyday sentences in a row."""
        chance = random.Random(0)
        guest = self.sets["guest"]
        is_long = guest.text.str.split().str.len().between(*LONG_POST_WORDS)
        sentences = self.sets["everyday"].query("language == 'es'").text.tolist()
        harmless = {
            "en": guest.text[is_long & (guest.sexist == "NO")].tolist(),
            "es": [joined(sentences, chance) for _ in range(40)],
        }
        for language, posts in harmless.items():
            blunt = self.written_posts.query("group == 'blunt' and language == @language").text
            hiding = [with_sentence(chance.choice(posts), sentence, chance) for sentence in blunt]
            self.flagged(f"Long posts with one blunt sentence, {language}", self.scores(hiding))
            self.flagged(f"Long harmless posts, {language}", self.scores(posts))

    def guest(self):
        posts = self.sets["guest"]
        self.judge("Guest, over 100 words", posts[posts.text.str.split().str.len() > 100])

    def edos(self):
        posts = self.sets["edos"]
        forecasts = self.predictor.forecast(posts.text.tolist())
        scores = forecasts["sexist"].shares[:, 1]
        is_sexist = (posts.sexist == "YES").to_numpy()
        self.judge("EDOS", posts, scores)
        for middle in (0.2, 0.4, 0.6, 0.8):
            near = abs(scores - middle) < 0.1
            print(f"EDOS, {near.sum()} scores near {middle}: {is_sexist[near].mean():.2f} are sexist")
        kinds = np.array(list(KINDS.values()))[forecasts["kind"].shares[:, 1:].argmax(axis=1)]
        show("EDOS, kind of the sexist posts, macro-F1", macro_f1, posts.kind.to_numpy()[is_sexist], kinds[is_sexist])

    def tweets(self):
        for name in ("tupy", "uli", "mlma", "spanish_tweets"):
            if name in self.sets:
                posts = self.sets[name]
                self.judge(name, posts[posts.sexist.isin(["YES", "NO"])])

    def germs(self):
        """No GERMS-AT comment is trained on, so two samples of one file serve as test and dev."""
        corpus = read_corpus(next(self.folder.glob("germs/*development-train*")))
        [gold] = corpus.gold.values()
        comments = pd.DataFrame({"text": corpus.texts, "yes": gold.yes, "voters": gold.voters})
        tested = short_voted_posts(comments)
        self.judge("GERMS-AT", tested if self.split == "test" else short_voted_posts(comments.drop(tested.index)))

    def other_languages(self):
        if self.split == "test":
            for language in ("en", "hi", "ta"):
                tweets = uli_votes(self.folder / f"uli/test_{language}_l1.csv")
                self.judge(f"Uli, short posts with three votes, {language}", short_voted_posts(tweets))

    def hatecheck(self):
        """HateCheck has no dev split. DynaHate's, whose posts are as tricky, stands in for one."""
        if self.split == "dev":
            posts = self.sets["dynahate"]
            posts = posts[matches(posts.text, WOMEN) & (posts.sexist != "") & (posts.text.str.len() < 200)]
            self.judge("DynaHate about women", posts)
            return
        for language, file in (("en", "test_suite_cases.csv"), ("es", "hatecheck_cases_final_spanish.csv")):
            cases = pd.read_csv(self.folder / "hatecheck" / file)
            is_hateful = cases.label_gold == "hateful"
            is_counter = cases.functionality.str.startswith("counter")
            about_women = cases.target_ident == "women"
            groups = {
                "hateful": cases[about_women & is_hateful],
                "harmless": cases[about_women & ~is_hateful & ~is_counter],
                "counter-speech": cases[about_women & is_counter],
                "hate against others": cases[~about_women & is_hateful].sample(SAMPLE, random_state=0),
            }
            for name, group in groups.items():
                self.flagged(f"HateCheck, {name}, {language}", self.scores(group.test_case))


PARTS = ("written", "everyday", "long_posts", "guest", "edos", "tweets", "germs", "other_languages", "hatecheck")


def macro_f1(gold, labels):
    return f1_score(gold, labels, average="macro")


def show(title, figure, *columns):
    count = len(columns[0])
    resampled = []
    for rows in np.random.default_rng(0).integers(count, size=(RESAMPLES, count)):
        resampled.append(figure(*(column[rows] for column in columns)))
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    print(f"{title} ({count}): {figure(*columns):.4f} ({low:.3f} to {high:.3f})", flush=True)


def short_voted_posts(posts):
    posts = posts[(posts.voters >= 3) & (posts.text.str.len() < 280)]
    posts = posts.sample(min(SAMPLE, len(posts)), random_state=0)
    return posts.assign(sexist=np.where(2 * posts.yes > posts.voters, "YES", "NO"))


def joined(sentences, chance):
    words = []
    wanted = chance.randint(*LONG_POST_WORDS)
    while len(words) < wanted:
        words += (chance.choice(sentences).rstrip(".") + ".").split()
    return " ".join(words[:wanted])


def with_sentence(post, sentence, chance):
    """Put `sentence` at a random place between the post's own sentences."""
    sentences = post.split(". ")
    sentences.insert(chance.randint(0, len(sentences)), sentence.rstrip("."))
    return ". ".join(sentences)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sources", type=Path, required=True)
    parser.add_argument("--split", choices=("dev", "test"), required=True)
    parser.add_argument("--model", help="Default: the detector.")
    parser.add_argument("--backend", default="torch")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    benchmark = Benchmark(load_predictor(arguments.model, arguments.backend), arguments.sources, arguments.split)
    for part in arguments.parts:
        getattr(benchmark, part)()


if __name__ == "__main__":
    main()
