"""Exact distances for linear classifiers: Lemma 1 of Franceschi et al., also inside a box."""

import numpy as np

from elbowroom._adversarial.problem import Problem
from elbowroom._arrays import FloatArray, to_numpy


def solve_linear(problem: Problem) -> None:
    """min over rivals l of min ||s||_p subject to (w_l - w_k).s >= f_k(x) - f_l(x), for k predicted."""
    model, (x, threat) = problem.model, problem.on_host()
    own, rows = threat.own, np.arange(len(x))
    scores = model.scores(x)
    gaps = np.maximum(scores[rows, own][:, None] - scores, 0)

    def step(chosen: np.ndarray, rival: np.ndarray, extra: FloatArray | float) -> tuple[FloatArray, ...]:
        w, gap = model.weights[rival] - model.weights[own[chosen]], gaps[chosen, rival] + extra
        return threat.least_step(x[chosen], w, gap)

    # Bounds only lengthen a step, so a rival whose free distance is too long needs no solving.
    duals = {k: threat.gain(model.weights - model.weights[k]) for k in np.unique(own)}
    dual = np.array([duals[k] for k in own])
    free = np.divide(gaps, dual, out=np.full_like(gaps, np.inf), where=dual > 0)
    distance, nearest = np.full(len(x), np.inf), own.copy()
    for rivals in np.argsort(free, axis=1, kind="stable").T:
        chosen = rows[free[rows, rivals] < distance]
        if len(chosen) == 0:
            break
        steps, reached = step(chosen, rivals[chosen], 0)
        lengths = np.where(reached, threat.length(steps), np.inf)
        better = chosen[lengths < distance[chosen]]
        distance[chosen], nearest[better] = np.minimum(distance[chosen], lengths), rivals[better]
    problem.prove(distance, exact=True)

    # The boundary itself is a tie, so the point goes past it by the rounding error of the scores.
    normals = model.weights[nearest] - model.weights[own]
    size = np.abs(model.weights[nearest]) + np.abs(model.weights[own])
    terms = np.vecdot(size, np.abs(x)) + np.abs(model.intercept[nearest]) + np.abs(model.intercept[own])
    terms += gaps[rows, nearest]
    extra = max(float(np.finfo(model.dtype).eps) / 2, 1e-13) * np.where(terms > 0, terms, size.max(axis=1))
    for growth in 4.0 ** np.arange(16):
        chosen = rows[np.isfinite(distance) & np.isinf(to_numpy(problem.upper))]
        if len(chosen) == 0:
            break
        steps = step(chosen, nearest[chosen], growth * extra[chosen])[0]
        problem.try_points(chosen, x[chosen] + steps, normals[chosen])
