"""How each annotator, and each group of them, differs from the others who judged the same posts.

A group is the annotators who share a trait, such as `gender=F`. Each vote gets two measures, which are then averaged
over a person's or a group's votes:
    strictness: How much more harmful it rates the post than the other votes do on average, on a scale from 0 to 1.
    agreement: The share of the post's other votes that equal it.

Throughout, a row is a place among the task's `single_votes`, and `measures` maps a measure's name to [votes] values.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data_prep.corpus import Corpus
from ..data_prep.tasks import Task, ratings_of
from ..data_prep.votes import Votes
from ..metrics.resampling import RISK, Variance, t_test
from ..metrics.scheme import Bools, Floats, Ints
from .terminal import bounds_text

FEWEST_VOTES = 10  # An annotator with fewer votes is never called an outlier.
OUTLYING_GAP = 0.15  # Nor is one whose mean is closer than this to the median annotator's.
ANNOTATORS_IN_TABLE = 20


def _estimate(values: Floats, clusters: NDArray[np.generic], risk: float = RISK) -> dict[str, Any]:
    """Return a measure's `mean` over some votes, and its cluster-robust `interval`, which is None for a single cluster.

    Args:
        values: [votes] The measure.
        clusters: [votes] Votes with the same entry, such as one person's name, do not count as independent.
        risk: The chance that the interval misses the truth.
    """
    _, cluster_of = np.unique(clusters, return_inverse=True)
    mean = float(values.mean())
    residuals = np.bincount(cluster_of, values - mean)
    degrees = len(residuals) - 1
    # The sandwich estimator CR1: for G clusters and N votes, G / (G - 1) times the sum of these squares, over N².
    variance = np.square(residuals).sum() * len(residuals) / max(degrees, 1) / len(values) ** 2
    return {"mean": mean, "interval": t_test(mean, [Variance(variance, degrees)], risk)["interval"]}


def _outliers(rows_by_annotator: Mapping[str, Ints], measures: Mapping[str, Floats]) -> dict[str, list[str]]:
    """Return, by an outlier's name, which of `strict`, `lenient` and `disagrees` apply.

    An outlier is far from the median annotator, and significantly so after Bonferroni's correction for the number of
    annotators tested. Unusually high agreement makes nobody an outlier.
    """
    tested = {name: rows for name, rows in rows_by_annotator.items() if len(rows) >= FEWEST_VOTES}
    if len(tested) <= 2:
        return {}
    outliers = defaultdict(list)
    for measure, values in measures.items():
        median = np.median([values[rows].mean() for rows in tested.values()])
        for name, rows in tested.items():
            estimate = _estimate(values[rows], clusters=rows, risk=RISK / len(tested))  # each vote is its own cluster
            low, high = estimate["interval"]
            gap = estimate["mean"] - median
            if abs(gap) < OUTLYING_GAP or low <= median <= high:
                continue
            if measure == "strictness":
                outliers[name].append("strict" if gap > 0 else "lenient")
            elif gap < 0:
                outliers[name].append("disagrees")
    return outliers


def single_votes(corpus: Corpus, task: Task) -> tuple[Votes, Ints]:
    """Return a task's votes that are one person's choice of a label, and [votes] each one's place in `task.classes`.

    That leaves out fixed hard labels, UNKNOWN votes, abstentions, and rows that count several votes or a part of one.
    """
    votes = corpus.votes
    is_one_choice = ~votes.is_verdict & votes.label.astype(bool) & (votes.count == 1)
    votes = votes.where((votes.task == task.name) & is_one_choice)
    column_of = {label: column for column, label in enumerate(task.classes)}
    return votes, np.fromiter(map(column_of.get, votes.label), int)


def _measures(task: Task, chosen: Ints, counts: Floats) -> tuple[dict[str, Floats], Bools]:
    """Return the measures, and [votes] whether each vote's post has other votes. Without any, its values mean nothing.

    Args:
        task: It gets a strictness only if it has two labels or a scale of ratings.
        chosen: [votes] The place of each vote's label in `task.classes`.
        counts: [votes, classes] All votes on that vote's post, the vote itself included.
    """
    others = counts - np.eye(len(task.classes))[chosen]
    has_others = others.sum(axis=1) > 0.5
    others /= np.maximum(others.sum(axis=1, keepdims=True), 1)  # from counts to shares
    measures = {}
    if task.ends:
        ratings = np.array(ratings_of(task.classes) or [0, 1])  # two labels count as the ratings 0 and 1
        # If no label is known to be harmless, the lowest rating or the first of two labels is taken to be.
        mildest = ratings[task.harmless_column] if task.harmless else ratings.min()
        severity = np.abs(ratings - mildest) / np.ptp(ratings)
        measures["strictness"] = severity[chosen] - others @ severity
    measures["agreement"] = others[np.arange(len(chosen)), chosen]
    return measures, has_others


def _rows_by_voter(votes: Votes) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """Return the rows of each named annotator's votes, and of each group's."""
    people = defaultdict(list)
    groups = defaultdict(list)
    for row, (name, memberships) in enumerate(zip(votes.annotator, votes.groups, strict=True)):
        if name is not None:
            people[name].append(row)
        for group in memberships or ():
            groups[group].append(row)
    return people, groups


def _describe_for_task(corpus: Corpus, task: Task) -> dict[str, Any]:
    """Return one task's entry in `describe_annotators`."""
    votes, chosen = single_votes(corpus, task)
    measures, has_others = _measures(task, chosen, corpus.gold[task.name].counts[votes.item])
    people, groups = _rows_by_voter(votes)

    def comparable(rows: list[int]) -> Ints:
        return np.array(rows)[has_others[rows]]

    def figures(rows: list[int], clusters: NDArray[np.generic]) -> dict[str, Any]:
        found: dict[str, Any] = {"votes": len(rows), "strictness": None, "agreement": None}
        kept = comparable(rows)
        if len(kept):
            for measure, values in measures.items():
                found[measure] = _estimate(values[kept], clusters[kept])
        return found

    outliers = _outliers({name: comparable(rows) for name, rows in people.items()}, measures)
    most_active_first = sorted(people, key=lambda name: (-len(people[name]), name))
    by_vote = np.arange(len(chosen))  # in one person's mean, each vote counts as independent
    each = {name: figures(people[name], by_vote) | {"outlier": outliers.get(name, [])} for name in most_active_first}
    # In a group's mean, one person's votes are a cluster. If any voter is unnamed, one post's votes are instead.
    clusters = votes.annotator.astype(str) if votes.annotator.astype(bool).all() else votes.item
    return {"each": each, "groups": {name: figures(groups[name], clusters) for name in sorted(groups)}}


def describe_annotators(corpus: Corpus) -> dict[str, Any]:
    """Describe the annotators of each single-label task without a parent, where the data says who voted.

    Returns:
        By task, `each` annotator (the most active first) and the `groups`, both by name. An entry has its number of
        `votes`, and its `strictness` and `agreement`, each an `_estimate` or None if it cannot be measured. An
        annotator's entry also has `outlier`, which is the list from `_outliers` or empty.
    """
    tasks = [corpus.tasks[name] for name in corpus.gold]
    by_task = {task.name: _describe_for_task(corpus, task) for task in tasks if not task.hierarchical}
    return {name: described for name, described in by_task.items() if described["each"] or described["groups"]}


def _estimate_text(estimate: dict[str, Any] | None, style: str) -> str:
    if not estimate:
        return "-"
    bounds = bounds_text(estimate["interval"], style)
    return f"{estimate['mean']:{style}}" + (f" ({bounds})" if bounds else "")


def annotator_table(described: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """Tabulate one task's entry in `describe_annotators`: the most active annotators, further outliers, and the groups.

    Returns:
        The headers and the rows.
    """
    everyone = list(described["each"].items())
    further_outliers = [(name, figures) for name, figures in everyone[ANNOTATORS_IN_TABLE:] if figures["outlier"]]
    people = everyone[:ANNOTATORS_IN_TABLE] + further_outliers[:ANNOTATORS_IN_TABLE]
    groups = list(described["groups"].items())[: 2 * ANNOTATORS_IN_TABLE]
    rows = []
    for name, figures in people + groups:
        strictness = _estimate_text(figures["strictness"], "+.2f")
        agreement = _estimate_text(figures["agreement"], ".2f")
        rows.append([name, f"{figures['votes']:,}", strictness, agreement, ", ".join(figures.get("outlier", ()))])
    first_header = f"annotator ({len(people)} of {len(everyone):,})"
    if described["groups"]:
        first_header += " or group"
    return [first_header, "votes", "strictness (95%)", "agreement (95%)", "outlier"], rows
