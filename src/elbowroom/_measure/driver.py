"""The driver: it runs the methods that a model allows, and retires each row once it is answered."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from elbowroom._arrays import Array, FloatArray, to_numpy
from elbowroom._attacks.answers import by_labels, by_scores
from elbowroom._attacks.black_box import search_black_box
from elbowroom._attacks.coordinate import FEW_FEATURES
from elbowroom._attacks.domain import search_domain
from elbowroom._attacks.gradient import search_from_outside, search_gradients
from elbowroom._attacks.line_search import rounded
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
from elbowroom._spec import Criterion, Specification
from elbowroom._verify.linear import solve_linear
from elbowroom._verify.network import prove_network
from elbowroom._verify.sparse_linear import solve_sparse_linear
from elbowroom._verify.trees import misses_swaps, solve_trees
from elbowroom._version import VERSION

# The searches' own version. It goes up with any change to them that can move a figure.
_PROTOCOL = 2

# Rows and values in a piece: enough to fill a batch, and few enough that a checkpoint loses little.
_PIECE_ROWS, _PIECE_VALUES = 64, 400_000
_ROWS_AT_BUDGETS = 256  # there, few rows reach the long rounds, and they too should fill a batch
_ROWS_TO_PROVE = 8


@dataclass(frozen=True)
class Method:
    """An attack or a proof, and what it needs from a model and a specification."""

    name: str  # as results give it, in `method` and `found_by`
    work: Callable[[Problem], None]
    needs: type  # the kind of Classifier
    when: Callable[[Any, Specification], bool] = lambda model, spec: True
    fallback: bool = False  # only for rows that no earlier attack has `searched`
    cited_as: str = ""  # for one that can be the best that a model allows


def _follow_gradients(problem: Problem, surrogate: Differentiable | None = None) -> None:
    rounded(partial(search_gradients, followed=surrogate or problem.model), problem)
    problem.searched &= _rounding_serves(problem.model, problem.spec)


def _rounding_serves(model: Classifier, spec: Specification) -> bool:
    """It does for an image, but a table's few whole steps need the search on single features too."""
    return not spec.perturbation.stepped or spec.starts.shape[1] > FEW_FEATURES


def _gives_labels_alone(model: Classifier, spec: Specification) -> bool:
    return not isinstance(model, Scorer)


def _swaps_are_left(model: Classifier, spec: Specification) -> bool:
    """The tree solver makes swaps itself."""
    if isinstance(model, Forest):
        return misses_swaps(model.trees, spec.perturbation)
    return bool(spec.perturbation.geometry.choices)


def _swap(problem: Problem) -> None:
    search_swaps(problem, by_scores if isinstance(problem.model, Scorer) else by_labels, _work)


def _is_searched(model: Classifier, spec: Specification) -> bool:
    return not isinstance(model, Linear | Forest)


def _is_certified(model: Classifier, spec: Specification) -> bool:
    return spec.certify and _is_searched(model, spec)


_LINEAR = "the closed form for linear models"
_TREES = "branch and bound on the trees"
_GRADIENTS = "PGD and minimum-norm attacks with a smoothed backward pass"
_SCORES = "finite differences and a walk along the boundary, from scores"
_LABELS = "a walk along the boundary, from labels"

# Cheapest first. The model's surrogates are followed between the two.
SOLVERS = (
    Method("linear", solve_linear, Linear, cited_as=_LINEAR),
    Method("trees", solve_trees, Forest, cited_as=_TREES),
)
METHODS = (
    Method("gradients", _follow_gradients, Differentiable, cited_as=_GRADIENTS),
    Method("outside", partial(rounded, search_from_outside), Differentiable, _rounding_serves, fallback=True),
    Method("scores", partial(search_black_box, answers=by_scores), Scorer, fallback=True, cited_as=_SCORES),
    Method(
        "labels",
        partial(search_black_box, answers=by_labels),
        Classifier,
        _gives_labels_alone,
        fallback=True,
        cited_as=_LABELS,
    ),
    Method("swaps", _swap, Classifier, _swaps_are_left),
    Method("domain", search_domain, Classifier, _is_searched),
    Method("proof", prove_network, Classifier, _is_certified, cited_as="bounds on the network"),
)
# The count of changed features has no gradient and no dual, so l0 has methods of its own.
SPARSE_METHODS = (
    Method("linear", solve_sparse_linear, Linear, cited_as=_LINEAR),
    Method("trees", solve_trees, Forest, cited_as=_TREES),
    Method("gradients", attack_sparse_gradient, Differentiable, cited_as="sparse Frank-Wolfe steps"),
    Method("random search", attack_sparse_random, Classifier, fallback=True, cited_as="sparse random search"),
    Method("proof", prove_network, Classifier, _is_certified),  # which says that there is none
)


def methods_for(model: Classifier, spec: Specification) -> list[Method]:
    methods: tuple[Method, ...] = SPARSE_METHODS
    if not spec.perturbation.norm.sparse:
        by_surrogates = (
            Method(s.role, partial(_follow_gradients, surrogate=s), Classifier) for s in model.surrogates
        )
        methods = (*SOLVERS, *by_surrogates, *METHODS)
    return [method for method in methods if isinstance(model, method.needs) and method.when(model, spec)]


def main_method(model: Classifier, spec: Specification) -> str:
    """The name of the best that the model itself allows."""
    return _main(model, spec).name


def protocol(model: Classifier, spec: Specification) -> str:
    """What a paper should state for its figures to be repeated."""
    return (
        f"Protocol {_PROTOCOL} of elbowroom {VERSION}: {_main(model, spec).cited_as}, at effort "
        f"{spec.run.effort:g} and seed {spec.run.seed}."
    )


def _main(model: Classifier, spec: Specification) -> Method:
    return next(method for method in methods_for(model, spec) if method.cited_as)


def solve_rows(
    model: Classifier, data: Dataset, spec: Specification, label: str, **more: Any
) -> tuple[Columns, tuple[str, ...]]:
    """Every row's bracket, point and status, and any notes. `more` goes to `map_rows`."""
    spec.criterion.check(model)
    memory = (spec.run.memory,) if spec.certify else ()  # a proof gets further with more
    # What the criterion says of each row travels with that row, so that a checkpoint knows it by both.
    shared = replace(spec.take(np.zeros(0, np.int64)), n_rows=len(data))
    columns, notes = map_rows(
        _solve,
        model,
        data,
        shared,
        spec.run,
        failed=failed,
        piece=_piece_size(model, spec, data.n_features),
        label=label,
        beside=(spec.criterion,),
        behaviour=lambda: memory,
        **more,
    )
    return columns, distinct(notes, remarks(columns, model))


def _piece_size(model: Classifier, spec: Specification, n_features: int) -> int:
    most = _PIECE_ROWS
    if _is_certified(model, spec):
        most = _ROWS_TO_PROVE
    elif spec.budgets is not None and not spec.certify and isinstance(model, Differentiable | Forest):
        most = _ROWS_AT_BUDGETS
    return model.device.batch_scale * max(1, min(most, _PIECE_VALUES // n_features))


def _solve(model: Classifier, x: FloatArray, spec: Specification, criterion: Criterion) -> Columns:
    problem = Problem.of(model, x, replace(spec, criterion=criterion))
    problem.queries += 1
    # A row may fail as it is, as one that is in its target class already.
    problem.exact |= problem.failure.contains(problem.answers[:, None])[:, 0]
    problem.upper[problem.exact] = 0
    _work(problem)
    names = np.array([method.name for method in methods_for(model, spec)])[to_numpy(problem.found_by)]
    return outcome(problem, names, on_boundary=not _is_searched(model, spec))


def _work(problem: Problem) -> None:
    outer = problem.method  # a method that calls the others keeps the credit
    for number, method in enumerate(methods_for(problem.model, problem.spec)):
        problem.method = outer or number
        rows = problem.open & ~problem.searched if method.fallback else problem.open
        _attempt(method, problem, problem.rows[rows])


def _attempt(method: Method, problem: Problem, rows: Array) -> None:
    """A row on which a method meets an error of the model keeps what it has, and goes on to the next."""
    if len(rows) == 0:
        return
    try:
        with problem.part(rows) as part:
            method.work(part)
    except ModelError:
        problem.model.predict(problem.x[rows])  # if the rows themselves fail, so does the piece
        if len(rows) > 1:
            _attempt(method, problem, rows[: len(rows) // 2])
            _attempt(method, problem, rows[len(rows) // 2 :])
