"""ICM and ICM-Soft for two-level hierarchies, equal to the official scorer's.

ICM is the Information Contrast Measure, and the official scorer is EXIST's PyEvALL. The tests hold the two to within
1e-9, so its quirks are kept. `scheme.py` defines hard and soft gold, and the family of classes under YES.

IC is the information of a set of labels, in bits. An answer P to the gold G scores 2 IC(P) + 2 IC(G) - 3 IC(P or G).

- Hard: a class carries -log of the share of gold items that have it. A set carries the sum, less the information of
  YES for each label under YES beyond the first.
- Soft: a share above 0 carries -log of the normal upper tail there, with the class's mean and mean absolute deviation
  in the gold. YES takes its statistics from each item's largest child. The union is the larger share. A set carries the
  sum, less the information that YES has at each child's share but the largest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # which loads its slow parts on first use

from .scheme import Bools, Floats, Scheme


class UndefinedScoreError(ValueError):
    """The official formula has no value on this input; the message says why."""


@dataclass(frozen=True)
class HardStatistics:
    """The bits of information in each class. One more entry, the last, is for YES, which has no column of its own."""

    bits: Floats  # [classes + 1]

    @classmethod
    def of(cls, gold: Bools, scheme: Scheme) -> "HardStatistics":
        """Measure [items, classes] hard golds."""
        under_yes = gold[:, scheme.family].any(axis=1)
        carriers = np.append(gold.sum(axis=0), under_yes.sum())
        return cls(-np.log2(np.maximum(carriers, 1) / max(len(gold), 1)))

    def information(self, labels: Bools, scheme: Scheme) -> Floats:
        """Return the bits in each row of [items, classes] labels. YES counts once, however many children stand."""
        repeats = np.maximum(labels[:, scheme.family].sum(axis=1) - 1, 0)
        return np.asarray(labels @ self.bits[:-1] - repeats * self.bits[-1])


@dataclass(frozen=True)
class SoftStatistics:
    """The mean and the mean absolute deviation of each class's gold share. One more entry, the last, is for YES."""

    mean: Floats  # [classes + 1]
    deviation: Floats  # [classes + 1]
    items: int  # how many were measured, and at least 1

    @classmethod
    def of(cls, gold: Floats, scheme: Scheme) -> "SoftStatistics":
        """Measure [items, classes] soft golds."""
        columns = np.ascontiguousarray(gold.T)
        yes = columns[scheme.family].max(axis=0, initial=0)
        columns = np.vstack([columns, yes])
        items = max(len(gold), 1)
        mean = columns.sum(axis=1) / items
        deviation = np.abs(columns - mean[:, None]).sum(axis=1) / items
        # Rounding in the mean must not pass for spread in a constant column.
        return cls(mean, np.where(deviation < 1e-14, 0, deviation), items)

    def _official_tail(self, shares: Floats, column: int) -> Floats:
        # Written as the official scorer rounds it: a more accurate tail moves the scores.
        spread = self.deviation[column] * np.sqrt(2)
        return np.asarray(1 - 0.5 * (1 + scipy.special.erf((shares - self.mean[column]) / spread)))

    def official_bits(self, shares: Floats, column: int, name: str) -> Floats:
        """Return the bits in each of these shares of one class. The `column` -1 is YES, and `name` is for the error.

        A share of 0 has no bits. Where the tail rounds to 0, the official scorer takes that of one item instead.
        """
        given = shares != 0
        if not given.any():
            return np.zeros_like(shares)
        if self.deviation[column] == 0:
            raise UndefinedScoreError(f"the gold share of {name} is the same in every item")
        tail = self._official_tail(shares, column)
        return np.asarray(-np.log2(np.where(tail > 0, tail, 1 / self.items)) * given)

    def exact_bits(self, shares: Floats) -> Floats:
        """Return [classes + 1, shares] bits from the exact tail. Unlike the official bits, they always increase."""
        # A class that never varied in training is taken to vary in one item.
        deviation = np.where(self.deviation > 0, self.deviation, 1 / self.items)
        z_scores = (shares - self.mean[:, None]) / deviation[:, None]
        return np.asarray(-scipy.special.log_ndtr(-z_scores) / np.log(2) * (shares > 0))

    def underflow_warning(self, scheme: Scheme) -> str | None:
        """Name the classes so rare that the official tail rounds to 0 at or below a share of 1."""
        rare = [
            name
            for column, name in enumerate(scheme.classes)
            if self.deviation[column] > 0 and self._official_tail(np.ones(1), column)[0] == 0
        ]
        if not rare:
            return None
        return (
            f"The official ICM-Soft formula underflows for classes this rare: {', '.join(rare)}. "
            "A high share of one of them can cost less than a lower share."
        )


@dataclass(frozen=True)
class Statistics:
    """The class statistics of one gold. A checkpoint stores those of its training set."""

    hard: HardStatistics
    soft: SoftStatistics

    def to_dict(self) -> dict[str, Any]:
        return {
            "bits": self.hard.bits.tolist(),
            "mean": self.soft.mean.tolist(),
            "deviation": self.soft.deviation.tolist(),
            "items": self.soft.items,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Statistics":
        soft = SoftStatistics(np.array(stored["mean"]), np.array(stored["deviation"]), stored["items"])
        return cls(HardStatistics(np.array(stored["bits"])), soft)


def weighted_mean(values: Floats | Bools, weights: Floats | None) -> Floats:
    """Average a value for each item. With [resamples, items] weights, return a mean for each resample."""
    return np.asarray(values.mean() if weights is None else weights @ values / weights.sum(axis=-1))


def _contrast(predicted: Floats, gold: Floats, union: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """From each item's information, return the mean score, and that of a perfect run."""
    return weighted_mean(2 * predicted + 2 * gold - 3 * union, weights), weighted_mean(gold, weights)


def icm_hard(
    predicted: Bools,
    gold: Bools,
    scheme: Scheme,
    statistics: HardStatistics | None = None,
    weights: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Return the score, and the score of a perfect run.

    Args:
        predicted: [items, classes] An empty row stands for a missing answer.
        gold: [items, classes]
        scheme: The task.
        statistics: By default, those of `gold`.
        weights: [resamples, items] With these, both results have a value for each resample.
    """
    statistics = statistics or HardStatistics.of(gold, scheme)
    of_run = statistics.information(predicted, scheme)
    of_gold = statistics.information(gold, scheme)
    of_union = statistics.information(predicted | gold, scheme)
    return _contrast(of_run, of_gold, of_union, weights)


def icm_soft(
    predicted: Floats,
    gold: Floats,
    scheme: Scheme,
    statistics: SoftStatistics | None = None,
    weights: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Return the score of [items, classes] shares, and that of a perfect run. The arguments are as in `icm_hard`."""
    statistics = statistics or SoftStatistics.of(gold, scheme)
    pairs = np.stack([predicted.T, gold.T], axis=1)  # [classes, 2, items]

    def with_union(pair: Floats, column: int, name: str) -> Floats:
        """From one class's [2, items] shares, return [3, items]: the bits of the run, the gold and their union."""
        bits = statistics.official_bits(pair, column, name)
        return np.vstack([bits, np.where(pair[0] > pair[1], bits[0], bits[1])])

    # [3, items]
    information = sum(with_union(pairs[column], column, name) for column, name in enumerate(scheme.classes))
    if scheme.family.sum() > 1:
        # Each class in the family includes the bits of YES at its own share, but those count only for the largest.
        family = pairs[scheme.family]
        information += with_union(family.max(axis=0), -1, "YES")
        information -= sum(with_union(pair, -1, "YES") for pair in family)
    of_run, of_gold, of_union = np.asarray(information)
    return _contrast(of_run, of_gold, of_union, weights)


class Scores(dict[str, Any]):
    """Metric values by name: a number, or a list with one for each resample.

    A metric that has no value is None. The key `undefined` then maps its name to the reason.
    """

    def leave_undefined(self, names: Sequence[str], reason: str) -> None:
        self.update(dict.fromkeys(names))
        self.setdefault("undefined", {}).update(dict.fromkeys(names, reason))

    def record_icm(self, name: str, compute: Callable[[], tuple[Floats, Floats]]) -> None:
        """Record an ICM and its normalised form. `compute` returns the score, and that of a perfect run."""
        try:
            score, best = compute()
        except UndefinedScoreError as reason:
            self.leave_undefined([name, f"{name}_norm"], str(reason))
            return
        self[name] = score.tolist()
        if best.any():
            self[f"{name}_norm"] = np.maximum(0.0, (score + best) / (2 * best)).tolist()
        else:
            self.leave_undefined([f"{name}_norm"], "every gold item has the same label, so a perfect run scores 0")
