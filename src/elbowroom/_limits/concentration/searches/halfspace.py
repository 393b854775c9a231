"""The search for a half space (Prescott, Zhang and Evans, 2021, Algorithm 1)."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, namespace, to_numpy
from elbowroom._limits.concentration.regions.scores import HalfSpace
from elbowroom._limits.concentration.searches.candidates import Candidates, Directions, pairs
from elbowroom._limits.concentration.searches.components import principal_components
from elbowroom._limits.concentration.searches.task import Task
from elbowroom._norm.pairwise import has_square_balls
from elbowroom._parallel import progress

_FIRST_INSIDE = 40  # rows that a region holds in the first sample
_GROWTH = 4  # each sample is this many times the last
_KEPT = 1 / 7  # the share of candidates that go on to the next sample
_LEAST_KEPT = 32
_UNCERTAIN_COMPONENTS = 64  # among many more, some candidate would be uncertain enough by luck alone
_REFINED = 3  # for each goal, how many of the best candidates get fractional powers


def tuned(task: Task) -> list[HalfSpace]:
    """Algorithm 1 by successive elimination: only candidates that do well on a sample see a larger one."""
    n, effort = len(task.order), max(task.effort, 0.25)
    # Under l-inf the winners are nearly axes, so rough components serve as well as exact ones.
    components = principal_components(task, rough=has_square_balls(task.norm))
    if task.uncertainty is not None:  # a sample says too little about a region's mean uncertainty
        directions = Directions(components[:_UNCERTAIN_COMPONENTS], task.norm)
        return _refined(task, directions, directions.grid())
    directions = Directions(components, task.norm)
    candidates, size = directions.grid(), math.ceil(effort * max(_FIRST_INSIDE / task.rarest, 800))
    keep, axes = float(len(candidates)), candidates[np.isinf(candidates["power"])]
    while 2 * size <= n:
        costs = _costs(task, directions, candidates, task.sample(size)).min(axis=1)
        keep = max(keep * _KEPT, _LEAST_KEPT)
        candidates, size = _best(candidates, costs, int(keep)), size * _GROWTH
        # Axes need no product and often win, so the first and roughest sample drops none.
        candidates, axes = np.union1d(candidates, axes), axes[:0]
    return _refined(task, directions, candidates)


def exhaustive(task: Task) -> list[HalfSpace]:
    """Algorithm 1 with every candidate counted on every search row."""
    directions = Directions(principal_components(task), task.norm)
    return _refined(task, directions, directions.grid())


def principal_component(task: Task) -> list[HalfSpace]:
    """The best half space along a principal component (Gilmer et al., 2018)."""
    directions = Directions(principal_components(task), task.norm)
    candidates = pairs(np.arange(directions.count), np.ones(1))
    return _winners(directions, candidates, _costs(task, directions, candidates, np.sort(task.order)))


def _refined(task: Task, directions: Directions, candidates: Candidates) -> list[HalfSpace]:
    index = np.sort(task.order)
    costs = _costs(task, directions, candidates, index)
    near = directions.around(_best(candidates, costs.min(axis=1), _REFINED))
    if len(near):
        costs = np.concatenate([costs, _costs(task, directions, near, index)], axis=-1)
    return _winners(directions, np.concatenate([candidates, near]), costs)


def _best(candidates: Candidates, costs: FloatArray, number: int) -> Candidates:
    """The candidates that are among the best `number` for some goal."""
    return candidates[np.unique(np.argsort(costs, axis=1, kind="stable")[:, :number])]


def _winners(directions: Directions, candidates: Candidates, costs: FloatArray) -> list[HalfSpace]:
    places = (divmod(int(cost.argmin()), len(candidates)) for cost in costs)
    return [
        HalfSpace.along((1 - 2 * tail) * directions.vector(candidates[j : j + 1]), directions.norm)
        for tail, j in places
    ]


def _costs(task: Task, directions: Directions, candidates: Candidates, index: IntArray) -> FloatArray:
    """`Task.costs` of every candidate on these rows, with as many at a time as memory allows."""
    rows, n = task.rows, len(index)
    support = directions.support(candidates)
    groups = [np.flatnonzero(support == size) for size in np.unique(support)]
    xp = namespace(directions.components)
    chunk = max(1, (16_000_000 if rows.device.name else 250_000) // n)

    def count(scores: Array) -> Array:
        parts = [task.costs(scores[i : i + chunk], index) for i in range(0, scores.shape[0], chunk)]
        return xp.concat(parts, axis=-1)

    with progress(f"Half spaces on {n:,} rows", len(candidates)) as advance:
        if n <= rows.fitting(4, 1 / 2) and len(candidates) > 512:
            # Many candidates on few rows: the rows stay in memory, by columns, and threads take batches.
            x = _by_columns(rows.load(index))
            size = max(1, min(256, rows.memory // (64 * rows.threads * max(n, rows.width))))
            batches = [group[i : i + size] for group in groups for i in range(0, len(group), size)]

            def work(batch: IntArray) -> Array:
                advance(len(batch))
                return count(directions.projection(candidates[batch])(x))

            parts = rows.spread(work, batches)
        else:
            # Otherwise each pass over the rows serves as many candidates as fit.
            ordered = np.concatenate(groups)
            passes = np.cumsum(12 * n + 24 * support[ordered]) // (rows.memory // 2)
            parts = []
            for batch in np.split(ordered, np.flatnonzero(np.diff(passes)) + 1):
                kinds = [batch[support[batch] == size] for size in np.unique(support[batch])]
                project = partial(_stacked, [directions.projection(candidates[kind]) for kind in kinds])
                scores = rows.map(project, index)
                parts += rows.spread(count, [scores[i : i + chunk] for i in range(0, len(batch), chunk)])
                advance(len(batch))
    return to_numpy(xp.concat(parts, axis=-1))[..., np.argsort(np.concatenate(groups))]


def _by_columns(x: Array) -> Array:
    xp = namespace(x)
    result = xp.empty(x.shape[::-1], dtype=x.dtype, device=x.device).T
    for i in range(0, x.shape[0], 64):  # in strips that stay in the cache
        result[i : i + 64] = x[i : i + 64]
    return result


def _stacked(projections: list[Callable[[Array], Array]], x: Array) -> Array:
    return namespace(x).concat([project(x) for project in projections])
