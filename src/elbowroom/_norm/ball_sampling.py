"""Uniform points in the unit lp ball, for any p and any dimension."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from elbowroom._arrays import Array, Device, FloatArray, namespace
from elbowroom._norm.norm import Norm

# Normal values beyond the table's reach have probability 4e-33; its steps keep float32's precision.
_REACH, _STEPS = 12.0, 2**13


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
    values, rises = map(device.put, _quantile_table(norm.p))

    def to_ball(z: Array) -> Array:
        xp = namespace(z)
        position = xp.clip(xp.abs(z[:, :-2]) * (_STEPS / _REACH), None, _STEPS - 1)
        whole = xp.floor(position)
        index = xp.astype(whole, xp.int64)
        size = values.take(index) + (position - whole) * rises.take(index)
        y = xp.copysign(size, z[:, :-2])
        if norm.p == math.inf:
            return y
        powers = xp.exp(min(norm.p, 1e30) * xp.log(size + 1e-30))
        total = xp.sum(powers, axis=1) + xp.vecdot(z[:, -2:], z[:, -2:]) / 2
        return y / (total ** (1 / norm.p))[:, None]

    return to_ball


@lru_cache(maxsize=16)
def _quantile_table(p: float) -> tuple[Array, Array]:
    """|Y| at evenly spaced |z| of equal tail probability, and the rise from each entry to the next."""
    z = np.linspace(0, _REACH, _STEPS + 1) / math.sqrt(2)
    size = special.erf(z) * math.gamma(1 + 1 / p)
    if p < math.inf:
        # Where |Y|^p underflows the density is flat, and the line above is exact.
        powers = special.gammainccinv(1 / p, special.erfc(z))
        size = np.where(powers > 1e-12, powers ** (1 / p), size)
    return size[:-1].astype(np.float32), np.diff(size).astype(np.float32)
