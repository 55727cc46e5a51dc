"""How each annotator, and each group of them, differs from the others who judged the same posts."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ..data_prep.corpus import Corpus
from ..data_prep.harm import ratings_of
from ..data_prep.tasks import Task
from ..metrics.scheme import Floats

FEWEST_VOTES = 10  # for an outlier
OUTLYING_GAP = 0.15  # from the median annotator, on a scale from 0 to 1


def _estimate(values: Floats, clusters: Any = None, risk: float = 0.05) -> dict[str, Any]:
    """The mean and its interval. The votes of one cluster, such as one person's, are not taken as independent."""
    owner = np.arange(len(values)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    mean, sums = float(values.mean()), np.bincount(owner, values - values.mean())
    if len(sums) < 2:
        return {"mean": mean, "interval": None}
    error = np.sqrt(np.square(sums).sum() * len(sums) / (len(sums) - 1)) / len(values)
    reach = float(stdtrit(len(sums) - 1, 1 - risk / 2) * error)
    return {"mean": mean, "interval": [mean - reach, mean + reach]}


def _outliers(rows: dict[str, Any], measures: dict[str, Floats]) -> dict[str, list[str]]:
    """Far from the median annotator, and surely so even though many are tested."""
    tested = {name: own for name, own in rows.items() if len(own) >= FEWEST_VOTES}
    found = defaultdict(list)
    for measure, values in measures.items() if len(tested) > 2 else ():
        median = np.median([values[own].mean() for own in tested.values()])
        for name, own in tested.items():
            estimate = _estimate(values[own], risk=0.05 / len(tested))
            low, high = estimate["interval"]
            if abs(gap := estimate["mean"] - median) >= OUTLYING_GAP and not low <= median <= high:
                if measure == "strictness":
                    found[name].append("strict" if gap > 0 else "lenient")
                elif gap < 0:
                    found[name].append("disagrees")
    return found


def _describe(corpus: Corpus, task: Task) -> dict[str, Any]:
    votes = corpus.votes
    votes = votes.where((votes.task == task.name) & ~votes.is_verdict & votes.label.astype(bool) & (votes.count == 1))
    label = np.fromiter(map({own: place for place, own in enumerate(task.classes)}.get, votes.label), int)
    others = corpus.gold[task.name].counts[votes.item] - np.eye(len(task.classes))[label]
    is_compared = others.sum(axis=1) > 0.5
    others /= np.maximum(others.sum(axis=1, keepdims=True), 1)
    measures = {"agreement": others[np.arange(len(label)), label]}
    if task.ends:
        scale = np.array(ratings_of(task.classes) or [0, 1])
        scale = np.abs(scale - (scale[task.harmless_column] if task.harmless else scale.min())) / np.ptp(scale)
        measures = {"strictness": scale[label] - others @ scale, **measures}
    people: dict[Any, list[int]] = defaultdict(list)
    groups: dict[str, list[int]] = defaultdict(list)
    for row, (name, own) in enumerate(zip(votes.annotator, votes.groups, strict=True)):
        for rows in (people[name], *(groups[group] for group in own or ())):
            rows.append(row)
    people.pop(None, None)
    # Where nobody is named, the votes on one post are the nearest thing to a cluster.
    clusters = votes.annotator.astype(str) if votes.annotator.astype(bool).all() else votes.item

    def figures(rows: list[int], by: Any = None) -> dict[str, Any]:
        own = np.array(rows)[is_compared[rows]]
        estimates = {
            measure: _estimate(values[own], None if by is None else by[own]) if len(own) else None
            for measure, values in measures.items()
        }
        return {"votes": len(rows), "strictness": None, **estimates}

    outliers = _outliers({name: np.array(own)[is_compared[own]] for name, own in people.items()}, measures)
    return {
        "each": {
            name: figures(people[name]) | {"outlier": outliers.get(name, [])}
            for name in sorted(people, key=lambda name: (-len(people[name]), name))
        },
        "groups": {name: figures(groups[name], clusters) for name in sorted(groups)},
    }


def describe_annotators(corpus: Corpus) -> dict[str, Any]:
    """For each task with one label and no parent, where the data says who voted."""
    tasks = [corpus.tasks[name] for name in corpus.gold if not corpus.tasks[name].hierarchical]
    return {task.name: own for task in tasks if any((own := _describe(corpus, task)).values())}


def annotator_table(described: dict[str, Any], most: int = 20) -> tuple[list[str], list[list[str]]]:
    """The most active annotators, any outliers, and the groups."""

    def shown(estimate: dict[str, Any] | None, style: str) -> str:
        if not estimate:
            return "-"
        bounds = (
            " ({:{style}} to {:{style}})".format(*estimate["interval"], style=style) if estimate["interval"] else ""
        )
        return f"{estimate['mean']:{style}}{bounds}"

    people = list(described["each"].items())
    people = people[:most] + [own for own in people[most:] if own[1]["outlier"]][:most]
    rows = [
        [
            name,
            f"{own['votes']:,}",
            shown(own["strictness"], "+.2f"),
            shown(own["agreement"], ".2f"),
            ", ".join(own.get("outlier", ())),
        ]
        for name, own in (*people, *list(described["groups"].items())[: 2 * most])
    ]
    first = f"annotator ({len(people)} of {len(described['each']):,})" + " or group" * bool(described["groups"])
    return [first, "votes", "strictness (95%)", "agreement (95%)", "outlier"], rows
