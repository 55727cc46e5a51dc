"""What the two `evaluate` modules share: how labels get in unchanged, and how their task is worked out."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import methodcaller
from typing import Any

import datasets
import evaluate
import numpy as np

from .checks import Faults
from .scheme import Scheme

CITATION = """@inproceedings{amigo-delgado-2022-evaluating,
  title = {Evaluating Extreme Hierarchical Multi-label Classification},
  author = {Amig{\\'o}, Enrique and Delgado, Agust{\\'i}n},
  booktitle = {Proceedings of ACL},
  year = {2022}
}"""
# A copy of configs/tasks/exist.yaml, because `evaluate` runs these files outside the package.
EXIST_SCHEMES = (
    Scheme(("NO", "YES")),
    Scheme(("NO", "DIRECT", "REPORTED", "JUDGEMENTAL"), hierarchical=True),
    Scheme(
        (
            *("NO", "IDEOLOGICAL-INEQUALITY", "STEREOTYPING-DOMINANCE", "OBJECTIFICATION"),
            *("SEXUAL-VIOLENCE", "MISOGYNY-NON-SEXUAL-VIOLENCE"),
        ),
        multi_label=True,
        hierarchical=True,
    ),
)


def _encoded(values: Iterable[object]) -> list[str]:
    """Write each value as JSON. Arrays and tensors become lists."""
    return [json.dumps(value, default=methodcaller("tolist")) for value in values]


class LabelInputs:
    """Values travel as JSON text, since `evaluate` would cast them to a declared type without a word.

    A mixin and not a Metric, because `evaluate.load` takes the first Metric that it finds in a module.
    """

    def describe(self, description: str, inputs: str) -> evaluate.MetricInfo:
        features = datasets.Features({"predictions": datasets.Value("string"), "references": datasets.Value("string")})
        return evaluate.MetricInfo(description, CITATION, features, inputs)

    def add_batch(self, *, predictions: Any = None, references: Any = None) -> None:
        """Add several items' predictions and references."""
        if predictions is None or references is None or len(predictions) != len(references) or not len(references):
            raise ValueError("Give one prediction for each reference, and at least one.")
        evaluate.Metric.add_batch(self, predictions=_encoded(predictions), references=_encoded(references))

    def add(
        self, *, prediction: Any = None, reference: Any = None, predictions: Any = None, references: Any = None
    ) -> None:
        """Add one item's prediction and reference. As in `evaluate`, their keywords may be singular or plural."""
        prediction = predictions if prediction is None else prediction
        reference = references if reference is None else reference
        self.add_batch(predictions=[prediction], references=[reference])


def _scheme_of_hierarchy(hierarchy: Mapping[str, Sequence[str]], multi_label: bool) -> Scheme:
    families = [children for children in hierarchy.values() if children]
    leaves = [label for label, children in hierarchy.items() if not children]
    if len(families) != 1 or len(leaves) != 1:
        raise ValueError('`hierarchy` must look like {"YES": [its labels], "NO": []}.')
    return Scheme((leaves[0], *families[0]), multi_label, hierarchical=True)


def find_scheme(
    seen: Sequence[str], multi_label: bool, labels: Sequence[str] | None, hierarchy: Mapping[str, Sequence[str]] | None
) -> Scheme:
    """Work out the task from the labels that are `seen` in the references, and the user's `labels` and `hierarchy`.

    EXIST's labels bring their hierarchy, which the official scorer would silently do without.
    """
    if hierarchy:
        return _scheme_of_hierarchy(hierarchy, multi_label)
    classes = tuple(map(str, labels)) if labels else tuple(sorted(set(seen)))
    for known in EXIST_SCHEMES:
        if set(classes) <= set(known.classes):
            kept = tuple(label for label in known.classes if not labels or label in classes or label == "NO")
            return Scheme(kept, known.multi_label or multi_label, known.hierarchical and hierarchy is None)
    return Scheme(classes, multi_label)


def checked(to_matrix: Callable[..., np.ndarray], scheme: Scheme, **sides: Sequence[Any]) -> list[np.ndarray]:
    """Return an [items, classes] matrix for each side, by `hard_matrix` or `soft_matrix`, or raise all their faults."""
    matrices = []
    lines = []
    for side, values in sides.items():
        faults = Faults()
        matrices.append(to_matrix(values, range(len(values)), scheme, faults))
        lines += [f"{side}: {line}" for line in faults.lines()]
    if lines:
        raise ValueError("These cannot be scored (an id is a position, from 0):\n  " + "\n  ".join(lines))
    return matrices
