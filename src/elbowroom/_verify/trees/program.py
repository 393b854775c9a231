"""The mixed-integer program of Kantchelian, Tygar and Joseph (ICML 2016), solved by HiGHS.

A binary s_c says that the point's cell is c or a later one on its axis, and y_l that the point is in leaf l.

    minimise    sum over cells of (price_c^p - price_(c-1)^p) s_c
    subject to  s_c >= s_(c+1) along each axis, and the y of each tree add up to 1;
                (the y of a tree's leaves that ban all of a range) + (the point is in the range) <= 1;
                sum of value_l y_l + constant >= 0, for each score.

Under l-inf every cell within the radius is as good as another, so the scores are maximised instead.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, OptimizeResult, linprog, milp

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._models.trees import spans
from elbowroom._verify.trees.leaves import Leaves

_COST = 1e3  # of a step as long as the radius, so that the solver's absolute tolerances are negligible
_SLACK = 1e-4  # of an objective: what those tolerances may add up to
_MOST_NODES = 10_000  # the programs that HiGHS branches on are small, and seldom need a hundred
# Its presolve has been seen to cut off the optimum. Its searches for points cost more than they save here.
_OPTIONS = {
    "presolve": False,
    "mip_rel_gap": 0,
    "mip_pscost_minreliable": 0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
}


class UnsolvedError(Exception):
    """The solver ran out of time, or met numerical trouble."""


@dataclass(frozen=True)
class Relaxation:
    """What the program says once its variables may be fractions."""

    least: float  # the objective
    in_cell: FloatArray  # no point in each cell does better
    shares: FloatArray  # of the best mixture of points, the share that is in each cell


class Program:
    """For the points of `near` that lie within a radius and have no score below 0."""

    def __init__(self, near: Leaves, p: float, radius: float) -> None:
        self._near, self._p, self._radius = near, p, radius or 1.0
        n_cells, n_leaves, self._size = len(near.axis), len(near.tree), np.abs(near.value).max()
        self._later = later = np.flatnonzero(np.diff(near.axis, prepend=-1) == 0)
        order, bans, (leaf, score) = np.arange(len(later)), _bans(near), np.nonzero(near.value)
        n_bans, trees = len(bans[0][0]), np.cumsum(np.diff(near.tree, prepend=-1) != 0) - 1
        # Each block has its rows' upper limits, and terms of rows, variables and coefficients.
        blocks: list[tuple[FloatArray, list[Any]]] = [
            (np.zeros(len(later)), [(order, later, 1), (order, later - 1, -1)]),
            (np.ones(n_bans), bans),
            (near.constant / self._size, [(score, n_cells + leaf, -near.value[leaf, score] / self._size)]),
            (np.ones(trees[-1] + 1), [(trees, n_cells + np.arange(n_leaves), 1)]),
        ]
        firsts = np.cumsum([0, *(len(limits) for limits, _ in blocks)])
        terms = [
            (f + r, c, v + 0.0 * r) for f, (_, ts) in zip(firsts, blocks, strict=False) for r, c, v in ts
        ]
        rows, columns, values = map(np.concatenate, zip(*terms, strict=True))
        self._matrix = sparse.csr_array((values, (rows, columns)), shape=(firsts[-1], n_cells + n_leaves))
        self._limits, self._equal = np.concatenate([limits for limits, _ in blocks]), firsts[-2]
        self._objective, self._lower = np.zeros((2, n_cells + n_leaves))
        self._lower[near.first] = 1
        if p == np.inf:
            self._objective[n_cells:] = -near.value.sum(axis=1) / self._size
        else:
            self._objective[:n_cells] = cost = _COST * (near.price / self._radius) ** p
            self._objective[later] -= cost[later - 1]

    def cutoff(self, radius: float) -> float:
        """The greatest objective that a wanted point within this radius can have."""
        if self._p == np.inf:
            return float(self._near.constant.sum() / self._size) + _SLACK
        return float(_COST * (radius / self._radius) ** self._p) + _SLACK

    def length(self, objective: float) -> float:
        """No point with this objective, or a greater one, is nearer."""
        return (
            0 if self._p == np.inf else self._radius * max(0, (objective - _SLACK) / _COST) ** (1 / self._p)
        )

    def relax(self, seconds: float) -> Relaxation | None:
        """None if not even a mixture of points reaches the scores."""
        near, n_cells, equal = self._near, len(self._near.axis), self._equal
        sides = self._matrix[:equal], self._limits[:equal], self._matrix[equal:], self._limits[equal:]
        bounds, options = (
            np.column_stack([self._lower, np.ones_like(self._lower)]),
            {"presolve": False, "time_limit": seconds},
        )
        found = linprog(self._objective, *sides, bounds, "highs-ds", options=options)
        if not _is_solved(found):
            return None
        reduced, shares = found.lower.marginals + found.upper.marginals, found.x[:n_cells].copy()
        shares[self._later - 1] -= found.x[self._later]
        # A point in a cell sets the s up to it, and leaves slack in the one row that orders it.
        in_cell = np.cumsum(reduced[:n_cells])
        in_cell[self._later - 1] -= found.ineqlin.marginals[: len(self._later)]
        in_cell -= np.minimum.reduceat(in_cell, near.first)[near.axis]
        return Relaxation(found.fun, found.fun + in_cell, shares)

    def solve(self, seconds: float) -> IntArray | None:
        """The best point, if there is one. It may lie beyond the radius, if none is within it."""
        near, rows = self._near, np.arange(len(self._limits))
        whole = np.arange(len(self._lower)) < len(near.axis)
        constraints = LinearConstraint(self._matrix, np.where(rows < self._equal, -np.inf, 1), self._limits)
        limits = {
            "time_limit": seconds,
            "node_limit": _MOST_NODES,
            "objective_bound": self.cutoff(self._radius),
        }
        with warnings.catch_warnings(action="ignore"):  # SciPy warns of the options that it only passes on
            found = milp(
                self._objective,
                integrality=whole,
                bounds=Bounds(self._lower, 1),
                constraints=constraints,
                options=_OPTIONS | limits,
            )
        return (
            near.first + np.add.reduceat(found.x[whole] > 0.5, near.first) - 1 if _is_solved(found) else None
        )


def _is_solved(found: OptimizeResult) -> bool:
    """False if the program has no solution. SciPy gives a malformed program the same status."""
    if not found.success and not found.message.startswith("The problem is infeasible"):
        raise UnsolvedError(found.message)
    return bool(found.success)


def _bans(near: Leaves) -> list[tuple[IntArray, IntArray, float]]:
    """One row for each range that some leaf of a tree bans, with all of that tree's leaves that ban it."""
    size = len(near.axis) + 1
    base = near.tree[near.leaf] * size
    order = np.lexsort((near.stop, base + near.start))
    ranges, stop = (base + near.start)[order], near.stop[order]
    fresh = (np.diff(ranges, prepend=-1) != 0) | (np.diff(stop, prepend=-1) != 0)
    ranges, stop = ranges[fresh], stop[fresh]
    ban, row = spans(np.searchsorted(ranges, base + near.start), np.searchsorted(ranges, base + near.stop))
    covers, start = stop[row] <= near.stop[ban], ranges % size
    ends_early = np.flatnonzero(np.append(near.axis, -1)[stop] == near.axis[start])
    return [
        (np.arange(len(ranges)), start, 1),
        (ends_early, stop[ends_early], -1),
        (row[covers], size - 1 + near.leaf[ban[covers]], 1),
    ]
