"""First points with another prediction, for searches that have no gradient to follow."""

import numpy as np

from elbowroom._arrays import Array
from elbowroom._attacks.line_search import bisect
from elbowroom._problem import Problem

_RAYS = 8  # a turn: four kinds, each both ways
_RUNGS = 24  # sizes of noise, in even ratios
_LEAST_SIZE, _MOST_WIDTHS = 1e-3, 10  # rays run from this share of a row's values to this many box widths
_GOLDEN = 0.618  # each further climb is shifted by it, which spreads the rungs most evenly
_WINDOWS, _STRIDE = 1024, 37  # rays are windows on a few draws; a prime stride visits every window
_SPARSE = 1.28  # a tenth of normal draws pass it
_JITTER = 0.3  # keeps a ray that shifts all features alike from running parallel to a boundary
_HALVINGS = 7  # the walk needs a start within about 1% of the boundary
_GROUPS = 20  # rows that have used about as many queries walk together, in at most this many batches


def find_starts(problem: Problem, n_starts: int, queries: int) -> tuple[Array, ...]:
    """(rows, n_starts) steps that just change the prediction, which rows have any, and the queries used.

    They lead towards other rows of the data, of as many classes as possible, and along random rays.
    """
    xp, rows, before = problem.xp, problem.rows[:, None], problem.queries + 0
    kinds = [_towards_others(problem, n_starts), _along_rays(problem, queries // 2)]
    steps, flipped = (xp.concat(list(part), axis=1) for part in zip(*kinds, strict=True))
    first = xp.argmax(xp.astype(flipped, xp.int8), axis=1)[:, None]
    order = xp.argsort(xp.astype(~flipped, xp.int8), axis=1)[:, : n_starts + 2]
    found = xp.any(flipped, axis=1)
    steps = steps[rows, xp.where(flipped[rows, order], order, first)] * found[:, None, None]
    if xp.any(found):
        with problem.part(found) as part:
            steps[found] = part.allowed(steps[found] * bisect(part, steps[found], 0, 1, _HALVINGS))
    grain = queries // _GROUPS + 1
    used = (problem.queries - before + grain - 1) // grain * grain
    return steps[rows, xp.argsort(problem.perturbation.length(steps), axis=1)[:, :n_starts]], found, used


def _towards_others(problem: Problem, n_starts: int) -> tuple[Array, Array]:
    xp, others = problem.xp, problem.array(problem.spec.starts)
    steps, flipped, asked = [], [], None
    for row, x in enumerate(problem.x):
        pool = problem.perturbation.project(x, others)
        # Where the allowed points differ between rows, each row asks about its own.
        if asked is None or xp.any(pool != asked):
            asked, labels = pool, problem.labels(pool)
            flat = xp.reshape(labels, (len(pool), -1))
            same = xp.all(flat[:, None] == flat[None, :], axis=2)
        order = xp.argsort(problem.perturbation.length(pool - x))
        # The nearest row of each class comes first, then the second nearest of each.
        turn = xp.sum(xp.tril(same[order][:, order]), axis=1)
        useful = problem.failure[row : row + 1].contains(labels[order][None])[0]
        chosen = xp.argsort(xp.where(useful, turn, len(pool) + 1))[:n_starts]
        steps.append(pool[order[chosen]] - x)
        flipped.append(useful[chosen])
    found = xp.stack(steps), xp.stack(flipped)
    problem.offer(problem.at(found[0]), found[1])
    return found


def _along_rays(problem: Problem, queries: int) -> tuple[Array, Array]:
    """Noise of growing size, from far below the size of the values to far above it."""
    xp, (n, d) = problem.xp, problem.x.shape
    draws = problem.array(np.stack([rng.standard_normal((3, d + _WINDOWS)) for rng in problem.generators(1)]))
    unit = problem.perturbation.from_units
    magnitude = xp.abs(unit(problem.x, -1))
    top = xp.max(magnitude, axis=1, keepdims=True)
    top = xp.where(top > 0, top, 1)
    # Features in mixed units move by like amounts on some rays, and by like shares on the others.
    relative = xp.where(magnitude > 0, magnitude, xp.mean(magnitude, axis=1, keepdims=True)) / top
    steps = xp.zeros((n, _RAYS, d), dtype=problem.x.dtype, device=problem.x.device)
    flipped = xp.zeros((n, _RAYS), dtype=xp.bool, device=problem.x.device)
    lower, upper = problem.perturbation.limits(problem.x)
    limit = xp.minimum(problem.farthest, _MOST_WIDTHS * xp.max(unit(upper - lower, -1), axis=1))[:, None]
    limit = xp.where(limit > 0, limit, 1)  # a row in which nothing can move
    least = xp.minimum(top, limit) * _LEAST_SIZE
    for turn in range(max(_RUNGS, queries // _RAYS)):
        # After the first climb only rows without any start go on, with new rays at every size.
        active = problem.rows[xp.sum(flipped, axis=1) < (2 if turn < _RUNGS else 1)]
        if active.shape[0] == 0:
            break
        rays = []
        for k in range(_RAYS // 2):
            offset = _STRIDE * (turn * _RAYS + k) % _WINDOWS
            ray, other, rare = (draws[active, i, (offset * (i + 1)) % _WINDOWS :][:, :d] for i in range(3))
            # A plain ray, one scaled by the values, a sparse one, and one that shifts all features alike.
            ray = (
                ray,
                ray * relative[active],
                ray * (rare >= xp.clip(xp.max(rare, axis=1, keepdims=True), None, _SPARSE)),
                other[:, :1] + _JITTER * ray,
            )[k]
            rays += [ray, -ray]
        height = (turn % _RUNGS + 1 - turn // _RUNGS * _GOLDEN % 1) / _RUNGS
        size = xp.exp((1 - height) * xp.log(least) + height * xp.log(limit))[active]
        with problem.part(active) as part:
            points = part.at(size[..., None] * unit(xp.stack(rays, axis=1)))
            hits = part.succeeds(points) & ~flipped[active]
            part.offer(points, hits)
        steps[active] = xp.where(hits[..., None], points - part.x[:, None], steps[active])
        flipped[active] |= hits
    return steps, flipped
