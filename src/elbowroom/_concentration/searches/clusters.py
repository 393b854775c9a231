"""k-means, for starting points and for grouping rows into rectangles."""

import warnings

import numpy as np

from elbowroom._arrays import FloatArray


def cluster_centres(x: FloatArray, number: int, rng: np.random.Generator) -> FloatArray:
    """At most `number` centres, shaped (centres, features), none of them without rows."""
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # duplicate rows leave clusters empty
        centres, members = kmeans2(x, min(number, len(x)), iter=8, minit="points", rng=rng)
    return np.asarray(centres[np.unique(members)])
