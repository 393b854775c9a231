"""Learned regions: many rough starts, then the best alone, as a cone, and in unions and intersections."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from elbowroom._arrays import Array, FloatArray, like, namespace, to_numpy, unit
from elbowroom._limits.concentration.regions.scores import HalfSpace, Score
from elbowroom._limits.concentration.searches import halfspace
from elbowroom._limits.concentration.searches.choice import excess
from elbowroom._limits.concentration.searches.clusters import cluster_centres
from elbowroom._limits.concentration.searches.components import widest
from elbowroom._limits.concentration.searches.descent import Descent, Shape
from elbowroom._limits.concentration.searches.foreseen import foreseen
from elbowroom._limits.concentration.searches.task import Goal, Task
from elbowroom._limits.concentration.searches.units import Cones, Planes, Spheres, Units
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import is_euclidean
from elbowroom._parallel import progress

_CLUSTERS = 20
_JOINED = 6  # units in a union or an intersection
_FREE = 48  # directions along which a cone does not bend
_CUT_FREE = 128  # the same under bounds, where more time is spent; further directions gained nothing
_CUT_STARTS = 2  # the judged rows are too few to tell the best start from the next
_CUT_WIDTHS = (0.5, 0.35)  # wide bands hold more rows, which keeps further training from overfitting
_BLUNT = 4  # rows' lengths from a new cone's centre to its rows; 1.5 to 7 do nearly as well

# Starting points, from the norm, cluster centres and the weights of Algorithm 1's half space.
Family = Callable[[Norm, Array, Array], Units]


def planes(norm: Norm, clusters: Array, start: Array) -> Units:
    """The given half space, and one that faces each cluster."""
    xp = namespace(start)
    weights = xp.concat([start, -norm.dual.steepest(clusters)])
    return Planes(norm, weights[xp.any(weights != 0, axis=1)])


def spheres(norm: Norm, clusters: Array, start: Array) -> Units:
    """A ball around each cluster, the outsides of a few, and both kinds curved like the half space."""
    far = 2 * math.sqrt(start.shape[1]) * norm.steepest(start)
    inner = clusters if is_euclidean(norm) else clusters[:6]
    outer = inner[: len(inner) // 5]
    signs = np.repeat([1.0, -1.0], [len(inner) + 1, len(outer) + 2])
    return Spheres(norm, namespace(far).concat([-far, inner, far, 0 * far, outer]), like(signs, far))


def learn(
    task: Task, families: Sequence[Family], patience: float = math.inf
) -> tuple[list[list[Score]], list[list[Score]]]:
    """For each goal, ever richer regions of each family in turn; and apart, those fitted to the bounds.

    A family is dropped if its rough fits add `patience` times as many rows as the last region found.
    """
    # Even the starting points must not have seen the rows on which fits are compared.
    starts = halfspace.tuned(replace(task, order=task.split()[0]))
    learner, found = _Learner(task), []
    with progress("Learning regions", len(starts)) as advance:
        for goal, start in zip(task.goals, starts, strict=True):
            found.append(learner.fits(goal, start, families, patience))
            advance(1)
    pools = [[singles[family] for _, singles in found if family in singles] for family in families]
    return [fits for fits, _ in found], learner.cut(pools)


class _Learner:
    """Holds the rows to fit on, centred and scaled so that one learning rate serves all data."""

    def __init__(self, task: Task) -> None:
        self.task, rows = task, task.rows
        self.index = np.sort(task.split()[0])
        self.x = x = rows.load(self.index)
        rng, size = np.random.default_rng(task.seed), min(len(self.index), 2000, rows.fitting(4, 1 / 16))
        some = to_numpy(x[np.sort(rng.choice(len(self.index), size, replace=False))])
        mean, spread = some.mean(axis=0), math.sqrt(some.var(axis=0).mean()) or 1.0
        x -= like(mean, x)
        x /= spread
        self.origin, self.unit = rows.restore(mean), rows.unit * spread
        self.clusters = like(cluster_centres((some - mean) / spread, _CLUSTERS, rng), x)
        self.uncertainty = None
        if task.uncertainty is not None:
            # A region can meet the first by learning its rows by heart, but not the second.
            own = task.uncertainty[self.index]
            shares = own / task.uncertainty_aim, foreseen(x, own, rng) / task.min_uncertainty
            self.uncertainty = like(np.stack(shares), x)

    def _descent(self, goal: Goal) -> Descent:
        task, budget = self.task, min(goal.budget / self.unit, 1e30)
        rng, batch = np.random.default_rng(task.seed), min(task.rows.fitting(4, 1 / 32), 8192)
        return Descent(self.x, goal.risk, budget, rng, task.effort, batch, self.uncertainty)

    def fits(
        self, goal: Goal, start: HalfSpace, families: Sequence[Family], patience: float
    ) -> tuple[list[Score], dict[Family, Units]]:
        """Ever richer regions, and each family's richest unit that stands alone."""
        task, descent = self.task, self._descent(goal)
        goal = replace(goal, budget=descent.budget, slack=goal.slack / self.unit)

        def costs(shape: Shape) -> FloatArray:
            scores = to_numpy(descent.scores(shape))
            return excess(scores, goal) + len(self.index) * task.shortfall(scores, self.index, goal)

        found: list[Shape] = []
        weights = like(start.weights[None], self.x)
        singles: dict[Family, Units] = {planes: Planes(task.norm, weights)}
        for family in families:
            rough = descent.run(Shape(family(task.norm, self.clusters, weights)), 70, 1024)
            rough_costs = costs(rough)
            last = found[-1] if found else Shape(Planes(task.norm, weights))
            if rough_costs.min() / patience > costs(last)[0]:
                continue
            leaders = descent.run(Shape(rough.units.take(rough_costs.argsort()[:_JOINED])), 80, 1024)
            found += self._enriched(descent, leaders.units.take(costs(leaders).argsort()))
            singles[family] = found[-2].units
        return [self._score(shape) for shape in found], singles

    def cut(self, pools: list[list[Units]]) -> list[list[Score]]:
        """For each goal, the best units of each pool, trained on for the bounds if they gain from them.

        A pool holds every goal's unit of one family, since a search may settle on a poor cluster.
        """
        task = self.task
        if task.bounds is None:
            return [[] for _ in task.goals]
        lower, upper = (
            like(np.clip((limit - self.origin) / self.unit, -1e9, 1e9), self.x)
            for limit in (task.bounds.lower, task.bounds.upper)
        )
        judged, found = [self._judged(pool) for pool in pools], []
        for goal in task.goals:
            descent = replace(self._descent(goal), bounds=(lower, upper), widths=_CUT_WIDTHS)
            starts = [
                _blunted(descent, kept[i])
                for kept, unseen in judged
                if kept
                for i in excess(unseen, goal).argsort()[:_CUT_STARTS]
            ]
            trained = (descent.run(Shape(units), 240, 384, 0.5).units for units in starts)
            found.append([self._score(descent.joined(units)) for units in trained])
        return found

    def _judged(self, pool: list[Units]) -> tuple[list[Units], FloatArray]:
        """The units that gain from the bounds, and their scores on the judged rows."""
        task, descent = self.task, self._descent(self.task.goals[0])  # a goal only shifts the scores
        scores = [self._score(descent.joined(units)) for units in pool]
        kept = [i for i, score in enumerate(scores) if score.gains_from_bounds(task.norm)]
        if not kept:
            return [], np.empty(0)
        return [pool[i] for i in kept], task.rows.scores(
            [scores[i] for i in kept], task.norm, task.split()[1]
        )

    def _enriched(self, descent: Descent, leaders: Units) -> Iterator[Shape]:
        """The leaders' union, the first of them alone and as a cone, and an intersection of its copies."""
        best = leaders.take(np.zeros(1, np.int64))
        yield descent.run(descent.joined(leaders), 80, 768, 0.6)
        yield descent.joined(best)
        rows = self.task.rows
        most = _FREE if self.task.bounds is None else _CUT_FREE
        free = min(most, rows.width // 2, int(descent.risk * len(self.index) / 6), rows.fitting(4, 1 / 64))
        # The outside of a ball gains nothing by ignoring directions, as it lives on those that vary most.
        if isinstance(best, Spheres) and is_euclidean(best.norm) and best.signs[0] > 0 and free:
            cone = Cones(best.norm, best.centres, widest(descent.inside(Shape(best)), free, descent.rng))
            best = descent.run(Shape(cone), 160, 512).units
            yield descent.joined(best)
        # Copies of one unit, shaken apart, bend its boundary.
        shake = like(descent.rng.standard_normal((_JOINED, rows.width)), self.x)
        copies = best.take(np.zeros(_JOINED, np.int64)).moved([0.7 * shake, 0])
        yield descent.run(descent.joined(copies, intersection=True), 120, 512, 0.5)

    def _score(self, shape: Shape) -> Score:
        offsets = to_numpy(shape.offsets).astype(np.float64)
        return shape.units.score(offsets, shape.intersection, self.origin, self.unit)


def _blunted(descent: Descent, units: Units) -> Units:
    """A cone made anew around the same rows, as a step down a sharp one's slope overshoots its axis."""
    if not isinstance(units, Cones):
        return units
    inside = descent.inside(Shape(units))
    xp, free = namespace(inside), widest(inside, units.free.shape[0], descent.rng)
    away = _BLUNT * math.sqrt(inside.shape[1]) * unit(xp.mean(units.slope(inside), axis=0, keepdims=True))
    return Cones(units.norm, xp.mean(inside, axis=0) - away, free)
