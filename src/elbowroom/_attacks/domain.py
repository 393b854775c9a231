"""The search for the edge of a model's domain, as where a square root or a logarithm meets a negative value.

No margin need lead there. A limit on a single feature within the distance r is passed at one of the two
corners x - r and x + r, so two queries clear most models. Otherwise the corner is bisected, and its features
are then halved until one is left.
"""

import numpy as np

from elbowroom._arrays import Array
from elbowroom._attacks.line_search import bisect
from elbowroom._problem import Problem

_HALVINGS = 20


def search_domain(problem: Problem) -> None:
    xp, radius = problem.xp, problem.upper
    if problem.spec.budgets is not None:
        radius = xp.clip(radius, None, max(problem.spec.budgets))
    rising = problem.perturbation.from_units(xp.ones_like(problem.x))
    corners = xp.where(xp.isfinite(radius), radius, 0)[:, None] * rising
    for steps in (-corners[:, None], corners[:, None]):
        rows = problem.refuses(problem.at(steps))[:, 0]
        if xp.any(rows):
            with problem.part(rows) as part:
                _narrow(part, steps[rows])


def _narrow(problem: Problem, steps: Array) -> None:
    """From refused (rows, 1, features) steps, find the nearest edge on a single feature."""
    xp = problem.xp
    steps = steps * bisect(problem, steps, 0, 1, _HALVINGS, verdict=problem.refuses)
    features = problem.model.device.put(np.arange(steps.shape[2]))
    for bit in range((steps.shape[2] - 1).bit_length()):
        even = xp.where(features // 2**bit % 2 == 0, steps, 0)
        steps = xp.where(problem.refuses(problem.at(even))[..., None], even, steps - even)
    points = problem.at(steps)
    problem.offer(points, problem.refuses(points))
