"""Noise radii and flip probabilities of linear models, from their weights. None means: search by queries.

A linear model fails at x + s where normals[l].s >= gaps[l] for some l. For a change of class, half space l
is "class l outscores the row's own". For a regressor, each output has two opposite ones.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize, special

from elbowroom._arrays import BoolArray, Device, FloatArray
from elbowroom._measure.noise.closed_form.rare import RARE, rare_probability
from elbowroom._measure.noise.closed_form.union import union_probability, union_radius
from elbowroom._measure.noise.distributions import Ball, Normal
from elbowroom._measure.noise.sampling.normals import Normals, block_rows
from elbowroom._measure.noise.spec import Finding, NoisyRow
from elbowroom._models import Linear
from elbowroom._norm import Norm
from elbowroom._norm.ball_fourier import FOURIER, fourier_tail
from elbowroom._norm.ball_moments import closed_form_quantile
from elbowroom._results.result import Status
from elbowroom._statistics import quantile_ranks, rank_of, row_generator
from elbowroom.theory.quantile import Quantile, ball_quantile

# Draws that all rows share, and the flips among them that place a radius to a few percent.
_SHARED_DRAWS, _LEAST_SHARED_FLIPS = 2**15, 300
_SAME_GAP = 1e-4  # taking the mean of two such gaps errs by the square of this


@dataclass(frozen=True)
class _HalfSpaces:
    """Those of a row's failure set that its noise can enter."""

    noise: Ball | Normal
    weights: FloatArray  # the model's, in the row's coordinates
    entered: BoolArray  # which of the failure set's polytopes these are
    normals: FloatArray
    gaps: FloatArray

    @staticmethod
    def of(row: NoisyRow) -> "_HalfSpaces | None":
        """None unless the failures are a union of half spaces in the noise."""
        if not isinstance(row.model, Linear) or row.bounds is not None:
            return None
        failure = row.failure.on_host()
        weights = row.slopes(row.model.weights)
        normals = failure.faces(weights)
        if not isinstance(row.noise, Ball | Normal) or normals.shape[1] > 1:
            return None
        scores = row.model.scores(row.given[None])[0]
        gaps = failure.offsets(len(scores)) - failure.faces(scores)
        entered = row.noise.sd_along(normals[:, 0]) > 0
        return _HalfSpaces(row.noise, weights, entered, normals[entered, 0], np.maximum(gaps[entered, 0], 0))

    @property
    def is_one_tail(self) -> bool:
        """Whether P(flip) = len(gaps) P(w.s >= gap): there is one half space, or one and its mirror image."""
        if len(self.gaps) == 2:
            return np.array_equal(self.normals[0], -self.normals[1]) and math.isclose(
                *self.gaps, rel_tol=_SAME_GAP
            )
        return len(self.gaps) == 1

    def whitened(self) -> tuple[FloatArray, FloatArray]:
        """Each boundary's unit normal and distance among the standard normals behind Gaussian noise."""
        assert isinstance(self.noise, Normal)
        whitened = self.noise.whitened(self.normals)
        sd = Norm(2).length(whitened)
        return whitened / sd[:, None], self.gaps / sd


def linear_radius(row: NoisyRow, level: float) -> Finding | None:
    """r = gap / t for one half space, where P(w.v >= t) = level."""
    spaces = _HalfSpaces.of(row)
    if spaces is None:
        return None
    if len(spaces.gaps) == 0:
        return Finding.single(math.inf, Status.NOT_FOUND)
    tail = level / len(spaces.gaps) if spaces.is_one_tail else level
    if tail >= 0.5:
        never = spaces.is_one_tail and spaces.gaps[0] > 0  # symmetric noise enters a half space less often
        return Finding.single(math.inf, Status.NOT_FOUND) if never else None
    if spaces.gaps.min() == 0:
        return Finding.single(0.0)
    if isinstance(spaces.noise, Normal):
        directions, depths = spaces.whitened()
        if spaces.is_one_tail:
            return Finding.single(depths.mean() / -special.ndtri(tail))
        return Finding(*union_radius(directions, depths, level, row.spec), Status.COMPUTED)
    t = _shared_quantile(row, spaces, tail) if spaces.is_one_tail else None
    if t is None:
        return _radius_from_shared_draws(row, spaces, level)
    radius = spaces.gaps.mean() / t.value
    if t.exact:
        return Finding.single(radius)
    return Finding(radius, radius * (1 - FOURIER.error), radius * (1 + FOURIER.error), Status.COMPUTED)


def linear_probability(row: NoisyRow, radius: float) -> Finding | None:
    """P(w.v >= gap / radius) for one half space."""
    spaces = _HalfSpaces.of(row)
    if spaces is None:
        return None
    if len(spaces.gaps) == 0:
        return Finding.single(0.0)
    if isinstance(spaces.noise, Normal):
        directions, depths = spaces.whitened()
        if spaces.is_one_tail:
            return Finding.single(special.ndtr(-depths / radius).sum())
        return Finding(*union_probability(directions, depths, radius, row.spec), Status.COMPUTED)
    if (radius * spaces.noise.norm.dual.length(spaces.normals) <= spaces.gaps).all():
        return Finding.single(0.0)  # the whole ball keeps the prediction
    tail = _ball_tail(row, spaces, spaces.gaps.mean() / radius) if spaces.is_one_tail else None
    if tail is not None:
        sides = len(spaces.gaps)
        return Finding(sides * tail.value, sides * tail.lower, sides * tail.upper, tail.status)
    rng = row_generator(row.spec.run.seed, row.x)
    return rare_probability(spaces.noise, spaces.normals, spaces.gaps / radius, rng, row.spec)


def _shared_quantile(row: NoisyRow, spaces: _HalfSpaces, tail: float) -> Quantile | None:
    """The t with P(w.v >= t) = tail under a ball, where the signs in w make no difference."""
    assert isinstance(spaces.noise, Ball)
    w = np.abs(spaces.normals[0])
    return row.once(("quantile", tail, w.tobytes()), partial(ball_quantile, w, spaces.noise.norm, tail))


def _ball_tail(row: NoisyRow, spaces: _HalfSpaces, t: float) -> Finding | None:
    """P(w.v >= t) from a closed form, or from the Fourier inversion within the range that it serves."""
    assert isinstance(spaces.noise, Ball)
    norm = spaces.noise.norm
    w = np.abs(spaces.normals[0])
    farthest = _shared_quantile(row, spaces, FOURIER.least_probability)
    if farthest is not None and farthest.exact:
        return _closed_form_tail(norm, w, t)
    if farthest is None or t > farthest.value:
        return None
    tail = row.once(("tail", w.tobytes()), partial(fourier_tail, norm, w))
    return Finding(tail(t), tail(t * (1 + FOURIER.error)), tail(t * (1 - FOURIER.error)), Status.COMPUTED)


def _closed_form_tail(norm: Norm, w: FloatArray, t: float) -> Finding:
    def excess(log_level: float) -> float:
        quantile = closed_form_quantile(norm, w, math.exp(log_level))
        assert quantile is not None
        return quantile - t

    rarest = math.log(RARE.least_probability)
    commonest = math.log(0.5 - 1e-12)
    if excess(rarest) <= 0:
        return RARE.too_rare
    if excess(commonest) >= 0:
        return Finding.single(0.5)
    return Finding.single(math.exp(optimize.brentq(excess, rarest, commonest)))


def _radius_from_shared_draws(row: NoisyRow, spaces: _HalfSpaces, level: float) -> Finding | None:
    """The ray along v flips at 1 / max_l (normals[l].v / gaps[l]), so all rows can share the weights @ v."""
    run = row.spec.run
    n = int(run.effort * _SHARED_DRAWS)
    if level * n < _LEAST_SHARED_FLIPS:
        return None
    gains = row.once(("gains", n, run.seed), partial(_score_gains, spaces, n, run.seed))
    speeds = (row.failure.on_host().faces(gains)[spaces.entered, 0] / spaces.gaps[:, None]).max(axis=0)
    ranks = np.array([rank_of(level, n), *quantile_ranks(n, level, row.spec.confidence)])
    ranked = np.partition(speeds, n - ranks)[n - ranks]
    if ranked.min() <= 0:
        return None
    radius, lower, upper = 1 / ranked
    return Finding(radius, lower, upper, Status.ESTIMATE)


def _score_gains(spaces: _HalfSpaces, n: int, seed: int) -> FloatArray:
    """(outputs, n): what each of n draws adds to each output."""
    normals = Normals(np.random.Generator(np.random.SFC64(seed)), spaces.noise.n_normals, Device())
    to_noise, _ = spaces.noise.maps(Device())
    sizes = [min(block_rows(normals.size), n - start) for start in range(0, n, block_rows(normals.size))]
    return np.hstack([spaces.weights @ to_noise(normals.draw(size)).T for size in sizes])
