"""The part of label uncertainty that the features foretell, and that so carries over to new rows."""

import numpy as np

from elbowroom._arrays import Array, FloatArray, to_numpy
from elbowroom._limits.concentration.searches.components import widest

_COMPONENTS = 128
_PENALTIES = np.geomspace(1e-3, 10, 9)  # as shares of the largest variance


def foreseen(x: Array, uncertainty: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Each of the centred rows' uncertainty as the other rows predict it, by leave-one-out ridge regression.

    The predictors are what learned regions can follow: principal components, and distances from their span.
    """
    n, width = x.shape
    some = x[:: max(1, n // 4000)]
    along = to_numpy(x @ widest(some, min(_COMPONENTS, width, max(1, n // 16)), rng).T).astype(np.float64)
    squares = to_numpy((x[:, None, :] @ x[:, :, None])[:, 0, 0])
    apart = np.sqrt(np.abs(np.column_stack([squares, squares - np.vecdot(along, along)])))
    apart = (apart - apart.mean(axis=0))[:, : 1 + (along.shape[1] < width)]
    apart *= along.std(axis=0).max() / (apart.std(axis=0) + 1e-9)
    basis, sizes, _ = np.linalg.svd(np.hstack([along - along.mean(axis=0), apart]), full_matrices=False)
    centred, guesses = uncertainty - uncertainty.mean(), []
    for penalty in _PENALTIES:
        kept = sizes**2 / (sizes**2 + penalty * sizes[0] ** 2 + 1e-30)
        own = basis**2 @ kept
        guesses.append((basis @ (kept * (centred @ basis)) - own * centred) / (1 - own))
    return np.asarray(uncertainty.mean() + min(guesses, key=lambda guess: np.sum((guess - centred) ** 2)))
