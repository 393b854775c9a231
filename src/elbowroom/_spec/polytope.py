"""The least step into an intersection of half spaces, for any norm, by Kelley's cutting planes.

Every mixture of the half spaces holds their intersection, so the least step into it is a lower bound. Once
some average of such steps lies in all the half spaces, it is no longer than the longest, and so is optimal.
Until then, the linear program that looks for that average names a mixture which all of them miss.
"""

import numpy as np
from scipy.optimize import linprog

from elbowroom._arrays import FloatArray
from elbowroom._spec.perturbation import Perturbation

_MOST_CUTS = 400  # a few planes meet at a nearest point, and each takes some tens of cuts
_CANCELLED = 64 * np.finfo(float).eps
_PRECISE = dict.fromkeys(("primal_feasibility_tolerance", "dual_feasibility_tolerance"), 1e-10)


def least_step_into(
    perturbation: Perturbation, x: FloatArray, w: FloatArray, gaps: FloatArray, beyond: float
) -> tuple[FloatArray, float, bool]:
    """A step s with w @ s >= gaps + beyond / 2; a lower bound for w @ s >= gaps; and whether they meet."""
    mixture, steps, lower = np.eye(len(w))[gaps.argmax()], np.zeros((0, len(x))), 0.0
    for _ in range(_MOST_CUTS):
        normal = mixture @ w
        # Where the faces cancel, what rounding leaves of them is no direction to go in.
        normal[np.abs(normal) <= _CANCELLED * (mixture @ np.abs(w))] = 0
        both, reached = perturbation.least_step(
            x, np.tile(normal, (2, 1)), mixture @ gaps + np.array([0, beyond])
        )
        if not reached.all():
            return both[0], lower if reached[0] else np.inf, not reached[0]
        steps, lower = np.vstack([steps, both[1]]), max(lower, float(perturbation.length(both[0])))
        slack, n = (w @ steps.T - (gaps + beyond)[:, None]) / (gaps.max() + beyond), len(steps)
        game = linprog(
            -np.eye(n + 1)[n],
            np.column_stack([-slack, np.ones(len(w))]),
            np.zeros(len(w)),
            1 - np.eye(n + 1)[n:],
            1,
            [(0, None)] * n + [(None, None)],
            options=_PRECISE,
        )
        if not game.success:
            break
        step, mixture = game.x[:n] @ steps, np.maximum(-game.ineqlin.marginals, 0)
        if (w @ step >= gaps + beyond / 2).all():
            return step, lower, True
    return steps[-1], lower, False
