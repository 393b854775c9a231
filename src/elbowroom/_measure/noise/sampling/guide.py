"""Aiming the importance sampling at one row's flips.

Gradients or labels suggest routes, but only flips that were really seen set a route's share and its shift,
so a misleading direction is left unused. Likelihood ratios are exact whatever is learned.
"""

import math

import numpy as np
from scipy import special

from elbowroom._arrays import Array, FloatArray, IntArray
from elbowroom._measure.noise.sampling.oracle import Oracle
from elbowroom._measure.noise.sampling.proposal import Proposal, squared_lengths
from elbowroom._measure.noise.sampling.routes import MOST_ROUTES, Flips, GradientRoutes, LabelRoutes, Routes

_LEAST_PLAIN_SHARE = 0.06
_LEAST_FLIPS = 24  # to learn from
_USELESS_ALIGNMENT = 0.33  # chance alone gives about 0.2
_MEMORY = 0.55  # the weight that earlier stages keep, as the routes change


class Guide:
    """Follows gradients while they agree with the flips, and labels otherwise."""

    def __init__(self, oracle: Oracle) -> None:
        self.oracle = oracle
        self._follow(GradientRoutes(oracle) if oracle.smooth else LabelRoutes(oracle))

    def _follow(self, routes: Routes) -> None:
        self.routes = routes
        # The effective flips seen, and the sum of their alignments. Entry 0 is for flips that no route
        # explains, which a wider Gaussian may reach; the routes follow.
        self._seen, self._aligned = np.zeros((2, 1 + MOST_ROUTES))

    def observe(self, z: Array, codes: IntArray) -> None:
        if isinstance(self.routes, LabelRoutes):
            self.routes.observe(z, codes)

    def learn(self, flips: Flips, radius: float, n_gradients: int) -> None:
        """Update the routes from the flips that happen by `radius`, or else from the nearest ones."""
        reach = max(radius, np.sort(flips.crossing)[:_LEAST_FLIPS][-1])
        near = flips[np.flatnonzero(flips.crossing <= reach)]
        self._score(near, self.routes.update(near, n_gradients))
        seen = self._seen.sum()
        useless = not self.routes.rivals or (seen > 8 and self._aligned.sum() < _USELESS_ALIGNMENT * seen)
        if useless and isinstance(self.routes, GradientRoutes):
            self._follow(LabelRoutes(self.oracle))

    def _score(self, flips: Flips, along: FloatArray) -> None:
        """Give each flip to the route that it lies farthest along, and compare that with a flat boundary."""
        weight, size = flips.weight, self.oracle.n_normals
        outward = _normal_score(squared_lengths(flips.z) / size, size)
        own_routes = np.where(flips.rival[:, None] == np.array(self.routes.rivals), along, -np.inf)
        claims = np.column_stack([outward, own_routes])
        member = claims.argmax(axis=1)[:, None] == np.arange(claims.shape[1])
        mass, reach = weight @ member, weight @ (member * np.column_stack([outward, along]))
        per_weight = weight.sum() / (weight @ weight)
        self._seen *= _MEMORY
        self._aligned *= _MEMORY
        self._seen[: len(mass)] += per_weight * mass
        self._aligned[: len(mass)] += per_weight * reach / _depth(mass / flips.n)

    def proposal(self, level: float) -> Proposal:
        """The mixture for flips of probability `level`."""
        k = len(self.routes.directions)
        if k == 0:
            return Proposal()
        seen, aligned = self._seen[: k + 1], self._aligned[: k + 1]
        shares = (seen + 0.1) / (seen + 0.1).sum()
        # A route with few flips borrows its alignment from the others.
        common = aligned[1:].sum() / (seen[1:].sum() + 1) * np.sqrt(shares / shares.max())
        alignment = np.clip((aligned + 3 * common * (np.arange(k + 1) > 0)) / (seen + 3), 0, 1)
        # This length gives the least variance for a flat boundary whose normal has that alignment.
        lengths = alignment * _depth(level * shares) / (2 - alignment**2)
        # The fewer the flips seen, the more of them may lie on routes that are still unknown.
        plain = _LEAST_PLAIN_SHARE + 2 / (seen.sum() + 4)
        return Proposal(
            directions=self.routes.directions,
            lengths=lengths[1:],
            shares=(1 - plain) * shares,
            spread=(1 + lengths[0] * math.sqrt(2 / (9 * self.oracle.n_normals))) ** 1.5,
            shift=float(shares @ lengths),
            alignment=float(shares @ alignment),
        )


def _depth(level: FloatArray) -> FloatArray:
    """E[t | t > z] for a standard normal t with P(t > z) = level; no less than for the level 1/2."""
    level = np.clip(level, 1e-300, 0.5)
    return np.exp(-(special.ndtri(level) ** 2) / 2) / (math.sqrt(2 * math.pi) * level)


def _normal_score(mean_square: FloatArray, d: int) -> FloatArray:
    """Wilson and Hilferty's map from chi-square / d to a standard normal."""
    variance = 2 / (9 * d)
    return (np.cbrt(mean_square) - 1 + variance) / math.sqrt(variance)
