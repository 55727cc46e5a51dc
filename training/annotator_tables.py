"""The annotator model's tables, which are fitted to the votes alone, before training.

Each post has a hidden **level**, on a scale from the lowest label to the highest. An annotator's **table**, as
[level, label], is the probability that this person gives each label to a post of each level. The **shared** table is
that of a typical annotator, and serves everyone who is unnamed or has too few votes. The network then learns to predict
the level, and the tables stay fixed.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from ..data_prep.corpus import Corpus
from ..data_prep.tasks import ratings_of
from ..metrics.forecast import AnnotatorTables
from ..metrics.scheme import Floats

LEVELS = 7  # the fewest; a task has at least two more levels than labels
PRIOR_VOTES = 10  # each row of an annotator's table starts with so many votes of the shared one
FEWEST_VOTES = 5  # with fewer, an annotator has no table of their own
MAX_ANNOTATORS = 5000  # with a table of their own, since the tables are stored in config.json
ROUNDS = 40  # of expectation maximisation
SMALLEST_CHANCE = 1e-4  # so that no single vote rules a level out


def frequent_annotators(corpus: Corpus, task: str) -> list[str]:
    """Return the sorted names of the annotators who get a table of their own."""
    votes = corpus.votes
    counts = Counter(filter(None, votes.annotator[(votes.task == task) & (votes.count > 0)]))
    return sorted(name for name, count in counts.most_common(MAX_ANNOTATORS) if count >= FEWEST_VOTES)


@dataclass(frozen=True)
class VoteMatrix:
    """One task's votes, counted in a sparse matrix of [item, annotator * labels + label].

    After the annotators that `of` is given comes one more, who stands for all others. So the arrays of
    [annotator, level, label] that the methods take and give have the shared table last.
    """

    counts: csr_array

    @staticmethod
    def of(corpus: Corpus, task: str, labels: Sequence[str], annotators: Sequence[str]) -> "VoteMatrix":
        votes = corpus.votes
        votes = votes.where((votes.task == task) & ~votes.is_verdict & votes.label.astype(bool))
        annotator_index = {name: index for index, name in enumerate(annotators)}
        label_index = {label: index for index, label in enumerate(labels)}
        columns = [
            annotator_index.get(name, len(annotator_index)) * len(labels) + label_index[label]
            for name, label in zip(votes.annotator, votes.label, strict=True)
        ]
        shape = len(corpus), (len(annotator_index) + 1) * len(labels)
        return VoteMatrix(csr_array((votes.count, (votes.item, np.array(columns, dtype=int))), shape=shape))

    def log_likelihood(self, tables: Floats) -> Floats:
        """Return the votes' log likelihood as [item, level], from tables as [annotator, level, label]."""
        return np.asarray(self.counts @ np.log(tables).transpose(0, 2, 1).reshape(-1, tables.shape[1]))

    def by_level(self, levels: Floats, labels: int) -> Floats:
        """Count the votes cast at each level, as [annotator, level, label], from probabilities as [item, level]."""
        return np.asarray(self.counts.T @ levels).reshape(-1, labels, levels.shape[1]).transpose(0, 2, 1)


def _as_chances(weights: Floats) -> Floats:
    """Scale the last axis to probabilities, none of which is much below `SMALLEST_CHANCE`."""
    chances = np.maximum(weights / weights.sum(axis=-1, keepdims=True), SMALLEST_CHANCE)
    return np.asarray(chances / chances.sum(axis=-1, keepdims=True))


def fit_tables(corpus: Corpus, task: str) -> AnnotatorTables:
    """Fit the tables by expectation maximisation, from levels spread evenly from the lowest label to the highest."""
    labels = corpus.tasks[task].classes
    names = frequent_annotators(corpus, task)
    matrix = VoteMatrix.of(corpus, task, labels, names)
    # Labels and levels lie on one scale. A label lies at its rank, by its rating or else by its order in the task.
    ranks = np.argsort(np.argsort(ratings_of(labels) or range(len(labels))))
    places = np.linspace(-0.5, len(labels) - 0.5, max(LEVELS, len(labels) + 2))
    # At first, everyone tends to give the labels that are nearest to the level.
    start = shared = _as_chances(np.exp(-2 * (places[:, None] - ranks) ** 2))
    tables = np.stack([shared] * (len(names) + 1))
    prior = np.ones(len(places))  # how common each level is
    for _ in range(ROUNDS):
        levels = softmax(matrix.log_likelihood(tables) + np.log(prior), axis=1)  # [item, level]
        votes = matrix.by_level(levels, len(labels))
        prior = levels.sum(axis=0) + 1
        shared = _as_chances(votes.sum(axis=0) + start)
        tables = np.concatenate([_as_chances(votes[:-1] + PRIOR_VOTES * shared), [shared]])
    return AnnotatorTables(shared, dict(zip(names, tables[:-1], strict=True)))
