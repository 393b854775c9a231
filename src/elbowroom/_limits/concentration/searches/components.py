"""Principal components of the search rows, in passes over them."""

import math
from functools import partial

import numpy as np

from elbowroom._arrays import Array, like, namespace
from elbowroom._limits.concentration.passes import Passes
from elbowroom._limits.concentration.searches.task import Task
from elbowroom._limits.summaries import subspace_iteration

_WIDEST = 4096  # beyond this, diagonalising the covariance costs more than the search
_WIDEST_ROUGH = 1024  # the same where components only point to features, and every axis is tried anyway
_LEADING = 32
_ROUGH_ROWS = 8000
_ENOUGH = 100_000  # more rows than this hardly turn the components


def leading_only(passes: Passes, rough: bool) -> int | None:
    """How many randomized components stand in for all, or None if the covariance is small enough to form."""
    most = _WIDEST_ROUGH if rough else _WIDEST
    if passes.width <= _LEADING or (passes.width <= most and 24 * passes.width**2 <= passes.memory):
        return None
    return min(_LEADING, passes.rows_within(itemsize=4, share=1 / 16))


def principal_components(task: Task, rough: bool = False) -> Array:
    """Unit rows, shaped (components, features), the largest variance first."""
    n_rows = math.ceil(max(task.effort, 0.25) * _ROUGH_ROWS) if rough else _ENOUGH
    passes, index = task.passes, task.sample(min(n_rows, _ENOUGH))
    first = passes.load(task.sample(min(256, passes.rows_within(itemsize=4, share=1 / 8))))
    xp = namespace(first)
    # Sums are taken about a point near the mean, so that float32 does not lose the variance to the mean.
    guess = xp.mean(first, axis=0)
    leading = leading_only(passes, rough)
    if leading is None and 2 * len(index) <= passes.width:  # the rows are smaller than their covariance
        x = passes.load(index)
        vectors = xp.linalg.svd(x - xp.mean(x, axis=0), full_matrices=False)[2]
    elif leading is None:
        vectors = _eigenvectors(
            _centred(passes.total(partial(_scatter, guess, None), index), None, len(index))
        )
    else:

        def times_covariance(basis: Array) -> Array:
            return _centred(passes.total(partial(_scatter, guess, basis), index), basis, len(index))

        start = like(np.random.default_rng(task.seed).standard_normal((leading, passes.width), "f"), guess)
        basis = subspace_iteration(times_covariance, start)
        vectors = _eigenvectors(times_covariance(basis) @ basis.T) @ basis
    return vectors[: max(1, len(index) - 1)]


def _scatter(guess: Array, basis: Array | None, x: Array) -> Array:
    """basis x'x, and below it the sum of the rows."""
    xp = namespace(x)
    x -= guess  # rows picked by number are a copy
    product = x.T @ x if basis is None else (basis @ x.T) @ x
    return xp.concat([product, like(np.ones((1, x.shape[0])), x) @ x])


def _centred(sums: Array, basis: Array | None, n: int) -> Array:
    scatter, mean = sums[:-1], sums[-1] / n
    return scatter / n - (mean if basis is None else basis @ mean)[:, None] * mean


def _eigenvectors(matrix: Array) -> Array:
    xp = namespace(matrix)
    if xp is np:
        from scipy.linalg import eigh  # NumPy's own works in float64, at twice the cost

        return np.ascontiguousarray(eigh(matrix.T, driver="evd", overwrite_a=True)[1].T[::-1])
    return xp.flip(xp.linalg.eigh(matrix)[1].T, axis=0)
