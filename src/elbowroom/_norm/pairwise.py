"""Distances between many rows: in full, their gradients, and cheap lower bounds that rule out most pairs."""

import math
from itertools import pairwise

import numpy as np
from array_api_compat import is_torch_array
from scipy.spatial.distance import cdist

from elbowroom._arrays import Array, like, namespace
from elbowroom._norm.norm import Norm

_SKETCH_COLUMNS = 32


def is_euclidean(norm: Norm) -> bool:
    """Whether rotations keep distances, which then come from matrix products rather than differences."""
    return norm.p == 2


def has_square_balls(norm: Norm) -> bool:
    """Whether the expansion of a rectangle is a rectangle."""
    return norm.q == 1


def distances(norm: Norm, centres: Array, x: Array) -> Array:
    """||x_i - c_j||_p, shaped (centres, rows).

    Under l2 the result is only accurate for rows that lie near the origin, relative to their distances.

    >>> import numpy as np
    >>> distances(Norm(2), np.zeros((1, 2)), np.array([[3.0, 4.0]])).tolist()
    [[5.0]]
    """
    xp = namespace(x)
    if not is_euclidean(norm):
        if centres.shape[0] > x.shape[0]:
            return xp.stack([norm.length(centres - row) for row in x], axis=1)
        return xp.stack([norm.length(x - centre) for centre in centres])
    result = (-2 * centres) @ x.T
    result += xp.vecdot(x, x)
    result += xp.sum(centres * centres, axis=1)[:, None]
    return xp.sqrt(xp.abs(result))


def distance_gradient(norm: Norm, centres: Array, x: Array, lengths: Array, weights: Array) -> Array:
    """The gradient of sum_ji weights_ji ||x_i - c_j||_p, shaped as `centres`. `lengths` are the distances."""
    xp = namespace(x)
    if not is_euclidean(norm):
        return xp.stack([w @ norm.dual.steepest(c - x) for w, c in zip(weights, centres, strict=True)])
    pull = weights / xp.where(lengths > 0, lengths, 1)
    return xp.sum(pull, axis=1)[:, None] * centres - pull @ x


def euclidean_reach(norm: Norm, reach: float, widest: float, d: int) -> float:
    """The longest l2 length of a vector with ||v||_p <= reach and no entry beyond `widest`.

    For p < 2, ||v||_2^2 <= ||v||_p^p ||v||_inf^(2 - p). For p > 2 it is Hoelder's inequality.

    >>> euclidean_reach(Norm(1), 9.0, 1.0, 100), euclidean_reach(Norm(math.inf), 0.5, 1.0, 100)
    (3.0, 5.0)
    """
    if norm.p >= 2:
        return reach * d ** (1 / 2 - 1 / norm.p)
    return reach ** (norm.p / 2) * min(reach, widest) ** (1 - norm.p / 2)


def sketch_distances(norm: Norm, a: Array, b: Array) -> Array:
    """(len(a), len(b)) lower bounds on ||a_i - b_j||_p from a few columns, exact up to rounding.

    Below p = 2 many small differences add up, so runs of features are summed, which shrinks an l1 distance
    and leaves ||v||_p >= d^(1/p - 1) ||v||_1. Above it a few large ones decide, so the features that vary
    most are compared in l-inf.
    """
    xp, d = namespace(a), a.shape[1]
    runs = np.unique(np.linspace(0, d, _SKETCH_COLUMNS + 1).astype(int))
    if norm.p < 2:
        member = like((np.arange(d)[:, None] >= runs[:-1]) & (np.arange(d)[:, None] < runs[1:]), a)
        return _all_distances(a @ member, b @ member, 1) * d ** (1 / norm.p - 1)
    apart = xp.var(a, axis=0) + xp.var(b, axis=0) + (xp.mean(a, axis=0) - xp.mean(b, axis=0)) ** 2
    # One from each run, since neighbouring pixels say the same.
    columns = xp.stack([int(i) + xp.argmax(apart[i:j]) for i, j in pairwise(runs)])
    return _all_distances(a[:, columns], b[:, columns], math.inf)


def _all_distances(a: Array, b: Array, p: float) -> Array:
    if is_torch_array(a):
        import torch

        return torch.cdist(a, b, p=p)
    return cdist(a, b, "cityblock" if p == 1 else "chebyshev")
