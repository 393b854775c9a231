"""Exact l1 and l-inf distances of a ReLU perceptron by a mixed-integer program, to judge the proofs by."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp


def exact_distance(
    layers: list[tuple[np.ndarray, np.ndarray]],
    x: np.ndarray,
    p: float,
    low: np.ndarray,
    high: np.ndarray,
    target: int | None = None,
) -> float:
    """`layers` are (weights (outputs, inputs), bias). The point lies in [low, high], which must be finite."""
    d, hidden = len(x), sum(len(bias) for _, bias in layers[:-1])
    columns = np.eye(2 * d + 1 + 2 * hidden)  # the point, its changes' sizes, their greatest, h, and h > 0
    point, sizes, greatest, h, on = np.split(columns, np.cumsum([d, d, 1, hidden]))
    rules = [(sizes - point, -x, np.inf), (sizes + point, x, np.inf), (greatest - sizes, 0, np.inf)]
    a, a_low, a_high, values, start = point, low, high, x, 0
    for weights, bias in layers[:-1]:
        middle, half = weights @ (a_low + a_high) / 2 + bias, np.abs(weights) @ (a_high - a_low) / 2
        least, most, units = (
            np.minimum(middle - half, 0),
            np.maximum(middle + half, 0),
            slice(start, start + len(bias)),
        )
        rules += [
            (h[units], 0, np.inf),
            (h[units] - weights @ a, bias, np.inf),
            (h[units] - weights @ a - least[:, None] * on[units], -np.inf, bias - least),
            (h[units] - most[:, None] * on[units], -np.inf, 0),
        ]
        a, a_low, a_high, start = h[units], np.maximum(middle - half, 0), most, units.stop
        values = np.maximum(weights @ values + bias, 0)
    weights, bias = layers[-1]
    own, binary = np.argmax(weights @ values + bias), on.sum(axis=0)
    limits = Bounds(np.r_[low, np.zeros(len(columns) - d)], np.r_[high, np.where(binary, 1, np.inf)[d:]])
    best = np.inf
    for rival in set(range(len(bias))) - {own} if target is None else [target]:
        wins = ((weights[rival] - weights) @ a, bias - bias[rival], np.inf)
        found = milp(
            sizes.sum(axis=0) if p == 1 else greatest[0],
            constraints=[LinearConstraint(*rule) for rule in [*rules, wins]],
            integrality=binary,
            bounds=limits,
            options={"presolve": False, "mip_rel_gap": 1e-6},
        )
        best = min(best, found.fun if found.success else np.inf)
    return best
