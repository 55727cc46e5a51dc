"""ICM-Hard as an `evaluate` module; icm_hard.md is its card."""

import json
from typing import Any

import evaluate

# `evaluate` copies only the siblings that are named here, so those needed indirectly are named too.
from .checks import hard_matrix
from .evaluate_inputs import LabelInputs, checked, find_scheme
from .icm import Scores, icm_hard
from .scheme import Scheme

DESCRIPTION = "The Information Contrast Measure for hard labels, EXIST's official metric, and its normalised form."
INPUTS = """
Args:
    predictions, references: one label per item, or one list of labels.
    labels: all labels of the task, if the references may lack some.
    hierarchy: {"YES": [its labels], "NO": []}. EXIST's labels bring their own; {} turns that off.
Returns:
    icm_hard, icm_hard_norm. One that is undefined is None, with its reason under `undefined`.
"""


def _as_labels(value: object) -> object:
    """Turn class numbers into labels. A float stays a float, and is refused later."""
    if isinstance(value, list):
        return list(map(_as_labels, value))
    return str(value) if type(value) is int else value


class IcmHard(LabelInputs, evaluate.Metric):  # type: ignore[misc]
    def _info(self) -> evaluate.MetricInfo:
        return self.describe(DESCRIPTION, INPUTS)

    def _compute(
        self,
        predictions: list[str],
        references: list[str],
        labels: list[str] | None = None,
        hierarchy: dict[str, list[str]] | None = None,
    ) -> dict[str, Any]:
        """Each value arrives as JSON text, from `LabelInputs`. `find_scheme` explains `labels` and `hierarchy`."""
        run = [_as_labels(json.loads(value)) for value in predictions]
        gold = [_as_labels(json.loads(value)) for value in references]
        seen: list[str] = []
        for value in gold:
            seen += map(str, value) if isinstance(value, list) else [str(value)]
        multi_label = any(isinstance(value, list) for value in gold)
        scheme: Scheme = find_scheme(seen, multi_label, labels, hierarchy)
        predicted, true = checked(hard_matrix, scheme, predictions=run, references=gold)
        scores = Scores()
        scores.record_icm("icm_hard", lambda: icm_hard(predicted, true, scheme))
        return dict(scores)
