"""Uniform points in the unit lp ball, for any p and dimension (Barthe, Guedon, Mendelson and Naor 2005)."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from elbowroom._arrays import Array, Device, FloatArray, clip_in_place, namespace
from elbowroom._norm.norm import Norm

# A table is several times as fast as the special functions. Normals beyond its reach have probability
# 4e-33, and its steps round them by under 2e-4.
_REACH = 12.0
_STEPS = 2**16
_CHUNK = 2**15


def sample_ball(norm: Norm, rng: np.random.Generator, n: int, d: int) -> FloatArray:
    """v_i = U_i (G_i / (E + sum_j G_j |U_j|^p))^(1/p), U ~ Uniform(-1, 1), G ~ Gamma(1 + 1/p), E ~ Exp(1).

    Returns (n, d) exact draws. The usual Gamma(1/p)^(1/p) underflows at large p; this form does not.

    >>> bool(Norm(3).length(sample_ball(Norm(3), np.random.default_rng(0), 100, 5)).max() < 1)
    True
    """
    u = rng.uniform(-1, 1, (n, d))
    if norm.p == math.inf:
        return u
    g = rng.standard_gamma(1 + 1 / norm.p, (n, d))
    total = rng.standard_exponential(n) + np.vecdot(g, np.abs(u) ** norm.p)
    return u * (g / total[:, None]) ** (1 / norm.p)


def ball_from_normals(norm: Norm, device: Device) -> Callable[[Array], Array]:
    """The map from (n, d + 2) standard normals to (n, d) uniform points in the ball, in float32.

    v = Y / (E + sum |Y_j|^p)^(1/p), where Y_j has density proportional to exp(-|y|^p) and rises with the
    j-th normal, and the last two normals give E ~ Exp(1). So shifting the normals tilts the ball, and the
    likelihood ratio stays that of two Gaussians.
    """
    if norm.p == 2:
        return lambda z: z[:, :-2] / namespace(z).sqrt(namespace(z).vecdot(z, z))[:, None]
    values, powers = map(device.put, _quantile_tables(norm.p))
    unchecked = {} if device.name else {"mode": "clip"}  # nearly twice as fast as NumPy's default

    def to_ball(z: Array) -> Array:
        xp = namespace(z)
        position = z[:, :-2] * (_STEPS / (2 * _REACH))
        position += _STEPS / 2
        index = xp.astype(clip_in_place(position, 0, _STEPS - 1), xp.int64)
        y = values.take(index, **unchecked)
        if norm.p < math.inf:
            total = xp.sum(powers.take(index, **unchecked), axis=1) + xp.vecdot(z[:, -2:], z[:, -2:]) / 2
            y /= (total ** (1 / norm.p))[:, None]
        return y

    def in_parts(z: Array) -> Array:
        """On the host, the indices of a few rows at a time stay in the cache."""
        points = np.empty((len(z), z.shape[1] - 2), np.float32)
        step = max(1, _CHUNK // z.shape[1])
        for start in range(0, len(z), step):
            points[start : start + step] = to_ball(z[start : start + step])
        return points

    return to_ball if device.name else in_parts


@lru_cache(maxsize=16)
def _quantile_tables(p: float) -> tuple[Array, Array]:
    """Y and |Y|^p at the middles of equal steps of z, for Y and z of equal tail probability."""
    z = (np.arange(_STEPS // 2) + 0.5) * 2 * _REACH / _STEPS / math.sqrt(2)
    size = special.erf(z) * math.gamma(1 + 1 / p)
    if p < math.inf:
        # Where |Y|^p underflows the density is flat, and the line above is exact.
        powers = special.gammainccinv(1 / p, special.erfc(z))
        size = np.where(powers > 1e-12, powers ** (1 / p), size)
    y = np.concatenate([-size[::-1], size])
    return y.astype(np.float32), (np.abs(y) ** p).astype(np.float32)
