"""Gradient descent on a smoothed expansion.

With t the risk quantile of the scores s, the loss is the mean of sigmoid((t + budget - s) / width). Taken
through t, its gradient is, up to a factor, the mean gradient of s over the rows near t, less that over the
rows near t + budget. So only those two bands matter, and minibatches are drawn from them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from elbowroom._arrays import Array, kth_smallest, like, namespace
from elbowroom._limits.concentration.searches.units import Pullback, Units
from elbowroom._norm.ascent import steepest_step
from elbowroom._statistics import rank_of


@dataclass(frozen=True)
class Settings:
    widths: tuple[float, float] = (0.2, 0.055)  # of the sigmoid at the first and the last step, in budgets
    steps_per_pass: int = 40  # after which all rows are scored again, to find the bands
    softness: float = 0.3  # of a union's minimum, in widths of the sigmoid
    offset_rate: float = 0.02  # of the units' offsets, in budgets
    price_rate: float = 3.0  # of the Lagrange multiplier on label uncertainty
    highest_price: float = 20.0  # in rows of the expansion


SETTINGS = Settings()


Stage = tuple[int, int, float]  # one run of descent: its steps at an effort of 1, its batch and its rate


@dataclass(frozen=True)
class Shape:
    """Units that are each a region of their own or, given `offsets`, together make one."""

    units: Units
    offsets: Array | None = None
    intersection: bool = False

    def __call__(self, x: Array, softness: Array | None = None) -> tuple[Array, Pullback]:
        """Scores shaped (regions, rows). `softness` lets units that nearly decide a row learn from it."""
        xp = namespace(x)
        values, pullback = self.units(x)
        if self.offsets is None:
            return values, pullback
        sign = -1 if self.intersection else 1
        values = sign * (values - self.offsets[:, None])
        least = xp.min(values, axis=0, keepdims=True)

        def joined(outer: Array) -> list[Array]:
            share = xp.exp(xp.clip((least - values) / softness, -20, 0))
            share = outer * share / xp.sum(share, axis=0)
            return [*pullback(share), -xp.sum(share, axis=1)]

        return sign * least, joined


@dataclass(frozen=True)
class Descent:
    """Rows `x`, centred and of mean variance 1, and a goal in their units.

    With `bounds`, the lower and upper limits of a row, a single unit is trained to be cut to them.
    `uncertainty` holds measures of it, shaped (measures, rows), each to have a mean of 1 or more in a region.
    """

    x: Array
    risk: float
    budget: float
    rng: np.random.Generator
    effort: float
    largest_batch: int
    uncertainty: Array | None = None
    bounds: tuple[Array, Array] | None = None
    widths: tuple[float, float] = SETTINGS.widths

    def scores(self, shape: Shape) -> Array:
        blocks = range(0, self.x.shape[0], self.largest_batch)
        parts = [shape(self.x[i : i + self.largest_batch])[0] for i in blocks]
        return namespace(self.x).concat(parts, axis=1)

    def quantile(self, scores: Array, share: float) -> Array:
        return kth_smallest(scores, rank_of(share, scores.shape[1]))[:, None]

    def inside(self, shape: Shape) -> Array:
        """A batch of the rows that one region holds."""
        scores = self.scores(shape)
        (index,) = namespace(scores).nonzero((scores <= self.quantile(scores, self.risk))[0])
        return self.x[index[:: math.ceil(index.shape[0] / self.largest_batch)]]

    def joined(self, units: Units, *, intersection: bool = False) -> Shape:
        """One region, to which each unit at first brings its own."""
        return Shape(units, self.quantile(self.scores(Shape(units)), self.risk)[:, 0], intersection)

    def run(self, shape: Shape, stage: Stage) -> Shape:
        """Adam, with a rate that falls to 0 as the sigmoid sharpens."""
        xp, n = namespace(self.x), self.x.shape[0]
        steps, batch, rate = stage
        steps = max(1, round(steps * self.effort))
        batch = min(batch, n, self.largest_batch)
        grid = like(np.arange(batch) / batch, self.x, xp.float64)
        adam = _Adam()
        price = like(0.0, self.x)
        for step in range(steps):
            sharpness = self.widths[0] * (self.widths[1] / self.widths[0]) ** (step / steps)
            if step % SETTINGS.steps_per_pass == 0:
                budget, scale, chances = self._survey(shape, sharpness)
                cumulative = xp.cumulative_sum(xp.astype(chances, xp.float64))
            drawn = xp.searchsorted(cumulative, (grid + self.rng.random() / batch) * cumulative[-1])
            weights = 1 / (batch * chances[drawn])  # of importance sampling
            width = sharpness * scale
            rows = self._with_moved(shape, self.x[drawn], budget)
            scores, pullback = shape(rows, SETTINGS.softness * width)
            above = scores - _weighted_quantile(scores[:, :batch], weights, self.risk * n)
            # Each row's height over the expansion's edge. Under bounds its moved copy has spent the budget.
            beyond = above - budget if self.bounds is None else above[:, batch:]
            above = above[:, :batch]
            inner = edge = _band(above / width, weights)
            if self.uncertainty is not None:
                # Dual ascent: while the region is too certain, uncertain rows at its edge are pulled in.
                values, inside = self.uncertainty[:, drawn], weights * (above <= 0)
                short = 1 - (inside @ values.T) / xp.sum(inside, axis=1, keepdims=True)
                price = xp.clip(price + SETTINGS.price_rate * short, 0, SETTINGS.highest_price)
                worth = price @ values
                inner = edge + edge * (worth - xp.vecdot(edge, worth)[:, None])
            outer = _band(beyond / width, weights)
            pull = inner - outer if self.bounds is None else xp.concat([inner, -outer], axis=1)
            moves = [rate * (1 - step / steps) * move for move in adam.step(pullback(pull))]
            shape = replace(shape, units=shape.units.moved(moves))
            if shape.offsets is not None:
                shape = replace(shape, offsets=shape.offsets - SETTINGS.offset_rate * budget[0] * moves[-1])
        return shape

    def _with_moved(self, shape: Shape, x: Array, budget: Array) -> Array:
        """The rows, and under bounds each again after its best step towards the region."""
        if self.bounds is None:
            return x
        xp = namespace(x)
        room = xp.clip(self.bounds[0] - x, None, 0), xp.clip(self.bounds[1] - x, 0, None)
        return xp.concat([x, x + steepest_step(shape.units.norm, -shape.units.slope(x), budget[0], *room)])

    def _survey(self, shape: Shape, sharpness: float) -> tuple[Array, Array, Array]:
        """Each region's budget in training and its bands' scale, and each row's chance of being drawn."""
        xp, scores = namespace(self.x), self.scores(shape)
        edge = self.quantile(scores, self.risk)
        # A budget that reaches hardly any rows, or all of them, would give no gradient.
        shares = self.risk + 0.3 * min(self.risk, 1 - self.risk), self.risk + 0.8 * (1 - self.risk)
        least, most = (self.quantile(scores, share) - edge for share in shares)
        budget = xp.minimum(xp.maximum(least, like(self.budget, least)), most) + 1e-5
        above = (scores - edge) / budget
        # Bounds can refuse most of a step, so a share of the budget could span far more rows than it reaches.
        scale = budget if self.bounds is None else least + 1e-5
        # Bounds bring the outer band nearer, by a different amount for each row.
        inside = xp.astype(above < (0.5 if self.bounds is None else 1), scores.dtype)
        bands = _band(above / (1.5 * sharpness), 1) + _band((above - 1) / (1.5 * sharpness), 1)
        chances = xp.sum(bands + 0.5 * inside / xp.sum(inside, axis=1, keepdims=True), axis=0)
        return budget, scale, chances / xp.sum(chances)


class _Adam:
    """Kingma and Ba's update, without its rate."""

    def __init__(self) -> None:
        self.count = 0
        self.moments: dict[int, tuple[Array, Array]] = {}

    def step(self, gradients: list[Array]) -> list[Array]:
        self.count += 1
        for i, gradient in enumerate(gradients):
            mean, square = self.moments.get(i, (0, 0))
            self.moments[i] = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient * gradient
        bias = (1 - 0.99**self.count) ** 0.5 / (1 - 0.9**self.count)
        return [bias * mean / (square**0.5 + 1e-8) for mean, square in self.moments.values()]


def _band(z: Array, weights: Array) -> Array:
    """The sigmoid's slope at z, weighted, and scaled to sum to 1 for each region."""
    xp = namespace(z)
    decay = xp.exp(xp.clip(-xp.abs(z), -25, 0))
    slope = weights * decay / (1 + decay) ** 2
    return slope / xp.sum(slope, axis=1, keepdims=True)


def _weighted_quantile(scores: Array, weights: Array, mass: float) -> Array:
    xp = namespace(scores)
    order = xp.argsort(scores, axis=1, stable=False)
    below = xp.sum(xp.cumulative_sum(weights[order], axis=1)[:, :-1] < mass, axis=1, keepdims=True)
    return xp.take_along_axis(scores, xp.take_along_axis(order, below, axis=1), axis=1)
