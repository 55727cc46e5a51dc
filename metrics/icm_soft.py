"""ICM-Soft as an `evaluate` module; icm_soft.md is its card."""

import json
import warnings
from itertools import chain
from typing import Any

import evaluate

# `evaluate` copies only the siblings that are named here, so those needed indirectly are named too.
from .checks import soft_matrix
from .evaluate_inputs import LabelInputs, checked, find_scheme
from .icm import Scores, SoftStatistics, icm_soft
from .scheme import Scheme

DESCRIPTION = "The Information Contrast Measure for vote shares, EXIST's official metric, and its normalised form."
INPUTS = """
Args:
    predictions, references: per item, a dict from every label to its share, or a list in the order of `labels`.
    labels: the names for shares given as lists.
    hierarchy: {"YES": [its labels], "NO": []}. EXIST's labels bring their own; {} turns that off.
    multi_label: whether shares need not sum to 1. By default, as the references show.
Returns:
    icm_soft, icm_soft_norm. One that is undefined is None, with its reason under `undefined`.
"""


def _as_mapping(value: object, labels: list[str] | None) -> object:
    """Name the shares in a list, by `labels` or else by number. Anything else is left for the checks."""
    if isinstance(value, list) and (labels is None or len(labels) == len(value)):
        return dict(zip(map(str, labels or range(len(value))), value, strict=True))
    return value


def _exceeds_one(shares: dict[str, object]) -> bool:
    """Tell whether the shares sum to more than rounding can explain."""
    return bool(sum(share for share in shares.values() if isinstance(share, int | float)) > 1.02)


class IcmSoft(LabelInputs, evaluate.Metric):  # type: ignore[misc]
    def _info(self) -> evaluate.MetricInfo:
        return self.describe(DESCRIPTION, INPUTS)

    def _compute(
        self,
        predictions: list[str],
        references: list[str],
        labels: list[str] | None = None,
        hierarchy: dict[str, list[str]] | None = None,
        multi_label: bool | None = None,
    ) -> dict[str, Any]:
        """Each value arrives as JSON text, from `LabelInputs`. `find_scheme` explains `labels` and `hierarchy`."""
        run = [_as_mapping(json.loads(value), labels) for value in predictions]
        gold = [_as_mapping(json.loads(value), labels) for value in references]
        mappings = [value for value in gold if isinstance(value, dict)]
        seen = list(dict.fromkeys(chain.from_iterable(mappings)))
        if multi_label is None:
            multi_label = len(seen) > 2 and any(map(_exceeds_one, mappings))
        scheme: Scheme = find_scheme(seen, multi_label, labels or seen, hierarchy)
        predicted, true = checked(soft_matrix, scheme, predictions=run, references=gold)
        if warning := SoftStatistics.of(true, scheme).underflow_warning(scheme):
            warnings.warn(warning, stacklevel=2)
        scores = Scores()
        scores.record_icm("icm_soft", lambda: icm_soft(predicted, true, scheme))
        return dict(scores)
