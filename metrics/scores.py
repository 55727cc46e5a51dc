"""Every metric of a run on one task, as the official scorer defines it: overall, by language, difficulty and class.

ICM's class statistics come from the gold that is scored. A language or a resample uses its own, so those scores do not
average to the total. A difficulty level uses the whole gold's. Logarithms have base 2.

The functions that take `weights`, with a row per resample and a column per item, give a list of values per metric.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .gold import DIFFICULTIES, Gold
from .icm import HardStatistics, Scores, SoftStatistics, Statistics, icm_hard, icm_soft, weighted_mean
from .outcomes import js_distance
from .scheme import Bools, Floats, Ints, Scheme, take_rows

LOWER_IS_BETTER = ("cross_entropy", "js_distance")
SMOOTHING = 0.001  # stands for a share of 0 in the cross entropy


@dataclass(frozen=True)
class Answers:
    """A run, row for row with its gold. It may be hard, soft or both."""

    labels: Bools | None = None
    shares: Floats | None = None
    answered: Bools | None = None  # the rows that have shares, in a partial run
    disagreement: Floats | None = None  # the predicted chance that the panel splits

    def take(self, rows: Ints | Bools) -> "Answers":
        return take_rows(self, rows)


def statistics_of(gold: Gold, scheme: Scheme) -> Statistics:
    return Statistics(
        HardStatistics.of(gold.hard[gold.has_hard], scheme), SoftStatistics.of(gold.soft[gold.has_soft], scheme)
    )


def constant_class(gold: Gold, kind: str) -> int:
    """Return the commonest class for `majority`, and for `minority` the rarest class that occurs."""
    counts = gold.hard.sum(axis=0) if gold.hard.any() else gold.soft.sum(axis=0)
    return int(counts.argmax() if kind == "majority" else np.where(counts > 0, counts, np.inf).argmin())


def f1_per_class(predicted: Bools, gold: Bools, extra: Floats | float = 0.0, weights: Floats | None = None) -> Floats:
    """Return each class's F1, or NaN if the gold lacks the class. `extra` counts predictions outside the gold."""
    weights = np.ones(len(gold)) if weights is None else weights
    support = weights @ gold
    size = np.where(support > 0, support + weights @ predicted + extra, np.nan)
    return np.asarray(2 * (weights @ (predicted & gold)) / size)


def _on_items(weights: Floats | None, kept: Bools) -> Floats | None:
    return None if weights is None else weights.compress(kept, axis=1)


def hard_scores(
    labels: Bools,
    gold: Bools,
    scheme: Scheme,
    statistics: HardStatistics | None = None,
    outside: Floats | float = 0.0,
    weights: Floats | None = None,
) -> Scores:
    """Score a run's labels. `outside` counts, per class, the run's answers on ids that the gold file lacks."""
    scores = Scores()
    kept = gold @ np.ones(gold.shape[1], dtype=bool)
    if not kept.any():
        scores.leave_undefined(["icm_hard", "icm_hard_norm", "f1_macro"], "no item has a hard gold")
        return scores
    dropped = (~kept if weights is None else weights * ~kept) @ labels.astype(float) + outside
    labels, gold, weights = labels.compress(kept, axis=0), gold.compress(kept, axis=0), _on_items(weights, kept)
    scores.record_icm("icm_hard", lambda: icm_hard(labels, gold, scheme, statistics, weights))
    if not scheme.multi_label:
        scores["accuracy"] = weighted_mean((labels & gold) @ np.ones(gold.shape[1]), weights).tolist()
    in_gold = np.ones(len(gold), dtype=bool) @ gold
    for suffix, extra in (("", 0.0), ("_official", dropped)):
        per_class = f1_per_class(labels, gold, extra, weights)
        scores[f"f1_macro{suffix}"] = np.nanmean(per_class[..., in_gold], axis=-1).tolist()
        if scheme.binary and in_gold[1]:
            scores[f"f1_yes{suffix}"] = per_class[..., 1].tolist()
        elif scheme.binary:
            scores.leave_undefined([f"f1_yes{suffix}"], f"no item's hard gold is {scheme.classes[1]}")
    return scores


def _smoothed(shares: Floats) -> Floats:
    shares = np.where(shares > 0, shares, SMOOTHING)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def soft_scores(
    shares: Floats,
    gold: Floats,
    scheme: Scheme,
    statistics: SoftStatistics | None = None,
    answered: Bools | None = None,
    weights: Floats | None = None,
) -> Scores:
    """Score a run's shares. A row that is not `answered` costs no cross entropy, as in the official scorer."""
    scores = Scores()
    kept = gold @ np.ones(gold.shape[1]) > 0
    if not kept.any():
        scores.leave_undefined(["icm_soft", "icm_soft_norm", "cross_entropy"], "no item has a soft gold")
        return scores
    weights = _on_items(weights, kept)
    scores.record_icm("icm_soft", lambda: icm_soft(shares[kept], gold[kept], scheme, statistics, weights))
    entropy = -(_smoothed(gold) * np.log2(_smoothed(shares))).sum(axis=1) * (1 if answered is None else answered)
    scores["cross_entropy"] = weighted_mean(entropy[kept], weights).tolist()
    if not scheme.multi_label:  # whose shares are no distribution
        distances = np.where(shares.any(axis=1), js_distance(shares, gold), 1)  # no answer is as far off as can be
        scores["js_distance"] = weighted_mean(distances[kept], weights).tolist()
    return scores


def scores_given_yes(shares: Floats, gold: Bools, weights: Floats | None = None) -> Scores:
    """Score the top child by macro-F1 on the items whose gold is under YES, as EDOS scores tasks B and C."""
    scores = Scores()
    kept = np.asarray(gold[:, 1:].any(axis=1))
    if not kept.any():
        scores.leave_undefined(["f1_macro_given_yes"], "no item's hard gold is under YES")
        return scores
    children = shares[kept, 1:]
    top = np.eye(children.shape[1], dtype=bool)[children.argmax(axis=1)] & children.any(axis=1, keepdims=True)
    per_class = f1_per_class(top, gold[kept, 1:], weights=_on_items(weights, kept))
    scores["f1_macro_given_yes"] = np.nanmean(per_class, axis=-1).tolist()
    return scores


def overall_scores(
    answers: Answers,
    gold: Gold,
    scheme: Scheme,
    statistics: Statistics | None = None,
    outside: Floats | float = 0.0,
    weights: Floats | None = None,
) -> Scores:
    hard, soft = (statistics.hard, statistics.soft) if statistics else (None, None)
    parts = []
    if answers.labels is not None:
        parts.append(hard_scores(answers.labels, gold.hard, scheme, hard, outside, weights))
    if answers.shares is not None:
        parts.append(soft_scores(answers.shares, gold.soft, scheme, soft, answers.answered, weights))
        if scheme.hierarchical and not scheme.multi_label:
            parts.append(scores_given_yes(answers.shares, gold.hard, weights))
    scores, reasons = Scores(), dict[str, str]()
    for part in parts:
        reasons |= part.pop("undefined", {})
        scores |= part
    scores.update(items=int(np.sum(gold.voters > 0)), hard_items=int(gold.has_hard.sum()))
    if reasons:
        scores["undefined"] = reasons
    return scores


def class_scores(labels: Bools, gold: Gold, scheme: Scheme) -> dict[str, dict[str, float | None]]:
    labels, truth = labels[gold.has_hard], gold.hard[gold.has_hard]
    rows = zip((labels & truth).sum(0), labels.sum(0), truth.sum(0), f1_per_class(labels, truth), strict=True)
    return {
        name: {
            "precision": float(right / given) if given else None,
            "recall": float(right / support) if support else None,
            "f1": float(f1) if support else None,
            "support": int(support),
        }
        for name, (right, given, support, f1) in zip(scheme.classes, rows, strict=True)
    }


def review_curve(labels: Bools, disagreement: Floats, gold: Gold) -> list[dict[str, float | None]]:
    """Measure what is gained by sending the posts most likely to split the panel to a person."""
    order = np.argsort(-disagreement, kind="stable")
    order = order[gold.voters[order] > 0]
    right, has_hard = (labels == gold.hard).all(axis=1), gold.has_hard
    curve = []
    for share in (0.0, 0.05, 0.1, 0.2, 0.3, 0.5):
        sent, rest = np.split(order, [round(share * len(order))])
        rest = rest[has_hard[rest]]
        curve.append(
            {
                "sent": share,
                "accuracy_of_rest": float(right[rest].mean()) if len(rest) else None,
                "split_among_sent": float((gold.difficulty[sent] > 0).mean()) if len(sent) else None,
            }
        )
    return curve


def score_task(
    answers: Answers, gold: Gold, scheme: Scheme, languages: Sequence[str] = (), outside: Floats | float = 0.0
) -> Scores:
    """Compute every metric. A language uses its items' class statistics, and a difficulty level the whole gold's."""
    statistics = statistics_of(gold, scheme)
    scores = overall_scores(answers, gold, scheme, statistics, outside)
    spoken = np.array(languages, dtype=str)
    per_language, per_difficulty = {}, {}
    for language in sorted(set(languages) - {""}):
        rows = (spoken == language) & (gold.voters > 0)
        if rows.any():
            per_language[language] = overall_scores(answers.take(rows), gold.take(rows), scheme)
    if gold.voters.max(initial=0) > 1:
        for index, level in enumerate(DIFFICULTIES):
            rows = gold.difficulty == index
            if rows.any():
                per_difficulty[level] = overall_scores(answers.take(rows), gold.take(rows), scheme, statistics)
    scores.update(per_language=per_language, per_difficulty=per_difficulty)
    if answers.labels is not None:
        scores["per_class"] = class_scores(answers.labels, gold, scheme)
        if answers.disagreement is not None:
            scores["review"] = review_curve(answers.labels, answers.disagreement, gold)
    warning = statistics.soft.underflow_warning(scheme) if answers.shares is not None else None
    scores["warnings"] = [warning] if warning else []
    return scores
