"""Whether two rows can reach one point, when features move by whole steps and categories by swaps.

The steps between the rows must be shared out so that neither share is longer than the budget. That is a
partition problem. A pair counts only once a sharing is found, so the ceiling holds even if one is missed.
"""

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._norm import Norm
from elbowroom._spec import WHOLE, Rules

_ROUNDING = 1e-9
_SEARCHED_FEATURES = 32  # more than this are so many small parts that taking turns shares them evenly
_KEPT_SHARINGS = 24
_FRACTIONS = np.linspace(0, 1, 9)  # of a feature's steps, which is every number of them up to 8
_SEARCHED_PAIRS = 2048


def meeting_level(
    rules: Rules, norm: Norm, pair: FloatArray, precision: float, budgets: FloatArray, level: NDArray[np.intp]
) -> NDArray[np.intp]:
    """For (2, pairs, features) rows: the first budget from `level` on at which they meet, or one past all.

    The rows agree on what is fixed, and would meet at `level` were there no steps or swaps.
    """
    apart = np.abs(pair[0] - pair[1])
    stepped = rules.movable & (rules.step > 0)
    smooth = rules.movable & ~stepped
    step = rules.step[stepped]
    steps = apart[:, stepped] / step
    # Storage may have moved rows off their steps. Far from 0 that could explain any gap, so it is capped.
    size = np.abs(pair[:, :, stepped]).sum(axis=0) / step
    allowed = _ROUNDING + np.minimum((precision / 2 + 4 * np.finfo(float).eps) * size, WHOLE)
    level = np.where((np.abs(steps - np.rint(steps)) <= allowed).all(axis=1), level, len(budgets))
    if norm.sparse:  # a feature counts as 1 however many steps it takes, so there is nothing to share
        return level
    counts = np.column_stack([np.rint(steps), *(apart[:, c.columns].any(axis=1) for c in rules.choices)])
    grain = np.append(step / rules.unit[stepped], [choice.price for choice in rules.choices])
    rest = norm.length(apart * smooth / rules.unit)
    for k, budget in enumerate(budgets * (1 + _ROUNDING)):
        at = np.flatnonzero((level == k) & counts.any(axis=1))
        if budget > 0:
            with np.errstate(over="ignore", invalid="ignore"):
                at = at[~_meet(counts[at], grain / budget, rest[at] / budget, norm.p)]
        level[at] += 1
    return level


def _meet(counts: FloatArray, grain: FloatArray, rest: FloatArray, p: float) -> BoolArray:
    """Sizes are in budgets: `counts` parts of each `grain`, and a length `rest` that splits anywhere."""
    larger, smaller = np.ceil(counts / 2) * grain, np.floor(counts / 2) * grain
    possible = np.asarray((larger <= 1).all(axis=1))
    if p == np.inf:
        return possible
    # Halving every feature costs least in sum. Where a count is odd, the rows take turns at the odd step.
    least = (smaller**p).sum(axis=1)
    odd = -np.sort(smaller**p - larger**p, axis=1)
    first = np.isin(np.arange(odd.shape[1]) % 4, (0, 3))
    met = _enough(least + odd[:, first].sum(axis=1), least + odd[:, ~first].sum(axis=1), rest, p)
    possible &= least + odd.sum(axis=1) / 2 + (rest / 2) ** p <= 1
    doubtful = np.flatnonzero(possible & ~met & (np.count_nonzero(counts, axis=1) <= _SEARCHED_FEATURES))
    for at in np.split(doubtful, range(_SEARCHED_PAIRS, len(doubtful), _SEARCHED_PAIRS)):
        met[at] = _enough(*_sharings(counts[at], grain, p), rest[at, None], p).any(axis=1)
    return met


def _enough(one: FloatArray, other: FloatArray, rest: FloatArray, p: float) -> BoolArray:
    """Whether rows that have spent these p-th powers of their budgets can still cover the rest."""
    left = np.maximum(1 - one, 0) ** (1 / p) + np.maximum(1 - other, 0) ** (1 / p)
    return (one <= 1) & (other <= 1) & (left >= rest)


def _sharings(counts: FloatArray, grain: FloatArray, p: float) -> tuple[FloatArray, FloatArray]:
    """(pairs, sharings): what each row spends, for the most even sharings that no other beats for both."""
    order = np.argsort(-counts * grain, axis=1)[:, : np.count_nonzero(counts, axis=1).max(initial=0)]
    spent = np.zeros((2, len(counts), 1))
    for count, size in zip(
        np.take_along_axis(counts, order, 1).T[..., None], grain[order].T[..., None], strict=True
    ):
        taken = np.hstack([np.rint(count * _FRACTIONS), np.floor(count / 2), np.ceil(count / 2)])
        costs = (np.stack([taken, count - taken]) * size) ** p
        spent = (spent[..., None] + costs[:, :, None]).reshape(2, len(counts), -1)
        spent = np.take_along_axis(spent, np.lexsort(spent[::-1])[None], 2)
        beaten = spent[1, :, 1:] >= np.minimum.accumulate(spent[1], axis=1)[:, :-1] - _ROUNDING / 100
        spent[:, :, 1:][:, beaten] = np.inf
        unevenness = np.where((spent <= 1).all(axis=0), (spent**2).sum(axis=0), np.inf)
        spent = np.take_along_axis(spent, np.argsort(unevenness, axis=1)[None, :, :_KEPT_SHARINGS], 2)
    return spent[0], spent[1]
