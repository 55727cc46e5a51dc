"""Whether the estimates from `review --sample` hold the truth, and whether `tune` keeps its promise on such a sheet.

python benchmarks/traffic.py [--trials 400] [--sample 200] [--prevalence 0.02]

Each trial makes new traffic, in which a harmful post's score lies 3 standard deviations above a harmless one's. The
truth is that of two million such posts. The other model shares half of its noise's variance with the one that drew.
"""

import argparse

import numpy as np
from scipy.special import expit
from tabulate import tabulate

from sixvotes.metrics.operating_points import cut_for_precision, cut_for_recall
from sixvotes.metrics.sample import Sample, draw_rows, strata_of, traffic_estimates

SEPARATION = 3.0
FIGURES = ("precision", "recall", "prevalence")


def traffic(random, count, prevalence):
    """Which posts are harmful, and two models' calibrated scores."""
    is_harmful, noise = random.random(count) < prevalence, random.normal(size=count)
    other_noise = (noise + random.normal(size=count)) / np.sqrt(2)
    prior = np.log(prevalence / (1 - prevalence))
    scores = [expit(prior + SEPARATION * (SEPARATION * (is_harmful - 0.5) + part)) for part in (noise, other_noise)]
    return is_harmful, *scores


def sheet(random, scores, size, answered=1.0):
    """The rows of a random sample that were answered, from the top of the sheet, and their weights."""
    strata = strata_of(scores, scores >= 0.5)
    rows = random.permutation(draw_rows(strata, size, random))[: round(answered * size)]
    weights = np.bincount(strata)[strata[rows]] / np.bincount(strata[rows])[strata[rows]]
    return rows, Sample(weights, strata[rows], np.zeros(len(rows), dtype=int))


def coverage(arguments, world):
    random, found = np.random.default_rng(arguments.seed), {}
    for _ in range(arguments.trials):
        is_harmful, *models = traffic(random, arguments.posts, arguments.prevalence)
        whole, half = (sheet(random, models[0], arguments.sample, answered) for answered in (1.0, 0.5))
        even = Sample.even(arguments.sample)
        ways = {
            "With --sample": (0, *whole),
            "Half of it answered": (0, *half),
            "Another model on it": (1, *whole),
            "An even sample": (0, np.arange(arguments.sample), even),
            "The doubtful posts alone": (0, np.argsort(np.abs(models[0] - 0.5))[: arguments.sample], even),
        }
        for name, (model, rows, sample) in ways.items():
            scores = models[model][rows]
            found.setdefault(name, []).append(traffic_estimates(sample, scores, scores >= 0.5, is_harmful[rows]))
    is_harmful, is_flagged = world[0], world[1] >= 0.5  # the two models are equally good
    truths = is_harmful[is_flagged].mean(), is_flagged[is_harmful].mean(), is_harmful.mean()
    table = []
    for name, trials in found.items():
        table.append([name])
        for figure, truth in zip(FIGURES, truths, strict=True):
            low, high = np.array([trial[figure]["interval"] or (0, 1) for trial in trials]).T
            table[-1].append(f"{np.mean((low <= truth) & (truth <= high)):.1%} ({np.median(high - low):.2f})")
    print("How often the 90% interval holds the truth (and its median width)\n")
    print(
        tabulate(table, ["", *(f"{name} {truth:.3f}" for name, truth in zip(FIGURES, truths, strict=True))], "github")
    )


def promise(arguments, world):
    random, order = np.random.default_rng(arguments.seed), np.argsort(-world[1])
    falling, caught = -world[1][order], np.cumsum(world[0][order])
    ways = [("tune", 0, "precision", wanted) for wanted in (0.5, 0.8, 0.9)]
    ways += [
        ("Weights ignored", 0, "precision", 0.5),
        ("Another model", 1, "precision", 0.5),
        ("tune", 0, "recall", 0.5),
    ]
    results = {way: [] for way in ways}
    for _ in range(arguments.trials):
        is_harmful, *models = traffic(random, arguments.posts, arguments.prevalence)
        rows, sample = sheet(random, models[0], arguments.sample)
        for (name, model, figure, wanted), found in results.items():
            find, scores = cut_for_precision if figure == "precision" else cut_for_recall, models[model][rows]
            cut = find(scores, is_harmful[rows], wanted, 0.9, None if name == "Weights ignored" else sample)
            if cut is not None:
                flagged = np.searchsorted(falling, -cut, side="right")
                truth = {"precision": caught[flagged - 1] / flagged, "recall": caught[flagged - 1] / caught[-1]}
                tries = np.sum(scores >= cut if figure == "precision" else is_harmful[rows])
                again = random.binomial(tries, truth[figure]) / tries
                found.append((truth[figure] >= wanted, again >= wanted, *truth.values()))
    table = []
    for (name, _, figure, wanted), found in results.items():
        table.append([name, f"{figure} {wanted}", len(found), *(np.mean(found, axis=0) if found else ())])
    headers = ["", "Target", "Promised", "Met on the traffic", "Met on as many new posts", "Precision", "Recall"]
    print("\n" + tabulate(table, headers, "github", floatfmt=".3f"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag, default in {"trials": 400, "sample": 200, "posts": 20_000, "prevalence": 0.02, "seed": 0}.items():
        parser.add_argument(f"--{flag}", type=type(default), default=default)
    arguments = parser.parse_args()
    world = traffic(np.random.default_rng(arguments.seed + 1), 2_000_000, arguments.prevalence)
    coverage(arguments, world)
    promise(arguments, world)


if __name__ == "__main__":
    main()
