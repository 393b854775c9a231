"""The split thresholds and leaf values of tree models."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._models.classifier import Tree


def trees_of(estimator: Any) -> list[Tree] | None:
    """The trees whose summed values decide the class, or None for other models."""
    kind = type(estimator).__name__
    if kind in ("DecisionTreeClassifier", "ExtraTreeClassifier"):
        return [_voting(estimator.tree_, 1)]
    if kind in ("RandomForestClassifier", "ExtraTreesClassifier"):
        return [_voting(member.tree_, len(estimator.estimators_)) for member in estimator.estimators_]
    readers = {
        "GradientBoostingClassifier": _gradient_boosting,
        "HistGradientBoostingClassifier": _histogram_boosting,
        "XGBClassifier": _xgboost,
        "LGBMClassifier": _lightgbm,
    }
    return readers[kind](estimator) if kind in readers else None


def _tree(left: Any, right: Any, feature: Any, threshold: Any, value: FloatArray) -> Tree:
    left = np.asarray(left, np.int64)
    feature = np.where(left < 0, 0, feature).astype(np.int64)
    return Tree(left, np.asarray(right, np.int64), feature, np.asarray(threshold, np.float64), value)


def _voting(tree: Any, members: int) -> Tree:
    shares = tree.value[:, 0] / tree.value[:, 0].sum(axis=1, keepdims=True)
    return _tree(tree.children_left, tree.children_right, tree.feature, tree.threshold, shares / members)


def _for_class(values: Any, column: int, estimator: Any) -> FloatArray:
    """A boosted tree adds to one class's score; in a binary model, to the second's."""
    n_classes = len(estimator.classes_)
    result = np.zeros((len(values), n_classes))
    result[:, 1 if n_classes == 2 else column % n_classes] = values
    return result


def _with_base(trees: list[Tree], raw_at_zero: Any) -> list[Tree]:
    """Add to the first tree the constant from which boosting started."""
    raw = np.ravel(raw_at_zero)
    base = np.array([0.0, raw[0]]) if raw.size == 1 else raw.astype(np.float64)
    for tree in trees:
        node = 0
        while tree.left[node] >= 0:
            node = tree.left[node] if tree.threshold[node] >= 0 else tree.right[node]
        base -= tree.value[node]
    return [replace(trees[0], value=trees[0].value + base), *trees[1:]]


def _zero_row(estimator: Any) -> Any:
    import pandas as pd

    row = np.zeros((1, estimator.n_features_in_))
    names = getattr(estimator, "feature_names_in_", None)
    return row if names is None else pd.DataFrame(row, columns=names)


def _gradient_boosting(estimator: Any) -> list[Tree] | None:
    if estimator.init not in (None, "zero"):
        return None
    trees = []
    for (_, column), member in np.ndenumerate(estimator.estimators_):
        t = member.tree_
        value = _for_class(estimator.learning_rate * t.value[:, 0, 0], column, estimator)
        trees.append(_tree(t.children_left, t.children_right, t.feature, t.threshold, value))
    return _with_base(trees, estimator.decision_function(_zero_row(estimator)))


def _histogram_boosting(estimator: Any) -> list[Tree] | None:
    if estimator.is_categorical_ is not None:
        return None
    trees = []
    for stage in estimator._predictors:
        for column, member in enumerate(stage):
            n = member.nodes
            left, right = (np.where(n["is_leaf"], -1, n[side].astype(np.int64)) for side in ("left", "right"))
            value = _for_class(n["value"], column, estimator)
            trees.append(_tree(left, right, n["feature_idx"], n["num_threshold"], value))
    return _with_base(trees, estimator.decision_function(_zero_row(estimator)))


def _xgboost(estimator: Any) -> list[Tree] | None:
    booster = estimator.get_booster()
    booster = booster[: booster.best_iteration + 1] if booster.attr("best_iteration") else booster
    saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    if saved["name"] != "gbtree" or any(any(t["split_type"]) for t in saved["model"]["trees"]):
        return None
    trees = []
    for t, column in zip(saved["model"]["trees"], saved["model"]["tree_info"], strict=True):
        # XGBoost goes left strictly below the threshold, and keeps a leaf's value in its place.
        below = np.nextafter(np.array(t["split_conditions"], np.float32), np.float32(-np.inf))
        value = _for_class(t["split_conditions"], column, estimator)
        trees.append(_tree(t["left_children"], t["right_children"], t["split_indices"], below, value))
    return _with_base(trees, estimator.predict(_zero_row(estimator), output_margin=True))


def _lightgbm(estimator: Any) -> list[Tree] | None:
    trees = []
    for column, member in enumerate(estimator.booster_.dump_model()["tree_info"]):
        nodes, left = [member["tree_structure"]], []
        for node in nodes:  # grows as children are met
            if node.get("decision_type", "<=") != "<=" or node.get("leaf_coeff"):
                return None
            left.append(len(nodes) if "left_child" in node else -1)
            nodes += [node[side] for side in ("left_child", "right_child") if side in node]
        feature, threshold, leaf = (
            [node.get(key, 0) for node in nodes] for key in ("split_feature", "threshold", "leaf_value")
        )
        right = [child + 1 if child >= 0 else -1 for child in left]
        trees.append(_tree(left, right, feature, threshold, _for_class(leaf, column, estimator)))
    return trees
