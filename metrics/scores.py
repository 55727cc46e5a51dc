"""Every metric of one run on one task: overall, per language, per difficulty and per class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .classification import accuracy, cross_entropy_per_item, f1_per_class
from .gold import DIFFICULTIES, Gold
from .icm import HardStatistics, Scores, SoftStatistics, Statistics, UndefinedScoreError, icm_hard, icm_soft
from .scheme import Bools, Floats, Ints, Scheme, take_rows

LOWER_IS_BETTER = ("cross_entropy",)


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


def hard_scores(
    labels: Bools,
    gold: Bools,
    scheme: Scheme,
    statistics: HardStatistics | None = None,
    outside: Floats | float = 0.0,
) -> Scores:
    """Score a run's labels. `outside` counts, per class, the run's answers on ids that the gold file lacks."""
    scores = Scores()
    kept = gold @ np.ones(gold.shape[1], dtype=bool)
    if not kept.any():
        scores.leave_undefined(["icm_hard", "icm_hard_norm", "f1_macro"], "no item has a hard gold")
        return scores
    dropped = ~kept @ labels.astype(float) + outside
    labels, gold = labels.compress(kept, axis=0), gold.compress(kept, axis=0)
    scores.record_icm("icm_hard", lambda: icm_hard(labels, gold, scheme, statistics))
    if not scheme.multi_label:
        scores["accuracy"] = accuracy(labels, gold)
    for suffix, extra in (("", 0.0), ("_official", dropped)):
        per_class = f1_per_class(labels, gold, extra)
        scores[f"f1_macro{suffix}"] = float(per_class[~np.isnan(per_class)].mean())
        if scheme.binary and np.isnan(per_class[1]):
            scores.leave_undefined([f"f1_yes{suffix}"], f"no item's hard gold is {scheme.classes[1]}")
        elif scheme.binary:
            scores[f"f1_yes{suffix}"] = float(per_class[1])
    return scores


def soft_scores(
    shares: Floats,
    gold: Floats,
    scheme: Scheme,
    statistics: SoftStatistics | None = None,
    answered: Bools | None = None,
) -> Scores:
    scores = Scores()
    kept = gold @ np.ones(gold.shape[1]) > 0
    if not kept.any():
        scores.leave_undefined(["icm_soft", "icm_soft_norm", "cross_entropy"], "no item has a soft gold")
        return scores
    # A missing answer costs nothing here, as in the official scorer.
    entropy = (cross_entropy_per_item(shares, gold) * (1 if answered is None else answered))[kept].mean()
    scores.record_icm("icm_soft", lambda: icm_soft(shares[kept], gold[kept], scheme, statistics))
    scores["cross_entropy"] = float(entropy)
    return scores


def f1_macro_given_yes(shares: Floats, gold: Bools) -> float:
    """Return macro-F1 of the top child on the items whose gold is under YES, as EDOS scores tasks B and C."""
    positive = gold[:, 1:].any(axis=1)
    if not positive.any():
        raise UndefinedScoreError("no item's hard gold is under YES")
    children = shares[positive, 1:]
    top = np.eye(children.shape[1], dtype=bool)[children.argmax(axis=1)] & children.any(axis=1, keepdims=True)
    return float(np.nanmean(f1_per_class(top, gold[positive, 1:])))


def overall_scores(
    answers: Answers,
    gold: Gold,
    scheme: Scheme,
    statistics: Statistics | None = None,
    outside: Floats | float = 0.0,
) -> Scores:
    scores = Scores()
    parts = []
    if answers.labels is not None:
        parts.append(hard_scores(answers.labels, gold.hard, scheme, statistics.hard if statistics else None, outside))
    if answers.shares is not None:
        shares = answers.shares
        parts.append(soft_scores(shares, gold.soft, scheme, statistics.soft if statistics else None, answers.answered))
        if scheme.hierarchical and not scheme.multi_label:
            parts.append(Scores())
            parts[-1].record("f1_macro_given_yes", lambda: f1_macro_given_yes(shares, gold.hard))
    reasons = {name: why for part in parts for name, why in part.pop("undefined", {}).items()}
    for part in parts:
        scores.update(part)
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
