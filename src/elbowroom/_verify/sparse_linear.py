"""The fewest features that must change in a linear model: the l0 distance.

    min |S|  subject to  sum over j in S of gain_j >= gap

where gain_j is the most that feature j, or a swap of category j, adds to a face's margin. The gains do not
depend on each other, so the greatest are taken first.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from elbowroom._arrays import FloatArray
from elbowroom._problem import Problem

_NODES = 2000  # of the program for a polytope with several faces, which seldom needs a hundred
_INFEASIBLE = 2  # the status that `milp` gives
_SOLVED = 1e-4  # well above the solver's tolerances
_FAR = 2  # an unbounded feature moves this many times as far as it must


def solve_sparse_linear(problem: Problem) -> None:
    lower = np.array([_solve_row(problem, row) for row in range(len(problem.x))])
    problem.prove(lower, exact=np.isinf(lower))


def _solve_row(problem: Problem, row: int) -> float:
    """Offer the row's sparsest points, and return the number of changes below which none succeeds."""
    model = problem.model
    rows, perturbation, failure = problem.on_host()
    x, failure = rows[row], failure[row : row + 1]
    (scores,) = model.scores(x[None])
    n_outputs = len(scores)
    terms = np.abs(model.weights) @ np.abs(x) + np.abs(model.intercept)
    precision = max(float(np.finfo(model.dtype).eps), 1e-13)
    low, high = perturbation.limits(x)
    swaps = [(steps, model.scores(x + steps) - scores) for steps in perturbation.swaps(x)]
    least = np.inf
    for matrix, offsets in zip(failure.faces(np.eye(n_outputs)), failure.offsets(n_outputs), strict=True):
        gaps, rounding = offsets - matrix @ scores, precision * (np.abs(matrix) @ terms + np.abs(offsets))
        moves = _Moves(matrix @ model.weights, low - x, high - x, [(s, gain @ matrix.T) for s, gain in swaps])
        count = max(moves.fewest(face, gap) for face, gap in enumerate(gaps - rounding))
        if count < float(problem.upper[row]):
            if len(gaps) > 1:
                count, step = moves.solve(gaps, rounding, count)
                steps = [step]
            else:  # a tie may go either way, so the model is asked at it and past it
                steps = [moves.step(gaps[0] + beyond * rounding[0]) for beyond in (-1, 1, 64)]
            for step in steps:
                problem.try_points(np.array([row]), (x + step)[None], 0 * x[None])
            count = _after_tie(moves, gaps, rounding, count, float(problem.upper[row]))
        least = min(least, count)
    return least


def _after_tie(moves: "_Moves", gaps: FloatArray, rounding: FloatArray, count: float, upper: float) -> float:
    """One more change is needed if the best `count` only tie, exactly, and the model has refused that tie."""
    if len(gaps) > 1 or not count < upper:
        return count
    return count + 1 if moves.gained(0)[int(count)] == gaps[0] else count


class _Moves:
    """What each feature and each category can add to the faces of one polytope."""

    def __init__(
        self,
        normals: FloatArray,
        low: FloatArray,
        high: FloatArray,
        swaps: list[tuple[FloatArray, FloatArray]],
    ) -> None:
        """`swaps` has each category's (options, features) steps and their (options, faces) gains."""
        self._normals = normals
        self._low, self._high = low, high
        self._swaps = swaps

    def _room(self, face: int) -> FloatArray:
        normal = self._normals[face]
        return np.select([normal > 0, normal < 0], [self._high, self._low], 0)

    def _gains(self, face: int) -> FloatArray:
        by_swaps = [max(0, gains[:, face].max()) for _, gains in self._swaps]
        return np.append(self._normals[face] * self._room(face), by_swaps)

    def gained(self, face: int) -> FloatArray:
        """By 0, 1, 2... changes."""
        return np.cumulative_sum(np.sort(self._gains(face))[::-1], include_initial=True)

    def fewest(self, face: int, gap: float) -> float:
        gained = self.gained(face)
        return max(1, int(np.searchsorted(gained, gap))) if gap <= gained[-1] else np.inf

    def step(self, gap: float) -> FloatArray:
        """The sparsest step that gains `gap` on the first face, or all that there is to gain."""
        gains, room = self._gains(0), self._room(0)
        step = np.zeros(len(room))
        for j in np.argsort(-gains, kind="stable")[: int(min(self.fewest(0, gap), len(gains)))]:
            if j >= len(room):
                options, option_gains = self._swaps[j - len(room)]
                step += options[option_gains[:, 0].argmax()]
            elif np.isfinite(room[j]):
                step[j] = room[j]
            else:
                needed = _FAR * abs(gap / self._normals[0, j])
                step[j] = np.copysign(needed, room[j])
        return step

    def solve(self, gaps: FloatArray, rounding: FloatArray, known: float) -> tuple[float, FloatArray]:
        """For several faces: a lower bound on the changes, and the best step of a mixed-integer program.

        Its variables are each feature's step, whether that is used, and whether each swap is made. Without
        finite limits there is no such program, so the bound that is `known` stays.
        """
        d = len(self._low)
        if not np.isfinite([self._low, self._high]).all():
            return known, np.zeros(d)
        options = np.vstack([np.zeros((0, d)), *(steps for steps, _ in self._swaps)])
        gains = np.vstack([np.zeros((0, len(gaps))), *(gains for _, gains in self._swaps)])
        category = np.repeat(np.arange(len(self._swaps)), [len(steps) for steps, _ in self._swaps])
        identity, unused = sparse.eye_array(d), sparse.csr_array((d, len(options)))
        one_each = np.hstack([np.zeros((len(self._swaps), 2 * d)), np.eye(len(self._swaps))[:, category]])
        counted = np.append(np.zeros(d), np.ones(d + len(options)))

        def solved(needed: FloatArray) -> Any:
            constraints = [
                LinearConstraint(np.hstack([self._normals, 0 * self._normals, gains.T]), lb=needed),
                LinearConstraint(sparse.hstack([identity, -sparse.diags_array(self._high), unused]), ub=0),
                LinearConstraint(sparse.hstack([identity, -sparse.diags_array(self._low), unused]), lb=0),
                LinearConstraint(one_each, ub=1),
            ]
            limits = Bounds(np.append(self._low, 0 * counted[d:]), np.append(self._high, counted[d:]))
            # HiGHS's presolve has been seen to cut off optima.
            settings = {"presolve": False, "node_limit": _NODES}
            return milp(
                counted, constraints=constraints, integrality=counted, bounds=limits, options=settings
            )

        relaxed, strict = (
            solved(gaps - rounding),
            solved(gaps + np.maximum(64 * rounding, _SOLVED * np.abs(gaps).max())),
        )
        if relaxed.status == _INFEASIBLE:
            return np.inf, np.zeros(d)
        lower = max(known, np.ceil((relaxed.mip_dual_bound or 0) - _SOLVED))
        if strict.x is None:
            return lower, np.zeros(d)
        used = np.rint(strict.x[d:])
        return lower, strict.x[:d] * used[:d] + used[d:] @ options
