"""Adaptive importance sampling, from a defensive mixture of Gaussians (Hesterberg 1995).

P(flip) = E_q[1(z flips) phi(z) / q(z)], for a proposal q under which flips are common. Gradients or answers
suggest directions, but only flips that were really seen set a direction's share and its shift, so a
misleading one is left unused. The likelihood ratios are exact whatever is learned.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from elbowroom._arrays import Array, FloatArray, namespace, to_numpy
from elbowroom._measure.noise.sampling.directions import (
    MOST_DIRECTIONS,
    Directions,
    Flips,
    GradientDirections,
    SteinDirections,
    projections,
)
from elbowroom._measure.noise.sampling.normals import Normals
from elbowroom._measure.noise.sampling.oracle import Oracle, Outcomes


@dataclass(frozen=True)
class AdaptationSettings:
    """The constants of `Adaptation`.

    Attributes:
        least_plain_share: Of the draws. It bounds every likelihood ratio by its inverse.
        least_flips: To learn from. Where fewer happen by the radius, the nearest beyond it are added.
        judged_flips, useless_alignment: After so many flips, gradients with a lower alignment are given up.
            Chance alone gives about 0.2.
        memory: The weight that earlier stages keep, as the directions change.
        prior_flips: Are added to each direction's count, so that none is starved by chance.
        borrowed_flips: Of the common alignment, are added to each direction's own.
    """

    least_plain_share: float = 0.06
    least_flips: int = 24
    judged_flips: int = 8
    useless_alignment: float = 0.33
    memory: float = 0.55
    prior_flips: float = 0.1
    borrowed_flips: float = 3


ADAPTATION = AdaptationSettings()


@dataclass(frozen=True, eq=False)
class Proposal:
    """q = shares[0] N(0, spread^2 I) + sum_k shares[k + 1] N(lengths[k] directions[k], I) + the rest N(0, I).

    Without directions, all draws are plain.
    """

    directions: Array | None = None
    lengths: FloatArray = field(default_factory=lambda: np.zeros(0))
    shares: FloatArray = field(default_factory=lambda: np.zeros(1))
    spread: float = 1.0
    shift: float = 0.0  # a typical length
    alignment: float = 0.0  # a typical cosine between a direction and its boundary's normal

    def draw(self, normals: Normals, n: int) -> tuple[Array, FloatArray]:
        """Normals (n, size) from q, and their likelihood ratios phi / q."""
        z = normals.draw(n)
        if self.directions is None:
            return z, np.ones(n)
        ends = np.cumsum(normals.rng.multinomial(n, [*self.shares, 0])).tolist()
        z[: ends[0]] *= self.spread
        for k, length in enumerate(self.lengths.tolist()):
            z[ends[k] : ends[k + 1]] += length * self.directions[k]
        log_wide = _squared_lengths(z) * (1 - self.spread**-2) / 2 - normals.size * math.log(self.spread)
        log_shifted = projections(z, self.directions) * self.lengths - self.lengths**2 / 2
        densities = np.exp(np.column_stack([log_wide, log_shifted]))  # of each component, over phi
        return z, 1 / (1 - self.shares.sum() + densities @ self.shares)

    def efficiency(self, level: float) -> float:
        """How many plain draws one of these should be worth, for a flat boundary at this probability."""
        log_second_moment = (
            special.log_ndtr(special.ndtri(level) - self.alignment * self.shift) + self.shift**2
        )
        shifted = self.shares.sum()
        return float(1 - shifted + shifted * level / math.exp(log_second_moment))


class Adaptation:
    """Fits the proposal to one row's flips: by gradients while they agree with them, and else by answers."""

    def __init__(self, oracle: Oracle) -> None:
        self.oracle = oracle
        self._start(GradientDirections(oracle) if oracle.has_gradients else SteinDirections(oracle))

    def _start(self, directions: Directions) -> None:
        self.directions = directions
        # For each component of the mixture: the effective flips seen, and the sum of their alignments.
        # Component 0 is the wide Gaussian, which has the flips that no direction explains.
        self._seen = np.zeros(1 + MOST_DIRECTIONS)
        self._aligned = np.zeros(1 + MOST_DIRECTIONS)

    def observe(self, z: Array, outcomes: Outcomes) -> None:
        if isinstance(self.directions, SteinDirections):
            self.directions.observe(z, outcomes)

    def learn(self, flips: Flips, radius: float, n_gradients: int) -> None:
        """Update the directions from the flips that happen by `radius`, or else from the nearest ones."""
        reach = max(radius, np.sort(flips.crossing)[: ADAPTATION.least_flips][-1])
        near = flips[np.flatnonzero(flips.crossing <= reach)]
        self._credit(near, self.directions.update(near, n_gradients))
        seen = self._seen.sum()
        misleading = (
            seen > ADAPTATION.judged_flips and self._aligned.sum() < ADAPTATION.useless_alignment * seen
        )
        if isinstance(self.directions, GradientDirections) and (misleading or not self.directions.polytopes):
            self._start(SteinDirections(self.oracle))

    def _credit(self, flips: Flips, along: FloatArray) -> None:
        """Give each flip to the component that it lies farthest along.

        A component's alignment is how far its flips lie along it, over how far a flat boundary's would.
        """
        weight = flips.weight
        outward = _normal_score(_squared_lengths(flips.z) / self.oracle.n_normals, self.oracle.n_normals)
        leads_there = flips.polytope[:, None] == np.array(self.directions.polytopes)
        claims = np.column_stack([outward, np.where(leads_there, along, -np.inf)])
        member = claims.argmax(axis=1)[:, None] == np.arange(claims.shape[1])
        mass = weight @ member
        reach = weight @ (member * np.column_stack([outward, along]))
        flips_per_weight = weight.sum() / (weight @ weight)  # Kish's effective sample size, over the weights
        self._seen *= ADAPTATION.memory
        self._aligned *= ADAPTATION.memory
        self._seen[: len(mass)] += flips_per_weight * mass
        self._aligned[: len(mass)] += flips_per_weight * reach / _tail_mean(mass / flips.n)

    def proposal(self, level: float) -> Proposal:
        """The mixture for flips of probability `level`."""
        k = len(self.directions.vectors)
        if k == 0:
            return Proposal()
        seen = self._seen[: k + 1]
        aligned = self._aligned[: k + 1]
        shares = (seen + ADAPTATION.prior_flips) / (seen + ADAPTATION.prior_flips).sum()
        common = np.full(k + 1, aligned[1:].sum() / (seen[1:].sum() + 1))
        if isinstance(self.directions, SteinDirections):  # unlike gradients, these need many flips
            common *= np.sqrt(shares / shares.max())
        common[0] = 0  # the wide Gaussian has no direction to borrow for
        borrowed = ADAPTATION.borrowed_flips
        alignment = np.clip((aligned + borrowed * common) / (seen + borrowed), 0, 1)
        # This length gives the least variance for a flat boundary whose normal has that alignment.
        lengths = alignment * _tail_mean(level * shares) / (2 - alignment**2)
        # The fewer the flips seen, the more of them may lie in directions that are still unknown.
        plain = ADAPTATION.least_plain_share + 2 / (seen.sum() + 4)
        return Proposal(
            directions=self.directions.vectors,
            lengths=lengths[1:],
            shares=(1 - plain) * shares,
            spread=(1 + lengths[0] * math.sqrt(2 / (9 * self.oracle.n_normals))) ** 1.5,
            shift=float(shares @ lengths),
            alignment=float(shares @ alignment),
        )


def _squared_lengths(z: Array) -> FloatArray:
    return to_numpy(namespace(z).vecdot(z, z)).astype(np.float64)


def _tail_mean(level: FloatArray) -> FloatArray:
    """E[t | t > z] for a standard normal t with P(t > z) = level; no less than for the level 1/2."""
    level = np.clip(level, 1e-300, 0.5)
    return np.exp(-(special.ndtri(level) ** 2) / 2) / (math.sqrt(2 * math.pi) * level)


def _normal_score(mean_square: FloatArray, d: int) -> FloatArray:
    """Wilson and Hilferty's (1931) map from chi-square / d to a standard normal."""
    variance = 2 / (9 * d)
    return (np.cbrt(mean_square) - 1 + variance) / math.sqrt(variance)
