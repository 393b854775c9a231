"""The search for an additive region under l-inf: a race between starts, each of which reweighs its ramps.

With t the risk quantile of the score s, and s' the score after the worst move, the count of s' <= t falls
when weight goes to ramps that are higher on rows near s' = t than on rows near s = t. Those two bands give
exponentiated-gradient steps, and also say which unused ramps should replace the lightest.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, IntArray, kth_smallest, to_numpy
from elbowroom._limits.concentration.regions.additive import Additive
from elbowroom._limits.concentration.regions.scores import Score
from elbowroom._limits.concentration.searches.task import Task
from elbowroom._parallel import progress
from elbowroom._statistics import rank_of


@dataclass(frozen=True)
class Settings:
    levels: int = 8  # ramps that span a feature's range, end to end
    ramps: int = 256  # in one region; more learn the rows by heart
    renewed: float = 0.25  # the share of them that is replaced after a round
    starts: int = 48  # at an effort of 1; good ones are rare
    surviving: float = 0.6  # the share of the starts that goes on to the next round
    finalists: int = 3
    rounds: int = 8
    bands: tuple[float, float] = (0.3, 0.1)  # in the first and the last round, as shares of the rows inside
    steps: int = 30  # in a round
    rate: float = 6.0
    rare: float = 0.02  # keeps a ramp that hardly any row climbs from moving on noise
    least_budget: float = (
        0.5  # in the widest ramps; below it the two bands are the same rows, and teach nothing
    )
    band_sample: int = 400  # rows of a band on which unused ramps are judged


SETTINGS = Settings()


@dataclass(frozen=True)
class _Fit:
    """Ramps, numbered through (signs, levels, features), and the logarithms of their weights."""

    ramps: IntArray
    logits: Array
    reached: float = math.inf

    @property
    def weights(self) -> Array:
        weights = np.exp(np.maximum(self.logits - self.logits.max(), -30))
        return weights / weights.sum()


def additive_regions(task: Task, half_spaces: Sequence[Score]) -> list[list[Score]]:
    """For each goal, the best few regions. They start from its half space, and around random rows."""
    ramps = _Ramps(task)
    rng = np.random.default_rng(task.seed)
    n = ramps.z.shape[1]
    fits: dict[tuple[int, float], list[_Fit]] = {}
    if not len(ramps.features):
        return [[] for _ in half_spaces]
    least = SETTINGS.least_budget * float(ramps.width.max())
    aims = [(rank_of(goal.search_risk, n), max(task.scaled_budget(goal), least)) for goal in task.goals]
    seeds = rng.choice(n, min(n, math.ceil(SETTINGS.starts * task.effort)), replace=False)
    with progress("Additive regions", len(set(aims))) as advance:
        # The largest budgets go first: their counts are the least noisy, and their winners suit the others.
        for aim in sorted(dict.fromkeys(aims), key=lambda aim: -aim[1]):
            half_space = dict(zip(aims, half_spaces, strict=True))[aim]
            race = _Race(ramps, *aim)
            nearness = [task.passes.scores([half_space], task.norm, ramps.index)[0], *ramps.nearness(seeds)]
            # What won at other budgets runs again, as the best starts are rare.
            fits[aim] = race.run([*map(race.start, nearness), *(found[0] for found in fits.values())])
            advance(1)
    return [[ramps.score(fit) for fit in fits[aim]] for aim in aims]


class _Ramps:
    """The rows to fit on, as `z` (features, rows) on the host, in which ramp k runs from k to k + 1."""

    def __init__(self, task: Task) -> None:
        self.passes = passes = task.passes
        self.size = min(SETTINGS.ramps, SETTINGS.levels * passes.width // 2)
        self.index = np.sort(task.split()[0][: max(2, passes.memory // (48 * self.size))])
        some = to_numpy(
            passes.load(task.sample(min(2000, len(self.index), passes.rows_within(itemsize=4, share=1 / 8))))
        )
        low, high = np.quantile(some, [0.001, 0.999], axis=0, method="nearest")
        self.features = np.flatnonzero(high - low > 1e-6 * (high - low).max())
        self.low, self.width = low[self.features], (high - low)[self.features] / SETTINGS.levels
        self.shape = (2, SETTINGS.levels, len(self.features))
        self.z = np.empty((len(self.features), len(self.index)), np.float32)
        for i in range(0, len(self.index), 64):
            block = to_numpy(passes.load(self.index[i : i + 64]))
            self.z[:, i : i + 64] = ((block[:, self.features] - self.low) / self.width).T

    def nearness(self, seeds: IntArray) -> Array:
        """Each row's squared l2 distance from each seed, up to a constant, shaped (seeds, rows)."""
        scale = (self.width / self.width.max()) ** 2
        return np.einsum("i,ij,ij->j", scale, self.z, self.z) - 2 * (self.z[:, seeds].T * scale) @ self.z

    def heights(self, ramps: IntArray) -> tuple[Array, IntArray]:
        """How far each row lies above the foot of each ramp, shaped (ramps, rows), and their features."""
        falling, level, feature = np.unravel_index(ramps, self.shape)
        heights = self.z[feature]
        heights *= (1 - 2 * falling[:, None]).astype(np.float32)
        heights -= (level - SETTINGS.levels * falling)[:, None].astype(np.float32)
        return heights, feature

    def means(self, rows: IntArray, weights: Array, move: Array) -> Array:
        """The weighted mean of every ramp over some rows, after they have moved down it."""
        step = math.ceil(
            len(rows) / min(SETTINGS.band_sample, self.passes.rows_within(itemsize=4, share=1 / 16))
        )
        z, weights = self.z[:, rows[::step]], weights[::step] / weights[::step].sum()
        sides = z - move[:, None], SETTINGS.levels - z - move[:, None]
        # clip(z - k, 0, 1) = max(z, k) - max(z, k + 1) + 1
        min_thresholds = [
            [np.maximum(side, k) @ weights for k in range(SETTINGS.levels + 1)] for side in sides
        ]
        return np.clip(1 - np.diff(min_thresholds, axis=1), 0, 1)

    def score(self, fit: _Fit) -> Additive:
        falling, level, feature = np.unravel_index(fit.ramps, self.shape)
        signs = np.where(falling, -1.0, 1.0)
        widths = self.width[feature].astype(np.float64) * self.passes.unit
        low = (
            self.low[feature].astype(np.float64) * self.passes.unit
            + self.passes.origin[self.features[feature]]
        )
        starts = signs * low + (level - SETTINGS.levels * falling) * widths
        weights = fit.weights / widths
        return Additive(
            self.features[feature], signs, starts, widths, weights / weights.sum(), self.passes.width
        )


class _Race:
    """Fits that hold `rank` rows, with few others within `budget`."""

    def __init__(self, ramps: _Ramps, rank: int, budget: float) -> None:
        self.ramps = ramps
        self.rank = rank
        self.n = ramps.z.shape[1]
        self.move = (min(budget, 1e6 * float(ramps.width.max())) / ramps.width).astype(np.float32)
        self.ordinary = ramps.means(np.arange(self.n), np.ones(self.n, np.float32), self.move)

    def start(self, nearness: Array) -> _Fit:
        """Equal weights on the ramps that best set the nearest rows apart."""
        near = np.argpartition(nearness, self.rank - 1)[: self.rank]
        inside = self.ramps.means(near, np.ones(self.rank, np.float32), 0 * self.move)
        ramps = self._admitted(np.zeros(0, np.int64), _merit(inside, self.ordinary))
        return _Fit(ramps, np.zeros(len(ramps), np.float32))

    def run(self, fits: list[_Fit]) -> list[_Fit]:
        for band in np.geomspace(*SETTINGS.bands, SETTINGS.rounds):
            fits = sorted((self._round(fit, band) for fit in fits), key=lambda fit: fit.reached)
            fits = fits[: max(SETTINGS.finalists, int(SETTINGS.surviving * len(fits)))]
        return fits[: SETTINGS.finalists]

    def _round(self, fit: _Fit, band: float) -> _Fit:
        heights, feature = self.ramps.heights(fit.ramps)
        move = self.move[feature]
        spread = max(1.0, band * min(self.rank, self.n - self.rank))
        moved = heights - move[:, None]
        lowest = fit.weights @ np.clip(moved, 0, 1, out=moved)
        # Rows far from the region cannot come near it in one round.
        pool = np.sort(np.argsort(lowest)[: max(4 * self.rank, self.n // 10)])
        heights = np.ascontiguousarray(heights[:, pool].T)
        before, after = np.clip(heights, 0, 1), np.clip(heights - move, 0, 1)
        for step in range(SETTINGS.steps):
            scores, lowest = before @ fit.weights, after @ fit.weights
            reached = int(np.count_nonzero(lowest <= kth_smallest(scores, self.rank)))
            i, edge = _band(scores, self.rank, spread)
            j, outer = _band(lowest, reached, spread)
            rate = SETTINGS.rate * (1 - 0.7 * step / SETTINGS.steps)
            fit = _Fit(fit.ramps, fit.logits + rate * _merit(edge @ before[i], outer @ after[j]), reached)
        if band == SETTINGS.bands[-1]:
            return fit
        means = self.ramps.means(pool[i], edge, 0 * move[:1]), self.ramps.means(pool[j], outer, self.move)
        kept = np.argsort(-fit.logits)[: math.ceil((1 - SETTINGS.renewed) * len(fit.ramps))]
        new = self._admitted(fit.ramps[kept], _merit(*means))
        # Newcomers share a tenth of the weight.
        weights = np.r_[fit.weights[kept], np.full(len(new), 0.1 / max(1, len(new)), np.float32)]
        return _Fit(np.r_[fit.ramps[kept], new], np.log(weights), reached)

    def _admitted(self, held: IntArray, merit: Array) -> IntArray:
        """The best ramps to join those held. A feature keeps to one sign, which makes the expansion exact."""
        falling, _, feature = np.unravel_index(held, merit.shape)
        side = merit.max(axis=1).argmax(axis=0)
        side[feature] = falling
        merit[1 - side, :, np.arange(len(side))] = -np.inf
        merit.flat[held] = -np.inf
        best = np.argsort(-merit, axis=None)[: self.ramps.size - len(held)]
        return best[np.isfinite(merit.flat[best])]


def _merit(edge: Array, outer: Array) -> Array:
    """A ramp's gain from the edge to the outer band, over about its standard deviation."""
    return (outer - edge) / np.sqrt(edge + outer + SETTINGS.rare)


def _band(scores: Array, rank: int, spread: float) -> tuple[IntArray, Array]:
    """The rows about a rank, and Gaussian weights. Ranks make a band the same whatever the scores' scale."""
    ranks = np.arange(max(0, int(rank - 2 * spread)), min(len(scores), int(rank + 2 * spread) + 1))
    weights = np.exp(-0.5 * ((ranks - rank) / spread) ** 2, dtype=np.float32)
    return np.argsort(scores)[ranks], weights / weights.sum()
