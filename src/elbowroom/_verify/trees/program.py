"""The linear relaxation of the program of Kantchelian, Tygar and Joseph (ICML 2016).

With s_c for "the point's cell is c or a later one on its axis", and y_l for "the point is in leaf l":

    minimise    sum over cells of (price_c^p - price_(c-1)^p) s_c  +  penalty x t
    subject to  s_c >= s_(c+1) along each axis, and the y of each tree add up to 1;
                (the y of a tree's leaves that ban all of a range) + (the point is in the range) <= 1;
                sum of value_l y_l + constant + t >= 0, for each margin.

The shortfall t keeps it feasible. Under l-inf every cell within the radius is as good as another, so t alone
is minimised. HiGHS only suggests multipliers: the bound is worked out from them here, and holds whatever they
are (Neumaier and Shcherbina, 2004).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._models.trees import spans
from elbowroom._norm import Norm
from elbowroom._verify.trees.leaves import Leaves, least
from elbowroom._verify.trees.settings import SETTINGS

_COST = 1e3  # of a step as long as the radius, so that the solver's absolute tolerances are negligible
_PENALTY = 1e7  # for a shortfall of the largest leaf's size
_ROUNDING = 1e-13  # of the size of a bound's terms
_LEAST_SHARE = 1e-6  # a smaller share of the mixture is the solver's noise


def program_work(n_leaves: int) -> float:
    return SETTINGS.program_work * (n_leaves + SETTINGS.program_overhead) ** 2


@dataclass(frozen=True)
class Relaxation:
    """What the program says of the wanted points of some leaves."""

    near: Leaves
    norm: Norm
    lower: float  # none is nearer
    lower_in_cell: FloatArray  # nor is any in each cell
    shares: FloatArray  # of the best mixture of points, the share that is in each cell

    def rounded(self) -> IntArray:
        """The mixture's median point, as cells of the ensemble."""
        near = self.near
        so_far = np.cumsum(self.shares) - near.axis
        passed = np.add.reduceat(so_far < 0.5, near.first_cell, dtype=np.int64)
        return near.cell[near.first_cell + np.minimum(passed, np.bincount(near.axis) - 1)]

    def sides(self, radius: float) -> list[BoolArray]:
        """The cells that are left, split in two on the axis where the mixture's points differ most.

        Where they agree, the cells that are left make one side. There is none if that is all of them.
        """
        near = self.near
        cells = self.lower_in_cell <= radius
        place = np.arange(len(cells)) - least(near.price, near.axis, near.first_cell)[near.axis]
        if self.norm.p < np.inf:
            place = np.sign(place) * (near.price / (near.price.max() or 1)) ** self.norm.p
        offset = place - np.bincount(near.axis, self.shares * place)[near.axis]
        on_axis = near.axis == np.bincount(near.axis, self.shares * np.abs(offset)).argmax()
        sides = [cells & (~on_axis | side) for side in (offset > 0, offset <= 0)]
        if all((self.shares[side & on_axis] > _LEAST_SHARE).any() for side in sides):
            return sides
        return [] if cells.all() else [cells]


def relax(near: Leaves, norm: Norm, radius: float, seconds: float) -> Relaxation | None:
    """The relaxation for the points of `near` within a radius; None if the solver fails."""
    n_cells, scale = len(near.axis), radius or 1.0
    later = np.flatnonzero(np.diff(near.axis, prepend=-1) == 0)
    below, limits, equal = _constraints(near, later)
    objective = np.zeros(below.shape[1])
    bounds = np.tile([0.0, 1.0], (len(objective), 1))
    bounds[near.first_cell, 0] = 1
    most_shortfall = len(near.first_leaf) + np.abs(limits).max()
    if norm.p == np.inf:
        objective[-1] = _COST
        bounds[-1] = -most_shortfall, most_shortfall
    else:
        cost = _COST * (near.price / scale) ** norm.p
        objective[:n_cells] = cost
        objective[later] -= cost[later - 1]
        objective[-1] = _PENALTY
        bounds[-1] = 0, most_shortfall
    options = {"presolve": False, "time_limit": seconds}  # presolve costs more than it saves here
    found = linprog(
        objective, below, limits, equal, np.ones(equal.shape[0]), bounds, "highs-ds", options=options
    )
    if not found.success:
        return None

    # The Lagrangian keeps the order of the s, so that it can be minimised over each axis's cells in turn.
    on_below, on_equal = np.minimum(found.ineqlin.marginals, 0), found.eqlin.marginals
    on_below[: len(later)] = 0
    reduced = objective - below.T @ on_below - equal.T @ on_equal
    in_cell = np.cumsum(reduced[:n_cells])
    in_cell -= (in_cell - reduced[:n_cells])[near.first_cell][near.axis]
    on_axes = np.minimum.reduceat(in_cell, near.first_cell)
    if norm.p == np.inf:
        bounds[-1, 1] = 0  # a wanted point has no shortfall
    else:
        bounds[-1] = 0
    on_rest = (reduced[n_cells:, None] * bounds[n_cells:]).min(axis=1)
    terms = np.concatenate([on_below * limits, on_equal, on_axes, on_rest])
    bound = terms.sum() - _ROUNDING * (np.abs(terms).sum() + np.abs(reduced[:-1]).sum())

    def length(objective: FloatArray) -> FloatArray:
        if norm.p == np.inf:
            return np.where(objective > 0, np.inf, 0.0)
        return np.asarray(scale * (np.maximum(objective, 0) / _COST) ** (1 / norm.p))

    shares = found.x[:n_cells].copy()
    shares[later - 1] -= found.x[later]
    return Relaxation(
        near, norm, float(length(bound)), length(bound + (in_cell - on_axes[near.axis])), shares
    )


def _constraints(near: Leaves, later: IntArray) -> tuple[sparse.csr_array, FloatArray, sparse.csr_array]:
    """The inequalities, their upper limits, and the sums that are 1. The variables are s, y and t."""
    n_cells, n_leaves = len(near.axis), len(near.tree)
    width, size = n_cells + n_leaves + 1, np.abs(near.value).max()

    def matrix(*terms: tuple[IntArray, IntArray, float]) -> sparse.csr_array:
        """From rows, variables and their coefficient."""
        rows, variables = (np.concatenate([term[k] for term in terms]) for k in (0, 1))
        values = np.repeat([term[2] for term in terms], [len(term[0]) for term in terms])
        return sparse.csr_array((values, (rows, variables)), shape=(rows.max(initial=-1) + 1, width))

    rows = np.arange(len(later))
    order = matrix((rows, later, 1.0), (rows, later - 1, -1.0))
    bans = matrix(*_bans(near))
    margins = np.zeros((near.value.shape[1], width))
    margins[:, n_cells:-1] = -near.value.T / size
    margins[:, -1] = -1
    limits = np.concatenate([np.zeros(len(later)), np.ones(bans.shape[0]), near.constant / size])
    tree = np.unique(near.tree, return_inverse=True)[1]
    below = sparse.vstack([order, bans, sparse.csr_array(margins)], format="csr")
    return below, limits, matrix((tree, n_cells + np.arange(n_leaves), 1.0))


def _bans(near: Leaves) -> list[tuple[IntArray, IntArray, float]]:
    """One row for each range that some leaf of a tree bans, with all of that tree's leaves that ban it."""
    n_cells = len(near.axis)
    base = near.tree[near.leaf] * (n_cells + 1)  # keeps the trees' ranges apart on one line
    order = np.lexsort((near.stop, base + near.start))
    ranges, stop = (base + near.start)[order], near.stop[order]
    distinct = (np.diff(ranges, prepend=-1) != 0) | (np.diff(stop, prepend=-1) != 0)
    ranges, stop = ranges[distinct], stop[distinct]
    start = ranges % (n_cells + 1)
    ends_early = np.flatnonzero(np.append(near.axis, -1)[stop] == near.axis[start])
    ban, row = spans(np.searchsorted(ranges, base + near.start), np.searchsorted(ranges, base + near.stop))
    covers = stop[row] <= near.stop[ban]
    return [
        (np.arange(len(ranges)), start, 1.0),
        (ends_early, stop[ends_early], -1.0),
        (row[covers], n_cells + near.leaf[ban[covers]], 1.0),
    ]
