"""Every metric of a run on one task, as EXIST's official scorer defines it: overall, by language, difficulty and class.

A **run** is a system's answers. `scheme.py` defines hard and soft, and `icm.py` defines ICM. The keys of the results
are written to users' files, so they keep their names.

ICM's class statistics come from the gold that is scored. A language uses its own, so those scores do not average to
the total. A difficulty level and a resample use the whole gold's. Logarithms have base 2.

Several functions share these arguments:
    statistics: ICM's class statistics, if they are not those of the gold that is scored.
    outside: [classes] How often the run gives each class on ids that the gold file lacks. The F1s whose names end in
        `_official` count those answers as errors, and the others ignore them.
    weights: [resamples, items] With these, each metric is a list with a value for each resample.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .gold import DIFFICULTIES, Gold
from .icm import HardStatistics, Scores, SoftStatistics, Statistics, icm_hard, icm_soft, weighted_mean
from .outcomes import js_distance
from .scheme import Bools, Floats, Ints, Scheme, one_hot_max, take_rows

LOWER_IS_BETTER = ("cross_entropy", "js_distance")  # for any other metric, higher is better
SMOOTHING = 0.001  # stands for a share of 0 in the cross entropy
REVIEWED_SHARES = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5)


@dataclass(frozen=True)
class Answers:
    """A run, row for row with its gold. A hard run has `labels`, a soft run has `shares`, and a run may have both."""

    labels: Bools | None = None  # [items, classes]
    shares: Floats | None = None  # [items, classes]
    answered: Bools | None = None  # [items] In a partial run, the rows that have shares. None means all.
    disagreement: Floats | None = None  # [items] The predicted chance that the panel splits.

    def take(self, rows: Ints | Bools) -> "Answers":
        return take_rows(self, rows)


def statistics_of(gold: Gold, scheme: Scheme) -> Statistics:
    hard = HardStatistics.of(gold.hard[gold.has_hard], scheme)
    soft = SoftStatistics.of(gold.soft[gold.has_soft], scheme)
    return Statistics(hard, soft)


def constant_class(gold: Gold, kind: str) -> int:
    """Return a class's column: the commonest if `kind` is `majority`, and for `minority` the rarest that occurs."""
    counts = gold.hard.sum(axis=0) if gold.hard.any() else gold.soft.sum(axis=0)
    return int(counts.argmax() if kind == "majority" else np.where(counts > 0, counts, np.inf).argmin())


def constant_answers(gold: Gold, kind: str) -> Answers:
    """Answer every item with the `majority` or the `minority` class."""
    labels = np.zeros(gold.hard.shape, dtype=bool)
    labels[:, constant_class(gold, kind)] = True
    return Answers(labels, labels.astype(float))


def f1_per_class(predicted: Bools, gold: Bools, outside: Floats | float = 0.0, weights: Floats | None = None) -> Floats:
    """From [items, classes] labels, return each class's F1, or NaN if the gold lacks the class."""
    weights = np.ones(len(gold)) if weights is None else weights
    support = weights @ gold
    true_positives = weights @ (predicted & gold)
    denominator = np.where(support > 0, support + weights @ predicted + outside, np.nan)
    return 2 * true_positives / denominator


def _on_items(weights: Floats | None, is_kept: Bools) -> Floats | None:
    """Keep the columns of [resamples, items] weights that `is_kept` marks. No weights stay None."""
    return None if weights is None else weights.compress(is_kept, axis=1)


def hard_scores(
    labels: Bools,
    gold: Bools,
    scheme: Scheme,
    statistics: HardStatistics | None = None,
    outside: Floats | float = 0.0,
    weights: Floats | None = None,
) -> Scores:
    """Score [items, classes] labels on the items that have a hard gold."""
    scores = Scores()
    has_gold = gold.sum(axis=1) > 0
    if not has_gold.any():
        scores.leave_undefined(["icm_hard", "icm_hard_norm", "f1_macro"], "no item has a hard gold")
        return scores
    # The official gold file lacks the other items, so its F1 counts the answers to those too.
    lacks_gold = ~has_gold if weights is None else weights * ~has_gold
    outside = lacks_gold @ labels.astype(float) + outside
    labels = labels[has_gold]
    gold = gold[has_gold]
    weights = _on_items(weights, has_gold)

    scores.record_icm("icm_hard", lambda: icm_hard(labels, gold, scheme, statistics, weights))
    if not scheme.multi_label:
        scores["accuracy"] = weighted_mean((labels & gold).sum(axis=1), weights).tolist()
    class_occurs = gold.sum(axis=0) > 0
    for suffix, counted_outside in (("", 0.0), ("_official", outside)):
        per_class = f1_per_class(labels, gold, counted_outside, weights)
        scores[f"f1_macro{suffix}"] = np.nanmean(per_class[..., class_occurs], axis=-1).tolist()
        if scheme.binary and class_occurs[1]:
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
    """Score [items, classes] shares. A row that is not `answered` costs no cross entropy, as in the official scorer."""
    scores = Scores()
    has_gold = gold.sum(axis=1) > 0
    if not has_gold.any():
        scores.leave_undefined(["icm_soft", "icm_soft_norm", "cross_entropy"], "no item has a soft gold")
        return scores
    shares = shares[has_gold]
    gold = gold[has_gold]
    weights = _on_items(weights, has_gold)

    scores.record_icm("icm_soft", lambda: icm_soft(shares, gold, scheme, statistics, weights))
    entropy = -(_smoothed(gold) * np.log2(_smoothed(shares))).sum(axis=1)
    if answered is not None:
        entropy *= answered[has_gold]
    scores["cross_entropy"] = weighted_mean(entropy, weights).tolist()
    if not scheme.multi_label:  # the distance needs shares that sum to one
        distances = np.where(shares.any(axis=1), js_distance(shares, gold), 1)  # no answer is as far off as can be
        scores["js_distance"] = weighted_mean(distances, weights).tolist()
    return scores


def scores_given_yes(shares: Floats, gold: Bools, weights: Floats | None = None) -> Scores:
    """Score the likeliest class under YES by macro-F1, on the items whose gold is under YES, as in EDOS tasks B and C.

    `shares` and the hard `gold` are [items, classes], with NO first.
    """
    scores = Scores()
    is_yes = np.asarray(gold[:, 1:].any(axis=1))
    if not is_yes.any():
        scores.leave_undefined(["f1_macro_given_yes"], "no item's hard gold is under YES")
        return scores
    children = shares[is_yes, 1:]
    top = one_hot_max(children) & children.any(axis=1, keepdims=True)
    per_class = f1_per_class(top, gold[is_yes, 1:], weights=_on_items(weights, is_yes))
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
    """Return the metrics of the run's labels and of its shares, and the counts of `items` and `hard_items`."""
    statistics = statistics or statistics_of(gold, scheme)
    parts = []
    if answers.labels is not None:
        parts.append(hard_scores(answers.labels, gold.hard, scheme, statistics.hard, outside, weights))
    if answers.shares is not None:
        parts.append(soft_scores(answers.shares, gold.soft, scheme, statistics.soft, answers.answered, weights))
        if scheme.hierarchical and not scheme.multi_label:
            parts.append(scores_given_yes(answers.shares, gold.hard, weights))
    scores = Scores()
    reasons: dict[str, str] = {}
    for part in parts:
        reasons |= part.pop("undefined", {})
        scores |= part
    scores.update(items=int(np.sum(gold.voters > 0)), hard_items=int(gold.has_hard.sum()))
    if reasons:
        scores["undefined"] = reasons
    return scores


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def class_scores(labels: Bools, gold: Gold, scheme: Scheme) -> dict[str, dict[str, float | None]]:
    """From [items, classes] labels, return each class's precision, recall, F1 and support. An undefined one is None."""
    by_class = {}
    for name, given, is_gold in zip(scheme.classes, labels[gold.has_hard].T, gold.hard[gold.has_hard].T, strict=True):
        right = np.sum(given & is_gold)
        support = int(is_gold.sum())
        by_class[name] = {
            "precision": _ratio(right, given.sum()),
            "recall": _ratio(right, support),
            "f1": _ratio(2 * right, support + given.sum()) if support else None,
            "support": support,
        }
    return by_class


def review_curve(labels: Bools, disagreement: Floats, gold: Gold) -> list[dict[str, float | None]]:
    """Measure what is gained by sending the posts most likely to split the panel to a person.

    `labels` and `disagreement` are as in `Answers`.

    Returns:
        A point for each of REVIEWED_SHARES: that share as `sent`, the `accuracy_of_rest`, and as `split_among_sent`
        the share of the sent posts whose panel was not unanimous. A figure without any posts is None.
    """
    order = np.argsort(-disagreement, kind="stable")
    order = order[gold.voters[order] > 0]
    is_right = (labels == gold.hard).all(axis=1)
    curve = []
    for share in REVIEWED_SHARES:
        sent, rest = np.split(order, [round(share * len(order))])
        rest = rest[gold.has_hard[rest]]
        accuracy = _ratio(is_right[rest].sum(), len(rest))
        split = _ratio(int(np.sum(gold.difficulty[sent] > 0)), len(sent))
        curve.append({"sent": share, "accuracy_of_rest": accuracy, "split_among_sent": split})
    return curve


def score_task(
    answers: Answers, gold: Gold, scheme: Scheme, languages: Sequence[str] = (), outside: Floats | float = 0.0
) -> Scores:
    """Return the `overall_scores`, and those by language, difficulty and class. `languages` has one for each item."""
    statistics = statistics_of(gold, scheme)
    scores = overall_scores(answers, gold, scheme, statistics, outside)
    scores["per_language"] = {}
    for language in sorted(set(languages) - {""}):
        rows = (np.array(languages) == language) & (gold.voters > 0)
        if rows.any():
            scores["per_language"][language] = overall_scores(answers.take(rows), gold.take(rows), scheme)
    scores["per_difficulty"] = {}
    for index, level in enumerate(DIFFICULTIES):
        rows = gold.difficulty == index
        if rows.any() and gold.voters.max() > 1:  # with one vote each, difficulty says nothing
            scores["per_difficulty"][level] = overall_scores(answers.take(rows), gold.take(rows), scheme, statistics)
    if answers.labels is not None:
        scores["per_class"] = class_scores(answers.labels, gold, scheme)
        if answers.disagreement is not None:
            scores["review"] = review_curve(answers.labels, answers.disagreement, gold)
    warning = statistics.soft.underflow_warning(scheme) if answers.shares is not None else None
    scores["warnings"] = [warning] if warning else []
    return scores
