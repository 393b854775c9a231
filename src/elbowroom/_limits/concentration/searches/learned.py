"""Learned regions: many rough starts, then the best alone, as a cone, and in unions and intersections.

A *unit* is one half space, ball or cone, and a `Shape` several of them. `descent` moves their parameters.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from elbowroom._arrays import Array, FloatArray, like, namespace, to_numpy, unit
from elbowroom._limits.concentration.regions.scores import HalfSpace, Score
from elbowroom._limits.concentration.searches import halfspace
from elbowroom._limits.concentration.searches.choice import excess
from elbowroom._limits.concentration.searches.descent import Descent, Shape, Stage
from elbowroom._limits.concentration.searches.task import Goal, Task
from elbowroom._limits.concentration.searches.units import Cones, Planes, Spheres, Units
from elbowroom._limits.concentration.uncertainty import predicted_uncertainty
from elbowroom._limits.summaries import k_means, leading_components
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import is_euclidean
from elbowroom._parallel import progress


@dataclass(frozen=True)
class Settings:
    """A `Stage` is steps, batch and rate. Those that start near an optimum go slower."""

    clusters: int = 20  # k-means centres, each of which gives a start
    joined: int = 6  # units in a union or an intersection
    free: int = 48  # directions along which a cone does not bend
    cut_free: int = 128  # the same under bounds, where more time is spent; further ones gained nothing
    cut_starts: int = 2  # the judged rows are too few to tell the best start from the next
    cut_widths: tuple[float, float] = (0.5, 0.35)  # wide bands hold more rows, which prevents overfitting
    blunt: float = 4  # rows' lengths from a new cone's centre to its rows; 1.5 to 7 do nearly as well
    shake: float = 0.7  # the first step that parts the copies in an intersection
    rough: Stage = (70, 1024, 1.0)
    leaders: Stage = (80, 1024, 1.0)
    union: Stage = (80, 768, 0.6)
    cone: Stage = (160, 512, 1.0)
    intersection: Stage = (120, 512, 0.5)
    cut: Stage = (240, 384, 0.5)


SETTINGS = Settings()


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
    starts = halfspace.tuned(replace(task, search_rows=task.split()[0]))
    learner = _Learner(task)
    found = []
    with progress("Learning regions", len(starts)) as advance:
        for goal, start in zip(task.goals, starts, strict=True):
            found.append(learner.fits(goal, start, families, patience))
            advance(1)
    pools = [[singles[family] for _, singles in found if family in singles] for family in families]
    return [fits for fits, _ in found], learner.cut(pools)


class _Learner:
    """Holds the rows to fit on, centred and scaled so that one learning rate serves all data."""

    def __init__(self, task: Task) -> None:
        self.task = task
        passes = task.passes
        self.index = np.sort(task.split()[0])
        self.x = x = passes.load(self.index)
        rng = np.random.default_rng(task.seed)
        size = min(len(self.index), 2000, passes.rows_within(itemsize=4, share=1 / 16))
        some = to_numpy(x[np.sort(rng.choice(len(self.index), size, replace=False))])
        mean = some.mean(axis=0)
        variance = some.var(axis=0).mean()
        spread = math.sqrt(variance) if variance > 0 else 1.0
        x -= like(mean, x)
        x /= spread
        self.origin = passes.restore(mean)
        self.unit = passes.unit * spread
        self.clusters = like(k_means((some - mean) / spread, SETTINGS.clusters, rng), x)
        self.uncertainty = None
        if task.uncertainty is not None:
            # A region can meet the first by learning its rows by heart, but not the second.
            own = task.uncertainty[self.index]
            shares = own / task.uncertainty_aim, predicted_uncertainty(x, own, rng) / task.min_uncertainty
            self.uncertainty = like(np.stack(shares), x)

    def _descent(self, goal: Goal) -> Descent:
        task = self.task
        budget = min(goal.budget / self.unit, 1e30)
        rng = np.random.default_rng(task.seed)
        batch = min(task.passes.rows_within(itemsize=4, share=1 / 32), 8192)
        return Descent(self.x, goal.search_risk, budget, rng, task.effort, batch, self.uncertainty)

    def fits(
        self, goal: Goal, start: HalfSpace, families: Sequence[Family], patience: float
    ) -> tuple[list[Score], dict[Family, Units]]:
        """Ever richer regions, and each family's richest unit that stands alone."""
        task = self.task
        descent = self._descent(goal)
        goal = replace(goal, budget=descent.budget, slack=goal.slack / self.unit)

        def costs(shape: Shape) -> FloatArray:
            scores = to_numpy(descent.scores(shape))
            return excess(scores, goal) + len(self.index) * task.shortfall(scores, self.index, goal)

        found: list[Shape] = []
        weights = like(start.weights[None], self.x)
        singles: dict[Family, Units] = {planes: Planes(task.norm, weights)}
        for family in families:
            rough = descent.run(Shape(family(task.norm, self.clusters, weights)), SETTINGS.rough)
            rough_costs = costs(rough)
            last = found[-1] if found else Shape(Planes(task.norm, weights))
            if rough_costs.min() / patience > costs(last)[0]:
                continue
            leaders = descent.run(
                Shape(rough.units.take(rough_costs.argsort()[: SETTINGS.joined])), SETTINGS.leaders
            )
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
        judged = [self._judged(pool) for pool in pools]
        found = []
        for goal in task.goals:
            descent = replace(self._descent(goal), bounds=(lower, upper), widths=SETTINGS.cut_widths)
            starts = [
                _blunted(descent, kept[i])
                for kept, unseen in judged
                if kept
                for i in excess(unseen, goal).argsort()[: SETTINGS.cut_starts]
            ]
            trained = (descent.run(Shape(units), SETTINGS.cut).units for units in starts)
            found.append([self._score(descent.joined(units)) for units in trained])
        return found

    def _judged(self, pool: list[Units]) -> tuple[list[Units], FloatArray]:
        """The units that gain from the bounds, and their scores on the judged rows."""
        task = self.task
        descent = self._descent(task.goals[0])  # a goal only shifts the scores
        scores = [self._score(descent.joined(units)) for units in pool]
        kept = [i for i, score in enumerate(scores) if score.gains_from_bounds(task.norm)]
        if not kept:
            return [], np.empty(0)
        return [pool[i] for i in kept], task.passes.scores(
            [scores[i] for i in kept], task.norm, task.split()[1]
        )

    def _enriched(self, descent: Descent, leaders: Units) -> Iterator[Shape]:
        """The leaders' union, the first of them alone and as a cone, and an intersection of its copies."""
        best = leaders.take(np.zeros(1, np.int64))
        yield descent.run(descent.joined(leaders), SETTINGS.union)
        yield descent.joined(best)
        passes = self.task.passes
        most = SETTINGS.free if self.task.bounds is None else SETTINGS.cut_free
        free = min(
            most,
            passes.width // 2,
            int(descent.risk * len(self.index) / 6),
            passes.rows_within(itemsize=4, share=1 / 64),
        )
        # The outside of a ball gains nothing by ignoring directions, as it lives on those that vary most.
        if isinstance(best, Spheres) and is_euclidean(best.norm) and best.signs[0] > 0 and free:
            cone = Cones(
                best.norm, best.centres, leading_components(descent.inside(Shape(best)), free, descent.rng)
            )
            best = descent.run(Shape(cone), SETTINGS.cone).units
            yield descent.joined(best)
        # Copies of one unit, shaken apart, bend its boundary.
        shake = like(descent.rng.standard_normal((SETTINGS.joined, passes.width)), self.x)
        copies = best.take(np.zeros(SETTINGS.joined, np.int64)).moved([SETTINGS.shake * shake, 0])
        yield descent.run(descent.joined(copies, intersection=True), SETTINGS.intersection)

    def _score(self, shape: Shape) -> Score:
        offsets = to_numpy(shape.offsets).astype(np.float64)
        return shape.units.score(offsets, shape.intersection, self.origin, self.unit)


def _blunted(descent: Descent, units: Units) -> Units:
    """A cone made anew around the same rows, as a step down a sharp one's slope overshoots its axis."""
    if not isinstance(units, Cones):
        return units
    inside = descent.inside(Shape(units))
    xp = namespace(inside)
    free = leading_components(inside, units.free.shape[0], descent.rng)
    away = (
        SETTINGS.blunt
        * math.sqrt(inside.shape[1])
        * unit(xp.mean(units.slope(inside), axis=0, keepdims=True))
    )
    return Cones(units.norm, xp.mean(inside, axis=0) - away, free)
