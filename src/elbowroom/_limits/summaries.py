"""Rough summaries of rows, from which searches and training start: k-means and principal components."""

import warnings
from collections.abc import Callable

import numpy as np

from elbowroom._arrays import Array, FloatArray, like, namespace


def k_means(x: FloatArray, number: int, rng: np.random.Generator, rounds: int = 8) -> FloatArray:
    """At most `number` centres, shaped (centres, features), none of them without rows."""
    from scipy.cluster.vq import kmeans2  # slow to import

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # copies leave clusters empty
        centres, members = kmeans2(x, min(number, len(x)), iter=rounds, minit="points", rng=rng)
    return np.asarray(centres[np.unique(members)])


def subspace_iteration(times_matrix: Callable[[Array], Array], start: Array, rounds: int = 3) -> Array:
    """Q <- orthonormal(Q C): rows that near the span of a symmetric C's leading eigenvectors.

    See Halko, Martinsson and Tropp (2011). `times_matrix` gives Q C, so C need not be formed.
    """
    basis = start
    for _ in range(rounds):
        basis = namespace(basis).linalg.qr(times_matrix(basis).T)[0].T
    return basis


def leading_components(x: Array, number: int, rng: np.random.Generator) -> Array:
    """Orthonormal directions, shaped (number, features), along which the rows vary most."""
    centred = x - namespace(x).mean(x, axis=0)
    start = like(rng.standard_normal((x.shape[1], number)), x).T
    return subspace_iteration(lambda basis: (basis @ centred.T) @ centred, start)
