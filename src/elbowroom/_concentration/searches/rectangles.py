"""The complement of a union of rectangles (Mahloujifar, Zhang, Mahmoody and Evans, 2019, Algorithm 1)."""

import math
from functools import partial

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, kth_smallest, like, namespace, to_numpy
from elbowroom._concentration.regions.scores import Rectangles
from elbowroom._concentration.searches.clusters import cluster_centres
from elbowroom._concentration.searches.task import Goal, Task
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import distances
from elbowroom._statistics import rank_of

_NUMBERS = (1, 2, 5, 10)  # the paper's T
_NEIGHBOUR = 50
_REFERENCES = 2000  # rows among which neighbours are sought


def complements(task: Task, *, centred: bool = False) -> list[list[Rectangles]]:
    """For each goal and each T, rectangles around as many of the densest rows as the risk allows.

    They fit their rows tightly. The paper's are `centred` on their clusters' means, which takes one face of
    each pair away from the rows. Neither kind always wins, so that option gives both.
    """
    rows, rng = task.rows, np.random.default_rng(task.seed)
    fitted = np.sort(task.split()[0])
    densest = np.argsort(_sparsity(task, fitted, rng), kind="stable")
    x = to_numpy(rows.load(fitted[densest]))
    fits: list[list[Rectangles]] = [[] for _ in task.goals]
    for number in _NUMBERS:
        some = x[: max(1, 2 * len(x) // 3) : max(1, len(x) // 4000)]
        centres = cluster_centres(some, number, rng)
        members = np.argmin((centres**2).sum(axis=1) - 2 * x @ centres.T, axis=1)
        for found, goal in zip(fits, task.goals, strict=True):
            found.append(_largest(task, goal, x, members, None))
            if centred:
                found.append(_largest(task, goal, x, members, centres))
    return fits


def _largest(
    task: Task, goal: Goal, x: FloatArray, members: IntArray, centres: FloatArray | None
) -> Rectangles:
    """Bisection on the paper's q: cover the most rows of `x` that leave the risk beyond the budget."""
    rows = task.rows
    missing, undecided = rank_of(goal.risk, len(task.order)), np.sort(task.order)
    lower, upper = np.full((2, members.max() + 1, rows.width), np.inf, np.float32)
    lower, upper = _grown(lower, -upper, x[:1], members[:1], centres)
    low, high = 1, len(x) + 1
    while high - low > max(1, len(x) // 1000):
        middle = (low + high) // 2
        trial = _grown(lower, upper, x[low:middle], members[low:middle], centres)
        scores = to_numpy(rows.map(partial(_covering(*trial), norm=task.norm), undecided))
        beyond = scores < -task.reach(goal) - 2 * goal.slack / rows.unit
        # Rectangles only grow with q, so each trial settles the rows on one side for good.
        if np.count_nonzero(beyond) >= missing:
            (lower, upper), low, undecided = trial, middle, undecided[beyond]
        else:
            high, missing, undecided = middle, missing - int(beyond.sum()), undecided[~beyond]
    found = _covering(lower, upper)
    return Rectangles(rows.restore(found.lower), rows.restore(found.upper))


def _grown(
    lower: Array, upper: Array, x: FloatArray, members: IntArray, centres: FloatArray | None
) -> tuple[Array, Array]:
    lower, upper = lower.copy(), upper.copy()
    for j in np.unique(members):
        group = x[members == j]
        lower[j], upper[j] = np.minimum(lower[j], group.min(axis=0)), np.maximum(upper[j], group.max(axis=0))
        if centres is not None:
            mirrored = 2 * centres[j] - upper[j], 2 * centres[j] - lower[j]
            lower[j], upper[j] = np.minimum(lower[j], mirrored[0]), np.maximum(upper[j], mirrored[1])
    return lower, upper


def _covering(lower: Array, upper: Array) -> Rectangles:
    used = np.isfinite(lower[:, 0])
    return Rectangles(lower[used], upper[used])


def _sparsity(task: Task, index: IntArray, rng: np.random.Generator) -> FloatArray:
    """Each row's l1 distance to its 50th neighbour, estimated from a sample of the others.

    |a - b| is the length of the cuts that separate a from b. With a few evenly spaced cuts in each feature,
    the l1 distance becomes a count of differing bits, and that is a matrix product.
    """
    rows = task.rows
    levels = min(64, max(4, 2048 // rows.width))
    size = min(len(index), max(50, int(_REFERENCES * task.effort)), rows.fitting(4 * levels, 1 / 4))
    references = rows.load(np.sort(task.order[:size]))
    xp = namespace(references)
    low, high = xp.min(references, axis=0), xp.max(references, axis=0)
    cuts = low + (high - low) * like((np.arange(levels)[:, None] + rng.random(rows.width)) / levels, low)
    code = partial(_bits, cuts, xp.sqrt((high - low) / levels))
    rank = min(size, max(3, math.ceil(_NEIGHBOUR * size / len(index))))
    return to_numpy(rows.map(partial(_neighbour, code, code(references), rank), index))


def _bits(cuts: Array, heights: Array, x: Array) -> Array:
    return namespace(x).reshape((x[:, None, :] > cuts) * heights, (x.shape[0], -1))


def _neighbour(code: Array, references: Array, rank: int, x: Array) -> Array:
    blocks = range(0, x.shape[0], 256)
    parts = [kth_smallest(distances(Norm(2), code(x[i : i + 256]), references), rank) for i in blocks]
    return namespace(x).concat(parts)
