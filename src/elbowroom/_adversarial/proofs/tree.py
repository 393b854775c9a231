"""Exact distances for one decision tree: the nearest leaf of another class."""

import numpy as np

from elbowroom._adversarial.problem import Problem
from elbowroom._arrays import FloatArray, IntArray, to_numpy
from elbowroom._models import Tree


def solve_tree(problem: Problem) -> None:
    """min over leaves of another class of the distance to the leaf's box, which is a clip for every p."""
    (x, threat), (tree,) = problem.on_host(), problem.model.trees
    classes, features, low, high = _leaves(tree)
    distance, nearest = np.full(len(x), np.inf), np.zeros(len(x), int)
    for row, wanted in enumerate(threat.succeeded(classes[None])):
        values, lower, upper = (v[features] for v in (x[row], *threat.limits(x[row])))
        lengths = threat.length(np.clip(values, low, high) - values)
        lengths[~(wanted & ((low < upper) & (high >= lower)).all(axis=1))] = np.inf
        nearest[row], distance[row] = lengths.argmin(), lengths.min()
    problem.prove(distance, exact=True)

    # A box is open below, and the tree compares in float32, so the point goes a few roundings inside.
    for depth in 2.0**-24 * 2.0 ** np.arange(14):
        chosen = np.flatnonzero(np.isfinite(distance) & np.isinf(to_numpy(problem.upper)))
        if len(chosen) == 0:
            break
        points = x[chosen]
        for point, leaf in zip(points, nearest[chosen], strict=True):
            used = np.isfinite(low[leaf]) | np.isfinite(high[leaf])
            columns, a, b = features[leaf, used], low[leaf, used], high[leaf, used]
            size = np.abs(np.clip(point[columns], a, b)) + np.abs(point[columns])
            inset = np.minimum(depth * np.maximum(size, 1e-30), (b - a) / 2)
            point[columns] = np.clip(point[columns], a + inset, b - inset)
        problem.try_points(chosen, points, axis_normals(points - x[chosen]))


def axis_normals(steps: FloatArray) -> FloatArray:
    """A step along one feature meets a face of a box. Any other meets an edge, which has no normal."""
    return np.sign(steps) * (np.count_nonzero(steps, axis=1) == 1)[:, None]


def _leaves(tree: Tree) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
    """Each leaf's class, and its box as (leaves, depth) features with low < value <= high."""
    leaves, boxes = [], []
    pending: list[tuple[int, dict[int, tuple[float, float]]]] = [(0, {})]
    while pending:
        node, box = pending.pop()
        if tree.left[node] < 0:
            leaves.append(node)
            boxes.append(box)
            continue
        feature, threshold = int(tree.feature[node]), float(tree.threshold[node])
        a, b = box.get(feature, (-np.inf, np.inf))
        if a < threshold:
            pending.append((tree.left[node], box | {feature: (a, min(b, threshold))}))
        if threshold < b:
            pending.append((tree.right[node], box | {feature: (max(a, threshold), b)}))
    features = np.zeros((len(boxes), max(1, *map(len, boxes))), np.int64)
    limits = np.tile([-np.inf, np.inf], (*features.shape, 1))
    for k, box in enumerate(boxes):
        features[k, : len(box)], limits[k, : len(box)] = list(box), np.reshape(list(box.values()), (-1, 2))
    return tree.value[leaves].argmax(axis=1), features, limits[..., 0], limits[..., 1]
