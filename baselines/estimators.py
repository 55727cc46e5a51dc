"""Classifiers fitted by scikit-learn and xgboost. Each is kept as plain arrays, so that none needs pickle."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..errors import SixvotesError, import_extra
from ..machine import usable_cores
from ..metrics.scheme import Floats, Ints

Arrays = dict[str, Any]
CONSTANTS = ("majority", "minority")
_TREE_ROWS = 256  # made dense at a time


@dataclass(frozen=True)
class Estimator:
    """`fit` takes features, classes from 0 up, and a seed. `logits` gives a column per class."""

    fit: Callable[[Any, Ints, int], Arrays]
    logits: Callable[[Arrays, Any], Floats]


def _fit_linear(module: str, name: str, features: Any, classes: Ints, seed: int) -> Arrays:
    model = getattr(import_extra(module, "baselines"), name)(random_state=seed, max_iter=2000)
    model.fit(features, classes)
    return {"weights": model.coef_, "bias": model.intercept_}


def _linear_logits(arrays: Arrays, features: Any) -> Floats:
    return _two_columns(features @ arrays["weights"].T + arrays["bias"])


def _two_columns(scores: Floats) -> Floats:
    """Add a column of zeros for the first of two classes, since the libraries give only the second one's lead."""
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def _fit_forest(features: Any, classes: Ints, seed: int) -> Arrays:
    forest = import_extra("sklearn.ensemble", "baselines").RandomForestClassifier(
        random_state=seed, n_jobs=usable_cores()
    )
    trees = [member.tree_ for member in forest.fit(features, classes).estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
    renumbered = [np.where(nodes < 0, -1, nodes + root) for nodes, root in zip(children, roots, strict=True)]
    return {
        "roots": roots,
        "children": np.vstack(renumbered),
        "feature": np.concatenate([tree.feature for tree in trees]),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "shares": np.vstack([tree.value[:, 0] for tree in trees]),
    }


def _forest_logits(arrays: Arrays, features: Any) -> Floats:
    children = arrays["children"]
    if ((children >= 0) & (children <= np.arange(len(children))[:, None])).any():
        raise SixvotesError("This forest is damaged: a tree has a loop.")
    shares = []
    for start in range(0, features.shape[0], _TREE_ROWS):
        dense = features[start : start + _TREE_ROWS].astype(np.float32).toarray()  # scikit-learn's precision
        nodes = np.tile(arrays["roots"], (len(dense), 1))
        while (moving := np.nonzero(children[nodes, 0] >= 0))[0].size:
            at = nodes[moving]
            goes_right = dense[moving[0], arrays["feature"][at]] > arrays["threshold"][at]
            nodes[moving] = children[at, goes_right.astype(int)]
        shares.append(arrays["shares"][nodes].mean(axis=1))
    return np.asarray(np.log(np.vstack(shares) + 1e-3))  # so that no vote is impossible


def _fit_boosting(features: Any, classes: Ints, seed: int) -> Arrays:
    model = import_extra("xgboost", "baselines").XGBClassifier(random_state=seed, n_jobs=usable_cores())
    return {"booster": np.frombuffer(model.fit(features, classes).get_booster().save_raw("ubj"), np.uint8)}


def _boosting_logits(arrays: Arrays, features: Any) -> Floats:
    booster = import_extra("xgboost", "baselines").Booster(model_file=bytearray(arrays["booster"]))
    return _two_columns(booster.inplace_predict(features, predict_type="margin").reshape(features.shape[0], -1))


ESTIMATORS = {
    "svm": Estimator(partial(_fit_linear, "sklearn.svm", "LinearSVC"), _linear_logits),
    "logistic_regression": Estimator(
        partial(_fit_linear, "sklearn.linear_model", "LogisticRegression"), _linear_logits
    ),
    "random_forest": Estimator(_fit_forest, _forest_logits),
    "xgboost": Estimator(_fit_boosting, _boosting_logits),
}
