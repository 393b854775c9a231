"""Algorithm 1's directions: signed powers of principal components, and the coordinate axes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import Array, FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._norm import Norm

# A candidate is the signed `power` of component number `source`. The limit of such powers is an axis, so a
# power of inf marks one, and `source` is then its feature.
CANDIDATE = np.dtype([("source", np.int64), ("power", np.float64)])
Candidates = NDArray[np.void]

_POWERS = (1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64)
_FEW = 8  # a direction with no more weights than this is applied without a matrix product
_WIDE = 128  # features, up to which a matrix product is quicker even so
_NEGLIGIBLE = 1e-4  # a weight this share of the largest does not keep a direction from counting as sparse
_LOG_UNDERFLOW = -20  # smaller weights become 0, as subnormal numbers slow a matrix product severely
_FINER = 1.1 ** np.array([-3, -2, -1, 1, 2, 3])  # factors that nearly fill the gaps between `_POWERS`


def signed_power(v: Array, power: Array) -> Array:
    """sign(v) (|v| / max|v|)^s along the last axis: equation C.1 up to its length, without underflow.

    >>> signed_power(np.array([0.6, -0.8]), 2).round(4).tolist()
    [0.5625, -1.0]
    """
    xp = namespace(v)
    size = xp.abs(v)
    size = size / xp.max(size, axis=-1, keepdims=True)
    exponent = power * xp.log(size + 1e-30)
    powers = xp.exp(xp.maximum(exponent, like(_LOG_UNDERFLOW, v)))
    return xp.where(exponent > _LOG_UNDERFLOW, xp.sign(v) * powers, 0)


def pairs(sources: IntArray, powers: FloatArray) -> Candidates:
    """Every source with every power."""
    result = np.empty((len(sources), len(powers)), CANDIDATE)
    result["source"], result["power"] = sources[:, None], powers
    return result.ravel()


class Directions:
    """Builds candidates' weights, a batch at a time, from components shaped (components, features).

    There are a dozen candidates for each feature, too many to hold as vectors. A high power leaves few
    weights that matter, so each component's largest entries are kept apart, and such a candidate reads
    only those features.
    """

    def __init__(self, components: Array, norm: Norm) -> None:
        self.components = components
        self.norm = norm
        host = to_numpy(components)
        self.count, self.width = host.shape
        few = min(_FEW, self.width - 1)
        columns = np.stack([np.argpartition(-np.abs(v), few)[: few + 1].copy() for v in host])
        order = np.argsort(-np.abs(np.take_along_axis(host, columns, 1)), axis=1, kind="stable")
        self._columns = np.take_along_axis(columns, order, 1)
        self._largest = np.take_along_axis(host, self._columns, 1)

    def grid(self) -> Candidates:
        """Coarse powers of every component, without those that are just an axis, and then every axis."""
        # Of all w with ||w||_q = 1, the power p - 1 reaches furthest along a component, as it makes
        # Hoelder's inequality an equality.
        powers = pairs(np.arange(self.count), np.unique([*_POWERS, min(self.norm.p - 1, _POWERS[-1])]))
        axes = pairs(np.arange(self.width), np.array([np.inf]))
        return np.concatenate([powers[self.n_stored_weights(powers) > 1], axes])

    def around(self, best: Candidates) -> Candidates:
        """Fractional powers between these candidates and their neighbours on the grid."""
        near = np.repeat(best[np.isfinite(best["power"])], len(_FINER))
        near["power"] *= np.resize(_FINER, len(near))
        return near

    def n_stored_weights(self, candidates: Candidates) -> IntArray:
        """How each candidate is applied: as one feature, through `_FEW` weights, or as a dense vector."""
        axis = np.isinf(candidates["power"])
        largest = np.abs(self._largest[np.where(axis, 0, candidates["source"])])
        kept = ((largest / largest[:, :1]) ** candidates["power"][:, None] > _NEGLIGIBLE).sum(axis=1)
        sparse = (kept <= _FEW) & (self.width > _WIDE)
        return np.where(axis | (kept == 1), 1, np.where(sparse, _FEW, self.width))

    def projection(self, batch: Candidates) -> Callable[[Array], Array]:
        """rows -> w.x / ||w||_q, shaped (candidates, rows), for candidates that are stored alike."""
        columns, weights = self._weights(batch)
        return partial(_project, columns, weights / self.norm.dual.length(weights)[:, None])

    def vector(self, candidate: Candidates) -> FloatArray:
        """The weights of a batch of one, on the host."""
        columns, weights = self._weights(candidate)
        result = np.zeros(self.width)
        result[slice(None) if columns is None else to_numpy(columns)[0]] = to_numpy(weights)[0]
        return result

    def _weights(self, batch: Candidates) -> tuple[Array | None, Array]:
        """The features that each candidate reads, or None for all, and its weights on them."""
        v = self.components
        integer = namespace(v).int64
        source = batch["source"].copy()
        power = like(batch["power"][:, None].copy(), v)
        n_stored = self.n_stored_weights(batch[:1])[0]
        if n_stored == 1:
            axis = np.isinf(batch["power"])
            columns = np.where(axis, source, self._columns[np.where(axis, 0, source), 0])
            return like(columns[:, None], v, integer), like(np.ones((len(batch), 1)), v)
        if n_stored == self.width:
            return None, signed_power(v[like(source, v, integer)], power)
        largest = like(self._largest[source, :_FEW], v)
        return like(self._columns[source, :_FEW], v, integer), signed_power(largest, power)


def _project(columns: Array | None, weights: Array, x: Array) -> Array:
    if columns is None:
        return weights @ x.T
    result = x.T[columns[:, 0]] * weights[:, :1]
    for j in range(1, columns.shape[1]):
        result += x.T[columns[:, j]] * weights[:, j : j + 1]
    return result
