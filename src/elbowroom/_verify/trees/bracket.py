"""One row's bracket on its distance, and the proofs that raise its lower end."""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._spec import Specification
from elbowroom._verify.trees.branch import BranchAndBound
from elbowroom._verify.trees.goal import Goal
from elbowroom._verify.trees.grid import PricedRow
from elbowroom._verify.trees.leaves import Leaves, least
from elbowroom._verify.trees.program import program_work, relax
from elbowroom._verify.trees.settings import SETTINGS, OutOfWorkError, Work

CLOSED = 1e-9  # ends that differ by this share are one
_SURFACE = 1 + 2e-12  # a budget's ball is closed, also after rounding
_FEW_PROGRAMS = 4  # with work for fewer, branch and bound gets all of it


def to_beat(upper: FloatArray, budgets: tuple[float, ...] | None) -> FloatArray:
    """The greatest radius that is still in question once a point at `upper` is known; -1 if there is none."""
    if budgets is None:
        return np.where(upper > 0, np.nextafter(upper * (1 - CLOSED), 0), -1.0)
    radii = np.append(-1.0, np.sort(budgets) * _SURFACE)
    return radii[np.searchsorted(radii, upper) - 1]


@dataclass(eq=False)
class Bracket:
    """What is known of one row's distance.

    Attributes:
        goals: One for each polytope of the row's failure set, each with a lower end of its own.
        upper: The length of a point at which the model fails.
        cells: That point's.
        unasked: Its goal, if the trees leave no doubt and the model is yet to be asked.
        trusted: False once the model has contradicted its trees, after which nothing is proved.
    """

    row: PricedRow
    goals: list[Goal]
    upper: float = np.inf
    cells: IntArray | None = None
    unasked: Goal | None = None
    trusted: bool = True

    @property
    def lower(self) -> float:
        if not self.trusted:
            return 0.0
        return min(self.upper, self.row.grid.unseen, *(goal.lower for goal in self.goals))

    @property
    def closed(self) -> bool:
        return self.lower >= self.upper * (1 - CLOSED)

    def to_beat(self, budgets: tuple[float, ...] | None) -> float:
        return float(to_beat(np.array(self.upper), budgets))

    def is_open(self, budgets: tuple[float, ...] | None) -> bool:
        radius = self.to_beat(budgets)
        return self.trusted and any(goal.lower <= radius for goal in self.goals)

    def record(self, goal: Goal, cells: IntArray, length: float, failed: bool) -> None:
        """Take the model's answer on a point that may be in the goal."""
        if failed:
            self.upper, self.cells, self.unasked = length, cells, None
        elif not goal.refused(self.row.leaves.holding(cells)):
            self.trusted = False


class Proof:
    """Rules out the points nearer than a row's best, or finds them. `fails` asks the model about a point.

    Each goal's points are split into parts, and the most hopeful part is taken first. Branch and bound
    settles a part if it can do so quickly. Otherwise the linear relaxation bounds it and splits it in two.
    """

    def __init__(
        self, bracket: Bracket, spec: Specification, work: Work, fails: Callable[[IntArray], bool]
    ) -> None:
        self._bracket, self._fails = bracket, fails
        self._budgets, self._norm = spec.budgets, bracket.row.grid.norm
        self._work = work
        self._leaves = bracket.row.leaves
        prices = np.where(np.isfinite(self._leaves.price), self._leaves.price, 0)
        farthest = self._norm.length(np.maximum.reduceat(prices, self._leaves.first_cell))
        self._farthest = float(farthest) * _SURFACE
        self._radius = self._farthest  # what the present attempt is to rule out
        self._fit_radius()

    def attempt(self) -> bool:
        """Try to rule out the present radius for every goal. False if the work runs out."""
        try:
            while self._bracket.trusted and (waiting := self._waiting()):
                self._rule_out(waiting[0])
        except OutOfWorkError:
            return False
        return True

    def run(self) -> None:
        """Try the whole question, and then ever smaller radii for as long as the work runs out."""
        while True:
            with self._work.limited(share=SETTINGS.attempt_share):
                if self.attempt():
                    return
            self._fall_back()

    def _waiting(self) -> list[Goal]:
        return [goal for goal in self._bracket.goals if goal.lower <= self._radius]

    def _fit_radius(self) -> None:
        self._radius = min(self._radius, self._bracket.to_beat(self._budgets))

    def _fall_back(self) -> None:
        """Go on to the next budget, or take the first bound and go on to a share of the radius."""
        if self._budgets is not None:
            self._radius = float(to_beat(np.array(self._radius), self._budgets))
            return
        for goal in self._waiting():
            goal.lower = max(goal.lower, goal.on(self._leaves).least_radius())
        if self._work.affords(2 * SETTINGS.attempt_work):
            self._radius *= SETTINGS.smaller_radius
        else:
            self._radius = -1.0

    def _rule_out(self, goal: Goal) -> None:
        """Raise the goal's lower end past the radius, unless the model's answers change the goal."""
        leaves, ties_lost = goal.on(self._leaves), goal.ties_lost.sum()
        order = itertools.count(0, -1)  # among equal bounds, the newest part first
        parts = []
        if leaves.may_reach(self._radius):
            self._work.spend(SETTINGS.attempt_work)
            if not self._work.affords(self._expected_work(leaves)):
                raise OutOfWorkError
            parts.append((goal.lower, next(order), leaves.within(self._radius)))
        branching = SETTINGS.first_branching
        while parts and parts[0][0] <= self._radius:
            goal.lower, _, near = heapq.heappop(parts)
            for bound, part in self._explore(goal, near, branching):
                heapq.heappush(parts, (max(bound, goal.lower), next(order), part))
            if goal.ties_lost.sum() > ties_lost or not self._bracket.trusted:
                return
            branching = SETTINGS.later_branching
        beyond = np.inf if self._radius >= self._farthest else np.nextafter(self._radius, np.inf)
        goal.lower = max(goal.lower, beyond)

    def _expected_work(self, leaves: Leaves) -> float:
        """That of branch and bound or of a few programs, so that none is spent on a hopeless attempt."""
        doublings = leaves.trees_to_rule_out(self._radius, self._bracket.row.home) / SETTINGS.trees_to_double
        programs = _FEW_PROGRAMS * program_work(int(np.sum(leaves.distance <= self._radius)))
        return min(SETTINGS.attempt_work * 2 ** min(doublings, 64), programs)

    def _explore(self, goal: Goal, near: Leaves, branching: float) -> list[tuple[float, Leaves]]:
        """What is left of one part, each with the least length of its wanted points."""
        nearest = least(near.price, near.axis, near.first_cell)
        if self._norm.length(near.price[nearest]) > self._radius or not near.may_reach(self._radius):
            return []
        if len(near.tree) == 0:
            self._offer(goal, near.cell[nearest])
            return []
        units = program_work(len(near.tree))
        if not self._work.affords(_FEW_PROGRAMS * units):
            return self._branch(goal, near)
        try:
            with self._work.limited(share=0.5, units=branching * units):
                return self._branch(goal, near)
        except OutOfWorkError:
            self._work.spend(units)
        relaxed = relax(near, self._norm, self._radius, self._work.seconds)
        if relaxed is None:
            return self._branch(goal, near)
        if relaxed.lower <= self._radius:
            self._offer(goal, relaxed.rounded())
        if relaxed.lower > self._radius:
            return []
        if sides := relaxed.sides(self._radius):
            return [(relaxed.lower, near.only(side, self._radius)) for side in sides]
        return self._branch(goal, near)

    def _branch(self, goal: Goal, near: Leaves) -> list[tuple[float, Leaves]]:
        """Settle a part by branch and bound, so that nothing is left of it."""
        ties_lost = goal.ties_lost.sum()
        boxes = BranchAndBound(near, self._norm, self._radius, self._work)
        for cells in boxes.candidates(lambda: self._radius):
            self._offer(goal, cells)
            if goal.ties_lost.sum() > ties_lost or not self._bracket.trusted:
                break
        return []

    def _offer(self, goal: Goal, cells: IntArray) -> None:
        cells, length = self._bracket.row.cheapest(cells)
        if length >= self._bracket.upper or not goal.on(self._leaves).is_wanted(cells):
            return
        if goal.surely_on(self._leaves).is_wanted(cells):
            self._bracket.record(goal, cells, length, failed=True)
            self._bracket.unasked = goal
        else:
            self._work.overdraw(SETTINGS.question_work)
            self._bracket.record(goal, cells, length, self._fails(cells))
        self._fit_radius()
