"""First points with another prediction, for searches that have no gradient to follow."""

import numpy as np

from elbowroom._adversarial.problem import Problem
from elbowroom._arrays import Array, FloatArray, namespace
from elbowroom._errors import ModelError
from elbowroom._models import Classifier

_RAYS = 8
_RUNGS = 24  # sizes of noise, in even ratios


def find_starts(problem: Problem, others: FloatArray, n_starts: int, queries: int) -> tuple[Array, ...]:
    """(rows, n_starts) steps that just change the prediction, which rows have any, and the queries used.

    They lead towards other rows of the data, of as many classes as possible, and along random rays.
    """
    xp, rows, before = problem.xp, problem.rows[:, None], problem.queries + 0
    kinds = [_towards_others(problem, others, n_starts), _along_rays(problem, queries // 2)]
    steps, flipped = (xp.concat(list(part), axis=1) for part in zip(*kinds, strict=True))
    first = xp.argmax(xp.astype(flipped, xp.int8), axis=1)[:, None]
    order = xp.argsort(xp.astype(~flipped, xp.int8), axis=1)[:, : n_starts + 2]
    found = xp.any(flipped, axis=1)
    steps = steps[rows, xp.where(flipped[rows, order], order, first)] * found[:, None, None]
    if xp.any(found):
        with problem.part(found) as part:
            steps[found] = bisect(part, steps[found], 0.0, 1.0, 7)
    # Rounded up, so that most rows have the same number of queries left and can go on together.
    used = (problem.queries - before + queries // 20) // (queries // 20 + 1) * (queries // 20 + 1)
    return steps[rows, xp.argsort(problem.norm.length(steps), axis=1)[:, :n_starts]], found, used


def bisect(
    problem: Problem, steps: Array, low: float, high: float, halvings: int, normals: Array | None = None
) -> Array:
    """The steps scaled to where the prediction changes between `low` and `high`; to `high` if nowhere."""
    xp = problem.xp
    below, above = xp.full_like(steps[..., :1], low), xp.full_like(steps[..., :1], high)
    seen = xp.zeros_like(below, dtype=xp.bool)
    for _ in range(halvings):
        middle = (below + above) / 2
        flipped = problem.flips(problem.at(middle * steps))[..., None]
        below, above = xp.where(flipped, below, middle), xp.where(flipped, middle, above)
        seen |= flipped
    points = problem.at(above * steps)
    problem.offer(points, seen[..., 0], normals)
    return points - problem.x[:, None]


def _towards_others(problem: Problem, others: FloatArray, n_starts: int) -> tuple[Array, Array]:
    xp, pool = problem.xp, problem.clip(problem.array(others))
    labels = _labels(problem.classifier, pool)
    same = labels[:, None] == labels[None, :]
    steps, flipped = [], []
    for x, own in zip(problem.x, problem.own, strict=True):
        order = xp.argsort(problem.norm.length(pool - x))
        # The nearest row of each class comes first, then the second nearest of each.
        turn = xp.sum(xp.tril(same[order][:, order]), axis=1)
        useful = (labels[order] != own) & (labels[order] >= 0)
        chosen = xp.argsort(xp.where(useful, turn, len(others) + 1))[:n_starts]
        steps.append(pool[order[chosen]] - x)
        flipped.append(useful[chosen])
    found = xp.stack(steps), xp.stack(flipped)
    problem.offer(problem.at(found[0]), found[1])
    return found


def _labels(model: Classifier, pool: Array) -> Array:
    """Class codes, with -1 where the model fails: one bad row must not take the others with it."""
    try:
        return model.predict(pool)
    except ModelError:
        if len(pool) == 1:
            return model.device.put(np.array([-1]))
    half = len(pool) // 2
    return namespace(pool).concat([_labels(model, pool[:half]), _labels(model, pool[half:])])


def _along_rays(problem: Problem, queries: int) -> tuple[Array, Array]:
    """Noise of growing size, from far below the size of the values to far above it."""
    xp, (n, d) = problem.xp, problem.x.shape
    draws = problem.array(np.stack([rng.standard_normal((3, d + 1024)) for rng in problem.generators(1)]))
    magnitude = xp.abs(problem.x)
    top = xp.max(magnitude, axis=1, keepdims=True)
    top = xp.where(top > 0, top, 1)
    # Features in mixed units move by like amounts on some rays, and by like shares on the others.
    relative = xp.where(magnitude > 0, magnitude, xp.mean(magnitude, axis=1, keepdims=True)) / top
    steps = xp.zeros((n, _RAYS, d), dtype=problem.x.dtype, device=problem.x.device)
    flipped = xp.zeros((n, _RAYS), dtype=xp.bool, device=problem.x.device)
    limit = problem.farthest[:, None]
    if problem.lower is not None:
        limit = xp.minimum(limit, 10 * xp.max(problem.upper - problem.lower))
    least = xp.minimum(top, limit) * 1e-3
    for turn in range(max(_RUNGS, queries // _RAYS)):
        # After the first climb only rows without any start go on, with new rays at every size.
        active = problem.rows[xp.sum(flipped, axis=1) < (2 if turn < _RUNGS else 1)]
        if active.shape[0] == 0:
            break
        rays = []
        for k in range(_RAYS // 2):
            offset = 37 * (turn * _RAYS + k) % 1024
            ray, other, rare = (draws[active, i, (offset * (i + 1)) % 1024 :][:, :d] for i in range(3))
            # A plain ray, one scaled by the values, a sparse one, and one that shifts all features alike.
            ray = (
                ray,
                ray * relative[active],
                ray * (rare >= _cut(problem, rare)),
                other[:, :1] + 0.3 * ray,
            )[k]
            rays += [ray, -ray]
        height = (turn % _RUNGS + 1 - turn // _RUNGS * 0.618 % 1) / _RUNGS
        size = xp.exp((1 - height) * xp.log(least) + height * xp.log(limit))[active]
        with problem.part(active) as part:
            points = part.at(size[..., None] * xp.stack(rays, axis=1))
            hits = part.flips(points) & ~flipped[active]
            part.offer(points, hits)
        steps[active] = xp.where(hits[..., None], points - part.x[:, None], steps[active])
        flipped[active] |= hits
    return steps, flipped


def _cut(problem: Problem, values: Array) -> Array:
    """The level that about a tenth of each row's normal draws pass, and at least one."""
    return problem.xp.clip(problem.xp.max(values, axis=1, keepdims=True), None, 1.28)
