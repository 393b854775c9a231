"""One row's bracket, narrowed by guesses from above and by programs from below."""

import heapq
import itertools
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._spec import Specification
from elbowroom._verify.trees.climb import guess
from elbowroom._verify.trees.leaves import Leaves, least
from elbowroom._verify.trees.program import Program, UnsolvedError
from elbowroom._verify.trees.rival import Rival

_CLOSED = 1e-6  # ends that differ by this share are one, up to the solver's tolerances
_RESOLVED = 0.01  # a step that has less of the radius's cost is too cheap for those tolerances to rank
_SURFACE = 1 + 2e-12  # a budget's ball is closed, also after rounding
_WIDENING = 1.4  # of the radius, while guesses find no point
_FIRST_LEAVES, _GROWTH = 2500, 1.5  # programs grow from this size, so that a bound is at hand when work ends
_FEW_LEAVES = 200  # the solver branches on larger programs more slowly than a split between features does
# A program takes time as the square of its leaves and this overhead. At effort 1 a row gets some seconds.
_OVERHEAD, _WORK = 400, 2.5e8
_ROUNDINGS = (0.01, 0.5, 0.99)  # the quantiles of a mixture of points that guesses start from


class Bracket:
    """`cells` are those of a point at `upper`. `succeeds` asks the model about cells."""

    def __init__(
        self, leaves: Leaves, rivals: BoolArray, spec: Specification, succeeds: Callable[[IntArray], bool]
    ) -> None:
        self._norm, self._succeeds = spec.perturbation.norm, succeeds
        self._deadline = time.monotonic() + (spec.time_limit or np.inf)
        self._work = np.inf if spec.time_limit else _WORK * spec.run.effort
        self._budgets = None if spec.budgets is None else np.sort(spec.budgets) * _SURFACE
        self._reach = np.finfo(float).max if self._budgets is None else self._budgets[-1]
        self.upper, self.cells, self._size = np.inf, leaves.cell[:0], _FIRST_LEAVES
        near, others, largest = (
            leaves.within(self._reach),
            np.flatnonzero(~rivals),
            np.abs(leaves.value).max(),
        )
        self._rivals = [Rival(near, k, others, largest) for k in np.flatnonzero(rivals).tolist()]

    @property
    def lower(self) -> float:
        beyond = np.inf if self._budgets is None else np.nextafter(self._reach, np.inf)
        return min(self.upper, beyond, *(rival.lower for rival in self._rivals))

    @property
    def closed(self) -> bool:
        return self.lower >= self.upper * (1 - _CLOSED)

    def narrow(self) -> None:
        """Until the question is answered, or the work or the time is spent."""
        for rival in sorted(self._rivals, key=lambda rival: rival.lower):
            self._widen(rival)
            self._shrink(rival)
        with suppress(UnsolvedError):
            while waiting := [rival for rival in self._rivals if self._doubtful(rival) >= rival.lower]:
                self._prove(min(waiting, key=lambda rival: rival.lower))
            for rival in self._rivals if self._budgets is None else ():
                rival.lower = self.upper

    def _doubtful(self, rival: Rival) -> float:
        """The greatest radius that matters, and within which no point is known."""
        price = rival.leaves.price
        if self._budgets is not None:
            return self._budgets[self._budgets < self.upper].max(initial=-1)
        if self._norm.p == np.inf:
            return price[price < self.upper].max(initial=-1)
        farthest = self._norm.length(np.maximum.reduceat(price, rival.leaves.first))
        return min(self.upper * (1 - _CLOSED), farthest * _SURFACE) if self.upper else -1

    def _widen(self, rival: Rival) -> None:
        """Guess within radii that grow until there is a point."""
        radius, price, most = rival.lower, rival.leaves.price, self._doubtful(rival)
        while self.upper == np.inf and radius < most and time.monotonic() < self._deadline:
            self._guess(rival, rival.leaves.within(radius), [])
            radius = max(radius * _WIDENING, rival.lower, price[price > radius].min(initial=most))

    def _shrink(self, rival: Rival) -> None:
        """Guess nearer than the point that is known, for as long as that changes anything."""
        while (radius := self._doubtful(rival)) >= rival.lower and time.monotonic() < self._deadline:
            upper, leaves = self.upper, rival.leaves
            self._guess(rival, leaves.within(radius), [self.cells] * (upper < np.inf))
            if self.upper == upper and rival.leaves is leaves:
                return

    def _guess(self, rival: Rival, near: Leaves, hints: list[IntArray]) -> None:
        if (point := guess(near, self._norm.p, hints)) is not None:
            cells, length = self._cheapest(near, point)
            # A guess may have left the radius, beyond which `near` does not know the scores.
            if length < self.upper and rival.may_win(cells):
                self._offer(rival, cells, length)

    def _cheapest(self, near: Leaves, point: IntArray) -> tuple[IntArray, float]:
        """The ensemble's cells for the cheapest point in the same leaves, and its length."""
        point, prices = near.cheapest(near.holding(point))
        return near.cell[point], float(self._norm.length(prices))

    def _offer(self, rival: Rival, cells: IntArray, length: float) -> None:
        if rival.surely_wins(cells) or self._succeeds(cells):
            self.upper, self.cells = length, cells
        else:
            rival.refuse(cells)

    def _prove(self, rival: Rival) -> None:
        """Rule out the points within one radius, a part at a time and the most hopeful part first."""
        radius, leaves, is_sum = self._affordable(rival), rival.leaves, self._norm.p < np.inf
        parts, order = [(rival.lower, 0, leaves.within(radius))], itertools.count(-1, -1)
        while parts and parts[0][0] <= radius:
            rival.lower, _, near = heapq.heappop(parts)
            for bound, part in self._explore(rival, near, radius):
                heapq.heappush(parts, (max(bound, rival.lower), next(order), part))
            # The parts are out of date after a refusal, and where a point has changed the question.
            shortest = is_sum and self._budgets is None
            if rival.leaves is not leaves or (self.upper <= radius and not shortest):
                return self._shrink(rival)
            radius = min(radius, self._doubtful(rival))
        beyond = (
            np.nextafter(radius, np.inf)
            if is_sum
            else leaves.price[leaves.price > radius].min(initial=np.inf)
        )
        rival.lower = max(rival.lower, beyond)
        return None

    def _affordable(self, rival: Rival) -> float:
        """The doubtful radius, or a smaller one that is still of use if that has too many leaves."""
        radius, distance = self._doubtful(rival), rival.leaves.distance
        while self._size < np.sum(distance <= radius):
            if (smaller := np.partition(distance, self._size)[self._size]) >= rival.lower:
                return smaller
            self._size = int(self._size * _GROWTH)
        return radius

    def _explore(self, rival: Rival, near: Leaves, radius: float) -> list[tuple[float, Leaves]]:
        """What is left of one part, each with the least length of its points."""
        if len(near.tree) == 0:
            return self._settle(rival, near, near.first if near.constant.min() >= 0 else None, radius)
        self._work -= (len(near.tree) + _OVERHEAD) ** 2
        seconds, p = self._deadline - time.monotonic(), self._norm.p
        if seconds <= 0 or self._work < 0:
            raise UnsolvedError
        program = Program(near, p, radius)
        if len(near.tree) > _FEW_LEAVES:
            if (found := program.relax(seconds)) is None or found.least > program.cutoff(radius):
                return []
            onwards = np.cumsum(found.shares[::-1])[::-1] - (len(near.first) - 1 - near.axis)
            hints = [near.first + np.add.reduceat(onwards > share, near.first) - 1 for share in _ROUNDINGS]
            self._guess(rival, near, list(near.cell[np.unique(hints, axis=0)]))
            cutoff = program.cutoff(min(radius, self.upper))
            if found.least > cutoff:
                return []
            if sides := _sides(near, found.in_cell <= cutoff, found.shares, p):
                return [(program.length(found.least), near.only(side, radius)) for side in sides]
        return self._settle(rival, near, program.solve(seconds), radius)

    def _settle(
        self, rival: Rival, near: Leaves, best: IntArray | None, radius: float
    ) -> list[tuple[float, Leaves]]:
        """Take a part's best point. The part is kept only if it must be solved again at a finer scale."""
        if best is not None and (found := self._cheapest(near, best))[1] <= min(radius, self.upper):
            self._offer(rival, *found)
        p = self._norm.p
        return (
            [(0, near.within(self.upper))]
            if p < np.inf and self.upper < radius * _RESOLVED ** (1 / p)
            else []
        )


def _sides(near: Leaves, cells: BoolArray, shares: FloatArray, p: float) -> list[BoolArray]:
    """The cells, split in two on the axis where the mixture's points differ most; none if they agree."""
    place = np.arange(len(cells)) - least(near.price, near.axis, near.first)[near.axis]
    if p < np.inf:
        place = np.sign(place) * (near.price / (near.price.max() or 1)) ** p
    offset = place - np.bincount(near.axis, shares * place)[near.axis]
    on_it = near.axis == np.bincount(near.axis, shares * np.abs(offset)).argmax()
    sides = [cells & (~on_it | side) for side in (offset > 0, offset <= 0)]
    return sides if all((shares[side & on_it] > 1e-6).any() for side in sides) else []
