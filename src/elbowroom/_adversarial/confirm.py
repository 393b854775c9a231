"""The last word on every point, from the original model."""

import numpy as np

from elbowroom._adversarial.problem import Problem
from elbowroom._arrays import FloatArray, IntArray, to_numpy

_FURTHER = (0, 1e-3, 1e-2, 0.1, 1, 10)


def confirm(problem: Problem, beyond: float) -> tuple[FloatArray, IntArray]:
    """Each row's point as the model sees it, and the class that it gets when evaluated alone.

    Rounding differs between batches, so a point first goes `beyond` its step by that share, and then
    further until it flips. A row whose point never does gets NaN and the class -1.
    """
    model, x, own = problem.classifier, to_numpy(problem.x), to_numpy(problem.own)
    found = to_numpy(problem.point)
    lower, upper = (None if v is None else to_numpy(v) for v in (problem.lower, problem.upper))
    points, reached = np.full(x.shape, np.nan), np.full(len(x), -1)
    for row in np.flatnonzero(np.isfinite(to_numpy(problem.distance))):
        for share in dict.fromkeys((beyond, *_FURTHER)):
            point = np.clip(found[row] + share * (found[row] - x[row]), lower, upper).astype(model.dtype)
            problem.queries[row] += 1
            label = int(model.predict(problem.array(point[None]))[0])
            if label != own[row]:
                points[row], reached[row] = point, label
                break
    return points, reached
