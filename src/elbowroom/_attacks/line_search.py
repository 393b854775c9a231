"""Line searches: where along a step the model itself starts to fail."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from elbowroom._arrays import Array
from elbowroom._problem import Problem
from elbowroom._spec import Specification

# Fine where a surrogate's boundary or a rounded point is nearly right, then wide enough for any whole step.
_STRETCHES = (1, 1.01, 1.03, 1.06, 1.1, 1.2, 1.4, 2, 3, 8, 64, 1e3, 1e5, 1e8)
_HALVINGS = 12


def bisect(
    problem: Problem,
    steps: Array,
    low: Any,
    high: Any,
    halvings: int,
    normals: Array = None,
    verdict: Callable[[Array], Array] | None = None,
) -> Array:
    """The scale at which each step starts to succeed, between `low` and `high`; `high` if it never does.

    `verdict` may stand in for `problem.succeeds`, if it asks for more.
    """
    xp, verdict = problem.xp, verdict or problem.succeeds
    below, above = xp.zeros_like(steps[..., :1]) + low, xp.zeros_like(steps[..., :1]) + high
    seen = xp.zeros_like(below, dtype=xp.bool)
    for _ in range(halvings):
        middle = (below + above) / 2
        flipped = verdict(problem.at(middle * steps))[..., None]
        below, above = xp.where(flipped, below, middle), xp.where(flipped, middle, above)
        seen |= flipped
    points = problem.at(above * steps)
    problem.offer(points, seen[..., 0], normals)
    return above


def cross(problem: Problem, steps: Array, normals: Array) -> None:
    """Stretch (rows, 1, features) steps that nearly succeed until they do, and offer the shortest."""
    xp = problem.xp
    low = xp.zeros_like(steps[..., :1])
    high = xp.full_like(low, xp.inf)
    for stretch in _STRETCHES:
        rows = xp.isinf(high[:, 0, 0]) & xp.any(steps[:, 0] != 0, axis=1)
        if not xp.any(rows):
            break
        with problem.part(rows) as part:
            points = part.at(part.shorten(stretch * steps[rows], part.farthest[:, None]))
            succeeded = part.succeeds(points)
            part.offer(points, succeeded, normals[rows])
        high[rows] = xp.where(succeeded[..., None], stretch, high[rows])
        low[rows] = xp.where(succeeded[..., None], low[rows], stretch)
    rows = xp.isfinite(high[:, 0, 0])
    if xp.any(rows):
        with problem.part(rows) as part:
            bisect(part, steps[rows], low[rows], high[rows], _HALVINGS, normals[rows])


def rounded(attack: Callable[..., None], problem: Problem, *per_row: Array) -> None:
    """Run an attack that needs continuous features, and take its point to whole steps if there are any.

    Rounding a stretched optimum is the cheapest way to gain on a plane, by Lagrange's condition. The
    arrays `per_row` are passed on to the attack.
    """
    if not problem.perturbation.stepped:
        attack(problem, *per_row)
        return
    relaxed = problem.spec.for_distance(problem.spec.perturbation.simplified(steps=False))
    if problem.spec.budgets is None:
        _attack_and_round(attack, problem, relaxed, per_row)
        return
    lengths = _attack_and_round(attack, problem, replace(relaxed, budgets=problem.spec.budgets), per_row)
    # A step that just fits a budget may not once it is rounded, so those rows need the shortest step.
    rows = problem.open & (lengths <= problem.largest_doubt)
    if problem.xp.any(rows):
        with problem.part(rows) as part:
            _attack_and_round(attack, part, relaxed, [values[rows] for values in per_row])


def _attack_and_round(
    attack: Callable[..., None], problem: Problem, relaxed: Specification, per_row: Sequence[Array]
) -> Array:
    """Returns the length of each row's continuous step."""
    xp = problem.xp
    with problem.variant(relaxed) as free:
        attack(free, *per_row)
    cross(problem, (free.point - free.x)[:, None], free.normal[:, None])
    lost = xp.isfinite(free.upper) & xp.isinf(problem.upper)
    problem.searched |= free.searched & ~lost
    problem.misled[...] = (problem.misled | free.misled) & ~problem.searched
    return free.upper
