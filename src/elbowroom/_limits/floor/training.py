"""Training prototypes for their worst-case margin. One for each class makes a linear model.

The classifier gives x the class of the prototype with the least ||x - centre||^2 / 2 - bonus. Training is
stochastic ascent, with RMSProp's step sizes, on a smoothed robust accuracy:

    mean over the rows of sigmoid(margin / temperature)

A row's margin is the signed distance from the worst point within its reach to the nearest boundary between
its class and another. This is robust learning vector quantization (Saralajew, Holdijk and Villmann, 2020).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elbowroom._arrays import Array, FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._limits.floor.encoding import Reach
from elbowroom._limits.summaries import k_means, leading_components
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import distances

_TINY = 1e-6  # beside standardised features
_DENSE_SUMS = 2**22  # up to so many products, a sparse matrix costs more to make than it saves


@dataclass(frozen=True)
class Plan:
    """How one classifier is trained. The constants were tuned on MNIST, Fashion-MNIST and small tables.

    Attributes:
        pieces: Prototypes for each class.
        temperature: At first, as a share of the margins' scatter. If higher, more rows turn a boundary.
        rank: Keep the prototypes among so many principal components.
        shift_temperature: The highest at which boundaries shift, or the commoner class takes every row.
        cooling: The last temperature over the first.
        rate: A first step, in spreads of the rows, over the cube root of the number of steps.
        bonus_rate: A bonus moves all of a prototype's boundaries at once, so it goes slower.
        dropout: Of a row's own prototypes, at first. Each then learns from more rows, and overfits less.
        emphasis: A principal component's steps grow as this power of its spread, as the last are noise.
        warm_up: Steps before the gradients' sizes are known.
        recall: Of the gradients' running mean square.
        damping: Of the mean of those squares, so that a prototype that few rows reach takes no wild steps.
        refresh: Steps for which the distances between prototypes still pick the nearest boundary.
        k_means_rounds, k_means_rows: For the start, with so many rows a prototype. Training does the rest.
        component_rows: Rows for each principal component.
    """

    pieces: int
    temperature: float
    rank: int | None = None
    shift_temperature: float = 0.35
    cooling: float = 0.42
    rate: float = 0.45
    bonus_rate: float = 0.2
    dropout: float = 0.5
    emphasis: float = 0.7
    warm_up: int = 10
    recall: float = 0.98
    damping: float = 0.05
    refresh: int = 25
    k_means_rounds: int = 3
    k_means_rows: int = 50
    component_rows: int = 40


class Training:
    """Prototypes for the rows of `pool`, which are in random order. Those of a class lie side by side."""

    def __init__(self, pool: Reach, labels: IntArray, plan: Plan, rng: np.random.Generator) -> None:
        self.pool, self.plan, self.rng = pool, plan, rng
        self.xp = namespace(pool.x)
        self.basis = None
        if plan.rank is not None:
            self.basis = leading_components(pool.x[: plan.component_rows * plan.rank], plan.rank, rng)
        self.x = self._in_basis(pool.x)
        self.labels = like(labels, self.x, self.xp.int64)
        self.centres = like(np.concatenate([self._start(labels == c) for c in np.unique(labels)]), self.x)
        self.bonus = self.xp.zeros_like(self.centres[:, :1])

    def run(self, batches: IntArray, advance: Callable[[float], None]) -> tuple[FloatArray, FloatArray]:
        """Centres (classes, pieces, features) and their bonuses. `batches` is (steps, rows) of the pool."""
        xp, plan = self.xp, self.plan
        batches = like(batches, self.x, xp.int64)
        variance = xp.var(self.x[batches[0]], axis=0) + _TINY**2
        spread = math.sqrt(float(xp.mean(variance)))
        emphasis = xp.sqrt(variance**plan.emphasis / xp.mean(variance**plan.emphasis))
        first_rate = plan.rate * len(batches) ** (-1 / 3) * spread
        squares, closeness = 0, None
        for step, batch in enumerate(batches):
            done = step / len(batches)
            if plan.pieces > 1 and step % plan.refresh == 0:
                closeness = self._closeness(self.centres)
            slope, bonus_slope = self._gradients(batch, closeness, done)
            mean_square = xp.vecdot(slope, slope)[:, None] / slope.shape[1]
            squares = plan.recall * squares + (1 - plan.recall) * mean_square
            size = xp.sqrt((squares + plan.damping * xp.mean(squares)) / (1 - plan.recall ** (step + 1)))
            rate = first_rate * min(1, (step + 1) / plan.warm_up) * (1 - done) / (size + _TINY)
            slope *= rate
            self.centres += slope if self.basis is None else slope * emphasis
            self.bonus += bonus_slope * rate * (plan.bonus_rate * spread)
            advance(1)
        centres = to_numpy(self._in_features(self.centres)).astype(float)
        bonus = to_numpy(self.bonus).astype(float).reshape(-1, plan.pieces)
        return centres.reshape(*bonus.shape, -1), bonus

    def _gradients(self, batch: Array, closeness: Array | None, done: float) -> tuple[Array, Array]:
        """The directions of ascent for the centres and for the bonuses."""
        xp, plan = self.xp, self.plan
        reach = self.pool[batch]
        points = reach.x if self.basis is None else self.x[batch]
        own, rival, gap = self._nearest_boundary(points, self.labels[batch], closeness, done)
        own_centre = self.centres[own]
        normal = self.centres[rival] - own_centre
        attack, gain = reach.worst(self._in_features(normal), rounds=1)
        length = xp.sqrt(xp.vecdot(normal, normal)) + _TINY
        margin = (gap - gain) / length

        # Margins that all lie far below zero count as scattered, or the sigmoid would be flat at every one.
        scatter = xp.mean(xp.abs(margin - xp.clip(xp.mean(margin), 0, None))) + _TINY
        z = margin[:, None] / (2 * scatter * plan.cooling**done)
        turning = 1 - xp.tanh(z / plan.temperature) ** 2
        shifting = 1 - xp.tanh(z / min(plan.temperature, plan.shift_temperature)) ** 2

        # The boundary shifts along its normal, and the worst point's foot on it turns it about the midpoint.
        foot = points - own_centre + self._in_basis(attack) + normal * (margin / length - 0.5)[:, None]
        turn = foot * turning
        shift = normal * (shifting / 2)
        moved, k = xp.concat([own, rival]), len(self.centres)
        slope = _sums(xp.concat([shift + turn, shift - turn]), moved, k)
        return slope, _sums(xp.concat([shifting, -shifting]), moved, k) * xp.mean(length)

    def _nearest_boundary(
        self, points: Array, labels: Array, closeness: Array | None, done: float
    ) -> tuple[Array, Array, Array]:
        """Each row's best own prototype, the rival whose boundary with it is nearest, and its lead there."""
        xp, pieces, n = self.xp, self.plan.pieces, len(points)
        rows = xp.arange(n, device=points.device)
        scores = points @ self.centres.T
        scores += self.bonus[:, 0] - xp.vecdot(self.centres, self.centres) / 2
        dropped = like(self.rng.random((n, pieces), np.float32) < self.plan.dropout * (1 - done), points)
        offered = xp.reshape(scores, (n, -1, pieces))[rows, labels] - dropped / _TINY
        own = labels * pieces + xp.argmax(offered, axis=1)
        gaps = scores[rows, own][:, None] - scores
        # A linear model may have thousands of classes, and so too many pairs to keep.
        away = gaps * (self._closeness(self.centres[own]) if closeness is None else closeness[own])
        xp.reshape(away, (n, -1, pieces))[rows, labels] = xp.inf
        rival = xp.argmin(away, axis=1)
        return own, rival, gaps[rows, rival]

    def _closeness(self, some: Array) -> Array:
        """What turns a lead in the scores into a distance to the boundary, shaped (some, all prototypes)."""
        return 1 / (distances(Norm(2), some, self.centres) + _TINY)

    def _start(self, members: Array) -> FloatArray:
        """One class's k-means centres, repeated if it has too few rows."""
        plan = self.plan
        index = np.flatnonzero(members)[: plan.k_means_rows * max(plan.pieces, 40)]
        rows = to_numpy(self.x[like(index, self.x, self.xp.int64)])
        found = k_means(rows, plan.pieces, self.rng, min(plan.pieces, plan.k_means_rounds))
        return found[np.arange(plan.pieces) % len(found)]

    def _in_basis(self, vectors: Array) -> Array:
        return vectors if self.basis is None else vectors @ self.basis.T

    def _in_features(self, vectors: Array) -> Array:
        return vectors if self.basis is None else vectors @ self.basis


def _sums(values: Array, group: Array, n_groups: int) -> Array:
    """The sum of each group's rows. On a GPU a product is quick, and unlike a scatter it repeats exactly."""
    xp, n = namespace(values), len(group)
    if xp is np and n_groups * values.size > _DENSE_SUMS:
        return sparse.csc_array((np.ones(n, values.dtype), group, np.arange(n + 1)), (n_groups, n)) @ values
    return xp.astype(xp.arange(n_groups, device=group.device)[:, None] == group, values.dtype) @ values
