"""Which search a model gets, and how the queries are shared out."""

from elbowroom._adversarial.attacks.coordinates import search_coordinates
from elbowroom._adversarial.attacks.gradient import search_gradients
from elbowroom._adversarial.attacks.moves import Moves, SplitMoves
from elbowroom._adversarial.attacks.starts import find_starts
from elbowroom._adversarial.attacks.walk import TRACKS, walk
from elbowroom._adversarial.problem import Problem
from elbowroom._arrays import Array, FloatArray
from elbowroom._models import Differentiable, Forest, Scorer
from elbowroom._norm.pairwise import is_euclidean

# For each row at effort 1. Probing the model and confirming the point keep the totals within 500 and 6,400.
_GRADIENT_PASSES = 470
_QUERIES = 6_300
_PIECEWISE_QUERIES = 20_000
_PATIENCE = 20

_FEW_FEATURES = 64


def search(problem: Problem, others: FloatArray, shape: tuple[int, ...], effort: float) -> None:
    """Leave in `problem` the nearest change of prediction that the model's interface lets us find."""
    model, rows = problem.classifier, problem.rows
    if isinstance(model, Differentiable):
        rows = search_gradients(problem, model, int(_GRADIENT_PASSES * effort))
    with problem.part(rows) as part:
        if len(rows):
            _without_gradients(part, others, shape, effort)


def _without_gradients(problem: Problem, others: FloatArray, shape: tuple[int, ...], effort: float) -> None:
    xp, model, queries = problem.xp, problem.classifier, int(_QUERIES * effort)
    climbing = int(_PIECEWISE_QUERIES * effort), max(1, int(_PATIENCE * effort))
    starts, found, used = find_starts(problem, others, TRACKS, queries)
    few = problem.x.shape[1] <= _FEW_FEATURES
    # With few features the walk converges early, and retreating on single features helps trees and l1.
    retreating = queries // 5 if few else 0
    # On a forest the walk moves many cheap features at once, which no single split would reward.
    if few or not isinstance(model, Forest):
        for allowed in sorted(set(used[found].tolist())):
            rows = found & (used == allowed)
            with problem.part(rows) as part:
                walk(part, starts[rows], shape, queries - allowed - retreating)
    if isinstance(model, Forest):
        problem.normal[...] = 0  # the walk's is no face of a cell
        search_coordinates(problem, SplitMoves(model.trees), starts, *climbing)
        return
    flat = _is_piecewise_constant(problem, starts) if isinstance(model, Scorer) else xp.zeros_like(found)
    walked = xp.asarray(problem.normal, copy=True)
    for rows, work in ((flat, climbing), (found & ~flat & (used <= queries // 2), (retreating, 0))):
        if work[0] and xp.any(rows):
            with problem.part(rows) as part:
                search_coordinates(part, Moves(), starts[rows], *work)
    # Retreats move a point only a little along a smooth boundary, so the walk's normal still serves.
    # Failing that, the boundary touches the norm's ball at a nearest point, and shares its normal.
    touching = problem.norm.dual.steepest(problem.point - problem.x)
    for normal in (touching,) if is_euclidean(problem.norm) else (walked, touching):
        rows = ~flat & ~xp.any(problem.normal != 0, axis=1)
        problem.normal[rows] = normal[rows]


def _is_piecewise_constant(problem: Problem, starts: Array) -> Array:
    """Whether the scores stand still between close points, most of the way to the boundary."""
    xp, model = problem.xp, problem.classifier
    assert isinstance(model, Scorer)
    points = problem.at(starts[:, :1] * problem.array([0.8, 0.8001, 0.9, 0.9001, 1, 1.0001])[:, None])
    scores = model.scores(xp.reshape(points, (-1, points.shape[2])))
    problem.queries += points.shape[1]
    same = xp.reshape(xp.all(scores[::2] == scores[1::2], axis=1), (points.shape[0], -1))
    return xp.sum(same, axis=1) >= 2
