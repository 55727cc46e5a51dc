"""How each annotator, and each group of them, differs from the others who judged the same posts.

Each vote gets two measures, which are then averaged over a person's or a group's votes:
    strictness: How much higher it rates the post than the other votes do on average, on a scale from 0 to 1.
    agreement: The share of the post's other votes that equal it.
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

FEWEST_VOTES = 10  # for an outlier
OUTLYING_GAP = 0.15  # from the median annotator, on a scale from 0 to 1


def _estimate(values: Floats, clusters: NDArray[np.generic] | None = None, risk: float = RISK) -> dict[str, Any]:
    """Return the `mean` of a measure over some votes, and its `interval`.

    `clusters` has a name for each vote. The votes of one cluster, such as one person's, do not count as independent.
    """
    cluster_of = np.arange(len(values)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    mean = float(values.mean())
    residuals = np.bincount(cluster_of, values - mean)
    degrees = len(residuals) - 1
    variance = np.square(residuals).sum() * len(residuals) / max(degrees, 1) / len(values) ** 2
    return {"mean": mean, "interval": t_test(mean, [Variance(variance, degrees)], risk)["interval"]}


def _outliers(rows_by_annotator: Mapping[str, Ints], measures: Mapping[str, Floats]) -> dict[str, list[str]]:
    """Find the annotators who are far from the median annotator, and surely so even though many are tested.

    The rows are places in each measure's values. An outlier is `strict` or `lenient`, or `disagrees`.
    """
    tested = {name: rows for name, rows in rows_by_annotator.items() if len(rows) >= FEWEST_VOTES}
    if len(tested) <= 2:
        return {}
    outliers = defaultdict(list)
    for measure, values in measures.items():
        median = np.median([values[rows].mean() for rows in tested.values()])
        for name, rows in tested.items():
            estimate = _estimate(values[rows], risk=RISK / len(tested))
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
    """Return a task's votes that are one person's choice of a label, and the column of each one's label."""
    votes = corpus.votes
    is_one_choice = ~votes.is_verdict & votes.label.astype(bool) & (votes.count == 1)
    votes = votes.where((votes.task == task.name) & is_one_choice)
    column_of = {label: column for column, label in enumerate(task.classes)}
    return votes, np.fromiter(map(column_of.get, votes.label), int)


def _measures(task: Task, chosen: Ints, counts: Floats) -> tuple[dict[str, Floats], Bools]:
    """Return each measure's value for each vote, and whether the vote has others to be compared with.

    Args:
        task: Only one whose labels lie on a scale has a strictness.
        chosen: [votes] The column of each vote's label.
        counts: [votes, classes] All votes on that vote's post.
    """
    others = counts - np.eye(len(task.classes))[chosen]
    has_others = others.sum(axis=1) > 0.5
    others /= np.maximum(others.sum(axis=1, keepdims=True), 1)
    measures = {}
    if task.ends:
        ratings = np.array(ratings_of(task.classes) or [0, 1])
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
    """Return the figures of `each` annotator, the most active first, and of the `groups`."""
    votes, chosen = single_votes(corpus, task)
    measures, has_others = _measures(task, chosen, corpus.gold[task.name].counts[votes.item])
    people, groups = _rows_by_voter(votes)

    def compared(rows: list[int]) -> Ints:
        return np.array(rows)[has_others[rows]]

    def figures(rows: list[int], clusters: NDArray[np.generic] | None = None) -> dict[str, Any]:
        found: dict[str, Any] = {"votes": len(rows), "strictness": None, "agreement": None}
        kept = compared(rows)
        if len(kept):
            for measure, values in measures.items():
                found[measure] = _estimate(values[kept], None if clusters is None else clusters[kept])
        return found

    outliers = _outliers({name: compared(rows) for name, rows in people.items()}, measures)
    most_active_first = sorted(people, key=lambda name: (-len(people[name]), name))
    each = {name: figures(people[name]) | {"outlier": outliers.get(name, [])} for name in most_active_first}
    # Where nobody is named, the votes on one post are the nearest thing to a cluster.
    clusters = votes.annotator.astype(str) if votes.annotator.astype(bool).all() else votes.item
    return {"each": each, "groups": {name: figures(groups[name], clusters) for name in sorted(groups)}}


def describe_annotators(corpus: Corpus) -> dict[str, Any]:
    """Describe the annotators of each task that has one label and no parent, where the data says who voted."""
    tasks = [corpus.tasks[name] for name in corpus.gold if not corpus.tasks[name].hierarchical]
    by_task = {task.name: _describe_for_task(corpus, task) for task in tasks}
    return {name: described for name, described in by_task.items() if any(described.values())}


def _estimate_text(estimate: dict[str, Any] | None, style: str) -> str:
    if not estimate:
        return "-"
    bounds = bounds_text(estimate["interval"], style)
    return f"{estimate['mean']:{style}}" + (f" ({bounds})" if bounds else "")


def annotator_table(described: dict[str, Any], most: int = 20) -> tuple[list[str], list[list[str]]]:
    """Return the headers and rows of a table of the most active annotators, any outliers, and the groups."""
    everyone = list(described["each"].items())
    further_outliers = [(name, figures) for name, figures in everyone[most:] if figures["outlier"]]
    people = everyone[:most] + further_outliers[:most]
    groups = list(described["groups"].items())[: 2 * most]
    rows = []
    for name, figures in people + groups:
        strictness = _estimate_text(figures["strictness"], "+.2f")
        agreement = _estimate_text(figures["agreement"], ".2f")
        rows.append([name, f"{figures['votes']:,}", strictness, agreement, ", ".join(figures.get("outlier", ()))])
    first_header = f"annotator ({len(people)} of {len(everyone):,})"
    if described["groups"]:
        first_header += " or group"
    return [first_header, "votes", "strictness (95%)", "agreement (95%)", "outlier"], rows
