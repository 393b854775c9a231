"""The check for gradients that mislead: they must predict what the scores do.

Along a random direction, the change in the margin that the gradient fails to predict is, relative to the
predicted one, about the ratio of the slope that it hides to the slope that it shows.
"""

import math
from typing import Any

from elbowroom._arrays import Array
from elbowroom._attacks.rays import cross
from elbowroom._attacks.tangents import Draws, Tangents
from elbowroom._problem import Problem

# The l2 length of the probes relative to the step's, and how many pairs. A smooth model passes at once.
# One with rounding inside is rough close up, and passes only farther out.
_TRIALS = ((0.03, 2), (0.01, 8), (0.5, 8), (3.0, 8))
_HIDDEN = 0.5  # a hidden slope of this share overstates an l2 distance by a ninth
_ROUNDINGS = 8  # a change within this many of the scores' roundings shows nothing
_LEAST = 0.01  # of a row's own length: a shorter step says nothing of the scale at which to probe
_AGREEMENT = 0.2  # a guide stands in for the model if their boundaries are this near, relative to the step
_WITNESSES, _MOST = 4, 0.75  # that happens by chance on a row, so this many and this share must show it


def judge(problem: Problem, tangents: Tangents, steps: Array, rivals: Array, kept: Any = True) -> None:
    """Mark the rows as searched if the gradients hold around their (rows, 1) steps, and `kept` their word."""
    xp, d, draws = problem.xp, problem.x.shape[1], Draws(problem, 6)
    centres, unit = problem.at(steps), problem.perturbation.from_units
    w, length = tangents.at(problem, centres, rivals)[1], xp.linalg.vector_norm(unit(steps, -1), axis=2)
    length = xp.maximum(length, _LEAST * xp.linalg.vector_norm(unit(centres, -1), axis=2))
    held = xp.zeros_like(problem.searched)
    for turn, (size, pairs) in enumerate(_TRIALS):
        if not xp.any(rows := ~held & xp.any(w[:, 0] != 0, axis=1)):
            break
        with problem.part(rows) as part:
            moves = unit(draws.at(rows, 100 * turn, pairs)) * (size * length[rows] / math.sqrt(d))[..., None]
            points = part.project(centres[rows] + xp.concat([moves, -moves], axis=1))
            scores = tangents.guide.scores(xp.reshape(points, (-1, d)))
            part.queries += 2 * pairs
            margin = tangents.margins(part, scores, xp.repeat(rivals[rows], 2 * pairs, axis=1))
            slopes = w[rows] * (points[:, :pairs] - points[:, pairs:])
            missed = xp.mean((margin[:, :pairs] - margin[:, pairs:] - xp.sum(slopes, axis=2)) ** 2, axis=1)
            shown = xp.mean(xp.vecdot(slopes, slopes), axis=1)
            noise = _ROUNDINGS * xp.reshape(tangents.rounding(part, scores), margin.shape)[:, 0]
        # Two pairs may miss a hidden slope by chance, so they must fit more closely.
        held[xp.nonzero(rows)[0]] = (missed < (_HIDDEN * min(1, pairs / 8) ** 0.5) ** 2 * shown) & (
            shown > noise**2
        )
    if tangents.guide is problem.model:
        problem.searched |= held & kept
        problem.misled[...] = ~problem.searched
    else:
        problem.searched |= held & kept & _stands_in(problem, tangents, steps, w, rivals)


def _stands_in(problem: Problem, tangents: Tangents, steps: Array, w: Array, rivals: Array) -> Array:
    """Whether the guide's boundary lies where the model's does, along each step."""
    xp, stretch = problem.xp, cross(problem, steps, w)
    ends = problem.at(xp.where(xp.isfinite(stretch), stretch, 0)[:, None, None] * steps)
    start, end = (
        tangents.margins(problem, v, rivals) for v in (tangents.scores, tangents.guide.scores(ends[:, 0]))
    )
    problem.queries += 1
    near = xp.abs(end[:, 0]) <= _AGREEMENT * xp.abs(start[:, 0])
    return near & (int(xp.sum(near)) >= max(_WITNESSES, _MOST * len(near)))
