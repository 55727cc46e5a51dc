"""How each annotator, and each group of them, differs from the others who judged the same posts."""

from collections import defaultdict
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.tasks import Task, ratings_of
from ..data_prep.votes import Votes
from ..metrics.resampling import RISK, Variance, t_test
from ..metrics.scheme import Floats, Ints
from .terminal import bounds_text

FEWEST_VOTES = 10  # for an outlier
OUTLYING_GAP = 0.15  # from the median annotator, on a scale from 0 to 1


def _estimate(values: Floats, clusters: Any = None, risk: float = RISK) -> dict[str, Any]:
    """Return the mean and its interval. The votes of one cluster, such as one person's, do not count as independent."""
    cluster_of = np.arange(len(values)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    mean, sums = float(values.mean()), np.bincount(cluster_of, values - values.mean())
    variance = Variance(np.square(sums).sum() * len(sums) / max(len(sums) - 1, 1) / len(values) ** 2, len(sums) - 1)
    return {"mean": mean, "interval": t_test(mean, [variance], risk)["interval"]}


def _outliers(rows_by_annotator: dict[str, Any], measures: dict[str, Floats]) -> dict[str, list[str]]:
    """Find the annotators who are far from the median annotator, and surely so even though many are tested."""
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
            if abs(gap) >= OUTLYING_GAP and not low <= median <= high:
                if measure == "strictness":
                    outliers[name].append("strict" if gap > 0 else "lenient")
                elif gap < 0:
                    outliers[name].append("disagrees")
    return outliers


def single_votes(corpus: Corpus, task: Task) -> tuple[Votes, Ints]:
    """Return a task's votes that are one person's choice of a label, and the column of each one's label."""
    votes = corpus.votes
    votes = votes.where((votes.task == task.name) & ~votes.is_verdict & votes.label.astype(bool) & (votes.count == 1))
    column_of = {label: column for column, label in enumerate(task.classes)}
    return votes, np.fromiter(map(column_of.get, votes.label), int)


def _describe_for_task(corpus: Corpus, task: Task) -> dict[str, Any]:
    votes, chosen = single_votes(corpus, task)
    others = corpus.gold[task.name].counts[votes.item] - np.eye(len(task.classes))[chosen]
    is_compared = others.sum(axis=1) > 0.5
    others /= np.maximum(others.sum(axis=1, keepdims=True), 1)
    measures = {"agreement": others[np.arange(len(chosen)), chosen]}
    if task.ends:
        scale = np.array(ratings_of(task.classes) or [0, 1])
        scale = np.abs(scale - (scale[task.harmless_column] if task.harmless else scale.min())) / np.ptp(scale)
        measures = {"strictness": scale[chosen] - others @ scale, **measures}
    people: dict[Any, list[int]] = defaultdict(list)
    groups: dict[str, list[int]] = defaultdict(list)
    for row, (name, memberships) in enumerate(zip(votes.annotator, votes.groups, strict=True)):
        people[name].append(row)
        for group in memberships or ():
            groups[group].append(row)
    people.pop(None, None)
    # Where nobody is named, the votes on one post are the nearest thing to a cluster.
    clusters = votes.annotator.astype(str) if votes.annotator.astype(bool).all() else votes.item

    def figures(rows: list[int], cluster_by: Any = None) -> dict[str, Any]:
        compared = np.array(rows)[is_compared[rows]]
        cluster_of = None if cluster_by is None else cluster_by[compared]
        estimates = {
            measure: _estimate(values[compared], cluster_of) if len(compared) else None
            for measure, values in measures.items()
        }
        return {"votes": len(rows), "strictness": None, **estimates}

    outliers = _outliers({name: np.array(rows)[is_compared[rows]] for name, rows in people.items()}, measures)
    most_active_first = sorted(people, key=lambda name: (-len(people[name]), name))
    return {
        "each": {name: figures(people[name]) | {"outlier": outliers.get(name, [])} for name in most_active_first},
        "groups": {name: figures(groups[name], clusters) for name in sorted(groups)},
    }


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
