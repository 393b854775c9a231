"""Training prototypes for their worst-case margin. One for each class makes a linear model."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elbowroom._arrays import Array, FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._limits.floor.reach import Reach
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import distances

_CLUSTER_ROUNDS, _CLUSTER_ROWS = 3, 50  # of k-means, and rows for each prototype: training does the rest
_POWER_ROUNDS, _POWER_ROWS = 2, 40  # of the power method, and rows for each component
_REFRESH = 25  # steps for which the distances between prototypes still pick the nearest boundary
SHARP = 0.35  # the temperature that shifts boundaries: at a higher one, the commoner class takes every row
_RATE = 0.45  # a first step, in spreads of the rows, over the cube root of the number of steps
_BONUS_RATE = 0.2  # a bonus moves all of a prototype's boundaries at once, so it goes slower
_DROPOUT = 0.5  # of a row's own prototypes, at first: each then learns from more rows, and overfits less
_EMPHASIS = (
    0.7  # a principal component's steps grow as this power of its spread, as the last are mostly noise
)
_COOLING = 0.42  # the last temperature over the first
_WARM_UP = 10  # steps before the gradients' sizes are known
_RECALL = 0.98  # of the gradients' running mean square
_DAMPING = 0.05  # of the mean of those squares, so that a prototype that few rows reach takes no wild steps
_TINY = 1e-6  # beside standardised features
_DENSE_SUMS = 2**22  # up to so many products, a sparse matrix costs more to make than it saves


@dataclass(frozen=True)
class Plan:
    """How one classifier is trained."""

    pieces: int  # prototypes for each class
    temperature: (
        float  # at first, as a share of the margins' scatter; a higher one lets more rows turn a boundary
    )
    rank: int | None = None  # keep the prototypes among so many principal components


def trained(
    pool: Reach, labels: IntArray, batches: IntArray, plan: Plan, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Centres (classes, pieces, features) and bonuses, for the rule of least ||x - centre||^2 / 2 - bonus.

    Stochastic ascent on the mean of sigmoid(margin / temperature), which is a smoothed robust accuracy. A
    row's margin is the signed distance from the worst point within its reach to the nearest boundary between
    its class and another. `batches` holds (steps, rows) places in the pool.
    """
    xp, pieces = namespace(pool.x), plan.pieces
    basis = None if plan.rank is None else _principal(pool.x, plan.rank)
    x = pool.x if basis is None else pool.x @ basis
    centres = _clustered(x, labels, pieces)
    (k, d), bonus, squares = centres.shape, xp.zeros_like(centres[:, :1]), 0
    labels, batches, rows = (like(v, x, xp.int64) for v in (labels, batches, np.arange(batches.shape[1])))
    variance = xp.var(x[batches[0]], axis=0) + _TINY**2
    spread, emphasis = (
        math.sqrt(float(xp.mean(variance))),
        xp.sqrt(variance**_EMPHASIS / xp.mean(variance**_EMPHASIS)),
    )
    for step, batch in enumerate(batches):
        reach, label, done = pool[batch], labels[batch], step / len(batches)
        points = reach.x if basis is None else x[batch]
        if step % _REFRESH == 0:
            closeness = 1 / (distances(Norm(2), centres, centres) + _TINY)
        scores = points @ centres.T
        scores += bonus[:, 0] - xp.vecdot(centres, centres) / 2
        dropped = like(rng.random((len(rows), pieces), np.float32) < _DROPOUT * (1 - done), x)
        offered = xp.reshape(scores, (len(rows), -1, pieces))[rows, label] - dropped / _TINY
        own = label * pieces + xp.argmax(offered, axis=1)
        gaps = scores[rows, own][:, None] - scores
        away = gaps * closeness[own]
        xp.reshape(away, (len(rows), -1, pieces))[rows, label] = xp.inf
        rival = xp.argmin(away, axis=1)

        mine = centres[own]
        w = centres[rival] - mine
        move, gain = reach.worst(w if basis is None else w @ basis.T, rounds=1)
        length = xp.sqrt(xp.vecdot(w, w)) + _TINY
        margin = (gaps[rows, rival] - gain) / length
        # Margins that all lie far below zero count as scattered, or the sigmoid would be flat at every one.
        scatter = xp.mean(xp.abs(margin - xp.clip(xp.mean(margin), 0, None))) + _TINY
        warmth = margin[:, None] / (2 * scatter * _COOLING**done)
        pull, lift = (1 - xp.tanh(warmth / t) ** 2 for t in (plan.temperature, min(plan.temperature, SHARP)))

        # The boundary shifts along w, and the worst point's foot on it turns it about the midpoint.
        turn = (
            points - mine + (move if basis is None else move @ basis) + w * (margin / length - 0.5)[:, None]
        )
        turn, shift, moved = turn * pull, w * (lift / 2), xp.concat([own, rival])
        slope = _sums(xp.concat([shift + turn, shift - turn]), moved, k)
        squares = _RECALL * squares + (1 - _RECALL) * xp.vecdot(slope, slope)[:, None] / d
        size = xp.sqrt((squares + _DAMPING * xp.mean(squares)) / (1 - _RECALL ** (step + 1))) + _TINY
        rate = _RATE * len(batches) ** (-1 / 3) * spread * min(1, (step + 1) / _WARM_UP) * (1 - done) / size
        slope *= rate
        centres += slope if basis is None else slope * emphasis
        bonus += _sums(xp.concat([lift, -lift]), moved, k) * rate * (_BONUS_RATE * spread * xp.mean(length))
    centres, bonus = (
        to_numpy(v).astype(float) for v in (centres if basis is None else centres @ basis.T, bonus)
    )
    return centres.reshape(k // pieces, pieces, -1), bonus.reshape(-1, pieces)


def _principal(x: Array, rank: int) -> Array:
    """(features, rank) orthonormal columns near the leading principal components of centred rows."""
    x = x[: _POWER_ROWS * rank]
    basis = x[:rank].T
    for _ in range(_POWER_ROUNDS):
        basis = namespace(x).linalg.qr(x.T @ (x @ basis))[0]
    return basis


def _clustered(x: Array, labels: IntArray, pieces: int) -> Array:
    """The k-means centres of one class after another, from rows in random order."""
    xp, centres = namespace(x), []
    for label in range(labels.max() + 1):
        rows = x[like(np.flatnonzero(labels == label)[: _CLUSTER_ROWS * max(pieces, 40)], x, xp.int64)]
        found = rows[xp.arange(pieces, device=x.device) % len(rows)]
        for _ in range(min(pieces, _CLUSTER_ROUNDS)):
            nearest = xp.argmin(distances(Norm(2), found, rows), axis=0)
            members = _sums(xp.ones_like(rows[:, :1]), nearest, pieces)
            found = xp.where(members > 0, _sums(rows, nearest, pieces) / xp.clip(members, 1, None), found)
        centres.append(found)
    return xp.concat(centres)


def _sums(values: Array, group: Array, n_groups: int) -> Array:
    """The sum of each group's rows. On a GPU a product is quick, and unlike a scatter it repeats exactly."""
    xp, n = namespace(values), len(group)
    if xp is np and n_groups * values.size > _DENSE_SUMS:
        return sparse.csc_array((np.ones(n, values.dtype), group, np.arange(n + 1)), (n_groups, n)) @ values
    return xp.astype(xp.arange(n_groups, device=group.device)[:, None] == group, values.dtype) @ values
