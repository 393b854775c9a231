"""Learning where a row's flips lie, to aim the importance sampling.

A route is a direction among the normals that leads to one rival class. Gradients or labels suggest it, but
only flips that were really seen set its share and its shift, so a misleading direction is left unused.
Likelihood ratios are exact whatever is learned.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from elbowroom._arrays import Array, FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._noise.probe import Probe, unit
from elbowroom._noise.proposal import Proposal, squared_lengths

_LEAST_PLAIN_SHARE = 0.06
_MOST_ROUTES = 12
_LEAST_FLIPS = 24  # to learn from
_USELESS_ALIGNMENT = 0.33  # chance alone gives about 0.2


@dataclass(frozen=True, eq=False)
class Flips:
    """The rays that flipped among `n` drawn: normals, likelihood ratios, classes reached and scales."""

    z: Array
    weight: FloatArray
    rival: IntArray
    crossing: FloatArray
    n: int


class Guide:
    """Learns one row's routes: from gradients while they agree with the flips, else from labels."""

    def __init__(self, probe: Probe, gradients: bool) -> None:
        self.probe = probe
        self._reset(gradients)

    def _reset(self, gradients: bool) -> None:
        self.gradients = gradients
        self._rivals: list[int] = []
        self._sums = self.probe.device.put(np.zeros((_MOST_ROUTES, self.probe.n_normals), np.float32))
        self._directions = self._sums[:0]
        # The effective flips seen, and the sum of their alignments. Entry 0 is for flips that no route
        # explains, which a wider Gaussian may reach; the routes follow.
        self._seen, self._aligned = np.zeros((2, 1 + _MOST_ROUTES))

    def observe(self, z: Array, along: FloatArray, codes: IntArray) -> None:
        """Stein's lemma: E[(flip - its mean) z] is the boundary's mean normal, from labels alone."""
        if self.gradients or len(z) < 2 * (along.shape[1] + 2):
            return
        reached, counts = np.unique(codes, return_counts=True)
        new = [c for c in reached[np.argsort(-counts)].tolist() if c not in (self.probe.own, *self._rivals)]
        self._rivals += new[: _MOST_ROUTES - len(self._rivals)]
        flipped = codes[:, None] == np.array(self._rivals, np.int64)
        flipped, along = flipped - flipped.mean(axis=0), along - along.mean(axis=0)
        # What the known directions explain is added without its sampling noise.
        slope = np.linalg.solve(along.T @ along + np.eye(along.shape[1]), along.T @ flipped)
        self._sums[: len(self._rivals)] += like((flipped - along @ slope).T, z) @ z
        self._sums[: len(self._rivals)] += like(len(z) * slope.T, z) @ self._directions[: len(slope)]

    def learn(self, flips: Flips, radius: float, n_gradients: int) -> None:
        """Update the routes from the flips that happen by `radius`, or else from the nearest ones."""
        put = self.probe.device.put
        reach = max(radius, np.sort(flips.crossing)[:_LEAST_FLIPS][-1])
        near = np.flatnonzero(flips.crossing <= reach)
        z, weight, rival = flips.z[put(near)], flips.weight[near], flips.rival[near]
        # A flip is scored against directions that it had no part in, which cannot flatter it.
        along = to_numpy(z @ self._directions.T).astype(np.float64)
        if self.gradients and n_gradients > 0:
            chosen = _heaviest_of_each_class(weight, rival)[:n_gradients]
            slopes = self.probe.slopes(z[put(chosen)], flips.crossing[near][chosen], rival[chosen])
            along = self._add_slopes(slopes, z, chosen, rival)
        self._score(along, squared_lengths(z), weight, rival, flips.n)
        self._directions = unit(self._sums[: len(self._rivals)])
        useless = self._seen.sum() > 8 and self._aligned.sum() < _USELESS_ALIGNMENT * self._seen.sum()
        if self.gradients and (useless or not self._rivals):
            self._reset(gradients=False)

    def _add_slopes(self, slopes: Array, z: Array, chosen: IntArray, rival: IntArray) -> FloatArray:
        """Join each gradient to its rival's nearest route, or open a route where none points its way.

        Returns each flip's part along each route, with its own gradient left out of the route.
        """
        known = len(self._rivals)
        basis = namespace(slopes).concat([self._sums[:known], slopes])
        gram, products = (to_numpy(rows @ basis.T).astype(np.float64) for rows in (basis, z))
        members = np.eye(_MOST_ROUTES, len(gram)) * (np.arange(len(gram)) < known)
        for i, code in enumerate(rival[chosen].tolist(), start=known):
            routes = members[: len(self._rivals)]
            lengths = np.sqrt(np.vecdot(routes @ gram, routes))
            cosines = np.where(np.equal(self._rivals, code), routes @ gram[i] / lengths, 0)
            if cosines.max(initial=0) > 0.02:
                members[cosines.argmax(), i] = 1
            elif gram[i, i] > 0 and len(self._rivals) < _MOST_ROUTES:
                members[len(self._rivals), i] = 1
                self._rivals.append(code)
        self._sums = like(members, basis) @ basis
        routes = members[: len(self._rivals)]
        along = products @ routes.T / np.sqrt(np.vecdot(routes @ gram, routes))
        route, column = np.nonzero(routes[:, known:])
        others = routes[route] - np.eye(len(gram))[known + column]
        lengths = np.sqrt(np.maximum(np.vecdot(others @ gram, others), 1e-12))
        along[chosen[column], route] = np.vecdot(products[chosen[column]], others) / lengths
        return along

    def _score(
        self, along: FloatArray, squares: FloatArray, weight: FloatArray, rival: IntArray, n: int
    ) -> None:
        """Give each flip to the route that it lies farthest along, and compare that with a flat boundary."""
        k = along.shape[1]
        if k == 0:
            return
        outward = _normal_score(squares / self.probe.n_normals, self.probe.n_normals)
        rivalry = np.where(rival[:, None] == np.array(self._rivals[:k]), along, -np.inf)
        # Directions from labels start weak, and would lose their own flips to chance.
        claims = np.column_stack([outward if self.gradients else outward - 10, rivalry])
        member = claims.argmax(axis=1)[:, None] == np.arange(k + 1)
        mass, reach = weight @ member, weight @ (member * np.column_stack([outward, along]))
        per_weight, memory = weight.sum() / (weight @ weight), 0.8 if self.gradients else 0.6
        self._seen *= memory
        self._aligned *= memory
        self._seen[: k + 1] += per_weight * mass
        self._aligned[: k + 1] += per_weight * reach / _depth(mass / n)

    def proposal(self, level: float) -> Proposal:
        """The mixture for flips of probability `level`."""
        k = len(self._directions)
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
            self._directions,
            lengths[1:],
            (1 - plain) * shares,
            (1 + lengths[0] * math.sqrt(2 / (9 * self.probe.n_normals))) ** 1.5,
            float(shares @ lengths),
            float(shares @ alignment),
        )


def _depth(level: FloatArray) -> FloatArray:
    """E[t | t > z] for a standard normal t with P(t > z) = level; no less than for the level 1/2."""
    level = np.clip(level, 1e-300, 0.5)
    return np.exp(-(special.ndtri(level) ** 2) / 2) / (math.sqrt(2 * math.pi) * level)


def _normal_score(mean_square: FloatArray, d: int) -> FloatArray:
    """Wilson and Hilferty's map from chi-square / d to a standard normal."""
    variance = 2 / (9 * d)
    return (np.cbrt(mean_square) - 1 + variance) / math.sqrt(variance)


def _heaviest_of_each_class(weight: FloatArray, rival: IntArray) -> IntArray:
    """Positions in an order that takes the classes in turn, each from the flip least well aimed at."""
    order = np.argsort(-weight, kind="stable")
    classes, position = np.unique_inverse(rival[order])
    turn = np.cumsum(rival[order, None] == classes, axis=0)[np.arange(len(order)), position]
    return order[np.argsort(turn, kind="stable")]
