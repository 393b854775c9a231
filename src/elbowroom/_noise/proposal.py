"""Importance sampling: where to draw the normals so that rare flips become common.

The proposal is a mixture of shifted Gaussians, one for each route out of the row's class, and the unshifted
one. Gradients or labels suggest a route's direction; only the flips that were really seen set how far
it is shifted, so a misleading direction is left unused. Weights are exact whatever is learned.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from elbowroom._arrays import Array, FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._noise.normals import Normals
from elbowroom._noise.probe import Probe, unit

_UNSHIFTED = 0.08  # the least share of plain draws, which bounds every weight by its inverse
_MOST_ROUTES = 12
_LEAST_FLIPS = 24  # to learn from


@dataclass(frozen=True, eq=False)
class Proposal:
    """sum_k shares[k] N(lengths[k] directions[k], I), and N(0, I) for the remaining share."""

    n_normals: int
    directions: Array | None = None
    lengths: FloatArray | None = None
    shares: FloatArray | None = None
    shift: float = 0.0  # a typical length
    alignment: float = 0.0  # a typical correlation between a direction and its boundary's normal

    def draw(self, normals: Normals, n: int) -> tuple[Array, FloatArray, FloatArray]:
        """Normals (n, n_normals), their likelihood ratios, and their parts (n, routes) along the routes."""
        z = normals.draw(n, self.n_normals)
        if self.directions is None or self.lengths is None or self.shares is None:
            return z, np.ones(n), np.zeros((n, 0))
        route = np.searchsorted(np.cumsum(self.shares), normals.rng.random(n))
        z += like((route[:, None] == np.arange(len(self.shares))) * self.lengths, z) @ self.directions
        along = to_numpy(z @ self.directions.T).astype(np.float64)
        density = 1 - self.shares.sum() + np.exp(along * self.lengths - self.lengths**2 / 2) @ self.shares
        return z, 1 / density, along

    def worth(self, level: float) -> float:
        """How many plain draws one of these should be worth, for a flat boundary at this probability."""
        second_moment = special.log_ndtr(special.ndtri(level) - self.alignment * self.shift) + self.shift**2
        return level / math.exp(second_moment)


@dataclass(frozen=True, eq=False)
class Flips:
    """The rays that flipped among `n` drawn: normals, likelihood ratios, classes reached and scales."""

    z: Array
    weight: FloatArray
    rival: IntArray
    crossing: FloatArray
    n: int


class Guide:
    """Learns one row's routes, from gradients while they agree with the flips, else from labels."""

    def __init__(self, probe: Probe, gradients: bool) -> None:
        self.probe = probe
        self._reset(gradients)

    def _reset(self, gradients: bool) -> None:
        self.gradients = gradients
        self._rivals: list[int] = []
        self._sums = self.probe.device.put(np.zeros((_MOST_ROUTES, self.probe.n_normals), np.float32))
        self._directions = self._sums[:0]
        # For each route: the effective flips seen, and the sum of their alignments.
        self._seen, self._aligned = np.zeros(_MOST_ROUTES), np.zeros(_MOST_ROUTES)

    def observe(self, z: Array, along: FloatArray, codes: IntArray) -> None:
        """Stein's lemma: E[(flip - its mean) z] is the boundary's mean normal, from labels alone."""
        if self.gradients or len(z) < 2 * (along.shape[1] + 2):
            return
        reached, counts = np.unique(codes, return_counts=True)
        new = [
            c for c in reached[np.argsort(-counts)].tolist() if c != self.probe.own and c not in self._rivals
        ]
        self._rivals += new[: _MOST_ROUTES - len(self._rivals)]
        flipped = codes[:, None] == np.array(self._rivals, np.int64)
        flipped, along = flipped - flipped.mean(axis=0), along - along.mean(axis=0)
        # What the known directions explain is added without its sampling noise.
        slope = np.linalg.solve(along.T @ along + np.eye(along.shape[1]), along.T @ flipped)
        self._sums[: len(self._rivals)] += like((flipped - along @ slope).T, z) @ z
        self._sums[: len(self._rivals)] += like(len(z) * slope.T, z) @ self._directions[: len(slope)]

    def learn(self, flips: Flips, radius: float, n_gradients: int) -> None:
        """Update the routes from the flips that happen by `radius`, or else from the nearest ones."""
        reach = max(radius, np.sort(flips.crossing)[:_LEAST_FLIPS][-1])
        near = np.flatnonzero(flips.crossing <= reach)
        z, weight, rival = flips.z[self.probe.device.put(near)], flips.weight[near], flips.rival[near]
        if self.gradients and n_gradients > 0:
            chosen = np.sort(_one_of_each_first(rival)[:n_gradients])
            slopes = self.probe.slopes(
                z[self.probe.device.put(chosen)], flips.crossing[near][chosen], rival[chosen]
            )
            self._add_slopes(slopes, rival[chosen])
        latest = unit(self._sums[: len(self._rivals)])
        # Directions learned from these very labels would flatter themselves.
        self._score(latest if self.gradients else self._directions, z, weight, rival, flips.n)
        self._directions = latest
        seen = self._seen.sum()
        if self.gradients and (not self._rivals or (seen > 8 and self._aligned.sum() < 0.3 * seen)):
            self._reset(gradients=False)

    def _add_slopes(self, slopes: Array, rivals: IntArray) -> None:
        """Join each gradient to its rival's nearest route, or open a route where none points its way."""
        k, n = len(self._rivals), len(rivals)
        basis = namespace(slopes).concat([self._sums[:k], slopes])
        gram = to_numpy(basis @ basis.T).astype(np.float64)
        members = np.eye(_MOST_ROUTES, k + n) * (np.arange(k + n) < k)
        for i, rival in enumerate(rivals.tolist(), start=k):
            if gram[i, i] == 0:
                continue
            own = [route for route, known in enumerate(self._rivals) if known == rival]
            cosines = [members[r] @ gram[i] / math.sqrt(members[r] @ gram @ members[r]) for r in own]
            if max(cosines, default=0) > 0.02:
                members[own[int(np.argmax(cosines))], i] = 1
            elif len(self._rivals) < _MOST_ROUTES:
                members[len(self._rivals), i] = 1
                self._rivals.append(rival)
        self._sums = like(members, basis) @ basis

    def _score(self, directions: Array, z: Array, weight: FloatArray, rival: IntArray, n: int) -> None:
        k = len(directions)
        if k == 0:
            return
        along = to_numpy(z @ directions.T).astype(np.float64)
        fits = rival[:, None] == np.array(self._rivals[:k])
        member = fits & (np.where(fits, along, -np.inf).argmax(axis=1)[:, None] == np.arange(k))
        mass, per_weight = weight @ member, weight.sum() / (weight @ weight)
        memory = 0.8 if self.gradients else 0.6
        self._seen *= memory
        self._aligned *= memory
        self._seen[:k] += per_weight * mass
        self._aligned[:k] += per_weight * (weight @ (member * along)) / _depth(mass / n)

    def proposal(self, level: float) -> Proposal:
        """The mixture for flips of probability `level`."""
        k = len(self._directions)
        seen, aligned = self._seen[:k], self._aligned[:k]
        if not seen.any():
            shares, alignment = np.full(k, 1 / max(k, 1)), np.zeros(k)
        else:
            shares = (seen + 0.1) / (seen + 0.1).sum()
            common = aligned.sum() / (seen.sum() + 1)
            alignment = np.clip((aligned + 3 * common * np.sqrt(shares / shares.max())) / (seen + 3), 0, 1)
        # This length gives the least variance for a flat boundary whose normal has that alignment.
        lengths = alignment * _depth(level * shares) / (2 - alignment**2)
        return Proposal(
            self.probe.n_normals,
            self._directions if k else None,
            lengths,
            (1 - _UNSHIFTED) * shares,
            float(shares @ lengths),
            float(shares @ alignment),
        )


def _depth(level: FloatArray) -> FloatArray:
    """E[t | t > z] for a standard normal t with P(t > z) = level; no less than for the level 1/2."""
    level = np.clip(level, 1e-300, 0.5)
    return np.exp(-(special.ndtri(level) ** 2) / 2) / (math.sqrt(2 * math.pi) * level)


def _one_of_each_first(rival: IntArray) -> IntArray:
    """Positions in an order that takes the classes in turn, so that rare ones get a direction too."""
    turn = np.cumsum(rival[:, None] == np.unique(rival), axis=0)[
        np.arange(len(rival)), np.unique_inverse(rival)[1]
    ]
    return np.argsort(turn, kind="stable")
