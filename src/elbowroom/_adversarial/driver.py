"""The driver: it runs the methods that a model allows, and retires each row once it is answered."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elbowroom._adversarial.attacks.gradient import search_gradients
from elbowroom._adversarial.attacks.queries import search_forest, search_labels, search_scores
from elbowroom._adversarial.problem import Problem, Question
from elbowroom._adversarial.proofs.linear import solve_linear
from elbowroom._adversarial.proofs.tree import solve_tree
from elbowroom._arrays import FloatArray, IntArray, to_numpy, unit
from elbowroom._dataset import Dataset
from elbowroom._models import Classifier, Differentiable, Forest, Linear, Scorer
from elbowroom._parallel import Columns, Run, map_rows
from elbowroom._result import Status
from elbowroom._threat import Threat

# Rows and values in a piece: enough to fill a batch, and few enough that a checkpoint loses little.
_PIECE_ROWS, _PIECE_VALUES = 64, 400_000
# Rows and values kept as starting points: enough to hold every class, and cheap to send to workers.
_OTHER_ROWS, _OTHER_VALUES = 256, 2_000_000
# Rounding differs between batches, so a point goes these shares beyond its step until it succeeds alone.
_BEYOND_A_SEARCH, _FURTHER = 1e-4, (0, 1e-3, 1e-2, 0.1, 1, 10)


@dataclass(frozen=True)
class Method:
    """An attack or a proof, and what it needs from a model."""

    name: str
    work: Callable[[Problem], None]
    needs: Callable[[Classifier], bool]
    proves: bool = False


def _is(kind: type) -> Callable[[Classifier], bool]:
    return lambda model: isinstance(model, kind)


# Cheapest first.
METHODS = (
    Method("linear", solve_linear, _is(Linear), proves=True),
    Method("trees", solve_tree, lambda m: isinstance(m, Forest) and len(m.trees) == 1, proves=True),
    Method("gradients", search_gradients, _is(Differentiable)),
    Method("trees", search_forest, _is(Forest)),
    Method("scores", search_scores, _is(Scorer)),
    Method("labels", search_labels, _is(Classifier)),
)


def first_method(model: Classifier) -> str:
    return next(method.name for method in METHODS if method.needs(model))


def solve_rows(
    model: Classifier, data: Dataset, threat: Threat, run: Run, label: str
) -> tuple[Columns, tuple[str, ...]]:
    """Every row's bracket, point and status, and any notes."""
    n_others = min(len(data), _OTHER_ROWS, max(2, _OTHER_VALUES // data.n_features))
    others = data.read(np.linspace(0, len(data) - 1, n_others).astype(np.int64))
    others = np.vstack([others, others.mean(axis=0), np.zeros(data.n_features)])
    piece = model.device.batch_scale * max(1, min(_PIECE_ROWS, _PIECE_VALUES // data.n_features))
    question = Question(threat, run, data.sample_shape, others)
    return map_rows(_solve, model, data, question, run, failed=_failed, piece=piece, label=label)


def _solve(model: Classifier, x: FloatArray, question: Question) -> Columns:
    problem = Problem.of(model, x, question)
    for method in METHODS:
        rows = problem.open if method.proves else problem.open & ~problem.searched
        if method.needs(model) and problem.xp.any(rows):
            with problem.part(rows) as part:
                method.work(part)
    # A structure's points are placed with care for rounding, and a search's are not.
    points, reached = _confirm(problem, 0 if isinstance(model, Linear | Forest) else _BEYOND_A_SEARCH)
    found, exact = reached >= 0, to_numpy(problem.exact)
    distance = np.where(exact, to_numpy(problem.lower), question.threat.length(points - x))
    normal = unit(to_numpy(problem.normal).astype(np.float64))
    return {
        "distance": np.where(found, distance, np.inf),
        "point": points,
        "status": np.select([~found, exact], [Status.NOT_FOUND, Status.EXACT], Status.UPPER_BOUND),
        "predicted": model.decode(problem.threat.own),
        "reached": model.decode(reached),
        "normal": np.where((found & normal.any(axis=1))[:, None], normal, np.nan),
        "queries": to_numpy(problem.queries).astype(np.int64),
    }


def _confirm(problem: Problem, beyond: float) -> tuple[FloatArray, IntArray]:
    """Each row's point as the original model sees it alone, and its class; NaN and -1 if it fails there."""
    model, threat, x = problem.model, problem.threat, problem.x
    points, reached = np.full(x.shape, np.nan), np.full(len(x), -1)
    for row in np.flatnonzero(np.isfinite(to_numpy(problem.upper))).tolist():
        found = problem.point[row]
        for share in dict.fromkeys((beyond, *_FURTHER)):
            point = to_numpy(threat.project(x[row], found + share * (found - x[row]))).astype(model.dtype)
            problem.queries[row] += 1
            label = model.predict(problem.array(point[None]))
            if threat[row : row + 1].succeeded(label[None]):
                points[row], reached[row] = point, int(label[0])
                break
    return points, reached


def _failed(model: Classifier, x: FloatArray, question: Question) -> Columns:
    blank = {
        "distance": np.nan,
        "status": Status.MODEL_FAILED,
        "predicted": None,
        "reached": None,
        "queries": 0,
    }
    columns = {name: np.full(len(x), value) for name, value in blank.items()}
    return columns | dict.fromkeys(("point", "normal"), np.full(x.shape, np.nan))
