"""k-means, for starting points and for grouping rows into rectangles."""

import warnings

import numpy as np

from elbowroom._arrays import FloatArray, IntArray

_L1_ROWS, _L1_ROUNDS = 6000, 20


def cluster_centres(x: FloatArray, number: int, rng: np.random.Generator) -> FloatArray:
    """At most `number` centres, shaped (centres, features), none of them without rows."""
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # duplicate rows leave clusters empty
        centres, members = kmeans2(x, min(number, len(x)), iter=8, minit="points", rng=rng)
    return np.asarray(centres[np.unique(members)])


def l1_clusters(x: FloatArray, first: int, number: int, rng: np.random.Generator) -> IntArray:
    """Each row's nearest centre under l1. The centres are means of a sample of the `first` rows."""
    from scipy.spatial.distance import cdist

    some = x[: first : 1 + first // _L1_ROWS].astype(np.float64)
    centres = some[rng.permutation(len(some))[:number]]
    for _ in range(_L1_ROUNDS if number > 1 else 0):
        members = cdist(some, centres, "cityblock").argmin(axis=1)
        centres = np.stack([some[members == j].mean(axis=0) for j in np.unique(members)])
    blocks = (x[i : i + 1000] for i in range(0, len(x), 1000))
    return np.concatenate([cdist(block, centres, "cityblock").argmin(axis=1) for block in blocks])
