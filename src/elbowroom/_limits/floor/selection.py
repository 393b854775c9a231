"""Selecting an `Encoding` from a sample of the search rows."""

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._data import EMPTY
from elbowroom._limits.floor.encoding import Encoding
from elbowroom._spec.allowance import Allowance

_RARE = 0.01  # a rarer category gets no feature, so a column of names costs nothing
_RANGE = 1 / 6  # of a column's range, the least scale: a pixel that is seldom lit must not be magnified
_QUANTILES, _MOST_THRESHOLDS, _A_COLUMN = 12, 1024, 8
_CLEAR = 1.01  # a threshold lies this many radii from a common value, whose rows then keep their side
_LEAST_SURE = 0.2  # the share of rows that must be out of a threshold's reach, for it to be of use


def standardised(x: FloatArray, coded: BoolArray, allowance: Allowance) -> Encoding:
    """Numbers in standard deviations, but in radii where those are longer: such a column tells little."""
    span = np.ptp(x, axis=0)
    columns = np.flatnonzero(~coded & ~allowance.swapped & (span > 0))
    scale = np.max([x.std(axis=0), _RANGE * span, allowance.farthest], axis=0)
    return _with_categories(columns, x.mean(axis=0)[columns], scale[columns], False, x, coded, allowance)


def thresholded(x: FloatArray, labels: IntArray, coded: BoolArray, allowance: Allowance) -> Encoding:
    """The thresholds that tell the classes apart best, among the rows that cannot cross them.

    Those of one column lie more than two radii apart. A row can then cross one at most, and so under l-inf
    the features move independently, as the proof takes them to.
    """
    columns = np.flatnonzero(~coded & ~allowance.swapped & (np.ptp(x, axis=0) > allowance.farthest))
    fall, rise = (room[:, columns] for room in allowance.room(x))
    values, radius = x[:, columns], allowance.farthest[columns]
    ranked = np.sort(values, axis=0)[np.linspace(0, len(x) - 1, _QUANTILES + 1).astype(int)]
    tries = np.vstack(
        [(ranked[1:] + ranked[:-1]) / 2, ranked[:-1] + _CLEAR * radius, ranked[1:] - _CLEAR * radius]
    )
    members = (labels == np.arange(labels.max() + 1)[:, None]).astype(np.float32)
    low, high = values - fall, values + rise
    gains = np.array([_gain(members, low > cut, high < cut) for cut in tries])
    found, every = [], np.arange(len(columns))
    for _ in range(_A_COLUMN):
        cut = tries[gains.argmax(axis=0), every]
        found.append((columns, cut, gains.max(axis=0)))
        gains[np.abs(tries - cut) <= 2 * radius] = 0
    column, cut, gain = (np.concatenate(part) for part in zip(*found, strict=True))
    best = np.sort(np.argsort(-gain, kind="stable")[: min(_MOST_THRESHOLDS, np.sum(gain > 0))])
    width = np.maximum(allowance.farthest, x.std(axis=0) / _A_COLUMN)[column[best]]
    return _with_categories(column[best], cut[best], width, True, x, coded, allowance)


def _gain(members: FloatArray, above: BoolArray, below: BoolArray) -> FloatArray:
    """The fall in Gini impurity from splitting the rows that are sure of their side."""
    one, other = members @ above.astype(np.float32), members @ below.astype(np.float32)
    n, m = one.sum(axis=0), other.sum(axis=0)
    apart = np.sum((one / np.maximum(n, 1) - other / np.maximum(m, 1)) ** 2, axis=0)
    return np.where(n + m >= _LEAST_SURE * len(above), apart * n * m / len(above), 0)


def _with_categories(
    columns: IntArray,
    values: FloatArray,
    scale: FloatArray,
    cut: bool,
    x: FloatArray,
    coded: BoolArray,
    allowance: Allowance,
) -> Encoding:
    for j in np.flatnonzero((coded | (x == EMPTY).any(axis=0)) & ~allowance.swapped):
        levels, counts = np.unique(x[:, j], return_counts=True)
        levels = levels[(coded[j] | (levels == EMPTY)) & (counts >= _RARE * len(x)) & (counts < len(x))]
        columns, values = np.append(columns, np.full(len(levels), j)), np.append(values, levels)
    return Encoding(columns, values, scale, cut)
