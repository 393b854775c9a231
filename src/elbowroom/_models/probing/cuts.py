"""From cuts on the values that trees compare, to cuts on the data's own features.

No step of a pipeline is imitated. The steps are run, and the last number on each side of a cut is found by
bisection, so their precision and their rules for empty cells and unknown categories are their own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._data import EMPTY, Column
from elbowroom._errors import ModelError
from elbowroom._models.backend import Backend
from elbowroom._models.probing.layout import Layout
from elbowroom._models.probing.runner import Runner
from elbowroom._models.trees import LAST_CUT, Ensemble, TreeSource, UnreadableError, distinct, spans
from elbowroom._models.trees.source import before, in_float32

# Tests' numbers, each beside a cut on its feature. A test holds above an odd number of its cuts.
_Cuts: TypeAlias = tuple[IntArray, FloatArray]

_FAR = 1e18  # beyond any table's values, and still clear of overflow in float32 and in int64
_TRIED = 2**13  # values in one call: a pipeline takes about as long for these as for one row
_MOST_VALUES = 2**23  # that are compared in one call, where a feature has many categories
_ROUNDING, _NARROW_ROUNDING = 1e-13, 1e-6  # of a value's size: what a few steps leave, in float64 and float32


class _Compared(Backend):
    """Some of the values that the trees compare, with +inf for a missing one."""

    name, batch_values = "the pipeline", 2**22

    def __init__(self, compared: Callable[[Any], Any], wires: IntArray) -> None:
        self._compared, self._wires = compared, wires

    def forward(self, x: Any) -> FloatArray:
        values = self._compared(x)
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

    def values(self, wires: IntArray, rows: FloatArray) -> FloatArray:
        """(rows, wires): what the steps make of some rows."""
        return np.asarray(Runner(_Compared(self.source.compared, wires), self.layout).outputs(rows))

    def compared(self, tests: IntArray, values: FloatArray) -> FloatArray:
        """What each test compares when its feature has each of (tests, tries) values."""
        features, asked, places = distinct(np.repeat(self.feature[tests], values.shape[1]), values.ravel())
        slots = np.arange(len(features)) - np.searchsorted(features, features)
        rows = np.tile(self.row, (slots.max(initial=0) + 1, 1))
        rows[slots, features] = asked
        wires, columns = np.unique(self.wire[tests], return_inverse=True)
        outputs = self.values(wires, rows) if len(wires) else rows
        return outputs[slots[places].reshape(values.shape), columns[:, None]]

    def hold(self, tests: IntArray, values: FloatArray) -> BoolArray:
        return self.compared(tests, values) > self.cut[tests, None]


def columns_by_feature(layout: Layout) -> dict[int, Column]:
    """A table's columns, by their places in the data."""
    columns = layout.columns or ()
    places = range(len(columns)) if layout.order is None else layout.order.tolist()
    return dict(zip(places, columns, strict=False))


def on_features(source: TreeSource, layout: Layout, rows: FloatArray) -> tuple[Ensemble, dict[int, Any]]:
    """The trees on the features of `rows`, and the values tried for each feature that is looked up."""
    trees, width, columns = source.trees, rows.shape[1], columns_by_feature(layout)
    order = np.arange(width) if layout.order is None else layout.order
    origin = order[[wire.column for wire in source.wires]]
    on_wires = trees.feature[trees.owners] < len(origin)
    wire, cut, test_of = distinct(trees.feature[trees.owners[on_wires]], trees.cuts[on_wires])
    tests = _Tests(source, layout, rows[0], wire, cut, origin[wire])
    coded = np.isin(origin, [feature for feature, column in columns.items() if column.coded])
    looked_up = coded | [wire.encoded for wire in source.wires]

    found, levels = _crossings(tests, np.flatnonzero(~looked_up[wire]), rows), {}
    for feature in np.unique(origin[looked_up]).tolist():
        wires = np.flatnonzero(looked_up & (origin == feature))
        levels[feature], edges = _levels(tests, feature, wires, columns.get(feature))
        found += _between_levels(tests, np.flatnonzero(np.isin(wire, wires)), levels[feature], edges)
    found.append(_at_gaps(tests, found, [feature for feature, column in columns.items() if column.gap]))

    # Each node takes the cuts of its tests.
    numbers, cuts = map(np.concatenate, zip(*found, strict=True))
    by_test = np.argsort(numbers, kind="stable")
    first = np.searchsorted(numbers[by_test], np.arange(len(cut) + 1))
    which, members = spans(first[test_of], first[test_of + 1])
    n_joint = max(0, trees.n_features - len(origin))
    narrow: tuple[int, ...] = ()
    if layout.narrow is not None and layout.gain is None:
        narrow = tuple(np.flatnonzero(layout.narrow).tolist())
    listed = origin[looked_up & ~coded]
    moved = replace(
        trees,
        n_features=width + n_joint,
        feature=np.append(origin, width + np.arange(n_joint))[trees.feature],
        takes_any_number=len(listed) == 0 or _takes_fractions(tests, listed),
        narrow_columns=narrow,
    ).with_cuts(
        np.append(trees.owners[on_wires][which], trees.owners[~on_wires]),
        np.append(cuts[by_test][members], trees.cuts[~on_wires]),
    )
    if source.joint_values is not None:
        joint = np.unique(origin[list(source.joint_wires)])
        if not coded[list(source.joint_wires)].all():
            raise UnreadableError("it takes numbers as categories, which needs those columns as categoricals")
        runner = Runner(_Compared(source.joint_values, np.arange(n_joint)), layout)
        values = partial(_once_for_each, runner.outputs, joint)
        moved = replace(moved, joint_columns=tuple(joint.tolist()), joint_values=values)
    return moved, levels


def _takes_fractions(tests: _Tests, features: IntArray) -> bool:
    """Whether the steps accept other numbers in columns whose numbers they look up."""
    row = tests.row.copy()
    row[features] += 1 / np.pi
    try:
        tests.values(np.arange(len(tests.source.wires)), row[None])
    except ModelError:
        return False
    return True


def _once_for_each(ask: Callable[[FloatArray], FloatArray], columns: IntArray, x: FloatArray) -> FloatArray:
    """Answers that depend on these columns alone."""
    _, first, place = np.unique(x[:, columns], axis=0, return_index=True, return_inverse=True)
    return ask(x[first])[place]


def _between_levels(tests: _Tests, asked: IntArray, levels: FloatArray, edges: FloatArray) -> list[_Cuts]:
    """For tests of one feature that is looked up. It has a level between each two edges."""
    wires, wire_of = np.unique(tests.wire[asked], return_inverse=True)
    edges, found = np.append(-np.inf, edges), []
    before_block = np.zeros((len(asked), 1), bool)
    size = max(1, _MOST_VALUES // max(len(asked), len(tests.source.wires)))
    for start in range(0, len(levels) if len(asked) else 0, size):
        rows = np.tile(tests.row, (len(levels[start : start + size]), 1))
        rows[:, tests.feature[asked[0]]] = levels[start : start + size]
        holds = tests.values(wires, rows).T[wire_of] > tests.cut[asked, None]
        changed, where = np.nonzero(np.diff(holds, prepend=before_block))
        found.append((asked[changed], edges[start + where]))
        before_block = holds[:, -1:]
    return found


def _at_gaps(tests: _Tests, found: list[_Cuts], features: list[int]) -> _Cuts:
    """An empty cell lies above all numbers, so a test needs a last cut if it treats the two differently."""
    asked = np.flatnonzero(np.isin(tests.feature, features))
    n_cuts = np.bincount(np.concatenate([numbers for numbers, _ in found]), minlength=len(tests.cut))
    turned = asked[tests.hold(asked, np.full((len(asked), 1), EMPTY))[:, 0] != n_cuts[asked] % 2]
    return turned, np.full(len(turned), LAST_CUT)


def _crossings(tests: _Tests, asked: IntArray, rows: FloatArray) -> list[_Cuts]:
    """For tests that are monotone in their features. The likeliest brackets are tried first."""
    cut = np.clip(tests.cut[asked], -_FAR, _FAR)
    ends = np.column_stack([rows.min(axis=0) - 1, rows.max(axis=0) + 1])[tests.feature[asked]]
    low, high = ends.T
    first, last = tests.compared(asked, ends).T
    with np.errstate(all="ignore"):
        secant = np.clip(np.nan_to_num(low + (cut - first) / (last - first) * (high - low)), -_FAR, _FAR)
    size = np.abs(ends).max(axis=1)
    brackets = [
        (cut, np.nextafter(cut, np.inf)),
        *((secant - share * size, secant + share * size) for share in (_ROUNDING, _NARROW_ROUNDING)),
        (np.full(len(cut), -_FAR), np.full(len(cut), _FAR)),
    ]
    found, left = [], np.arange(len(asked))
    for bracket in brackets:
        limits = np.column_stack(bracket)[left]
        below, above = tests.hold(asked[left], limits).T
        crosses = below != above
        crossing, holds_below = asked[left[crosses]], below[crosses]
        cuts = _bisect(tests, crossing, limits[crosses], holds_below)
        found += [(crossing, cuts), _from_the_start(crossing[holds_below])]
        found += _at_originals(tests, crossing, cuts, holds_below)
        always = below[~crosses]
        left = left[~crosses]
    return [*found, _from_the_start(asked[left[always]])]


def _from_the_start(holding: IntArray) -> _Cuts:
    return holding, np.full(len(holding), -np.inf)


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


def _levels(
    tests: _Tests, feature: int, wires: IntArray, column: Column | None
) -> tuple[FloatArray, FloatArray]:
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
    gain = 1 if layout.gain is None else layout.gain[feature]
    shift = 0 if layout.shift is None else layout.shift[feature]
    values = (levels - shift) / gain
    other = tests.row.copy()
    other[feature] = (levels[-1] + 1 - shift) / gain
    try:
        tests.values(wires, other[None])
    except ModelError:  # the model takes no other number, so it does not matter where those go
        return values, (values[1:] + values[:-1]) / 2
    low, high = before(values), values
    if column is not None and column.rounded and layout.gain is not None:
        # After rescaling, a column that rules keep whole is rounded where it misses by a little.
        slack = _ROUNDING * (np.abs(values) + abs(shift / gain) + 1)
        low, high = before(values - slack), values + slack
    elif layout.narrow is not None and layout.narrow[feature] and layout.gain is None:
        low, high = in_float32(before(values.astype(np.float32))), in_float32(values.astype(np.float32))
    parts = np.append(np.column_stack([np.full(len(values), other[feature]), values]), other[feature])
    return parts, np.column_stack([low, high]).ravel()
