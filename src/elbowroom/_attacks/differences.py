"""Gradients from scores, by finite differences (ZOO; Chen et al. 2017), and DeepFool's steps along them.

    w_j = (margin(p + h_j e_j) - margin(p)) / h_j

One query for each feature gives the tangent planes of all rivals at once, so this is exact for a linear model
in any norm. Random probes need several times as many queries to do as well on one rival. With few features
the differences are central, which costs twice as much and does not tilt the planes of a curved model.
"""

from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, like, to_numpy
from elbowroom._attacks.coordinate import FEW_FEATURES
from elbowroom._attacks.line_search import cross
from elbowroom._problem import Problem
from elbowroom._spec.polytope import least_step_into


@dataclass(frozen=True)
class DifferenceSettings:
    """The constants of the search by finite differences.

    Attributes:
        queries: The most for each row at effort 1. A row with more features than that gets none.
        planes: The most times that the planes are taken: at the row, and then at the best point so far.
        size: h, as a share of the row's largest value. A smaller one would drown in float32's rounding.
        rivals: How many of those with the greatest margin get a plane.
        tried: How many of the nearest planes are tried on the model.
        cuts: The most planes for a corner. Each takes two queries a feature, so only few features get them.
        depths: How far into a corner a point is tried, as shares of the margin at the row.
        batch_values: Input values in one call.
    """

    queries: int = 6400
    planes: int = 3
    size: float = 0.02
    rivals: int = 100
    tried: int = 3
    cuts: int = 6
    depths: tuple[float, ...] = (1e-4, 1e-2, 0.1)
    batch_values: int = 400_000


SETTINGS = DifferenceSettings()


def search_differences(problem: Problem) -> Array:
    """Returns the distances that the planes at the rows themselves foretell; inf where there are none."""
    foretold = problem.xp.full_like(problem.upper, problem.xp.inf)
    n_movable = problem.perturbation.n_movable(problem.x.shape[1])
    n_planes = min(SETTINGS.planes, int(SETTINGS.queries * problem.spec.run.effort) // n_movable)
    if n_planes > 0:
        for row in range(len(problem.x)):
            with problem.part(problem.rows[row : row + 1]) as one:
                foretold[row] = _search(one, n_planes)
    return foretold


def _search(problem: Problem, n_planes: int) -> Array:
    xp, centre = problem.xp, problem.x[0]
    slopes, foretold = None, []
    start = problem.failure.margins(problem.scores(problem.x))[0]
    problem.queries += 1
    n_rivals = min(SETTINGS.rivals, int(xp.sum(xp.isfinite(start))))
    rivals = xp.argsort(-start)[:n_rivals]
    for _ in range(n_planes):
        margins, newest = _planes(problem, centre, rivals)
        # The mean of two slopes on either side of a kink leads to that kink, where the nearest point lies.
        slopes = newest if slopes is None else (slopes + newest) / 2
        needed = slopes @ (centre - problem.x[0]) - margins
        steps, reached = problem.perturbation.least_step(problem.x[:, None], slopes[None], needed[None])
        lengths = xp.where(reached, problem.perturbation.length(steps), xp.inf)[0]
        for nearest in xp.argsort(lengths, stable=True)[: SETTINGS.tried]:
            cross(problem, steps[:, nearest, None], slopes[None, nearest, None])
        foretold.append(xp.min(lengths))
        if xp.isinf(problem.upper[0]) or not problem.open[0]:
            break
        centre = xp.asarray(problem.point[0], copy=True)
    affordable = len(centre) <= FEW_FEATURES and n_planes == SETTINGS.planes
    one_plane_served = problem.upper[0] <= foretold[0] * (1 + SETTINGS.depths[1])
    if affordable and problem.open[0] and not one_plane_served:
        _search_corner(problem, rivals[:1])
    return foretold[0]


def _search_corner(problem: Problem, rival: Array) -> None:
    """Kelley's cutting planes: the least step into the intersection of the rival's tangent half spaces.

    Where the margin is the least of several, as inside a thin wedge, no one plane leads to a failure, and
    random probes seldom meet one.
    """
    (x,), perturbation, _ = problem.on_host()
    step, normals, gaps = np.zeros_like(x), [], []
    for _ in range(SETTINGS.cuts):
        margin, slope = (to_numpy(v)[0] for v in _planes(problem, problem.array(x + step), rival))
        normals.append(slope.astype(np.float64))
        gaps.append(normals[-1] @ step - margin)
        if not gaps[0] > 0 or not np.isfinite(gaps[-1]):
            return
        for depth in SETTINGS.depths[::-1]:
            step, least, reached = least_step_into(
                perturbation, x, np.array(normals), np.array(gaps), depth * gaps[0]
            )
            if not reached or least >= float(problem.upper[0]) * (1 - SETTINGS.depths[1]):
                return
            problem.try_points(np.zeros(1, np.int64), (x + step)[None], normals[-1][None])


def _planes(problem: Problem, centre: Array, rivals: Array) -> tuple[Array, Array]:
    """For a problem of one row, the rivals' margins at `centre`, and their (rivals, features) slopes."""
    xp, perturbation = problem.xp, problem.perturbation
    largest = float(xp.max(xp.abs(perturbation.from_units(centre, -1))))
    size = perturbation.from_units(xp.full_like(centre, SETTINGS.size * (largest or 1)))
    up, down = (perturbation.project(problem.x[0], centre + change) for change in (size, -size))
    if len(centre) > FEW_FEATURES:  # one side must do, and it is that with more room
        rises = up - centre >= centre - down
        up, down = xp.where(rises, up, centre), xp.where(rises, centre, down)
    at_centre = _margins(problem, centre[None], rivals)
    gained = _gains(problem, centre, at_centre, up, rivals) - _gains(problem, centre, at_centre, down, rivals)
    slopes = gained / xp.where(up > down, up - down, 1)[:, None]
    return like(at_centre[0], centre), xp.where(xp.isfinite(slopes), slopes, 0).T


def _gains(problem: Problem, centre: Array, at_centre: Array, values: Array, rivals: Array) -> Array:
    """(features, rivals): what the margins gain when one feature alone takes its entry of `values`."""
    xp = problem.xp
    gains = xp.zeros((len(centre), len(rivals)), dtype=centre.dtype, device=centre.device)
    moved = xp.nonzero(values != centre)[0]
    batch = max(1, SETTINGS.batch_values // len(centre))
    for first in range(0, len(moved), batch):
        features = moved[first : first + batch]
        points = xp.tile(centre, (len(features), 1))
        points[xp.arange(len(features), device=centre.device), features] = values[features]
        gains[features] = like(_margins(problem, points, rivals) - at_centre, centre)
    return gains


def _margins(problem: Problem, points: Array, rivals: Array) -> Array:
    problem.queries += len(points)
    return problem.xp.clip(problem.failure.margins(problem.scores(points))[:, rivals], -1e15, 1e15)
