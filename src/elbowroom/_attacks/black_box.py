"""The attack on a model without gradients: which searches run, on how many queries, and when that is enough.

Smooth scores first give finite `differences`. Every row then gets the walk along the `boundary`, and with
many features under l-inf, the search along `rays`. A search by `coordinate` follows if there are few
features, or if the scores are piecewise constant.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from elbowroom._arrays import Array, to_numpy
from elbowroom._attacks import boundary
from elbowroom._attacks.answers import Answers, by_scores
from elbowroom._attacks.coordinate import FEW_FEATURES, search_coordinates
from elbowroom._attacks.differences import search_differences
from elbowroom._attacks.line_search import rounded
from elbowroom._attacks.rays import search_rays
from elbowroom._attacks.starts import find_starts
from elbowroom._norm.pairwise import is_euclidean
from elbowroom._problem import Problem


@dataclass(frozen=True)
class BlackBoxSettings:
    """Queries are for each row at effort 1.

    Attributes:
        queries: For the starts and the walk. Probing the model and confirming a point keep that under 6,400.
        retreating: With few features the walk converges early, and this share goes to single features.
        piecewise_queries: More for scores that are piecewise constant, as they give little to steer by.
        patience: Climbs in vain on such scores, after which more seldom help.
        first_look: At budgets, a search of this share of the effort settles most rows that can be broken.
        adequate: The most features for which the walk is adequate at effort 1, under p < 2 and from 2 on. Its
            mean ratio to a linear model's distance is then at most 1.03 (benchmarks/adequacy.py).
        unlike: From labels it is not adequate if one feature's range is this many times that of a tenth of
            them. On a forest of such features it overstated l1 distances nearly fourfold.
        surveyed: With no more features than this, random rays that find no failure at all are believed.
        nearly_linear: The factor within which the planes at a row must foretell the distance that is found.
    """

    queries: int = 6300
    retreating: float = 0.2
    piecewise_queries: int = 20_000
    patience: int = 20
    first_look: float = 0.08
    adequate: tuple[int, int] = (256, 512)
    unlike: float = 100
    surveyed: int = 8
    nearly_linear: float = 1.25


SETTINGS = BlackBoxSettings()


def search_black_box(problem: Problem, answers: Answers) -> None:
    """Search the rows, and mark those for which that is adequate as searched."""
    spec = problem.spec
    if spec.budgets is not None:
        with problem.part(problem.rows) as part:
            part.spec = spec.with_effort(SETTINGS.first_look)
            _search(part, answers)
    rows = problem.open
    if problem.xp.any(rows):
        with problem.part(rows) as part:
            part.searched[...] = False
            _search(part, answers)
            if answers is by_scores or _has_like_ranges(part):
                part.searched |= _walk_is_adequate(part)


def _walk_is_adequate(problem: Problem) -> Array:
    """Whether the search is known to come close to the distance of a linear model with as many features."""
    n_movable = problem.perturbation.n_movable(problem.x.shape[1])
    most = SETTINGS.adequate[0] if problem.perturbation.norm.p < 2 else SETTINGS.adequate[1]
    started = problem.xp.isfinite(problem.upper) | (n_movable <= SETTINGS.surveyed)
    return started & (n_movable <= most * problem.spec.run.effort)


def _has_like_ranges(problem: Problem) -> bool:
    """Whether the features that may move vary about alike in the data, as the walk's probes take them to."""
    perturbation = problem.spec.perturbation
    rows = perturbation.project(to_numpy(problem.given[0]), problem.spec.starts[:-1])  # the last is blank
    ranges = perturbation.from_units(np.ptp(rows, axis=0), -1)
    ranges = ranges[ranges > 1e-9 * ranges.max()]
    return len(ranges) == 0 or bool(ranges.max() <= SETTINGS.unlike * np.quantile(ranges, 0.1))


def _search(problem: Problem, answers: Answers) -> None:
    xp, effort = problem.xp, problem.spec.run.effort
    queries = int(SETTINGS.queries * effort)
    retreating = int(SETTINGS.retreating * queries) if problem.x.shape[1] <= FEW_FEATURES else 0
    starts, found, used = find_starts(problem, boundary.SETTINGS.tracks, queries)
    smooth = xp.zeros_like(found)
    climbing = xp.zeros_like(found)
    if answers is by_scores:
        climbing = _is_piecewise_constant(problem, starts)
        smooth = ~climbing
    rounded(partial(_search_continuous, answers, queries - retreating), problem, starts, found, used, smooth)
    walked = xp.asarray(problem.normal, copy=True)
    climbs = int(SETTINGS.piecewise_queries * effort), max(1, int(SETTINGS.patience * effort))
    only_retreating = found & ~climbing & (used <= queries // 2)
    for rows, (allowed, patience) in ((climbing, climbs), (only_retreating, (retreating, 0))):
        rows = rows & problem.open
        if allowed > 0 and xp.any(rows):
            with problem.part(rows) as part:
                search_coordinates(part, answers, starts[rows], allowed, patience)
    _fill_normals(problem, ~climbing, walked)


def _search_continuous(
    answers: Answers, queries: int, problem: Problem, starts: Array, found: Array, used: Array, smooth: Array
) -> None:
    """The searches that take no account of whole steps. `used` of the `queries` went on finding starts."""
    xp = problem.xp
    foretold = xp.full_like(problem.upper, xp.inf)
    rows = smooth & problem.open
    if xp.any(rows):
        with problem.part(rows) as part:
            foretold[rows] = search_differences(part)
    for spent in sorted(set(used[found].tolist())):
        rows = found & (used == spent) & problem.open
        if xp.any(rows):
            with problem.part(rows) as part:
                boundary.walk(part, answers, starts[rows], queries - spent)
    if problem.x.shape[1] > FEW_FEATURES and problem.perturbation.norm.p == math.inf:
        search_rays(problem, answers)
    # Finite differences are exact for a linear model, and so adequate for one that proves nearly linear.
    ends = xp.stack([foretold, problem.upper])
    problem.searched |= xp.max(ends, axis=0) < SETTINGS.nearly_linear * xp.min(ends, axis=0)


def _fill_normals(problem: Problem, rows: Array, walked: Array) -> None:
    """Give a normal to those of the rows whose point came without one.

    Retreats move a point only a little along a smooth boundary, so the walk's normal still serves. Failing
    that, the boundary touches the norm's ball at a nearest point, and shares its normal.
    """
    norm, scaled = problem.perturbation.norm, problem.perturbation.from_units
    touching = scaled(norm.dual.steepest(scaled(problem.point - problem.x, -1)), -1)
    for normal in (touching,) if is_euclidean(norm) else (walked, touching):
        missing = rows & ~problem.xp.any(problem.normal != 0, axis=1)
        problem.normal[missing] = normal[missing]


def _is_piecewise_constant(problem: Problem, starts: Array) -> Array:
    """Whether the scores stand still between close points, most of the way to the boundary."""
    xp = problem.xp
    # Without a start, the way leads to a row of the data.
    others = problem.allowed(problem.array(problem.spec.starts[:2])[None] - problem.x[:, None])
    other = xp.where(xp.any(others[:, :1] != 0, axis=2, keepdims=True), others[:, :1], others[:, 1:])
    way = xp.where(xp.any(starts[:, :1] != 0, axis=2, keepdims=True), starts[:, :1], other)
    shares = problem.array([0.8, 0.8001, 0.9, 0.9001, 1, 1.0001])
    points = problem.at(way * shares[:, None])
    scores = problem.scores(xp.reshape(points, (-1, points.shape[2])))
    problem.queries += points.shape[1]
    same = xp.reshape(xp.all(scores[::2] == scores[1::2], axis=1), (points.shape[0], -1))
    return xp.sum(same, axis=1) >= 2
