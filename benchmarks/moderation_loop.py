"""Whether the moderation guide's loop keeps its promises when it is followed twice, through the real commands.

python benchmarks/moderation_loop.py [--trials 30] [--seed 0] [--only NAME ...]

A trial trains a TF-IDF model on another site's posts, and then runs two rounds of `review --sample`, labelling and
`tune`, with a `train` on the first sheet between them. An invented post has a hidden level of harm, which sways its
words and each reviewer's vote. So the expected share of harmful votes is known for new traffic, which is the truth.
"""

import argparse
import contextlib
import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import expit, ndtr
from tabulate import tabulate

from sixvotes import load_predictor
from sixvotes.commands.main import main as sixvotes

TARGET_PRECISION = 0.7
BUDGET = 0.05
PREVALENCE = 0.05  # of the posts with a high level
VOTE_NOISE = 0.8
WORDS = 12
TELLING_WORDS = 80
PLAIN_WORDS = 400
YES_NO = {"NO": -np.inf, "YES": 0}  # the level from which a reviewer gives each label
RATINGS = {"0-None": -np.inf, "1-Mild": 0, "2-Clear": 1.2, "3-Strong": 2.4}
FIGURES = ("precision", "recall", "prevalence")


@dataclass(frozen=True)
class Scenario:
    has_ratings: bool = False
    worked: tuple[float, ...] = (1.0,)  # how far down the sheet each reviewer gets
    skips: str = ""  # the rows that stay empty: `undecided`, `random`, `harmless` or `some harmless`
    same_traffic: bool = False  # the second round draws from the first round's posts

    @property
    def labels(self):
        return RATINGS if self.has_ratings else YES_NO


ORDINARY = {
    "One reviewer": Scenario(),
    "Two reviewers, with ties": Scenario(worked=(1, 1)),
    "Ratings by three": Scenario(has_ratings=True, worked=(1, 1, 1)),
    "A half-filled sheet": Scenario(worked=(0.5,)),
    "Ratings by two, partly filled": Scenario(has_ratings=True, worked=(0.75, 0.5)),
    "Undecided rows left empty": Scenario(skips="undecided"),
    "A random third left empty": Scenario(skips="random"),
}
SKEWED = {
    "Only YES is written": Scenario(skips="harmless"),
    "A third of the NOs left empty": Scenario(skips="some harmless"),
    "The same traffic twice": Scenario(same_traffic=True),
}


def invent_posts(random, count, prevalence=PREVALENCE, known_words=TELLING_WORDS):
    """Return each post's hidden level by its text. A last word of its own lets a model learn a post by heart."""
    is_high = random.random(count) < prevalence
    levels = np.where(is_high, random.normal(1.6, 1.0, count), random.normal(-2.8, 0.8, count))
    is_telling = random.random((count, WORDS)) < 0.6 * expit(levels - 0.5)[:, None]
    telling = np.char.add("bad", random.integers(known_words, size=(count, WORDS)).astype(str))
    plain = np.char.add("word", random.integers(PLAIN_WORDS, size=(count, WORDS)).astype(str))
    words = np.where(is_telling, telling, plain).tolist()
    names = random.integers(10**12, size=count)
    return {f"{' '.join(row)} n{name}": level for row, name, level in zip(words, names, levels, strict=True)}


def vote(random, level, scenario):
    """Return a reviewer's answer, which is empty for a row that she skips."""
    seen = level + random.normal(0, VOTE_NOISE)
    is_skipped = {
        "undecided": abs(seen) < 0.15,
        "random": random.random() < 1 / 3,
        "harmless": seen < 0,
        "some harmless": seen < 0 and random.random() < 1 / 3,
    }
    if is_skipped.get(scenario.skips):
        return ""
    return [label for label, start in scenario.labels.items() if seen >= start][-1]


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def command(*arguments):
    """Run sixvotes, and return what it printed, or None if it refused."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = sixvotes(list(map(str, arguments)))
    assert status in (0, 2), err.getvalue()
    return None if status else out.getvalue()


def train(folder, *data):
    assert command("train", "--config", "tfidf-logistic-regression", "--data", *data, "--output_dir", folder)
    return folder


def answered_sheets(random, model, traffic, scenario, folder):
    """Draw a sample as the guide does, and return each reviewer's copy of it. None are returned if it is refused."""
    posts = write_csv(folder / "traffic.csv", [{"text": text} for text in traffic])
    queue = folder / "queue.csv"
    if command("review", "--model", model, "--data", posts, "--sample", 300, "--output", queue) is None:
        return []
    with queue.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    sheets = []
    for number, share in enumerate(scenario.worked):
        last = round(share * len(rows))
        answered = [row | {"reviewed_label": vote(random, traffic[row["text"]], scenario)} for row in rows[:last]]
        sheets.append(write_csv(folder / f"reviewer-{number}.csv", answered + rows[last:]))
    return sheets


def checked_promises(model, sheets, new_traffic, scenario, folder):
    """Tune the model, and compare what `tune` says with the truth of new traffic. Return None if it refuses."""
    aims = ["--target_precision", TARGET_PRECISION, "--review_budget", BUDGET]
    printed = command("tune", "--model", model, "--data", *sheets, *aims, "--output_dir", folder / "desk", "--json")
    if printed is None:
        return None
    [(task, estimates)] = json.loads(printed)["traffic"].items()
    answers = [row[task] for row in load_predictor(folder / "desk").predict(list(new_traffic))]
    harm = ndtr(np.array(list(new_traffic.values())) / VOTE_NOISE)
    is_flagged = np.array([answer["label"] != next(iter(scenario.labels)) for answer in answers])
    actions = np.array([answer["action"] for answer in answers])
    truths = harm[is_flagged].mean(), harm[is_flagged].sum() / harm.sum(), harm.mean()
    outcome = {"promise": harm[actions == "remove"].mean() >= TARGET_PRECISION}
    for figure, truth in zip(FIGURES, truths, strict=True):
        low, high = estimates[figure]["interval"]
        outcome[figure] = low <= truth <= high
    return outcome | {"reviewed": np.mean(actions == "review")}


def trial(random, scenario, new_traffic, posts=4000):
    """Return the outcome of each of the two rounds, which is None if the round was refused."""
    with TemporaryDirectory() as name:
        root = Path(name)
        # The first model comes from a site with far more harm, and has never seen a quarter of the telling words.
        elsewhere = invent_posts(random, 900, prevalence=1 / 3, known_words=TELLING_WORDS * 3 // 4)
        thorough = Scenario(scenario.has_ratings)
        rows = [{"text": text, "label": vote(random, level, thorough)} for text, level in elsewhere.items()]
        data = [write_csv(root / "elsewhere.csv", rows)]
        outcomes = []
        traffic = {}
        for folder in (root / "first", root / "second"):
            folder.mkdir()
            model = train(folder / "model", *data)
            if not (traffic and scenario.same_traffic):
                traffic = invent_posts(random, posts)
            sheets = answered_sheets(random, model, traffic, scenario, folder)
            outcomes.append(checked_promises(model, sheets, new_traffic, scenario, folder) if sheets else None)
            data += sheets
    return outcomes


def summary(name, outcomes):
    accepted = [outcome for outcome in outcomes if outcome]
    row = [name, len(outcomes), f"{len(accepted) / len(outcomes):.0%}"]
    if accepted:
        row += [f"{np.mean([outcome[key] for outcome in accepted]):.0%}" for key in ("promise", *FIGURES)]
        reviewed = np.quantile([outcome["reviewed"] for outcome in accepted], [0.05, 0.95])
        row.append(f"{reviewed[0]:.1%} to {reviewed[1]:.1%}")
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=ORDINARY | SKEWED, default=ORDINARY | SKEWED, metavar="NAME")
    arguments = parser.parse_args()
    rows = []
    ordinary = []
    for number, (name, scenario) in enumerate((ORDINARY | SKEWED).items()):
        if name not in arguments.only:
            continue
        outcomes = []
        for count in range(arguments.trials):
            random = np.random.default_rng([arguments.seed, number, count])
            both = trial(random, scenario, new_traffic=invent_posts(random, 10_000))
            outcomes += both[1:] if scenario.same_traffic else both
        rows.append(summary(name, outcomes))
        ordinary += outcomes if name in ORDINARY else []
    if ordinary:
        rows.append(summary("All ordinary rounds", ordinary))
    intervals = [f"Interval holds the {figure}" for figure in FIGURES]
    print(tabulate(rows, ["", "Rounds", "Accepted", "Target met", *intervals, "Sent to review"], "github"))


if __name__ == "__main__":
    main()
