"""The trees of scikit-learn's own estimators."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._models.trees.ensemble import Ensemble
from elbowroom._models.trees.source import Tree, UnreadableError, in_float32, join


def is_tree_model(estimator: Any) -> bool:
    return _reader(estimator) is not None


def trees_of(estimator: Any) -> Ensemble | None:
    """The trees whose values add up to the estimator's scores, or None for other models."""
    read = _reader(estimator)
    return None if read is None else read(estimator)


def _reader(estimator: Any) -> Callable[[Any], Ensemble] | None:
    readers: dict[str, Callable[[Any], Ensemble]] = {
        "BaseDecisionTree": lambda tree: _forest([tree]),
        "BaseForest": lambda forest: _forest(forest.estimators_),
        "BaseGradientBoosting": _gradient_boosting,
        "BaseHistGradientBoosting": _histogram_boosting,
    }
    return next(
        (readers[kind.__name__] for kind in type(estimator).__mro__ if kind.__name__ in readers), None
    )


def _tree(tree: Any, value: Any, column: int = 0) -> Tree:
    left, right, threshold = tree.children_left, tree.children_right, in_float32(tree.threshold)
    return Tree(left, right, tree.feature, threshold, tree.missing_go_to_left, value, column)


def _forest(members: list[Any]) -> Ensemble:
    """A leaf holds the classes' shares, or a regressor's values. With several labels, each one's share."""
    fitted = [member.tree_ for member in members]
    votes = [tree.value[:, 0] if tree.n_outputs == 1 else tree.value[..., -1] for tree in fitted]
    trees = [_tree(tree, vote / len(fitted)) for tree, vote in zip(fitted, votes, strict=True)]
    return replace(join(trees, votes[0].shape[1]), whole=(np.concatenate(votes) % 1 == 0).all(axis=1))


def _gradient_boosting(estimator: Any) -> Ensemble:
    if estimator.init not in (None, "zero"):
        raise UnreadableError("it starts from another model's predictions")
    trees = [
        _tree(member.tree_, estimator.learning_rate * member.tree_.value[:, 0, 0], column)
        for (_, column), member in np.ndenumerate(estimator.estimators_)
    ]
    return join(trees, estimator.estimators_.shape[1])


def _histogram_boosting(estimator: Any) -> Ensemble:
    """Categories are numbered by the estimator's own encoder, which makes unknown ones missing."""
    trees = []
    for stage in estimator._predictors:
        for column, member in enumerate(stage):
            n = member.nodes
            left, right = (np.where(n["is_leaf"], -1, n[side].astype(np.int64)) for side in ("left", "right"))
            split = n["feature_idx"], n["num_threshold"], n["missing_go_to_left"]
            trees.append(Tree(left, right, *split, n["value"], column))
            for node in np.flatnonzero(n["is_categorical"] & (left >= 0)).tolist():
                bits = member.raw_left_cat_bitsets[n["bitset_idx"][node]].view(np.uint8)
                codes = np.flatnonzero(np.unpackbits(bits, bitorder="little"))
                trees[-1].sets[node] = [(code - 0.5, code + 0.5) for code in codes]
    return join(trees, estimator.n_trees_per_iteration_)
