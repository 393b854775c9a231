"""Exact distances for linear classifiers: Lemma 1 of Franceschi et al., also under a threat's rules."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, to_numpy
from elbowroom._attacks.rays import cross
from elbowroom._problem import Problem
from elbowroom._spec import Threat
from elbowroom._verify.knapsack import cheapest_moves
from elbowroom._verify.polytope import least_step_into

# The boundary itself is a tie, so a point goes past it by these multiples of the scores' rounding error.
_GROWTHS = 4.0 ** np.arange(16)
_SOLVED = 1e-7  # the share of a gap to which the planes around a target are met
_INEXACT = (
    "The model is linear, but on some rows the allowed changes are too many to try, so those distances are "
    "bracketed rather than exact."
)


@dataclass(frozen=True)
class _Planes:
    """A step s takes row i from its own class to class l once (weights[l] - weights[own]).s >= gaps[i, l]."""

    problem: Problem
    x: FloatArray
    threat: Threat
    weights: FloatArray
    gaps: FloatArray
    rounding: FloatArray  # of the gaps

    @staticmethod
    def of(problem: Problem) -> "_Planes":
        model, (x, threat) = problem.model, problem.on_host()
        scores, own = model.scores(x), (np.arange(len(x))[:, None], threat.own[:, None])
        gaps, terms = (
            np.maximum(scores[own] - scores, 0),
            np.abs(x) @ np.abs(model.weights).T + np.abs(model.intercept),
        )
        terms = terms + terms[own] + gaps
        terms = np.where(terms > 0, terms, np.abs(model.weights).max())
        precision = max(float(np.finfo(model.dtype).eps) / 2, 1e-13)
        return _Planes(problem, x, threat, model.weights, gaps, precision * terms)

    def normals(self, rows: IntArray, rivals: IntArray) -> FloatArray:
        return self.weights[rivals] - self.weights[self.threat.own[rows]]

    def step(self, rows: IntArray, rivals: IntArray, beyond: float) -> tuple[FloatArray, FloatArray]:
        """The least continuous steps past the planes, and their lengths."""
        gaps = self.gaps[rows, rivals] + beyond * self.rounding[rows, rivals]
        steps, reached = self.threat.least_step(self.x[rows], self.normals(rows, rivals), gaps)
        return steps, np.where(reached, self.threat.length(steps), np.inf)

    def nearest(self, beyond: float) -> tuple[FloatArray, IntArray]:
        """The least of those lengths over each row's rivals, and its rival."""
        rows, own = np.arange(len(self.x)), self.threat.own
        # Limits only lengthen a step, so a rival whose free distance is too long needs no solving.
        gains = {k: self.threat.gain(self.weights - self.weights[k]) for k in np.unique(own)}
        gain = np.array([gains[k] for k in own]) * self.threat.rivals(len(self.weights))
        gaps = self.gaps + beyond * self.rounding
        free = np.divide(gaps, gain, out=np.full_like(gaps, np.inf), where=gain > 0)
        distance, nearest = np.full(len(rows), np.inf), own.copy()
        for rivals in np.argsort(free, axis=1, kind="stable").T:
            if len(chosen := rows[free[rows, rivals] < distance]) == 0:
                break
            lengths = self.step(chosen, rivals[chosen], beyond)[1]
            better = chosen[lengths < distance[chosen]]
            distance[chosen], nearest[better] = np.minimum(distance[chosen], lengths), rivals[better]
        return distance, nearest

    def holds(self, row: int, length: float) -> bool:
        """Whether the row's point is no farther than this, up to its rounding in the model's precision."""
        rounding = np.finfo(self.problem.model.dtype).eps * self.threat.length(self.x[row])
        return bool(float(self.problem.upper[row]) <= length * (1 + 1e-6) + rounding)

    def land(self, rows: IntArray, rivals: IntArray, steps: Callable[[IntArray, float], FloatArray]) -> None:
        for growth in _GROWTHS:
            if len(rows := rows[np.isinf(to_numpy(self.problem.upper)[rows])]) == 0:
                break
            self.problem.try_points(
                rows, self.x[rows] + steps(rows, growth), self.normals(rows, rivals[rows])
            )


def solve_linear(problem: Problem) -> None:
    """min over rivals l of min ||s||_p subject to (w_l - w_k).s >= f_k(x) - f_l(x), for k predicted."""
    planes = _Planes.of(problem)
    if planes.threat.discrete:
        _solve_discrete(planes)
    elif planes.threat.target is not None and len(planes.weights) > 2:
        _solve_target(planes)
    else:
        distance, nearest = planes.nearest(0)
        problem.prove(distance, exact=True)
        found = np.flatnonzero(np.isfinite(distance))
        planes.land(found, nearest, lambda rows, growth: planes.step(rows, nearest[rows], growth)[0])


def _solve_target(planes: _Planes) -> None:
    """A target must outscore every class at once."""
    x, target, scores = planes.x, planes.threat.target, planes.problem.model.scores(planes.x)

    def solve(row: int, growth: float) -> tuple[FloatArray, float, bool]:
        others = np.arange(len(planes.weights)) != target[row]
        w, gaps = (
            planes.weights[target[row]] - planes.weights[others],
            (scores[row] - scores[row, target[row]])[others],
        )
        beyond = growth * max(planes.rounding[row].max(), _SOLVED * gaps.max())
        return least_step_into(planes.threat, x[row], w, gaps, beyond)

    steps, lower, exact = map(np.array, zip(*(solve(row, 1) for row in range(len(x))), strict=True))
    planes.problem.prove(lower, exact)
    planes.land(
        np.flatnonzero(exact & np.isfinite(lower)),
        target,
        lambda rows, growth: (
            steps[rows] if growth == 1 else np.array([solve(row, growth)[0] for row in rows])
        ),
    )


def _solve_discrete(planes: _Planes) -> None:
    """The continuous optimum bounds the distance and rounds to a first point; a knapsack does the rest."""
    problem, x, threat = planes.problem, planes.x, planes.threat
    (lower, nearest), rows = planes.nearest(-1), np.arange(len(x))
    steps, normals = planes.step(rows, nearest, 1)[0], planes.normals(rows, nearest)
    cross(problem, problem.array(steps)[:, None], problem.array(normals)[:, None])
    prices = [min((threat.length(menu[0]) for menu in threat.swaps(row)), default=np.inf) for row in x]
    lower, exact = threat.least_length(np.minimum(lower, prices)), np.zeros(len(x), bool)
    for row in rows[to_numpy(problem.upper) > lower * (1 + 4 * np.finfo(problem.model.dtype).eps)]:
        rivals = np.flatnonzero(threat.rivals(len(planes.weights))[row]).tolist()
        if not all(lengths := [_least_past(planes, row, rival) for rival in rivals]):
            continue
        tie, past, tried = np.min([(v[0], v[:2][-1], v[-1]) for v in lengths], axis=0)
        # Where rounding alone breaks ties, a point may be held that no rival's step accounts for.
        if np.isfinite(tried) or np.isinf(float(problem.upper[row])):
            exact[row] = planes.holds(row, tried)
            lower[row] = past if exact[row] else tie
    problem.prove(lower, exact)
    if not (exact | (to_numpy(problem.upper) <= lower * (1 + 1e-6))).all():
        problem.notes.add(_INEXACT)


def _least_past(planes: _Planes, row: int, rival: int) -> list[float]:
    """The least lengths onto a rival's plane and ever farther past it, until the row leaves its class.

    A point on the plane is a tie, which only the model can break, and it may do so differently for each
    rival. A length is inf if it exceeds that of the row's point. There are none if the moves are too many.
    """
    problem, x, threat, own = planes.problem, planes.x[row], planes.threat, planes.threat.own[row]
    w, scores, lengths = planes.weights[rival] - planes.weights[own], problem.model.scores, list[float]()
    changes = [(menu, scores(x + menu) - scores(x[None])) for menu in threat.swaps(x)]
    swaps = [(menu, change[:, rival] - change[:, own]) for menu, change in changes]
    for beyond in (-1, 1, 64):
        gap = planes.gaps[row, rival] + beyond * planes.rounding[row, rival]
        if (
            found := cheapest_moves(threat, x, w, gap, swaps, float(problem.upper[row]) * (1 + 1e-5))
        ) is None:
            return []
        point, lengths = (x + found[0])[None], [*lengths, found[1]]
        if np.isfinite(found[1]):
            problem.try_points(np.array([row]), point, w[None])
        # On the way to a target a third class may be in the lead, and going farther settles nothing then.
        if planes.holds(row, found[1]) or scores(point).argmax() not in (own, rival):
            break
    return lengths
