"""The searches without gradients, and how their queries are shared out."""

from collections.abc import Callable
from functools import partial

from elbowroom._arrays import Array
from elbowroom._attacks.answers import Answers, by_labels, by_scores
from elbowroom._attacks.coordinates import FEW_FEATURES, search_coordinates
from elbowroom._attacks.rays import rounded
from elbowroom._attacks.starts import find_starts
from elbowroom._attacks.walk import TRACKS, walk
from elbowroom._norm.pairwise import is_euclidean
from elbowroom._problem import Problem

# For each row at effort 1. Probing the model and confirming the point keep the walk's total within 6,400.
_QUERIES = 6_300
_PIECEWISE_QUERIES = 20_000  # a forest answers quickly, and its cells give little to steer by
_PATIENCE = 20  # climbs in vain, after which more seldom help
_SHORT_SEARCH = 0.08  # of the effort: enough for starting points and a few steps of the walk


def search_labels(problem: Problem) -> None:
    _in_stages(problem, partial(_search, answers=by_labels))


def search_scores(problem: Problem) -> None:
    _in_stages(problem, partial(_search, answers=by_scores))


def _in_stages(problem: Problem, search: Callable[[Problem], None]) -> None:
    """At budgets, a short search settles most of the rows that can be broken."""
    spec = problem.spec
    for share in (1,) if spec.budgets is None else (_SHORT_SEARCH, 1):
        if problem.xp.any(rows := problem.open):
            with problem.part(rows) as part:
                part.spec = spec.with_effort(share)
                search(part)
    problem.searched[...] = True


def _queries(problem: Problem) -> int:
    return int(_QUERIES * problem.spec.run.effort)


def _retreating(problem: Problem) -> int:
    """With few features the walk converges early, and retreating on single features helps trees and l1."""
    return _queries(problem) // 5 if problem.x.shape[1] <= FEW_FEATURES else 0


def _climbing(problem: Problem) -> tuple[int, int]:
    effort = problem.spec.run.effort
    return int(_PIECEWISE_QUERIES * effort), max(1, int(_PATIENCE * effort))


def _walk(problem: Problem, answers: Answers, starts: Array, found: Array, used: Array) -> None:
    for spent in sorted(set(used[found].tolist())):
        rows = found & (used == spent) & problem.open
        if not problem.xp.any(rows):
            continue
        with problem.part(rows) as part:
            rounded(walk, part, answers, starts[rows], _queries(problem) - spent - _retreating(problem))


def _search(problem: Problem, answers: Answers) -> None:
    xp, norm = problem.xp, problem.perturbation.norm
    starts, found, used = find_starts(problem, TRACKS, _queries(problem))
    _walk(problem, answers, starts, found, used)
    flat = xp.zeros_like(found) if answers is by_labels else _is_piecewise_constant(problem, starts)
    smooth, walked = found & ~flat & (used <= _queries(problem) // 2), xp.asarray(problem.normal, copy=True)
    for rows, work in ((flat, _climbing(problem)), (smooth, (_retreating(problem), 0))):
        if work[0] and xp.any(rows := rows & problem.open):
            with problem.part(rows) as part:
                search_coordinates(part, answers, starts[rows], *work)
    # Retreats move a point only a little along a smooth boundary, so the walk's normal still serves.
    # Failing that, the boundary touches the norm's ball at a nearest point, and shares its normal.
    scaled = problem.perturbation.from_units
    touching = scaled(norm.dual.steepest(scaled(problem.point - problem.x, -1)), -1)
    for normal in (touching,) if is_euclidean(norm) else (walked, touching):
        rows = ~flat & ~xp.any(problem.normal != 0, axis=1)
        problem.normal[rows] = normal[rows]


def _is_piecewise_constant(problem: Problem, starts: Array) -> Array:
    """Whether the scores stand still between close points, most of the way to the boundary."""
    xp = problem.xp
    points = problem.at(starts[:, :1] * problem.array([0.8, 0.8001, 0.9, 0.9001, 1, 1.0001])[:, None])
    scores = problem.scores(xp.reshape(points, (-1, points.shape[2])))
    problem.queries += points.shape[1]
    same = xp.reshape(xp.all(scores[::2] == scores[1::2], axis=1), (points.shape[0], -1))
    return xp.sum(same, axis=1) >= 2
