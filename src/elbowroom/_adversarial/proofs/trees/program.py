"""The mixed-integer program of Kantchelian, Tygar and Joseph (ICML 2016), solved by HiGHS.

A binary s_c says that the point's cell is c or a later one on its axis, and y_l that the point is in leaf l.

    minimise    sum over cells of (price_c^p - price_(c-1)^p) s_c
    subject to  s_c >= s_(c+1) along each axis, and the y of each tree add up to 1;
                (the y of a tree's leaves that ban all of a range) + (the point is in the range) <= 1;
                sum of value_l y_l + constant >= 0, for each score.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from elbowroom._adversarial.proofs.trees.leaves import Leaves
from elbowroom._arrays import FloatArray, IntArray
from elbowroom._models.trees import spans

_COST = 1e3  # of a step as long as the radius, so that the solver's absolute tolerances are negligible
_INFEASIBLE = 2
OPTIONS = {"presolve": False, "mip_rel_gap": 0}


@dataclass(frozen=True)
class Solution:
    point: IntArray | None  # the best that was found
    bound: float  # no shorter step reaches the scores; inf if none within the radius does
    finished: bool


def solve_program(
    near: Leaves, p: float, radius: float, shortest: bool, refused: Sequence[IntArray], limits: dict[str, Any]
) -> Solution:
    """A point within the radius whose scores are all at least 0, and whose leaves are no `refused` set.

    It is the `shortest` such step, or any. `limits` are the solver's options for time and work.
    """
    n_cells, n_leaves = len(near.axis), len(near.tree)
    if n_leaves == 0:  # the row's own scores hold everywhere
        return Solution(None, np.inf, True)
    later = np.flatnonzero(np.diff(near.axis, prepend=-1) == 0)
    rows = _Rows(n_cells + n_leaves)
    rows.add(-np.inf, 0, (np.arange(len(later)), later, 1), (np.arange(len(later)), later - 1, -1))
    rows.add(1, 1, (np.cumsum(np.diff(near.tree, prepend=-1) != 0) - 1, n_cells + np.arange(n_leaves), 1))
    rows.add(-np.inf, 1, *_bans(near))
    size = np.abs(near.value).max()
    leaf, score = np.nonzero(near.value)
    for k, constant in enumerate(near.constant):
        own = leaf[score == k]
        rows.add(-constant / size, np.inf, (0 * own, n_cells + own, near.value[own, k] / size))
    for nodes in refused:
        leaves = np.flatnonzero(np.isin(near.node, nodes))
        rows.add(-np.inf, len(leaves) - 1, (0 * leaves, n_cells + leaves, 1))
    objective, options = np.zeros(n_cells + n_leaves), OPTIONS | limits
    if p < np.inf:
        cost = _COST * (near.price / (radius or 1)) ** p
        objective[:n_cells] = cost
        objective[later] -= cost[later - 1]
        rows.add(-np.inf, _COST, (np.zeros(n_cells, np.int64), np.arange(n_cells), objective[:n_cells]))
    else:
        objective[n_cells:] = -near.value.sum(axis=1) / size
    if not shortest:
        options["mip_max_improving_sols"] = 1
    lower = np.zeros(len(objective))
    lower[near.first] = 1
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of options that SciPy passes on
        found = milp(
            objective,
            integrality=np.arange(len(objective)) < n_cells,
            bounds=Bounds(lower, 1),
            constraints=rows.constraint(),
            options=options,
        )
    if found.status == _INFEASIBLE:
        return Solution(None, np.inf, True)
    point = None if found.x is None else near.first + np.add.reduceat(found.x[:n_cells] > 0.5, near.first) - 1
    bound = found.mip_dual_bound if p < np.inf and found.mip_dual_bound is not None else 0
    return Solution(
        point,
        radius * np.clip(np.nan_to_num(bound) / _COST - 1e-9, 0, 1) ** (1 / p) * (p < np.inf),
        found.success or (point is not None and not shortest),
    )


def _bans(near: Leaves) -> list[tuple[IntArray, IntArray, float]]:
    """One row for each range that some leaf of a tree bans, with all of that tree's leaves that ban it."""
    size = len(near.axis) + 1
    base = near.tree[near.leaf] * size
    ranges, stop = np.divmod(np.unique((base + near.start) * size + near.stop), size)
    ban, row = spans(np.searchsorted(ranges, base + near.start), np.searchsorted(ranges, base + near.stop))
    covers, start = stop[row] <= near.stop[ban], ranges % size
    ends_early = np.flatnonzero(np.append(near.axis, -1)[stop] == near.axis[start])
    return [
        (np.arange(len(ranges)), start, 1),
        (ends_early, stop[ends_early], -1),
        (row[covers], size - 1 + near.leaf[ban[covers]], 1),
    ]


class _Rows:
    """Linear constraints, gathered a block at a time."""

    def __init__(self, n_variables: int) -> None:
        self._n_variables, self._n_rows = n_variables, 0
        self._terms: list[tuple[IntArray, IntArray, FloatArray]] = []
        self._limits: list[FloatArray] = []

    def add(self, lower: float, upper: float, *terms: tuple[IntArray, IntArray, Any]) -> None:
        """Each term gives rows, counted from the block's first, variables and coefficients."""
        size = terms[0][0].max(initial=0) + 1
        self._terms += [(self._n_rows + r, c, np.full(len(r), v, np.float64)) for r, c, v in terms]
        self._limits.append(np.full((size, 2), (lower, upper)))
        self._n_rows += size

    def constraint(self) -> LinearConstraint:
        rows, columns, values = map(np.concatenate, zip(*self._terms, strict=True))
        matrix = sparse.csc_array((values, (rows, columns)), shape=(self._n_rows, self._n_variables))
        return LinearConstraint(matrix, *np.concatenate(self._limits).T)
