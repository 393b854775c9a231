"""The least step into a half space, when some features move by whole steps or swap categories.

    minimise ||z||_p  subject to  a.z >= gap  and  0 <= z <= room,  where some z_j are multiples of a grain

Here z_j is the size of feature j's move, and a_j what that gains for each unit of size. It is a convex
knapsack, solved by branch and bound. The discrete features are fixed one at a time, coarsest first, and a
partial solution is bounded by letting the others move continuously. Only the most promising are kept, in a
beam that widens until nothing that was dropped could have been better.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._norm import Norm
from elbowroom._spec import WHOLE, Perturbation


@dataclass(frozen=True)
class KnapsackSettings:
    """
    Attributes:
        most_discrete: Features that are fixed one by one. An image has more, and rounding comes close there.
        beams: For each pass, the partial solutions that are kept, and the whole steps that each tries on
            either side of its continuous optimum. The last pass takes about a second.
        closed: Lengths that differ by this share are one, up to float64's rounding in the bounds.
    """

    most_discrete: int = 128
    beams: tuple[tuple[int, int], ...] = ((64, 3), (1024, 12), (8192, 48))
    closed: float = 1e-10


SETTINGS = KnapsackSettings()


class Solution(NamedTuple):
    """The shortest step that was found, or a length of inf; and a length that none falls below.

    The two are equal where the search was complete.
    """

    step: FloatArray
    length: float
    lower: float


def cheapest_moves(
    perturbation: Perturbation,
    x: FloatArray,
    w: FloatArray,
    gap: float,
    swaps: list[tuple[FloatArray, FloatArray]],
    limit: float,
) -> Solution:
    """The shortest allowed s that gains `gap`. Steps longer than `limit` are not sought, and count as inf.

    A step gains w.s, and `swaps` has the steps and gains of each category's options.
    """
    items = _Items.of(perturbation, x, w, swaps, limit)
    if items.n_discrete > SETTINGS.most_discrete:
        return Solution(np.zeros_like(x), math.inf, 0.0)
    relaxations = [
        _Relaxation(perturbation.norm, items.rate[j:], items.room[j:]) for j in range(items.n_discrete + 1)
    ]
    step, length, dropped = np.zeros_like(x), math.inf, 0.0
    for width, reach in SETTINGS.beams:
        cutoff = min(limit, length * (1 - SETTINGS.closed))
        sizes, dropped = _beam_search(items, relaxations, gap, cutoff, width, reach)
        if sizes is not None:
            step = items.step(sizes)
            length = float(perturbation.norm.length(sizes)) if len(sizes) else 0.0
        if dropped >= length * (1 - SETTINGS.closed):
            return Solution(step, length, length)
    return Solution(step, length, dropped)


@dataclass(frozen=True)
class _Items:
    """The moves that gain, with the discrete ones first and the coarsest of those leading.

    All of a category's swaps cost the same, so only its best counts, as an item of one step.

    Attributes:
        rate, room, grain: The gain for a unit of size, the greatest size, and that of a step or 0.
        feature: The feature that an item moves; or n_features + k, for the k-th of the `swaps`.
        change: For a unit of size: the change of its feature, or the share of its swap.
    """

    rate: FloatArray
    room: FloatArray
    grain: FloatArray
    feature: IntArray
    change: FloatArray
    swaps: FloatArray

    @staticmethod
    def of(
        perturbation: Perturbation,
        x: FloatArray,
        w: FloatArray,
        swaps: list[tuple[FloatArray, FloatArray]],
        limit: float,
    ) -> "_Items":
        best_swaps = np.reshape([steps[gains.argmax()] for steps, gains in swaps], (len(swaps), len(x)))
        prices = perturbation.length(best_swaps)
        lower, upper = perturbation.limits(x)
        change = np.append(perturbation.from_units(np.sign(w)), 1 / prices)
        rate = np.append(w, [gains.max() for _, gains in swaps]) * change
        room = np.append(perturbation.from_units(np.where(w > 0, upper - x, x - lower), -1), prices)
        grain = np.append(perturbation.step_sizes(len(x)), prices)
        room = np.minimum(room, limit)
        stepped = grain > 0
        room[stepped] = np.floor(room[stepped] / grain[stepped] + WHOLE) * grain[stepped]
        order = np.argsort(-grain, kind="stable")
        order = order[(rate[order] > 0) & (room[order] > 0)]
        return _Items(rate[order], room[order], grain[order], order, change[order], best_swaps)

    @property
    def n_discrete(self) -> int:
        return int(np.count_nonzero(self.grain))

    def step(self, sizes: FloatArray) -> FloatArray:
        n_swaps, n_features = self.swaps.shape
        changes = np.zeros(n_features + n_swaps)
        changes[self.feature] = sizes * self.change
        return changes[:n_features] + np.rint(changes[n_features:]) @ self.swaps


class _Relaxation:
    """The continuous problem on some items, solved in advance for every gap.

    As the gap grows, the items fill their room in a fixed order. Once the first m have, the others gain what
    is missing in their steepest direction, at a length of that over the dual norm of their rates.
    """

    def __init__(self, norm: Norm, rate: FloatArray, room: FloatArray) -> None:
        self.norm, self.rate, self.room = norm, rate, room
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            fills_at = room / self._share(rate, rate.max(initial=0))
            order = np.lexsort((-rate, fills_at))
            rate, room = rate[order], room[order]
            # Each has an entry for every m, up to all of the items.
            self.gained = np.append(0, np.cumsum(rate * room))
            self.spent = np.append(0, _running_lengths(norm, room))
            self.dual = np.append(_running_lengths(norm.dual, rate[::-1])[::-1], 0)
            self.gaps = self.gained[:-1] + room * self.dual[:-1] / self._share(rate, self.dual[:-1])
        self.gaps = np.maximum.accumulate(self.gaps)
        self.place = np.argsort(order)

    def _share(self, rate: FloatArray, dual: FloatArray) -> FloatArray:
        """An item's size in the steepest step of length 1, among items whose rates have this dual norm."""
        return np.minimum(rate / dual, 1) ** (self.norm.q - 1)

    def _split(self, gap: FloatArray) -> tuple[IntArray, FloatArray]:
        """How many items are full, and the length of the others' move: inf if there are none."""
        n_full = np.searchsorted(self.gaps, gap)
        missing = np.maximum(gap - self.gained[n_full], 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return n_full, np.where(missing > 0, missing / self.dual[n_full], 0)

    def length(self, gap: FloatArray) -> FloatArray:
        n_full, rest = self._split(gap)
        return _joined(self.norm, self.spent[n_full], rest)

    def sizes(self, gap: FloatArray, items: IntArray) -> FloatArray:
        """Those of some items, which broadcast against gaps that can be reached."""
        n_full, rest = self._split(gap)
        with np.errstate(divide="ignore", invalid="ignore"):
            moving = rest * self._share(self.rate[items], self.dual[n_full])
        if self.norm.p == 1:  # of items with equal rates, only one moves at a time
            moving = np.where(self.place[items] == n_full, moving, 0)
        return np.where(self.place[items] < n_full, self.room[items], np.minimum(moving, self.room[items]))


def _beam_search(
    items: _Items, relaxations: list[_Relaxation], gap: float, cutoff: float, width: int, reach: int
) -> tuple[FloatArray | None, float]:
    """The best sizes that were found within `cutoff`, and the least bound of what the beam had to drop."""
    norm = relaxations[0].norm
    sizes = np.zeros((1, items.n_discrete))
    missing = np.array([max(gap, 0.0)])
    length = np.zeros(1)
    bound = relaxations[0].length(missing)
    dropped = math.inf
    if not (np.isfinite(bound[0]) and bound[0] <= cutoff):
        return None, dropped
    for j in range(items.n_discrete):
        grain = items.grain[j]
        most = np.rint(items.room[j] / grain)
        centre = np.rint(relaxations[j].sizes(missing, np.array([0])) / grain)
        counts = centre[:, None] + np.arange(-min(reach, most + 1), min(reach, most + 1) + 1)
        allowed = (counts >= 0) & (counts <= most)
        tried = grain * np.clip(counts, 0, most)
        missing = np.maximum(missing[:, None] - items.rate[j] * tried, 0)
        length = _joined(norm, length[:, None], tried)
        bounds = _joined(norm, length, relaxations[j + 1].length(missing))
        alive = allowed & np.isfinite(bounds) & (bounds <= cutoff)
        # The bound rises away from the continuous optimum, so the outermost counts speak for those beyond.
        dropped = min(dropped, bounds[:, [0, -1]].min(where=alive[:, [0, -1]], initial=math.inf))
        kept = _undominated(np.flatnonzero(alive), length.ravel(), missing.ravel())
        if len(kept) == 0:
            return None, dropped
        kept = kept[np.argsort(bounds.ravel()[kept], kind="stable")]
        dropped = min(dropped, bounds.ravel()[kept[width:]].min(initial=math.inf))
        kept = kept[:width]
        sizes = sizes[kept // counts.shape[1]]
        sizes[:, j] = tried.ravel()[kept]
        missing, length = missing.ravel()[kept], length.ravel()[kept]
    # With every discrete item fixed, the bound is the length, so the first is the best.
    continuous = relaxations[-1].sizes(missing[:1], np.arange(len(items.rate) - items.n_discrete))
    return np.append(sizes[0], continuous), float(dropped)


def _undominated(candidates: IntArray, length: FloatArray, missing: FloatArray) -> IntArray:
    """The candidates that no other beats in both length and gain."""
    order = candidates[np.lexsort((missing[candidates], length[candidates]))]
    least_before = np.minimum.accumulate(np.append(math.inf, missing[order]))[:-1]
    return order[missing[order] < least_before]


def _joined(norm: Norm, one: FloatArray, other: FloatArray) -> FloatArray:
    """The length of a step whose two parts, in different features, have these lengths."""
    if norm.p == math.inf:
        return np.maximum(one, other)
    if norm.p == 1:
        return one + other
    with np.errstate(divide="ignore"):
        return np.exp(np.logaddexp(norm.p * np.log(one), norm.p * np.log(other)) / norm.p)


def _running_lengths(norm: Norm, values: FloatArray) -> FloatArray:
    """The norm of the first value, of the first two, and so on. The values are positive."""
    if norm.p == math.inf:
        return np.maximum.accumulate(values)
    return np.exp(np.logaddexp.accumulate(norm.p * np.log(values)) / norm.p)
