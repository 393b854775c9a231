"""Exact distances for linear models: Lemma 1 of Franceschi et al. (2018), under any perturbation.

    distance = min over polytopes (C, d) of  min { ||s||_p : C W s >= d - C f(x) }

With one face, as for a change of class, the inner minimum is the gap over the dual norm of the face's normal.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray, to_numpy
from elbowroom._attacks.line_search import cross
from elbowroom._problem import Problem
from elbowroom._spec import FailureSet, Perturbation
from elbowroom._spec.polytope import least_step_into
from elbowroom._verify.knapsack import Solution, cheapest_moves

# The boundary itself is a tie, so a point goes past it by these multiples of the scores' rounding error.
_GROWTHS = 4.0 ** np.arange(16)
_PAST_A_TIE = (-1, 1, 64)  # likewise, for whole steps: up to the boundary, just past it, and well past it
_SOLVED = 1e-7  # the share of a gap to which the faces of a polytope are met
_INEXACT = (
    "The model is linear, but on some rows the allowed changes are too many to try, so those distances are "
    "bracketed rather than exact."
)


def solve_linear(problem: Problem) -> None:
    planes = _Planes.of(problem)
    n_faces = planes.failure[:1].offsets(len(planes.weights)).shape[1]
    if planes.perturbation.discrete:
        _solve_discrete(planes)
    elif n_faces > 1:
        _solve_polytopes(planes)
    else:
        distance, nearest = planes.nearest(0)
        problem.prove(distance, exact=True)
        found = np.flatnonzero(np.isfinite(distance))
        planes.land(found, nearest, lambda rows, growth: planes.step(rows, nearest[rows], growth)[0])


@dataclass(frozen=True)
class _Planes:
    """For each row and polytope, the face that the row's scores miss by most, as a plane among the inputs.

    A step s reaches the plane once normal.s >= gap. The arrays are (rows, polytopes).
    """

    problem: Problem
    x: FloatArray
    perturbation: Perturbation
    failure: FailureSet
    weights: FloatArray
    scores: FloatArray
    gaps: FloatArray
    rounding: FloatArray  # of the gaps, in the model's precision
    gains: FloatArray  # the dual norms of the normals, and 0 for a polytope that is not the row's

    @staticmethod
    def of(problem: Problem) -> "_Planes":
        model = problem.model
        x, perturbation, failure = problem.on_host()
        scores, n_outputs = model.scores(x), len(model.weights)
        possible = failure.possible(n_outputs)
        gaps = np.where(possible, np.maximum(-failure.margins(scores), 0), 0)
        score_terms = np.abs(x) @ np.abs(model.weights).T + np.abs(model.intercept)
        terms, gains = gaps.copy(), np.zeros(gaps.shape)
        groups = failure.groups()
        for group in np.unique(groups):
            rows = np.flatnonzero(groups == group)
            first = failure[rows[:1]]
            cells = np.ix_(rows, possible[rows[0]])
            # With several faces, the greatest of each keeps a bound true whichever face it is.
            terms[cells] += (np.abs(first.faces(np.eye(n_outputs))) @ score_terms[rows].T).max(axis=1).T
            gains[cells] = perturbation.gain(first.faces(model.weights)).max(axis=1)
        terms = np.where(terms > 0, terms, np.abs(model.weights).max())
        precision = max(float(np.finfo(model.dtype).eps) / 2, 1e-13)
        return _Planes(
            problem, x, perturbation, failure, model.weights, scores, gaps, precision * terms, gains
        )

    def faces(self, rows: IntArray, polytopes: IntArray, scores: FloatArray | None = None) -> FloatArray:
        """(rows, outputs): each polytope's face that these scores miss by most; by default, the rows' own."""
        scores = self.scores[rows] if scores is None else scores
        return self.failure[rows].cotangent(polytopes)(scores, np.arange(len(rows)))

    def normals(self, rows: IntArray, polytopes: IntArray) -> FloatArray:
        return self.faces(rows, polytopes) @ self.weights

    def step(self, rows: IntArray, polytopes: IntArray, beyond: float) -> tuple[FloatArray, FloatArray]:
        """The least continuous steps that pass the planes by `beyond` roundings, and their lengths."""
        gaps = self.gaps[rows, polytopes] + beyond * self.rounding[rows, polytopes]
        steps, reached = self.perturbation.least_step(self.x[rows], self.normals(rows, polytopes), gaps)
        return steps, np.where(reached, self.perturbation.length(steps), np.inf)

    def nearest(self, beyond: float) -> tuple[FloatArray, IntArray]:
        """The least of those lengths over each row's polytopes, and which polytope has it."""
        rows = np.arange(len(self.x))
        gaps = self.gaps + beyond * self.rounding
        # Limits only lengthen a step, so a plane whose free distance is too long needs no solving.
        free = np.divide(gaps, self.gains, out=np.full_like(gaps, np.inf), where=self.gains > 0)
        distance = np.full(len(rows), np.inf)
        nearest = self.failure.possible(len(self.weights)).argmax(axis=1)
        for polytopes in np.argsort(free, axis=1, kind="stable").T:
            chosen = rows[free[rows, polytopes] < distance]
            if len(chosen) == 0:
                break
            lengths = self.step(chosen, polytopes[chosen], beyond)[1]
            better = chosen[lengths < distance[chosen]]
            nearest[better] = polytopes[better]
            distance[chosen] = np.minimum(distance[chosen], lengths)
        return distance, nearest

    def cheapest(self, row: int, polytope: int, face: FloatArray, beyond: float) -> Solution:
        """The least allowed step that passes a plane by `beyond` roundings, unless the row has a shorter."""
        x, scores = self.x[row], self.problem.model.scores
        swaps = [
            (steps, (scores(x + steps) - self.scores[row]) @ face) for steps in self.perturbation.swaps(x)
        ]
        gap = self.gaps[row, polytope] + beyond * self.rounding[row, polytope]
        limit = float(self.problem.upper[row]) * (1 + 1e-5)
        return cheapest_moves(self.perturbation, x, face @ self.weights, gap, swaps, limit)

    def has_point_within(self, row: int, length: float) -> bool:
        """Whether the row's point is no farther than this, up to its rounding in the model's precision."""
        rounding = np.finfo(self.problem.model.dtype).eps * self.perturbation.length(self.x[row])
        return bool(float(self.problem.upper[row]) <= length * (1 + 1e-6) + rounding)

    def land(
        self, rows: IntArray, polytopes: IntArray, steps: Callable[[IntArray, float], FloatArray]
    ) -> None:
        """Go ever farther past the boundary, until the model itself agrees that each row has crossed it."""
        for growth in _GROWTHS:
            rows = rows[np.isinf(to_numpy(self.problem.upper)[rows])]
            if len(rows) == 0:
                break
            points = self.x[rows] + steps(rows, growth)
            self.problem.try_points(rows, points, self.normals(rows, polytopes[rows]))


def _solve_polytopes(planes: _Planes) -> None:
    """A step must meet several faces at once, as when a target must outscore every other class."""
    n_rows, n_outputs = len(planes.x), len(planes.weights)

    def solve(row: int, growth: float) -> tuple[FloatArray, float, bool, int]:
        """The best step, a lower bound on all, whether they meet, and the step's polytope."""
        failure = planes.failure[row : row + 1]
        polytopes = np.flatnonzero(failure.possible(n_outputs)[0])
        all_gaps = failure.offsets(n_outputs) - failure.faces(planes.scores[row])
        found = []
        for normals, gaps in zip(failure.faces(planes.weights), all_gaps, strict=True):
            beyond = growth * max(planes.rounding[row].max(), _SOLVED * gaps.max())
            found.append(least_step_into(planes.perturbation, planes.x[row], normals, gaps, beyond))
        best = int(np.argmin([lower for _, lower, _ in found]))
        return *found[best], polytopes[best]

    solved = [solve(row, 1) for row in range(n_rows)]
    steps, lower, exact, nearest = (np.array(column) for column in zip(*solved, strict=True))

    def steps_beyond(rows: IntArray, growth: float) -> FloatArray:
        return steps[rows] if growth == 1 else np.array([solve(row, growth)[0] for row in rows])

    planes.problem.prove(lower, exact)
    planes.land(np.flatnonzero(exact & np.isfinite(lower)), nearest, steps_beyond)


def _solve_discrete(planes: _Planes) -> None:
    """The continuous optimum bounds the distance and rounds to a first point; a knapsack does the rest."""
    problem, perturbation = planes.problem, planes.perturbation
    continuous, nearest = planes.nearest(-1)
    cheapest_swap = [perturbation.cheapest_swap(row) for row in planes.x]
    lower = perturbation.least_length(np.minimum(continuous, cheapest_swap))
    problem.prove(lower)
    rows = np.flatnonzero(to_numpy(problem.open))
    if len(rows) == 0:
        return
    steps, normals = planes.step(rows, nearest[rows], 1)[0], planes.normals(rows, nearest[rows])
    with problem.part(problem.model.device.put(rows)) as part:
        cross(part, part.array(steps)[:, None], part.array(normals)[:, None])
    closed = to_numpy(problem.upper) <= lower * (1 + 4 * np.finfo(problem.model.dtype).eps)
    rows = np.flatnonzero(to_numpy(problem.open) & ~closed)

    # For each row, the least over its polytopes of the lengths onto the plane, just past it and farthest.
    lengths = np.full((len(planes.x), len(_PAST_A_TIE)), np.inf)
    solved = np.ones(len(planes.x), bool)
    possible = planes.failure.possible(len(planes.weights))
    for polytope in range(possible.shape[1]):
        some = rows[possible[rows, polytope]]
        found, optimal = _least_past(planes, some, polytope)
        lengths[some] = np.minimum(lengths[some], found)
        solved[some] &= optimal
    exact = np.zeros(len(planes.x), bool)
    for row in rows.tolist():
        to_tie, past_tie, farthest = lengths[row]
        # Where rounding alone breaks ties, a point may be held that no polytope's step accounts for.
        if np.isfinite(farthest) or np.isinf(float(problem.upper[row])):
            exact[row] = solved[row] and planes.has_point_within(row, farthest)
            lower[row] = past_tie if exact[row] else max(to_tie, lower[row])
    problem.prove(lower, exact)
    if (to_numpy(problem.open) & (to_numpy(problem.upper) > lower * (1 + 1e-6))).any():
        problem.notes.add(_INEXACT)


def _least_past(planes: _Planes, rows: IntArray, polytope: int) -> tuple[FloatArray, BoolArray]:
    """Lower bounds on the lengths onto a polytope's plane and ever farther past it, and whether they are met.

    A point on the plane is a tie, which only the model can break, and it may do so differently for each
    polytope. Once a row fails, its length stands for the farther ones. It is inf beyond the row's point.
    """
    problem = planes.problem
    lengths = np.full((len(rows), len(_PAST_A_TIE)), np.inf)
    optimal = np.ones(len(rows), bool)
    left = np.arange(len(rows))
    for k, beyond in enumerate(_PAST_A_TIE):
        if len(left) == 0:
            break
        some, polytopes = rows[left], np.full(len(left), polytope)
        faces = planes.faces(some, polytopes)
        found = [planes.cheapest(row, polytope, face, beyond) for row, face in zip(some, faces, strict=True)]
        steps, length, lower = (np.array(column) for column in zip(*found, strict=True))
        lengths[left, k:] = lower[:, None]
        optimal[left] &= lower >= length
        points, reached = planes.x[some] + steps, np.isfinite(length)
        if reached.any():
            problem.try_points(some[reached], points[reached], faces[reached] @ planes.weights)
        failed = np.array([planes.has_point_within(*pair) for pair in zip(some, length, strict=True)])
        # Once another face is missed by more, going farther past this one settles nothing.
        other_face = (planes.faces(some, polytopes, problem.model.scores(points)) != faces).any(axis=1)
        left = left[~failed & ~other_face]
    return lengths, optimal
