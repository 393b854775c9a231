"""Distances from many rows to a few centres, and their gradients with respect to the centres."""

from elbowroom._arrays import Array, namespace
from elbowroom._norm.norm import Norm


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
