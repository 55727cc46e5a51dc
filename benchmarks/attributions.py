"""How well does `explain`'s quick method agree with integrated gradients, and do the words that it singles out matter?

    python benchmarks/attributions.py --data edos

It takes the first short dev posts that the model flags. Each method's words are compared with those of integrated
gradients, and then its top three are deleted. Other cheap methods and random words stand beside them.
"""

import argparse
import time

import numpy as np
from scipy.stats import spearmanr
from tabulate import tabulate

from sixvotes import load_predictor, read_corpus
from sixvotes.analysis.attributions import METHODS, QUICK_STEPS, explain

TOP, DRAWS = 3, 5


def plain_gradient(path, allowed_gap):
    return path.at([1.0])[1][0], 1


def even_steps(path, allowed_gap):
    """As many steps as the quick method takes, at the places of Gauss and Legendre."""
    places, weights = np.polynomial.legendre.leggauss(QUICK_STEPS)
    return weights / 2 @ path.at((places + 1) / 2)[1], QUICK_STEPS


def without(text, places):
    return " ".join(word for place, word in enumerate(text.split()) if place not in places)


def top(values):
    return np.argsort(-values)[:TOP]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="Default: the detector.")
    parser.add_argument("--data", default="edos")
    parser.add_argument("--posts", type=int, default=36)
    parser.add_argument("--skip", type=int, default=0, help="Leave out this many flagged posts first.")
    parser.add_argument("--most_words", type=int, default=16)
    arguments = parser.parse_args()
    predictor, random = load_predictor(arguments.model), np.random.default_rng(0)
    task, end = next(iter(predictor.rules)), arguments.skip + arguments.posts

    def scores(texts):
        return predictor.forecast(texts)[task].shares[:, 1]

    dev = read_corpus(arguments.data).only_split("dev").texts
    short = [text for text in dev if 2 * TOP <= len(text.split()) <= arguments.most_words][: 10 * end]
    texts = [text for text, score in zip(short, scores(short), strict=True) if score > 0.5][arguments.skip : end]
    before = scores(texts)

    def by_words(method):
        if method == "leave one word out":
            return [
                score - scores([without(text, [place]) for place in range(len(text.split()))])
                for text, score in zip(texts, before, strict=True)
            ]
        return [
            np.array([word.attribution for word in post.words]) for post in explain(predictor, texts, task, (), method)
        ]

    def fall(by_post):
        return np.mean(
            before - scores([without(text, top(values)) for text, values in zip(texts, by_post, strict=True)])
        )

    METHODS.update({"plain gradient": plain_gradient, "even steps": even_steps})
    rows, reference = [], None
    for method in ("integrated_gradients", "quick", "even steps", "plain gradient", "leave one word out"):
        start = time.process_time()
        found = by_words(method)
        seconds, reference = (time.process_time() - start) / len(texts), reference or found
        agreement = [
            (spearmanr(one, other)[0], one.argmax() == other.argmax(), np.isin(top(one), top(other)).mean())
            for one, other in zip(found, reference, strict=True)
        ]
        rows.append([method, *np.mean(agreement, axis=0), fall(found), seconds])
    by_chance = np.mean([fall([random.random(len(values)) for values in reference]) for _ in range(DRAWS)])
    rows.append(["random words", None, None, None, by_chance, None])
    headers = ["method", "rank correlation", "same top word", "top three shared", "fall in score", "CPU s a post"]
    print(f"{len(texts)} posts, with a mean score of {before.mean():.2f}.\n{tabulate(rows, headers, floatfmt='.2f')}")


if __name__ == "__main__":
    main()
