"""How often `compare` declares a winner between simulated models: equally good ones, and ones that really differ.

python benchmarks/verdicts.py [--trials 400] [--metric f1_macro]

A post has a hidden level, from which its annotators vote. A model sees that level through noise, of which a part is the
same in all its seeds. With several seeds, each also has a noise level of its own. With one, the two trained models are
equally good, except in the scenario "seeds vary", which shows what one run of each cannot tell.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr
from tabulate import tabulate

from sixvotes.analysis.comparison import METRICS, Comparison, task_rows
from sixvotes.metrics.gold import gold_from_votes
from sixvotes.metrics.scheme import Scheme
from sixvotes.metrics.scores import Answers

VOTERS, VOTE_NOISE = 5, 0.4
NOISE, LESS_NOISE = 0.6, 0.4  # of a model, and of a better one
SEED_SPREAD = 0.15  # of the logarithm of a model's noise


@dataclass(frozen=True)
class Scenario:
    cuts: tuple[float, ...] = (0.6,)  # the levels at which the next label starts
    posts: int = 500
    models: int = 2
    authors: int = 0  # a model does better with some authors than with others
    keep_together: bool = True
    seeds_always_vary: bool = False


SCENARIOS = {
    "YES or NO, 500 posts": Scenario(),
    "Five ratings, two of them rare": Scenario(cuts=(0.3, 1.0, 1.9, 2.5)),
    "Four models": Scenario(models=4),
    "20 authors, kept together": Scenario(authors=20),
    "20 authors, not kept together": Scenario(authors=20, keep_together=False),
    "Seeds vary": Scenario(seeds_always_vary=True),
}


def trial(random, scenario, seeds, last_noise, metric):
    """Return the outcome of each model against the first, and the last model's difference."""
    cuts, posts = np.array(scenario.cuts), scenario.posts
    scheme = Scheme(tuple(map(str, range(len(cuts) + 1))), panel_size=VOTERS)
    one_hot, levels = np.eye(len(cuts) + 1), random.normal(size=posts)
    votes = np.searchsorted(cuts, levels[:, None] + random.normal(0, VOTE_NOISE, (posts, VOTERS)))
    gold = gold_from_votes(scheme, one_hot[votes].sum(axis=1), np.zeros(posts), np.full(posts, float(VOTERS)))
    authors = random.integers(scenario.authors, size=posts) if scenario.authors else np.arange(posts)

    def model(noise):
        if scenario.authors:
            noise = noise * random.lognormal(0, 0.7, scenario.authors)[authors]
        common, runs = random.normal(size=posts), []
        for _ in range(seeds):
            luck = random.lognormal(0, SEED_SPREAD) if seeds > 1 or scenario.seeds_always_vary else 1
            seen = levels + noise * luck * (0.8 * common + 0.6 * random.normal(size=posts))
            shares = np.diff(ndtr((cuts - seen[:, None]) / 0.7), prepend=0, append=1)
            labels = one_hot[np.searchsorted(cuts, seen)] > 0
            runs.append((Answers(labels, shares if metric in METRICS[3:] else None), gold, scheme))
        return runs

    noises = [NOISE] * (scenario.models - 1) + [last_noise]
    models = {f"model {number}": model(noise) for number, noise in enumerate(noises)}
    rows = task_rows("task", models, authors if scenario.keep_together else np.arange(posts), resamples=0)
    comparison = Comparison(rows, "task", metric)
    return [comparison.outcome(row) for row in rows[2:]], rows[-1].figures[metric].difference


def false_winners(scenario, seeds, trials, metric="f1_macro"):
    random = np.random.default_rng(0)
    outcomes = [trial(random, scenario, seeds, NOISE, metric)[0] for _ in range(trials)]
    return np.mean([bool({"better", "worse"} & set(found)) for found in outcomes])


def power(scenario, seeds, trials, metric="f1_macro", noise=LESS_NOISE):
    """Return how often the better model is called better, and its mean lead."""
    random = np.random.default_rng(1)
    results = [trial(random, scenario, seeds, noise, metric) for _ in range(trials)]
    return np.mean([found[-1] == "better" for found, _ in results]), np.mean([lead for _, lead in results])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--metric", choices=METRICS, default="f1_macro")
    arguments = parser.parse_args()
    rows = []
    for name, scenario in SCENARIOS.items():
        for seeds in (1,) if scenario.seeds_always_vary or not scenario.keep_together else (1, 3):
            setting = (scenario, seeds, arguments.trials, arguments.metric)
            found, lead = power(*setting)
            rows.append([name, seeds, f"{false_winners(*setting):.2%}", f"{lead:+.3f}", f"{found:.0%}"])
    headers = ["Scenario", "Seeds", "A winner among equals", f"A real lead in {arguments.metric}", "is found in"]
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
