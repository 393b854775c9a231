"""Cheap lower bounds on lp distances, which rule out most pairs before any is measured in full."""

import math
from itertools import pairwise

import numpy as np
from array_api_compat import is_torch_array
from scipy.spatial.distance import cdist

from elbowroom._arrays import Array, like, namespace
from elbowroom._norm.norm import Norm

_SKETCH_COLUMNS = 32


def euclidean_reach(norm: Norm, reach: float, widest: float, d: int) -> float:
    """The longest l2 length of a vector with ||v||_p <= reach and no entry beyond `widest`.

    For p < 2, ||v||_2^2 <= ||v||_p^p ||v||_inf^(2 - p). For p > 2 it is Hoelder's inequality.

    >>> euclidean_reach(Norm(1), 9.0, 1.0, 100), euclidean_reach(Norm(math.inf), 0.5, 1.0, 100)
    (3.0, 5.0)
    """
    if norm.p >= 2:
        return reach * d ** (1 / 2 - 1 / norm.p)
    return reach ** (norm.p / 2) * min(reach, widest) ** (1 - norm.p / 2)


def sketch_distances(norm: Norm, a: Array, b: Array) -> Array:
    """(len(a), len(b)) lower bounds on ||a_i - b_j||_p from a few columns, exact up to rounding.

    Below p = 2 many small differences add up, so runs of features are summed, which shrinks an l1 distance
    and leaves ||v||_p >= d^(1/p - 1) ||v||_1. Above it a few large ones decide, so the features that vary
    most are compared in l-inf.
    """
    xp, d = namespace(a), a.shape[1]
    runs = np.unique(np.linspace(0, d, _SKETCH_COLUMNS + 1).astype(int))
    if norm.p < 2:
        member = like((np.arange(d)[:, None] >= runs[:-1]) & (np.arange(d)[:, None] < runs[1:]), a)
        return _all_distances(a @ member, b @ member, 1) * d ** (1 / norm.p - 1)
    apart = xp.var(a, axis=0) + xp.var(b, axis=0) + (xp.mean(a, axis=0) - xp.mean(b, axis=0)) ** 2
    # One from each run, since neighbouring pixels say the same.
    columns = xp.stack([int(i) + xp.argmax(apart[i:j]) for i, j in pairwise(runs)])
    return _all_distances(a[:, columns], b[:, columns], math.inf)


def _all_distances(a: Array, b: Array, p: float) -> Array:
    if is_torch_array(a):
        import torch

        return torch.cdist(a, b, p=p)
    return cdist(a, b, "cityblock" if p == 1 else "chebyshev")
