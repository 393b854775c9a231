"""The proofs for one tree and for many."""

from functools import partial

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray, to_numpy
from elbowroom._problem import Problem
from elbowroom._verify.trees.bracket import Bracket
from elbowroom._verify.trees.rows import Row, priced_rows


def solve_tree(problem: Problem) -> None:
    """min over the leaves that succeed of the distance to the leaf's box, which is a clip for every p."""
    (x, perturbation, failure), trees = problem.on_host(), problem.model.trees
    lower, points = np.full(len(x), np.inf), {}
    for i, row in enumerate(priced_rows(trees, x, perturbation)):
        leaves, best = row.leaves, None
        hope = np.where(
            failure[i : i + 1].contains(failure.answers(leaves.value)[None])[0], leaves.distance, np.inf
        )
        # A leaf's `distance` falls short only where its box has holes, so one turn is usually enough.
        while hope.min() < lower[i]:
            leaf = np.arange(len(hope)) == hope.argmin()
            (cells, prices), hope[leaf] = leaves.cheapest(leaf), np.inf
            if np.isfinite(prices).all() and (length := perturbation.norm.length(prices)) < lower[i]:
                lower[i], best = length, cells
        if best is not None:
            points[i] = _point(problem, row, best)
    _conclude(problem, lower, np.ones(len(x), bool), points)


def solve_ensemble(problem: Problem) -> None:
    """Each row's distance, or which budgets reach another class, from mixed-integer programs."""
    (x, perturbation, failure), trees = problem.on_host(), problem.model.trees
    lower, closed, points = np.zeros(len(x)), np.zeros(len(x), bool), {}
    rivals = failure.possible(trees.value.shape[1])
    for i, row in enumerate(priced_rows(trees, x, perturbation)):
        bracket = Bracket(row.leaves, rivals[i], problem.spec, partial(_succeeds, problem, i, row))
        bracket.narrow()
        closed[i], lower[i] = bracket.closed, bracket.upper if bracket.closed else bracket.lower
        if bracket.upper < np.inf:
            points[i] = _point(problem, row, bracket.cells)
    _conclude(problem, lower, closed, points)


def _succeeds(problem: Problem, i: int, row: Row, cells: IntArray) -> bool:
    with problem.part(problem.rows == i) as part:
        return bool(part.succeeds(part.array(row.point(cells))[None, None]))


def _point(problem: Problem, row: Row, cells: IntArray) -> FloatArray:
    """A little inside the cells, unless that would take it out of a budget."""
    points = row.point(cells), row.point(cells, at_the_edge=True)
    inner, edge = problem.spec.perturbation.length(np.array(points) - row.x)
    return points[
        any(edge <= budget * (1 + 1e-12) and budget < inner for budget in problem.spec.budgets or ())
    ]


def _conclude(problem: Problem, lower: FloatArray, closed: BoolArray, points: dict[int, FloatArray]) -> None:
    """A distance is exact only once the model has confirmed its point."""
    if points:
        rows, found = np.array(list(points)), np.array(list(points.values()))
        x, perturbation, _ = problem.on_host()
        problem.try_points(rows, found, axis_normals(found - x[rows]))
        closed[rows] &= to_numpy(problem.upper)[rows] <= perturbation.length(found - x[rows]) * (1 + 1e-6)
    problem.prove(lower, exact=closed)


def axis_normals(steps: FloatArray) -> FloatArray:
    """A step along one feature meets a face of a box. Any other meets an edge, which has no normal."""
    return np.sign(steps) * (np.count_nonzero(steps, axis=1) == 1)[:, None]
