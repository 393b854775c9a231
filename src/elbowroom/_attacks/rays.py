"""Finding where along a step the model's own prediction changes."""

from collections.abc import Callable
from typing import Any

from elbowroom._arrays import Array
from elbowroom._problem import Problem

# Fine where a guide's boundary or a rounded point is nearly right, and then wide enough for any whole step.
_STRETCHES = (1, 1.01, 1.03, 1.06, 1.1, 1.2, 1.4, 2, 3, 8, 64, 1e3, 1e5, 1e8)
_HALVINGS = 12


def bisect(
    problem: Problem, steps: Array, low: Any, high: Any, halvings: int, normals: Array = None
) -> Array:
    """The scale of each step at which the prediction changes between `low` and `high`; `high` if nowhere."""
    xp = problem.xp
    below, above = xp.zeros_like(steps[..., :1]) + low, xp.zeros_like(steps[..., :1]) + high
    seen = xp.zeros_like(below, dtype=xp.bool)
    for _ in range(halvings):
        middle = (below + above) / 2
        flipped = problem.succeeds(problem.at(middle * steps))[..., None]
        below, above = xp.where(flipped, below, middle), xp.where(flipped, middle, above)
        seen |= flipped
    points = problem.at(above * steps)
    problem.offer(points, seen[..., 0], normals)
    return above


def cross(problem: Problem, steps: Array, normals: Array) -> Array:
    """Stretch (rows, 1) steps that nearly succeed until they do. Returns how far; inf where they never do."""
    xp = problem.xp
    low, high = xp.zeros_like(steps[..., :1]), xp.full_like(steps[..., :1], xp.inf)
    for stretch in _STRETCHES:
        if not xp.any(rows := xp.isinf(high[:, 0, 0]) & xp.any(steps[:, 0] != 0, axis=1)):
            break
        with problem.part(rows) as part:
            points = part.at(part.shorten(stretch * steps[rows], part.farthest[:, None]))
            part.offer(points, won := part.succeeds(points), normals[rows])
        high[rows] = xp.where(won[..., None], stretch, high[rows])
        low[rows] = xp.where(won[..., None], low[rows], stretch)
    if xp.any(rows := xp.isfinite(high[:, 0, 0])):
        with problem.part(rows) as part:
            high[rows] = bisect(part, steps[rows], low[rows], high[rows], _HALVINGS, normals[rows])
    return high[:, 0, 0]


def rounded(attack: Callable[..., None], problem: Problem, *arguments: Any) -> None:
    """Run an attack that needs continuous features, and take its point to whole steps if there are any.

    Rounding a stretched optimum is the cheapest way to gain on a plane, by Lagrange's condition.
    """
    if not problem.perturbation.stepped:
        attack(problem, *arguments)
        return
    relaxed = problem.spec.for_distance(problem.spec.perturbation.simplified(steps=False))
    with problem.variant(relaxed) as free:
        attack(free, *arguments)
    cross(problem, (free.point - free.x)[:, None], free.normal[:, None])
    problem.searched |= free.searched & problem.xp.isfinite(problem.upper)
    problem.misled[...] = (problem.misled | free.misled) & ~problem.searched
