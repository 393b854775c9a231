"""From cuts on the values that trees compare, to cuts on the data's own features.

No step of a pipeline is imitated. The steps are run, and the last number on each side of a cut is found by
bisection, so their precision and their rules for empty cells and unknown categories are their own.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._data import EMPTY
from elbowroom._errors import ModelError
from elbowroom._models.backend import Backend
from elbowroom._models.probing.layout import Layout
from elbowroom._models.probing.runner import Runner
from elbowroom._models.trees import LAST_CUT, Ensemble, TreeSource, UnreadableError, distinct, spans
from elbowroom._models.trees.source import before

# Tests' numbers, each beside a cut on its feature. A test holds above an odd number of its cuts.
_Cuts: TypeAlias = tuple[IntArray, FloatArray]

_FAR = 1e18  # beyond any table's values, and still clear of overflow in float32 and in int64
_TRIED = 2**13  # values in one call: a pipeline takes about as long for these as for one row
_ROUNDING = 1e-13  # of a value's size: what a few steps of arithmetic may leave


class _Compared(Backend):
    """Some of the values that the trees compare, with +inf for a missing one."""

    name, batch_values = "the pipeline", 2**22

    def __init__(self, source: TreeSource, wires: IntArray) -> None:
        self._source, self._wires = source, wires

    def forward(self, x: Any) -> FloatArray:
        values = self._source.compared(x)
        if hasattr(values, "iloc"):
            values = values.to_numpy(np.float64, na_value=np.nan)
        if sparse.issparse(values):
            values = sparse.csr_array(values)[:, self._wires].toarray()
        else:
            values = np.asarray(values)[:, self._wires]
        return np.nan_to_num(values.astype(np.float64), nan=np.inf)


@dataclass(frozen=True)
class _Tests:
    """Questions of whether a compared value, which follows from one feature, is above a cut."""

    source: TreeSource
    layout: Layout
    row: FloatArray  # one that the model takes
    wire: IntArray
    cut: FloatArray
    feature: IntArray

    def compared(self, tests: IntArray, values: FloatArray) -> FloatArray:
        """What each test compares when its feature has each of (tests, tries) values."""
        features, asked, places = distinct(np.repeat(self.feature[tests], values.shape[1]), values.ravel())
        slots = np.arange(len(features)) - np.searchsorted(features, features)
        rows = np.tile(self.row, (slots.max(initial=0) + 1, 1))
        rows[slots, features] = asked
        wires, columns = np.unique(self.wire[tests], return_inverse=True)
        outputs = Runner(_Compared(self.source, wires), self.layout).outputs(rows) if len(wires) else rows
        return outputs[slots[places].reshape(values.shape), columns[:, None]]

    def hold(self, tests: IntArray, values: FloatArray) -> BoolArray:
        return self.compared(tests, values) > self.cut[tests, None]


def on_features(source: TreeSource, layout: Layout, rows: FloatArray) -> tuple[Ensemble, dict[int, Any]]:
    """The trees on the features of `rows`, and the values tried for each feature that is looked up."""
    trees, order = source.trees, np.arange(rows.shape[1]) if layout.order is None else layout.order
    origin = order[[wire.column for wire in source.wires]]
    wire, cut, test_of = distinct(trees.feature[trees.owners], trees.cuts)
    tests = _Tests(source, layout, rows[0], wire, cut, origin[wire])
    columns = dict(zip(order.tolist(), layout.columns or (), strict=False))
    coded = np.isin(origin, [feature for feature, column in columns.items() if column.coded])
    looked_up = coded | [wire.encoded for wire in source.wires]
    found, levels = _crossings(tests, np.flatnonzero(~looked_up[wire]), rows), {}
    for feature in np.unique(origin[looked_up]).tolist():
        wires = np.flatnonzero(looked_up & (origin == feature))
        levels[feature], edges = _levels(tests, feature, wires, columns.get(feature))
        asked = np.flatnonzero(np.isin(wire, wires))
        holds = tests.hold(asked, np.tile(levels[feature], (len(asked), 1)))
        changed, where = np.nonzero(np.diff(holds, prepend=False))
        found.append((asked[changed], np.append(-np.inf, edges)[where]))
    asked = np.flatnonzero(np.isin(tests.feature, [f for f, column in columns.items() if column.gap]))
    at_the_top = np.bincount(np.concatenate([numbers for numbers, _ in found]), minlength=len(cut)) % 2
    turned = asked[tests.hold(asked, np.full((len(asked), 1), EMPTY))[:, 0] != at_the_top[asked]]
    numbers, cuts = map(np.concatenate, zip(*found, (turned, np.full(len(turned), LAST_CUT)), strict=True))
    by_test = np.argsort(numbers, kind="stable")
    first = np.searchsorted(numbers[by_test], np.arange(len(cut) + 1))
    which, members = spans(first[test_of], first[test_of + 1])
    moved = replace(trees, n_features=rows.shape[1], feature=origin[trees.feature])
    return moved.with_cuts(trees.owners[which], cuts[by_test][members]), levels


def _crossings(tests: _Tests, asked: IntArray, rows: FloatArray) -> list[_Cuts]:
    """For tests that are monotone in their features. The likeliest brackets are tried first."""
    found, cut = [], np.clip(tests.cut[asked], -_FAR, _FAR)
    ends = np.column_stack([rows.min(axis=0) - 1, rows.max(axis=0) + 1])[tests.feature[asked]]
    (low, high), (first, last) = ends.T, tests.compared(asked, ends).T
    with np.errstate(all="ignore"):
        secant = np.clip(np.nan_to_num(low + (cut - first) / (last - first) * (high - low)), -_FAR, _FAR)
    slack = _ROUNDING * np.abs(ends).max(axis=1)
    brackets = [
        (cut, np.nextafter(cut, np.inf)),
        (secant - slack, secant + slack),
        (0 * cut - _FAR, 0 * cut + _FAR),
    ]
    left = np.arange(len(asked))
    for bracket in brackets:
        tried, limits = asked[left], np.column_stack(bracket)[left]
        below, above = tests.hold(tried, limits).T
        crosses = below != above
        cuts = _bisect(tests, tried[crosses], limits[crosses], below[crosses])
        found += [(tried[crosses], cuts), *_at_originals(tests, tried[crosses], cuts, below[crosses])]
        from_the_start = tried[below & (crosses | (bracket is brackets[-1]))]
        found.append((from_the_start, np.full(len(from_the_start), -np.inf)))
        left = left[~crosses]
    return found


def _bisect(tests: _Tests, asked: IntArray, limits: FloatArray, below: BoolArray) -> FloatArray:
    """The last numbers at which the tests answer as `below`. Floats are counted off by their bits."""
    bits = np.abs(limits).view(np.int64)
    low, high = np.where(limits < 0, -bits, bits).T.copy()
    while len(wide := np.flatnonzero(low + 1 < high)):
        parts = int(np.clip(_TRIED // len(wide), 2, 64))
        stride = np.maximum(high[wide] // parts - low[wide] // parts, 1)
        tries = np.minimum(low[wide, None] + stride[:, None] * np.arange(1, parts), high[wide, None] - 1)
        same = tests.hold(asked[wide], _floats(tries)) == below[wide, None]
        tries, passed = np.column_stack([low[wide], tries, high[wide]]), np.cumprod(same, axis=1).sum(axis=1)
        low[wide], high[wide] = (tries[np.arange(len(wide)), passed + k] for k in (0, 1))
    return _floats(low)


def _floats(counts: IntArray) -> FloatArray:
    return np.sign(counts) * np.abs(counts).view(np.float64)


def _at_originals(tests: _Tests, asked: IntArray, cuts: FloatArray, below: BoolArray) -> list[_Cuts]:
    """A rescaled value reaches the model as its original, which rounding may have left across a cut."""
    found: list[_Cuts] = []
    if tests.layout.originals is None:
        return found
    nearest = np.empty(len(asked))
    for feature in np.unique(tests.feature[asked]):
        own, values = tests.feature[asked] == feature, np.unique(tests.layout.originals.scaled[:, feature])
        nearest[own] = values[np.searchsorted((values[1:] + values[:-1]) / 2, cuts[own])]
    wrong = (tests.hold(asked, nearest[:, None])[:, 0] == below) == (nearest > cuts)
    wrong &= nearest != EMPTY
    return [(asked[wrong], limit[wrong]) for limit in (before(nearest), nearest)]


def _levels(tests: _Tests, feature: int, wires: IntArray, column: Any) -> tuple[FloatArray, FloatArray]:
    """Values that stand for the parts of a looked-up feature's axis, and the cuts between the parts."""
    if column is not None and column.coded:
        codes = np.arange(max(1, len(column.levels)), dtype=np.float64)
        return codes, codes[:-1] + 0.5
    lists = [tests.source.wires[wire].levels for wire in wires]
    if not all(lists):
        raise UnreadableError(
            f"it takes the numbers in column {feature} as categories, and does not list them"
        )
    layout, levels = tests.layout, np.unique(np.concatenate(lists))
    gain, shift = (
        default if v is None else v[feature] for v, default in ((layout.gain, 1), (layout.shift, 0))
    )
    other = np.where(np.arange(len(tests.row)) == feature, (levels[-1] + 1 - shift) / gain, tests.row)
    try:
        Runner(_Compared(tests.source, wires), layout).outputs(other[None])
    except ModelError:  # the model takes no other number, so it does not matter where those go
        return (levels - shift) / gain, ((levels[1:] + levels[:-1]) / 2 - shift) / gain
    # After rescaling, a column that rules keep whole is rounded where it misses by a little.
    values, rounded = (
        (levels - shift) / gain,
        column is not None and column.rounded and layout.gain is not None,
    )
    slack = rounded * _ROUNDING * (np.abs(values) + abs(shift / gain) + 1)
    parts = np.append(np.column_stack([np.full(len(values), other[feature]), values]), other[feature])
    return parts, np.column_stack([before(values - slack), values + slack]).ravel()
