"""The driver: it runs the methods that a model allows, and retires each row once it is answered."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, to_numpy
from elbowroom._attacks.answers import by_labels, by_scores
from elbowroom._attacks.ascent import ascend
from elbowroom._attacks.coordinates import FEW_FEATURES
from elbowroom._attacks.gradient import search_from_outside, search_gradients
from elbowroom._attacks.queries import search_labels, search_scores
from elbowroom._attacks.rays import rounded
from elbowroom._attacks.sparse_gradient import attack_sparse_gradient
from elbowroom._attacks.sparse_random import attack_sparse_random
from elbowroom._attacks.swaps import search_swaps
from elbowroom._data import Dataset
from elbowroom._errors import ModelError
from elbowroom._measure.outcome import failed, outcome, remarks
from elbowroom._models import Classifier, Differentiable, Forest, Linear, Scorer
from elbowroom._parallel import Columns, map_rows
from elbowroom._problem import Problem
from elbowroom._results.result import distinct
from elbowroom._spec import Specification
from elbowroom._verify.linear import solve_linear
from elbowroom._verify.network import prove_network
from elbowroom._verify.sparse_linear import solve_sparse_linear
from elbowroom._verify.trees import misses_swaps, solve_trees

# Rows and values in a piece: enough to fill a batch, and few enough that a checkpoint loses little.
_PIECE_ROWS, _PIECE_VALUES = 64, 400_000
_CLIMBING_ROWS = 256  # at budgets, few rows reach the long rounds, and they too should fill a batch


@dataclass(frozen=True)
class Method:
    """An attack or a proof, and what it needs from a model and a specification."""

    name: str
    work: Callable[[Problem], None]
    needs: type  # the kind of Classifier
    when: Callable[[Any, Specification], bool] = lambda model, spec: True
    weaker: bool = False  # only for rows that no earlier attack has `searched`


def _follow_gradients(problem: Problem, guide: Differentiable | None = None) -> None:
    if problem.spec.budgets is None:
        rounded(search_gradients, problem, guide or problem.model)
    else:
        ascend(problem, guide or problem.model)
    problem.searched &= not _coarse(problem.spec)


def _coarse(spec: Specification) -> bool:
    """Rounding serves an image, but a table's few whole steps need the search on single features too."""
    return spec.perturbation.stepped and spec.starts.shape[1] <= FEW_FEATURES


def _swaps_are_left(model: Classifier, spec: Specification) -> bool:
    """The tree solver makes swaps itself."""
    if isinstance(model, Forest):
        return misses_swaps(model.trees, spec.perturbation)
    return bool(spec.perturbation.geometry.choices)


def _swap(problem: Problem) -> None:
    search_swaps(problem, by_scores if isinstance(problem.model, Scorer) else by_labels, _work)


# Cheapest first. The model's guides are followed between the two.
SOLVERS = (
    Method("linear", solve_linear, Linear),
    Method("trees", solve_trees, Forest),
)
METHODS = (
    Method("gradients", _follow_gradients, Differentiable),
    Method(
        "outside",
        partial(rounded, search_from_outside),
        Differentiable,
        lambda m, q: not _coarse(q),
        weaker=True,
    ),
    Method("scores", search_scores, Scorer, weaker=True),
    Method("labels", search_labels, Classifier, weaker=True),
    Method("swaps", _swap, Classifier, _swaps_are_left),
    Method("proof", prove_network, Classifier, lambda m, q: q.certify and not isinstance(m, Linear | Forest)),
)
# The count of changed features has no gradient and no dual, so l0 has methods of its own.
SPARSE_METHODS = (
    Method("linear", solve_sparse_linear, Linear),
    Method("trees", solve_trees, Forest),
    Method("gradients", attack_sparse_gradient, Differentiable),
    Method("random search", attack_sparse_random, Classifier, weaker=True),
)


def methods_for(model: Classifier, spec: Specification) -> list[Method]:
    if spec.perturbation.norm.sparse:
        return [m for m in SPARSE_METHODS if isinstance(model, m.needs) and m.when(model, spec)]
    guided = [
        Method(guide.role, partial(_follow_gradients, guide=guide), Classifier) for guide in model.guides
    ]
    return [m for m in (*SOLVERS, *guided, *METHODS) if isinstance(model, m.needs) and m.when(model, spec)]


def main_method(model: Classifier, spec: Specification) -> str:
    """The name of the best that the model itself allows."""
    return next(m.name for m in methods_for(model, spec) if m in SOLVERS + METHODS + SPARSE_METHODS)


def solve_rows(
    model: Classifier, data: Dataset, spec: Specification, label: str, **more: Any
) -> tuple[Columns, tuple[str, ...]]:
    """Every row's bracket, point and status, and any notes. `more` goes to `map_rows`."""
    climbing = spec.budgets is not None and isinstance(model, Differentiable) and not spec.certify
    on_trees = spec.budgets is not None and isinstance(model, Forest) and not spec.certify
    most = _CLIMBING_ROWS if climbing or on_trees else _PIECE_ROWS
    piece = model.device.batch_scale * max(1, min(most, _PIECE_VALUES // data.n_features))
    spec.criterion.check(model)
    memory = (spec.run.memory,) if spec.certify else ()  # a proof gets further with more
    columns, notes = map_rows(
        _solve,
        model,
        data,
        replace(spec, n_rows=len(data)),
        spec.run,
        failed=failed,
        piece=piece,
        label=label,
        beside=(np.arange(len(data)),),
        behaviour=lambda: memory,
        **more,
    )
    return columns, distinct(notes, remarks(columns, model))


def _solve(model: Classifier, x: FloatArray, spec: Specification, rows: IntArray) -> Columns:
    problem = Problem.of(model, x, spec.take(rows))
    problem.queries += 1
    # A row may fail as it is, as one that is in its target class already.
    problem.exact |= problem.failure.contains(problem.answers[:, None])[:, 0]
    problem.upper[problem.exact] = 0
    _work(problem)
    names = np.array([method.name for method in methods_for(model, spec)])[to_numpy(problem.found_by)]
    return outcome(problem, names, on_boundary=isinstance(model, Linear | Forest))


def _work(problem: Problem) -> None:
    outer = problem.method  # a method that calls the others keeps the credit
    for number, method in enumerate(methods_for(problem.model, problem.spec)):
        problem.method = outer or number
        rows = problem.open & ~problem.searched if method.weaker else problem.open
        _attempt(method, problem, problem.rows[rows])


def _attempt(method: Method, problem: Problem, rows: Array) -> None:
    """A row on whose points the model raises keeps what it has, and goes on to the next method."""
    if len(rows) == 0:
        return
    try:
        with problem.part(rows) as part:
            method.work(part)
    except ModelError as error:
        problem.model.predict(problem.x[rows])  # if the rows themselves fail, so does the piece
        problem.refused(str(error))
        for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]) if len(rows) > 1 else ():
            _attempt(method, problem, half)
