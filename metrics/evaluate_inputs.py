"""What `icm_hard.py` and `icm_soft.py` share as modules of the `evaluate` library: their input, and its task.

`evaluate.load` copies only the siblings that such a module imports itself. So a sibling that is imported here must be
imported in both of those files too.
"""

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
        """Return what a metric's `_info` must. `inputs` is the help text on its arguments."""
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
    """Work out the task from the references and the user's arguments.

    Args:
        seen: The labels that occur in the references.
        multi_label: Whether an item may have several labels. The labels of EXIST's third task always may.
        labels: All the task's labels. With None, they are those seen, or all of the EXIST task that those belong to.
        hierarchy: One of three things. `{"YES": [its labels], "NO": []}` defines the task by itself. With None,
            EXIST's labels get EXIST's hierarchy, and any others none. The empty `{}` asks for a flat task even with
            EXIST's labels, which is how the official scorer treats them if it is given no hierarchy.
    """
    if hierarchy:
        return _scheme_of_hierarchy(hierarchy, multi_label)
    classes = tuple(map(str, labels)) if labels else tuple(sorted(set(seen)))
    for known in EXIST_SCHEMES:
        if set(classes) <= set(known.classes):
            # The classes keep EXIST's order, and NO stays even if `labels` lacks it, since it must stand first.
            kept = tuple(label for label in known.classes if not labels or label in classes or label == "NO")
            return Scheme(kept, known.multi_label or multi_label, known.hierarchical and hierarchy is None)
    return Scheme(classes, multi_label)


def checked(to_matrix: Callable[..., np.ndarray], scheme: Scheme, **sides: Sequence[Any]) -> list[np.ndarray]:
    """Return an [items, classes] matrix for each of `sides`, in order, or raise a ValueError with all their faults.

    `to_matrix` is `hard_matrix` or `soft_matrix`. The keywords of `sides`, such as `predictions`, go into the message.
    """
    matrices = []
    lines = []
    for side, values in sides.items():
        faults = Faults()
        matrices.append(to_matrix(values, range(len(values)), scheme, faults))
        lines += [f"{side}: {line}" for line in faults.lines()]
    if lines:
        raise ValueError("These cannot be scored (an id is a position, from 0):\n  " + "\n  ".join(lines))
    return matrices
