"""Conflicts: pairs of rows with different labels, that can both reach one point within the budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import Array, Device, FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._data import Dataset
from elbowroom._limits.ceiling.meeting import meeting_level
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import euclidean_reach, is_euclidean, sketch_distances
from elbowroom._spec import Perturbation
from elbowroom._spec.space import cells, coordinates

_LARGEST_SLACK = 5e-5  # the share of a distance that may be put down to rounding in the stored values
_GATHERED_VALUES = 2**17
_COLUMNS = 128  # a pair is measured this many features at a time, and dropped once too far apart
_SPARSE_SHARE = 0.05  # of a tile's pairs, below which gathering them is quicker than comparing all


@dataclass(frozen=True)
class LabelledRows:
    """What every tile needs."""

    data: Dataset  # the movable features, in their units
    classes: IntArray
    perturbation: Perturbation
    device: Device
    whole: Dataset  # every feature
    cells: IntArray  # rows with different numbers differ in something that is fixed

    @staticmethod
    def of(data: Dataset, classes: IntArray, perturbation: Perturbation, device: Device) -> "LabelledRows":
        return LabelledRows(
            coordinates(perturbation.rules, data),
            classes,
            perturbation,
            device,
            data,
            cells(perturbation.rules, data),
        )

    @property
    def norm(self) -> Norm:
        return self.perturbation.norm


@dataclass(frozen=True)
class Tile:
    """All pairs of a row in `left` and a row in `right`; each pair once if they are the same block."""

    left: IntArray
    right: IntArray
    reaches: FloatArray  # twice the budgets, ascending
    first_pass: bool


@dataclass(frozen=True)
class Pairs:
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    level: NDArray[np.int32]  # the first of the reaches within which the pair lies

    def __len__(self) -> int:
        return len(self.level)

    def __getitem__(self, which: Any) -> "Pairs":
        return Pairs(self.left[which], self.right[which], self.level[which])

    @staticmethod
    def of(left: Any = (), right: Any = (), level: Any = 0) -> "Pairs":
        return Pairs(
            np.asarray(left, np.int32), np.asarray(right, np.int32), np.full(len(left), level, np.int32)
        )

    @staticmethod
    def join(parts: list["Pairs"]) -> "Pairs":
        parts = parts or [Pairs.of()]
        return Pairs(
            *(np.concatenate([getattr(p, name) for p in parts]) for name in ("left", "right", "level"))
        )


def find_conflicts(rows: LabelledRows, tile: Tile) -> tuple[Pairs, FloatArray]:
    """The tile's conflicts, with borderline ones settled in float64, and their rough distances."""
    if rows.norm.sparse:
        i, j, distance = _few_differences(rows, tile)
        error = np.zeros(len(distance))
    else:
        i, j, distance, error = _near_pairs(rows, tile)
    left, right = tile.left[i], tile.right[j]
    level = np.searchsorted(tile.reaches, distance - error)
    unsure = np.flatnonzero(level != np.searchsorted(tile.reaches, distance + error))
    exact, slack = measure(rows, left[unsure], right[unsure])
    level[unsure] = np.searchsorted(tile.reaches, exact - slack)
    distance[unsure] = exact
    rules, precision = rows.perturbation.rules, _precision(rows.whole)
    if rules is not None and rows.perturbation.discrete:
        near = np.flatnonzero(level < len(tile.reaches))
        step = max(1, 4 * _GATHERED_VALUES // rows.whole.n_features)
        for at in np.split(near, range(step, len(near), step)):
            pair = np.stack([rows.whole.read(left[at]), rows.whole.read(right[at])])
            distance[at] = _length(rows, pair[0] - pair[1])
            if rows.norm.sparse:  # the swaps were not counted yet
                level[at] = np.searchsorted(tile.reaches, distance[at])
            level[at] = meeting_level(rules, rows.norm, pair, precision, tile.reaches / 2, level[at])
    within = level < len(tile.reaches)
    return Pairs.of(left, right, level)[within], distance[within]


def _length(rows: LabelledRows, differences: FloatArray) -> FloatArray:
    return np.asarray(rows.perturbation.length(np.where(rows.whole.fixed, 0, differences)))


def _may_conflict(rows: LabelledRows, tile: Tile, near: Array, put: Callable[[Any], Array]) -> Array:
    """The `near` pairs whose labels differ and whose fixed cells agree, each once."""
    left, right = rows.classes[tile.left], rows.classes[tile.right]
    if np.intersect1d(left, right).size:
        near &= put(left)[:, None] != put(right)
    if rows.perturbation.rules is not None:
        near &= put(rows.cells[tile.left])[:, None] == put(rows.cells[tile.right])
    if tile.first_pass and tile.left[0] == tile.right[0]:
        return namespace(near).triu(near)
    return near


def _few_differences(rows: LabelledRows, tile: Tile) -> tuple[IntArray, IntArray, FloatArray]:
    """Under l0: positions in the tile of pairs that may conflict, and in how many features they differ."""
    a, b = rows.data.stored(tile.left), rows.data.stored(tile.right)
    reach = int(min(tile.reaches[-1], a.shape[1]))
    columns = list(np.argsort(np.count_nonzero(a != b[0], axis=0)))  # the last tell most rows apart
    counts = np.zeros((len(a), len(b)), np.int32)
    near = _may_conflict(rows, tile, np.ones(counts.shape, bool), np.asarray)
    # All pairs are compared while many are left, and then only those.
    while columns and np.count_nonzero(near) > _SPARSE_SHARE * near.size:
        column = columns.pop()
        counts += a[:, column, None] != b[:, column].copy()
        near &= counts <= reach
    i, j = np.nonzero(near)
    found = counts[i, j]
    for column in reversed(columns):
        found += a[i, column] != b[j, column]
        kept = found <= reach
        i, j, found = i[kept], j[kept], found[kept]
    return i, j, found.astype(float)


def apart(rows: LabelledRows, left: NDArray[Any], right: NDArray[Any]) -> FloatArray:
    """A few pairs' distances, swaps included."""
    if rows.perturbation.discrete or rows.norm.sparse:
        return _length(rows, rows.whole.read(left) - rows.whole.read(right))
    return measure(rows, left, right)[0]


def _precision(data: Dataset) -> float:
    return float(np.finfo(data.features.dtype if data.features.dtype.kind == "f" else float).eps)


def measure(rows: LabelledRows, left: NDArray[Any], right: NDArray[Any]) -> tuple[FloatArray, FloatArray]:
    """Distances in float64, and how much the rounding of the stored values may have added to them."""
    data, distance, slack = rows.data, np.empty(len(left)), np.empty(len(left))
    precision = _precision(data)
    step = max(1, 4 * _GATHERED_VALUES // data.n_features)
    for start in range(0, len(left), step):
        chunk = slice(start, start + step)
        pair = np.stack([data.stored(left[chunk]), data.stored(right[chunk])]).astype(np.float64)
        whole = np.ones(pair.shape[1], bool)
        if data.features.dtype.kind == "f":
            # Floats that stand for 8-bit levels are put back on them, so that all types of one image agree.
            levels = np.rint(pair * 255) / 255
            allowed = max(precision, float(np.finfo(np.float32).eps)) * np.minimum(np.abs(pair), 1)
            whole = (np.abs(levels - pair) <= allowed).all(axis=(0, 2)) & (np.abs(pair).max(axis=(0, 2)) <= 1)
            pair[:, whole] = levels[:, whole]
        distance[chunk] = rows.norm.length(pair[0] - pair[1])
        rough = pair[:, ~whole]
        slack[chunk] = 0
        slack[chunk][~whole] = (
            rows.norm.length(np.abs(rough).sum(axis=0) * (rough[0] != rough[1])) * precision / 2
        )
    distance, slack = distance / data.divisor, slack / data.divisor
    return distance, np.minimum(slack, _LARGEST_SLACK * distance) + 1e-12 * distance


def _near_pairs(rows: LabelledRows, tile: Tile) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
    """Positions in the tile of pairs that may conflict, their rough distances, and limits on the error."""
    norm, d = rows.norm, rows.data.n_features
    a, b, scale = _centred(rows, tile)
    xp = namespace(a)
    precision = float(xp.finfo(a.dtype).eps)
    reach = min(float(tile.reaches[-1]) / scale, 4.0 * d) * (1 + 2 * _LARGEST_SLACK)
    # The worst case for a sum of d terms; beyond a thousand, still many times what blocked sums reach.
    rounding = precision * (min(d, 32 * math.sqrt(d)) / 2 + 8)
    square_a, square_b = xp.vecdot(a, a), xp.vecdot(b, b)
    product = a @ b.T
    product -= (1 - 2 * rounding) / 2 * square_b
    limit = euclidean_reach(norm, reach, 1.0, d) ** 2 * (1 + 8 * precision)
    near = product >= (((1 - 2 * rounding) * square_a - limit) / 2)[:, None]
    near = _may_conflict(rows, tile, near, rows.device.put)
    if not is_euclidean(norm):
        del product
        if int(xp.count_nonzero(near)) * d > 64 * math.prod(near.shape):
            near &= sketch_distances(norm, a, b) <= reach + rounding * 2 * float(norm.length(np.ones(d)))
    flat = xp.nonzero(xp.reshape(near, (-1,)))[0]
    i, j = flat // near.shape[1], flat % near.shape[1]
    if is_euclidean(norm):
        sizes = square_a[i] + square_b[j]
        low = (1 - 2 * rounding) * square_a[i] - 2 * xp.reshape(product, (-1,))[flat]
        low, high = xp.sqrt(xp.clip(low, 0, None)), xp.sqrt(xp.clip(low + 4 * rounding * sizes, 0, None))
        distance, error = (high + low) / 2, (high - low) / 2
    else:
        entry_error = 4 * precision * float(norm.length(np.ones(d)))
        i, j, distance = _measure_in_parts(norm, a, b, i, j, reach * (1 + rounding) + entry_error)
        error = rounding * distance + entry_error
    error = error + 2 * _LARGEST_SLACK * distance
    distance, error = (scale * to_numpy(v).astype(np.float64) for v in (distance, error))
    return to_numpy(i), to_numpy(j), distance, error


def _centred(rows: LabelledRows, tile: Tile) -> tuple[Array, Array, float]:
    """Both blocks centred, and scaled so that no feature spans more than 1; and that scale."""
    stored = [rows.data.stored(side) for side in (tile.left, tile.right)]
    low = np.minimum(*(block.min(axis=0) for block in stored)).astype(np.float64)
    high = np.maximum(*(block.max(axis=0) for block in stored)).astype(np.float64)
    scale = float(np.max(high - low)) if (high > low).any() else 1.0
    # A device may round float32 products to fewer bits, and narrow data costs little either way.
    fast = rows.device.name is None and rows.data.n_features > 64
    exact = np.promote_types(stored[0].dtype, np.float32) if fast else np.float64
    centre = stored[0][:: max(1, len(tile.left) // 64)].mean(axis=0, dtype=np.float64).astype(exact)
    blocks = []
    for block in stored:
        moved = np.subtract(block, centre, dtype=exact)
        moved /= scale
        blocks.append(rows.device.put(moved.astype(np.float32, copy=False) if fast else moved))
    return blocks[0], blocks[1], scale / rows.data.divisor


def _measure_in_parts(norm: Norm, a: Array, b: Array, i: Array, j: Array, limit: float) -> tuple[Array, ...]:
    xp, d = namespace(a), a.shape[1]
    distance = like(np.zeros(i.shape[0]), a)
    n_parts = min(16, math.ceil(d / _COLUMNS))
    for part in range(n_parts):
        # Interleaved, so that each part samples the whole image.
        a_part, b_part = (xp.asarray(block[:, part::n_parts], copy=True) for block in (a, b))
        step = max(1, _GATHERED_VALUES * (1 if isinstance(a, np.ndarray) else 64) // a_part.shape[1])
        for start in range(0, i.shape[0], step):
            chunk = slice(start, start + step)
            difference = a_part[i[chunk]] - b_part[j[chunk]]
            distance[chunk] = norm.length(xp.concat([difference, distance[chunk, None]], axis=1))
        kept = distance <= limit
        i, j, distance = i[kept], j[kept], distance[kept]
    return i, j, distance
