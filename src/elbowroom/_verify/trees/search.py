"""A tabu search over cells for a near wanted point, on many rows at once (Glover, 1989).

Each move changes one axis of a row's point, to the cell that is best for

    min(margin / gap, a little) - weight x (length / radius)^p,

where the gap is what the row's own margin lacks, and the radius is the length to beat. The weight rises while
the point is wanted or too far, and falls otherwise, so the search keeps crossing the boundary. Where no move
gains, a kick undoes a change or jumps into a good leaf, and the axes that it changed then rest.
The trees give the margins of all moves at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._models.trees import spans
from elbowroom._norm import Norm
from elbowroom._norm.norm import coordinate_cost
from elbowroom._verify.trees.leaves import Leaves, least, run_starts
from elbowroom._verify.trees.settings import SETTINGS

_LEAST_GAP = 1e-9  # of the largest leaf, as a row may lie on a tie
_MOST_COST, _TINY = 1e100, 1e-200  # keep products and quotients finite


class Moves:
    """What moves along single axes do to the leaves.

    A condition is what one leaf asks of one axis, and its windows are the ranges of cells that meet it. With
    n conditions, a point's `code` in a leaf is the sum of n + k over each condition k that it fails. So 0
    says that the leaf holds the point, and a code below 2n names the one condition that is in the way.
    """

    def __init__(self, leaves: Leaves, reachable: BoolArray) -> None:
        self.leaves, self.axis_sizes = leaves, np.bincount(leaves.axis)
        axis = leaves.axis[leaves.start]
        opens = (np.diff(leaves.leaf, prepend=-1) != 0) | (np.diff(axis, prepend=-1) != 0)
        condition = np.cumsum(opens) - 1
        self._n = max(1, int(opens.sum()))
        most = 2 * self._n * int(np.bincount(leaves.leaf[opens]).max(initial=1))
        self._ban_code = (self._n + condition).astype(np.promote_types(np.int32, np.min_scalar_type(-most)))

        # A window ends at each ban, and one more follows a condition's last ban.
        closes = np.roll(opens, -1)
        axis_stop = leaves.first_cell + self.axis_sizes
        self._first_ban = np.searchsorted(leaves.leaf, np.arange(len(leaves.tree) + 1))
        start = np.append(
            np.where(opens, leaves.first_cell[axis], np.roll(leaves.stop, 1)), leaves.stop[closes]
        )
        stop = np.append(leaves.start, axis_stop[axis[closes]])
        owner = np.append(condition, condition[closes])
        before = np.append(0, np.cumsum(reachable))
        useful = np.flatnonzero(before[start] < before[stop])
        useful = useful[np.argsort(owner[useful], kind="stable")]
        self._window_start, self._window_stop = start[useful], stop[useful]
        self._first_window = np.searchsorted(owner[useful], np.arange(self._n + 1))

        # Moving up into a cell enters the bans that start there, and leaves those that stop there.
        edges = np.append(leaves.start, leaves.stop)
        order = np.argsort(edges, kind="stable")
        self._edge_leaf = np.tile(leaves.leaf, 2)[order]
        self._edge_code = np.append(self._ban_code, -self._ban_code)[order]
        self._edges_up_to = np.searchsorted(edges[order], leaves.cell, side="right")

    def codes(self, points: IntArray) -> IntArray:
        """(rows, leaves)"""
        codes = np.zeros((len(points), len(self.leaves.tree)), self._ban_code.dtype)
        for code, point in zip(codes, points, strict=True):
            bans = np.flatnonzero(self.leaves.hit(point))
            np.add.at(code, self.leaves.leaf[bans], self._ban_code[bans])
        return codes

    def move(self, codes: IntArray, rows: IntArray, old: IntArray, new: IntArray) -> None:
        """Update the codes for some moves of some rows, each from a cell to another on its axis."""
        which, edge = spans(self._edges_up_to[np.minimum(old, new)], self._edges_up_to[np.maximum(old, new)])
        change = self._edge_code[edge] * np.sign(new - old).astype(codes.dtype)[which]
        np.add.at(codes.reshape(-1), rows[which] * codes.shape[1] + self._edge_leaf[edge], change)

    def moves_into(self, leaf: IntArray, point: IntArray, price: FloatArray) -> tuple[IntArray, IntArray]:
        """For one leaf of each row: rows, and the cheapest cells that it allows on the axes in the way."""
        leaves = self.leaves
        row, ban = spans(self._first_ban[leaf], self._first_ban[leaf + 1])
        owner, cell = spans(leaves.start[ban], leaves.stop[ban])
        price = price.copy()
        price[row[owner], cell] = np.inf
        row, axis = np.nonzero(np.isinf(np.take_along_axis(price, point, axis=1)))
        move, cell = spans(leaves.first_cell[axis], leaves.first_cell[axis] + self.axis_sizes[axis])
        cell = cell[least(price[row[move], cell], move, run_starts(move))]
        allowed = np.isfinite(price[row, cell])
        return row[allowed], cell[allowed]

    def margins(self, codes: IntArray, value: FloatArray, constant: FloatArray) -> FloatArray:
        """(rows, cells): each row's least margin after a move into each cell.

        `value` is (rows, margins, leaves), and `constant` is (rows, margins).
        """
        n_rows, n_leaves = codes.shape
        n_trees, width = len(self.leaves.first_leaf), len(self.leaves.axis) + 1
        close = np.flatnonzero(codes < 2 * self._n)
        code = codes.take(close)
        holding, close, condition = close[code == 0], close[code > 0], code[code > 0] - self._n
        which, window = spans(self._first_window[condition], self._first_window[condition + 1])
        close = close[which]
        row = close // n_leaves
        replaced = holding[row * n_trees + self.leaves.tree[close - row * n_leaves]]
        starts, stops = row * width + self._window_start[window], row * width + self._window_stop[window]

        after = []
        for k in range(value.shape[1]):
            values = np.ravel(value[:, k])
            gain = values[close] - values[replaced]
            edges = np.zeros(n_rows * width)
            edges[::width] = values[holding].reshape(n_rows, -1).sum(axis=1) + constant[:, k]
            np.add.at(edges, starts, gain)
            np.subtract.at(edges, stops, gain)
            after.append(np.cumsum(edges.reshape(n_rows, width)[:, :-1], axis=1))
        return reduce(np.minimum, after)


class Task(NamedTuple):
    """One row: its priced leaves, its own cells, those to start from, and the length to beat."""

    leaves: Leaves
    home: IntArray
    start: IntArray
    upper: float


@dataclass
class _Walks:
    """The rows that are still searched. Each array has an entry for each along its first axis."""

    row: IntArray
    price: FloatArray  # (rows, cells)
    value: FloatArray  # (rows, margins, leaves), in gaps
    constant: FloatArray  # (rows, margins)
    distance: FloatArray  # (rows, leaves)
    appeal: FloatArray  # (rows, leaves): what each would gain over the row's own leaf in its tree
    home: IntArray  # (rows, axes)
    point: IntArray
    codes: IntArray  # (rows, leaves)
    upper: FloatArray  # the length of the nearest wanted point so far
    radius: FloatArray
    cost: FloatArray  # (rows, cells): each cell's price over the radius, to the power p
    weight: FloatArray
    rests_until: IntArray  # (rows, axes): the turn from which an axis may change again
    closest: FloatArray  # the greatest share of the gap that a point within about this radius has closed
    idle: FloatArray  # turns since the radius last fell

    def take(self, kept: BoolArray) -> "_Walks":
        return _Walks(**{name: values[kept] for name, values in vars(self).items()})


@dataclass(frozen=True)
class TabuSearch:
    """The search, for any batch of one ensemble's rows.

    Attributes:
        to_beat: The radius that matters once a point of some length is known, or a negative number.
        patience: Turns without a fall of that radius, after which a row is left.
        seed: Every row sees the same random numbers, so its point does not depend on the other rows.
    """

    moves: Moves
    norm: Norm
    to_beat: Callable[[FloatArray], FloatArray]
    patience: int
    seed: int

    def run(self, tasks: list[Task]) -> dict[int, IntArray]:
        """For each task in which it finds one, a wanted point that is nearer than `upper`."""
        walks = self._start(tasks)
        rng = np.random.default_rng(self.seed)
        found: dict[int, IntArray] = {}
        for turn in count():
            margins = self.moves.margins(walks.codes, walks.value, walks.constant)
            paid = np.take_along_axis(walks.cost, walks.point, axis=1)
            costs = walks.cost + self._for_cells(paid.sum(axis=1, keepdims=True) - paid)
            better, points = self._nearer_points(walks, margins, costs)
            found.update(zip(walks.row[better].tolist(), points, strict=True))
            self._count_turn(walks, margins)
            self._move(walks, margins, costs, turn, *rng.random(2))
            self._narrow(walks, better)
            going = (walks.radius >= 0) & (walks.idle < self.patience)
            if not going.any():
                break
            if not going.all():
                walks = walks.take(going)
        return found

    def _start(self, tasks: list[Task]) -> _Walks:
        price, value = np.array([t.leaves.price for t in tasks]), np.array([t.leaves.value.T for t in tasks])
        home, upper = np.array([t.home for t in tasks]), np.array([t.upper for t in tasks])
        constant = np.array([t.leaves.constant for t in tasks])
        codes, radius = self.moves.codes(home), self.to_beat(upper)
        own = self.moves.margins(codes, value, constant)[np.arange(len(home)), home[:, 0]]
        gap = np.maximum(np.abs(own), _LEAST_GAP * np.abs(value).max(axis=(1, 2)))
        gap[gap == 0] = 1
        total = value.sum(axis=1)
        at_home = total[codes == 0].reshape(len(tasks), -1)[:, self.moves.leaves.tree]
        point = np.array([task.start for task in tasks])
        rows, axes = np.nonzero(point != home)
        self.moves.move(codes, rows, home[rows, axes], point[rows, axes])
        return _Walks(
            row=np.arange(len(home)),
            price=price,
            value=value / gap[:, None, None],
            constant=constant / gap[:, None],
            distance=np.array([task.leaves.distance for task in tasks]),
            appeal=np.maximum(total - at_home, 0),
            home=home,
            point=point,
            codes=codes,
            upper=upper,
            radius=radius,
            cost=self._costs(price, radius),
            weight=np.full(len(home), SETTINGS.first_weight),
            rests_until=np.zeros(home.shape, np.int64),
            closest=np.zeros(len(home)),
            idle=np.zeros(len(home)),
        )

    def _for_cells(self, on_axes: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(on_axes, self.moves.axis_sizes, axis=1)

    def _costs(self, price: FloatArray, radius: FloatArray) -> FloatArray:
        dearest = np.where(np.isfinite(price), price, 0).max(axis=1, initial=0)
        scale = np.minimum(radius, SETTINGS.first_radius * dearest)
        with np.errstate(over="ignore"):
            cost = coordinate_cost(self.norm, price / np.where(scale > 0, scale, 1)[:, None])
        return np.where(np.isfinite(price), np.minimum(cost, _MOST_COST), np.inf)

    def _nearer_points(
        self, walks: _Walks, margins: FloatArray, costs: FloatArray
    ) -> tuple[IntArray, IntArray]:
        """The rows in which one move leads to a wanted point that beats their best, and those points."""
        wanted = np.where(margins >= 0, costs, np.inf)
        cell = wanted.argmin(axis=1)
        rows = np.flatnonzero(wanted[np.arange(len(cell)), cell] < np.inf)
        points = walks.point[rows]
        points[np.arange(len(rows)), self.moves.leaves.axis[cell[rows]]] = cell[rows]
        lengths = self.norm.length(walks.price[rows[:, None], points])
        nearer = lengths < walks.upper[rows]
        walks.upper[rows[nearer]] = lengths[nearer]
        return rows[nearer], points[nearer]

    def _count_turn(self, walks: _Walks, margins: FloatArray) -> None:
        """A row that has come nowhere near the boundary within its radius runs out of patience sooner."""
        length = self.norm.length(np.take_along_axis(walks.price, walks.point, axis=1))
        excess = np.divide(
            length, walks.radius + _TINY, out=np.ones(len(length)), where=length > walks.radius + _TINY
        )
        closed = 1 + margins[np.arange(len(margins)), walks.point[:, 0]]
        walks.closest = np.maximum(walks.closest, closed / excess)
        walks.closest[walks.radius > _MOST_COST] = 1  # a distance is wanted, and there is no point yet
        far_turn = np.clip(self.patience / SETTINGS.short_patience, 1, SETTINGS.far_turn)
        walks.idle += np.interp(walks.closest, SETTINGS.far_and_near, (far_turn, 1))

    def _move(
        self, walks: _Walks, margins: FloatArray, costs: FloatArray, turn: int, kind: float, pick: float
    ) -> None:
        """`kind` and `pick` are uniform random numbers, for the kicks."""
        rows = np.arange(len(margins))
        worth = np.minimum(margins, SETTINGS.most_margin) - walks.weight[:, None] * costs
        present = worth[rows, walks.point[:, 0]]
        np.putmask(worth, self._for_cells(walks.rests_until > turn), -np.inf)
        cell = worth.argmax(axis=1)
        n_changed = np.count_nonzero(walks.point != walks.home, axis=1)
        gains = worth[rows, cell] > present + SETTINGS.least_gain / np.maximum(n_changed, 4)
        cell = np.where(gains, cell, walks.point[:, 0])

        too_far, least_weight = margins[rows, cell] >= 0, SETTINGS.least_weight_in_a_box
        if self.norm.p < np.inf:
            too_far |= costs[rows, cell] > 1
            least_weight = SETTINGS.least_weight
        step = np.where(too_far, SETTINGS.weight_step, 1 / SETTINGS.weight_step)
        walks.weight = np.clip(walks.weight * step, least_weight, _MOST_COST)

        kick = self._kick_home if kind < SETTINGS.kicks_home else self._kick_into_a_leaf
        kicked, to = kick(walks, np.flatnonzero(~gains), pick)
        axis_of = self.moves.leaves.axis
        walks.rests_until[kicked, axis_of[to]] = turn + 1 + SETTINGS.tabu_turns
        rows, cell = np.append(rows[gains], kicked), np.append(cell[gains], to)
        self.moves.move(walks.codes, rows, walks.point[rows, axis_of[cell]], cell)
        walks.point[rows, axis_of[cell]] = cell

    def _kick_home(self, walks: _Walks, rows: IntArray, pick: float) -> tuple[IntArray, IntArray]:
        """Undo one change, and more likely a dear one."""
        axis = _drawn(np.sqrt(walks.cost[rows[:, None], walks.point[rows]]), pick)
        return rows, walks.home[rows, axis]

    def _kick_into_a_leaf(self, walks: _Walks, rows: IntArray, pick: float) -> tuple[IntArray, IntArray]:
        """A leaf that needs several changes at once gives no single move a gain."""
        near = walks.distance[rows] <= SETTINGS.farthest_leaf * walks.radius[rows, None]
        leaf = _drawn(walks.appeal[rows] * (near & (walks.codes[rows] > 0)), pick)
        which, cell = self.moves.moves_into(leaf, walks.point[rows], walks.price[rows])
        return rows[which], cell

    def _narrow(self, walks: _Walks, better: IntArray) -> None:
        """Aim inside the points that were just found."""
        radius = self.to_beat(walks.upper[better])
        fell = better[radius < SETTINGS.progress * walks.radius[better]]
        walks.idle[fell] = walks.closest[fell] = 0
        changed = better[radius < walks.radius[better]]
        walks.radius[better] = radius
        walks.cost[changed] = self._costs(walks.price[changed], walks.radius[changed])


def _drawn(odds: FloatArray, pick: float) -> IntArray:
    so_far = np.cumsum(odds, axis=1)
    return np.asarray((so_far >= pick * so_far[:, -1:]).argmax(axis=1))
