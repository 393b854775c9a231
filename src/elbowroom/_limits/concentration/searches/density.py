"""Rows in order of density: by the l1 distance to their 50th neighbour (Mahloujifar et al., 2019)."""

import math

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, kth_smallest, to_numpy
from elbowroom._limits.concentration.searches.components import widest
from elbowroom._limits.concentration.searches.task import Task

_NEIGHBOUR = 50
_DIRECTIONS = 64  # in which l2 distances pick the rows whose l1 distance is taken
_SHORTLIST = 2.5  # rows picked for each neighbour; on images the distance then errs by about 1%


def densest_first(task: Task, index: IntArray, references: int) -> IntArray:
    """`index`, which is shuffled, sorted. Neighbours are sought among about `references` of its rows."""
    rows = task.rows
    size = min(len(index), max(_NEIGHBOUR, int(references * task.effort)), rows.fitting(4, 1 / 3))
    rank = min(size, max(3, math.ceil(_NEIGHBOUR * size / len(index))))
    picked = min(size, math.ceil(_SHORTLIST * rank))
    others = to_numpy(rows.load(np.sort(index[:size])))
    some = others[:: max(4, size // 2000)]
    basis = widest(some, min(_DIRECTIONS, *some.shape), np.random.default_rng(task.seed)).T
    mean = some.mean(axis=0) @ basis
    points = others @ basis - mean
    halves = np.vecdot(points, points) / 2

    def sparsity(block: IntArray) -> FloatArray:
        x = to_numpy(rows.load(block))
        near = np.argpartition(halves - (x @ basis - mean) @ points.T, picked - 1, axis=1)[:, :picked]
        lengths = [np.abs(others[column] - x).sum(axis=1) for column in near.T]
        return np.asarray(kth_smallest(np.stack(lengths, axis=1), rank))

    index = np.sort(index)
    step = max(1, min(256, 200_000 // rows.width, rows.memory // (64 * rows.threads * max(size, rows.width))))
    parts = rows.spread(sparsity, [index[i : i + step] for i in range(0, len(index), step)])
    return index[np.argsort(np.concatenate(parts), kind="stable")]
