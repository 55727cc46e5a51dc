"""How far annotators agree: Krippendorff's alpha, Fleiss' kappa and Cohen's kappa. An undefined one is NaN."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy  # which loads its slow parts on first use

from .gold import Gold
from .scheme import Floats, Ints, Scheme


def _ratio(observed: Floats, expected: Floats) -> Floats:
    return np.asarray(observed / np.where(expected > 1e-9, expected, np.nan))


def krippendorff_alpha(counts: Floats, weights: Floats | None = None, ordinal: bool = False) -> Floats:
    """Return alpha from votes per item and class, or one alpha for each row of `weights`.

    For an `ordinal` alpha the classes must stand in their order. Items with fewer than two votes do not count.
    """
    voters = counts.sum(axis=1)
    weights = np.ones(len(counts)) if weights is None else weights
    totals = weights @ (counts * (voters > 1.5)[:, None])
    all_votes = totals.sum(axis=-1)
    per_pair = (voters > 1.5) / np.maximum(voters - 1, 0.5)
    # `within` sums the distances between the votes on one item, and `between` those between any two votes.
    if ordinal:
        ranks = totals.cumsum(axis=-1) - totals / 2
        within = (weights * (voters * (ranks**2 @ counts.T) - (ranks @ counts.T) ** 2)) @ per_pair
        between = all_votes * (totals * ranks**2).sum(axis=-1) - (totals * ranks).sum(axis=-1) ** 2
    else:
        within = weights @ (per_pair * (voters**2 - (counts**2).sum(axis=1)))
        between = all_votes**2 - (totals**2).sum(axis=-1)
    has_two_classes = np.count_nonzero(totals, axis=-1) > 1
    return np.asarray(1 - _ratio(within * (all_votes - 1), between * has_two_classes))


def vote_tables(gold: Gold, scheme: Scheme) -> list[Floats]:
    """Return a task's counts without UNKNOWN votes. A multi-label task has a table of yes and no per used label."""
    if not scheme.multi_label:
        return [gold.counts]
    answered = gold.voters - gold.unknown
    tables = [np.column_stack([votes, answered - votes]) for votes in gold.counts.T[1:]]
    return [table for table in tables if not np.isnan(krippendorff_alpha(table))] or tables


def mean_alpha(tables: Sequence[Floats], weights: Floats | None = None, ordinal: bool = False) -> Floats:
    return np.asarray(np.mean([krippendorff_alpha(table, weights, ordinal) for table in tables], axis=0))


def agreement(gold: Gold, scheme: Scheme) -> float | None:
    """Return a task's nominal alpha, which in a multi-label task is the mean over its labels."""
    return defined(mean_alpha(vote_tables(gold, scheme)))


def defined(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


def fleiss_kappa(counts: Floats) -> Floats:
    """Return Fleiss' kappa from votes per item and class. All items must have equally many votes, two or more."""
    voters = counts.sum(axis=1)
    observed = (((counts**2).sum(axis=1) - voters) / (voters * (voters - 1))).mean()
    expected = ((counts.sum(axis=0) / voters.sum()) ** 2).sum()
    return _ratio(observed - expected, 1 - expected)


def cohen_kappas(items: Ints, annotators: Ints, labels: Ints) -> tuple[Ints, Ints, Ints, Floats]:
    """Return each pair of annotators who share an item: the first, the second, their shared items, and their kappa.

    The arguments have an entry per vote. The matrices are sparse, since in a crowd most pairs never meet.
    """
    shape = (items.max() + 1, annotators.max() + 1)

    def marked(votes: Any) -> Any:
        return scipy.sparse.csr_array((np.ones(len(items))[votes], (items[votes], annotators[votes])), shape)

    voted = marked(slice(None))
    shared = scipy.sparse.triu(voted.T @ voted, k=1).tocoo()
    equal, by_chance = np.zeros((2, shared.nnz))
    for label in np.unique(labels) if shared.nnz else ():
        chose = marked(labels == label)
        on_shared_items = chose.T @ voted  # [one, other]: how often one chose the label on the items that other judged
        equal += (chose.T @ chose)[shared.row, shared.col]
        by_chance += on_shared_items[shared.row, shared.col] * on_shared_items[shared.col, shared.row] / shared.data
    return shared.row, shared.col, shared.data.astype(int), _ratio(equal - by_chance, shared.data - by_chance)
