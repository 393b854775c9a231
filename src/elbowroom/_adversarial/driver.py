"""The driver: it runs the methods that a model allows, and retires each row once it is answered."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._adversarial.attacks.gradient import search_gradients
from elbowroom._adversarial.attacks.queries import search_forest, search_labels, search_scores
from elbowroom._adversarial.problem import Problem, working_rows
from elbowroom._adversarial.proofs.linear import solve_linear
from elbowroom._adversarial.proofs.network import prove_network
from elbowroom._adversarial.proofs.trees import solve_ensemble, solve_tree
from elbowroom._adversarial.question import Question
from elbowroom._arrays import FloatArray, IntArray, LabelArray, to_numpy, unit
from elbowroom._dataset import Dataset
from elbowroom._errors import UnsoundProofError
from elbowroom._models import Classifier, Differentiable, Forest, Linear, Scorer
from elbowroom._parallel import Columns, map_rows
from elbowroom._result import Status, distinct

# Rows and values in a piece: enough to fill a batch, and few enough that a checkpoint loses little.
_PIECE_ROWS, _PIECE_VALUES = 64, 400_000
# Rounding differs between batches, so a point goes these shares beyond its step until it succeeds alone.
_BEYOND_A_SEARCH, _FURTHER = 1e-4, (0, 1e-3, 1e-2, 0.1, 1, 10)
_CLOSED = 1e-9  # ends that differ by this share are one, up to float64's rounding


@dataclass(frozen=True)
class Method:
    """An attack or a proof, and what it needs from a model and a question."""

    name: str
    work: Callable[[Problem], None]
    needs: type  # the kind of Classifier
    when: Callable[[Any, Question], bool] = lambda model, question: True
    weaker: bool = False  # only for rows that no earlier attack has `searched`


# Cheapest first.
METHODS = (
    Method("linear", solve_linear, Linear),
    Method("trees", solve_tree, Forest, lambda model, question: len(model.trees) == 1),
    Method("trees", solve_ensemble, Forest, lambda model, question: question.certify),
    Method("gradients", search_gradients, Differentiable),
    Method("trees", search_forest, Forest, weaker=True),
    Method("scores", search_scores, Scorer, weaker=True),
    Method("labels", search_labels, Classifier, weaker=True),
    Method("proof", prove_network, Classifier, lambda m, q: q.certify and not isinstance(m, Linear | Forest)),
)


def methods_for(model: Classifier, question: Question) -> list[Method]:
    return [method for method in METHODS if isinstance(model, method.needs) and method.when(model, question)]


def solve_rows(
    model: Classifier, data: Dataset, question: Question, targets: LabelArray | None, label: str
) -> tuple[Columns, tuple[str, ...]]:
    """Every row's bracket, point and status, and any notes."""
    piece = model.device.batch_scale * max(1, min(_PIECE_ROWS, _PIECE_VALUES // data.n_features))
    beside = () if targets is None else (targets,)
    columns, notes = map_rows(
        _solve, model, data, question, question.run, failed=_failed, piece=piece, label=label, beside=beside
    )
    said = [note for text in np.unique(columns.pop("notes")).tolist() for note in text.splitlines()]
    return columns, distinct(notes, tuple(said))


def _solve(
    model: Classifier, x: FloatArray, question: Question, targets: LabelArray | None = None
) -> Columns:
    own = model.predict(working_rows(model, x))
    aim = question.threat.against(own, None if targets is None else model.device.put(model.encode(targets)))
    problem, methods = Problem.of(model, x, question, aim), methods_for(model, question)
    problem.queries += 1
    problem.exact |= aim.succeeded(own[:, None])[:, 0]  # a row that is in its target class already
    problem.upper[problem.exact] = 0
    for problem.method, method in enumerate(methods):
        rows = problem.open & ~problem.searched if method.weaker else problem.open
        if problem.xp.any(rows):
            with problem.part(rows) as part:
                method.work(part)
    return _report(problem, [method.name for method in methods])


def _report(problem: Problem, names: list[str]) -> Columns:
    model, (x, threat) = problem.model, problem.on_host()
    # A structure's points are placed with care for rounding, and at a budget there is no length to spare.
    careful = isinstance(model, Linear | Forest) or problem.question.budgets is not None
    points, reached = _confirm(problem, 0 if careful else _BEYOND_A_SEARCH)
    found, lower, exact = reached >= 0, to_numpy(problem.lower), to_numpy(problem.exact)
    length = np.where(found, threat.length(np.where(found[:, None], points - x, 0)), np.inf)
    if (wrong := ~exact & (lower > length * (1 + _CLOSED))).any():
        raise UnsoundProofError(
            f"A proof says that no step shorter than {lower[wrong][0]:g} succeeds, but one of "
            f"{length[wrong][0]:g} does. This is a fault in elbowroom: please report it."
        )
    distance = np.where(exact & found, lower, length)
    exact = exact | (length <= lower * (1 + _CLOSED))
    columns = {
        "distance": distance,
        "lower": np.where(exact & found, distance, lower),
        "point": points,
        "status": np.select([~found, exact], [Status.NOT_FOUND, Status.EXACT], Status.UPPER_BOUND),
        "found_by": np.where(found, np.array(names)[to_numpy(problem.found_by)], ""),
        "predicted": model.decode(threat.own),
        "reached": model.decode(reached),
        "queries": to_numpy(problem.queries).astype(np.int64),
        "notes": np.full(len(x), "\n".join(sorted(problem.notes))),
    }
    # A search for budgets stops short of the boundary, so it has no normals to give.
    normal = unit(to_numpy(problem.normal).astype(np.float64))[:, : _normal_width(x, problem.question)]
    return columns | {"normal": np.where((found & normal.any(axis=1))[:, None], normal, np.nan)}


def _normal_width(x: FloatArray, question: Question) -> int:
    return x.shape[1] if question.budgets is None else 0


def _confirm(problem: Problem, beyond: float) -> tuple[FloatArray, IntArray]:
    """Each row's point as the original model sees it alone, and its class; NaN and -1 if it fails there."""
    model, (given, threat) = problem.model, problem.on_host()
    x, found = to_numpy(problem.x), to_numpy(problem.point)
    points, reached = np.full(x.shape, np.nan), np.full(len(x), -1)
    for row in np.flatnonzero(np.isfinite(to_numpy(problem.upper))).tolist():
        for share in dict.fromkeys((beyond, *_FURTHER)):
            point = problem.array(found[row] + share * (found[row] - x[row]))
            point = to_numpy(problem.threat.project(problem.x[row], point, swaps=True))
            # What did not move keeps the user's own value, and whole steps are counted from that.
            point = np.where(point == x[row], given[row], point.astype(model.dtype))
            point = threat.project(given[row], point, swaps=True) if threat.discrete else point
            problem.queries[row] += 1
            label = to_numpy(model.predict(problem.array(point[None])))
            if threat[row : row + 1].succeeded(label[None]):
                points[row], reached[row] = point, label[0]
                break
    return points, reached


def _failed(model: Classifier, x: FloatArray, question: Question) -> Columns:
    blank = {"distance": np.nan, "lower": 0.0, "status": Status.MODEL_FAILED, "found_by": "", "notes": ""}
    blank |= {"predicted": None, "reached": None, "queries": 0}
    columns = {name: np.full(len(x), value) for name, value in blank.items()}
    return columns | {"point": np.nan * x, "normal": np.nan * x[:, : _normal_width(x, question)]}
