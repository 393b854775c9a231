"""A model's weights or trees, moved into the data's units and checked against the model itself."""

from dataclasses import replace

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._models.classifier import Tree
from elbowroom._models.probing.layout import Layout
from elbowroom._models.probing.probed import Head


def linear_in_data_units(scorer: Head, rows: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """(classes, features) weights and intercepts that reproduce the scores on `rows`, if any."""
    found, layout = scorer.runner.backend.linear(), scorer.runner.layout
    if found is None or scorer.reading is None:
        return None
    origin = layout.to_model(np.zeros((1, rows.shape[1]))).ravel()
    weights, intercept = layout.to_data(found[0]), found[1] + found[0] @ origin
    if scorer.reading.threshold is not None and len(weights) == 1:
        weights = np.concatenate([0 * weights, weights])
        intercept = np.array([0.0, intercept[0] - scorer.reading.threshold])
    scores = scorer.scores(rows)
    if scores.shape[1] != len(weights):
        return None
    rounding = 1e-4 * (np.abs(rows) @ np.abs(weights).T + np.abs(intercept))
    return (weights, intercept) if (np.abs(rows @ weights.T + intercept - scores) <= rounding).all() else None


def trees_in_data_units(scorer: Head, rows: FloatArray) -> tuple[Tree, ...] | None:
    """Trees whose summed values give the model's class on `rows`, if any."""
    found, layout = scorer.runner.backend.trees(), scorer.runner.layout
    if not found:
        return None
    trees = tuple(_moved(tree, layout) for tree in found)
    scores, sums = scorer.scores(rows), sum(_leaf_values(tree, rows) for tree in trees)
    if np.shape(sums) != scores.shape:
        return None
    # A row within rounding of a threshold may take the other branch.
    chosen = np.take_along_axis(scores, np.argmax(sums, axis=1)[:, None], axis=1)[:, 0]
    return trees if np.mean(chosen >= scores.max(axis=1) - 1e-6) >= 0.9 else None


def _moved(tree: Tree, layout: Layout) -> Tree:
    feature = tree.feature if layout.order is None else layout.order[tree.feature]
    if layout.gain is None or layout.shift is None:
        return replace(tree, feature=feature)
    return replace(
        tree, feature=feature, threshold=(tree.threshold - layout.shift[feature]) / layout.gain[feature]
    )


def _leaf_values(tree: Tree, rows: FloatArray) -> FloatArray:
    node = np.zeros(len(rows), np.int64)
    while (inner := tree.left[node] >= 0).any():
        goes_left = rows[np.arange(len(rows)), tree.feature[node]] <= tree.threshold[node]
        node = np.where(inner, np.where(goes_left, tree.left[node], tree.right[node]), node)
    return tree.value[node]
