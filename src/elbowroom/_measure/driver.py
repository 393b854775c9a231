"""The driver: it runs the methods that a model allows, and retires each row once it is answered."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from elbowroom._arrays import Array, FloatArray, LabelArray, to_numpy
from elbowroom._attacks.answers import by_labels, by_scores
from elbowroom._attacks.ascent import ascend
from elbowroom._attacks.coordinates import FEW_FEATURES
from elbowroom._attacks.gradient import search_from_outside, search_gradients
from elbowroom._attacks.queries import search_forest, search_labels, search_scores
from elbowroom._attacks.rays import rounded
from elbowroom._attacks.swaps import search_swaps
from elbowroom._data import Dataset
from elbowroom._errors import ModelError
from elbowroom._measure.outcome import failed, outcome, remarks
from elbowroom._models import Classifier, Differentiable, Forest, Linear, Scorer
from elbowroom._parallel import Columns, map_rows
from elbowroom._problem import Problem, working_rows
from elbowroom._results.result import distinct
from elbowroom._spec.question import Question
from elbowroom._verify.linear import solve_linear
from elbowroom._verify.network import prove_network
from elbowroom._verify.trees import solve_ensemble, solve_tree

# Rows and values in a piece: enough to fill a batch, and few enough that a checkpoint loses little.
_PIECE_ROWS, _PIECE_VALUES = 64, 400_000
_CLIMBING_ROWS = 256  # at budgets, few rows reach the long rounds, and they too should fill a batch


@dataclass(frozen=True)
class Method:
    """An attack or a proof, and what it needs from a model and a question."""

    name: str
    work: Callable[[Problem], None]
    needs: type  # the kind of Classifier
    when: Callable[[Any, Question], bool] = lambda model, question: True
    weaker: bool = False  # only for rows that no earlier attack has `searched`


def _follow_gradients(problem: Problem, guide: Differentiable | None = None) -> None:
    if problem.question.budgets is None:
        rounded(search_gradients, problem, guide or problem.model)
    else:
        ascend(problem, guide or problem.model)
    problem.searched &= not _coarse(problem.question)


def _coarse(question: Question) -> bool:
    """Rounding serves an image, but a table's few whole steps need the search on single features too."""
    return question.threat.stepped and question.others.shape[1] <= FEW_FEATURES


def _swap(problem: Problem) -> None:
    search_swaps(problem, by_scores if isinstance(problem.model, Scorer) else by_labels, _work)


# Cheapest first. The model's guides are followed between the two.
SOLVERS = (
    Method("linear", solve_linear, Linear),
    Method("trees", solve_tree, Forest, lambda model, question: len(model.trees) == 1),
    Method("trees", solve_ensemble, Forest, lambda model, question: question.certify),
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
    Method("trees", search_forest, Forest, weaker=True),
    Method("scores", search_scores, Scorer, weaker=True),
    Method("labels", search_labels, Classifier, weaker=True),
    Method("swaps", _swap, Classifier, lambda model, question: bool(question.threat.geometry.choices)),
    Method("proof", prove_network, Classifier, lambda m, q: q.certify and not isinstance(m, Linear | Forest)),
)


def methods_for(model: Classifier, question: Question) -> list[Method]:
    guided = [
        Method(guide.role, partial(_follow_gradients, guide=guide), Classifier) for guide in model.guides
    ]
    return [
        m for m in (*SOLVERS, *guided, *METHODS) if isinstance(model, m.needs) and m.when(model, question)
    ]


def main_method(model: Classifier, question: Question) -> str:
    """The name of the best that the model itself allows."""
    return next(m.name for m in methods_for(model, question) if m in SOLVERS + METHODS)


def solve_rows(
    model: Classifier, data: Dataset, question: Question, targets: LabelArray | None, label: str, **more: Any
) -> tuple[Columns, tuple[str, ...]]:
    """Every row's bracket, point and status, and any notes. `more` goes to `map_rows`."""
    climbing = question.budgets is not None and isinstance(model, Differentiable) and not question.certify
    most = _CLIMBING_ROWS if climbing else _PIECE_ROWS
    piece = model.device.batch_scale * max(1, min(most, _PIECE_VALUES // data.n_features))
    beside = () if targets is None else (targets,)
    if targets is not None:
        model.encode(targets)  # an unknown class is refused before any work
    room = partial(tuple, [question.run.memory] * question.certify)  # a proof gets further with more
    columns, notes = map_rows(
        _solve,
        model,
        data,
        question,
        question.run,
        failed=failed,
        piece=piece,
        label=label,
        beside=beside,
        behaviour=room,
        **more,
    )
    return columns, distinct(notes, remarks(columns, model))


def _solve(
    model: Classifier, x: FloatArray, question: Question, targets: LabelArray | None = None
) -> Columns:
    own = model.predict(working_rows(model, x))
    aim = question.threat.against(own, None if targets is None else model.device.put(model.encode(targets)))
    problem = Problem.of(model, x, question, aim)
    problem.queries += 1
    problem.exact |= aim.succeeded(own[:, None])[:, 0]  # a row that is in its target class already
    problem.upper[problem.exact] = 0
    _work(problem)
    names = np.array([method.name for method in methods_for(model, question)])[to_numpy(problem.found_by)]
    return outcome(problem, names, on_boundary=isinstance(model, Linear | Forest))


def _work(problem: Problem) -> None:
    outer = problem.method  # a method that calls the others keeps the credit
    for number, method in enumerate(methods_for(problem.model, problem.question)):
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
