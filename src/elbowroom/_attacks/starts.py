"""First points that succeed, for searches that have no gradient to follow.

They lie towards other rows of the data, and along random rays. Each is then bisected back to the boundary.
"""

from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array
from elbowroom._attacks.line_search import bisect
from elbowroom._problem import Problem, Stream


@dataclass(frozen=True)
class StartSettings:
    """The constants of the search for starts.

    Attributes:
        rungs: Rays are tried at this many sizes, in even ratios. That is one climb.
        least_size, most_widths: The sizes run from this share of a row's values to this many box widths.
        shift: Each further climb is shifted by this share of a rung. The golden ratio spreads them best.
        windows, stride: Rays are windows on a few draws, and a prime stride visits every window.
        sparse: A sparse ray keeps the features whose draw passes this, as a tenth do.
        jitter: Keeps a ray that shifts all features alike from running parallel to a boundary.
        halvings: The walk needs a start within about 1% of the boundary.
        groups: Rows that have used about as many queries walk together, in at most this many batches.
    """

    rungs: int = 24
    least_size: float = 1e-3
    most_widths: float = 10
    shift: float = 0.618
    windows: int = 1024
    stride: int = 37
    sparse: float = 1.28
    jitter: float = 0.3
    halvings: int = 7
    groups: int = 20


SETTINGS = StartSettings()
_RAYS = 8  # at one size: four kinds, each both ways


def find_starts(problem: Problem, n_starts: int, queries: int) -> tuple[Array, Array, Array]:
    """(rows, n_starts) steps that only just succeed, which rows have any, and about how many queries it took.

    A row with fewer starts repeats its first, and one with none has steps of zero.
    """
    xp, rows = problem.xp, problem.rows[:, None]
    before = xp.asarray(problem.queries, copy=True)
    kinds = _towards_others(problem, n_starts), _along_rays(problem, queries // 2)
    steps = xp.concat([kind[0] for kind in kinds], axis=1)
    succeeded = xp.concat([kind[1] for kind in kinds], axis=1)
    found = xp.any(succeeded, axis=1)
    order = xp.argsort(xp.astype(~succeeded, xp.int8), axis=1, stable=True)[:, : n_starts + 2]
    order = xp.where(succeeded[rows, order], order, order[:, :1])
    steps = xp.where(found[:, None, None], steps[rows, order], 0)
    if xp.any(found):
        with problem.part(found) as part:
            steps[found] = part.allowed(steps[found] * bisect(part, steps[found], 0, 1, SETTINGS.halvings))
    grain = queries // SETTINGS.groups + 1
    used = (problem.queries - before + grain - 1) // grain * grain
    shortest = xp.argsort(problem.perturbation.length(steps), axis=1)[:, :n_starts]
    return steps[rows, shortest], found, used


def _towards_others(problem: Problem, n_starts: int) -> tuple[Array, Array]:
    """Steps to near rows of as many other classes as possible, and which of them succeed."""
    xp, others = problem.xp, problem.array(problem.spec.starts)
    steps, succeeded, asked = [], [], None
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
        fails = problem.is_failure(labels[order][None], problem.failure[row : row + 1])[0]
        chosen = xp.argsort(xp.where(fails, turn, len(pool) + 1))[:n_starts]
        steps.append(pool[order[chosen]] - x)
        succeeded.append(fails[chosen])
    problem.offer(problem.at(xp.stack(steps)), xp.stack(succeeded))
    return xp.stack(steps), xp.stack(succeeded)


def _along_rays(problem: Problem, queries: int) -> tuple[Array, Array]:
    """Random steps of growing size, from far below the size of the values to far above it."""
    xp, rays = problem.xp, _Rays(problem)
    steps = xp.repeat(xp.zeros_like(problem.x)[:, None], _RAYS, axis=1)
    succeeded = xp.zeros_like(steps[..., 0], dtype=xp.bool)
    for turn in range(max(SETTINGS.rungs, queries // _RAYS)):
        # After the first climb only rows without any start go on, with new rays at every size.
        wanted = 2 if turn < SETTINGS.rungs else 1
        rows = problem.rows[xp.sum(succeeded, axis=1) < wanted]
        if len(rows) == 0:
            break
        with problem.part(rows) as part:
            points = part.at(rays.steps(rows, turn))
            new = part.succeeds(points) & ~succeeded[rows]
            part.offer(points, new)
        steps[rows] = xp.where(new[..., None], points - part.x[:, None], steps[rows])
        succeeded[rows] |= new
    return steps, succeeded


class _Rays:
    """Random steps for each row, which grow from turn to turn."""

    def __init__(self, problem: Problem) -> None:
        xp, from_units = problem.xp, problem.perturbation.from_units
        self._problem = problem
        shape = 3, problem.x.shape[1] + SETTINGS.windows
        draws = [rng.standard_normal(shape) for rng in problem.generators(Stream.STARTS)]
        self._draws = problem.array(np.stack(draws))
        sizes = xp.abs(from_units(problem.x, -1))
        largest = xp.max(sizes, axis=1, keepdims=True)
        largest = xp.where(largest > 0, largest, 1)
        self._relative = xp.where(sizes > 0, sizes, xp.mean(sizes, axis=1, keepdims=True)) / largest
        lower, upper = problem.perturbation.limits(problem.x)
        width = xp.max(from_units(upper - lower, -1), axis=1)
        most = xp.minimum(problem.farthest, SETTINGS.most_widths * width)[:, None]
        self._most = xp.where(most > 0, most, 1)  # a row in which nothing can move
        self._least = xp.minimum(largest, self._most) * SETTINGS.least_size

    def steps(self, rows: Array, turn: int) -> Array:
        xp = self._problem.xp
        plain = self._draw(rows, turn, 0)
        # Features in mixed units move by like amounts on some rays, and by like shares on these.
        relative = self._draw(rows, turn, 1) * self._relative[rows]
        luck = self._draw(rows, turn, 2, which=2)
        needed = xp.clip(xp.max(luck, axis=1, keepdims=True), None, SETTINGS.sparse)
        sparse = xp.where(luck >= needed, self._draw(rows, turn, 2), 0)
        shifted = self._draw(rows, turn, 3, which=1)[:, :1] + SETTINGS.jitter * self._draw(rows, turn, 3)
        rays = xp.stack(
            [sign * ray for ray in (plain, relative, sparse, shifted) for sign in (1, -1)], axis=1
        )
        climb, rung = divmod(turn, SETTINGS.rungs)
        height = (rung + 1 - climb * SETTINGS.shift % 1) / SETTINGS.rungs
        size = self._least[rows] ** (1 - height) * self._most[rows] ** height
        return size[..., None] * self._problem.perturbation.from_units(rays)

    def _draw(self, rows: Array, turn: int, kind: int, which: int = 0) -> Array:
        start = SETTINGS.stride * (turn * _RAYS + kind) * (which + 1) % SETTINGS.windows
        return self._draws[rows, which, start : start + self._problem.x.shape[1]]
