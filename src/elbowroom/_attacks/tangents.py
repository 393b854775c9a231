"""Margins and their gradients, from the model or from a guide to it."""

import math
import sys
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, like
from elbowroom._models import Differentiable
from elbowroom._problem import Problem

_BATCH_VALUES = 600_000  # keeps a network's activations in the cache
_ORDINARY = 20  # scores within this many powers of two of 1 are far from overflow, and are left as they are
RISING = 3  # among many classes, one with a low score can be the nearest, so this many more get a look
_WINDOWS, _STRIDE = 4099, 331  # noise is a window on one draw; primes keep windows from repeating


@dataclass(frozen=True)
class Tangents:
    """A track's margin is that of its rival, which is one polytope of the failure set."""

    guide: Differentiable
    scores: Array  # at the rows
    scale: float  # margins are divided by this power of two, which changes no digit

    @staticmethod
    def of(problem: Problem, guide: Differentiable) -> "Tangents":
        xp, scores = problem.xp, guide.scores(problem.x)
        problem.queries += 1
        widest = xp.max(xp.clip(xp.abs(problem.failure.margin(scores)), None, 1e290))
        power = math.frexp(float(widest))[1]
        return Tangents(guide, scores, 2.0**power if abs(power) > _ORDINARY else 1.0)

    def __getitem__(self, rows: Array) -> "Tangents":
        return Tangents(self.guide, self.scores[rows], self.scale)

    def rivals(self, problem: Problem, most: int) -> Array:
        """(rows, rivals): the polytopes worth a track, from the greatest margin down."""
        xp, failure = problem.xp, problem.failure
        n_rivals = min(most, int(xp.sum(failure.possible(self.scores.shape[1])[0])))
        return xp.argsort(-failure.margins(self.scores), axis=1)[:, :n_rivals]

    def contenders(self, problem: Problem, most: int) -> Array:
        """The `most` first rivals, and a few others that close in fastest on a step towards the first."""
        xp, rivals, rows = problem.xp, self.rivals(problem, sys.maxsize), problem.rows[:, None]
        if rivals.shape[1] <= most + RISING:
            return rivals
        margin, w = self.at(problem, problem.x[:, None], rivals[:, :1])
        step = problem.shorten(problem.least_steps(w, -margin), problem.farthest[:, None])
        problem.queries += 1
        others = rivals[:, most:]
        before, after = (
            -problem.failure.margins(scores)[rows, others]
            for scores in (self.scores, self.guide.scores(problem.at(step)[:, 0]))
        )
        order = xp.argsort(after / xp.where(before > 0, before, 1), axis=1, stable=True)
        return xp.concat([rivals[:, :most], others[rows, order[:, :RISING]]], axis=1)

    def margins(self, problem: Problem, scores: Array, rivals: Array) -> Array:
        """For (rows, tracks) rivals, from a row of scores for each track."""
        xp = problem.xp
        failure = problem.failure[xp.repeat(problem.rows, rivals.shape[1])]
        margin = failure.margin(scores, xp.reshape(rivals, (-1,))) / self.scale
        return xp.reshape(like(xp.clip(margin, -1e15, 1e15), problem.x), rivals.shape)

    def at(self, problem: Problem, points: Array, rivals: Array, slopes: bool = True) -> tuple[Array, Array]:
        """Margins at (rows, tracks) points, and their gradients if `slopes`, which triple the cost.

        The model's own successes are offered.
        """
        xp, w = problem.xp, None
        if not xp.all(xp.isfinite(xp.sum(points, axis=2))):  # an overflow must not reach the model
            points = xp.where(xp.isfinite(points), points, problem.x[:, None])
        problem.queries += points.shape[1]
        if slopes:
            scores, w = self._gradients(problem, points, rivals)
        else:
            scores = self.guide.scores(xp.reshape(points, (-1, points.shape[2])))
        margin = self.margins(problem, scores, rivals)
        if self.guide is problem.model:
            # A margin within the scores' rounding might not survive another batch size or runtime.
            problem.offer(points, margin > xp.reshape(self.rounding(problem, scores), margin.shape), w)
        return margin, w

    def _gradients(self, problem: Problem, points: Array, rivals: Array) -> tuple[Array, Array]:
        xp, (n, width, d) = problem.xp, points.shape
        failure = problem.failure[xp.repeat(problem.rows, width)]
        flat, rival = xp.reshape(points, (-1, d)), xp.reshape(rivals, (-1,))
        size = max(1, _BATCH_VALUES * problem.model.device.batch_scale // d)
        batches = [slice(i, i + size) for i in range(0, n * width, size)]
        parts = [self.guide.gradient(flat[b], failure[b].cotangent(rival[b])) for b in batches]
        scores, w = parts[0] if len(parts) == 1 else (xp.concat(part) for part in zip(*parts, strict=True))
        return scores, xp.reshape(w if self.scale == 1 else w / self.scale, points.shape)

    def rounding(self, problem: Problem, scores: Array) -> Array:
        size = problem.xp.abs(problem.xp.max(scores, axis=1)) / self.scale
        return like(max(float(np.finfo(problem.model.dtype).eps), 1e-12) * size, problem.x)


class Draws:
    """Standard normal noise that depends on the seed and each row's values alone."""

    def __init__(self, problem: Problem, stream: int) -> None:
        self._xp, self._d = problem.xp, problem.x.shape[1]
        draws = [rng.standard_normal(self._d + _WINDOWS, np.float32) for rng in problem.generators(stream)]
        self._values = problem.array(np.stack(draws))

    def at(self, rows: Array, turn: int, width: int) -> Array:
        """(rows, width, features), new at every turn."""
        starts = [_STRIDE * (turn * width + k) % _WINDOWS for k in range(width)]
        return self._xp.stack([self._values[rows, start : start + self._d] for start in starts], axis=1)
