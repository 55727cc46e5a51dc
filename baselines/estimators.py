"""Classifiers fitted by scikit-learn and xgboost. Each is kept as plain arrays, so that none needs pickle."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import SixvotesError, import_extra
from ..machine import usable_cores
from ..metrics.scheme import Floats, Ints

Arrays = dict[str, NDArray[Any]]
Features = Any  # a sparse matrix of scipy, [posts, words]
_TREE_ROWS = 256  # the posts whose features are made dense at a time


@dataclass(frozen=True)
class Estimator:
    # From features, each post's class (numbered from 0, with none missing) and a seed, to the arrays to store.
    fit: Callable[[Features, Ints, int], Arrays]
    # From those arrays and features, to logits [posts, classes].
    logits: Callable[[Arrays, Features], Floats]


def _fit_linear(module: str, class_name: str, features: Features, classes: Ints, seed: int) -> Arrays:
    model_class = getattr(import_extra(module, "baselines"), class_name)
    model = model_class(random_state=seed, max_iter=2000).fit(features, classes)
    return {"weights": model.coef_, "bias": model.intercept_}


def _linear_logits(arrays: Arrays, features: Features) -> Floats:
    return _with_both_columns(features @ arrays["weights"].T + arrays["bias"])


def _with_both_columns(scores: Floats) -> Floats:
    """Turn [posts, 1] into [posts, 2]. Of two classes, the libraries give only the second one's lead over the first."""
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def _fit_forest(features: Features, classes: Ints, seed: int) -> Arrays:
    """Return the nodes of all trees in one numbering.

    Returns:
        `roots` [trees]; `children` [nodes, 2], which are -1 at a leaf; each node's `feature` and `threshold` [nodes];
        and its `shares` of the classes [nodes, classes].
    """
    forest_class = import_extra("sklearn.ensemble", "baselines").RandomForestClassifier
    forest = forest_class(random_state=seed, n_jobs=usable_cores()).fit(features, classes)
    trees = [member.tree_ for member in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = []
    for tree, root in zip(trees, roots, strict=True):
        own_numbers = np.column_stack([tree.children_left, tree.children_right])
        children.append(np.where(own_numbers < 0, -1, own_numbers + root))
    arrays = {"roots": roots, "children": np.vstack(children)}
    arrays["feature"] = np.concatenate([tree.feature for tree in trees])
    arrays["threshold"] = np.concatenate([tree.threshold for tree in trees])
    arrays["shares"] = np.vstack([tree.value[:, 0] for tree in trees])
    return arrays


def _forest_logits(arrays: Arrays, features: Features) -> Floats:
    """Walk each post down every tree, and return the log of the leaves' mean shares."""
    children = arrays["children"]
    points_back = (children >= 0) & (children <= np.arange(len(children))[:, None])
    if points_back.any():
        raise SixvotesError("This forest is damaged: a tree has a loop.")
    shares = []
    for start in range(0, features.shape[0], _TREE_ROWS):
        dense = features[start : start + _TREE_ROWS].astype(np.float32).toarray()  # scikit-learn's precision
        nodes = np.tile(arrays["roots"], (len(dense), 1))  # [posts, trees]: where each post stands in each tree
        while (is_inner := children[nodes, 0] >= 0).any():
            rows, _ = np.nonzero(is_inner)
            inner = nodes[is_inner]
            goes_right = dense[rows, arrays["feature"][inner]] > arrays["threshold"][inner]
            nodes[is_inner] = children[inner, goes_right.astype(int)]
        shares.append(arrays["shares"][nodes].mean(axis=1))
    return np.asarray(np.log(np.vstack(shares) + 1e-3))  # so that no class is impossible


def _fit_boosting(features: Features, classes: Ints, seed: int) -> Arrays:
    model = import_extra("xgboost", "baselines").XGBClassifier(random_state=seed, n_jobs=usable_cores())
    booster = model.fit(features, classes).get_booster()
    return {"booster": np.frombuffer(booster.save_raw("ubj"), np.uint8)}


def _boosting_logits(arrays: Arrays, features: Features) -> Floats:
    booster = import_extra("xgboost", "baselines").Booster(model_file=bytearray(arrays["booster"]))
    margins = booster.inplace_predict(features, predict_type="margin")
    return _with_both_columns(margins.reshape(features.shape[0], -1))


ESTIMATORS = {
    "svm": Estimator(partial(_fit_linear, "sklearn.svm", "LinearSVC"), _linear_logits),
    "logistic_regression": Estimator(
        partial(_fit_linear, "sklearn.linear_model", "LogisticRegression"), _linear_logits
    ),
    "random_forest": Estimator(_fit_forest, _forest_logits),
    "xgboost": Estimator(_fit_boosting, _boosting_logits),
}
