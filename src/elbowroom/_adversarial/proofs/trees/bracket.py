"""One row's bracket, narrowed by guesses from above and by programs from below."""

import time
from collections.abc import Callable

import numpy as np

from elbowroom._adversarial.proofs.trees.climb import guess
from elbowroom._adversarial.proofs.trees.leaves import Leaves
from elbowroom._adversarial.proofs.trees.program import solve_program
from elbowroom._adversarial.proofs.trees.rival import Rival
from elbowroom._adversarial.question import Question
from elbowroom._arrays import BoolArray, IntArray

_CLOSED = 1e-7  # ends that differ by this share are one, up to the solver's tolerances
_RESOLVED = 0.01  # a step that has less of the radius's cost is too cheap for those tolerances to rank
_SURFACE = 1 + 2e-12  # a budget's ball is closed, also after rounding
_WIDENING = 1.4  # of the radius, while guesses find no point
_FIRST_LEAVES, _GROWTH = 2000, 2  # programs grow from this size, so that a bound is at hand when work ends
_MOST_LEAVES, _MOST_NODES = 8000, 2000  # in one program at effort 1, without a time limit
_MOST_EXCLUDED = 50  # points that the trees accept and the model does not


class Bracket:
    """`cells` are those of a point at `upper`. `succeeds` asks the model about cells."""

    def __init__(
        self, leaves: Leaves, rivals: BoolArray, question: Question, succeeds: Callable[[IntArray], bool]
    ) -> None:
        self._question, self._norm, self._succeeds = question, question.threat.norm, succeeds
        self._deadline = time.monotonic() + (question.time_limit or np.inf)
        self._budgets = None if question.budgets is None else np.sort(question.budgets) * _SURFACE
        self._reach = np.inf if self._budgets is None else self._budgets[-1]
        self.upper, self.cells = np.inf, leaves.cell[:0]
        leaves = leaves.within(min(self._reach, np.finfo(float).max))
        self._rivals = [Rival(leaves, int(k), np.flatnonzero(~rivals)) for k in np.flatnonzero(rivals)]
        self._size = _FIRST_LEAVES

    @property
    def lower(self) -> float:
        return min(self.upper, np.nextafter(self._reach, np.inf), *(rival.lower for rival in self._rivals))

    @property
    def closed(self) -> bool:
        return self.lower >= self.upper * (1 - _CLOSED)

    def narrow(self) -> None:
        """Until the question is answered, or the work or the time is spent."""
        for rival in sorted(self._rivals, key=lambda rival: rival.lower):
            self._widen(rival)
            self._shrink(rival)
        while waiting := [rival for rival in self._rivals if self._doubtful(rival) is not None]:
            if not self._prove(min(waiting, key=lambda rival: rival.lower)):
                return

    def _doubtful(self, rival: Rival) -> float | None:
        """The greatest radius that matters, of which it is not known whether the rival wins within it."""
        price = rival.leaves.price
        if self._budgets is not None:
            radius = self._budgets[self._budgets < self.upper].max(initial=-1)
        elif self._norm.p == np.inf:
            radius = price[price < self.upper].max(initial=-1)
        else:
            farthest = self._norm.length(np.maximum.reduceat(price, rival.leaves.first))
            radius = min(self.upper * (1 - _CLOSED), farthest * _SURFACE)
        if radius < rival.lower and self._budgets is None:
            rival.lower = max(rival.lower, self.upper)
        return float(radius) if radius >= rival.lower else None

    def _widen(self, rival: Rival) -> None:
        """Guess within radii that grow until there is a point."""
        radius, price = rival.lower, rival.leaves.price
        while self.upper == np.inf and (most := self._doubtful(rival)) is not None and radius < most:
            self._guess(rival, radius)
            radius = max(radius * _WIDENING, price[price > radius].min(initial=most))

    def _shrink(self, rival: Rival) -> None:
        while (radius := self._doubtful(rival)) is not None and self._guess(rival, radius):
            pass

    def _guess(self, rival: Rival, radius: float) -> bool:
        """Whether a nearer point was found."""
        if time.monotonic() > self._deadline:
            return False
        near, before, excluded = rival.leaves.within(radius), self.upper, rival.n_excluded
        if (point := guess(near, self._norm.p, self.cells)) is not None:
            self._offer(rival, near, point)
        return self.upper < before or excluded == 0 < rival.n_excluded

    def _prove(self, rival: Rival) -> bool:
        """Solve one program, and say whether it is worth going on."""
        radius, effort, distance = self._doubtful(rival), self._question.run.effort, rival.leaves.distance
        assert radius is not None
        while self._size < np.sum(distance <= radius):
            if (smaller := np.partition(distance, self._size)[self._size]) >= rival.lower and smaller > 0:
                radius = smaller
                break
            self._size *= _GROWTH
        seconds = self._deadline - time.monotonic()
        limits, spent = {"time_limit": seconds}, seconds <= 0
        if seconds == np.inf:
            limits = {"node_limit": int(_MOST_NODES * effort) + 1}
            spent = self._size > max(_MOST_LEAVES * effort, _FIRST_LEAVES)
        if spent or rival.n_excluded > _MOST_EXCLUDED:
            return False
        near, p = rival.leaves.within(radius), self._norm.p
        shortest = self._budgets is None and p < np.inf
        found = solve_program(near, p, radius, shortest, rival.excluded(radius), limits)
        if found.bound == np.inf:
            price = rival.leaves.price
            rival.lower = (
                price[price > radius].min(initial=np.inf) if p == np.inf else np.nextafter(radius, np.inf)
            )
            return True
        rival.lower = max(rival.lower, found.bound)
        if found.point is not None and (length := self._offer(rival, near, found.point)) is not None:
            if shortest and found.finished and (length / radius) ** p > _RESOLVED:
                rival.lower = max(rival.lower, length)
            elif length > radius:  # by the solver's tolerance
                rival.exclude(near.cell[found.point], within=length)
            self._shrink(rival)
        return found.finished

    def _offer(self, rival: Rival, near: Leaves, point: IntArray) -> float | None:
        """Keep the cheapest point in the same leaves, if it is nearer. Its length, unless it fails."""
        point, prices = near.cheapest(near.holding(point))
        length, cells = float(self._norm.length(prices)), near.cell[point]
        if length < self.upper:
            if not (rival.surely_wins(cells) or self._succeeds(cells)):
                rival.exclude(cells)
                return None
            self.upper, self.cells = length, cells
        return length
