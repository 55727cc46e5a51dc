"""How far annotators agree: Krippendorff's alpha, Fleiss' kappa and Cohen's kappa. An undefined one is NaN."""

from collections.abc import Sequence

import numpy as np
import scipy  # which loads its slow parts on first use

from .gold import Gold
from .scheme import Bools, Floats, Ints, Scheme


def _ratio(observed: Floats, expected: Floats) -> Floats:
    """Divide, with NaN where `expected` is zero but for rounding."""
    return observed / np.where(expected > 1e-9, expected, np.nan)


def krippendorff_alpha(counts: Floats, weights: Floats | None = None, ordinal: bool = False) -> Floats:
    """Return Krippendorff's alpha. Items with fewer than two votes do not count.

    Args:
        counts: [items, classes] The votes.
        weights: [samples, items] With these, there is an alpha for each sample. Without, the result is a scalar.
        ordinal: Whether the classes are ranks. They must then stand in their order.
    """
    weights = np.ones(len(counts)) if weights is None else weights
    voters = counts.sum(axis=1)
    is_paired = voters > 1.5  # two or more, although counts from rounded shares are only nearly whole
    class_totals = weights @ (counts * is_paired[:, None])
    all_votes = class_totals.sum(axis=-1)
    per_pair = is_paired / np.maximum(voters - 1, 0.5)  # [items] Each pair's weight. The 0.5 only avoids dividing by 0.
    # `within` sums the distances between the votes on one item, and `between` those between any two votes.
    if ordinal:
        # The distance is the squared difference of mid-ranks. Over all pairs of n values x, it sums to twice
        # n * sum(x**2) - sum(x)**2. The factor 2 is left out of both sums, since it cancels.
        ranks = class_totals.cumsum(axis=-1) - class_totals / 2
        by_item = voters * (ranks**2 @ counts.T) - (ranks @ counts.T) ** 2
        within = (weights * by_item) @ per_pair
        between = all_votes * (class_totals * ranks**2).sum(axis=-1) - (class_totals * ranks).sum(axis=-1) ** 2
    else:
        within = weights @ (per_pair * (voters**2 - (counts**2).sum(axis=1)))
        between = all_votes**2 - (class_totals**2).sum(axis=-1)
    has_two_classes = np.count_nonzero(class_totals, axis=-1) > 1
    return 1 - _ratio(within * (all_votes - 1), between * has_two_classes)


def vote_tables(gold: Gold, scheme: Scheme) -> list[Floats]:
    """Return the tables of votes on which a task's agreement is measured. YES voters who chose no label are left out.

    A single-label task has one table, of [items, classes]. A multi-label task has one of [items, 2] for each label,
    which counts who chose the label and who did not. Labels without an alpha are left out, unless that is all of them.
    """
    if not scheme.multi_label:
        return [gold.counts]
    answered = gold.voters - gold.unknown
    tables = [np.column_stack([votes, answered - votes]) for votes in gold.counts.T[1:]]
    return [table for table in tables if not np.isnan(krippendorff_alpha(table))] or tables


def mean_alpha(tables: Sequence[Floats], weights: Floats | None = None, ordinal: bool = False) -> Floats:
    """Average `krippendorff_alpha` over the `vote_tables`."""
    return np.asarray(np.mean([krippendorff_alpha(table, weights, ordinal) for table in tables], axis=0))


def agreement(gold: Gold, scheme: Scheme) -> float | None:
    """Return a task's nominal alpha, or None if it is undefined. In a multi-label task it is the labels' mean."""
    return defined(mean_alpha(vote_tables(gold, scheme)))


def defined(value: Floats | float) -> float | None:
    """Turn NaN into None, which JSON can hold."""
    return None if np.isnan(value) else float(value)


def fleiss_kappa(counts: Floats) -> Floats:
    """Return Fleiss' kappa from [items, classes] votes. All items must have equally many votes, two or more."""
    voters = counts.sum(axis=1)
    observed = (((counts**2).sum(axis=1) - voters) / (voters * (voters - 1))).mean()
    expected = ((counts.sum(axis=0) / voters.sum()) ** 2).sum()
    return _ratio(observed - expected, 1 - expected)


def cohen_kappas(items: Ints, annotators: Ints, labels: Ints) -> tuple[Ints, Ints, Ints, Floats]:
    """Return Cohen's kappa for each pair of annotators who share an item.

    Args:
        items, annotators, labels: [votes] The numbers of each vote's item, annotator and label. An annotator must
            have at most one vote on an item.

    Returns:
        Four arrays of [pairs]: the first annotator, the second, the count of their shared items, and their kappa.
    """
    shape = (items.max() + 1, annotators.max() + 1)

    def marked(is_counted: Bools) -> "scipy.sparse.csr_array":
        """Return [items, annotators], with a 1 for each of these votes. It is sparse, since a crowd may be large."""
        places = (items[is_counted], annotators[is_counted])
        return scipy.sparse.csr_array((np.ones(is_counted.sum()), places), shape)

    voted = marked(np.ones(len(items), dtype=bool))
    pairs = scipy.sparse.triu(voted.T @ voted, k=1).tocoo()
    first = pairs.row
    second = pairs.col
    shared_items = pairs.data
    equal, by_chance = np.zeros((2, pairs.nnz))  # on how many items each pair agrees, and would agree by chance
    if pairs.nnz:
        for label in np.unique(labels):
            chose = marked(labels == label)
            on_shared_items = chose.T @ voted  # [one, other]: how often one chose it on the items that other judged
            equal += (chose.T @ chose)[first, second]
            by_chance += on_shared_items[first, second] * on_shared_items[second, first] / shared_items
    return first, second, shared_items.astype(int), _ratio(equal - by_chance, shared_items - by_chance)
