"""Do attributions add up, and do the words that they single out matter?

    python benchmarks/attributions.py --model RUN --data edos

On the first dev posts that the model flags, it deletes the top three words, or three at random.
"""

import argparse

import numpy as np

from sixvotes import load_predictor, read_corpus
from sixvotes.analysis.explaining.attributions import explain

DELETED, DRAWS = 3, 5


def without(explanation, places):
    return " ".join(word.word for place, word in enumerate(explanation.words) if place not in places)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", default="edos")
    parser.add_argument("--posts", type=int, default=20)
    arguments = parser.parse_args()
    predictor, random = load_predictor(arguments.model), np.random.default_rng(0)
    task = next(iter(predictor.rules))

    def scores(texts):
        return predictor.forecast(texts)[task].shares[:, 1]

    texts = read_corpus(arguments.data).only_split("dev").texts[: 10 * arguments.posts]
    flagged = [text for text, score in zip(texts, scores(texts), strict=True) if score > 0.5]
    found = explain(predictor, [text for text in flagged if len(text.split()) > DELETED][: arguments.posts], task)
    before, errors = np.array([one.score for one in found]), [one.completeness_error for one in found]
    top = scores([without(one, np.argsort([-word.attribution for word in one.words])[:DELETED]) for one in found])
    drawn = [without(one, random.permutation(len(one.words))[:DELETED]) for one in found for _ in range(DRAWS)]
    by_chance = scores(drawn).reshape(-1, DRAWS).mean(axis=1)
    print(f"{len(found)} posts. Completeness error: median {np.median(errors):.1%}, largest {max(errors):.1%}.")
    print(f"Steps: median {np.median([one.steps for one in found]):.0f}, most {max(one.steps for one in found)}.")
    print(f"Mean fall in score: top words {np.mean(before - top):.3f}, random {np.mean(before - by_chance):.3f}.")
    print(f"The top words lower it more in {np.sum(top < by_chance)} posts.")


if __name__ == "__main__":
    main()
