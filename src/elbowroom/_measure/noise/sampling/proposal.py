"""Importance sampling: a mixture of Gaussians over the normals, under which rare flips are common."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from elbowroom._arrays import Array, FloatArray, namespace, to_numpy
from elbowroom._measure.noise.sampling.normals import Normals


@dataclass(frozen=True, eq=False)
class Proposal:
    """shares[0] N(0, spread^2 I) + sum_k shares[k + 1] N(lengths[k] directions[k], I) + the rest N(0, I).

    The plain rest bounds every likelihood ratio. Without directions, all draws are plain.
    """

    directions: Array | None = None
    lengths: FloatArray = field(default_factory=lambda: np.zeros(0))
    shares: FloatArray = field(default_factory=lambda: np.zeros(1))
    spread: float = 1.0
    shift: float = 0.0  # a typical length
    alignment: float = 0.0  # a typical cosine between a direction and its boundary's normal

    def draw(self, normals: Normals, n: int) -> tuple[Array, FloatArray]:
        """Normals (n, size) and their likelihood ratios (n,)."""
        z = normals.draw(n)
        if self.directions is None:
            return z, np.ones(n)
        ends = np.cumsum(normals.rng.multinomial(n, [*self.shares, 0])).tolist()
        z[: ends[0]] *= self.spread
        for route, length in enumerate(self.lengths.tolist()):
            z[ends[route] : ends[route + 1]] += length * self.directions[route]
        along = to_numpy(z @ self.directions.T).astype(np.float64)
        wide = squared_lengths(z) * (1 - self.spread**-2) / 2 - normals.size * math.log(self.spread)
        ratios = np.exp(np.column_stack([wide, along * self.lengths - self.lengths**2 / 2]))
        return z, 1 / (1 - self.shares.sum() + ratios @ self.shares)

    def worth(self, level: float) -> float:
        """How many plain draws one of these should be worth, for a flat boundary at this probability."""
        second_moment = special.log_ndtr(special.ndtri(level) - self.alignment * self.shift) + self.shift**2
        shifted = self.shares.sum()
        return float(1 - shifted + shifted * level / math.exp(second_moment))


def squared_lengths(z: Array) -> FloatArray:
    return to_numpy(namespace(z).vecdot(z, z)).astype(np.float64)
