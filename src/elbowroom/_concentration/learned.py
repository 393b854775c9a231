"""Learned regions: many rough starts, then the best alone, as a tube, and in unions and intersections."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._concentration.choice import excess
from elbowroom._concentration.clusters import cluster_centres
from elbowroom._concentration.descent import Descent, Shape
from elbowroom._concentration.problem import Goal, Problem
from elbowroom._concentration.scores import HalfSpace, Score
from elbowroom._concentration.units import Planes, Spheres, Units
from elbowroom._norm.pairwise import is_euclidean

_CLUSTERS = 20
_JOINED = 6  # units in a union or an intersection
_FREE = 24  # directions that a tube ignores


class Learner:
    """Holds the rows to fit on, centred and scaled so that one learning rate serves all data."""

    def __init__(self, problem: Problem) -> None:
        self.problem, rows = problem, problem.rows
        self.index = np.sort(problem.split()[0])
        self.x = x = rows.load(self.index)
        xp, rng = namespace(x), np.random.default_rng(problem.seed)
        size = min(len(self.index), 2000, rows.fitting(4, 1 / 16))
        some = to_numpy(x[np.sort(rng.choice(len(self.index), size, replace=False))])
        mean, spread = some.mean(axis=0), math.sqrt(some.var(axis=0).mean()) or 1.0
        x -= like(mean, x, xp.float32)
        x /= spread
        self.origin, self.unit = rows.restore(mean), rows.unit * spread
        self.clusters = cluster_centres((some - mean) / spread, _CLUSTERS, rng)

    def planes(self, start: HalfSpace) -> Units:
        """The given half space, and one that faces each cluster."""
        weights = np.vstack([start.weights, -self.problem.norm.dual.steepest(self.clusters)])
        return Planes(self.problem.norm, like(weights[weights.any(axis=1)], self.x))

    def spheres(self, start: HalfSpace) -> Units:
        """A ball around each cluster, the outsides of a few, and both kinds curved like the half space."""
        norm = self.problem.norm
        far = 2 * math.sqrt(self.x.shape[1]) * norm.steepest(start.weights)
        clusters = self.clusters if is_euclidean(norm) else self.clusters[:6]
        inner, outer = np.vstack([-far, clusters]), np.vstack([far, 0 * far, clusters[: len(clusters) // 5]])
        signs = np.repeat([1.0, -1.0], [len(inner), len(outer)])
        return Spheres(norm, like(np.vstack([inner, outer]), self.x), like(signs, self.x))

    def fits(
        self, goal: Goal, family: Callable[[HalfSpace], Units], start: HalfSpace, patience: float = math.inf
    ) -> Iterator[Score]:
        """Ever richer regions of a family; none if rough fits have `patience` times `start`'s excess."""
        problem = self.problem
        descent = Descent(
            self.x,
            goal.risk,
            min(goal.budget / self.unit, 1e30),
            np.random.default_rng(problem.seed),
            problem.effort,
            min(problem.rows.fitting(4, 1 / 32), 8192),
            None if problem.uncertainty is None else like(problem.uncertainty[self.index], self.x),
            problem.min_uncertainty,
        )
        rough = descent.run(Shape(family(start)), 80, 1536).units
        given = to_numpy(self.x @ like(start.weights, self.x))[None]
        costs = self._costs(descent, goal, np.vstack([given, to_numpy(descent.scores(Shape(rough)))]))
        if costs[1:].min() / patience >= costs[0] and math.isfinite(patience):
            return
        leaders = descent.run(Shape(rough.take(np.argsort(costs[1:], kind="stable")[:_JOINED])), 100, 1024)
        ranked = self._ranked(descent, goal, leaders)
        best = leaders.units.take(ranked[:1])
        yield self._score(self._joined(descent, best, False))
        if len(ranked) > 1:
            yield self._score(descent.run(self._joined(descent, leaders.units, False), 120, 768, 0.6))
        free = min(_FREE, self.x.shape[1] // 2, int(goal.risk * len(self.index) / 8))
        if isinstance(best, Spheres) and is_euclidean(problem.norm) and free:
            best = descent.run(Shape(best.freed(free, descent.rng)), 240, 512).units
            yield self._score(self._joined(descent, best, False))
        # Copies of one unit, shaken apart, bend its boundary either way.
        copies = best.take(np.zeros(_JOINED, np.int64))
        shake = like(descent.rng.standard_normal((_JOINED, self.x.shape[1])), self.x)
        copies = copies.moved([0.7 * shake, 0])
        for intersection in (True, False):
            yield self._score(descent.run(self._joined(descent, copies, intersection), 160, 512, 0.5))

    def _costs(self, descent: Descent, goal: Goal, scores: FloatArray) -> FloatArray:
        costs = excess(scores, replace(goal, budget=descent.budget, slack=goal.slack / self.unit))
        return costs + len(self.index) * self.problem.shortfall(scores, self.index, goal)

    def _ranked(self, descent: Descent, goal: Goal, shape: Shape) -> IntArray:
        return np.argsort(self._costs(descent, goal, to_numpy(descent.scores(shape))), kind="stable")

    def _joined(self, descent: Descent, units: Units, intersection: bool) -> Shape:
        """One region, to which each unit at first brings its own."""
        return Shape(units, descent.quantile(descent.scores(Shape(units)), descent.risk)[:, 0], intersection)

    def _score(self, shape: Shape) -> Score:
        offsets = to_numpy(shape.offsets).astype(np.float64)
        return shape.units.score(offsets, shape.intersection, self.origin, self.unit)
